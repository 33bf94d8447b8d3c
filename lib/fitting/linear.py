"""Linear probes: L2 logistic or ridge regression on standardised vectors, solved to convergence.

A layer's folds and penalties are solved side by side, so that they share each matrix product.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from lib.fitting.lbfgs import minimise
from lib.fitting.training import EVALUATION_BATCH, check_vectors, row_losses, row_weights
from lib.support.products import product

PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1)
_ROUGH, _EXACT = 3e-2, 2e-4  # tolerances: to compare the penalties, and for the one that is chosen
_LOGITS_AT_ONCE = 200_000
_NEVER = -1e4  # the logit of a class that the training rows lack


@dataclass(frozen=True, eq=False)
class LinearProbes:
    """One linear probe per layer, which takes raw vectors. It is called as `Probes` is.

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
        by_layer = (
            layer.double() @ weight.T
            for layer, weight in zip(vectors.unbind(1), self.weight, strict=True)
        )
        return torch.stack(list(by_layer), dim=1) + self.bias


def train_linear(
    vectors: Tensor,
    targets: Tensor,
    train: Tensor,
    validation: Tensor,
    *,
    classes: int | None,
    penalties: Sequence[float] = PENALTIES,
    balanced: bool = False,
    refit: bool = False,
) -> list[LinearProbes]:
    """For each fold and layer, the penalty that gets the most validation rows right.

    Ties go to the lower loss, which alone decides for a regression. The loss would not do for
    classes: on a weak signal it prefers weights so small that the bias decides every row.

    Args:
        vectors: (sentences, layers, width).
        targets: For each fold, as `row_losses` takes them.
        train, validation: (folds, sentences) masks.
        classes: How many there are; None for a regression.
        penalties: Positive, and strongest first.
        refit: Learn from the validation rows too, once they have chosen the penalty.
    """
    layers, _ = check_vectors(vectors, vectors[:0])
    tried, folds = torch.tensor(penalties, dtype=torch.float64), torch.arange(len(train))
    fits = []
    for layer in range(layers):
        parts = vectors.split(EVALUATION_BATCH)
        features = Features(torch.cat([part[:, layer].float() for part in parts]))
        solve = partial(penalty_path, features, targets, classes=classes, balanced=balanced)
        path = solve(train, tried[:, None].expand(-1, len(folds)), tolerance=_ROUGH)
        best = [
            _best(path[:, fold], features.values[rows], targets[fold, rows], balanced)
            for fold, rows in enumerate(validation)
        ]
        (weights,) = solve(
            train | validation if refit else train, tried[None, best], start=path[best, folds]
        )
        fits.append((*features.for_raw_vectors(weights), tried[best]))
    by_fold = (torch.stack(part, dim=1) for part in zip(*fits, strict=True))
    return [LinearProbes(*parts) for parts in zip(*by_fold, strict=True)]


def _best(path: Tensor, features: Tensor, targets: Tensor, balanced: bool) -> int:
    """The place of the best of some (penalties, outputs, width + 1) weights."""
    outputs = product(path.flatten(0, 1).float(), features.T).unflatten(0, path.shape[:2])
    emphasis = row_weights(targets, balanced=balanced)
    losses = row_losses(outputs, targets) @ emphasis
    if targets.is_floating_point():
        return int(losses.argmin())
    right = (
        ((outputs > 0) == targets.T).sum(dim=1)
        if targets.ndim == 2
        else outputs.max(dim=1).indices == targets
    )
    scores = right.double() @ emphasis.double()
    return int(losses.where(scores >= scores.max() - 1e-4, torch.inf).argmin())


class Features:
    """One layer's (sentences, width) vectors, which all the folds share.

    Attributes:
        values: (sentences, width + 1): standardised on all the rows, and then a 1 for the bias.
        axes, variances: Their principal axes, as columns, and their variance along each.
    """

    def __init__(self, vectors: Tensor) -> None:
        self._shift = vectors.mean(dim=0)
        self.values = functional.pad(vectors - self._shift, (0, 1), value=1.0)
        self._scale = self._usable(self.values[:, :-1].square().mean(dim=0).sqrt(), self._shift)
        self.values[:, :-1] /= self._scale
        self.columns = self.values.T.contiguous()
        variances, self.axes = torch.linalg.eigh(product(self.columns, self.values) / len(vectors))
        self.variances = variances.clamp(min=1e-6)

    @staticmethod
    def _usable(deviation: Tensor, mean: Tensor) -> Tensor:
        """A smaller one is the rounding of half precision, which scaling would make noise."""
        return deviation.where(deviation > 1e-3 * mean.abs() + 1e-7, 1.0)

    def penalised(self, rows: Tensor) -> Tensor:
        """(folds, width + 1) shares of the penalty, as if each fold had standardised its rows."""
        shares = (rows / rows.sum(dim=1, keepdim=True)).T
        mean, squares = (
            product(power, shares).T[:, :-1] for power in (self.columns, self.columns.square())
        )
        deviation = (squares - mean.square()).clamp(min=0).sqrt() * self._scale
        scale = self._usable(deviation, self._shift + mean * self._scale)
        return functional.pad((scale / self._scale).square(), (0, 1))  # and none on the bias

    def for_raw_vectors(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """From (..., width + 1), the weights and the bias in double precision."""
        weight = weights[..., :-1].double() / self._scale
        return weight, weights[..., -1] - weight @ self._shift.double()


def penalty_path(
    features: Features,
    targets: Tensor,
    rows: Tensor,
    penalties: Tensor,
    *,
    classes: int | None,
    balanced: bool = False,
    tolerance: float = _EXACT,
    start: Tensor | None = None,
) -> Tensor:
    """(penalties, folds, outputs, width + 1) weights, for (penalties, folds) penalties.

    Args:
        start: Weights that are near those for the first penalty.
    """
    decays = penalties[..., None].float() * features.penalised(rows)
    if classes is None:
        folds = zip(rows, targets, decays.unbind(1), strict=True)
        return torch.stack(
            [_ridge(features.values[r], t[r], decay) for r, t, decay in folds], dim=1
        )
    emphasis = torch.zeros(rows.shape)
    for fold, learnt in enumerate(rows):
        emphasis[fold, learnt] = row_weights(targets[fold, learnt], balanced=balanced)
    several = targets.ndim == 3  # then each label has its own sigmoid
    gold = (targets if several else functional.one_hot(targets.long(), classes)).mT.float()
    if is_binary := classes == 2 and not several:  # one output: the difference of the two logits
        gold, start = gold[:, 1:], None if start is None else start.diff(dim=1)
    exclusive = not several and not is_binary
    weights = _logistic(
        features, gold.contiguous(), emphasis[:, None], decays, start, exclusive, tolerance
    )
    return torch.cat([-weights, weights], dim=2) / 2 if is_binary else weights


def _ridge(features: Tensor, gold: Tensor, decays: Tensor) -> Tensor:
    features = features.double()
    gram, overlap = features.T @ features, features.T @ gold.double()
    return torch.stack([torch.linalg.solve(gram + decay.diag(), overlap)[None] for decay in decays])


def _logistic(
    features: Features,
    gold: Tensor,
    emphasis: Tensor,
    decays: Tensor,
    start: Tensor | None,
    exclusive: bool,
    tolerance: float,
) -> Tensor:
    """As many penalties at a time as the cache holds, each lot starting from the one before.

    Args:
        gold: (folds, outputs, sentences), of 0 and 1.
        emphasis: (folds, 1, sentences), which is 0 where a fold does not learn.
        decays: (penalties, folds, width + 1).
        exclusive: The outputs share a softmax. Otherwise each has a sigmoid.
    """
    # The fit moves away from the probe that knows only how common each class is.
    shares = (gold * emphasis).sum(dim=2, keepdim=True) / emphasis.sum(dim=2, keepdim=True)
    prior = (shares.log() if exclusive else shares.logit()).clamp(_NEVER, -_NEVER)
    axes, off_bias = features.axes, 1 - features.axes[-1].square()

    def objective(decay: Tensor, weights: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        logits = product(weights, features.columns).add_(prior)
        chances = logits.softmax(dim=2) if exclusive else logits.sigmoid_()
        weighed = chances * emphasis
        doubt = (weighed * (1 - chances)).sum(dim=3, keepdim=True)
        gradients = product(weighed.sub_(weighed_gold), features.values).addcmul_(decay, weights)
        # The Hessian along the principal axes, if all the rows were equally in doubt.
        curvature = doubt * features.variances + decay.mean(dim=3, keepdim=True) * off_bias + 1e-2

        def inverse(slopes: Tensor) -> Tensor:
            step = product(product(slopes, axes).div_(curvature), axes.T)
            # Adding the same to every class changes no probability, and only costs penalty.
            return step - step.mean(dim=2, keepdim=True) if exclusive else step

        return gradients, inverse

    weighed_gold, blank = gold * emphasis, functional.pad(prior, (len(axes) - 1, 0))
    moved = 0 * blank if start is None else start - blank
    fits = [moved.where(moved.abs() < -_NEVER / 2, 0)[None]]  # a refit may meet a class anew
    for lot in decays[:, :, None].split(max(1, _LOGITS_AT_ONCE // gold.numel())):
        points = fits[-1][-1].repeat(len(lot), 1, 1, 1)
        fits.append(minimise(partial(objective, lot), points, tolerance=tolerance))
    return torch.cat(fits[1:]) + blank
