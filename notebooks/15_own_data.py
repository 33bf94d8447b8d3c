# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where does your label live?
#
# This report takes a model, and a table of labelled sentences or words. It asks at which layers the
# label can be read, and whether that is more than simple baselines manage.

# %% [markdown] tags=["of-the-example"]
# To make one for a table of your own, run `probebook probe mine.csv --model roberta-base`.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
models = None  # several, with commas between them; the first takes the place of `model`
compare = None  # a second model to overlay, or a list of them
table = None  # a path; None takes `data` if that is a table, and otherwise the example
data = "builtin"
encoding = None  # of the files of data, if not UTF-8; None guesses it
text_column = None  # None finds a column by its usual names
text2_column = None  # the second sentence of a pair
label_column = None
split_column = None
group_column = None  # rows with one value there stay together
word_column = None  # to label one word of each text: the word, or its position from 0
span_column = None  # or a span of words; a column called span is found
sheet = None
regression = None  # None estimates the labels only if some have decimals
test = None  # the path of another table to test on, or a list of them
probe = None  # mlp (the default), linear or means
pooling = None  # mean (the default), cls or last
only_layers = None  # such as [4, 8]; the model stops after the last of them
special_tokens = None  # True makes markers that are typed in the text the model's own tokens
profile = "quick"  # smoke, quick, reference, edition or paper
tasks = None
device = None  # None takes the best one present
precision = None  # the model's arithmetic: float32, or bfloat16 or float16
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model
seeds = None  # here and below, None takes the profile's value
epochs = None
gridloc_seeds = None  # 0 leaves GridLoc out
gridloc_epochs = None
gridloc_learning_rate = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from IPython.display import HTML, display

from lib import plots
from lib.stats.bootstrap import DRAWS, EXCHANGES, LEVEL
from lib.stats.tokens import frequent, pooled, top_types
from probebook import Chapter
from probebook.markup import (
    callout,
    code,
    counted,
    excerpt,
    layer_list,
    listing,
    p_value,
    plain,
    row_list,
    shortened,
)

chapter = Chapter("own_data", globals(), reads="table")
settings, facts = chapter.settings, chapter.model
one_token = f"{facts.summary_token} vector"

# %% [markdown]
# ## What was read


# %% tags=["measure", "hide-input"]
@chapter.measure
def read():
    return chapter.what_was_read()


@chapter.measure
def task():
    return chapter.describe(chapter.study())


@chapter.measure
def lengths():
    return chapter.study().lengths()


@chapter.measure
def unread():
    return chapter.unread_text()


@chapter.measure
def predictions():
    return chapter.study().best(by_row=True)


# %% tags=["hide-input"]
rows, classes, cross_validated = read["rows"], read["classes"], read["cross_validated"]
about, numeric, parts = task.iloc[0], not classes, predictions["split"]
tested = rows.index[~parts.isin(["train", "validation"])]
metric, spans = read["metric"], bool(read["slots"])
measure = plots.METRICS[metric]
left_out = read.get("left out", {})


def remarked(scores):
    """A sentence for each kind of score that would mislead if it stood alone."""
    kinds = scores.groupby("remark")["layer"] if "remark" in scores else []
    return [
        f"{remark} This is so at {layer_list(at)}."
        for remark, at in kinds
        if remark and set(at) != {0}
    ]


def with_interval(scores, name=metric):
    """The columns value, low and high, for one of a frame's scores."""
    ends = [f"{name}_{end}" if f"{name}_{end}" in scores else end for end in ("low", "high")]
    return scores[[name, *ends]].set_axis(["value", "low", "high"], axis=1)


# %% tags=["hide-input"]
cut, repeats = rows["row"][lengths["cut"] & (not spans)], rows["row"][rows["repeat"].duplicated()]
torn = rows["row"][rows.groupby("repeat")["target"].transform("nunique") > 1]
uncut = "" if spans else "None runs past the model's limit."
lost_text = [
    doubt for doubt in read.get("doubts", [unread]) if doubt and doubt not in read["sentences"]
]
chapter.say(
    *map(plain, read["sentences"]),
    *map(plain, lost_text),
    "No row was dropped." if read["dropped"].empty else "",
    f"A row's text has {lengths['tokens'].mean():.1f} tokens on average.",
    f"The model's limit is {lengths['tokens'].max()} tokens." if len(cut) else uncut,
    f"Repeats of an earlier text{' and span' if spans else ''}, ignoring case, spacing and final"
    f" punctuation: {row_list(repeats)}."
    if len(repeats)
    else f"No text is repeated{' with the same span' if spans else ''}.",
    f"One text has different labels in {row_list(torn)}." if len(torn) else "",
    f"The rows form {rows['cluster'].nunique():,} independent groups."
    if rows["cluster"].duplicated().any()
    else "",
    "No text or group lies on both sides of a split." if read["leaks"].empty else "",
)
flagged = {"cut": cut, "repeat": repeats, "conflict": torn, "leak": read["leaks"]["row"]}
remarks = [pd.DataFrame({"row": numbers, "reason": why}) for why, numbers in flagged.items()]
remarks = pd.concat([read["dropped"], *remarks]).sort_values("row", kind="stable")
if len(remarks):
    chapter.link(
        "Rows to look at. All of those above, by their numbers in the file.",
        chapter.save("rows", remarks),
    )

# %% tags=["hide-input"]
order = sorted(set(parts), key=lambda part: (part == "test", part))
if numeric:
    sizes = rows.groupby(parts)["target"].describe().loc[order].astype({"count": int})
    caption = "The target. Its distribution in each split."
else:
    sizes = pd.crosstab(rows["label"], parts)[order].assign(all=rows["label"].value_counts())
    sizes = sizes.sort_values("all", ascending=False, kind="stable")
    caption = f"Classes. Rows in each split{', for the 20 largest' if len(classes) > 20 else ''}."
chapter.table(sizes.head(20).rename_axis(index=None, columns=None), "sizes", sizes, caption)

# %% [markdown]
# ## Layers and baselines

# %% [markdown] tags=["of-sentences"]
# A *probe* is a small classifier that reads one vector of each sentence at one layer.
# Layer 0 is the embedding output. A high score alone proves little, so six baselines get the same
# rows and are tuned on the same validation data.
#
# | Baseline | If it does as well, then |
# |---|---|
# | majority class | nothing was learnt (for a numeric target, it is the training mean) |
# | shuffled labels | the same probes do as well when they learn from nonsense |
# | sentence length | the label may just be length |
# | bag of words | knowing which words occur is enough |
# | random weights | the architecture is enough, and the model's training adds nothing |
# | layer 0 | the embeddings of the pooled tokens are enough, and context adds nothing |

# %% [markdown] tags=["of-spans"]
# A *probe* is a small classifier that reads one vector of each span at one layer, or
# those of two spans side by side. Layer 0 is the embedding output, which knows the words but not
# their context. A high score alone proves little, so six baselines get the same rows.
#
# | Baseline | If it does as well, then |
# |---|---|
# | majority class | nothing was learnt (for a numeric target, it is the training mean) |
# | shuffled labels | the same probes do as well when they learn from nonsense |
# | span length | the spans' sizes, or the distance between two, give the label away |
# | word baseline | it is enough to remember each word's commonest label |
# | random weights | the architecture is enough, and the model's training adds nothing |
# | layer 0 | the embeddings of the pooled tokens are enough, and context adds nothing |
#
# The spans of one sentence always form a group.

# %% [markdown]
# The intervals come from drawing the test rows again with replacement, a whole group at a time.
# They show the luck of which rows were tested, and not that of which were learnt from.


# %% tags=["measure", "hide-input"]
def systems():
    """The report's study, two of its baselines, and for sentences the other way of pooling."""
    study = chapter.study()
    studies = {
        "main": study,
        "random weights": study.replace(random_weights=0, keep_tokens=False),
        "shuffled labels": study.replace(shuffled_labels=True),
    }
    if len(chapter.what_was_read()["left out"]) == 2:  # no token vectors are kept to pool from
        return studies
    if settings.pooling == "mean":
        return studies | {one_token: study.replace(pooling=facts.summary_pooling, seeds=[0])}
    return studies | {"mean of the tokens": study.replace(pooling="mean", seeds=[0])}


@chapter.measure
def accuracy():
    return {name: study.accuracy() for name, study in systems().items()}


@chapter.measure
def runs():
    return {name: study.accuracy(by_seed=True) for name, study in systems().items()}


@chapter.measure
def baselines():
    return chapter.study().baselines()


# %% tags=["hide-input"]
majority = "training mean" if numeric else "majority class"
beside = {"r2": "mean_absolute_error", "balanced_accuracy": "accuracy"}
metrics = [metric, beside[metric]] if metric in beside else [metric]
by_baseline = baselines.set_index("baseline")
layered = {name: scores.set_index("layer") for name, scores in accuracy.items()}
flat = [name for name in by_baseline.index if name not in (*layered, "layer 0")]
simple = {name: by_baseline.loc[[name]].set_axis([pd.NA]) for name in flat}
by_system = layered | simple
curves = pd.concat(
    {(m, name): with_interval(scores, m) for m in metrics for name, scores in by_system.items()},
    names=["metric", "system", "layer"],
)
if "auroc" in layered["main"]:
    aurocs = {("auroc", name): each["auroc"].to_frame("value") for name, each in layered.items()}
    curves = pd.concat([curves, pd.concat(aurocs, names=curves.index.names)])
curves = curves.reset_index().astype({"layer": "Int64"})

# %% tags=["hide-input"]
poolings = {"mean": "mean of the tokens", "cls": one_token, "last": "last-token vector"}
reference = list(accuracy)[3:]
looks = {
    "main": {"color": plots.BLUE, "label": poolings[settings.pooling], "zorder": 5},
    **{name: {"color": plots.SKY, "marker": "^", "band": False, "ms": 4} for name in reference},
    "random weights": {"color": plots.ORANGE, "marker": "s", "ms": 4},
    "shuffled labels": {"color": plots.PINK, "marker": "x", "band": False},
    **{name: plots.BASELINE_LINES[name] for name in reversed(simple)},
}
has_auroc = "auroc" in accuracy["main"]
figure, axes = plots.panels([""] * (len(metrics) + has_auroc), height=3.3)
if has_auroc:
    for name, scores in accuracy.items():
        plots.interval_curve(axes[-1], scores, "auroc", **looks[name] | {"band": False})
    axes[-1].set(ylabel="test AUROC")
for ax, shown_metric in zip(axes, metrics, strict=False):
    for name, look in looks.items():
        curve = curves[(curves["metric"] == shown_metric) & (curves["system"] == name)]
        if name in simple:
            ax.axhline(curve["value"].item(), label=name, **look)
        else:
            plots.interval_curve(ax, curve.astype({"layer": int}), **({"label": name} | look))
    ax.set(ylabel=f"test {plots.METRICS.get(shown_metric, 'mean absolute error')}")
plots.legend(figure)
seed_count = runs["main"]["seed"].nunique()
caption = (
    f"Score by layer. From {counted(seed_count, 'seed')}, on {len(tested):,} test rows; the"
    " two bands are 95% intervals. Flat lines are baselines that use no model."
)
caption += f" The probes read the {poolings[settings.pooling]}."
caption += "".join(f" The {name}, with one seed, is for reference." for name in reference)
if has_auroc:
    caption += " AUROC is the chance that a row of each class is put in the right order."
chapter.figure(figure, "scores", curves, caption)
if facts.summary_pooling == "last" and not spans:
    chapter.say(
        "This model has no opening token that sees the whole sentence, so its last token stands"
        " in for one."
    )


# %% tags=["measure", "hide-input"]
def study_of_models():
    return chapter.study(model=chapter.listed_models(), keep_tokens=False)


@chapter.measure
def models():
    study = study_of_models()
    return study.accuracy() if len(study.models) > 1 else None


@chapter.measure
def runs_of_models():
    return study_of_models().accuracy(by_seed=True)


@chapter.measure
def other_tables():
    return study_of_models().accuracy(on=list(settings.test)) if settings.test else None


@chapter.measure_optional
def other_labels():
    """For each other table, the share of its rows that each class has, the commonest first."""
    if not chapter.what_was_read()["classes"] or chapter.what_was_read()["several"]:
        return None
    tables = (chapter.study().predictions(on=file).drop_duplicates("row") for file in settings.test)
    return [rows["label"].value_counts(normalize=True).tolist() for rows in tables]


@chapter.measure
def compared():
    study = chapter.study(keep_tokens=False)
    return chapter.compare({study.table.name: study})


# %% tags=["hide-input"]
every_run = [
    run.assign(variant="main" if name in reference else name) for name, run in runs.items()
]
every_run.append(runs_of_models.query("model != @facts.label").assign(variant="other model"))
link = chapter.save("accuracy", pd.concat(every_run))
chapter.link("Every seed. The same scores, run by run.", link)
chapter.show_compared(compared, f"test {measure}", saved=set(runs_of_models["model"]))
if models is not None:
    figure = plots.scores(models, by_baseline.loc[flat].reset_index(), metric=metric)
    caption = "Models. All had the same rows, folds and seeds. Bands are 95% intervals."
    chapter.figure(figure, "models", models, caption)
other_doubts = []
if other_tables is not None:
    learnt_from = "all of its rows" if cross_validated else "its training split"
    caption = (
        f"Other tables. These probes learnt from the report's table, on {learnt_from}. Bands are"
        " 95% intervals, and dashed lines the scores on that table itself."
    )
    figure = plots.scores(other_tables, metric=metric if spans else None)
    chapter.figure(figure, "other_tables", other_tables, caption)
    other_doubts += read["other tables"]
    for (table_name, label), scores in other_tables.groupby(["table", "model"], sort=False):
        other_doubts += [f"In {table_name}, with {label}: {said}" for said in remarked(scores)]
    for doubt in other_doubts:
        chapter.say(callout("Take care.", plain(doubt), "warning"))

# %% [markdown]
# ### Does the model beat the baselines?
#
# Picking the best of many layers by its test score would flatter the model. So each fold picks its
# layer on its own validation rows, and so do the two baselines that have layers. To test a lead, we
# let the two sides exchange their predictions at random, group by group, and count how often the
# gap is as wide. Holm's correction allows for making six such tests.


# %% tags=["measure", "hide-input"]
@chapter.measure
def best():
    return chapter.study().best()


leads = by_baseline[["lead", "lead_low", "lead_high", "p", "beaten"]]
versus, score = with_interval(by_baseline).join(leads), with_interval(best).iloc[0]
beats_guessing = versus["beaten"][[majority, "shuffled labels"]].all()


# %% tags=["hide-input"]
def spanned(value, low, high):
    return f"{value:z.3f}" if low == high else f"{value:z.3f} ({low:z.3f} to {high:z.3f})"


shown = pd.DataFrame(
    {
        measure: [spanned(*row) for row in versus[["value", "low", "high"]].to_numpy()],
        "the model's lead": [spanned(*row) for row in versus.filter(like="lead").to_numpy()],
        "corrected": versus["p"].map(p_value),
        "beaten": versus["beaten"].map({True: "yes", False: "no"}),
    }
).rename_axis(None)
shown.loc["the model"] = [spanned(*score), "", "", ""]
caption = "Baselines. Scores and paired differences. Unlike p, the 95% intervals are uncorrected."
data_behind = pd.concat([versus, score.to_frame("the model").T]).rename_axis("system")
chapter.table(shown, "baselines", data_behind, caption)

# %% [markdown]
# ### Which layers are as good as the best?
#
# The best layer is the one with the highest validation score, and each fold has its own. The same
# test compares every layer with that choice, on the test rows. A layer that cannot be told from the
# best may still be worse: with few rows, little can be told apart.


# %% tags=["measure", "hide-input"]
@chapter.measure
def layers():
    return chapter.study().layers()


by_layer = layers.set_index("layer")
best_layers = by_layer.query("best_in_folds > 0").index
peak = int(by_layer["value"].idxmax())
good = best_layers.union(by_layer.query("against_the_best != 'lower'").index)

# %% tags=["hide-input"]
shown = pd.DataFrame(
    {
        measure: [spanned(*row) for row in by_layer[["value", "low", "high"]].to_numpy()],
        "best on validation": [counted(n, "fold") if n else "" for n in by_layer["best_in_folds"]],
        "corrected": by_layer["p"].map(p_value),
        "against the best": by_layer["against_the_best"],
    }
)
caption = "Layers. Test scores, with 95% intervals."
chapter.table(shown.rename_axis(index=None, columns="layer"), "layers", by_layer, caption)
for doubt in remarked(layers):
    chapter.say(callout("Take care.", plain(doubt), "warning"))
if not beats_guessing:
    warning = "The probes are not shown to beat guessing, so what follows may be noise."
    chapter.say(callout("Take care.", warning, "warning"))

# %% [markdown] tags=["of-spans"]
# ## Selectivity
#
# A probe may score well just by remembering each word. The *control task* of Hewitt and Liang
# (2019) measures how far it can. Every word type, in lower case, gets one label at random, drawn as
# often as the real ones occur, and the same probes learn those. *Selectivity* is the real accuracy
# minus the control's. Where it is low, the probe's memory may explain its score. Memory takes
# longer to train than a rule, so few epochs flatter it.


# %% tags=["measure", "hide-input", "of-spans"]
@chapter.measure
def selectivity():
    return None if chapter.what_was_read()["why no control"] else chapter.study().selectivity()


# %% tags=["hide-input", "of-spans"]
if selectivity is not None:
    caption = (
        "Selectivity. Means over the seeds, on the same test rows. The band is a 95% interval."
    )
    chapter.figure(plots.selectivity({"": selectivity}), "selectivity", selectivity, caption)
elif spans:
    chapter.note(read["why no control"])

# %% [markdown]
# ## Description length
#
# Two layers can reach the same score, and one of them need far fewer examples to get there. The
# *online code* of Voita and Titov (2020) measures that. The labels are sent in blocks that end at
# $t_1 < t_2 < \dots$, each about twice the last. The first block costs $\log_2 K$ bits a label, for
# $K$ classes. Each later one is coded by a probe $p_i$ that has learnt from all that went before:
#
# $$L = t_1 \log_2 K - \sum_i \sum_{j = t_i + 1}^{t_{i+1}} \log_2 p_i(y_j \mid x_j)$$ (online-code)
#
# Fewer bits mean that the label is easier to read. The line to beat is a code that knows only how
# common each class has been so far.


# %% tags=["measure", "hide-input"]
@chapter.measure
def codes():
    return {name: systems()[name].description_length() for name in ("main", "random weights")}


# %% tags=["hide-input"]
bits = pd.concat(codes, names=["system", None]).reset_index("system").reset_index(drop=True)
bits["value"] = bits["bits"] / bits["labels"]
bits["compression"] = bits["uniform_bits"] / bits["bits"]
sent = bits.iloc[0]
figure, (ax,) = plots.panels([""], height=2.6)
for name, curve in bits.groupby("system"):
    plots.interval_curve(ax, curve, **({"label": name} | looks[name] | {"band": False}))
by_frequency = sent["frequency_bits"] / sent["labels"]
ax.axhline(by_frequency, label="class frequencies", **looks[majority])
ax.set(ylabel="bits a label", ylim=(0, None))
plots.legend(figure)
caption = f"Description length. One seed and one order of {sent['labels']:,} labels."
caption += f" Each probe trains for at most {settings.epochs} epochs; more may shorten the code."
caption += " It uses the probes with a hidden layer." if settings.probe != "mlp" else ""
caption += " The target is cut into quartiles for this." if numeric else ""
caption += " Each distinct set of labels counts as a class." if read["several"] else ""
chapter.figure(
    figure, "description_length", bits.rename(columns={"value": "bits_a_label"}), caption
)
shortest = bits.loc[bits.groupby("system")["bits"].idxmin()].set_index("system")
chapter.say(
    f"The code is shortest at layer {shortest['layer']['main']}, with",
    f"{shortest['value']['main']:.2f} bits a label. Random weights need at least",
    f"{shortest['value']['random weights']:.2f}, and class frequencies {by_frequency:.2f}.",
)

# %% [markdown] tags=["of-sentences"]
# ## Tokens

# %% [markdown] tags=["of-sentences", "of-saliency"]
# The saliency of Mohebbi et al. (2021) multiplies a token's vector $h_i$ by the gradient of the
# right class's probability $p_c$. These probes read vectors from which the training mean $\mu$ is
# taken away, so we take it away here too:
#
# $$s_i = \frac{\partial p_c}{\partial \bar h} \cdot (h_i - \mu), \qquad
# \text{share}_i = \frac{s_i}{\sum_j |s_j|}$$ (saliency-share)
#
# A positive share pushes the probe towards the right label; for a numeric target, towards the right
# side of the mean. Shares keep the few sentences on which a probe hesitates from outweighing the
# rest. Only test rows count. A token is ranked if it is in at least five of them, and in 1.28% as
# in the paper; if none is, the commonest are ranked.


# %% tags=["measure", "hide-input", "of-sentences"]
@chapter.measure
def saliency():
    if "saliency" in chapter.what_was_read()["left out"]:
        return None
    return chapter.study().saliency(by_seed=False)


def ranked(shares, count):
    return top_types(frequent(shares, as_in_paper=False), count)


# %% tags=["hide-input", "of-sentences"]
if saliency is not None:
    top = ranked(pooled(saliency), 4).rename(columns={"mean": "share"})
    top = top.assign(task=about.task, variant="main")
    figure = plots.top_tokens(top, measure="mean share, relative to the layer's top token")
    caption = "Top tokens. The four with the highest mean share at each layer."
    chapter.figure(figure, "top_tokens", top, caption)
elif not spans:
    chapter.note(left_out.get("saliency", "Saliency needs mean pooling."))

# %% [markdown] tags=["of-sentences", "of-saliency"]
# A rare word is split into several tokens. For each class we therefore add up the pieces of each
# word, and average over the layers that are as good as the best.


# %% tags=["of-sentences", "hide-input"]
def top_words(shares, count):
    """The leading whole words, with their mean shares over the good layers."""
    pieces = shares[(shares["word"] >= 0) & shares["layer"].isin(good)]
    words = pieces.groupby(["row", "word", "whole"])["saliency"].sum() / len(good)
    top = ranked(
        words.rename_axis(["row", "position", "token"]).reset_index().assign(layer=0), count
    )
    top = top.assign(word=top["token"], saliency=top["mean"])
    return top.query("saliency > 0")[["word", "saliency", "rank", "sentences"]]


sides = np.where(rows["target"] < rows["target"].mean(), "below the mean", "above the mean")
class_of = pd.Series(sides if numeric else rows["label"].to_numpy(), rows["row"])

# %% tags=["hide-input", "of-sentences"]
leading = []
if saliency is not None:
    leading = top_words(saliency, 3)
    of_class = saliency.groupby(saliency["row"].map(class_of))
    by_class = {name: top_words(shares, 6) for name, shares in of_class}
    by_class = pd.concat(by_class, names=["class", None]).reset_index("class")
    named = [f"{row.word} ({row.saliency:z.2f})" for row in by_class.itertuples()]
    cells = by_class.assign(cell=named)
    shown = cells.pivot(index="class", columns="rank", values="cell")
    shown = shown if numeric else shown.reindex(sizes.index[:20]).dropna(how="all")
    caption = "Top words by class. In lower case, with their mean shares in that class's rows."
    chapter.table(shown.rename_axis(None), "top_words", by_class, caption)

# %% [markdown] tags=["of-sentences"]
# ## A second opinion: GridLoc
#
# GridLoc (Niu et al. 2022) uses no gradients. It is one probe that sees every token at every layer,
# and learns weights that say where to look. It trains on the first fold. Its weights mean something
# only if it has learnt the task.


# %% tags=["measure", "hide-input", "of-sentences"]
def first_fold():
    if "GridLoc" in chapter.what_was_read()["left out"]:
        return None
    study = chapter.study()
    return study.replace(study.table.first_fold())


@chapter.measure
def gridloc():
    if (study := first_fold()) is None:
        return None
    places = study.gridloc().groupby(["row", "position", "token", "layer"])
    return places[["weight", "layer_weight"]].mean().reset_index()


@chapter.measure
def gridloc_history():
    return (study := first_fold()) and study.gridloc_history()


@chapter.measure
def gridloc_accuracy():
    return (study := first_fold()) and study.gridloc_accuracy()


# %% tags=["of-sentences", "hide-input"]
if gridloc is not None:
    attended = gridloc.assign(joint=gridloc["weight"] * gridloc["layer_weight"])
    weight = attended.groupby(["row", "position", "token"])["joint"].sum()
    relative = (weight * weight.groupby("row").transform("size")).reset_index().assign(layer=0)
    types = top_types(frequent(relative, as_in_paper=False), 8, value="joint").set_index("token")
    types = types[["mean", "sentences"]].rename(columns={"mean": "weight"})

# %% tags=["hide-input", "of-sentences"]
if gridloc is not None:
    at_best_epoch, learnt = gridloc_history.query("best"), gridloc_accuracy.iloc[0]
    figure, (left, right_panel) = plots.panels(["Layers", "Tokens"], height=2.6)
    plots.curve(left, at_best_epoch, "weight")
    left.set(ylabel="mean layer weight", ylim=(0, None))
    right_panel.barh(range(len(types)), types["weight"])
    right_panel.set_yticks(range(len(types)), plots.token_labels(types.index))
    right_panel.axvline(1, color=plots.GREY, linestyle=":")
    right_panel.invert_yaxis()
    right_panel.set(xlabel="mean weight, where 1 is an even spread")
    caption = f"GridLoc's weights. On {about.test:,} test rows; the band spans the seeds."
    chapter.figure(figure, "gridloc_layers", gridloc_history, caption)
    chapter.link(
        "GridLoc's tokens. The values of the right panel.", chapter.save("gridloc_tokens", types)
    )
    favourite = at_best_epoch.groupby("layer")["weight"].mean().idxmax()
    chapter.say(
        f"GridLoc's balanced accuracy{' on the quartiles' if numeric else ''} is",
        f"{spanned(learnt.balanced_accuracy, learnt.low, learnt.high)}, where guessing gives",
        f"{learnt.chance:.3f}.",
        f"It weighs layer {favourite} most."
        if learnt.low > learnt.chance + 1e-9
        else "That is within noise, so its weights may mean nothing.",
    )
elif not spans:
    chapter.note(left_out["GridLoc"])

# %% [markdown]
# ## Errors
#
# The probe's surest mistakes are worth reading: they are often mistakes in the labels.

# %% tags=["hide-input"]
has_maps = saliency is not None or gridloc is not None
labelled = predictions.assign(label=rows["label"])
if numeric:
    labelled["error"] = labelled["predicted"] - rows["target"]
    errors = labelled.loc[tested].sort_values("error", key=abs, ascending=False, kind="stable")
else:
    errors = labelled.loc[tested].query("predicted != label")
    errors = errors.sort_values("confidence", ascending=False, kind="stable")

# %% tags=["hide-input"]
if len(errors):
    shown = errors.head(10).drop(columns=["model", "split", "layer"]).set_index("row")
    shown["text"] = [
        excerpt(text, 200) if spans else shortened(text, 300) for text in shown["text"]
    ]
    worst = "Largest" if numeric else "Most confident"
    caption = f"{worst} errors. The first seed's probe at the best layer, on test rows."
    chapter.table(shown.rename_axis(index=None, columns="row"), "errors", errors, caption)
    if has_maps:
        button = '<button data-explore="{0}">row {0}</button>'
        display(HTML(f"<p>Open in the explorer: {' '.join(map(button.format, shown.index))}</p>"))
else:
    chapter.say("The first seed's probe at the best layer gets every test row right.")
if spans:  # a treebank has a row for every word
    caption = "Every test row's prediction."
elif cross_validated:
    caption = "Every row's prediction. Each is from the fold that tested it."
else:
    caption = "Every row's prediction. Only the test rows were unseen."
chapter.link(caption, chapter.save("predictions", labelled.loc[tested] if spans else labelled))

# %% tags=["hide-input"]
confused = None
if not numeric and not read["several"] and (spans or len(classes) > 2):
    judged = labelled.loc[tested]
    is_right = judged["predicted"] == judged["label"]
    by_label = is_right.groupby(judged["label"]).agg(rows="size", recall="mean")
    by_label["precision"] = is_right.groupby(judged["predicted"]).mean()
    by_label["F1"] = (2 / (1 / by_label["recall"] + 1 / by_label["precision"])).fillna(0)
    by_label = by_label.sort_values("rows", ascending=False, kind="stable")
    caption = (
        "Score by label. For the commonest 30, from the same probe. Recall is the share of a"
        " label's rows that are found, and precision the share of its predictions that are right."
    )
    chapter.table(by_label.head(30).rename_axis(None), "by_label", by_label, caption)
    if len(errors):
        confused = errors.value_counts(["label", "predicted"]).rename("rows").reset_index()
        confused["share of the label"] = confused["rows"] / confused["label"].map(by_label["rows"])
        shown = confused.head(12).set_index(["label", "predicted"])
        caption = "Confusions. Which label is taken for which, the commonest first."
        chapter.table(shown, "confusions", confused, caption)

# %% [markdown] tags=["of-sentences"]
# ## Explorer
#
# Choose a sentence, a method and a layer. The errors above come first, and then other test rows, up
# to a hundred in all. No map comes from a probe that has learnt from its sentence, so GridLoc has
# only those of the first fold. All maps are means over the seeds.

# %% tags=["hide-input", "of-sentences"]
if has_maps:
    digits = max(0, 3 - int(np.log10(rows["target"].std())))
    guesses = labelled["predicted"].map(f"{{:z.{digits}f}}".format if numeric else str)
    notes = "Label: " + labelled["label"] + ". Predicted at layer " + labelled["layer"].astype(str)
    noted = labelled.assign(note=notes + ": " + guesses + ".")
    maps = {}
    if saliency is not None:
        shares = saliency.assign(value=saliency["saliency"])
        maps["Saliency: the token's share of its layer"] = shares
    if gridloc is not None:
        maps["GridLoc: token weight within the layer"] = attended.assign(value=attended["weight"])
        maps["GridLoc: token weight times layer weight"] = attended.assign(value=attended["joint"])
    listed = errors.index[:10]
    offered = noted[parts.isin(["fold 1", "test"]) | noted.index.isin(listed)]
    chapter.explore(offered, maps, first=listed, layer=peak)
elif not spans:
    chapter.note("The explorer needs saliency or GridLoc.")

# %% [markdown]
# ## Methods, for your paper

# %% tags=["hide-input"]
grouped = "sentences" if spans else "duplicates"
grouped += " and groups" if "group" in read["columns"] else ""
items = ["sentences", "spans", "pairs of spans"][read["slots"]]
items = "sentence pairs" if "text2" in read["columns"] else items
design = (
    f"seeded, stratified five-fold cross-validation that kept {grouped} together, holding out a"
    " fifth of each training set for validation"
    if cross_validated
    else f"{about.train:,} training, {about.validation:,} validation and"
    f" {about.test:,} test {items}"
)
weighing = {"balanced_accuracy": "class-weighted ", "f1": "each label's binary "}.get(metric, "")
loss = "squared error" if numeric else f"{weighing}cross-entropy"
pooled_as = {
    "mean": f"averaged the token vectors{' after the opening one' if facts.opening else ''}",
    "cls": "took the vector of the opening token",
    "last": "took the vector of the last token",
}
if spans:
    pooled_as = {
        "mean": "averaged each span's token vectors",
        "last": "took each span's last token",
    }
simple_ones = (
    "the usual label of spans of each length and of each lower-cased word"
    if spans
    else "a decision tree on sentence length and a regularised linear model of the lower-cased"
    " words (both tuned on the same validation data)"
)
refitted = ", after which this probe and the baselines learnt from those rows too"
trained = {
    "mlp": f"a probe with {read['hidden_units']} sigmoid units on {loss} (Adam at 0.001, batches of"
    f" {read['batch size']}, at most {read['passes']} epochs, {counted(seed_count, 'seed')})."
    " Validation loss chose the epoch and the weight decay (four values from 0.00001 to 0.01)",
    "linear": f"a linear probe on {loss} with an L2 penalty, by L-BFGS. Validation rows chose"
    " the penalty (powers of ten from 10,000 down to 0.1)" + (refitted if read["carved"] else ""),
    "means": "a probe that takes the class with the nearest mean (Marks and Tegmark 2023)",
}
probed = listing(map(str, settings.only_layers)) if settings.only_layers else f"0 to {facts.depth}"
further = ["Description length is the online code of Voita and Titov (2020)."]
if saliency is not None:
    further.append(
        "Token saliency is gradient times centred input (after Mohebbi et al. 2021), normalised"
        " within each sentence."
    )
if selectivity is not None:
    further.append("Selectivity follows Hewitt and Liang (2019).")
if gridloc is not None:
    further.append(
        f"GridLoc (Niu et al. 2022) trained on one split for {settings.gridloc_epochs} epochs at"
        f" {settings.gridloc_learning_rate:g}, with {counted(settings.gridloc_seeds, 'seed')}."
    )
if other_tables is not None:
    further.append(
        f"We also tested the probes on {listing(map(code, other_tables['table'].unique()))}."
    )
if numeric:
    further.append(
        "Stratification, and each method that needs classes, used the target's quartiles."
    )
chapter.say(
    f"> We probed {code(facts.label)} with Probebook, on {len(rows):,}",
    f"{items} with",
    "a numeric target," if numeric else f"{len(classes):,} classes,",
    f"using {design}. For each of layers {probed} of the frozen model, we",
    pooled_as[settings.pooling]
    + ("" if settings.probe == "means" else ", standardised the result,"),
    "and trained",
    f"{trained[settings.probe]}, and validation",
    f"{measure} chose the layer{', separately in each fold' if cross_validated else ''}.",
    f"We probed {listing(map(code, compared))} in the same way." if compared else "",
    f"The baselines were the {majority}, {simple_ones}, and the same",
    "probes at layer 0, with shuffled labels and with one randomly initialised copy of the model.",
    f"Intervals are 95% percentile intervals from {DRAWS:,} bootstrap draws, and p-values are",
    f"from two-sided paired permutation tests with {EXCHANGES:,} draws and Holm's correction.",
    f"Both treated {grouped} as units." if rows["cluster"].duplicated().any() else "",
    *further,
    '\n\n<button class="copy">Copy this paragraph</button>',
)

# %% [markdown] tags=["of-spans"]
# - John Hewitt and Percy Liang. 2019. Designing and Interpreting Probes with Control Tasks.
#   *EMNLP*.
# - Elena Voita and Ivan Titov. 2020. Information-Theoretic Probing with Minimum Description Length.
#   *EMNLP*.

# %% [markdown] tags=["of-sentences"]
# - Hosein Mohebbi, Ali Modarressi and Mohammad Taher Pilehvar. 2021. Exploring the Role of BERT
#   Token Representations to Explain Sentence Probing Results. *EMNLP*.
# - Jingcheng Niu, Wenjie Lu and Gerald Penn. 2022. Does BERT Rediscover a Classical NLP Pipeline?
#   *COLING*.
# - Elena Voita and Ivan Titov. 2020. Information-Theoretic Probing with Minimum Description Length.
#   *EMNLP*.

# %% tags=["hide-input"]
value, low, high = (f"{number:z.2f}" for number in score)
interval = f"95% interval {low} to {high}" if low != high else f"on {len(tested):,} rows"
result = f"a test {measure} of {value} ({interval})"
named = versus.index + versus["value"].map(" ({:z.2f})".format)
behind = (versus["lead"] < 0) & (versus["p"] < LEVEL)
level = listing(named[~versus["beaten"] & ~behind], "", joint="or")
shortfalls = [f"clearly below {listing(named[behind])}"] if behind.any() else []
shortfalls += [f"not clearly above {level}"] if level else []
shortfall = ", and ".join(shortfalls)
if not beats_guessing and unread:
    verdict = f"The probes reach {result}, which may show only that this is the wrong model."
elif not beats_guessing and not by_baseline["testable"].all():
    verdict = f"No test could tell: the probes reach {result}, but on so little data"
    verdict += " even perfect ones would not clearly beat guessing."
elif not beats_guessing:
    verdict = f"Nothing was found. With {result}, the probes are {shortfall}."
elif shortfalls:
    verdict = f"The label can be read, with {result}. But that does not beat every baseline:"
    verdict += f" it is {shortfall}."
else:
    verdict = f"The label can be read, with {result}. That beats all six baselines;"
    verdict += f" the strongest is {named[versus['value'].idxmax()]}."
if "auroc" in best and beats_guessing:
    verdict += f" The AUROC is {best['auroc'].item():.2f}."

units, small = rows["cluster"][tested].nunique(), []
rarest = rows["target"][tested].value_counts().reindex(range(len(classes)), fill_value=0)
if units < 100:
    small.append(f"only {units} independent rows or groups are tested")
if not numeric and not spans and rarest.min() < 10:
    small.append(
        f"the class {code(classes[rarest.idxmin()])} has {counted(rarest.min(), 'test row')}"
    )
cautions = [f"**The data is too small to rely on:** {listing(small)}."] if small else []
if doubts := [*lost_text, *remarked(layers)]:
    cautions.append(f"**Take care:** {plain(' '.join(doubts))}")
if leaks := len(read["leaks"]):
    cautions.append(
        f"**The splits leak:** an earlier split has the text or group of {counted(leaks, 'row')}."
    )

guessing = versus["value"][majority]
readable = by_layer.index[by_layer["low"] > guessing]
where = [
    f"It can be read at {layer_list(readable)}: there the score is clearly above the"
    f" {guessing:z.2f} of guessing."
    if len(readable)
    else "No single layer is clearly above guessing.",
    f"It peaks at layer {peak}, with {by_layer['value'][peak]:z.2f}.",
]
if len(good) > 1:
    where.append(f"The test cannot tell {layer_list(good)} from the best.")
if f"{by_layer['value'][peak]:z.2f}" != value:
    where.append(
        f"The first figure, {value}, is the one to quote, since its layer was chosen without a"
        " look at the test rows."
    )
if selectivity is not None:
    selective = spanned(*selectivity.set_index("layer").loc[peak, ["selectivity", "low", "high"]])
    where.append(f"At layer {peak}, the selectivity is {selective}.")
if len(leading):
    words = listing(map(code, leading["word"]))
    where.append(f"The words that the probes lean on most, over all the classes, are {words}.")
if confused is not None:
    worst = confused.iloc[0]
    where.append(
        f"The commonest mistake is to take {code(worst['label'])} for {code(worst['predicted'])},"
        f" in {counted(worst['rows'], 'row')}."
    )


def which_is_better(label, curve):
    """`curve` has the paired difference at each layer: that model's score less the first one's."""
    clauses = []
    for name, clear in {label: curve["low"] > 0, facts.label: curve["high"] < 0}.items():
        if clear.any():
            widest = curve.loc[curve["value"][clear].abs().idxmax()]
            clauses.append(
                f"{code(name)} is clearly better at {layer_list(curve['layer'][clear])}, by up to"
                f" {abs(widest['value']):.2f} (layer {widest['layer']:.0f})"
            )
    said = "; ".join(clauses) or "neither is clearly better at any layer"
    return (
        f"**{code(facts.label)} or {code(label)}?** In {measure}, {said}. The highest scores"
        f" compared are {curve['main'].max():z.2f} and {curve['compared'].max():z.2f}."
    )


def judged_by(scores):
    return "balanced_accuracy" if "balanced_accuracy" in scores and not spans else metric


def carries_over(row, shares):
    """`row` has another table's scores at one layer, and `shares` any of its classes' shares."""
    name = judged_by(row)
    there = with_interval(row.to_frame().T, name).iloc[0]
    at_home = row.get(f"in_domain_{name}", row["in_domain"])
    if shares:  # the most that one and the same answer can score there
        bar = 1 / len(shares) if name == "balanced_accuracy" else shares[0]
    else:
        bar = 0 if numeric else guessing if read["several"] else 1
    if bar == 1:  # it has one class, or an earlier release did not save them
        outcome = "cannot be judged on this table"
    elif there["low"] <= bar + 1e-9:
        outcome = "is not shown to carry over"
    else:
        outcome = "carries over" + (", but loses some" if there["high"] < at_home else "")
    ranking = f", and the AUROC {row['auroc']:.2f}" if pd.notna(row.get("auroc")) else ""
    of_model = f" in {code(row['model'])}" if models is not None else ""
    return (
        f"**The probe{of_model} {outcome}.** On {code(row['table'])}, the {plots.METRICS[name]} at"
        f" layer {row['layer']} is {spanned(*there)}{ranking}. On its own table it is"
        f" {at_home:z.3f}."
    )


answers = [which_is_better(name, other["curves"][about.task]) for name, other in compared.items()]
if answers:
    answers[-1] += " Each layer is tested apart, so a lead at a single one may be luck."
if not settings.only_layers and any(m.depth != facts.depth for m in chapter.compared_models):
    answers[-1] += f" The layers are those of {code(facts.label)}, matched by relative depth."
if other_tables is not None:
    # The layer is chosen on the report's own table, and never on the other.
    shares_of = dict(zip(other_tables["table"].unique(), other_labels or [], strict=False))
    for (name, label), scores in other_tables.groupby(["table", "model"], sort=False):
        at_home = scores.set_index("layer")["in_domain"]
        chosen = (by_layer["best_in_folds"] if label == facts.label else at_home).idxmax()
        answers.append(carries_over(scores[scores["layer"] == chosen].iloc[0], shares_of.get(name)))
        if label == facts.label and len(good) > 1:
            reached = scores[scores["layer"].isin(good)][judged_by(scores)]
            answers[-1] += (
                f" Over {layer_list(good)}, it runs from {reached.min():z.2f} to"
                f" {reached.max():z.2f} on the other table."
            )
others = []
if other_doubts:
    others.append(f"**Take care:** {plain(' '.join(other_doubts))}")
if len(read["dropped"]) or len(cut):
    others.append(f"Rows dropped: {len(read['dropped']):,}; cut short: {len(cut):,}.")
paragraphs = (
    " ".join([*cautions, verdict]),
    " ".join(where) if beats_guessing else "",
    *answers,
    " ".join(others),
)
omitted = ["of-sentences" if spans else "of-spans"]
omitted += ["of-saliency"] if saliency is None else []
omitted += ["of-the-example"] if chapter.data_kind != "example" else []
chapter.summary(*paragraphs, omit=" ".join(omitted))


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_passive_is_mostly_words():
    """In this example, the baselines change the story.

    A score of 0.96 for telling active from passive looks like grammar. But layer 0 scores over 0.9
    with no context at all, and the top words of the passive class are forms of *be* and *get*. The
    layers add a little to what the words give away, and the top ones do worse than layer 0.
    """
    assert 0.95 < score["value"] < 0.97 and versus["value"]["layer 0"] > 0.9
    passive = by_class[by_class["class"] == "passive"]["word"]
    assert passive.isin(["be", "been", "being", "was", "were", "got"]).all()
    assert by_layer["value"].loc[11:].max() < by_layer["value"][0]


# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Layer 0 needs no context. How much does each layer add to it?

# %% tags=["solution"]
# A gain near zero says that the words, without their context, are enough.
(by_layer["value"] - versus["value"]["layer 0"]).to_frame("gain over layer 0").T.round(2)

# %% [markdown] tags=["exercise"]
# **2.** Look for a short cut. Are the sentences of one class longer than those of another?

# %% tags=["solution"]
# If the means differ much, a probe could score by length alone.
by_length = lengths["tokens"].groupby(class_of.to_numpy()).agg(["size", "mean"])
by_length.nlargest(10, "size").round(1)
