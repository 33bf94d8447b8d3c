"""Building any of the ten tasks from a parsed corpus."""

import random
from collections.abc import Callable
from dataclasses import replace

from lib.errors import Unavailable
from probebook.corpora.builders import inflection, odd_word, surface, trees, word_order
from probebook.corpora.builders.sampling import Request, Splits, shortfall
from probebook.corpora.parses import Corpus
from probebook.corpora.task import Task
from probebook.corpora.tasks import ANALOGUES, Sizes

_BUILDERS: dict[str, Callable[[Corpus, Request], Splits]] = {
    "SentLen": surface.sentence_length,
    "WC": surface.word_content,
    "TreeDepth": trees.tree_depth,
    "TopConst": trees.top_constituents,
    "BShift": word_order.bigram_shift,
    "Tense": inflection.tense,
    "SubjNum": inflection.subject_number,
    "ObjNum": inflection.object_number,
    "SOMO": odd_word.odd_man_out,
    "CoordInv": word_order.coordination_inversion,
}
_WITHOUT_DEPENDENCIES = ("SentLen", "WC", "TreeDepth", "TopConst", "BShift")
_LEAST_DOCUMENTS = 20  # a bootstrap of fewer is too unsteady


def build_task(name: str, corpus: Corpus, sizes: Sizes, *, target_cap: bool = True) -> Task:
    """The same corpus and sizes always give the same task.

    Raises:
        Unavailable: If the corpus yields too few sentences.
    """
    if name not in _WITHOUT_DEPENDENCIES and not all(parse.heads for parse in corpus.parses):
        raise Unavailable("it needs dependency trees")
    request = Request(sizes, random.Random(name), target_cap)
    splits = _BUILDERS[name](corpus, request)
    if reason := shortfall(splits, request):
        raise Unavailable(reason)
    grouped = len({e.document for examples in splits[-1] for e in examples}) >= _LEAST_DOCUMENTS
    train, validation, test = (
        tuple(e if grouped else replace(e, document=0) for examples in split for e in examples)
        for split in splits
    )
    analogue = name in ANALOGUES and not any(parse.tree for parse in corpus.parses)
    return Task.of(name, train, validation, test, built=True, analogue=analogue)
