"""The built-in corpus: a seeded English grammar that emits Universal Dependencies trees."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import TypeVar

from probebook.corpora.builtin import lexicon
from probebook.corpora.parses import ROOT, Parse

Item = TypeVar("Item")

SENTENCES = 30_000
_FEATURES = {
    "NN": "Number=Sing",
    "NNS": "Number=Plur",
    "VBD": "Tense=Past|VerbForm=Fin",
    "VBP": "Tense=Pres|VerbForm=Fin",
    "VBZ": "Number=Sing|Tense=Pres|VerbForm=Fin",
    "VB": "VerbForm=Inf",
}


@dataclass
class _Word:
    """A word with the phrases that depend on it, in their order on each side."""

    form: str
    tag: str
    fine_tag: str
    relation: str
    left: list["_Word"] = field(default_factory=list)
    right: list["_Word"] = field(default_factory=list)
    plural: bool = False  # for agreement: also true of "I" and "you"

    def walk(self, head: "_Word | None" = None) -> Iterator[tuple["_Word", "_Word | None"]]:
        for word in self.left:
            yield from word.walk(self)
        yield self, head
        for word in self.right:
            yield from word.walk(self)


def generate(sentences: int = SENTENCES, *, seed: int = 0) -> Iterator[Parse]:
    writer = _Writer(random.Random(seed))
    for _ in range(sentences):
        yield _flatten(writer.sentence())


def _flatten(root: _Word) -> Parse:
    walked = list(root.walk())
    words = [word for word, _ in walked]
    index = {id(word): position for position, word in enumerate(words)}
    forms = [word.form for word in words]
    for position, form in enumerate(forms):
        if form == "a" and forms[position + 1].startswith((*"aeiou", "honest")):
            forms[position] = "an"
    forms[0] = forms[0].capitalize()
    return Parse(
        tuple(forms),
        tuple(word.tag for word in words),
        tuple(word.fine_tag for word in words),
        tuple(_FEATURES.get(word.fine_tag, "_") for word in words),
        tuple(ROOT if head is None else index[id(head)] for _, head in walked),
        tuple(word.relation for word in words),
    )


def _with_s(stem: str) -> str:
    if stem.endswith(("s", "x", "sh", "ch")):
        return stem + "es"
    return stem[:-1] + "ies" if stem[-1] == "y" and stem[-2] not in "aeou" else stem + "s"


def _past(stem: str) -> str:
    if stem in lexicon.IRREGULAR_PASTS:
        return lexicon.IRREGULAR_PASTS[stem]
    if stem[-1] == "y" and stem[-2] not in "aeou":
        return stem[:-1] + "ied"
    return stem.removesuffix("e") + "ed"


def _verb(stem: str, relation: str, *, past: bool, plural: bool) -> _Word:
    if past:
        return _Word(_past(stem), "VERB", "VBD", relation)
    form, fine_tag = (stem, "VBP") if plural else (_with_s(stem), "VBZ")
    return _Word(form, "VERB", fine_tag, relation)


def _comma() -> _Word:
    return _Word(",", "PUNCT", ",", "punct")


@cache
def _zipf(length: int) -> list[float]:
    return list(accumulate(1 / (rank + 3) for rank in range(length)))


class _Writer:
    """`detail` is the chance of each optional phrase; it falls as phrases nest."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    def sentence(self) -> _Word:
        detail, past = self._rng.uniform(0.1, 0.6), self._chance(0.5)
        if self._chance(0.18):
            root = self._sequel(detail * 0.6, past)
        else:
            root = self._report(detail, past) if self._chance(0.1) else self._clause(detail, past)
            self._add_margins(root, detail, past)
        root.right.append(_Word(".", "PUNCT", ".", "punct"))
        return root

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _pick(self, options: Sequence[Item]) -> Item:
        return self._rng.choices(options, cum_weights=_zipf(len(options)))[0]

    def _adverb(self, options: Sequence[str]) -> _Word:
        return _Word(self._pick(options), "ADV", "RB", "advmod")

    def _noun(self, kind: str, relation: str, detail: float, past: bool) -> _Word:
        stem = self._pick(lexicon.NOUNS[kind])
        if self._chance(0.45):
            form = lexicon.IRREGULAR_PLURALS.get(stem) or _with_s(stem)
            noun = _Word(form, "NOUN", "NNS", relation, plural=True)
            opener = self._pick(["the", "the", "", "some", "those", "two", "their", "these"])
        else:
            noun = _Word(stem, "NOUN", "NN", relation)
            opener = self._pick(["the", "a", "the", "a", "that", "her", "his", "every"])
        if opener in ("their", "her", "his"):
            noun.left.append(_Word(opener, "PRON", "PRP$", "nmod:poss"))
        elif opener == "two":
            noun.left.append(_Word(opener, "NUM", "CD", "nummod"))
        elif opener:
            noun.left.append(_Word(opener, "DET", "DT", "det"))
        if self._chance(detail):
            noun.left.append(self._adjective(kind, "amod"))
        if self._chance(detail * 0.55):
            preposition, other = self._rng.choice(lexicon.ATTACHMENTS[kind])
            noun.right.append(self._phrase(preposition, other, "nmod", detail * 0.8, past))
        elif self._chance(detail * 0.45):
            noun.right.append(self._relative(kind, noun.plural, detail * 0.6, past))
        return noun

    def _adjective(self, kind: str, relation: str) -> _Word:
        adjective = _Word(self._pick(lexicon.ADJECTIVES[kind]), "ADJ", "JJ", relation)
        if self._chance(0.12):
            adjective.left.append(self._adverb(lexicon.DEGREES))
        return adjective

    def _phrase(self, word: str, kind: str, relation: str, detail: float, past: bool) -> _Word:
        noun = self._noun(kind, relation, detail, past)
        noun.left.insert(0, _Word(word, "ADP", "IN", "case"))
        return noun

    def _location(self, detail: float, past: bool) -> _Word:
        kind = self._pick(list(lexicon.PLACE_PREPOSITIONS))
        return self._phrase(self._pick(lexicon.PLACE_PREPOSITIONS[kind]), kind, "obl", detail, past)

    def _person(self, detail: float, past: bool) -> _Word:
        if self._chance(0.7):
            return self._noun("person", "nsubj", detail, past)
        form = self._pick(["she", "he", "they", "we", "I", "you"])
        return _Word(form, "PRON", "PRP", "nsubj", plural=form not in ("she", "he"))

    def _relative(self, kind: str, plural: bool, detail: float, past: bool) -> _Word:
        past = past or self._chance(0.4)  # so that not every verb gives away the main tense
        if kind == "person":
            subject = _Word("who", "PRON", "WP", "nsubj", plural=plural)
            return self._predicate(subject, kind, "acl:relcl", detail, past)
        subject = self._person(detail, past)
        stem = self._pick(lexicon.TRANSITIVE[kind])
        verb = _verb(stem, "acl:relcl", past=past, plural=subject.plural)
        verb.left = [_Word("that", "PRON", "WDT", "obj"), subject]
        return verb

    def _clause(self, detail: float, past: bool, relation: str = "root") -> _Word:
        if self._chance(0.7):
            return self._predicate(self._person(detail, past), "person", relation, detail, past)
        if self._chance(0.25):
            return self._description(detail, past, relation)
        kind = self._pick(list(lexicon.INTRANSITIVE)[1:])
        subject = self._noun(kind, "nsubj", detail, past)
        return self._predicate(subject, kind, relation, detail, past)

    def _description(self, detail: float, past: bool, relation: str) -> _Word:
        kind = self._rng.choice(list(lexicon.NOUNS))
        subject, adjective = (
            self._noun(kind, "nsubj", detail, past),
            self._adjective(kind, relation),
        )
        form = (("is", "are"), ("was", "were"))[past][subject.plural]
        fine_tag = "VBD" if past else "VBP" if subject.plural else "VBZ"
        adjective.left[:0] = [subject, _Word(form, "AUX", fine_tag, "cop")]
        return adjective

    def _predicate(
        self, subject: _Word, kind: str, relation: str, detail: float, past: bool
    ) -> _Word:
        verbs = {"person": lexicon.TRANSITIVE, "animal": lexicon.ANIMAL_TRANSITIVE}.get(kind)
        objects = []
        if verbs and self._chance(0.78 if kind == "person" else 0.45):
            object_kind = self._rng.choice(list(verbs))
            stem = self._pick(verbs[object_kind])
            objects.append(self._noun(object_kind, "obj", detail, past))
        else:
            stem = self._pick(lexicon.INTRANSITIVE[kind])
        verb = _verb(stem, relation, past=past, plural=subject.plural)
        if self._chance(0.08):
            helper = (
                ("did", "VBD") if past else ("do", "VBP") if subject.plural else ("does", "VBZ")
            )
            negation = [
                _Word(helper[0], "AUX", helper[1], "aux"),
                _Word("not", "PART", "RB", "advmod"),
            ]
            verb = _Word(stem, "VERB", "VB", relation, left=negation)
        elif self._chance(detail * 0.4):
            verb.left.append(self._adverb(lexicon.FREQUENCY))
        verb.left.insert(0, subject)
        verb.right += objects
        if self._chance(detail * 0.5):
            verb.right.append(self._adverb(lexicon.MANNER))
        if self._chance(detail if objects else 0.6):
            verb.right.append(self._location(detail * 0.7, past))
        return verb

    def _report(self, detail: float, past: bool) -> _Word:
        subject = self._person(detail, past)
        verb = _verb(self._pick(lexicon.REPORTING), "root", past=past, plural=subject.plural)
        content = self._clause(detail * 0.8, past or self._chance(0.5), "ccomp")
        content.left.insert(0, _Word("that", "SCONJ", "IN", "mark"))
        verb.left.append(subject)
        verb.right.append(content)
        return verb

    def _add_margins(self, root: _Word, detail: float, past: bool) -> None:
        """An opening adverb or place, or a subordinate clause at either end."""
        if self._chance(0.1):
            root.left.insert(0, self._adverb(lexicon.OPENERS))
        elif self._chance(0.08):
            place = self._location(detail * 0.6, past)
            place.right.append(_comma())
            root.left.insert(0, place)
        elif self._chance(detail * 0.7):
            clause = self._clause(detail * 0.6, past, "advcl")
            clause.left.insert(0, _Word(self._pick(lexicon.SUBORDINATORS), "SCONJ", "IN", "mark"))
            if self._chance(0.5):
                root.right.append(clause)
            else:
                clause.right.append(_comma())
                root.left.insert(0, clause)

    def _sequel(self, detail: float, past: bool) -> _Word:
        """Two clauses about one object, whose events make sense in one order only."""
        kind, earlier, coordinator, later = self._rng.choice(lexicon.SEQUELS)
        thing = self._noun(kind, "obj", detail, past)
        if kind != "person" and self._chance(0.5):
            again = _Word("them" if thing.plural else "it", "PRON", "PRP", "obj")
        else:
            again = _Word(thing.form, "NOUN", thing.fine_tag, "obj")
            again.left.append(_Word("the", "DET", "DT", "det"))
        clauses = []
        for stem, relation, target in ((earlier, "root", thing), (later, "conj", again)):
            subject = self._person(detail, past)
            verb = _verb(stem, relation, past=past, plural=subject.plural)
            verb.left, verb.right = [subject], [target]
            if self._chance(0.25):
                verb.right.append(self._location(detail, past))
            clauses.append(verb)
        first, second = clauses
        second.left.insert(0, _Word(coordinator, "CCONJ", "CC", "cc"))
        if self._chance(0.6):
            second.left.insert(0, _comma())
        first.right.append(second)
        return first
