# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is there one best layer at all?
#
# The [previous chapter](11_gridloc.ipynb) averaged GridLoc's layer weights into one curve for
# each task. Section 5.2 of Niu et al. (2022) asks what that average hides. If a task's layer is a
# fact about the model, it should not depend on luck. Does the preferred layer stay put when we
# change the sentence, the seed, or the length of training?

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
gridloc_seeds = None
gridloc_epochs = None
gridloc_learning_rate = None
example_task = "BShift"  # the task of Figures 5a and 5b
drift_task = "SOMO"  # the task of Figure 6, and of the check on shared batches

# %%
from itertools import combinations

import numpy as np
import pandas as pd
import seaborn as sns

from lib import plots
from probebook import Chapter, reduce
from probebook.claims import niu
from probebook.corpora.tasks import TASK_FILES
from probebook.markup import number

chapter = Chapter("variance", globals())

# %% [markdown]
# We reuse the runs of the previous chapter, and look closely at the two tasks that `example_task`
# and `drift_task` name. For a check further down, we also train up to five of the latter's seeds
# again, each alone and on batches of its own.


# %% tags=["measure"]
def preferred(name):
    if chapter.available(name):
        return name
    substitute = chapter.available(*TASK_FILES)[0]
    chapter.note(f"This run has no {name}, so {substitute} takes its place below.")
    return substitute


@chapter.measure
def tasks():
    return [chapter.describe(study) for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def example():
    return preferred(example_task)


@chapter.measure
def drifting():
    return preferred(drift_task)


@chapter.measure
def history():
    return [study.gridloc_history() for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def alone():
    study, seeds = chapter.study(preferred(drift_task)), range(chapter.settings.gridloc_seeds)[:5]
    apart = [study.replace(gridloc_seeds=[seed], gridloc_batch_seed=seed + 1) for seed in seeds]
    return [run.gridloc_history().assign(variant="own batches") for run in apart]


# %% [markdown]
# ## From sentence to sentence
#
# Here are the layer weights that one probe gives to the first three test sentences.


# %% tags=["measure"]
@chapter.measure
def first():
    weights = chapter.study(preferred(example_task)).gridloc(by_row=True)
    return weights.query("seed == 0 and row < 3")


# %%
sentences = first.rename(columns={"row": "sentence", "correct": "right"})
figure, axes = plots.panels([f"sentence {n}" for n in (1, 2, 3)], height=1.8, sharey=True)
for ax, (_, rows) in zip(axes, sentences.groupby("sentence"), strict=True):
    ax.bar(rows["layer"], rows["weight"])
    ax.set_xticks(chapter.model.like(1, 4, 8, 12))
plots.axis_labels(figure, "layer", "layer weight")
caption = f"Three sentences. {example}, seed 0, best epoch; the paper's Figure 5a."
chapter.figure(figure, "sentences", sentences, caption, task=example)

# %% [markdown]
# Call the layer with the largest weight a sentence's *top layer*, and let $q_\ell$ be the share of
# test sentences whose top layer is $\ell$. The paper measures their spread by the standard
# deviation
#
# $$\sigma = \sqrt{\sum_\ell q_\ell\, (\ell - \mu)^2},
# \qquad \mu = \sum_\ell q_\ell\, \ell$$ (layer-spread)


# %% tags=["measure"]
@chapter.measure
def top_layers():
    studies = chapter.studies(*TASK_FILES)
    return {name: reduce.top_layers(study.gridloc(by_row=True)) for name, study in studies.items()}


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
top_layers = reduce.by_target_word(top_layers, target_words)


# %%
all_runs = pd.concat([history, alone], ignore_index=True)
counts = all_runs.query("best").pivot_table("top_count", ["variant", "task", "seed"], "layer")
shares = counts.div(counts.sum(axis=1), axis=0)


def spread(q):
    return np.sqrt(np.cov(q.index, aweights=q, bias=True)).item()


sigma = shares.apply(spread, axis=1).rename("sigma")

# %%
shown = shares.loc["main", example].head(4)
titles = [f"seed {seed}, σ = {sigma['main', example, seed]:.2f}" for seed in shown.index]
figure, axes = plots.panels(titles, height=1.8, sharey=True)
for ax, (_, q) in zip(axes, shown.iterrows(), strict=True):
    ax.bar(q.index, q)
    ax.set_xticks(chapter.model.like(1, 4, 8, 12))
plots.axis_labels(figure, "top layer", "share of sentences")
caption = f"Top layers. Of the {example} test sentences, seed by seed; the paper's Figure 5b."
chapter.figure(figure, "top_layers", shares.stack().to_frame("share"), caption, task=example)

# %% [markdown]
# <!-- nulls: N8 -->
#
# ## From seed to seed
#
# Two seeds' histograms $q$ and $q'$ can be compared by their *total variation distance*: the share
# of sentences that must change layer to turn one into the other.
#
# $$\operatorname{TV}(q, q') = \tfrac{1}{2} \sum_\ell |q_\ell - q'_\ell|$$ (total-variation)
#
# In this toy, the two seeds agree on 60 sentences in 100, so 40 must move.


# %%
def between_seeds(rows):
    distances = [abs(a - b).sum() / 2 for a, b in combinations(rows.to_numpy(), 2)]
    return pd.Series(distances, dtype=float).agg(["mean", "max"]).add_suffix(" TV")


# %%
toy = pd.DataFrame([[0.5, 0.5, 0.0], [0.1, 0.5, 0.4]], ["seed 0", "seed 1"], [7, 8, 9])
toy.assign(TV=between_seeds(toy)["mean TV"])

# %% [markdown]
# Now the real histograms.

# %%
facts = tasks.set_index("task")
spreads = sigma["main"].groupby("task").agg(["mean", "min", "max"]).add_suffix(" σ")
spreads = spreads.loc[facts.index]
spreads["paper's σ"] = chapter.published("niu2022_fig5c_sigma").set_index("task")["sigma"]
spreads = spreads.join(shares.loc["main"].groupby("task").apply(between_seeds))

# %% tags=["hide-input"]
caption = (
    "Spread. σ over the seeds, and TV over the pairs of seeds. The paper's values are from its"
    " Figure 5c; which task each belongs to is inferred from the order of its Table 1."
)
chapter.table(spreads.rename_axis(None), "spread", spreads, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_seed_picks_the_layer():
    """Which layer comes top is partly the luck of the seed.

    For word order, one seed would report layer 8 and another layer 12. Only word content gets the
    same answer from all twenty. Yet the luck has limits: no task's answers are more than four
    layers apart. One short run tells you the region, and not the layer. With
    [far more data](22_gridloc_at_size.ipynb), word order's seeds do agree.
    """
    answers = shares.loc["main"].idxmax(axis=1).groupby("task")
    gaps = answers.max() - answers.min()
    assert answers.min()["BShift"] == 8 and answers.max()["BShift"] == 12
    assert list(gaps.index[gaps == 0]) == ["WC"] and gaps.max() == 4


# %% tags=["hide-input", "finding"]
@chapter.finding
def sentences_differ_less_than_in_the_paper():
    """Sentences differ less than the paper reports.

    Our σ is the smaller in eight of the ten tasks. That need not be a disagreement. The paper
    gives one number for each task, and σ itself depends on the seed: for Tense, ours runs from 0.4
    to 2.6. The paper's value lies within the range of our seeds in eight tasks.
    """
    paper = spreads["paper's σ"]
    assert (spreads["mean σ"] < paper).sum() == 8
    assert spreads.loc["Tense", ["min σ", "max σ"]].round(1).tolist() == [0.4, 2.6]
    assert paper.between(spreads["min σ"], spreads["max σ"]).sum() == 8


# %% [markdown]
# Our seeds share their batches, whereas the paper's each have their own. If the order of the
# batches were a large source of variation, we would understate the spread. So we compare the same
# starting weights trained both ways.

# %%
same = shares.query("task == @drifting and seed < 5")
check = same.groupby("variant").apply(between_seeds)
check["mean σ"] = sigma[same.index].groupby("variant").mean()
check["SD of σ"] = sigma[same.index].groupby("variant").std()
check = check.rename(index={"main": "shared batches"}).sort_index(ascending=False)

# %% tags=["hide-input"]
repeated = alone["seed"].nunique()
caption = f"Shared batches. {drifting} with {repeated} seeds, trained together and apart."
chapter.table(check.rename_axis(None), "batches", check, caption)
together, apart = check["mean TV"]
chapter.say(
    f"Seeds lie {number(together)} apart on average with shared batches, and {number(apart)} with",
    "their own. With so few seeds only a large difference would show; there is also",
    "[a comparison with twenty](../verdicts.md#checks-of-the-method).",
)

# %% [markdown]
# <!-- nulls: N9 -->
#
# ## Over training
#
# Last, we follow the mean weights from epoch to epoch. On the right is their distance from where
# they end, which falls to zero at the last epoch by definition. Weights that have settled get close
# to zero well before.

# %%
path = history.query("task == @drifting")
drift = niu.layer_drift(path, "updates")
path = path.pivot_table("weight", ["seed", "updates"], "layer")

# %% tags=["hide-input"]
figure, (left, right) = plots.panels(["Seed 0", "All seeds"], height=2.7)
sns.heatmap(
    path.loc[0].T, cmap=plots.HEAT, vmin=0, cbar_kws={"label": "mean layer weight"}, ax=left
)
left.invert_yaxis()
left.tick_params(axis="y", rotation=0)
plots.curve(right, drift, "distance", x="updates")
right.set(ylabel="TV from the last epoch")
chapter.save("drift", drift.assign(task=drifting))
caption = f"Drift. {drifting} after each epoch, with a band over the seeds; the paper's Figure 6."
chapter.figure(figure, "gridloc_layers", all_runs, caption, task=drifting)
if top_layers[drifting]["correct"].mean() <= facts["chance_ceiling"][drifting]:
    chapter.say(f"These probes have not learnt {drifting}, so this drift may mean nothing.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_best_epoch_comes_before_the_weights_settle():
    """SOMO's weights do settle, but only after the probe is at its best.

    From the tenth epoch on, under a twentieth of the weight has still to move, on average over the
    seeds. But the typical seed has its best validation accuracy in the fourth epoch, when an eighth
    has. So on this task, with this little data, still weights belong to a probe that has begun to
    overfit. The parameter `drift_task` draws another.
    """
    distance = drift.groupby("updates")["distance"].mean().to_numpy()
    assert distance[9:].max() < 0.05 and 0.115 < distance[3] < 0.135
    somo = history.query("task == 'SOMO'")
    accuracy = somo.groupby("epoch")["validation_accuracy"].mean()
    assert somo.query("best")["epoch"].median() == 3 and accuracy[9:].max() < accuracy[3]


# %% tags=["hide-input"]
mean_drift = drift.groupby("updates")["distance"].mean()
late = mean_drift.iloc[len(mean_drift) * 2 // 3 : -1]  # the last epoch is at 0 by definition
chapter.answer(
    "From sentence to sentence, the top layer has a standard deviation of one layer or more in",
    f"{(spreads['mean σ'] >= 1).sum()} of {len(tasks)} tasks. Two seeds' histograms differ by",
    f"{number(spreads['mean TV'].mean())} in total variation on average, and by",
    f"{number(spreads['max TV'].max())} at most. {drifting}'s mean weights are",
    f"{mean_drift.iloc[0]:.2f} from their final values after one epoch.",
    f"In the last third of training they are up to {late.max():.2f} away." if len(late) else "",
)

# %% [markdown]
# <!-- nulls: N10 -->
#
# **What the paper found.** The top layer varies from sentence to sentence, with $\sigma$ from 0.58
# to 2.36. The text says that all but two tasks reach 1, though its table has four below. Two BShift
# seeds gave $\sigma = 2.16$ and $0.78$, and SOMO's weights took about 15 epochs to settle. The
# authors conclude that a single best layer is partly an accident of the sentence and the run.

# %% tags=["hide-input", "claims"]
training = {"full_training": niu.fully_trained(history)}
chapter.claims.judge("N8", niu.n8_layers_vary_by_sentence, top_layers, **training)
remark = (
    "The largest distance grows with the number of seeds, which the rule does not fix. The"
    f" intervals are for this run's seeds. {niu.JUDGED_AGAIN}"
)
chapter.claims.judge("N9", niu.n9_layers_vary_by_seed, top_layers, remark=remark, **training)
chapter.claims.judge("N10", niu.n10_weights_settle, history, **training)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** If you ran one seed and reported its commonest top layer, what might you have reported?
# Give the lowest and the highest over the seeds.

# %% tags=["solution"]
# The wider the gap from min to max, the less one run can tell you.
reported = shares.loc["main"].idxmax(axis=1).groupby("task")
reported.agg(["min", "max", "nunique"]).T

# %% [markdown] tags=["exercise"]
# **2.** Does GridLoc choose other layers for the sentences that it gets wrong?

# %% tags=["solution"]
# Alike rows say that a mistake is not a matter of looking at the wrong layer.
tops = pd.concat(top_layers, names=["task"])
tops.pivot_table("top", "correct", "task").round(1)
