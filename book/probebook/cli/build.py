"""`build`, `probe` and `pairs`: check the input, run the stale pages, and render."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import torch

from lib.analyses.stored_model import unload
from lib.errors import InputError
from lib.store.budget import lease, make_room
from lib.support.devices import WORKERS_VARIABLE, choose_device
from lib.support.phrases import counted
from probebook.cli import cluster
from probebook.cli.compiler import Compiler
from probebook.cli.cores import lanes
from probebook.cli.estimate import Estimate, estimate, table_passes
from probebook.cli.execute import run_chapters
from probebook.cli.filling import fill
from probebook.cli.kernels import Kernels
from probebook.cli.notebooks import REPORT, Notebook, choose, find_notebooks, parse_parameters
from probebook.cli.record import Inputs, check_inputs, describe_run, inputs_key
from probebook.cli.render import render
from probebook.cli.run_folder import RunFolder, check_not_edition
from probebook.settings import Settings

# These go to every notebook, whatever its own defaults say.
_STATED = [
    *("model", "tokenizer", "other_models", "device", "precision"),
    *("data", "encoding", "table", "pairs", "profile", "replay"),
]


def build(
    flags: Mapping[str, Any],
    pairs: Sequence[Sequence[str]],
    kernels: Kernels,
    *,
    only: str | None,
    out: Path,
    alone: str | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
) -> Path | None:
    """Returns the front page. Nothing in `out` changes until all the input has been checked.

    Args:
        alone: The chapter to build as a book of one page.
    """
    notebooks = choose(find_notebooks(), alone)
    chosen = choose(notebooks, only)
    for notebook in chosen:
        notebook.check_tag()
    parameters = parse_parameters(notebooks, flags, pairs)
    if parameters.get("replay"):
        raise InputError("Give the build to replay with `probebook build --replay DIR`.")
    settings = Settings.from_parameters(parameters)
    needing = [n.name for n in chosen if "gridloc_seeds" in n.defaults and n.name != REPORT]
    if needing and not settings.gridloc_seeds:
        raise InputError(f"The chapter {needing[0]} needs GridLoc. Give gridloc_seeds from 1.")
    check_not_edition(out)
    folder = RunFolder(out)
    files = filter(None, [settings.table, settings.pairs, settings.data, *settings.test])
    folder.check_not_among(Path(file).expanduser() for file in files)
    with _computing(scheduler, settings.device, contact=not dry_run) as (client, device):
        settings = replace(settings, device="cpu" if scheduler else device)  # that of this machine
        needs_others = not alone and any("other_models" in notebook.defaults for notebook in chosen)
        inputs = check_inputs(settings, device, alone=alone, needs_others=needs_others)
        record = describe_run(inputs, settings, parameters, device, alone)
        parameters |= {name: getattr(settings, name) for name in _STATED}
        parameters |= {"out": str(out), "compare": list(settings.compare) or None}
        marks = {n.name: {"inputs": inputs_key(n, parameters, record)} for n in notebooks}
        keys = {n.name: n.page_key(marks[n.name]["inputs"]) for n in notebooks}

        if kept := folder.up_to_date(keys):
            print(f"{len(kept)} of {len(notebooks)} chapters are up to date.")
        due = [notebook for notebook in chosen if notebook.name not in kept]
        store = inputs.models[0].store
        store.sweep()
        work = estimate(inputs, settings, {name for notebook in due for name in notebook.defaults})
        if dry_run or due:
            print(*work.lines(), sep="\n", flush=True)
            if any("chat_model" in notebook.defaults for notebook in due):
                print("The chapter on a chat model comes on top, with a model of its own.")
        if due:
            work.check()
        if dry_run:
            return None

        with lease(store), folder.reserved():  # the lease tells `cache clear` that a build runs
            if due and client:
                _fill_on_workers(client, device, inputs, work, due, parameters)
            elif due and not work.fits:
                for task in work.disk:
                    print(f"Computing {task}", flush=True)
                    fill(task, due, parameters)
            del inputs
            unload()
            kept = folder.up_to_date(keys)  # another build may have written here meanwhile
            folder.start(record, notebooks, chosen, kept)
            due = [notebook for notebook in chosen if notebook.name not in kept]
            at_once = max(1, min(_pages_at_once(work, device), len(due)))
            # Small steps take twice as long with more threads than cores. In a larger run, one page
            # often waits for another's result, which then has a use for every core.
            if settings.profile in ("smoke", "quick"):
                kernels.threads = max(1, torch.get_num_threads() // at_once)
            with Compiler() as compiler:
                run_chapters(due, parameters, marks, folder, kernels, at_once)
                make_room(store, 0)  # results are written without asking
                return render(folder, compiler)


@contextmanager
def _computing(
    scheduler: str | None, device: str | None, *, contact: bool
) -> Iterator[tuple[Any, str]]:
    """Dask's client if there is one, and the device that will compute."""
    if scheduler is None:
        yield None, str(choose_device(device))
        return
    with cluster.connect(scheduler) if contact else nullcontext() as client:
        device = device or (cluster.workers_device(client) if client else "cpu")
        os.environ[WORKERS_VARIABLE] = device.partition(":")[0]
        try:
            yield client, device
        finally:
            del os.environ[WORKERS_VARIABLE]


def _fill_on_workers(
    client: Any,
    device: str,
    inputs: Inputs,
    work: Estimate,
    due: Sequence[Notebook],
    parameters: Mapping[str, Any],
) -> None:
    with inputs.models[0].store.scratch() as marker:
        workers = cluster.Cluster(client, marker, [*inputs.models, *inputs.others], device)
        print(f"Using {counted(len(client.nthreads()), 'worker')}, on {device}.", flush=True)
        if any(notebook.name == REPORT for notebook in due):
            passes = table_passes(inputs, Settings.from_parameters(parameters))
            workers.encode(passes if work.fits else passes[:1])  # the first has room in any case
        workers.fill(work, due, parameters)


def _pages_at_once(work: Estimate, device: str) -> int:
    """Each page's kernel may load a model, and a GPU is not shared."""
    if device != "cpu":
        return 1
    return max(1, min(lanes(), int(psutil.virtual_memory().available / (2 * work.memory + 1))))
