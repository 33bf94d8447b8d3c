"""Parsed sentences, and the corpus that the task builders draw from."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

from lib.corpora.readers.conllu import ROOT, Block, respelling_notes
from probebook.corpora.tasks import Example

SHORTEST, LONGEST = 5, 28  # words, punctuation included, as in SentEval


@dataclass(frozen=True, slots=True)
class Parse:
    """A dependency tree. Every tuple has an item per word.

    Attributes:
        tags: Universal parts of speech.
        fine_tags: Language-specific ones; Penn tags in English.
        features: As in CoNLL-U, such as `Number=Sing|Person=3`.
        heads: The 0-based index of each word's head, or ROOT.
        relations: Universal Dependencies labels, or spaCy's.
        respelt: Any one stretch of the words that the language writes otherwise, and how it does.
        tree: Of a constituency tree, if it has one: its depth, then its top constituents.
        document: The name of the one that it comes from, if known.
    """

    words: tuple[str, ...]
    tags: tuple[str, ...]
    fine_tags: tuple[str, ...]
    features: tuple[str, ...]
    heads: tuple[int, ...]
    relations: tuple[str, ...]
    respelt: tuple[str, ...] = ()
    tree: tuple[int | str, ...] = ()
    document: str = ""

    @classmethod
    def of_block(cls, block: Block, tree: tuple[int | str, ...] = ()) -> "Parse":
        tags, fine_tags, features, relations = map(block.column, (3, 4, 5, 7))
        columns = block.words, tags, fine_tags, features, block.heads(), relations
        return cls(*columns, block.respelt, tree, block.doc)

    @classmethod
    def of_tree(cls, words: list[str], tags: list[str], tree: tuple[int | str, ...]) -> "Parse":
        """A parse that has a constituency tree and no dependencies."""
        blank = ("_",) * len(words)
        return cls(tuple(words), blank, tuple(tags), blank, (), blank, (), tree)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def root(self) -> int:
        return self.heads.index(ROOT)

    def dependents(self, head: int, *relations: str) -> list[int]:
        """The words under `head`, or only those with one of the subtype-free relations."""
        below = [index for index, parent in enumerate(self.heads) if parent == head]
        return [index for index in below if not relations or self.relation(index) in relations]

    def relation(self, index: int) -> str:
        """The label without its subtype: `nsubj` for `nsubj:pass`."""
        return self.relations[index].partition(":")[0]

    def feature(self, index: int, name: str) -> str | None:
        pairs = (item.partition("=") for item in self.features[index].split("|"))
        return next((value for key, _, value in pairs if key == name), None)

    def path_to_root(self, index: int) -> list[int]:
        """The word, its head, and so on up to the root."""
        path = [index]
        while self.heads[path[-1]] != ROOT:
            path.append(self.heads[path[-1]])
        return path

    def example(self, label: str, *targets: int) -> Example:
        tags = () if set(self.tags) == {"_"} else self.tags
        return Example(" ".join(self.words), label, tags, targets, crc32(self.document.encode()))


class Corpus:
    """Distinct sentences of SentEval's lengths; letter case does not make one distinct."""

    def __init__(self, parses: Iterable[Parse]) -> None:
        self._by_text: dict[str, Parse] = {}
        for parse in parses:
            if SHORTEST <= len(parse) <= LONGEST:
                self._by_text.setdefault(" ".join(parse.words).casefold(), parse)
        self.parses = list(self._by_text.values())

    @cached_property
    def notes(self) -> list[str]:
        """Doubts about the corpus, such as sentences that a model would not see as written."""
        return respelling_notes([parse.respelt for parse in self.parses])

    def __contains__(self, text: str) -> bool:
        return text.casefold() in self._by_text

    @cached_property
    def word_counts(self) -> Counter[str]:
        """How often each lower-cased word occurs."""
        return Counter(word.lower() for parse in self.parses for word in parse.words)
