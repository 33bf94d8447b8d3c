"""Frames like those of `Study`, made to hold or to fail."""

import numpy as np
import pandas as pd

from lib.analyses.experiment import tidy
from probebook.claims.checks import outcome

LAYERS = np.arange(1, 13)
WORDS = {
    "[CLS]": ("", "opening"),
    **{word: (word, "word") for word in ("the", "a", "and", "but", "of", "in", "to", ".")},
    "##s": ("s", "suffix"),
    "##ed": ("ed", "suffix"),
    "[SEP]": ("", "closing"),
}


def outcomes(statistic, *results):
    return [outcome(statistic(result)) for result in results]


def correct(accuracy, sentences=1000):
    """Exactly these accuracies for layers 1 to 12, in three seeds."""
    right = np.arange(sentences)[:, None] < sentences * np.r_[0.5, np.broadcast_to(accuracy, 12)]
    return tidy(pd.DataFrame({"row": range(sentences)}), range(3), 0, correct=[right] * 3)


def peaking_at(layer):
    return correct(0.9 - 0.03 * abs(LAYERS - layer))


def scores(*high, targets=(), by=1.0, plus=(), seed=0):
    """60 sentences of the same tokens, of which those in `high` score `by` more.

    The same values serve as `saliency`, `distance` and `weight`. Those in `plus` score 0.5 more.
    """
    rows = [
        (row, at, token, text, at - 1, role, token in targets)
        for row in range(60)
        for at, (token, (text, role)) in enumerate(WORDS.items())
    ]
    tokens = pd.DataFrame(rows, columns="row position token text word role target".split())
    values = 0.1 + 0.01 * np.random.default_rng(seed).normal(size=(3, len(rows), 12))
    for lifted, size in [(high, by), (plus, 0.5)]:
        values += tokens[["token"]].isin(lifted).to_numpy() * np.broadcast_to(size, 12)
    return tidy(tokens, range(3), 1, saliency=values, distance=values, weight=values)
