"""Jobs that train GridLoc and map sentences with it."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.experiments.experiment import Experiment, row_frame, stacked, tidy, tokens_of
from lib.extraction import Encoding
from lib.fitting.training import Journal
from lib.gridloc import GridLocRuns, train_gridloc
from lib.jobs import Job, recipe, step
from lib.stats.scores import Scorer
from lib.support.progress import progress

_BATCH_SIZE = 64
# Batches of one length would be batches of one class, or of few.
_LENGTH_PREDICTS_LABEL = ("SentLen", "TopConst")


def _blocks(encoding: Encoding) -> list[Tensor]:
    return [states[:, 1:] for states in encoding.states()]


@recipe("gridloc", returns=GridLocRuns)
def _train(
    train: Encoding,
    train_targets: list[int],
    validation: Encoding,
    validation_targets: list[int],
    test: Encoding,
    options: dict[str, Any],
    device: torch.device,
    journal: Journal,
) -> GridLocRuns:
    options = {"batch_size": _BATCH_SIZE} | options
    batches = math.ceil(len(train) / options["batch_size"])
    done, updates = (journal.load() or {}).get("epochs", 0) * batches, options["epochs"] * batches
    with progress(None, "GridLoc", initial=done, total=updates, unit="update") as bar:
        return train_gridloc(
            _blocks(train),
            torch.tensor(train_targets),
            _blocks(validation),
            torch.tensor(validation_targets),
            tracked_states=_blocks(test),
            device=device,
            journal=journal,
            on_update=bar.update,
            **options,
        )


@recipe()
def _join(groups: list[GridLocRuns]) -> GridLocRuns:
    by_seed = ("validation_accuracy", "mean_layer_weights", "top_layer_counts")
    return GridLocRuns(
        seeds=[seed for group in groups for seed in group.seeds],
        parameters={n: torch.cat([g.parameters[n] for g in groups]) for n in groups[0].parameters},
        updates=groups[0].updates,
        **{name: torch.cat([getattr(group, name) for group in groups]) for name in by_seed},
    )


@recipe("gridloc-maps")
def _locate(runs: GridLocRuns, encoding: Encoding, device: torch.device) -> dict[str, Tensor]:
    found = runs.locate(_blocks(encoding), device=device)
    return {
        "predicted": found.logits.argmax(dim=-1),
        "layers": found.layer_weights,
        "tokens": torch.cat(found.token_weights, dim=1),
    }


def _history(runs: GridLocRuns, task: str, variant: str) -> pd.DataFrame:
    _, epochs, layers = runs.mean_layer_weights.shape
    index = pd.MultiIndex.from_product(
        [[task], [variant], runs.seeds, range(epochs), range(1, layers + 1)],
        names=["task", "variant", "seed", "epoch", "layer"],
    )
    columns = {
        "weight": runs.mean_layer_weights,
        "top_count": runs.top_layer_counts,
        "updates": runs.updates[:, None],
        "validation_accuracy": runs.validation_accuracy[..., None],
        "best": (torch.arange(epochs) == runs.best_epoch[:, None])[..., None],
    }
    shape = runs.mean_layer_weights.shape
    flat = {name: values.expand(shape).flatten().numpy() for name, values in columns.items()}
    return pd.DataFrame(flat, index=index).reset_index()


def runs(experiment: Experiment, fold: Fold, *, batch_seed: int = 0) -> Job:
    """A fold's `GridLocRuns` on layers from 1. A numeric target is cut into quartiles."""
    table, seeds = experiment.table, list(experiment.gridloc_seeds)
    options = {
        "batch_seed": batch_seed,
        "epochs": experiment.gridloc_epochs,
        "learning_rate": experiment.gridloc_learning_rate,
        "similar_lengths": bool(table.source) and table.name not in _LENGTH_PREDICTS_LABEL,
    }
    if not table.source:  # batches of 64 would give a small table few updates
        options |= {"batch_size": min(64, max(8, len(fold.train) // 16)), "balanced": table.skewed}
    shorter = fold._replace(train=fold.train[: experiment.gridloc_train_size])
    inputs = experiment.splits(shorter, table.strata, by_token=True)
    inputs["test"] = experiment.vectors(table.rows.iloc[fold.test or fold.validation])
    size = experiment.gridloc_group or len(seeds)
    groups = [
        _train(**inputs, options=options | {"seeds": seeds[at : at + size]})
        for at in range(0, len(seeds), size)
    ]
    return groups[0] if len(groups) == 1 else _join(groups=groups)


def located(experiment: Experiment, fold: Fold, rows: pd.DataFrame) -> Job:
    return _locate(runs=runs(experiment, fold), encoding=experiment.vectors(rows))


def history(experiment: Experiment, _: None, *, own_batches: int | None) -> Job:
    table = experiment.table
    if own_batches is None:
        return runs(experiment, table.folds[0]).pipe(_history, table.name, table.variant)
    alone = replace(experiment, gridloc_seeds=[own_batches])
    trained = runs(alone, table.folds[0], batch_seed=own_batches + 1)
    return trained.pipe(_history, table.name, "own batches")


def weights(experiment: Experiment, on: Table | None) -> Job:
    def frame(found: dict[str, Tensor], tokens: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        by_token = found["layers"].numpy()[:, rows.index.get_indexer(tokens["row"])]
        seeds = experiment.gridloc_seeds
        return tidy(tokens, seeds, 1, weight=found["tokens"], layer_weight=by_token)

    folds = [
        located(experiment, fold, rows).pipe(frame, tokens_of(experiment, rows), rows)
        for fold, rows in experiment.tests(on)
    ]
    return step(stacked, folds)


def layer_weights(experiment: Experiment, _: None) -> Job:
    def frame(found: dict[str, Tensor], rows: pd.DataFrame) -> pd.DataFrame:
        right = found["predicted"] == torch.tensor(experiment.table.strata[rows.index])
        columns = {
            "weight": found["layers"],
            "correct": right[..., None].expand_as(found["layers"]),
        }
        return tidy(row_frame(rows), experiment.gridloc_seeds, 1, **columns)

    folds = [
        located(experiment, fold, rows).pipe(frame, rows) for fold, rows in experiment.tests(None)
    ]
    return step(stacked, folds)


def accuracy(experiment: Experiment, _: None) -> Job:
    rows = experiment.tested(None)
    truth = experiment.table.strata[rows.index]

    def frame(folds: list[dict[str, Tensor]]) -> pd.DataFrame:
        predicted = torch.cat([found["predicted"] for found in folds], dim=1)[..., None]
        scores = Scorer("balanced_accuracy", truth, rows["cluster"]).intervals(predicted)
        return scores.rename(columns={"value": "balanced_accuracy"}).assign(
            chance=1 / len(set(truth))
        )

    return step(frame, [located(experiment, *test) for test in experiment.tests(None)])
