"""Jobs that look at the vectors themselves, with no probe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from lib.corpora.table import Table
from lib.experiments.experiment import Experiment, in_rows, stacked, tidy, tokens_of
from lib.extraction import Encoder, Encoding
from lib.jobs import Job, recipe, step
from lib.models.tokens import SPECIAL, Tokens, token_table
from lib.stats.tokens import pooled
from lib.support.progress import progress

UNMATCHED = -1
_LEAST_POINTS = 10
Orders = list[Sequence[int]]


def realign(original: Tokens, inverted: Tokens, order: Sequence[int]) -> Tensor:
    """(tokens,): where each token of the original sits in the inverted sentence.

    A word that becomes other tokens in its new place, as the first word can with cased or
    byte-level tokenizers, has no counterpart: its tokens are UNMATCHED.
    """
    before = _positions(original.words)
    after = _positions([SPECIAL if word == SPECIAL else order[word] for word in inverted.words])
    moved_to = torch.full((len(original),), UNMATCHED)
    for word, positions in before.items():
        if [inverted.ids[at] for at in after.get(word, [])] == [
            original.ids[at] for at in positions
        ]:
            moved_to[positions] = torch.tensor(after[word])
    return moved_to


def _positions(words: Sequence[int]) -> dict[int, list[int]]:
    positions: dict[int, list[int]] = {}
    for position, word in enumerate(words):
        positions.setdefault(word, []).append(position)
    return positions


def reorder_map(inverted_map: Tensor, moved_to: Tensor) -> Tensor:
    """A (layers, tokens, tokens) map of the inverted sentence in the original's token order.

    Rows and columns of unmatched tokens are NaN.
    """
    unmatched = moved_to == UNMATCHED
    reordered = inverted_map[:, moved_to][:, :, moved_to]
    return reordered.masked_fill(unmatched | unmatched[:, None], torch.nan)


@recipe("distances", gaps=True)
def _distances(original: Encoding, inverted: Encoding, orders: Orders) -> Tensor:
    """(tokens of the originals, layers + 1); NaN for a token with no counterpart."""
    distances = []
    for row, (before, after) in enumerate(zip(original.states(), inverted.states(), strict=True)):
        moved_to = realign(original.tokens[row], inverted.tokens[row], orders[row])
        distance = 1 - torch.cosine_similarity(before.float(), after[moved_to].float(), dim=-1)
        distances.append(distance.masked_fill((moved_to == UNMATCHED)[:, None], torch.nan))
    return torch.cat(distances)


@recipe("attention-norms", gaps=True)
def _attention_maps(
    encoder: Encoder, originals: list[str], inversions: list[str], orders: Orders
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


def distances(experiment: Experiment, original: Table, *, shifted: Table, orders: Orders) -> Job:
    sides = {"original": original.rows, "inverted": shifted.rows}
    found = _distances(**{n: experiment.vectors(rows) for n, rows in sides.items()}, orders=orders)
    first = experiment.from_layer

    def frame(tokens: pd.DataFrame, found: Tensor) -> pd.DataFrame:
        return pooled(tidy(tokens, None, first, distance=found[None, :, first:])).dropna()

    return tokens_of(experiment, original.rows).pipe(frame, found)


def attention_norms(
    experiment: Experiment, original: Table, *, shifted: Table, orders: Orders
) -> Job:
    def cells(row: int, pair: dict[str, Any]) -> pd.DataFrame:
        maps = [pair[name] for name in ("original", "inverted", "reordered")]
        size = max(own.shape[-1] for own in maps)  # a word may split otherwise in its new place
        padded = torch.stack(
            [pad(own, (0, size - own.shape[-1]) * 2, value=np.nan) for own in maps]
        )
        layer, i, j = np.indices(padded.shape[1:], np.int32).reshape(3, -1)
        frame = pd.DataFrame({"row": row, "layer": layer + 1, "i": i, "j": j})
        frame[["original", "shifted", "reordered"]] = padded.flatten(1).T.numpy()
        return frame.assign(start=min(pair["swapped"], default=np.nan), moved=len(pair["swapped"]))

    pairs = _attention_maps(
        encoder=experiment.checkpoint.on(experiment.device),
        originals=original.rows["text"].tolist(),
        inversions=shifted.rows["text"].tolist(),
        orders=orders,
    )
    return pairs.pipe(lambda found: stacked([cells(*pair) for pair in enumerate(found)]))


def token_vectors(
    experiment: Experiment, on: Table, *, kinds: Sequence[tuple[str, str]], most: int
) -> Job:
    def frame(sample: dict[str, Any]) -> pd.DataFrame:
        return in_rows(sample["tokens"], on.rows).assign(vectors=list(sample["vectors"].numpy()))

    return _sample(encoding=experiment.vectors(on.rows), kinds=kinds, limit=most).pipe(frame)


def tsne(
    experiment: Experiment,
    on: Table,
    *,
    kinds: Sequence[tuple[str, str]],
    most: int,
    layers: Sequence[int],
) -> Job:
    sample = _sample(encoding=experiment.vectors(on.rows), kinds=kinds, limit=most)
    return step(in_rows, _tsne(sample=sample, layers=layers, perplexity=40), on.rows)
