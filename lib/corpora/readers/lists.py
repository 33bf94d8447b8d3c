"""Cells that hold lists: words, chat messages, or a tag for each word.

A true list counts wherever it stands. One that was saved as text counts if most of its column is.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from lib.corpora.chats import are_messages
from lib.corpora.readers.cells import PROSE, Listed, as_text
from lib.corpora.readers.span_cells import listed
from lib.corpora.spans import one_word, with_shared_text
from lib.errors import InputError


def unlisted(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """The cells as plain text. Lists of tags become a row for each word, with its `span`."""
    has_spans = bool({"span", "word"} & set(cells))
    tags = {} if has_spans or "label" not in cells else _lists(cells["label"], opening="[")
    by_word = any(items[1:] for items in tags.values())
    for role in cells.columns:
        if role in PROSE:
            cells[role] = _texts(path, cells[role], by_word=by_word or has_spans)
        elif role != "label":
            cells[role] = [_joined(c) if isinstance(c, Listed) else c for c in cells[role]]
        elif not by_word:
            cells[role] = [_joined(c) if c in tags else str(c) for c in cells[role]]
    return _by_word(path, cells, tags) if by_word else cells


def _lists(column: pd.Series, opening: str = "") -> dict[str, list[Any]]:
    """The items of the column's lists, by cell."""
    typed = {cell for cell in column if isinstance(cell, Listed)}
    filled = [cell for cell in dict.fromkeys(column) if cell]
    lists = {cell: items for cell in filled if (items := listed(cell)) is not None}
    saved_as_text = 2 * sum(cell.startswith(opening) for cell in lists) > len(filled)
    return {
        cell: items
        for cell, items in lists.items()
        if saved_as_text or cell in typed or are_messages(items)
    }


def _joined(cell: str) -> str:
    return " ".join(map(as_text, listed(cell) or []))


def _texts(path: Path, column: pd.Series, *, by_word: bool) -> pd.Series:
    lists, texts = _lists(column), {}
    for row, cell in column.drop_duplicates().items():
        if (items := lists.get(cell)) is None:
            if lists and "'" in cell and " ... " in cell and cell.startswith("["):
                raise InputError(f"{path}, row {row}: NumPy has shortened this list. Save as JSON.")
        elif are_messages(items) and not by_word:
            turns = [{k: v for k, v in turn.items() if v is not None} for turn in items]
            texts[cell] = json.dumps(turns, ensure_ascii=False, sort_keys=True)
        elif all(isinstance(item, str) for item in items):
            texts[cell] = " ".join(map(one_word if by_word else as_text, items))
        elif isinstance(cell, Listed) or any(isinstance(item, dict) for item in items):
            raise InputError(
                f"{path}, row {row}: the text is a list of more than words. Give words; or, to "
                'label whole chats, messages such as {"role": "user", "content": "Hello."}.'
            )
    return pd.Series([texts.get(cell, cell) for cell in column], column.index, object)


def _by_word(path: Path, cells: pd.DataFrame, tags: dict[str, list[Any]]) -> pd.DataFrame:
    rows = []
    for row, cell in zip(cells.index, cells.to_dict("records"), strict=True):
        labels, words = tags.get(cell["label"], []), len(cell["text"].split())
        if len(labels) != words or any(isinstance(label, list | dict) for label in labels):
            raise InputError(
                f"{path}, row {row}: the labels look like lists, and this one has {len(labels)} "
                f"for {words} words. Give each row one label, or one for each word; from pandas, "
                "save JSON with orient='records'."
            )
        for at, label in enumerate(map(as_text, labels)):
            rows.append([*(cell | {"label": label}).values(), f"{at} {at + 1}"])
    return with_shared_text(rows, [*cells.columns, "span"]).rename_axis("row")
