# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do the best layers follow the pipeline?
#
# A classical NLP system works in stages: surface form, then syntax, then meaning. Jawahar et al.
# (2019) probed each layer of BERT on the ten [SentEval tasks](01_data.ipynb), and saw the same
# order from bottom to top. Section 2.1 of Niu et al. (2022) puts a number on that impression. We
# repeat their arithmetic on the published accuracies, and then on probes of our own.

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
seeds = None
epochs = None

# %%
from itertools import combinations

import numpy as np
import pandas as pd
import seaborn as sns

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter, levels, reduce
from probebook.claims import mohebbi
from probebook.claims.checks import beside, peak, require
from probebook.corpora.tasks import TASK_FILES
from probebook.markup import analogue_note, code, listing, number, p_value

chapter = Chapter("best_layers", globals())

# %% [markdown]
# ## The published accuracies
#
# The numbers are Jawahar's, for the `[CLS]` vector of BERT-base. They reach us second-hand: we
# rebuilt them from Figure 1 of Niu et al., which prints each task's best accuracy and every other
# layer's gap to it. We draw them the same way.

# %%
published = chapter.published("jawahar2019_table2")
jawahar = published.pivot_table("accuracy_percent", "task", "layer", sort=False)


# %% tags=["hide-input"]
def draw_gaps(accuracy):
    gaps = accuracy.rsub(accuracy.max(axis=1), axis=0)
    text = gaps.map("−{:.1f}".format).where(gaps > 1e-9, accuracy.map("{:.1f}".format))
    figure, (ax,) = plots.panels([""], height=0.3 * len(gaps) + 0.6)
    bar = {"label": "points below the best layer", "extend": "max"}
    options = {"cmap": "viridis_r", "vmin": 0, "vmax": 20, "annot_kws": {"size": 8}}
    sns.heatmap(gaps, annot=text, fmt="", cbar_kws=bar, ax=ax, **options)
    ax.set_yticks(ax.get_yticks(), [levels.titled(task) for task in gaps.index], rotation=0)
    for label in ax.texts:
        label.set_weight("normal" if label.get_text().startswith("−") else "bold")
    return figure


caption = "Published accuracy. Each task's best in per cent, and the gaps to it; their Figure 1."
chapter.figure(
    draw_gaps(jawahar), "published_accuracy", published.assign(model="published"), caption
)

# %% [markdown]
# Give the surface tasks rank 1, the syntactic ones 2 and the semantic ones 3, and give each task a
# layer. That can be its *top* layer. Or all ten can be made to take *distinct* layers, chosen so
# that the product of their accuracies is greatest. Kendall's $\tau_b$ then compares the two orders:
#
# $$\tau_b = \frac{C - D}{\sqrt{(P - T_\text{level})(P - T_\text{layer})}}$$ (kendall)
#
# Of the $P$ pairs of tasks, $C$ are in the same order by level and by layer, $D$ are in opposite
# orders, and $T$ are tied. An unrelated order scores near 0. A perfect pipeline scores 1 if the
# tasks of a level share their layer, and 0.83 if all ten layers differ.
#
# Take four tasks with levels 1, 2, 3 and 4, and layers 1, 6, 9 and 8. Five of the six pairs are in
# order and one is not, so $\tau_b = (5 - 1)/6$.

# %%
toy = pd.DataFrame({"level": [1, 2, 3, 4], "layer": [1, 6, 9, 8]})
toy.corr(method="kendall").round(2)

# %% [markdown]
# With so few tasks, luck can give a large $\tau_b$. We add an exact test that the paper does not
# have: deal the level labels to the tasks in every possible way (2,520 for ten tasks, 56 without
# the surface ones) and take $p$, the share of deals that score at least as high.


# %%
def assign_layers(accuracy):
    layers = {"top": accuracy.idxmax(axis=1)}
    if len(accuracy) <= len(accuracy.columns):
        layers["distinct"] = levels.distinct_layers(accuracy)
    return pd.DataFrame(layers).rename_axis(columns="assignment")


def test_levels(layers):
    return pd.concat({name: levels.level_tests(layers[name]) for name in layers}, names=["layers"])


published_layers = assign_layers(jawahar)
published_tests = test_levels(published_layers)


# %% tags=["hide-input"]
def show_layers(layers, name, caption, **constants):
    tidy = layers.stack().rename("layer").reset_index().assign(**constants)
    chapter.table(layers.T.rename_axis(index=None, columns=None), name, tidy, caption)


caption = "Published layers. Computed from those accuracies; the paper's Table 1."
show_layers(published_layers, "published_layers", caption, model="published")

# %% tags=["hide-input"]
printed = chapter.published("niu2022_table1_tau")["kendall_tau"].to_numpy()
tests = published_tests.assign(**{"printed tau": printed})
caption = "Published correlations. Computed from those layers, beside the printed values."
chapter.table(tests, "published_tau", tests.assign(model="published"), caption, digits=3)

# %% [markdown]
# **What the paper found.** A moderate correlation over all ten tasks (0.596 and 0.455), which
# nearly vanishes without the two surface tasks (0.269 and 0.049). The authors conclude that layers
# set only the surface tasks apart.
#
# A small $\tau_b$ over eight tasks does not establish that syntax and semantics are inseparable.
# With three tasks against five, the test detects only a nearly perfect order. Failing to find one
# is not finding that there is none.
#
# ## Our own probes
#
# Now the same analysis on this run's model and data. Following Jawahar, the
# [probes](02_probes.ipynb) read one token's vector, and SentLen has six classes of length. We
# measure each seed's accuracy by layer. The claims at the end also need to know which test
# sentences a probe gets right, and the same for one that has learnt from a tenth of the sentences.


# %% tags=["measure"]
def one_token_studies():
    return chapter.studies(*TASK_FILES, pooling=chapter.model.summary_pooling)


@chapter.measure
def tasks():
    return [chapter.describe(study) for study in one_token_studies().values()]


@chapter.measure
def accuracy():
    return [study.accuracy(by_seed=True) for study in one_token_studies().values()]


@chapter.measure
def correct():
    return {name: study.accuracy(by_row=True) for name, study in one_token_studies().items()}


@chapter.measure
def fewer():
    studies = one_token_studies()
    return chapter.with_fewer(lambda study: study.accuracy(by_row=True), studies, tenths=[1])


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
correct = reduce.by_target_word(correct, target_words)
fewer = reduce.by_target_word(fewer, target_words)


# %%
ours = 100 * accuracy.query("layer > 0").pivot_table("accuracy", "task", "layer", sort=False)
ours = ours.round(6)  # equal counts must tie, whatever the order of summing
our_layers = assign_layers(ours)
our_tests = test_levels(our_layers)

# %% tags=["hide-input"]
caption = (
    f"Our accuracy. That of the {chapter.model.summary_token} probes, averaged over"
    f" {chapter.settings.seeds} seeds. {analogue_note(tasks)}"
)
chapter.figure(draw_gaps(ours), "accuracy", accuracy, caption)


# %% tags=["measure"]
@chapter.measure
def compared():
    return chapter.compare(one_token_studies(), one_token=True)


chapter.show_compared(compared)

# %% tags=["hide-input"]
show_layers(our_layers, "layers", "Our layers. Ties go to the lower layer.")
if "distinct" not in our_layers:
    chapter.note("The model has fewer layers than there are tasks, so they cannot all differ.")
if chapter.model.depth == len(jawahar.columns):
    same = (our_layers == published_layers.loc[our_layers.index, our_layers.columns]).sum()
    matches = listing(f"the {name} layer for {count}" for name, count in same.items())
    chapter.say(f"Of these {len(tasks)} tasks, our probes and the published ones share {matches}.")
caption = "Our correlations. They are undefined with only one level or one layer."
chapter.table(our_tests, "tau", our_tests, caption, digits=3)


# %% tags=["hide-input", "finding"]
@chapter.finding
def no_step_from_syntax_to_meaning():
    """The surface tasks peak low, and among the others we see no step from syntax to meaning.

    Seven of our ten best layers are the published ones, although we have far fewer sentences. The
    pattern is the paper's too: drop the two surface tasks, and a moderate correlation becomes one
    that luck gives nearly a third of the time. The three syntactic tasks alone peak near the
    bottom, in the middle and near the top, and the flat curve of tree depth peaks as low as those
    of the surface tasks. But eight tasks are too few to rule out a weak order. These best layers
    are those with the highest test score, so luck in the test rows has a say in them.
    """
    top = our_layers["top"]
    assert (top == published_layers["top"]).sum() == 7
    assert top[["SentLen", "WC"]].max() <= 4
    assert top["TreeDepth"] <= 4 and 5 <= top["TopConst"] <= 8 and top["BShift"] >= 10
    ten, eight = (row for _, row in our_tests.loc["top"].iterrows())
    assert 0.4 < ten["tau"] < 0.6 and 0.28 < eight["p"] < 1 / 3


# %% [markdown]
# A best layer means little when its neighbours are nearly as good. Niu et al. point out that Tense
# varies by only 0.3 points from layer 6 to layer 11. So we also count the layers within one
# binomial standard error of each task's best.

# %%
best = ours.max(axis=1)
error = (best * (100 - best) / tasks.set_index("task")["test"]) ** 0.5
close = ours.ge(best - error, axis=0).sum(axis=1)


# %% tags=["hide-input", "finding"]
@chapter.finding
def a_best_layer_is_seldom_a_peak():
    """A task's "best layer" is seldom a sharp peak.

    Only word content has one. In every other task, between one and four further layers are too
    close to tell from the best, and another test split could crown one of those. Report the range
    of good layers, and not the winner alone.
    """
    assert close["WC"] == 1 and close.drop("WC").between(2, 5).all()


# %% tags=["hide-input"]
counts = listing(f"{name} {count}" for name, count in close.items())
chapter.say(f"Layers within one standard error of the best, itself included: {counts}.")
everything, deeper = (row for _, row in our_tests.loc["top"].iterrows())
chapter.answer(
    f"With the {code(chapter.model.summary_token)} probes of this run, top layer and level",
    f"correlate at τ = {number(everything['tau'])} over {len(tasks)} tasks",
    f"({p_value(everything['p'])}), and at τ = {number(deeper['tau'])} over the",
    f"{deeper['count']:.0f} syntactic and semantic ones ({p_value(deeper['p'])}). For",
    f"{(close > 1).sum()} tasks, another layer is within one standard error of the best.",
)

# %% [markdown] tags=["claims"]
# The best layer is taken anew in every draw of the bootstrap. Where a task's curve is flat, it
# jumps about, and the intervals widen.


# %% tags=["hide-input", "claims"]
def accuracy_by_task(correct):
    return {name: bootstrap.means(rows, "correct", name) for name, rows in correct.items()}


def peaks_share_the_middle(correct):
    peaks = pd.DataFrame({name: peak(draws) for name, draws in accuracy_by_task(correct).items()})
    syntax, meaning = (peaks[[t for t in peaks if levels.LEVELS[t] == level]] for level in (2, 3))
    middle = syntax.join(meaning).apply(lambda layers: layers.between(5, 10)).sum(axis=1)
    top = np.minimum(syntax.max(axis=1), meaning.max(axis=1))
    bottom = np.maximum(syntax.min(axis=1), meaning.min(axis=1))
    return [
        require("tasks of eight that peak in layers 5–10", middle, ">=", 6, digits=0),
        require("layers that the two ranges share", top - bottom + 1, ">=", 1, digits=0),
    ]


def order_needs_the_surface_tasks(correct):
    by_task = [task.loc[:, 1:].round(9) for task in accuracy_by_task(correct).values()]
    draws = np.stack(by_task, axis=1)  # (draws, tasks, layers)
    assigned, marks = {"top": draws.argmax(axis=2)}, np.eye(draws.shape[2])
    gap = float((tests["tau"] - tests["printed tau"]).abs().max())
    checks = [require("published table, largest gap", gap, "<=", 0.001, digits=4)]
    if len(marks) >= len(correct):
        assigned["distinct"] = np.stack([levels.distinct_layers(pd.DataFrame(d)) for d in draws])
    else:
        checks.append(require("distinct, with too few layers", np.nan, ">=", 0.3))
    for name, layers in assigned.items():
        ten, eight = levels.tau_draws(dict(zip(correct, marks[layers.T], strict=True)))
        checks += [
            require(f"{name}, τ over ten", ten, ">=", 0.3),
            require(f"{name}, τ over eight", eight, "<", 0.35),
            require(f"{name}, ten minus eight", ten - eight, ">", 0),
        ]
    return checks


# %% [markdown] tags=["claims"]
# The rule for Tense calls a curve flat if its range is within the noise, and so gets *easier* to
# meet as the test split shrinks. An equivalence test asks for positive evidence: the 90% interval
# of the difference between every two layers must lie within one point of zero.


# %% tags=["hide-input", "claims"]
def tense_is_flat(correct):
    points = 100 * mohebbi.accuracy_draws(correct["Tense"], "Tense").loc[:, 6:11]
    mean, sentences = points.iloc[0].mean(), correct["Tense"]["row"].nunique()
    bar = max(1, 2 * (mean * (100 - mean) / sentences) ** 0.5)
    gaps = pd.concat([points[a] - points[b] for a, b in combinations(points, 2)], axis=1)
    widest = float(gaps.quantile([0.05, 0.95]).abs().max(axis=None))
    spread = points.max(axis=1) - points.min(axis=1)
    return [
        require("range in points", spread, "<=", bar, digits=2),
        beside("the same, taken without an interval", float(spread[0]), "<=", bar, digits=2),
        beside("equivalence: the farthest end of an interval", widest, "<=", 1, digits=2),
    ]


# %% tags=["hide-input", "claims"]
chapter.claims.judge("N1", peaks_share_the_middle, correct, fewer)
chapter.claims.judge("N2", order_needs_the_surface_tasks, correct, fewer)
remark = (
    "The rule is ill-posed. Its bar loosens as the test split shrinks; and since resampling"
    " inflates a range, even a flat curve's interval seldom clears it. The equivalence test has"
    " neither fault."
)
chapter.claims.judge("N6", tense_is_flat, correct, fewer, remark=remark)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** With ten tasks, one can sway the result. Leave out each in turn, and find $\tau_b$ for the
# published top layers.

# %% tags=["solution"]
# The tasks whose absence lowers τ most are those that the correlation rests on.
top = published_layers["top"]
without = {task: levels.level_test(top.drop(task))["tau"] for task in top.index}
pd.DataFrame(without, ["τ without it"]).round(2)

# %% [markdown] tags=["exercise"]
# **2.** On a flat curve, the best layer is partly luck. Give each task the *lowest* layer that is
# within one point of its best. Does the order change?

# %% tags=["solution"]
# If τ moves far from the published one, the order rested on differences of under a point.
lowest = jawahar.ge(jawahar.max(axis=1) - 1, axis=0).idxmax(axis=1)
levels.level_tests(lowest).round({"tau": 2}).assign(p=lambda tests: tests["p"].map(p_value))
