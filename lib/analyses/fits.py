"""Training a probe for every fold, seed and layer.

The names in a result's inputs are part of its key, so users' stores depend on them.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib import description_length
from lib.analyses.experiment import Experiment
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.extraction import select, streamed
from lib.fitting.linear import PENALTIES, LinearProbes, train_linear
from lib.fitting.means import train_means
from lib.fitting.training import EVALUATION_BATCH
from lib.probing import Probes, train_probes
from lib.store.keys import result_key

AnyProbes = Probes | LinearProbes
_KINDS = {
    "senteval": "probes",
    "mlp": "fold-probes",
    "linear": "linear-probes",
    "means": "linear-probes",
}
_CODED_SPANS = 10_000  # the code trains ten probes a layer, and a treebank has a row for every word
_PATIENCE = 2  # validation loss, unlike accuracy, seldom recovers once it has turned


def probes(experiment: Experiment, fold: Fold, seed: int, *, tuning: bool = False) -> AnyProbes:
    """One for each layer from 0. Those for `tuning` have never learnt from the validation rows."""
    if experiment.options.is_linear:
        return _linear(experiment, fold, seed, tuning)
    model, probe, pooling = experiment.model, experiment.options.probe, experiment.options.pooling
    kind, inputs = _KINDS[probe], _inputs(experiment, fold, seed, tuning)

    def train() -> Probes:
        targets = as_targets(learnt_targets(experiment, fold, seed))
        options = _training_options(experiment, fold, seed, tuning)
        with experiment.read(experiment.all_vectors) as encoding:
            learnt, held_out = (
                (streamed(select(encoding, rows), pooling), targets[rows])
                for rows in (fold.train, fold.validation)
            )
            if probe == "mlp":
                options |= {"standardise": True, "select_by": "loss"}
            journal = model.journal(kind, inputs) if is_kept else None
            return train_probes(*learnt, *held_out, device=model.device, journal=journal, **options)

    # A baseline's probes are large, and of no use once they have predicted.
    is_baseline = experiment.options.shuffled_labels or model.checkpoint.random_seed is not None
    is_kept = probe != "mlp" or not is_baseline
    return Probes(**model.recall(kind, inputs, lambda: vars(train()))) if is_kept else train()


def _linear(experiment: Experiment, fold: Fold, seed: int, tuning: bool) -> LinearProbes:
    """All the folds of a cross-validation are solved, and stored, together."""
    folds = experiment.table.folds if fold in experiment.table.folds else [fold]

    def train() -> list[dict[str, Tensor]]:
        rows = np.unique([row for each in folds for row in each.train + each.validation])
        targets = np.stack([learnt_targets(experiment, each, seed)[rows] for each in folds])
        masks = np.array([[np.isin(rows, part) for part in each[:2]] for each in folds])
        with experiment.read(experiment.all_vectors) as encoding:
            vectors = streamed(select(encoding, rows.tolist()), experiment.options.pooling)
            options = _training_options(experiment, fold, seed, tuning)
            learnt, held_out = torch.tensor(masks).unbind(1)
            if experiment.options.probe == "linear":
                fits = train_linear(vectors, as_targets(targets), learnt, held_out, **options)
            else:
                learnt = learnt | held_out if options["refit"] else learnt
                fits = train_means(vectors, as_targets(targets), learnt, classes=options["classes"])
        return list(map(vars, fits))

    inputs = _inputs(experiment, folds[0], seed, tuning) | {"folds": folds}
    return LinearProbes(
        **experiment.model.recall("linear-probes", inputs, train)[folds.index(fold)]
    )


def probes_key(experiment: Experiment, fold: Fold, seed: int) -> str:
    """Names the `probes` among the inputs of what is made with them, without reading them."""
    return result_key(_KINDS[experiment.options.probe], _inputs(experiment, fold, seed, False))


def _inputs(experiment: Experiment, fold: Fold, seed: int, tuning: bool) -> dict[str, Any]:
    targets, pooling = learnt_targets(experiment, fold, seed), experiment.options.pooling
    options = _training_options(experiment, fold, seed, tuning)
    if experiment.options.probe == "senteval":  # these depend on no test row
        return {**experiment.split_inputs(fold, targets), "pooling": pooling, **options}
    rows = {"encoding": experiment.all_vectors, "targets": targets, "fold": fold}
    return {**rows, "pooling": pooling, "options": options}


def _training_options(
    experiment: Experiment, fold: Fold, seed: int, tuning: bool
) -> dict[str, Any]:
    table, probe, penalty = experiment.table, experiment.options.probe, experiment.options.penalty
    if probe == "senteval":
        return {"seed": seed, "epochs": experiment.passes}
    options: dict[str, Any] = {"classes": len(table.classes) or None, "balanced": table.skewed}
    if experiment.options.is_linear:
        options["refit"] = experiment.refits(fold) and not tuning
        if probe == "linear":
            options["penalties"] = PENALTIES if penalty is None else [penalty]
        return options
    options |= {"seed": seed, "epochs": experiment.passes}
    options |= {"patience": _PATIENCE, "hidden": hidden_units(table)}
    if experiment.batch_size != 64:
        options["batch_size"] = experiment.batch_size
    return options


def hidden_units(table: Table) -> int:
    """The papers' 50 would be a bottleneck for many classes."""
    return min(max(50, 4 * len(table.classes)), 256)


def unit(experiment: Experiment) -> tuple[float, float]:
    """The origin and scale of the estimates: float32 could not tell apart numbers like dates."""
    if not experiment.table.regression or experiment.options.probe == "senteval":
        return 0, 1
    targets = experiment.table.rows["target"].to_numpy()
    return targets.mean(), targets.std()


def targets_of(experiment: Experiment, rows: pd.DataFrame) -> np.ndarray:
    """The rows' true targets, in the probes' own unit."""
    (origin, scale), targets = unit(experiment), experiment.table.gold(rows)
    return (targets - origin) / scale if experiment.table.regression else targets


def learnt_targets(experiment: Experiment, fold: Fold, seed: int) -> np.ndarray:
    """The targets of all the table's rows, as one fold's probes are given them."""
    targets = targets_of(experiment, experiment.table.rows)
    if experiment.options.shuffled_labels:
        for rows in (fold.train, fold.validation):
            targets[rows] = np.random.default_rng(seed + 1).permutation(targets[rows])
    return targets


def as_targets(targets: np.ndarray) -> Tensor:
    """Numbers to estimate become float32."""
    return torch.tensor(targets, dtype=torch.float32 if targets.dtype.kind == "f" else None)


def sorted_classes(table: Table) -> list[int]:
    """The class numbers in the labels' order. They are given by text, where 10 comes before 2."""
    keys = [(isinstance(value, str), value) for value in table.values]
    if table.values is table.classes:  # a file does not say whether its labels are numbers
        with suppress(ValueError):
            keys = [(False, float(value)) for value in table.values]
    return sorted(range(len(keys)), key=keys.__getitem__)


def pooled(experiment: Experiment, rows: pd.DataFrame, layer: int) -> np.ndarray:
    """(rows, width)."""
    place = experiment.place(layer)
    with experiment.read(experiment.vectors(rows)) as encoding:
        parts = streamed(encoding, experiment.options.pooling).split(EVALUATION_BATCH)
        return torch.cat([part[:, place].float() for part in parts]).numpy()


def online_code(experiment: Experiment, _: None) -> pd.DataFrame:
    """For all rows, or for a given training split. A group is sent together."""
    table, model = experiment.table, experiment.model
    rows = np.arange(len(table.rows)) if table.cross_validated else np.array(table.folds[0].train)
    clusters = table.rows["cluster"].to_numpy()
    turn = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters[rows]]
    order = rows[turn.argsort(kind="stable")][: _CODED_SPANS if table.slots else None].tolist()
    options = {"epochs": experiment.options.epochs, "hidden": hidden_units(table)}

    def measure() -> pd.DataFrame:
        sent, classes = torch.tensor(table.strata)[order], int(table.strata.max()) + 1
        with experiment.read(experiment.all_vectors) as encoding:
            vectors = streamed(select(encoding, order), experiment.options.pooling)
            blocks = description_length.online_code(
                vectors, sent, classes=classes, device=model.device, **options
            )
        bits = blocks.sum(dim=0).numpy()
        return pd.DataFrame({"layer": range(len(bits)), "bits": bits}).assign(
            labels=len(order),
            uniform_bits=len(order) * np.log2(classes),
            frequency_bits=description_length.frequency_code(sent, classes=classes),
        )

    inputs = {"encoding": experiment.all_vectors, "order": order, "targets": table.strata}
    inputs["options"] = options | experiment.pooling_input
    return model.recall("online-code", inputs, measure)
