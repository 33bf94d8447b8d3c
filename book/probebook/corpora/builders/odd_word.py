"""SOMO: one noun or verb replaced by another that fits its neighbours as well."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

from lib.support.scripts import is_word
from probebook.corpora.builders.sampling import Request, Splits, shuffled, trim
from probebook.corpora.parses import Corpus, Parse

_FLOORS = (40, 5)  # SentEval's, then ours for a corpus that it leaves short
_CEILING = 400

Kind = tuple[str, str]


def odd_man_out(corpus: Corpus, request: Request) -> Splits:
    wanted = request.rounds(2)
    for floor in _FLOORS:
        splits = _build(corpus, request, _Substitutes(corpus, floor))
        if [len(split) for split in splits] == wanted:
            break
    return trim(splits, wanted)


def _build(corpus: Corpus, request: Request, substitutes: "_Substitutes") -> Splits:
    rng, wanted = request.rng, request.rounds(2)
    splits: Splits = [[], [], []]
    home: dict[str, int] = {}  # the one split in which a word may be the replacement
    made = set()
    intact = None
    for parse in shuffled(corpus.parses, rng):
        if not (choices := substitutes.choices(parse)):
            continue
        if intact is None:  # intact sentences too are ones that could have been changed
            intact = parse.example("O")
            continue
        index, words = rng.choice(choices)
        word = rng.choice(words)
        emptiest = min(range(3), key=lambda split: len(splits[split]) / wanted[split])
        split = home.setdefault(word.casefold(), emptiest)
        text = " ".join([*parse.words[:index], word, *parse.words[index + 1 :]])
        if (
            len(splits[split]) < wanted[split]
            and text not in corpus
            and text.casefold() not in made
        ):
            made.add(text.casefold())
            splits[split].append((intact, replace(parse.example("C", index), text=text)))
            intact = None
        if [len(rounds) for rounds in splits] == wanted:
            break
    return splits


def _kind(parse: Parse, index: int) -> Kind:
    fine = parse.fine_tags[index]
    return parse.tags[index], parse.features[index] if fine == "_" else fine


class _Substitutes:
    """Finds words of the same tag whose bigrams are within a factor of two of the original's."""

    def __init__(self, corpus: Corpus, floor: int) -> None:
        counts = corpus.word_counts
        self._bigrams = Counter(pair for parse in corpus.parses for pair in pairwise(parse.words))
        kinds: dict[str, Counter[Kind]] = defaultdict(Counter)
        for parse in corpus.parses:
            for index, word in enumerate(parse.words):
                if floor <= counts[word.lower()] <= _CEILING and is_word(word):
                    kinds[word][_kind(parse, index)] += 1
        # A replacement is read with its usual tag, whatever it once had elsewhere.
        usual = {word: tally.most_common(1)[0][0] for word, tally in kinds.items()}
        self._usual = {word: kind for word, kind in usual.items() if kind[0] in ("NOUN", "VERB")}
        self._after: dict[tuple[str, Kind], list[str]] = defaultdict(list)
        for left, word in self._bigrams:
            if word in self._usual:
                self._after[left, self._usual[word]].append(word)

    def choices(self, parse: Parse) -> list[tuple[int, list[str]]]:
        """Each replaceable word's index, with the words that could replace it."""
        replaceable = []
        for index in range(1, len(parse) - 1):
            left, old, right = parse.words[index - 1 : index + 2]
            if self._usual.get(old) != (kind := _kind(parse, index)):
                continue
            before, after = self._bigrams[left, old], self._bigrams[old, right]
            words = [
                new
                for new in self._after[left, kind]
                if after <= 2 * self._bigrams.get((new, right), 0) <= 4 * after
                and before <= 2 * self._bigrams[left, new] <= 4 * before
                and new.casefold() != old.casefold()
                and new[0].isupper() == old[0].isupper()
            ]
            if words:
                replaceable.append((index, words))
        return replaceable
