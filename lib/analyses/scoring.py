"""The probes' scores with their intervals, and their tests against baselines and each other."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from lib.analyses import predicting
from lib.analyses.experiment import Experiment, tidy
from lib.analyses.remarks import with_remarks
from lib.baselines import BASELINES, predict_baseline
from lib.corpora.chats import as_spoken
from lib.corpora.table import Table
from lib.stats.bootstrap import LEVEL
from lib.stats.scores import F1Scorer, Scorer, holm, paired_curves
from lib.support.depths import matching_layer
from lib.word_controls import LOOKUPS, look_up, lookup_keys


def _scorers(
    experiment: Experiment, on: Table | None = None, balanced: bool = False
) -> dict[str, Scorer]:
    table, rows = experiment.table, experiment.tested(on)
    if table.several:
        return {"f1": F1Scorer("f1", (on or table).indicator(rows), rows["cluster"])}
    if table.regression:
        metrics = ["r2", "mean_absolute_error"]
    else:
        metrics = ["accuracy", "balanced_accuracy"] if table.lopsided or balanced else ["accuracy"]
    return {metric: Scorer(metric, rows["target"], rows["cluster"]) for metric in metrics}


def _scores(predicted: np.ndarray, scorers: dict[str, Scorer]) -> pd.DataFrame:
    """A row per system. `low` and `high` go with the accuracy, or else with R² or F1."""
    columns = {"accuracy": np.nan}
    for at, (metric, scorer) in enumerate(scorers.items()):
        names = [metric, f"{metric}_low", f"{metric}_high"] if at else [metric, "low", "high"]
        columns |= dict(scorer.intervals(predicted).set_axis(names, axis=1))
    return pd.DataFrame(columns)


def accuracy(experiment: Experiment, on: Table | None, *, balanced: bool) -> pd.DataFrame:
    """`balanced` adds that accuracy, even where the table's own classes are even."""
    predicted = predicting.predicted(experiment, on)
    scores = _scores(predicted, _scorers(experiment, on, balanced))
    if experiment.table.is_binary:
        scores["auroc"] = predicting.aurocs(experiment, on)
    scores = with_remarks(scores, predicted, experiment, on)
    if on is not None:
        at_home = predicting.predicted(experiment)
        for at, (metric, scorer) in enumerate(_scorers(experiment, None, balanced).items()):
            scores[f"in_domain_{metric}" if at else "in_domain"] = scorer.scores(at_home)
        if experiment.table.is_binary:
            scores["in_domain_auroc"] = predicting.aurocs(experiment)
    return scores.reset_index(names="layer")


def by_seed(experiment: Experiment, on: Table | None, *, balanced: bool) -> pd.DataFrame:
    table, predicted = experiment.table, predicting.predicted(experiment, on)
    scores = {"accuracy": np.full(predicted[:, 0].shape[:2], np.nan)}
    if experiment.options.probe == "senteval":
        scores["accuracy"] = predicting.hits(experiment, on).mean(axis=1)
        for name in ("validation_accuracy", "weight_decay"):
            scores[name] = predicting.by_fold(experiment, None, name)[0]
    for metric, scorer in _scorers(experiment, on, balanced).items():
        scores[metric] = np.stack([scorer.scores([run]) for run in predicted])
    about = {"task": table.name, "variant": table.variant, "train_size": len(table.folds[0].train)}
    items = pd.DataFrame([about | {"pooling": experiment.options.pooling}])
    columns = {name: values[:, None] for name, values in scores.items()}
    return tidy(items, experiment.probe_seeds, 0, **columns)


def best(experiment: Experiment, _: None) -> pd.DataFrame:
    predicted = predicting.at_best_layers(experiment)
    scores = _scores(predicted, _scorers(experiment))
    if experiment.table.is_binary:
        scores["auroc"] = predicting.aurocs(experiment, at_best=True)
    return with_remarks(scores, predicted, experiment, None)


def _without_a_model(experiment: Experiment, name: str) -> np.ndarray:
    """(1, tested rows, 1) predictions of a baseline, to be scored like a probe's."""
    table = experiment.table
    which, distinct = pd.factorize(table.rows["text"].astype(object))
    spoken, gold = [as_spoken(text) for text in distinct], table.gold(table.rows)
    texts = [spoken[at] for at in which]
    spans = np.array([table.rows[slot].tolist() for slot in table.slots])
    options: dict[str, Any] = {"metric": table.metric, "refit": experiment.refits(table.folds[0])}

    def predict() -> torch.Tensor:
        if table.slots:
            keys = lookup_keys(name, texts, spans)
            parts = [look_up(keys, gold, fold, **options) for fold in table.folds]
        else:
            parts = [predict_baseline(name, texts, gold, fold, **options) for fold in table.folds]
        return torch.from_numpy(np.concatenate(parts))[None, :, None]

    inputs = {
        "name": name,
        "texts": [spoken, which],
        "spans": spans,
        "gold": gold,
        "folds": table.folds,
    }
    kind = "lookups" if table.slots else "baselines"
    return experiment.model.recall(kind, inputs | options, predict).numpy()


def baselines(experiment: Experiment, _: None, *, nulls: bool = True) -> pd.DataFrame:
    """`nulls` are the three baselines that need a model."""
    table, options = experiment.table, experiment.options
    ours = predicting.at_best_layers(experiment)
    renamed = {"majority class": "training mean"} if table.regression else {}
    theirs = {
        renamed.get(name, name): _without_a_model(experiment, name)
        for name in (LOOKUPS if table.slots else BASELINES)
    }
    if nulls:
        shuffled = replace(experiment, options=replace(options, shuffled_labels=True))
        pooled_only = replace(options, keep_tokens=False)
        untrained = Experiment(table, experiment.model.untrained(), pooled_only)
        theirs["shuffled labels"] = predicting.at_best_layers(shuffled)
        theirs["random weights"] = predicting.at_best_layers(untrained)
        lowest = experiment.at_layers((0,)) if options.layers and options.layers[0] else experiment
        theirs["layer 0"] = predicting.predicted(lowest)[:, :, :1]

    scorers, others = _scorers(experiment), list(theirs.values())
    scorer = scorers[table.metric]
    scores = pd.concat([_scores(other, scorers) for other in others], ignore_index=True)
    scores.insert(0, "baseline", list(theirs))
    leads = pd.concat([scorer.intervals(ours, minus=other) for other in others])
    scores[["lead", "lead_low", "lead_high"]] = leads.to_numpy()
    scores["p"] = holm([scorer.p_values(ours, other).item() for other in others])
    scores["beaten"] = (scores["lead"] > 0) & (scores["p"] < LEVEL)
    # With very few groups, or rows of a class, not even a perfect probe could pass.
    perfect = table.gold(experiment.tested(None))[None, :, None]
    scores["testable"] = len(others) * scorer.p_values(perfect, others[0]).item() < LEVEL
    return scores


def layers(experiment: Experiment, _: None) -> pd.DataFrame:
    scorer = _scorers(experiment)[experiment.table.metric]
    predicted, at_best = predicting.predicted(experiment), predicting.at_best_layers(experiment)
    scores = scorer.intervals(predicted)
    if experiment.table.is_binary:
        scores["auroc"] = predicting.aurocs(experiment)
    scores = with_remarks(scores, predicted, experiment, None).reset_index(names="layer")
    scores["best_in_folds"] = np.bincount(predicting.best_layers(experiment), minlength=len(scores))
    scores["p"] = holm(scorer.p_values(predicted, at_best))
    sides = [scores["p"] >= LEVEL, scores["value"] > scorer.scores(at_best).item()]
    scores["against_the_best"] = np.select(sides, ["cannot be told apart", "higher"], "lower")
    return scores


def differences(experiment: Experiment, on: Table | None, *, first: Experiment) -> pd.DataFrame:
    """Each layer's score less that of the `first` model, at the same relative depth."""
    scorer = _scorers(experiment, on)[experiment.table.metric]
    ours, theirs = predicting.predicted(experiment, on), predicting.predicted(first, on)
    places = np.arange(ours.shape[2])
    matched = matching_layer(places, max(places[-1], 1), theirs.shape[2] - 1)
    frame = pd.DataFrame({"against": first.model.checkpoint.label, "layer": places})
    frame["against_layer"] = np.array(first.layers)[matched]
    frame[["difference", "low", "high"]] = scorer.intervals(ours, minus=theirs[:, :, matched])
    return frame.assign(p=scorer.p_values(ours, theirs[:, :, matched]))


def curves(experiment: Experiment, other: Experiment) -> pd.DataFrame:
    """`paired_curves` of two experiments on the same rows, which may differ in their options."""
    if experiment.options.probe == "senteval":
        rows = experiment.tested(None)
        scorer = Scorer("mean", rows["target"], rows["cluster"])
        return paired_curves(scorer, predicting.hits(experiment), predicting.hits(other))
    scorer = _scorers(experiment)[experiment.table.metric]
    frame = paired_curves(scorer, predicting.predicted(experiment), predicting.predicted(other))
    if layers := experiment.options.layers:
        frame["layer"] = frame["compared_layer"] = layers
    return frame
