"""Statistics for those claims of Mohebbi et al. that are also tried on nulls or other models.

Each takes a frame of `Study`, or one that `probebook.reduce` has made of it.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lib.errors import Unavailable
from lib.stats import bootstrap
from lib.support.scripts import is_full_stop
from probebook.claims.checks import Check, as_in_bert, beside, require
from probebook.reduce import DRAWN_LAYERS, r2_draws


def accuracy_draws(correct: pd.DataFrame, task: str) -> pd.DataFrame:
    """(draws, layers 1 to 12)."""
    return as_in_bert(bootstrap.means(correct, "correct", task))


class Ranking:
    """The mean saliency, in each draw, of the types of `reduce.frequent_tokens`."""

    def __init__(self, scores: pd.DataFrame, task: str) -> None:
        self._tokens = scores[scores["layer"] == scores["layer"].max()]
        means = bootstrap.means(scores, "saliency", task, by=["token", "layer"])
        self._types, self._layers = (means.columns.unique(name) for name in ("token", "layer"))
        self._means = means.fillna(-np.inf).to_numpy().reshape(len(means), len(self._types), -1)

    def rank(self, which: str, name: str) -> pd.DataFrame:
        """(draws, layers) the best rank among the types that a query on the tokens finds."""
        best = self._best(which, name)
        return self._by_layer(1 + (self._means > best[:, None]).sum(axis=1))

    def relative(self, word: str) -> pd.DataFrame:
        """(draws, layers) a word's mean over the size of the layer's largest."""
        mean = self._best(f"role == 'word' and text == {word!r}", f"“{word}”", commonest=True)
        largest = np.abs(self._means.max(axis=1))
        return self._by_layer(mean / np.where(largest > 0, largest, 1))

    def _best(self, which: str, name: str, *, commonest: bool = False) -> np.ndarray:
        types = self._tokens.query(which)["token"]
        if types.empty:
            raise Unavailable(f"The frequent tokens of the test split do not include {name}.")
        return self._means[:, self._types.isin(types.mode() if commonest else types)].max(axis=1)

    def _by_layer(self, values: np.ndarray) -> pd.DataFrame:
        every = range(1, max(self._layers) + 1)
        return as_in_bert(pd.DataFrame(values, columns=self._layers).reindex(columns=every))


def _layers_in_top(label: str, ranks: pd.DataFrame, top: int, least: int) -> Check:
    return require(label, (ranks <= top).sum(axis=1), ">=", least, digits=0)


def m1_length_fades(correct: pd.DataFrame) -> list[Check]:
    accuracy = accuracy_draws(correct, "SentLen")
    trend = bootstrap.correlate(accuracy, accuracy.columns, ranks=True)
    return [
        require("ρ of accuracy with layer", trend, "<=", -0.7),
        require("layer 1 minus layer 12", accuracy[1] - accuracy[12], ">=", 0.1),
        beside("accuracy at layer 1", accuracy[1]),
        beside("accuracy at layer 12", accuracy[12]),
    ]


def m2_final_tokens_lead(scores: pd.DataFrame) -> list[Check]:
    stops = scores["text"].isin(filter(is_full_stop, scores["text"].unique()))
    sizes = Ranking(scores.assign(saliency=scores["saliency"].abs(), stop=stops), "SentLen")
    ranks = sizes.rank("role == 'closing' or stop", "a final one").loc[:, 8:]
    return [_layers_in_top("layers of 8–12 with a final token in the top 2", ranks, 2, 3)]


def m3_position_survives_at_the_end(fits: pd.DataFrame) -> list[Check]:
    """`fits` is from `position_fits`."""
    kinds = {"closing": "role == 'closing'"} | {w: f"text == {w!r}" for w in (".", "the", "and")}
    rows = {kind: fits.query(which) for kind, which in kinds.items()}
    if any(token_fits.empty for token_fits in rows.values()):
        raise Unavailable("It needs ten each of a closing token, the full stop, “the” and “and”.")
    first, last = (
        {k: r2_draws(token_fits).iloc[:, at] for k, token_fits in rows.items()} for at in (0, -1)
    )
    lead = np.minimum(last["closing"], last["."]) - np.maximum(last["the"], last["and"])
    return [
        *(
            require(f"fall in R² of “{w}”, layer 1 to 12", first[w] - last[w], ">", 0)
            for w in ("the", "and")
        ),
        require("final tokens' lead in R² at layer 12", lead, ">", 0),
    ]


def m5_number_tokens_lead(scores: pd.DataFrame) -> list[Check]:
    ranking = Ranking(scores, "ObjNum")
    ending = ranking.rank("role == 'suffix' and text == 's'", "the ending -s")
    article = ranking.rank("role == 'word' and text in ['a', 'an']", "“a” or “an”")
    return [
        _layers_in_top("layers of five with -s in the top 4", ending[DRAWN_LAYERS], 4, 3),
        _layers_in_top("the same for “a” or “an”", article[DRAWN_LAYERS], 4, 2),
    ]


def m6_verb_endings_lead(scores: pd.DataFrame) -> list[Check]:
    endings = "role == 'suffix' and text in ['ed', 'd', 's']"
    ranks = Ranking(scores, "Tense").rank(endings, "endings")[DRAWN_LAYERS]
    return [_layers_in_top("layers of five with an ending in the top 4", ranks, 4, 4)]


def m9_upper_half_detects_swaps(correct: pd.DataFrame) -> list[Check]:
    accuracy = accuracy_draws(correct, "BShift")
    upper = accuracy.loc[:, 7:].mean(axis=1)
    return [
        require("accuracy over layers 7–12", upper, ">=", 0.75),
        require("its lead over layer 1", upper - accuracy[1], ">=", 0.15),
    ]


def m10_saliency_finds_swaps(rho: Mapping[str, pd.DataFrame]) -> list[Check]:
    """`rho` has the `shifted` and the `original` side of the same pairs."""
    shifted, original = (
        as_in_bert(bootstrap.means(rho[side], "r", "BShift pairs"))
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
    if distances["target"].nunique() < 2:
        raise Unavailable("The moved words split into other tokens in the other order.")
    means = bootstrap.means(distances, "distance", sample, by=["target", "layer"])
    moved, others = (as_in_bert(means.xs(side, axis=1, level="target")) for side in (True, False))
    return moved, others


def m11_swapped_tokens_move(distances: pd.DataFrame) -> list[Check]:
    swapped, others = distance_draws(distances, "BShift pairs")
    least = (swapped / others).min(axis=1)
    return [
        require("least ratio, swapped to others", least, ">=", 3, digits=1),
        beside("swapped tokens' distance at layer 1", swapped[1], digits=3),
        beside("the same at layer 9", swapped[9], digits=3),
    ]


def m13_change_stays_at_the_pair(sums: pd.DataFrame) -> list[Check]:
    """`sums` is from `reduce.change_by_offset`."""
    if sums.empty:
        raise Unavailable("In no pair do both orders split into the same tokens.")

    def cumulative(value: str) -> dict[int, pd.DataFrame]:
        means = bootstrap.means(sums, value, "BShift pairs", by=["offset", "layer"])
        return {at: as_in_bert(means[at].cumsum(axis=1)) for at in means.columns.unique("offset")}

    rows = cumulative("change")
    others = np.max([change for at, change in rows.items() if at not in (0, 1)], axis=0)
    led = (np.minimum(rows[0], rows[1]) > others).sum(axis=1)
    central, total = (
        pd.concat(parts).groupby(level=1).sum() for parts in (cumulative("central"), rows)
    )
    share = central / total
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
        relative = ranking.relative(word)
        rise = relative.loc[:, 7:].mean(axis=1) - relative.loc[:, :3].mean(axis=1)
        checks.append(require(f"rise of “{word}”, layers 1–3 to 7–12", rise, ">", 0))
    return checks


def joined_by(distances: pd.DataFrame, word: str) -> pd.DataFrame:
    """The rows of the sentences whose coordinator is this word."""
    coordinators = distances[distances["target"] & (distances["text"] == word)]
    return distances[distances["row"].isin(coordinators["row"])]


def coordinator_draws(distances: pd.DataFrame | None, word: str) -> tuple[pd.DataFrame, ...]:
    if distances is None or (joined := joined_by(distances, word)).empty:
        raise Unavailable(f"No inverted test sentence is joined by “{word}”.")
    return distance_draws(joined, f"CoordInv {word}")


def m16_coordinators_move(distances: pd.DataFrame | None) -> list[Check]:
    checks = []
    for word in ("but", "and"):
        coordinator, others = (
            side.loc[:, 6:].mean(axis=1) for side in coordinator_draws(distances, word)
        )
        checks.append(
            require(f"“{word}” over other tokens, layers 6–12", coordinator / others, ">=", 1.5)
        )
    return checks


def m18_a_tenth_agrees(agreement: Mapping[str, pd.DataFrame]) -> list[Check]:
    """For each task, `reduce.agreement` of the full probes with the weak ones."""
    r = {
        task: bootstrap.means(by_sentence, "r", task).mean(axis=1)
        for task, by_sentence in agreement.items()
    }
    return [
        require("tasks with r ≥ 0.5", (pd.DataFrame(r) >= 0.5).sum(axis=1), ">=", 4, digits=0),
        *(beside(f"r, {task}", draws, ">=", 0.5) for task, draws in r.items()),
    ]
