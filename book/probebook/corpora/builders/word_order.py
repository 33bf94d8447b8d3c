"""BShift and CoordInv. Both classes come from one pool, so only the order differs."""

from collections.abc import Iterator
from dataclasses import replace

from lib.support.scripts import is_comma, is_full_stop, is_punctuation
from probebook.corpora.builders.inflection import SUBJECTS
from probebook.corpora.builders.sampling import Request, Round, Splits, deal, group, shuffled
from probebook.corpora.inversions import Casing, exchange_clauses, swap_places, swap_words
from probebook.corpora.parses import Corpus, Parse
from probebook.corpora.tasks import Example

_DOUBLE_QUOTES = ('"', "“", "”", "„", "«", "»", "「", "」", "『", "』", "``", "''")


def bigram_shift(corpus: Corpus, request: Request) -> Splits:
    wanted = 2 * sum(request.rounds(2))
    versions: list[tuple[Example, Example]] = []
    made = set()
    for parse in shuffled(corpus.parses, request.rng):
        original = parse.example("O")
        places = swap_places(parse.words)
        if not places or any(quote in original.text for quote in _DOUBLE_QUOTES):
            continue
        _, shifted, _ = swap_words(original, request.rng.choice(places))
        if shifted.text not in corpus and shifted.text.casefold() not in made:
            made.add(shifted.text.casefold())
            versions.append((original, shifted))
        if len(versions) == wanted:
            break
    pairs = zip(versions[::2], versions[1::2], strict=False)
    return deal([(first[0], second[1]) for first, second in pairs], request)


def coordination_inversion(corpus: Corpus, request: Request) -> Splits:
    """A round's sentences agree in coordinator, in which clause is longer, and nearly in length."""
    versions = list(_both_orders(corpus, request))
    pools = group(versions, lambda pair: _shape(pair[0]))
    rounds: list[Round] = []
    for (coordinator, longer), pool in pools.items():
        if longer == "second":
            continue
        # Inverting a second-longer sentence gives a first-longer one, and the other way round.
        sides = (pool, pools.get((coordinator, "second"), []))
        sides = (pool[::2], pool[1::2]) if longer == "neither" else sides
        count = min(map(len, sides))
        by_length = (sorted(side[:count], key=lambda pair: len(pair[0].words)) for side in sides)
        for pair in zip(*by_length, strict=True):
            kept, inverted = shuffled(pair, request.rng)
            rounds.append((kept[0], inverted[1]))
    return deal(shuffled(rounds, request.rng), request)


def _both_orders(corpus: Corpus, request: Request) -> Iterator[tuple[Example, Example]]:
    casing = Casing(parse.words for parse in corpus.parses)
    for parse in shuffled(corpus.parses, request.rng):
        if (at := _coordinator(parse)) is None:
            continue
        original = parse.example("O", at)
        inverted = replace(exchange_clauses(original, at, casing)[0], label="I")
        # If inverting twice does not restore the capitals, they could betray the class.
        restored = exchange_clauses(inverted, inverted.targets[0], casing)[0]
        if restored.text == original.text and inverted.text not in corpus:
            yield original, inverted


def _coordinator(parse: Parse) -> int | None:
    """Where the only conjunction is, if it joins two whole clauses before a full stop."""
    conjunctions = [index for index in range(len(parse)) if parse.tags[index] == "CCONJ"]
    conjuncts = parse.dependents(parse.root, "conj")
    if len(conjunctions) != 1 or len(conjuncts) != 1 or not is_full_stop(parse.words[-1]):
        return None
    at, second = conjunctions[0], conjuncts[0]
    if not parse.root < at < second < len(parse) - 1 or parse.words[at] != parse.words[at].lower():
        return None
    if not all(parse.dependents(head, *SUBJECTS, "expl") for head in (parse.root, second)):
        return None
    first_clause = range(at - is_comma(parse.words[at - 1]))
    second_clause = range(at + 1, len(parse) - 1)
    for clause in (first_clause, second_clause):
        words = [parse.words[index] for index in clause]
        if not words or not words[0][0].isalpha() or is_punctuation(words[-1]):
            return None
        if any(is_punctuation(word) and word != "-" and not is_comma(word) for word in words):
            return None
        if any((second in parse.path_to_root(i)) != (clause is second_clause) for i in clause):
            return None
    return at


def _shape(example: Example) -> tuple[str, str]:
    words, at = example.words, example.targets[0]
    first, second = at - is_comma(words[at - 1]), len(words) - at - 2
    return words[at], "first" if first > second else "second" if second > first else "neither"
