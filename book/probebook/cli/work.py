"""Pricing the work that the notebooks ask for, and doing it before any of them starts."""

import os
import shutil
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import psutil

from lib.errors import BuildError, InputError
from lib.experiments.pricing import Price, Pricer, page_seconds
from lib.jobs.cluster import Cluster, connect, workers_device
from lib.jobs.runner import Runner
from lib.jobs.stages import Plan, Stage
from lib.models.checkpoints import Checkpoint
from lib.store import Store
from lib.store.budget import SPARE, VARIABLE, budget, entries, make_room, size_text, stated_budget
from lib.support.devices import SAVE_MEMORY, choose_device, is_out_of_memory
from lib.support.phrases import counted, duration
from probebook.settings import WORKERS_VARIABLE
from probebook.written import Written

_SMALLER = "use fewer sentences or a smaller model"


@dataclass(frozen=True)
class Quote:
    """A plan and its price, beside what the machine has. Sizes are in bytes."""

    plan: Plan
    stages: list[Stage]
    price: Price
    pages: int
    vectors: int  # now in the store
    results: int
    free: int

    @property
    def least_disk(self) -> float:
        """The smallest store that the run can be done in."""
        return self.results + self.price.peak(self.price.vectors)

    @property
    def room(self) -> float:
        """How large the store may grow."""
        allowed = stated_budget() or max(budget(), self.least_disk)
        return min(allowed, self.vectors + self.results + self.free - SPARE)

    @property
    def seconds(self) -> float:
        return sum(self.price.seconds) + page_seconds(self.pages)

    def lines(self) -> list[str]:
        price, now = self.price, self.vectors + self.results
        growth = price.new_vectors + sum(price.results)
        done, left = len(self.plan.done), len(self.plan.left)
        ready = price.sentences - price.new_sentences
        lines = [
            f"Stored:  {done:,} of {counted(done + left, 'result')}; vectors for {ready:,} of the "
            f"{counted(price.sentences, 'sentence')} still needed",
            f"Left:    {counted(price.new_sentences, 'sentence')} to encode, "
            f"{counted(left, 'result')} to compute, {counted(self.pages, 'page')} to run",
            f"Time:    about {duration(self.seconds)} on this machine alone",
            f"Memory:  at least {size_text(price.memory)}",
            f"Disk:    {size_text(growth)} to write; the store goes from {size_text(now)} to "
            f"{size_text(min(now + growth, max(self.room, self.least_disk)))}, and needs at least "
            f"{size_text(self.least_disk)}",
        ]
        if now + growth > self.room >= self.least_disk:
            lines.append("Vectors that are not in use will be evicted to make room.")
        if self.least_disk <= self.room < self.results + price.peak(price.alive):
            lines.append(
                "Tasks share more sentences than there is room for: some may be encoded twice."
            )
        return lines

    def check(self) -> None:
        """Refuse a run that cannot fit."""
        need, allowed = f"This run needs a store of {size_text(self.least_disk)}", stated_budget()
        if not self.stages:
            return
        if allowed and self.least_disk > allowed:
            raise InputError(
                f"{need}, and {VARIABLE} allows {size_text(allowed)}. Raise that, or {_SMALLER}."
            )
        if self.least_disk > self.room:
            raise InputError(
                f"{need}, and its disk has room for {size_text(max(self.room, 0))}. Free some, set "
                f"PROBEBOOK_CACHE to a larger disk, or {_SMALLER}."
            )
        if self.price.memory > (memory := psutil.virtual_memory().total):
            raise InputError(
                f"This run needs about {size_text(self.price.memory)} of memory, and the machine "
                f"has {size_text(memory)}. Use a larger one, or {_SMALLER}."
            )


def quote(plan: Plan, runner: Runner, pages: int) -> Quote:
    runner.store.sweep()
    stages, stored = plan.stages(), entries(runner.store)
    vectors = sum(entry.size for entry in stored if entry.kind == "vectors")
    results = sum(entry.size for entry in stored) - vectors
    free = shutil.disk_usage(runner.store.root).free
    return Quote(plan, stages, Pricer(runner).price(stages), pages, vectors, results, free)


@contextmanager
def computers(
    scheduler: str | None, device: str | None, *, contact: bool
) -> Iterator[tuple[Runner, Any, str]]:
    """This process's runner, Dask's client if there is one, and the device that will compute."""
    local = Runner(Store(), choose_device("cpu" if scheduler else device))
    if scheduler is None:
        yield local, None, str(local.device)
        return
    with connect(scheduler) if contact else nullcontext() as client:
        device = device or (workers_device(client) if client else "cpu")
        os.environ[WORKERS_VARIABLE] = device.partition(":")[0]
        try:
            yield local, client, device
        finally:
            del os.environ[WORKERS_VARIABLE]


@contextmanager
def workers(
    local: Runner, client: Any, checkpoints: Sequence[Checkpoint], device: str
) -> Iterator[Runner]:
    """The runner to do the work with. `client` is Dask's, or None."""
    if client is None:
        yield local
        return
    with local.store.scratch() as marker:
        cluster = Cluster(local.store, client, marker, checkpoints, device)
        print(f"Using {counted(len(client.nthreads()), 'worker')}, on {device}.", flush=True)
        yield cluster


def do_work(quoted: Quote, runner: Runner, written: Written) -> None:
    """One task at a time; or on a cluster, as many as have room for their vectors together."""
    stages, price, limit = quoted.stages, quoted.price, runner.limit
    spread = isinstance(runner, Cluster)
    room = quoted.room - quoted.results - sum(price.results) if spread else 0
    start = 0
    while start < len(stages):
        end = start + 1
        while end < len(stages) and 0 < sum(price.vectors[start : end + 1]) <= room:
            end += 1
        left = duration(sum(price.seconds[start:]) + page_seconds(quoted.pages))
        names = "; ".join(stage.name for stage in stages[start:end])
        print(f"Computing {names}" + ("" if spread else f" (about {left} left)"), flush=True)
        # Results are written without asking, so the vectors must leave room for them.
        runner.limit = limit - round(sum(price.results[start:end]))
        try:
            runner.complete(stages[start:end], stages[end:])
        except (InputError, BuildError, OSError):
            raise
        except Exception as error:
            if is_out_of_memory(error):
                raise BuildError(f"Computing {names} ran out of memory. {SAVE_MEMORY}") from error
            written.write({"traceback.txt": traceback.format_exc().encode(errors="replace")})
            raise BuildError(
                f"Computing {names} failed with {type(error).__name__}: {error}\n"
                f"The traceback is in {written.root / 'traceback.txt'}. "
                "The HTML was left as it was."
            ) from error
        start = end
    if stages:  # the store may have stretched to fit a task
        make_room(runner.store, 0, limit)
