"""The vectors of spans, which are read from the token vectors only as they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lib.models.tokens import Tokens


@dataclass(frozen=True, eq=False, repr=False)
class PooledSpans(Sequence[Tensor]):
    """For each row, (layers, slots × width): its spans side by side.

    Attributes:
        pooling: The `mean` of a span's pieces, the `last` of them, or their `core`.
    """

    states: Sequence[Any]
    tokens: Sequence[Tokens]
    spans: Sequence[Sequence[tuple[int, int]]]
    pooling: str

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return PooledSpans(self.states[at], self.tokens[at], self.spans[at], self.pooling)
        pooled = [self._pool(self.states[at], self.tokens[at], s) for s in self.spans[at]]
        return torch.cat(pooled, dim=1) if pooled[1:] else pooled[0]

    def _pool(self, states: Tensor, tokens: Tokens, span: tuple[int, int]) -> Tensor:
        if self.pooling == "core":
            return states[tokens.core(span)]
        start, end = tokens.pieces(span)
        if self.pooling == "last" or end - start == 1:
            return states[end - 1]
        return states[start:end].mean(dim=0, dtype=torch.float32).to(states.dtype)
