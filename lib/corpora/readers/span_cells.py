"""The cells of a table that say which words are labelled, and those that hold several labels."""

import ast
import json
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import regex

from lib.corpora.readers.cells import as_text
from lib.corpora.spans import Span, slots_of
from lib.errors import InputError
from lib.support.scripts import UNSPACED

_SPAN = re.compile(r"[\[(]?\s*(-?\d{1,9})\s*[-–,;: ]\s*(-?\d{1,9})\s*[\])]?", re.ASCII)
_NUMPY = re.compile(r"np\.\w+\(([^()]*)\)")  # how pandas writes NumPy's values in a tuple
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\d}])(\s+(?=['"\d{-]))?|\s""")
_LETTER = rf"[\w--{UNSPACED}]"
_FROM_ZERO = "Count the words between spaces from 0"


def as_span(cell: str) -> Span | None:
    """The span in a cell such as `(3, 5)`, `[3, 5]`, `3 5`, `3-5` or `3:5`."""
    match = _SPAN.fullmatch(_NUMPY.sub(r"\1", cell))
    return (int(match[1]), int(match[2])) if match else None


def are_positions(words: pd.Series) -> bool:
    return bool(words.str.fullmatch(r"(-?[0-9]{1,9}(\.0)?)?").all())


def has_odd_space(text: str) -> bool:
    """Whether splitting at plain spaces alone would number the words otherwise."""
    return len(text.split()) != len(re.findall(r"[^ \t\r\n]+", text))


def with_spans(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with a `Span` in each slot. It is None where a named word occurs more than once."""
    if "word" in rows:
        return _of_words(path, rows)
    length, parsed = cache(lambda text: len(text.split())), cache(as_span)
    for slot in slots_of(rows):
        for row, text, cell in zip(rows.index, rows["text"], rows[slot], strict=True):
            if not (span := parsed(cell)) or not 0 <= span[0] < span[1] <= length(text):
                raise InputError(
                    f"{path}, row {row}: the {slot} {cell[:40]!r} is not a start and an end within "
                    f"its {length(text)} words. {_FROM_ZERO} and leave out the end, so that the "
                    'first is (0, 1); or give span="none" to label whole sentences.',
                    arguments=["span"],
                )
        rows = rows.assign(**{slot: [parsed(cell) for cell in rows[slot]]})
    return rows


def _of_words(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    by_position = are_positions(rows["word"])
    located = []
    for row, text, word in zip(rows.index, rows["text"], rows["word"], strict=True):
        if by_position:
            at, count = int(float(word)), len(text.split())
            if not 0 <= at < count:
                raise InputError(
                    f"{path}, row {row}: its {count} words have no position {at}. {_FROM_ZERO}."
                )
            located.append((text, (at, at + 1)))
        elif (places := _places(text, word := " ".join(word.split()))) and not places[1:]:
            # Punctuation that touches the word is no part of it.
            before, after = text[: places[0].start()], text[places[0].end() :]
            before += " " if before[-1:].strip() else ""
            after = f" {after}" if after[:1].strip() else after
            span = (len(before.split()), len(before.split()) + len(word.split()))
            located.append((sys.intern(before + places[0][0] + after), span))
        elif places:
            located.append((text, None))  # type: ignore[arg-type]
        else:
            raise InputError(
                f"{path}, row {row}: the text has no word {word[:40]!r}. Spell it as the text "
                "does, or give every word's position instead, from 0."
            )
    texts, spans = zip(*located, strict=True)
    return rows.drop(columns="word").assign(
        text=pd.Series(texts, rows.index, object), span=list(spans)
    )


def _places(text: str, word: str) -> list[regex.Match[str]]:
    """Where the word occurs as written, or else in another case; never inside a longer word."""
    edges = (f"(?<!{_LETTER})", f"(?!{_LETTER})")
    before, after = (
        edge if regex.match(_LETTER, word[at], regex.V1) else ""
        for edge, at in zip(edges, (0, -1), strict=True)
    )
    pattern = before + r"\s+".join(map(regex.escape, word.split())) + after
    return list(regex.finditer(pattern, text, regex.V1)) or list(
        regex.finditer(pattern, text, regex.V1 | regex.I)
    )


def listed(cell: str) -> list[Any] | None:
    """The items of a cell such as `["NP", "S"]`, as JSON, Python and NumPy write them."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] not in ("[]", "()"):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        # NumPy prints no commas, and Python would join the strings.
        with_commas = _ITEM.sub(lambda item: (item[1] or " ") + ("," if item[2] else ""), cell)
        value = ast.literal_eval(_NUMPY.sub(r"\1", with_commas))
        return list(value) if isinstance(value, list | tuple) else None
    return None


def as_list(cell: str) -> list[str] | None:
    """The labels of such a cell."""
    items = listed(cell)
    return None if items is None else list(filter(None, map(as_text, items)))
