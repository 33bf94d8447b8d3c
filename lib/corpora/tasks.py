"""The ten probing tasks of Conneau et al. (2018), whatever their source."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lib.errors import InputError, unknown

TASK_FILES = {
    "SentLen": "sentence_length.txt",
    "WC": "word_content.txt",
    "TreeDepth": "tree_depth.txt",
    "TopConst": "top_constituents.txt",
    "BShift": "bigram_shift.txt",
    "Tense": "past_present.txt",
    "SubjNum": "subj_number.txt",
    "ObjNum": "obj_number.txt",
    "SOMO": "odd_man_out.txt",
    "CoordInv": "coordination_inversion.txt",
}
SPLITS = {"tr": "train", "va": "validation", "te": "test"}
# Tenney et al.'s, in the order of a classical pipeline.
SPAN_TASKS = ("POS", "Consts", "Deps", "Entities", "SRL", "Coref", "SPR", "Relations")
# Built from dependency trees, where the data has no constituency trees.
ANALOGUES = ("TreeDepth", "TopConst")
# One word's form decides the label.
INFLECTED = ("Tense", "SubjNum", "ObjNum")
# Where the source `public` finds each task.
OFFICIAL = "SentEval's own rows, in our splits"
PUBLIC = (
    dict.fromkeys(["SentLen", "WC"], "the novels")
    | dict.fromkeys(ANALOGUES, "PropBank's trees of EWT")
    | dict.fromkeys(["BShift", *INFLECTED, "SOMO", "CoordInv"], OFFICIAL)
)
_TABLE_SUFFIXES = ".csv .tsv .tab .jsonl .ndjson .json .parquet .xlsx .xlsm .xls .ods".split()


def is_table(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in _TABLE_SUFFIXES


def table_name(path: Path) -> str:
    """A user's table is a task named by its file's stem, or by its folder."""
    if path.is_dir():
        return path.resolve().name
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem


class Sizes(NamedTuple):
    """Sentences wanted in each split; None means all that there are.

    Attributes:
        firm_test: Where a corpus is short of sentences, the other splits give way first.
    """

    train: int | None
    validation: int | None
    test: int | None
    firm_test: bool = False

    @property
    def splits(self) -> tuple[int | None, ...]:
        return self.train, self.validation, self.test


@dataclass(frozen=True)
class Example:
    """One labelled sentence, its words joined by single spaces.

    Attributes:
        tags: Each word's universal part of speech; empty where the source has none.
        targets: Indices of the words that decide the label, where known.
        document: Shared by the sentences of one document; 0 where that is unknown.
    """

    text: str
    label: str
    tags: tuple[str, ...] = ()
    targets: tuple[int, ...] = ()
    document: int = 0

    @property
    def words(self) -> list[str]:
        return self.text.split(" ")


def as_frame(examples: Sequence[Example]) -> pd.DataFrame:
    """text, label, `tags`, the targets as `marked`, and the `document` if all have one."""
    rows = [(e.text, e.label, e.tags, e.targets, e.document) for e in examples]
    frame = pd.DataFrame(rows, columns=["text", "label", "tags", "marked", "document"])
    return frame if rows and frame["document"].all() else frame.drop(columns="document")


def as_examples(rows: pd.DataFrame) -> list[Example]:
    """The reverse of `as_frame`, which needs only the text and the label."""
    optional = (rows.get(name, [()] * len(rows)) for name in ("tags", "marked"))
    documents = rows.get("document", [0] * len(rows))
    return list(map(Example, rows["text"], rows["label"], *optional, documents))


def own_sentences(*sentences: str, label: str = "", allowed: Sequence[str] = ("",)) -> pd.DataFrame:
    """Those that a reader gave as a notebook's parameters."""
    for sentence in sentences:
        if not any(character.isalnum() for character in str(sentence)):
            raise InputError(f"The example sentence {sentence!r} has no words. Write a sentence.")
    if label not in allowed:
        raise unknown("label for the example", str(label), allowed)
    return as_frame([Example(" ".join(str(sentence).split()), label) for sentence in sentences])


@dataclass(frozen=True, repr=False)
class Task:
    """Three splits, each ordered so that its beginning is as balanced as the whole.

    Attributes:
        built: True if Probebook built it from a corpus, False if it was read from SentEval files.
        variant: `main`, or the name of the change made to it, such as `uncapped`.
        regression: Whether the labels are numbers to estimate.
        notes: Doubts about how its files were read, in plain text.
        analogue: Whether dependency trees stand in for constituency trees.
    """

    name: str
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    test: tuple[Example, ...]
    built: bool
    variant: str = "main"
    regression: bool = False
    notes: tuple[str, ...] = ()
    analogue: bool = False

    def __repr__(self) -> str:
        return f"<Task {self.name}: {len(self.train)}/{len(self.validation)}/{len(self.test)}>"

    @property
    def splits(self) -> dict[str, tuple[Example, ...]]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def examples(self) -> tuple[Example, ...]:
        return self.train + self.validation + self.test

    @property
    def classes(self) -> list[str]:
        return sorted({example.label for example in self.examples})

    def as_word_counts(self) -> "Task":
        """The same sentences as a regression on the number of words."""
        splits: dict[str, Any] = {
            split: tuple(replace(example, label=str(len(example.words))) for example in examples)
            for split, examples in self.splits.items()
        }
        return replace(self, variant="regression", regression=True, **splits)

    def smaller(self, train_size: int) -> "Task":
        """With only the first training sentences."""
        return replace(self, train=self.train[:train_size], variant="smaller")

    def tenth(self, run: int) -> "Task":
        """With a tenth of the training split, another one for each of ten runs."""
        size = len(self.train) // 10
        start = run % 10 * size
        return replace(self, train=self.train[start : start + size], variant="tenth")

    def with_shuffled_labels(self) -> "Task":
        """The training labels dealt at random, and the validation labels too."""
        rng = random.Random(self.name)
        train, validation = (
            tuple(
                replace(example, label=other.label)
                for example, other in zip(split, rng.sample(split, len(split)), strict=True)
            )
            for split in (self.train, self.validation)
        )
        return replace(self, train=train, validation=validation, variant="shuffled labels")

    def to_json(self) -> dict[str, Any]:
        rows = {
            split: [(e.text, e.label, " ".join(e.tags), e.targets, e.document) for e in examples]
            for split, examples in self.splits.items()
        }
        return {n: getattr(self, n) for n in ("name", "built", "notes", "analogue")} | {
            "splits": rows
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Task":
        train, validation, test = (
            tuple(
                Example(text, label, tuple(tags.split()), tuple(targets), *document)
                for text, label, tags, targets, *document in stored["splits"][split]
            )
            for split in SPLITS.values()
        )
        return cls(
            stored["name"],
            train,
            validation,
            test,
            stored["built"],
            notes=tuple(stored.get("notes", ())),
            analogue=stored.get("analogue", False),
        )
