"""Tags and target words for SentEval sentences, which come with neither."""

from dataclasses import replace

import pandas as pd

from lib.corpora import tagging
from lib.corpora.builders.inflection import OBJECTS, SUBJECTS
from lib.corpora.inversions import shifted_pairs
from lib.corpora.parses import Parse
from lib.corpora.tasks import Example, as_examples, as_frame
from lib.store import Store
from lib.support.digests import digest
from lib.support.progress import progress

_VERSION = 1  # raise it whenever the same parser and text would give other annotations


def annotate(task: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with what can be found of their `tags` and `marked` words.

    Tagged rows are left alone. The text itself gives the marked words of WC and CoordInv. Tags,
    and the main verb, subject and object, need spaCy, and are left empty without it.
    """
    return as_frame(_annotated(task, as_examples(rows))).set_axis(rows.index)


def _annotated(task: str, examples: list[Example]) -> list[Example]:
    if any(example.tags or example.targets for example in examples):
        return examples
    examples = [replace(example, targets=_from_text(task, example)) for example in examples]
    if (parser := tagging.parser_version()) is None:
        return examples

    def parse() -> list[tuple[tuple[str, ...], tuple[int, ...]]]:
        parses = tagging.parse_words(example.words for example in examples)
        shown = progress(parses, "tagging", total=len(examples), unit="sentence")
        return [(parse.tags, _from_parse(task, parse)) for parse in shown]

    texts = [example.text for example in examples]
    found = Store().recall("annotations", digest(_VERSION, parser, task, texts), parse)
    return [
        replace(example, tags=tuple(tags), targets=example.targets or tuple(targets))
        for example, (tags, targets) in zip(examples, found, strict=True)
    ]


def with_expected_targets(task: str, test: pd.DataFrame) -> pd.DataFrame:
    """The test rows in which we know where a probe ought to look, with those words `marked`."""
    if task in ("SentLen", "TreeDepth"):
        return test[:0]
    if task == "TopConst":
        return test.assign(marked=[(0, 1)] * len(test))
    if task == "BShift" and not any(test["marked"]):
        return shifted_pairs(test).query("side == 'shifted'")
    return annotate(task, test).loc[lambda rows: rows["marked"].map(bool)]


def _from_text(task: str, example: Example) -> tuple[int, ...]:
    sought = {"WC": (example.label.lower(),), "CoordInv": ("and", "but")}.get(task, ())
    found = tuple(index for index, word in enumerate(example.words) if word.lower() in sought)
    return found if len(found) == 1 else ()


def _from_parse(task: str, parse: Parse) -> tuple[int, ...]:
    if task == "Tense":
        verbs = [*parse.dependents(parse.root, "aux", "auxpass"), parse.root]
        return tuple(i for i in verbs if parse.fine_tags[i] in ("VBD", "VBP", "VBZ"))[:1]
    relations = {"SubjNum": SUBJECTS, "ObjNum": OBJECTS}.get(task)
    return tuple(parse.dependents(parse.root, *relations)[:1]) if relations else ()
