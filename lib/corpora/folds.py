"""Dealing a table's rows into folds, so that rows which belong together stay together."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

FOLDS = 5
_MANY_GROUPS = 1000  # beyond this, balancing them one by one is slow and gains little


class Fold(NamedTuple):
    """Positions of rows. The training rows are in a seeded random order."""

    train: list[int]
    validation: list[int]
    test: list[int]


def link(*keys: Sequence[str]) -> np.ndarray:
    """(rows,) a number for each set of rows that are joined by equal keys; "" joins nothing."""
    count = len(keys[0])
    rows = pd.Series(range(count))
    firsts = [rows.groupby(list(k)).transform("min").where(pd.Series(k) != "", rows) for k in keys]
    edges = (np.tile(rows, len(keys)), np.concatenate(firsts))
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def quartiles(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """(rows,) classes from 0 for a numeric target: four of equal size, as far as ties allow."""
    share = (pd.Series(values).rank().to_numpy() - 0.5) / len(values)
    return np.unique((4 * share).astype(int), return_inverse=True)[1]


def deal(rows: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """`rows` in up to `FOLDS` parts that split no group, each about as mixed as the whole."""
    _, group = np.unique(groups[rows], return_inverse=True)
    count = group.max() + 1
    group = np.random.default_rng(0).permutation(count)[group]
    if (
        FOLDS <= count < len(rows)
        and count <= _MANY_GROUPS
        and np.bincount(strata[rows]).max() >= FOLDS
    ):
        from sklearn.model_selection import StratifiedGroupKFold

        with warnings.catch_warnings(action="ignore"):  # a rare class cannot be in every part
            split = StratifiedGroupKFold(FOLDS).split(rows, strata[rows], group)
            parts = [rows[part] for _, part in split]
        if all(map(len, parts)):
            return parts
    # Otherwise like cards, one class after another.
    stratum, size = np.zeros((2, count), dtype=int)
    stratum[group] = strata[rows]
    if count > _MANY_GROUPS:  # a group goes by its rarest class, and the largest come first
        rare_last = np.argsort(-np.bincount(strata[rows])[strata[rows]], kind="stable")
        stratum[group[rare_last]], size = strata[rows][rare_last], np.bincount(group)
    turn = np.lexsort((-size, stratum)).argsort()[group] % FOLDS
    return [rows[turn == part] for part in range(min(FOLDS, count))]


def make_folds(splits: np.ndarray | None, strata: np.ndarray, groups: np.ndarray) -> list[Fold]:
    """One fold for given splits, or five that test every row once.

    Where no rows are given for validation, a fifth of the training rows serve.
    """
    rows = np.arange(len(strata))
    if splits is None:
        return [
            make_fold(np.setdiff1d(rows, test), rows[:0], test, strata, groups)
            for test in deal(rows, strata, groups)
        ]
    train, validation, test = (rows[splits == name] for name in Fold._fields)
    return [make_fold(train, validation, test, strata, groups)]


def make_fold(
    train: np.ndarray,
    validation: np.ndarray,
    test: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray,
) -> Fold:
    if not len(validation):
        # Of the five parts, take one that leaves the most classes something to be learnt from.
        parts = deal(train, strata, groups)
        validation = max(parts, key=lambda part: len(set(strata[np.setdiff1d(train, part)])))
        train = np.setdiff1d(train, validation)
    return Fold(
        np.random.default_rng(0).permutation(train).tolist(), validation.tolist(), test.tolist()
    )
