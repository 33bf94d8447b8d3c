"""Tense, SubjNum and ObjNum: the inflection of one word of the main clause."""

from collections.abc import Callable, Sequence

from probebook.corpora.builders.sampling import (
    Request,
    Splits,
    group,
    make_rounds,
    shrinking_scales,
    shuffled,
    trim,
)
from probebook.corpora.parses import Corpus, Parse
from probebook.corpora.tasks import Example

SUBJECTS = ("nsubj", "nsubjpass")
OBJECTS = ("obj", "dobj")
_TRAINING_CAP = 40
_TENSES = {"Past": "PAST", "Pres": "PRES", "VBD": "PAST", "VBP": "PRES", "VBZ": "PRES"}
_NUMBERS = {"Sing": "NN", "Plur": "NNS", "NN": "NN", "NNS": "NNS"}


def tense(corpus: Corpus, request: Request) -> Splits:
    return _by_form(corpus, request, _tense, ("PAST", "PRES"))


def subject_number(corpus: Corpus, request: Request) -> Splits:
    return _by_form(corpus, request, lambda parse: _number(parse, SUBJECTS), ("NN", "NNS"))


def object_number(corpus: Corpus, request: Request) -> Splits:
    return _by_form(corpus, request, lambda parse: _number(parse, OBJECTS), ("NN", "NNS"))


def _tense(parse: Parse) -> Example | None:
    """Only a finite root counts: in `has gone`, no one word is the tensed main verb."""
    root = parse.root
    if parse.tags[root] not in ("VERB", "AUX", "_") or parse.dependents(root, "aux", "auxpass"):
        return None
    if parse.feature(root, "VerbForm") not in ("Fin", None):
        return None
    if parse.feature(root, "Mood") not in ("Ind", None) or parse.fine_tags[root] in ("VBN", "VBG"):
        return None
    label = _TENSES.get(parse.feature(root, "Tense") or parse.fine_tags[root])
    return parse.example(label, root) if label else None


def _number(parse: Parse, relations: Sequence[str]) -> Example | None:
    """Only a lone common noun counts: `the cat and the dog` has no one number."""
    nouns = parse.dependents(parse.root, *relations)
    if len(nouns) != 1 or parse.dependents(noun := nouns[0], "conj"):
        return None
    untagged_noun = parse.tags[noun] == "_" and parse.fine_tags[noun] in ("NN", "NNS")
    if parse.tags[noun] != "NOUN" and not untagged_noun:
        return None
    label = _NUMBERS.get(parse.feature(noun, "Number") or parse.fine_tags[noun])
    return parse.example(label, noun) if label else None


def _by_form(
    corpus: Corpus,
    request: Request,
    label: Callable[[Parse], Example | None],
    classes: Sequence[str],
) -> Splits:
    """Splits that share no target form. The cap changes the sentences, never a form's split."""
    examples = [made for parse in shuffled(corpus.parses, request.rng) if (made := label(parse))]
    by_form = group(examples, lambda example: example.words[example.targets[0]].casefold())
    forms = [by_form[form] for form in shuffled(sorted(by_form), request.rng)]
    for scale in shrinking_scales():
        wanted = request.rounds(len(classes), scale)
        held_out_caps = [max(2, int(0.004 * rounds * len(classes))) for rounds in wanted[1:]]
        caps = [_TRAINING_CAP, *held_out_caps]
        shares, filled = _share_forms(forms, classes, wanted, caps)
        if filled:
            break
    splits = []
    for share, cap in zip(shares, caps, strict=True):
        kept = {id(e) for form in share for e in (form[:cap] if request.target_cap else form)}
        splits.append(make_rounds((e for e in examples if id(e) in kept), classes))
    return trim(splits, wanted)


def _share_forms(
    forms: list[list[Example]], classes: Sequence[str], wanted: list[int], caps: list[int]
) -> tuple[list[list[list[Example]]], bool]:
    """Forms go to test until it is full, then to validation, and the rest to training."""
    shares: list[list[list[Example]]] = [[], [], []]
    lacking = [dict.fromkeys(classes, rounds) for rounds in wanted]
    for form in forms:
        needy = (s for s in (2, 1) if any(lacking[s][e.label] > 0 for e in form[: caps[s]]))
        split = next(needy, 0)
        shares[split].append(form)
        for example in form[: caps[split]]:
            lacking[split][example.label] -= 1
    return shares, all(count <= 0 for split in lacking for count in split.values())
