"""Identifying the code that is written in a notebook."""

import dis
import inspect
import os
import site
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from pickle import PicklingError
from tokenize import TokenError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from lib.source import code_lines
from lib.support.digests import digest
from lib.support.paths import PACKAGE
from probebook.paths import BOOK_PACKAGE


def code_digest(function: Callable[..., Any], *, ignoring: tuple[type, ...] = ()) -> str:
    """A digest of a function, of the notebook's functions that it reaches, and of what they read.

    Blank lines, comments and docstrings do not count, and what is imported counts by its name.
    """
    home, seen = function.__globals__, set()

    def describe(value: Any) -> Any:
        value = inspect.unwrap(value, stop=lambda outer: getattr(outer, "__globals__", 0) is home)
        match value:
            case _ if isinstance(value, ignoring):
                return None
            case partial():
                return describe([value.func, value.args, value.keywords])
            case Path():
                return value.as_posix()
            case dict() | list() | tuple():
                return list(map(describe, value.items() if isinstance(value, dict) else value))
            case type() if value.__module__ == home.get("__name__"):
                members = {n: m for n, m in vars(value).items() if callable(m) or n[0] != "_"}
                return describe([members, value.__bases__])
            case _ if type(value).__module__ == home.get("__name__"):
                return describe([type(value), getattr(value, "__dict__", {})])
            case FunctionType() if value.__globals__ is home and value not in seen:
                return follow(value)
            case FunctionType() | ModuleType() | type():
                return value.__name__.rpartition(".")[2]
        with suppress(TypeError):
            return digest(value)
        try:
            return joblib.hash(value)
        except (PicklingError, TypeError):  # such as an open file
            return repr(value)

    def follow(value: FunctionType) -> Any:
        seen.add(value)
        read = [home[name] for name in _globals_read(value.__code__) if name in home]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = [value.__defaults__, value.__kwdefaults__]
        return _source(value.__code__), list(map(describe, [*read, *enclosed, *defaults]))

    return digest(describe(function))


def imported_files(variables: Mapping[str, Any]) -> set[str]:
    """The files of the user's own modules, from which the notebook has imported anything."""
    installed = [Path(f) for f in (sys.prefix, sys.base_prefix, site.getusersitepackages())]
    installed += [PACKAGE, BOOK_PACKAGE]
    files = set()
    for value in list(variables.values()):
        is_code = isinstance(value, ModuleType | FunctionType | type)
        module = inspect.getmodule(value) if is_code else None
        if module and module.__name__ != "__main__" and getattr(module, "__file__", None):
            file = Path(str(module.__file__)).resolve()
            if not any(file.is_relative_to(folder.resolve()) for folder in installed):
                files.add(os.path.relpath(file))
    return files


def _globals_read(code: CodeType) -> list[str]:
    steps = (step for part in _nested(code) for step in dis.get_instructions(part))
    return sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(code: CodeType) -> list[str]:
    try:
        return code_lines(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError, TokenError):  # typed at a prompt, or a part of a statement
        return [repr((part.co_code, part.co_names, part.co_consts)) for part in _nested(code)]
