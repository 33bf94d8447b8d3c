"""What else is made of a finished figure: a table of all that it draws, and a copy for phones."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FixedLocator

from lib import plots

_LINES = {"-": "line", "--": "dashed line", ":": "dotted line", "None": "point"}
_COLUMNS = ["panel", "series", "mark", "x", "y", "low", "high", "shade"]
_NUMBERS_ON_A_PHONE = 60  # with more in a heat map they overlap, so only the bold ones stay
_Mark = tuple[Any, Any, dict[str, Any]]  # the artist, its colour, and its columns


def drawn(figure: Figure) -> pd.DataFrame:
    """A row for every point, bar and cell, the published curves and the baselines included."""
    panels = _panels(figure)
    handles = [handle for ax in panels for handle in ax.get_lines() if _label(handle)]
    by_colour = {to_hex(handle.get_color()): _label(handle) for handle in reversed(handles)}
    parts = [pd.DataFrame(columns=_COLUMNS)]
    for number, ax in enumerate(panels, 1):
        panel = " ".join(f"{number}. {ax.get_title()}".split()).rstrip(".")
        for artist, colour, columns in _marks(ax):
            series = _label(artist) or (colour is not None and by_colour.get(to_hex(colour))) or ""
            for name, axis in {"x": ax.xaxis, "y": ax.yaxis}.items():
                columns |= {name: _named(columns[name], axis)} if name in columns else {}
            parts.append(pd.DataFrame(columns, dtype=object).assign(panel=panel, series=series))
    return pd.concat(parts, ignore_index=True).dropna(axis=1, how="all")


def _panels(figure: Figure) -> list[Axes]:
    return [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]


def _is_shaded(ax: Axes) -> bool:
    return any(marks.get_array() is not None for marks in [*ax.images, *ax.collections])


def _label(artist: Any) -> str:
    label = str(artist.get_label() or "")
    return "" if label.startswith("_") else label.strip()


def _named(places: Any, axis: Axis) -> list[Any]:
    """On an axis of names, the name that is nearest to each place."""
    if isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
        ticks = np.asarray(axis.get_majorticklocs())
        names = axis.get_major_formatter().format_ticks(ticks.tolist())
        gaps = np.abs(np.asarray(places, dtype=float)[:, None] - ticks)
        if len(ticks) and (gaps.min(axis=1) < 0.5).all() and np.allclose(np.diff(ticks), 1):
            return [names[at] for at in gaps.argmin(axis=1)]
    return list(places)


def _marks(ax: Axes) -> Iterator[_Mark]:
    for line in ax.get_lines():
        points = dict(zip("xy", np.asarray(line.get_xydata()).T, strict=True))
        across, up = line.get_transform().contains_branch_seperately(ax.transData)
        if not (across and up):  # a level that runs across the whole panel
            points = {"x": points["x"][:1]} if across else {"y": points["y"][:1]}
        mark = _LINES.get(str(line.get_linestyle()), "line")
        yield line, line.get_color(), {"mark": mark, **points}
    for bars in (group for group in ax.containers if isinstance(group, BarContainer)):
        x, y = np.reshape([bar.get_center() for bar in bars], (-1, 2)).T
        sizes = {"x" if bars.orientation == "horizontal" else "y": bars.datavalues}
        yield bars, None, {"mark": "bar", "x": x, "y": y} | sizes
    for image in ax.get_images():
        left, right, bottom, top = image.get_extent()
        rows = (bottom, top) if image.origin == "lower" else (top, bottom)
        yield image, None, _cells(image.get_array(), (left, right), rows)
    for collection in ax.collections:
        yield from _collected(collection)


def _collected(marks: Any) -> Iterator[_Mark]:
    if isinstance(marks, QuadMesh):
        corners = np.asarray(marks.get_coordinates())[[0, -1], [0, -1]]
        yield marks, None, _cells(marks.get_array(), *corners.T)
    elif isinstance(marks, PathCollection):
        x, y = np.asarray(marks.get_offsets()).T
        yield marks, None, {"mark": "point", "x": x, "y": y, "shade": marks.get_array()}
    elif isinstance(marks, PolyCollection | LineCollection) and marks.get_paths():
        x, y = np.concatenate([path.vertices for path in marks.get_paths()]).T
        ends = pd.Series(y).groupby(x).agg(["min", "max"])
        colours = [*marks.get_facecolor(), *marks.get_edgecolor()]
        span = {"x": ends.index, "low": ends["min"].to_numpy(), "high": ends["max"].to_numpy()}
        yield marks, colours[0], {"mark": "range", **span}


def _cells(grid: Any, columns: Any, rows: Any) -> dict[str, Any]:
    """`columns` and `rows` are the outer edges of the first and the last."""
    y, x = (
        np.linspace(start, end, 2 * count + 1)[1::2].round(9)
        for (start, end), count in zip((rows, columns), grid.shape, strict=True)
    )
    shade = np.ma.filled(grid.astype(float), np.nan).ravel()
    return {"mark": "cell", "x": np.tile(x, len(y)), "y": y.repeat(len(x)), "shade": shade}


def narrow(figure: Figure) -> None:
    """Stack the panels in the width of a phone, where their text then keeps its size."""
    panels = _panels(figure)
    old: Any = panels[0].get_subplotspec()
    old_rows, old_columns = old.get_gridspec().get_geometry()
    bars = [ax for ax in figure.axes if ax not in panels]
    columns = 1 if old_columns < 4 or len(panels) < 3 or len(bars) > 1 else 2
    rows = math.ceil(len(panels) / columns)
    grid = figure.add_gridspec(rows, columns)
    for at, ax in enumerate(panels):
        ax.set_subplotspec(grid[at])
        # The layout would count the way to a colour bar's old place as a margin.
        for bar in filter(None, (shaded.colorbar for shaded in [*ax.images, *ax.collections])):
            bar.ax.set_position(ax.get_position())
            bar.ax.set_in_layout(True)
        ax.tick_params(labelleft=True, labelbottom=True)
        names = [label.get_text() for label in ax.get_xticklabels()]
        if sum(map(len, names)) > 32 / columns and any(name[:1].isalpha() for name in names):
            ax.tick_params("x", labelrotation=90)
        if len(ax.texts) > _NUMBERS_ON_A_PHONE:
            for number in ax.texts:
                number.set_visible(number.get_fontweight() == "bold")
            if all(map(str.isdigit, names)):
                ax.set_xticks(ax.get_xticks()[::3], names[::3])
    if len(bars) == 1:  # it runs down all the panels that share it
        bars[0].set_box_aspect(20 * math.ceil(sum(map(_is_shaded, panels)) / columns))
    for label in figure.texts:
        label.set_wrap(True)
    entries = 0
    for legend in list(figure.legends):
        legend.remove()
        entries = len(names := [text.get_text() for text in legend.get_texts()])
        across = 1 if max(map(len, names)) > 18 else 2
        handles = filter(None, legend.legend_handles)
        figure.legend(list(handles), names, loc="outside upper center", ncols=across)
    height = min((figure.get_figheight() - 0.4) / old_rows, 3.0)
    figure.set_size_inches(plots.PHONE_WIDTH, rows * (height + 0.1) + 0.5 + 0.12 * entries)
    figure.set_layout_engine(layout := ConstrainedLayoutEngine())
    if bars:  # the first pass measures them where they used to be
        layout.execute(figure)
