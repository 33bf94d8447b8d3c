"""L-BFGS for many smooth convex problems side by side, from a good guess at their curvature."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

_MEMORY = 6  # past steps that correct the guess
_MOST_STEPS, _MOST_RETREATS = 2000, 30
_ROUNDING = 1e-5  # where the optimum is zero, as on constant vectors, shorter steps are only noise

# From points: their gradients, and a function that applies about the inverse of their Hessians.
Objective = Callable[[Tensor], tuple[Tensor, Callable[[Tensor], Tensor]]]


def minimise(objective: Objective, points: Tensor, *, tolerance: float) -> Tensor:
    """The points from which the next step is under `tolerance` of their length.

    Args:
        points: (..., rows, columns): a matrix for each problem.
    """
    gradients, inverse = objective(points)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    calm = torch.zeros(*points.shape[:-2], 1, 1)
    scale = torch.ones_like(calm)  # by which the last step showed the guess to be off
    for _ in range(_MOST_STEPS):
        moves = -_newton_step(gradients, inverse, scale, history)
        is_small = _dot(moves, moves) <= tolerance**2 * _dot(points, points) + _ROUNDING**2
        calm = (calm + 1) * is_small
        if calm.min() >= 2:  # one step may be short by luck
            return points + moves
        for _ in range(_MOST_RETREATS):
            new_gradients, inverse = objective(points + moves)
            # In single precision, slopes still tell an overshoot where losses no longer do.
            before, after = _dot(moves, gradients), _dot(moves, new_gradients)
            too_far = (after > -0.9 * before) & ~is_small
            if not too_far.any():
                break
            moves = moves * torch.where(too_far, (before / (before - after)).clamp(0.1, 0.5), 1)
        changes = new_gradients - gradients
        agreement = _dot(moves, changes)
        is_sound = agreement > 1e-20
        scale = torch.where(is_sound, agreement / _dot(changes, inverse(changes)), scale)
        history = [*history, (moves, changes, torch.where(is_sound, 1 / agreement, 0))][-_MEMORY:]
        points, gradients = points + moves, new_gradients
    warnings.warn(
        "A linear probe stopped short of its best fit, so it may score too low.", stacklevel=2
    )
    return points


def _newton_step(
    gradients: Tensor,
    inverse: Callable[[Tensor], Tensor],
    scale: Tensor,
    history: list[tuple[Tensor, Tensor, Tensor]],
) -> Tensor:
    """The inverse curvature times the gradient, corrected by each past move and its effect."""
    if not history:
        return scale * inverse(gradients)
    *earlier, (moves, changes, weight) = history
    share = weight * _dot(moves, gradients)
    step = _newton_step(gradients.addcmul(share, changes, value=-1), inverse, scale, earlier)
    return step.addcmul_(share - weight * _dot(changes, step), moves)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(dim=(-2, -1), keepdim=True)
