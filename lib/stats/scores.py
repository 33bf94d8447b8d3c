"""Scores of predictions, their bootstrap intervals, and paired tests between them.

Rows that share a group number, such as duplicates, are drawn or exchanged together.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from lib.stats import bootstrap
from lib.stats.bootstrap import EXCHANGES
from lib.support.depths import matching_layer


class Scorer:
    """One metric on one set of test rows.

    Its methods take predictions of (runs, rows, systems). A system's score is the mean of its
    runs' scores, so the intervals cover the choice of test rows and not that of seeds.

    Args:
        metric: `accuracy`, `balanced_accuracy`, `r2` or `mean_absolute_error`; or `mean`, which
            averages the given values themselves.
        targets: (rows,).
        groups: (rows,); by default every row stands alone.
    """

    def __init__(self, metric: str, targets: ArrayLike, groups: ArrayLike | None = None) -> None:
        self.metric = metric
        self._targets = np.asarray(targets)
        rows = np.arange(len(self._targets))
        self._members = _indicator(rows if groups is None else np.asarray(groups))
        # Every metric is a base plus a weighted sum of one term for each row.
        self._base = float(metric == "r2")
        self._shares = self._row_weights(np.ones((1, len(rows))))[0]

    def scores(self, predicted: ArrayLike) -> np.ndarray:
        """(systems,)."""
        return self._exact(self._base + self._shares @ self._terms(predicted))

    def intervals(self, predicted: ArrayLike, minus: ArrayLike | None = None) -> pd.DataFrame:
        """A row per system: `value`, and the 95% percentile interval from `low` to `high`.

        Args:
            minus: Other predictions, of one system or as many; gives the paired difference.
        """
        terms = self._terms(predicted) - (0 if minus is None else self._terms(minus))
        base = self._base if minus is None else 0

        tallies = bootstrap.tallies("groups", self._members.shape[1], width=len(terms))
        draws = [base + self._row_weights(tally @ self._members.T) @ terms for tally in tallies]
        return bootstrap.intervals(pd.DataFrame(self._exact(np.vstack(draws))))

    def p_values(self, predicted: ArrayLike, other: ArrayLike) -> np.ndarray:
        """(systems,) two-sided, from exchanging the two sides' predictions group by group."""
        gaps = self._members.T @ (
            self._shares[:, None] * (self._terms(predicted) - self._terms(other))
        )
        return _exchange_test(lambda signs: signs @ gaps, len(gaps))

    def _exact(self, scores: np.ndarray) -> np.ndarray:
        """So that many small shares add up to 1, and not just below it. An error has any scale."""
        return scores if self.metric == "mean_absolute_error" else scores.round(12)

    def _terms(self, predicted: ArrayLike) -> np.ndarray:
        """(rows, systems): what each row adds to the metric."""
        values, targets = np.asarray(predicted), self._targets[:, None]
        match self.metric:
            case "accuracy" | "balanced_accuracy":
                terms = values == targets
            case "r2":
                terms = -((values - targets) ** 2)
            case "mean_absolute_error":
                terms = np.abs(values - targets)
            case "mean":
                terms = values
            case other:
                raise ValueError(f"unknown metric {other}")
        return terms.mean(axis=0, dtype=float)

    def _row_weights(self, counts: np.ndarray) -> np.ndarray:
        """(draws, rows) weights of the terms, from how often each row was drawn."""
        total = counts.sum(axis=1, keepdims=True)
        if self.metric == "balanced_accuracy":
            classes = _indicator(self._targets)
            # A draw that misses a class keeps that class as it was, or chance itself would move.
            counts = counts + ((counts @ classes) == 0) @ classes.T
            return counts / (counts @ classes @ classes.T) / classes.shape[1]
        if self.metric == "r2":
            centred = self._targets - self._targets.mean()
            squares = (counts @ centred**2)[:, None]
            spread = squares - (counts @ centred)[:, None] ** 2 / total
            return counts / np.where(spread > 1e-9 * squares, spread, np.nan)
        return counts / total


class F1Scorer(Scorer):
    """Micro-averaged F1, whose counts pool the runs.

    Targets are (rows, labels), and predictions (runs, rows, systems, labels); the latter may lack
    some of the last labels.
    """

    def scores(self, predicted: ArrayLike) -> np.ndarray:
        return _f1(self._counts(predicted).sum(axis=1))

    def intervals(self, predicted: ArrayLike, minus: ArrayLike | None = None) -> pd.DataFrame:
        ours, theirs = self._counts(predicted), None if minus is None else self._counts(minus)
        draws = [
            _f1(tally @ ours) - (0 if theirs is None else _f1(tally @ theirs))
            for tally in bootstrap.tallies("groups", ours.shape[1])
        ]
        return bootstrap.intervals(pd.DataFrame(np.vstack(draws)))

    def p_values(self, predicted: ArrayLike, other: ArrayLike) -> np.ndarray:
        ours, theirs = self._counts(predicted), self._counts(other)
        middle, half = (ours + theirs).sum(axis=1, keepdims=True) / 2, (ours - theirs) / 2
        return _exchange_test(
            lambda signs: _f1(middle + signs @ half) - _f1(middle - signs @ half), ours.shape[1]
        )

    def _counts(self, predicted: ArrayLike) -> np.ndarray:
        """(2, groups, systems): twice the labels that are right; those predicted and actual."""
        values = np.asarray(predicted)
        right = (values & self._targets[:, None, : values.shape[-1]]).sum(axis=-1)
        sizes = values.sum(axis=-1) + self._targets.sum(axis=1, keepdims=True)
        return np.stack([self._members.T @ count.mean(axis=0) for count in (2 * right, sizes)])


def auroc(scores: np.ndarray, is_later: ArrayLike) -> np.ndarray:
    """(systems,) the chance that a row of the later class outscores one of the earlier.

    Args:
        scores: (rows, systems). Ties count a half.
        is_later: (rows,). With one class alone, the result is NaN.
    """
    is_later = np.asarray(is_later)
    later, earlier = is_later.sum(), (~is_later).sum()
    if not later or not earlier:
        return np.full(scores.shape[1], np.nan)
    varies = np.ptp(scores, axis=0) > 1e-6  # equal vectors may be rounded differently in a batch
    ranks = pd.DataFrame(scores * varies).rank().to_numpy()
    return (ranks[is_later].mean(axis=0) - (later + 1) / 2) / earlier


def scorer_for(metric: str, targets: ArrayLike, groups: ArrayLike | None = None) -> Scorer:
    return (F1Scorer if metric == "f1" else Scorer)(metric, targets, groups)


def _f1(counts: np.ndarray) -> np.ndarray:
    return counts[0] / np.maximum(counts[1], 1e-9)


def _exchange_test(gap: Callable[[np.ndarray], np.ndarray], groups: int) -> np.ndarray:
    """`gap` takes (draws, groups) signs, in which -1 exchanges a group, to (draws, systems)."""
    observed = (
        np.abs(gap(np.ones((1, groups)))) * (1 - 1e-9) - 1e-15
    )  # rounding must not break a tie
    random = np.random.default_rng(0)
    as_large = sum(
        (np.abs(gap(random.choice([-1.0, 1.0], (size, groups)))) >= observed).sum(axis=0)
        for size in _chunks(EXCHANGES, groups)
    )
    return np.asarray((as_large + 1) / (EXCHANGES + 1))


def paired_curves(
    scorer: Scorer, ours: np.ndarray, theirs: np.ndarray, *, first: int = 0
) -> pd.DataFrame:
    """A row per layer of the main model, beside the other's `matching_layer`.

    Args:
        ours, theirs: (seeds, rows, layers) for `scorer`, with layers numbered from `first`.

    Returns:
        `layer`, `compared_layer`, the scores `main` and `compared`, and the second minus the first
        as `value`, `low` and `high`.
    """
    layers = np.arange(ours.shape[2]) + first
    matched = matching_layer(layers, max(layers[-1], 1), theirs.shape[2] - 1 + first)
    theirs = theirs[:, :, matched - first]
    scores = {"main": scorer.scores(ours), "compared": scorer.scores(theirs)}
    curves = pd.DataFrame({"layer": layers, "compared_layer": matched} | scores)
    return curves.join(scorer.intervals(theirs, minus=ours))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values: below 0.05 they keep the chance of any false finding at 5%."""
    values = np.asarray(p_values, dtype=float)
    order = values.argsort(kind="stable")
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return adjusted.clip(max=1)


def _indicator(labels: np.ndarray) -> Any:
    """Sparse (rows, distinct labels)."""
    _, codes = np.unique(labels, return_inverse=True)
    return csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def _chunks(total: int, width: int) -> Iterator[int]:
    step = max(1, bootstrap.CELLS_AT_ONCE // width)
    return (min(step, total - start) for start in range(0, total, step))
