"""Training on more vectors than should be copied into memory."""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor

_COPIED_UP_TO = 256 << 20  # bytes


class Rows:
    """As much of a (sentences, layers, width) tensor as the probes use, over memory-mapped rows."""

    ndim = 3

    def __init__(self, rows: Sequence[Tensor]) -> None:
        self._rows = rows
        self.shape = torch.Size((len(rows), *rows[0].shape))
        self.nbytes = len(rows) * rows[0].nbytes

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, chosen: Tensor | slice) -> Tensor:
        if isinstance(chosen, slice):
            return stack_lazily(self._rows[chosen])
        return torch.stack([self._rows[row] for row in chosen.tolist()])

    def split(self, size: int) -> Iterator[Tensor]:
        return (torch.stack([*self._rows[at : at + size]]) for at in range(0, len(self), size))

    def to(self, device: str | torch.device) -> Tensor:
        return torch.cat([part.to(device) for part in self.split(1024)])


def stack_lazily(rows: Sequence[Tensor]) -> Tensor:
    small = len(rows) * rows[0].nbytes <= _COPIED_UP_TO
    return torch.stack([*rows]) if small else cast(Tensor, Rows(rows))


def take(vectors: Tensor, rows: Tensor) -> Tensor:
    """A copy of `vectors[rows]`. Indexing a tensor would copy one number at a time."""
    if isinstance(vectors, Rows):
        return vectors[rows]
    return vectors.index_select(0, rows.to(vectors.device))
