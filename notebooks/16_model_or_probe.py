# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it the model or the probe?
#
# A probe learns, and a transformer has a structure before it is ever trained. Either can produce a
# pattern that we then credit to what the model knows. Neither paper rules this out, so we try two
# *nulls*: runs in which the knowledge is missing and all else is the same.
#
# - **Random weights.** The same architecture and tokenizer, never trained. It still tells words and
#   positions apart, so a swapped word changes in it too. It is also what the released GridLoc code
#   builds.
# - **Shuffled labels.** The pretrained model, with a probe that has nothing to learn.
#
# We put four questions to them, each with one figure. The full tables are folded at the end.
#
# A pattern that a null shows too is no evidence of linguistic knowledge, even where it is real.
# Zhang and Bowman (2018) compared probes with untrained models, Hewitt and Liang (2019) with random
# labels, and Adebayo et al. (2018) put saliency to both tests.
#
# Why should an untrained model score at all? Because random vectors still tell words apart. Here
# three words get random vectors, and a probe recovers whatever labels we give them.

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
tsne_points = None
null_train_size = None  # the most training sentences a task
null_draws = None  # how many times the random weights are drawn
most_tasks = None

# %%
import numpy as np
import pandas as pd

from lib import plots
from probebook import Chapter, reduce
from probebook.claims import mohebbi, niu
from probebook.claims.checks import part_of
from probebook.corpora.tasks import TASK_FILES
from probebook.markup import listing

chapter = Chapter("model_or_probe", globals())
settings, size = chapter.settings, chapter.settings.null_train_size

# %%
toy_vectors, is_past = np.random.default_rng(0).normal(size=(3, 3)), [1, 0, 1]
read = toy_vectors @ np.linalg.solve(toy_vectors, is_past)
pd.DataFrame({"label": is_past, "probe": read}, ["walked", "walks", "ran"]).round(2).abs()

# %% [markdown]
# To save time, the runs on this page are smaller than those of the earlier chapters, so their
# values differ. To be fair to the nulls, the pretrained model is run again on the same terms. The
# parameter `null_train_size` sets the size, and `null_draws` how many untrained models there are.

# %% tags=["hide-input"]
terms = {
    "gridloc_epochs": max(settings.gridloc_epochs // 2, 2),
    "gridloc_seeds": min(settings.gridloc_seeds, settings.seeds),
}
draws = ["random weights", *(f"random weights {n}" for n in range(2, settings.null_draws + 1))]
nulls = [*draws, "shuffled labels"]
versions = ["pretrained", *nulls]


def study_of(version, task):
    if version == "shuffled labels":
        return chapter.study(task.with_shuffled_labels(), **terms)
    seed = draws.index(version) if version in draws else None
    return chapter.study(task, random_weights=seed, **terms)


def small_tasks():
    whole = chapter.tasks(
        *dict.fromkeys(["BShift", "Tense", *TASK_FILES]), most=settings.most_tasks
    )
    validation = max(size // 7, 40)
    return {name: whole[name].cut_down(size, validation) for name in TASK_FILES if name in whole}


def halved_tasks():
    sizes = max(size // 2, 100), max(size // 14, 40)
    return {name: task.cut_down(*sizes) for name, task in small_tasks().items()}


# %% [markdown]
# ## 1. How much can be read from an untrained model?
#
# For each task, a probe reads the mean of the tokens at its best layer, first in the pretrained
# model and then with random weights. Two baselines need no model at all: guessing the commonest
# class, and a bag of words. The gap between the circle and the square is what pretraining adds.


# %% tags=["measure", "hide-input"]
def against_baselines(study):
    untrained, shuffled = study.replace(random_weights=0), study.replace(shuffled_labels=True)
    systems = {"smaller": study, "random weights": untrained, "shuffled labels": shuffled}
    return {
        "task": chapter.describe(study),
        "best": study.best(),
        "baselines": study.baselines(),
        "runs": {name: system.accuracy(by_seed=True) for name, system in systems.items()},
        "codes": {
            "pretrained": study.description_length(),
            "random weights": untrained.description_length(),
        },
    }


@chapter.measure
def baselines():
    tasks = halved_tasks()
    studies = {name: chapter.study(task, probe="mlp", seeds=1) for name, task in tasks.items()}
    by_draw = {name: [] for name in studies}
    for seed in range(settings.null_draws):  # each model reads every task while it is loaded
        for name, study in studies.items():
            by_draw[name].append(study.replace(random_weights=seed).best())
    return {name: against_baselines(studies[name]) | {"draws": by_draw[name]} for name in studies}


# %% tags=["hide-input"]
def by_system(measured):
    table = pd.concat([measured["best"].assign(baseline="pretrained"), measured["baselines"]])
    table = table.set_index("baseline").rename(columns={"accuracy": "value"})
    return table[["value", "low", "high", "p"]].assign(beaten=table["beaten"].eq(True))


facts = pd.concat(measured["task"] for measured in baselines.values()).set_index("task")
scores = {name: by_system(measured) for name, measured in baselines.items()}
scores = pd.concat(scores, names=["task", "system"])

# %% tags=["hide-input"]
looks = {
    "pretrained": (plots.BLUE, "o"),
    "random weights": (plots.ORANGE, "s"),
    "bag of words": (plots.GREEN, "D"),
    "majority class": (plots.GREY, "_"),
}
figure, (ax,) = plots.panels([""], height=3)
for at, (system, (colour, marker)) in enumerate(looks.items()):
    rows = scores.xs(system, level="system")
    places = pd.RangeIndex(len(rows)) + 0.15 * (at - 1.5)
    ax.vlines(places, rows["low"], rows["high"], color=colour, linewidth=1)
    ax.plot(places, rows["value"], marker, color=colour, ms=4.5, label=system)
ax.set_xticks(range(len(facts)), facts.index)
ax.set(xlabel="task", ylabel="test accuracy", ylim=(0, 1.03))
plots.legend(figure)
sizes = " to ".join(dict.fromkeys(f"{end(facts['train']):,}" for end in (min, max)))
caption = (
    f"Baselines. With {sizes} training sentences a task. The 95% intervals treat sentences as"
    " independent, so those of tense and number are too narrow."
)
if "WC" in facts.index:
    caption += f" WC keeps {facts['classes']['WC']} words."
chapter.figure(figure, "baselines", scores, caption)

# %% [markdown] tags=["details"]
# **All six baselines.** These are those of the [report on a table](15_own_data.ipynb), with one
# seed. The model *beats* one if a paired test says so after Holm's correction. Two are handed an
# answer: sentence length on SentLen, and the bag of words on WC.

# %% tags=["details"]
caption = "All six baselines. Test accuracy; layer 0 is the same probe on the model's embeddings."
chapter.table(scores["value"].unstack(sort=False), "all_baselines", scores, caption)
unbeaten = scores.drop(index="pretrained", level="system").query("not beaten").reset_index()
unbeaten = unbeaten.groupby("task", sort=False)["system"].agg(listing)
clauses = [f"{systems} on {task}" for task, systems in unbeaten.items()]
if clauses:
    chapter.say(
        f"These baselines match or outdo the model, or are too close to tell: {'; '.join(clauses)}."
    )
if len(draws) > 1:
    luckiest = pd.Series({name: baselines[name]["draws"]["accuracy"].max() for name in baselines})
    gain = luckiest - scores["value"].xs("random weights", level="system")
    clear = scores["low"].xs("pretrained", level="system") > luckiest
    chapter.say(
        f"Those random weights are the first of {len(draws)} draws. The best draw scores at most",
        f"{gain.max():.2f} more, on {gain.idxmax()}. It lies below the pretrained model's whole",
        f"interval in {clear.sum()} of {len(clear)} tasks.",
    )

runs = [run.assign(variant=v) for task in baselines.values() for v, run in task["runs"].items()]
saved = chapter.save("accuracy", pd.concat(runs).assign(probe="standardised"))


# %% tags=["hide-input", "finding"]
@chapter.finding
def length_and_words_need_no_pretraining():
    """An untrained model gives away a sentence's words and most of its length, but not word order.

    With random weights, a probe gets word content right almost every time, and length four times in
    five. So a high score on those two says little about what BERT has learnt. On swapped words,
    swapped clauses and odd words, the same probe only guesses, and the whole of BERT's lead comes
    from pretraining. Tense and number lie between: there, random weights do better than guessing,
    but worse than a bag of words.
    """
    value = scores["value"].unstack("system")
    untrained, lead = value["random weights"], value["random weights"] - value["majority class"]
    assert untrained["WC"] > 0.98 and 0.77 < untrained["SentLen"] < 0.83
    assert lead[["BShift", "CoordInv", "SOMO"]].abs().max() < 0.035
    between = ["Tense", "SubjNum", "ObjNum"]
    assert lead[between].min() > 0.05 and (untrained < value["bag of words"])[between].all()


# %% [markdown] tags=["details"]
# **Description length** shows how hard a probe had to work (Voita and Titov
# 2020). We send the training labels in blocks, each coded by a probe trained on the earlier ones.
# The *compression* is the cost of a code that knows only the classes' frequencies, divided by this
# cost. At 1 the vectors are of no help. Below 1, the early probes lose more by overfitting than the
# later ones win back, which can happen on a hard task even if the last probe beats chance. The code
# rewards learning from few examples, so it need not rank two models as accuracy does.

# %% tags=["details"]
codes = {
    (name, system): bits for name in baselines for system, bits in baselines[name]["codes"].items()
}
codes = pd.concat(codes, names=["task", "system", None]).droplevel(-1).reset_index()
codes["compression"] = codes["frequency_bits"] / codes["bits"]
figure, axes = plots.panels(facts.index, columns=5, height=1.7, sharex=True)
for ax, (_, rows) in zip(axes, codes.groupby("task", sort=False), strict=True):
    for system, curve in rows.groupby("system"):
        colour, marker = looks[system]
        plots.curve(ax, curve, "compression", color=colour, marker=marker, ms=3, label=system)
    ax.axhline(1, color=plots.GREY, linestyle=":")
plots.legend(figure)
plots.axis_labels(figure, "layer", "compression")
caption = (
    "Description length. Higher is better, and each panel has its own scale. With one seed and one"
    " order of the labels, small gaps mean little."
)
chapter.figure(figure, "description_length", codes, caption)

best = codes.groupby(["task", "system"], sort=False)["compression"].max().unstack(sort=False)
useless = best["pretrained"] <= 1
behind = ~useless & (best["pretrained"] <= best["random weights"])
chapter.say(
    "At their best layers, the pretrained model compresses the labels, and more than the untrained",
    f"one does, in {(~useless & ~behind).sum()} of {len(best)} tasks.",
    f"The untrained one compresses more on {listing(best.index[behind])}." if behind.any() else "",
    f"No pretrained layer compresses {listing(best.index[useless])}." if useless.any() else "",
)

# %% [markdown]
# ## 2. Do moved words stand out without pretraining?
#
# Mohebbi et al. found that when two words are swapped, [their vectors change far more than the
# others](05_word_order.ipynb), and that when two clauses are, [the *and* or *but* between them
# does](07_clause_order.ipynb). No probe is involved, so there are no labels to shuffle.


# %% tags=["measure", "hide-input"]
def distances(study, pairs):
    return reduce.rounded(reduce.targets_only(study.distances(pairs)), "distance")


def geometry_of(version):
    studies = {name: study_of(version, task) for name, task in small_tasks().items()}
    measured = {}
    if (study := studies.get("BShift")) and len(pairs := study.table.shifted_pairs()):
        measured["BShift"] = distances(study, pairs)
        if not chapter.model.why_no_attention_norms:
            changes = reduce.change_by_offset(reduce.centred_changes(study.attention_norms(pairs)))
            measured["changes"] = reduce.rounded(changes, "change", "central")
    if (study := studies.get("CoordInv")) and len(pairs := study.table.restored_pairs()):
        measured["CoordInv"] = distances(study, pairs)
    if study := studies.get("SentLen"):
        kinds = [("closing", ""), ("word", "."), ("word", "the"), ("word", "and")]
        pool = study.table.sampling_pool(settings.gridloc_train_size)
        sample = study.tokens(pool, kinds=kinds, most=settings.tsne_points)
        measured["positions"] = reduce.position_fits(sample)
    return measured


@chapter.measure
def geometry():
    return {version: geometry_of(version) for version in ["pretrained", *draws]}


# %% [markdown] tags=["details"]
# **The papers' rules.** Each table puts the claims' own rules to the pretrained model and to the
# nulls. A rule is *met* if the whole 95% interval satisfies it, *missed* if none of it does, and
# otherwise *open*. These are no verdicts on the papers. First, those that need no probe.

# %% tags=["details"]
statistics = {
    "M3": part_of("positions", mohebbi.m3_position_survives_at_the_end),
    "M11": part_of("BShift", mohebbi.m11_swapped_tokens_move),
    "M13": part_of("changes", mohebbi.m13_change_stays_at_the_pair),
    "M16": part_of("CoordInv", mohebbi.m16_coordinators_move),
}
caption = "Geometry. The vectors and attention norms of both models, on the same sentences."
by_geometry = chapter.claims.compare(statistics, geometry, caption, nulls=nulls)


# %% tags=["hide-input"]
colours = {"pretrained": plots.BLUE, "random weights": plots.ORANGE, "shuffled labels": plots.PINK}


def kind_of(version):
    return version.rstrip(" 0123456789")  # the draws of the random weights are numbered


def draw_beside_nulls(panels, name, caption, *, doubling=False):
    """`panels` gives, by title, a statistic's name, its axis's label and the rule's threshold."""
    values = chapter.claims.values.reindex(columns=["statistic", "version", "value", "low", "high"])
    panels = {
        title: panel for title, panel in panels.items() if panel[0] in set(values["statistic"])
    }
    if not panels:
        chapter.note("This run's tasks or model do not allow this comparison.")
        return
    figure, axes = plots.panels(panels, columns=3, height=2.1)
    for ax, (statistic, label, threshold) in zip(axes, panels.values(), strict=True):
        for at, run in enumerate(values[values["statistic"] == statistic].itertuples()):
            colour = colours[kind := kind_of(run.version)]
            ax.vlines(at, run.low, run.high, colour, linewidth=1)
            ax.plot(at, run.value, "osx"[list(colours).index(kind)], color=colour, label=kind)
        ax.axhline(threshold, color=plots.GREY, linestyle=":", label="what the rule asks")
        ax.set(xticks=[], ylabel=label)
        if doubling:
            ax.set_yscale("log", base=2)
            ax.yaxis.set_major_formatter("{x:g}")
        ax.margins(0.2)
    plots.legend(figure)
    drawn = values[values["statistic"].isin([panel[0] for panel in panels.values()])]
    chapter.figure(figure, name, drawn, f"{caption} Bars are 95% intervals.")


times = "times the others"
panels = {
    "the swapped words": ("least ratio, swapped to others", times, 3),
    "“but”, between swapped clauses": ("“but” over other tokens, layers 6–12", times, 1.5),
    "“and”, between swapped clauses": ("“and” over other tokens, layers 6–12", times, 1.5),
}
caption = "How far they move. Each square is another draw of the random weights."
draw_beside_nulls(panels, "moved", caption, doubling=True)


# %% tags=["hide-input", "finding"]
@chapter.finding
def swapped_tokens_move_in_any_model():
    """Swapped tokens move in an untrained model too, but coordinators do not stand out in it.

    A token that changes place gets another position embedding, so its vector must change. Every
    draw of the random weights meets the rule for that reason alone. It takes a trained
    model to make *and* and *but* respond most to the order of the clauses around them.
    """
    assert (by_geometry.loc["M11"] == "met").all()
    assert by_geometry.loc["M16"].tolist() == ["met", "missed", "missed", "missed"]


# %% [markdown]
# ## 3. Are the same tokens salient without pretraining?
#
# The earlier chapters found five patterns of saliency, such as endings for tense and the last
# tokens for length. An untrained model keeps each token's identity in its vector, so a probe can
# find a telltale ending there too. And a token with an unusual vector can stand out to any probe,
# even one that has learnt nothing.


# %% tags=["measure", "hide-input"]
def explained_tasks():
    tasks = small_tasks()
    if "SentLen" in tasks:
        tasks["SentLen"] = tasks["SentLen"].as_word_counts()
    names = ["SentLen", "BShift", "Tense", "ObjNum", "CoordInv"]
    return {name: tasks[name] for name in names if name in tasks}


@chapter.measure
def accuracy():
    tasks = explained_tasks().values()
    return {v: [study_of(v, task).accuracy(by_seed=True) for task in tasks] for v in versions}


# %% [markdown] tags=["details"]
# **The saliency probes' accuracy** says how much each has learnt, on the five tasks of Mohebbi et
# al.


# %% tags=["details"]
def at_best_layer(runs):
    means = runs.groupby(["task", "layer"])[["validation_accuracy", "accuracy"]].mean()
    chosen = means["validation_accuracy"].groupby("task").idxmax()
    return means["accuracy"][chosen].droplevel("layer")


if explained := {version: runs for version, runs in accuracy.items() if len(runs)}:
    learnt = pd.DataFrame({version: at_best_layer(runs) for version, runs in explained.items()})
    caption = (
        "The saliency probes' accuracy. At the layer that the validation split chooses. An estimate"
        " of length is right if it rounds to the number of words."
    )
    chapter.table(learnt.rename_axis(None), "saliency_accuracy", learnt, caption)

# %% [markdown] tags=["details"]
# **The rules on saliency** need many sentences. The earlier chapters can cross-fit to get them,
# whereas these runs have their test split alone. So a rule that held there may be open here, and
# then the comparison decides nothing.


# %% tags=["measure", "hide-input"]
def saliency_of(version):
    measured = {}
    for name, task in explained_tasks().items():
        study = study_of(version, task)
        if name != "BShift":
            scores, layers = study.saliency(), chapter.model.like(*reduce.RANKED_LAYERS[name])
            measured[name] = reduce.frequent_tokens(scores[scores["layer"].isin(layers)])
        elif len(pairs := study.table.shifted_pairs()):
            sides = {side: study.saliency(on=rows) for side, rows in pairs.groupby("side")}
            measured[name] = {side: reduce.mask_correlation(sides[side]) for side in sides}
    return measured


@chapter.measure
def saliency():
    return {version: saliency_of(version) for version in versions}


@chapter.measure
def most_sentences():
    return max(len(task.train) for task in small_tasks().values())


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
saliency = reduce.by_target_word(saliency, target_words)


# %% tags=["details"]
statistics = {
    "M2": part_of("SentLen", mohebbi.m2_final_tokens_lead),
    "M5": part_of("ObjNum", mohebbi.m5_number_tokens_lead),
    "M6": part_of("Tense", mohebbi.m6_verb_endings_lead),
    "M10": part_of("BShift", mohebbi.m10_saliency_finds_swaps),
    "M15": part_of("CoordInv", mohebbi.m15_coordinators_rise),
}
caption = (
    f"Saliency. The papers' probes: {settings.seeds} seeds, up to {most_sentences:,} training"
    " sentences."
)
by_saliency = chapter.claims.compare(statistics, saliency, caption, nulls=nulls)
values = chapter.claims.values

# %% tags=["hide-input"]
panels = {
    "tense: an ending": ("layers of five with an ending in the top 4", "layers, of five", 4),
    "number: “a” or “an”": ("the same for “a” or “an”", "layers, of five", 2),
    "length: a final token": (
        "layers of 8–12 with a final token in the top 2",
        "layers, of five",
        3,
    ),
    "word order: the swapped pair": ("ρ over layers 4–12, shifted", "correlation", 0.25),
    "clause order: “and” or “but”": (
        "layers of 7–12 with either in the top 4",
        "layers, of six",
        4,
    ),
}
caption = (
    "Which tokens stand out. In how many layers the token is among the most salient; for word"
    " order, how well saliency goes with the swap."
)
draw_beside_nulls(panels, "salient", caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def endings_stand_out_without_pretraining():
    """Endings, and less surely articles, stand out in an untrained model.

    In all three draws, an ending is among the top four tokens for tense in every layer that the
    rule looks at, and *a* or *an* is for number in nearly every one. These probes are right only
    about two times in three, and a telltale token is the best clue that they have. So such a
    ranking says where the evidence is in the *sentence*, and not what BERT knows. (BERT's own
    endings stand out only [when every sentence counts](04_tense_and_number.ipynb), which these runs
    leave out.) The other three patterns are different. No null singles out the final tokens, the
    swapped words or the coordinators.
    """
    untrained = values[values["version"].isin(draws)]
    assert untrained.query("id == 'M6'")["value"].tolist() == [5, 5, 5]
    articles = values.query("id == 'M5' and statistic.str.contains('“an”')").set_index("version")
    assert articles["value"][draws].min() >= 4 > articles["value"]["pretrained"]
    assert learnt.loc[["Tense", "ObjNum"], draws].stack().between(0.62, 0.68).all()
    assert (by_saliency.loc[["M2", "M10", "M15"], nulls] == "missed").all(axis=None)


# %% [markdown] tags=["details"]
# **The [control](08_control.ipynb)** compares a full probe with one that had a tenth of the data.
# If the two agree as well on an untrained model, their agreement owes nothing to pretraining.
# Shuffled labels are the weaker test here. Saliency has a sign, and nonsense can point either way,
# so the correlation should be near zero whatever the vectors are like.


# %% tags=["measure", "hide-input"]
def agreement(version, task):
    runs = range(settings.seeds)
    weak = [study_of(version, task.tenth(run)).replace(seeds=[len(runs) + run]) for run in runs]
    full = study_of(version, task).saliency()
    r = reduce.agreement(full, [study.saliency() for study in weak], "pearson")
    return reduce.rounded(r, "r")


@chapter.measure
def control():
    tasks = explained_tasks()
    return {v: {name: agreement(v, task) for name, task in tasks.items()} for v in versions}


control = reduce.by_target_word(control, target_words)


# %% tags=["details"]
caption = "The control. With shuffled labels, each of the two probes has its own shuffle."
statistics = {"M18": mohebbi.m18_a_tenth_agrees}
by_control = chapter.claims.compare(statistics, control, caption, nulls=nulls)

# %% [markdown]
# ## 4. Does GridLoc look in the same place without pretraining?
#
# Niu et al. saw GridLoc's layers [agree on one token](13_token_positions.ipynb), and saw that token
# make linguistic sense. We measure the two apart: how many layers choose the same token, and how
# often the top token is the word that decides the label.


# %% tags=["measure", "hide-input"]
def gridloc_of(version):
    measured = {"tasks": [], "history": [], "layers": {}, "tokens": {}, "targets": {}}
    for name, task in halved_tasks().items():
        study = study_of(version, task.smaller(len(task.train), test=size // 4))
        weights = study.gridloc()
        measured["tasks"].append(chapter.describe(study))
        measured["history"].append(study.gridloc_history())
        measured["layers"][name] = reduce.top_layers(study.gridloc(by_row=True))
        measured["tokens"][name] = reduce.token_choices(weights)
        if len(rows := study.table.with_targets()):
            measured["targets"][name] = reduce.token_choices(study.gridloc(on=rows))
        if name == "TreeDepth":
            measured["words"] = reduce.attended_layers(weights, study.table.tagged(study.test))
    return measured


@chapter.measure
def gridloc():
    return {version: gridloc_of(version) for version in versions}


gridloc = reduce.by_target_word(gridloc, target_words)


# %% [markdown] tags=["details"]
# **GridLoc's accuracy and rules.** All probes are scored on the true labels. One that was trained
# on shuffled labels can stray from chance, either way. Nor has it any reason to prefer a layer, so
# it can meet N8 and N9, which ask only that the weights vary.

# %% tags=["details"]
mapped = gridloc["pretrained"]["tasks"].set_index("task")
right = {
    version: {name: tops["correct"].mean() for name, tops in measured["layers"].items()}
    for version, measured in gridloc.items()
}
right["commonest label"] = mapped["majority"].to_dict()
right = pd.DataFrame(right).rename_axis("task")
caption = (
    f"GridLoc's accuracy. Means over {terms['gridloc_seeds']} seeds at the best of"
    f" {terms['gridloc_epochs']} epochs, with up to"
    f" {mapped['train'].max():,} training and"
    f" {mapped['test'].max():,} test sentences."
)
chapter.table(right.rename_axis(None), "gridloc_accuracy", right, caption)

statistics = {
    "N7": part_of("history", niu.n7_only_surface_tasks_stand_apart),
    "N8": part_of("layers", niu.n8_layers_vary_by_sentence),
    "N9": part_of("layers", niu.n9_layers_vary_by_seed),
    "N10": part_of("history", niu.n10_weights_settle),
    "N11": part_of("tokens", niu.n11_layers_pick_one_token),
    "N12": part_of("tokens", niu.n12_tree_depth_is_the_exception),
    "N13": part_of("tokens", niu.n13_length_looks_at_the_opening),
    "N14": part_of("targets", niu.n14_probes_look_at_the_deciding_word),
    "N15": part_of("targets", niu.n15_word_order_looks_at_the_swap),
    "N16": part_of("targets", niu.n16_top_constituents_look_at_the_start),
    "N17": part_of("words", niu.n17_prepositions_are_attended_low),
    "N18": part_of("words", niu.n18_tags_go_with_layers),
}
caption = (
    "GridLoc. The pretrained column repeats the earlier chapters' claims on a shorter run, and so"
    " also shows how far they depend on its size."
)
by_gridloc = chapter.claims.compare(statistics, gridloc, caption, nulls=nulls)
values = chapter.claims.values


# %% tags=["hide-input"]
def by_task(part, column):
    """A row for each task, and a column for each version."""
    return pd.DataFrame(
        {
            version: {name: choices[column].mean() for name, choices in measured[part].items()}
            for version, measured in gridloc.items()
        }
    ).rename_axis("task")


vertical = by_task("tokens", "agreement")
panels = {
    "layers that agree on a token": vertical,
    "top token on target": by_task("targets", "hit"),
}
figure, axes = plots.panels(panels, height=2.9, sharey=True)
for ax, shares in zip(axes, panels.values(), strict=True):
    for version in shares:
        at = list(colours).index(kind := kind_of(version))
        places = np.arange(len(shares)) + 0.2 * (at - 1)
        ax.plot(places, shares[version], "osx"[at], color=colours[kind], ms=4.5, label=kind)
    ax.set_xticks(range(len(shares)), shares.index, rotation=90)
axes[0].set(ylabel="share", ylim=(0, 1.03))
plots.legend(figure)
caption = "Where GridLoc looks. Means over the test sentences and the seeds."
chapter.figure(figure, "vertical_lines", pd.concat(panels, names=["measure"]), caption)
trained, untrained = vertical["pretrained"].mean(), vertical[draws].mean(axis=None)
chapter.say(
    f"The share of layers that agree is {trained:.2f} for the pretrained model, and",
    f"{untrained:.2f} with random weights.",
    "So vertical lines need no pretraining."
    if untrained >= max(trained, niu.VERTICAL_SHARE)
    else "",
)


# %% tags=["hide-input", "finding"]
@chapter.finding
def vertical_lines_need_no_pretraining():
    """GridLoc's layers agree on a token even without pretraining, but often on the wrong one.

    They agree about as often with random weights, and its seeds disagree on the layer under every
    null. So neither pattern shows what BERT has learnt. What pretraining changes is *which* token
    is chosen: no null finds the swapped pair, or the word that decides tense or number. Random
    weights do find the word of WC, and the first words for the top constituents, which an embedding
    is enough to point out.
    """
    assert abs(vertical["pretrained"].mean() - vertical[draws].mean(axis=None)) < 0.02
    assert (by_gridloc.loc["N9"] == "met").all()
    assert (by_gridloc.loc[["N14", "N15"], "pretrained"] == "met").all()
    shares = values.pivot_table("value", "statistic", "version")
    lost = ["share in the swapped pair", "share, Tense", "share, SubjNum", "share, ObjNum"]
    assert shares.loc[lost, nulls].max(axis=None) < 0.25
    assert shares.loc[["share, WC", "share in the first two words"], draws].min(axis=None) > 0.6


# %% tags=["hide-input"]
outcomes = pd.concat([by_geometry, by_saliency, by_control, by_gridloc])
met = outcomes == "met"
sentences = []
if len(outcomes):
    sentences.append(
        f"Of the papers' {len(met)} rules that are tried here, the pretrained model clearly meets"
        f" {met['pretrained'].sum()}."
    )
for null, columns in {"random weights": draws, "shuffled labels": ["shuffled labels"]}.items():
    if outcomes[columns].notna().any(axis=None):
        sentences.append(f"A run with {null} meets {met[columns].any(axis=1).sum()}.")
fair = [name for name in facts.index if name not in ("SentLen", "WC")]
clear = [name for name in fair if name not in unbeaten]
if fair:
    beats = f"In accuracy, the model beats all six baselines on {len(clear)} of {len(fair)} tasks"
    if clear:
        beats += f" ({listing(clear)})"
    if len(fair) < len(facts):
        beats += ", leaving aside those whose label a baseline is handed"
    sentences.insert(0, f"{beats}.")
chapter.answer(*sentences or ["These tasks allow no fair comparison with a null."])

# %% [markdown]
# The [table of verdicts](../verdicts.md) flags every claim whose rule a null clearly meets. A rule
# that is left open may yet be met with more data. Each draw of the random weights has a column
# of its own, and one that meets a rule is enough to flag it. The description lengths have one
# draw, each set of labels has one shuffle, and no interval covers other draws.

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** A probe's score is often quoted against guessing. How much of its lead over guessing is
# left once you subtract the best of the other baselines?

# %% tags=["solution"]
# The second row is the part of the score that nothing simpler can explain.
value = scores["value"].unstack("system", sort=False)
lead = value["pretrained"] - value["majority class"]
left = value["pretrained"] - value.drop(columns="pretrained").max(axis=1)
pd.DataFrame({"over guessing": lead, "over the best baseline": left}).T.round(2)

# %% [markdown] tags=["exercise"]
# **2.** Does an untrained model improve with depth, as the pretrained one does? Compare the top
# layer with layer 0.

# %% tags=["solution"]
# A gain says that the layers add something. The row `smaller` is the pretrained model's.
by_layer = pd.concat(runs).pivot_table("accuracy", ["variant", "task"], "layer")
(by_layer.iloc[:, -1] - by_layer[0]).unstack().loc[["smaller", "random weights"]].round(2)
