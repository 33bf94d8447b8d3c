"""The cells of CSV and tab-separated lines, exactly as they were written."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lib.errors import InputError

# A cell that a spreadsheet has put in quotes. In tokenised text a quote has a space beside it.
_WRAPPED = re.compile(r'"(?! )(?:[^"]|""|(?<=\\)")*"')


class Row(NamedTuple):
    """`parts` has the cells of each of its lines, quotes aside, if it runs over several."""

    number: int  # from 1, as a spreadsheet would show it
    raw: list[str]
    parts: Sequence[list[str]] = ()

    @property
    def cells(self) -> list[str]:
        return [cell.strip() for cell in self.raw]


def find_delimiter(lines: list[str], is_header: Callable[[list[str]], bool]) -> str:
    """The delimiter that gives a header; failing that, the most rows of one width."""
    opening = list(islice((line[:5000] for line in lines if line.strip()), 60))

    def fit(delimiter: str) -> tuple[bool, int]:
        parsed = (csv.reader([row], delimiter=delimiter, skipinitialspace=True) for row in opening)
        rows = [[cell.strip() for cell in next(reader)] for reader in parsed]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return any(map(is_header, rows)), max(widths.values(), default=0)

    return max("\t;,|", key=fit)


def split_cells(path: Path, lines: list[str], delimiter: str) -> Iterator[Row]:
    """Between tabs, quotes are text unless a spreadsheet has clearly put them."""
    if delimiter != "\t":
        return _quoted(path, lines, delimiter)
    wrapped = all_wrapped(lines)
    if not wrapped and _has_broken_cells(path, lines):
        return _quoted(path, lines, delimiter)
    tidy = _unquoted if wrapped else str
    return (Row(n, list(map(tidy, line.split("\t")))) for n, line in enumerate(lines, start=1))


def all_wrapped(lines: list[str]) -> bool:
    """Whether every tab-separated cell that holds a quote is wrapped in them."""
    cells = (cell for line in lines if '"' in line for cell in line.split("\t") if '"' in cell)
    return all(_WRAPPED.fullmatch(cell.strip()) for cell in cells)


def unwrap(cell: str) -> str:
    """A cell without its wrapping quotes or any spaces, for a file that is `all_wrapped`."""
    return _unquoted(cell).strip()


def _unquoted(cell: str) -> str:
    if '"' not in cell:
        return cell
    cell = cell.strip()
    escape = '\\"' if '"' in cell[1:-1].replace('""', "") else '""'  # the first is R's
    return cell[1:-1].replace(escape, '"')


def _has_broken_cells(path: Path, lines: list[str]) -> bool:
    """Whether the lines are ragged because quoted cells hold line breaks or tabs."""
    if len({(line.count("\t"), line[0] == "\t") for line in lines if line.strip()}) > 1:
        with suppress(InputError):
            rows = list(_quoted(path, lines, "\t"))
            # If each of a row's lines could be a row itself, two stray quotes have joined them.
            joined = (
                all(p[0] and p[len(r.raw) - 1 :] for p in r.parts) for r in rows if r.parts[1:]
            )
            cells = (cell for row in rows for cell in row.raw)
            return any("\n" in cell or "\t" in cell for cell in cells) and not any(joined)
    return False


def _quoted(path: Path, lines: list[str], delimiter: str) -> Iterator[Row]:
    mark = re.escape(delimiter)
    # R and Spark write a quote as \", which can never stand so in a quoted cell of plain CSV.
    escape = re.compile(rf'(?:^|{mark}) *"[^"]*\\"(?!"| *(?:{mark}|$))')
    escaped = any(escape.search(line) for line in lines if '\\"' in line)
    if escaped:
        cell = rf'"(?:[^"\\]|\\["\\{mark}]|"")*+" *|(?!")(?:[^{mark}\\]|\\["\\{mark}])*+'
    else:
        cell = rf'"(?:[^"]++|"")*+" *|(?!")[^{mark}]*+'
    # The reader forgives anything, by dropping quotes and backslashes.
    sound = re.compile(rf" *+(?:{cell})(?:{mark} *+(?:{cell}))*+")
    padded = re.compile(rf'(?:^|{mark}) +"(?!")')  # otherwise leading spaces may be an indent
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=any(padded.search(line) for line in lines if ' "' in line),
        escapechar="\\" if escaped else None,
    )
    end = 0
    for number, cells in enumerate(reader, start=1):
        raw, end = lines[end : reader.line_num], reader.line_num
        written = "\n".join(raw)
        if (escaped or '"' in written) and not sound.fullmatch(written):
            if escaped and "\\" in re.sub(rf'\\["\\{mark}]', "", written):
                raise InputError(
                    f'{path}, row {number}: a backslash is text here, but elsewhere \\" stands '
                    'for a quotation mark. Write those as "", or double this backslash.'
                )
            raise stray_quote(path, number)
        parts = [line.split(delimiter) for line in raw if line.strip()] if raw[1:] else ()
        yield Row(number, cells, parts)


def stray_quote(path: Path, row: int) -> InputError:
    return InputError(
        f"{path}, row {row}: a cell opens with a quotation mark and does not end with one. "
        'Wrap the whole cell in quotes and double those inside it: """Stop,"" he said".'
    )
