"""The chapters use only what the manual lists, so a reader can do whatever they do."""

import ast
import importlib
import inspect
import re
from importlib.util import find_spec
from operator import attrgetter

import jupytext
import pandas as pd
import pytest
from matplotlib.axes import Axes

from lib import Study
from lib.corpora.table import Table
from probebook import Chapter
from probebook.cli import signatures
from probebook.corpora.task import Task
from probebook.paths import PROJECT

SCRIPTS = sorted((PROJECT / "notebooks").glob("[0-9]*.py"))
MARKS = re.findall(r"<!-- (.+?) -->", (PROJECT / "book/manual/calls.md").read_text("utf-8"))
LISTED = {f"{module}.{name}" for module, *names in map(str.split, MARKS) for name in names}
LISTED |= {"lib.Study", "probebook.Chapter"}
INTERNAL_MEMBERS = {"experiments", *vars(Table), *vars(Task)} - {
    *(name.rpartition(".")[2] for name in LISTED),
    *dir(pd.DataFrame),
    *dir(Axes),
    *("built", "analogue", "variant"),  # which describe a task, and are columns too
}


def _tree(script):
    cells = jupytext.reads(script, "py:percent").cells
    return ast.parse("\n".join(cell.source for cell in cells if cell.cell_type == "code"))


def _is_module(name):
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def _imports(tree):
    """The full name of each thing of ours that is imported, by the name that it gets."""
    names = {}
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            full = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if full.partition(".")[0] in ("lib", "probebook"):
                names[alias.asname or alias.name] = full
    return names


def unlisted(script):
    tree = _tree(script)
    imports = _imports(tree)
    used = {name for name in imports.values() if not _is_module(name)}
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    for node in attributes:
        if _is_module(owner := imports.get(ast.unparse(node.value), "nothing.of.ours")):
            used.add(f"{owner}.{node.attr}")
    # No object's type is known here, so members go by their names alone.
    members = {node.attr for node in attributes}
    private = {name for name in members if re.match("_[a-z]", name)}
    return (used - LISTED) | private | (members & INTERNAL_MEMBERS)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_chapter_uses_only_listed_names(script):
    assert unlisted(script.read_text("utf-8")) == set()


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from lib.store.keys import result_key", "lib.store.keys.result_key"),
        ("def f():\n    from lib import plots\n    plots.find_fonts", "lib.plots.find_fonts"),
        ("import lib.plots as p\np.find_fonts", "lib.plots.find_fonts"),
        ("import lib.plots\nlib.plots.find_fonts", "lib.plots.find_fonts"),
        ("study.table.with_splits()", "with_splits"),
        ("chapter._live", "_live"),
        ("study.experiments[0]", "experiments"),
    ],
)
def test_an_unlisted_name_is_noticed(code, name):
    assert unlisted(f"# %%\n{code}\n") == {name}


def test_the_chapters_import_from_few_modules():
    names = {name for path in SCRIPTS for name in _imports(_tree(path.read_text("utf-8"))).values()}
    modules = {name if _is_module(name) else name.rpartition(".")[0] for name in names}
    assert len(modules) <= 14, sorted(modules)


def test_every_listed_name_exists_and_every_public_method_is_shown():
    page = "\n".join(signatures.describe(*mark.split()) for mark in MARKS)
    for module, *names in map(str.split, MARKS):
        attrgetter(*names)(importlib.import_module(module))
    for cls in (Study, Chapter):
        methods = [name for name, _ in inspect.getmembers(cls, callable) if name[0] != "_"]
        assert [name for name in methods if f"{cls.__name__}.{name}(" not in page] == []


def test_a_study_has_few_methods():
    assert len([name for name in vars(Study) if not name.startswith("_")]) <= 30
