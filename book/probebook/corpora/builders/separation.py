"""Splitting labelled sentences so that, as in SentEval, no target word is in two splits."""

import random
from collections import Counter
from collections.abc import Sequence

from probebook.corpora.annotation import bond
from probebook.corpora.builders.sampling import group, shuffled
from probebook.corpora.task import Task
from probebook.corpora.tasks import Example

_HELD_OUT = {"test": 1 / 4, "validation": 1 / 12}


def separate(task: str, examples: Sequence[Example]) -> Task:
    """In a seeded order, each group goes to the first held-out split with room, or to training."""
    counts = Counter(example.label for example in examples)
    room = {
        split: Counter({label: round(share * count) for label, count in counts.items()})
        for split, share in _HELD_OUT.items()
    }
    splits: dict[str, list[Example]] = {"train": [], "validation": [], "test": []}
    for together in shuffled(
        group(examples, lambda e: bond(task, e)).values(), random.Random(task)
    ):
        needs = Counter(example.label for example in together)
        split = next((split for split in room if needs <= room[split]), "train")
        splits[split] += together
        room.get(split, Counter()).subtract(needs)
    train, validation, test = map(tuple, splits.values())
    return Task.of(task, train, validation, test, built=False)
