"""Training GridLoc, and mapping sentences with it."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.analyses.experiment import Experiment, row_frame, stacked, tidy
from lib.analyses.tokenising import tokens_of
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.extraction import Encoding
from lib.gridloc import GridLocRuns, train_gridloc
from lib.stats.scores import Scorer
from lib.store.keys import result_key
from lib.support.progress import progress

_BATCH_SIZE = 64


def trained(experiment: Experiment, fold: Fold) -> GridLocRuns:
    """A fold's probes on the layers from 1. A numeric target is cut into quartiles."""
    model, inputs = experiment.model, _inputs(experiment, fold)

    def train() -> dict[str, Any]:
        options, journal = inputs["options"], model.journal("gridloc", inputs)
        learnt = fold.train[: experiment.options.gridloc_train_size]
        rows = experiment.table.rows.iloc[learnt + fold.validation + (fold.test or fold.validation)]
        batches = math.ceil(len(learnt) / options.get("batch_size", _BATCH_SIZE))
        done, total = (journal.load() or {}).get("epochs", 0) * batches, options["epochs"] * batches
        with (
            experiment.read(experiment.vectors(rows), tokens=True) as encoding,
            progress(None, "GridLoc", initial=done, total=total, unit="update") as bar,
        ):
            states, validated = _blocks(encoding), len(learnt) + len(fold.validation)
            runs = train_gridloc(
                states[: len(learnt)],
                torch.tensor(inputs["train_targets"]),
                states[len(learnt) : validated],
                torch.tensor(inputs["validation_targets"]),
                tracked_states=states[validated:],
                device=model.device,
                journal=journal,
                on_update=bar.update,
                **{"batch_size": _BATCH_SIZE} | options,
            )
        return vars(runs)

    return GridLocRuns(**model.recall("gridloc", inputs, train))


def trained_key(experiment: Experiment, fold: Fold) -> str:
    return result_key("gridloc", _inputs(experiment, fold))


def _inputs(experiment: Experiment, fold: Fold) -> dict[str, Any]:
    table, given = experiment.table, experiment.options
    options = {
        "seeds": given.gridloc_seeds,
        "batch_seed": given.gridloc_batch_seed,
        "epochs": given.gridloc_epochs,
        "learning_rate": given.gridloc_learning_rate,
        "similar_lengths": given.gridloc_batches == "by length",
    }
    if given.gridloc_batches == "small":  # batches of 64 would give a small table few updates
        options["batch_size"] = min(_BATCH_SIZE, max(8, len(fold.train) // 16))
        options["balanced"] = table.skewed
    shorter = fold._replace(train=fold.train[: given.gridloc_train_size])
    test = experiment.vectors(table.rows.iloc[fold.test or fold.validation])
    return {**experiment.split_inputs(shorter, table.strata), "test": test, "options": options}


def _blocks(encoding: Encoding) -> list[Tensor]:
    return [states[:, 1:] for states in encoding.states()]


def located(experiment: Experiment, fold: Fold, rows: pd.DataFrame) -> dict[str, Tensor]:
    """(seeds, rows) `predicted`, and the weights of (seeds, rows, layers) `layers` and of
    (seeds, tokens, layers) `tokens`."""
    vectors = experiment.vectors(rows)

    def locate() -> dict[str, Tensor]:
        runs = trained(experiment, fold)
        with experiment.read(vectors, tokens=True) as encoding:
            places = runs.locate(_blocks(encoding), device=experiment.model.device)
        return {
            "predicted": places.logits.argmax(dim=-1),
            "layers": places.layer_weights,
            "tokens": torch.cat(places.token_weights, dim=1),
        }

    inputs = {"runs": trained_key(experiment, fold), "encoding": vectors}
    return experiment.model.recall("gridloc-maps", inputs, locate)


def weights(experiment: Experiment, on: Table | None) -> pd.DataFrame:
    frames = []
    for fold, rows in experiment.tests(on):
        maps, tokens = located(experiment, fold, rows), tokens_of(experiment, rows)
        by_token = maps["layers"].numpy()[:, rows.index.get_indexer(tokens["row"])]
        seeds = experiment.options.gridloc_seeds
        frames.append(tidy(tokens, seeds, 1, weight=maps["tokens"], layer_weight=by_token))
    return stacked(frames)


def layer_weights(experiment: Experiment, on: Table | None) -> pd.DataFrame:
    frames = []
    for fold, rows in experiment.tests(on):
        maps = located(experiment, fold, rows)
        columns = {"weight": maps["layers"]}
        if on is None:
            right = maps["predicted"] == torch.tensor(experiment.table.strata[rows.index])
            columns["correct"] = right[..., None].expand_as(maps["layers"])
        frames.append(tidy(row_frame(rows), experiment.options.gridloc_seeds, 1, **columns))
    return stacked(frames)


def accuracy(experiment: Experiment, _: None) -> pd.DataFrame:
    rows = experiment.tested(None)
    truth = experiment.table.strata[rows.index]
    folds = [located(experiment, *test)["predicted"] for test in experiment.tests(None)]
    predicted = np.concatenate(folds, axis=1)[..., None]
    scores = Scorer("balanced_accuracy", truth, rows["cluster"]).intervals(predicted)
    return scores.rename(columns={"value": "balanced_accuracy"}).assign(chance=1 / len(set(truth)))


def history(experiment: Experiment, _: None) -> pd.DataFrame:
    table = experiment.table
    runs = trained(experiment, table.folds[0])
    shape = runs.mean_layer_weights.shape  # (seeds, epochs, layers)
    index = pd.MultiIndex.from_product(
        [[table.name], [table.variant], runs.seeds, range(shape[1]), range(1, shape[2] + 1)],
        names=["task", "variant", "seed", "epoch", "layer"],
    )
    columns = {
        "weight": runs.mean_layer_weights,
        "top_count": runs.top_layer_counts,
        "updates": runs.updates[:, None],
        "validation_accuracy": runs.validation_accuracy[..., None],
        "best": (torch.arange(shape[1]) == runs.best_epoch[:, None])[..., None],
    }
    flat = {name: values.expand(shape).flatten().numpy() for name, values in columns.items()}
    return pd.DataFrame(flat, index=index).reset_index()
