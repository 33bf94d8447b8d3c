"""Minimal pairs: two prompts with their answers, or a good sentence and a bad one."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lib.corpora.folds import link
from lib.corpora.prompts import PROMPTS, checked_prompts, whole_sentences
from lib.corpora.readers import sheets
from lib.corpora.readers.columns import SPLIT_NAMES, Layout, Unnamed, folded
from lib.corpora.readers.judged import read_judged
from lib.corpora.table import losses, odd_spaces
from lib.errors import InputError
from lib.models.tokens import MASK
from lib.support.digests import digest
from lib.support.scripts import likeness

LEAST_PAIRS = 20
_OPTIONAL = ("label", "split")
_REPEAT = "repeating an earlier pair"  # which would narrow every interval
_SPACED_WORD = re.compile(r"\s*\S+")


@dataclass(frozen=True, eq=False)
class Pairs:
    """One property's pairs.

    Attributes:
        rows: By row number. `good` and `bad`; or `PROMPTS`, with `MASK` for `[MASK]`, the number
            of the `changed` word, whether the text is on the `second` of the
            property's two sides, and a `split`, `train` or `test`.
        only_test: The split was given, so that the training rows only fit the directions.
    """

    name: str
    rows: pd.DataFrame
    notes: list[str]
    only_test: bool = False

    @property
    def has_sources(self) -> bool:
        return "source" in self.rows

    @property
    def key(self) -> str:
        return digest(self.name, self.rows, self.notes, self.only_test)


def read_pairs(path: Path, *, sheet: str | None = None, encoding: str | None = None) -> Pairs:
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Give the path of a table of pairs.")
    others = tuple((name, name) for name in ("source", "source_answer", *_OPTIONAL))
    layout = Layout(
        "text",
        None,
        "answer",
        "none",
        span_column="none",
        sheet=sheet,
        encoding=encoding,
        others=others,
    )
    try:
        table = sheets.read_file(path, layout)
    except Unnamed as error:
        if not (judged := read_judged(partial(sheets.read_file, path), error.names, layout)):
            raise InputError(
                f"{path} needs the columns {', '.join(PROMPTS)}; or sentence_good and "
                f"sentence_bad. It has: {', '.join(repr(name[:40]) for name in error.names[:40])}."
            ) from error
        rows = judged.cells.set_axis(["good", "bad"], axis=1)
        reasons = np.select(
            [(rows == "").any(axis=1), rows["good"] == rows["bad"], _repeated(rows)],
            ["an empty sentence", "two sentences that are the same", _REPEAT],
            "",
        )
        return Pairs(path.name, *_without(path, rows, reasons, judged.notes))
    rows = table.cells.rename(columns={"label": "answer"})
    return of_frame(
        path.name, rows.rename(columns=lambda name: name.lstrip("+")), table.notes, path
    )


def of_frame(name: str, frame: pd.DataFrame, notes: list[str], path: Path | None = None) -> Pairs:
    """The pairs in a frame that has `PROMPTS`, and perhaps a `label` and a `split`."""
    path = path or Path(name)
    rows = checked_prompts(frame, path).join(frame.filter(_OPTIONAL))
    words = [rows[side].str.findall(_SPACED_WORD) for side in ("text", "source")]
    differing = [
        [at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b]
        for ours, theirs in zip(*words, strict=True)
    ]
    masks = rows["text"].map(lambda text: len((text.partition(MASK)[0] + MASK).split()) - 1)
    rows["changed"] = [
        ([at for at in places if at <= mask] or places or [-1])[-1]
        for places, mask in zip(differing, masks, strict=True)
    ]
    reasons = np.select(
        [
            words[0].map(len) != words[1].map(len),
            rows["changed"] < 0,
            rows["answer"] == rows["source_answer"],
            _repeated(rows[PROMPTS]),
        ],
        [
            "prompts with different numbers of words",
            "prompts that are the same",
            "equal answers",
            _REPEAT,
        ],
        "",
    )
    rows, notes = _without(path, rows, reasons, notes)
    changed = [
        [text.split()[at].casefold() for text, at in zip(rows[side], rows["changed"], strict=True)]
        for side in ("text", "source")
    ]
    notes += whole_sentences(rows)
    rows["second"] = _sides(path, rows, changed, notes)
    given = "split" in rows
    rows["split"] = _given_split(path, rows["split"]) if given else _halves(rows, changed, notes)
    prompts = [set(rows[rows["split"] == part][PROMPTS[:2]].stack()) for part in ("train", "test")]
    if shared := len(prompts[0] & prompts[1]):
        notes.append(f"{shared:,} of the prompts that are tested are also learnt from.")
    return Pairs(name, rows.drop(columns="label", errors="ignore"), notes, given)


def _repeated(rows: pd.DataFrame) -> pd.Series:
    return rows.map(lambda cell: likeness(cell) or cell).duplicated()


def _without(
    path: Path, rows: pd.DataFrame, reasons: np.ndarray, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    lost = losses(pd.DataFrame({"row": rows.index, "reason": reasons})[reasons != ""])
    if (count := (reasons == "").sum()) < LEAST_PAIRS:
        raise InputError(
            " ".join([f"{path} has {count} usable pairs.", f"Give at least {LEAST_PAIRS}.", *lost])
        )
    return rows[reasons == ""].copy(), notes + lost + odd_spaces(rows.iloc[:, 0])


def _joined(first: list[str], second: list[str]) -> np.ndarray:
    """(pairs,) a number for those that share a word, on either side."""
    pair = list(map(str, range(len(first)))) * 2
    return link(first + second, pair)[: len(first)]


def _sides(
    path: Path, rows: pd.DataFrame, changed: list[list[str]], notes: list[str]
) -> np.ndarray:
    """A prompt is on the side of all others that have its answer, or its changed word."""
    if "label" in rows:
        if len(labels := sorted(set(rows["label"]))) > 2 or "" in labels:
            raise InputError(
                f"{path}: give every text one of two labels, or remove the column label."
            )
        return (rows["label"] != labels[0]).to_numpy()
    answers = [*rows["answer"].str.casefold(), *rows["source_answer"].str.casefold()]
    ours, theirs = np.split(link(answers, changed[0] + changed[1]), 2)
    # Two prompts that are both opposite a third are on one side too.
    nodes = [
        f"{side}{group}"
        for side, part in zip("+--+", (ours, theirs, ours, theirs), strict=True)
        for group in part
    ]
    rules = [f"{kind}{at}" for kind in "aabb" for at in range(len(rows))]
    same, _, opposite, _ = np.split(link(nodes, rules), 4)
    if (same == opposite).any():
        notes.append(
            "The answers do not fall on two sides, so the probes tell each text from its source. "
            "A column `label` can give each text's side."
        )
        return np.zeros(len(rows), dtype=bool)
    family, second = np.minimum(same, opposite), same > opposite
    second ^= pd.Series(second).groupby(family).transform("mean").to_numpy() > 0.5
    if len(set(family)) > 1:
        notes.append(
            "Some pairs share no answer and no changed word with the others, and most of their "
            "texts were taken to be on the same side. A column `label` can give each text's side."
        )
    return second


def _given_split(path: Path, given: pd.Series) -> pd.Series:
    splits = given.map(lambda name: SPLIT_NAMES.get(folded(name))).replace("validation", "train")
    if splits.isna().any() or splits.nunique() < 2:
        raise InputError(f"{path}: give every pair the split train or test, and some of each.")
    return splits


def _halves(rows: pd.DataFrame, changed: list[list[str]], notes: list[str]) -> np.ndarray:
    """Half the pairs fit the directions, and they share no changed word with the other half."""
    groups = _joined(*changed)
    if np.bincount(groups).max() > len(groups) / 2:
        notes.append("Too few words are changed to keep those that fit a direction from its test.")
        groups = _joined(list(rows["text"]), list(rows["source"]))
        groups = groups if np.bincount(groups).max() <= len(groups) / 2 else np.arange(len(groups))
    order = np.random.default_rng(0).permutation(groups.max() + 1)
    sizes = np.bincount(order[groups])
    fits = (sizes.cumsum() - sizes / 2)[order[groups]] <= len(groups) / 2
    return np.where(fits, "train", "test")
