# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it only BERT?
#
# Both papers draw their pictures from one model. Mohebbi et al. add that RoBERTa behaves alike, but
# show no results for it. RoBERTa has BERT's architecture, with another tokenizer and more training.
# GPT-2 differs more: each of its tokens sees only those before it. The reference edition compares
# these three, and the parameter `other_models` names any others.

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
other_models = None  # names or folders, with commas between them
other_train_size = None  # the most training sentences a task
most_tasks = None

# %%
import pandas as pd

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter, reduce
from probebook.claims import mohebbi
from probebook.claims.checks import Check, Unavailable, beside, part_of
from probebook.markup import code, listing

chapter = Chapter("other_models", globals())
size = chapter.settings.other_train_size

# %% [markdown]
# All the models get the same sentences and seeds. To save time they have fewer than the earlier
# chapters: `other_train_size`, which is 2,000 in the reference edition. For the layer curves we use
# the probes of the [report](15_own_data.ipynb), which standardise their input: a few of GPT-2's
# coordinates are far larger than the rest, and would otherwise swamp its probes. The claims keep
# the papers' probes, so for such a model a missed rule may be the probe's fault.


# %% tags=["measure"]
def small_tasks():
    names = ["BShift", "Tense", "SentLen", "CoordInv"]
    whole = chapter.tasks(*names, most=chapter.settings.most_tasks)
    return {name: task.smaller(size) for name, task in whole.items()}


def studies():
    """A study of each task in all the models. The claims read the token vectors of two tasks."""
    chosen, models, by_token = small_tasks(), chapter.all_models(), ("BShift", "CoordInv")
    return {
        name: chapter.study(task, model=models, probe="mlp", keep_tokens=name in by_token)
        for name, task in chosen.items()
    }


@chapter.measure
def tasks():
    return [chapter.describe(study) for study in studies().values()]


@chapter.measure
def accuracy():
    return [study.accuracy(by_seed=True) for study in studies().values()]


@chapter.measure
def correct():
    return {name: study.accuracy(by_row=True) for name, study in studies().items()}


@chapter.measure
def layers():
    return {name: study.layers() for name, study in studies().items()}


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
correct = reduce.by_target_word(correct, target_words)


# %% [markdown]
# ## Layer curves
#
# Models differ in depth, so we plot against *relative depth*: the layer over the number of blocks.
# SentLen has its six classes here. Layer 3 of a model with six blocks is thus set beside layer 6 of
# one with twelve.

# %%
toy = pd.DataFrame({"blocks": [6, 12, 24], "layer": [3, 6, 12]})
toy.assign(depth=toy["layer"] / toy["blocks"])

# %%
facts, subjects = tasks.drop_duplicates("task").set_index("task"), list(tasks["model"].unique())
by_model = {name: rows.groupby("model") for name, rows in correct.items()}
curves = {
    (label, name): bootstrap.intervals(bootstrap.means(rows.get_group(label), "correct", name))
    for label in subjects
    for name, rows in by_model.items()
}
curves = pd.concat(curves, names=["model", "task", "layer"]).reset_index()
curves["depth"] = curves["layer"] / curves.groupby("model")["layer"].transform("max")

# %% tags=["hide-input"]
figure, axes = plots.panels(facts.index, columns=2, height=2.4, sharex=True)
for ax, (name, task) in zip(axes, facts.iterrows(), strict=True):
    of_task = curves[curves["task"] == name].groupby("model", sort=False)
    for at, (label, curve) in enumerate(of_task):
        marker = "osD^v"[at % 5]
        plots.interval_curve(ax, curve, x="depth", marker=marker, ms=3.5, label=f" {label}")
    ax.axhline(task.majority, color=plots.GREY, linestyle=":", label="commonest label")
plots.legend(figure)
plots.axis_labels(figure, "relative depth", "test accuracy")
caption = (
    f"Models by depth. Mean pooling, with up to {facts['train'].max():,}"
    " training sentences. Bands are 95% intervals over the test sentences and the seeds."
)
chapter.figure(figure, "curves", curves, caption)

is_main = accuracy["model"] == chapter.model.label
runs = accuracy.assign(variant=is_main.map({True: "smaller", False: "other model"}))
saved = chapter.save("accuracy", runs.assign(probe="standardised"))

# %% tags=["hide-input"]
chosen = pd.concat(layers, names=["task"]).query("best_in_folds > 0").reset_index()
peaks = curves.merge(chosen[["model", "task", "layer"]]).set_index(["model", "task"])
shown = peaks.apply("{0[value]:.2f} at layer {0[layer]:.0f}".format, axis=1).unstack(sort=False)
caption = "Best layers. Test accuracy at the layer that validation chooses."
chapter.table(shown.rename_axis(index=None, columns=None), "best_layers", peaks, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_shapes_carry_over():
    """The shapes of the curves carry over to other models, but the layer numbers do not.

    In all three, length is easiest at layer 0, tense is flat, and the order of words and of clauses
    peaks below the top. But RoBERTa notices a swap from layer 1, BERT from layer 2, and GPT-2
    hardly before layer 4. GPT-2 also stays well behind on both kinds of order, perhaps because the
    tokens before a swap cannot see it. So do not carry a layer's number from one model to another.
    """
    by_layer = curves.pivot_table("value", ["task", "model"], "layer")
    length, tense, swap, clauses = (
        by_layer.loc[n] for n in ("SentLen", "Tense", "BShift", "CoordInv")
    )
    assert (length.idxmax(axis=1) == 0).all() and (
        tense.max(axis=1) - tense.min(axis=1) < 0.04
    ).all()
    assert swap.idxmax(axis=1).between(5, 11).all() and clauses.idxmax(axis=1).between(5, 11).all()
    noticed = swap.gt(0.6).idxmax(axis=1)
    assert noticed.to_dict() == {"roberta-base": 1, "bert-base-uncased": 2, "gpt2": 4}
    bests = pd.concat([swap.max(axis=1), clauses.max(axis=1)], axis=1)
    assert (bests.drop("gpt2").min() - bests.loc["gpt2"] > 0.05).all()


# %% [markdown]
# ## The paper's patterns in each model
#
# We put five of the claims' rules to each model, at the layers that lie as deep as those that the
# rules name. In a decoder, a swap cannot change the tokens before it, which raises the ratio of M11
# for a reason that has nothing to do with grammar. And a coordinator there sees only the first
# clause.


# %% tags=["measure"]
def distances(study, pairs):
    return reduce.rounded(reduce.targets_only(study.distances(pairs)), "distance")


def for_claims(checkpoint):
    by_task = {name: chapter.study(task, model=checkpoint) for name, task in small_tasks().items()}
    measured = {}
    if study := by_task.get("SentLen"):
        measured["M1"] = study.replace(study.table.as_word_counts()).accuracy(by_row=True)
    if (study := by_task.get("BShift")) and len(pairs := study.table.shifted_pairs()):
        sides = {side: study.saliency(on=rows) for side, rows in pairs.groupby("side")}
        measured["M9"] = study.accuracy(by_row=True)
        measured["M10"] = {side: reduce.mask_correlation(scores) for side, scores in sides.items()}
        measured["M11"] = distances(study, pairs)
    if (study := by_task.get("CoordInv")) and len(pairs := study.table.restored_pairs()):
        measured["M16"] = distances(study, pairs)
    return measured


@chapter.measure
def claims():
    return {checkpoint.label: for_claims(checkpoint) for checkpoint in chapter.all_models()}


# %%
statistics = {
    "M1": mohebbi.m1_length_fades,
    "M9": mohebbi.m9_upper_half_detects_swaps,
    "M10": mohebbi.m10_saliency_finds_swaps,
    "M11": mohebbi.m11_swapped_tokens_move,
    "M16": mohebbi.m16_coordinators_move,
}
caption = "Five rules. Met or missed means that the whole 95% interval is on one side of the bar."
patterns = chapter.claims.compare(
    {claim: part_of(claim, statistic) for claim, statistic in statistics.items()},
    claims,
    caption,
)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_patterns_are_not_berts_alone():
    """Five of the paper's patterns, on length and on order, are not BERT's alone.

    RoBERTa meets all five rules, as the authors said that it would. So does GPT-2, but for the one
    on its accuracy at finding swaps, which is too close to call. The rankings of final tokens,
    endings and coordinators are not tested in either. All three models have twelve layers and
    learnt from English, so this says nothing of larger models or other languages.
    """
    assert (patterns[["bert-base-uncased", "roberta-base"]] == "met").all(axis=None)
    assert patterns["gpt2"].tolist() == ["met", "open", "met", "met", "met"]


# %% [markdown] tags=["claims"]
# The rule for RoBERTa counts equal verdicts. Two inconclusive ones are equal too, so a tiny run
# would meet it. We count only conclusive agreements, and give the literal count beside them. The
# brackets show how far the count could rise if the open rules were settled.


# %% tags=["measure", "claims"]
@chapter.measure
def roberta():
    return chapter.published_as("roberta-base")


# %% tags=["hide-input", "claims"]
def roberta_agrees(patterns):
    if chapter.model.label in roberta or not roberta or len(patterns.dropna()) < 5:
        raise Unavailable("It needs all five rules, with roberta-base as one of the other models.")
    ours, theirs = patterns[chapter.model.label], patterns[roberta[0]]
    settled = (ours != "open") & (theirs != "open")
    same, different = (settled & (ours == theirs)).sum(), (settled & (ours != theirs)).sum()
    return [
        Check("conclusive agreements", same, same, 5 - different, ((">=", 4),), digits=0),
        beside(
            "equal outcomes, open ones included", int((ours == theirs).sum()), ">=", 4, digits=0
        ),
    ]


remark = f"Both models are judged at the same size, of up to {size:,} training sentences."
chapter.claims.judge("M21", roberta_agrees, patterns, remark=remark)


# %% tags=["hide-input"]
def describe(label):
    best, depth = peaks.loc[label], curves.query("model == @label")["layer"].max()
    where = listing(f"{name} at layer {row.layer:.0f}" for name, row in best.iterrows())
    tried = patterns[label].dropna()
    met = f"{(tried == 'met').sum()} of {len(tried)} rules"
    return f"Of its {depth} layers, {code(label)} is best read for {where}. It meets {met}."


chapter.answer(*map(describe, subjects))

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Most people take a model's top layer. How much accuracy does that give up against its best
# one?

# %% tags=["solution"]
# Each number is what you would lose by taking the top layer without looking.
by_depth = curves.sort_values("layer").groupby(["model", "task"], sort=False)["value"]
(by_depth.max() - by_depth.last()).unstack().round(2)

# %% [markdown] tags=["exercise"]
# **2.** How far up must you go? Find the lowest relative depth at which each model is within two
# points of its best.

# %% tags=["solution"]
# A depth of 0.5 means that the lower half of the model would do.
top = curves.groupby(["model", "task"])["value"].transform("max")
curves[curves["value"] >= top - 0.02].pivot_table("depth", "model", "task", "min").round(2)
