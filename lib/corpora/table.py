"""Labelled rows and their folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from lib.corpora.chats import as_spoken
from lib.corpora.folds import FOLDS, Fold, make_fold, quartiles
from lib.corpora.spans import SLOTS, Span, marked, slots_of
from lib.errors import InputError
from lib.models.tokens import PAIR
from lib.support.digests import digest
from lib.support.phrases import excerpt, listing, row_list
from lib.support.scripts import likeness

_SKEW = 1.5  # the largest class over the smallest, beyond which accuracy alone misleads


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What a study learns from and tests on. Make one with `read_table`.

    Attributes:
        name: The file's stem.
        columns: The heading of each column used: text, label, and any text2, split and group.
        rows: Those kept. `row` is the number in the file, or the label in the frame. `target` is
            the class's place in `classes`, or the number to estimate. `split` is empty under
            cross-validation. `repeat` is shared by duplicates, and `cluster` by rows joined as
            duplicates or as a `group`. Spans add `span`, any `span2`, and a number for the
            `same_text`. With several `labels` a row, which are places in `classes`, `target`
            numbers the distinct sets.
        dropped: `row` and `reason`.
        classes, values: As text, and as the user gave them.
        notes: Guesses that could change a result, and other doubts, in plain text.
        asides: What else was done, which needs no warning.
        possible_groups: The unused columns that look as if they named groups.
        encoding: As the user named it, for this file and for others that are read like it.
        variant: `main`, or what sets these rows apart from others of the same name.
    """

    name: str
    file: str
    columns: dict[str, str]
    rows: pd.DataFrame
    dropped: pd.DataFrame
    classes: list[str]
    values: list[Any]
    folds: list[Fold]
    notes: list[str]
    encoding: str | None = None
    variant: str = "main"
    asides: Sequence[str] = ()
    possible_groups: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self.rows)} rows>"

    @property
    def regression(self) -> bool:
        return not self.classes

    @property
    def cross_validated(self) -> bool:
        return len(self.folds) > 1

    @property
    def slots(self) -> list[str]:
        return slots_of(self.rows)

    @property
    def several(self) -> bool:
        """Whether a row has any number of labels."""
        return "labels" in self.rows

    @property
    def skewed(self) -> bool:
        """Whether classes are weighed equally. Labels on spans never are, as in the literature."""
        return self.lopsided and not self.slots

    @property
    def metric(self) -> str:
        """The score that tunes and judges everything."""
        if self.regression or self.several:
            return "r2" if self.regression else "f1"
        return "balanced_accuracy" if self.skewed else "accuracy"

    @cached_property
    def lopsided(self) -> bool:
        """Whether the classes are very unequal, in the table or a given train or test split."""
        judged = self.rows[self.rows["split"] != "validation"]
        counts = judged.value_counts(["split", "label"]).groupby("split")
        single = not self.regression and not self.several
        return single and bool((counts.max() > _SKEW * counts.min()).any())

    @cached_property
    def tested(self) -> list[int]:
        """The positions of the rows that are scored, fold by fold."""
        return [row for fold in self.folds for row in fold.test]

    @cached_property
    def strata(self) -> np.ndarray:
        """(rows,) the class, or for a numeric target its quartile."""
        return quartiles(self.rows["target"]) if self.regression else self.rows["target"].to_numpy()

    @cached_property
    def whole(self) -> Fold:
        """What to learn from in order to test other data: the given splits, or else all rows."""
        if not self.cross_validated:
            return self.folds[0]
        rows, clusters = np.arange(len(self.rows)), self.rows["cluster"].to_numpy()
        return make_fold(rows, rows[:0], rows[:0], self.strata, clusters)

    @property
    def texts(self) -> list[str]:
        """The rows' texts; but each only once, where spans share them."""
        return list(self.rows["text"].unique() if self.slots else self.rows["text"])

    def spans(self, rows: pd.DataFrame) -> list[tuple[Span, ...]]:
        """Each row's spans; an empty list where whole sentences are labelled."""
        return list(zip(*(rows[slot] for slot in self.slots), strict=True))

    def gold(self, rows: pd.DataFrame) -> np.ndarray:
        """(rows,) targets; or with `several` labels a row, their `indicator`."""
        return self.indicator(rows) if self.several else rows["target"].to_numpy(copy=True)

    def indicator(self, rows: pd.DataFrame) -> np.ndarray:
        """(rows, classes): whether each row has each label."""
        held = rows.get("labels", rows["target"]).reset_index(drop=True).explode().dropna()
        has_label = np.zeros((len(rows), len(self.classes)), dtype=bool)
        has_label[held.index, held.to_numpy(int)] = True
        return has_label

    def shown(self, rows: pd.DataFrame) -> list[str]:
        """The texts for a reader, with any spans in brackets."""
        if self.slots:
            return list(map(marked, rows["text"], self.spans(rows)))
        return list(map(readable, rows["text"]))

    def without(self, reasons: np.ndarray) -> "Table":
        """The table less the rows that have a reason to go. The others keep their folds."""
        lost = reasons != ""
        place, rows = np.cumsum(~lost) - 1, self.rows[~lost].reset_index(drop=True)
        folds = [Fold(*(place[p][~lost[p]].tolist() for p in fold)) for fold in self.folds]
        dropped = self.rows.loc[lost, ["row"]].assign(reason=reasons[lost])
        if rows.empty or not all(part for fold in folds for part in fold):
            cure = "Shorten the texts, or choose another model."
            raise InputError(
                " ".join([f"{self.file} has too few rows left.", *losses(dropped), cure])
            )
        dropped = pd.concat([self.dropped, dropped], ignore_index=True)
        return replace(self, rows=rows, folds=folds, dropped=dropped)

    def first_fold(self) -> "Table":
        """The table with only its first fold, for a method that is too slow to run on all."""
        return replace(self, folds=self.folds[:1])

    def relabelled(self, targets: np.ndarray) -> "Table":
        """The table with other class numbers, and everything else as it is."""
        return replace(self, rows=self.rows.assign(target=targets))

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2 and not self.several

    def labels(self, targets: np.ndarray) -> np.ndarray:
        """Class numbers as the user's own labels, and an `indicator` as tuples of them.

        Estimates stay as they are.
        """
        if self.several:
            sets, which = np.unique(
                targets.reshape(-1, targets.shape[-1]), axis=0, return_inverse=True
            )
            named = pd.Series([tuple(compress(self.classes, flags)) for flags in sets])
            return named.to_numpy()[which].reshape(targets.shape[:-1])
        return targets if self.regression else pd.Series(self.values).to_numpy()[targets]

    def frame(self, positions: list[int]) -> pd.DataFrame:
        """Some rows under their own labels, with columns named by their roles."""
        rows = self.rows.iloc[positions].set_index("row")
        rows["label"] = self.labels(self.gold(rows))
        if "text2" in self.columns:
            rows[["text", "text2"]] = rows["text"].str.split(PAIR, n=1, expand=True)
        known = ["text", "text2", *SLOTS, "label", "split", "tags", "marked", "document"]
        return rows[[name for name in known if name in rows]]

    @cached_property
    def leaks(self) -> pd.DataFrame:
        """Held-out rows whose text or group also lies in an earlier one of the given splits."""
        order = self.rows["split"].map({name: at for at, name in enumerate(Fold._fields)})
        units = self.rows.filter(["cluster", "same_text"])
        first = units.apply(lambda unit: order.groupby(unit).transform("min")).min(axis=1)
        return self.rows[order > first]

    @cached_property
    def key(self) -> str:
        which, texts = pd.factorize(self.rows["text"])  # spans share theirs
        frames = (frame.to_dict("list") for frame in (self.rows.assign(text=which), self.dropped))
        return digest(
            self.name, self.file, self.columns, texts, *frames, self.folds, self.notes, self.asides
        )

    def already_learnt(self, rows: pd.DataFrame) -> list[str]:
        """A doubt about other rows, if this table's probes have met their text or group."""
        learnt = self.rows.iloc[self.whole.train + self.whole.validation]
        known = {likeness(as_spoken(text)) for text in learnt["text"].unique()}
        same_text = rows["text"].map(cache(lambda text: likeness(as_spoken(text)) in known))
        same_group = rows["group"].isin(learnt["group"][learnt["group"] != ""])
        seen = rows["row"][same_text | same_group]
        if seen.empty:
            return []
        return [
            f"The probes have learnt from the text or group of {row_list(seen)}, so they may do "
            "too well there."
        ]

    def preview(self) -> list[str]:
        """Lines that would show up a wrong column or encoding."""
        lines = [
            f"  row {r.row}: {r.label[:30]!r} for {excerpt(text, 60)!r}"
            for r, text in zip(self.rows[:2].itertuples(), self.shown(self.rows[:2]), strict=True)
        ]
        counts = self.rows["label"].value_counts()
        sizes = [f"{label[:30]!r} {count:,}" for label, count in counts[:8].items()]
        if len(counts) > 8:
            sizes.append("…")
        return lines if self.regression else [*lines, f"  classes: {', '.join(sizes)}"]

    def describe(self) -> list[str]:
        """Plain sentences on what was read."""
        roles = listing(f"the {role} from {name!r}" for role, name in self.columns.items())
        target = "a numeric target" if self.regression else f"{len(self.classes):,} classes"
        if self.several:
            target += ", any number of them a row"
        sizes = listing(f"{len(r):,} {name}" for name, r in self.folds[0]._asdict().items())
        splits = f"{FOLDS}-fold cross-validation" if self.cross_validated else f"{sizes} rows"
        said = [f"{self.file} gives {len(self.rows):,} rows, with {roles}: {target}, and {splits}."]
        return list(dict.fromkeys([*said, *self.doubts(), *self.asides]))

    def doubts(self) -> list[str]:
        """The sentences of `describe` that should not go unread."""
        said = [*losses(self.dropped), *self.notes]
        if len(self.leaks):
            said.append(
                "The splits leak, so scores may be too high. A text or group of an earlier split "
                f"recurs in {row_list(self.leaks['row'])}."
            )
        return said


def readable(text: str) -> str:
    """The text with a bar between the sentences of a pair, and a chat as it is spoken."""
    return as_spoken(text).replace(PAIR, " | ")


def losses(dropped: pd.DataFrame) -> list[str]:
    return [
        f"Dropped for {why}: {row_list(rows)}." for why, rows in dropped.groupby("reason")["row"]
    ]


def spelt_markers(markers: Sequence[str], rows: pd.Index | pd.Series) -> list[str]:
    """A doubt if there are any, from what `markers_in` gives for each of the rows."""
    if not (marked := list(compress(rows, markers))):
        return []
    return [
        f"Markers such as {next(filter(None, markers))!r} are read as ordinary text in "
        f"{row_list(marked)}. To make them the model's own tokens, give special_tokens=True, or "
        "--special-tokens."
    ]


def odd_spaces(texts: pd.Series) -> list[str]:
    """A doubt about no-break spaces, which nobody sees, and which some tokenizers keep."""
    rows = texts.index[["\xa0" in text for text in texts]]
    return (
        [f"The model gets the no-break spaces in {row_list(rows)} as they are."]
        if len(rows)
        else []
    )
