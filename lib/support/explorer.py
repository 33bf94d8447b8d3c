"""The token-by-layer explorer: HTML that needs no server."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib.support.phrases import shortened

TITLES = {
    "saliency": "Saliency: the token's share of its layer",
    "weight": "GridLoc: token weight within the layer",
}
_MOST_ROWS, _MOST_TOKENS = 100, 4000


def sample(rows: pd.DataFrame, first: Sequence[Any] = ()) -> pd.DataFrame:
    """As many rows as a page can hold: those with the labels `first`, then a seeded choice."""
    spread = np.random.default_rng(0).permutation(rows.index)[:_MOST_ROWS].tolist()
    return rows.loc[list(dict.fromkeys([*first, *sorted(spread)]))[:_MOST_ROWS]]


def page(
    rows: pd.DataFrame,
    maps: Mapping[str, pd.DataFrame],
    *,
    least: int = 1,
    layer: int | None = None,
) -> str:
    """Controls for the sentence, the method and the layer, and the map that they choose.

    A button elsewhere on the page opens the row that its `data-explore` names.

    Args:
        rows: row, text and note.
        maps: By title, frames of row, position, token, layer and `value`. Seeds are averaged.
        least: So many rows are shown, however long they are.
        layer: The one that is shown first; by default, two thirds of the way up.
    """
    by_row = {
        title: dict(list(frame[frame["row"].isin(rows["row"])].groupby("row")))
        for title, frame in maps.items()
    }
    sentences: list[dict[str, Any]] = []
    tokens = 0
    for row, text, note in rows[["row", "text", "note"]].to_numpy():
        drawn = {title: _map(groups[row]) for title, groups in by_row.items() if row in groups}
        tokens += max((len(token_map["tokens"]) for token_map in drawn.values()), default=0)
        if len(sentences) >= least and tokens > _MOST_TOKENS:
            break
        title = f"row {row}: {shortened(text, 90)}"
        sentences.append({"row": str(row), "title": title, "note": note, "maps": drawn})
    content = {"sentences": sentences, "methods": list(maps), "opening": layer}
    data = json.dumps(content, separators=(",", ":"))
    html = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    # With no "<" left in it, no text can end the script element or open a comment.
    return html.replace("DATA", data.replace("<", "\\u003c"))


def _map(cells: pd.DataFrame) -> dict[str, Any]:
    grid = cells.pivot_table("value", "layer", ["position", "token"])
    return {
        "tokens": grid.columns.get_level_values("token").tolist(),
        "numbers": grid.index.tolist(),
        "layers": grid.to_numpy(float).round(4).tolist(),
    }
