import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from lib.models.facts import ModelFacts
from lib.stats.scores import Scorer, holm, paired_curves
from probebook.claims.checks import as_in_bert

RANDOM = np.random.default_rng(1)
CLASSES = RANDOM.choice(3, 300, p=[0.7, 0.2, 0.1])
GUESSES = np.where(RANDOM.random(300) < 0.6, CLASSES, 0)
NUMBERS = 1e9 + RANDOM.normal(size=300)
ESTIMATES = NUMBERS + RANDOM.normal(size=300) / 2


def one(predicted):
    return np.asarray(predicted)[None, :, None]


@pytest.mark.parametrize(
    ("metric", "reference", "gold", "predicted"),
    [
        ("accuracy", metrics.accuracy_score, CLASSES, GUESSES),
        ("balanced_accuracy", metrics.balanced_accuracy_score, CLASSES, GUESSES),
        ("r2", metrics.r2_score, NUMBERS, ESTIMATES),
        ("mean_absolute_error", metrics.mean_absolute_error, NUMBERS, ESTIMATES),
    ],
)
def test_scores_and_intervals_equal_scikit_learns_and_scipys(metric, reference, gold, predicted):
    value, low, high = Scorer(metric, gold).intervals(one(predicted)).iloc[0]
    assert value == pytest.approx(reference(gold, predicted))
    options = {"paired": True, "vectorized": False, "method": "percentile", "n_resamples": 1000}
    theirs = stats.bootstrap((gold, predicted), reference, rng=0, **options).confidence_interval
    assert (low, high) == pytest.approx(theirs, abs=0.1 * (high - low))


def test_copies_in_one_group_add_no_certainty():
    alone = Scorer("accuracy", CLASSES)
    copies = [np.repeat(values, 4) for values in (CLASSES, np.arange(300), GUESSES)]
    grouped, always = Scorer("accuracy", *copies[:2]), np.zeros((1, 1200, 1))
    assert grouped.intervals(one(copies[2])).to_numpy() == pytest.approx(
        alone.intervals(one(GUESSES)).to_numpy()
    )
    assert grouped.p_values(one(copies[2]), always) == alone.p_values(one(GUESSES), always[:, :300])


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (14, 6), (3, 3), (0, 0)])
def test_the_paired_test_is_mcnemars_exact_test(wins, losses):
    ours, theirs = np.ones(100), np.ones(100)
    theirs[:wins], ours[wins : wins + losses] = 0, 0
    expected = stats.binomtest(wins, wins + losses).pvalue if wins else 1
    (p,) = Scorer("accuracy", np.ones(100)).p_values(one(ours), one(theirs))
    assert p == pytest.approx(expected, abs=0.01)


def test_a_difference_is_paired():
    difference = Scorer("accuracy", CLASSES).intervals(one(GUESSES), minus=one(GUESSES))
    assert difference.iloc[0].tolist() == [0, 0, 0]


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.8]).tolist() == [1, 1]


def test_models_of_other_depths_are_matched_by_relative_depth():
    ours, theirs = (np.broadcast_to(np.linspace(0, 1, n), (2, 5, n)) for n in (5, 9))
    curves = paired_curves(Scorer("mean", np.zeros(5)), ours, theirs + 0.25)
    assert curves["compared_layer"].tolist() == [0, 2, 4, 6, 8]
    assert curves[["value", "low", "high"]].to_numpy() == pytest.approx(0.25)


def test_a_constant_guess_stays_at_chance_however_rare_the_classes():
    gold = np.array([0] * 100 + [*range(1, 50)] * 2)
    scores = Scorer("balanced_accuracy", gold).intervals(one(np.zeros_like(gold)))
    assert scores.iloc[0].tolist() == pytest.approx([1 / 50] * 3)


@pytest.mark.parametrize("depth", [2, 6, 12, 24, 28])
def test_figures_claims_and_comparisons_match_layers_alike(depth):
    facts, layers = ModelFacts("m", depth, None, None, "last", None), np.arange(depth + 1)
    drawn = [facts.like(layer)[0] for layer in range(1, 13)]
    judged = as_in_bert(pd.DataFrame([layers]))
    compared = paired_curves(Scorer("mean", [0]), np.zeros((1, 1, 13)), layers[None, None])
    assert drawn == judged.iloc[0].tolist() == compared["compared_layer"][1:].tolist()
    assert drawn[-1] == depth and drawn[5] == depth // 2
