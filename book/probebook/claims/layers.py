"""The rules name layers of BERT-base. Another model answers with those at the same depths."""

import pandas as pd

from lib.models.facts import PAPERS_DEPTH
from lib.support.depths import matching_layer


def twelve(table: pd.DataFrame) -> pd.DataFrame:
    """Columns 1 to 12, from a column per layer. A shallow model's layers repeat."""
    depth, layers = max(table.columns), pd.RangeIndex(1, PAPERS_DEPTH + 1, name="layer")
    return table[matching_layer(layers, PAPERS_DEPTH, depth)].set_axis(layers, axis=1)


def peak(by_layer: pd.DataFrame) -> pd.Series:
    """Each row's first highest layer from 1, on a scale where the model's last layer is 12."""
    blocks = by_layer.loc[:, 1:].round(9)  # equal counts must tie
    return blocks.idxmax(axis=1) * PAPERS_DEPTH / max(blocks.columns)
