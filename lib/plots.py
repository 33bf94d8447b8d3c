"""The book's one figure style, and the kinds of panel that several chapters draw."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

WIDTH = 8.0  # inches; one width for all figures gives all their text one size on the page
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, YELLOW = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#E69F00",
)
GREY = "#666666"
HEAT = "viridis"
SIGNED = {"cmap": "RdBu_r", "vmin": -1, "vmax": 1}
_OTHER_SCRIPTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Nirmala UI")
_UNDATED = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def use_style() -> None:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    sns.set_theme(
        style="ticks",
        palette=[BLUE, ORANGE, GREEN, PINK, SKY, YELLOW],
        rc={
            "font.family": ["DejaVu Sans", *(f for f in _OTHER_SCRIPTS if f in installed)],
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.labelsize": 9.5,
            "figure.labelsize": 9.5,
            "xtick.labelsize": 9,
            "ytick.labelsize": 9,
            "legend.fontsize": 9,
            "legend.title_fontsize": 9,
            "legend.frameon": False,
            "lines.markersize": 5,
            "axes.linewidth": 0.8,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "savefig.dpi": 160,
            "pdf.fonttype": 42,  # journals refuse the default, Type 3
            "svg.hashsalt": "probebook",
            "text.parse_math": False,  # a token such as $x^$ is text
        },
    )


def save(figure: Figure, target: Any, suffix: str) -> None:
    """The same figure always gives the same bytes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # once for every character
        figure.savefig(target, format=suffix, metadata=_UNDATED[suffix])


def panels(
    titles: Iterable[object], *, columns: int = 4, height: float = 2.2, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A grid with one titled panel per title. `height` is that of one row, in inches."""
    titles = list(titles)
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    size = (WIDTH, height * rows + 0.4)
    figure, grid = plt.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, **options
    )
    axes = list(grid.flat)
    for index in range(len(titles), len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    for ax, title in zip(axes, titles, strict=False):
        ax.set_title(str(title))
    return figure, axes[: len(titles)]


def layer_panels(layers: Iterable[int], **options: Any) -> tuple[Figure, list[Axes]]:
    return panels([f"layer {layer}" for layer in layers], **options)


def curve(ax: Axes, data: pd.DataFrame, y: str, *, x: str = "layer", **options: Any) -> None:
    """The mean of `y` at each x, with a band from the lowest to the highest value there."""
    sns.lineplot(data, x=x, y=y, ax=ax, errorbar=("pi", 100), **({"marker": "o"} | options))
    ax.xaxis.set_major_locator(_whole_numbers())


def interval_curve(ax: Axes, data: pd.DataFrame, *, band: bool = True, **options: Any) -> None:
    """`value` by `layer`, with a band from `low` to `high`."""
    options.setdefault("marker", "o")
    (line,) = ax.plot(data["layer"], data["value"], **options)
    if band:
        ax.fill_between(
            data["layer"], data["low"], data["high"], color=line.get_color(), alpha=0.18, lw=0
        )
    ax.set(xlabel="layer")
    ax.xaxis.set_major_locator(_whole_numbers())


def published(ax: Axes, data: pd.DataFrame, y: str, **options: Any) -> None:
    """A paper's curve: dashed, with hollow markers."""
    style: dict[str, Any] = {
        "color": GREY,
        "label": "published",
        "marker": "o",
        "mfc": "white",
        "ms": 4,
    }
    ax.plot(data["layer"], data[y], linestyle="--", linewidth=1, **(style | options))


def accuracy(
    ax: Axes, ours: pd.DataFrame, theirs: pd.DataFrame, majority: float, *, label: str = "this run"
) -> None:
    """Accuracy by layer, beside the published curve and the majority baseline."""
    curve(ax, ours, "accuracy", color=BLUE, label=label)
    published(ax, theirs, "accuracy")
    ax.axhline(majority, color=GREY, linestyle=":", label="commonest label")
    ax.set(ylabel="test accuracy")


def legend(figure: Figure, *, columns: int = 4) -> None:
    """Replace the panels' legends by one above the figure."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
        if (own := ax.get_legend()) is not None:
            own.remove()
    if entries:
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def axis_labels(figure: Figure, x: str, y: str) -> None:
    """One pair of axis labels for all panels."""
    for ax in figure.axes:
        if ax.get_label() != "<colorbar>":
            ax.set(xlabel="", ylabel="")
    figure.supxlabel(x)
    figure.supylabel(y)


def token_labels(tokens: Iterable[str]) -> list[str]:
    """Names the small punctuation marks, which beside a tick would pass for specks."""
    names = {".": "stop", ",": "comma", "'": "apostr.", '"': "quote", "-": "hyphen"}
    return [f"{token} ({names[token]})" if token in names else token for token in tokens]


def top_tokens(
    top: pd.DataFrame,
    layers: Sequence[int] | None = None,
    *,
    measure: str = "mean saliency, relative to the layer's top token",
) -> Figure:
    """Bars for the rows of `summaries.top_tokens`: a panel per layer and, if several, per task."""
    top = top if layers is None else top[top["layer"].isin(layers)]
    groups = list(top.groupby(["task", "layer"], sort=False))
    several = top["task"].nunique() > 1
    titles = [
        f"{task}, layer {layer}" if several else f"layer {layer}" for (task, layer), _ in groups
    ]
    columns = len(layers) if layers else 4
    figure, axes = panels(titles, columns=columns, height=1.3, sharex=True)
    for ax, (_, rows) in zip(axes, groups, strict=True):
        ax.barh(range(len(rows)), rows["saliency"], color=BLUE)
        ax.set_yticks(range(len(rows)), token_labels(rows["token"]))
        ax.invert_yaxis()
        ax.title.set_fontsize(9)
    axis_labels(figure, measure, "token")
    return figure


def token_map(
    ax: Axes,
    values: Any,
    tokens: Sequence[str],
    *,
    bold: Iterable[bool] = (),
    numbers: bool = False,
    **options: Any,
) -> Any:
    """A heat map of (tokens, layers) values for layers from 1, with layer 1 at the bottom.

    Args:
        bold: For each token, whether to stress its label.
        numbers: Write the values of 10 or more in their cells.
    """
    grid = np.asarray(values).T
    extent = (-0.5, len(tokens) - 0.5, 0.5, len(grid) + 0.5)
    style: dict[str, Any] = {"cmap": HEAT, "vmin": 0} | options
    image = ax.imshow(grid, origin="lower", extent=extent, aspect="auto", **style)
    ax.set_xticks(range(len(tokens)), token_labels(tokens), rotation=90)
    for label, stressed in zip(ax.get_xticklabels(), bold, strict=False):
        label.set_fontweight("bold" if stressed else "normal")
    for row, column in np.argwhere(grid >= 10) if numbers else ():
        value = grid[row, column]
        colour = "black" if value > 0.6 * image.get_clim()[1] else "white"
        ax.text(column, row + 1, f"{value:.0f}", ha="center", va="center", size=7, color=colour)
    ax.yaxis.set_major_locator(_whole_numbers())
    ax.set(xlabel="token", ylabel="layer")
    return image


def name_cluster(ax: Axes, points: pd.DataFrame, name: str) -> None:
    """Write a name just above the median of some `x`, `y` points."""
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": GREY, "alpha": 0.8}
    centre = (points["x"].median(), points["y"].median())
    place: dict[str, Any] = {"xytext": (0, 8), "textcoords": "offset points", "ha": "center"}
    ax.annotate(token_labels([name])[0], centre, size=8, bbox=box, **place).set_in_layout(False)


def against_chance(shares: pd.DataFrame, label: str) -> Figure:
    """Bars for a table with a row per task: the first column, and `chance` as a mark."""
    figure, (ax,) = panels([""], height=2.3)
    ax.bar(shares.index, shares.iloc[:, 0], 0.6, color=SKY, label=str(shares.columns[0]))
    for place, (share, chance) in enumerate(shares.to_numpy()):
        ax.text(place, max(share, chance) + 0.03, f"{share:.2f}", ha="center")
    ax.scatter(shares.index, shares["chance"], 500, "black", marker="_", label="chance", zorder=3)
    ax.set(xlabel="task", ylabel=label, ylim=(0, 1.1))
    legend(figure)
    return figure


def _whole_numbers() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, steps=[1, 2, 4, 5, 10])
