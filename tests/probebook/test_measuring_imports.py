"""A measurement may read only those of our modules whose edits mark its result out of date."""

import ast
import inspect
import symtable
from importlib import import_module
from pathlib import Path

import pytest

from lib import source
from tests.kernel import STEMS, code_cells, is_measuring

_IMPORT = ast.Import | ast.ImportFrom


def _modules_by_name(statement):
    """For each name that an import takes from our packages, the modules that it comes from."""
    modules = {}
    for alias in statement.names:
        home = statement.module if isinstance(statement, ast.ImportFrom) else alias.name
        if home.partition(".")[0] in ("lib", "probebook"):
            name, variables = alias.asname or alias.name.partition(".")[0], {}
            exec(ast.unparse(statement), variables)
            modules[name] = {import_module(home), inspect.getmodule(variables[name])} - {None}
    return modules


def _globals_read(scope):
    symbols = scope.get_symbols()
    names = {symbol.get_name() for symbol in symbols if symbol.is_global()}
    return names.union(*map(_globals_read, scope.get_children()))


def _unwatched_modules(notebook):
    """The modules of ours that the measuring functions reach, and that neither list holds."""
    statements = [s for cell in code_cells(notebook) for s in ast.parse(cell.source).body]
    imported, defined = {}, {}
    for statement in statements:
        if isinstance(statement, _IMPORT):
            imported |= _modules_by_name(statement)
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defined[statement.name] = statement
    waiting = [name for name, statement in defined.items() if is_measuring(statement)]
    assert waiting
    modules = set()
    while waiting:
        name = waiting.pop()
        modules |= imported.get(name, set())
        if definition := defined.pop(name, None):
            waiting += _globals_read(symtable.symtable(ast.unparse(definition), name, "exec"))
            for inner in (node for node in ast.walk(definition) if isinstance(node, _IMPORT)):
                modules.update(*_modules_by_name(inner).values())
    watched = {*source.VECTOR_FILES, *source.RESULT_FILES}
    unwatched = (module for module in modules if Path(module.__file__).resolve() not in watched)
    return {m.__name__ for m in unwatched if m.__name__.startswith(("lib.", "probebook."))}


_CARELESS = """\
# %%
from lib import plots
from probebook import comparison, diagrams, reduce
from probebook.levels import LEVELS


def helper(diagrams):
    from probebook.claims.checks import peak

    return [peak(diagrams) for _ in LEVELS]


def draw():
    comparison.show()


@chapter.measure
def result():
    return reduce.rounded(helper(plots.BLUE))
"""


def test_the_check_follows_helpers_and_inner_imports():
    expected = {"lib.plots", "probebook.levels", "probebook.claims.checks"}
    assert _unwatched_modules(_CARELESS) == expected


@pytest.mark.parametrize("stem", STEMS)
def test_no_measurement_reads_a_module_that_only_makes_pages(stem):
    assert _unwatched_modules(stem) <= {"probebook.markup"}
