"""Running notebooks with papermill, several at a time."""

import logging
import os
import re
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from papermill.exceptions import PapermillExecutionError
from papermill.translators import translate_parameters

from lib.corpora.readers.columns import Unnamed
from lib.errors import DISK_FULL, NOT_ALLOWED, SAVE_MEMORY, BuildError, InputError
from lib.support.paths import shared_path
from lib.support.phrases import duration
from probebook.cli.compiler import uncoloured
from probebook.cli.kernels import Kernels
from probebook.cli.notebooks import Notebook
from probebook.cli.pages import notes
from probebook.cli.run_folder import RunFolder
from probebook.saved import UNSAVED
from probebook.settings import LOCATIONS


def run_chapters(
    due: Sequence[Notebook],
    parameters: Mapping[str, Any],
    marks: Mapping[str, dict[str, str]],
    folder: RunFolder,
    kernels: Kernels,
    at_once: int,
) -> None:
    """`marks` has, for each chapter's record, the key of its `inputs` and anything else."""

    def run(notebook: Notebook) -> float:
        started = time.monotonic()
        execute(notebook, parameters, folder, kernels)
        return time.monotonic() - started

    def start(take_next: Callable[[], Notebook]) -> None:
        if not waiting:
            return
        notebook, done = take_next(), len(due) - len(waiting) - len(running) - 1
        spent = time.monotonic() - started
        left = f" (about {duration(spent / done * (len(due) - done))} left)" if done else ""
        print(f"[{len(due) - len(waiting)}/{len(due)}] {notebook.name}{left}", flush=True)
        running[pool.submit(run, notebook)] = notebook, take_next

    chapters = folder.record["chapters"]
    chapters |= {n.name: {"file": n.path.stem, "title": n.title} for n in due}
    pool, started, waiting = ThreadPoolExecutor(at_once), time.monotonic(), deque(due)
    running: dict[Future[float], tuple[Notebook, Callable[[], Notebook]]] = {}
    try:
        # Neighbours share results, so one would wait for the other. Work from both ends instead.
        for lane in range(at_once):
            start(waiting.pop if lane % 2 else waiting.popleft)
        while running:
            page = next(as_completed(running))
            notebook, take_next = running.pop(page)
            _record(notebook, page.result(), marks[notebook.name], folder)
            start(take_next)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        kernels.end()
        pool.shutdown()
    if absent := [name for name, chapter in chapters.items() if "key" not in chapter]:
        print(f"Not run with these settings: {', '.join(absent)}.")


def _record(notebook: Notebook, seconds: float, marks: dict[str, str], folder: RunFolder) -> None:
    chapter = folder.record["chapters"][notebook.name]
    chapter |= marks | notes(folder.executed(chapter))
    # A replay's page is as good as a build's, unless its results are out of date or incomplete.
    if chapter.get("stopped", "").startswith(UNSAVED):
        chapter.setdefault("outdated", "what the chapter measures")
    chapter |= {
        "key": notebook.page_key(chapter["inputs"] + chapter.get("outdated", "")),
        "source": notebook.key,
        "outputs": folder.outputs_digest(notebook.name, chapter),
        "seconds": round(seconds, 1),
    }
    folder.save()
    if "outdated" in chapter:
        print(f"    {notebook.name}: its saved results predate a change in {chapter['outdated']}")
    if "withdrawn" in chapter:
        print(f"    {notebook.name}: its results no longer bear out {chapter['withdrawn']}")
    if "stopped" in chapter:
        part = "an optional section" if "answer" in chapter else "the rest"
        print(f"    {notebook.name}: skipped {part}: {chapter['stopped']}")


def execute(
    notebook: Notebook, parameters: Mapping[str, Any], folder: RunFolder, kernels: Kernels
) -> None:
    """Keep the executed notebook in the folder, whether or not it succeeds."""
    target = folder.notebooks / notebook.path.name
    try:
        with tempfile.TemporaryDirectory(prefix="probebook-") as scratch:
            draft = Path(scratch) / target.name
            try:
                _papermill(notebook, parameters, draft, kernels)
            finally:
                if draft.exists():
                    shared = _for_sharing(draft, notebook.takes(parameters))
                    folder.written.write({f"notebooks/{draft.name}": shared})
    except PapermillExecutionError as error:
        raise BuildError(
            f"The chapter {notebook.name} failed in cell [{error.exec_count}] with {error.ename}: "
            f"{uncoloured(error.evalue)}\nThe traceback is in {target}. "
            "The HTML was left as it was."
        ) from error
    except DeadKernelError as error:
        raise BuildError(
            f"The kernel died in the chapter {notebook.name}, perhaps for lack of memory. "
            f"The notebook so far is {target}. The HTML was left as it was."
        ) from error


def _for_sharing(executed: Path, parameters: Mapping[str, Any]) -> bytes:
    """The notebook without the user's folders, which its parameters and its logs would name."""

    def shown(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(shown, value))
        return ",".join(map(shared_path, value.split(","))) if isinstance(value, str) else value

    given = {name: shown(v) if name in LOCATIONS else v for name, v in parameters.items()}
    notebook = nbformat.read(executed, as_version=4)
    notebook.metadata.pop("papermill", None)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.source = translate_parameters("python3", "python", given)
    return nbformat.writes(notebook).encode()


def _papermill(
    notebook: Notebook, parameters: Mapping[str, Any], target: Path, kernels: Kernels
) -> None:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    source = nbformat.read(notebook.path, as_version=4)
    for cell in source.cells:  # outputs from an editing session must not outlive an early stop
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    try:
        papermill.execute_notebook(
            source,
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill formats its paths
            notebook.takes(parameters),
            kernel_name="python3",
            language="python",
            kernel_manager_class=kernels.manager(notebook.name),
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
        )
    except PapermillExecutionError as error:
        # Only the name and the text of an error come back from a kernel.
        if error.ename in (InputError.__name__, Unnamed.__name__):
            raise InputError(f"In the chapter {notebook.name}: {error.evalue}") from error
        system = re.match(r"\[Errno (\d+)\] [^:]*(?:: '([^']*)')?", error.evalue)
        if system and int(system[1]) in (*DISK_FULL, *NOT_ALLOWED):
            raise OSError(int(system[1]), os.strerror(int(system[1])), system[2]) from error
        if "MemoryError" in error.ename or re.search("out of memory|allocate memory", error.evalue):
            raise BuildError(
                f"The chapter {notebook.name} ran out of memory. {SAVE_MEMORY}"
            ) from error
        raise
