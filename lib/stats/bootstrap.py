"""The one bootstrap: drawing the test rows again, and adding the luck of the seeds.

Results have a row per draw, and row 0 is the sample itself. So a statistic is written once, in
plain pandas, and gives its value and its spread together.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

DRAWS = 1000
EXCHANGES = 9999  # in a paired permutation test
LEVEL = 0.05  # below which its p counts
CELLS_AT_ONCE = 4_000_000
Names = str | Sequence[Any]
_spread = ContextVar("spread", default=1.0)


@contextmanager
def as_if(times: float) -> Iterator[None]:
    """Meanwhile, means vary as they would with so many times the rows and the seeds."""
    token = _spread.set(times**-0.5)
    try:
        yield
    finally:
        _spread.reset(token)


def means(
    frame: pd.DataFrame, value: Names, sample: str, *, by: Names | None = "layer"
) -> pd.DataFrame:
    """(draws, groups) the mean of `value` where it is not NaN.

    Args:
        frame: Tidy, with `seed`, `row` or both. All that belongs to one `row` is drawn together,
            or to one `document` if it has that column.
        value: A column; or a list of them, with `by=None`, to get a column for each.
        sample: Names the rows. Frames of the same name and rows get the same draws, which pairs
            them.
        by: The columns whose values make the groups.
    """
    sums, counts, columns = _totals(frame, value, sample, by)
    pooled = _ratio(sums.sum(axis=1), counts.sum(axis=1))
    apart = _ratio(sums[0] - pooled[0] * counts[0], counts[0].mean(axis=0))
    draws = pd.DataFrame(pooled + error_of_mean(apart, sample), columns=columns)
    return draws.clip(0, 1) if frame[value].to_numpy().dtype == bool else draws


def per_seed(
    frame: pd.DataFrame, value: Names, sample: str, *, by: Names | None = "layer"
) -> pd.DataFrame:
    """As `means`, with a row per `draw` of the rows and per `run`, which is a seed."""
    sums, counts, columns = _totals(frame, value, sample, by)
    index = pd.MultiIndex.from_product(map(range, sums.shape[:2]), names=["draw", "run"])
    return pd.DataFrame(_ratio(sums, counts).reshape(len(index), -1), index, columns)


def over_seeds(runs: Any, sample: str) -> Any:
    """The draws of the mean over the seeds, from a frame or series indexed as by `per_seed`."""
    mean = runs.astype(float).groupby("draw").mean()
    apart = (runs.astype(float).loc[0] - mean.loc[0]).fillna(0)
    return mean + error_of_mean(apart.to_numpy(), sample)[: len(mean)]


def error_of_mean(apart: np.ndarray, sample: str) -> np.ndarray:
    """(draws, ...) Student's t times the standard error, from (runs, ...) deviations from a mean.

    Drawing a few runs again would not do: their mean could never leave their range.
    """
    random, runs = np.random.default_rng(zlib.crc32(f"{sample} seeds".encode())), len(apart)
    scale = np.sqrt(runs * random.chisquare(max(runs - 1, 1), (DRAWS, 1))) / _spread.get()
    return np.vstack([np.zeros(runs), random.normal(size=(DRAWS, runs)) / scale]) @ apart


def units(frame: pd.DataFrame) -> Any:
    """What is drawn, for each line of the frame."""
    return frame.get("document", frame.get("row", np.zeros(len(frame))))


def with_documents(reduced: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
    """A frame by `row`, with any `document` column of the one that it was made from."""
    documents = source.filter(["row", "document"]).drop_duplicates("row").set_index("row")
    return reduced.join(documents, on="row")


def row_weights(rows: Any, sample: str) -> np.ndarray:
    """(draws, len(rows)) how often each of `rows` is drawn, for a statistic that is no mean."""
    row, distinct = pd.factorize(np.asarray(rows), sort=True)
    return _times_drawn(sample, len(distinct))[row].T


def tallies(sample: str, count: int, *, width: int = 0) -> Iterator[np.ndarray]:
    """How often each of `count` items is drawn, as (draws, count), a few draws at a time.

    Args:
        width: What a draw costs the caller, in numbers held, if that is more than `count`.
    """
    for drawn in _drawn(sample, count, max(1, CELLS_AT_ONCE // max(count, width))):
        yield np.stack([np.bincount(draw, minlength=count) for draw in drawn]).astype(float)


def correlate(first: Any, second: Any, *, ranks: bool = False) -> pd.Series:
    """Pearson's r, or Spearman's, along each row; NaN where a side is constant.

    Args:
        first, second: (draws, points), or (points,) for a side that is the same in every draw.
    """
    centred = []
    for side in (first, second):
        values = np.atleast_2d(np.asarray(side, dtype=float)).round(12)  # equal means must tie
        values = pd.DataFrame(values).rank(axis=1).to_numpy() if ranks else values
        varies = np.ptp(values, axis=1, keepdims=True) > 0
        centred.append((values - values.mean(axis=1, keepdims=True)) * varies)
    x, y = centred
    return pd.Series(
        _ratio((x * y).sum(axis=1), np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1)))
    )


def detrended(curves: Any) -> np.ndarray:
    """(draws, points), each row less its own least-squares line."""
    values = np.atleast_2d(np.asarray(curves, dtype=float))
    line = np.vander(np.arange(values.shape[1]), 2)
    return values - values @ line @ np.linalg.pinv(line)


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
    frame: pd.DataFrame, value: Names, sample: str, by: Names | None
) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Sums and counts, each (draws, runs, groups), and the names along that last axis."""
    (seed, seeds), (row, rows) = (
        pd.factorize(column, sort=True)
        for column in (frame.get("seed", np.zeros(len(frame))), units(frame))
    )
    values = frame[value].to_numpy(dtype=float).reshape(len(frame), -1)
    if by is None:
        columns = pd.Index([value] if isinstance(value, str) else value)
        group = np.broadcast_to(np.arange(len(columns)), values.shape)
    else:
        grouped = frame.groupby(by if isinstance(by, str) else list(by))
        columns, group = grouped.size().index, grouped.ngroup().to_numpy()[:, None]
    times = _times_drawn(sample, len(rows))
    totals = np.empty((2, DRAWS + 1, len(seeds), len(columns)))
    for run in range(len(seeds)):
        chosen = seed == run
        places = (group[chosen].ravel(), row[chosen].repeat(values.shape[1]))
        known = ~np.isnan(values[chosen])
        for total, terms in zip(totals, (np.where(known, values[chosen], 0), known), strict=True):
            by_row = csr_array((terms.ravel().astype(float), places), (len(columns), len(rows)))
            total[:, run] = (by_row @ times).T
    if _spread.get() != 1:
        totals = totals[:, :1] + _spread.get() * (totals - totals[:, :1])
    return totals[0], totals[1], columns


def _drawn(sample: str, count: int, at_once: int = DRAWS) -> Iterator[np.ndarray]:
    """(draws, count) items."""
    yield np.arange(count)[None]
    random = np.random.default_rng(zlib.crc32(sample.encode()))
    for start in range(0, DRAWS, at_once):
        yield random.integers(count, size=(min(at_once, DRAWS - start), count))


@lru_cache(maxsize=2)
def _times_drawn(sample: str, count: int) -> np.ndarray:
    """(count, draws)."""
    return np.ascontiguousarray(np.vstack(list(tallies(sample, count))).T)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
