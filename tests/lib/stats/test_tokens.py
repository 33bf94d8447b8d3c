import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lib.stats.tokens import correlations, frequent, pooled, top_types


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_correlations_equal_scipy(method):
    rng = np.random.default_rng(0)
    scores = pd.DataFrame({"seed": 0, "layer": 1, "row": np.repeat([2, 0, 1], [7, 5, 6])})
    scores = scores.assign(x=rng.normal(size=18), y=rng.integers(3, size=18) * (scores["row"] > 0))
    found = correlations(scores, "x", "y", method).set_index("row")["r"]
    assert np.isnan(found[0])
    for row, own in scores.query("row > 0").groupby("row"):
        assert found[row] == pytest.approx(getattr(stats, f"{method}r")(own["x"], own["y"])[0])


@pytest.mark.parametrize(
    ("as_in_paper", "sentences", "too_few"),
    [(True, 100, 9), (True, 10_000, 128), (False, 100, 4), (False, 1000, 12)],
)
def test_only_frequent_types_are_ranked_and_seeds_add_no_occurrences(
    as_in_paper, sentences, too_few
):
    kinds = [
        ("[CLS]", "opening", sentences, 9.0),
        ("rare", "word", too_few, 8.0),
        ("kept", "word", too_few + 1, 4.0),
        ("the", "word", sentences, -1.0),
    ]
    rows = [
        (seed, 1, row, at, token, role, value)
        for seed in range(2)
        for at, (token, role, count, value) in enumerate(kinds)
        for row in range(count)
    ]
    scores = pd.DataFrame(rows, columns="seed layer row position token role saliency".split())
    top = top_types(frequent(pooled(scores), as_in_paper=as_in_paper))
    found = top[["rank", "token", "saliency", "sentences"]].to_numpy().tolist()
    assert found == [[1, "kept", 1, too_few + 1], [2, "the", -0.25, sentences]]
