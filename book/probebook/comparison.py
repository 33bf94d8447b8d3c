"""Two models on the same sentences and seeds: their layer curves, and the paired difference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lib import plots
from lib.models.facts import ModelFacts
from lib.stats.scores import Scorer, paired_curves
from probebook.chapter import Chapter
from probebook.markup import code, layer_list


def measure(chapter: Chapter, studies: Mapping[str, Any], *, one_token: bool = False) -> Any:
    """What `show_accuracy` takes, by model to compare.

    Args:
        one_token: The studies pool by the model's summary token, so the other must use its own.
    """
    wanted = {}
    for facts in chapter.rivals:
        pooling = facts.summary_pooling if one_token else "mean"
        rivals = {
            n: chapter.compared(own)[facts.label].but(pooling=pooling) for n, own in studies.items()
        }
        wanted[facts.label] = {
            "accuracy": [rival.runs() for rival in rivals.values()],
            "curves": {name: studies[name].difference(rival) for name, rival in rivals.items()},
        }
    return wanted


def show_accuracy(chapter: Chapter, results: Any, quantity: str = "test accuracy") -> None:
    if results:
        runs = pd.concat(own["accuracy"] for own in results.values())
        variant = ("comparison " + runs["variant"]).str.removesuffix(" main")
        chapter.save("accuracy_compared", runs.assign(variant=variant))
        show(chapter, {label: own["curves"] for label, own in results.items()}, quantity)


def paired_weights(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """`paired_curves` of two models' `Study.gridloc_layers`."""
    sides = [own.pivot_table("weight", "row", "layer").to_numpy()[None] for own in (ours, theirs)]
    return paired_curves(Scorer("mean", np.zeros(sides[0].shape[1])), *sides, first=1)


def show(chapter: Chapter, curves: dict[str, dict[str, pd.DataFrame]], quantity: str) -> None:
    """For each model to compare, draw each task's `paired_curves`, and say where they differ."""
    for at, rival in enumerate(chapter.rivals):
        file = f"comparison_{at + 1}" if at else "comparison"
        _show_one(chapter, rival, curves[rival.label], quantity, file)


def _show_one(
    chapter: Chapter, rival: ModelFacts, curves: dict[str, pd.DataFrame], quantity: str, file: str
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
            for side, model, style in [("main", main, "o-"), ("compared", rival, "s--")]:
                ax.plot(
                    curves[name]["layer"], curves[name][side], style, ms=3, label=f" {model.label}"
                )
        ax.set(xlabel="", ylabel="" if at % columns else "difference" if lower else quantity)
    figure.supxlabel("layer")
    plots.legend(figure)
    depths = " Its layers are matched by relative depth." if rival.depth != main.depth else ""
    caption = (
        f"Two models. Both had the same sentences and seeds. The lower panels show {rival.label} "
        f"minus {main.label}, with 95% bootstrap intervals over the test sentences, which "
        f"leave out the variation between seeds.{depths}"
    )
    tidy = pd.concat(curves, names=["task", None]).reset_index("task").reset_index(drop=True)
    chapter.figure(figure, file, tidy.assign(compared_model=rival.label), caption)
    clauses = [f"for {code(name)}, {clear_layers(own)}" for name, own in curves.items()]
    chapter.say(
        f"The {quantity} of {code(rival.label)} against that of {code(main.label)}:",
        f"{'; '.join(clauses)}. A clear difference is one whose interval leaves out zero, as one",
        "in twenty would by luck.",
    )


def clear_layers(curves: pd.DataFrame) -> str:
    """Where the second model's interval lies above or below the first, in words."""
    sides = {"higher": curves["low"] > 0, "lower": curves["high"] < 0}
    found = [
        f"{side} at {layer_list(curves['layer'][at])}" for side, at in sides.items() if at.any()
    ]
    return f"clearly {', and '.join(found)}" if found else "not clearly different at any layer"
