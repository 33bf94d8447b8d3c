"""The sheets of an xlsx file, read a row at a time."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from lib.corpora.readers import cells
from lib.corpora.readers.delimited import Row
from lib.corpora.readers.reading import too_large
from lib.errors import InputError

# Streaming neither counts a sheet's rows beforehand, nor reports its merged cells.
_FILLED_ROW = re.compile(rb"</(?:v|is)>.*?(?:</row>|$)", re.DOTALL)
_MERGE = re.compile(rb"mergeCell ref=[\"']([A-Z]+)(\d+):[A-Z]+(\d+)")


def read_sheets(path: Path, data: bytes) -> dict[str, Iterator[Row]]:
    """The workbook's visible sheets, by name."""
    import openpyxl

    with _reading(path):
        archive, merges = ZipFile(io.BytesIO(data)), {}
        if sum(part.file_size for part in archive.infolist()) > cells.MOST_BYTES:
            raise too_large(path, cells.MOST_BYTES)
        for part in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            xml = archive.read(part)
            if sum(1 for _ in _FILLED_ROW.finditer(xml)) > cells.MOST_ROWS + 1:
                raise cells.too_many_rows(path)
            merges[part] = _MERGE.findall(xml)
        with warnings.catch_warnings(action="ignore"):  # about styles
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        return {s.title: _rows(path, s, merges.get(s._worksheet_path, [])) for s in visible}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    warnings.filterwarnings("ignore", module=r"openpyxl\.worksheet\._reader")  # drop-down lists
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can fail in any of zipfile, XML and openpyxl
        raise InputError(
            f"{path} is not a readable workbook. Save it as .xlsx with no password, or as CSV."
        ) from error


def _rows(path: Path, sheet: Any, merges: list[tuple[bytes, bytes, bytes]]) -> Iterator[Row]:
    """A cell that is merged downwards gives its value to each of its rows."""
    from openpyxl.utils import column_index_from_string

    with _reading(path):
        starting = defaultdict(list)
        merged: dict[int, tuple[int, str]] = {}  # by column: the last row, and the text
        for column, top, bottom in merges:
            starting[int(top)].append((column_index_from_string(column.decode()) - 1, int(bottom)))
        sheet.reset_dimensions()  # some programs record the wrong ones
        for number, row in enumerate(sheet.iter_rows(min_row=1, min_col=1), start=1):
            shown = {at: _shown(cell) for at, cell in enumerate(row) if cell.value is not None}
            if shown:
                merged |= {at: (end, shown.get(at, "")) for at, end in starting.get(number, ())}
                shown |= {at: text for at, (end, text) in merged.items() if number <= end}
                yield Row(
                    number, [shown.get(at, "") for at in range(max(len(row), max(shown) + 1))]
                )


def _shown(cell: Any) -> str:
    """The value, or none for an error. A whole number keeps the leading zeros that it shows."""
    if isinstance(cell.value, str):
        return "" if cell.data_type == "e" else re.sub("(_x000D_|\r)\n?", "\n", cell.value)
    padded = type(cell.value) is int and re.fullmatch("00+", cell.number_format or "")
    return str(cell.value).zfill(len(cell.number_format)) if padded else cells.as_text(cell.value)
