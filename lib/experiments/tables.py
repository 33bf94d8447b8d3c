"""Jobs on a user's table: probes and baselines fold by fold, saliency and description length."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib import attribution, description_length
from lib.baselines import predict_baseline, tuning_scorer
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.corpora.tasks import Example, Task
from lib.experiments.locating import LocatingJobs
from lib.extraction import Encoding, select, streamed
from lib.fitting.training import EVALUATION_BATCH, Journal, moments
from lib.jobs import Job, recipe
from lib.models.checkpoints import Checkpoint
from lib.models.tokens import token_table, whole_words
from lib.probing import Probes, train_probes
from lib.store.vectors import Vectors
from probebook.settings import Settings

_SALIENCY_BATCH = 128
_PATIENCE = 2  # validation loss, unlike accuracy, seldom recovers once it has turned


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one kind of probe predicts: class numbers, or estimates.

    Attributes:
        predicted: (seeds, tested rows, layers), in the order of `Table.tested`.
        validation: (folds, layers) scores, averaged over the seeds; higher is better.
        fold: (tested rows,) the fold that tests each.
        every_row: (rows, layers) from the first seed, and from the fold that tests the row if any.
        confidence: The same for the predicted class's probability.
    """

    predicted: np.ndarray
    validation: np.ndarray
    fold: np.ndarray
    every_row: np.ndarray
    confidence: np.ndarray

    @property
    def best_layers(self) -> np.ndarray:
        """(folds,) by each fold's own validation rows; the lowest on ties.

        One layer for all would flatter, since one fold's validation rows are another's test rows.
        """
        return self.validation.round(9).argmax(axis=1)

    @property
    def at_best_layers(self) -> np.ndarray:
        """(seeds, tested rows, 1)."""
        layers = self.best_layers[self.fold]
        return np.take_along_axis(self.predicted, layers[None, :, None], axis=2)


def _fit(
    encoding: Encoding,
    targets: list[Any],
    fold: Fold,
    pooling: str,
    options: dict[str, Any],
    device: torch.device,
    journal: Journal | None,
) -> Probes:
    train, validation, _ = map(list, fold)
    gold = torch.tensor(targets)
    return train_probes(
        streamed(select(encoding, train), pooling),
        gold[train],
        streamed(select(encoding, validation), pooling),
        gold[validation],
        standardise=True,
        select_by="loss",
        device=device,
        journal=journal,
        **options,
    )


_kept_probes = recipe("fold-probes", returns=Probes)(_fit)
_passing_probes = recipe()(_fit)  # a baseline's probes are of no use once they have predicted


@recipe("fold-predictions")
def _predict(probes: Probes, encoding: Encoding, pooling: str) -> dict[str, Tensor]:
    """For every row."""
    predicted, confidence = [], []
    for rows in torch.arange(len(encoding)).split(EVALUATION_BATCH):
        outputs = probes(select(encoding, rows.tolist()).pooled(pooling))
        predicted.append(outputs[..., 0] if probes.regression else outputs.argmax(dim=-1).short())
        confidence.append(outputs.softmax(dim=-1).amax(dim=-1).half())
    return {"predicted": torch.cat(predicted), "confidence": torch.cat(confidence)}


@recipe()
def _outcome(
    runs: list[list[dict[str, Any]]], folds: list[Fold], metric: str, unit: list[float] | None
) -> Outcome:
    """`runs` has, for each fold and seed, the predictions and the targets that were learnt."""
    tested, validation = [], []
    every_row, confidence = (
        runs[0][0]["found"][n].numpy().copy() for n in ("predicted", "confidence")
    )
    for (_, held, test), seeds in zip(folds, runs, strict=True):
        found = np.stack([run["found"]["predicted"].numpy() for run in seeds])
        scores = [
            tuning_scorer(metric, np.array(run["targets"])[held])(own[None, held])
            for run, own in zip(seeds, found, strict=True)
        ]
        validation.append(np.mean(scores, axis=0))
        tested.append(found[:, test])
        every_row[test] = found[0, test]
        confidence[test] = seeds[0]["found"]["confidence"].numpy()[test]
    predicted = np.concatenate(tested, axis=1)
    if unit:
        predicted, every_row = (unit[0] + unit[1] * v.astype(float) for v in (predicted, every_row))
    fold = np.repeat(np.arange(len(folds)), [len(test) for _, _, test in folds])
    return Outcome(predicted, np.stack(validation), fold, every_row, confidence.astype(float))


@recipe("baselines")
def _baseline(
    name: str, texts: list[str], targets: list[Any], folds: list[Fold], metric: str
) -> Tensor:
    """(1, tested rows, 1), to be scored like a probe's predictions."""
    parts = [predict_baseline(name, texts, np.array(targets), f, metric=metric) for f in folds]
    return torch.from_numpy(np.concatenate(parts))[None, :, None]


@recipe("fold-saliency")
def _saliency(probes: list[Probes], encoding: Encoding, targets: list[Any], fold: Fold) -> Tensor:
    """(tokens of the test rows, layers): signed shares of each sentence's total, over the seeds."""
    train, _, test = map(list, fold)
    centre, _ = moments(streamed(select(encoding, train)))
    shares = []
    for start in range(0, len(test), _SALIENCY_BATCH):
        rows = test[start : start + _SALIENCY_BATCH]
        part, gold = select(encoding, rows), torch.tensor([targets[row] for row in rows])
        arguments = (part.pooled(), [states - centre for states in part.states()], gold)
        first = part.tokens[0].first_pooled
        runs = [attribution.saliency(own, *arguments, first_pooled=first) for own in probes]
        for target, seeds in zip(gold, zip(*runs, strict=True), strict=True):
            scores = torch.stack(seeds)
            if probes[0].regression and target < 0:  # below the mean, lowering the estimate helps
                scores = -scores
            shares.append((scores / scores.abs().sum(dim=1, keepdim=True)).nan_to_num().mean(dim=0))
    return torch.cat(shares)


@recipe("table-tokens")
def _tokens(encoding: Encoding, texts: list[str], rows: list[int]) -> pd.DataFrame:
    tokens = token_table(select(encoding, rows).tokens)
    tokens["sentence"] = np.array(rows)[tokens["sentence"]]
    return tokens.assign(whole=whole_words(tokens, texts))


@recipe()
def _saliency_table(tokens: pd.DataFrame, shares: list[Tensor]) -> pd.DataFrame:
    table = pd.DataFrame(torch.cat(shares).numpy(), index=pd.MultiIndex.from_frame(tokens))
    return table.rename_axis(columns="layer")


@recipe("online-code")
def _code(
    encoding: Encoding,
    order: list[int],
    targets: list[int],
    options: dict[str, int],
    device: torch.device,
) -> pd.DataFrame:
    sent, classes = torch.tensor(targets)[order], max(targets) + 1
    vectors = streamed(select(encoding, order))
    blocks = description_length.online_code(
        vectors, sent, classes=classes, device=device, **options
    )
    bits = blocks.sum(dim=0).numpy()
    return pd.DataFrame({"layer": range(len(bits)), "bits": bits}).assign(
        labels=len(order),
        uniform_bits=len(order) * np.log2(classes),
        frequency_bits=description_length.frequency_code(sent, classes=classes),
    )


class TableJobs(LocatingJobs):
    """`report.jobs`, for one table and one model.

    Attributes:
        metric: What tunes and judges everything: `accuracy`, `balanced_accuracy` or `r2`.
        hidden: The probes' hidden units; the papers' 50 would be a bottleneck for many classes.
        first_fold: A task for GridLoc, with quartiles for the classes of a numeric target.
    """

    def __init__(
        self, settings: Settings, checkpoint: Checkpoint, table: Table, *, with_tokens: bool = True
    ) -> None:
        super().__init__(replace(settings, gridloc_train_size=None), checkpoint)
        self._table = table
        self._texts = table.rows["text"].tolist()
        self._vectors = Vectors(
            checkpoint, self._texts, len(self._texts) if with_tokens else 0, table.name
        )
        self._targets, self._unit = table.rows["target"].to_numpy(), None
        self.hidden = min(max(50, 4 * len(table.classes)), 256)
        self.metric = "balanced_accuracy" if table.skewed else "accuracy"
        if table.regression:  # single precision could not tell apart numbers as large as dates
            self.metric, self._unit = "r2", [self._targets.mean(), self._targets.std()]
            self._targets = (self._targets - self._unit[0]) / self._unit[1]
        examples = [Example(t, f"{s:04}") for t, s in zip(self._texts, table.strata, strict=True)]
        train, validation, test = (tuple(examples[r] for r in rows) for rows in table.folds[0])
        self.first_fold = Task(table.name, train, validation, test, built=False)

    def outcome(
        self, pooling: str = "mean", *, shuffled: bool = False, seeds: int | None = None
    ) -> Job:
        """The `Outcome` of a probe for every fold, seed and layer.

        Args:
            shuffled: Deal the training labels at random, and the validation labels too.
            seeds: How many, if not the usual number.
        """
        explained = pooling == "mean" and not shuffled and self._vectors.with_tokens
        make = _kept_probes if explained else _passing_probes

        def run(fold: Fold, seed: int) -> dict[str, Any]:
            targets = self._targets.copy()
            for rows in (fold.train, fold.validation) if shuffled else ():
                targets[rows] = np.random.default_rng(seed + 1).permutation(targets[rows])
            probes = make(**self._probe_inputs(fold, seed, pooling, targets))
            found = _predict(probes=probes, encoding=self._vectors, pooling=pooling)
            return {"found": found, "targets": probes.inputs["targets"]}

        folds = self._table.folds
        runs = [
            [run(fold, seed) for seed in range(seeds or self._settings.seeds)] for fold in folds
        ]
        return _outcome(runs=runs, folds=folds, metric=self.metric, unit=self._unit)

    def baseline(self, name: str) -> Job:
        """(1, tested rows, 1) predictions of one of `BASELINES`."""
        targets, folds = self._table.rows["target"].tolist(), self._table.folds
        return _baseline(
            name=name, texts=self._texts, targets=targets, folds=folds, metric=self.metric
        )

    def saliency(self) -> Job:
        """A column per layer from 0 and a row per token of the tested rows.

        The index is a `token_table` whose `sentence` is a position in `Table.rows`, with the
        token's `whole` word.
        """
        shares = [
            _saliency(
                probes=[
                    _kept_probes(**self._probe_inputs(fold, seed, "mean", self._targets))
                    for seed in range(self._settings.seeds)
                ],
                encoding=self._vectors,
                targets=self._targets.tolist(),
                fold=fold,
            )
            for fold in self._table.folds
        ]
        tokens = _tokens(encoding=self._vectors, texts=self._texts, rows=self._table.tested)
        return _saliency_table(tokens=tokens, shares=shares)

    def description_length(self) -> Job:
        """`bits` by layer for all rows, or for a given training split; a group is sent together."""
        table = self._table
        rows = (
            np.arange(len(table.rows)) if table.cross_validated else np.array(table.folds[0].train)
        )
        clusters = table.rows["cluster"].to_numpy()
        turn = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters[rows]]
        order = rows[turn.argsort(kind="stable")].tolist()
        return _code(
            encoding=self._vectors,
            order=order,
            targets=table.strata.tolist(),
            options={"epochs": self._settings.epochs, "hidden": self.hidden},
        )

    def _probe_inputs(
        self, fold: Fold, seed: int, pooling: str, targets: np.ndarray
    ) -> dict[str, Any]:
        options = {
            "seed": seed,
            "epochs": self._settings.epochs,
            "classes": len(self._table.classes) or None,
            "balanced": self._table.skewed,
            "hidden": self.hidden,
            "patience": _PATIENCE,
        }
        inputs = {"encoding": self._vectors, "targets": targets.tolist(), "fold": fold}
        return inputs | {"pooling": pooling, "options": options}

    def _gridloc_options(self, task: Task) -> dict[str, Any]:
        # Length may predict a user's label, and batches of 64 give a small table few updates.
        size = min(64, max(8, len(task.train) // 16))
        return {"similar_lengths": False, "batch_size": size, "balanced": self._table.skewed}
