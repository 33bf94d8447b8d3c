# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do words and spans show a pipeline?
#
# Tenney et al. (2019) probed BERT on eight tasks that label *spans* of words. Tasks that come early
# in a classical pipeline, such as tagging, seemed to be solved in lower layers than later ones,
# such as coreference. Niu et al. (2022) answer that the later tasks are only spread more evenly
# over the layers. They argue from [Tenney's published numbers](10_scalar_mix.ipynb). Here we train
# the probes afresh, on open data, and see whether the same numbers come out.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
data = "builtin"  # builtin, spans, fiction or a path
encoding = None  # of the files of data, if not UTF-8; None guesses it
profile = "quick"  # smoke, quick, reference, edition or paper
tasks = None  # such as "Deps,Relations"; None allows all
device = None  # None takes the best one present
precision = None  # the model's arithmetic: float32, or bfloat16 or float16
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model
train_size = None  # here and below, None takes the profile's value
validation_size = None
test_size = None
target_cap = None
span_train_size = None
span_seeds = None
span_epochs = None
mix_learning_rate = None

# %%
import pandas as pd

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter
from probebook.claims.checks import Unavailable, beside, require
from probebook.corpora.tasks import SPAN_TASKS
from probebook.levels import divergence, expected_layer, gains, shortfall
from probebook.markup import counted, listing, number

chapter = Chapter("spans", globals())

# %% [markdown]
# ## The tasks
#
# A *target* is one span or two, with its labels. With `--data spans` or `public`, three of the
# tasks use the data sets that Tenney used, and five use open ones in place of OntoNotes. A
# treebank, or the built-in grammar, gives only POS and Deps.
#
# | Task | A target, and its label | Data |
# |---|---|---|
# | POS | a word: its Penn tag | UD English EWT |
# | Consts | a constituent: its categories, such as NP | PropBank's EWT trees |
# | Deps | a word and its head: their relation | EWT, **as Tenney** but a later release |
# | Entities | a mention: its type, such as person | GUM |
# | SRL | a predicate and an argument: its role | PropBank's EWT |
# | Coref | two mentions in a sentence: whether they corefer | GUM |
# | SPR | a predicate and an argument: properties such as volition | SPR2, **as Tenney** in part |
# | Relations | two nouns: a relation, such as cause | SemEval-2010 Task 8, **as Tenney** |
#
# ## The edge probe
#
# This is the probe of Tenney, Xia et al. (2019). Probe $P_\ell$ mixes layers 0 to $\ell$ as in
# [chapter 10](10_scalar_mix.ipynb), and projects each token's mix to 256 numbers $u_i$. It then
# pools the tokens of a span $S$ by attention:
#
# $$v_S = \sum_{i \in S} \alpha_i u_i,
# \qquad \alpha = \operatorname{softmax}_{i \in S}(w \cdot u_i)$$ (span-pooling)
#
# A second span has its own projection and its own $w$. The pooled vectors go through one hidden
# layer to a sigmoid for each label. The score is *micro F1*: twice the labels that are right, over
# those predicted plus those that are true. A probe that predicts four labels, three of them right,
# where six are true, scores $2 \times 3/(4 + 6) = 0.6$.
#
# We differ from Tenney in these ways.
#
# - We make far fewer updates, and not equally many for each task: the table has them. So the probes
#   learn at ten times Tenney's rate, and their mixing weights at `mix_learning_rate`, which is a
#   hundred times it in all but the `paper` profile.
# - To save time, the reference edition trains on at most 5,000 sentences a task
#   (`span_train_size`), for at most 16 epochs (`span_epochs`). A task with many targets in a
#   sentence gets fewer. Those are Coref and the first three tasks of the pipeline.
# - The probes of one run share their starting weights, batches and dropout. That takes some of the
#   noise out of the differences between them.
# - We score the test split, where they report validation.
# - A label that they train but do not score, such as `Other` in Relations, is here simply no label.
#
# For each probe we count the labels that are true, predicted and right, from which F1 follows.


# %% tags=["measure"]
def by_unit(counts):
    """Targets of one document, or else of one sentence, are resampled together."""
    totals = counts.groupby(["unit", "seed", "layer"])[["actual", "predicted", "right"]].sum()
    return totals.reset_index().rename(columns={"unit": "row"})


@chapter.measure
def tasks():
    return [chapter.describe(study) for study in chapter.span_studies().values()]


@chapter.measure
def counts():
    studies = chapter.span_studies()
    return {name: by_unit(study.scalar_mix(by_row=True)) for name, study in studies.items()}


@chapter.measure
def updates():
    studies = chapter.span_studies()
    return {name: study.scalar_mix()["updates"].max() for name, study in studies.items()}


# %%
def f1_draws(counts):
    """Micro F1 in points: a row per task, bootstrap draw and run, and a column per layer."""
    scores = {}
    for name, rows in counts.items():
        right, predicted, actual = (
            bootstrap.per_seed(rows, count, name) for count in ("right", "predicted", "actual")
        )
        scores[name] = 200 * right / (predicted + actual)
    return pd.concat(scores, names=["task"])


def over_seeds(runs):
    by_task = runs.groupby("task", sort=False)
    means = {name: bootstrap.over_seeds(rows.droplevel("task"), name) for name, rows in by_task}
    return pd.concat(means, names=["task"])


names, runs = list(counts), f1_draws(counts)
f1 = over_seeds(runs).clip(0, 100)
curves = pd.concat({name: bootstrap.intervals(f1.loc[name]) for name in names}, names=["task"])

published = chapter.published("tenney2019_cumulative_f1").set_index(["model", "task", "layer"])
base, large = (published["f1"][f"bert-{size}-uncased"].unstack() for size in ("base", "large"))
theirs = base.drop("SPR").rename({"SPR2": "SPR"}).loc[names]  # ours is SPR2

# %% tags=["hide-input"]
sizes = tasks.set_index("task")[["train", "validation", "test", "classes"]]
sizes = sizes.rename(columns={"classes": "labels"})
sizes["updates"] = updates
sizes["test units"] = [rows["row"].nunique() for rows in counts.values()]
caption = "Targets in each split. Intervals resample the test units: documents, or else sentences."
chapter.table(sizes.rename_axis(None), "sizes", sizes, caption)

figure, axes = plots.panels(names, height=2.0, sharex=True)
for ax, name in zip(axes, names, strict=True):
    plots.interval_curve(ax, curves.loc[name].reset_index(), ms=3, label="this run")
    plots.published(ax, theirs.loc[name].reset_index(name="f1"), "f1", label="Tenney, BERT-base")
plots.legend(figure)
plots.axis_labels(figure, "highest layer in the mix", "micro F1")
seed_count = chapter.settings.span_seeds
data_used = f"Each task has {sizes['test'].min():,} test targets or more, from the data above."
caption = f"Cumulative scores. Means over {counted(seed_count, 'seed')}, with 95% intervals."
caption += f" {data_used}"
chapter.figure(figure, "cumulative", curves.join(theirs.stack().rename("published")), caption)
if flagged := [name for name in names if shortfall(f1.loc[name])]:
    chapter.say(
        f"In {listing(flagged)}, the full mix falls clearly short of a shallower one that it could",
        "have copied. It has not trained to its best, so trust its summaries less.",
    )


# %% tags=["hide-input", "finding"]
@chapter.finding
def every_span_task_gains_most_at_the_bottom():
    """All eight tasks gain more from the first layer than from any other, as they did for Tenney.

    The top four layers add less than one point to any of them. That does not make those layers
    empty: a cumulative score credits a layer only with what the layers below it lack.

    On the three tasks with Tenney's data sets, the full mix comes within two points of their
    score. Coref is the furthest off, by twenty. It has other data, in which only 6% of the pairs
    corefer, and it gets the fewest updates, so do not read it as the best that BERT can do.
    """
    scores = curves["value"].unstack()
    assert (gains(scores).idxmax(axis=1) == 1).all() and (gains(theirs).idxmax(axis=1) == 1).all()
    assert (scores[12] - scores[8]).max() < 1
    behind = theirs[12] - scores[12]
    assert behind[["Deps", "SPR", "Relations"]].abs().max() < 2
    assert behind.abs().idxmax() == sizes["updates"].idxmin() == "Coref"
    corefer = counts["Coref"].query("seed == 0 and layer == 0")["actual"].sum()
    assert round(behind["Coref"]) == 20 and round(corefer / sizes["test"]["Coref"], 2) == 0.06


# %% [markdown]
# ## Depth, or dispersion?
#
# The *expected layer* is the mean of the layers, weighted by what each adds to the score. $K$ is
# high when a few layers add nearly everything: see [chapter 10](10_scalar_mix.ipynb). Every task
# gains most at the bottom in Tenney's results, so a task whose gains are spread out must have a
# higher expected layer. If the tasks lie on a line in the figure, the two measures say one thing,
# and "later in the pipeline" need not mean "deeper in the model". The table also has the *centre of
# gravity* of the full mix's weights.


# %% tags=["measure"]
@chapter.measure
def mixes():
    studies = chapter.span_studies()
    return {name: study.scalar_mix().drop(columns="updates") for name, study in studies.items()}


# %%
def summarise(scores):
    deltas = gains(scores)
    return pd.DataFrame({"expected layer": expected_layer(deltas), "K of Δ": divergence(deltas)})


summary_draws, ours = summarise(f1), f1.xs(0, level="draw")
summary = pd.concat({"this run": summarise(ours), "Tenney": summarise(theirs)}, axis=1)

# %% tags=["hide-input"]
aside = {
    ("Tenney", "Deps"): (-25, 0),
    ("Tenney", "Consts"): (-12, -12),
    ("this run", "SPR"): (-20, 3),
}
figure, axes = plots.panels(["This run", "Tenney, BERT-base"], height=2.8, sharex=True, sharey=True)
for ax, side, colour in zip(axes, ("this run", "Tenney"), (plots.BLUE, plots.GREY), strict=True):
    points = summary[side].dropna()
    ax.scatter(points["K of Δ"], points["expected layer"], color=colour)
    for name, (layer, spread) in points.iterrows():
        offset = aside.get((side, name), (4, 3))
        ax.annotate(name, (spread, layer), offset, textcoords="offset points", size=8)
    ax.margins(0.2)
plots.axis_labels(figure, "K of Δ, in bits: higher is less spread out", "expected layer")
tidy = summary.stack(0).rename_axis(["task", "source"])
caption = f"Expected layer against dispersion. A point a task. {data_used}"
chapter.figure(figure, "dispersion", tidy, caption)

# %%
weights = pd.concat(mixes, names=["task"]).pivot_table("weight", "task", "layer")
table = pd.DataFrame(
    {
        "F1, layer 0": ours[0],
        "F1, full mix": ours.iloc[:, -1],
        "Tenney's F1": theirs.iloc[:, -1],
        "r of the curves": ours.corrwith(theirs, axis=1) if ours.shape == theirs.shape else None,
        "expected layer": summary["this run", "expected layer"],
        "Tenney's": summary["Tenney", "expected layer"],
        "centre of gravity": weights @ weights.columns.to_numpy(),
    },
    pd.Index(names, name="task"),
).dropna(axis=1, how="all")
caption = "The tasks in numbers. The expected layer is undefined where the full mix gains nothing."
chapter.table(table.rename_axis(None), "measures", table, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def later_tasks_gain_more_evenly():
    """Tenney's order comes out again, roughly, and so does Niu's objection to it.

    Tagging has the lowest expected layer, and the last three tasks of the pipeline have the
    highest. But those three also have three of the four lowest values of $K$, and over the eight
    tasks the two measures correlate at about −0.9. So the later tasks do not wait for their turn.
    They start in the same layer as tagging, and go on gaining for longer. The whole pipeline spans
    about two layers of the twelve, and the order within it is [uncertain](../verdicts.md).
    """
    depth, spread = summary["this run", "expected layer"], summary["this run", "K of Δ"]
    last = set(SPAN_TASKS[-3:])
    assert depth.idxmin() == "POS" and set(depth.nlargest(3).index) == last
    assert last < set(spread.nsmallest(4).index) and round(depth.corr(spread), 1) == -0.9
    assert round(depth.max() - depth.min()) == 2
    assert (gains(ours).idxmax(axis=1) == 1).all()


# %% [markdown]
# ## Does the probe just remember the words?
#
# Hewitt and Liang (2019) give every word type one label at random, and train the same probe on that
# *control task*. Only memory can solve it. *Selectivity* is the real accuracy minus the control's.
# For Deps the label is drawn by the dependent's type. These probes read one layer each, as in [the
# report](15_own_data.ipynb), so that we can see where the word's identity fades. Memory takes
# longer to train than a rule, so a short run flatters selectivity.


# %% tags=["measure"]
@chapter.measure
def selectivity():
    return {
        name: study.replace(seeds=[0]).selectivity()
        for name, study in chapter.span_studies().items()
        if name in ("POS", "Deps")
    }


# %% tags=["hide-input"]
selective = ""
if selectivity:
    tidy = pd.concat(selectivity, names=["task", None]).reset_index("task").reset_index(drop=True)
    caption = "Selectivity. One seed; the band is a 95% interval."
    chapter.figure(plots.selectivity(selectivity), "selectivity", tidy, caption)
    peaks = tidy.loc[tidy.groupby("task", sort=False)["selectivity"].idxmax()]
    places = (f"layer {peak.layer} for {peak.task}" for peak in peaks.itertuples())
    selective = f"Selectivity is highest at {listing(places)}."
else:
    chapter.note("The control task needs POS or Deps.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def equal_scores_hide_unequal_memory():
    """Two layers can score alike and still differ in how much a probe could get by memory.

    At layer 0 the probe learns random labels about as well as real ones. Higher up, the control
    task gets steadily harder. Layers 3 and 12 are within a point of each other on the real tasks,
    yet layer 12 is about twice as selective. The rise comes from the control's fall, so it shows
    that a word's identity is harder to read there, and not that there is more grammar.
    """
    scores = tidy.pivot_table(["accuracy", "control", "selectivity"], "layer", "task")
    assert scores["selectivity"].loc[0].abs().max() < 0.03
    assert scores["control"].diff().max().max() < 0
    assert (scores["accuracy"].loc[12] - scores["accuracy"].loc[3]).abs().max() < 0.01
    assert (scores["selectivity"].loc[12] / scores["selectivity"].loc[3]).between(1.8, 2.2).all()


# %%
order = pd.Series(range(len(SPAN_TASKS)), SPAN_TASKS)


def with_order(summaries):
    """Each draw's correlations of the two measures with the pipeline order."""
    by_task = {name: summaries[name].unstack("task") for name in summaries}
    return [bootstrap.correlate(draws, order[draws.columns]) for draws in by_task.values()]


# %% tags=["hide-input"]
depths = summary["this run", "expected layer"].dropna()
told = listing(f"{layer:.1f} for {name}" for name, layer in depths.items())
by_depth, by_spread = (number(r[0]) for r in with_order(summary_draws))
chapter.answer(
    f"The expected layer is {told}." if len(depths) else "No mix does better than layer 0.",
    f"Pipeline order correlates with it at r = {by_depth}, and with $K$ at {by_spread}."
    if len(depths) == len(SPAN_TASKS)
    else "A test of the pipeline needs a gain on all eight tasks.",
    selective,
)

# %% [markdown] tags=["claims"]
# Each is judged on this run, with Tenney's exact values beside it. Two probes of equal merit seldom
# score exactly alike, so noise alone makes many a $\Delta$ negative. We measure that noise by how a
# task's runs differ from their mean over the seeds, and put it through the same rule.


# %% tags=["hide-input", "claims"]
def as_one_run(scores):
    """Published scores in the shape of `runs`. They have no draws, and so no interval."""
    rows = scores.loc[list(SPAN_TASKS)]
    return rows.set_axis(pd.MultiIndex.from_product([SPAN_TASKS, [0], [0]], names=runs.index.names))


tenneys = {"Tenney, base": gains(as_one_run(base)), "Tenney, large": gains(as_one_run(large))}
noise = gains(runs - runs.groupby(["task", "draw"]).transform("mean"))
noise *= (seed_count / max(seed_count - 1, 1)) ** 0.5  # the mean has taken up some of it


def drawn(given):
    """Our counts are drawn inside a rule, so that it can tell how much more data it would need."""
    return gains(f1_draws(given)) if isinstance(given, dict) else given


def gains_peak_early(given):
    peaks = over_seeds(drawn(given)).idxmax(axis=1)
    early, earliest = ((peaks <= layer).groupby("draw").mean() for layer in (4, 2))
    return [
        require("share of tasks that peak in layers 1–4", early, ">=", 0.75),
        beside("the same for layers 1–2", earliest, ">=", 0.75),
    ]


def layers_often_hurt(given):
    if seed_count < 2 and given is noise:
        raise Unavailable("One seed shows no noise.")
    deltas = drawn(given)
    negative = over_seeds((deltas < -1e-6).mean(axis=1)).groupby("draw").mean().clip(0, 1)
    with_drop = over_seeds(deltas.min(axis=1) < -0.5).groupby("draw").mean().clip(0, 1)
    return [
        require("share of negative scores", negative, ">=", 0.15),
        require("share of tasks with one below −0.5", with_drop, ">=", 0.5),
    ]


def dispersion_follows_the_pipeline(given):
    means = over_seeds(drawn(given))
    both = pd.DataFrame({"depth": expected_layer(means), "K": divergence(means)})
    by_depth, by_spread = with_order(both)
    return [
        require("r with the expected layer", by_depth, ">=", 0.6),
        require("r with K", by_spread, "<=", -0.6),
    ]


# %% tags=["hide-input", "claims"]
remark = "The paper's layers 1 to 4 are of 24. The same depths among twelve are layers 1 and 2."
chapter.claims.judge("N4", gains_peak_early, counts, tenneys, remark=remark)
remark = (
    "The rule is void, and stands outside the tally. Tenney's own scores, which the claim is about,"
    " miss its second half. Nor can it tell a harmful layer from the noise between two runs."
)
nulls = {"seed noise": noise}
chapter.claims.judge("N5", layers_often_hurt, counts, tenneys, nulls=nulls, remark=remark)
remark = (
    "Five of the tasks have other data than Tenney's, and SPR is SPR2 where theirs is SPR1. The"
    " early tasks also tend to get fewer updates, which may add to either correlation."
)
chapter.claims.judge("N19", dispersion_follows_the_pipeline, counts, tenneys, remark=remark)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** What share of each task's whole gain comes from the lowest third of the layers?

# %% tags=["solution"]
# A share above a third says that the gains come early.
third = ours.columns[-1] // 3
((ours[third] - ours[0]) / (ours.iloc[:, -1] - ours[0])).to_frame("share").T.round(2)

# %% [markdown] tags=["exercise"]
# **2.** Tenney's tasks are ordered by a pipeline, but also by difficulty. In the published scores
# of BERT-base, which goes better with the expected layer?

# %% tags=["solution"]
# If the two are alike, these tasks cannot tell a pipeline from mere difficulty.
tasks_of = base.loc[list(SPAN_TASKS)]
explanations = pd.DataFrame({"pipeline order": order, "final error": 100 - tasks_of.iloc[:, -1]})
explanations.corrwith(expected_layer(gains(tasks_of))).to_frame("r with the expected layer").round(
    2
)
