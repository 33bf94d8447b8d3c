"""Filling the store on Dask workers that share it."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import chdir, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from lib import source
from lib.analyses.stored_model import StoredModel
from lib.errors import BuildError, InputError
from lib.models.checkpoints import Checkpoint
from lib.store.entries import Store
from lib.store.vectors import Shard
from lib.support.devices import choose_device
from lib.support.digests import digest
from lib.support.progress import progress
from probebook.cli.estimate import Estimate, Pass
from probebook.cli.filling import fill
from probebook.cli.notebooks import Notebook

_CONNECTING = 10  # seconds
# Seeded weights come from torch's one global generator, so a process does one thing at a time.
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
    working_folder: Path  # where the paths of the data start from
    device: str


class Cluster:
    """The workers of a scheduler, once each has been checked.

    Args:
        client: From `connect`.
        marker: A folder in the store that exists for as long as this runs.
        device: As `--device`. Every worker must have it.
    """

    def __init__(
        self, client: Any, marker: Path, models: Sequence[StoredModel], device: str
    ) -> None:
        self._client, root = client, models[0].store.root
        checkpoints = [model.checkpoint for model in models]
        folders = tuple(f for c in checkpoints for f in (c.folder, c.tokenizer_folder))
        name = marker.relative_to(root).as_posix()
        self._terms = _Terms(root.parent, name, _installation(), folders, Path.cwd(), device)
        for worker, reply in _ask(client, _objection, self._terms).items():
            if reply:
                raise InputError(f"The worker {worker} {reply}")

    def encode(self, passes: Iterable[Pass]) -> None:
        """Share out the encoding of one table, shard by shard."""
        for _, model, texts, _, with_tokens, _ in passes:
            vectors = model.vectors(texts)
            shards = model.missing_shards(vectors, tokens=bool(with_tokens), keep_tokens=False)
            jobs = [(_write, model.checkpoint, shard, self._terms.device) for shard in shards]
            self._run(jobs, "encoding", "shard")

    def fill(
        self, estimate: Estimate, notebooks: Sequence[Notebook], parameters: Mapping[str, Any]
    ) -> None:
        """As many tasks at a time as have room for their vectors together."""
        parameters = {**parameters, "device": self._terms.device}
        sizes, waiting = estimate.disk, list(estimate.disk)
        while waiting:
            tasks = [waiting.pop(0)]
            while waiting and estimate.room.fits(sum(sizes[t] for t in [*tasks, waiting[0]])):
                tasks.append(waiting.pop(0))
            print(f"Computing {', '.join(tasks)}", flush=True)
            self._run([(fill, task, notebooks, parameters) for task in tasks], "computing", "task")

    def _run(self, jobs: Sequence[tuple[Any, ...]], doing: str, unit: str) -> None:
        """Each job is a function and its arguments."""
        import cloudpickle
        from distributed import KilledWorker, as_completed

        # As bytes, or Dask would look through every sentence for tasks of its own.
        packed = map(cloudpickle.dumps, jobs)
        futures = [self._client.submit(_do, job, self._terms, pure=False) for job in packed]
        try:
            finished = as_completed(futures, loop=self._client.loop)
            for future in progress(finished, doing, total=len(futures), unit=unit):
                future.result()
        except (KilledWorker, CancelledError) as error:
            raise BuildError(
                "The cluster gave up: its scheduler went away, or workers kept dying on one task, "
                "perhaps for lack of memory. Run the command again to go on from here."
            ) from error


def _installation() -> str:
    # A worker with a GPU may have another build of the same release.
    return digest(
        source.digests(),
        source.edits(),
        [version(p).partition("+")[0] for p in ("torch", "transformers")],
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
    if not terms.working_folder.is_dir():
        return f"cannot see {terms.working_folder}. Run the build from a folder on the shared disk."
    with suppress(InputError):
        if choose_device(terms.device) == torch.device(terms.device):
            return None
    return f"cannot compute on {terms.device}. Stop it, or give another --device."


def _write(checkpoint: Checkpoint, shard: Shard, device: str) -> None:
    model = StoredModel(checkpoint, Store(), choose_device(device))
    shard.write(model.store, model.encoder())


def _do(job: bytes, terms: _Terms) -> None:
    import cloudpickle

    if objection := _objection(terms):  # a worker may join at any time
        raise InputError(f"A worker {objection}")
    function, *arguments = cloudpickle.loads(job)
    with _ONE_AT_A_TIME, chdir(terms.working_folder):
        source.check_unchanged()
        function(*arguments)
