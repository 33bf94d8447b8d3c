# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where does a swapped pair of words show?
#
# A model that ignored word order could not tell who did what to whom. So does it notice when the
# order is wrong, and where?
#
# In the BShift task, half of the sentences have two neighbouring words exchanged. A probe on the
# mean vector can tell which half. Is the whole sentence disturbed, or are the swapped words the
# salient ones? Sections 6.1 and 6.2 of Mohebbi et al. (2021) look from two sides: at what the probe
# uses, and at what moves in the model.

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
example_sentence = "The ferry waited at the harbour until dusk ."
swapped_words = "at the"

# %%
import pandas as pd

from lib import plots
from lib.corpora.inversions import example_swap
from lib.stats import bootstrap
from lib.stats.tokens import correlations, pooled
from probebook import Chapter, reduce
from probebook.claims import mohebbi
from probebook.claims.checks import beside, require
from probebook.markup import number

chapter = Chapter("word_order", globals())

# %% [markdown]
# We begin with the [probes](02_probes.ipynb) for BShift: what the task is like, each seed's
# accuracy by layer, and which test sentences they get right. The claims at the end also use probes
# that have learnt from fewer sentences.


# %% tags=["measure"]
@chapter.measure
def task():
    return chapter.describe(chapter.study("BShift"))


@chapter.measure
def accuracy():
    return chapter.study("BShift").accuracy(by_seed=True)


@chapter.measure
def correct():
    return chapter.study("BShift").accuracy(by_row=True)


@chapter.measure
def correct_with_fewer():
    return chapter.with_fewer(lambda study: study.accuracy(by_row=True), chapter.study("BShift"))


# %% [markdown]
# ## One sentence
#
# We map the size of the [saliency](02_probes.ipynb). Each row of a map has its own scale, since a
# probe that is sure of its answer has tiny gradients everywhere. Each version is explained for its
# own correct label. The parameters `example_sentence` and `swapped_words` set another example.


# %% tags=["measure"]
@chapter.measure
def example():
    pair = example_swap(example_sentence, swapped_words)
    return chapter.study("BShift").saliency(on=pair.reset_index(drop=True))


# %%
tokens = pooled(example).rename(columns={"row": "sentence"})
places = [tokens[name] for name in ("sentence", "position", "token", "target", "layer")]
sizes = tokens["saliency"].abs().groupby(places).mean()
sizes = (sizes / sizes.groupby(["sentence", "layer"]).transform("max")).reset_index()

# %% tags=["hide-input"]
figure, axes = plots.panels(["original", "shifted"], height=3.1, sharey=True)
for ax, (_, rows) in zip(axes, sizes.groupby("sentence"), strict=True):
    image = plots.token_map(ax, rows, "saliency", bold=True, vmax=1)
figure.colorbar(image, ax=axes, label="saliency, relative to the row's largest")
caption = (
    "Before and after the swap. Means over seeds, with the pair in bold; the paper's Figure 5."
)
chapter.figure(figure, "example_saliency", sizes, caption)

# %% [markdown]
# ## Every sentence
#
# SentEval does not record which words it swapped. Like the authors, we take the intact test
# sentences and make a swap of our own in each, away from the first word and from punctuation. That
# gives *pairs* that differ in nothing else.
#
# Mark the tokens of the two words, the set $V$, with a mask (the paper's Equation 4):
#
# $$m_i = \begin{cases} 1 & \text{if token } i \in V \\
# 0 & \text{otherwise} \end{cases}$$ (swap-mask)
#
# Spearman's $\rho$ between the mask and the signed saliency is high when those tokens outrank the
# rest. In the original sentence the same two words are nothing special, so there it should be near
# zero. It cannot reach 1, because the mask is mostly ties: with two tokens in sixteen, the most is
# 0.57. In this toy the two marked tokens lead, so $\rho$ is as high as five tokens allow.

# %%
toy = pd.DataFrame({"saliency": [0.1, 0.9, 0.7, -0.2, 0.0], "target": [0, 1, 1, 0, 0]})
toy.assign(rho=toy["saliency"].corr(toy["target"], method="spearman")).T.round(2)

# %% [markdown]
# Now the same for every pair, layer and seed. A token's `target` says whether it is in $V$.


# %% tags=["measure"]
def rho_by_side(study):
    pairs = study.table.shifted_pairs()
    if pairs.empty:
        chapter.stop("No intact test sentence has two words that can be swapped.")
    return {
        side: correlations(study.saliency(on=rows), "saliency", "target", "spearman")
        for side, rows in pairs.groupby("side")
    }


@chapter.measure
def rho():
    return rho_by_side(chapter.study("BShift"))


@chapter.measure
def rho_with_fewer():
    return chapter.with_fewer(rho_by_side, chapter.study("BShift"))


# %%
by_sentence = pd.concat(rho, names=["side"])
mean_rho = by_sentence.groupby(["side", "seed", "layer"])["r"].mean().reset_index(name="rho")

# %%
curves = chapter.published("mohebbi2021_curves").groupby("series")
figure, (ax,) = plots.panels([""], height=2.8)
for side, colour in [("shifted", plots.BLUE), ("original", plots.ORANGE)]:
    plots.curve(ax, mean_rho[mean_rho["side"] == side], "rho", color=colour, label=side)
    theirs = curves.get_group(f"{side}_sentences")
    plots.published(ax, theirs, "value", color=colour, label=f"{side}, published")
ax.set(ylabel="mean Spearman's ρ")
plots.legend(figure)
caption = (
    f"Saliency against the swap. Over {by_sentence['row'].nunique()} pairs; bands span the seeds."
    " An AI model read the published curves off the authors' plots, their Figure 6."
)
chapter.figure(figure, "mask_correlation", mean_rho, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def swapped_words_are_salient():
    """When two words are swapped, a probe finds the evidence in those two words.

    From layer 4 up they are the salient ones, with a ρ of about 0.5, which is near the most that
    such a mask allows. In the intact sentence the same words hardly stand out. Twelve layers of
    attention could have spread the news evenly over the sentence, and they do not. This is the
    paper's result, almost to the digit.
    """
    by_side = mean_rho.pivot_table("rho", "layer", "side")
    assert by_side["shifted"].loc[4:].between(0.45, 0.55).all()
    assert by_side["original"].abs().max() < 0.15

    figure, ax = plots.sketch("how far the two\nwords stand out")
    ax.plot(by_side["shifted"], color=plots.BLUE)
    ax.plot(by_side["original"], color=plots.ORANGE)
    ax.text(6, 0.39, "swapped", color=plots.BLUE)
    ax.text(6, 0.17, "left alone", color=plots.ORANGE)
    return figure


# %% [markdown]
# <!-- nulls: M10 -->
#
# ## Without a probe
#
# Saliency describes a trained classifier. To see the model alone, we compare each token with itself
# across the pair. Token $i$ of the original sits at $\pi(i)$ in the shifted sentence, whose vectors
# are $\tilde h$:
#
# $$d_i^\ell = 1 - \cos\big(h_i^\ell,\ \tilde h_{\pi(i)}^\ell\big)$$ (self-distance)
#
# If the two words have $a$ and $b$ tokens, $\pi$ moves the first word's tokens $b$ places to the
# right and the second's $a$ to the left.


# %% tags=["measure"]
@chapter.measure
def distances():
    study = chapter.study("BShift")
    return reduce.targets_only(study.distances(study.table.shifted_pairs()))


# %%
kinds = distances["target"].map({True: "shifted", False: "other"}).rename("tokens")
moved = distances.groupby([kinds, "layer"])["distance"].mean()
by_layer = accuracy.query("layer > 0").groupby("layer")["accuracy"].mean()

# %% tags=["hide-input"]
figure, (left, right) = plots.panels(["Distance", "Probe"], height=2.8)
moved_rows = moved.reset_index()
for kind, colour in [("shifted", plots.GREEN), ("other", plots.PINK)]:
    rows = moved_rows[moved_rows["tokens"] == kind]
    plots.curve(left, rows, "distance", color=colour, label=f"{kind} tokens")
    plots.published(left, curves.get_group(f"{kind}_tokens"), "value", color=colour, label=None)
left.set(ylabel="mean cosine distance")
published = chapter.published("mohebbi2021_tableA1").query("task == 'BShift'")
plots.accuracy(right, accuracy, published, task["majority"].item(), label="probe")
plots.legend(figure, columns=5)
chapter.save("accuracy", accuracy)
caption = "How far a swap moves each token. Beside it is the accuracy; the paper's Figure 7."
chapter.figure(figure, "distances", moved_rows.merge(by_layer.reset_index()), caption)


# %% tags=["measure", "hide-input"]
@chapter.measure
def compared():
    return chapter.compare({"BShift": chapter.study("BShift")})


chapter.show_compared(compared)

# %% [markdown]
# <!-- nulls: M11 -->
#
# ## Moved, or broken?
#
# A random swap does two things: it moves two words, and it usually breaks the sentence. To part
# them, we exchange two adjectives (*a cold grey dawn*), or a verb and the adverb in *-ly* after it
# (*she spoke softly*). If the model and the probe notice only the moving, these swaps will do as
# much as random ones. The control is not perfect: it moves other kinds of words, a parser may have
# chosen them, and English prefers some orders of adjectives. Such words are rare, so we take them
# from the validation sentences too.


# %% tags=["measure"]
def effects(study, pairs):
    """How far the swap moves each token, and the probability of "intact" before and after it."""
    columns = ["row", "document", "seed", "layer", "score"]
    sides = pairs.groupby("side")
    return {
        "distances": reduce.targets_only(study.distances(pairs)),
        "intact": {side: study.predictions(on=rows).filter(columns) for side, rows in sides},
    }


@chapter.measure
def swaps():
    study = chapter.study("BShift")
    pairs = {
        "at random": study.table.shifted_pairs(),
        "grammatical": study.table.grammatical_pairs(),
    }
    if any(rows.index.nunique() < 10 for rows in pairs.values()):
        return {}
    return {kind: effects(study, rows) for kind, rows in pairs.items()}


# %%
def effect_draws(measured, kind):
    moved = bootstrap.means(measured["distances"].query("target"), "distance", kind)
    before, after = (
        bootstrap.means(measured["intact"][side].query("layer > 0"), "score", kind)
        for side in ("original", "shifted")
    )
    return {"distance of the two words": moved, "rise in P(shifted)": before - after}


by_swap = {
    (measure, kind): bootstrap.intervals(draws)
    for kind, measured in swaps.items()
    for measure, draws in effect_draws(measured, kind).items()
}

# %% tags=["hide-input"]
if swaps:
    swap_curves = pd.concat(by_swap, names=["measure", "swap"]).reset_index()
    counts = {kind: swap["distances"]["row"].nunique() for kind, swap in swaps.items()}
    figure, axes = plots.panels(["The model", "The probe"], height=2.6)
    for ax, (measure, rows) in zip(axes, swap_curves.groupby("measure"), strict=True):
        for kind, colour, marker in [
            ("at random", plots.BLUE, "o"),
            ("grammatical", plots.ORANGE, "s"),
        ]:
            curve = rows[rows["swap"] == kind]
            plots.interval_curve(ax, curve, color=colour, marker=marker, ms=4, label=kind)
        ax.set(ylabel=measure)
    plots.legend(figure)
    caption = (
        f"Two kinds of swap. {counts['at random']:,} at random and {counts['grammatical']:,}"
        " grammatical ones, with 95% intervals."
    )
    chapter.figure(figure, "swaps", swap_curves, caption)
else:
    chapter.note("The control needs ten held-out sentences with such words, and parts of speech.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_probe_notices_breaking():
    """It is the broken grammar that BERT notices, more than the moving.

    At layer 1 both kinds of swap move the two words about equally far: that much is position. From
    there they part. In the upper half, a grammatical swap moves the words less than half as far,
    and raises the probe's suspicion by a sixth as much or less. There are under forty such swaps,
    so trust the gap and not its exact size.
    """
    effect = swap_curves.pivot_table("value", "layer", ["measure", "swap"])
    share = effect.xs("grammatical", axis=1, level=1) / effect.xs("at random", axis=1, level=1)
    assert 0.7 < share["distance of the two words"][1] < 1.3
    assert share["distance of the two words"].loc[7:].max() < 0.5
    assert share["rise in P(shifted)"].loc[7:].max() < 1 / 6
    assert swaps["grammatical"]["distances"]["row"].nunique() in range(20, 40)


# %% tags=["hide-input"]
best = by_layer.idxmax()
ratio = moved.loc["shifted"] / moved.loc["other"]
at_best = mean_rho[mean_rho["layer"] == best].groupby("side")["rho"].mean()
chapter.answer(
    f"The probe scores {by_layer[1]:.2f} at layer 1 and peaks at {by_layer[best]:.2f} in layer",
    f"{best}. There, saliency correlates with the swapped words at ρ =",
    f"{number(at_best['shifted'])} in shifted sentences, against {number(at_best['original'])} in",
    f"intact ones. The swapped tokens move {ratio.min():.1f} to {ratio.max():.1f} times as far as",
    "the others, and across the layers their distance correlates with accuracy at r =",
    f"{number(moved.loc['shifted'].corr(by_layer))}.",
)

# %% [markdown]
# **What the paper found.** In shifted sentences, $\rho$ climbs over the first four layers to about
# 0.5; in intact ones it stays near zero. The swapped tokens move several times as far as the rest,
# and their distance rises with the probe's accuracy. The authors conclude that BERT records the
# oddity in the tokens that cause it.
#
# Two cautions. A swapped word gets another position embedding in any model, trained or not. And two
# curves that both rise with depth will correlate, whatever their causes. The claim M12 therefore
# tries the bare layer number in place of the distance. It also gives the correlation *detrended*,
# after subtracting from each curve the straight line that fits it best.


# %% tags=["hide-input", "claims"]
def follows_accuracy(curves):
    curve, correct = curves
    both = curve, mohebbi.accuracy_draws(correct, "BShift")
    return [
        require("r with accuracy", bootstrap.correlate(*both), ">=", 0.7),
        beside("r, detrended", bootstrap.correlate(*map(bootstrap.detrended, both))),
    ]


swapped = mohebbi.distance_draws(distances, "BShift pairs")[0]

# %% tags=["hide-input", "claims"]
chapter.claims.judge("M9", mohebbi.m9_upper_half_detects_swaps, correct, correct_with_fewer)
chapter.claims.judge("M10", mohebbi.m10_saliency_finds_swaps, rho, rho_with_fewer)
chapter.claims.judge("M11", mohebbi.m11_swapped_tokens_move, distances)
remark = "The rule is weak: where accuracy rises with depth, almost any rising curve meets it."
nulls = {"layer number": (swapped.columns, correct)}
chapter.claims.judge("M12", follows_accuracy, (swapped, correct), nulls=nulls, remark=remark)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** A mean can hide exceptions. At the best layer, in what share of the shifted sentences is
# $\rho$ positive?

# %% tags=["solution"]
# A share near 1 on the shifted side says that the mean speaks for nearly every sentence.
at_layer = by_sentence[by_sentence["layer"] == best]
(at_layer["r"] > 0).groupby("side").mean().to_frame("share above zero").round(2)

# %% [markdown] tags=["exercise"]
# **2.** Does the damage stay in the two words? Follow the *ratio* of their distance to that of the
# others, layer by layer.

# %% tags=["solution"]
# Where it falls, the other tokens have begun to notice the swap.
ratio.to_frame("ratio").T.round(1)
