"""SentEval's probing files: `split<TAB>label<TAB>sentence`, with quotes as ordinary text."""

import math
import random
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from lib.corpora.readers import sheets
from lib.corpora.readers.columns import SPLIT_NAMES, Layout
from lib.corpora.readers.delimited import split_cells
from lib.corpora.readers.reading import Text, read_text
from lib.corpora.table import Table
from lib.errors import InputError, Unavailable
from lib.support.scripts import as_seen
from probebook.corpora.builders.sampling import (
    LEAST_PER_CLASS,
    group,
    shuffled,
    too_small,
    word_classes,
)
from probebook.corpora.download import Repository
from probebook.corpora.task import Task
from probebook.corpora.tasks import SPLITS, TASK_FILES, Example, Sizes

REPOSITORY = Repository(
    "senteval",
    "https://raw.githubusercontent.com/facebookresearch/SentEval/"
    "5d6dc117d1ac30357ddaeb7347fb5684e9b87015/data/probing",
)
BLOB_IDS = {
    "SentLen": "9799e50a7579b5b60294b708cedc063aea16f0be",
    "WC": "596d6fc7c624a989342f5aef2fa035d0d84f65b7",
    "TreeDepth": "91567ad524de360c38105afc39d29fb7ef6b5eb8",
    "TopConst": "1d00fe9b16f71303af7f0471fa028077f742d8b0",
    "BShift": "1226c0467bd342c92132dd2fd26e54b7bd066bd7",
    "Tense": "d11394b28383bb1a8148670e33d39e5fcd326b16",
    "SubjNum": "dee5770953ad194ceafc68106bd9c071986c6d2a",
    "ObjNum": "c5a6f758f2293d0ed0774de327ff8199322d12ee",
    "SOMO": "ca1ec154df17e366330c542b48bdca5cfa65bf1c",
    "CoordInv": "281888217fd1ed7faef2c63c5350d2ff1b8e64ce",
}
# The chapters give these labels a meaning, so no others can be accepted.
_LABELS = {
    "BShift": ("O", "I"),
    "Tense": ("PAST", "PRES"),
    "SubjNum": ("NN", "NNS"),
    "ObjNum": ("NN", "NNS"),
    "SOMO": ("O", "C"),
    "CoordInv": ("O", "I"),
}


def download(name: str) -> Path:
    return REPOSITORY.fetch(TASK_FILES[name], BLOB_IDS[name])


def read_task(name: str, path: Path, encoding: str | None = None) -> Task:
    """Every row of the file, in order. Fields between the label and the last are ignored."""
    splits: dict[str, list[Example]] = {split: [] for split in SPLITS.values()}
    spellings: dict[str, str] = {}
    allowed, text = _LABELS.get(name), read_text(path, encoding)
    for number, fields in _rows(path, text):
        if not any(fields):
            continue
        where = f"{path}, line {number}"
        if len(fields) < 3 or not (fields[1] and fields[-1]):
            raise InputError(
                f"{where}: a field is missing. Write the split, the label and the sentence, "
                "with a tab between them."
            )
        split, label = SPLIT_NAMES.get(fields[0].lower()), fields[1]
        if split is None:
            raise InputError(f"{where}: the split is {fields[0]!r}. Use tr, va or te.")
        if any(len(field.split()) > len(fields[-1].split()) for field in fields[2:-1]):
            raise InputError(
                f"{where}: the last field does not look like the sentence. Remove any column "
                "after the sentence, and any tab inside it."
            )
        if allowed and (label := label.upper()) not in allowed:
            raise InputError(f"{where}: the label is {fields[1]!r}. Use {' or '.join(allowed)}.")
        label = spellings.setdefault(as_seen(label), label)
        splits[split].append(Example(" ".join(fields[-1].split()), label))
    train, validation, test = map(tuple, splits.values())
    return Task.of(name, train, validation, test, built=False, notes=text.notes)


def _rows(path: Path, text: Text) -> Iterable[tuple[int, list[str]]]:
    """A file that opens in any other way, as with a title or a header, is read as a table."""
    lines = [line.strip() for line in text.lines]
    if next(filter(None, lines), "tr").partition("\t")[0].strip('" ').lower() not in SPLIT_NAMES:
        with suppress(InputError, KeyError):  # the error is then named as in a SentEval file
            table = sheets.of_text(path, text, Layout()).cells[["split", "label", "text"]]
            return zip(table.index, table.to_numpy().tolist(), strict=True)
    return ((row.number, row.cells) for row in split_cells(path, lines, "\t"))


def sample_task(task: Task, sizes: Sizes) -> Task:
    """A seeded sample within each official split, as balanced as the split allows.

    Raises:
        Unavailable: If the file is too small to train on.
    """
    if empty := [split for split, examples in task.splits.items() if not examples]:
        raise Unavailable(f"its file has no {' or '.join(empty)} rows")
    counts = Counter(example.label for example in task.train)
    if len(task.classes) < 2:
        raise Unavailable("its file has only one class")
    if reason := too_small(len(task.examples), min(counts[label] for label in task.classes)):
        raise Unavailable(reason)
    rng = random.Random(task.name)
    classes = shuffled(task.classes, rng)
    if task.name == "WC" and sizes.train:
        # A small sample cannot teach a thousand words: keep few, but enough to fill the test split.
        to_fill = math.ceil((sizes.test or 0) * len(classes) / len(task.test))
        most = sizes.train // LEAST_PER_CLASS
        classes = classes[: min(max(word_classes(sizes.train), to_fill), most)]
    train, validation, test = (
        _alternate(examples, classes, rng)[:size]
        for examples, size in zip(task.splits.values(), sizes.splits, strict=True)
    )
    if not validation or not test:
        raise Unavailable("its validation or test rows lack the sampled classes")
    return task.with_splits(train, validation, test)


def _alternate(
    examples: tuple[Example, ...], classes: list[str], rng: random.Random
) -> tuple[Example, ...]:
    by_label = group(shuffled(examples, rng), lambda example: example.label)
    rounds = zip_longest(*(by_label.get(label, []) for label in classes))
    return tuple(example for examples in rounds for example in examples if example)


def task_file(table: Table) -> bytes:
    """The first fold of a task or of any other table, as a SentEval file."""
    labels, texts = table.rows["label"].tolist(), table.shown(table.rows)
    lines = (
        f"{code}\t{' '.join(labels[row].split())}\t{texts[row]}\n"
        for code, rows in zip(SPLITS, table.folds[0], strict=True)
        for row in sorted(rows)
    )
    return "".join(lines).encode()
