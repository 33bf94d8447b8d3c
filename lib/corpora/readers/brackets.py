"""Constituency trees in Penn brackets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lib.corpora.spans import Span, Target
from lib.errors import InputError

_ITEM = re.compile(r"\(\s*([^\s()]+)\s+([^\s()]+)\s*\)|\(\s*([^\s()]*)|\)|[^\s()]+")
_FUNCTION = re.compile(r"(?<=\w)[-=].*")  # NP-SBJ-1 is an NP
_ESCAPES = dict(zip("-LRB- -RRB- -LSB- -RSB- -LCB- -RCB-".split(), "()[]{}", strict=True))
_WRAPPERS = ("", "TOP", "ROOT", "S1", "VROOT")


class Constituent(NamedTuple):
    label: str
    span: Span
    level: int  # 1 for the sentence's own node


class Tree(NamedTuple):
    """A constituency tree without traces, function tags, or the node that wraps the sentence."""

    words: list[str]
    tags: list[str]
    constituents: list[Constituent]

    @property
    def depth(self) -> int:
        """The nodes from the wrapper to the deepest tag, with both, as SentEval's rows imply."""
        return 2 + max((node.level for node in self.constituents), default=0)

    @property
    def top(self) -> tuple[str, ...]:
        """The labels just under the sentence's node; none if there is no one such node."""
        if [c.span for c in self.constituents if c.level == 1] != [(0, len(self.words))]:
            return ()
        labels = list(self.tags)
        for label, (start, end), _ in (c for c in self.constituents if c.level == 2):
            labels[start:end] = [label] + [""] * (end - start - 1)
        return tuple(filter(None, labels))

    def targets(self) -> list[Target]:
        """A chain of nodes over the same words is one target, with all their labels."""
        chains = defaultdict(set)
        for label, span, _ in self.constituents:
            chains[span].add(label)
        return [Target(tuple(sorted(labels)), span) for span, labels in sorted(chains.items())]


def read_trees(path: Path, lines: Iterable[str]) -> Iterator[Tree]:
    """A tree may run over any number of lines, and a line may hold several."""
    text = "\n".join("" if line.startswith(("*x*", "#", ";;")) else line for line in lines)
    tree, began = Tree([], [], []), 0
    nodes: list[tuple[str, int]] = []  # those open: the label, and the first word

    def fault(at: int, what: str) -> InputError:
        line = text.count("\n", 0, at) + 1
        return InputError(f"{path}, line {line}: {what}. Write trees as (S (NP (PRP It)) ...).")

    for item in _ITEM.finditer(text):
        tag, word, label = item.groups()
        if label is not None:
            if nodes and not label:  # only a tree's wrapper has no label
                break
            began = began if nodes else item.start()
            nodes.append((_FUNCTION.sub("", label), len(tree.words)))
        elif not nodes or not (word or item[0] == ")"):
            what = "is outside any tree" if not nodes else "has no tag of its own"
            raise fault(item.start(), f"{item[0][:40]!r} {what}")
        elif word:
            if tag != "-NONE-":
                tree.words.append(_ESCAPES.get(word, re.sub(r"\\([/*])", r"\1", word)))
                tree.tags.append(tag)
        else:
            level = len(nodes) - (nodes[0][0] in _WRAPPERS)
            label, start = nodes.pop()
            if level and start < len(tree.words):
                tree.constituents.append(Constituent(label, (start, len(tree.words)), level))
            if not nodes:
                if tree.words:
                    yield tree
                tree = Tree([], [], [])
    if nodes:
        raise fault(began, "this tree lacks a closing bracket")
