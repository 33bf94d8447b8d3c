"""The manual's list of public calls, read from their source so that torch need not load."""

import ast
from importlib.util import find_spec
from pathlib import Path
from textwrap import fill


def describe(module: str, *names: str) -> str:
    """Markdown with the signature and docstring of each, and of a class's public methods.

    A name such as `Table.slots` gives that one method alone.
    """
    definitions, constants, parts = _definitions(module), [], []
    for name in names:
        owner, _, method = name.partition(".")
        if owner not in definitions:
            constants.append(f"`{module}.{name}`")
            continue
        home, node = definitions[owner]
        calls = _methods(home, node) if isinstance(node, ast.ClassDef) else {}
        if method:
            calls = {method: calls[method]}
        else:
            parts.append(_entry(f"{module}.{name}", node))
        parts += [_entry(f"{owner}.{call}", code) for call, code in calls.items()]
    if constants:
        parts.append(f"Constants: {', '.join(constants)}.")
    return "\n\n".join(parts)


def _tree(module: str) -> ast.Module:
    return ast.parse(Path(getattr(find_spec(module), "origin", "")).read_text("utf-8"))


def _definitions(module: str) -> dict[str, tuple[str, ast.ClassDef | ast.FunctionDef]]:
    """The classes and functions that a module defines or imports from ours, with their homes."""
    definitions: dict[str, tuple[str, ast.ClassDef | ast.FunctionDef]] = {}
    for node in _tree(module).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            definitions[node.name] = module, node
        elif isinstance(node, ast.ImportFrom) and str(node.module).startswith(
            ("lib.", "probebook.")
        ):
            imported = [alias.name for alias in node.names]
            for other in _tree(str(node.module)).body:
                if isinstance(other, ast.ClassDef | ast.FunctionDef) and other.name in imported:
                    definitions[other.name] = str(node.module), other
    return definitions


def _methods(module: str, node: ast.ClassDef) -> dict[str, ast.FunctionDef]:
    """A class's public methods and properties, and those that it inherits from its own package."""
    public = {m.name: m for m in node.body if isinstance(m, ast.FunctionDef) and m.name[0] != "_"}
    definitions = _definitions(module)
    for base in map(ast.unparse, node.bases):
        home, parent = definitions.get(base, ("", None))
        if isinstance(parent, ast.ClassDef) and home.partition(".")[0] == module.partition(".")[0]:
            public |= {name: m for name, m in _methods(home, parent).items() if name not in public}
    return public


def _entry(name: str, node: ast.ClassDef | ast.FunctionDef) -> str:
    starts = [member for member in node.body if getattr(member, "name", "") == "__init__"]
    call = starts[0] if isinstance(node, ast.ClassDef) and starts else node
    is_property = "property" in " ".join(map(ast.unparse, node.decorator_list))
    if isinstance(call, ast.FunctionDef) and not is_property:
        for argument in (part for part in ast.walk(call.args) if isinstance(part, ast.arg)):
            argument.annotation = None
        name += f"({ast.unparse(call.args).removeprefix('self').removeprefix(', ')})"
    summary, _, details = (ast.get_docstring(node) or "").partition("\n\n")
    signature = f"```python\n{fill(name, 96, subsequent_indent='    ')}\n```"
    return "\n\n".join([signature, summary, f"```text\n{details}\n```" if details else ""])
