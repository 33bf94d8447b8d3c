"""Summaries of tidy frames with a row per token, seed and layer, as `Study` gives them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lib.stats.bootstrap import with_documents

# Mohebbi et al. keep the types that occur more than 128 times in 10,000 test sentences.
_FREQUENT_SHARE = 0.0128
_RUN = ["seed", "row"]


def top_rows(frame: pd.DataFrame, value: str, by: Sequence[str]) -> pd.DataFrame:
    """In each group, the first row with the highest `value`."""
    frame = frame.reset_index(drop=True)
    return frame.loc[frame.groupby(list(by))[value].idxmax()]


def frequent(scores: pd.DataFrame, *, as_in_paper: bool) -> pd.DataFrame:
    """The rows of the token types that are common enough to rank; failing that, the commonest.

    Args:
        as_in_paper: Count a type's occurrences, and ask for ten. Otherwise count the sentences
            that hold it, and ask for five, which suits a small table.
    """
    places = scores[["row", "position", "token"]].drop_duplicates()
    usual = _FREQUENT_SHARE * places["row"].nunique()
    if as_in_paper:
        counts = places["token"].value_counts()
        enough = (counts > usual) & (counts >= 10)
    else:
        counts = places.groupby("token")["row"].nunique()
        enough = counts >= max(usual, 5)
    return scores[scores["token"].isin(counts.index[enough | (counts == counts.max())])]


def top_types(scores: pd.DataFrame, count: int = 4, *, value: str = "saliency") -> pd.DataFrame:
    """Each layer's leading types: layer, rank, token, their `mean`, and how many `sentences`.

    The column `value` is the mean over the size of the layer's largest, so that signs survive.
    """
    types = scores.groupby(["layer", "token"]).agg(
        mean=(value, "mean"), sentences=("row", "nunique")
    )
    types = types.reset_index().sort_values(["layer", "mean"], ascending=[True, False])
    by_layer = types.groupby("layer")
    types.insert(1, "rank", by_layer.cumcount() + 1)
    types.insert(3, value, types["mean"] / by_layer["mean"].transform("max").abs().replace(0, 1))
    return types[types["rank"] <= count].reset_index(drop=True)


def pooled(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of the tokens that enter the mean."""
    return scores[scores["role"] != "opening"]


def correlations(
    scores: pd.DataFrame, first: str, second: str, method: str = "pearson"
) -> pd.DataFrame:
    """seed, row, layer and `r` between two columns in that sentence; NaN if either is constant."""
    values = scores[[first, second]].astype(float).reset_index(drop=True)
    by_sentence = scores.groupby([*_RUN, "layer"])
    group = by_sentence.ngroup().to_numpy()
    if method == "spearman":
        values = values.groupby(group).rank()
    groups = values.groupby(group)
    varies = groups.transform("max") > groups.transform("min")
    x, y = (values - groups.transform("mean")).where(varies, 0.0).to_numpy().T
    xy, xx, yy = (pd.Series(np.bincount(group, product)) for product in (x * y, x * x, y * y))
    sentences = by_sentence.size().index.to_frame(index=False)
    return with_documents(sentences.assign(r=xy / np.sqrt(xx * yy)), scores)
