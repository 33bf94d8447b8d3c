"""From a file or a data frame to a `Table`: its rows checked, and dealt into folds."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_scalar

from lib.corpora.folds import FOLDS, Fold, make_folds, quartiles
from lib.corpora.readers import labels, records, sheets
from lib.corpora.readers.columns import SPLIT_NAMES, Layout, Unnamed, folded
from lib.corpora.readers.judged import read_either
from lib.corpora.readers.reading import table_name
from lib.corpora.readers.rows import linked, usable_rows, with_numbers
from lib.corpora.readers.sheets import Sheet
from lib.corpora.readers.span_cells import are_positions
from lib.corpora.spans import slots_of
from lib.corpora.table import Table, losses
from lib.errors import InputError
from lib.support.phrases import listing, row_list
from lib.support.scripts import as_seen

LEAST_ROWS = 20
_FRAME = Path("The table")  # what errors call a data frame


def read_table(data: Path | pd.DataFrame, layout: Layout | None = None) -> Table:
    """Read a table, and raise `InputError` for anything that would spoil the analysis."""
    layout = layout or Layout()
    path, sheet = _open(data, layout)
    table = replace(_table(path, sheet, layout), encoding=layout.encoding)
    if isinstance(data, Path):
        return table
    if sheet.has_own_rows:
        return replace(table, name="table")
    rows = _relabelled(table.rows, data)
    given = data.iloc[rows.groupby("target")["place"].first(), sheet.places["label"]]
    values = [label.strip() if isinstance(label, str) else label for label in given]
    as_given = table.classes and not table.several and all(map(is_scalar, values))
    return replace(table, name="table", rows=rows, values=values if as_given else table.classes)


def read_like(data: Path | pd.DataFrame, table: Table, *, labelled: bool = True) -> Table:
    """Every row of other data with the columns of `table`, to be tested. It has no folds.

    A data frame may also name its columns by their roles, as `Table.frame` does.

    Args:
        labelled: False ignores the labels, which may then be missing.
    """
    roles = [role for role in ("text", "text2", "label", "span", "word") if role in table.columns]
    names: dict[str, str] = {role: table.columns[role] for role in roles}
    if isinstance(data, pd.DataFrame):
        headings = [folded(str(heading)) for heading in data.columns]
        names = {
            r: r if folded(n) not in headings and r in headings else n for r, n in names.items()
        }
        if "word" in names and folded(names["word"]) not in headings:
            del names["word"]
    named: dict[str, Any] = {f"{role}_column": name for role, name in names.items()}
    named |= {} if table.slots else {"span_column": "none"}
    named |= {"split_column": "none", "group_column": table.columns.get("group")}
    layout = Layout(**named, encoding=table.encoding, needs_group=False)
    try:
        path, sheet = _open(data, layout)
    except Unnamed:
        if labelled:
            raise
        path, sheet = _open(data, replace(layout, label_column=None, needs_label=False))
    if not labelled:
        sheet.cells["label"] = "?"
    rows, dropped = usable_rows(path, sheet)
    if slots_of(rows) != table.slots:
        wanted = ("no span", "one span", "two spans")[len(table.slots)]
        raise InputError(f"{path}: the probes read {wanted} a row. Give a table like their own.")
    changes: dict[str, Any] = {}
    if not labelled:
        rows["target"] = 0
    elif table.regression:
        rows, dropped = with_numbers(rows, dropped, labels.read_numbers(path, rows["label"], True))
    elif table.slots:  # a treebank's rarest tags are often missing from its training split
        classes = labels.number_classes(path, rows, table.classes, several=table.several)
        changes = {"classes": classes, "values": table.values + classes[len(table.classes) :]}
        sheet.notes.extend(labels.never_learnt(classes[len(table.classes) :]))
    else:
        spelt = {as_seen(name): name for name in table.classes}
        rows["label"] = [spelt.get(as_seen(label), label) for label in rows["label"]]
        rows["target"] = pd.Index(table.classes).get_indexer(rows["label"])
        for row, label in rows["label"][rows["target"] < 0].items():
            raise InputError(
                f"{path}, row {row}: the probes never learnt the class {label!r}. Remove its rows, "
                f"or spell it as one of: {', '.join(map(repr, table.classes[:20]))}."
            )
    rows = linked(rows).reset_index()
    if isinstance(data, pd.DataFrame) and not sheet.has_own_rows:
        rows = _relabelled(rows, data)
        if all(isinstance(words, tuple) for words in data.get("marked", [None])):
            rows["marked"] = data["marked"].to_numpy()[rows["place"]]
        if "document" in table.rows and "document" in data:
            rows["document"] = data["document"].to_numpy()[rows["place"]]
    notes = table.already_learnt(rows) + sheet.notes
    changes |= {"rows": rows, "dropped": dropped, "folds": [], "notes": notes}
    return replace(
        table,
        name=table_name(path),
        file="the other table" if path is _FRAME else path.name,
        **changes,
    )


def _open(data: Path | pd.DataFrame, layout: Layout) -> tuple[Path, Sheet]:
    if isinstance(data, pd.DataFrame):
        numbered = data if _names_its_rows(data) else data.reset_index(drop=True)
        return _FRAME, read_either(
            partial(sheets.of_records, _FRAME, records.of_frame(numbered)), layout
        )
    if not data.exists():
        raise InputError(f"There is no file {str(data.absolute())!r}. Give the path of a table.")
    return data, read_either(partial(sheets.read_file, data), layout)


def _names_its_rows(frame: pd.DataFrame) -> bool:
    return frame.index.is_unique and frame.index.nlevels == 1


def _relabelled(rows: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows, each with its `place` in the frame, and its label there as `row`."""
    place = frame.index.get_indexer(rows["row"]) if _names_its_rows(frame) else rows["row"]
    return rows.assign(place=place, row=frame.index.to_flat_index()[place])


def _table(path: Path, sheet: Sheet, layout: Layout) -> Table:
    rows, dropped = usable_rows(path, sheet)
    numbers = labels.read_numbers(path, rows["label"], layout.regression)
    classes, of_spans = [], "span" in rows
    if numbers is None and of_spans:
        classes = labels.number_classes(path, rows, [])
        labels.check_count(path, rows["label"] if len(classes) < 2 else pd.Series(classes))
        sheet.notes.extend(labels.lookalikes(classes))
    elif numbers is None:
        labels.check_count(path, rows["label"])
        labels.check_spellings(path, rows["label"])
        classes = sorted(set(rows["label"]))
        rows["target"] = pd.Index(classes).get_indexer(rows["label"])
    elif numbers.nunique() < 2:
        first = rows["label"].iloc[0]
        raise InputError(f"{path}: every label is {first!r}. Give labels that vary.")
    else:
        rows, dropped = with_numbers(rows, dropped, numbers)
    notes = _notes(sheet, rows, numeric=not classes, asked=bool(layout.regression))
    rows = linked(rows)
    rows["split"] = _splits(path, rows["split"], notes, of_spans=of_spans)
    asides = list(sheet.asides)
    if set(rows["split"]) == {"train", "test"}:
        asides.append("A fifth of the train rows are set aside for validation.")
    if classes and of_spans:
        learnt = rows[rows["split"].isin(["", "train"])]
        seen = set().union(*learnt["labels"]) if "labels" in rows else set(learnt["target"])
        notes += labels.never_learnt([name for at, name in enumerate(classes) if at not in seen])
    elif classes:
        _check_learnable(path, rows)

    rows = rows.reset_index()
    used = {role: sheet.names[at] for role, at in sheet.places.items()}
    folds = _folds(path, rows, dropped, regression=not classes)
    return Table(
        table_name(path),
        path.name or table_name(path),
        used,
        rows,
        dropped,
        classes,
        classes,
        folds,
        notes,
        asides=asides,
        possible_groups=sheet.possible_groups,
    )


def _notes(sheet: Sheet, rows: pd.DataFrame, *, numeric: bool, asked: bool) -> list[str]:
    notes = list(sheet.notes)
    if "word" in sheet.places and are_positions(sheet.cells["word"]):
        notes.append("The word column holds numbers, so they are positions, counted from 0.")
    if numeric and not asked:
        notes.append(
            "The labels have decimals, so they are estimated. For classes, turn regression off."
        )
    marks = [
        repr(label)
        for label in rows["label"].unique()
        if label.casefold() in (*labels.MISSING, "-1")
    ]
    if marks and not numeric:
        notes.append(f"Kept as a class: {listing(marks)}. If it means no label, empty those cells.")
    if "group" in sheet.places and len(alone := rows.index[rows["group"] == ""]):
        notes.append(f"With an empty group, and so on their own: {row_list(alone.to_series())}.")
    return notes


def _splits(path: Path, given: pd.Series, notes: list[str], *, of_spans: bool) -> pd.Series | str:
    if (given == "").all():
        return ""
    splits = given.map({name: SPLIT_NAMES.get(folded(name)) for name in set(given)})
    for row, name in given[splits.isna()].items():
        raise InputError(
            f"{path}, row {row}: the split is {name!r}. Write train, dev or test, or give "
            'split="none" to cross-validate.',
            arguments=["split"],
        )
    present = set(splits)
    if len(present) == 1:
        notes.append("All rows are in one split, so they are cross-validated.")
        return ""
    if "train" not in present and of_spans:  # some treebanks are shared without theirs
        notes.append("There are no train rows, so the probes learn from the dev rows.")
        splits, present = splits.replace("validation", "train"), {"train", "test"}
    if "train" not in present:
        raise InputError(
            f'{path} has no train rows. Mark some, or give split="none" to cross-validate.',
            arguments=["split"],
        )
    if "test" not in present:
        notes.append("There are no test rows, so the validation rows serve as the test split.")
    return splits if "test" in present else splits.replace("validation", "test")


def _check_learnable(path: Path, rows: pd.DataFrame) -> None:
    """Every class that is tested must have rows to be learnt from."""
    faults = []
    for label, part in rows.groupby("label", sort=False):
        splits = set(part["split"])
        if splits == {""} and part["cluster"].nunique() == 1:
            fault = "has one row" if len(part) == 1 else "lies in one group, or one repeated text"
            faults.append((part.index[0], label, f"{fault}, so it would be only in a test fold"))
        elif not splits & {"", "train"}:
            faults.append((part.index[0], label, f"is only in the {listing(sorted(splits))} split"))
    if faults:
        (row, label, fault), *others = faults
        message = f"{path}, row {row}: the class {label!r} {fault}."
        if others:
            names = (repr(label) for _, label, _ in others)
            message += f" Nor can {listing(names, joint='or', most=20)} be learnt."
        raise InputError(
            f"{message} Add rows to learn from, or merge or remove the class (as for unlabelled "
            "rows, or a header); or give regression=True if the labels are numbers.",
            arguments=["regression"],
        )


def _folds(
    path: Path, rows: pd.DataFrame, dropped: pd.DataFrame, *, regression: bool
) -> list[Fold]:
    learnable = rows["cluster"][rows["split"].isin(["", "train"])].nunique()
    least = 1 if "validation" in set(rows["split"]) else FOLDS
    if len(rows) < LEAST_ROWS or learnable < least:
        fault = f"{len(rows)} usable rows, and {learnable} independent ones or groups to train on"
        cure = f"Give at least {LEAST_ROWS} and {least}; a few hundred are better."
        if "span" in rows:
            cure += " The spans of a sentence count once, so check how it is parted."
        raise InputError(
            " ".join([f"{path} is too small: it has {fault}.", cure, *losses(dropped)])
        )
    splits = rows["split"].to_numpy() if rows["split"].iloc[0] else None
    strata = quartiles(rows["target"]) if regression else rows["target"].to_numpy()
    folds = make_folds(splits, strata, rows["cluster"].to_numpy())
    tested = rows["target"].iloc[[row for fold in folds for row in fold.test]]
    if tested.nunique() < 2:
        raise InputError(
            f"{path}: every test row has the label {rows['label'][tested.index[0]]!r}. Give test "
            'rows whose labels vary, or split="none" to cross-validate.',
            arguments=["split"],
        )
    return folds
