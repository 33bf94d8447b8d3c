"""From a chapter's checks to its results, and from those to the joined table."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from lib.errors import Unavailable
from probebook import markup
from probebook.claims.checks import require
from probebook.claims.ledger import Ledger
from probebook.cli import render, verdict_pages
from probebook.cli.scorecard import join_claims, tally_lines
from probebook.page import Page
from probebook.settings import Settings
from probebook.written import tree

HOLDS, STRADDLES, FAILS = ([value, *[value - 1, value + 1] * 50] for value in (2, 0, -2))


def _statistic(draws):
    if draws is None:
        raise Unavailable("No <such> tokens.")
    return [require("gain", draws, ">", 0)]


@pytest.fixture
def judged(tmp_path):
    def run(profile="reference", kind="text", papers_model=True, **settings):
        def save(name, table):
            (tmp_path / "word_order" / f"{name}.csv").write_bytes(markup.as_csv(table))
            return name

        (tmp_path / "word_order").mkdir(exist_ok=True)
        settings = Settings.from_parameters({"profile": profile, **settings})
        page = SimpleNamespace(save=save, published=partial(Page.published, None))
        ledger = Ledger(page, settings, kind, papers_model=papers_model)
        ledger.tasks = {"BShift"}
        ledger.judge("M9", _statistic, FAILS)  # as if the cell were run twice
        ledger.judge("M9", _statistic, HOLDS, {"fewer": FAILS}, nulls={"a": HOLDS, "b": STRADDLES})
        ledger.judge("M10", _statistic, STRADDLES, {"fewer": HOLDS})
        ledger.judge("M11", _statistic, FAILS)
        ledger.judge("M12", _statistic, None)
        ledger.judge("M1", _statistic, HOLDS)
        finished = {
            "word_order": {"file": "05", "key": "a"},
            "data": {"file": "01", "key": "b", "stopped": "No file."},
        }
        record = {
            "data": {"kind": kind},
            "model": {},
            "settings": vars(settings),
            "chapters": finished,
        }
        folder = SimpleNamespace(shown_results=lambda: tree(tmp_path), record=record)
        claims = join_claims(folder, finished)
        return verdict_pages.Run(record, claims, finished)

    return run


def test_results_that_hold_straddle_and_fail(judged):
    run = judged()
    claims = run.claims
    assert len(claims) == 41
    assert claims["verdict"][["M9", "M10", "M11"]].tolist() == [
        "holds",
        "inconclusive",
        "does not hold",
    ]
    assert claims.loc["M9", "value"] == "gain: 2.00 [1.00, 3.00]"
    assert list(claims.index[claims["remark"].str.contains("decide it")]) == ["M10"]
    assert claims["null"][claims["null"] != ""].to_dict() == {"M9": "a"}
    assert claims["reason"][["M12", "M1", "M22", "N1"]].tolist() == [
        "No <such> tokens.",
        "It needs SentLen, which this chapter lacks here.",
        "No file.",
        "Its chapter was not run.",
    ]
    assert tally_lines(claims) == [
        "rebuilt on other text: 1 holds by a rule that a null meets too, 1 is inconclusive and 1 "
        "does not hold",
        "not testable here: 38",
    ]
    _, failed, flagged = verdict_pages.findings(run, None).split("\n\n")
    assert ">M11<" in failed and ">M9<" in flagged and "M10" not in failed + flagged
    assert "No &lt;such&gt; tokens." in verdict_pages.table(run, None)


def test_an_example_of_what_holds_must_hold_and_beat_its_nulls(judged):
    run = judged()
    assert "What holds" not in verdict_pages.findings(run, None)
    run.claims.loc["M10", "verdict"] = "holds"
    assert ">M10<" in verdict_pages.findings(run, None).split("What holds")[1].splitlines()[0]
    run.claims.loc["M10", "null"] = "a"
    assert "What holds" not in verdict_pages.findings(run, None)


def test_the_findings_name_every_rule_that_a_null_meets(judged):
    run = judged()
    run.claims.loc[["M10", "M11"], "null"] = "a"
    flagged = verdict_pages.findings(run, None).split("\n\n")[-1]
    assert all(f">{claim}<" in flagged for claim in ("M9", "M10", "M11"))


def test_a_doubt_stands_beside_its_verdict(judged):
    run = judged()
    run.claims.loc["M9", "remark"] = "The <rule> is weak."
    assert "The &lt;rule&gt; is weak." in verdict_pages.table(run, None)


def test_a_chapter_that_has_lost_its_results_counts_as_missing(judged):
    run = judged()
    assert "Incomplete" not in verdict_pages.findings(run, None)
    findings = verdict_pages.findings(replace(run, finished=["word_order"]), None)
    assert "lacks 1 of the 2 chapters, and so 1 claim." in findings


def test_the_table_gives_each_rule_and_marks_the_claims_of_an_edited_notebook(judged):
    table = verdict_pages.table(replace(judged(), changed=["word_order"]), None)
    rows = {
        r["data-claim"]: r.get_text() for r in BeautifulSoup(table, "html.parser")("tr")[1:] if r.td
    }
    assert "Holds if: Spearman(layer, accuracy) ≤ -0.7" in rows["M1"]
    assert [c for c, text in rows.items() if "has changed" in text] == "M1 M9 M10 M11 M12".split()


def test_another_model_is_an_analogue(judged):
    run = judged(papers_model=False)
    assert run.claims["verdict"][["M9", "M11"]].tolist() == ["same pattern", "different pattern"]
    findings = verdict_pages.findings(run, None)
    assert ">M11<" in findings.partition("A different pattern:")[2]
    assert "does not hold" not in findings


@pytest.mark.parametrize("run", [{"profile": "quick"}, {"kind": "builtin"}, {"seeds": 2}])
def test_a_trial_has_values_and_no_verdict(judged, run):
    row = judged(**run).claims.loc["M9"]
    assert (row["verdict"], row["value"]) == ("not testable here", "gain: 2.00 [1.00, 3.00]")
    assert row["reason"] and not pd.isna(row["reason"])


def test_the_edition_stands_beside_a_run(judged):
    edition = render._edition_beside(SimpleNamespace(record={}))
    assert edition.claims.loc["M9", "value"].split("; ")[0] in verdict_pages.table(
        judged(), edition
    )
