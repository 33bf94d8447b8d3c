# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do the two papers agree?
#
# Both papers name the tokens that a probe relies on. Mohebbi et al. find them by gradients, and Niu
# et al. by learnt attention. Neither compares its method with the other's. If both show where a
# property lives, they should pick the same tokens, those should be the tokens that decide the
# label, and a probe should suffer without them. We test all three, on the four tasks with classes
# that both papers study.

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
gridloc_seeds = None
gridloc_epochs = None
gridloc_learning_rate = None
most_tasks = None

# %%
from itertools import combinations

import pandas as pd

from lib import plots
from lib.stats import bootstrap
from lib.stats.tokens import correlations, pooled, top_rows
from probebook import Chapter, reduce
from probebook.markup import listing, number

chapter = Chapter("agreement", globals())

# %% [markdown]
# ## Three rankings
#
# At each layer, each method scores a sentence's tokens.
#
# - **[Saliency](02_probes.ipynb)** explains the probe on the mean vector. Earlier chapters explain
#   the *correct* class. GridLoc is never told that, so here we explain the class that the probe
#   *predicts*.
# - **[GridLoc](11_gridloc.ipynb)** has its token weights.
# - **Integrated gradients** (Sundararajan et al. 2017) are a third opinion, on the same probe as
#   saliency. They average the gradient along the way from a baseline $b$, the mean training vector:
#
# $$\text{IG}_i^\ell = \frac{1}{n}\, \big(h_i^\ell - b^\ell\big) \cdot \int_0^1
# \nabla p_c^\ell\big(b^\ell + t\,(\bar h^\ell - b^\ell)\big)\, dt$$ (integrated-gradients)
#
# The scores of a sentence must add up to $p_c(\bar h) - p_c(b)$. This is called *completeness*, and
# it checks our numerical integral. An opening token such as `[CLS]` is outside the mean, so no
# method may choose it.

# %%
methods, counts = ["saliency", "integrated gradients", "GridLoc"], [0, 1, 2, 4]
pairs = {f"{a} and {b}": (a, b) for a, b in combinations(methods, 2)}
places = ["seed", "row", "layer"]


def studies():
    names = ["BShift", "Tense", "ObjNum", "CoordInv"]
    return chapter.studies(*names, most=chapter.settings.most_tasks)


def rankings(study, on=None):
    """A column for each method, and a row for each token, layer and seed that both probes have."""
    scores = study.saliency(on, explain="prediction")
    integrated = study.saliency(on, method="integrated", explain="prediction")
    integrated = integrated.rename(columns={"saliency": "integrated gradients"})
    weights = study.gridloc(on).rename(columns={"weight": "GridLoc"})
    cell = [*places, "position"]
    scores = scores.merge(integrated[[*cell, "integrated gradients", "incompleteness"]], on=cell)
    return pooled(scores.merge(weights[[*cell, "GridLoc"]], on=cell))


# %% tags=["measure"]
@chapter.measure
def errors():
    return [rankings(study)["incompleteness"].abs().max() for study in studies().values()]


# %% [markdown]
# A method should be judged where its probe works. The figures draw every layer, and for one number
# we take the layer at which the mean probe has its best validation accuracy. `ablations` scores
# both probes with all the tokens, for the table below, and without each ranking's top few, for the
# last section.


# %% tags=["measure"]
@chapter.measure
def tasks():
    return [chapter.describe(study) for study in studies().values()]


@chapter.measure
def accuracy():
    return {name: study.accuracy(by_seed=True) for name, study in studies().items()}


@chapter.measure
def ablations():
    return {
        name: study.ablations(rankings(study), by=methods, counts=counts)
        for name, study in studies().items()
    }


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
ablations = reduce.by_target_word(ablations, target_words)


# %%
best = {
    name: rows.query("layer > 0").groupby("layer")["validation_accuracy"].mean().idxmax()
    for name, rows in accuracy.items()
}
names = list(best)
at_best = {name: rows[rows["layer"] == best[name]] for name, rows in ablations.items()}

# %% tags=["hide-input"]
facts, seed_count = {}, min(chapter.settings.seeds, chapter.settings.gridloc_seeds)
for name, sentences in tasks.set_index("task")["train"].items():
    whole = at_best[name].query("left_out == 0")
    facts[name] = {
        "mean probe: sentences": sentences,
        "layer": best[name],
        "accuracy": whole["correct"].mean(),
        "GridLoc: sentences": min(sentences, chapter.settings.gridloc_train_size or sentences),
        "its accuracy": whole["gridloc_correct"].mean(),
    }
facts = pd.DataFrame(list(facts.values()), pd.Index(facts, name="task"))
caption = (
    f"The two probes. Training sentences, and test accuracy over the {seed_count} seeds that both"
    " have. Near chance, a ranking means little."
)
chapter.table(facts.rename_axis(None), "probes", facts, caption)
chapter.say(
    "Over all the sentences, layers and seeds, the largest error in completeness is",
    f"{max(errors):.1g}, on a probability's scale of 0 to 1.",
)

# %% [markdown]
# ## Do they rank tokens alike?
#
# We take Spearman's $\rho$ between two methods' scores within each sentence, and average it. Bands
# here and below are 95% bootstrap intervals over the test sentences and the seeds. In this toy, two
# methods share their top token and order the rest in opposite ways, which leaves $\rho$ at zero.

# %%
toy = pd.DataFrame({"saliency": [9, 3, 2, 1, 0], "GridLoc": [94, 0, 1, 2, 3]})
toy.T.assign(rho=toy.corr(method="spearman")["saliency"]).round(2)


# %% tags=["measure"]
def rank_correlations(scores):
    return {
        label: reduce.rounded(correlations(scores, *pair, "spearman"), "r")
        for label, pair in pairs.items()
    }


@chapter.measure
def rho():
    return {name: rank_correlations(rankings(study)) for name, study in studies().items()}


rho = reduce.by_target_word(rho, target_words)


# %%
mean_rho = {
    (name, label): bootstrap.intervals(bootstrap.means(by_sentence, "r", name))
    for name in names
    for label, by_sentence in rho[name].items()
}
mean_rho = pd.concat(mean_rho, names=["task", "methods", "layer"])


# %% tags=["hide-input"]
def draw(curves, looks, label):
    drawn = curves.index.unique("task")
    figure, axes = plots.panels(drawn, height=2.3, sharey=True)
    for ax, name in zip(axes, drawn, strict=True):
        for series, look in looks.items():
            plots.interval_curve(ax, curves.xs(name).xs(series).reset_index(), label=series, **look)
    plots.axis_labels(figure, "layer", label)
    return figure


dots = {"color": plots.BLUE, "ms": 3}
# Hollow and without a line, so that saliency shows through where the two coincide.
frames = {"color": plots.GREEN, "marker": "s", "ms": 6, "mfc": "none", "ls": "", "band": False}
looks = dict(zip(pairs, [{"color": plots.GREY, "marker": "^", "ms": 3}, dots, frames], strict=True))
figure = draw(mean_rho, looks, "mean Spearman's ρ")
for ax in figure.axes:
    ax.axhline(0, color=plots.GREY, linestyle=":")
plots.legend(figure)
caption = "Rank agreement. Here and below, the intervals of the squares are in the CSV alone."
chapter.figure(figure, "rank_agreement", mean_rho, caption)
least = mean_rho.xs("saliency and integrated gradients", level="methods")["value"].min()
chapter.say(f"Between the two gradient methods, the lowest ρ of any task and layer is {least:.3f}.")

# %% [markdown]
# Their agreement is an easy test. The baseline moves all of a sentence's scores by the same amount,
# so the two can rank differently only if the gradient *turns* on the way from the baseline. In a
# two-class probe that is nearly linear, it changes its length and hardly its direction. Agreement
# then shows that saliency loses nothing by taking one gradient, and not that either is right.
#
# $\rho$ is a hard test for GridLoc, which may put nearly all its weight on one or two tokens and
# leave the order of the rest to chance. So we also ask how often the *top* token is the same.


# %% tags=["measure"]
def top_tokens(scores):
    """Each method's top token in each sentence and layer, among so many `tokens`."""
    sentences = scores.groupby(places)["target"].agg(tokens="size", chance="mean")
    chosen = {method: top_rows(scores, method, places).reset_index(drop=True) for method in methods}
    columns = [*places, "document", "position", "target"]
    return {m: top.filter(columns).join(sentences, on=places) for m, top in chosen.items()}


@chapter.measure
def tops():
    return {name: top_tokens(rankings(study)) for name, study in studies().items()}


# %%
def same_top(name):
    both = (tops[name][method] for method in ("saliency", "GridLoc"))
    saliency, gridloc = (top[top["layer"] == best[name]].set_index(places) for top in both)
    shared = saliency["position"] == gridloc["position"]
    return {"same": shared.mean(), "chance": (1 / gridloc["tokens"]).mean()}


same = pd.DataFrame(map(same_top, names), pd.Index(names, name="task"))

# %% tags=["hide-input"]
caption = "Top tokens. How often saliency and GridLoc share one, at the mean probe's best layer."
chapter.table(same.T.rename_axis(columns=None), "same_top_token", same, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_methods_share_a_favourite_at_most():
    """Saliency and GridLoc often share a favourite token, but not a ranking.

    For word order, tense and number they pick the same top token about five times as often as
    chance would, or more. Their whole rankings never correlate much above 0.3, at any layer. So
    the faint parts of one method's map say little about the other's.
    """
    assert (same["same"] / same["chance"]).drop("CoordInv").min() > 4.9
    assert 0.3 < mean_rho["value"].xs("saliency and GridLoc", level="methods").max() < 0.33


# %% [markdown]
# ## Do they find the target?
#
# The target is what decides the label: the swapped pair, the main verb or the object. No one word
# decides CoordInv, so there we take the coordinator, which marks where the clauses meet; a probe
# that looks elsewhere is not wrong. We count how often a layer's top token belongs to the target.
# Chance is the target's share of the tokens. For the answer at the end, each GridLoc seed uses the
# layer that it weighs most, its `favourite`. In SentEval's rows, the verb and the object are
# model-labelled, by a parser.


# %% tags=["measure"]
@chapter.measure
def at_targets():
    return {
        name: top_tokens(rankings(study, on=rows))
        for name, study in studies().items()
        if len(rows := study.table.with_targets())
    }


@chapter.measure
def favourite():
    weights = {name: study.gridloc(by_row=True) for name, study in studies().items()}
    means = {name: rows.pivot_table("weight", "seed", "layer") for name, rows in weights.items()}
    return {name: by_seed.idxmax(axis=1).tolist() for name, by_seed in means.items()}


at_targets = reduce.by_target_word(at_targets, target_words)


# %%
hits = {(name, method): at_targets[name][method] for name in at_targets for method in methods}
chance = {name: hits[name, "GridLoc"]["chance"].mean() for name in at_targets}

# %% tags=["hide-input"]
diamonds = {"color": plots.ORANGE, "marker": "D", "ms": 3}
looks = dict(zip(methods, [dots, frames, diamonds], strict=True))
if hits:
    curves = {
        key: bootstrap.intervals(bootstrap.means(top, "target", key[0]))
        for key, top in hits.items()
    }
    curves = pd.concat(curves, names=["task", "method", "layer"])
    figure = draw(curves, looks, "share on the target")
    for ax, level in zip(figure.axes, chance.values(), strict=True):
        ax.axhline(level, color=plots.GREY, linestyle=":", label="chance")
    plots.legend(figure)
    curves["chance"] = curves.index.get_level_values("task").map(chance)
    caption = "Targets. Over the test sentences that have one; for BShift, the shifted ones."
    chapter.figure(figure, "targets", curves, caption)
    rates = {key: top.pivot_table("target", "seed", "layer") for key, top in hits.items()}
    by_seed = pd.DataFrame({key: rate[best[key[0]]] for key, rate in rates.items()})
    name, method = (by_seed.max() - by_seed.min()).idxmax()
    if seed_count > 1:
        chapter.say(
            f"The seeds differ most for {method} on {name}: at layer {best[name]}, they find the",
            f"target in {listing(map('{:.0%}'.format, by_seed[name, method]))} of the sentences.",
        )
if unmarked := [name for name in names if name not in at_targets]:
    chapter.note(f"The targets of {listing(unmarked)} are unknown without a parser.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def both_find_the_swap_and_the_verb():
    """Both methods find the swapped words, and the word that a parser takes for the main verb.

    They part on the object and the coordinator, which GridLoc picks in more than four sentences of
    five, and saliency in a third and a fifth. That is no failure of saliency, which explains a
    different probe. GridLoc can single out one word, and reads the object's number 12 points
    better. The mean probe must take [what hints it can get](04_tense_and_number.ipynb) from the
    whole sentence. Nor does it undo [the coordinator's lead](07_clause_order.ipynb) in saliency: a
    token can be first on average and seldom first in a sentence.
    """
    on_target = by_seed.mean().unstack()
    assert on_target.loc[["BShift", "Tense"]].min(axis=None) > 2 / 3
    assert on_target.loc[["ObjNum", "CoordInv"], "GridLoc"].min() > 0.8
    assert (1 / on_target.loc[["ObjNum", "CoordInv"], "saliency"]).round().tolist() == [3, 5]
    assert round(facts["its accuracy"]["ObjNum"] - facts["accuracy"]["ObjNum"], 2) == 0.12


# %% [markdown]
# ## Do the probes need those tokens?
#
# A ranking is *faithful* (Jacovi and Goldberg 2020) if a probe does worse without its top tokens
# than without as many random ones. We leave them out of the pooling: out of the mean, or out of
# GridLoc's softmax at every layer, where each layer loses its own top tokens. The probes are not
# trained again. Each ranking is tried on both probes, since it may be favoured by the one that it
# came from.
#
# Two things limit this test. The model is not run again, so the tokens that stay still carry what
# they took from the missing ones: a small fall does not show that a word is unimportant. And the
# gradient methods rank by support for the prediction, so removing their top tokens attacks the mean
# probe's answer directly. That can push it below chance, but it also mends some wrong answers.


# %%
def falls(name, probe):
    """Draws of the fall in accuracy, by ranking and number of tokens left out."""
    column = "correct" if probe == "mean probe" else "gridloc_correct"
    right = bootstrap.means(at_best[name], column, name, by=["ranking", "left_out"])
    return right.rsub(right["random", 0], axis=0)


probes = ["mean probe", "GridLoc probe"]
draws = {(name, probe): falls(name, probe) for name in names for probe in probes}
fall = {key: bootstrap.intervals(lost) for key, lost in draws.items()}
beyond = {
    key: bootstrap.intervals(lost.xs(2, axis=1, level=1)[methods].sub(lost["random", 2], axis=0))
    for key, lost in draws.items()
}
beyond = pd.concat(beyond, names=["task", "probe", "ranking"])

# %% tags=["hide-input"]
titles = [f"{name}, {probe}" for probe in probes for name in names]
figure, axes = plots.panels(titles, columns=len(names), height=2.1, sharex=True, sharey=True)
for ax, key in zip(axes, [(name, probe) for probe in probes for name in names], strict=True):
    for ranking, look in (
        looks | {"random": {"color": plots.GREY, "marker": "x", "ms": 3}}
    ).items():
        curve = fall[key].xs(ranking).rename_axis("layer").sort_index().reset_index()
        plots.interval_curve(ax, curve, label=ranking, **look)
    ax.set_xticks(counts)
    ax.title.set_fontsize(9)
plots.legend(figure)
plots.axis_labels(figure, "tokens left out", "fall in test accuracy")
caption = "Faithfulness. The mean probe is that of the layer with the best validation accuracy."
chapter.figure(figure, "faithfulness", pd.concat(fall, names=["task", "probe"]), caption)

# %% tags=["hide-input"]
shown = beyond.apply(lambda row: "{:z.3f} [{:z.3f}, {:z.3f}]".format(*row), axis=1)
shown = shown.unstack("ranking", sort=False).rename_axis(index=[None, None], columns=None)
caption = "Beyond random. The fall without the top two tokens, less that without two random ones."
chapter.table(shown, "beyond_random", beyond, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def a_map_belongs_to_its_probe():
    """Each method is faithful to its own probe, and not always to the other.

    For word order and the object's number, either ranking's top two tokens cost either probe at
    least ten points more than random ones do. Clause order is the warning. There GridLoc's own two
    tokens cost it 22 points more, and saliency's two no more at all. Both probes read the same
    model, so a map of tokens describes the model *and* a probe, and never the model alone.
    """
    lost = beyond["value"].unstack(["probe", "ranking"])
    matched = [("mean probe", "saliency"), ("GridLoc probe", "GridLoc")]
    assert beyond["low"].unstack(["probe", "ranking"])[matched].min(axis=None) > 0
    assert lost.loc[["BShift", "ObjNum"]].min(axis=None) > 0.1
    clauses = lost.loc["CoordInv", "GridLoc probe"]
    assert round(clauses["GridLoc"], 2) == 0.22 and clauses["saliency"] <= 0


# %% tags=["hide-input"]
def share_on_target(name, method):
    shares = [
        by_layer[favourite[name][seed] if method == "GridLoc" else best[name]]
        for seed, by_layer in rates[name, method].iterrows()
    ]
    return f"{pd.Series(shares).mean():.0%}"


def clear_falls(ranking, probe):
    return (beyond.xs((probe, ranking), level=["probe", "ranking"])["low"] > 0).sum()


between = (
    f"{number(mean_rho.loc[(n, 'saliency and GridLoc', best[n]), 'value'])} for {n}" for n in names
)
finds = (
    f"{share_on_target(n, 'saliency')} and {share_on_target(n, 'GridLoc')} for {n}"
    for n in at_targets
)
chapter.answer(
    "At the mean probe's best layer, saliency and GridLoc agree on the order of the tokens at ρ =",
    f"{listing(between)}. They have the same top token in {same['same'].mean():.0%} of the",
    f"sentences, where chance gives {same['chance'].mean():.0%}.",
    f"The top token is on the target, by saliency and by GridLoc, in {'; '.join(finds)}. Chance"
    f" is at most {max(chance.values()):.0%}."
    if hits
    else "",
    "The top two tokens by saliency matter more than random ones to its own probe in",
    f"{clear_falls('saliency', probes[0])} of {len(names)} tasks, and to GridLoc in",
    f"{clear_falls('saliency', probes[1])}. GridLoc's matter more to itself in",
    f"{clear_falls('GridLoc', probes[1])}, and to the mean probe in",
    f"{clear_falls('GridLoc', probes[0])}. That counts the intervals above zero; the smallest",
    f"of all the effects is {100 * beyond['value'].min():z.1f} points of accuracy.",
)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Before two methods can agree, each must agree with itself. How often do the first and the
# last seed of one method share a top token?


# %% tags=["solution"]
# Two methods cannot be expected to agree more often than each does with itself.
def with_itself(top, layer):
    chosen = top[top["layer"] == layer].pivot_table("position", "row", "seed")
    return (chosen.iloc[:, 0] == chosen.iloc[:, -1]).mean()


repeats = {n: {m: with_itself(tops[n][m], best[n]) for m in methods} for n in names}
pd.DataFrame(repeats).round(2)

# %% [markdown] tags=["exercise"]
# **2.** We compared the methods at the mean probe's best layer. At which layer do saliency and
# GridLoc agree most?

# %% tags=["solution"]
# If this is another layer than the best one, our comparison understates their agreement.
by_layer = mean_rho.xs("saliency and GridLoc", level="methods")["value"].unstack("task")
by_layer.agg(["idxmax", "max"]).round(2)
