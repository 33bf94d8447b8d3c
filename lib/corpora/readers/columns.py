"""Finding a table's header, and which of its columns hold what."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

import pandas as pd

from lib.corpora.readers.cells import OPENING_ROWS, Row, frame_rows, read_sheets
from lib.errors import InputError, unknown

USUAL_NAMES = {
    "text": "text sentence sent utterance review tweet content document comment message input",
    "label": "label class category target y goldlabel tag sentiment score rating intent stance",
    "split": "split set subset partition datasplit",
}
SPLIT_NAMES = {
    name: split
    for split, names in {
        "train": "train training tr trn",
        "validation": "validation valid val va dev devel development",
        "test": "test testing te tst eval evaluation heldout holdout",
    }.items()
    for name in names.split()
}
_ROLES = ("text", "text2", "label", "split", "group")
_ROW_NUMBERS = ("", "id", "idx", "index", "row", "no", "unnamed0", "indexlevel0")


@dataclass(frozen=True)
class Layout:
    """What the user has said about a table; None leaves it to be found."""

    text_column: str | None = None
    text2_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    sheet: str | None = None
    regression: bool | None = None

    @property
    def named(self) -> dict[str, str]:
        given = {role: getattr(self, f"{role}_column") for role in _ROLES}
        return {role: name for role, name in given.items() if name is not None}


@dataclass(frozen=True)
class Columns:
    """A sheet's header and the rows below it. `places` has each role's column, from 0."""

    sheet: str
    names: list[str]
    places: dict[str, int]
    rows: list[Row]


def folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def find_columns(path: Path, layout: Layout) -> Columns:
    def roles(cells: list[str]) -> int:
        """How many of the text and label columns a row names."""
        found = (_candidates(cells, role, layout) for role in ("text", "label"))
        return sum(map(bool, found)) if len(cells) > 1 else 0

    sheets = read_sheets(path, lambda cells: roles(cells) == 2)
    if layout.sheet is not None and "" not in sheets:
        if layout.sheet not in sheets:
            raise unknown(f"sheet of {path}", layout.sheet, sheets)
        sheets = {layout.sheet: sheets[layout.sheet]}
    fit = {
        n: max(roles(r.cells) for r in rows[:OPENING_ROWS]) for n, rows in sheets.items() if rows
    }
    if not fit:
        raise InputError(f"{path} is empty. Give a header, and a row for each sentence.")
    sheet, *rivals = [name for name in fit if fit[name] == max(fit.values())]
    if rivals:
        raise InputError(
            f"{path} has several sheets that could be the table: "
            f"{', '.join(map(repr, [sheet, *rivals]))}. Choose one with --sheet."
        )
    rows = sheets[sheet]
    untitled = list(dropwhile(lambda row: sum(map(bool, row.cells)) == 1, rows))
    if fit[sheet] < 2 and untitled and (places := _without_header(untitled, layout)):
        width = max(len(row.cells) for row in rows)
        # Above a header a lone cell is a title, but here it may be a row without its label.
        kept = untitled if "split" in places else rows
        return Columns(sheet, [str(n + 1) for n in range(width)], places, kept)

    opening = [(at, row.cells) for at, row in enumerate(rows[:OPENING_ROWS])]
    if fit[sheet] == 2:
        at = next(at for at, cells in opening if roles(cells) == 2)
    else:  # a title has fewer cells than the rows below it
        filled = [sum(map(bool, cells)) for _, cells in opening]
        usual = Counter(filled).most_common(1)[0][0]
        at = next(at for at, count in enumerate(filled) if count >= min(usual, max(usual - 1, 2)))
    names, below = rows[at].cells, rows[at + 1 :]
    if below and all(len(r.cells) == len(names) + 1 and r.cells[0].isdigit() for r in below):
        names = ["", *names]  # R gives its row numbers no heading
    places = _places(path, names, layout)
    if layout.text_column is None:
        _check_guess(path, names, places, below[:200])
    return Columns(sheet, names, places, below)


def frame_columns(name: Path, frame: pd.DataFrame, layout: Layout) -> Columns:
    """`find_columns` for a data frame, which errors call `name`."""
    names = [str(heading) for heading in frame.columns]
    places = _places(name, names, layout)
    if layout.text_column is None:
        _check_guess(name, names, places, frame_rows(name, frame[:200], range(len(names))))
    return Columns("", names, places, frame_rows(name, frame, places.values()))


def _check_guess(path: Path, names: list[str], places: dict[str, int], rows: list[Row]) -> None:
    """A heading such as `document` or `comment` may stand over ids or notes."""
    letters = [
        sum(mark.isalpha() for row in rows for cell in row.cells[at : at + 1] for mark in cell)
        for at in range(len(names))
    ]
    others = [count for at, count in enumerate(letters) if at not in places.values()]
    name, own = names[places["text"]], letters[places["text"]]
    if (
        rows
        and folded(name).rstrip("s") not in ("text", "sentence")
        and 2 * own <= max(others, default=0)
    ):
        raise InputError(
            f"{path}: the column {name!r} does not look like the text. {_listed(names)} "
            "Choose with --text-column."
        )


def _listed(names: list[str]) -> str:
    return f"Its columns are: {', '.join(repr(name[:40]) for name in names[:40] if name)}."


def _candidates(names: list[str], role: str, layout: Layout) -> list[int]:
    if (given := layout.named.get(role)) is not None:
        exact = [at for at, name in enumerate(names) if name == given.strip()]
        wanted = folded(given) or given
        return exact or [at for at, name in enumerate(names) if folded(name) == wanted]
    usual = USUAL_NAMES.get(role, "").split()
    usual += [f"{name}s" for name in usual if len(name) > 1] + ["classes"] * (role == "label")
    taken = {folded(name) for name in layout.named.values()}
    return [at for at, name in enumerate(names) if folded(name) in set(usual) - taken]


def _places(path: Path, names: list[str], layout: Layout) -> dict[str, int]:
    listed = _listed(names)
    places = {}
    for role in _ROLES:
        found, given = _candidates(names, role, layout), layout.named.get(role)
        if role == "split" and given is not None and not found and given.lower() == "none":
            continue
        if len(found) > 1:
            distinct = len({names[at] for at in found}) > 1
            cure = f"Choose with --{role}-column." if distinct else "Rename one of them."
            raise InputError(
                f"{path}: the {role} could be {' or '.join(repr(names[at]) for at in found)}. "
                f"{listed} {cure}"
            )
        if found:
            places[role] = found[0]
        elif given is not None:
            raise InputError(f"{path} has no column {given!r}. {listed} Correct --{role}-column.")
    if len(set(places.values())) < len(places):
        raise InputError(f"{path}: one column is given two roles. {listed} Name different ones.")
    missing = [role for role in ("text", "label") if role not in places]
    spare = [
        at
        for at, name in enumerate(names)
        if at not in places.values() and folded(name) not in _ROW_NUMBERS
    ]
    if len(missing) == len(spare) == 1:
        return places | {missing[0]: spare[0]}
    if missing:
        raise InputError(
            f"{path}: cannot tell which column holds the {' and which the '.join(missing)}. "
            f"{listed} Choose with {' and '.join(f'--{role}-column' for role in missing)}; "
            "if there is no header, give the columns' numbers, from 1."
        )
    return places


def _without_header(rows: list[Row], layout: Layout) -> dict[str, int] | None:
    """Columns given by number, or those of a SentEval file."""
    named = {role: name for role, name in layout.named.items() if name.lower() != "none"}
    width = len(rows[0].cells)
    numbers = [str(number + 1) for number in range(width)]
    if {"text", "label"} <= set(named) and set(named.values()) <= set(numbers):
        distinct = len(set(named.values())) == len(named)
        return {role: int(number) - 1 for role, number in named.items()} if distinct else None
    led_by_splits = all(row.cells[0].lower() in SPLIT_NAMES for row in rows[:OPENING_ROWS])
    if not named and width >= 3 and led_by_splits:
        return {"text": width - 1, "label": 1} | ({} if layout.split_column else {"split": 0})
    return None
