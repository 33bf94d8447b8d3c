"""Reading CoNLL-U treebanks."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from lib.corpora.readers.delimited import all_wrapped, unwrap
from lib.corpora.spans import Target, each_word, one_word
from lib.errors import InputError
from lib.support.scripts import is_punctuation

ROOT = -1  # the head of a sentence's top word
COLUMNS = {"upos": 3, "xpos": 4, "deprel": 7}
_RANGE, _EMPTY_NODE = re.compile(r"[0-9]{1,9}-[0-9]{1,9}"), re.compile(r"\d+\.\d+")
_NAMES = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC".split()
_DECLARED = re.compile(r"# ?global\.columns ?=(.*)")  # in CoNLL-U Plus
_ID = re.compile(r"# ?(sent_id|newdoc)(?: id)? ?=? ?(.*)")


@dataclass
class Block:
    """A sentence as it is written: the fields of its words, and of its ranges such as `1-2`.

    Attributes:
        numbers: Of the words' lines.
        extra: The places of any columns past the usual ten, by their names or numbers.
        name, doc: The ids of the sentence and of its document, or empty.
    """

    path: Path
    rows: list[list[str]]
    numbers: list[int]
    ranges: list[list[str]]
    name: str = ""
    doc: str = ""
    extra: dict[str, int] = field(default_factory=dict)

    @cached_property
    def words(self) -> tuple[str, ...]:
        return self.column(1)

    @property
    def respelt(self) -> tuple[str, ...]:
        return next(_respelt(self.rows, self.words, self.ranges), ())

    def targets(self, label: str) -> list[Target]:
        """The words that have one of `COLUMNS`, or a feature. A relation joins a word to its head.

        The root is its own head.
        """
        if (column := (COLUMNS | self.extra).get(label.lower())) is None:
            feature = re.compile(rf"(?:^|\|){re.escape(label)}=([^|]+)", re.IGNORECASE)
            values = [match[1] if (match := feature.search(row[5])) else "_" for row in self.rows]
        else:
            values = list(self.column(column))
        targets = each_word(values)
        if label.lower() == "deprel" and set(values) != {"_"}:
            heads = (at if head == ROOT else head for at, head in enumerate(self.heads()))
            targets = [t._replace(span2=(h, h + 1)) for t, h in zip(targets, heads, strict=True)]
        return [target for target in targets if target.label != "_"]

    def column(self, at: int) -> tuple[str, ...]:
        return tuple(sys.intern(one_word(fields[at])) for fields in self.rows)

    def heads(self) -> tuple[int, ...]:
        for fields, number in zip(self.rows, self.numbers, strict=True):
            if not re.fullmatch(r"[0-9]{1,9}", fields[6]) or int(fields[6]) > len(self.rows):
                raise InputError(
                    f"{self.path}, line {number}: the HEAD is {fields[6]!r}. "
                    f"Give 0 for the root, or a word's ID from 1 to {len(self.rows)}."
                )
        heads = tuple(int(fields[6]) - 1 for fields in self.rows)
        if heads.count(ROOT) != 1 or _has_cycle(heads):
            raise InputError(
                f"{self.path}, line {self.numbers[0]}: this sentence is not a tree. "
                "Give it one word with HEAD 0, to which every other word's heads lead."
            )
        return heads


def blocks(path: Path, lines: list[str]) -> Iterator[Block]:
    """The sentences in a file's lines, with syntactic words only."""
    names = _column_names(lines)
    order = _NAMES + [name for name in names if name not in _NAMES]
    block = Block(path, [], [], [], extra={name.lower(): order.index(name) for name in order[10:]})
    for number, fields in _fields(lines):
        if names != order and len(fields) == len(names) and not fields[0].startswith("#"):
            by_name = {"ID": str(len(block.rows) + 1)} | dict(zip(names, fields, strict=True))
            fields = [by_name.get(name, "_") for name in order]
        if not any(fields):
            if block.rows:
                yield block
            block = Block(path, [], [], [], doc=block.doc, extra=block.extra)
        elif fields[0].startswith("#"):
            if (named := _ID.fullmatch(" ".join(fields))) and named[1] == "newdoc":
                block.doc = named[2] or f"{path.name}, line {number}"
            elif named:
                block.name = named[2]
        elif len(fields) != len(order):
            raise InputError(
                f"{path}, line {number}: {len(fields)} fields, where the file has {len(names)}. "
                "Put tabs between the fields, and _ in empty ones."
            )
        elif fields[0] == str(len(block.rows) + 1):
            if not fields[1]:
                raise InputError(f"{path}, line {number}: the FORM is empty. Write the word there.")
            block.rows.append(fields)
            block.numbers.append(number)
        elif _RANGE.fullmatch(fields[0]):
            block.ranges.append(fields)
        elif not _EMPTY_NODE.fullmatch(fields[0]):
            raise InputError(
                f"{path}, line {number}: the ID is {fields[0]!r}, not {len(block.rows) + 1}. "
                "Number each sentence's words from 1, and end it with a blank line."
            )


def declares_columns(lines: list[str]) -> list[str]:
    declared = (_DECLARED.match(line.strip('"')) for line in lines[:20])
    return next((match[1].split() for match in declared if match), [])


def _column_names(lines: list[str]) -> list[str]:
    """Columns that are added without names go by their numbers."""
    words = (line.strip().split("\t") for line in lines[:200] if line[:1].isdigit())
    usual = Counter(map(len, words)).most_common(1)
    return declares_columns(lines) or _NAMES + [
        str(n) for n in range(11, usual[0][0] + 1 if usual else 0)
    ]


def _fields(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Numbered lines, then an empty one. An editor may have turned the tabs into spaces."""
    wrapped = all_wrapped(lines)
    for number, line in enumerate([*lines, ""], start=1):
        spaced = "\t" not in line and not line.startswith('"')
        fields = [field.strip() for field in line.strip().split(None if spaced else "\t")]
        yield number, list(map(unwrap, fields)) if wrapped and '"' in line else fields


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


def _has_cycle(heads: tuple[int, ...]) -> bool:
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


def respelling_notes(sentences: Sequence[tuple[str, ...]]) -> list[str]:
    """A doubt about the treebank's spelling, if the sentences' `Block.respelt` give any."""
    if not (respelt := list(filter(None, sentences))):
        return []
    seen, written = Counter(respelt).most_common(1)[0][0]
    return [
        f"The model sees {len(respelt):,} of the {len(sentences):,} sentences otherwise than "
        f"as their language writes them, such as {seen!r} for {written!r}: it gets the "
        "treebank's words, with a space between each two."
    ]
