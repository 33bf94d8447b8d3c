"""What the probes predict, and which layer the validation rows choose."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.analyses import fits
from lib.analyses.experiment import Experiment, row_frame, tidy
from lib.baselines import tuning_scorer
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.extraction import streamed
from lib.fitting.training import EVALUATION_BATCH
from lib.probing import Probes
from lib.stats.scores import auroc

Guesses = dict[str, Tensor]


def guesses(experiment: Experiment, fold: Fold, seed: int, on: Table | None = None) -> Guesses:
    """One run's `predicted`, `confidence` and `score`, each (rows, layers).

    Without `on` they are of the fold's test rows, and come with each layer's
    `validation_accuracy`. Several labels a row are predicted as (rows, layers, labels). Two classes
    add the `logit` of the later, which tells rows apart where their scores have rounded to 1.
    """
    table = experiment.table
    rows = table.rows.iloc[fold.test] if on is None else on.rows

    def predict() -> Guesses:
        probes = fits.probes(experiment, fold, seed)
        validated = _validate(experiment, fold, seed, probes) if on is None else {}
        return _predict(experiment, probes, rows) | validated

    inputs = {
        "probes": fits.probes_key(experiment, fold, seed),
        "encoding": experiment.vectors(rows),
        "classes": fits.sorted_classes(table),
        "validated": on is None,
        "logits": table.is_binary,
    }
    return experiment.model.recall("predictions", inputs, predict)


def _predict(experiment: Experiment, probes: fits.AnyProbes, rows: pd.DataFrame) -> Guesses:
    with experiment.read(experiment.vectors(rows)) as encoding:
        batches = streamed(encoding, experiment.options.pooling).split(EVALUATION_BATCH)
        parts = [_from_outputs(experiment.table, probes(batch)) for batch in batches]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _from_outputs(table: Table, outputs: Tensor) -> Guesses:
    """From (rows, layers, outputs) logits or estimates."""
    if table.regression:
        return {"predicted": outputs[..., 0]}
    if table.several:
        confidence = outputs.abs().sigmoid().prod(dim=-1).half()
        return {"predicted": outputs > 0, "confidence": confidence, "score": confidence.double()}
    chances, order = outputs.double().softmax(dim=-1), fits.sorted_classes(table)
    guessed = {
        "predicted": outputs.argmax(dim=-1).short(),
        "confidence": outputs.softmax(dim=-1).amax(dim=-1).half(),
        "score": chances[..., order[1]] if table.is_binary else chances.amax(dim=-1),
    }
    if table.is_binary:
        guessed["logit"] = outputs[..., order[1]].double() - outputs[..., order[0]]
    return guessed


def _validate(experiment: Experiment, fold: Fold, seed: int, probes: fits.AnyProbes) -> Guesses:
    if experiment.options.probe == "senteval":
        assert isinstance(probes, Probes)
        return {
            "validation_accuracy": probes.validation_accuracy,
            "weight_decay": probes.weight_decay,
        }
    if experiment.refits(fold):
        probes = fits.probes(experiment, fold, seed, tuning=True)
    predicted = _predict(experiment, probes, experiment.table.rows.iloc[fold.validation])
    targets = fits.learnt_targets(experiment, fold, seed)[fold.validation]
    score = tuning_scorer(experiment.table.metric, targets)
    return {"validation_accuracy": torch.tensor(score(predicted["predicted"].numpy()[None]))}


def by_fold(experiment: Experiment, on: Table | None, name: str) -> list[np.ndarray]:
    """One part of the `guesses` for each fold, with a first axis over the seeds."""
    return [
        np.stack([guesses(experiment, fold, seed, on)[name] for seed in experiment.probe_seeds])
        for fold, _ in experiment.tests(on)
    ]


def predicted(experiment: Experiment, on: Table | None = None) -> np.ndarray:
    """(seeds, tested rows, layers) class numbers or estimates."""
    values = np.concatenate(by_fold(experiment, on, "predicted"), axis=1)
    origin, scale = fits.unit(experiment)
    return origin + scale * values.astype(float) if experiment.table.regression else values


def best_layers(experiment: Experiment) -> np.ndarray:
    """(folds,) by each fold's own validation rows; the lowest on ties.

    One layer for all would flatter, since one fold's validation rows are another's test rows.
    """
    scores = by_fold(experiment, None, "validation_accuracy")
    return np.mean(scores, axis=1).round(9).argmax(axis=1)


def at_best_layers(experiment: Experiment) -> np.ndarray:
    """(seeds, tested rows, 1)."""
    layers = best_layers(experiment).repeat([len(fold.test) for fold in experiment.table.folds])
    return predicted(experiment)[:, np.arange(len(layers)), layers, None]


def aurocs(experiment: Experiment, on: Table | None = None, *, at_best: bool = False) -> np.ndarray:
    """(layers,), or (1,) for each fold's best. It is a mean over folds, whose scales differ."""
    later, scores = fits.sorted_classes(experiment.table)[1], []
    folds = zip(experiment.tests(on), by_fold(experiment, on, "logit"), strict=True)
    for (_, rows), logits in folds:
        scores.append(np.mean([auroc(run, rows["target"] == later) for run in logits], axis=0))
    if at_best:
        scores = [
            fold[[layer]] for fold, layer in zip(scores, best_layers(experiment), strict=True)
        ]
    return pd.DataFrame(scores).mean().to_numpy()  # which passes over a fold of one class


def hits(experiment: Experiment, on: Table | None = None) -> np.ndarray:
    """(seeds, tested rows, layers). An estimate must round to its target."""
    values, rows = predicted(experiment, on), experiment.tested(on)
    gold = (on or experiment.table).gold(rows)[:, None]
    if experiment.table.several:  # `on` may have labels that the probes never learnt
        learnt = values.shape[-1]
        return (values == gold[..., :learnt]).all(axis=-1) & ~gold[..., learnt:].any(axis=-1)
    return values.round() == gold


def correct(experiment: Experiment, on: Table | None) -> pd.DataFrame:
    rows = row_frame(experiment.tested(on))
    return tidy(rows, experiment.probe_seeds, 0, correct=hits(experiment, on))


def predictions(experiment: Experiment, on: Table | None) -> pd.DataFrame:
    table, rows, judged = experiment.table, experiment.tested(on), on or experiment.table
    values = predicted(experiment, on)
    score = values if table.regression else np.concatenate(by_fold(experiment, on, "score"), axis=1)
    items = row_frame(rows).assign(label=judged.labels(judged.gold(rows)))
    return tidy(items, experiment.probe_seeds, 0, predicted=table.labels(values), score=score)


def best_predictions(experiment: Experiment, _: None) -> pd.DataFrame:
    """The first seed's, for every row. A given split's probes also predict their training rows."""
    table = experiment.table
    on = None if table.cross_validated else table
    rows, sizes = experiment.tested(on), [len(rows) for _, rows in experiment.tests(on)]
    layers = best_layers(experiment).repeat(sizes)
    at_best = (0, np.arange(len(rows)), layers)
    labels = table.labels(predicted(experiment, on)[at_best])
    if table.cross_validated:
        split = np.repeat([f"fold {number + 1}" for number in range(len(sizes))], sizes)
    else:
        split = np.where(rows.index.isin(table.whole.validation), "validation", rows["split"])
    frame = row_frame(rows).assign(
        text=table.shown(rows),
        label=rows["label"].to_numpy() if table.several else table.labels(table.gold(rows)),
        split=split,
        layer=layers,
        predicted=list(map(", ".join, labels)) if table.several else labels,
    )
    if table.classes:
        confidence = np.concatenate(by_fold(experiment, on, "confidence"), axis=1)
        frame["confidence"] = confidence[at_best].astype(float)
    return frame
