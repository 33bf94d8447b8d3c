"""Summaries of token scores that several chapters use.

A score table has a row per seed and token, described by its index, and a column per layer.
"""

import numpy as np
import pandas as pd

from lib.corpora.tasks import Task

# Mohebbi et al. keep the types that occur more than 128 times in 10,000 test sentences.
_FREQUENT_SHARE = 0.0128
_LEAST_OCCURRENCES = 10


def _type_means(scores: pd.DataFrame) -> pd.DataFrame:
    """Each frequent token type's mean score: (types, layers)."""
    scores = scores.query("role != 'opening'")
    index = scores.index.to_frame(index=False)
    counts = index["token"].value_counts() / index["seed"].nunique()
    common = counts > _FREQUENT_SHARE * index["sentence"].nunique()
    frequent = (common & (counts >= _LEAST_OCCURRENCES)) | (counts == counts.max())
    return scores.groupby("token").mean().loc[sorted(counts.index[frequent])]


def largest_type_mean(scores: pd.DataFrame) -> pd.Series:
    """For each layer, what the rankings are divided by. It is positive, so that signs survive."""
    return _type_means(scores).max().abs().replace(0, 1)


def top_tokens(scores: pd.DataFrame, task: Task, count: int = 4) -> pd.DataFrame:
    """The leading frequent types: task, variant, layer, rank, token and saliency."""
    rows = [
        (task.name, task.variant, layer, rank, token, value)
        for layer, means in (_type_means(scores) / largest_type_mean(scores)).items()
        for rank, (token, value) in enumerate(means.nlargest(count).items(), start=1)
    ]
    return pd.DataFrame(rows, columns=["task", "variant", "layer", "rank", "token", "saliency"])


def sentence_correlations(
    first: pd.DataFrame, second: pd.DataFrame, method: str = "pearson"
) -> pd.DataFrame:
    """Correlate two score tables, row for row, within each seed, sentence and layer.

    Returns:
        A row per seed and sentence of `first`; NaN where either side is constant.
    """
    keys = [first.index.get_level_values(level) for level in ("seed", "sentence")]
    centred = []
    for values in (first, second):
        frame = pd.DataFrame(np.asarray(values, dtype=float), columns=first.columns)
        if method == "spearman":
            frame = frame.groupby(keys).rank()
        groups = frame.groupby(keys)
        varies = groups.transform("max") > groups.transform("min")
        centred.append((frame - groups.transform("mean")).where(varies, 0.0))
    x, y = centred
    xy, xx, yy = (product.groupby(keys).sum() for product in (x * y, x * x, y * y))
    return xy / np.sqrt(xx * yy)


def top_positions(scores: pd.DataFrame) -> pd.DataFrame:
    """The position of each layer's highest-scoring token, by seed and sentence."""
    flat = scores.reset_index(drop=True)
    rows = flat.groupby([scores.index.get_level_values(k) for k in ("seed", "sentence")]).idxmax()
    positions = scores.index.get_level_values("position").to_numpy()
    return pd.DataFrame(positions[rows.to_numpy()], index=rows.index, columns=scores.columns)


def agreement_by_habit(first: np.ndarray, second: np.ndarray, options: np.ndarray) -> float:
    """How often two choosers would agree if each kept its habits but ignored the sentence.

    This is Cohen's expected agreement among sentences with the same number of options, except
    that no sentence is compared with itself: in small groups that would count real agreement as
    chance. A sentence alone in its group gets uniform chance.

    Args:
        first, second: (sentences,) choices.
        options: (sentences,) how many choices each sentence offers.
    """
    expected = np.empty(len(first))
    for count in np.unique(options):
        group = options == count
        a, b, size = first[group], second[group], group.sum()
        matches = pd.Series(a).value_counts().mul(pd.Series(b).value_counts()).sum()
        across = matches - (a == b).sum()
        expected[group] = across / (size * (size - 1)) if size > 1 else 1 / count
    return float(expected.mean())


def tidy(by_layer: pd.DataFrame, name: str) -> pd.DataFrame:
    """A table with a column per layer, in long form with its values in the column `name`."""
    return by_layer.rename_axis(columns="layer").stack().rename(name).reset_index()
