"""Sentences in two orders, and comparing what a model makes of the same token in each."""

import random
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from lib.corpora.tasks import Example
from lib.errors import InputError
from lib.models.tokens import SPECIAL, Tokens

UNMATCHED = -1


@dataclass(frozen=True)
class Pair:
    """One sentence in both orders. The targets of each are the swapped words or the coordinator.

    Attributes:
        order: For each word of `inverted`, its index in `original`.
    """

    original: Example
    inverted: Example
    order: tuple[int, ...]


def is_punctuation(word: str) -> bool:
    return all(unicodedata.category(character)[0] in "PSC" for character in word)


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
    return Pair(original, replace(_reordered(original, order), label="I"), tuple(order))


def example_swap(sentence: str, words: str) -> Pair:
    """The pair for a reader's own sentence, in which the two neighbouring `words` are exchanged."""
    split, wanted = str(sentence).split(), str(words).split()
    places = [k for k in range(len(split) - 1) if split[k : k + 2] == wanted]
    if not places:
        raise InputError(
            f"The words {words!r} are not two neighbours in {sentence!r}. "
            "Set the parameter swapped_words to two that are, with a space between them."
        )
    return swap_words(Example(" ".join(split), "O"), places[0])


def shifted_pairs(examples: Iterable[Example], *, seed: int = 0) -> list[Pair]:
    """A new swap in each intact sentence: SentEval does not say which words it swapped."""
    rng = random.Random(seed)
    return [
        swap_words(example, rng.choice(places))
        for example in examples
        if example.label == "O" and (places := swap_places(example.words))
    ]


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
    joint, last = at - (words[at - 1] == ","), len(words) - 1
    order = [*range(at + 1, last), *range(joint, at + 1), *range(joint), last]
    words[0] = casing.inside(words[0], example.tags[0] if example.tags else None)
    words[at + 1] = words[at + 1][0].upper() + words[at + 1][1:]
    recased = replace(example, text=" ".join(words), targets=(order.index(at),))
    return _reordered(recased, order), order


def restored_pairs(examples: Iterable[Example], casing: Casing) -> list[Pair]:
    """The original of each inverted sentence whose clauses can be told apart."""
    pairs = []
    for example in examples:
        words = example.words
        found = example.targets or [i for i, word in enumerate(words) if word in ("and", "but")]
        if example.label != "I" or len(found) != 1 or not 1 < (at := found[0]) < len(words) - 2:
            continue
        if example.text.count(".") > 1 or words[-2] == "," or not is_punctuation(words[-1]):
            continue
        original, old_index = exchange_clauses(example, at, casing)
        order = tuple(old_index.index(index) for index in range(len(words)))
        pairs.append(Pair(replace(original, label="O"), replace(example, targets=(at,)), order))
    return pairs


def _reordered(example: Example, order: Sequence[int]) -> Example:
    words = example.words
    tags = tuple(example.tags[index] for index in order) if example.tags else ()
    return replace(example, text=" ".join(words[index] for index in order), tags=tags)


def realign(original: Tokens, inverted: Tokens, order: Sequence[int]) -> Tensor:
    """(tokens,): where each token of the original sits in the inverted sentence.

    A word that becomes other tokens in its new place, as the first word can with cased or
    byte-level tokenizers, has no counterpart: its tokens are UNMATCHED.
    """
    before = _positions(original.words)
    after = _positions([SPECIAL if word == SPECIAL else order[word] for word in inverted.words])
    moved_to = torch.full((len(original),), UNMATCHED)
    for word, positions in before.items():
        if [inverted.ids[at] for at in after.get(word, [])] == [
            original.ids[at] for at in positions
        ]:
            moved_to[positions] = torch.tensor(after[word])
    return moved_to


def _positions(words: Sequence[int]) -> dict[int, list[int]]:
    positions: dict[int, list[int]] = {}
    for position, word in enumerate(words):
        positions.setdefault(word, []).append(position)
    return positions


def reorder_map(inverted_map: Tensor, moved_to: Tensor) -> Tensor:
    """A (layers, tokens, tokens) map of the inverted sentence in the original's token order.

    Rows and columns of unmatched tokens are NaN.
    """
    unmatched = moved_to == UNMATCHED
    reordered = inverted_map[:, moved_to][:, :, moved_to]
    return reordered.masked_fill(unmatched | unmatched[:, None], torch.nan)


def centre_map(change: Tensor, start: int, offsets: range) -> Tensor:
    """The window of a (layers, tokens, tokens) map around token `start`; zero past its edges."""
    margin = len(offsets)
    padded = torch.nn.functional.pad(change, (margin,) * 4)
    window = slice(margin + start + offsets.start, margin + start + offsets.stop)
    return padded[:, window, window]


def centred_changes(maps: Iterable[Mapping[str, Any]], offsets: range) -> Tensor:
    """(pairs, layers, offsets, offsets) sizes of the change in attention norms around each swap.

    Args:
        maps: From the job `attention_norms`. A pair with an unmatched token is left out.
    """
    changes = ((abs(pair["reordered"] - pair["original"]), pair["swapped"]) for pair in maps)
    centred = [
        centre_map(change, swapped[0], offsets).clone()  # a view would keep all its padding
        for change, swapped in changes
        if swapped and not change.isnan().any()
    ]
    return torch.stack(centred) if centred else torch.empty(0, 0, len(offsets), len(offsets))
