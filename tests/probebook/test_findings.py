"""Every assert of every written finding holds on the edition, and fails once its results change."""

import ast
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from probebook.paths import PROJECT
from tests.kernel import STEMS, code_cells, kernel, run_all

pytestmark = pytest.mark.slow
NUMBERS = [lambda x: -x, lambda x: 0 * x, lambda x: 4 * x, lambda x: x + 1, lambda x: x[::-1]]


def _findings(stem):
    cells = [cell for cell in code_cells(stem) if "finding" in cell.metadata.get("tags", [])]
    return [ast.parse(cell.source).body[-1] for cell in cells]


def _altered(value):
    """Copies with one part changed: numbers negated, scaled, raised or reversed; words replaced."""
    if isinstance(value, dict):
        yield from (value | {key: new} for key, part in value.items() for new in _altered(part))
    elif isinstance(value, pd.DataFrame):
        for column in value:
            for new in _altered(value[column]):
                (copy := value.copy())[column] = new
                yield copy
    elif isinstance(value, pd.Series):
        numeric = pd.api.types.is_numeric_dtype(value)
        for change in NUMBERS if numeric else [lambda x: np.full(len(x), "?")]:
            changed = change(value.to_numpy(float if numeric else object))
            yield pd.Series(changed, value.index, name=value.name)


def _can_fail(statements, variables):
    program = compile(ast.Module(statements, []), "finding", "exec")
    read = {node.id for line in statements for node in ast.walk(line) if isinstance(node, ast.Name)}
    exec(program, dict(variables))
    for name in sorted(read & variables.keys()):
        for new in _altered(variables[name]):
            with suppress(LookupError, TypeError, ValueError):  # which is no contradiction
                try:
                    exec(program, variables | {name: new})
                except AssertionError:
                    return True
    return False


def test_an_assert_that_says_nothing_is_noticed():
    variables = {"rho": pd.Series([0.1, 0.5])}
    assert _can_fail(ast.parse("assert rho.max() > 0.4").body, variables)
    assert not _can_fail(ast.parse("assert rho.max() >= rho.min()").body, variables)


@pytest.mark.parametrize("stem", STEMS)
def test_each_assert_fails_on_altered_results(stem, tmp_path):
    with kernel() as shell:
        shown = run_all(shell, stem, replay="edition", out=str(tmp_path))
        variables = dict(shell.user_ns)
    assert shown.count('class="finding"') == len(_findings(stem)) > 0
    for finding in _findings(stem):
        asserts = [line for line in finding.body if isinstance(line, ast.Assert)]
        assert asserts, finding.name
        for check in asserts:
            before = [
                line for line in finding.body[: finding.body.index(check)] if line not in asserts
            ]
            assert _can_fail([*before, check], variables), ast.unparse(check)


def test_a_contradicted_finding_is_withdrawn(tmp_path):
    text = (PROJECT / "notebooks/00_first_probe.py").read_text("utf-8")
    contradicted = text.replace(
        "@chapter.finding", "accuracy['accuracy'] = 0.5\n@chapter.finding", 1
    )
    with kernel() as shell:
        shown = run_all(shell, contradicted, replay="edition", out=str(tmp_path))
    assert "A finding is withdrawn." in shown and 'id="order-is-worked-out' not in shown
    assert 'id="the-probe-looks-at-the-swap"' in shown
