"""From a file or a data frame to the cells of its used columns, as text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import pandas as pd

from lib.corpora.readers import cells, records, workbooks
from lib.corpora.readers.columns import (
    Layout,
    Sample,
    Unnamed,
    find_places,
    may_be_groups,
    roles,
    without_header,
)
from lib.corpora.readers.delimited import Row, find_delimiter, split_cells, stray_quote
from lib.corpora.readers.lists import unlisted
from lib.corpora.readers.reading import Text, decode, is_table, plain_name, read_bytes, too_large
from lib.corpora.readers.word_labels import kind_of, read_word_labels, splits_of
from lib.errors import InputError, unknown
from lib.support.phrases import listing

_OPENING_ROWS = 30  # the header must be among these
_SAMPLE = 200  # rows that show what a column holds


@dataclass(frozen=True)
class Sheet:
    """A table's used columns.

    Attributes:
        places: Each role's column, from 0.
        cells: A column a role, by row number.
        notes, asides, possible_groups: As in `Table`.
        has_own_rows: Its rows are not the source's, as when each word has become one.
    """

    names: list[str]
    places: dict[str, int]
    cells: pd.DataFrame
    notes: list[str]
    asides: Sequence[str] = ()
    possible_groups: Sequence[str] = ()
    has_own_rows: bool = False


def read_file(path: Path, layout: Layout) -> Sheet:
    """Read a table from a file, or from a folder of its parts or of files that label words."""
    if path.is_dir() and (parts := table_parts(path)):
        return _of_parts(path, parts, layout)
    name, data = plain_name(path), b"" if path.is_dir() else read_bytes(path, cells.MOST_BYTES)
    if path.is_dir() or (layout.text_column in (None, "text") and kind_of(path, data)):
        del data
        frame, label, notes = read_word_labels(path, layout.label_column, layout.encoding)
        table = records.of_frame(frame.rename(columns={"label": label}))
        columns = replace(layout, text_column="text", label_column=label, word_column=None)
        return of_records(path, table, columns, notes)
    if name.endswith((".xls", ".ods", ".numbers")):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    if data.startswith(b"PK\x03\x04") or name.endswith((".xlsx", ".xlsm")):
        title, rows = _choose(path, workbooks.read_sheets(path, data), layout)
        sheet = _of_rows(path, rows, layout, [], delimited=False)
        return replace(sheet, asides=[f"The table is the sheet {title!r}.", *sheet.asides])
    if name.endswith(".parquet"):
        return of_records(path, records.of_parquet(path, data), layout)
    cells.check_lines(path, data)
    text = decode(path, data, layout.encoding)
    del data
    try:
        if name.endswith((".jsonl", ".ndjson", ".json")):
            return of_records(path, records.of_json(path, text.lines), layout, text.notes)
        return of_text(path, text, layout)
    except Unnamed as error:  # a wrong guess garbles the headings too
        message = " ".join([str(error), *text.notes])
        raise Unnamed(message, error.names, arguments=error.arguments) from error


def table_parts(folder: Path) -> list[Path]:
    """The tables of the main format in a folder, unless it has files that label words."""
    files = [f for f in sorted(folder.rglob("*")) if f.is_file() and is_table(f)]
    files = [f for f in files if not any(part[0] == "." for part in f.relative_to(folder).parts)]
    beside = (f for f in folder.iterdir() if f.is_file() and f.name[0] != ".")
    if not files or any(map(kind_of, beside)):
        return []
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[file.suffix] += file.stat().st_size
    return [file for file in files if file.suffix == sizes.most_common(1)[0][0]]


def _of_parts(folder: Path, files: list[Path], layout: Layout) -> Sheet:
    """One table, with the splits that the files' names give."""
    splits, parts = splits_of(folder, files), {}
    for file in files:
        part = parts[file.relative_to(folder).as_posix()] = read_file(file, layout)
        first = next(iter(parts.values()))
        if part.names != first.names:
            raise InputError(f"{file} has other columns than {files[0].name}. Give one table.")
        if splits[file] and "split" not in part.cells and layout.split_column is None:
            part.cells["split"] = splits[file]
        if sum(len(each.cells) for each in parts.values()) > cells.MOST_ROWS:
            raise cells.too_many_rows(folder)
    joined = pd.concat({name: part.cells for name, part in parts.items()})
    joined.index = pd.Index([f"{name}:{row}" for name, row in joined.index], name="row")
    notes = list(dict.fromkeys(note for part in parts.values() for note in part.notes))
    asides = [f"It joins {listing(parts, most=6)}.", *first.asides]
    return replace(first, cells=joined, notes=notes, asides=asides)


def of_text(path: Path, text: Text, layout: Layout) -> Sheet:
    delimiter = find_delimiter(text.lines, lambda row: roles(row, layout) == 2)
    rows = (row for row in split_cells(path, text.lines, delimiter) if any(row.cells))
    return _of_rows(path, rows, layout, text.notes, delimited=True)


def of_records(
    path: Path, table: records.Records, layout: Layout, notes: Sequence[str] = ()
) -> Sheet:
    if len(table.numbers) > cells.MOST_ROWS:
        raise cells.too_many_rows(path)
    if not table.names:
        raise _empty(path)

    def sample(at: int) -> list[str]:
        with suppress(ValueError):  # a column of something other than text
            return [cells.used_cell(value, "text") for value in islice(table.column(at), _SAMPLE)]
        return []

    places, guesses = find_places(path, table.names, layout, sample)
    for at in places.values():
        table.check(at)
    rows = zip(table.numbers, *map(table.column, places.values()), strict=False)
    return _sheet(
        path, table.names, places, _used(path, rows, list(places)), [*notes, *guesses], sample
    )


def _sheet(
    path: Path,
    names: list[str],
    places: dict[str, int],
    used: pd.DataFrame,
    notes: list[str],
    sample: Sample,
) -> Sheet:
    unused = {
        at: repr(name[:30]) for at, name in enumerate(names) if name and at not in places.values()
    }
    asides = [f"Columns not used: {listing(unused.values(), most=10)}."] if unused else []
    groups = [names[at] for at in islice(unused, 20) if may_be_groups(sample(at), len(used))]
    plain = unlisted(path, used)
    return Sheet(names, places, plain, notes, asides, groups, len(plain.columns) > len(places))


def _used(path: Path, rows: Iterable[Sequence[Any]], used: list[str]) -> pd.DataFrame:
    """A frame of cells, from each row's number and its value in each of the `used` roles."""
    kept, size = [], 0
    text = ""
    for number, *values in rows:
        try:
            texts = list(map(cells.used_cell, values, used))
        except ValueError as error:
            raise InputError(f"{path}, row {number}: {error}") from error
        kept.append((number, *texts))
        if len(kept) > cells.MOST_ROWS:
            raise cells.too_many_rows(path)
        size += 0 if texts[0] is text else len(text := texts[0])  # neighbouring spans share theirs
        if size > cells.MOST_BYTES:
            raise too_large(path, cells.MOST_BYTES)
    frame = pd.DataFrame(kept, columns=["row", *used], dtype=object)
    return frame.set_index(pd.Index(frame.pop("row").tolist(), name="row", tupleize_cols=False))


def _empty(path: Path) -> InputError:
    return InputError(f"{path} is empty. Give a header, and a row for each sentence.")


def _choose(
    path: Path, sheets: dict[str, Iterator[Row]], layout: Layout
) -> tuple[str, Iterator[Row]]:
    """The sheet that is named, or else the one whose header fits best."""
    if layout.sheet is not None:
        if layout.sheet not in sheets:
            raise unknown(f"sheet of {path}", layout.sheet, sheets)
        sheets = {layout.sheet: sheets[layout.sheet]}
    filled = {title: (row for row in rows if any(row.cells)) for title, rows in sheets.items()}
    openings = {title: list(islice(rows, _OPENING_ROWS)) for title, rows in filled.items()}
    fit = {t: max(roles(row.cells, layout) for row in rows) for t, rows in openings.items() if rows}
    best = [title for title in fit if fit[title] == max(fit.values())]
    if not best:
        raise _empty(path)
    if best[1:]:
        raise InputError(
            f"{path} has several sheets that could be the table: {', '.join(map(repr, best))}. "
            "Choose one with sheet=.",
            arguments=["sheet"],
        )
    return best[0], chain(openings[best[0]], filled[best[0]])


def _of_rows(
    path: Path, rows: Iterator[Row], layout: Layout, notes: list[str], *, delimited: bool
) -> Sheet:
    if not (opening := list(islice(rows, _SAMPLE))):
        raise _empty(path)
    header, places, below = _header(path, opening, layout)
    names, guesses = header.cells, list[str]()

    def sample(at: int) -> list[str]:
        return [cell for row in below for cell in row.cells[at : at + 1]]

    if not places:
        places, guesses = find_places(path, names, layout, sample)
    # Where even a heading is padded, its column has no indents.
    padded = {at for at, name in enumerate(header.raw) if name.startswith(" ")}
    prose = {at for role, at in places.items() if role in cells.PROSE} - padded
    width, broken = len(names), []
    if delimited and not any(names[places["text"] + 1 :]):
        width = places["text"] + 1  # whatever follows may be the rest of the text

    def values() -> Iterator[list[Any]]:
        for row in chain(below, rows):
            if any(row.cells[width:]):
                raise InputError(
                    f"{path}, row {row.number}: it has more cells than the header's {width}. Put "
                    "quotes around any text that holds the delimiter, or give the extra column a "
                    "heading."
                )
            if row.parts[1:] and min(map(len, row.parts)) >= width:
                broken.append(row)
            raw = row.raw + [""] * (width - len(row.raw))
            tidy = (
                cells.as_typed(raw[at]) if at in prose else raw[at].strip()
                for at in places.values()
            )
            yield [row.number, *tidy]

    used = _used(path, values(), list(places))
    # Two stray quotes make one sound cell of the rows between them, each with its own label.
    at, labels = (
        places.get("label", 0),
        {_shape(cell) for cell in used.get("label", ()) if broken} - {""},
    )
    for row in broken:
        if all(labels & {_shape(line[at]), _shape(line[at - width])} for line in row.parts):
            raise stray_quote(path, row.number)
    return _sheet(path, names, places, used, [*notes, *guesses], sample)


def _shape(label: str) -> str:
    """The label, or `0.0` for any number with decimals, since those seldom recur."""
    whole, point, decimals = label.strip().lstrip("-").replace(",", ".").partition(".")
    return "0.0" if point and (whole + decimals).isdigit() else label.strip()


def _header(path: Path, rows: list[Row], layout: Layout) -> tuple[Row, dict[str, int], list[Row]]:
    """The headings; each role's column, if there are only numbers for headings; the rows below."""
    opening = [row.cells for row in rows[:_OPENING_ROWS]]
    at = next((at for at, row in enumerate(opening) if roles(row, layout) == 2), None)
    untitled = list(dropwhile(lambda row: sum(map(bool, row.cells)) == 1, rows))
    first = [row.cells for row in untitled[:_OPENING_ROWS]]
    if at is None and first and (places := without_header(first, layout)):
        names = [str(number + 1) for number in range(max(len(row.cells) for row in rows))]
        # Above a header a lone cell is a title, but here it may be a row without its label.
        return Row(0, names), places, untitled if "split" in places else rows
    if at is None:  # a title has fewer cells than the rows below it
        filled = [sum(map(bool, row)) for row in opening]
        usual = Counter(filled).most_common(1)[0][0]
        at = next(at for at, count in enumerate(filled) if count >= min(usual, max(usual - 1, 2)))
    names, below = rows[at].raw, rows[at + 1 :]
    if below and all(len(r.cells) == len(names) + 1 and r.cells[0].isdigit() for r in below):
        names = ["", *names]  # R gives its row numbers no heading
    return Row(0, names), {}, below
