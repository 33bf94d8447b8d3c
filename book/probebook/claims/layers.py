"""The rules name layers of BERT-base. Another model answers with those at the same depths."""

import math

import pandas as pd

from lib.models.facts import PAPERS_DEPTH


def twelve(table: pd.DataFrame) -> pd.DataFrame:
    """Columns 1 to 12, from a column per layer. A shallow model's layers repeat."""
    depth, layers = max(table.columns), pd.RangeIndex(1, PAPERS_DEPTH + 1, name="layer")
    return table[[math.ceil(layer * depth / PAPERS_DEPTH) for layer in layers]].set_axis(
        layers, axis=1
    )


def peak(by_layer: pd.DataFrame) -> pd.Series:
    """Each row's first highest layer from 1, on a scale where the model's last layer is 12."""
    blocks = by_layer.loc[:, 1:].round(9)  # equal counts must tie
    return blocks.idxmax(axis=1) * PAPERS_DEPTH / max(blocks.columns)
