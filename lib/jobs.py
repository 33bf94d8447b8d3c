"""Heavy work as jobs: a function and its inputs, with a key known before it runs."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from lib.checkpoints import Checkpoint
from lib.digests import digest
from lib.extraction import Encoder
from lib.progress import progress
from lib.store import Store
from lib.vectors import Vectors, VectorStore


@dataclass(frozen=True)
class Recipe:
    """A function that makes jobs when it is called. See `recipe`."""

    function: Callable[..., Any]
    kind: str | None
    version: int
    returns: type | None

    def __call__(self, **inputs: Any) -> "Job":
        return Job(self, inputs)


def recipe(
    kind: str | None = None, *, version: int = 1, returns: type | None = None
) -> Callable[[Callable[..., Any]], Recipe]:
    """Turn a function into a maker of jobs.

    Inputs are JSON values, other jobs, `Vectors` and checkpoints, which reach the function as
    results, encodings and encoders. A parameter named `device` is filled in, outside the key.

    Args:
        kind: Where the store keeps the results. None marks a cheap step that is not kept.
        version: Raise it whenever the same inputs would give another result.
        returns: The dataclass that the function returns, if it does.
    """
    return lambda function: Recipe(function, kind, version, returns)


@dataclass(frozen=True, eq=False)
class Job:
    recipe: Recipe
    inputs: dict[str, Any]

    @cached_property
    def key(self) -> str:
        name = self.recipe.kind or self.recipe.function.__name__
        return digest(name, self.recipe.version, self.inputs)


class Runner:
    """Runs the jobs that the store does not yet hold."""

    def __init__(self, store: Store, device: torch.device) -> None:
        self._store = store
        self._device = device
        self._encoders: dict[str, Encoder] = {}
        self._vectors = VectorStore(store, self._encoder)

    def run(self, request: Any) -> Any:
        """Replace each job in nested dicts, lists and tuples by its result."""
        pending = list(dict(self._pending(request, set())).values())
        # One pass over all the sentences fills batches better than a pass per job.
        self._vectors.fill([item for item in pending if isinstance(item, Vectors)])
        jobs = [item for item in pending if isinstance(item, Job)]
        for job in progress(jobs, "computing", unit="job"):
            self._result(job)
        return self._resolve(request)

    def _pending(self, value: Any, seen: set[int]) -> Iterator[tuple[Any, Job | Vectors]]:
        """What is left to do, with an identity for each item; inputs come before their users."""
        if isinstance(value, Vectors):
            yield (value.key, value.with_tokens), value
        elif isinstance(value, Job):
            kind = value.recipe.kind
            if id(value) not in seen and not (kind and self._store.has(kind, value.key)):
                seen.add(id(value))
                yield from self._pending(value.inputs, seen)
                if kind:
                    yield value.key, value
        elif isinstance(value, dict | list | tuple) and not _plain(value):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._pending(item, seen)

    def _resolve(self, value: Any) -> Any:
        match value:
            case Job():
                return self._result(value)
            case Vectors():
                return self._vectors.load(value)
            case Checkpoint():
                return self._encoder(value)
            case dict():
                return {name: self._resolve(item) for name, item in value.items()}
            case list() | tuple() if not _plain(value):
                return [self._resolve(item) for item in value]
        return value

    def _result(self, job: Job) -> Any:
        kind, returns = job.recipe.kind, job.recipe.returns
        if kind is None:
            return self._compute(job)
        if returns is None:
            return self._store.recall(kind, job.key, lambda: self._compute(job))
        return returns(**self._store.recall(kind, job.key, lambda: vars(self._compute(job))))

    def _compute(self, job: Job) -> Any:
        inputs = self._resolve(job.inputs)
        if "device" in inspect.signature(job.recipe.function).parameters:
            inputs["device"] = self._device
        return job.recipe.function(**inputs)

    def _encoder(self, checkpoint: Checkpoint) -> Encoder:
        if checkpoint.key not in self._encoders:
            self._encoders[checkpoint.key] = Encoder(
                checkpoint.folder,
                tokenizer=checkpoint.tokenizer_folder,
                device=self._device,
                random_seed=checkpoint.random_seed,
            )
        return self._encoders[checkpoint.key]


def _plain(items: Any) -> bool:
    """Whether it is a list of labels or sentences, too long to look through one by one."""
    return isinstance(items, list) and set(map(type, items)) <= {int, float, str}
