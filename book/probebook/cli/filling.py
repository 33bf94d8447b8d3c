"""A large run's first half: filling the store one task at a time, so that the pages encode nothing.

Each chapter is run up to its last measuring cell, and is given only that task.
"""

import ast
import io
import linecache
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from types import CodeType
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
from IPython.core.inputtransformer2 import TransformerManager

from lib.errors import DISK_FULL, NOT_ALLOWED, SAVE_MEMORY, BuildError, InputError
from lib.support.devices import is_out_of_memory
from lib.support.digests import digest
from probebook.chapter import OtherTask, only_task
from probebook.cli.notebooks import Notebook
from probebook.settings import CHAPTER_VARIABLE

_ONLY_SHOW = {"finding", "claims", "solution"}


def fill(task: str, notebooks: Sequence[Notebook], parameters: Mapping[str, Any]) -> None:
    """Store all that the notebooks measure on one task. What they show or save is thrown away."""
    matplotlib.use("agg")
    token = only_task.set(task)
    try:
        for notebook in notebooks:
            os.environ[CHAPTER_VARIABLE] = notebook.name
            with (
                tempfile.TemporaryDirectory(prefix="probebook-") as scratch,
                redirect_stdout(io.StringIO()),
                warnings.catch_warnings(action="ignore"),
            ):
                _run(notebook, notebook.takes({**parameters, "out": scratch}))
    finally:
        only_task.reset(token)
        os.environ.pop(CHAPTER_VARIABLE, None)
        plt.close("all")


def _run(notebook: Notebook, parameters: dict[str, Any]) -> None:
    ends = [at + 1 for at, (_, _, tags) in enumerate(notebook.cells) if "measure" in tags]
    variables: dict[str, Any] = {"__name__": "__main__"}
    has_stopped = False
    for kind, source, tags in notebook.cells[: max(ends, default=0)]:
        measures = "measure" in tags
        if kind != "code" or _ONLY_SHOW & set(tags) or (".figure(" in source and not measures):
            continue
        for statement in _statements(source):  # a cell's functions may be about different tasks
            try:
                exec(statement, variables)
            except OtherTask:
                if not measures:  # the chapter itself is about something else
                    return
            except SystemExit:  # with the other tasks too, the page may not stop here
                has_stopped = True
            except InputError as error:
                if not has_stopped:
                    raise InputError(f"In the chapter {notebook.name}: {error}") from error
            except Exception as error:
                # A cell may lack the results of the other tasks. The page reports any real fault.
                if isinstance(error, OSError) and error.errno in (*DISK_FULL, *NOT_ALLOWED):
                    raise
                if is_out_of_memory(error):
                    message = f"The chapter {notebook.name} ran out of memory. {SAVE_MEMORY}"
                    raise BuildError(message) from error
        if "parameters" in tags:
            variables.update(parameters)


def _statements(cell: str) -> Iterator[CodeType]:
    """Compiled as a kernel does it, so that the source of their functions can be found."""
    source = TransformerManager().transform_cell(cell)
    name = f"<cell {digest(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    with suppress(SyntaxError):  # the page reports it
        for statement in ast.parse(source).body:
            yield compile(ast.Module([statement], []), name, "exec")
