"""The rules name layers of BERT-base. Another model answers with those at the same depths."""

import math

import pandas as pd

from lib.stats.bootstrap import Values, as_table

PAPERS_DEPTH = 12


def twelve(by_layer: Values) -> pd.DataFrame:
    """Columns 1 to 12, from a column per layer. A shallow model's layers repeat."""
    table, layers = as_table(by_layer), pd.RangeIndex(1, PAPERS_DEPTH + 1, name="layer")
    depth = max(table.columns)
    return table[[math.ceil(layer * depth / PAPERS_DEPTH) for layer in layers]].set_axis(
        layers, axis=1
    )


def peak(by_layer: pd.DataFrame) -> pd.Series:
    """Each row's first highest layer from 1, on a scale where the model's last layer is 12."""
    blocks = by_layer.loc[:, 1:].round(9)  # equal counts must tie
    return blocks.idxmax(axis=1) * PAPERS_DEPTH / max(blocks.columns)
