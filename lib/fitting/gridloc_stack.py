"""`GridLoc.forward` for many seeds at once, with no work spent on padding.

Nearly all the work is the RNN's input projection. Here one matrix product per position does it
for every seed and layer. The layer scorer rides along in the same product: it is linear, so it
can be applied to the tokens before they are pooled, and no layer is ever pooled on its own.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lib.support.products import product


def forward_all(
    parameters: dict[str, Tensor], states: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """The three outputs of `GridLoc.forward`, each with a first axis over the seeds.

    Args:
        parameters: `GridLoc`'s state dict, stacked over the seeds.
        states: For each sentence, (tokens, layers, width).
    """
    input_weight = parameters["rnn.weight_ih_l0"]
    device, layers = input_weight.device, states[0].shape[1]
    # With the longest first, the sentences that reach any position are a prefix of the batch.
    lengths, order = torch.tensor([len(s) for s in states]).sort(descending=True, stable=True)
    padded = input_weight.new_empty(int(lengths[0]), len(states), *states[0].shape[1:])
    for place, row in enumerate(order.tolist()):
        padded[: len(states[row]), place] = states[row]
    columns = [step[: int((lengths > at).sum())].flatten(0, 1) for at, step in enumerate(padded)]
    token_scores, layer_scores = _Scan.apply(
        columns,
        torch.cat([input_weight.flatten(0, 1), parameters["layer_scorer.weight"][:, 0]]),
        parameters["rnn.bias_ih_l0"] + parameters["rnn.bias_hh_l0"],
        parameters["rnn.weight_hh_l0"],
        parameters["token_scorer.weight"],
    )
    token_weights = token_scores.softmax(dim=0)  # (tokens, seeds, sentences x layers)
    layer_weights = (token_weights * layer_scores).sum(dim=0).unflatten(1, (-1, layers)).softmax(-1)
    token_weights = token_weights.unflatten(2, (-1, layers))

    pooled = _Pool.apply(columns, (token_weights * layer_weights).transpose(1, 2).contiguous())
    hidden = _linear(parameters, "classifier.0", pooled.transpose(0, 1)).sigmoid()
    logits = _linear(parameters, "classifier.2", hidden)

    back = order.argsort().to(device)
    return logits[:, back], token_weights.permute(1, 2, 3, 0)[:, back], layer_weights[:, back]


def _linear(parameters: dict[str, Tensor], name: str, inputs: Tensor) -> Tensor:
    weight, bias = parameters[f"{name}.weight"], parameters[f"{name}.bias"]
    return torch.baddbmm(bias[:, None], inputs, weight.mT)


class _Pool(torch.autograd.Function):
    """(sentences, seeds, width): `_Scan`'s columns, summed with a weight for each token and layer.

    The weights are (positions, sentences, seeds, layers).
    """

    @staticmethod
    def forward(ctx: Any, columns: list[Tensor], grid: Tensor) -> Tensor:
        _, sentences, seeds, layers = ctx.shape = grid.shape
        columns = [column.unflatten(0, (-1, layers)) for column in columns]
        ctx.save_for_backward(*columns)
        pooled = grid.new_zeros(sentences, seeds, columns[0].shape[-1])
        for weights, column in zip(grid, columns, strict=True):
            pooled[: len(column)].baddbmm_(weights[: len(column)], column)
        return pooled

    @staticmethod
    def backward(ctx: Any, d_pooled: Tensor) -> Any:
        d_pooled, d_grid = d_pooled.contiguous(), d_pooled.new_zeros(ctx.shape)
        for d_weights, column in zip(d_grid, ctx.saved_tensors, strict=True):
            torch.bmm(d_pooled[: len(column)], column.mT, out=d_weights[: len(column)])
        return None, d_grid


class _Scan(torch.autograd.Function):
    """The RNN and both scorers, with the backward pass written out to work in place.

    Inputs:
        columns: For each position, (rows, width), where rows = sentences that reach it x layers.
        projection: (seeds x hidden + seeds, width): the RNN input weights, then layer scorers.
        bias: (seeds, hidden).
        recurrence: (seeds, hidden, hidden).
        scorer: (seeds, 1, hidden).

    Returns:
        Token scores (minus infinity past a sentence's end) and layer scores (zero there), both
        (positions, seeds, rows of the first position).
    """

    @staticmethod
    def forward(
        ctx: Any,
        columns: list[Tensor],
        projection: Tensor,
        bias: Tensor,
        recurrence: Tensor,
        scorer: Tensor,
    ) -> tuple[Tensor, Tensor]:
        seeds, hidden = bias.shape
        token_scores = bias.new_full((len(columns), seeds, len(columns[0])), -torch.inf)
        layer_scores = torch.zeros_like(token_scores)
        states: list[Tensor] = []
        for at, column in enumerate(columns):
            rows = len(column)
            projected = product(projection, column.T)
            state = projected[:-seeds].view(seeds, hidden, rows).add_(bias[..., None])
            if at:
                state.baddbmm_(recurrence, states[-1][..., :rows])
            states.append(state.tanh_())
            token_scores[at, :, :rows] = (scorer @ state)[:, 0]
            layer_scores[at, :, :rows] = projected[-seeds:]
        ctx.save_for_backward(projection, recurrence, scorer, *columns, *states)
        return token_scores, layer_scores

    @staticmethod
    def backward(ctx: Any, d_token_scores: Tensor, d_layer_scores: Tensor) -> Any:
        projection, recurrence, scorer, *saved = ctx.saved_tensors
        columns, states = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        seeds, _, hidden = scorer.shape
        d_projection, d_recurrence, d_scorer = map(
            torch.zeros_like, (projection, recurrence, scorer)
        )
        d_bias = scorer.new_zeros(seeds, hidden)
        d_later = None  # the gradient before the tanh, one position on
        for at in reversed(range(len(columns))):
            column, state = columns[at], states[at]
            rows = len(column)
            d_score = d_token_scores[at, :, None, :rows]
            d_scorer.baddbmm_(d_score, state.mT)
            d_projected = column.new_empty(len(projection), rows)
            d_projected[-seeds:] = d_layer_scores[at, :, :rows]
            d_state = d_projected[:-seeds].view(seeds, hidden, rows)
            torch.mul(scorer.mT, d_score, out=d_state)
            if d_later is not None:
                continuing = d_later.shape[-1]
                d_state[..., :continuing] += recurrence.mT @ d_later
                d_recurrence.baddbmm_(d_later, state[..., :continuing].mT)
            d_later = torch.ops.aten.tanh_backward.grad_input(d_state, state, grad_input=d_state)
            d_bias += d_later.sum(dim=-1)
            d_projection += product(d_projected, column)
        return None, d_projection, d_bias, d_recurrence, d_scorer
