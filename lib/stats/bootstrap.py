"""Means under resampling of the test sentences and of the seeds.

Results have a row per draw, and row 0 is the sample itself. So a statistic is written once, in
plain pandas, and gives its value and its spread together.
"""

import zlib
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import rankdata

DRAWS = 1000
Values: TypeAlias = pd.DataFrame | pd.Series | np.ndarray


def as_table(values: Values) -> pd.DataFrame:
    """An array of (seeds, sentences, layers) gets a row per seed and sentence."""
    if not isinstance(values, np.ndarray):
        return pd.DataFrame(values)
    index = pd.MultiIndex.from_product(map(range, values.shape[:2]), names=["seed", "sentence"])
    return pd.DataFrame(values.reshape(len(index), -1), index)


def means(values: Values, sample: str, *, by: str | None = None) -> pd.DataFrame:
    """Each column's mean over the rows that are not NaN, in each draw.

    Args:
        values: Indexed by `seed`, `sentence` or both. A sentence's rows are drawn together.
        sample: Names the sentences. Tables of the same name and sentences get the same draws,
            which pairs them.
        by: Another level of the index. It becomes the outer level of the columns.
    """
    sums, counts, columns = _totals(as_table(values), sample, by)
    return pd.DataFrame(_ratio(sums.sum(axis=1), counts.sum(axis=1)), columns=columns)


def per_seed(values: Values, sample: str, *, fixed_seeds: bool = False) -> pd.DataFrame:
    """As `means`, with a row per `draw` and `run`. A seed that is drawn twice makes two runs.

    Args:
        fixed_seeds: Draw only the sentences, for a statistic that is about these very seeds.
    """
    sums, counts, columns = _totals(as_table(values), sample, None, fixed_seeds=fixed_seeds)
    index = pd.MultiIndex.from_product(map(range, sums.shape[:2]), names=["draw", "run"])
    return pd.DataFrame(_ratio(sums, counts).reshape(len(index), -1), index, columns)


def row_weights(index: pd.Index, sample: str) -> np.ndarray:
    """(draws, rows) how often each row's `sentence` is drawn, for a statistic that is no mean."""
    sentence, sentences = pd.factorize(index.get_level_values("sentence"), sort=True)
    return _times_drawn(sample, len(sentences))[sentence].T


def correlate(first: Any, second: Any, *, ranks: bool = False) -> pd.Series:
    """Pearson's r, or Spearman's, along each row; NaN where a side is constant.

    Args:
        first, second: (draws, points), or (points,) for a side that is the same in every draw.
    """
    centred = []
    for side in (first, second):
        values = np.atleast_2d(np.asarray(side, dtype=float)).round(12)  # equal means must tie
        values = rankdata(values, axis=1) if ranks else values
        varies = np.ptp(values, axis=1, keepdims=True) > 0
        centred.append((values - values.mean(axis=1, keepdims=True)) * varies)
    x, y = centred
    return pd.Series(
        _ratio((x * y).sum(axis=1), np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1)))
    )


def interval(draws: Any) -> tuple[float, float, float]:
    """The sample's value, and the 95% percentile interval of the draws, widened to hold it.

    Resampling inflates a range or a distance, whose draws can thus all lie above its value. A draw
    in which the statistic is undefined counts as extreme on both sides.
    """
    value, *rest = np.asarray(draws, dtype=float).ravel()
    if not rest or np.isnan(value):
        return value, value, value
    undefined = np.isnan(rest)
    low = np.quantile(np.where(undefined, -np.inf, rest), 0.025, method="lower")
    high = np.quantile(np.where(undefined, np.inf, rest), 0.975, method="higher")
    return value, min(float(low), value), max(float(high), value)


def intervals(draws: pd.DataFrame) -> pd.DataFrame:
    """`interval` of each column: a row for each, with `value`, `low` and `high`."""
    rows = [interval(column) for column in draws.to_numpy().T]
    return pd.DataFrame(rows, draws.columns, ["value", "low", "high"])


def _totals(
    table: pd.DataFrame, sample: str, by: str | None, *, fixed_seeds: bool = False
) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Sums and counts, each (draws, runs, groups x columns), and the names along that last axis."""
    (seed, seeds), (sentence, sentences), (group, groups) = (
        pd.factorize(table.index.get_level_values(level), sort=True)
        if level is not None and level in table.index.names
        else (np.zeros(len(table), dtype=int), pd.Index([0]))
        for level in ("seed", "sentence", by)
    )
    values, width = table.to_numpy(dtype=float), table.shape[1]
    times = _times_drawn(sample, len(sentences))
    totals = np.empty((2, DRAWS + 1, len(seeds), len(groups) * width))
    for own in range(len(seeds)):
        rows = seed == own
        cells = (group[rows, None] * width + np.arange(width)).ravel()
        places = (cells, sentence[rows].repeat(width))
        known = ~np.isnan(values[rows])
        for total, terms in zip(totals, (np.where(known, values[rows], 0), known), strict=True):
            shape = (total.shape[-1], len(sentences))
            total[:, own] = (csr_array((terms.ravel().astype(float), places), shape) @ times).T
    if not fixed_seeds:
        totals = totals[:, np.arange(DRAWS + 1)[:, None], _drawn(f"{sample} seeds", len(seeds))]
    sums, counts = totals
    columns = table.columns
    if by is not None:
        columns = pd.MultiIndex.from_product([groups, columns], names=[by, columns.name])
    return sums, counts, columns


def _drawn(name: str, count: int) -> np.ndarray:
    """(draws, count) items."""
    drawn = np.random.default_rng(zlib.crc32(name.encode())).integers(count, size=(DRAWS, count))
    return np.vstack([np.arange(count), drawn])


@lru_cache(maxsize=2)
def _times_drawn(name: str, count: int) -> np.ndarray:
    """(count, draws)."""
    times = [np.bincount(row, minlength=count) for row in _drawn(name, count)]
    return np.stack(times, axis=1).astype(float)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
