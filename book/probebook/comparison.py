"""Two models on the same sentences and seeds: their layer curves, and the paired difference."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from lib import plots
from lib.models.facts import ModelFacts
from probebook.markup import clear_layers, code
from probebook.measuring import MeasuringPage


def show(chapter: MeasuringPage, compared: Any, quantity: str, saved: Collection[str]) -> None:
    """For each model to compare, draw each task's `paired_curves`, and say where they differ."""
    unsaved = (parts for label, parts in compared.items() if label not in saved)
    if runs := [parts["accuracy"] for parts in unsaved if "accuracy" in parts]:
        scores = pd.concat(runs)
        variant = ("comparison " + scores["variant"]).str.removesuffix(" main")
        chapter.save("accuracy_compared", scores.assign(variant=variant))
    for at, other in enumerate(chapter.compared_models):
        file = f"comparison_{at + 1}" if at else "comparison"
        _show_one(chapter, other, compared[other.label]["curves"], quantity, file)


def _show_one(
    chapter: MeasuringPage,
    other: ModelFacts,
    curves: dict[str, pd.DataFrame],
    quantity: str,
    file: str,
) -> None:
    main = chapter.model
    names = list(curves)
    columns = min(len(names), 5)
    strips = [names[at : at + columns] for at in range(0, len(names), columns)]
    places = [
        (name, lower)
        for strip in strips
        for lower in (False, True)
        for name in [*strip, *[""] * (columns - len(strip))]
    ]
    titles = ["" if lower else name for name, lower in places]
    figure, axes = plots.panels(titles, columns=columns, height=1.7, sharex=True, sharey="row")
    for at, (ax, (name, lower)) in enumerate(zip(axes, places, strict=True)):
        if not name:
            ax.set_axis_off()
        elif lower:
            plots.interval_curve(ax, curves[name], color=plots.GREEN, ms=3)
            ax.axhline(0, color=plots.GREY, linestyle=":")
        else:
            for side, model, style in [("main", main, "o-"), ("compared", other, "s--")]:
                ax.plot(
                    curves[name]["layer"], curves[name][side], style, ms=3, label=f" {model.label}"
                )
        ax.set(xlabel="", ylabel="" if at % columns else "difference" if lower else quantity)
    figure.supxlabel("layer")
    plots.legend(figure)
    by_depth = other.depth != main.depth and not chapter.settings.only_layers
    depths = " Its layers are matched by relative depth." if by_depth else ""
    caption = (
        f"Two models. Both had the same sentences and seeds. The lower panels show {other.label} "
        f"minus {main.label}, with 95% bootstrap intervals over the test sentences, which "
        f"leave out the variation between seeds.{depths}"
    )
    tidy = pd.concat(curves, names=["task", None]).reset_index("task").reset_index(drop=True)
    chapter.figure(figure, file, tidy.assign(compared_model=other.label), caption)
    clauses = [f"for {code(name)}, {clear_layers(curve)}" for name, curve in curves.items()]
    chapter.say(
        f"The {quantity} of {code(other.label)} against that of {code(main.label)}:",
        f"{'; '.join(clauses)}. A clear difference is one whose interval leaves out zero, as one",
        "in twenty would by luck.",
    )
