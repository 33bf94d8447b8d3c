"""Tags and target words for SentEval sentences, which come with neither."""

from collections.abc import Sequence
from dataclasses import replace

from lib.corpora import tagging
from lib.corpora.builders.inflection import OBJECTS, SUBJECTS
from lib.corpora.inversions import shifted_pairs
from lib.corpora.parses import Parse
from lib.corpora.tasks import Example, Task
from lib.store import Store
from lib.support.digests import digest
from lib.support.progress import progress

_VERSION = 1  # raise it whenever the same parser and text would give other annotations


def annotate(task: str, examples: Sequence[Example]) -> list[Example]:
    """The examples with what can be found of their tags and targets.

    Tagged examples are left alone. The text itself gives the targets of WC and CoordInv. Tags,
    and the main verb, subject and object, need spaCy, and are left empty without it.
    """
    if any(example.tags or example.targets for example in examples):
        return list(examples)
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


def with_expected_targets(task: Task) -> list[Example]:
    """The test sentences in which we know where a probe ought to look, with those words marked."""
    if task.name in ("SentLen", "TreeDepth"):
        return []
    if task.name == "TopConst":
        return [replace(example, targets=(0, 1)) for example in task.test]
    if task.name == "BShift" and not task.built:
        return [pair.inverted for pair in shifted_pairs(task.test)]
    return [example for example in annotate(task.name, task.test) if example.targets]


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
