"""Sorting the work that is left by task, so that one task's vectors are on disk at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lib.jobs.recipes import Job, parts
from lib.store import Store
from lib.store.vectors import Vectors

_SAMPLE = 100  # sentences that decide which task an unlabelled request belongs to


@dataclass(eq=False)
class Stage:
    """One model's jobs on one task, each after its inputs, and the vectors that they read."""

    name: str
    jobs: list[Job] = field(default_factory=list)
    requests: list[Vectors] = field(default_factory=list)


class Plan:
    """The stored jobs behind some requests, by key: those `done`, and those `left`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.done: set[str] = set()
        self.left: dict[str, Job] = {}
        self._bare: list[Vectors] = []
        # Done jobs count too, so that a resumed run takes the tasks in the same order.
        self._order: dict[Any, int] = {}

    def add(self, request: Any) -> None:
        for item in needs(request):
            if isinstance(item, Vectors):
                self._bare.append(item)
            else:
                self._visit(item)

    def _visit(self, job: Job) -> None:
        assert job.recipe.kind
        if job.key in self.done or job.key in self.left:
            return
        self._order.setdefault(_owner(_all_vectors(job)), len(self._order))
        if self._store.has(job.recipe.kind, job.key):
            self.done.add(job.key)
            return
        for item in needs(job.inputs):
            if isinstance(item, Job):
                self._visit(item)
        self.left[job.key] = job

    def stages(self) -> list[Stage]:
        items: list[Job | Vectors] = [*self.left.values(), *self._bare]
        behind = [list(_all_vectors(item)) for item in items]
        owners = list(map(_owner, behind))
        sentences: dict[Any, set[str]] = {}
        seen = set()
        for owner, own in zip(owners, behind, strict=True):
            for request in own if owner else ():
                if (owner, request.key) not in seen:
                    seen.add((owner, request.key))
                    sentences.setdefault(owner, set()).update(request.fingerprints)

        ordered = sorted(sentences, key=lambda owner: self._order.get(owner, len(self._order)))
        titles = {r.checkpoint.key: r.checkpoint.title for own in reversed(behind) for r in own}
        stages = {owner: Stage(f"{owner[1]}, {titles[owner[0]]}") for owner in ordered}
        for item, owner, own in zip(items, owners, behind, strict=True):
            stage = stages.setdefault(owner or _nearest(own, sentences), Stage("the rest"))
            stage.jobs += [item] if isinstance(item, Job) else []
            read = needs(item.inputs) if isinstance(item, Job) else [item]
            stage.requests += [request for request in read if isinstance(request, Vectors)]
        return list(stages.values())


def needs(value: Any) -> Iterator[Job | Vectors]:
    """The stored jobs and the vectors that `value` is made from, looking through cheap steps."""
    for item in parts(value):
        if isinstance(item, Job) and item.recipe.kind is None:
            yield from needs(item.inputs)
        else:
            yield item


def _all_vectors(item: Job | Vectors) -> Iterator[Vectors]:
    if isinstance(item, Vectors):
        yield item
    else:
        for part in parts(item.inputs):
            yield from _all_vectors(part)


def _owner(requests: Iterable[Vectors]) -> Any:
    """The model and task that train on any of these; otherwise None.

    The model goes by its key, since one model under two labels has one set of vectors.
    """
    return next(((r.checkpoint.key, r.task) for r in requests if r.task), None)


def _nearest(requests: list[Vectors], sentences: dict[Any, set[str]]) -> Any:
    """The task that shares the most sentences with the requests; None if none shares any."""
    shared = {
        owner: sum(
            len(known.intersection(request.fingerprints[:_SAMPLE]))
            for request in requests
            if request.checkpoint.key == owner[0]
        )
        for owner, known in sentences.items()
    }
    return max(shared, key=shared.__getitem__) if any(shared.values()) else None
