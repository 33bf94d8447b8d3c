"""What a reordering does to the vectors and to the attention, with no probe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from lib.analyses.experiment import Experiment, stacked, tidy
from lib.analyses.tokenising import tokens_of
from lib.corpora.table import Table
from lib.models.tokens import SPECIAL, Tokens
from lib.stats.tokens import pooled

UNMATCHED = -1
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


def distances(
    experiment: Experiment, original: Table, *, shifted: Table, orders: Orders
) -> pd.DataFrame:
    sides = {
        "original": experiment.vectors(original.rows),
        "inverted": experiment.vectors(shifted.rows),
    }

    def measure() -> Tensor:
        """(tokens of the originals, layers + 1); NaN for a token with no counterpart."""
        parts = []
        with (
            experiment.read(sides["original"], tokens=True) as before,
            experiment.read(sides["inverted"], tokens=True) as after,
        ):
            for row, (old, new) in enumerate(zip(before.states(), after.states(), strict=True)):
                moved_to = realign(before.tokens[row], after.tokens[row], orders[row])
                distance = 1 - torch.cosine_similarity(old.float(), new[moved_to].float(), dim=-1)
                parts.append(distance.masked_fill((moved_to == UNMATCHED)[:, None], torch.nan))
        return torch.cat(parts)

    values = experiment.model.recall("distances", {**sides, "orders": orders}, measure, gaps=True)
    tokens, first = tokens_of(experiment, original.rows), experiment.first_shown
    return pooled(tidy(tokens, None, first, distance=values[None, :, first:])).dropna()


def attention_norms(
    experiment: Experiment, original: Table, *, shifted: Table, orders: Orders
) -> pd.DataFrame:
    model = experiment.model
    originals, inversions = model.written(original.texts), model.written(shifted.texts)

    def measure() -> list[dict[str, Any]]:
        encoder = model.encoder()
        tokens = encoder.tokenize(originals + inversions)
        maps = encoder.attention_norms(originals + inversions)
        pairs = []
        for row, order in enumerate(orders):
            other = row + len(orders)
            moved_words = [word for place, word in enumerate(order) if word != place]
            swapped = [at for at, word in enumerate(tokens[row].words) if word in moved_words]
            reordered = reorder_map(maps[other], realign(tokens[row], tokens[other], order))
            sides = {"original": maps[row], "inverted": maps[other], "reordered": reordered}
            pairs.append({"swapped": swapped, **sides})
        return pairs

    texts = {"originals": originals, "inversions": inversions, "orders": orders}
    pairs = model.recall(
        "attention-norms", {"encoder": model.on_device, **texts}, measure, gaps=True
    )
    return stacked([_cells(row, pair) for row, pair in enumerate(pairs)])


def _cells(row: int, pair: dict[str, Any]) -> pd.DataFrame:
    maps = [pair[name] for name in ("original", "inverted", "reordered")]
    size = max(norms.shape[-1] for norms in maps)  # a word may split otherwise in its new place
    padded = torch.stack(
        [pad(norms, (0, size - norms.shape[-1]) * 2, value=np.nan) for norms in maps]
    )
    layer, i, j = np.indices(padded.shape[1:], np.int32).reshape(3, -1)
    frame = pd.DataFrame({"row": row, "layer": layer + 1, "i": i, "j": j})
    frame[["original", "shifted", "reordered"]] = padded.flatten(1).T.numpy()
    return frame.assign(start=min(pair["swapped"], default=np.nan), moved=len(pair["swapped"]))
