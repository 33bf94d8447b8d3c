# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do layer mixes reveal a pipeline?
#
# Tenney et al. (2019) gave the second argument that BERT works like a classical pipeline. Their
# probe reads a learnt mixture of layers, and they summarise each task by where its weight and its
# gains lie. Sections 2.2 and 2.3 of Niu et al. (2022) question what those summaries mean. We
# recompute the published correlations, and then apply the same measures to our tasks.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
data = "builtin"  # builtin, senteval, public, fiction or a path
encoding = None  # of the files of data, if not UTF-8; None guesses it
profile = "quick"  # smoke, quick, reference, edition or paper
tasks = None  # such as "Tense,BShift"; None allows all
device = None  # None takes the best one present
precision = None  # the model's arithmetic: float32, or bfloat16 or float16
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model
train_size = None  # here and below, None takes the profile's value
validation_size = None
test_size = None
target_cap = None
seeds = None
epochs = None
mix_learning_rate = None

# %%
import pandas as pd
from scipy import stats

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter, reduce
from probebook.claims.checks import require
from probebook.corpora.tasks import SPAN_TASKS, TASK_FILES
from probebook.levels import divergence, expected_layer, gains, level_test, rank_tau, shortfall
from probebook.markup import analogue_note, listing, number, p_value

chapter = Chapter("scalar_mix", globals())

# %% [markdown]
# ## The measures
#
# A *scalar mix* gives each layer one weight, shared by all sentences and learnt with the probe:
#
# $$h = \gamma \sum_{\ell=0}^{L} s_\ell\, \bar h^\ell,
# \qquad s = \operatorname{softmax}(a)$$ (scalar-mix)
#
# *Cumulative scoring* trains a probe $P_\ell$ on its own mix of layers 0 to $\ell$. The
# *differential score* $\Delta_\ell$ is the score of $P_\ell$ minus that of $P_{\ell-1}$: what layer
# $\ell$ adds. Three numbers sum these up, the *centre of gravity*, the *expected layer* and the
# divergence from a uniform spread:
#
# $$\sum_\ell \ell\, s_\ell, \qquad \frac{\sum_\ell \ell\, \Delta_\ell}{\sum_\ell \Delta_\ell},
# \qquad K(q) = \sum_{\ell} q_\ell \log_2 (n\, q_\ell)$$ (mix-summaries)
#
# In $K$, $q$ is $s$ or $\Delta$ scaled to sum to 1 over its $n$ entries. A high $K$ means that a
# few layers do the work. As in the authors' code, a negative $\Delta$ counts as zero in $K$, and as
# it is in the expected layer.
#
# Niu et al. add a fourth number, which uses only the order of the layers. It is Kendall's $\tau$
# between the layer and the rank of its $\Delta$, with rank 1 for the largest. A task whose gains
# come early scores high.
#
# Here are two toy tasks that gain eight points each, and that both start at layer 1. The second
# only spreads its gain, and yet its expected layer is higher. That is the whole of the dispute.

# %%
toy = pd.DataFrame([[8, 0, 0, 0], [2, 2, 2, 2]], ["at once", "evenly"], [1, 2, 3, 4])
toy.assign(**{"expected layer": expected_layer(toy), "K": divergence(toy)})

# %% [markdown]
# ## The published correlations
#
# Tenney's eight tasks are about spans of words. The paper draws its scores as unlabelled bars,
# which Niu et al. ranked by eye for their Table 2. The authors' saved notebook has the exact
# scores, for BERT-base as well as BERT-large, so we can recompute every measure.


# %%
def by_task(name, value, model):
    """A row per task, in pipeline order, and a column per layer."""
    rows = chapter.published(name).query("model == @model")
    return rows.pivot_table(value, "task", "layer").loc[list(SPAN_TASKS)]


large, base = (
    gains(by_task("tenney2019_cumulative_f1", "f1", f"bert-{size}-uncased"))
    for size in ("large", "base")
)
weights = by_task("tenney2019_mixing_weights", "weight", "bert-large-uncased")
table_2 = chapter.published("niu2022_table2").set_index("task")
measures = pd.DataFrame(
    {
        ("BERT-large", "centre of gravity"): weights @ weights.columns.to_numpy(),
        ("BERT-large", "expected layer"): expected_layer(large),
        ("BERT-large", "K of Δ"): divergence(large),
        ("BERT-large", "τ as printed"): table_2["kendall_tau"],
        ("BERT-large", "τ recomputed"): rank_tau(large),
        ("BERT-base", "expected layer"): expected_layer(base),
        ("BERT-base", "K of Δ"): divergence(base),
        ("BERT-base", "τ recomputed"): rank_tau(base),
    }
).rename_axis(index="task", columns=["model", "measure"])
tests = [stats.pearsonr(table_2["pipeline_order"], measures[name]) for name in measures]
correlations = pd.DataFrame(tests, measures.columns, ["r", "p"])

# %% tags=["hide-input"]
figure, axes = plots.panels(SPAN_TASKS, height=1.6, sharex=True, sharey=True)
for ax, name in zip(axes, SPAN_TASKS, strict=True):
    shares = 100 * large.loc[name] / large.loc[name].sum()
    ax.bar(weights.columns, 100 * weights.loc[name], color=plots.SKY, label="mixing weight")
    ax.bar(shares.index, shares, 0.6, fill=False, edgecolor=plots.ORANGE, label="share of the gain")
plots.legend(figure)
plots.axis_labels(figure, "layer of BERT-large", "%")
caption = (
    "Tenney's curves. Drawn from the authors' exact scores, for all eight tasks; Figure 2 of Niu et"
    " al. has an excerpt. The weights peak in the middle, and the gains at the bottom."
)
tenneys = pd.concat({"weight": weights.stack(), "gain": large.stack()}, axis=1)
chapter.figure(figure, "tenneys_curves", tenneys, caption)

# %% tags=["hide-input"]
shown = measures.T.set_axis([f"{size}, {name}" for size, name in measures]).rename_axis(
    None, axis=1
)
caption = "Published measures. Table 2 of Niu et al. and Tenney's measures, in pipeline order."
tidy = measures.unstack().rename("value").reset_index()
chapter.table(shown, "published_measures", tidy, caption, digits=3)
printed = chapter.published("niu2022_text_statistics").set_index("id")["value"]
ids = ["r_centre_of_gravity", "r_expected_layer", "r_kl", "r_table2"]
correlations["printed r"] = pd.Series(printed[ids].to_numpy(), correlations.index[:4])
caption = "Pipeline order. Pearson's r of each measure with the order of the eight tasks."
chapter.table(
    correlations.set_axis(shown.index), "published_correlations", correlations, caption, digits=3
)

# %% tags=["hide-input"]
gaps, r = (
    (correlations["r"] - correlations["printed r"]).abs().dropna(),
    correlations["r"].map(number),
)
chapter.say(
    f"The recomputed correlations lie within {gaps.max():.3f} of the printed ones. With the exact",
    f"ranks, that of Table 2 is {r['BERT-large', 'τ recomputed']} on BERT-large. On BERT-base it",
    f"is {r['BERT-base', 'τ recomputed']}, although $K$ has {r['BERT-base', 'K of Δ']} there.",
    "Ranks treat the tiny gains of the upper layers like the large early ones, so τ is a fragile",
    "measure of dispersion. The paper prints a fifth correlation, between difficulty and",
    f"dispersion: r = {printed['r_difficulty_dispersion']}. It does not name the inputs, so we",
    "cannot check it.",
)


# %% tags=["hide-input", "claims"]
def arithmetic_agrees(gaps):
    return [require("largest gap", float(gaps.max()), "<=", 0.01, digits=3)]


remark = "This checks the arithmetic alone, on Tenney's exact scores and on Table 2 as printed."
chapter.claims.judge("N3", arithmetic_agrees, gaps, remark=remark)

# %% [markdown]
# **What the paper found.** The expected layer does follow the pipeline, but so does $K$, almost as
# closely. The later tasks may simply be spread more evenly over the layers, which pulls an average
# towards the middle without their being *at* any depth. The authors also note that the gains of
# every task peak in the first four layers, and that adding a layer often makes a probe worse.
#
# ## The same measures on our tasks
#
# Tenney's own tasks have [a chapter to themselves](19_spans.ipynb), which judges the claims about
# them. Here we ask the same of the ten tasks on whole sentences. We standardise each layer's
# mean-pooled vectors, mix them, and feed the [usual probe](02_probes.ipynb), without weight decay.
# The score is accuracy, which equals micro-averaged F1 when each sentence has one label. Adam moves
# a mixing logit by about its learning rate at each update, so all but the `paper` profile give
# those logits a larger rate.


# %% tags=["measure"]
@chapter.measure
def tasks():
    return [chapter.describe(study) for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def mixes():
    return {name: study.scalar_mix() for name, study in chapter.studies(*TASK_FILES).items()}


# %%
runs = pd.concat(mixes, names=["task"]).reset_index("task").reset_index(drop=True)
runs["differential"] = runs.groupby(["task", "seed"])["score"].diff()
means = 100 * runs.groupby(["task", "layer"], sort=False)[["weight", "differential"]].mean()


# %% tags=["hide-input"]
def bars(column, label, colour):
    figure, axes = plots.panels(list(mixes), columns=5, height=1.5, sharex=True, sharey=True)
    for ax, name in zip(axes, mixes, strict=True):
        ax.bar(means.loc[name].index, means.loc[name, column], color=colour)
        ax.axhline(0, color=plots.GREY, linewidth=0.6)
    plots.axis_labels(figure, "layer", label)
    return figure


caption = (
    f"Where the weight lies. Means over {chapter.settings.seeds} seeds, with the mixing logits"
    f" learning at {chapter.settings.mix_learning_rate:g}. This and the next are like Tenney's"
    f" curves above. {analogue_note(tasks)}"
)
chapter.figure(bars("weight", "mixing weight, %", plots.BLUE), "mixes", runs, caption)
figure = bars("differential", "gain in accuracy, points", plots.ORANGE)
chapter.figure(figure, "mixes", runs, "What each layer adds. The differential scores.")


# %%
def summarise(runs):
    """A row per task, from the means over the seeds."""
    weights, scores = (
        runs.pivot_table(column, "task", "layer", sort=False) for column in ("weight", "score")
    )
    deltas = gains(scores).round(6)
    return pd.DataFrame(
        {
            "centre of gravity": weights @ weights.columns.to_numpy(),
            "expected layer": expected_layer(deltas),
            "K of s": divergence(weights),
            "K of Δ": divergence(deltas),
            "τ of ranks": rank_tau(deltas),
            "peak of Δ": deltas.idxmax(axis=1).where(deltas.max(axis=1) > 0),
            "total Δ": deltas.sum(axis=1),
        }
    )


ours = summarise(runs)

# %% tags=["hide-input"]
caption = (
    "Our measures. From the means over seeds. The expected layer divides by the total gain, so"
    " it is wild where that is small, and undefined where there is none."
)
chapter.table(ours.rename_axis(None), "measures", ours, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def two_summaries_give_two_depths():
    """The two summaries can put one task at quite different depths.

    Word order has its centre of gravity at layer 8, and its expected layer at 3. Both are right.
    The swap first becomes readable in layers 2 and 3, and a probe that may choose prefers a later,
    cleaner copy. So say which question you are asking: where a property *appears*, or where it is
    *best read*.
    """
    swap = ours.loc["BShift"]
    assert round(swap["centre of gravity"]) == 8 and round(swap["expected layer"]) == 3
    assert set(means.loc["BShift", "differential"].nlargest(2).index) == {2, 3}


# %% [markdown]
# Our tasks have three levels in place of Tenney's eight stages, so we test each measure against the
# levels as in the [previous chapter](09_best_layers.ipynb). In Tenney's results, $K$ and the rank
# statistic *fall* along the pipeline, so we turn their signs.

# %%
deeper_is_more = ours[["centre of gravity", "expected layer"]].join(
    -ours[["K of Δ", "τ of ranks"]].add_prefix("minus ")
)
order = {name: level_test(values.dropna()) for name, values in deeper_is_more.items()}
order = pd.DataFrame(order.values(), pd.Index(order, name="measure"))

# %% tags=["hide-input"]
caption = "Level order, this run. Kendall's tau with the level, over the tasks that have a value."
chapter.table(order.rename_axis(None), "level_order", order, caption, digits=3)

# %% [markdown]
# The full mix could have copied any shallower one. If it does clearly worse, it has not trained to
# its best, or has fitted its training sentences too closely. Its weights then deserve less trust,
# so we repeat the first test without such tasks.


# %% tags=["measure"]
@chapter.measure
def correct():
    studies = chapter.studies(*TASK_FILES)
    return {name: study.scalar_mix(by_row=True) for name, study in studies.items()}


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
correct = reduce.by_target_word(correct, target_words)


# %%
lost = {name: shortfall(bootstrap.means(rows, "correct", name)) for name, rows in correct.items()}
flagged = {name: gap for name, gap in lost.items() if gap}
without = level_test(ours["centre of gravity"].drop(list(flagged)))

# %% tags=["hide-input"]
doubt = ""
if flagged:
    behind = listing(f"{name} ({100 * gap:.1f} points)" for name, gap in flagged.items())
    doubt = (
        f"The full mix falls clearly short of a shallower one in {behind}. Without"
        f" {'those' if len(flagged) > 1 else 'it'}, the first τ is {number(without['tau'])}."
    )
chapter.say(doubt or "No full mix falls clearly short of a shallower one.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def mixes_set_only_the_surface_apart():
    """The mixes set only the surface tasks apart.

    Those two put their weight on the lowest layers. The other eight have their centres between
    layers 5 and 9, with syntax and meaning mixed together. Word content's mix ends 7.5 points
    below layer 0 alone, so it has found the right end of the model without reaching its best. And
    the whole gain of Tense is under two points, which leaves its expected layer to noise.
    """
    centres = ours["centre of gravity"]
    deeper = centres.drop(["SentLen", "WC"])
    assert centres[["SentLen", "WC"]].max() < 1 and deeper.between(5, 9).all()
    assert level_test(deeper)["p"] > 0.25
    assert round(100 * ours["total Δ"]["WC"], 1) == -7.5 and 0 < ours["total Δ"]["Tense"] < 0.02


# %% tags=["hide-input"]
single = runs["differential"].dropna()
centre, expected = (
    f"τ = {number(row['tau'])} ({p_value(row['p'])}, over {row['count']:.0f} tasks)"
    for _, row in order[:2].iterrows()
)
gainless = list(ours.index[ours["expected layer"].isna()])
chapter.answer(
    f"The level correlates with the centre of gravity at {centre}, and with the expected layer at",
    f"{expected}.",
    f"The latter leaves out {listing(gainless)}, where the full mix is no better than layer 0."
    if gainless
    else "",
    doubt,
    "The differential score peaks within the first four layers in",
    f"{(ours['peak of Δ'] <= 4).sum()} of {len(tasks)} tasks.",
    "In single runs, adding a layer lowers the score",
    f"{(single < -1e-6).mean():.0%} of the time; noise alone would do that up to half of the time.",
)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** The expected layer counts a loss against its layer. How does it change if you set the
# negative gains to zero?

# %% tags=["solution"]
deltas = gains(runs.pivot_table("score", "task", "layer", sort=False))
both = {"as published": expected_layer(deltas), "no losses": expected_layer(deltas.clip(lower=0))}
# Noise then only ever adds, which pulls every task towards the middle.
pd.DataFrame(both).T.round(1)

# %% [markdown] tags=["exercise"]
# **2.** Leave out each of Tenney's tasks in turn. How low can the correlation of BERT-large's
# expected layer with the pipeline order fall?

# %% tags=["solution"]
# The lowest value shows how much the correlation owes to any one task.
depth, stage = measures["BERT-large", "expected layer"], table_2["pipeline_order"]
pd.DataFrame({task: depth.drop(task).corr(stage) for task in depth.index}, ["r without it"]).round(
    2
)
