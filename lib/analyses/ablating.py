"""Testing rankings of the tokens on both probes, by leaving out the tokens that they put first.

The k-th seed of the probes is paired with GridLoc's k-th, for as many as both have.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib import ablation
from lib.analyses import fits, locating
from lib.analyses.experiment import Experiment, stacked, tidy
from lib.analyses.tokenising import tokens_of
from lib.corpora.folds import Fold
from lib.errors import InputError
from lib.stats.tokens import pooled

_PLACES = ["row", "position", "layer"]


def ablations(
    experiment: Experiment, _: None, *, scores: pd.DataFrame, by: list[str], counts: list[int]
) -> pd.DataFrame:
    for column in ("model", "seed", *_PLACES, *by):
        if column not in scores:
            raise InputError(f"The scores lack the column {column}. Give a frame like saliency's.")
    if scores.duplicated(["model", "seed", *_PLACES]).any():
        raise InputError("Give one score for each token, layer and seed. No row label may repeat.")
    seeds = experiment.probe_seeds[: len(experiment.options.gridloc_seeds)]
    scores = scores[scores["model"] == experiment.model.checkpoint.label]
    frames = []
    for fold, rows in experiment.tests(None):
        runs = []
        for run, seed in enumerate(seeds):
            rankings = _as_tensor(experiment, rows, scores[scores["seed"] == seed], by)
            runs.append(_hits(experiment, fold, run, rankings, counts))
        levels = {"row": rows.index, "ranking": [*by, "random"], "left_out": counts}
        items = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
        right = torch.stack(runs).flatten(1, 3).numpy()
        gridloc = np.broadcast_to(right[..., :1], right[..., 1:].shape)
        frames.append(tidy(items, seeds, 1, correct=right[..., 1:], gridloc_correct=gridloc))
    return stacked(frames)


def _as_tensor(
    experiment: Experiment, rows: pd.DataFrame, scores: pd.DataFrame, by: list[str]
) -> Tensor:
    """(rankings, tokens, layers from 1), in the order of the rows' tokens."""
    tokens = tokens_of(experiment, rows)
    tokens["row"] = rows["row"].loc[tokens["row"]].to_numpy()
    layers = pd.DataFrame({"layer": experiment.model.facts().layers})
    cells = tokens[["row", "position", "role"]].merge(layers, how="cross")
    cells = cells.merge(scores[_PLACES + by], on=_PLACES, how="left")
    if pooled(cells)[by].isna().any(axis=None):
        raise InputError("Give a score for every test row's tokens, at every layer and seed.")
    values = torch.tensor(cells[by].fillna(0).to_numpy())
    return values.T.unflatten(1, (len(tokens), len(layers)))


def _hits(
    experiment: Experiment, fold: Fold, run: int, rankings: Tensor, counts: list[int]
) -> Tensor:
    """(rows, rankings + 1, counts, 1 + layers): of GridLoc, and then of each layer's probe."""
    rows, seed = experiment.table.rows.iloc[fold.test], experiment.probe_seeds[run]
    vectors, targets = experiment.vectors(rows), rows["target"].tolist()

    def ablate() -> Tensor:
        probes, gridloc = (
            fits.probes(experiment, fold, seed),
            locating.trained(experiment, fold).probe(run),
        )
        attention = locating.located(experiment, fold, rows)["tokens"][run].clamp(min=1e-38)
        # One random order for all the layers, or GridLoc could find at one what it lost at another.
        chance = torch.rand(1, rankings.shape[1], 1, generator=torch.Generator().manual_seed(run))
        scores = torch.cat([rankings, chance.expand(1, *rankings.shape[1:])])
        hits, end = [], 0
        with experiment.read(vectors, tokens=True) as encoding:
            firsts = (tokens.first_pooled for tokens in encoding.tokens)
            for states, target, first in zip(encoding.states(), targets, firsts, strict=True):
                start, end, blocks = end, end + len(states), states[:, 1:].float()
                kept = ablation.without_top(scores[:, start:end], counts, first_pooled=first)
                # GridLoc is handed what it would have pooled, as a sentence of one token.
                attended = ablation.pool(blocks, kept * attention[start:end]).flatten(0, 1)
                logits, _, _ = gridloc(attended[:, :, None], torch.ones(len(attended), 1))
                means = ablation.pool(blocks[first:], kept[:, :, first:]).flatten(0, 1)
                by_layer = probes(torch.cat([means[:, :1], means], dim=1))[:, 1:]  # not layer 0
                guesses = torch.cat([logits[:, None], by_layer], dim=1).argmax(dim=-1)
                hits.append(guesses.unflatten(0, kept.shape[:2]) == target)
        return torch.stack(hits)

    inputs = {
        "probes": fits.probes_key(experiment, fold, seed),
        "runs": locating.trained_key(experiment, fold),
        "run": run,
        "encoding": vectors,
        "targets": targets,
        "rankings": rankings,
        "counts": counts,
    }
    return experiment.model.recall("ablations", inputs, ablate)
