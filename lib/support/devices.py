"""Choosing the torch device, and living within its memory."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import psutil
import torch
from torch import Tensor
from torch.nn import functional

from lib.errors import InputError
from lib.support.phrases import size_text

Result = TypeVar("Result")
# Names the kind of device on which a cluster has computed the results that this process reads.
WORKERS_VARIABLE = "_PROBEBOOK_WORKERS"


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or the best one present; but the CPU if that fails a small trial."""
    if name is None:
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return _tried(torch.device(next((kind for kind in present if present[kind]), "cpu")))
    try:
        torch.empty(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {str(name)!r} is not available here ({_first_line(error)}). "
            "Choose cpu, cuda, cuda:N or mps, or leave it out to use the best one present."
        ) from error
    return _tried(torch.device(name))


@contextmanager
def usual_settings() -> Iterator[None]:
    """Set aside the caller's settings of torch, which would change the numbers that are stored."""
    dtype, products = torch.get_default_dtype(), torch.get_float32_matmul_precision()
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    try:
        with (
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
            torch.inference_mode(False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_float32_matmul_precision(products)


def stored_as(device: torch.device) -> str:
    """The kind of device under which results are stored."""
    return os.environ.get(WORKERS_VARIABLE, device.type)


@cache
def _tried(device: torch.device) -> torch.device:
    cpu = torch.device("cpu")
    try:
        if device == cpu or torch.allclose(_trial(device), _trial(cpu), rtol=0.02, atol=0.02):
            return device
        fault = "its results differ from the CPU's"
    except Exception as error:  # a driver can fail in any way
        fault = _first_line(error)
    logging.getLogger(__name__).warning("Using the CPU: %s failed a trial (%s).", device, fault)
    return cpu


@torch.inference_mode(False)
@torch.enable_grad()
def _trial(device: torch.device) -> Tensor:
    """A little of all that encoding and training do: attention, a gradient and an update."""
    drawn = torch.randn(2, 32, 32, generator=torch.Generator().manual_seed(0))
    inputs, weight = drawn[0].to(device), (drawn[1] / 6).to(device).requires_grad_()
    states = functional.layer_norm(functional.gelu(inputs @ weight), [32]).view(1, 2, 16, 32)
    outputs = functional.scaled_dot_product_attention(states, states, states).view(32, 32)
    functional.cross_entropy(outputs, torch.arange(32, device=device)).backward()
    torch.optim.Adam([weight], lr=0.5, eps=0.01, fused=True).step()  # a step large enough to see
    assert weight.grad is not None
    return torch.stack([outputs, 32 * weight.grad, weight]).detach().cpu()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".")


def is_out_of_memory(error: BaseException) -> bool:
    # Neither MPS nor the CPU has an exception of its own for this.
    said = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


def check_memory(needed: float) -> None:
    if needed > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"This run needs about {size_text(needed)} of memory, and the machine has "
            f"{size_text(memory)}. Use fewer sentences, bfloat16 or a smaller model."
        )


def free_memory(device: torch.device) -> int:
    """Bytes that data could be moved into; none where the device has no memory of its own."""
    if device.type != "cuda":
        return 0
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def batch_scale(device: torch.device) -> int:
    """How many times a CPU's batch the device should take: one for each 2 GB that is free."""
    return min(max(1, free_memory(device) >> 31), 32)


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
                if not is_out_of_memory(error) or size == 1:
                    raise
                self._most = size // 2 * cost
