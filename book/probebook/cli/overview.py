"""A run at a glance: accuracy by layer beside the published curves, a panel to a property."""

from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd

from lib import plots
from probebook.claims.rules import MOHEBBI_TASKS
from probebook.paths import PROJECT

_NAMES = ["sentence length", "word order", "tense", "object number", "clause order"]


def draw_overview(accuracy: pd.DataFrame, target: Path) -> str:
    """Write a PNG from the accuracies of the chapter `probes`, and return its caption."""
    matplotlib.use("agg")
    plots.use_style()
    published = pd.read_csv(PROJECT / "book" / "published" / "mohebbi2021_tableA1.csv")
    ours = dict(list(accuracy.query("pooling == 'mean'").groupby("task")))
    names = {task: name for task, name in zip(MOHEBBI_TASKS, _NAMES, strict=True) if task in ours}
    figure, axes = plots.panels(names.values(), columns=5, height=1.9, sharey=True)
    for ax, task in zip(axes, names, strict=True):
        plots.curve(ax, ours[task], "accuracy", marker=None, label="this run")
        plots.published(ax, published[published["task"] == task], "accuracy", marker=None)
    plots.legend(figure)
    plots.axis_labels(figure, "layer", "test accuracy")
    target.write_bytes(plots.image(figure, "png"))
    plt.close(figure)
    return "Overview. How well a probe reads each property from each layer."
