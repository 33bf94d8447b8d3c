"""Jobs that rank the same tokens by three methods, and test each ranking on both probes."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lib import ablation, attribution
from lib.corpora.tasks import Example, Task
from lib.experiments.base import label_numbers
from lib.experiments.locating import LocatingJobs
from lib.experiments.probes import ProbeJobs, score_table
from lib.extraction import Encoding, streamed
from lib.fitting.training import moments
from lib.gridloc import GridLocRuns
from lib.jobs import Job, recipe
from lib.probing import Probes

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


@recipe()
def _rankings(
    tokens: pd.DataFrame, explained: list[dict[str, Tensor]], found: dict[str, Tensor]
) -> dict[str, pd.DataFrame]:
    by_seed = [_scores(own, found, seed) for seed, own in enumerate(explained)]
    seeds = list(range(len(explained)))
    return {
        name: score_table.function(tokens, scores, seeds).query("role != 'opening'")
        for name, scores in zip(METHODS, zip(*by_seed, strict=True), strict=True)
    }


@recipe()
def _errors(explained: list[dict[str, Tensor]]) -> Any:
    return torch.stack([own["error"] for own in explained]).numpy()


@recipe("erasures")
def _erase(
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


@recipe()
def _erasure_table(hits: list[Tensor], counts: list[int]) -> pd.DataFrame:
    stacked = torch.stack(hits)
    index = pd.MultiIndex.from_product(
        [*map(range, stacked.shape[:2]), [*METHODS, "random"], counts],
        names=["seed", "sentence", "ranking", "left_out"],
    )
    columns = ["GridLoc", *range(1, stacked.shape[-1])]
    return pd.DataFrame(stacked.flatten(0, 3).numpy(), index, columns)


class AgreementJobs(ProbeJobs, LocatingJobs):
    """Probe seed k is paired with GridLoc's seed k, for as many as both have."""

    def rankings(self, task: Task, examples: Sequence[Example] | None = None) -> Job:
        """For each of `METHODS`, a table like that of `saliency`, without the opening token.

        The two gradient methods explain the class that each layer's probe predicts.
        """
        examples = task.test if examples is None else examples
        return _rankings(
            tokens=self.tokens(examples),
            explained=self._explanations(task, examples),
            found=self._located(task, examples),
        )

    def completeness_errors(self, task: Task) -> Job:
        """(seeds, test sentences, layers from 1): integrated gradients' sum, less its due."""
        return _errors(explained=self._explanations(task, task.test))

    def erasures(self, task: Task, counts: Sequence[int]) -> Job:
        """Whether each probe is right once a ranking's top tokens are left out of its pooling.

        Rows are indexed by seed, sentence, `ranking` and the number `left_out`. There is a column
        for `GridLoc`, and one for each layer's probe.
        """
        hits = [
            _erase(
                probes=self.probes(task, seed=seed),
                runs=self.gridloc(task),
                seed=seed,
                explained=explained,
                found=self._located(task, task.test),
                encoding=self.vectors(task.test),
                targets=label_numbers(task, task.test),
                counts=list(counts),
            )
            for seed, explained in enumerate(self._explanations(task, task.test))
        ]
        return _erasure_table(hits=hits, counts=list(counts))

    def _explanations(self, task: Task, examples: Sequence[Example]) -> list[Job]:
        train, encoding = self._splits(task)["train"], self.vectors(examples)
        return [
            _explain(probes=self.probes(task, seed=seed), train=train, encoding=encoding)
            for seed in range(min(self._settings.seeds, self._settings.gridloc_seeds))
        ]
