"""How Tenney et al. (2019) and Niu et al. (2022) sum up a task's scores by layer."""

import numpy as np
import pandas as pd
from scipy import special, stats

from lib.stats.bootstrap import interval


def gains(scores: pd.DataFrame) -> pd.DataFrame:
    """The differential scores, from cumulative ones with a column for each layer from 0."""
    return scores.diff(axis=1).iloc[:, 1:].round(9)  # equal gains must tie


def shortfall(draws: pd.DataFrame) -> float:
    """How far the full mix falls below the best shallower one, if clearly; otherwise 0.

    It could have copied that one, so it has not trained to its best. `draws` are (draws, layers).
    """
    gap, low, _ = interval(draws[draws.iloc[0].idxmax()] - draws.iloc[:, -1])
    return gap if low > 0 else 0.0


def expected_layer(gains: pd.DataFrame) -> pd.Series:
    """For each row; negative gains count too. It is NaN where the total is no gain."""
    total = gains.sum(axis=1)
    return (gains @ gains.columns.to_numpy()) / total.where(total > 1e-6)


def divergence(values: pd.DataFrame) -> pd.Series:
    """Each row's KL divergence from an even spread, in bits, once negative values are zero."""
    shares = values.clip(lower=0)
    shares = shares.div(shares.sum(axis=1), axis=0)
    return special.rel_entr(shares, 1 / shares.shape[1]).sum(axis=1, skipna=False) / np.log(2)


def rank_tau(gains: pd.DataFrame) -> pd.Series:
    """Kendall's tau between the layer and the rank of its gain, where 1 is the largest."""
    return gains.apply(lambda own: stats.kendalltau(own.index, -own).statistic, axis=1)
