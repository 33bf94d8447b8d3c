"""Sending a `Runner`'s steps to Dask workers that share its store."""

import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from lib.errors import BuildError, InputError
from lib.jobs.recipes import Job
from lib.jobs.runner import Runner
from lib.jobs.stages import needs
from lib.models.checkpoints import Checkpoint
from lib.store import Store
from lib.store.shards import Shard
from lib.support.devices import choose_device
from lib.support.digests import digest, source_digest
from lib.support.progress import progress

_CONNECTING = 10  # seconds
# Seeded weights come from torch's one global generator, so a process does one step at a time.
_ONE_AT_A_TIME = threading.Lock()


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. Install it with `pip install distributed`."
        ) from error
    try:
        return Client(address, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error


def workers_device(client: Any) -> str:
    """The best kind of device that all the workers have."""
    kinds = set(_ask(client, _best_device).values())
    return kinds.pop() if len(kinds) == 1 else "cpu"


def _best_device() -> str:
    return choose_device(None).type


def _ask(client: Any, question: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Each worker's reply."""
    if not client.nthreads():
        print("Waiting for a worker to join the scheduler.", flush=True)
        client.wait_for_workers(1)
    try:
        replies = client.run(question, *arguments, on_error="return")
    except Exception as error:
        replies = {"": error}
    for worker, reply in replies.items():
        if isinstance(reply, BaseException):
            raise InputError(
                f"The worker {worker} cannot run Probebook ({reply}). Start it in the same "
                "environment."
            )
    return replies


@dataclass(frozen=True)
class _Terms:
    """What a worker must have in common with the build."""

    store: Path
    marker: str  # exists in the build's store alone
    installation: str
    folders: tuple[Path, ...]
    device: str


class Cluster(Runner):
    """A `Runner` whose shards and jobs are done by workers.

    Args:
        client: From `connect`.
        marker: A folder in the store that exists for as long as this runs.
        worker_device: As `--device`. Every worker must have it.
    """

    def __init__(
        self,
        store: Store,
        client: Any,
        marker: Path,
        checkpoints: Iterable[Checkpoint],
        worker_device: str,
    ) -> None:
        super().__init__(store, torch.device("cpu"))
        self._client = client
        folders = tuple(f for c in checkpoints for f in (c.folder, c.tokenizer_folder))
        name = marker.relative_to(store.root).as_posix()
        self._terms = _Terms(store.root.parent, name, _installation(), folders, worker_device)
        for worker, reply in _ask(client, _objection, self._terms).items():
            if reply:
                raise InputError(f"The worker {worker} {reply}")

    def _encode(self, shards: list[Shard]) -> None:
        self._wait([self._submit(shard, []) for shard in shards], "encoding", "shard")

    def _compute_all(self, jobs: list[Job]) -> None:
        futures: dict[str, Any] = {}
        for job in jobs:
            inputs = [futures[item.key] for item in needs(job.inputs) if item.key in futures]
            futures[job.key] = self._submit(job, inputs)
        self._wait(list(futures.values()), "computing", "job")

    def _submit(self, step: Job | Shard, inputs: list[Any]) -> Any:
        import cloudpickle

        name = (
            step.name.replace("/", "-")
            if isinstance(step, Shard)
            else f"{step.recipe.kind}-{step.key}"
        )
        key = f"{name}-{self._terms.marker[-8:]}"
        with warnings.catch_warnings(action="ignore"):  # a job carries its task's sentences
            # As bytes, or Dask would look through every sentence for tasks of its own.
            return self._client.submit(
                _do, cloudpickle.dumps(step), self._terms, self.limit, inputs, key=key
            )

    def _wait(self, futures: Sequence[Any], doing: str, unit: str) -> None:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker, as_completed

        try:
            finished = as_completed(futures, loop=self._client.loop)
            for future in progress(finished, doing, total=len(futures), unit=unit):
                for kind, seconds in future.result().items():
                    self.seconds[kind] += seconds
        except (KilledWorker, CancelledError) as error:
            raise BuildError(
                "The cluster gave up: its scheduler went away, or workers kept dying on one job, "
                "perhaps for lack of memory. Run the command again to go on from here."
            ) from error


def _installation() -> str:
    # A worker with a GPU may have another build of the same release.
    return digest(
        source_digest(), [version(p).partition("+")[0] for p in ("torch", "transformers")]
    )


def _objection(terms: _Terms) -> str | None:
    store = Store()
    if not (store.root / terms.marker).exists():
        return (
            f"does not share the store: it uses {store.root.parent}, and this build {terms.store}. "
            "Start it with PROBEBOOK_CACHE set to the same folder, on a disk that both can reach."
        )
    if _installation() != terms.installation:
        return "has another Probebook, torch or transformers. Start it from the same installation."
    for folder in terms.folders:
        if not folder.is_dir():
            return (
                f"cannot see the model in {folder}. Keep models (and HF_HOME) on the shared disk."
            )
    with suppress(InputError):
        if choose_device(terms.device) == torch.device(terms.device):
            return None
    return f"cannot compute on {terms.device}. Stop it, or give another --device."


@cache
def _runner(device: str) -> Runner:
    """Kept between steps, for the sake of its loaded model."""
    return Runner(Store(), choose_device(device))


def _do(packed: bytes, terms: _Terms, limit: int, _inputs: list[Any]) -> dict[str, float]:
    import cloudpickle

    if objection := _objection(terms):  # a worker may join at any time
        raise InputError(f"A worker {objection}")
    with _ONE_AT_A_TIME:
        runner = _runner(terms.device)
        runner.limit = limit
        runner.seconds.clear()
        try:
            runner.do(cloudpickle.loads(packed))
        finally:
            runner.vectors.release()
        return dict(runner.seconds)
