"""Two models on the same sentences and seeds: their layer curves, and the paired difference."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lib import plots
from lib.corpora.tasks import Task
from lib.stats.scores import Scorer
from probebook.markup import code, layer_list

if TYPE_CHECKING:
    from probebook.chapter import Chapter


def paired_curves(
    scorer: Scorer, ours: np.ndarray, theirs: np.ndarray, *, first: int = 0
) -> pd.DataFrame:
    """A row per layer of the main model, beside the other's layer at the nearest relative depth.

    Args:
        ours, theirs: (seeds, rows, layers) for `scorer`, with layers numbered from `first`.

    Returns:
        `layer`, `compared_layer`, the scores `main` and `compared`, and the second minus the first
        as `value`, `low` and `high`.
    """
    layers = np.arange(ours.shape[2]) + first
    ratio = (theirs.shape[2] - 1 + first) / layers[-1]
    matched = np.floor(layers * ratio + 0.5).astype(int).clip(min=first)
    theirs = theirs[..., matched - first]
    scores = {"main": scorer.scores(ours), "compared": scorer.scores(theirs)}
    curves = pd.DataFrame({"layer": layers, "compared_layer": matched} | scores)
    return curves.join(scorer.intervals(theirs, minus=ours))


def accuracy_jobs(chapter: "Chapter", tasks: Iterable[Task], *, one_token: bool = False) -> Any:
    """The jobs whose results `show_accuracy` takes; None without a model to compare.

    Args:
        one_token: Pool by each model's summary token, not by the mean.
    """
    if chapter.rival is None:
        return None
    ours, theirs = (
        m.summary_pooling if one_token else "mean" for m in (chapter.model, chapter.rival)
    )
    return {
        task.name: {
            "ours": chapter.jobs.right(task, ours),
            "theirs": chapter.rival_jobs.right(task, theirs),
            "accuracy": chapter.rival_jobs.accuracy(task, theirs),
        }
        for task in tasks
    }


def show_accuracy(chapter: "Chapter", results: dict[str, dict[str, Any]] | None) -> None:
    if results and chapter.rival:
        rows = pd.concat(result["accuracy"] for result in results.values())
        rows["variant"] = ("comparison " + rows["variant"]).str.removesuffix(" main")
        chapter.save("accuracy_compared", rows.assign(model=chapter.rival.label))
        show_means(
            chapter, {n: (r["ours"], r["theirs"]) for n, r in results.items()}, "test accuracy"
        )


def show_means(
    chapter: "Chapter",
    values: dict[str, tuple[np.ndarray, np.ndarray]],
    quantity: str,
    *,
    first: int = 0,
) -> None:
    """Compare, task by task, the means of both models' (seeds, sentences, layers) values."""
    curves = {
        task: paired_curves(Scorer("mean", np.zeros(ours.shape[1])), ours, theirs, first=first)
        for task, (ours, theirs) in values.items()
    }
    show(chapter, curves, quantity)


def show(chapter: "Chapter", curves: dict[str, pd.DataFrame], quantity: str) -> None:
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
