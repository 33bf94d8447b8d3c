"""Data with a known answer: the label is planted in one token of one layer, or in one word."""

import random

import numpy as np
import pandas as pd
import torch

from probebook.corpora.builtin.lexicon import NOUNS

LAYERS, WIDTH, LAYER = 5, 16, 3


def planted_sentences(count, seed, classes=2):
    """Returns each sentence's (tokens, layers, width) states, the labels and the planted places."""
    generator = torch.Generator().manual_seed(seed)
    targets = torch.arange(count) % classes
    states, places = [], []
    for target in targets:
        length = int(torch.randint(4, 10, (), generator=generator))
        places.append(int(torch.randint(length, (), generator=generator)))
        states.append(torch.randn(length, LAYERS, WIDTH, generator=generator))
        states[-1][places[-1], LAYER, [0, 1 + target]] += 6.0  # a flag, and the label
    return states, targets, torch.tensor(places)


def cued(count=150, seed=0, cue="otter", labels=("no", "yes")):
    """Random nouns, with the cue in every other sentence. The index is not the usual one."""
    rng, rows = random.Random(seed), []
    for row in range(count):
        words = rng.choices(NOUNS["tool"][:12], k=rng.randint(4, 6))
        words[rng.randrange(4)] = cue if row % 2 else words[0]
        rows.append((" ".join(words), labels[row % 2]))
    return pd.DataFrame(rows, [f"r{n}" for n in range(count, 0, -1)], ["sentence", "label"])


def with_splits(table):
    return table.assign(split=np.resize(["train"] * 6 + ["dev"] * 2 + ["test"] * 2, len(table)))
