"""The gradient of a stack of small probes, written out.

Autograd would make a new tensor as large as the weights at every update, and that takes as long as
the product that fills it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lib.support.products import products


def _errors(outputs: Tensor, targets: Tensor) -> Tensor:
    """The gradient of `row_losses`, shaped as the (probes, outputs, sentences) outputs."""
    if targets.ndim == 2:
        return outputs.sigmoid() - targets.T.to(outputs)
    if targets.is_floating_point():
        return 2 * (outputs - targets)
    return outputs.softmax(dim=1) - functional.one_hot(targets.long(), outputs.shape[1]).T


def gradient_of(weight: Tensor) -> Tensor:
    """The weight's `grad`, to write in."""
    if weight.grad is None:
        weight.grad = torch.empty_like(weight)
    return weight.grad


def backpropagate(
    inputs: Tensor, weights: Sequence[Tensor], targets: Tensor, emphasis: Tensor | float = 1.0
) -> Tensor:
    """Set each weight's `grad` to that of its own probe's mean loss.

    Args:
        inputs: (layers, sentences, width). Each layer's probes lie next to each other.
        weights: As `mlp_weights`, each with a first axis over the probes.
        targets: As `row_losses` takes them.
        emphasis: (sentences,) weights in the mean.

    Returns:
        The gradient before the sigmoid, (probes, hidden, sentences).
    """
    first, first_bias, second, second_bias = weights
    d_first, d_first_bias, d_second, d_second_bias = map(gradient_of, weights)
    layers, sentences, width = inputs.shape
    hidden = products(first.view(layers, -1, width), inputs.mT).view(*first_bias.shape, sentences)
    hidden.add_(first_bias[..., None]).sigmoid_()
    outputs = torch.baddbmm(second_bias[..., None], second, hidden)
    d_outputs = _errors(outputs, targets).mul_(emphasis / sentences)
    d_hidden = torch.ops.aten.sigmoid_backward(second.mT @ d_outputs, hidden)
    torch.bmm(d_outputs, hidden.mT, out=d_second)
    torch.sum(d_outputs, dim=2, out=d_second_bias)
    products(d_hidden.view(layers, -1, sentences), inputs, out=d_first.view(layers, -1, width))
    torch.sum(d_hidden, dim=2, out=d_first_bias)
    return d_hidden
