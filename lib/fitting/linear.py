"""Linear probes: L2 logistic or ridge regression on standardised vectors, solved to convergence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lib.fitting.training import EVALUATION_BATCH, moments, row_losses, row_weights

PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1)
_NEVER = -1e4  # the logit of a class that the training rows lack


@dataclass(frozen=True, eq=False)
class LinearProbes:
    """One per layer, which takes raw vectors. It is called as `Probes` is.

    Attributes:
        weight: (layers, outputs, width); one output means a regression.
        bias: (layers, outputs).
        penalty: (layers,). The fit minimises the summed log loss plus half of this times the
            squared weights, or the summed squared error plus all of it.
    """

    weight: Tensor
    bias: Tensor
    penalty: Tensor

    @property
    def regression(self) -> bool:
        return self.bias.shape[1] == 1

    def __call__(self, vectors: Tensor) -> Tensor:
        """(sentences, layers, width) to (sentences, layers, outputs)."""
        return torch.einsum("sld,lod->slo", vectors.double(), self.weight) + self.bias


def train_linear(
    vectors: Tensor,
    targets: Tensor,
    validation_vectors: Tensor,
    validation_targets: Tensor,
    *,
    classes: int | None,
    penalties: Sequence[float] = PENALTIES,
    balanced: bool = False,
    refit: bool = False,
) -> LinearProbes:
    """Each layer weakens its penalty for as long as its validation loss falls.

    Args:
        vectors: (sentences, layers, width).
        targets: As `row_losses` takes them. With several labels a row, each has its own fit.
        classes: How many there are; None for a regression.
        penalties: Strongest first.
        refit: Learn from the validation rows too, once they have chosen the penalty.
    """
    emphasis = row_weights(validation_targets, balanced=balanced)
    fits = []
    for layer in range(vectors.shape[1]):
        train, held = (_layer(own, layer) for own in (vectors, validation_vectors))
        best, least = None, np.inf
        for penalty in penalties:
            probe = _solve(train, targets, penalty, classes, balanced)
            loss = (row_losses(probe(held).permute(1, 2, 0), validation_targets) * emphasis).mean()
            if loss >= least:
                break
            best, least = probe, float(loss)
        if refit:
            both = torch.cat([train, held]), torch.cat([targets, validation_targets])
            best = _solve(*both, float((best or probe).penalty), classes, balanced)
        fits.append(vars(best or probe).values())
    return LinearProbes(*map(torch.cat, zip(*fits, strict=True)))


def _layer(vectors: Tensor, layer: int) -> Tensor:
    """(sentences, 1, width)."""
    return torch.cat([part[:, [layer]].double() for part in vectors.split(EVALUATION_BATCH)])


def _solve(
    vectors: Tensor, targets: Tensor, penalty: float, classes: int | None, balanced: bool
) -> LinearProbes:
    from sklearn.linear_model import LogisticRegression, Ridge

    shift, scale = (moment[0].double().numpy() for moment in moments(vectors))
    features, gold = (vectors[:, 0].numpy() - shift) / scale, targets.numpy()
    weight, bias = np.zeros((classes or 1, len(shift))), np.full(classes or 1, _NEVER)
    if classes is None:
        ridge = Ridge(penalty).fit(features, gold)
        weight[0], bias[0] = ridge.coef_, ridge.intercept_
    elif gold.ndim == 2:
        bias[gold.all(axis=0)] = -_NEVER
        for label in np.flatnonzero(gold.any(axis=0) & ~gold.all(axis=0)):
            fit = LogisticRegression(C=1 / penalty, tol=1e-6, max_iter=10_000)
            fit.fit(features, gold[:, label])
            weight[label], bias[label] = fit.coef_[0], fit.intercept_[0]
    elif len(present := np.unique(gold)) == 1:
        bias[present] = 0
    else:
        weighing = "balanced" if balanced else None
        fit = LogisticRegression(C=1 / penalty, class_weight=weighing, tol=1e-6, max_iter=10_000)
        fit.fit(features, gold)
        # Two classes get one row of weights, which is the difference between their logits.
        halves = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(len(present))
        weight[present], bias[present] = halves[:, None] * fit.coef_, halves * fit.intercept_
    weight /= scale
    parts = (weight, bias - weight @ shift, np.array(float(penalty)))
    return LinearProbes(*(torch.from_numpy(part)[None] for part in parts))
