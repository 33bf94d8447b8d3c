"""Code as data: identifying what is written in a notebook, and quoting the library."""

import ast
import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from lib.support.digests import digest


def code_digest(function: Callable[..., Any]) -> str:
    """Of a function, the functions of its own notebook that it reaches, and the values they read.

    Blank lines and lines of comment do not count, and nor does anything that is imported.
    """
    home, seen = function.__globals__, set()

    def describe(value: Any) -> Any:
        value = inspect.unwrap(getattr(value, "__dict__", {}).get("function", value))
        if isinstance(value, type) and value.__module__ == home.get("__name__"):
            return {name: describe(member) for name, member in vars(value).items()}
        if not isinstance(value, FunctionType):
            with suppress(TypeError):
                return digest(value)
            items = value.values() if isinstance(value, dict) else value
            return list(map(describe, items)) if isinstance(value, dict | list | tuple) else None
        if value.__globals__ is not home or value in seen:
            return value.__name__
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
