"""Which tokens matter: gradient saliency for a probe, and attention norms for the model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lib.errors import InputError
from lib.probing import Probes
from lib.training import EVALUATION_BATCH

__all__ = ["attention_norms", "saliency"]


def saliency(
    probes: Probes,
    pooled: Tensor,
    states: Sequence[Tensor],
    targets: Tensor,
    *,
    first_pooled: int = 1,
) -> list[Tensor]:
    """Equation 3 of Mohebbi et al. (2021): each token's vector times the probe's gradient.

    The gradient is that of the target class's probability, or of a regression's estimate, with
    respect to the mean-pooled vector. Scores are not divided by the sentence's length.

    Args:
        pooled: (sentences, layers, width) mean-pooled vectors.
        states: For each sentence, (tokens, layers, width).
        targets: (sentences,) classes to explain. A regression ignores them.
        first_pooled: Tokens before this one were left out of the mean, and score 0.

    Returns:
        For each sentence, (tokens, layers) signed scores.
    """
    if not len(pooled) == len(states) == len(targets):
        raise InputError("Give one pooled vector, one tensor of states and one target a sentence.")
    scores = []
    for at, part in enumerate(pooled.split(EVALUATION_BATCH)):
        rows = slice(at * EVALUATION_BATCH, (at + 1) * EVALUATION_BATCH)
        gradients = _gradients(probes, part, targets[rows])
        for vectors, gradient in zip(states[rows], gradients, strict=True):
            score = (vectors * gradient).sum(dim=-1)
            score[:first_pooled] = 0.0
            scores.append(score)
    return scores


@torch.enable_grad()
def _gradients(probes: Probes, pooled: Tensor, targets: Tensor) -> Tensor:
    """(sentences, layers, width). No output depends on another's input, so one sum gives all."""
    pooled = pooled.detach().float().requires_grad_()
    outputs = probes(pooled)
    if not probes.regression:
        outputs = outputs.softmax(dim=-1)[torch.arange(len(pooled)), :, targets]
    return torch.autograd.grad(outputs.sum(), pooled)[0]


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
    if overlaps is None:
        overlaps = output_weight.flatten(0, 1) @ output_weight.flatten(0, 1).T
    sentences, tokens, heads, size = values.shape
    values = values.flatten(0, 1)
    gram = values.new_empty(len(values), heads, heads)
    for head in range(heads):  # the matrix is symmetric, so each head meets only the later ones
        crossed = values[:, head] @ overlaps[head * size : (head + 1) * size, head * size :]
        products = crossed.view(len(values), -1, size).mul_(values[:, head:]).sum(dim=-1)
        gram[:, head, head:] = gram[:, head:, head] = products
    gram = gram.unflatten(0, (sentences, tokens))
    by_source = weights.permute(0, 3, 2, 1).contiguous()  # (sentences, j, i, heads)
    squares = ((by_source @ gram) * by_source).sum(dim=-1)
    return squares.clamp(min=0).sqrt().mT
