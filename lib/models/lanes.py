"""Running a model on two batches at once, each with half of the processor's threads.

Threads that share one batch wait for each other after every small step, and for Python between.
"""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import local
from typing import Any, TypeVar

import torch
from torch import nn

Batch = TypeVar("Batch")
Result = TypeVar("Result")
LANES = 2


def in_lanes(
    work: Callable[[Any, Batch], Result], model: nn.Module, batches: Sequence[Batch]
) -> Generator[Result, None, None]:
    """`work(model, batch)` for each batch, in order. Give the largest first."""
    threads, lane = torch.get_num_threads(), local()
    if threads < LANES or len(batches) < 2 * LANES:  # or one lane would soon stand idle
        yield from (work(model, batch) for batch in batches)
        return

    def start() -> None:
        torch.set_num_threads(threads // LANES)
        # Running a model hangs hooks on it, so a lane has modules of its own. Weights are shared.
        lane.model = deepcopy(model, {id(t): t for t in (*model.parameters(), *model.buffers())})

    torch.set_num_threads(threads // LANES)
    try:
        with ThreadPoolExecutor(LANES, initializer=start) as pool:
            yield from pool.map(lambda batch: work(lane.model, batch), batches)
    finally:
        torch.set_num_threads(threads)
