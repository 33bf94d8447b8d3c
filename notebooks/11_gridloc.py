# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which layers does GridLoc choose?
#
# A probe's accuracy mixes what a layer holds with how well the probe learns. Niu et al. (2022)
# propose to watch the probe's *attention* instead. Their probe, GridLoc, is given every token at
# every layer, and learns where to look, separately for each sentence. This chapter builds it (the
# paper's Sections 3 and 4) and asks whether the layers that it chooses follow the pipeline (Section
# 5.1). To see its maps of single sentences, [try the explorer](13_token_positions.ipynb).

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
compare = None  # a second model to overlay, or a list of them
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

# %%
import pandas as pd
from IPython.display import Code

from lib import plots
from lib.stats.tokens import top_rows
from probebook import Chapter, diagrams, levels, reduce
from probebook.claims import niu
from probebook.corpora.tasks import TASK_FILES
from probebook.markup import analogue_note, number, p_value

chapter = Chapter("gridloc", globals())

# %% [markdown]
# ## The probe
#
# Let $H^\ell$ hold the vectors of all the tokens at layer $\ell \geq 1$, the special ones included.
# A small recurrent network, the same for all layers, reads them from left to right and scores each
# token. A softmax turns the scores into *token weights*, which pool the layer:
#
# $$A^\ell = \operatorname{softmax}_t\big(w_\text{token} \cdot \operatorname{RNN}(H^\ell)_t\big),
# \qquad g^\ell = \sum_t A_t^\ell\, H_t^\ell$$ (token-attention)
#
# A second score gives *layer weights*, which pool the layers for the classifier:
#
# $$w = \operatorname{softmax}_\ell\big(w_\text{layer} \cdot g^\ell\big), \qquad
# p = \operatorname{softmax}\Big(
# \operatorname{MLP}\big(\textstyle\sum_\ell w_\ell\, g^\ell\big)\Big)$$ (layer-attention)

# %% tags=["hide-input"]
caption = (
    "GridLoc. It learns where in the grid to look; the orange parts learn. The paper's Figure 3."
)
chapter.figure(diagrams.gridloc(), "diagram", None, caption)

# %% [markdown]
# So each vector enters the sum with its token weight times its layer's weight. In this toy, with
# two layers and three tokens, the products add up to 1, and *lantern* at layer 2 gets most.

# %%
token_weights = pd.DataFrame([[0.4, 0.3, 0.3], [0.1, 0.8, 0.1]], [1, 2], ["lit", "lantern", "the"])
token_weights.mul([0.25, 0.75], axis=0).rename_axis("layer")

# %% [markdown]
# The library's plain version follows those equations line by line.

# %%
Code(diagrams.source_of("lib.gridloc", "GridLoc"), language="python")

# %% [markdown]
# ## Training
#
# We train with Adam and cross-entropy on batches of 64, with no weight decay and no early stopping.
# That follows the released code; the paper cites Jawahar's settings, which have both, and ten times
# the learning rate. Our profiles other than `paper` take that larger rate, as they make few
# updates. The *best epoch* is the one with the highest validation accuracy. The model is the
# pretrained one, without dropout. (The released code builds BERT from a configuration alone, with
# random weights, though the paper's figures suggest that its runs were pretrained.)
#
# For speed, all the seeds train side by side on stored vectors; a test holds that version to the
# plain one in outputs and gradients. A seed sets a probe's starting weights, and nothing else. The
# seeds share their batches, which the [next chapter](12_variance.ipynb) checks. A batch holds
# sentences of similar length, except in SentLen and TopConst, where it would then hold few classes.
#
# The *history* has each seed's validation accuracy and mean layer weights after every epoch. At the
# best epoch we also keep each test sentence's top layer, and whether the probe gets it right.


# %% tags=["measure"]
@chapter.measure
def tasks():
    return [chapter.describe(study) for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def history():
    return [study.gridloc_history() for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def top_layers():
    studies = chapter.studies(*TASK_FILES)
    return {name: reduce.top_layers(study.gridloc(by_row=True)) for name, study in studies.items()}


# %%
facts = tasks.set_index("task")
right = {name: tops["correct"].mean() for name, tops in top_layers.items()}

# %% tags=["hide-input"]
settings, paper_epoch = chapter.settings, niu.PAPERS_EPOCH
fewest, most = history.groupby("task")["updates"].max().agg(["min", "max"])
sentences = facts["train"].clip(upper=settings.gridloc_train_size)
wc_has_more = "WC" in facts.index and facts["train"]["WC"] > sentences["WC"]
chapter.say(
    f"This run trains {settings.gridloc_seeds} seeds for {settings.gridloc_epochs} epochs at a",
    f"learning rate of {settings.gridloc_learning_rate:g}, which makes",
    f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}",
    f"updates a task, on at most {sentences.max():,} sentences.",
    "WC may have more, since it keeps 30 for each of its words." if wc_has_more else "",
    "The released code trains 20 seeds at",
    f"0.0001 for 30 epochs of {paper_epoch:,} updates each. We make at most",
    f"{most / (30 * paper_epoch):.1%} as many, so we plot against updates. Most results below",
    "and in the next chapters come from each seed's best epoch; in the median run, that ends after",
    f"{history.query('best')['updates'].median():,.0f} updates. Attention that is trained for",
    "longer, or on more sentences, may go elsewhere: the book's last chapter tries that.",
)

# %%
learning = history.query("layer == 1")[["task", "seed", "epoch", "updates", "validation_accuracy"]]
titles = [f"{name}\ntest {right[name]:.2f}" for name in facts.index]
figure, axes = plots.panels(titles, columns=5, height=1.8, sharey=True)
for ax, (name, task) in zip(axes, facts.iterrows(), strict=True):
    plots.curve(
        ax, learning[learning["task"] == name], "validation_accuracy", x="updates", marker=None
    )
    ax.axhline(task.majority, color=plots.GREY, linestyle=":")
plots.axis_labels(figure, "updates", "validation accuracy")
caption = (
    "Learning. Bands span the seeds, and dotted lines mark the commonest test label. Titles give"
    " the mean test accuracy at the best epochs."
)
tested = learning.assign(test_accuracy=learning["task"].map(right))
chapter.figure(figure, "learning", tested, caption)

# %% [markdown]
# ## Layer weights
#
# Averaging $w$ over the test sentences gives each task a curve. The paper shows seed 0; we draw
# the other seeds as dots. The weights of a probe that has not learnt its task say nothing about the
# task.

# %%
best = history.query("best")
titles = [levels.titled(name).replace(" (", "\n(") for name in facts.index]
figure, axes = plots.panels(titles, columns=5, height=1.9, sharex=True, sharey=True)
for ax, (_, rows) in zip(axes, best.groupby("task", sort=False), strict=True):
    ax.bar("layer", "weight", data=rows.query("seed == 0"), label="seed 0")
    ax.scatter("layer", "weight", 5, plots.ORANGE, data=rows.query("seed > 0"), label="other seeds")
    ax.set_xticks(chapter.model.like(1, 4, 8, 12))
plots.legend(figure)
plots.axis_labels(figure, "layer", "mean layer weight")
caption = f"Layer weights. At the best epoch; the paper's Figure 4. {analogue_note(tasks)}"
chapter.figure(figure, "gridloc_layers", history, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def only_word_content_has_one_layer():
    """Only word content has one layer to itself.

    It gives nearly nine tenths of its weight to layer 2. Every other task spreads its weight, and
    on average no layer gets as much as two fifths. Length is the surprise: a probe on the mean
    [reads it best at the bottom](02_probes.ipynb), yet GridLoc goes to layers 4 to 6. Where a
    property seems to live can depend on the probe, and on how it is trained.
    """
    means = best.pivot_table("weight", "task", "layer")
    assert 0.85 < means.loc["WC", 2] < 0.9 and means.drop("WC").max(axis=None) < 0.4
    assert means.loc["SentLen", 4:6].sum() > 0.8


# %% tags=["measure"]
@chapter.measure
def compared():
    """For each model to compare, its layer weights against ours, paired by test sentence."""
    curves = {other.label: {} for other in chapter.compared_models}
    for name, study in chapter.studies(*TASK_FILES).items():
        for label, other in chapter.compared(study).items():
            ours, theirs = study.gridloc(by_row=True), other.gridloc(by_row=True)
            curves[label][name] = reduce.paired_weights(ours, theirs)
    return curves


chapter.show_compared({label: {"curves": each} for label, each in compared.items()}, "layer weight")

# %% [markdown]
# ## Do they follow the levels?
#
# The paper takes the top layer of every seed and epoch, and correlates all those points with the
# tasks' levels. It calls the result more robust for having 600 points a task. But the checkpoints
# of one task are not independent samples: however many we take, there are only ten tasks. So our
# [permutation test](09_best_layers.ipynb) again deals the levels to whole tasks. We read “top
# layer” as the largest mean weight, which the paper does not spell out.

# %%
checkpoints = top_rows(history, "weight", ["task", "seed", "epoch"]).set_index("task")["layer"]
tests = levels.level_tests(checkpoints)

# %% tags=["hide-input"]
printed = chapter.published("niu2022_text_statistics").set_index("id")["value"]
tests["paper's tau"] = printed[["tau_gridloc_all", "tau_gridloc_syntactic_semantic"]].to_numpy()
caption = f"Level order. Kendall's tau over {len(checkpoints):,} checkpoints, and the exact test."
chapter.table(tests.rename_axis(None), "tau", tests, caption, digits=3)


# %% tags=["hide-input", "finding"]
@chapter.finding
def attention_finds_no_pipeline_either():
    """GridLoc finds no step from syntax to meaning either.

    The two surface tasks come lowest, and they supply all the order that we can see. Among the
    other eight, the numbers of the subject and the object count as semantic and sit near layer 6,
    while word order counts as syntactic and sits between layers 8 and 12. Both correlations are
    close to the paper's, on a small part of its training. But even the larger would arise about one
    time in twenty if the levels were dealt at random.
    """
    depth = checkpoints.groupby("task").mean()
    assert set(depth.nsmallest(2).index) == {"SentLen", "WC"}
    assert depth[["SubjNum", "ObjNum"]].round().tolist() == [6, 6]
    assert checkpoints["BShift"].agg(["min", "max"]).tolist() == [8, 12]
    assert abs(tests["tau"].iloc[1]) < 0.05 and 0.04 < tests["p"]["all"] < 0.06
    assert (tests["tau"] - tests["paper's tau"]).abs().max() < 0.15


# %% tags=["hide-input"]
everything, deeper = (row for _, row in tests.iterrows())
learnt = [name for name, task in facts.iterrows() if right[name] > task.chance_ceiling]
chapter.answer(
    f"GridLoc's top layer and the level correlate at τ = {number(everything['tau'])} over",
    f"{len(tasks)} tasks ({p_value(everything['p'])}), and at τ =",
    f"{number(deeper['tau'])} over the {deeper['count']:.0f} syntactic and semantic ones",
    f"({p_value(deeper['p'])}). The probe beats the commonest label by more than two standard",
    f"errors on {len(learnt)} of the {len(tasks)} tasks.",
)

# %% [markdown]
# <!-- nulls: N7 -->
#
# **What the paper found.** $\tau = 0.503$ over all ten tasks and $0.134$ over eight: surface tasks
# attend to low layers, and the rest spread over the middle and top. The authors call syntax and
# semantics inseparable by layer. A small $\tau$ over eight tasks does not establish that; it shows
# only that these tasks give no sign of an order.

# %% tags=["hide-input", "claims"]
remark = "The intervals cover the seeds only. They leave out the luck of having these ten tasks."
statistic, full = niu.n7_only_surface_tasks_stand_apart, niu.fully_trained(history)
chapter.claims.judge("N7", statistic, history, remark=remark, full_training=full)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** The paper counts every epoch's top layer, the barely trained ones too. What is $\tau$ with
# only each seed's best epoch?

# %% tags=["solution"]
# A τ like the one above says that the early epochs did not make the result.
at_best = top_rows(history.query("best"), "weight", ["task", "seed"]).set_index("task")["layer"]
levels.level_tests(at_best).round({"tau": 2}).assign(p=lambda tests: tests["p"].map(p_value))

# %% [markdown] tags=["exercise"]
# **2.** Does GridLoc bet on one layer, or hedge? Find the largest mean layer weight in each task.
# An even spread would give one over the number of layers.

# %% tags=["solution"]
# A weight near 1 is a bet on one layer, and anything under a half is a hedge.
largest = history.query("best").groupby(["task", "seed"], sort=False)["weight"].max()
largest.groupby("task", sort=False).agg(["min", "median", "max"]).T.round(2)
