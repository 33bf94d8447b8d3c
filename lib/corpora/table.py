"""A user's table of labelled sentences: read, checked and dealt into folds."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from lib.corpora.folds import FOLDS, Fold, link, make_folds, quartiles
from lib.corpora.readers import labels
from lib.corpora.readers.cells import Several
from lib.corpora.readers.columns import SPLIT_NAMES, Columns, Layout, find_columns, folded
from lib.corpora.readers.reading import is_legacy, plain_name
from lib.corpora.tasks import Example, Task, table_name
from lib.errors import InputError
from lib.support.digests import digest
from probebook.markup import listing

LEAST_ROWS = 20
_TOTALS = ("total", "grandtotal", "sum", "mean", "average", "median", "sd", "min", "max")
_SKEW = 1.5  # the largest class over the smallest, beyond which accuracy alone misleads


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Make one with `read_table`.

    Attributes:
        name: The file's stem, which names the task.
        columns: The heading of each column used: text, label, and any split and group.
        rows: Those kept. `row` is the number in the file. `target` is the class's place in
            `classes`, or the number to estimate. `split` is empty under cross-validation. `repeat`
            is shared by duplicates, and `cluster` by rows joined as duplicates or as a `group`.
        dropped: `row` and `reason`.
        notes: Choices made for the user, in plain text.
    """

    name: str
    file: str
    columns: dict[str, str]
    rows: pd.DataFrame
    dropped: pd.DataFrame
    classes: list[str]
    folds: list[Fold]
    notes: list[str]

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self.rows)} rows>"

    @classmethod
    def of_task(cls, task: Task) -> "Table":
        """A task's classes and splits, so that it can have the report's probes and baselines."""
        rows, classes = task.table(), task.classes
        rows = rows.assign(target=rows["label"].map(classes.index), cluster=rows.index)
        fold = Fold(*(rows.index[rows["split"] == split].tolist() for split in Fold._fields))
        return cls(task.name, task.name, {}, rows, pd.DataFrame(), classes, [fold], [])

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
        return _strata(self.rows["target"].to_numpy(), self.regression)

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
        examples = list(map(Example, self.rows["text"], self.rows["label"]))
        train, validation, test = (tuple(examples[r] for r in sorted(p)) for p in self.folds[0])
        return Task(self.name, train, validation, test, built=False, regression=self.regression)

    def preview(self) -> list[str]:
        """Lines that would show up a wrong column or encoding."""
        lines = [
            f"  row {r.row}: {r.label[:30]!r} for {r.text[:60]!r}"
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
        said += _losses(self.dropped)
        if len(self.leaks):
            said.append(
                "The splits leak, so scores may be too high. A text or group of an earlier split "
                f"recurs in {row_list(self.leaks['row'])}."
            )
        return said + self.notes


def _losses(dropped: pd.DataFrame) -> list[str]:
    return [
        f"Dropped for {why}: {row_list(rows)}." for why, rows in dropped.groupby("reason")["row"]
    ]


def row_list(numbers: pd.Series, most: int = 10) -> str:
    """`1 row (7)`, or `3 rows (2, 5 and 9)`."""
    shown = [*numbers[:most], *["more"] * (len(numbers) > most)]
    return f"{len(numbers):,} row{'s' * (len(numbers) != 1)} ({listing(shown)})"


def read_table(path: Path, layout: Layout | None = None) -> Table:
    """Raises `InputError` for anything that would spoil the analysis."""
    layout = layout or Layout()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Give the path of a table.")
    columns = find_columns(path, layout)
    rows, dropped = _usable_rows(path, columns)

    numbers = labels.read_numbers(path, rows["label"], layout.regression)
    if numbers is None:
        labels.check_classes(path, rows["label"])
    else:
        reasons = pd.Series("", rows.index).mask(numbers.isna(), "a missing number")
        closing = rows["text"][-len(_TOTALS) :].map(folded).isin(_TOTALS)[::-1].cummin()
        reasons[closing.index[closing]] = "being a spreadsheet's total"
        left_out = reasons[reasons != ""].rename("reason").reset_index()
        dropped = pd.concat([dropped, left_out], ignore_index=True)
        rows = rows[reasons == ""].copy()
    notes = _notes(path, columns, rows, numeric=numbers is not None, asked=bool(layout.regression))
    classes = sorted(set(rows["label"])) if numbers is None else []
    rows["target"] = (
        pd.Categorical(rows["label"], classes).codes.astype(int) if classes else numbers
    )
    same_text = [unicodedata.normalize("NFKC", text).casefold() for text in rows["text"]]
    rows["repeat"], rows["cluster"] = link(same_text), link(same_text, rows["group"].tolist())
    rows["split"] = _splits(path, rows["split"], notes)
    if classes:
        _check_learnable(path, rows)

    rows = rows.reset_index()
    used = {role: columns.names[at] for role, at in columns.places.items()}
    folds = _folds(path, rows, dropped, regression=not classes)
    return Table(table_name(path), path.name, used, rows, dropped, classes, folds, notes)


def _notes(
    path: Path, columns: Columns, rows: pd.DataFrame, *, numeric: bool, asked: bool
) -> list[str]:
    notes = [f"The table is the sheet {columns.sheet!r}."] if columns.sheet else []
    used = columns.places.values()
    if unused := [
        repr(name[:30]) for at, name in enumerate(columns.names) if name and at not in used
    ]:
        notes.append(f"Columns not used: {listing(unused[:10] + ['more'] * (len(unused) > 10))}.")
    if not columns.sheet and not plain_name(path).endswith(".parquet") and is_legacy(path):
        notes.append(
            "The file is not UTF-8, so it was read as Windows-1252: check its accented letters."
        )
    if numeric and not asked:
        notes.append(
            "The labels have decimals, so they are estimated; --no-regression makes them classes."
        )
    marks = [
        repr(label)
        for label in rows["label"].unique()
        if label.casefold() in (*labels.MISSING, "-1")
    ]
    if marks and not numeric:
        notes.append(f"Kept as a class: {listing(marks)}. If it means no label, empty those cells.")
    if "group" in columns.places and len(alone := rows.index[rows["group"] == ""]):
        notes.append(f"With an empty group, and so on their own: {row_list(alone.to_series())}.")
    return notes


def _usable_rows(path: Path, columns: Columns) -> tuple[pd.DataFrame, pd.DataFrame]:
    kept, dropped = [], []
    width, text_at = len(columns.names), columns.places["text"]
    if not columns.sheet and not any(columns.names[text_at + 1 :]):
        width = text_at + 1  # whatever follows may be the rest of the text
    for number, cells in columns.rows:
        if any(cells[width:]):
            raise InputError(
                f"{path}, row {number}: it has more cells than the header's {width}. Put quotes "
                "around any text that holds the delimiter, or give the extra column a heading."
            )
        if any(isinstance(cell, Several) for cell in cells[columns.places["label"] :][:1]):
            raise InputError(
                f"{path}, row {number}: the label is a list or an object. Give each row one label; "
                "from pandas, save JSON with orient='records'."
            )
        row = {role: "".join(cells[at : at + 1]) for role, at in columns.places.items()}
        empty = [role for role in row if role != "group" and not _visible(row[role])]
        if empty or cells == columns.names:
            dropped.append((number, f"an empty {empty[0]}" if empty else "repeating the header"))
        else:
            text = " ".join(row["text"].split())
            kept.append({"row": number, "split": "", "group": ""} | row | {"text": text})
    if not kept:
        raise InputError(
            f"{path} has no row with both a text and a label. Check the columns; if they hold "
            "formulas, open and save it in a spreadsheet."
        )
    rows = pd.DataFrame(kept, columns=["row", "text", "label", "split", "group"]).set_index("row")
    return rows, pd.DataFrame(dropped, columns=["row", "reason"])


def _visible(text: str) -> bool:
    return any(unicodedata.category(character) not in ("Cc", "Cf", "Zs") for character in text)


def _splits(path: Path, given: pd.Series, notes: list[str]) -> pd.Series | str:
    if (given == "").all():
        return ""
    splits = given.map(lambda name: SPLIT_NAMES.get(folded(name)))
    for row, name in given[splits.isna()].items():
        raise InputError(
            f"{path}, row {row}: the split is {name!r}. Write train, dev or test, or give "
            "--split-column none to cross-validate."
        )
    present = set(splits)
    if len(present) == 1:
        notes.append("All rows are in one split, so they are cross-validated.")
        return ""
    if "train" not in present:
        raise InputError(
            f"{path} has no train rows. Mark some, or give --split-column none to cross-validate."
        )
    if "test" not in present:
        notes.append("There are no test rows, so the validation rows serve as the test split.")
    if len(present) == 2:
        notes.append("A fifth of the train rows are set aside for validation.")
    return splits if "test" in present else splits.replace("validation", "test")


def _check_learnable(path: Path, rows: pd.DataFrame) -> None:
    """Every class that is tested must have rows to be learnt from."""
    faults = []
    for label, own in rows.groupby("label", sort=False):
        splits = set(own["split"])
        if splits == {""} and own["cluster"].nunique() == 1:
            fault = "has one row" if len(own) == 1 else "lies in one group, or one repeated text"
            faults.append((own.index[0], label, f"{fault}, so it would be only in a test fold"))
        elif not splits & {"", "train"}:
            faults.append((own.index[0], label, f"is only in the {listing(sorted(splits))} split"))
    if faults:
        (row, label, fault), *others = faults
        named = [repr(label) for _, label, _ in others[:20]] + ["more"] * (len(others) > 20)
        raise InputError(
            f"{path}, row {row}: the class {label!r} {fault}. "
            + f"Nor can {listing(named, joint='or')} be learnt. " * bool(others)
            + "Add rows to learn from, or merge or remove the class (as for unlabelled rows, or a "
            "header); or give --regression if the labels are numbers."
        )


def _folds(
    path: Path, rows: pd.DataFrame, dropped: pd.DataFrame, *, regression: bool
) -> list[Fold]:
    learnable = rows["cluster"][rows["split"].isin(["", "train"])].nunique()
    least = 1 if "validation" in set(rows["split"]) else FOLDS
    if len(rows) < LEAST_ROWS or learnable < least:
        fault = f"{len(rows)} usable rows, and {learnable} independent ones or groups to train on"
        cure = f"Give at least {LEAST_ROWS} and {least}; a few hundred are better."
        raise InputError(
            " ".join([f"{path} is too small: it has {fault}.", cure, *_losses(dropped)])
        )
    splits = rows["split"].to_numpy() if rows["split"].iloc[0] else None
    strata = _strata(rows["target"].to_numpy(), regression)
    folds = make_folds(splits, strata, rows["cluster"].to_numpy())
    tested = rows["target"].iloc[[row for fold in folds for row in fold.test]]
    if tested.nunique() < 2:
        raise InputError(
            f"{path}: every test row has the label {rows['label'][tested.index[0]]!r}. Give test "
            "rows whose labels vary, or --split-column none to cross-validate."
        )
    return folds


def _strata(targets: np.ndarray, regression: bool) -> np.ndarray:
    return quartiles(targets) if regression else targets
