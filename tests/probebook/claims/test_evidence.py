"""How far a verdict can be trusted: its interval, its training, and the paper's own number."""

import numpy as np
import pandas as pd
import pytest

from lib.stats import bootstrap
from probebook import reduce
from probebook.claims import niu
from probebook.claims.checks import Check, beside_the_paper
from probebook.claims.rules import rules
from probebook.cli.scorecard import tally_lines
from probebook.corpora.task import Task
from probebook.corpora.tasks import Example
from probebook.paths import PROJECT


def test_intervals_cover_the_truth_only_when_target_words_are_drawn_whole():
    """Each verb is easy or hard, and has from 1 to 40 sentences."""
    random, covered = np.random.default_rng(0), {"by word": [], "by row": []}
    for _ in range(150):
        words = np.repeat(np.arange(120), random.geometric(0.15, 120).clip(max=40))
        correct = random.random(len(words)) < random.beta(0.8, 0.2, 120)[words]
        rows = pd.DataFrame({"row": range(len(words)), "correct": correct})
        joined = reduce.by_target_word({"Tense": rows}, {"Tense": pd.Series(words)})["Tense"]
        for name, frame in {"by word": joined, "by row": rows}.items():
            _, low, high = bootstrap.interval(bootstrap.means(frame, "correct", "Tense", by=None))
            covered[name].append(low <= 0.8 <= high)
    assert 0.9 <= np.mean(covered["by word"]) <= 0.99 and np.mean(covered["by row"]) < 0.7


def test_target_words_go_by_the_rows_of_a_studys_frames():
    def examples(*verbs):
        return [Example(f"{n} {verb}", "PAST", ("X", "X"), (1,)) for n, verb in enumerate(verbs)]

    task = Task.of("Tense", examples("a", "b"), examples("c"), examples("ran", "sat", "Ran"))
    assert task.target_words().to_dict() == {0: 0, 1: 1, 2: 0}
    frame = pd.DataFrame({"row": [2, 1]})
    results = {"small": {"Tense": {"r": frame}, "BShift": frame}}
    joined = reduce.by_target_word(results, {"Tense": task.target_words()})["small"]
    assert joined["Tense"]["r"]["document"].tolist() == [0, 1] and joined["BShift"] is frame


@pytest.mark.parametrize(
    ("sentences", "epochs", "is_full"),
    [(60_000, 30, True), (60_000, 10, False), (3_000, 900, False)],
)
def test_a_full_training_needs_sentences_as_well_as_updates(sentences, epochs, is_full):
    updates = np.arange(1, epochs + 1) * (sentences // 64)
    assert niu.fully_trained(pd.DataFrame({"task": "BShift", "updates": updates})) == is_full


def test_a_task_from_the_novels_is_no_direct_evidence():
    run = {"kind": "public", "papers_model": True, "full_training": True}
    assert [rules()["N15"].evidence(**run, built=b) for b in (False, True)] == ["direct", "rebuilt"]


def test_a_claim_says_whether_its_interval_holds_the_papers_number():
    checks = [Check(name, 0.2, 0.104, 0.3, ()) for name in "abc"]
    assert beside_the_paper(checks, {"a": 0.1, "b": -0.4}) == (
        "Published, and inside our interval: 0.1 (a). "
        "Published, and outside our interval: −0.4 (b)."
    )


def test_every_published_number_meets_a_statistic(edition):
    ours = pd.concat(map(pd.read_csv, edition.glob("results/*/claim_values.csv")))
    theirs = pd.read_csv(PROJECT / "book/published/claim_statistics.csv")
    assert len(theirs.merge(ours[["id", "statistic"]].drop_duplicates())) == len(theirs)


def test_a_void_rule_stands_outside_the_tally():
    claims = pd.DataFrame({"evidence": "direct", "verdict": ["holds", "void"], "null": ""})
    assert tally_lines(claims) == ["direct: 1 holds", "void: 1"]
