"""Telling a notebook's parameters from its other variables."""

import ast
import json
from collections.abc import MutableMapping
from dataclasses import fields
from typing import Any

from probebook.paths import PROJECT
from probebook.settings import Settings

SETTINGS = frozenset(field.name for field in fields(Settings))


def assignments(source: str) -> dict[str, Any]:
    """Of a cell of parameters; None for a value that is computed."""
    values = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                values[name] = value.value if isinstance(value, ast.Constant) else None
    return values


def declared(chapter: str) -> dict[str, Any]:
    """The parameters of the book's notebook of that name, if it has one, with their defaults."""
    for path in (PROJECT / "notebooks").glob("[0-9]*.ipynb"):
        if path.stem.partition("_")[2] == chapter:
            for cell in json.loads(path.read_bytes())["cells"]:
                if "parameters" in cell["metadata"].get("tags", []):
                    return assignments("".join(cell["source"]))
    return {}


def read(chapter: str, variables: MutableMapping[str, Any]) -> dict[str, Any]:
    """The declared parameters, and whichever settings the kernel held when it first got here.

    On a second run it also holds the later cells' variables, of which one may be called `seeds`.
    A parameter that a measurement such as `tasks` has replaced since gets its value back.
    """
    for name, (result, value) in variables.pop("_replaced", {}).items():
        if name in variables and variables[name] is result:
            variables[name] = value
    first = variables.setdefault("_first_settings", SETTINGS & variables.keys())
    return {name: variables[name] for name in {*declared(chapter), *first} if name in variables}


def note_replaced(variables: MutableMapping[str, Any], name: str, result: Any, value: Any) -> None:
    """Tell a later `read` that a measured `result` has taken the name of a parameter."""
    variables.setdefault("_replaced", {})[name] = result, value
