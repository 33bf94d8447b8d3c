"""What a table's cells may hold, and how many there may be."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from lib.errors import InputError

MOST_BYTES = 500_000_000  # also once unpacked
MOST_ROWS = 1_000_000
MOST_LINES = 5_000_000  # can be counted before the text is decoded
MOST_CHARACTERS = 100_000  # in a cell that is used
PROSE = ("text", "text2", "+source", "+question", "+answer")  # the roles of what a model reads


class Listed(str):
    """The JSON of a cell that held a true list."""


def too_many_rows(path: Path) -> InputError:
    return InputError(
        f"{path} has more than {MOST_ROWS:,} rows, or {MOST_LINES:,} lines. Give a sample of them."
    )


def check_lines(path: Path, data: bytes) -> None:
    if max(data.count(b"\n"), data.count(b"\r")) > MOST_LINES:
        raise too_many_rows(path)


def as_text(value: Any) -> str:
    """A single value as stripped text, which is empty if the value is missing."""
    if isinstance(value, float):  # workbooks and data frames hold the class 1 as 1.0
        value = None if value != value else int(value) if value.is_integer() else value
    return "" if value is None else str(value).strip()


def as_typed(cell: str) -> str:
    """A text in a sheet, where spaces around a single line are padding, but for an indent."""
    is_indented = cell.startswith("  ") and not cell.endswith(" ")
    return cell if is_indented or "\n" in cell or "\t" in cell.strip(" ")[:-1] else cell.strip()


def used_cell(value: Any, role: str) -> str:
    """The text of a cell in that role's column. A `ValueError` says why it has none.

    A list becomes a `Listed`. A text stays as it is written, and any other cell is stripped.
    """
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    elif isinstance(value, dict) and role in PROSE:
        raise ValueError("the text is an object. Give plain text, or a list of words or messages.")
    elif isinstance(value, list | tuple | dict | np.ndarray):
        items = list(value.values()) if isinstance(value, dict) else value
        value = Listed(json.dumps(items, ensure_ascii=False, default=_plain))
    elif not isinstance(value, str):
        value = as_text(value)
    if len(value) > MOST_CHARACTERS:
        raise ValueError(
            f"more than {MOST_CHARACTERS:,} characters. Shorten the {role}, or close any "
            "quotation mark that opens a cell there."
        )
    # JSON can spell half a surrogate pair, which no file or tokenizer accepts.
    if not value.isascii() and value.encode(errors="replace").decode() != value:
        raise ValueError(
            f"the {role} holds half a character, or bytes that are not UTF-8. Mend it."
        )
    if isinstance(value, Listed):
        return value
    return sys.intern(str(value)) if role in PROSE else value.strip()  # spans share their text


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
