"""Reading CoNLL-U treebanks."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from lib.corpora.parses import ROOT, Parse
from lib.corpora.readers.reading import WRAPPED, read_lines, unwrap
from lib.errors import InputError

_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # multiword ranges and empty nodes


def read_conllu(path: Path) -> Iterator[Parse]:
    """The file's sentences, with syntactic words only."""
    rows: list[list[str]] = []
    numbers: list[int] = []
    for number, fields in _fields(path):
        if not any(fields):
            if rows:
                yield _parse(rows, numbers, path)
            rows, numbers = [], []
        elif not fields[0].startswith("#"):
            if len(fields) != 10:
                raise InputError(
                    f"{path}, line {number}: {len(fields)} fields, where CoNLL-U has 10. "
                    "Put tabs between the fields, and _ in empty ones."
                )
            if fields[0] == str(len(rows) + 1):
                rows.append(fields)
                numbers.append(number)
            elif not _NOT_A_WORD.fullmatch(fields[0]):
                raise InputError(
                    f"{path}, line {number}: the ID is {fields[0]!r}, not {len(rows) + 1}. "
                    "Number each sentence's words from 1, and end it with a blank line."
                )


def _fields(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Numbered lines, then an empty one. An editor may have turned the tabs into spaces."""
    lines = read_lines(path)
    quoted = (field.strip() for line in lines if '"' in line for field in line.split("\t"))
    wrapped = all(WRAPPED.fullmatch(field) for field in quoted if '"' in field)
    for number, line in enumerate([*lines, ""], start=1):
        spaced = "\t" not in line and not line.startswith('"')
        fields = [field.strip() for field in line.strip().split(None if spaced else "\t")]
        yield number, list(map(unwrap, fields)) if wrapped and '"' in line else fields


def _parse(rows: list[list[str]], numbers: list[int], path: Path) -> Parse:
    heads = []
    for fields, number in zip(rows, numbers, strict=True):
        if not fields[1]:
            raise InputError(f"{path}, line {number}: the FORM is empty. Write the word there.")
        if not re.fullmatch(r"[0-9]{1,9}", fields[6]) or int(fields[6]) > len(rows):
            raise InputError(
                f"{path}, line {number}: the HEAD is {fields[6]!r}. "
                f"Give 0 for the root, or a word's ID from 1 to {len(rows)}."
            )
        heads.append(int(fields[6]) - 1)
    if heads.count(ROOT) != 1 or _has_cycle(heads):
        raise InputError(
            f"{path}, line {numbers[0]}: this sentence is not a tree. "
            "Give it one word with HEAD 0, to which every other word's heads lead."
        )
    # A word is a whitespace item, so a form such as "10 000" must not split.
    words, tags, fine_tags, features, relations = (
        tuple(sys.intern("_".join(fields[column].split()) or "_") for fields in rows)
        for column in (1, 3, 4, 5, 7)
    )
    return Parse(words, tags, fine_tags, features, tuple(heads), relations)


def _has_cycle(heads: list[int]) -> bool:
    rooted = {ROOT}
    for word in range(len(heads)):
        path = set()
        while word not in rooted:
            if word in path:
                return True
            path.add(word)
            word = heads[word]
        rooted |= path
    return False
