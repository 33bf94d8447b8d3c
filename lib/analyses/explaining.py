"""The saliency of each token to the probes: the papers' score, or the report's centred share."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.attribution import input_times_gradient
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.experiments import fits
from lib.experiments.experiment import Experiment, in_rows, stacked, tidy, tokens_of
from lib.extraction import Encoding, select, streamed
from lib.fitting.training import moments
from lib.jobs import Job, recipe, step
from lib.models.tokens import token_table, whole_words
from lib.probing import Probes
from lib.stats.tokens import frequent, pooled, top_types

_BATCH = 128


@recipe("saliency")
def _score(probes: Probes, encoding: Encoding, targets: list[Any]) -> Tensor:
    """(tokens, layers)."""
    arguments = streamed(encoding), encoding.states(), torch.tensor(targets)
    first = encoding.tokens[0].first_pooled
    return torch.cat(input_times_gradient(probes, *arguments, first))


@recipe("fold-saliency")
def _shares(
    probes: list[fits.AnyProbes], encoding: Encoding, targets: list[Any], fold: Fold
) -> Tensor:
    """(tokens of the test rows, layers): signed shares of each sentence's total, over `probes`."""
    centre, _ = moments(streamed(select(encoding, fold.train)))
    shares = []
    for start in range(0, len(fold.test), _BATCH):
        rows = fold.test[start : start + _BATCH]
        part, gold = select(encoding, rows), torch.tensor([targets[row] for row in rows])
        arguments = (part.pooled(), [states - centre for states in part.states()], gold)
        first = part.tokens[0].first_pooled
        runs = [input_times_gradient(own, *arguments, first) for own in probes]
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


def _scored(experiment: Experiment, on: Table | None, by_seed: bool) -> tuple[Job, list[list[Job]]]:
    """The tokens, and for each run each fold's (tokens, layers)."""
    tests, seeds = experiment.tests(on), experiment.runs
    if experiment.probe == "senteval":
        return step(stacked, [tokens_of(experiment, rows) for _, rows in tests]), [
            [
                _score(
                    probes=fits.probes(experiment, fold, seed),
                    encoding=experiment.vectors(rows),
                    targets=rows["target"].tolist(),
                )
                for fold, rows in tests
            ]
            for seed in seeds
        ]
    # The centre comes from the training rows, so other data is put after the table's own.
    own = experiment.table.rows
    rows = own if on is None else stacked([own, on.rows])
    tested = experiment.table.tested if on is None else list(range(len(own), len(rows)))
    encoding, targets = experiment.training_vectors(rows, None), fits.targets_of(experiment, rows)
    tokens = _tokens(encoding=encoding, texts=rows["text"].tolist(), rows=tested)
    if on is not None:
        tokens = tokens.pipe(lambda found: found.assign(sentence=found["sentence"] - len(own)))
    return tokens.pipe(in_rows, (on or experiment.table).rows), [
        [
            _shares(
                probes=[fits.probes(experiment, fold, seed) for seed in run],
                encoding=encoding,
                targets=targets.tolist(),
                fold=fold if on is None else fold._replace(test=tested),
            )
            for fold, _ in tests
        ]
        for run in ([[seed] for seed in seeds] if by_seed else [seeds])
    ]


def saliency(experiment: Experiment, on: Table | None, *, by_seed: bool = True) -> Job:
    tokens, scores = _scored(replace(experiment, keep=True), on, by_seed)
    first, seeds = experiment.from_layer, experiment.runs if by_seed else None

    def frame(tokens: pd.DataFrame, scores: list[list[Tensor]]) -> pd.DataFrame:
        values = torch.stack([torch.cat(folds) for folds in scores])[..., first:]
        return tidy(tokens, seeds, first, saliency=values if by_seed else values.mean(0)[None])

    return tokens.pipe(frame, scores)


def top_tokens(experiment: Experiment, on: Table | None, *, count: int) -> Job:
    common = saliency(experiment, on, by_seed=False).pipe(pooled)
    return common.pipe(frequent, as_in_paper=experiment.probe == "senteval").pipe(top_types, count)
