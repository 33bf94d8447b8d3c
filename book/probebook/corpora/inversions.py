"""The papers' two reorderings, of words and of clauses, as pairs of `lib.corpora.inversions`."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from lib.support.scripts import is_comma, is_punctuation
from probebook.corpora.tasks import Example, as_examples, as_frame

Pair = tuple[Example, Example, Sequence[int]]
_FIXED_IN_PLACE = set(
    "early only same other own few many several more most such first second third last next".split()
)


def _pair_frame(pairs: Sequence[Pair]) -> pd.DataFrame:
    frame = as_frame([example for *sides, _ in pairs for example in sides])
    frame["side"] = ["original", "shifted"] * len(pairs)
    frame["order"] = [tuple(order) for *_, order in pairs for _ in range(2)]
    return frame.set_axis(frame.index // 2)


def swap_places(words: Sequence[str]) -> list[int]:
    """Each k at which words k and k + 1 can be exchanged with only the order to show for it."""
    places = []
    opens = True  # whether a capital here may merely mark the start of a sentence or quotation
    for k in range(len(words) - 1):
        first, second = words[k], words[k + 1]
        if is_punctuation(first):
            opens = opens or first not in (",", "-")
            continue
        betrayed = k == 0 or (opens and first[0].isupper() and first != "I")
        if not betrayed and not is_punctuation(second) and first.casefold() != second.casefold():
            places.append(k)
        opens = False
    return places


def swap_words(example: Example, at: int) -> Pair:
    """Exchange words `at` and `at + 1`."""
    order = list(range(len(example.words)))
    order[at : at + 2] = at + 1, at
    original = replace(example, label="O", targets=(at, at + 1))
    return original, replace(_reordered(original, order), label="I"), order


def shifted_pairs(rows: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """A new swap in each intact sentence: SentEval does not say which words it swapped."""
    rng = random.Random(seed)
    pairs = [
        swap_words(example, rng.choice(places))
        for example in as_examples(rows)
        if example.label == "O" and (places := swap_places(example.words))
    ]
    return _pair_frame(pairs)


def grammatical_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """Swaps that mostly leave English sound: two adjectives, or a verb and then an -ly adverb.

    Each intact sentence with `tags` gives its first, if it has one.
    """

    pairs = [
        swap_words(example, places[0])
        for example in as_examples(rows)
        if example.label == "O"
        and (places := [at for at in swap_places(example.words) if _harmless(example, at)])
    ]
    return _pair_frame(pairs)


def _harmless(example: Example, at: int) -> bool:
    before, first, second, after = [*example.text.lower().split(" "), ""][at - 1 : at + 3]
    if {first, second} & _FIXED_IN_PLACE or "-" in (before, after):
        return False
    if example.tags[at : at + 2] == ("ADJ", "ADJ"):
        suits_the_article = (first[0] in "aeiou") == (second[0] in "aeiou")
        return example.tags[at - 1] != "ADV" and (suits_the_article or before not in ("a", "an"))
    modifies_the_next = example.tags[at + 2 : at + 3] in [("ADJ",), ("ADV",), ("VERB",)]
    manner = example.tags[at : at + 2] == ("VERB", "ADV") and second.endswith("ly")
    return manner and not modifies_the_next


class Casing:
    """How words are written when they do not open a sentence, as learnt from a corpus."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self._counts = Counter(word for words in sentences for word in words[1:])

    def inside(self, word: str, tag: str | None) -> str:
        lower = word[0].lower() + word[1:]
        capital, small = self._counts[word], self._counts[lower]
        if word == "I" or word[1:] != word[1:].lower() or (tag == "PROPN" and capital >= small):
            return word
        return word if capital > small else lower


def exchange_clauses(example: Example, at: int, casing: Casing) -> tuple[Example, list[int]]:
    """Exchange the text on either side of the coordinator at `at`.

    A comma before the coordinator stays before it, the last word stays last, and the opening
    capital stays at the opening.

    Returns:
        The new sentence, and for each of its words the old index.
    """
    words = example.words
    joint, last = at - is_comma(words[at - 1]), len(words) - 1
    order = [*range(at + 1, last), *range(joint, at + 1), *range(joint), last]
    words[0] = casing.inside(words[0], example.tags[0] if example.tags else None)
    words[at + 1] = words[at + 1][0].upper() + words[at + 1][1:]
    recased = replace(example, text=" ".join(words), targets=(order.index(at),))
    return _reordered(recased, order), order


def restored_pairs(rows: pd.DataFrame, corpus: Iterable[str]) -> pd.DataFrame:
    """The original of each inverted sentence whose clauses can be told apart.

    Args:
        corpus: Sentences that show which words keep their capitals.
    """
    pairs: list[Pair] = []
    casing = Casing(map(str.split, corpus))
    for example in as_examples(rows):
        words = example.words
        places = example.targets or [i for i, word in enumerate(words) if word in ("and", "but")]
        if example.label != "I" or len(places) != 1 or not 1 < (at := places[0]) < len(words) - 2:
            continue
        if example.text.count(".") > 1 or words[-2] == "," or not is_punctuation(words[-1]):
            continue
        original, old_index = exchange_clauses(example, at, casing)
        order = tuple(old_index.index(index) for index in range(len(words)))
        pairs.append((replace(original, label="O"), replace(example, targets=(at,)), order))
    return _pair_frame(pairs)


def _reordered(example: Example, order: Sequence[int]) -> Example:
    words = example.words
    tags = tuple(example.tags[index] for index in order) if example.tags else ()
    return replace(example, text=" ".join(words[index] for index in order), tags=tags)
