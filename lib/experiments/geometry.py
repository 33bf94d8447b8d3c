"""Jobs that look at the vectors themselves, with no probe."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lib.corpora.inversions import UNMATCHED, Pair, realign, reorder_map
from lib.corpora.tasks import Example, Task
from lib.experiments.base import BaseJobs
from lib.extraction import Encoder, Encoding
from lib.jobs import Job, recipe
from lib.models.tokens import token_table
from lib.support.progress import progress

_LEAST_POINTS = 10
_PAPERS_TEST_SIZE = 10_000


@recipe("distances", version=2)
def _distances(original: Encoding, inverted: Encoding, orders: list[list[int]]) -> Tensor:
    """(tokens of the originals, layers + 1); NaN for a token with no counterpart."""
    distances = []
    for row, (before, after) in enumerate(zip(original.states(), inverted.states(), strict=True)):
        moved_to = realign(original.tokens[row], inverted.tokens[row], orders[row])
        distance = 1 - torch.cosine_similarity(before.float(), after[moved_to].float(), dim=-1)
        distances.append(distance.masked_fill((moved_to == UNMATCHED)[:, None], torch.nan))
    return torch.cat(distances)


@recipe()
def _distance_table(tokens: pd.DataFrame, distances: Tensor) -> pd.DataFrame:
    table = pd.DataFrame(distances.numpy(), index=pd.MultiIndex.from_frame(tokens))
    return table.rename_axis(columns="layer").drop(columns=0).query("role != 'opening'").dropna()


@recipe("attention-norms", version=2)
def _attention_maps(
    encoder: Encoder, originals: list[str], inversions: list[str], orders: list[list[int]]
) -> list[dict[str, Any]]:
    tokens = encoder.tokenize(originals + inversions)
    maps = encoder.attention_norms(originals + inversions)
    results = []
    for row, order in enumerate(orders):
        other = row + len(orders)
        moved_to = realign(tokens[row], tokens[other], order)
        moved_words = [word for place, word in enumerate(order) if word != place]
        swapped = [at for at, word in enumerate(tokens[row].words) if word in moved_words]
        results.append(
            {
                "tokens": tokens[row].names,
                "inverted_tokens": tokens[other].names,
                "swapped": swapped,
                "original": maps[row],
                "inverted": maps[other],
                "reordered": reorder_map(maps[other], moved_to),
            }
        )
    return results


@recipe("token-samples")
def _sample(encoding: Encoding, kinds: list[list[str]], limit: int) -> dict[str, Any]:
    table = token_table(encoding.tokens)
    places, found = table.groupby(["role", "text"]).indices, []
    for role, text in kinds:
        rows = table.iloc[places.get((role, text), [])]
        if len(rows):  # one type per kind: "The" and "the" differ in a cased vocabulary
            found.append(rows[rows["token"] == rows["token"].mode()[0]])
    if not found:
        return {"tokens": table[:0], "vectors": torch.empty(0)}
    rows = pd.concat(found).drop_duplicates()
    turn = rows.groupby("token").cumcount()
    rows = rows.loc[turn.sort_values(kind="stable").index[:limit]].reset_index(drop=True)
    states = encoding.states()
    vectors = [states[s][at] for s, at in zip(rows["sentence"], rows["position"], strict=True)]
    return {"tokens": rows, "vectors": torch.stack(vectors)}


@recipe("tsne")
def _tsne(sample: dict[str, Any], layers: list[int], perplexity: float) -> pd.DataFrame:
    from sklearn.manifold import TSNE

    tokens = sample["tokens"]
    if len(tokens) < _LEAST_POINTS:
        return tokens[:0].assign(layer=0, x=0.0, y=0.0)
    # t-SNE weighs three times `perplexity` neighbours, so a small sample needs a smaller one.
    tsne = TSNE(perplexity=min(perplexity, (len(tokens) - 1) / 3), random_state=0)
    frames = []
    for layer in progress(layers, "t-SNE", unit="layer"):
        x, y = tsne.fit_transform(sample["vectors"][:, layer].float().numpy()).T
        frames.append(tokens.assign(layer=layer, x=x, y=y))
    return pd.concat(frames, ignore_index=True)


class GeometryJobs(BaseJobs):
    def distances(self, pairs: Sequence[Pair]) -> Job:
        """Each token's cosine distance to itself in the other order, with a column per layer.

        Rows are indexed by the columns of `tokens`, for the original sentences. The opening token
        is left out, and so is any token with no counterpart.
        """
        originals = [pair.original for pair in pairs]
        distances = _distances(
            original=self.vectors(originals),
            inverted=self.vectors([pair.inverted for pair in pairs]),
            orders=[pair.order for pair in pairs],
        )
        return _distance_table(tokens=self.tokens(originals), distances=distances)

    def attention_norms(self, pairs: Sequence[Pair]) -> Job:
        """A dict per pair, whose maps are (layers, tokens, tokens) for layers from 1.

        `original` and `inverted` are the two maps, and `reordered` is the second in the first's
        order. `tokens` and `inverted_tokens` name the rows, and `swapped` lists the positions of
        the moved words' tokens in the original.
        """
        return _attention_maps(
            encoder=self._checkpoint,
            originals=[pair.original.text for pair in pairs],
            inversions=[pair.inverted.text for pair in pairs],
            orders=[pair.order for pair in pairs],
        )

    def sampling_pool(self, task: Task) -> tuple[Example, ...]:
        """As many sentences as SentEval's test split has, to sample tokens from.

        Test sentences come first, then others whose token vectors are kept in any case.
        """
        train = task.train[: self._settings.gridloc_train_size]
        return (task.test + task.validation + train)[:_PAPERS_TEST_SIZE]

    def token_sample(self, examples: Sequence[Example], kinds: Sequence[tuple[str, str]]) -> Job:
        """Some types' occurrences: `tokens`, a table, and `vectors`, (rows, layers + 1, width).

        Args:
            kinds: (role, text) pairs as in `tokens`. They take turns until the profile's number
                of points is reached, so a rare kind keeps all its occurrences.
        """
        return _sample(
            encoding=self.vectors(examples), kinds=kinds, limit=self._settings.tsne_points
        )

    def tsne(self, sample: Job, layers: Sequence[int], *, perplexity: float = 40) -> Job:
        """The sample's table with `layer`, `x` and `y`; empty for fewer than ten points."""
        return _tsne(sample=sample, layers=layers, perplexity=perplexity)
