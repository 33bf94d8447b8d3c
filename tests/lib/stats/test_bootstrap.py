import numpy as np
import pandas as pd
import pytest
from scipy import stats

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
    rows, seeds = (
        np.vstack([*bootstrap._drawn(*own)])[draw] for own in [("s", 12), ("s seeds", 3)]
    )
    groups = frame.groupby(["seed", "row"])
    runs = [pd.concat(groups.get_group((seed, row)) for row in rows) for seed in seeds]
    copied = pd.concat(runs) if draw else frame
    np.testing.assert_allclose(
        bootstrap.means(frame, both, "s", by=None).loc[draw], copied[both].mean()
    )
    by_token = bootstrap.means(frame, "x", "s", by="token").loc[draw]
    np.testing.assert_allclose(by_token, copied.groupby("token")["x"].mean())
    each = bootstrap.per_seed(frame, both, "s", by=None).loc[draw]
    np.testing.assert_allclose(each, [run[both].mean() for run in runs])


def test_row_weights_and_scores_have_the_same_draws_as_means(monkeypatch):
    values = np.random.default_rng(0).normal(size=(1, 51))
    draws = _draws(values, "groups")
    np.testing.assert_allclose(bootstrap.row_weights(range(51), "groups") @ values[0] / 51, draws)
    monkeypatch.setattr(bootstrap, "CELLS_AT_ONCE", 160)
    scores = Scorer("mean", values[0]).intervals(values[..., None])
    np.testing.assert_allclose(scores.iloc[0], bootstrap.interval(draws))


def test_the_spread_is_that_of_sentences_and_of_seeds():
    rng = np.random.default_rng(0)
    by_sentence = rng.normal(size=(1, 400)).repeat(5, axis=0)
    by_seed = rng.normal(size=(5, 1)).repeat(400, axis=1)
    for values, count in [(by_sentence, 400), (by_seed, 5)]:
        assert _draws(values).std() == pytest.approx(values.std() / count**0.5, rel=0.08)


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


def test_an_interval_holds_its_value_and_owns_up_to_undefined_draws():
    draws = np.arange(1001.0)
    assert bootstrap.interval([500, *draws]) == (500, 25, 975)
    assert bootstrap.interval([-3, *draws]) == (-3, -3, 975)
    assert bootstrap.interval([500, *draws, *[np.nan] * 50]) == (500, -np.inf, np.inf)
