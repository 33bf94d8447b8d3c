"""Tags and target words for SentEval sentences, which come with neither."""

from dataclasses import replace

import pandas as pd

from lib.support.progress import progress
from probebook.corpora import tagging
from probebook.corpora.builders.inflection import OBJECTS, SUBJECTS
from probebook.corpora.parses import Parse
from probebook.corpora.stored import recall
from probebook.corpora.tasks import INFLECTED, Example, as_examples, as_frame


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
    annotations = recall("annotations", [parser, task, texts], parse)
    return [
        replace(example, tags=tuple(tags), targets=example.targets or tuple(targets))
        for example, (tags, targets) in zip(examples, annotations, strict=True)
    ]


def bond(task: str, example: Example) -> str:
    """What sentences that must stay together share: the inflected word, if it is known."""
    known = task in INFLECTED and example.targets
    return (example.words[example.targets[0]] if known else example.text).casefold()


def _from_text(task: str, example: Example) -> tuple[int, ...]:
    sought = {"WC": (example.label.lower(),), "CoordInv": ("and", "but")}.get(task, ())
    places = tuple(index for index, word in enumerate(example.words) if word.lower() in sought)
    return places if len(places) == 1 else ()


def _from_parse(task: str, parse: Parse) -> tuple[int, ...]:
    if task == "Tense":
        verbs = [*parse.dependents(parse.root, "aux", "auxpass"), parse.root]
        return tuple(i for i in verbs if parse.fine_tags[i] in ("VBD", "VBP", "VBZ"))[:1]
    relations = {"SubjNum": SUBJECTS, "ObjNum": OBJECTS}.get(task)
    return tuple(parse.dependents(parse.root, *relations)[:1]) if relations else ()
