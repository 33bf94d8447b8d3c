"""The eight span tasks of Tenney et al. (2019), from whichever data a source has."""

import random
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from lib.corpora.readers import conllu
from lib.corpora.readers.brackets import Tree, read_trees
from lib.corpora.readers.reading import opening_lines, plain_name, read_text
from lib.corpora.readers.word_labels import kind_of, split_of
from lib.corpora.spans import Labelled, Target, each_word
from lib.errors import Unavailable
from probebook.corpora import span_downloads, span_sets
from probebook.corpora.builders.sampling import LEAST_SENTENCES, shuffled
from probebook.corpora.parses import ROOT, Parse
from probebook.corpora.tasks import SPLITS, Sizes

_SCORED_ROLE = re.compile(r"ARG[0-5A]|ARGM-.*")
_NAMES = {
    "propbank": r"propbank.*\.tar(\.xz)?|.*\.gold_skel",
    "spr2": r"protoroles_eng_ud.*\.(tar|tsv)",
    "semeval": r"train_file\.txt|test_file_full\.txt",
    "ewt": r"en_ewt-ud-(train|dev|test)\.conllu",
}


def data_set(file: Path) -> str | None:
    """The public data set that a file belongs to, if any."""
    name = plain_name(file)
    if name.endswith(".conllu") and any("# global.Entity" in line for line in opening_lines(file)):
        return "mentions"
    return next((kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


class SpanData:
    """Treebanks, and any files of the public data sets. Each is read when a task needs it."""

    def __init__(self, files: Sequence[Path], encoding: str | None) -> None:
        self._encoding = encoding
        self._sets = {file: data_set(file) for file in files}
        others = [file for file in files if self._sets[file] not in ("propbank", "spr2", "semeval")]
        self._tree_files = [file for file in others if kind_of(file) == "trees"]
        treebanks = [file for file in others if file not in self._tree_files]
        public = len(others) < len(files)
        self._treebanks = (public and self._files("ewt")) or treebanks
        self.notes: list[str] = []

    def parses(self) -> Iterable[Parse]:
        """Parses for the tasks on whole sentences, with constituency trees where there are any."""
        for _, tree in self._trees:
            yield Parse.of_tree(tree.words, tree.tags, (tree.depth, *tree.top))
        for file in self._treebanks:
            for block in conllu.blocks(file, self._lines(file)):
                bank = self._skeleton(block)
                yield Parse.of_block(block, (bank.tree.depth, *bank.tree.top) if bank else ())

    def sentences(self, task: str) -> list[Labelled]:
        """The sentences with a target. Labels that Tenney et al. do not score are left empty."""
        labelled: Iterable[Labelled]
        match task:
            case "POS" | "Consts" if self._tree_files:
                labelled = (_of_tree(task, tree, split) for split, tree in self._trees)
            case "POS":
                labelled = self._each(lambda b: b.targets("xpos") or b.targets("upos"))
            case "Deps":
                labelled = self._each(lambda block: block.targets("deprel"))
            case "Consts" | "SRL":
                labelled = self._from_propbank(task)
            case "Entities":
                labelled = self._each(_entities, self._files("mentions"))
            case "Coref":
                labelled = self._each(span_sets.coreference, self._files("mentions"))
            case "SPR":
                labelled = self._protoroles()
            case _:
                labelled = (
                    item._replace(targets=[_scored(t, t.label != "Other")], split=split_of(file))
                    for file in self._files("semeval")
                    for item in span_sets.read_semeval(file)
                    for t in item.targets
                )
        return [sentence for sentence in labelled if sentence.targets]

    def _files(self, name: str) -> list[Path]:
        return [file for file, kind in self._sets.items() if kind == name]

    def _lines(self, file: Path) -> list[str]:
        lines, notes = read_text(file, self._encoding)
        self.notes += notes
        return lines

    @cached_property
    def _trees(self) -> list[tuple[str, Tree]]:
        files = self._tree_files
        return [(split_of(f), tree) for f in files for tree in read_trees(f, self._lines(f))]

    @cached_property
    def _skeletons(self) -> dict[str, span_sets.Skeleton]:
        return span_sets.read_propbank(self._files("propbank"))

    def _skeleton(self, block: conllu.Block) -> span_sets.Skeleton | None:
        """PropBank's version of the sentence, unless it splits it into other words."""
        skeleton = self._skeletons.get(block.name)
        return skeleton if skeleton and len(skeleton.tree.words) == len(block.rows) else None

    def _blocks(self, files: Sequence[Path]) -> Iterable[tuple[str, conllu.Block]]:
        splits = {Path(entry["path"]).name: entry["split"] for entry in span_downloads.listed()}
        for file in files:
            split = splits.get(file.name) or split_of(file)
            yield from ((split, block) for block in conllu.blocks(file, self._lines(file)))

    def _protoroles(self) -> list[Labelled]:
        if not self._files("spr2") or not (files := self._files("ewt")):
            return []
        ewt = {split_of(file): list(conllu.blocks(file, self._lines(file))) for file in files}
        return span_sets.read_protoroles(self._files("spr2")[0], ewt)

    def _each(
        self, targets: Callable[[conllu.Block], list[Target]], files: Sequence[Path] | None = None
    ) -> Iterable[Labelled]:
        for split, block in self._blocks(self._treebanks if files is None else files):
            yield Labelled(block.words, targets(block), block.doc, split)

    def _from_propbank(self, task: str) -> Iterable[Labelled]:
        def targets(block: conllu.Block) -> list[Target]:
            if not (skeleton := self._skeleton(block)):
                return []
            if task == "Consts":
                return skeleton.tree.targets()
            return [_scored(t, bool(_SCORED_ROLE.fullmatch(str(t.label)))) for t in skeleton.roles]

        return self._each(targets) if self._files("propbank") else ()


def _scored(target: Target, counts: bool) -> Target:
    return target._replace(label=(str(target.label),) if counts else ())


def _entities(block: conllu.Block) -> list[Target]:
    return [Target(mention.kind, mention.span) for mention in span_sets.mentions(block)]


def _of_tree(task: str, tree: Tree, split: str) -> Labelled:
    targets = each_word(tree.tags) if task == "POS" else tree.targets()
    return Labelled(tree.words, targets, split=split)


def of_parses(task: str, parses: Iterable[Parse]) -> list[Labelled]:
    """The sentences labelled for POS or Deps, from the grammar's trees or a parser's."""

    def target(parse: Parse, at: int) -> Target:
        head = at if parse.heads[at] == ROOT else parse.heads[at]
        if task == "POS":
            return Target(parse.fine_tags[at], (at, at + 1))
        return Target(parse.relations[at], (at, at + 1), (head, head + 1))

    usable = parses if task in ("POS", "Deps") else ()
    return [Labelled(p.words, [target(p, at) for at in range(len(p))]) for p in usable]


def sample(sentences: list[Labelled], sizes: Sizes) -> list[Labelled]:
    """A seeded sample of each split. A split that the data lacks is a tenth of what is left."""
    if len(sentences) < LEAST_SENTENCES:
        raise Unavailable(f"the data has {'too few' if sentences else 'no'} such labels")
    if not all(sentence.split for sentence in sentences):
        distinct = {tuple(s.words): s._replace(split="train") for s in sentences}
        sentences = list(distinct.values())
    mixed = shuffled(sentences, random.Random(0))  # so that tasks on one corpus share their vectors
    splits = {name: [s for s in mixed if s.split == name] for name in SPLITS.values()}
    if not splits["train"]:
        donor = "validation" if splits["validation"] else "test"
        splits["train"], splits[donor] = splits[donor], []
    for name in (name for name in ("test", "validation") if not splits[name]):
        tenth = len(splits["train"]) // 10
        splits[name], splits["train"] = splits["train"][:tenth], splits["train"][tenth:]
    chosen = zip(splits.items(), sizes.splits, strict=True)
    return [s._replace(split=name) for (name, pool), size in chosen for s in pool[:size]]
