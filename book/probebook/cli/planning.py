"""Finding out what the notebooks will ask for, by running each as far as its measuring cell."""

import io
import linecache
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from typing import Any

import matplotlib
from IPython.core.inputtransformer2 import TransformerManager

from lib.errors import InputError
from lib.jobs.runner import Runner
from lib.jobs.stages import Plan
from lib.support.digests import digest
from lib.support.progress import progress
from probebook.cli.notebooks import Notebook
from probebook.live import Asked, planning
from probebook.settings import CHAPTER_VARIABLE

_MEASURING = {"measure", "jobs"}  # the second is the tag of the first release


def collect(
    notebooks: Iterable[Notebook], parameters: Mapping[str, Any], runner: Runner
) -> tuple[Plan, list[str]]:
    """The work of all the notebooks, and the names of any whose work could not be found out."""
    matplotlib.use("agg")
    plan, unknown = Plan(runner.store), []
    for notebook in progress(list(notebooks), "planning", unit="chapter"):
        try:
            plan.add(_request(notebook, parameters, runner))
        except InputError as error:
            raise InputError(f"In the chapter {notebook.name}: {error}") from error
        except Exception:  # its own run will do its work, or report the fault and keep the notebook
            unknown.append(notebook.name)
    return plan, unknown


def _request(notebook: Notebook, parameters: Mapping[str, Any], runner: Runner) -> Any:
    ends = [at + 1 for at, (_, _, tags) in enumerate(notebook.cells) if _MEASURING & set(tags)]
    variables: dict[str, Any] = {"__name__": "__main__"}
    os.environ[CHAPTER_VARIABLE] = notebook.name
    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            planning(runner),
            redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            given = notebook.takes({**parameters, "out": scratch})
            for kind, source, tags in notebook.cells[: min(ends, default=0)]:
                if kind == "code":
                    _execute(TransformerManager().transform_cell(source), variables)
                    variables.update(given if "parameters" in tags else {})
    except Asked as asked:
        return asked.jobs
    except SystemExit:  # the chapter lacks its data
        return None
    finally:
        del os.environ[CHAPTER_VARIABLE]
    return None


def _execute(source: str, variables: dict[str, Any]) -> None:
    """As a kernel does, so that a function's source can be found, and gives the same key."""
    name = f"<cell {digest(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), variables)
