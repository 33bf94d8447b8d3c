"""A table file's cells as text, whatever its format. Nothing here knows what a column means."""

import csv
import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lib.corpora.readers.reading import WRAPPED, plain_name, read_bytes, read_lines, unwrap
from lib.errors import InputError

MOST_BYTES = 500_000_000  # also once unpacked
MOST_ROWS = 1_000_000
MOST_CHARACTERS = 100_000  # in a row
OPENING_ROWS = 30  # the header must be among these

_DELIMITERS = "\t;,|"


class Several(str):
    """The text of a cell that held a list or an object."""


class Row(NamedTuple):
    number: int  # from 1, as a spreadsheet would show it
    cells: list[str]


def read_sheets(path: Path, is_header: Callable[[list[str]], bool]) -> dict[str, list[Row]]:
    """The rows that are not empty, with their cells stripped. Only a workbook names its sheets.

    Args:
        is_header: Recognises the header, which settles the delimiter of a text file.
    """
    name = plain_name(path)
    if name.endswith((".xls", ".ods", ".numbers")):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    data = read_bytes(path, most=MOST_BYTES)
    if data.startswith(b"PK\x03\x04") or name.endswith((".xlsx", ".xlsm")):
        return _workbook(path, data)
    if name.endswith(".parquet"):
        return {"": _kept(path, _parquet(path, data))}
    lines = read_lines(path)
    if name.endswith((".jsonl", ".ndjson", ".json")):
        return {"": _kept(path, _json_records(path, lines))}
    return {"": _kept(path, split_cells(path, lines, _delimiter(lines, is_header)))}


def _kept(path: Path, rows: Iterable[tuple[int, Sequence[Any]]]) -> list[Row]:
    kept = []
    for number, values in rows:
        cells = [_as_text(value) for value in values]
        if sum(map(len, cells)) > MOST_CHARACTERS:
            raise InputError(
                f"{path}, row {number}: more than {MOST_CHARACTERS:,} characters. "
                "Shorten it, or close any quotation mark that opens a cell there."
            )
        if any(cells):
            kept.append(Row(number, cells))
        if len(kept) > MOST_ROWS + 1:
            raise _too_many_rows(path)
    return kept


def _too_many_rows(path: Path) -> InputError:
    return InputError(f"{path} has more than {MOST_ROWS:,} rows. Give a sample of them.")


def frame_rows(name: Path, frame: pd.DataFrame, places: Collection[int]) -> list[Row]:
    """Some columns of a data frame, the rest left empty. A row's number is its label."""
    if len(frame) > MOST_ROWS:
        raise _too_many_rows(name)
    columns = (
        map(_as_text, column.astype(object).where(column.notna(), None))
        if at in places
        else [""] * len(frame)
        for at, (_, column) in enumerate(frame.items())
    )
    return list(map(Row, frame.index, map(list, zip(*columns, strict=True))))


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, float):  # workbooks and data frames hold the class 1 as 1.0
        value = None if value != value else int(value) if value.is_integer() else value
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, list | dict):  # a list may be a tokenised sentence
        text = " ".join(map(_as_text, value.values() if isinstance(value, dict) else value))
        return Several(text) if len(value) > 1 else text
    # JSON can spell half a surrogate pair, which no file or tokenizer accepts.
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


def _delimiter(lines: list[str], is_header: Callable[[list[str]], bool]) -> str:
    opening = list(islice((line[:5000] for line in lines if line.strip()), 2 * OPENING_ROWS))

    def fit(delimiter: str) -> tuple[bool, int]:
        options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
        rows = [[c.strip() for c in next(csv.reader([line], **options))] for line in opening]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return any(map(is_header, rows)), max(widths.values(), default=0)

    return max(_DELIMITERS, key=fit)


def split_cells(path: Path, lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Numbered rows. Between tabs, quotes are text unless a spreadsheet has clearly put them."""
    if delimiter != "\t":
        return _quoted(path, lines, delimiter)
    rows = [[cell.strip() for cell in line.split("\t")] for line in lines]
    quoted = [cell for row in rows for cell in row if '"' in cell]
    if all(WRAPPED.fullmatch(cell) for cell in quoted):
        return [(number, list(map(unwrap, row))) for number, row in enumerate(rows, start=1)]
    if len({len(row) for row in rows if any(row)}) > 1:  # a cell may hold a line break or a tab
        try:
            joined = _quoted(path, lines, delimiter)
        except InputError:
            joined = []
        cells = [cell for _, row in joined for cell in row]
        swallows_rows = any("\n" in cell and "\t" in cell for cell in cells)
        if not swallows_rows and any("\n" in cell or "\t" in cell for cell in cells):
            return joined
    return list(enumerate(rows, start=1))


def _quoted(path: Path, lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(MOST_BYTES)
    padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
    attempts: list[tuple[Iterable[str], dict[str, Any]]] = [
        (lines, {}),
        ((padding.sub('"', line) for line in lines), {}),
        (lines, {"escapechar": "\\"}),  # as R and Spark write a quote
    ]
    reached = 0
    for text, options in attempts:
        rows: list[list[str]] = []
        ended = (f"{line}\n" for line in text)
        try:
            rows.extend(
                csv.reader(
                    ended, delimiter=delimiter, strict=True, skipinitialspace=True, **options
                )
            )
        except csv.Error:
            reached = max(reached, len(rows))
        else:
            return list(enumerate(rows, start=1))
    raise InputError(
        f"{path}, row {reached + 1}: a cell opens with a quotation mark and does not end with one. "
        'Wrap the whole cell in quotes and double those inside it: """Stop,"" he said".'
    )


def _json_records(path: Path, lines: list[str]) -> Iterator[tuple[int, list[Any]]]:
    def load(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {line + getattr(error, 'lineno', 1) - 1}: this is not JSON Lines. "
                'Write one object a line, such as {"text": "It rained.", "label": "past"}.'
            ) from error

    if next((line for line in lines if line.strip()), "").lstrip().startswith("["):
        records = list(enumerate(load("\n".join(lines), 1), start=1))
    else:
        records = [(n, load(line, n)) for n, line in enumerate(lines, start=1) if line.strip()]
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: not an object. Give each row named fields.")
    names = list(dict.fromkeys(name for _, record in records for name in record))
    yield 0, names
    yield from ((number, [record.get(name) for name in names]) for number, record in records)


def _parquet(path: Path, data: bytes) -> Iterator[tuple[int, Sequence[Any]]]:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        if file.metadata.num_rows > MOST_ROWS:
            raise _too_many_rows(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_unpacked(path, sum(group.total_byte_size for group in groups))
        table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file. Save it again.") from error
    yield 0, table.column_names
    yield from enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1)


def _workbook(path: Path, data: bytes) -> dict[str, list[Row]]:
    from zipfile import ZipFile

    import openpyxl

    try:
        archive = ZipFile(io.BytesIO(data))
        _check_unpacked(path, sum(part.file_size for part in archive.infolist()))
        parts = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        merges = any(b"mergeCell" in archive.read(name) for name in parts)
        with warnings.catch_warnings(action="ignore"):  # about styles and drop-down lists
            # Only the slow way of loading reports merged cells.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=not merges, data_only=True)
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            sheets = {sheet.title: _kept(path, _sheet_rows(sheet, merges)) for sheet in visible}
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can fail in any of zipfile, XML and openpyxl
        raise InputError(
            f"{path} is not a readable workbook. Save it as .xlsx with no password, or as CSV."
        ) from error
    return sheets


def _sheet_rows(sheet: Any, merges: bool) -> Iterator[tuple[int, list[Any]]]:
    """A cell that is merged downwards gives its value to each of its rows."""
    if not merges:
        sheet.reset_dimensions()  # some programs record the wrong ones
    tops = {
        (row, span.min_col): sheet.cell(span.min_row, span.min_col)
        for span in (sheet.merged_cells.ranges if merges else ())
        for row in range(span.min_row, span.max_row + 1)
    }
    for number, row in enumerate(sheet.iter_rows(min_row=1, min_col=1), start=1):
        yield number, [_shown(tops.get((number, at), cell)) for at, cell in enumerate(row, start=1)]


def _shown(cell: Any) -> Any:
    """The value, or none for an error. A whole number keeps the leading zeros that it shows."""
    if isinstance(cell.value, str):
        return None if cell.data_type == "e" else cell.value.replace("_x000D_", "\r")
    padded = type(cell.value) is int and re.fullmatch("00+", cell.number_format or "")
    return str(cell.value).zfill(len(cell.number_format)) if padded else cell.value


def _check_unpacked(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} unpacks to more than {MOST_BYTES // 10**6} MB. Give a sample of its rows."
        )
