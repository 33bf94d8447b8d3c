"""Linear probes: L2 logistic or ridge regression on standardised vectors, solved to convergence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lib.fitting.lbfgs import minimise
from lib.fitting.training import EVALUATION_BATCH, check_vectors, moments, row_losses, row_weights

PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1)
_TOLERANCE = 1e-6  # of the gradient of the mean loss, as scikit-learn measures it
_ROWS = 1024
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
        penalties: Positive, and strongest first.
        refit: Learn from the validation rows too, once they have chosen the penalty.
    """
    check_vectors(vectors, validation_vectors)
    emphasis = row_weights(validation_targets, balanced=balanced)
    fits = []
    for layer in range(vectors.shape[1]):
        train, held = (_layer(split, layer) for split in (vectors, validation_vectors))
        best, least = None, torch.inf
        for probe in penalty_path(train, targets, penalties, classes=classes, balanced=balanced):
            loss = (row_losses(probe(held).permute(1, 2, 0), validation_targets) * emphasis).mean()
            if loss >= least:
                break
            best, least = probe, float(loss)
        if refit:
            both = torch.cat([train, held]), torch.cat([targets, validation_targets])
            chosen = [float((best or probe).penalty)]
            (best,) = penalty_path(*both, chosen, classes=classes, balanced=balanced)
        fits.append(vars(best or probe).values())
    return LinearProbes(*map(torch.cat, zip(*fits, strict=True)))


def _layer(vectors: Tensor, layer: int) -> Tensor:
    """(sentences, 1, width)."""
    return torch.cat([part[:, [layer]].double() for part in vectors.split(EVALUATION_BATCH)])


def penalty_path(
    vectors: Tensor,
    targets: Tensor,
    penalties: Sequence[float],
    *,
    classes: int | None,
    balanced: bool = False,
) -> Iterator[LinearProbes]:
    """One layer's probe at each penalty, from (sentences, 1, width) vectors."""
    shift, scale = (moment[0].double() for moment in moments(vectors))
    features = functional.pad(vectors[:, 0].double(), (0, 1), value=1.0)  # the last is the bias's
    features[:, :-1].sub_(shift).div_(scale)
    # `blank` is the probe before it learns, and `spread` shares out each fitted output.
    blank = features.new_zeros(features.shape[1], classes or 1)
    spread = torch.eye(classes or 1, dtype=torch.float64)
    if classes is None:
        fits = _ridge(features, targets.double()[:, None], penalties)
    elif targets.ndim == 2:
        always, varied = targets.all(dim=0), targets.any(dim=0) & ~targets.all(dim=0)
        blank[-1], spread = torch.where(always, -_NEVER, _NEVER) * ~varied, spread[varied]
        emphasis = torch.ones(len(targets))
        labels = targets[:, varied].split(1, dim=1)
        # A rare label and a common one curve too differently to share a solver.
        paths = [_logistic(features, g, emphasis, penalties) for g in labels]
        fits = (torch.cat(each, dim=1) for each in zip(*paths, strict=True))
    else:
        present, numbers = targets.unique(return_inverse=True)
        gold, spread = functional.one_hot(numbers), spread[present]
        blank[-1] = _NEVER * (1 - spread.sum(dim=0))
        if len(present) <= 2:  # one output, which is the difference between the two logits
            gold, spread = gold[:, 1:], (spread[1:] - spread[:1]) / 2
        emphasis = row_weights(targets, balanced=balanced)
        fits = _logistic(features, gold, emphasis, penalties)
    for penalty, fit in zip(penalties, fits, strict=True):
        whole = (blank + fit @ spread).T
        weight = whole[:, :-1] / scale
        parts = weight, whole[:, -1] - weight @ shift, weight.new_tensor(penalty)
        yield LinearProbes(*(part[None] for part in parts))


def _penalised(features: Tensor, penalty: float) -> Tensor:
    """(width + 1,): the penalty on each weight, and none on the bias."""
    return functional.pad(features.new_full([features.shape[1] - 1], penalty), (0, 1))


def _ridge(features: Tensor, gold: Tensor, penalties: Sequence[float]) -> Iterator[Tensor]:
    gram, overlap = features.T @ features, features.T @ gold
    return (torch.linalg.solve(gram + _penalised(features, p).diag(), overlap) for p in penalties)


def _logistic(
    features: Tensor, gold: Tensor, emphasis: Tensor, penalties: Sequence[float]
) -> Iterator[Tensor]:
    """The (width + 1, outputs) weights at each penalty, which start from those at the last.

    `gold` is (sentences, outputs), of 0 and 1. One output has a sigmoid, and more share a softmax.
    """
    gold, emphasis, exclusive = gold.double(), emphasis.double()[:, None], gold.shape[1] > 1

    def chances(logits: Tensor) -> Tensor:
        return logits.softmax(dim=1) if exclusive else logits.sigmoid()

    def objective(weights: Tensor) -> tuple[float, Tensor]:
        logits, pull = features @ weights, decay[:, None] * weights
        total = logits.logsumexp(1, keepdim=True) if exclusive else -functional.logsigmoid(-logits)
        loss = (emphasis * total).sum() - (emphasis * gold * logits).sum()
        errors = emphasis * (chances(logits) - gold)
        return float(loss + (pull * weights).sum() / 2), (errors.T @ features).T + pull

    def curvature(weights: Tensor) -> Tensor:
        chance = chances(features @ weights)
        doubt = (emphasis * chance * (1 - chance)).mean(dim=1, keepdim=True).sqrt()
        hessian = torch.zeros(len(weights), len(weights))
        for rows, share in zip(features.split(_ROWS), doubt.split(_ROWS), strict=True):
            part = (rows * share).float()
            hessian.addmm_(part.T, part)
        # The last term outweighs the rounding of single precision.
        return hessian.double() + (decay + 1e-4 * hessian.diag() + 1e-9).diag()

    weights = features.new_zeros(features.shape[1], gold.shape[1])
    for penalty in penalties:
        decay = _penalised(features, penalty)
        if weights.numel():
            weights = minimise(objective, curvature, weights, tolerance=_TOLERANCE * len(gold))
        yield weights
