"""What would mislead is said: of the study's table, of other tables, and of the scores."""

import warnings

import numpy as np
import pandas as pd
import pytest

from lib import Study
from lib.store.budget import entries
from lib.store.entries import Store
from tests.planted import cued


@pytest.fixture
def study(tiny_bert):
    return lambda table, **options: Study(table, model=tiny_bert, probe="linear", **options)


def _warnings(work):
    with warnings.catch_warnings(record=True, action="always") as caught:
        work()
    assert {warning.filename for warning in caught} <= {__file__}
    return [str(warning.message) for warning in caught]


def _other(**columns):
    return cued(40, seed=1).assign(**columns)


def test_a_cut_that_makes_rows_identical_is_blamed_and_nothing_else(study):
    table = _other(sentence=lambda rows: "the " * 200 + rows["sentence"])
    (said,) = _warnings(lambda: study(table).vectors(1))
    assert "The cut makes 40 of them identical" in said and "unknown" not in said


def test_every_table_gets_the_same_checks_by_its_name(study, tmp_path):
    _other(sentence=[f"ก{'ข' * n}" for n in range(40)]).to_csv(tmp_path / "thai.csv")
    long = _other(sentence=lambda rows: "the " * 200 + rows["sentence"])
    frames = []
    said = _warnings(
        lambda: frames.append(study(cued()).accuracy(on=[long, tmp_path / "thai.csv"]))
    )
    assert any(doubt.startswith("In table 1: Cut at the limit") for doubt in said)
    assert any(doubt.startswith("In thai.csv: tiny-bert cannot read") for doubt in said)
    assert set(frames[0]["table"]) == {"table 1", "thai.csv"}


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (_other(label=[0, 1, -1, 1] * 10), {}, "Kept as a class: '-1'"),
        (_other(label=np.arange(40) / 4), {}, "have decimals"),
        (_other().rename(columns={"label": "mood"}), {}, "'mood', is taken for the label"),
        (_other(split="train"), {}, "All rows are in one split"),
        (_other(split=["train"] * 30 + ["dev"] * 10), {}, "serve as the test split"),
        (_other(at=1), {"word": "at"}, "counted from 0"),
    ],
)
def test_a_guess_is_a_warning(study, table, options, words):
    assert words in " ".join(_warnings(lambda: study(table, **options)))


def test_a_clean_table_gives_no_warning_and_no_remark(study):
    assert not _warnings(lambda: study(cued().assign(notes="")).accuracy())
    assert "remark" not in study(cued()).accuracy()


def test_twins_in_two_folds_score_below_chance_and_the_cause_is_named(study):
    nouns = cued(60)["sentence"]
    rows = [
        (f"{text} {n} {end}", end, f"pair {n}", f"{n}{end}")
        for n, text in enumerate(nouns)
        for end in "ab"
    ]
    table = pd.DataFrame(rows, columns=["text", "label", "couple", "id"])
    table["label"] = np.random.default_rng(0).permuted([["x", "y"]] * 60, axis=1).ravel()
    with pytest.warns(UserWarning, match="Below chance.*twin.*perhaps 'couple'\\."):
        scores = study(table, penalty=0.01).accuracy()
    assert ((scores["high"] < 0.5) == scores["remark"].str.startswith("Below chance")).all()
    assert "remark" not in study(table, penalty=0.01, group="couple").accuracy()


@pytest.mark.filterwarnings("ignore")
def test_one_class_predicted_is_said_and_is_no_certainty(tiny_bert):
    own = Study(
        cued().assign(scene=np.arange(150) // 2), model=tiny_bert, probe="linear", group="scene"
    )
    other = _other(sentence=[f"otter otter otter {n}" for n in range(40)], scene=np.arange(40) // 2)
    first = own.accuracy(on=other).iloc[0]
    assert first["remark"].startswith("One class predicted")
    np.testing.assert_allclose(
        first[["accuracy", "low", "high"]].astype(float), [0.5, 0.272, 0.728], atol=1e-3
    )
    legend = [text.get_text() for text in own.plot(on=other).legends[0].get_texts()]
    assert "one class predicted" in legend


@pytest.mark.parametrize("budget", [20_000, 200_000, 600_000])
def test_a_study_keeps_within_a_stated_budget_or_encodes_nothing(
    tiny_bert, empty_store, monkeypatch, budget
):
    monkeypatch.setenv("PROBEBOOK_BUDGET_GB", str(budget / 1e9))
    study = Study(cued(), model=tiny_bert, epochs=1)
    if budget < 50_000:
        with pytest.raises(ValueError, match="PROBEBOOK_BUDGET_GB"):
            study.accuracy()
        assert "vectors" not in {entry.kind for entry in entries(Store())}
    else:
        assert len(study.accuracy()) == 4
    assert sum(entry.size for entry in entries(Store())) <= budget
