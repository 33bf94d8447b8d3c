"""Jobs that train per-layer probes, score them and explain them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib import attribution
from lib.corpora.tasks import Example, Task
from lib.experiments.base import BaseJobs, label_numbers, stack
from lib.extraction import Encoding, streamed
from lib.fitting.training import Journal
from lib.jobs import Job, recipe
from lib.probing import Probes, train_probes
from lib.scalar_mix import train_scalar_mixes


@recipe("probes", returns=Probes)
def _train(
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
    return train_probes(
        streamed(train, pooling),
        torch.tensor(train_targets),
        streamed(validation, pooling),
        torch.tensor(validation_targets),
        seed=seed,
        epochs=epochs,
        device=device,
        journal=journal,
    )


@recipe("predictions")
def _predict(probes: Probes, test: Encoding, pooling: str) -> dict[str, Tensor]:
    return {
        "predicted": probes.predict(streamed(test, pooling)),
        "weight_decay": probes.weight_decay,
        "validation_accuracy": probes.validation_accuracy,
    }


def _hits(outcome: dict[str, Tensor], targets: list[Any]) -> Tensor:
    """(sentences, layers); an estimate must round to its target."""
    return outcome["predicted"].float().round() == torch.tensor(targets)[:, None]


@recipe()
def _right(outcomes: list[dict[str, Tensor]], targets: list[Any]) -> np.ndarray:
    return np.stack([_hits(outcome, targets).numpy() for outcome in outcomes])


@recipe()
def _accuracy(outcome: dict[str, Tensor], targets: list[Any]) -> pd.DataFrame:
    predicted, gold = outcome["predicted"], torch.tensor(targets)[:, None]
    columns = {
        "layer": torch.arange(predicted.shape[1]),
        "accuracy": _hits(outcome, targets).double().mean(dim=0),
        "validation_accuracy": outcome["validation_accuracy"],
        "weight_decay": outcome["weight_decay"],
    }
    if gold.is_floating_point():
        columns["mean_absolute_error"] = (predicted - gold).abs().mean(dim=0)
    return pd.DataFrame({name: column.numpy() for name, column in columns.items()})


@recipe("saliency")
def _saliency(probes: Probes, encoding: Encoding, targets: list[Any]) -> Tensor:
    scores = attribution.saliency(
        probes,
        streamed(encoding),
        encoding.states(),
        torch.tensor(targets),
        first_pooled=encoding.tokens[0].first_pooled,
    )
    return torch.cat(scores)


@recipe()
def score_table(tokens: pd.DataFrame, scores: Sequence[Tensor], seeds: list[int]) -> pd.DataFrame:
    """Each seed's (tokens, layers) scores, for layers from 1, indexed by seed and token."""
    rows = pd.concat([tokens.assign(seed=seed) for seed in seeds])[["seed", *tokens.columns]]
    values = torch.cat(list(scores)).numpy()
    layers = pd.RangeIndex(1, values.shape[1] + 1, name="layer")
    return pd.DataFrame(values, index=pd.MultiIndex.from_frame(rows), columns=layers)


@recipe()
def _from_layer_1(scores: Tensor) -> Tensor:
    return scores[:, 1:]


@recipe("scalar-mixes", version=2)
def _mix(
    train: Encoding,
    train_targets: list[int],
    validation: Encoding,
    validation_targets: list[int],
    test: Encoding,
    test_targets: list[int],
    options: dict[str, Any],
    device: torch.device,
    journal: Journal,
) -> dict[str, Tensor]:
    mixes = train_scalar_mixes(
        streamed(train),
        torch.tensor(train_targets),
        streamed(validation),
        torch.tensor(validation_targets),
        device=device,
        journal=journal,
        **options,
    )
    right = mixes.right(streamed(test), torch.tensor(test_targets))
    return {"weight": mixes.weights[-1], "right": right}


@recipe()
def _mix_table(mix: dict[str, Tensor]) -> pd.DataFrame:
    columns = {"weight": mix["weight"].numpy(), "score": mix["right"].double().mean(dim=1).numpy()}
    return pd.DataFrame(columns).rename_axis("layer").reset_index()


@recipe()
def _mix_right(mixes: list[dict[str, Tensor]]) -> np.ndarray:
    return np.stack([mix["right"].T.numpy() for mix in mixes])


class ProbeJobs(BaseJobs):
    def probes(self, task: Task, pooling: str = "mean", *, seed: int = 0) -> Job:
        """The task's `Probes`, one per layer from 0."""
        return _train(
            **self._splits(task), pooling=pooling, seed=seed, epochs=self._settings.epochs
        )

    def accuracy(
        self, task: Task, pooling: str = "mean", *, seeds: Iterable[int] | None = None
    ) -> Job:
        """Test accuracy by seed and layer, as in results/accuracy.csv."""
        seeds = self._seeds(seeds)
        outcomes, targets = self._outcomes(task, pooling, seeds), label_numbers(task, task.test)
        run = {"task": task.name, "variant": task.variant, "train_size": len(task.train)}
        return stack(
            frames=[_accuracy(outcome=outcome, targets=targets) for outcome in outcomes],
            labels=[run | {"pooling": pooling, "seed": seed} for seed in seeds],
        )

    def right(self, task: Task, pooling: str = "mean") -> Job:
        """(seeds, test sentences, layers): whether each probe gets each sentence right."""
        outcomes = self._outcomes(task, pooling, self._seeds(None))
        return _right(outcomes=outcomes, targets=label_numbers(task, task.test))

    def saliency(
        self,
        task: Task,
        examples: Sequence[Example] | None = None,
        *,
        seeds: Iterable[int] | None = None,
    ) -> Job:
        """Signed saliency for each sentence's own label, by default on the test split.

        The result has a column per layer from 1, and a row per seed and token. Its index holds
        the seed and the columns of `tokens`.
        """
        seeds = self._seeds(seeds)
        examples = task.test if examples is None else examples
        encoding, targets = self.vectors(examples), label_numbers(task, examples)
        scores = [
            _saliency(probes=self.probes(task, seed=seed), encoding=encoding, targets=targets)
            for seed in seeds
        ]
        trimmed = [_from_layer_1(scores=job) for job in scores]
        return score_table(tokens=self.tokens(examples), scores=trimmed, seeds=seeds)

    def scalar_mixes(self, task: Task) -> Job:
        """By seed and layer: the full mix's `weight`, and the `score` of the mix up to there."""
        return stack(
            frames=[_mix_table(mix=mix) for mix in self._mixes(task)],
            labels=[{"task": task.name, "seed": seed} for seed in self._seeds(None)],
        )

    def mixes_right(self, task: Task) -> Job:
        """As `right`, for the mix up to each layer."""
        return _mix_right(mixes=self._mixes(task))

    def _mixes(self, task: Task) -> list[Job]:
        settings = self._settings
        inputs = self._splits(task) | {
            "test": self.vectors(task.test),
            "test_targets": label_numbers(task, task.test),
        }
        options = {"epochs": settings.epochs, "mix_learning_rate": settings.mix_learning_rate}
        return [_mix(**inputs, options=options | {"seed": seed}) for seed in self._seeds(None)]

    def _outcomes(self, task: Task, pooling: str, seeds: list[int]) -> list[Job]:
        test = self.vectors(task.test)
        return [
            _predict(probes=self.probes(task, pooling, seed=seed), test=test, pooling=pooling)
            for seed in seeds
        ]

    def _seeds(self, seeds: Iterable[int] | None) -> list[int]:
        return list(range(self._settings.seeds) if seeds is None else seeds)
