"""Two models on the same sentences and seeds: their layer curves, and the paired difference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lib import plots
from lib.stats.scores import Scorer, paired_curves
from probebook.chapter import Chapter
from probebook.markup import code, layer_list


def measure(chapter: Chapter, studies: Mapping[str, Any], *, one_token: bool = False) -> Any:
    """What `show_accuracy` takes; None without a model to compare.

    Args:
        one_token: The studies pool by the model's summary token, so the other must use its own.
    """
    if chapter.rival is None:
        return None
    pooling = chapter.rival.summary_pooling if one_token else "mean"
    rivals = {name: chapter.compared(own).but(pooling=pooling) for name, own in studies.items()}
    return {
        "accuracy": [rival.runs() for rival in rivals.values()],
        "curves": {name: studies[name].difference(rival) for name, rival in rivals.items()},
    }


def show_accuracy(chapter: Chapter, results: Any, quantity: str = "test accuracy") -> None:
    if results:
        variant = ("comparison " + results["accuracy"]["variant"]).str.removesuffix(" main")
        chapter.save("accuracy_compared", results["accuracy"].assign(variant=variant))
        show(chapter, results["curves"], quantity)


def paired_weights(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """`paired_curves` of two models' `Study.gridloc_layers`."""
    sides = [own.pivot_table("weight", "row", "layer").to_numpy()[None] for own in (ours, theirs)]
    return paired_curves(Scorer("mean", np.zeros(sides[0].shape[1])), *sides, first=1)


def show(chapter: Chapter, curves: dict[str, pd.DataFrame], quantity: str) -> None:
    """Draw each task's `paired_curves`, and say where the models differ."""
    assert chapter.rival is not None
    main, rival = chapter.model, chapter.rival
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
    chapter.figure(figure, "comparison", tidy.assign(compared_model=rival.label), caption)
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
