"""Scalar mixes of the layers: of sentence vectors, and in edge probes for spans.

A numeric target is cut into quartiles.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.analyses.experiment import Experiment, row_frame, tidy
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.edge_probing import BATCH, Sentence, train_edge_probes
from lib.extraction import Encoding, select, streamed
from lib.scalar_mix import train_scalar_mixes


def scalar_mix(experiment: Experiment, _: None, *, by_row: bool) -> pd.DataFrame:
    table, seeds, rows = experiment.table, experiment.options.seeds, experiment.tested(None)
    train = _edge_mixes if table.slots else _sentence_mixes
    mixes = [[train(experiment, fold, seed) for fold in table.folds] for seed in seeds]

    def joined(name: str) -> np.ndarray:
        """(seeds, tested rows, layers)."""
        return np.stack([np.hstack([mix[name] for mix in folds]).T for folds in mixes])

    if table.slots:
        predicted, right = joined("predicted").astype(int), joined("right").astype(int)
        actual = np.array(list(map(len, _label_sets(table))))[rows.index]
        items = row_frame(rows).assign(unit=rows["cluster"].to_numpy(), actual=actual)
        columns = {"predicted": predicted, "right": right}
        score = 2 * right.sum(axis=1) / np.maximum(predicted.sum(axis=1) + actual.sum(), 1)
    else:
        items, columns = row_frame(rows), {"correct": joined("right")}
        score = columns["correct"].mean(axis=1)
    if by_row:
        return tidy(items, seeds, 0, **columns)
    weight = np.array([[mix["weight"].numpy() for mix in folds] for folds in mixes]).mean(axis=1)
    frame = tidy(pd.DataFrame(index=[0]), seeds, 0, weight=weight[:, None], score=score[:, None])
    if table.slots:
        sentences = table.rows["text"].iloc[table.folds[0].train].nunique()
        frame["updates"] = experiment.passes * math.ceil(sentences / BATCH)
    return frame


def _training_options(experiment: Experiment, seed: int) -> dict[str, Any]:
    rate = experiment.options.mix_learning_rate
    return {"epochs": experiment.passes, "mix_learning_rate": rate, "seed": seed}


def _sentence_mixes(experiment: Experiment, fold: Fold, seed: int) -> dict[str, Tensor]:
    """The full mix's `weight`, and whether each layer's mix is `right` on each test row."""
    model, strata, options = (
        experiment.model,
        experiment.table.strata,
        _training_options(experiment, seed),
    )
    inputs = {
        **experiment.split_inputs(fold, strata),
        "test": experiment.vectors(experiment.table.rows.iloc[fold.test]),
        "test_targets": strata[fold.test],
        "options": options | experiment.pooling_input,
    }

    def train() -> dict[str, Tensor]:
        with experiment.read(experiment.all_vectors) as encoding:
            learnt, held_out, test = (
                (
                    streamed(select(encoding, rows), experiment.options.pooling),
                    torch.tensor(strata[rows]),
                )
                for rows in fold
            )
            journal = model.journal("scalar-mixes", inputs)
            mixes = train_scalar_mixes(
                *learnt, *held_out, device=model.device, journal=journal, **options
            )
            return {"weight": mixes.weights[-1], "right": mixes.right(*test)}

    return model.recall("scalar-mixes", inputs, train)


def _label_sets(table: Table) -> list[Sequence[int]]:
    return table.rows["labels"].tolist() if table.several else table.strata[:, None].tolist()


def _edge_mixes(experiment: Experiment, fold: Fold, seed: int) -> dict[str, Tensor]:
    """The full mix's `weight`, and each test row's numbers of labels `predicted` and `right`."""
    model, table, options = experiment.model, experiment.table, _training_options(experiment, seed)
    labels, classes = _label_sets(table), len(table.classes) or int(table.strata.max()) + 1
    inputs = {"encoding": experiment.all_vectors, "labels": labels, "classes": classes}
    inputs |= {"fold": fold, "options": options}

    def train() -> dict[str, Tensor]:
        with experiment.read(experiment.all_vectors) as encoding:
            learnt, held_out, test = (
                _by_sentence(encoding, rows, labels, classes) for rows in fold
            )
            probes = train_edge_probes(
                list(learnt.values()),
                list(held_out.values()),
                device=model.device,
                journal=model.journal("edge-probes", inputs),
                **options,
            )
            order = pd.Index([row for rows in test for row in rows]).get_indexer(
                pd.Index(fold.test)
            )
            predicted, right = probes.counts(list(test.values()))[..., order]
        return {"weight": probes.weights[-1].cpu(), "predicted": predicted, "right": right}

    return model.recall("edge-probes", inputs, train)


def _by_sentence(
    encoding: Encoding, rows: list[int], labels: list[Sequence[int]], classes: int
) -> dict[tuple[int, ...], Sentence]:
    """Each sentence with its targets, under their rows. Those of one sentence share `Tokens`."""
    states, groups = encoding.states(), defaultdict(list)
    for row in sorted(rows):
        groups[id(encoding.tokens[row])].append(row)
    sentences = {}
    for group in groups.values():
        pieces = [list(map(encoding.tokens[row].pieces, encoding._spans[row])) for row in group]
        gold = np.zeros((len(group), classes), dtype=bool)
        for at, row in enumerate(group):
            gold[at, list(labels[row])] = True
        sentences[tuple(group)] = Sentence(
            states[group[0]], torch.tensor(pieces), torch.from_numpy(gold)
        )
    return sentences
