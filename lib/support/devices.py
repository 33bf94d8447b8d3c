"""Choosing the torch device, and living within its memory."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from lib.errors import InputError

Result = TypeVar("Result")


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, checked; or the best one present."""
    if name is None:
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {str(name)!r} is not available here. "
            "Choose cpu, cuda, cuda:N or mps, or leave it out to use the best one present."
        ) from error
    return torch.device(name)


def free_memory(device: torch.device) -> int:
    """Bytes that data could be moved into; none where the device has no memory of its own."""
    if device.type != "cuda":
        return 0
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def resident(tensors: Sequence[Tensor], device: str | torch.device) -> Sequence[Tensor]:
    """The tensors on the device, if they take under a third of its free memory; else as given."""
    fits = 3 * sum(tensor.nbytes for tensor in tensors) < free_memory(torch.device(device))
    return [tensor.to(device) for tensor in tensors] if fits else tensors


class Halving:
    """Works through a batch in parts, which it halves for good whenever memory runs out."""

    def __init__(self) -> None:
        self._most = sys.maxsize

    def __call__(
        self,
        work: Callable[[Any], Result],
        rows: Any,
        *,
        cost: int = 1,
        reset: Callable[[], object] = lambda: None,
    ) -> list[Result]:
        """The results of `work` on slices of `rows`.

        Args:
            cost: Of one row, where batches differ in that.
            reset: Undoes an earlier attempt.
        """
        while True:
            reset()
            size = min(max(self._most // cost, 1), len(rows))
            try:
                return [work(rows[at : at + size]) for at in range(0, len(rows), size)]
            except RuntimeError as error:
                # MPS has no exception of its own for this.
                full = isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
                if not full or size == 1:
                    raise
                self._most = size // 2 * cost
