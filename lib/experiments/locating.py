"""Jobs that train GridLoc and map sentences with it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lib.corpora.tasks import Example, Task
from lib.experiments.base import BaseJobs, label_numbers
from lib.experiments.probes import score_table
from lib.extraction import Encoding
from lib.fitting.training import Journal
from lib.gridloc import GridLocRuns, train_gridloc
from lib.jobs import Job, recipe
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
    updates = options["epochs"] * math.ceil(len(train) / options["batch_size"])
    with progress(None, "GridLoc", total=updates, unit="update") as bar:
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


@recipe()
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


@recipe()
def _layer_table(found: dict[str, Tensor], seeds: list[int], targets: list[int]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([seeds, range(len(targets))], names=["seed", "sentence"])
    right = pd.Index((found["predicted"] == torch.tensor(targets)).flatten().numpy(), name="right")
    table = pd.DataFrame(found["layers"].flatten(0, 1).numpy(), index=index)
    table.columns = pd.RangeIndex(1, table.shape[1] + 1, name="layer")
    return table.set_index(right, append=True)


@recipe()
def _token_weights(found: dict[str, Tensor]) -> Tensor:
    return found["tokens"]


class LocatingJobs(BaseJobs):
    def gridloc(
        self, task: Task, *, seeds: Iterable[int] | None = None, batch_seed: int = 0
    ) -> Job:
        """The task's `GridLocRuns` on layers from 1, tracking the test split."""
        settings = self._settings
        options = {
            "batch_seed": batch_seed,
            "epochs": settings.gridloc_epochs,
            "learning_rate": settings.gridloc_learning_rate,
            **self._gridloc_options(task),
        }
        shorter = replace(task, train=task.train[: settings.gridloc_train_size])
        inputs = self._splits(shorter, by_token=True)
        inputs["test"], seeds = self.vectors(task.test), self._gridloc_seeds(seeds)
        size = settings.gridloc_group or len(seeds)
        groups = [
            _train(**inputs, options=options | {"seeds": seeds[at : at + size]})
            for at in range(0, len(seeds), size)
        ]
        return groups[0] if len(groups) == 1 else _join(groups=groups)

    def gridloc_history(self, task: Task, *, own_batches: int | None = None) -> Job:
        """A row per seed, epoch and layer, as in results/gridloc_layers.csv.

        `weight` is the mean over the test sentences, `top_count` the number of them that weigh the
        layer most, and `best` marks each seed's best epoch.

        Args:
            own_batches: Train this one seed alone, on a batch order that no other run has.
        """
        if own_batches is None:
            return _history(runs=self.gridloc(task), task=task.name, variant=task.variant)
        runs = self.gridloc(task, seeds=[own_batches], batch_seed=own_batches + 1)
        return _history(runs=runs, task=task.name, variant="own batches")

    def gridloc_layers(self, task: Task) -> Job:
        """The test sentences' layer weights, indexed by seed, sentence and `right` prediction."""
        found, targets = self._located(task, task.test), label_numbers(task, task.test)
        return _layer_table(found=found, seeds=self._gridloc_seeds(None), targets=targets)

    def gridloc_tokens(self, task: Task, examples: Sequence[Example] | None = None) -> Job:
        """Token weights, laid out as by `saliency`; by default of the test split."""
        examples = task.test if examples is None else examples
        return score_table(
            tokens=self.tokens(examples),
            scores=_token_weights(found=self._located(task, examples)),
            seeds=self._gridloc_seeds(None),
        )

    def _located(self, task: Task, examples: Sequence[Example]) -> Job:
        return _locate(runs=self.gridloc(task), encoding=self.vectors(examples))

    def _gridloc_options(self, task: Task) -> dict[str, Any]:
        return {"similar_lengths": task.name not in _LENGTH_PREDICTS_LABEL}

    def _gridloc_seeds(self, seeds: Iterable[int] | None) -> list[int]:
        return list(range(self._settings.gridloc_seeds) if seeds is None else seeds)
