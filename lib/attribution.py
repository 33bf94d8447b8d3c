"""Which tokens matter: gradient saliency for a probe, and attention norms for the model."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from lib.errors import InputError
from lib.fitting.linear import LinearProbes
from lib.probing import Probes
from lib.support.devices import usual_settings
from lib.support.products import product
from lib.support.tensors import as_tensor, as_tensors

__all__ = ["attention_norms", "saliency"]

_BATCH = 256  # sentences
_ROUNDING = 5e-3  # half precision stays well within this


@usual_settings()
def saliency(
    probes: Probes | LinearProbes,
    pooled: Tensor,
    states: Sequence[Tensor],
    targets: Tensor,
    *,
    first_pooled: int | None = None,
) -> list[Tensor]:
    """Equation 3 of Mohebbi et al. (2021): each token's vector times the probe's gradient.

    The gradient is that of the target class's probability, or of a regression's estimate, with
    respect to the mean-pooled vector. Scores are not divided by the sentence's length.

    Args:
        probes: Trained on mean-pooled vectors.
        pooled: (sentences, layers, width). Any but the means of the states are refused.
        states: For each sentence, (tokens, layers, width). They may all be centred alike.
        targets: (sentences,) or (sentences, layers) classes to explain. A regression ignores them.
        first_pooled: Tokens before this one were left out of the mean, and score 0. By default
            it is 1 or 0, whichever gives `pooled`.

    Returns:
        For each sentence, (tokens, layers) signed scores.
    """
    sample, some_states, _ = next(_batches(pooled, states, targets))
    starts = (1, 0) if first_pooled is None else (first_pooled,)
    gaps = {first: _gap(sample, some_states, first, first_pooled is not None) for first in starts}
    if min(gaps.values()) > _ROUNDING:
        raise InputError(
            "Saliency shares out the mean of a sentence's tokens, and these vectors are not that "
            'mean. Train the probes on pooled("mean"), and give those vectors.'
        )
    return input_times_gradient(probes, pooled, states, targets, min(gaps, key=gaps.__getitem__))


def _gap(pooled: Tensor, states: Sequence[Tensor], first: int, trusted: bool) -> float:
    """The relative distance of the vectors from the means, which may all be shifted alike.

    One sentence cannot tell a shift from a mistake, so it passes only if the caller is `trusted`.
    """
    means = [tokens[min(first, len(tokens) - 1) :].float().mean(dim=0).cpu() for tokens in states]
    vectors = pooled.detach().float().cpu()
    gaps = vectors - torch.stack(means)
    if trusted or not vectors.eq(vectors[0]).all():
        gaps = gaps - gaps.mean(dim=0)
    return float(gaps.norm() / vectors.norm())


def input_times_gradient(
    probes: Probes | LinearProbes,
    pooled: Tensor,
    states: Sequence[Tensor],
    targets: Tensor,
    first_pooled: int,
) -> list[Tensor]:
    """`saliency`, unchecked."""
    scores = []
    for part, some_states, some_targets in _batches(pooled, states, targets):
        for vectors, gradient in zip(
            some_states, _gradients(probes, part, some_targets), strict=True
        ):
            scores.append((vectors * gradient).sum(dim=-1))
            scores[-1][:first_pooled] = 0.0
    return scores


def integrated_gradients(
    probes: Probes | LinearProbes,
    pooled: Tensor,
    states: Sequence[Tensor],
    targets: Tensor,
    baseline: Tensor,
    *,
    first_pooled: int = 1,
    steps: int = 32,
) -> list[Tensor]:
    """Sundararajan et al. (2017), with every token moving from one baseline vector to its own.

    A sentence's scores add up to the probe's output less its output at the baseline. The other
    arguments and the result are those of `saliency`.

    Args:
        baseline: (layers, width).
        steps: Points of the Gauss-Legendre rule along the path.
    """
    points, weights = np.polynomial.legendre.leggauss(steps)
    scores = []
    for part, some_states, some_targets in _batches(pooled, states, targets):
        way, gradients = part - baseline, torch.zeros(part.shape)
        for point, weight in zip((points + 1) / 2, weights / 2, strict=True):
            gradients.add_(_gradients(probes, baseline + point * way, some_targets), alpha=weight)
        for vectors, gradient in zip(some_states, gradients, strict=True):
            share = 1 / (len(vectors) - first_pooled)
            scores.append(((vectors - baseline) * gradient).sum(dim=-1) * share)
            scores[-1][:first_pooled] = 0.0
    return scores


def _batches(
    pooled: Tensor, states: Sequence[Tensor], targets: Tensor
) -> Iterator[tuple[Tensor, Sequence[Tensor], Tensor]]:
    pooled, states, targets = as_tensor(pooled), as_tensors(states), as_tensor(targets)
    if not len(pooled) == len(states) == len(targets):
        raise InputError("Give one pooled vector, one tensor of states and one target a sentence.")
    for at, part in enumerate(pooled.split(_BATCH)):
        rows = slice(at * _BATCH, (at + 1) * _BATCH)
        yield part, states[rows], targets[rows]


def explained_output(probes: Probes | LinearProbes, pooled: Tensor, targets: Tensor) -> Tensor:
    """(sentences, layers): the probability of the target class, or a regression's estimate."""
    outputs = probes(pooled)
    if not probes.regression:
        classes = targets.to(outputs.device).long().reshape(len(pooled), -1, 1)
        outputs = outputs.softmax(dim=-1).gather(-1, classes.expand(*outputs.shape[:2], 1))
    return outputs[..., 0]


@torch.enable_grad()
def _gradients(probes: Probes | LinearProbes, pooled: Tensor, targets: Tensor) -> Tensor:
    """(sentences, layers, width). No output depends on another's input, so one sum gives all."""
    pooled = pooled.detach().float().requires_grad_()
    return torch.autograd.grad(explained_output(probes, pooled, targets).sum(), pooled)[0]


def attention_norms(
    weights: Tensor, values: Tensor, output_weight: Tensor, *, overlaps: Tensor | None = None
) -> Tensor:
    """The size of what each token takes from each other one (Kobayashi et al. 2020).

    Entry (i, j) is the norm of the sum over heads k of weights[k, i, j] * f_k(j), where f_k(j) is
    token j's value vector after head k's share of the output projection. Its square is a quadratic
    form in the weights, so a heads x heads Gram matrix per token stands in for the
    tokens x tokens x width tensor of the vectors themselves.

    Args:
        weights: (sentences, heads, tokens, tokens) attention probabilities.
        values: (sentences, tokens, heads, head width), the value bias included.
        output_weight: (heads, head width, width).
        overlaps: `W @ W.T` for `W = output_weight.flatten(0, 1)`, to save computing it each time.

    Returns:
        (sentences, tokens, tokens).
    """
    weights, values, output_weight = map(as_tensor, (weights, values, output_weight))
    if overlaps is None:
        overlaps = output_weight.flatten(0, 1) @ output_weight.flatten(0, 1).T
    sentences, tokens, heads, size = values.shape
    values = values.flatten(0, 1)
    gram = values.new_empty(len(values), heads, heads)
    for head in range(heads):  # the matrix is symmetric, so each head meets only the later ones
        crossed = product(values[:, head], overlaps[head * size : (head + 1) * size, head * size :])
        products = crossed.view(len(values), -1, size).mul_(values[:, head:]).sum(dim=-1)
        gram[:, head, head:] = gram[:, head:, head] = products
    gram = gram.unflatten(0, (sentences, tokens))
    by_source = weights.permute(0, 3, 2, 1).contiguous()  # (sentences, j, i, heads)
    squares = ((by_source @ gram) * by_source).sum(dim=-1)
    return squares.clamp(min=0).sqrt().mT
