"""Running one notebook with papermill, in a kernel that is sure to be this installation's."""

import logging
import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from nbclient.exceptions import DeadKernelError
from papermill.exceptions import PapermillExecutionError

from lib.errors import BuildError, InputError
from lib.support.paths import PACKAGE
from lib.support.phrases import duration
from probebook.cli import QUICK_START
from probebook.cli.compiler import uncoloured
from probebook.cli.notebooks import Notebook
from probebook.cli.pages import notes
from probebook.cli.run_folder import RunFolder
from probebook.paths import BOOK_PACKAGE
from probebook.settings import CHAPTER_VARIABLE

# Importing both packages before the kernel starts means that no other `lib` can take their place.
_LAUNCH = (
    f"{QUICK_START}; sys.path[:0] = {[str(PACKAGE.parent), str(BOOK_PACKAGE.parent)]!r}; "
    "import lib, probebook; del sys.path[:2]; "
    "from ipykernel.kernelapp import launch_new_instance; launch_new_instance()"
)


class _OwnKernel(AsyncKernelManager):
    """Ignores the installed kernelspecs, any of which may point at another Python."""

    @property
    def kernel_spec(self) -> KernelSpec:
        options = [
            "-f",
            "{connection_file}",
            "--log-level=CRITICAL",
            "--HistoryManager.enabled=False",
        ]
        return KernelSpec(argv=[sys.executable, "-P", "-c", _LAUNCH, *options], language="python")


def run_chapters(
    due: Sequence[Notebook],
    parameters: Mapping[str, Any],
    marks: Mapping[str, dict[str, str]],
    folder: RunFolder,
) -> None:
    """`marks` has, for each chapter's record, the key of its `inputs` and anything else."""
    spent = 0.0
    for done, notebook in enumerate(due):
        left = f" (about {duration(spent / done * (len(due) - done))} left)" if done else ""
        print(f"[{done + 1}/{len(due)}] {notebook.name}{left}", flush=True)
        chapter: dict[str, Any] = {"file": notebook.path.stem, "title": notebook.title}
        folder.record["chapters"][notebook.name] = chapter
        started = time.monotonic()
        execute(notebook, parameters, folder)
        seconds = time.monotonic() - started
        spent += seconds
        chapter |= marks[notebook.name] | notes(folder.executed(chapter))
        chapter |= {
            # A replay's page is as good as a build's, unless its results are out of date.
            "key": notebook.page_key(chapter["inputs"] + chapter.get("outdated", "")),
            "source": notebook.key,
            "outputs": folder.outputs_digest(notebook.name, chapter),
            "seconds": round(seconds, 1),
        }
        folder.save()
        if "outdated" in chapter:
            print(f"    its saved results predate a change in {chapter['outdated']}")
        if "stopped" in chapter:
            part = "an optional section" if "answer" in chapter else "the rest"
            print(f"    skipped {part}: {chapter['stopped']}")
    if absent := [name for name, c in folder.record["chapters"].items() if "key" not in c]:
        print(f"Not run with these settings: {', '.join(absent)}.")


def execute(notebook: Notebook, parameters: Mapping[str, Any], folder: RunFolder) -> None:
    """Keep the executed notebook in the folder, whether or not it succeeds."""
    target = folder.notebooks / notebook.path.name
    try:
        with tempfile.TemporaryDirectory(prefix="probebook-") as scratch:
            draft = Path(scratch) / target.name
            try:
                _papermill(notebook, parameters, draft)
            finally:
                folder.written.write({f"notebooks/{draft.name}": draft} if draft.exists() else {})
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


def _papermill(notebook: Notebook, parameters: Mapping[str, Any], target: Path) -> None:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    source = nbformat.read(notebook.path, as_version=4)
    for cell in source.cells:  # outputs from an editing session must not outlive an early stop
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    os.environ[CHAPTER_VARIABLE] = notebook.name
    try:
        papermill.execute_notebook(
            source,
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill formats its paths
            notebook.takes(parameters),
            kernel_name="python3",
            language="python",
            kernel_manager_class=_OwnKernel,
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
        )
    except PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(f"In the chapter {notebook.name}: {error.evalue}") from error
        raise
    finally:
        del os.environ[CHAPTER_VARIABLE]
