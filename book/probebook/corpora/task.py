"""One of the papers' tasks as a table, and the variants of it that the chapters study."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lib.corpora.folds import Fold, link, make_folds
from lib.corpora.table import Table
from lib.errors import InputError
from probebook.corpora import inversions
from probebook.corpora.annotation import annotate, bond
from probebook.corpora.builders.sampling import SENTEVAL_SIZES, word_classes
from probebook.corpora.tasks import INFLECTED, NEEDS_SPACY, Example, as_examples, as_frame

Examples = Sequence[Example]


@dataclass(frozen=True, eq=False, repr=False)
class Task(Table):
    """A table in three splits, each ordered so that its beginning is as balanced as the whole.

    Attributes:
        built: True if Probebook built it from a corpus, False if it was read from SentEval files.
        analogue: Whether dependency trees stand in for constituency trees.
    """

    built: bool = False
    analogue: bool = False

    @classmethod
    def of(
        cls,
        name: str,
        train: Examples,
        validation: Examples,
        test: Examples,
        *,
        notes: Sequence[str] = (),
        regression: bool = False,
        **facts: Any,
    ) -> "Task":
        """Rows are labelled from the test split back, so that a test row keeps its number."""
        rows = as_frame([*train, *validation, *test])
        classes = [] if regression else sorted(set(rows["label"]))
        sizes = [len(train), len(validation), len(test)]
        parts = np.split(np.arange(len(rows)), np.cumsum(sizes[:2]))
        fold = Fold(*(part.tolist() for part in parts))
        labels = rows["label"]
        rows = rows.assign(
            row=np.argsort(fold.test + fold.validation + fold.train),
            split=np.repeat(Fold._fields, sizes),
            target=labels.astype(float) if regression else pd.Index(classes).get_indexer(labels),
            cluster=rows.index,
        )
        if "document" in rows:
            rows["cluster"] = rows.groupby(["split", "document"]).ngroup()
        columns = {"text": "text", "label": "label"}
        dropped = pd.DataFrame(columns=["row", "reason"])
        return cls(name, name, columns, rows, dropped, classes, classes, [fold], [*notes], **facts)

    @cached_property
    def examples(self) -> tuple[Example, ...]:
        return tuple(as_examples(self.rows))

    @cached_property
    def splits(self) -> dict[str, tuple[Example, ...]]:
        parts = self.folds[0]._asdict().items()
        return {split: tuple(self.examples[row] for row in rows) for split, rows in parts}

    @property
    def train(self) -> tuple[Example, ...]:
        return self.splits["train"]

    @property
    def validation(self) -> tuple[Example, ...]:
        return self.splits["validation"]

    @property
    def test(self) -> tuple[Example, ...]:
        return self.splits["test"]

    def already_learnt(self, rows: pd.DataFrame) -> list[str]:
        """No doubt arises: the chapters sample from every split on purpose."""
        return []

    # Variants

    def with_splits(
        self, train: Examples, validation: Examples, test: Examples, **changes: Any
    ) -> "Task":
        kept = ("notes", "regression", "variant", "built", "analogue")
        facts = {name: getattr(self, name) for name in kept}
        return Task.of(self.name, train, validation, test, **facts | changes)

    def as_word_counts(self) -> "Task":
        """The same sentences as a regression on the number of words."""
        splits = [
            [replace(example, label=str(len(example.words))) for example in examples]
            for examples in self.splits.values()
        ]
        return self.with_splits(*splits, variant="regression", regression=True)

    def smaller(self, train: int, validation: int | None = None, test: int | None = None) -> "Task":
        """The task with only the first so many sentences of each split."""
        splits = self.train[:train], self.validation[:validation], self.test[:test]
        return self.with_splits(*splits, variant="smaller")

    def cut_down(self, train: int, validation: int) -> "Task":
        """As `smaller`, but WC keeps only as many words as those sentences can teach."""
        if self.name != "WC" or train >= len(self.train):
            return self.smaller(train, validation)
        words = list(dict.fromkeys(example.label for example in self.train))
        dropped = set(words[word_classes(train) :])
        splits = [
            [example for example in examples if example.label not in dropped]
            for examples in self.splits.values()
        ]
        return self.with_splits(*splits).smaller(train, validation)

    def tenth(self, run: int) -> "Task":
        """The task with a tenth of its training split, another one for each of ten runs."""
        size = len(self.train) // 10
        start = run % 10 * size
        train = self.train[start : start + size]
        return self.with_splits(train, self.validation, self.test, variant="tenth")

    def with_shuffled_labels(self) -> "Task":
        """The task with its training labels dealt at random, and its validation labels too."""
        rng = random.Random(self.name)

        def shuffled(examples: Examples) -> list[Example]:
            labels = [other.label for other in rng.sample(examples, len(examples))]
            return [replace(e, label=label) for e, label in zip(examples, labels, strict=True)]

        splits = shuffled(self.train), shuffled(self.validation), self.test
        return self.with_splits(*splits, variant="shuffled labels")

    def cross_fitted(self) -> "Task":
        """The task in five folds that test every sentence once, and share no inflected word."""
        rows = as_frame(self.examples)
        if self.name in INFLECTED:
            rows = self.tagged(rows)
            if not any(rows["marked"]):
                raise InputError(f"cross_fit needs the target words of {self.name}. {NEEDS_SPACY}")
        groups = link([bond(self.name, example) for example in as_examples(rows)])
        return replace(self, folds=make_folds(None, self.strata, groups))

    def target_words(self) -> pd.Series:
        """By test `row`, a number for the word that decides its label, if that is known."""
        rows = self.tagged(self.frame(self.tested))
        words = pd.Series([bond(self.name, example) for example in as_examples(rows)])
        return pd.Series(pd.factorize(words)[0], self.rows["row"].iloc[self.tested]).sort_index()

    # Rows to give to a study

    def tagged(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with their words' `tags`, which are empty if the data and spaCy give none."""
        return annotate(self.name, rows)

    def with_targets(self) -> pd.DataFrame:
        """The test rows in which we know where a probe ought to look, with those words `marked`."""
        test = self.frame(self.tested)
        if self.name in ("SentLen", "TreeDepth"):
            return test[:0]
        if self.name == "TopConst":
            return test.assign(marked=[(0, 1)] * len(test))
        if self.name == "BShift" and not any(test["marked"]):
            return self.shifted_pairs().query("side == 'shifted'")
        return self.tagged(test).loc[lambda rows: rows["marked"].map(bool)]

    def sampling_pool(self, train_size: int | None) -> pd.DataFrame:
        """As many rows as SentEval tests on: the test rows, and then those of the other splits."""
        train, validation, test = self.folds[0]
        return self.frame((test + validation + train[:train_size])[: SENTEVAL_SIZES[2]])

    def shifted_pairs(self) -> pd.DataFrame:
        """Each intact test sentence, and a copy of it with two neighbouring words exchanged."""
        return inversions.shifted_pairs(self.frame(self.tested))

    def grammatical_pairs(self) -> pd.DataFrame:
        """Swaps that leave English sound, in the sentences that no probe has learnt from."""
        _, validation, test = self.folds[0]
        return inversions.grammatical_pairs(self.tagged(self.frame(test + validation)))

    def restored_pairs(self) -> pd.DataFrame:
        """Each test sentence whose clauses were exchanged, and its original."""
        return inversions.restored_pairs(self.frame(self.tested), self.rows["text"])

    # The store

    def to_json(self) -> dict[str, Any]:
        splits = [
            [(e.text, e.label, " ".join(e.tags), e.targets, e.document) for e in examples]
            for examples in self.splits.values()
        ]
        facts = {name: getattr(self, name) for name in ("built", "notes", "analogue")}
        return {"name": self.name, "splits": splits, "facts": facts}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Task":
        splits = [
            [
                Example(text, label, tuple(tags.split()), tuple(targets), document)
                for text, label, tags, targets, document in rows
            ]
            for rows in stored["splits"]
        ]
        return cls.of(stored["name"], *splits, **stored["facts"])
