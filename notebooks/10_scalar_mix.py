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
data = "builtin"  # builtin, senteval, fiction or a path
encoding = None  # of the files of data, if not UTF-8; None guesses it
profile = "quick"  # smoke, quick, reference or paper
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
import numpy as np
import pandas as pd
from scipy import special, stats

from lib import plots
from lib.errors import Unavailable
from lib.stats import bootstrap, levels
from probebook import Chapter
from probebook.claims import beside, peak, require
from probebook.markup import listing, number
from probebook.notices import analogue_note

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
# \qquad K(q) = \sum_{\ell} q_\ell \log (n\, q_\ell)$$ (mix-summaries)
#
# In $K$, $q$ is $s$ or $\Delta$ scaled to sum to 1 over its $n$ entries. A high $K$ means that a
# few layers do the work. Our sources do not settle the base of the logarithm or the treatment of a
# negative $\Delta$; we use natural logarithms and clip at zero.
#
# Niu et al. add a fourth number, which uses only the order of the layers. It is Kendall's $\tau$
# between the layer and the rank of its $\Delta$, with rank 1 for the largest. A task whose gains
# come early scores high.
#
# ## The published correlations
#
# Tenney's eight tasks are about spans of words, on the 24 layers of BERT-large. Their values reach
# us indirectly. Centre of gravity and expected layer are **second-hand**, from a public
# replication. The $K$ values are **model-recalled**, with no source at hand; their one check is
# that they give the correlation that Niu et al. print. The last column is Niu's Table 2, which
# rests on ranks read from unlabelled bars and so cannot be recomputed.

# %%
tenney = chapter.published("tenney2019").pivot_table("value", "task", "metric", sort=False)
table_2 = chapter.published("niu2022_table2").set_index("task")
measures = tenney.join(table_2["kendall_tau"])
measures.columns = ["centre of gravity", "expected layer", "K of Δ", "τ of ranks"]

tests = {name: stats.pearsonr(table_2["pipeline_order"], measures[name]) for name in measures}
correlations = pd.DataFrame(tests, index=["r", "p"]).T.rename_axis("measure")

# %% tags=["hide-input"]
caption = "Table 2, published. Beside it are Tenney's measures; tasks are in pipeline order."
tidy = measures.assign(model="published")
chapter.table(measures.rename_axis(None), "published_measures", tidy, caption, digits=3)
printed = chapter.published("niu2022_text_statistics").set_index("id")["value"]
ids = ["r_centre_of_gravity", "r_expected_layer", "r_kl", "r_table2"]
correlations["printed r"] = printed[ids].to_numpy()
caption = "Pipeline order. Pearson's r of each measure with the order of the eight tasks."
tidy = correlations.assign(model="published")
chapter.table(correlations.rename_axis(None), "published_correlations", tidy, caption, digits=3)

# %% tags=["hide-input"]
gaps = (correlations["r"] - correlations["printed r"]).abs()
chapter.say(
    f"The recomputed values lie within {gaps.max():.3f} of the printed ones; the largest gap is",
    f"for the {gaps.idxmax()}. The paper prints a fifth correlation, r =",
    f"{printed['r_difficulty_dispersion']}, between difficulty and dispersion. It does not name",
    "the inputs, so we cannot check it.",
)


def arithmetic_agrees(gaps):
    return [require("largest gap", float(gaps.max()), "<=", 0.01, digits=3)]


remark = "This checks the arithmetic alone, on second-hand and model-recalled inputs."
chapter.claims.judge("N3", arithmetic_agrees, gaps, remark=remark)

# %% [markdown]
# **What the paper found.** The expected layer does follow the pipeline, but so does $K$, almost as
# closely. The later tasks may simply be spread more evenly over the layers, which pulls an average
# towards the middle without their being *at* any depth. The authors also note that the gains of
# every task peak in the first four layers, and that adding a layer often makes a probe worse.
#
# ## The same measures on our tasks
#
# This is an analogue, not a replication: our tasks label whole sentences. We mix the mean-pooled
# vectors and feed the [usual probe](02_probes.ipynb), without weight decay. The score is accuracy,
# which equals micro-averaged F1 when each sentence has one label. Adam moves a mixing logit by
# about its learning rate at each update, so all but the `paper` profile give those logits a larger
# rate. Every mix could have copied layer 0, so a negative total gain says that training fell short,
# or is noise. WC is most at risk: with its many classes the probe learns slowly, and the mix can
# settle on a poor layer first. Having seen that happen in the reference edition, we also run WC
# with the logits at the probe's own rate. No verdict uses that second run.

# %% tags=["measure"]
slow_rate = 1e-3


@chapter.measure
def results():
    studies = chapter.studies(*levels.LEVELS)
    repeated = "WC" in studies and chapter.settings.mix_learning_rate != slow_rate
    return {
        "tasks": [study.describe() for study in studies.values()],
        "mixes": {name: study.scalar_mix() for name, study in studies.items()},
        "correct": {name: study.scalar_mix(by_row=True) for name, study in studies.items()},
        "slower": studies["WC"].but(mix_learning_rate=slow_rate).scalar_mix() if repeated else None,
    }


# %%
found = list(results["mixes"])
mixes = pd.concat(results["mixes"], names=["task"]).reset_index("task").reset_index(drop=True)
mixes["differential"] = mixes.groupby(["task", "seed"])["score"].diff()

# %% tags=["hide-input"]
means = mixes.groupby(["task", "layer"], sort=False)[["weight", "differential"]].mean()
figure, axes = plots.panels(map(levels.titled, found), columns=2, height=1.35, sharex=True)
for ax, name in zip(axes, found, strict=True):
    rows = 100 * means.loc[name]
    ax.bar(rows.index - 0.2, rows["weight"], 0.4, label="mixing weight, %")
    outlined = {
        "facecolor": "none",
        "edgecolor": plots.ORANGE,
        "label": "differential score, points",
    }
    ax.bar(rows.index + 0.2, rows["differential"], 0.4, **outlined)
    ax.axhline(0, color=plots.GREY, linewidth=0.6)
    ax.set_yscale("symlog", linthresh=2, linscale=0.5)
    ax.set_yticks([-10, 0, 10, 100], ["−10", "0", "10", "100"])
    ax.minorticks_off()
    ax.set_ylim(min(-12, 1.2 * rows["differential"].min()), 110)
plots.legend(figure)
plots.axis_labels(figure, "layer", "per cent or points")
caption = (
    f"Figure 2, this run. Means over {chapter.settings.seeds} seeds, with the mixing logits"
    f" learning at {chapter.settings.mix_learning_rate:g}. The scale is logarithmic beyond ±2."
    f" {analogue_note(results['tasks'])}"
)
chapter.figure(figure, "mixes", mixes, caption)


# %%
def divergence(values):
    shares = np.clip(values, 0, None)
    return special.rel_entr(shares / shares.sum(), 1 / len(shares)).sum(skipna=False)


def summarise(rows):
    gains = rows["differential"].iloc[1:]
    rounded = gains.round(6)  # equal gains must tie
    ranks = rounded.rank(ascending=False)
    return {
        "centre of gravity": rows["weight"] @ rows.index,
        "expected layer": gains @ gains.index / gains.sum() if gains.sum() > 1e-6 else np.nan,
        "K of s": divergence(rows["weight"]),
        "K of Δ": divergence(rounded),
        "τ of ranks": stats.kendalltau(gains.index, ranks).statistic,
        "peak of Δ": rounded.idxmax() if rounded.max() > 0 else np.nan,
        "total Δ": gains.sum(),
    }


ours = pd.DataFrame([summarise(means.loc[name]) for name in found], pd.Index(found, name="task"))

# %% tags=["hide-input"]
caption = (
    "Table 2, this run. From the means over seeds. The expected layer divides by the total gain, so"
    " it is wild where that is small, and undefined where there is none."
)
chapter.table(ours.rename_axis(None), "measures", ours, caption)

# %% [markdown]
# Our tasks have three levels in place of Tenney's eight stages, so we test each measure against the
# levels as in the [previous chapter](09_best_layers.ipynb). In Tenney's results, $K$ and the rank
# statistic *fall* along the pipeline, so we turn their signs.

# %%
deeper_is_more = ours[["centre of gravity", "expected layer"]].join(
    -ours[["K of Δ", "τ of ranks"]].add_prefix("minus ")
)
order = {name: levels.level_test(values.dropna()) for name, values in deeper_is_more.items()}
order = pd.DataFrame(order.values(), pd.Index(order, name="measure"))

# %% tags=["hide-input"]
caption = "Level order, this run. Kendall's tau with the level, over the tasks that have a value."
chapter.table(order.rename_axis(None), "level_order", order, caption, digits=3)

# %% tags=["hide-input"]
doubt = ""
if results["slower"] is not None:
    slower = results["slower"].groupby("layer")[["weight", "score"]].mean()
    slower = summarise(slower.assign(differential=slower["score"].diff()))
    rates = pd.Index([chapter.settings.mix_learning_rate, slow_rate], name="mix_learning_rate")
    both = pd.DataFrame([ours.loc["WC"].to_dict(), slower], rates)[["centre of gravity", "total Δ"]]
    centres = [ours["centre of gravity"].mask(ours.index == "WC", c) for c in both.iloc[:, 0]]
    both["τ with the level"] = [levels.level_test(own)["tau"] for own in centres]
    caption = "WC at two rates. τ is that of all the centres of gravity, with only WC's replaced."
    chapter.table(both.set_axis([f"{rate:g}" for rate in rates]), "rates", both, caption)
    before, after = (row for _, row in both.map(number).iterrows())
    doubt = (
        f"If WC's mix learns at the rate {slow_rate:g}, its centre of gravity moves from"
        f" {before.iloc[0]} to {after.iloc[0]}, and the first τ becomes {after.iloc[2]}."
    )

# %% tags=["hide-input"]
single = mixes["differential"].dropna()
centre, expected = (
    f"τ = {number(row['tau'])} (p = {number(row['p'])}, over {row['count']:.0f} tasks)"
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
    f"{(ours['peak of Δ'] <= 4).sum()} of {len(found)} tasks.",
    "In single runs, adding a layer lowers the score",
    f"{(single < -1e-6).mean():.0%} of the time; noise alone would do that up to half of the time.",
)

# %% [markdown]
# ## The claims
#
# Two probes of equal merit seldom score exactly alike, so noise alone makes many a $\Delta$
# negative. We measure that noise by how a task's runs differ from their mean over the seeds, and
# put it through the same rule. We also count the drops of more than twice its standard deviation.


# %%
def in_points(correct, **options):
    """Each Δ, by task, draw and run."""
    runs = {
        name: bootstrap.per_seed(own, "correct", name, **options) for name, own in correct.items()
    }
    return 100 * pd.concat(runs, names=["task"]).diff(axis=1).drop(columns=0).round(9)


deltas, seed_count = in_points(results["correct"]), chapter.settings.seeds
noise = in_points(results["correct"], fixed_seeds=True)  # a seed drawn twice would show no noise
noise -= noise.groupby(["task", "draw"]).transform("mean")
noise *= (seed_count / max(seed_count - 1, 1)) ** 0.5  # the mean has taken up some of it
noise_size = (noise.xs(0, level="draw") ** 2).mean(axis=1).groupby("task").mean() ** 0.5


def gains_peak_early(deltas):
    peaks = peak(deltas.groupby(["task", "draw"]).mean())
    early, earliest = ((peaks <= layer).groupby("draw").mean() for layer in (4, 2))
    return [
        require("share of tasks that peak in layers 1–4", early, ">=", 0.75),
        beside("the same for layers 1–2", earliest, ">=", 0.75),
    ]


def layers_often_hurt(deltas):
    if seed_count < 2 and deltas is noise:
        raise Unavailable("One seed shows no noise.")
    negative = (deltas < -1e-6).mean(axis=1).groupby("draw").mean()
    with_drop = (deltas.min(axis=1) < -0.5).groupby("draw").mean()
    # No interval: a draw adds noise of its own, for which this threshold does not allow.
    clear = deltas.xs(0, level="draw").lt(-2 * noise_size, axis=0, level="task").to_numpy().mean()
    return [
        require("share of negative scores", negative, ">=", 0.15),
        require("share of tasks with one below −0.5", with_drop, ">=", 0.5),
        *[beside("share of drops beyond seed noise", float(clear))] * (seed_count > 1),
    ]


# %% tags=["hide-input"]
remark = "The paper's layers 1 to 4 are of 24. The same depths among twelve are layers 1 and 2."
chapter.claims.judge("N4", gains_peak_early, deltas, remark=remark)
remark = "The rule is ill-posed: it cannot tell a harmful layer from the noise between two runs."
drops = deltas.xs(0, level="draw").lt(-2 * noise_size, axis=0, level="task")
drops = drops.sum(axis=1).groupby("task").sum()
if seed_count > 1 and drops.any():
    remark += f" Of the {drops.sum()} drops beyond noise, {drops.idxmax()} has {drops.max()}."
chapter.claims.judge("N5", layers_often_hurt, deltas, nulls={"seed noise": noise}, remark=remark)
