"""The probes' scores with their intervals, and their tests against baselines and each other."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.baselines import BASELINES, predict_baseline
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.experiments import fits
from lib.experiments.experiment import Experiment, tidy
from lib.jobs import Job, recipe, step
from lib.stats.scores import LEVEL, F1Scorer, Scorer, holm, paired_curves
from lib.word_controls import LOOKUPS, look_up, lookup_keys


def _scorers(
    experiment: Experiment, on: Table | None = None, balanced: bool = False
) -> dict[str, Scorer]:
    table, rows = experiment.table, experiment.tested(on)
    if table.several:
        return {"f1": F1Scorer("f1", (on or table).indicator(rows), rows["cluster"])}
    classes = ["accuracy"] + ["balanced_accuracy"] * (table.lopsided or balanced)
    metrics = ["r2", "mean_absolute_error"] if table.regression else classes
    return {metric: Scorer(metric, rows["target"], rows["cluster"]) for metric in metrics}


def _scores(predicted: np.ndarray, scorers: dict[str, Scorer]) -> pd.DataFrame:
    """A row per system. `low` and `high` go with the accuracy, or else with R² or F1."""
    columns = {"accuracy": np.nan}
    for at, (metric, scorer) in enumerate(scorers.items()):
        names = [metric, f"{metric}_low", f"{metric}_high"] if at else [metric, "low", "high"]
        columns |= dict(scorer.intervals(predicted).set_axis(names, axis=1))
    return pd.DataFrame(columns)


def accuracy(experiment: Experiment, on: Table | None, *, balanced: bool = False) -> Job:
    """`balanced` adds that accuracy, even where the table's own classes are even."""

    def frame(predicted: np.ndarray, at_home: np.ndarray | None) -> pd.DataFrame:
        scores = _scores(predicted, _scorers(experiment, on, balanced))
        if at_home is not None:
            for at, (metric, scorer) in enumerate(_scorers(experiment, None, balanced).items()):
                scores[f"in_domain_{metric}" if at else "in_domain"] = scorer.scores(at_home)
        return scores.reset_index(names="layer")

    return fits.predicted(experiment, on).pipe(frame, on and fits.predicted(experiment))


def runs(experiment: Experiment, _: None) -> Job:
    table, seeds = experiment.table, experiment.runs
    papers = experiment.probe == "senteval"
    tuned = [fits.guesses(experiment, table.folds[0], seed) for seed in seeds if papers]
    about = {"task": table.name, "variant": table.variant, "train_size": len(table.folds[0].train)}

    def frame(predicted: np.ndarray, hits: np.ndarray, tuned: list[Any]) -> pd.DataFrame:
        scores = {
            "accuracy": hits.mean(axis=1) if papers else np.full(predicted[:, 0].shape[:2], np.nan)
        }
        for name in ("validation_accuracy", "weight_decay") if papers else ():
            scores[name] = np.stack([run[name] for run in tuned])
        for metric, scorer in _scorers(experiment).items():
            scores[metric] = np.stack([scorer.scores([run]) for run in predicted])
        items = pd.DataFrame([about | {"pooling": experiment.pooling}])
        return tidy(items, seeds, 0, **{name: own[:, None] for name, own in scores.items()})

    return fits.predicted(experiment).pipe(frame, papers and fits.hits(experiment), tuned)


def best(experiment: Experiment, _: None) -> Job:
    return fits.at_best_layers(experiment).pipe(_scores, _scorers(experiment))


@recipe("baselines")
def _baseline(
    name: str, texts: list[str], targets: list[Any], folds: list[Fold], metric: str, **options: bool
) -> Tensor:
    """(1, tested rows, 1), to be scored like a probe's predictions."""
    parts = [
        predict_baseline(name, texts, np.array(targets), f, metric=metric, **options) for f in folds
    ]
    return torch.from_numpy(np.concatenate(parts))[None, :, None]


@recipe("lookups")
def _lookup(
    name: str,
    texts: list[str],
    spans: np.ndarray,
    gold: np.ndarray,
    folds: list[Fold],
    metric: str,
    **options: bool,
) -> Tensor:
    """As `_baseline`, for spans."""
    keys = lookup_keys(name, texts, spans)
    parts = [look_up(keys, gold, fold, metric=metric, **options) for fold in folds]
    return torch.from_numpy(np.concatenate(parts))[None, :, None]


def untrained(experiment: Experiment, seed: int = 0) -> Experiment:
    return replace(experiment, checkpoint=experiment.checkpoint.untrained(seed))


def baselines(experiment: Experiment, _: None, *, nulls: bool = True) -> Job:
    """`nulls` are the three baselines that need a model."""
    table, metric = experiment.table, experiment.metric
    texts, targets = (table.rows[column].tolist() for column in ("text", "target"))
    refit = {"refit": True} if experiment.refits(table.folds[0]) else {}
    shared = {"texts": texts, "folds": table.folds, "metric": metric, **refit}
    if table.slots:
        spans = np.array([table.rows[slot].tolist() for slot in table.slots])
        gold = table.gold(table.rows)
        jobs = {name: _lookup(name=name, spans=spans, gold=gold, **shared) for name in LOOKUPS}
    else:
        jobs = {name: _baseline(name=name, targets=targets, **shared) for name in BASELINES}
    renamed = {"majority class": "training mean"} if table.regression else {}
    rivals = {renamed.get(name, name): job for name, job in jobs.items()}
    if nulls:
        rivals["shuffled labels"] = fits.at_best_layers(replace(experiment, shuffled=True))
        rivals["random weights"] = fits.at_best_layers(replace(untrained(experiment), keep=False))
        rivals["layer 0"] = fits.predicted(experiment).pipe(lambda own: own[:, :, :1])

    def frame(ours: np.ndarray, rivals: dict[str, Any]) -> pd.DataFrame:
        scorers, theirs = _scorers(experiment), list(map(np.asarray, rivals.values()))
        scorer = scorers[metric]
        scores = pd.concat([_scores(own, scorers) for own in theirs], ignore_index=True)
        scores.insert(0, "baseline", list(rivals))
        leads = pd.concat([scorer.intervals(ours, minus=own) for own in theirs])
        scores[["lead", "lead_low", "lead_high"]] = leads.to_numpy()
        scores["p"] = holm([scorer.p_values(ours, own).item() for own in theirs])
        scores["beaten"] = (scores["lead"] > 0) & (scores["p"] < LEVEL)
        # With very few groups, or rows of a class, not even a perfect probe could pass.
        perfect = table.gold(experiment.tested(None))[None, :, None]
        scores["testable"] = len(theirs) * scorer.p_values(perfect, theirs[0]).item() < LEVEL
        return scores

    return fits.at_best_layers(experiment).pipe(frame, rivals)


def layers(experiment: Experiment, _: None) -> Job:
    scorer = _scorers(experiment)[experiment.metric]

    def frame(predicted: np.ndarray, at_best: np.ndarray, best: np.ndarray) -> pd.DataFrame:
        scores = scorer.intervals(predicted).reset_index(names="layer")
        scores["best_in_folds"] = np.bincount(best, minlength=len(scores))
        scores["p"] = holm(scorer.p_values(predicted, at_best))
        sides = [scores["p"] >= LEVEL, scores["value"] > scorer.scores(at_best).item()]
        scores["against_the_best"] = np.select(sides, ["cannot be told apart", "higher"], "lower")
        return scores

    chosen = fits.at_best_layers(experiment), fits.best_layers(experiment)
    return fits.predicted(experiment).pipe(frame, *chosen)


def difference(experiment: Experiment, _: None, *, other: Experiment) -> Job:
    if experiment.probe == "senteval":
        rows = experiment.tested(None)
        scorer, outcome = Scorer("mean", rows["target"], rows["cluster"]), fits.hits
    else:
        scorer, outcome = _scorers(experiment)[experiment.metric], fits.predicted
    return step(paired_curves, scorer, outcome(experiment), outcome(other))
