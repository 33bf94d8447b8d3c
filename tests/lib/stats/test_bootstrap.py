import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from lib.stats import bootstrap
from lib.stats.scores import Scorer


def _tokens():
    rng = np.random.default_rng(0)
    rows = [
        (seed, row, "ab"[t % 2])
        for seed in range(3)
        for row in range(12)
        for t in range(2 + row % 3)
    ]
    values = pd.DataFrame(rng.normal(size=(len(rows), 2)), columns=["x", "y"])
    return pd.DataFrame(rows, columns=["seed", "row", "token"]).join(values.mask(values > 1))


def _draws(values, sample="s"):
    """Of (seeds, rows) values."""
    frame = pd.DataFrame(values).stack().rename_axis(["seed", "row"]).rename("x").reset_index()
    return bootstrap.means(frame, "x", sample, by=None)["x"]


@pytest.mark.parametrize("draw", [0, 1, 500])
def test_a_draw_is_the_mean_of_the_rows_copied_out(draw):
    frame, both = _tokens(), ["x", "y"]
    groups = frame.groupby(["seed", "row"])
    rows = np.vstack([*bootstrap._drawn("s", 12)])[draw]
    runs = [pd.concat(groups.get_group((seed, row)) for row in rows) for seed in range(3)]
    each = bootstrap.per_seed(frame, both, "s", by=None).loc[draw]
    np.testing.assert_allclose(each, [run[both].mean() for run in runs])
    by_token = bootstrap.means(frame.query("seed == 0"), "x", "s", by="token").loc[draw]
    np.testing.assert_allclose(by_token, runs[0].groupby("token")["x"].mean())
    np.testing.assert_allclose(
        bootstrap.means(frame, both, "s", by=None).loc[0], frame[both].mean()
    )


def test_row_weights_and_scores_have_the_same_draws_as_means(monkeypatch):
    values = np.random.default_rng(0).normal(size=(1, 51))
    draws = _draws(values, "groups")
    np.testing.assert_allclose(bootstrap.row_weights(range(51), "groups") @ values[0] / 51, draws)
    monkeypatch.setattr(bootstrap, "CELLS_AT_ONCE", 160)
    scores = Scorer("mean", values[0]).intervals(values[..., None])
    np.testing.assert_allclose(scores.iloc[0], bootstrap.interval(draws))


def test_the_spread_of_sentences_is_their_standard_error():
    values = np.random.default_rng(0).normal(size=(1, 400)).repeat(5, axis=0)
    assert _draws(values).std() == pytest.approx(values.std() / 400**0.5, rel=0.08)


@pytest.mark.parametrize("seeds", [3, 20])
def test_over_seeds_alone_the_interval_is_students(seeds, monkeypatch):
    monkeypatch.setattr(bootstrap, "DRAWS", 50_000)
    frame = pd.DataFrame({"seed": range(seeds), "x": np.random.default_rng(0).normal(size=seeds)})
    draws = bootstrap.means(frame, "x", "many draws", by=None)
    expected = stats.ttest_1samp(frame["x"], 0).confidence_interval()
    np.testing.assert_allclose(bootstrap.interval(draws)[1:], expected, rtol=0.05)
    runs = bootstrap.per_seed(frame, "x", "many draws", by=None)
    np.testing.assert_allclose(bootstrap.over_seeds(runs, "many draws"), draws)


def _coverage(simulate, trials=300):
    """How often an interval holds the true mean, which is zero."""
    rng = np.random.default_rng(0)
    frames = (simulate(rng) for _ in range(trials))
    found = (bootstrap.interval(bootstrap.means(own, "x", "s", by=None)) for own in frames)
    return np.mean([low <= 0 <= high for _, low, high in found])


@pytest.mark.parametrize(("by_seed", "by_row"), [(1, 0), (0, 1), (0.1, 1)])
def test_intervals_cover_the_luck_of_three_seeds_and_of_the_rows(by_seed, by_row):
    def simulate(rng):
        seed, row = np.indices((3, 100)).reshape(2, -1)
        x = by_seed * rng.normal(size=3)[seed] + by_row * rng.normal(size=100)[row]
        return pd.DataFrame({"seed": seed, "row": row, "x": x + 0.3 * rng.normal(size=300)})

    assert 0.92 <= _coverage(simulate) <= 0.99


def test_intervals_cover_sentences_that_cluster_only_if_their_documents_are_drawn():
    def simulate(rng):
        document = rng.integers(46, size=400)
        x = 0.7 * rng.normal(size=46)[document] + rng.normal(size=400)
        return pd.DataFrame({"row": range(400), "document": document, "x": x})

    assert 0.92 <= _coverage(simulate) <= 0.99
    assert _coverage(lambda rng: simulate(rng).drop(columns="document")) < 0.8


def test_draws_are_paired_by_name():
    values = np.random.default_rng(0).normal(size=(2, 50))
    assert (_draws(values + 1) - _draws(values)).std() < 1e-12
    assert (_draws(values + 1) - _draws(values, "other")).std() > 0.05


@pytest.mark.parametrize(("ranks", "reference"), [(False, stats.pearsonr), (True, stats.spearmanr)])
def test_correlations_equal_scipy(ranks, reference):
    rows = np.array([[1, 3, 3, 9, 2], [0.1] * 5])
    found = bootstrap.correlate(rows, range(5), ranks=ranks)
    assert found[0] == pytest.approx(reference(rows[0], range(5)).statistic)
    assert np.isnan(found[1])


def test_detrending_equals_scipy_and_leaves_nothing_of_a_line():
    curves = np.random.default_rng(0).normal(size=(3, 12)) + np.arange(12)
    np.testing.assert_allclose(bootstrap.detrended(curves), signal.detrend(curves))
    assert bootstrap.correlate(bootstrap.detrended(range(12)), curves).isna().all()


def test_an_interval_holds_its_value_and_owns_up_to_undefined_draws():
    draws = np.arange(1001.0)
    assert bootstrap.interval([500, *draws]) == (500, 25, 975)
    assert bootstrap.interval([-3, *draws]) == (-3, -3, 975)
    assert bootstrap.interval([500, *draws, *[np.nan] * 50]) == (500, -np.inf, np.inf)
