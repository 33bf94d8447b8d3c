from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

from probebook import levels
from probebook.paths import PROJECT


def test_nius_table_1_follows_from_jawahars_accuracies():
    table = pd.read_csv(PROJECT / "book/published/jawahar2019_table2.csv")
    accuracy = table.pivot_table("accuracy_percent", "task", "layer", sort=False)
    top, distinct = accuracy.idxmax(axis=1), levels.distinct_layers(accuracy)
    assert top.tolist() == [3, 4, 6, 7, 9, 9, 6, 7, 12, 9]
    assert distinct.tolist() == [3, 4, 6, 8, 11, 5, 9, 7, 12, 10]
    taus = [tau for layers in (top, distinct) for tau in levels.level_tests(layers)["tau"]]
    assert np.round(taus, 3).tolist() == [0.596, 0.269, 0.455, 0.049]


def test_the_exact_test_equals_brute_force():
    points = {"WC": [2, 6], "BShift": [7], "TopConst": [2, 2, 9], "Tense": [5, 7], "SOMO": [9]}
    layers = pd.Series(points).explode().astype(int)

    def tau(ranks):
        return kendalltau(pd.Series(ranks, list(points))[layers.index], layers).statistic

    ranks = [levels.LEVELS[task] for task in points]
    p = np.mean([tau(order) >= tau(ranks) - 1e-9 for order in permutations(ranks)])
    assert levels.level_test(layers) == pytest.approx({"count": 5, "tau": tau(ranks), "p": p})


def test_more_checkpoints_of_the_same_tasks_are_no_more_evidence():
    layers = pd.Series(range(8), index=list(levels.LEVELS)[2:])
    assert levels.level_test(layers)["p"] == pytest.approx(1 / 56)
    assert levels.level_test(layers.repeat(50))["p"] == pytest.approx(1 / 56)


@pytest.mark.parametrize("layers", [{}, {"Tense": 1, "SOMO": 2}, {"WC": 4, "SOMO": 4}])
def test_one_level_or_one_layer_has_no_order(layers):
    assert levels.level_tests(pd.Series(layers))["tau"].isna().all()
