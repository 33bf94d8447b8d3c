"""L-BFGS for a smooth convex loss, starting from a good guess at its curvature."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

_STEPS_A_GUESS = 12
_MOST_STEPS, _MOST_HALVINGS = 10_000, 40


def minimise(
    objective: Callable[[Tensor], tuple[float, Tensor]],
    curvature: Callable[[Tensor], Tensor],
    point: Tensor,
    *,
    tolerance: float,
) -> Tensor:
    """The point at which no coordinate of the gradient exceeds the tolerance, or else a warning.

    Args:
        objective: From a point, (size, outputs), the loss and its gradient.
        curvature: From a point, (size, size): about the Hessian for any one output. It need only
            be positive definite, and sets the speed and not the answer.
    """
    loss, gradient = objective(point)
    history: list[tuple[Tensor, Tensor]] = []
    for step in range(_MOST_STEPS):
        if gradient.abs().max() <= tolerance:
            return point
        if step % _STEPS_A_GUESS == 0:
            factor, history = torch.linalg.cholesky(curvature(point)), []
        move = -_newton_step(gradient, factor, history)
        for _ in range(_MOST_HALVINGS):
            new_loss, new_gradient = objective(point + move)
            if new_loss < loss + 1e-4 * _dot(gradient, move):
                break
            move /= 2
        else:
            break
        if _dot(move, new_gradient - gradient) > 0:
            history.append((move, new_gradient - gradient))
        point, loss, gradient = point + move, new_loss, new_gradient
    warnings.warn("A linear probe stopped short of its optimum.", stacklevel=2)
    return point


def _newton_step(gradient: Tensor, factor: Tensor, history: list[tuple[Tensor, Tensor]]) -> Tensor:
    """The inverse curvature times the gradient, corrected by each past move and its effect."""
    if not history:
        half = torch.linalg.solve_triangular(factor, gradient, upper=False)
        return torch.linalg.solve_triangular(factor.T, half, upper=True)
    *earlier, (move, change) = history
    share = _dot(move, gradient) / (agreement := _dot(move, change))
    step = _newton_step(gradient - share * change, factor, earlier)
    return step + (share - _dot(change, step) / agreement) * move


def _dot(left: Tensor, right: Tensor) -> float:
    return float(left.flatten() @ right.flatten())
