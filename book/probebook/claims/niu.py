"""Statistics for the claims about GridLoc, all of which are also tried on nulls.

`history` is as from `Study`. The rest are `probebook.reduce`'s `top_layers`, `token_choices` and
`attended_layers`, the first two by task.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import pandas as pd

from lib.errors import Unavailable
from lib.models.facts import PAPERS_DEPTH
from lib.stats import bootstrap
from lib.stats.tokens import top_rows
from probebook import levels
from probebook.claims.checks import Check, beside, either, require
from probebook.corpora.tasks import NEEDS_SPACY

PAPERS_EPOCH = 1563  # updates
VERTICAL_SHARE = 0.75  # of the layers must choose one token, to make a vertical line
JUDGED_AGAIN = "Where the last chapter judges this on a longer training, its verdict counts."
_DRAWN = ["seed", "row", "document"]
ByTask = Mapping[str, pd.DataFrame]


def fully_trained(history: pd.DataFrame) -> bool:
    """Whether every task had half of the paper's distinct sentences, and half of its updates."""
    updates = history.groupby("task")["updates"]  # an epoch's are in proportion to the sentences
    return bool(
        updates.min().min() >= PAPERS_EPOCH / 2 and updates.max().min() >= 15 * PAPERS_EPOCH
    )


def layer_drift(history: pd.DataFrame, step: str) -> pd.DataFrame:
    """By seed and `step`, the total variation `distance` of the mean weights from their last."""
    path = history.pivot_table("weight", ["seed", step], "layer")
    distance = (path - path.groupby("seed").transform("last")).abs().sum(axis=1) / 2
    return distance.rename("distance").reset_index()


def n7_only_surface_tasks_stand_apart(history: pd.DataFrame) -> list[Check]:
    tops = top_rows(history, "weight", ["task", "seed", "epoch"])
    marked = history.reset_index(drop=True).assign(top=lambda rows: rows.index.isin(tops.index))
    shares = {task: bootstrap.means(rows, "top", task) for task, rows in marked.groupby("task")}
    ten, eight = levels.tau_draws(shares)
    return [
        require("τ over ten tasks", ten, ">=", 0.3),
        require("τ over eight", eight, ">", -0.3, "<", 0.3),
        require("their difference", ten - eight, ">=", 0.15),
    ]


def _histograms(layers: ByTask) -> dict[str, pd.DataFrame]:
    """For each draw and run, the share of the sentences that weigh each layer most."""
    shares = {}
    for task, tops in layers.items():
        marks = {layer: tops["top"] == layer for layer in range(1, tops["depth"].max() + 1)}
        frame = tops.filter(_DRAWN).join(pd.DataFrame(marks))
        shares[task] = bootstrap.per_seed(frame, list(marks), task, by=None)
    return shares


def n8_layers_vary_by_sentence(layers: ByTask) -> list[Check]:
    spread = {}
    for task, shares in _histograms(layers).items():
        place = shares.columns.to_numpy() * PAPERS_DEPTH / max(shares.columns)
        variance = shares @ place**2 - (shares @ place) ** 2
        spread[task] = bootstrap.over_seeds(variance.clip(lower=0) ** 0.5, task)
    wide = (pd.DataFrame(spread) >= 1).sum(axis=1)
    return [require("tasks of ten with σ ≥ 1", wide, ">=", 5, digits=0)]


def largest_distance(tops: pd.DataFrame, task: str) -> pd.Series:
    """In each draw, the most that two seeds' top layers differ, in total variation."""
    runs = [run.droplevel("run") for _, run in _histograms({task: tops})[task].groupby("run")]
    if len(runs) < 2:
        raise Unavailable("It needs more than one seed.")
    distances = [(a - b).abs().sum(axis=1) / 2 for a, b in combinations(runs, 2)]
    return pd.concat(distances, axis=1).max(axis=1)


def n9_layers_vary_by_seed(layers: ByTask) -> list[Check]:
    largest = {task: largest_distance(tops, task) for task, tops in layers.items()}
    far = (pd.DataFrame(largest) >= 0.2).sum(axis=1)
    half = require("tasks of ten where it is ≥ 0.2", far, ">=", 5, digits=0)
    return either(
        require("largest distance, BShift", largest["BShift"], ">=", 0.2),
        replace(half, high=half.high + len(levels.LEVELS) - len(largest)),  # a missing task may be
    )


def early_and_late_drift(history: pd.DataFrame, task: str) -> tuple[pd.Series, pd.Series]:
    """Draws of `layer_drift` after the first epoch, and of the largest in the last third."""
    drift = bootstrap.means(layer_drift(history, "epoch"), "distance", task, by="epoch").clip(0, 1)
    return drift[0], drift.iloc[:, drift.shape[1] * 2 // 3 :].max(axis=1)


def n10_weights_settle(history: pd.DataFrame) -> list[Check]:
    somo = history.query("task == 'SOMO'")
    if somo.empty:
        raise Unavailable("It needs SOMO.")
    early, late = early_and_late_drift(somo, "SOMO")
    return [
        require("distance after one epoch", early, ">=", 0.15),
        require("the largest in the last third", late, "<=", 0.1),
    ]


def _agreement_draws(tokens: ByTask) -> pd.DataFrame:
    """(draws, tasks)."""
    shares = {t: bootstrap.means(choices, "agreement", t, by=None) for t, choices in tokens.items()}
    return pd.concat(shares, axis=1).droplevel(1, axis=1).clip(0, 1)


def n11_layers_pick_one_token(tokens: ByTask) -> list[Check]:
    shares = _agreement_draws(tokens).drop(columns="TreeDepth")
    vertical = (shares >= VERTICAL_SHARE).sum(axis=1)
    return [
        require(f"tasks of nine with a share ≥ {VERTICAL_SHARE}", vertical, ">=", 7, digits=0),
        beside("mean share of the nine", shares.mean(axis=1)),
    ]


def n12_tree_depth_is_the_exception(tokens: ByTask) -> list[Check]:
    shares = _agreement_draws(tokens)
    gap = shares["TreeDepth"] - shares.drop(columns="TreeDepth").min(axis=1)
    return [
        require("TreeDepth's share minus the lowest other", gap, "<", 0),
        beside("TreeDepth's share", shares["TreeDepth"]),
    ]


def n13_length_looks_at_the_opening(tokens: ByTask) -> list[Check]:
    top = tokens["SentLen"]
    if not top["opens"].any():
        raise Unavailable("The model has no opening token like [CLS].")
    marks = top.assign(**{role: top["role"] == role for role in ("opening", "closing")})
    share = bootstrap.means(marks, ["opening", "closing"], "SentLen", by=None)
    return [
        require("share on the opening token", share["opening"], ">=", 0.5),
        beside("share on the closing token", share["closing"]),
    ]


def _hit_draws(at_targets: ByTask, task: str) -> tuple[pd.Series, pd.Series]:
    """The share of top tokens on the target, and that share as a multiple of chance."""
    if task not in at_targets:
        raise Unavailable(f"The target words of {task} are unknown without a parser.")
    means = bootstrap.means(at_targets[task], ["hit", "chance"], task, by=None).clip(0, 1)
    return means["hit"], means["hit"] / means["chance"]


def n14_probes_look_at_the_deciding_word(at_targets: ByTask) -> list[Check]:
    hits = {task: _hit_draws(at_targets, task) for task in ("WC", "Tense", "SubjNum", "ObjNum")}
    passing = sum(((share >= 0.5) & (times >= 3)).astype(int) for share, times in hits.values())
    return [
        require("tasks of four that meet both bars", passing, ">=", 3, digits=0),
        *(beside(f"share, {task}", share, ">=", 0.5) for task, (share, _) in hits.items()),
    ]


def _on_target(at_targets: ByTask, task: str, place: str) -> list[Check]:
    share, times = _hit_draws(at_targets, task)
    return [
        require(f"share {place}", share, ">=", 0.5),
        require("times chance", times, ">=", 2, digits=1),
    ]


def n15_word_order_looks_at_the_swap(at_targets: ByTask) -> list[Check]:
    return _on_target(at_targets, "BShift", "in the swapped pair")


def n16_top_constituents_look_at_the_start(at_targets: ByTask) -> list[Check]:
    return _on_target(at_targets, "TopConst", "in the first two words")


def _layers_by_tag(words: pd.DataFrame, tags: list[str]) -> pd.DataFrame:
    """For each draw and run, each tag's `share` of the words, and its `mean` and `square` layer."""
    if words.empty:
        raise Unavailable(NEEDS_SPACY)
    if lacking := sorted(set(tags) - set(words["tag"])):
        raise Unavailable(f"No test word has the tag {lacking[0]}.")
    marks = pd.DataFrame({tag: words["tag"] == tag for tag in tags})
    layers = marks.mul(words["depth"] * PAPERS_DEPTH, axis=0).where(marks)
    draws = {
        name: bootstrap.per_seed(words.filter(_DRAWN).join(values), tags, "TreeDepth", by=None)
        for name, values in {"share": marks, "mean": layers, "square": layers**2}.items()
    }
    return pd.concat(draws, axis=1)


def n17_prepositions_are_attended_low(words: pd.DataFrame) -> list[Check]:
    mean = _layers_by_tag(words, ["ADP", "VERB", "PRON", "PUNCT", "NOUN"])["mean"]
    gap = mean[["NOUN", "PUNCT"]].min(axis=1) - mean["ADP"]
    passing = (mean["ADP"] < mean[["VERB", "PRON"]].min(axis=1)) & (gap >= 1)
    share, gap = (bootstrap.over_seeds(runs, "TreeDepth") for runs in (passing, gap))
    return [
        require("share of seeds with the pattern", share.clip(0, 1), ">", 0.5),
        beside("layers from ADP up to NOUN and PUNCT", gap, ">=", 1),
    ]


def n18_tags_go_with_layers(words: pd.DataFrame) -> list[Check]:
    others = ["PUNCT", "ADJ", "DET", "NOUN", "PRON"]
    by_tag = _layers_by_tag(words, ["ADP", *others])
    sizes = []
    for tag in others:
        share, mean, square = (by_tag[part][["ADP", tag]] for part in ("share", "mean", "square"))
        share = share.div(share.sum(axis=1), axis=0)
        variance = (share * square).sum(axis=1) - (share * mean).sum(axis=1) ** 2
        gap = (mean["ADP"] - mean[tag]).abs()
        sizes.append(gap * (share.prod(axis=1) / variance.clip(lower=1e-9)) ** 0.5)
    r = bootstrap.over_seeds(pd.concat(sizes, axis=1).mean(axis=1), "TreeDepth").clip(0, 1)
    return [require("mean |r| of the five pairs", r, ">=", 0.25)]
