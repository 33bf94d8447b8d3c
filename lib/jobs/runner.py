"""Running the jobs that the store does not yet hold."""

import inspect
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any

import torch

from lib.errors import InputError
from lib.extraction import Encoder
from lib.jobs.recipes import Job, parts
from lib.jobs.stages import Plan, Stage
from lib.models.checkpoints import Checkpoint
from lib.store import Store
from lib.store.budget import budget
from lib.store.journal import StoredJournal
from lib.store.shards import Shard
from lib.store.vectors import Vectors, VectorStore
from lib.support.progress import progress


class Runner:
    """Does the work in this process. `Cluster` sends the same steps to workers.

    Attributes:
        seconds: Time spent so far, by kind of entry.
        limit: The disk budget, in bytes.
    """

    def __init__(self, store: Store, device: torch.device) -> None:
        self.store, self.device, self.limit = store, device, budget()
        self.vectors = VectorStore(store, self._encode)
        self.seconds: dict[str, float] = defaultdict(float)
        self._loaded: dict[Any, Encoder] = {}

    def run(self, request: Any) -> Any:
        """Replace each job in nested dicts, lists and tuples by its result."""
        plan = Plan(self.store)
        plan.add(request)
        stages = plan.stages()
        for at, stage in enumerate(stages):
            self.complete([stage], stages[at + 1 :])
        try:
            return self._resolve(request)
        finally:
            self.vectors.release()

    def complete(self, stages: Sequence[Stage], later: Sequence[Stage] = ()) -> None:
        """Store the stages' results. Their vectors are all on disk together meanwhile."""
        try:
            for at, stage in enumerate(stages):
                ahead = [request for s in (*stages[at + 1 :], *later) for request in s.requests]
                self.vectors.fill(stage.requests, ahead)
            self._compute_all([job for stage in stages for job in stage.jobs])
        finally:
            self.vectors.release()

    def do(self, step: Job | Shard) -> None:
        """Store one result or one shard."""
        started = time.monotonic()
        if isinstance(step, Shard):
            step.write(self.store, self.encoder(step.checkpoint), self.limit)
        else:
            self._result(step)
        kind = "vectors" if isinstance(step, Shard) else str(step.recipe.kind)
        self.seconds[kind] += time.monotonic() - started

    def encoder(self, checkpoint: Checkpoint) -> Encoder:
        """Only the last one used stays in memory."""
        key = checkpoint.files, checkpoint.random_seed, checkpoint.precision
        if key not in self._loaded:
            self.unload()
            loaded = checkpoint.loaded
            encoder = Encoder(
                loaded.model if loaded else checkpoint.folder,
                tokenizer=loaded.tokenizer if loaded else checkpoint.tokenizer_folder,
                device=self.device,
                random_seed=checkpoint.random_seed,
                precision=checkpoint.precision,
            )
            if encoder._files != checkpoint.files:
                raise InputError(f"{checkpoint.label} has changed during the study. Start again.")
            self._loaded[key] = encoder
        return self._loaded[key]

    def unload(self) -> None:
        """Give up the model's memory."""
        self._loaded.clear()
        torch.cuda.empty_cache()

    def _encode(self, shards: list[Shard]) -> None:
        with progress(None, "encoding", total=sum(s.words for s in shards), unit="word") as bar:
            for shard in shards:
                self.do(shard)
                bar.update(shard.words)

    def _compute_all(self, jobs: list[Job]) -> None:
        for job in progress(jobs, "computing", unit="job"):
            self.do(job)

    def _resolve(self, value: Any) -> Any:
        match value:
            case Job():
                return self._result(value)
            case Vectors():
                return self.vectors.load(value)
            case Checkpoint():
                return self.encoder(value)
            case dict():
                return {name: self._resolve(item) for name, item in value.items()}
            case list() | tuple() if any(parts(value)):
                return [self._resolve(item) for item in value]
        return value

    def _result(self, job: Job) -> Any:
        kind, returns = job.recipe.kind, job.recipe.returns
        if kind is None:
            return self._compute(job, None)
        journal = StoredJournal(self.store, job.key)
        if returns is None:
            found = self.store.recall(kind, job.key, lambda: self._compute(job, journal))
        else:
            found = returns(
                **self.store.recall(kind, job.key, lambda: vars(self._compute(job, journal)))
            )
        journal.clear()
        return found

    def _compute(self, job: Job, journal: StoredJournal | None) -> Any:
        asked = inspect.signature(job.recipe.function).parameters
        given = {"device": self.device, "journal": journal}
        own = {name: value for name, value in given.items() if name in asked}
        result = job.recipe.function(**self._resolve(job.inputs), **own)
        if job.recipe.kind and not job.recipe.gaps and not _is_finite(result):
            if journal:
                journal.clear()
            raise InputError(
                f"The {job.recipe.kind} came out as NaN or infinity on {self.device}, and were not "
                "stored. Try --device cpu, --precision float32 or a lower learning rate."
            )
        return result


def _is_finite(value: Any) -> bool:
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, torch.Tensor) or bool(value.isfinite().all())
