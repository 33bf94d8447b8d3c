"""Scores that would mislead if they stood alone. A remark is a few words, a colon and the cause."""

import numpy as np
import pandas as pd
from scipy import stats

from lib.analyses.experiment import Experiment
from lib.corpora.table import Table
from lib.support.phrases import listing

_CLEAR = 3  # standard errors, since every layer is tried
ONE_CLASS = "One class predicted: the probe gives every row the same label."
RANKED = (
    "One class predicted, but well ranked: the probe gives every row the same label, though its "
    "scores put the classes in order, as the AUROC shows. Only its threshold fails."
)
BACKWARDS = (
    "Ranked backwards: the AUROC is clearly under 0.5, so what marks a class in the study's table "
    "marks the other in this one."
)


def with_remarks(
    scores: pd.DataFrame, predicted: np.ndarray, experiment: Experiment, on: Table | None
) -> pd.DataFrame:
    """The scores, and the column `remark` if any needs one.

    Args:
        scores: A row per system, with intervals.
        predicted: (seeds, rows, systems).
    """
    table, rows = experiment.table, experiment.tested(on)
    if table.regression or table.several or experiment.options.shuffled_labels:
        return scores
    gold, scores = rows["target"].to_numpy(), scores.copy()
    if len(set(gold)) < 2:  # one class is then the right answer
        return scores
    one_class = (predicted == predicted[:, :1]).all(axis=(0, 1))
    for low, high in (("low", "high"), ("balanced_accuracy_low", "balanced_accuracy_high")):
        if low in scores:
            # Every draw of balanced groups then scores alike, so they count as tosses of a coin.
            closed = one_class & (scores[low] == scores[high])
            ends = _binomial(scores[low][closed].to_numpy(), rows["cluster"].nunique())
            scores.loc[closed, [low, high]] = ends
    if "balanced_accuracy" in scores:
        below = scores["balanced_accuracy_high"] < 1 / len(set(gold))
    else:  # by chance, a guess is right as often as its class occurs
        shares = np.bincount(gold, minlength=len(table.classes)) / len(gold)
        below = scores["high"] < shares[predicted].mean(axis=(0, 1))
    below &= np.isin(predicted, gold).all(axis=(0, 1)) | (on is None)
    ranking = np.zeros(len(scores))
    if "auroc" in scores:
        ranking = (scores["auroc"] - 0.5).to_numpy() / _error_of_auroc(rows)
    cases = {
        BACKWARDS: (ranking < -_CLEAR) & (on is not None),
        RANKED: one_class & (ranking > _CLEAR),
        ONE_CLASS: one_class,
        _below_chance(table, on): below,
    }
    remarks = np.select(list(cases.values()), list(cases), "")
    return scores.assign(remark=remarks) if any(remarks) else scores


def _error_of_auroc(rows: pd.DataFrame) -> float:
    """Its standard error by chance, counting each group once in a class."""
    first, second = rows.groupby("target")["cluster"].nunique().iloc[:2]
    return ((first + second + 1) / (12 * first * second)) ** 0.5


def _binomial(shares: np.ndarray, count: int) -> np.ndarray:
    """(shares, 2): Clopper and Pearson's 95% interval."""
    hits = shares * count
    low = stats.beta.ppf(0.025, hits, count - hits + 1)
    return np.stack([low, stats.beta.ppf(0.975, hits + 1, count - hits)], axis=1)


def _below_chance(table: Table, on: Table | None) -> str:
    if on is not None:
        return "Below chance: what marks a class in the study's table marks another in this one."
    remark = (
        "Below chance: a test row probably has a twin with another label among the training rows. "
        "Name a column that keeps such rows together as the group"
    )
    columns = listing(map(repr, table.possible_groups), joint="or")
    return f"{remark}, perhaps {columns}." if table.possible_groups else f"{remark}."
