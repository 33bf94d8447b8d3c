"""Statistics for those claims of Mohebbi et al. that are also tried on nulls or other models.

`right` is (seeds, sentences, layers), and `scores` and `distances` are tables of tokens by layer,
all as `chapter.jobs` gives them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lib.corpora import inversions
from lib.errors import Unavailable
from lib.stats import bootstrap, summaries
from probebook.claims.checks import Check, beside, require
from probebook.claims.layers import twelve

OFFSETS = range(-9, 11)
_DRAWN_LAYERS = [1, 4, 7, 10, 12]
_LEAST_OCCURRENCES = 10


def accuracy_draws(right: np.ndarray, task: str) -> pd.DataFrame:
    """(draws, layers 1 to 12)."""
    return bootstrap.means(twelve(right), task)


class Ranking:
    """The frequent token types' mean scores in each draw."""

    def __init__(self, scores: pd.DataFrame, task: str) -> None:
        frequent = scores.index.get_level_values("token").isin(summaries.frequent_types(scores))
        self._tokens = scores.index[frequent].to_frame(index=False)
        means = bootstrap.means(twelve(scores[frequent]), task, by="token")
        self._types = means.columns.unique("token")
        self._means = means.fillna(-np.inf).to_numpy().reshape(len(means), len(self._types), -1)

    def rank(self, which: str, name: str) -> pd.DataFrame:
        """(draws, layers) the best rank among the types that a query on the tokens finds."""
        best = self._best(which, name)
        return self._by_layer(1 + (self._means > best[:, None]).sum(axis=1))

    def relative(self, word: str) -> pd.DataFrame:
        """(draws, layers) a word's mean over the size of the layer's largest."""
        own = self._best(f"role == 'word' and text == {word!r}", f"“{word}”", commonest=True)
        largest = np.abs(self._means.max(axis=1))
        return self._by_layer(own / np.where(largest > 0, largest, 1))

    def _best(self, which: str, name: str, *, commonest: bool = False) -> np.ndarray:
        types = self._tokens.query(which)["token"]
        if types.empty:
            raise Unavailable(f"The frequent tokens of the test split do not include {name}.")
        return self._means[:, self._types.isin(types.mode() if commonest else types)].max(axis=1)

    @staticmethod
    def _by_layer(values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, columns=range(1, values.shape[1] + 1))


def _layers_in_top(label: str, ranks: pd.DataFrame, top: int, least: int) -> Check:
    return require(label, (ranks <= top).sum(axis=1), ">=", least, digits=0)


def m1_length_fades(right: np.ndarray) -> list[Check]:
    accuracy = accuracy_draws(right, "SentLen")
    trend = bootstrap.correlate(accuracy, accuracy.columns, ranks=True)
    return [
        require("ρ of accuracy with layer", trend, "<=", -0.7),
        require("layer 1 minus layer 12", accuracy[1] - accuracy[12], ">=", 0.1),
        beside("accuracy at layer 1", accuracy[1]),
        beside("accuracy at layer 12", accuracy[12]),
    ]


def m2_final_tokens_lead(scores: pd.DataFrame) -> list[Check]:
    ranks = Ranking(scores.abs(), "SentLen").rank("role == 'closing' or text == '.'", "a final one")
    return [
        _layers_in_top("layers of 8–12 with a final token in the top 2", ranks.loc[:, 8:], 2, 3)
    ]


def position_estimates(sample: Mapping[str, Any], layers: Sequence[int]) -> pd.DataFrame:
    """Each occurrence's position, estimated from its vector by a ridge regression on the others.

    Returns:
        A column per layer, and equally many rows for each type that has ten or more.
    """
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import KFold, cross_val_predict

    tokens = sample["tokens"]
    counts = tokens["token"].value_counts().loc[lambda count: count >= _LEAST_OCCURRENCES]
    rows = tokens[tokens["token"].isin(counts.index)]
    rows = rows.groupby("token").head(counts.min()) if len(rows) else rows
    estimates = pd.DataFrame(np.nan, rows.index, pd.Index(layers, name="layer"))
    ridge, folds = RidgeCV([1, 10, 100, 1000]), KFold(5, shuffle=True, random_state=0)
    for _, own in rows.groupby("token"):
        for layer in layers:
            vectors = sample["vectors"][own.index.to_list(), layer].double().numpy()
            estimates.loc[own.index, layer] = cross_val_predict(
                ridge, vectors, own["position"], cv=folds
            )
    return estimates.set_axis(pd.MultiIndex.from_frame(rows))


def position_r2(estimates: pd.DataFrame) -> pd.DataFrame:
    """(draws, layers) R² of some `position_estimates`."""
    position = estimates.index.get_level_values("position").to_series(estimates.index)
    errors = estimates.sub(position, axis=0) ** 2
    means = bootstrap.means(errors.assign(mean=position, square=position**2), "positions")
    variance = means["square"] - means["mean"] ** 2
    return 1 - means[estimates.columns].div(variance.where(variance > 1e-9), axis=0)


def m3_position_survives_at_the_end(estimates: pd.DataFrame) -> list[Check]:
    kinds = {"closing": "role == 'closing'"} | {w: f"text == {w!r}" for w in (".", "the", "and")}
    rows = {kind: estimates.query(which) for kind, which in kinds.items()}
    if any(own.empty for own in rows.values()):
        raise Unavailable("It needs ten each of a closing token, the full stop, “the” and “and”.")
    r2 = {kind: position_r2(twelve(own)) for kind, own in rows.items()}
    lead = np.minimum(r2["closing"][12], r2["."][12]) - np.maximum(r2["the"][12], r2["and"][12])
    return [
        *(
            require(f"fall in R² of “{w}”, layer 1 to 12", r2[w][1] - r2[w][12], ">", 0)
            for w in ("the", "and")
        ),
        require("final tokens' lead in R² at layer 12", lead, ">", 0),
    ]


def m5_number_tokens_lead(scores: pd.DataFrame) -> list[Check]:
    ranking = Ranking(scores, "ObjNum")
    ending = ranking.rank("role == 'suffix' and text == 's'", "the ending -s")
    article = ranking.rank("role == 'word' and text in ['a', 'an']", "“a” or “an”")
    return [
        _layers_in_top("layers of five with -s in the top 4", ending[_DRAWN_LAYERS], 4, 3),
        _layers_in_top("the same for “a” or “an”", article[_DRAWN_LAYERS], 4, 2),
    ]


def m6_verb_endings_lead(scores: pd.DataFrame) -> list[Check]:
    ranks = Ranking(scores, "Tense").rank(
        "role == 'suffix' and text in ['ed', 'd', 's']", "endings"
    )
    return [
        _layers_in_top("layers of five with an ending in the top 4", ranks[_DRAWN_LAYERS], 4, 4)
    ]


def m9_upper_half_detects_swaps(right: np.ndarray) -> list[Check]:
    accuracy = accuracy_draws(right, "BShift")
    upper = accuracy.loc[:, 7:].mean(axis=1)
    return [
        require("accuracy over layers 7–12", upper, ">=", 0.75),
        require("its lead over layer 1", upper - accuracy[1], ">=", 0.15),
    ]


def m10_saliency_finds_swaps(scores: Mapping[str, pd.DataFrame]) -> list[Check]:
    """`scores` has the `shifted` and the `original` side of the same pairs."""
    shifted, original = (
        bootstrap.means(twelve(summaries.mask_correlations(scores[side])), "BShift pairs")
        for side in ("shifted", "original")
    )
    upper = shifted.loc[:, 4:].mean(axis=1)
    return [
        require("ρ over layers 4–12, shifted", upper, ">=", 0.25),
        require("its lead over layer 1", upper - shifted[1], ">=", 0.1),
        require("ρ over 4–12, original", original.loc[:, 4:].mean(axis=1), ">=", -0.15, "<=", 0.15),
    ]


def distance_draws(distances: pd.DataFrame, sample: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """(draws, layers 1 to 12) mean distances of the target tokens, and of the others."""
    means = bootstrap.means(twelve(distances), sample, by="target")
    if len(means.columns.unique("target")) < 2:
        raise Unavailable("The moved words split into other tokens in the other order.")
    moved, others = (means.xs(side, axis=1, level="target") for side in (True, False))
    return moved, others


def m11_swapped_tokens_move(distances: pd.DataFrame) -> list[Check]:
    swapped, others = distance_draws(distances, "BShift pairs")
    return [
        require(
            "least ratio, swapped to others", (swapped / others).min(axis=1), ">=", 3, digits=1
        ),
        beside("swapped tokens' distance at layer 1", swapped[1], digits=3),
        beside("the same at layer 9", swapped[9], digits=3),
    ]


def m13_change_stays_at_the_pair(maps: Sequence[Mapping[str, Any]]) -> list[Check]:
    changes = inversions.centred_changes(maps, OFFSETS).cumsum(dim=1).numpy()
    if not len(changes):
        raise Unavailable("In no pair do both orders split into the same tokens.")
    first = OFFSETS.index(0)
    block = slice(first - 1, first + 3)

    def draws(by_layer: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(by_layer, columns=range(1, by_layer.shape[1] + 1))
        return bootstrap.means(twelve(table.rename_axis("sentence")), "BShift pairs")

    rows = np.stack([draws(changes[:, :, row].sum(axis=-1)) for row in range(len(OFFSETS))])
    others = np.delete(rows, [first, first + 1], axis=0).max(axis=0)
    led = (rows[first : first + 2].min(axis=0) > others).sum(axis=1)
    share = draws(changes[:, :, block, block].sum(axis=(2, 3))) / rows.sum(axis=0)
    return [
        require("layers where the pair's rows lead", led, ">=", 10, digits=0),
        require("central share at layer 12", share[12], ">=", 0.25),
        require("its fall from layer 3", share[3] - share[12], ">", 0),
    ]


def m15_coordinators_rise(scores: pd.DataFrame) -> list[Check]:
    ranking = Ranking(scores, "CoordInv")
    ranks = ranking.rank("role == 'word' and text in ['but', 'and']", "“but” or “and”")
    checks = [_layers_in_top("layers of 7–12 with either in the top 4", ranks.loc[:, 7:], 4, 4)]
    for word in ("but", "and"):
        own = ranking.relative(word)
        rise = own.loc[:, 7:].mean(axis=1) - own.loc[:, :3].mean(axis=1)
        checks.append(require(f"rise of “{word}”, layers 1–3 to 7–12", rise, ">", 0))
    return checks


def coordinator_draws(distances: pd.DataFrame | None, word: str) -> tuple[pd.DataFrame, ...]:
    """`distance_draws` for the sentences that this word joins."""
    if distances is None or (own := distances.query("target and text == @word")).empty:
        raise Unavailable(f"No inverted test sentence is joined by “{word}”.")
    joined = distances.index.get_level_values("sentence").isin(own.index.unique("sentence"))
    return distance_draws(distances[joined], f"CoordInv {word}")


def m16_coordinators_move(distances: pd.DataFrame | None) -> list[Check]:
    checks = []
    for word in ("but", "and"):
        own, others = (side.loc[:, 6:].mean(axis=1) for side in coordinator_draws(distances, word))
        checks.append(require(f"“{word}” over other tokens, layers 6–12", own / others, ">=", 1.5))
    return checks


def m18_a_tenth_agrees(scores: Mapping[str, Sequence[Any]]) -> list[Check]:
    """For each task, the full probes' scores and a list of each weak probe's."""
    r = {}
    for task, (full, weak) in scores.items():
        by_sentence = summaries.pooled_correlations(full, pd.concat(weak), "pearson")
        r[task] = bootstrap.means(by_sentence, task).mean(axis=1)
    return [
        require("tasks with r ≥ 0.5", (pd.DataFrame(r) >= 0.5).sum(axis=1), ">=", 4, digits=0),
        *(beside(f"r, {task}", own, ">=", 0.5) for task, own in r.items()),
    ]
