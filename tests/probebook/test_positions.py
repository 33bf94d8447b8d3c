import numpy as np
import pandas as pd
import pytest

from lib.stats import bootstrap
from probebook.reduce import position_fits, r2_draws


def _sample(rng, scale=1.0):
    """One layer, which holds half of the variance of position."""
    position = rng.integers(20, size=60)
    vectors = rng.normal(size=(60, 2, 12))
    vectors[:, 1, 0] += position / position.std()
    rows = pd.DataFrame({"row": range(60), "position": position, "vectors": list(scale * vectors)})
    return rows.assign(token="the", text="the", role="word")


def test_the_scale_of_the_vectors_does_not_matter():
    small, large = (position_fits(_sample(np.random.default_rng(0), s)) for s in (0.001, 10))
    assert small["r2"][0] > 0.2
    np.testing.assert_allclose(small["r2"], large["r2"])


def test_a_token_in_few_sentences_is_left_out():
    assert position_fits(_sample(np.random.default_rng(0)).assign(row=[0, 1] * 30)).empty


@pytest.mark.slow
def test_the_interval_covers_the_mean_of_many_samples():
    rng = np.random.default_rng(0)
    intervals = (bootstrap.interval(r2_draws(position_fits(_sample(rng)))) for _ in range(80))
    value, low, high = np.array(list(intervals)).T
    assert np.mean((low <= value.mean()) & (value.mean() <= high)) >= 0.9
    assert np.median(high - low) < 2 * 4 * value.std()
