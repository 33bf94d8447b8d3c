"""Reading CoNLL-U treebanks."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from lib.corpora.inversions import is_punctuation
from lib.corpora.parses import ROOT, Parse
from lib.corpora.readers.delimited import all_wrapped, unwrap
from lib.errors import InputError

_RANGE, _EMPTY_NODE = re.compile(r"[0-9]{1,9}-[0-9]{1,9}"), re.compile(r"\d+\.\d+")


def read_conllu(path: Path, lines: list[str]) -> Iterator[Parse]:
    """The sentences in a file's lines, with syntactic words only."""
    rows: list[list[str]] = []
    numbers: list[int] = []
    ranges: list[list[str]] = []
    for number, fields in _fields(lines):
        if not any(fields):
            if rows:
                yield _parse(rows, numbers, ranges, path)
            rows, numbers, ranges = [], [], []
        elif not fields[0].startswith("#"):
            if len(fields) != 10:
                raise InputError(
                    f"{path}, line {number}: {len(fields)} fields, where CoNLL-U has 10. "
                    "Put tabs between the fields, and _ in empty ones."
                )
            if fields[0] == str(len(rows) + 1):
                rows.append(fields)
                numbers.append(number)
            elif _RANGE.fullmatch(fields[0]):
                ranges.append(fields)
            elif not _EMPTY_NODE.fullmatch(fields[0]):
                raise InputError(
                    f"{path}, line {number}: the ID is {fields[0]!r}, not {len(rows) + 1}. "
                    "Number each sentence's words from 1, and end it with a blank line."
                )


def _fields(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Numbered lines, then an empty one. An editor may have turned the tabs into spaces."""
    wrapped = all_wrapped(lines)
    for number, line in enumerate([*lines, ""], start=1):
        spaced = "\t" not in line and not line.startswith('"')
        fields = [field.strip() for field in line.strip().split(None if spaced else "\t")]
        yield number, list(map(unwrap, fields)) if wrapped and '"' in line else fields


def _parse(rows: list[list[str]], numbers: list[int], ranges: list[list[str]], path: Path) -> Parse:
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
    respelt = next(_respelt(rows, words, ranges), ())
    return Parse(words, tags, fine_tags, features, tuple(heads), relations, respelt)


def _respelt(
    rows: list[list[str]], words: tuple[str, ...], ranges: list[list[str]]
) -> Iterator[tuple[str, ...]]:
    """What is written otherwise than as `words` with spaces between, punctuation aside."""
    for fields in ranges:
        first, last = map(int, fields[0].split("-"))
        yield " ".join(words[first - 1 : last]), fields[1]
    for at, (fields, word) in enumerate(zip(rows, words, strict=True)):
        pair = words[at : at + 2]
        if word != fields[1]:
            yield word, fields[1]
        elif "SpaceAfter=No" in fields[9] and pair[1:] and not any(map(is_punctuation, pair)):
            yield " ".join(pair), "".join(pair)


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
