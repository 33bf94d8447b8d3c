"""Whether a table's labels are classes or numbers, and whether they are fit to learn."""

import re
import unicodedata
from pathlib import Path

import pandas as pd

from lib.corpora.readers.span_cells import as_list
from lib.errors import InputError
from lib.support.phrases import listing
from lib.support.scripts import as_seen

MOST_CLASSES = 2000
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
_PLAIN = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([., '])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)([.,])[0-9]+)?")


def spelt_alike(values: pd.Series) -> pd.Series:
    """Values that look the same, all in the plainest of their spellings."""
    seen = {value: as_seen(value) for value in values.unique()}
    plainest = {seen[v]: v for v in sorted(seen, key=lambda v: (v == seen[v], -len(v), v))}
    return values.map({value: plainest[seen[value]] for value in seen})


def read_numbers(path: Path, labels: pd.Series, regression: bool | None) -> pd.Series | None:
    """The labels as floats, NaN for a mark such as NA; or None if they are classes.

    Args:
        labels: Text, indexed by row number.
        regression: None takes them as numbers if some have a fractional part.
    """
    if regression is False:
        return None
    tidied = {label: as_seen(label).replace("−", "-").rstrip("% ") for label in set(labels)}
    readings = {label: _readings(text) for label, text in tidied.items()}
    numeric = [label for label in readings if readings[label]]
    fractional = any(v % 1 for label in numeric for v in readings[label].values())
    if not regression and not (fractional and len(numeric) > len(readings) / 2):
        return None
    # A value that can be read only one way shows which decimal mark the column uses.
    marks = {mark for reading in readings.values() if len(reading) == 1 for mark in reading}
    # Failing that a point is taken as decimal, unless 500 stands beside 2.201.
    hundreds = any(text.isdigit() and len(text) == 3 for text in tidied.values())
    values: dict[str, float] = {}
    spelt: dict[float, str] = {}
    for row, label in labels.drop_duplicates().items():
        if label.casefold() in MISSING:
            continue
        by_mark = readings[label]
        options = {by_mark[mark] for mark in (marks & set(by_mark) or by_mark)}
        if not marks and "." in label and not hundreds:
            options &= {by_mark.get(".")}
        if len(options) != 1:
            fault, cure = (
                ("could have a decimal mark or a thousands separator", "Write 1234 or 1.234")
                if options
                else ("is not a number", "Correct or empty it")
            )
            raise InputError(
                f"{path}, row {row}: the label {label!r} {fault}. {cure}, or give "
                "regression=False if the labels are classes.",
                arguments=["regression"],
            )
        values[label] = options.pop()
        if not regression and (other := spelt.setdefault(values[label], label)) != label:
            raise InputError(
                f"{path}, row {row}: the labels {other!r} and {label!r} are one number, or two "
                "classes. Give regression=True for numbers, or regression=False for classes.",
                arguments=["regression"],
            )
    return labels.map(values).astype(float)


def _readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that makes it one."""
    values = {}
    for mark, other in (".,", ",."):
        grouped = _GROUPED.fullmatch(text)
        if _PLAIN.fullmatch(text) and other not in text:
            values[mark] = float(text.replace(mark, "."))
        elif grouped and grouped[1] != mark and grouped[2] in (None, mark):
            values[mark] = float(text.replace(grouped[1], "").replace(mark, "."))
    return {mark: value for mark, value in values.items() if abs(value) < 1e100}


def check_count(path: Path, labels: pd.Series) -> None:
    """Refuse one class, and too many."""
    firsts = labels.drop_duplicates()
    if len(firsts) < 2:
        raise InputError(
            f"{path}: every row has the one class {labels.iloc[0]!r}. Give at least two classes, "
            "or choose another column with label=.",
            arguments=["label"],
        )
    if len(firsts) > MOST_CLASSES:
        raise InputError(
            f"{path} has {len(firsts):,} classes, and the limit is {MOST_CLASSES:,}. Merge some, "
            "choose another column with label=, or give regression=True if they are numbers.",
            arguments=["label", "regression"],
        )


def _spelling(label: str) -> str:
    return re.sub(
        r"^(-?\d+)[.,]0+$",
        r"\1",
        unicodedata.normalize("NFKC", as_seen(label)).casefold().replace(" ", ""),
    )


def lookalikes(classes: list[str]) -> list[str]:
    """A note in place of `check_spellings`, for tag sets in which case can matter."""
    first = {_spelling(name): name for name in reversed(classes)}
    alike = [f"{first[_spelling(n)]!r} and {n!r}" for n in classes if first[_spelling(n)] != n]
    if not alike:
        return []
    return [f"Kept apart, although they differ only in case or spacing: {'; '.join(alike[:5])}."]


def check_spellings(path: Path, labels: pd.Series) -> None:
    seen: dict[str, tuple[object, str]] = {}
    for row, label in labels.drop_duplicates().items():
        other_row, other = seen.setdefault(_spelling(label), (row, label))
        if other != label:
            raise InputError(
                f"{path}, row {row}: the label {label!r} differs from {other!r} (row {other_row}) "
                "only in case, spaces or a final .0. Spell them alike if they are one class, or "
                "rename one."
            )


def _label_sets(cells: pd.Series) -> pd.Series | None:
    """Each row's labels in order, if any cell is a list; otherwise None."""
    lists = {cell: as_list(cell) for cell in cells.unique()}
    if all(names is None for names in lists.values()):
        return None
    given = {cell: [cell] if names is None else names for cell, names in lists.items()}
    sets = {cell: tuple(sorted(set(map(as_seen, names)))) for cell, names in given.items()}
    return pd.Series([sets[cell] for cell in cells], cells.index)


def number_classes(
    path: Path, rows: pd.DataFrame, known: list[str], *, several: bool | None = None
) -> list[str]:
    """Number the labels of spans, in place. Returns the classes: those `known`, then the rest.

    Args:
        several: Whether a row has a set of labels; None looks.
    """
    sets = _label_sets(rows["label"])
    sets = rows["label"].map(lambda label: (label,)) if sets is None else sets
    single = set(sets.map(len)) == {1}
    if several is False and not single:
        raise InputError(f"{path}: the probes learnt one label a row. Give each row one.")
    distinct = sorted(set(sets))
    spelt = {as_seen(name): at for at, name in enumerate(known)}
    new = {name for labels in distinct for name in labels if as_seen(name) not in spelt}
    classes = known + sorted(new)
    spelt = {as_seen(name): at for at, name in enumerate(classes)}
    numbers = {labels: tuple(spelt[as_seen(name)] for name in labels) for labels in distinct}
    if single and not several:
        rows["target"] = [numbers[labels][0] for labels in sets]
    else:
        rows["labels"] = [numbers[labels] for labels in sets]
        rows["target"] = pd.factorize(rows["labels"], sort=True)[0]
    rows["label"] = sets.map(", ".join)
    return classes


def never_learnt(classes: list[str]) -> list[str]:
    shown = listing(map(repr, classes), joint="or", most=10)
    return [f"No training row has {shown}, so the probes miss them."] if classes else []
