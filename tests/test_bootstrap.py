import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lib.stats import bootstrap


def _tokens():
    rng = np.random.default_rng(0)
    rows = [
        (seed, s, "ab"[t % 2]) for seed in range(3) for s in range(12) for t in range(2 + s % 3)
    ]
    index = pd.MultiIndex.from_tuples(rows, names=["seed", "sentence", "token"])
    table = pd.DataFrame(rng.normal(size=(len(rows), 2)), index, [1, 2])
    return table.mask(rng.random(table.shape) < 0.2)


@pytest.mark.parametrize("draw", [0, 1, 500])
def test_a_draw_is_the_mean_of_the_rows_copied_out(draw):
    table = _tokens()
    sentences, seeds = (bootstrap._drawn(*own)[draw] for own in [("x", 12), ("x seeds", 3)])
    runs = [pd.concat(table.xs((seed, s)) for s in sentences) for seed in seeds]
    assert bootstrap.means(table, "x").loc[draw].tolist() == pytest.approx(pd.concat(runs).mean())
    by_token = pd.concat(runs).groupby("token").mean().stack()
    assert bootstrap.means(table, "x", by="token").loc[draw].to_dict() == pytest.approx(
        dict(by_token)
    )
    each = bootstrap.per_seed(table, "x").loc[draw]
    np.testing.assert_allclose(each, [run.mean() for run in runs])


def test_row_weights_give_the_same_draws_as_means():
    table = _tokens().xs(0).fillna(0)
    weights = bootstrap.row_weights(table.index, "x")
    expected = weights @ table.to_numpy() / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(bootstrap.means(table, "x"), expected)


def test_the_first_row_is_the_sample_itself():
    np.testing.assert_allclose(bootstrap.means(_tokens(), "x").loc[0], _tokens().mean())


def test_the_spread_is_that_of_sentences_and_of_seeds():
    rng = np.random.default_rng(0)
    by_sentence = rng.normal(size=(1, 400, 1)).repeat(5, axis=0)
    by_seed = rng.normal(size=(5, 1, 1)).repeat(400, axis=1)
    for values, count in [(by_sentence, 400), (by_seed, 5)]:
        spread = bootstrap.means(values, "x")[0].std()
        assert spread == pytest.approx(values.std() / count**0.5, rel=0.08)


def test_draws_are_paired_by_name():
    values = np.random.default_rng(0).normal(size=(2, 50, 1))
    assert (bootstrap.means(values + 1, "x") - bootstrap.means(values, "x"))[0].std() < 1e-12
    assert (bootstrap.means(values + 1, "x") - bootstrap.means(values, "y"))[0].std() > 0.05


@pytest.mark.parametrize(("ranks", "reference"), [(False, stats.pearsonr), (True, stats.spearmanr)])
def test_correlations_equal_scipy(ranks, reference):
    rows = np.array([[1, 3, 3, 9, 2], [0.1] * 5])
    found = bootstrap.correlate(rows, range(5), ranks=ranks)
    assert found[0] == pytest.approx(reference(rows[0], range(5)).statistic)
    assert np.isnan(found[1])


def test_an_interval_holds_its_value_and_owns_up_to_undefined_draws():
    draws = np.arange(1001.0)
    assert bootstrap.interval([500, *draws]) == (500, 25, 975)
    assert bootstrap.interval([-3, *draws]) == (-3, -3, 975)
    assert bootstrap.interval([500, *draws, *[np.nan] * 50]) == (500, -np.inf, np.inf)
