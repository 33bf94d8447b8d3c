"""Jobs that rank the same tokens by three methods, and test each ranking on both probes.

Probe seed k is paired with GridLoc's seed k, for as many as both have.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib import ablation, attribution
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.experiments import fits, locating
from lib.experiments.experiment import Experiment, stacked, tidy, tokens_of
from lib.extraction import Encoding, streamed
from lib.fitting.training import moments
from lib.gridloc import GridLocRuns
from lib.jobs import Job, recipe, step
from lib.probing import Probes
from lib.stats.tokens import pooled

METHODS = ("saliency", "integrated gradients", "GridLoc")


@recipe("explanations")
def _explain(probes: Probes, train: Encoding, encoding: Encoding) -> dict[str, Tensor]:
    """For each layer's predicted class: (tokens, layers) scores, and (sentences, layers) errors."""
    pooled, states, first = streamed(encoding), encoding.states(), encoding.tokens[0].first_pooled
    predicted, (centre, _) = probes.predict(pooled), moments(streamed(train))
    plain = attribution.saliency(probes, pooled, states, predicted, first_pooled=first)
    integrated = attribution.integrated_gradients(
        probes, pooled, states, predicted, centre, first_pooled=first
    )
    start = probes(centre[None])[0].softmax(dim=-1).T.gather(0, predicted)
    end = torch.cat([probes(part).softmax(dim=-1).amax(dim=-1) for part in pooled.split(1024)])
    totals = torch.stack([scores.sum(dim=0) for scores in integrated])
    return {
        "saliency": torch.cat(plain)[:, 1:],
        "integrated gradients": torch.cat(integrated)[:, 1:],
        "error": (totals - (end - start))[:, 1:],
    }


def _scores(explained: dict[str, Tensor], found: dict[str, Tensor], seed: int) -> list[Tensor]:
    return [found["tokens"][seed] if name == "GridLoc" else explained[name] for name in METHODS]


@recipe("erasures")  # stored entries keep the name that they have always had
def _ablate(
    probes: Probes,
    runs: GridLocRuns,
    seed: int,
    explained: dict[str, Tensor],
    found: dict[str, Tensor],
    encoding: Encoding,
    targets: list[int],
    counts: list[int],
) -> Tensor:
    """(sentences, rankings, counts, 1 + layers) hits of GridLoc, and then of each layer's probe."""
    blocks = Probes(*(tensor[1:] for tensor in vars(probes).values()))
    parameters = {name: value[seed] for name, value in runs.parameters.items()}
    first, states = encoding.tokens[0].first_pooled, encoding.states()
    scores = torch.stack(_scores(explained, found, seed))
    # One random order for all the layers, or GridLoc could find at one what it lost at another.
    chance = torch.rand(1, scores.shape[1], 1, generator=torch.Generator().manual_seed(seed))
    scores = torch.cat([scores, chance.expand(1, *scores.shape[1:])])
    hits = []
    for own, vectors, target in zip(
        scores.split([len(s) for s in states], dim=1), states, targets, strict=True
    ):
        kept, vectors = (
            ablation.without_top(own, counts, first_pooled=first),
            vectors[:, 1:].float(),
        )
        attended = ablation.pool(vectors, kept * own[METHODS.index("GridLoc")].clamp(min=1e-38))
        means = ablation.pool(vectors[first:], kept[:, :, first:]).flatten(0, 1)
        guesses = [
            ablation.gridloc_logits(parameters, attended).argmax(dim=-1, keepdim=True),
            blocks.predict(means).unflatten(0, kept.shape[:2]),
        ]
        hits.append(torch.cat(guesses, dim=-1) == target)
    return torch.stack(hits)


def _explanations(experiment: Experiment, fold: Fold, rows: pd.DataFrame) -> list[Job]:
    train, encoding = (
        experiment.splits(fold, experiment.table.strata)["train"],
        experiment.vectors(rows),
    )
    return [
        _explain(probes=fits.probes(experiment, fold, seed), train=train, encoding=encoding)
        for seed in experiment.runs[: len(experiment.gridloc_seeds)]
    ]


def rankings(experiment: Experiment, on: Table | None) -> Job:
    def frame(
        tokens: pd.DataFrame, explained: list[dict[str, Tensor]], found: dict[str, Tensor]
    ) -> pd.DataFrame:
        by_seed = [_scores(own, found, seed) for seed, own in enumerate(explained)]
        columns = dict(zip(METHODS, map(torch.stack, zip(*by_seed, strict=True)), strict=True))
        errors = torch.stack([own["error"] for own in explained])
        columns["incompleteness"] = errors[:, pd.factorize(tokens["row"])[0]]
        return pooled(tidy(tokens, experiment.runs, 1, **columns))

    folds = [
        tokens_of(experiment, rows).pipe(
            frame, _explanations(experiment, fold, rows), locating.located(experiment, fold, rows)
        )
        for fold, rows in experiment.tests(on)
    ]
    return step(stacked, folds)


def ablations(experiment: Experiment, _: None, *, counts: list[int]) -> Job:
    def frame(hits: list[Tensor], rows: pd.DataFrame) -> pd.DataFrame:
        levels = {"row": rows.index, "ranking": [*METHODS, "random"], "left_out": counts}
        items = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
        right = torch.stack(hits).flatten(1, 3).numpy()
        gridloc = np.broadcast_to(right[..., :1], right[..., 1:].shape)
        return tidy(items, experiment.runs, 1, correct=right[..., 1:], gridloc_correct=gridloc)

    def hits(fold: Fold, rows: pd.DataFrame) -> list[Job]:
        return [
            _ablate(
                probes=explained.inputs["probes"],
                runs=locating.runs(experiment, fold),
                seed=seed,
                explained=explained,
                found=locating.located(experiment, fold, rows),
                encoding=experiment.vectors(rows),
                targets=rows["target"].tolist(),
                counts=counts,
            )
            for seed, explained in enumerate(_explanations(experiment, fold, rows))
        ]

    tests = experiment.tests(None)
    return step(stacked, [step(frame, hits(fold, rows), rows) for fold, rows in tests])
