"""The saliency of each token to the probes: the papers' score, or a centred share."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import pandas as pd
import torch
from torch import Tensor

from lib import attribution
from lib.analyses import fits
from lib.analyses.experiment import Experiment, stacked, tidy
from lib.analyses.tokenising import tokens_of
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.errors import InputError
from lib.extraction import Encoding, select, streamed
from lib.fitting.training import moments
from lib.stats.tokens import frequent, pooled, top_types

Method = str | Callable[..., Sequence[Tensor]]
_BATCH = 128


def saliency(
    experiment: Experiment,
    on: Table | None,
    *,
    by_seed: bool,
    method: Method = "gradient",
    explain: str = "label",
) -> pd.DataFrame:
    seeds, first, frames = experiment.probe_seeds, experiment.first_shown, []
    for fold, rows in experiment.tests(on):
        runs = [_recalled(experiment, fold, seed, rows, method, explain) for seed in seeds]
        columns = {name: torch.stack([run[name] for run in runs])[..., first:] for name in runs[0]}
        if not by_seed:
            columns = {name: values.mean(dim=0, keepdim=True) for name, values in columns.items()}
        tokens = tokens_of(experiment, rows, whole=True)
        frames.append(tidy(tokens, seeds if by_seed else None, first, **columns))
    return stacked(frames)


def top_tokens(experiment: Experiment, on: Table | None, *, count: int) -> pd.DataFrame:
    scores = pooled(saliency(experiment, on, by_seed=False))
    return top_types(frequent(scores, as_in_paper=experiment.options.probe == "senteval"), count)


def _recalled(
    experiment: Experiment, fold: Fold, seed: int, rows: pd.DataFrame, method: Method, explain: str
) -> dict[str, Tensor]:
    def score() -> dict[str, Tensor]:
        return _score(experiment, fold, seed, rows, method, explain)

    if callable(method):  # nothing could tell when a user's own function has changed
        return score()
    inputs = {
        "probes": fits.probes_key(experiment, fold, seed),
        "encoding": experiment.vectors(rows),
        "targets": fits.targets_of(experiment, rows) if explain == "label" else None,
        "method": method,
    }
    return experiment.model.recall("saliency", inputs, score)


def _score(
    experiment: Experiment, fold: Fold, seed: int, rows: pd.DataFrame, method: Method, explain: str
) -> dict[str, Tensor]:
    """One run's (tokens, layers) `saliency`, and for integrated gradients `incompleteness`."""
    probes, as_in_paper = (
        fits.probes(experiment, fold, seed),
        experiment.options.probe == "senteval",
    )
    gold = fits.as_targets(fits.targets_of(experiment, rows))
    centre = torch.zeros(())
    if method == "integrated" or not as_in_paper:
        with experiment.read(experiment.vectors(experiment.table.rows.iloc[fold.train])) as train:
            centre, _ = moments(streamed(train))
    function = method if callable(method) else attribution.saliency
    scores: list[Tensor] = []
    gaps: list[Tensor] = []
    with experiment.read(experiment.vectors(rows), tokens=True) as encoding:
        for batch in _batches(encoding):
            part = select(encoding, batch)
            vectors, states, first = part.pooled(), part.states(), part.tokens[0].first_pooled
            targets = gold[batch] if explain == "label" else _predicted(probes, vectors)
            if method == "integrated":
                raw = attribution.integrated_gradients(
                    probes, vectors, states, targets, centre, first_pooled=first
                )
                gaps += _incompleteness(probes, vectors, targets, centre, raw)
            else:
                states = states if as_in_paper else [tokens - centre for tokens in states]
                raw = list(function(probes, vectors, states, targets, first_pooled=first))
            raw = [torch.as_tensor(sentence).detach().float() for sentence in raw]
            if [sentence.shape for sentence in raw] != [tokens.shape[:2] for tokens in states]:
                raise InputError("The method must give (tokens, layers) scores for each sentence.")
            scores += raw if as_in_paper else _shares(raw, targets, probes.regression)
    columns = {"saliency": scores, "incompleteness": gaps}
    return {name: torch.cat(parts) for name, parts in columns.items() if parts}


def _batches(encoding: Encoding) -> Iterator[list[int]]:
    """Neighbouring rows that pool from the same token: only some may have a typed opening."""
    for _, run in groupby(range(len(encoding)), lambda row: encoding.tokens[row].first_pooled):
        rows = list(run)
        yield from (rows[at : at + _BATCH] for at in range(0, len(rows), _BATCH))


def _predicted(probes: fits.AnyProbes, vectors: Tensor) -> Tensor:
    """(sentences, layers) classes or estimates."""
    outputs = probes(vectors)
    return outputs[..., 0] if probes.regression else outputs.argmax(dim=-1)


def _shares(scores: list[Tensor], targets: Tensor, regression: bool) -> list[Tensor]:
    """Each sentence's (tokens, layers) scores, as signed shares of the sum of their sizes."""
    shares = []
    for sentence, target in zip(scores, targets, strict=True):
        if regression:  # below the mean, lowering the estimate helps
            sentence = torch.where(target < 0, -sentence, sentence)
        shares.append((sentence / sentence.abs().sum(dim=0)).nan_to_num())
    return shares


def _incompleteness(
    probes: fits.AnyProbes, vectors: Tensor, targets: Tensor, centre: Tensor, scores: list[Tensor]
) -> list[Tensor]:
    """How far each sentence's scores are from adding up to the change in the probe's output."""
    end = attribution.explained_output(probes, vectors, targets)
    start = attribution.explained_output(probes, centre.expand_as(vectors), targets)
    return [
        (sentence.sum(dim=0) - change).expand_as(sentence)
        for sentence, change in zip(scores, end - start, strict=True)
    ]
