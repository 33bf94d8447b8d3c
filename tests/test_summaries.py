import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lib.corpora.tasks import Task
from lib.stats import summaries

TASK = Task("Tense", (), (), (), built=True)


def _scores(rows):
    table = pd.DataFrame(rows, columns=["seed", "sentence", "position", "token", "role", 1])
    return table.set_index(list(table.columns[:-1]))


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_sentence_correlations_equal_scipy(method):
    rng = np.random.default_rng(0)
    first = _scores(
        [(0, s, at, "x", "word", rng.normal()) for s in range(3) for at in range(5 + s)]
    )
    second = first.assign().map(lambda _: float(rng.integers(3)))
    second.iloc[:5] = 0.1
    found = summaries.sentence_correlations(first, second, method)[1]
    assert np.isnan(found[0, 0])
    for sentence in (1, 2):
        sides = (table.xs(sentence, level="sentence")[1] for table in (first, second))
        assert found[0, sentence] == pytest.approx(getattr(stats, f"{method}r")(*sides).statistic)


@pytest.mark.parametrize(("sentences", "too_few"), [(100, 9), (10_000, 128)])
def test_only_frequent_types_are_ranked_and_seeds_do_not_add_occurrences(sentences, too_few):
    kinds = [
        ("[CLS]", "opening", sentences, 9.0),
        ("rare", "word", too_few, 8.0),
        ("kept", "word", too_few + 1, 4.0),
        ("the", "word", sentences, -1.0),
    ]
    rows = [
        (seed, sentence, at, token, role, value)
        for seed in range(2)
        for at, (token, role, count, value) in enumerate(kinds)
        for sentence in range(count)
    ]
    top = summaries.top_tokens(_scores(rows), TASK)
    assert top[["rank", "token", "saliency"]].to_numpy().tolist() == [
        [1, "kept", 1],
        [2, "the", -0.25],
    ]


def test_top_positions():
    values = [(0, 0, 0.1), (0, 1, 0.9), (1, 0, 0.5), (1, 1, 0.2), (1, 2, 0.3)]
    table = _scores([(0, sentence, at, "x", "word", value) for sentence, at, value in values])
    assert summaries.top_positions(table)[1].tolist() == [1, 0]


def test_habit_is_agreement_across_different_sentences_of_one_length():
    first, second = np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])
    across = np.mean([first[i] == second[j] for i in range(3) for j in range(3) if i != j])
    found = summaries.agreement_by_habit(first, second, np.array([4, 4, 4, 5]))
    assert found == pytest.approx((3 * across + 1 / 5) / 4)
