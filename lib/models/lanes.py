"""Running a model on two batches at once, each with half of the processor's threads.

Threads that share one batch wait for each other after every small step, and for Python between.
"""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from copy import deepcopy
from threading import Event, local
from typing import Any, TypeVar

import torch
from torch import nn

from lib.models.running import blocks_of

Batch = TypeVar("Batch")
Result = TypeVar("Result")
LANES = 2


def in_lanes(
    work: Callable[[Any, Batch], Result], model: nn.Module, batches: Sequence[Batch]
) -> Generator[Result, None, None]:
    """`work(model, batch)` for each batch, in order. torch's threads must divide evenly."""
    threads, lane, ended = torch.get_num_threads(), local(), Event()

    def start() -> None:
        torch.set_num_threads(threads // LANES)
        # Running a model hangs hooks on it, so a lane has modules of its own. Weights are shared.
        lane.model = deepcopy(model, {id(t): t for t in (*model.parameters(), *model.buffers())})
        for block in blocks_of(lane.model):
            block.register_forward_pre_hook(stop_if_ended)

    def stop_if_ended(*_: object) -> None:
        if ended.is_set():  # or Ctrl-C would wait for two whole batches
            raise CancelledError

    torch.set_num_threads(threads // LANES)
    pool = ThreadPoolExecutor(LANES, initializer=start)
    try:
        yield from pool.map(lambda batch: work(lane.model, batch), batches)
    finally:
        ended.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
