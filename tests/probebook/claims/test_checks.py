"""The verdict logic, on made-up results."""

import math

import pandas as pd
import pytest

from lib.stats import bootstrap
from lib.support.digests import checksum
from probebook.claims.checks import Check, beside, data_wanted, either, outcome, require
from probebook.claims.rules import RULES_FILE, rules, verdict, why_no_verdicts
from probebook.cli.notebooks import Notebook
from probebook.paths import PROJECT


def _check(low, high, *bounds):
    return require("x", [(low + high) / 2, *[low] * 50, *[high] * 50], *bounds)


GOOD, STRADDLING, BAD = (_check(low, low + 2, ">=", 5) for low in (6, 4, 1))


@pytest.mark.parametrize(
    ("low", "high", "bounds", "expected"),
    [
        (5, 6, (">=", 5), "met"),
        (5, 6, (">", 5), "open"),
        (4, 5, (">=", 5), "open"),
        (4, 5, (">", 5), "missed"),
        (4, 5, ("<=", 5), "met"),
        (5, 6, ("<", 5), "missed"),
        (0.3 - 0.2, 1, (">=", 0.1), "met"),
        (7, 11, (">=", 7, "<=", 11), "met"),
        (9, 12, (">=", 7, "<=", 11), "open"),
        (1, 12, (">=", 7, "<=", 11), "open"),
        (12, 12, (">=", 7, "<=", 11), "missed"),
        (1, 6, (">=", 7, "<=", 11), "missed"),
        (math.nan, math.nan, (">=", 5), "open"),
    ],
)
def test_an_interval_meets_misses_or_straddles(low, high, bounds, expected):
    assert _check(low, high, *bounds).outcome == expected


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ([GOOD, GOOD], "met"),
        ([GOOD, STRADDLING], "open"),
        ([GOOD, STRADDLING, BAD], "missed"),
        (either(GOOD, BAD), "met"),
        (either(STRADDLING, BAD), "open"),
        (either(BAD, BAD), "missed"),
        ([BAD, *either(GOOD, GOOD)], "missed"),
        ([GOOD, beside("y", 0, ">=", 5)], "met"),
    ],
)
def test_parts_combine(checks, expected):
    assert outcome(checks) == expected


@pytest.mark.parametrize(
    ("checks", "amount"),
    [
        ([GOOD, _check(4, 8, ">=", 5)], "About 5 times"),  # half the width takes four times
        ([_check(4, 8, ">=", 5), _check(2, 10, ">=", 5)], "About 30 times"),
        ([_check(2, 6, ">=", 5), _check(2, 10, ">=", 5)], "About 5 times"),  # one miss is enough
        ([STRADDLING], "Even 100 times"),
        ([Check("bounds on a count", 3, 3, 5, ((">=", 4),))], ""),
    ],
)
def test_an_open_rule_says_how_much_data_would_decide_it(checks, amount):
    assert data_wanted(checks, lambda: checks).partition(" the test")[0] == amount


@pytest.mark.parametrize(("margin", "times"), [(1, 5), (0.3, 100)])
def test_the_data_that_a_count_wants_depends_on_the_means_that_are_counted(margin, times):
    rows = pd.DataFrame({"row": range(400), "x": [-20.0, 20.0] * 200})  # a standard error of 1

    def count():
        means = bootstrap.means(rows, "x", "s", by=None) + margin
        return [require("tasks above zero", (means > 0).sum(axis=1), ">=", 1, digits=0)]

    assert data_wanted(count(), count).startswith(f"About {times} times")


def test_how_a_check_reads():
    check = Check("x", -0.001, -0.25, math.inf, ((">=", -0.15), ("<", 0.15)))
    assert (check.found, check.asked) == ("0.00 [−0.25, ∞]", "≥ −0.15 and < 0.15")
    assert require("x", 0.5, ">", 0).found == "0.50"


def test_no_number_rounds_onto_its_threshold():
    assert _check(0.2496, 0.3, ">=", 0.25).found == "0.2748 [0.2496, 0.3000]"
    assert _check(0.25, 0.31, ">=", 0.25).found == "0.28 [0.25, 0.31]"
    assert require("x", -0.004, ">", 0).found == "−0.004"


def test_an_analogue_neither_confirms_nor_refutes():
    def words(evidence):
        return [verdict(result, evidence) for result in ("met", "open", "missed")]

    assert words("analogue") == ["same pattern", "inconclusive", "different pattern"]
    assert words("direct") == words("rebuilt") == ["holds", "inconclusive", "does not hold"]


def test_kinds_of_evidence():
    def analogues(**run):
        return " ".join(c for c, rule in rules().items() if rule.evidence(**run) == "analogue")

    assert analogues(kind="senteval", papers_model=True, full_training=True) == "N4 N5"
    of_gridloc = " ".join(f"N{number}" for number in range(7, 19))
    assert analogues(kind="senteval", papers_model=True) == f"N4 N5 {of_gridloc}"
    rebuilt = "N1 N2 N4 N5 N7 N8 N9 N11 N12 N16 N17 N18"
    assert analogues(kind="text", papers_model=True, full_training=True) == rebuilt
    assert set(rules()) - set(analogues(kind="senteval", papers_model=False).split()) == {"N3"}
    kinds = [rules()["M1"].evidence(kind=kind, papers_model=True) for kind in ("senteval", "text")]
    assert analogues(kind="trees", papers_model=True, full_training=True) == "N4 N5"
    assert kinds == ["direct", "rebuilt"]


def test_public_data_is_direct_only_where_every_task_is_official():
    kinds = {c: r.evidence(kind="public", papers_model=True) for c, r in rules().items()}
    direct = [claim for claim, evidence in kinds.items() if evidence == "direct"]
    assert direct == [*(f"M{number}" for number in range(4, 18)), "M22", "N6"]
    assert {kinds[claim] for claim in ("M1", "M18", "N1", "N19")} == {"rebuilt"}


def test_trials_give_no_verdict():
    runs = [(k, p) for k in ("builtin", "text") for p in ("smoke", "quick", "reference", "paper")]
    judging = [run for run in runs if not why_no_verdicts(*run)]
    assert judging == [("text", "reference"), ("text", "paper")]


def test_each_rule_names_the_chapter_that_judges_it():
    sources = {Notebook(p).name: p.read_text() for p in (PROJECT / "notebooks").glob("*.py")}
    assert len(rules()) == 41
    assert all(f'"{claim}"' in sources[rule.chapter] for claim, rule in rules().items())


def test_the_rules_are_still_those_fixed_in_advance():
    assert checksum(RULES_FILE).startswith("1387c421426e80f2")
