"""The difference of the class means as a probe (Marks and Tegmark 2023)."""

import torch
from torch import Tensor
from torch.nn import functional

from lib.fitting.linear import LinearProbes
from lib.fitting.training import EVALUATION_BATCH, check_vectors

_NEVER = -1e30  # the logit of a class that the training rows lack


def train_means(
    vectors: Tensor, targets: Tensor, rows: Tensor, *, classes: int
) -> list[LinearProbes]:
    """For each fold and layer, the probe that chooses the class with the nearest mean.

    Its weights are the centred means over `penalty`, which is the variance within a class along
    them. That makes its logits those of a linear discriminant, and changes no decision.

    Args:
        vectors: (sentences, layers, width).
        targets: (folds, sentences) class numbers.
        rows: (folds, sentences) masks of those to learn from.
    """
    layers, _ = check_vectors(vectors, vectors[:0])
    by_fold: list[list[tuple[Tensor, Tensor, Tensor]]] = [[] for _ in rows]
    for layer in range(layers):
        values = torch.cat([part[:, layer].double() for part in vectors.split(EVALUATION_BATCH)])
        for fits, gold, learnt in zip(by_fold, targets, rows, strict=True):
            fits.append(_nearest_mean(values[learnt], gold[learnt].long(), classes))
    return [LinearProbes(*map(torch.stack, zip(*fits, strict=True))) for fits in by_fold]


def _nearest_mean(vectors: Tensor, targets: Tensor, classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """(classes, width) weights, (classes,) biases and the variance, from (sentences, width)."""
    members = functional.one_hot(targets, classes).T.double()
    counts = members.sum(dim=1)
    present = counts > 0
    means = members @ vectors / counts.clamp(min=1)[:, None]
    middle = means[present].mean(dim=0)
    centred = (means - middle) * present[:, None]
    squares = ((vectors - means[targets]) @ centred.T).square().sum()
    variance = squares / (len(vectors) - present.sum()) / centred.square().sum()
    variance = variance.where(variance > 0, 1.0)  # as where every row has the same vector
    bias = -(centred * (means + middle)).sum(dim=1) / 2
    return centred / variance, (bias / variance).where(present, _NEVER), variance
