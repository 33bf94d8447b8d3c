"""Leaving tokens out of a probe's pooling, to see whether it needed them.

The model is not run again, so the tokens that stay still carry what they took from the others.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def without_top(scores: Tensor, counts: Sequence[int], *, first_pooled: int) -> Tensor:
    """Which tokens stay when each layer loses its best ones. One pooled token always does.

    Args:
        scores: (rankings, tokens, layers).
        first_pooled: Tokens before this one are never left out, since the mean lacks them anyway.

    Returns:
        (rankings, counts, tokens, layers) booleans.
    """
    pooled = scores[:, first_pooled:]
    places = pooled.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    lost = torch.tensor(list(counts)).clamp(max=pooled.shape[1] - 1)
    kept = torch.ones(len(scores), len(counts), *scores.shape[1:], dtype=torch.bool)
    kept[:, :, first_pooled:] = places[:, None] >= lost[:, None, None]
    return kept


def pool(states: Tensor, weights: Tensor) -> Tensor:
    """(..., layers, width) weighted means.

    Args:
        states: (tokens, layers, width).
        weights: (..., tokens, layers), which need not sum to one.
    """
    weights = weights.double() / weights.double().sum(dim=-2, keepdim=True)
    return torch.einsum("...tl,tld->...ld", weights.float(), states.float())
