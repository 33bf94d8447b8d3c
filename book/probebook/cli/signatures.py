"""The manual's list of public calls, read from their source so that torch need not load."""

import ast
from importlib.util import find_spec
from pathlib import Path
from textwrap import fill


def describe(module: str, *names: str) -> str:
    """Markdown with the signature and docstring of each, and of a class's public methods."""
    tree = ast.parse(Path(getattr(find_spec(module), "origin", "")).read_text("utf-8"))
    found = {n.name: n for n in tree.body if isinstance(n, ast.ClassDef | ast.FunctionDef)}
    parts = []
    for name in names:
        node = found[name]
        members = [own for own in node.body if isinstance(own, ast.FunctionDef)]
        parts.append(_entry(f"{module}.{name}", node))
        if isinstance(node, ast.ClassDef):
            parts += [_entry(f"{name}.{own.name}", own) for own in members if own.name[0] != "_"]
    return "\n\n".join(parts)


def _entry(name: str, node: ast.ClassDef | ast.FunctionDef) -> str:
    starts = [own for own in node.body if getattr(own, "name", "") == "__init__"]
    call = starts[0] if isinstance(node, ast.ClassDef) and starts else node
    if isinstance(call, ast.FunctionDef) and "property" not in map(
        ast.unparse, call.decorator_list
    ):
        for argument in (own for own in ast.walk(call.args) if isinstance(own, ast.arg)):
            argument.annotation = None
        name += f"({ast.unparse(call.args).removeprefix('self').removeprefix(', ')})"
    summary, _, details = (ast.get_docstring(node) or "").partition("\n\n")
    signature = f"```python\n{fill(name, 96, subsequent_indent='    ')}\n```"
    return "\n\n".join([signature, summary, f"```text\n{details}\n```" * bool(details)])
