"""Training a probe for every fold, seed and layer, and what those probes predict.

The names of the recipes' parameters, and that of `_fit`, are part of stored results' keys.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib import description_length
from lib.baselines import tuning_scorer
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.experiments.experiment import Experiment, row_frame, tidy
from lib.extraction import Encoding, select, streamed
from lib.fitting.linear import PENALTIES, LinearProbes, train_linear
from lib.fitting.training import EVALUATION_BATCH, Journal
from lib.jobs import Job, recipe, step
from lib.probing import Probes, train_probes
from lib.store.vectors import Vectors

AnyProbes = Probes | LinearProbes
_CODED_SPANS = 10_000  # the code trains ten probes a layer, and a treebank has a row for every word
_PATIENCE = 2  # validation loss, unlike accuracy, seldom recovers once it has turned


@recipe("probes", returns=Probes)
def _senteval(
    train: Encoding,
    train_targets: list[Any],
    validation: Encoding,
    validation_targets: list[Any],
    pooling: str,
    seed: int,
    epochs: int,
    device: torch.device,
    journal: Journal,
) -> Probes:
    learnt = streamed(train, pooling), torch.tensor(train_targets)
    held_out = streamed(validation, pooling), torch.tensor(validation_targets)
    return train_probes(
        *learnt, *held_out, seed=seed, epochs=epochs, device=device, journal=journal
    )


def _fit(
    encoding: Encoding,
    targets: list[Any],
    fold: Fold,
    pooling: str,
    options: dict[str, Any],
    device: torch.device,
    journal: Journal | None,
) -> AnyProbes:
    train, validation = (
        (streamed(select(encoding, rows), pooling), torch.tensor(targets)[rows])
        for rows in fold[:2]
    )
    if "penalties" in options:
        return train_linear(*train, *validation, **options)
    options = options | {"device": device, "journal": journal}
    return train_probes(*train, *validation, standardise=True, select_by="loss", **options)


_mlp = recipe("fold-probes", returns=Probes)(_fit)
# A baseline's probes are of no use once they have predicted.
_passing_mlp = recipe(version=_mlp.version)(_fit)
_linear = recipe("linear-probes", returns=LinearProbes)(_fit)


def unit(experiment: Experiment) -> tuple[float, float]:
    """The origin and scale of the estimates: float32 could not tell apart numbers like dates."""
    if not experiment.table.regression or experiment.probe == "senteval":
        return 0, 1
    targets = experiment.table.rows["target"].to_numpy()
    return targets.mean(), targets.std()


def targets_of(experiment: Experiment, rows: pd.DataFrame) -> np.ndarray:
    """As the probes learn them."""
    (origin, scale), targets = unit(experiment), experiment.table.gold(rows)
    return (targets - origin) / scale if experiment.table.regression else targets


def hidden_units(table: Table) -> int:
    """The papers' 50 would be a bottleneck for many classes."""
    return min(max(50, 4 * len(table.classes)), 256)


@lru_cache(maxsize=4)  # many jobs share it, and a treebank's key takes a second
def all_vectors(experiment: Experiment) -> Vectors:
    explained = experiment.keep and experiment.ahead and experiment.pooling == "mean"
    return experiment.training_vectors(experiment.table.rows, None if explained else 0)


def _learnt(experiment: Experiment, fold: Fold, seed: int) -> np.ndarray:
    targets = targets_of(experiment, experiment.table.rows)
    for rows in fold[:2] if experiment.shuffled else ():
        targets[rows] = np.random.default_rng(seed + 1).permutation(targets[rows])
    return targets


def probes(experiment: Experiment, fold: Fold, seed: int, *, tuning: bool = False) -> Job:
    """One for each layer from 0. Those for `tuning` have never learnt from the validation rows."""
    table, pooling, epochs = experiment.table, experiment.pooling, experiment.passes
    targets = _learnt(experiment, fold, seed)
    if experiment.probe == "senteval":
        return _senteval(
            **experiment.splits(fold, targets), pooling=pooling, seed=seed, epochs=epochs
        )
    options: dict[str, Any] = {"classes": len(table.classes) or None, "balanced": table.skewed}
    if experiment.probe == "linear":
        penalties = PENALTIES if experiment.penalty is None else [experiment.penalty]
        make, options = (
            _linear,
            options | {"penalties": penalties, "refit": experiment.refits(fold) and not tuning},
        )
    else:
        make = _mlp if experiment.keep and not experiment.shuffled else _passing_mlp
        options |= {"seed": seed, "epochs": epochs, "patience": _PATIENCE}
        options["hidden"] = hidden_units(table)
        options |= {} if experiment.batch_size == 64 else {"batch_size": experiment.batch_size}
    listed = targets if table.several else targets.tolist()
    inputs = {"encoding": all_vectors(experiment), "targets": listed, "fold": fold}
    return make(**inputs, pooling=pooling, options=options)


def _outputs(probes: AnyProbes, encoding: Encoding, pooling: str) -> Any:
    """(rows, layers, outputs), a part at a time."""
    return map(probes, streamed(encoding, pooling).split(EVALUATION_BATCH))


@recipe("fold-predictions")
def _predict(
    probes: AnyProbes, encoding: Encoding, pooling: str, several: bool = False
) -> dict[str, Tensor]:
    """Each (rows, layers); but `several` labels are predicted as (rows, layers, labels)."""
    predicted, confidence = [], []
    for own in _outputs(probes, encoding, pooling):
        if several:
            predicted.append(own > 0)
            confidence.append(own.abs().sigmoid().prod(dim=-1).half())
        else:
            predicted.append(own[..., 0] if probes.regression else own.argmax(dim=-1).short())
            confidence.append(own.softmax(dim=-1).amax(dim=-1).half())
    return {"predicted": torch.cat(predicted), "confidence": torch.cat(confidence)}


def _predicted_by(experiment: Experiment, probes: Job, vectors: Vectors) -> Job:
    several = {"several": True} if experiment.table.several else {}
    return _predict(probes=probes, encoding=vectors, pooling=experiment.pooling, **several)


@recipe("predictions")
def _predict_test(probes: Probes, test: Encoding, pooling: str) -> dict[str, Tensor]:
    return {
        "predicted": probes.predict(streamed(test, pooling)),
        "weight_decay": probes.weight_decay,
        "validation_accuracy": probes.validation_accuracy,
    }


@recipe("probabilities")
def _probability(probes: AnyProbes, encoding: Encoding, pooling: str, of: int | None) -> Tensor:
    """(rows, layers) of one class, or else of the likeliest, in double precision."""
    parts = (own.double().softmax(dim=-1) for own in _outputs(probes, encoding, pooling))
    return torch.cat([own.amax(dim=-1) if of is None else own[..., of] for own in parts])


def guesses(experiment: Experiment, fold: Fold, seed: int, on: Table | None = None) -> Job:
    """`predicted` for the rows that a fold judges, and what validation made of its probes."""
    fitted, pooling = probes(experiment, fold, seed), experiment.pooling
    rows = experiment.table.rows.iloc[fold.test] if on is None else on.rows
    if experiment.probe == "senteval":
        return _predict_test(probes=fitted, test=experiment.pooled_vectors(rows), pooling=pooling)
    if on is not None:
        return _predicted_by(experiment, fitted, experiment.pooled_vectors(rows))
    score = tuning_scorer(experiment.metric, _learnt(experiment, fold, seed)[fold.validation])

    def split(final: dict[str, Tensor], tuned: dict[str, Tensor]) -> dict[str, Any]:
        held_out = tuned["predicted"].numpy()[None, fold.validation]
        return {"predicted": final["predicted"][fold.test], "validation_accuracy": score(held_out)}

    both = fitted, probes(experiment, fold, seed, tuning=True)
    vectors = all_vectors(experiment)
    return step(split, *(_predicted_by(experiment, own, vectors) for own in both))


def _all_guesses(experiment: Experiment, on: Table | None) -> list[list[Job]]:
    return [
        [guesses(experiment, fold, seed, on) for seed in experiment.runs]
        for fold, _ in experiment.tests(on)
    ]


def _in_units(experiment: Experiment, values: np.ndarray) -> np.ndarray:
    origin, scale = unit(experiment)
    return origin + scale * values.astype(float) if experiment.table.regression else values


def predicted(experiment: Experiment, on: Table | None = None) -> Job:
    """(seeds, tested rows, layers) class numbers or estimates."""

    def join(folds: list[list[dict[str, Any]]]) -> np.ndarray:
        parts = [np.stack([np.asarray(run["predicted"]) for run in runs]) for runs in folds]
        return _in_units(experiment, np.concatenate(parts, axis=1))

    return step(join, _all_guesses(experiment, on))


def best_layers(experiment: Experiment) -> Job:
    """(folds,) by each fold's own validation rows; the lowest on ties.

    One layer for all would flatter, since one fold's validation rows are another's test rows.
    """

    def choose(folds: list[list[dict[str, Any]]]) -> np.ndarray:
        scores = [[np.asarray(run["validation_accuracy"]) for run in runs] for runs in folds]
        return np.mean(scores, axis=1).round(9).argmax(axis=1)

    return step(choose, _all_guesses(experiment, None))


def at_best_layers(experiment: Experiment) -> Job:
    """(seeds, tested rows, 1)."""
    sizes = [len(fold.test) for fold in experiment.table.folds]

    def pick(predicted: np.ndarray, layers: np.ndarray) -> np.ndarray:
        return predicted[:, np.arange(sum(sizes)), layers.repeat(sizes), None]

    return predicted(experiment).pipe(pick, best_layers(experiment))


def hits(experiment: Experiment, on: Table | None = None) -> Job:
    """(seeds, tested rows, layers); an estimate must round to its target."""
    targets = experiment.tested(on)["target"].to_numpy()[:, None]
    return predicted(experiment, on).pipe(lambda values: values.round() == targets)


def correct(experiment: Experiment, on: Table | None) -> Job:
    rows = row_frame(experiment.tested(on))
    return hits(experiment, on).pipe(lambda own: tidy(rows, experiment.runs, 0, correct=own))


def _sorted_classes(table: Table) -> list[int]:
    """Class numbers go by the labels' text, in which 10 comes before 2."""
    keys = [(isinstance(value, str), value) for value in table.values]
    if table.values is table.classes:  # a file does not say whether its labels are numbers
        with suppress(ValueError):
            keys = [(False, float(value)) for value in table.values]
    return sorted(range(len(keys)), key=keys.__getitem__)


def predictions(experiment: Experiment, on: Table | None) -> Job:
    table, rows, judged = experiment.table, experiment.tested(on), on or experiment.table
    later = _sorted_classes(table)[-1] if len(table.classes) == 2 else None

    def score(fitted: Job, vectors: Vectors) -> Job:
        if table.several:
            return _predicted_by(experiment, fitted, vectors).pipe(
                lambda own: own["confidence"].double()
            )
        return _probability(probes=fitted, encoding=vectors, pooling=experiment.pooling, of=later)

    scores = [
        [
            score(probes(experiment, fold, seed), experiment.pooled_vectors(tested))
            for seed in experiment.runs
        ]
        for fold, tested in (experiment.tests(on) if table.classes else ())
    ]

    def frame(found: np.ndarray, scores: list[list[Tensor]]) -> pd.DataFrame:
        score = torch.cat([torch.stack(fold) for fold in scores], dim=1) if scores else found
        items = row_frame(rows).assign(label=judged.labels(judged.gold(rows)))
        return tidy(items, experiment.runs, 0, predicted=table.labels(found), score=score)

    return predicted(experiment, on).pipe(frame, scores)


def best_predictions(experiment: Experiment, _: None) -> Job:
    table, seed, vectors = experiment.table, experiment.runs[0], all_vectors(experiment)
    found = [_predicted_by(experiment, probes(experiment, f, seed), vectors) for f in table.folds]

    def frame(layers: np.ndarray, found: list[dict[str, Tensor]]) -> pd.DataFrame:
        rows, folds = table.rows, np.zeros(len(table.rows), dtype=int)
        split = rows["split"].copy()
        split.iloc[table.folds[0].validation] = "validation"
        for number, fold in enumerate(table.folds):
            folds[fold.test] = number
            split.iloc[fold.test] = f"fold {number + 1}" if table.cross_validated else "test"
        guess, confidence = (
            np.stack([own[name].numpy() for own in found])[folds, rows.index, layers[folds]]
            for name in ("predicted", "confidence")
        )
        named = table.labels(_in_units(experiment, guess))
        return row_frame(rows).assign(
            text=table.shown(rows),
            label=rows["label"] if table.several else table.labels(table.gold(rows)),
            split=split,
            layer=layers[folds],
            predicted=list(map(", ".join, named)) if table.several else named,
            **({"confidence": confidence.astype(float)} if table.classes else {}),
        )

    return best_layers(experiment).pipe(frame, found)


def pooled(experiment: Experiment, layer: int) -> Job:
    """(rows, width)."""

    def at_layer(encoding: Encoding) -> np.ndarray:
        parts = streamed(encoding, experiment.pooling).split(EVALUATION_BATCH)
        return torch.cat([part[:, layer].float() for part in parts]).numpy()

    return step(at_layer, all_vectors(experiment))


def direction(experiment: Experiment, layer: int) -> Job:
    """(width,), or for three classes or more (classes, width)."""
    order, (_, scale) = _sorted_classes(experiment.table), unit(experiment)

    def weights(fitted: LinearProbes) -> np.ndarray:
        weight = fitted.weight[layer].numpy()
        if len(order) == 2 and not experiment.table.several:
            return weight[order[1]] - weight[order[0]]
        return weight[order] if order else scale * weight[0]

    return probes(experiment, experiment.table.whole, experiment.runs[0]).pipe(weights)


def penalties(experiment: Experiment, _: None) -> Job:
    fitted = probes(experiment, experiment.table.whole, experiment.runs[0])
    return fitted.pipe(
        lambda own: pd.DataFrame({"penalty": own.penalty}).reset_index(names="layer")
    )


@recipe("online-code")
def _code(
    encoding: Encoding,
    order: list[int],
    targets: list[int],
    options: dict[str, Any],
    device: torch.device,
) -> pd.DataFrame:
    sent, classes = torch.tensor(targets)[order], max(targets) + 1
    vectors = streamed(select(encoding, order), options.pop("pooling", "mean"))
    blocks = description_length.online_code(
        vectors, sent, classes=classes, device=device, **options
    )
    bits = blocks.sum(dim=0).numpy()
    return pd.DataFrame({"layer": range(len(bits)), "bits": bits}).assign(
        labels=len(order),
        uniform_bits=len(order) * np.log2(classes),
        frequency_bits=description_length.frequency_code(sent, classes=classes),
    )


def unusual_pooling(experiment: Experiment) -> dict[str, str]:
    """Among a job's options, where the mean goes without saying."""
    return {} if experiment.pooling == "mean" else {"pooling": experiment.pooling}


def online_code(experiment: Experiment, _: None) -> Job:
    """For all rows, or for a given training split. A group is sent together."""
    table = experiment.table
    rows = np.arange(len(table.rows)) if table.cross_validated else np.array(table.folds[0].train)
    clusters = table.rows["cluster"].to_numpy()
    turn = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters[rows]]
    options = {"epochs": experiment.epochs, "hidden": hidden_units(table)}
    return _code(
        encoding=all_vectors(experiment),
        order=rows[turn.argsort(kind="stable")][: _CODED_SPANS if table.slots else None].tolist(),
        targets=table.strata.tolist(),
        options=options | unusual_pooling(experiment),
    )
