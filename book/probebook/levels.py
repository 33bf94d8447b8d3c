"""How deep a task lies, by the measures of Tenney et al. (2019) and Niu et al. (2022), and whether
the order of the tasks' layers follows their linguistic level."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats
from scipy.optimize import linear_sum_assignment

from lib.stats.bootstrap import interval

LEVEL_NAMES = {1: "surface", 2: "syntactic", 3: "semantic"}
LEVELS = (
    dict.fromkeys(["SentLen", "WC"], 1)
    | dict.fromkeys(["TreeDepth", "TopConst", "BShift"], 2)
    | dict.fromkeys(["Tense", "SubjNum", "ObjNum", "SOMO", "CoordInv"], 3)
)


def titled(task: str) -> str:
    """Such as `Tense (semantic)`."""
    return f"{task} ({LEVEL_NAMES[LEVELS[task]]})"


def distinct_layers(accuracy: pd.DataFrame) -> pd.Series:
    """A different layer for each task, so that the product of the accuracies is greatest.

    Args:
        accuracy: A row per task and a column per layer, with no more tasks than layers.
    """
    _, columns = linear_sum_assignment(np.log(accuracy.to_numpy().clip(1e-9)), maximize=True)
    return pd.Series(accuracy.columns[columns], index=accuracy.index)


def level_tests(layers: pd.Series) -> pd.DataFrame:
    """`level_test` for all the tasks, and again without the surface ones."""
    deeper = layers[[LEVELS[task] > 1 for task in layers.index]]
    rows = {"all": level_test(layers), "syntactic and semantic": level_test(deeper)}
    return pd.DataFrame(rows.values(), index=pd.Index(rows, name="tasks"))


def level_test(layers: pd.Series) -> dict[str, float]:
    """Kendall's tau-b between level and layer, with an exact one-sided permutation test.

    The levels are dealt to whole tasks in every possible way, so all of a task's points keep one
    level and are never counted as independent.

    Args:
        layers: Indexed by task, which may repeat.

    Returns:
        `count`, the number of tasks; `tau`; and `p`, the share of deals that reach it.
    """
    codes, tasks = pd.factorize(layers.index)
    levels = [LEVELS[task] for task in tasks]
    result = {"count": len(tasks), "tau": np.nan, "p": np.nan}
    if len(set(levels)) < 2 or layers.nunique() < 2:
        return result

    counts = pd.crosstab(codes, layers.to_numpy()).to_numpy().astype(float)  # (tasks, layers)
    taus = _taus(counts, np.array([levels, *_deals(Counter(levels))]))
    return result | {"tau": float(taus[0]), "p": float(np.mean(taus[1:] >= taus[0] - 1e-12))}


def tau_draws(shares: Mapping[str, ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    """Kendall's tau-b of level and layer in each draw, with and without the surface tasks.

    Args:
        shares: For each task, (draws, layers): the share of its points at each layer.
    """
    counts = np.stack([np.asarray(share, dtype=float) for share in shares.values()], axis=1)
    levels = np.array([LEVELS[task] for task in shares])
    return _taus(counts, levels), _taus(counts[:, levels > 1], levels[levels > 1])


def _taus(counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Tau-b from (..., tasks, layers) counts of points and (..., tasks) levels; NaN if all tie."""
    steps, sizes = np.arange(counts.shape[-1]), counts.sum(axis=-1)
    # For two tasks: the pairs of their points with the first's layer higher, less those lower.
    lead = counts @ np.sign(steps[:, None] - steps) @ counts.mT
    order = np.sign(levels[..., :, None] - levels[..., None, :])
    untied_layers = sizes.sum(axis=-1) ** 2 - (counts.sum(axis=-2) ** 2).sum(axis=-1)
    untied_levels = (abs(order) * sizes[..., :, None] * sizes[..., None, :]).sum(axis=(-2, -1))
    untied = untied_levels * untied_layers
    return (order * lead).sum(axis=(-2, -1)) / np.sqrt(np.where(untied > 1e-9, untied, np.nan))


def _deals(remaining: Counter[int]) -> Iterator[list[int]]:
    """Every distinct ordering of a multiset."""
    if not remaining:
        yield []
    for level in remaining:
        for rest in _deals(remaining - Counter([level])):
            yield [level, *rest]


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
    return gains.apply(lambda row: stats.kendalltau(row.index, -row).statistic, axis=1)
