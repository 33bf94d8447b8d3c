"""Code as data: identifying what is written in a notebook, and quoting the library."""

import ast
import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from lib.support.digests import digest


def code_digest(function: Callable[..., Any], *, ignoring: tuple[type, ...] = ()) -> str:
    """Of a function, the functions of its own notebook that it reaches, and the values they read.

    Blank lines and lines of comment do not count, and what is imported counts by its name alone.
    """
    home, seen = function.__globals__, set()

    def describe(value: Any) -> Any:
        value = inspect.unwrap(getattr(value, "__dict__", {}).get("function", value))
        match value:
            case _ if isinstance(value, ignoring):
                return None
            case partial():
                return describe([value.func, value.args, value.keywords])
            case dict() | list() | tuple():
                return list(map(describe, value.items() if isinstance(value, dict) else value))
            case type() if value.__module__ == home.get("__name__"):
                return describe(
                    {n: m for n, m in vars(value).items() if callable(m) or n[0] != "_"}
                )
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


def _globals_read(code: CodeType) -> list[str]:
    steps = (step for own in _nested(code) for step in dis.get_instructions(own))
    return sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(code: CodeType) -> list[str]:
    try:
        lines = inspect.getsource(code).splitlines()
    except OSError:  # typed at a prompt
        return [repr((own.co_code, own.co_names, own.co_consts)) for own in _nested(code)]
    return [line.rstrip() for line in lines if line.strip() and not line.strip().startswith("#")]


def source_of(module: str, name: str) -> str:
    """Of a class or a function, without importing its module, and so without torch."""
    text = Path(getattr(find_spec(module), "origin", "")).read_text(encoding="utf-8")
    node = next(node for node in ast.parse(text).body if getattr(node, "name", "") == name)
    return ast.get_source_segment(text, node) or ""
