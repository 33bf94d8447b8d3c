"""Labelled rows and their folds: a user's table, or one of the papers' tasks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lib.corpora.folds import FOLDS, Fold, make_fold, quartiles
from lib.corpora.tasks import Example, Task, as_frame
from lib.models.tokens import PAIR
from lib.support.digests import digest
from lib.support.phrases import listing

_SKEW = 1.5  # the largest class over the smallest, beyond which accuracy alone misleads


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Make one with `read_table` or `of_task`.

    Attributes:
        name: The file's stem, which names the task.
        columns: The heading of each column used: text, label, and any text2, split and group.
        rows: Those kept. `row` is the number in the file, or the label in the frame. `target` is
            the class's place in `classes`, or the number to estimate. `split` is empty under
            cross-validation. `repeat` is shared by duplicates, and `cluster` by rows joined as
            duplicates or as a `group`.
        dropped: `row` and `reason`.
        classes, values: As text, and as the user gave them.
        notes: Choices made for the user, in plain text.
        source: The task that it was made from, if any.
        encoding: As the user named it, for this file and for others that are read like it.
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
    source: Task | None = None
    encoding: str | None = None

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self.rows)} rows>"

    @classmethod
    def of_task(cls, task: Task) -> "Table":
        """Rows are labelled from the test split back, so that a test row keeps its number."""
        rows, classes = as_frame(task.examples), [] if task.regression else task.classes
        sizes = [len(split) for split in task.splits.values()]
        fold = Fold(
            *(own.tolist() for own in np.split(rows.index.to_numpy(), np.cumsum(sizes[:2])))
        )
        labels = rows["label"]
        rows = rows.assign(
            row=np.argsort(fold.test + fold.validation + fold.train),
            split=np.repeat(Fold._fields, sizes),
            target=pd.Index(classes).get_indexer(labels) if classes else labels.astype(float),
            cluster=rows.index,
        )
        columns, dropped = (
            {"text": "text", "label": "label"},
            pd.DataFrame(columns=["row", "reason"]),
        )
        return cls(task.name, task.name, columns, rows, dropped, classes, classes, [fold], [], task)

    @property
    def variant(self) -> str:
        return self.source.variant if self.source else "main"

    @property
    def regression(self) -> bool:
        return not self.classes

    @property
    def cross_validated(self) -> bool:
        return len(self.folds) > 1

    @cached_property
    def skewed(self) -> bool:
        """Whether the classes are lopsided, in the table or in a given train or test split."""
        judged = self.rows[self.rows["split"] != "validation"]
        counts = judged.value_counts(["split", "label"]).groupby("split")
        return not self.regression and bool((counts.max() > _SKEW * counts.min()).any())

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

    def labels(self, targets: np.ndarray) -> np.ndarray:
        """Class numbers as the user's own labels. Estimates stay as they are."""
        return targets if self.regression else pd.Series(self.values).to_numpy()[targets]

    def frame(self, positions: list[int]) -> pd.DataFrame:
        """Some rows under their own labels, with columns named by their roles."""
        rows = self.rows.iloc[positions].set_index("row")
        rows["label"] = self.labels(rows["target"].to_numpy())
        if "text2" in self.columns:
            rows[["text", "text2"]] = rows["text"].str.split(PAIR, n=1, expand=True)
        known = ["text", "text2", "label", "split", "tags", "marked"]
        return rows[[name for name in known if name in rows]]

    @cached_property
    def leaks(self) -> pd.DataFrame:
        """Held-out rows whose text or group also lies in an earlier one of the given splits."""
        order = self.rows["split"].map({name: at for at, name in enumerate(Fold._fields)})
        return self.rows[order > order.groupby(self.rows["cluster"]).transform("min")]

    @cached_property
    def key(self) -> str:
        frames = (frame.to_dict("list") for frame in (self.rows, self.dropped))
        return digest(self.name, self.file, self.columns, *frames, self.folds, self.notes)

    def task(self) -> Task:
        """The first fold."""
        examples = list(map(Example, map(readable, self.rows["text"]), self.rows["label"]))
        train, validation, test = (tuple(examples[r] for r in sorted(p)) for p in self.folds[0])
        return Task(self.name, train, validation, test, built=False, regression=self.regression)

    def preview(self) -> list[str]:
        """Lines that would show up a wrong column or encoding."""
        lines = [
            f"  row {r.row}: {r.label[:30]!r} for {readable(r.text)[:60]!r}"
            for r in self.rows[:2].itertuples()
        ]
        counts = self.rows["label"].value_counts()
        sizes = [f"{label[:30]!r} {count:,}" for label, count in counts[:8].items()]
        return lines + [f"  classes: {', '.join(sizes + ['…'] * (len(counts) > 8))}"] * bool(
            self.classes
        )

    def describe(self) -> list[str]:
        """Plain sentences on what was read."""
        roles = listing(f"the {role} from {name!r}" for role, name in self.columns.items())
        target = "a numeric target" if self.regression else f"{len(self.classes):,} classes"
        sizes = listing(f"{len(r):,} {name}" for name, r in self.folds[0]._asdict().items())
        splits = f"{FOLDS}-fold cross-validation" if self.cross_validated else f"{sizes} rows"
        said = [f"{self.file} gives {len(self.rows):,} rows, with {roles}: {target}, and {splits}."]
        return list(dict.fromkeys(said + self.doubts() + self.notes))

    def doubts(self) -> list[str]:
        """Those of them that should not go unread."""
        said = losses(self.dropped) + [n for n in self.notes if not self.folds or "--encoding" in n]
        if len(self.leaks):
            said.append(
                "The splits leak, so scores may be too high. A text or group of an earlier split "
                f"recurs in {row_list(self.leaks['row'])}."
            )
        return said


def readable(text: str) -> str:
    """With a bar between the sentences of a pair."""
    return text.replace(PAIR, " | ")


def losses(dropped: pd.DataFrame) -> list[str]:
    return [
        f"Dropped for {why}: {row_list(rows)}." for why, rows in dropped.groupby("reason")["row"]
    ]


def row_list(numbers: pd.Series, most: int = 10) -> str:
    """`1 row (7)`, or `3 rows (2, 5 and 9)`."""
    shown = [*numbers.head(most), *["more"] * (len(numbers) > most)]
    return f"{len(numbers):,} row{'s' * (len(numbers) != 1)} ({listing(shown)})"
