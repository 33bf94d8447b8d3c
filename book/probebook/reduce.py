"""Making `Study`'s frames small enough to save, for the statistics that several chapters share.

What comes out has a row per test sentence and word types, but no sentence can be read from it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lib.stats.bootstrap import with_documents
from lib.stats.tokens import correlations, frequent, pooled, top_rows

OFFSETS = range(-9, 11)
_RUN = ["seed", "row"]


def shortened(values: pd.Series) -> np.ndarray:
    """Each to within 0.4% of itself, which no mean of many notices, in a third of the space."""
    fraction, exponent = np.frexp(values.to_numpy("float32"))
    return np.ldexp(np.round(256 * fraction) / 256, exponent)


def rounded(frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return frame.assign(**{name: shortened(frame[name]) for name in columns})


def frequent_tokens(saliency: pd.DataFrame) -> pd.DataFrame:
    """The occurrences of the types that the paper would rank, sorted out of their order."""
    kept = frequent(pooled(saliency), as_in_paper=True)
    kept = rounded(kept, "saliency").sort_values(["token", "row", "layer"])
    columns = ["token", "text", "role", "layer", *_RUN, "document", "saliency"]
    return kept.filter(columns).reset_index(drop=True)


def targets_only(distances: pd.DataFrame) -> pd.DataFrame:
    """Without the text of any token but the targets."""
    text = distances["text"].where(distances["target"], "")
    return distances.filter(["row", "document", "target", "layer", "distance"]).assign(text=text)


def mask_correlation(saliency: pd.DataFrame) -> pd.DataFrame:
    """Spearman's rho in each sentence, with a mask that is 1 on the target tokens."""
    return correlations(saliency, "saliency", "target", "spearman")


def agreement(full: pd.DataFrame, weak: Sequence[pd.DataFrame], method: str) -> pd.DataFrame:
    """Each sentence's correlation of the k-th seed's saliency with that of the k-th weak probe."""
    order = ["seed", "row", "position", "layer"]
    ours, theirs = (pooled(own).sort_values(order) for own in (full, pd.concat(weak)))
    return correlations(ours.assign(weak=theirs["saliency"].to_numpy()), "saliency", "weak", method)


def centred_changes(norms: pd.DataFrame) -> pd.DataFrame:
    """The size of each change in attention norms, by its `i` and `j` counted from the swap.

    A pair with a token that has no counterpart is left out.
    """
    cells = norms.dropna(subset=["original", "start"])
    cells = cells[~cells["row"].isin(cells["row"][cells["reordered"].isna()])]
    offsets = {axis: (cells[axis] - cells["start"]).astype(int) for axis in "ij"}
    change = (cells["reordered"] - cells["original"]).abs().astype(float)
    centred = cells.filter(["row", "document", "layer"]).assign(**offsets, change=change)
    return centred[centred["i"].isin(OFFSETS) & centred["j"].isin(OFFSETS)]


def change_by_offset(changes: pd.DataFrame) -> pd.DataFrame:
    """Each pair's total `change` in each row of its map, and the part in the `central` block."""
    central = changes["i"].between(-1, 2) & changes["j"].between(-1, 2)
    cells = changes.assign(central=changes["change"] * central).rename(columns={"i": "offset"})
    sums = cells.groupby(["row", "offset", "layer"])[["change", "central"]].sum()
    # Beyond the sentence nothing changes, and those zeros count in a mean.
    every = pd.MultiIndex.from_product(sums.index.levels, names=sums.index.names)
    return with_documents(sums.reindex(every, fill_value=0).astype("float32").reset_index(), cells)


def top_layers(weights: pd.DataFrame) -> pd.DataFrame:
    """By seed and row: the `top` layer, the model's `depth`, and whether GridLoc is `correct`."""
    tops = top_rows(weights, "weight", _RUN).rename(columns={"layer": "top"}).reset_index(drop=True)
    return tops.filter([*_RUN, "document", "top", "correct"]).assign(depth=weights["layer"].max())


def token_choices(weights: pd.DataFrame) -> pd.DataFrame:
    """By seed and row, where GridLoc's token weights lie.

    The top token has the highest mean over the layers: its `position` and `role`, and whether it
    is a `hit` on a target. `chance` is the targets' share of the `tokens`. `agreement` is the share
    of layers that choose the commonest choice. Of the targets' `pieces`, `last_wins` or not.
    `opens` says whether there is an opening token to choose.
    """
    places = weights.groupby([*_RUN, "position"])
    tokens = places[["role", "target"]].first().join(places["weight"].mean()).reset_index()
    sentences, pieces = tokens.groupby(_RUN), tokens[tokens["target"]]
    votes = top_rows(weights, "weight", [*_RUN, "layer"]).groupby([*_RUN, "position"]).size()
    winner = top_rows(pieces, "weight", _RUN).set_index(_RUN)["position"]
    top = top_rows(tokens, "weight", _RUN).set_index(_RUN)
    choices = top[["position", "role"]].assign(
        hit=top["target"],
        chance=sentences["target"].mean(),
        tokens=sentences.size(),
        opens=sentences["role"].first() == "opening",
        agreement=votes.groupby(_RUN).max() / weights["layer"].max(),
        pieces=sentences["target"].sum(),
        last_wins=winner.eq(pieces.groupby(_RUN)["position"].max()).reindex(
            top.index, fill_value=False
        ),
    )
    return with_documents(choices.reset_index(), weights)


def attended_layers(weights: pd.DataFrame, tagged: pd.DataFrame) -> pd.DataFrame:
    """By seed and word: its `tag`, the `layer` that weighs its first token most, and that `peak`.

    `depth` is that layer as a share of all the layers. It is empty if there are no tags.
    """
    words = weights[(weights["word"] >= 0) & any(tagged["tags"])]
    words = top_rows(words, "weight", [*_RUN, "position"])
    words = words.drop_duplicates([*_RUN, "word"], ignore_index=True)
    tags = tagged["tags"].to_dict()
    return words.filter([*_RUN, "document", "layer"]).assign(
        tag=[tags[row][word] for row, word in zip(words["row"], words["word"], strict=True)],
        peak=shortened(words["weight"]),
        depth=words["layer"] / weights["layer"].max(),
    )
