"""Showing a method: diagrams of a probe and of GridLoc, and the library's own source."""

import ast
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lib import plots

_TOKENS = ["she", "lit", "lantern", "the", "."]
_FIXED, _LEARNT = "#dcecf5", "#fbe3d0"


def probe() -> Figure:
    chosen = np.zeros((5, len(_TOKENS)))
    chosen[3] = 1
    steps = {"the mean of one\nlayer's vectors": _FIXED, "the probe": _LEARNT, "swapped?": "white"}
    return _on_grid(chosen, range(5), steps)[0]


def gridloc() -> Figure:
    by_layer = np.array([0.05, 0.15, 0.6, 0.2])
    by_token = np.array([[2, 2, 2, 2, 2], [1, 1, 4, 3, 1], [0, 1, 5, 4, 0], [1, 1, 3, 3, 2]]) / 10
    steps = {
        "a weighted sum\nof all the vectors": _FIXED,
        "classifier": _LEARNT,
        "swapped?": "white",
    }
    figure, grid = _on_grid(by_token, range(1, 5), steps, colours="Oranges")
    grid.set_title("token weights A")
    bars = grid.inset_axes((1.04, 0, 0.25, 1), sharey=grid)
    bars.barh(range(4), by_layer, color=plots.ORANGE)
    bars.set_axis_off()
    bars.set_title("layer\nweights w")
    return figure


def _on_grid(
    weights: np.ndarray, layers: Sequence[int], steps: dict[str, str], colours: str = "Blues"
) -> tuple[Figure, Axes]:
    """A square for each token and layer, and below them a row of boxes joined by arrows."""
    size = (plots.PHONE_WIDTH, 3.2)
    figure = plt.figure(figsize=size)
    grid, flow = figure.add_axes((0.14, 0.4, 0.6, 0.47)), figure.add_axes((0, 0, 1, 0.25))
    edges = [np.arange(count + 1) - 0.5 for count in weights.shape[::-1]]
    limits: dict[str, Any] = {"vmin": -0.2 * weights.max(), "vmax": 1.4 * weights.max()}
    grid.pcolormesh(*edges, weights, cmap=colours, edgecolor="white", linewidth=2, **limits)
    grid.set_xticks(range(len(_TOKENS)), _TOKENS)
    grid.set_yticks(range(len(layers)), list(map(str, layers)))
    grid.set(ylabel="layer", title="a vector for each token and layer")
    grid.tick_params(length=0)
    grid.spines[:].set_visible(False)
    flow.set_axis_off()
    boxes = []
    for x, (text, colour) in zip((0.18, 0.56, 0.87), steps.items(), strict=True):
        look = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": plots.GREY}
        boxes.append(flow.text(x, 0.4, text, ha="center", va="center", bbox=look))
    arrow: dict[str, Any] = {"arrowstyle": "-|>", "color": "black"}
    flow.annotate("", (0.18, 0.7), (0.3, 1.25), arrowprops=arrow)
    for tail, head in pairwise(boxes):
        ends = {"patchA": tail.get_bbox_patch(), "patchB": head.get_bbox_patch()}
        flow.annotate(
            "", head.get_position(), tail.get_position(), arrowprops=arrow | ends, zorder=4
        )
    return figure, grid


def source_of(module: str, name: str) -> str:
    """The source of a class or a function. Its module is not imported, and so nor is torch."""
    text = Path(getattr(find_spec(module), "origin", "")).read_text(encoding="utf-8")
    node = next(node for node in ast.parse(text).body if getattr(node, "name", "") == name)
    return ast.get_source_segment(text, node) or ""
