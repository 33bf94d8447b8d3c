# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where does an exchange of clauses show?
#
# *She lit the lantern and the moths came* tells a story. *The moths came and she lit the lantern*
# is just as grammatical, but tells another, less likely one. In the CoordInv task, half of the
# sentences have their two clauses exchanged like this. No word is out of place, so where could a
# model record that something is odd? Section 6.3 of Mohebbi et al. (2021) points to the
# *coordinator*, the *and* or *but* between the clauses.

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
cross_fit = None  # True ranks the tokens of every sentence, each by probes that never saw it
coordinators = "but and"  # the words to follow

# %%
import pandas as pd
from scipy.spatial.distance import cosine

from lib import plots
from lib.stats import bootstrap
from lib.stats.tokens import top_types
from probebook import Chapter, reduce
from probebook.claims import mohebbi
from probebook.claims.checks import beside, peak, require
from probebook.markup import code, listing, number

chapter = Chapter("clause_order", globals())
words = coordinators.split()

# %% [markdown]
# ## Accuracy
#
# Both classes hold the same kinds of words and clause lengths. So at the bottom of the model, where
# a sentence vector is little more than a bag of words, the probe should be near chance. If it is
# not, suspect a short cut in the data. For the claims at the end, we also keep which test sentences
# are right, and train on fewer sentences.


# %% tags=["measure"]
@chapter.measure
def task():
    return chapter.describe(chapter.study("CoordInv"))


@chapter.measure
def accuracy():
    return chapter.study("CoordInv").accuracy(by_seed=True)


@chapter.measure
def correct():
    return chapter.study("CoordInv").accuracy(by_row=True)


@chapter.measure
def correct_with_fewer():
    return chapter.with_fewer(lambda study: study.accuracy(by_row=True), chapter.study("CoordInv"))


# %%
published = chapter.published("mohebbi2021_tableA1").query("task == 'CoordInv'")
figure, (ax,) = plots.panels([""], height=2.5)
plots.accuracy(ax, accuracy, published, task["majority"].item())
plots.legend(figure)
chapter.figure(figure, "accuracy", accuracy, "Accuracy by layer. The band spans the seeds.")


# %% tags=["measure", "hide-input"]
@chapter.measure
def compared():
    return chapter.compare({"CoordInv": chapter.study("CoordInv")})


chapter.show_compared(compared)

# %% [markdown]
# ## The most salient tokens
#
# We rank the frequent token types by their mean signed saliency, as for [tense and
# number](04_tense_and_number.ipynb). Where the probe is near chance, this ranking is noise. With
# `cross_fit`, it counts every sentence here too, and the runs on fewer keep the one test split.


# %% tags=["measure"]
def token_saliency():
    task = chapter.task("CoordInv")
    return chapter.study(task.cross_fitted() if chapter.settings.cross_fit else task).saliency()


@chapter.measure
def saliency():
    return reduce.frequent_tokens(token_saliency())


@chapter.measure
def saliency_with_fewer():
    study = chapter.study("CoordInv")
    return chapter.with_fewer(
        lambda smaller: reduce.frequent_tokens(smaller.saliency()), study, tenths=[1]
    )


# %%
top = top_types(saliency).assign(task="CoordInv", variant="main")
caption = "The tokens that tell clause order. The top four at every layer; the paper's Figure A.6."
chapter.figure(plots.top_tokens(top), "top_tokens", top, caption)


# %% tags=["hide-input", "claims"]
def climbs_and_dips(correct):
    accuracy = mohebbi.accuracy_draws(correct, "CoordInv")
    best, layer = accuracy.max(axis=1), peak(bootstrap.means(correct, "correct", "CoordInv"))
    return [
        require("best layer", layer, ">=", 7, "<=", 11, digits=0),
        require("its lead over layer 1", best - accuracy[1], ">=", 0.08),
        beside("its accuracy", best),
    ]


chapter.claims.judge("M14", climbs_and_dips, correct, correct_with_fewer)
chapter.claims.judge("M15", mohebbi.m15_coordinators_rise, saliency, saliency_with_fewer)

# %% [markdown]
# <!-- nulls: M15 -->
#
# ## Following the coordinator
#
# For each coordinator we draw two panels. On the right is its mean saliency over that of the
# layer's top type. The left one needs no probe: it is the cosine distance of a token to itself when
# the clauses change places,
#
# $$d_i^\ell = 1 - \cos\big(h_i^\ell,\ \tilde h_{\pi(i)}^\ell\big),$$ (clause-distance)
#
# where $\pi$ follows token $i$ to its new position. The other tokens of the same sentences are the
# baseline. It is a hard one, since their positions change more than that of the coordinator, which
# stays between the clauses. Cosine distance ignores a vector's length: it is 0 for the same
# direction, and 1 at a right angle.

# %%
toy = {"longer": [3, 0], "half turned": [1, 1], "at a right angle": [0, 1]}
apart = {name: round(cosine([1, 0], h), 2) for name, h in toy.items()}
pd.DataFrame(apart, ["distance from (1, 0)"])

# %% [markdown]
# No sentence appears in both orders. As the authors do, we take the inverted test sentences and
# restore each by exchanging the text around its coordinator. A comma before the coordinator stays
# there, the final mark stays last, and the capital stays first. We take the coordinators' saliency
# even if they are too rare to be ranked.


# %% tags=["measure"]
@chapter.measure
def distances():
    study = chapter.study("CoordInv")
    pairs = study.table.restored_pairs()
    return reduce.targets_only(study.distances(pairs)) if len(pairs) else None


@chapter.measure
def coordinators():
    tokens = token_saliency()
    rows = tokens[(tokens["role"] == "word") & tokens["text"].isin(words)]
    return rows.pivot_table("saliency", "layer", "text")


# %%
joined = {word: mohebbi.joined_by(distances, word) for word in words if distances is not None}
followed = [word for word, rows in joined.items() if len(rows)]
if not followed:
    chapter.stop(f"No inverted test sentence is joined by one of: {' '.join(words)}.")
by_layer = accuracy.query("layer > 0").groupby("layer")["accuracy"].mean()
largest = top.query("rank == 1").set_index("layer")["mean"].abs().replace(0, 1)


def follow(word):
    moved = joined[word].groupby(["target", "layer"])["distance"].mean()
    relative = coordinators.reindex(columns=[word])[word] / largest
    columns = {"saliency": relative, "coordinator": moved.loc[True], "others": moved.loc[False]}
    return pd.DataFrame({"accuracy": by_layer, **columns})


curves = pd.concat({word: follow(word) for word in followed}, names=["word"])

# %% tags=["hide-input"]
theirs = chapter.published("mohebbi2021_curves").query("task == 'CoordInv'")
titles = [f"“{word}”: {what}" for word in followed for what in ("distance", "saliency")]
figure, axes = plots.panels(titles, columns=2, height=2.1, sharex=True, sharey="col")
for row, word in enumerate(followed):
    left, right = axes[2 * row : 2 * row + 2]
    ours = curves.loc[word].reset_index()
    for ax, column, series, quantity, colour, label in [
        (left, "coordinator", word, "cosine_distance", plots.GREEN, "coordinator"),
        (left, "others", f"other_tokens_{word}", "cosine_distance", plots.PINK, "other tokens"),
        (right, "saliency", word, "normalised_saliency", plots.GREEN, None),
    ]:
        plots.curve(ax, ours, column, color=colour, label=label)
        rows = theirs[(theirs["series"] == series) & (theirs["quantity"] == quantity)]
        plots.published(ax, rows, "value", color=colour, label=None)
    left.set(ylabel="mean cosine distance")
    right.set(ylabel="relative saliency")
plots.legend(figure, columns=5)
counts = listing(f"{joined[word]['row'].nunique()} pairs with “{word}”" for word in followed)
caption = (
    f"The coordinators. Distances are from {counts}. An AI model read the dashed curves off"
    " the authors' plots, their Figure 10."
)
chapter.figure(figure, "coordinators", curves, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_coordinator_carries_clause_order():
    """When two clauses change places, it shows in the *and* or *but* between them.

    That word stays in the middle, and no word is out of place. Yet from layer 6 up its vector
    changes about three times as much as the others do, and in nearly all of those layers it is the
    probe's most salient token on average. BERT seems to keep the relation of two clauses on the
    word that joins them.

    It is a faint signal. The probe is still wrong about three times in ten, and in the lowest
    layers, where it only guesses, its top tokens are noise.
    """
    upper = curves.query("layer >= 6").groupby("word").mean()
    assert (upper["coordinator"] / upper["others"]).between(2.5, 3.5).all()
    assert top.query("rank == 1 and layer >= 6")["token"].isin(["and", "but"]).sum() >= 6
    assert 0.67 < by_layer.max() < 0.73 and by_layer.loc[:2].max() < 0.55


# %% tags=["hide-input"]
def describe(word):
    curve = curves.loc[word]
    upper = curve.loc[chapter.model.like(6)[0] :]
    ratio = upper["coordinator"].mean() / upper["others"].mean()
    with_saliency, with_distance = (
        number(curve[c].corr(by_layer)) for c in ("saliency", "coordinator")
    )
    return (
        f"From layer {upper.index[0]} up, {code(word)} moves {ratio:.1f} times as far as the other"
        f" tokens. Over all the layers, accuracy correlates with its saliency at r ="
        f" {with_saliency} and with its distance at r = {with_distance}."
    )


chapter.answer(
    f"The probe scores {by_layer[1]:.2f} at layer 1 and peaks at {by_layer.max():.2f} in layer",
    f"{by_layer.idxmax()}.",
    *map(describe, followed),
    "The probe averages within noise of chance, so those correlations mean little."
    if by_layer.mean() <= task["chance_ceiling"].item()
    else "",
)

# %% [markdown]
# <!-- nulls: M16 -->
#
# **What the paper found.** Accuracy climbs from 0.55 to 0.76 at layer 9 and then dips. The
# coordinators become the most salient tokens as it climbs, and in the upper half they move about
# three times as far as the other tokens. The text says that those hardly change, although in the
# authors' plot they move more than *but* does in the first two layers.
#
# As with word order, curves that all rise with depth will correlate whatever their causes, so the
# ratio of the distances is better evidence than the correlations. The claim M17 gives those again
# *detrended*, once each curve has lost its own straight line.


# %% tags=["hide-input", "claims"]
def curves_follow_accuracy(frames):
    correct, scores, distances = frames
    accuracy, curves = mohebbi.accuracy_draws(correct, "CoordInv"), {}
    ranking = None if scores is None else mohebbi.Ranking(scores, "CoordInv")
    for word in ("but", "and"):
        by_kind = {"saliency": accuracy.columns, "distance": accuracy.columns}  # the null
        if ranking:
            by_kind["saliency"] = ranking.relative(word)
            by_kind["distance"] = mohebbi.coordinator_draws(distances, word)[0]
        curves |= {f"{kind} of “{word}”": curve for kind, curve in by_kind.items()}
    r = {name: bootstrap.correlate(curve, accuracy) for name, curve in curves.items()}
    bends = {
        name: bootstrap.correlate(bootstrap.detrended(curve), bootstrap.detrended(accuracy))
        for name, curve in curves.items()
    }
    return [
        require("values of four ≥ 0.6", (pd.DataFrame(r) >= 0.6).sum(axis=1), ">=", 3, digits=0),
        *(beside(f"r, {name}", draws, ">=", 0.6) for name, draws in r.items()),
        *(beside(f"r, {name}, detrended", draws) for name, draws in bends.items()),
    ]


# %% tags=["hide-input", "claims"]
chapter.claims.judge("M16", mohebbi.m16_coordinators_move, distances)
chapter.claims.judge(
    "M17",
    curves_follow_accuracy,
    (correct, saliency, distances),
    {
        size: (correct_with_fewer[size], scores, distances)
        for size, scores in saliency_with_fewer.items()
    },
    nulls={"layer number": (correct, None, None)},
    remark="The rule is weak: where accuracy rises with depth, almost any rising curve meets it.",
)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Two curves that both rise will correlate. How well does the bare layer number correlate
# with accuracy, beside the first coordinator's curves?

# %% tags=["solution"]
# A curve tells us something only as far as it beats the row for the layer number.
first = curves.loc[followed[0]].reset_index()
first[["layer", "saliency", "coordinator"]].corrwith(first["accuracy"]).to_frame("r").round(2)

# %% [markdown] tags=["exercise"]
# **2.** Does the first coordinator move farther than the other tokens in most sentences, or only on
# average? Look at the top layer.

# %% tags=["solution"]
# A share well above a half says that the mean is not the work of a few pairs.
rows = joined[followed[0]].query("layer == layer.max()")
by_pair = rows.pivot_table("distance", "row", "target")
pd.DataFrame({"share of pairs": [(by_pair[True] > by_pair[False]).mean()]}, followed[:1]).round(2)
