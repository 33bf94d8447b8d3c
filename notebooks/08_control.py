# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does saliency depend on how much the probe has learnt?
#
# Saliency is measured through a trained probe. It might show what the probe has picked up from many
# examples, and not what the model has to offer: the worry that Hewitt and Liang (2019) raised about
# accuracy. Section 7 of Mohebbi et al. (2021) has a control for this: train again on a tenth of the
# data. If the property lies in plain view, the weaker probe should lean on the same tokens.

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

# %%
import pandas as pd

from lib import plots
from probebook import Chapter, reduce
from probebook.claims import mohebbi
from probebook.markup import listing

chapter = Chapter("control", globals())
methods = ["pearson", "spearman"]

# %% [markdown]
# Each run takes a different tenth of the training split, and keeps the validation split. It also
# gets a seed that no full probe has. Two probes that start from the same weights would agree in
# part for that reason alone.


# %%
def studies():
    return chapter.studies("SentLen", "ObjNum", "Tense", "BShift", "CoordInv", word_counts=True)


def on_tenths(study):
    runs = range(chapter.settings.seeds)
    return [study.replace(study.table.tenth(run), seeds=[len(runs) + run]) for run in runs]


# %% [markdown]
# ## What a tenth of the data costs
#
# The paper's tenth is still 10,000 sentences. Ours is usually far less, which makes the control
# harsher. So we first look at how much the weak probes learn.


# %% tags=["measure"]
@chapter.measure
def tasks():
    return [chapter.describe(study) for study in studies().values()]


@chapter.measure
def accuracy():
    full = list(studies().values())
    tenths = [tenth for study in full for tenth in on_tenths(study)]
    return [study.accuracy(by_seed=True) for study in full + tenths]


# %%
facts = tasks.set_index("task")

# %% tags=["hide-input"]
figure, axes = plots.panels(facts.index, columns=3, height=2, sharex=True, sharey=True)
for ax, (name, task) in zip(axes, facts.iterrows(), strict=True):
    rows = accuracy[accuracy["task"] == name]
    plots.curve(ax, rows.query("variant != 'tenth'"), "accuracy", label="all training data")
    plots.curve(ax, rows.query("variant == 'tenth'"), "accuracy", label="a tenth", marker="s")
    ax.axhline(task.majority, color=plots.GREY, linestyle=":", label="commonest label")
    ax.set_title(f"{name} ({task.train} and {task.train // 10})")
plots.legend(figure)
plots.axis_labels(figure, "layer", "test accuracy")
caption = "Accuracy by layer. Titles give the two training sizes, and bands span the runs."
chapter.figure(figure, "accuracy", accuracy, caption)

# %% [markdown]
# ## Agreement
#
# For a test sentence $x$, the two probes give two vectors of signed [saliency](02_probes.ipynb),
# with an entry for each pooled token. We correlate them, and average over the $N$ test sentences:
#
# $$r^\ell = \frac{1}{N} \sum_x \operatorname{corr}\big(s_\text{full}^\ell(x),\
# s_\text{tenth}^\ell(x)\big)$$ (control-correlation)
#
# The table gives the mean and the maximum of $r^\ell$ over the layers, each averaged over the runs.
# A correlation ignores scale. In this toy, a probe that is half as sure agrees perfectly, and one
# that leans on another token does not.

# %%
toy = pd.DataFrame({"full": [4, 0, 2], "half as sure": [2, 0, 1], "elsewhere": [0, 4, 2]})
toy.T.assign(r=toy.corr()["full"])


# %% tags=["measure"]
@chapter.measure
def r():
    by_method = {method: {} for method in methods}
    for name, study in studies().items():
        full, weak = study.saliency(), [tenth.saliency() for tenth in on_tenths(study)]
        for method in methods:
            by_method[method][name] = reduce.agreement(full, weak, method)
    return by_method


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
r = reduce.by_target_word(r, target_words)


# %%
frames = {(name, method): r[method][name] for name in facts.index for method in methods}
by_sentence = pd.concat(frames, names=["task", "correlation"])
mean_r = by_sentence.groupby(["task", "correlation", "seed", "layer"], sort=False)["r"].mean()
ours = mean_r.unstack().agg(["mean", "max"], axis=1).groupby(["task", "correlation"]).mean()

# %% tags=["hide-input"]
ours_tidy = ours.rename_axis(columns="over_layers").stack().rename("ours").reset_index()
published = chapter.published("mohebbi2021_table1").rename(columns={"value": "paper"})
both = ours_tidy.merge(published[["task", "correlation", "over_layers", "paper"]])
shown = both.pivot_table(["ours", "paper"], "task", ["correlation", "over_layers"])
order = [(s, m, o) for m in methods for o in ("mean", "max") for s in ("ours", "paper")]
shown = shown.reindex(index=facts.index, columns=order).reorder_levels([1, 2, 0], axis=1)
shown = shown.rename(columns=str.capitalize, level=0).rename_axis(index=None, columns=[None] * 3)
caption = (
    "Agreement. Ours is over all test sentences; the paper's Table 1 rests on one (see below)."
)
chapter.table(shown, "table_1", both, caption)

# %%
by_layer = mean_r.rename("value").reset_index()
figure, (ax,) = plots.panels([""], height=2.8)
pearson = by_layer.query("correlation == 'pearson'")
plots.curve(ax, pearson, "value", hue="task", style="task", markers=True, dashes=False)
ax.set(ylabel="mean Pearson's r")
plots.legend(figure, columns=5)
chapter.figure(figure, "agreement", by_layer, "Agreement by layer. Bands span the runs.")

# %% tags=["hide-input"]
means = ours.xs("pearson", level="correlation")["mean"].sort_values(ascending=False)
chapter.answer(
    "Averaged over sentences and layers, the saliency of a probe trained on a tenth of the data",
    "correlates with that of the full probe at",
    f"{listing(f'{value:z.2f} for {name}' for name, value in means.items())}.",
)


# %% tags=["hide-input", "finding"]
@chapter.finding
def saliency_is_steady_where_the_probe_works():
    """Saliency is steady where a probe has learnt its task, and not otherwise.

    In four tasks, a probe with a tenth of the data leans on much the same tokens as the full one.
    In clause order it does not, and there it barely beats guessing. Word order shows both sides:
    agreement is poor in the first two layers, and jumps as soon as the task can be learnt. So check
    a probe's accuracy before you read its saliency.
    """
    assert means.drop("CoordInv").min() > 0.6 and means["CoordInv"] < 0.4
    swap = pearson.query("task == 'BShift'").groupby("layer")["value"].mean()
    assert swap.loc[:2].max() < 0.35 and swap.loc[3:].min() > 0.5
    weak = accuracy.query("task == 'CoordInv' and variant == 'tenth'")
    assert weak.groupby("layer")["accuracy"].mean().max() < 0.63


# %% [markdown]
# <!-- nulls: M18 -->
#
# **What the paper found.** Mean Pearson correlations of 0.60 to 0.84, from which the authors
# conclude that the classifier plays no major part. Their table is described as an average over
# sentences. The released code, however, overwrites its result for each sentence, and its saved
# output matches the table. The published values thus describe the last test sentence of each task,
# and are no target for ours.
#
# Agreement between two probes is also weaker evidence than it seems. Both multiply their gradients
# by the same token vectors, so a token with an unusual vector stands out for both.

# %% tags=["hide-input", "claims"]
chapter.claims.judge("M18", mohebbi.m18_a_tenth_agrees, r["pearson"])

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** The paper's table describes one sentence. How much would ours vary if it did too? Take
# Pearson's $r$, averaged over the layers, for each sentence alone.

# %% tags=["solution"]
# Nine sentences in ten lie between the outer rows, so one alone could give any of these.
alone = {name: rows.groupby("row")["r"].mean() for name, rows in r["pearson"].items()}
pd.DataFrame({name: means.quantile([0.05, 0.5, 0.95]) for name, means in alone.items()}).round(2)

# %% [markdown] tags=["exercise"]
# **2.** Do the two probes agree more at the layers where the weak one is more accurate?

# %% tags=["solution"]
# A positive r says that saliency is steadier where the probe has learnt more.
weak = accuracy.query("variant == 'tenth'").pivot_table("accuracy", "layer", "task")
agreed = pearson.pivot_table("value", "layer", "task")
agreed.corrwith(weak).to_frame("r over the layers").round(2)
