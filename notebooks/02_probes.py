# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How well can each layer be read?
#
# Is a model's knowledge spread evenly through it, or does each property have its own depth? The
# answer decides which layer you should take vectors from, and it is the first clue to how the model
# works.
#
# Mohebbi et al. (2021) start where most probing studies end: with one accuracy per task and layer.
# Their aim is to explain those numbers by the tokens behind them. This chapter sets up the three
# tools that the next six use (a sentence vector, a probe and a saliency score) and measures the
# accuracies. It covers the paper's Section 3 and Appendix A.1.
#
# The tasks are SentLen (a sentence's length), BShift (two swapped words), Tense, ObjNum (whether
# the object is plural) and CoordInv (two swapped clauses).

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
example_sentence = "The old miller sharpened his scythes before dawn ."
example_tense = "PAST"  # PAST or PRES

# %%
import pandas as pd

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter, reduce
from probebook.claims import mohebbi
from probebook.claims.checks import require
from probebook.corpora.tasks import own_sentences
from probebook.markup import code, listing

chapter = Chapter("probes", globals())

# %% [markdown]
# ## From tokens to a sentence vector
#
# A transformer splits a sentence into *tokens*: whole words, pieces of rarer words, and special
# markers. BERT puts `[CLS]` before the sentence and `[SEP]` after it. Each layer $\ell$ gives token
# $i$ a vector $h_i^\ell$. Layer 0 is the embedding output, and layer $\ell$ the output of block
# $\ell$. The paper averages the $n$ tokens that follow `[CLS]`:
#
# $$\bar h^\ell = \frac{1}{n} \sum_{i=1}^{n} h_i^\ell$$ (mean-pooling)
#
# Earlier work took the `[CLS]` vector instead. We try both. A model without such a token lends its
# last one, which in a decoder is the only token that has seen the whole sentence.
#
# ## The probe
#
# The model stays frozen. For each layer we train a separate small classifier, the *probe*, with 50
# hidden units and the logistic function $\sigma$:
#
# $$p^\ell = \operatorname{softmax}\big(W_2\, \sigma(W_1 \bar h^\ell + b_1) + b_2\big)$$ (probe)
#
# It learns with Adam at $10^{-3}$ on batches of 64. The validation split chooses when to stop, and
# one of four weight decays from $10^{-5}$ to $10^{-2}$. A seed sets the starting weights and the
# order of the batches.
#
# SentLen is treated apart. Its probe has one output, an estimate of the number of words, and is
# right when that rounds to the true count. The paper names no loss; we use squared error on
# standardised counts.
#
# ## Saliency
#
# Which tokens does a probe rely on? The simplest answer (Li et al. 2016; the paper's Equations 1
# and 2) differentiates the score $y_c$ of class $c$ by each of a token's $d$ coordinates, and
# averages the sizes:
#
# $$w_c(h[k]) = \frac{\partial y_c}{\partial h[k]}, \qquad
# \text{score}_c(h) = \frac{1}{d} \sum_{k=1}^{d} \big|w_c(h[k])\big|$$ (sensitivity)
#
# That cannot work here: by {eq}`mean-pooling`, every token has the same gradient. The paper's
# Equation 3, after Yuan et al. (2019), therefore multiplies the gradient by the token's own vector:
#
# $$s_i^\ell = \frac{\partial p_c^\ell}{\partial \bar h^\ell} \cdot h_i^\ell$$ (saliency)
#
# Here $p_c$ is the *probability* of the correct class, or the estimate for SentLen. A positive
# score means that the token pushes the probe towards the right class, or raises the estimate.
# `[CLS]` is outside the mean, and scores 0.
#
# Try it on three tokens with two coordinates each, and a gradient of $(1, 0)$. Only the first
# coordinate counts, so the saliencies should be 2, 0 and −1, although every token has the same
# gradient.

# %%
toy = pd.DataFrame([[2, 5], [0, 9], [-1, 4]], index=["walked", "the", "now"], columns=["h1", "h2"])
toy.assign(saliency=toy @ [1, 0])

# %% [markdown]
# At the end of the page we try it on real vectors, those of these four sentences. The parameters
# `example_sentence` and `example_tense` set the first.


# %%
def example_rows():
    labelled = [
        (example_sentence, example_tense),
        ("A badger burrows under the hedges .", "PRES"),
        ("The beekeepers took a ladder to the orchard .", "PAST"),
        ("She says that the ferry left at dawn .", "PRES"),
    ]
    rows = [own_sentences(text, label=tense, allowed=["PAST", "PRES"]) for text, tense in labelled]
    return pd.concat(rows, ignore_index=True)


example_rows().set_index("text")[["label"]].rename_axis(None)

# %% [markdown]
# ## Accuracy
#
# We train the probes of every task, pooling and seed.


# %% tags=["measure"]
def studies(pooling="mean"):
    names = "SentLen", "BShift", "Tense", "ObjNum", "CoordInv"
    return chapter.studies(*names, word_counts=True, pooling=pooling)


@chapter.measure
def tasks():
    return [chapter.describe(study) for study in studies().values()]


@chapter.measure
def accuracy():
    both = studies(), studies(chapter.model.summary_pooling)
    return [by_task[name].accuracy(by_seed=True) for name in both[0] for by_task in both]


# %%
majority = tasks.set_index("task")["majority"]
task_names, poolings = list(majority.index), ["mean", chapter.model.summary_pooling]

# %% tags=["hide-input"]
published = chapter.published("mohebbi2021_tableA1").set_index("task")
by_run = accuracy.groupby(["task", "pooling"])
figure, axes = plots.panels(task_names, columns=3, sharex=True, sharey=True)
for ax, name in zip(axes, task_names, strict=True):
    pooled, single = (by_run.get_group((name, pooling)) for pooling in poolings)
    plots.curve(ax, single, "accuracy", color=plots.ORANGE, label=chapter.model.summary_token)
    plots.accuracy(ax, pooled, published.loc[[name]], majority[name], label="mean")
plots.legend(figure)
plots.axis_labels(figure, "layer", "test accuracy")

caption = (
    f"Accuracy by layer. Lines are means over {chapter.settings.seeds} seeds, and bands their"
    " range. The published curves are for mean pooling, BERT-base and 100,000 training sentences."
)
chapter.figure(figure, "accuracy", accuracy, caption)


# %% tags=["measure", "hide-input"]
@chapter.measure
def compared():
    return chapter.compare(studies())


chapter.show_compared(compared)

# %% [markdown]
# The paper's Table A.1 holds the mean-pooled numbers. Its Table A.2 subtracts the `[CLS]` ones.

# %%
means = accuracy.query("layer > 0").pivot_table("accuracy", "layer", ["pooling", "task"])
mean_pooled = means["mean"][task_names]
gain = mean_pooled - means[chapter.model.summary_pooling][task_names]


# %% tags=["hide-input"]
def beside_published(ours, table, column, name, caption):
    theirs = chapter.published(table).pivot_table(column, "layer", "task")
    both = pd.concat({"ours": ours, "paper": theirs}, axis=1, names=["source"])
    both = both.swaplevel(axis=1)[
        [(task, side) for task in task_names for side in ("ours", "paper")]
    ]
    tidy = both.stack(["task", "source"]).dropna().rename(column).reset_index()
    chapter.table(both.rename_axis(index=None, columns=[None, "layer"]), name, tidy, caption)


caption = "The same in numbers. Mean pooling, averaged over seeds; the paper's Table A.1."
beside_published(mean_pooled, "mohebbi2021_tableA1", "accuracy", "table_a1", caption)

# %% tags=["hide-input"]
caption = (
    f"What the mean gains. Its accuracy less that of {chapter.model.summary_token}; Table A.2."
)
beside_published(gain, "mohebbi2021_tableA2", "mean_minus_cls_accuracy", "table_a2", caption)

# %% tags=["hide-input"]
peaks = [f"{t} {mean_pooled[t].max():.2f} at layer {mean_pooled[t].idxmax()}" for t in task_names]
gains = [f"{task} {value:+z.3f}" for task, value in gain.mean().items()]
chapter.answer(
    f"With mean pooling, test accuracy from layer 1 up peaks as follows: {listing(peaks)}.",
    f"Averaged over the layers, mean pooling differs from the {code(chapter.model.summary_token)}",
    f"vector by: {listing(gains)}.",
)

# %% [markdown]
# **What the paper found.** Length is read best at the bottom of BERT (0.91 at layer 1, 0.44 at
# layer 12). Word order and clause order are read best in the upper half, and tense and number can
# be read at every layer. Mean pooling matches or beats `[CLS]` nearly everywhere; the exceptions
# are the top layers of CoordInv and, by 0.01, Tense at layer 6.


# %% tags=["hide-input", "finding"]
@chapter.finding
def each_property_has_its_depth():
    """A sentence's length is easiest to read at the bottom of BERT, and its word order from the
    middle up.

    Length is best at layer 0 and worst at the top. A swap of two words is invisible at first, and
    plain by layer 4. A swap of two clauses takes until layer 8, and is never easy. So there is no
    one best layer to take vectors from, and for none of these three is it the top one.

    This does not mean that the lower layers *lack* word order. Each token knows its place from the
    start, and it is the mean that hides it.
    """
    curves = accuracy.query("pooling == 'mean'").pivot_table("accuracy", "layer", "task")
    assert curves["SentLen"].idxmax() == 0 and curves["SentLen"].idxmin() == 12
    assert curves["BShift"][1] < 0.55 and curves["BShift"][4:].min() > 0.8
    assert curves["CoordInv"].idxmax() == 8 and curves["CoordInv"].max() < 0.75
    assert curves["BShift"].idxmax() < 12

    figure, ax = plots.sketch("accuracy")
    ax.plot(curves["SentLen"], color=plots.ORANGE)
    ax.plot(curves["BShift"], color=plots.BLUE)
    ax.text(4, 0.42, "length", color=plots.ORANGE)
    ax.text(8, 0.74, "word order", color=plots.BLUE)
    return figure


# %% tags=["hide-input", "finding"]
@chapter.finding
def tense_and_number_need_little_context():
    """Most of what the probes for tense and number read is there before any layer has run.

    Layer 0, which knows nothing of context, scores 0.8 or more on both, and the best layer adds
    about five points at most. A flat, high curve is therefore no sign that BERT has worked anything
    out. Always report layer 0.
    """
    curves = accuracy.query("pooling == 'mean'").pivot_table("accuracy", "layer", "task")
    inflected = curves[["Tense", "ObjNum"]]
    assert inflected.loc[0].min() > 0.79
    assert (inflected.max() - inflected.loc[0]).max() < 0.055


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_mean_beats_one_token():
    """The mean of the tokens tells a probe more than `[CLS]` does.

    The gap is wide for length, word order and number, and next to nothing for tense and clause
    order. A study that reads only `[CLS]` may thus put a property higher in the model than it is:
    word order reaches 0.8 at layer 3 in the mean, and not until layer 9 in that one token.
    """
    assert gain.mean()[["SentLen", "BShift", "ObjNum"]].min() > 0.05
    assert gain.mean()[["Tense", "CoordInv"]].between(0, 0.02).all()
    assert means["mean"]["BShift"][3] > 0.795 > means["cls"]["BShift"].loc[:8].max()


# %% [markdown]
# The paper's claims are judged with intervals, for which we keep whether each test sentence was
# right. We also train on fewer sentences, to see whether the verdicts depend on their number.


# %% tags=["measure"]
@chapter.measure
def mean():
    return {name: study.accuracy(by_row=True) for name, study in studies().items()}


@chapter.measure
def one_token():
    by_task = studies(chapter.model.summary_pooling)
    return {name: study.accuracy(by_row=True) for name, study in by_task.items()}


@chapter.measure
def fewer():
    return chapter.with_fewer(lambda study: study.accuracy(by_row=True), studies())


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
mean = reduce.by_target_word(mean, target_words)
one_token = reduce.by_target_word(one_token, target_words)
fewer = reduce.by_target_word(fewer, target_words)


# %% tags=["hide-input", "claims"]
def mean_pooling_is_as_good(both):
    checks = []
    for name in both[0]:
        pooled, single = (mohebbi.accuracy_draws(side[name], name).mean(axis=1) for side in both)
        bar = (">=", -0.02) if name in ("Tense", "CoordInv") else (">", 0)
        checks.append(require(name, pooled - single, *bar, digits=3))
    return checks


def trends_resemble_jawahar(correct):
    table = chapter.published("jawahar2019_table2")
    theirs = table.pivot_table("accuracy_percent", "task", "layer")
    checks = []
    for name in ("SentLen", "BShift", "CoordInv"):
        ours = mohebbi.accuracy_draws(correct[name], name)
        rho = bootstrap.correlate(ours, theirs.loc[name], ranks=True)
        checks.append(require(f"ρ, {name}", rho, ">=", 0.6))
    return checks


# %% tags=["hide-input", "claims"]
chapter.claims.judge("M19", mean_pooling_is_as_good, (mean, one_token))
chapter.claims.judge("M20", trends_resemble_jawahar, mean, fewer)

# %% [markdown]
# ## Explore the saliency
#
# Here is {eq}`saliency` for the Tense probes and our four sentences. Red tokens support the right
# tense, and blue ones speak against it. One colour scale serves all the layers, so a pale row is a
# layer whose probe would hardly change its mind.


# %% tags=["measure"]
@chapter.measure
def example():
    study = studies().get("Tense")
    return None if study is None else study.saliency(on=example_rows())


# %%
if example is None:
    chapter.stop("The example needs the Tense task.")
maps = {"Saliency for the right tense": example.assign(value=example["saliency"])}
chapter.explore(example_rows()["text"].tolist(), maps)

# %% tags=["hide-input"]
first = example.query("row == 0").groupby(["position", "token", "layer"])["saliency"].mean()
relative = (first / first.abs().max()).reset_index()
chapter.link(
    "The first sentence. Scaled by its largest size.", chapter.save("example_saliency", relative)
)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Layer 0 knows the words but not their context. How much does the best layer add to it in
# each task?

# %% tags=["solution"]
by_layer = accuracy.query("pooling == 'mean'").pivot_table("accuracy", "layer", "task")
# A small gain means that most of what the probe reads was in the words already.
pd.DataFrame({"layer 0": by_layer.loc[0], "gain": by_layer.max() - by_layer.loc[0]}).round(2)

# %% [markdown] tags=["exercise"]
# **2.** Do the seeds agree on which layer is best?

# %% tags=["solution"]
runs = accuracy.query("pooling == 'mean'").pivot_table("accuracy", ["task", "seed"], "layer")
# Where they do not, the curve is flat near its top, and no one layer deserves the title.
runs.idxmax(axis=1).unstack()
