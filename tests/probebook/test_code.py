import pytest

from probebook.code import code_digest

_IMPORTS = """
import re, numpy as np, pandas as pd
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from sklearn.linear_model import Ridge

@dataclass
class Own:
    size: int
    def twice(self): return 2 * self.size
"""


def _digest(value, imports=_IMPORTS):
    exec(
        f"{imports}\nvalue = {value}\ndef step(): return value",
        variables := {"__name__": "__main__"},
    )
    return code_digest(variables["step"])


@pytest.mark.parametrize(
    "value",
    [
        "re.compile('e{}$')",
        "re.compile('e{}$').search",
        "Path('file{}')",
        "Path('folder{}/file')",
        "partial(round, ndigits={})",
        "Own({})",
        "Ridge({})",
        "Ridge().fit([[0], [1]], [0, {}])",
        "[np.sin, np.cos][{} - 1]",
        "dict([((1, {}), 0)])",
        "pd.Series([1], index=[{}])",
        "pd.DataFrame([pd.Timestamp(2020, 1, {})])",
        "lambda: {}",
    ],
)
def test_any_value_that_a_function_reads_is_part_of_its_key(value):
    assert _digest(value.format(1)) == _digest(value.format(1)) != _digest(value.format(2))


def test_so_are_the_methods_of_a_notebooks_own_class():
    assert _digest("Own(1)") != _digest("Own(1)", _IMPORTS.replace("2 *", "3 *"))


def test_so_are_the_methods_that_it_inherits():
    heir = _IMPORTS + "class Heir(Own): pass"
    assert _digest("Heir(1)", heir) != _digest("Heir(1)", heir.replace("2 *", "3 *"))


def test_so_is_a_decorator_that_the_notebook_defines():
    decorated = """
from functools import wraps
def scaled(function):
    @wraps(function)
    def outer(): return 2 * function()
    return outer
@scaled
def one(): return 1
"""
    assert _digest("one", decorated) != _digest("one", decorated.replace("2 *", "3 *"))
