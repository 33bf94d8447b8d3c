"""Dealing balanced splits.

A round holds one example of each class. Splits are made of whole rounds, so each split is
balanced, and so is any beginning of one.
"""

import math
import random
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from probebook.corpora.tasks import Example, Sizes

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Round = tuple[Example, ...]
Splits = list[list[Round]]  # train, validation, test

LEAST_SENTENCES = 200
LEAST_PER_CLASS = 10
SENTENCES_A_WORD = 30  # in the training split of WC
SENTEVAL_SIZES = (100_000, 10_000, 10_000)
_TEST_FAVOUR = 3  # a firm test split stays whole until the others are down to a third


@dataclass(frozen=True)
class Request:
    """What a builder is asked for."""

    sizes: Sizes
    rng: random.Random
    target_cap: bool

    @property
    def sentences(self) -> list[int]:
        """How many sentences are wanted for train, validation and test."""
        return [size or full for size, full in zip(self.sizes.splits, SENTEVAL_SIZES, strict=True)]

    def scales(self, scale: float) -> tuple[float, float, float]:
        """How far each split shrinks when the training split does by `scale`."""
        return scale, scale, min(1.0, scale * _TEST_FAVOUR) if self.sizes.firm_test else scale

    def rounds(self, classes: int, scale: float = 1.0) -> list[int]:
        sizes = zip(self.sentences, self.scales(scale), strict=True)
        return [math.ceil(size * share / classes) for size, share in sizes]


def shuffled(items: Iterable[Item], rng: random.Random) -> list[Item]:
    result = list(items)
    rng.shuffle(result)
    return result


def group(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def make_rounds(examples: Iterable[Example], classes: Sequence[str]) -> list[Round]:
    """As many rounds as the rarest class allows."""
    by_label = group(examples, lambda example: example.label)
    return list(zip(*(by_label.get(label, []) for label in classes), strict=False))


def deal(rounds: Sequence[Round], request: Request) -> Splits:
    """Share the rounds among the splits, which shrink if there are too few."""
    if not rounds:
        return [[], [], []]
    train, validation, test = request.rounds(len(rounds[0]))
    if (scale := len(rounds) / (train + validation + test)) < 1:
        if request.sizes.firm_test:
            rest = train + validation
            scale = max((len(rounds) - test) / rest, len(rounds) / (rest + _TEST_FAVOUR * test))
        validation = max(1, round(validation * scale))
        test = max(1, round(test * request.scales(scale)[2]))
    # Test comes first, so that asking for more training sentences leaves it as it is.
    held_out = test + validation
    return [list(rounds[held_out:][:train]), list(rounds[test:held_out]), list(rounds[:test])]


def trim(splits: Splits, wanted: Sequence[int]) -> Splits:
    """Cut splits that were filled apart to the wanted rounds, or to the same proportions."""
    scale = min(1.0, *(len(split) / size for split, size in zip(splits, wanted, strict=True)))
    return [split[: math.ceil(size * scale)] for split, size in zip(splits, wanted, strict=True)]


def shrinking_scales() -> list[float]:
    """From the full size down to a thousandth of it."""
    return [0.92**step for step in range(84)]


def word_classes(train_size: int) -> int:
    """How many words WC tells apart."""
    return max(10, min(1000, train_size // SENTENCES_A_WORD))


def too_small(sentences: int, per_class: int, least: int = LEAST_SENTENCES) -> str | None:
    """Why a task cannot be trained on, if it cannot."""
    if sentences < least:
        return f"it has {sentences} usable sentences, and needs {least}"
    if per_class < LEAST_PER_CLASS:
        return f"its rarest class has {per_class} training sentences, and needs {LEAST_PER_CLASS}"
    return None


def shortfall(splits: Splits, request: Request) -> str | None:
    """`too_small` for dealt splits. A request for few sentences is not a shortage."""
    sentences = sum(len(examples) for split in splits for examples in split)
    return too_small(sentences, len(splits[0]), min(LEAST_SENTENCES, sum(request.sentences)))
