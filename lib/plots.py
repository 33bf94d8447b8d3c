"""The book's one figure style, and the kinds of panel that several chapters draw."""

import io
import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import font_manager, rcsetup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from lib.support.scripts import printable

WIDTH = 8.0  # inches; one width for all figures gives all their text one size on the page
PHONE_WIDTH = 3.6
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
# The first of these that a frame has is the one to judge by.
METRICS = {
    "r2": "R²",
    "f1": "micro F1",
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
}
BASELINE_LINES: dict[str, dict[str, Any]] = {
    "layer 0": {"color": SKY, "linestyle": (0, (3, 1, 1, 1))},
    "random weights": {"color": ORANGE, "linestyle": (0, (5, 1))},
    "shuffled labels": {"color": PINK, "linestyle": (0, (1, 1))},
    "bag of words": {"color": GREEN, "linestyle": "--"},
    "word baseline": {"color": GREEN, "linestyle": "--"},
    "span length": {"color": YELLOW, "linestyle": "-."},
    "sentence length": {"color": YELLOW, "linestyle": "-."},
    "majority class": {"color": GREY, "linestyle": ":"},
    "training mean": {"color": GREY, "linestyle": ":"},
}
_FONT = "DejaVu Sans"
_UNDATED = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def style() -> dict[Any, Any]:
    """Matplotlib's settings."""
    small = ["font.size", "xtick.labelsize", "ytick.labelsize"]
    return {
        **sns.axes_style("ticks"),
        **sns.plotting_context("notebook"),
        **dict.fromkeys([*small, "legend.fontsize", "legend.title_fontsize"], 9),
        "axes.prop_cycle": rcsetup.cycler(color=[BLUE, ORANGE, GREEN, PINK, SKY, YELLOW]),
        "font.family": [_FONT],
        "axes.titlesize": 10,
        "axes.labelsize": 9.5,
        "figure.labelsize": 9.5,
        "legend.frameon": False,
        "lines.markersize": 5,
        "axes.linewidth": 0.8,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "savefig.dpi": 160,
        "pdf.fonttype": 42,  # journals refuse the default, Type 3
        "svg.hashsalt": "probebook",
        "text.parse_math": False,  # a token such as $x^$ is text
    }


def use_style() -> None:
    plt.rcParams.update(style())


def find_fonts(figure: Figure) -> str:
    """Add installed fonts for other scripts to its text. Returns the characters that none has."""

    def covered(path: str) -> set[str]:
        with suppress(OSError, RuntimeError):  # removed since Matplotlib listed it
            font = font_manager.get_font(path)
            return {mark for mark in lacking if font.get_char_index(ord(mark))}
        return set()

    texts, families = figure.findobj(Text), [_FONT]
    lacking = {mark for text in texts for mark in text.get_text() if mark.isprintable()}
    lacking -= covered(font_manager.findfont(_FONT))
    # The last resort is a font of boxes.
    fonts = (f for f in font_manager.fontManager.ttflist if not f.name.startswith("Last"))
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name)):
        if lacking and font.style == "normal" and (supplied := covered(font.fname)):
            families, lacking = [*families, font.name], lacking - supplied
    for text in texts if families[1:] else ():
        text.set_fontfamily(families)
    return "".join(sorted(lacking))


def image(figure: Figure, suffix: str) -> bytes:
    """The same figure always gives the same bytes."""
    with warnings.catch_warnings(), io.BytesIO() as file:
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `find_fonts` names them all at once
        figure.savefig(file, format=suffix, metadata=_UNDATED[suffix])
        figure.set_layout_engine("none")  # it is the slowest part, and other formats can share it
        return printable(file.getvalue().decode()).encode() if suffix == "svg" else file.getvalue()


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


def sketch(y: str, x: str = "layer") -> tuple[Figure, Axes]:
    """One small panel, for the front page."""
    figure, ax = plt.subplots(figsize=(2.9, 1.7), layout="constrained")
    ax.set(xlabel=x, ylabel=y)
    ax.xaxis.set_major_locator(_whole_numbers())
    return figure, ax


def layer_panels(layers: Iterable[int], **options: Any) -> tuple[Figure, list[Axes]]:
    return panels([f"layer {layer}" for layer in layers], **options)


def curve(ax: Axes, data: pd.DataFrame, y: str, *, x: str = "layer", **options: Any) -> None:
    """The mean of `y` at each x, with a band from the lowest to the highest value there."""
    sns.lineplot(data, x=x, y=y, ax=ax, errorbar=("pi", 100), **({"marker": "o"} | options))
    ax.xaxis.set_major_locator(_whole_numbers())


def interval_curve(
    ax: Axes,
    data: pd.DataFrame,
    y: str = "value",
    *,
    x: str = "layer",
    band: bool = True,
    **options: Any,
) -> None:
    """`y` by `x`, with a band from `low` to `high`."""
    options.setdefault("marker", "o")
    (line,) = ax.plot(data[x], data[y], **options)
    if band and len(data) == 1:  # a band would have no width
        ax.vlines(data[x], data["low"], data["high"], color=line.get_color(), linewidth=1)
    elif band:
        ax.fill_between(
            data[x], data["low"], data["high"], color=line.get_color(), alpha=0.18, lw=0
        )
    ax.set(xlabel=x)
    if pd.api.types.is_integer_dtype(data[x]):
        ax.xaxis.set_major_locator(_whole_numbers())


def scores(
    accuracy: pd.DataFrame, baselines: pd.DataFrame | None = None, *, metric: str | None = None
) -> Figure:
    """A curve for each model and table of `Study.accuracy`, and a line for each baseline.

    Any AUROC gets a second panel.
    """
    metric = metric or next(name for name in METRICS if name in accuracy)
    if metric == "balanced_accuracy":
        accuracy = accuracy.assign(low=accuracy[f"{metric}_low"], high=accuracy[f"{metric}_high"])
    depths = accuracy.groupby("model")["layer"].transform("max")
    x = "layer" if depths.nunique() == 1 else "relative depth"
    accuracy = accuracy.assign(**{"relative depth": accuracy["layer"] / depths})
    has_auroc = "auroc" in accuracy and accuracy["auroc"].notna().any()
    plt.close(plt.figure())  # a kernel's first figure sets options, which the context would undo
    with plt.rc_context(style()):
        figure, axes = panels(["", ""] if has_auroc else [""], height=3.3)
        _score_curves(axes[0], accuracy, metric, x)
        axes[0].set(ylabel=f"test {METRICS[metric]}")
        if has_auroc:
            _score_curves(axes[1], accuracy, "auroc", x)
            axes[1].axhline(0.5, color=GREY, linewidth=0.6)
            axes[1].set(ylabel="test AUROC")
        if baselines is not None:
            for name, value in baselines.groupby("baseline", sort=False)[metric].first().items():
                axes[0].axhline(value, label=name, **BASELINE_LINES[str(name)])
        legend(figure, columns=3)
    find_fonts(figure)
    plt.close(figure)  # or a notebook would show it twice
    return figure


def _score_curves(ax: Axes, accuracy: pd.DataFrame, metric: str, x: str) -> None:
    curves = accuracy.groupby([name for name in ("model", "table") if name in accuracy], sort=False)
    for (names, rows), marker in zip(curves, cycle("osD^v")):
        label = " " + printable(", ".join(map(str, names)))  # a legend skips one that starts with _
        look: dict[str, Any] = {"marker": marker, "ms": 4, "label": label, "zorder": 3}
        interval_curve(ax, rows, metric, x=x, band=metric != "auroc", **look)
    if "remark" in accuracy:
        remarked = accuracy[accuracy["remark"] != ""]
        kinds = remarked.groupby(remarked["remark"].str.split(":").str[0].str.lower())
        for (words, rows), marker in zip(kinds, cycle("sD^o")):
            ring: dict[str, Any] = {"ms": 10, "mfc": "none", "color": "black", "zorder": 4}
            ax.plot(rows[x], rows[metric], marker, label=words, **ring)
    at_home = f"in_domain_{metric}" if metric in ("balanced_accuracy", "auroc") else "in_domain"
    for (model, rows), marker in zip(accuracy.groupby("model", sort=False), cycle("osD^v")):
        if at_home in rows:
            look = {"color": GREY, "marker": marker, "ms": 4, "mfc": "white", "ls": "--"}
            rows = rows.drop_duplicates("layer")
            ax.plot(rows[x], rows[at_home], label=f" {model}, in domain", **look)


def selectivity(tasks: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each frame of `Study.selectivity`."""
    figure, axes = panels(tasks, height=2.7, sharey=True)
    for ax, rows in zip(axes, tasks.values(), strict=True):
        interval_curve(ax, rows, "accuracy", band=False, color=BLUE, label="real labels")
        look = {"color": GREY, "marker": "x", "linestyle": "--", "label": "control task"}
        interval_curve(ax, rows, "control", band=False, **look)
        interval_curve(ax, rows, "selectivity", color=GREEN, marker="s", label="selectivity")
    axes[0].set(ylabel="test accuracy, or its gap")
    legend(figure)
    return figure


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
    """Replace the panels' legends by one above the figure, in as many `columns` as fit."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
        if (panel_legend := ax.get_legend()) is not None:
            panel_legend.remove()
    for count in range(columns, 0, -1) if entries else ():
        drawn = figure.legend(entries.values(), entries, loc="outside upper center", ncols=count)
        with warnings.catch_warnings(action="ignore"):  # of letters that `find_fonts` will supply
            if count == 1 or drawn.get_window_extent().width <= figure.bbox.width:
                return
        drawn.remove()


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
    """Bars for the rows of `top_types`: a panel per layer and, if several, per task."""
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
    cells: pd.DataFrame,
    value: str,
    *,
    bold: bool = False,
    numbers: bool = False,
    **options: Any,
) -> Any:
    """A heat map of one sentence's `value` by token and layer, with layer 1 at the bottom.

    Args:
        bold: Stress the labels of the target tokens.
        numbers: Write the values of 10 or more in their cells.
    """
    grid = cells.pivot_table(value, "layer", "position", dropna=False).to_numpy()
    places = cells.drop_duplicates("position").sort_values("position")
    tokens = places["token"]
    extent = (-0.5, len(tokens) - 0.5, 0.5, len(grid) + 0.5)
    style: dict[str, Any] = {"cmap": HEAT, "vmin": 0} | options
    image = ax.imshow(grid, origin="lower", extent=extent, aspect="auto", **style)
    ax.set_xticks(range(len(tokens)), token_labels(tokens), rotation=90)
    for label, stressed in zip(
        ax.get_xticklabels(), places["target"] if bold else (), strict=False
    ):
        label.set_fontweight("bold" if stressed else "normal")
    for row, column in np.argwhere(grid >= 10) if numbers else ():
        size = grid[row, column]
        colour = "black" if size > 0.6 * image.get_clim()[1] else "white"
        ax.text(column, row + 1, f"{size:.0f}", ha="center", va="center", size=7, color=colour)
    ax.yaxis.set_major_locator(_whole_numbers())
    ax.set(xlabel="token", ylabel="layer")
    return image


def word_map(ax: Axes, values: pd.Series, places: pd.DataFrame, **options: Any) -> Any:
    """A heat map of values by `place` and `layer`, for the frame of `PairStudy.places`."""
    grid = values.unstack("place").reindex(columns=places["place"])
    extent = (-0.5, len(places) - 0.5, -0.5, len(grid) - 0.5)
    style: dict[str, Any] = {"cmap": HEAT, "vmin": 0} | options
    image = ax.imshow(grid, origin="lower", extent=extent, aspect="auto", **style)
    arrows = np.where(places["place"] == "prediction", " →", "")
    ax.set_xticks(range(len(places)), token_labels(places["word"].str[:20] + arrows), rotation=90)
    for label, place in zip(ax.get_xticklabels(), places["place"], strict=True):
        label.set_fontweight("bold" if place == "changed" else "normal")
    ax.yaxis.set_major_locator(_whole_numbers())
    ax.set(ylabel="layer")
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
    return MaxNLocator("auto", integer=True, steps=[1, 2, 4, 5, 10], min_n_ticks=1)
