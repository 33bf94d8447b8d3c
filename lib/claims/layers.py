"""The rules name layers of BERT-base. Another model answers with those at the same depths."""

import pandas as pd

from lib.bootstrap import Values, as_table

PAPERS_DEPTH = 12


def nearest_layer(layer: int, depth: int) -> int:
    """Of a model with `depth` blocks, the layer that stands for this one of BERT-base."""
    return max(min(layer, 1), round(layer * depth / PAPERS_DEPTH))


def twelve(by_layer: Values, *, first: int = 1) -> pd.DataFrame:
    """Columns `first` to 12, from a column per layer. A shallow model's layers repeat."""
    table, layers = as_table(by_layer), pd.RangeIndex(first, PAPERS_DEPTH + 1, name="layer")
    depth = max(table.columns)
    return table[[nearest_layer(layer, depth) for layer in layers]].set_axis(layers, axis=1)
