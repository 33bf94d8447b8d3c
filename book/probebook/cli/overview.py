"""The front page's figure: accuracy by layer beside the published curves, and the verdicts."""

from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from lib import plots
from probebook.claims.rules import MOHEBBI_TASKS, VERDICTS
from probebook.cli.scorecard import tally
from probebook.paths import PROJECT

_COLOURS = [plots.YELLOW, plots.BLUE, plots.GREEN, plots.SKY, plots.PINK]
_OUTCOMES = {
    "met": ("holds, or same pattern", plots.BLUE),
    "open": ("inconclusive", "#cccccc"),
    "missed": ("does not hold, or different", plots.ORANGE),
}


def draw_overview(accuracy: pd.DataFrame, claims: pd.DataFrame, target: Path) -> str:
    """Write a PNG from the accuracies of the chapter `probes`, and return its caption."""
    matplotlib.use("agg")
    plots.use_style()
    counts = tally(claims)
    titles = ["Where five properties can be read", "The papers' claims"][: 1 + (not counts.empty)]
    figure, axes = plots.panels(titles, height=2.3, width_ratios=[3, 2][: len(titles)])
    _curves(axes[0], accuracy.query("pooling == 'mean' and layer > 0"))
    caption = "Overview. Probe accuracy by layer, with the published curves dashed"
    if not counts.empty:
        _verdicts(axes[1], counts, len(claims) - counts.to_numpy().sum())
        caption += ", and the verdicts"
    target.write_bytes(plots.image(figure, "png"))
    plt.close(figure)
    return f"{caption}."


def _curves(ax: Axes, accuracy: pd.DataFrame) -> None:
    published = pd.read_csv(PROJECT / "book" / "published" / "mohebbi2021_tableA1.csv")
    names = ["length", "word order", "tense", "object number", "clause order"]
    for task, name, colour, marker in zip(MOHEBBI_TASKS, names, _COLOURS, "osD^v", strict=True):
        ours = accuracy[accuracy["task"] == task].groupby("layer")["accuracy"].mean()
        if len(ours):
            ax.plot(ours, color=colour, marker=marker, ms=3.5, label=name)
            theirs = published[published["task"] == task]
            plots.published(ax, theirs, "accuracy", color=colour, label=None, marker=None)
    ax.set(xlabel="layer", ylabel="test accuracy")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.2)


def _verdicts(ax: Axes, counts: pd.DataFrame, untested: int) -> None:
    by_outcome = counts.T.groupby(counts.columns.map(VERDICTS)).sum().T
    left = pd.Series(0, counts.index)
    for outcome, (label, colour) in _OUTCOMES.items():
        if outcome in by_outcome:
            own = by_outcome[outcome]
            bars = ax.barh(counts.index, own, 0.7, left, color=colour, label=label)
            text = "black" if outcome == "open" else "white"
            ax.bar_label(bars, [str(n or "") for n in own], label_type="center", color=text)
            left += own
    if untested:
        bar = ax.barh("not tested", untested, 0.7, color="white", edgecolor=plots.GREY)
        ax.bar_label(bar, label_type="center")
    ax.set(xticks=[], ylim=(max(len(counts) + bool(untested), 2) - 0.5, -0.5))
    ax.spines["bottom"].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(0, 0), handlelength=1)
