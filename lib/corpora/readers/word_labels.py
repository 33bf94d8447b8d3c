"""Files that label words or spans: CoNLL-U, a word a line, Penn brackets and jiant's JSON Lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lib.corpora.readers import conllu, records, tagged
from lib.corpora.readers.brackets import read_trees
from lib.corpora.readers.cells import MOST_BYTES, MOST_ROWS, as_text, check_lines, too_many_rows
from lib.corpora.readers.columns import SPLIT_NAMES, Layout, roles
from lib.corpora.readers.conllu import respelling_notes
from lib.corpora.readers.reading import decode, opening_lines, plain_name, read_bytes
from lib.corpora.readers.span_cells import as_span
from lib.corpora.spans import Labelled, Span, Target, each_word, span_frame
from lib.errors import InputError, unknown

TREE_SUFFIXES = (".mrg", ".ptb", ".penn", ".tree", ".trees", ".parse")
_TAGGED_SUFFIXES = (".conll", ".conll03", ".iob", ".iob2", ".bio")
CONLLU_SUFFIXES = (".conllu", ".conllup", ".conllulex", ".cupt")


class WordLabels(NamedTuple):
    """`label` names the labels that were read, as the argument of that name would."""

    frame: pd.DataFrame
    label: str
    notes: list[str]


def kind_of(path: Path, data: bytes | None = None) -> str | None:
    """`conllu`, `tagged`, `trees` or `edges`; None for any other file."""
    suffix = Path(plain_name(path)).suffix
    if suffix in (*CONLLU_SUFFIXES, *TREE_SUFFIXES):
        return "conllu" if suffix in CONLLU_SUFFIXES else "trees"
    if suffix in (".csv", ".parquet", ".xlsx", ".xlsm"):
        return None
    lines = opening_lines(path, data)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return "edges" if re.search(r'"targets"\s*:.*"span1"\s*:', "".join(lines)) else None
    if conllu.declares_columns(lines):
        return "conllu"
    lines = [line.strip() for line in lines[:-1] or lines if not line.lstrip('"').startswith("#")]
    rows = [tagged.cells(line) for line in lines if line and not line.startswith("-DOCSTART-")]
    if re.match(r"\(\s*[A-Z1]*\s*\([A-Z]", "".join(lines)):
        return "trees"
    first = [cell.strip('"') for cell in rows[0]] if rows else [""]
    if first[0].partition("-")[0] == "1" and (len(first) == 10 or "_" in first[10:]):
        return "conllu"
    if suffix in _TAGGED_SUFFIXES:
        return "tagged"
    # A table has a header or sentences in it, and running text has lines of many lengths.
    alike = len({len(row) for row in rows}) == 1 and 2 <= len(rows[0]) < 10
    words = alike and not any(" " in cell for row in rows for cell in row)
    sentences = [len(list(run)) for filled, run in groupby(lines, bool) if filled]
    parted = sentences[1:] and max(sentences) > 2
    return "tagged" if words and parted and roles(rows[0], Layout()) < 2 else None


def read_word_labels(path: Path, label: str | None, encoding: str | None) -> WordLabels:
    """Read the labels in a file, or in a folder's files. The files' names give the splits."""
    sentences: list[Labelled] = []
    notes: list[str] = []
    files = _files(path)
    for file, (kind, split) in files.items():
        data = read_bytes(file, MOST_BYTES)
        check_lines(file, data)
        lines, file_notes = decode(file, data, encoding)
        notes += file_notes
        reader, usual = _READERS[kind]
        label = label or usual or tagged.tag_column(file, lines, notes)
        rows = sum(len(sentence.targets) for sentence in sentences)
        for sentence in reader(file, lines, label, notes):
            sentences.append(sentence._replace(split=split))
            if (rows := rows + len(sentence.targets)) > MOST_ROWS:
                raise too_many_rows(path)
    if (frame := span_frame(sentences)).empty:
        raise InputError(
            f"{path} has no word with a label. Check the file, and label=.", arguments=["label"]
        )
    if not isinstance(frame["label"].iloc[0], str) and set(frame["label"].map(len)) == {1}:
        frame["label"] = frame["label"].str[0]
    return WordLabels(frame, str(label), notes)


def split_of(file: Path) -> str:
    """The split that the file's name ends with, as in `en_ewt-ud-dev.conllu`; or else empty."""
    parts = re.findall(r"[a-z]+", plain_name(file))
    known = SPLIT_NAMES | {"testa": "validation", "testb": "test"}  # the last two are CoNLL-2003's
    return next((known[p] for p in reversed(parts) if p in known and len(p) > 2), "")


def splits_of(folder: Path, files: Sequence[Path]) -> dict[Path, str]:
    """The split of each file, by its name or its subfolder's; empty if they do not differ."""
    splits = {f: split_of(Path(" ".join(f.relative_to(folder).parts))) for f in files}
    nameless = [file for file, split in splits.items() if not split]
    if 0 < len(nameless) < len(files):
        raise InputError(
            f"{nameless[0]} does not say its split, as the files beside it do. Put train, dev or "
            "test in its name, or move it."
        )
    return splits if len(set(splits.values())) > 1 else dict.fromkeys(files, "")


def _files(path: Path) -> dict[Path, tuple[str, str]]:
    """The kind and the split of each file that labels words."""
    listed = sorted(path.iterdir()) if path.is_dir() else [path]
    kinds = {f: kind_of(f) for f in listed if f.is_file() and (f == path or f.name[0] != ".")}
    files = {file: kind for file, kind in kinds.items() if kind}
    if len(set(files.values())) != 1:
        raise InputError(
            f"{path} has {'several kinds of' if files else 'no'} labels on words. Give "
            "CoNLL-U, a word and its tag on each line, Penn brackets or jiant's JSON Lines. "
            "A table needs no reader: give its own path."
        )
    return {file: (files[file], split) for file, split in splits_of(path, list(files)).items()}


def _conllu(path: Path, lines: list[str], label: str, notes: list[str]) -> Iterator[Labelled]:
    features, respelt, has_targets = set(), [], False
    for block in conllu.blocks(path, lines):
        targets = block.targets(label)
        if not (has_targets := has_targets or bool(targets)):
            features |= {p.partition("=")[0] for row in block.rows for p in row[5].split("|")}
            features |= set(block.extra)
        respelt.append(block.respelt)
        yield Labelled(block.words, targets, block.doc)
    if respelt and not has_targets and label.lower() not in {*conllu.COLUMNS, *features}:
        raise unknown(f"label of {path}", label, [*conllu.COLUMNS, *sorted(features - {"_"})])
    notes += [f"In {path.name}: {note}" for note in respelling_notes(respelt)]


def _trees(path: Path, lines: list[str], label: str, _: list[str]) -> Iterator[Labelled]:
    if label.lower() not in ("constituent", "xpos"):
        raise unknown(f"label of {path}", label, ["constituent", "xpos"])
    for tree in read_trees(path, lines):
        targets = each_word(tree.tags) if label.lower() == "xpos" else tree.targets()
        yield Labelled(tree.words, targets)


def _edges(path: Path, lines: list[str], label: str, _: list[str]) -> Iterator[Labelled]:
    numbers, objects = records.json_objects(path, lines)
    slots: set[bool] = set()
    for number, record in zip(numbers, objects, strict=True):
        try:
            words = record["text"].split()
            targets = [_edge(target, label, len(words)) for target in record["targets"]]
            slots |= {target.span2 is None for target in targets}
            if len(slots) > 1:
                raise ValueError("some targets have a span2 and some do not")
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = {ValueError: str(error), KeyError: f"{error} is missing"}.get(type(error))
            raise InputError(
                f"{path}, row {number}: {cause or 'this is not a text with targets'}. Write "
                '{"text": "It rained .", "targets": [{"span1": [1, 2], "label": "past"}]}, '
                "counting words from 0 and leaving out the end."
            ) from error
        yield Labelled(words, targets)


def _edge(target: dict[str, Any], label: str, words: int) -> Target:
    def span(given: Any) -> Span:
        bounds = as_span(" ".join(map(as_text, given)) if isinstance(given, list) else "")
        if not bounds or not 0 <= bounds[0] < bounds[1] <= words:
            raise ValueError(f"the span {str(given)[:40]} is not within its {words} words")
        return bounds

    labels = target[label] if isinstance(target[label], list) else [target[label]]
    if any(isinstance(name, list | dict) or not as_text(name) for name in labels):
        raise ValueError("a label is empty, or is not text")
    second = span(target["span2"]) if target.get("span2") is not None else None
    return Target(tuple(sorted(set(map(as_text, labels)))), span(target["span1"]), second)


# Each kind's reader, and its usual label if it has one.
_READERS: dict[str, tuple[Callable[[Path, list[str], str, list[str]], Iterator[Labelled]], str]] = {
    "conllu": (_conllu, "upos"),
    "tagged": (tagged.read, ""),
    "trees": (_trees, "constituent"),
    "edges": (_edges, "label"),
}
