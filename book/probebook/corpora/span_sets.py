"""Four public data sets of labelled spans. Two of them take their words from UD English EWT."""

import io
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, groupby
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pandas as pd

from lib.corpora.readers.brackets import Tree, read_trees
from lib.corpora.readers.conllu import Block
from lib.corpora.readers.reading import MOST_BYTES, read_bytes, read_text
from lib.corpora.spans import Labelled, Span, Target
from lib.errors import InputError

_ROLE = re.compile(r"\(([^*]+)\*")
_MENTION = re.compile(r"\(([^-()]+)-([^-()]+)[^()]*(\))?|([^-()]+)\)")
_WORD = re.compile(r"</?e[12]>|\w+(?:[-'’]\w+|(?<=\d)[.,:]\d+)*|\S")
_SPR_SPLITS = {"train": "train", "dev": "validation", "test": "test"}
# SPR2 numbers the sentences of EWT 1.2. Since then one was added, one removed, and four respaced.
_MOVED = {"train": (11_464, 1), "dev": (341, -1), "test": (0, 0)}
_RESPACED = {("train", 8665), ("train", 9481), ("test", 956), ("test", 1263)}


class Skeleton(NamedTuple):
    """PropBank's sentence, which has no words. `roles` pair each predicate with its arguments."""

    tree: Tree
    roles: list[Target]


def _members(path: Path, ending: str) -> Iterator[tuple[PurePosixPath, bytes]]:
    """The file itself; or for an archive, the files in it that have this ending."""
    data = read_bytes(path, MOST_BYTES)
    if ".tar" not in path.suffixes:
        yield PurePosixPath(path.as_posix().removesuffix(".gz")), data
        return
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in archive:
                if member.name.endswith(ending) and (file := archive.extractfile(member)):
                    yield PurePosixPath(member.name), file.read(MOST_BYTES)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"Cannot read {path} ({error}). Copy or download it again.") from error


def read_propbank(paths: Iterable[Path]) -> dict[str, Skeleton]:
    """PropBank's sentences, by EWT's `sent_id`."""
    skeletons = {}
    for name, data in (member for path in paths for member in _members(path, ".gold_skel")):
        lines = (line.split() for line in data.decode(errors="replace").splitlines())
        for rows in (list(run) for filled, run in groupby(lines, bool) if filled):
            try:
                genre, _, doc = rows[0][0].removesuffix(".xml").split("/")[-3:]
                brackets = "".join(row[5].replace("*", f" ({row[4]} _)") for row in rows)
                (tree,) = read_trees(Path(name), [brackets])
                columns = list(zip(*rows, strict=True))[8:]
                roles = [role for column in columns for role in _roles(column)]
                skeletons[f"{genre}-{doc}-{int(rows[0][1]) + 1:04}"] = Skeleton(tree, roles)
            except (ValueError, IndexError) as error:
                raise InputError(f"{name} is not as PropBank has it. Download it again.") from error
    return skeletons


def _roles(column: Sequence[str]) -> list[Target]:
    spans, label, start = [], "", 0
    for at, cell in enumerate(column):
        if opened := _ROLE.match(cell):
            label, start = opened[1], at
        if cell.endswith(")"):
            spans.append((label, (start, at + 1)))
    predicate = [span for label, span in spans if label == "V"]
    return [Target(label, predicate[0], span) for label, span in spans if label != "V"]


def read_protoroles(path: Path, ewt: Mapping[str, Sequence[Block]]) -> list[Labelled]:
    """SPR2: a predicate and an argument have each property whose mean rating is 4 or more.

    Args:
        ewt: By split.
    """
    pair = ["Split", "Sentence.ID", "Pred.Token", "Arg.Tokens.Begin", "Arg.Tokens.End"]
    try:
        (data,) = (raw for name, raw in _members(path, ".tsv") if name.name.startswith("proto"))
        ratings = pd.read_csv(io.BytesIO(data), sep="\t")
        rated = ratings["Response"].where(ratings["Applicable"] == "yes")
        holds = rated.groupby([ratings[name] for name in [*pair, "Property"]]).mean().unstack() >= 4
        targets = defaultdict(list)
        for (split, name, verb, first, last), held in holds.iterrows():
            target = Target(tuple(held.index[held]), (verb, verb + 1), (first, last + 1))
            targets[split, int(name.split()[1])].append(target)
        sentences = []
        for split, number in sorted(targets.keys() - _RESPACED):
            after, shift = _MOVED[split]
            block = ewt[_SPR_SPLITS[split]][number - 1 + (shift if number > after else 0)]
            labelled = targets[split, number]
            sentences.append(Labelled(block.words, labelled, block.doc, _SPR_SPLITS[split]))
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"{path} is not SPR2, or EWT is not whole. Download them again."
        ) from error
    return sentences


def read_semeval(path: Path) -> Iterator[Labelled]:
    """SemEval-2010 Task 8, with punctuation split from the words."""
    lines = read_text(path).lines
    for at, line in enumerate(lines):
        if match := re.fullmatch(r'\d+\t"(.*)"\s*', line):
            words: list[str] = []
            marks = {}
            for item in _WORD.findall(match[1]):
                if re.fullmatch("</?e[12]>", item):
                    marks[item] = len(words)
                else:
                    words.append(item)
            if len(marks) != 4 or not (label := "".join(lines[at + 1 : at + 2]).strip()):
                raise InputError(
                    f"{path}, line {at + 1}: mark <e1> and <e2>, and give the relation below."
                )
            first, second = ((marks[f"<e{n}>"], marks[f"</e{n}>"]) for n in (1, 2))
            yield Labelled(words, [Target(label, first, second)])


class Mention(NamedTuple):
    span: Span
    entity: str  # the same within a document
    kind: str


def mentions(block: Block) -> list[Mention]:
    """The sentence's mentions, from `Entity=` in the last column, as GUM writes it."""
    complete, opened = [], defaultdict(list)
    for at, row in enumerate(block.rows):
        brackets = re.search(r"(?:^|\|)Entity=([^|]*)", row[9])
        for entity, kind, alone, closed in _MENTION.findall(brackets[1] if brackets else ""):
            if entity:
                opened[entity].append((at, kind))
            if (alone or closed) and opened[entity or closed]:
                start, kind = opened[entity or closed].pop()
                complete.append(Mention((start, at + 1), entity or closed, kind))
    return sorted(complete)


def coreference(block: Block) -> list[Target]:
    """Every two mentions of the sentence. Those of different entities have no label."""
    pairs = combinations(mentions(block), 2)
    return [Target(("same",) if a.entity == b.entity else (), a.span, b.span) for a, b in pairs]
