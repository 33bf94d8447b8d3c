"""Files with a word and its tags on each line. The word comes first, or second after its number."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lib.corpora.readers.delimited import all_wrapped, unwrap
from lib.corpora.spans import Labelled, each_word, one_word
from lib.errors import InputError, unknown
from lib.support.phrases import counted, listing

_TAG_HEADINGS = ("tag", "label", "pos", "upos", "xpos", "ner", "ner_tag", "entity")
_CHUNK = re.compile(r"O|[BIESLU][-_].+")


class _Lines(NamedTuple):
    sentences: list[tuple[int, list[list[str]]]]  # each with the number of its document
    word: int  # the words' column, from 0
    width: int
    has_header: bool


def cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().split("\t" if "\t" in line.strip() else None)]


def read(path: Path, lines: list[str], label: str, _: list[str]) -> Iterator[Labelled]:
    """`label` is a column's number; `tag` is the last."""
    sentences, word, width, _header = _parse(path, lines)
    if sentences and label not in (columns := ["tag", *map(str, range(word + 2, width + 1))]):
        raise unknown(f"label column of {path}", label, columns)
    for doc, rows in sentences:
        targets = each_word(row[-1 if label == "tag" else int(label) - 1] for row in rows)
        words = [one_word(row[word]) for row in rows]
        yield Labelled(words, targets, f"{path.name} {doc}" if doc else "")


def tag_column(path: Path, lines: list[str], notes: list[str]) -> str:
    """The one column of B-, I- and O tags; or else the one that varies."""
    sentences, word, width, has_header = _parse(path, lines)
    values = {at: {r[at] for _, rows in sentences for r in rows} for at in range(word + 1, width)}
    varied = [at for at in values if len(values[at]) > 1]
    columns = [at for at in varied if all(map(_CHUNK.fullmatch, values[at]))] or varied
    if columns in ([], [width - 1]) or (has_header and width - 1 in columns):
        return "tag"
    if columns[1:]:
        shown = (f"{at + 1} ({', '.join(sorted(values[at])[:3])})" for at in columns)
        message = (
            f"{path}: the label could be column {listing(shown, joint='or')}. Choose with label=."
        )
        raise InputError(message, arguments=["label"])
    notes.append(f"In {path.name}, column {columns[0] + 1} is taken for the label.")
    return str(columns[0] + 1)


def _parse(path: Path, lines: list[str]) -> _Lines:
    sentences, doc, word, width, has_header = [], 0, 0, 0, False
    for rows in _without_comments(lines):
        doc += any(row[0] == "-DOCSTART-" for row in rows.values())
        rows = {number: row for number, row in rows.items() if row[0] != "-DOCSTART-"}
        if rows and not width and _is_header(rows[min(rows)]):
            has_header = bool(rows.pop(min(rows)))
        if rows and not width:
            firsts, width = [row[0] for row in rows.values()], max(len(rows[min(rows)]), 2)
            counts = [list(map(str, range(start, start + len(rows)))) for start in (0, 1)]
            word = int(width > 2 and firsts in counts)
        for number, row in rows.items():
            if len(row) != width or not all(row):
                raise InputError(
                    f"{path}, line {number}: {counted(sum(map(bool, row)), 'field')}, where "
                    f"{width} are needed. Write a word and its tag on each line, with a blank "
                    "line after each sentence."
                )
        sentences += [(doc, list(rows.values()))] if rows else []
    return _Lines(sentences, word, width, has_header)


def _without_comments(lines: list[str]) -> Iterator[dict[int, list[str]]]:
    """Each sentence's cells by line. A line that opens with # is a word only if it is like one."""
    marked = [line.lstrip('" ').startswith("#") for line in lines]
    wrapped = all_wrapped([line for line, mark in zip(lines, marked, strict=True) if not mark])
    rows = [[unwrap(c) if wrapped else c for c in cells(line)] for line in lines]
    runs = [
        list(run) for filled, run in groupby(range(len(rows)), lambda at: any(rows[at])) if filled
    ]
    # Comments stand before a sentence's first sure word.
    starts = [next((at for at in run if not marked[at]), run[-1] + 1) for run in runs]
    sure = [rows[at] for run, start in zip(runs, starts, strict=True) for at in run if at >= start]
    tags, widths = {row[-1] for row in sure}, {len(row) for row in sure if row[0][:1] != "#"}
    for run, start in zip(runs, starts, strict=True):
        kept = {}
        for at in run:
            first, last = rows[at][0], rows[at][-1]
            is_shaped = len(rows[at]) in widths and " " not in first and "=" not in rows[at][1:2]
            # A sentence may open with the file's only hashtag.
            is_tagged = at >= start or last in tags or (first != "#" and last.isupper())
            if not marked[at] or (is_shaped and is_tagged):
                kept[at + 1] = rows[at]
        yield kept


def _is_header(row: list[str]) -> bool:
    names = [cell.lower() for cell in row]
    return bool({"word", "token", "form"} & set(names[:2])) and names[-1] in _TAG_HEADINGS
