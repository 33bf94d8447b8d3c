"""What a table's cells may hold, and how many there may be."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from lib.corpora.spans import one_word
from lib.errors import InputError

MOST_BYTES = 500_000_000  # also once unpacked
MOST_ROWS = 1_000_000
MOST_LINES = 5_000_000  # can be counted before the text is decoded
MOST_CHARACTERS = 100_000  # in a cell that is used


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


def used_cell(value: Any, role: str) -> str:
    """The text of a cell in that role's column. A `ValueError` says why it has none.

    Beside spans, the text has the role `words`, and the label `labels`.
    """
    if type(value) is not str:
        value = _flat(value.tolist() if isinstance(value, np.ndarray) else value, role)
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
    return value.strip()


def _flat(value: Any, role: str) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, list | tuple | dict):
        return as_text(value)
    items = list(value.values() if isinstance(value, dict) else value)
    if role.startswith("text") or role == "words":  # a list may be a tokenised sentence
        if isinstance(value, dict) or not all(isinstance(item, str) for item in items):
            raise ValueError(
                "the text is an object, or a list of more than words. Give plain text."
            )
        items = list(map(one_word, items)) if role == "words" else items
    elif (items[1:] and role == "label") or any(isinstance(i, list | dict) for i in items):
        raise ValueError(
            f"the {role} is a list or an object. Give each row one; from pandas, save JSON with "
            "orient='records'. For labels on words, see the manual's page on words and spans."
        )
    texts = list(map(as_text, items))
    return json.dumps(texts, ensure_ascii=False) if role == "labels" else " ".join(texts)
