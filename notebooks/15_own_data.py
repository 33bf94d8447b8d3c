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
# label can be read, and whether that is more than simple baselines manage. To make one for a table
# of your own, run `probebook probe mine.csv --model roberta-base`.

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
probe = None  # mlp (the default) or linear
pooling = None  # mean (the default), cls or last
profile = "quick"  # smoke, quick, reference, edition or paper
tasks = None
device = None  # None takes the best one present
precision = None  # the model's arithmetic: float32, or bfloat16 or float16
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model
seeds = None  # here and below, None takes the profile's value
epochs = None
gridloc_seeds = None
gridloc_epochs = None
gridloc_learning_rate = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from IPython.display import HTML, display

from lib import plots
from lib.corpora.table import excerpt, row_list
from lib.stats.bootstrap import DRAWS
from lib.stats.scores import EXCHANGES, LEVEL
from lib.stats.tokens import frequent, pooled, top_types
from lib.support import explorer
from probebook import comparison
from probebook.markup import callout, code, counted, layer_list, listing, plain
from probebook.report import Report

report = Report("own_data", globals())
settings, facts = report.settings, report.model
one_token = f"{facts.summary_token} vector"

# %% [markdown]
# ## What was read


# %% tags=["measure", "hide-input"]
def over_seeds(weights):
    places = ["row", "position", "token", "layer"]
    return weights.groupby(places)[["weight", "layer_weight"]].mean().reset_index()


@report.measure
def results():
    study, by_mean, whole = report.table_study(), settings.pooling == "mean", not report.of_spans
    systems = {
        "main": study,
        "random weights": study.untrained().but(keep=False),
        "shuffled labels": study.but(shuffled=True),
    }
    if whole:
        systems[one_token if by_mean else "mean of the tokens"] = study.but(
            pooling=facts.summary_pooling if by_mean else "mean", seeds=[0], keep=False
        )
    everyone, first = report.table_study(all_models=True), study.first_fold()
    return {
        "read": report.what_was_read(),
        "task": study.describe(),
        "lengths": study.lengths(),
        "unread": study.unread_text(),
        "accuracy": {name: system.accuracy() for name, system in systems.items()},
        "runs": {name: system.runs() for name, system in systems.items()},
        "best": study.best(),
        "baselines": study.baselines(),
        "layers": study.layers(),
        "predictions": study.best_predictions(),
        "codes": {name: systems[name].description_length() for name in ("main", "random weights")},
        "selectivity": None if study.why_no_control else study.selectivity(),
        "saliency": study.saliency(by_seed=False) if whole and by_mean else None,
        "gridloc": first.gridloc().pipe(over_seeds) if whole else None,
        "gridloc history": first.gridloc_history() if whole else None,
        "gridloc accuracy": first.gridloc_accuracy() if whole else None,
        "models": everyone.accuracy() if everyone.models[1:] else None,
        "runs of models": everyone.runs(),
        "other tables": everyone.accuracy(on=list(settings.test)) if settings.test else None,
        "compared": {
            label: {
                "accuracy": rival.runs(),
                "curves": {report.table_name: study.difference(rival)},
            }
            for label, rival in report.compared(study.but(keep=False)).items()
        },
    }


# %% tags=["hide-input"]
read, task, lengths = results["read"], results["task"].iloc[0], results["lengths"]
rows, classes, cross_validated = read["rows"], read["classes"], read["cross_validated"]
numeric, parts = not classes, results["predictions"]["split"]
tested = rows.index[~parts.isin(["train", "validation"])]
metric, spans = read["metric"], bool(read["slots"])
measure = plots.METRICS[metric]


def with_interval(scores, name=metric):
    """The columns value, low and high, for one of a frame's scores."""
    ends = [f"{name}_{end}" if f"{name}_{end}" in scores else end for end in ("low", "high")]
    return scores[[name, *ends]].set_axis(["value", "low", "high"], axis=1)


# %% tags=["hide-input"]
cut, repeats = rows["row"][lengths["cut"] & (not spans)], rows["row"][rows["repeat"].duplicated()]
torn = rows["row"][rows.groupby("repeat")["target"].transform("nunique") > 1]
report.say(
    *map(plain, read["sentences"]),
    plain(results["unread"]),
    "No row was dropped." if read["dropped"].empty else "",
    f"A row's text has {lengths['tokens'].mean():.1f} tokens on average.",
    f"Cut at the model's limit of {lengths['tokens'].max()} tokens: {row_list(cut)}."
    if len(cut)
    else "None runs past the model's limit." * (not spans),
    f"Repeats of an earlier text{' and span' * spans}, ignoring case: {row_list(repeats)}."
    if len(repeats)
    else f"No text is repeated{' with the same span' * spans}.",
    f"One text has different labels in {row_list(torn)}." if len(torn) else "",
    f"The rows form {rows['cluster'].nunique():,} independent groups."
    if rows["cluster"].duplicated().any()
    else "",
    "No text or group lies on both sides of a split." if read["leaks"].empty else "",
)
flagged = {"cut": cut, "repeat": repeats, "conflict": torn, "leak": read["leaks"]["row"]}
remarks = [pd.DataFrame({"row": own, "reason": why}) for why, own in flagged.items()]
remarks = pd.concat([read["dropped"], *remarks]).sort_values("row", kind="stable")
if len(remarks):
    report.link(
        "Rows to look at. All of those above, by their numbers in the file.",
        report.save("rows", remarks),
    )

# %% tags=["hide-input"]
order = sorted(set(parts), key=lambda part: (part == "test", part))
if numeric:
    sizes = rows.groupby(parts)["target"].describe().loc[order].astype({"count": int})
    caption = "The target. Its distribution in each split."
else:
    sizes = pd.crosstab(rows["label"], parts)[order].assign(all=rows["label"].value_counts())
    sizes = sizes.sort_values("all", ascending=False, kind="stable")
    caption = f"Classes. Rows in each split{', for the 20 largest' * (len(classes) > 20)}."
report.table(sizes.head(20).rename_axis(index=None, columns=None), "sizes", sizes, caption)

# %% [markdown]
# ## Layers and baselines

# %% [markdown] tags=["of-sentences"]
# A *probe* is a small classifier that reads the mean of a sentence's token vectors at one layer.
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
# A *probe* is a small classifier that reads the mean of a span's token vectors at one layer, or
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

# %% tags=["hide-input"]
majority = "training mean" if numeric else "majority class"
beside = {"r2": "mean_absolute_error", "balanced_accuracy": "accuracy"}
metrics = [metric, beside[metric]] if metric in beside else [metric]
baselines = results["baselines"].set_index("baseline")
systems = {name: scores.set_index("layer") for name, scores in results["accuracy"].items()}
flat = [name for name in baselines.index if name not in (*systems, "layer 0")]
simple = {name: baselines.loc[[name]].set_axis([pd.NA]) for name in flat}
curves = pd.concat(
    {(m, name): with_interval(own, m) for m in metrics for name, own in (systems | simple).items()},
    names=["metric", "system", "layer"],
)
curves = curves.reset_index().astype({"layer": "Int64"})

# %% tags=["hide-input"]
poolings = {"mean": "mean of the tokens", "cls": one_token, "last": "last-token vector"}
reference = list(systems)[3:]
looks = {
    "main": {"color": plots.BLUE, "label": poolings[settings.pooling], "zorder": 5},
    **{name: {"color": plots.SKY, "marker": "^", "band": False, "ms": 4} for name in reference},
    "random weights": {"color": plots.ORANGE, "marker": "s", "ms": 4},
    "shuffled labels": {"color": plots.PINK, "marker": "x", "band": False},
    **{name: plots.BASELINE_LINES[name] for name in reversed(simple)},
}
figure, axes = plots.panels([""] * len(metrics), height=3.3)
for ax, shown_metric in zip(axes, metrics, strict=True):
    for name, look in looks.items():
        own = curves[(curves["metric"] == shown_metric) & (curves["system"] == name)]
        if name in simple:
            ax.axhline(own["value"].item(), label=name, **look)
        else:
            plots.interval_curve(ax, own.astype({"layer": int}), **({"label": name} | look))
    ax.set(ylabel=f"test {plots.METRICS.get(shown_metric, 'mean absolute error')}")
plots.legend(figure)
seed_count = results["runs"]["main"]["seed"].nunique()
caption = (
    f"Score by layer. Means over {counted(seed_count, 'seed')} on {len(tested):,} test rows; the"
    " two bands are 95% intervals. Flat lines are baselines that use no model."
)
caption += "".join(f" The {name}, with one seed, is for reference." for name in reference)
report.figure(figure, "scores", curves, caption)
if facts.summary_pooling == "last" and not spans:
    report.say(
        "This model has no opening token that sees the whole sentence, so its last token stands"
        " in for one."
    )

# %% tags=["hide-input"]
runs = [own.assign(variant="main" if n in reference else n) for n, own in results["runs"].items()]
runs.append(results["runs of models"].query("model != @facts.label").assign(variant="other model"))
report.link("Every seed. The same scores, run by run.", report.save("accuracy", pd.concat(runs)))
comparison.show_accuracy(report, compared := results["compared"], f"test {measure}")
if (by_model := results["models"]) is not None:
    caption = "Models. All had the same rows, folds and seeds. Bands are 95% intervals."
    report.figure(
        plots.scores(by_model, baselines.loc[list(simple)].reset_index(), metric=metric),
        "models",
        by_model,
        caption,
    )
if (elsewhere := results["other tables"]) is not None:
    learnt_from = "all of its rows" if cross_validated else "its training split"
    caption = (
        f"Other tables. These probes learnt from the report's table, on {learnt_from}. Bands are"
        " 95% intervals, and dashed lines the scores on that table itself."
    )
    report.figure(
        plots.scores(elsewhere, metric=metric if spans else None),
        "other_tables",
        elsewhere,
        caption,
    )
    for doubt in read["other tables"]:
        report.say(callout("Take care.", plain(doubt), "warning"))

# %% [markdown]
# ### Does the model beat the baselines?
#
# Picking the best of many layers by its test score would flatter the model. So each fold picks its
# layer on its own validation rows, and so do the two baselines that have layers. To test a lead, we
# let the two sides exchange their predictions at random, group by group, and count how often the
# gap is as wide. Holm's correction allows for making six such tests.

# %% tags=["hide-input"]
versus = with_interval(baselines).join(baselines[["lead", "lead_low", "lead_high", "p", "beaten"]])
score = with_interval(results["best"]).iloc[0]
found = versus["beaten"][[majority, "shuffled labels"]].all()


# %% tags=["hide-input"]
def spanned(value, low, high):
    return f"{value:z.3f} ({low:z.3f} to {high:z.3f})"


shown = pd.DataFrame(
    {
        measure: [spanned(*own) for own in versus[["value", "low", "high"]].to_numpy()],
        "the model's lead": [spanned(*own) for own in versus.filter(like="lead").to_numpy()],
        "corrected p": versus["p"].map("{:.4f}".format),
        "beaten": versus["beaten"].map({True: "yes", False: "no"}),
    }
).rename_axis(None)
shown.loc["the model"] = [spanned(*score), "", "", ""]
caption = "Baselines. Scores and paired differences. Unlike p, the 95% intervals are uncorrected."
data_behind = pd.concat([versus, score.to_frame("the model").T]).rename_axis("system")
report.table(shown, "baselines", data_behind, caption)

# %% [markdown]
# ### Which layers are as good as the best?
#
# The best layer is the one with the highest validation score, and each fold has its own. The same
# test compares every layer with that choice, on the test rows. A layer that cannot be told from the
# best may still be worse: with few rows, little can be told apart.

# %% tags=["hide-input"]
layers = results["layers"].set_index("layer")
best_layers = layers.query("best_in_folds > 0").index
good = best_layers.union(layers.query("against_the_best != 'lower'").index)

# %% tags=["hide-input"]
shown = pd.DataFrame(
    {
        measure: [spanned(*own) for own in layers[["value", "low", "high"]].to_numpy()],
        "best on validation": [counted(n, "fold") if n else "" for n in layers["best_in_folds"]],
        "corrected p": layers["p"].map("{:.4f}".format),
        "against the best": layers["against_the_best"],
    }
)
caption = "Layers. Test scores, with 95% intervals."
report.table(shown.rename_axis(index=None, columns="layer"), "layers", layers, caption)
if not found:
    warning = "The probes are not shown to beat guessing, so what follows may be noise."
    report.say(callout("Take care.", warning, "warning"))

# %% [markdown] tags=["of-spans"]
# ## Selectivity
#
# A probe may score well just by remembering each word. The *control task* of Hewitt and Liang
# (2019) measures how far it can. Every word type, in lower case, gets one label at random, drawn as
# often as the real ones occur, and the same probes learn those. *Selectivity* is the real accuracy
# minus the control's. Where it is low, the probe's memory may explain its score. Memory takes
# longer to train than a rule, so few epochs flatter it.

# %% tags=["hide-input", "of-spans"]
if (control := results["selectivity"]) is not None:
    caption = (
        "Selectivity. Means over the seeds, on the same test rows. The band is a 95% interval."
    )
    report.figure(plots.selectivity({"": control}), "selectivity", control, caption)
elif spans:
    report.note(read["why no control"])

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

# %% tags=["hide-input"]
bits = (
    pd.concat(results["codes"], names=["system", None]).reset_index("system").reset_index(drop=True)
)
bits["value"] = bits["bits"] / bits["labels"]
bits["compression"] = bits["uniform_bits"] / bits["bits"]
sent = bits.iloc[0]
figure, (ax,) = plots.panels([""], height=2.6)
for name, own in bits.groupby("system"):
    plots.interval_curve(ax, own, **({"label": name} | looks[name] | {"band": False}))
by_frequency = sent["frequency_bits"] / sent["labels"]
ax.axhline(by_frequency, label="class frequencies", **looks[majority])
ax.set(ylabel="bits a label", ylim=(0, None))
plots.legend(figure)
caption = f"Description length. One seed and one order of {sent['labels']:,} labels."
caption += f" Each probe trains for at most {settings.epochs} epochs; more may shorten the code."
caption += " It uses the probes with a hidden layer." * (settings.probe == "linear")
caption += " The target is cut into quartiles for this." * numeric
caption += " Each distinct set of labels counts as a class." * read["several"]
report.figure(figure, "description_length", bits.rename(columns={"value": "bits_a_label"}), caption)
shortest = bits.loc[bits.groupby("system")["bits"].idxmin()].set_index("system")
report.say(
    f"The code is shortest at layer {shortest['layer']['main']}, with",
    f"{shortest['value']['main']:.2f} bits a label. Random weights need at least",
    f"{shortest['value']['random weights']:.2f}, and class frequencies {by_frequency:.2f}.",
)

# %% [markdown] tags=["of-sentences"]
# ## Tokens
#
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


# %% tags=["of-sentences", "hide-input"]
def ranked(shares, count):
    return top_types(frequent(shares, as_in_paper=False), count)


saliency = results["saliency"]

# %% tags=["hide-input", "of-sentences"]
if saliency is not None:
    top = ranked(pooled(saliency), 4).rename(columns={"mean": "share"})
    top = top.assign(task=task.task, variant="main")
    figure = plots.top_tokens(top, measure="mean share, relative to the layer's top token")
    caption = "Top tokens. The four with the highest mean share at each layer."
    report.figure(figure, "top_tokens", top, caption)
elif not spans:
    report.note("Saliency shares out the mean of the tokens, so it needs mean pooling.")

# %% [markdown] tags=["of-sentences"]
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
    by_class = {c: top_words(own, 6) for c, own in saliency.groupby(saliency["row"].map(class_of))}
    by_class = pd.concat(by_class, names=["class", None]).reset_index("class")
    named = [f"{own.word} ({own.saliency:z.2f})" for own in by_class.itertuples()]
    cells = by_class.assign(cell=named)
    shown = cells.pivot(index="class", columns="rank", values="cell")
    shown = shown if numeric else shown.reindex(sizes.index[:20]).dropna(how="all")
    caption = "Top words by class. In lower case, with their mean shares in that class's rows."
    report.table(shown.rename_axis(None), "top_words", by_class, caption)

# %% [markdown] tags=["of-sentences"]
# ## A second opinion: GridLoc
#
# GridLoc (Niu et al. 2022) uses no gradients. It is one probe that sees every token at every layer,
# and learns weights that say where to look. It trains on the first fold. Its weights mean something
# only if it has learnt the task.

# %% tags=["of-sentences", "hide-input"]
if not spans:
    attended, learnt = results["gridloc"], results["gridloc accuracy"].iloc[0]
    attended = attended.assign(joint=attended["weight"] * attended["layer_weight"])
    weight = attended.groupby(["row", "position", "token"])["joint"].sum()
    relative = (weight * weight.groupby("row").transform("size")).reset_index().assign(layer=0)
    types = top_types(frequent(relative, as_in_paper=False), 8, value="joint").set_index("token")
    types = types[["mean", "sentences"]].rename(columns={"mean": "weight"})

# %% tags=["hide-input", "of-sentences"]
if not spans:
    history = results["gridloc history"]
    figure, (left, right_panel) = plots.panels(["Layers", "Tokens"], height=2.6)
    plots.curve(left, history.query("best"), "weight")
    left.set(ylabel="mean layer weight", ylim=(0, None))
    right_panel.barh(range(len(types)), types["weight"])
    right_panel.set_yticks(range(len(types)), plots.token_labels(types.index))
    right_panel.axvline(1, color=plots.GREY, linestyle=":")
    right_panel.invert_yaxis()
    right_panel.set(xlabel="mean weight, where 1 is an even spread")
    caption = f"GridLoc's weights. On {task.test:,} test rows; the band spans the seeds."
    report.figure(figure, "gridloc_layers", history, caption)
    report.link(
        "GridLoc's tokens. The values of the right panel.", report.save("gridloc_tokens", types)
    )
    favourite = history.query("best").groupby("layer")["weight"].mean().idxmax()
    report.say(
        f"GridLoc's balanced accuracy{' on the quartiles' * numeric} is",
        f"{spanned(learnt.balanced_accuracy, learnt.low, learnt.high)}, where guessing gives",
        f"{learnt.chance:.3f}.",
        f"It weighs layer {favourite} most."
        if learnt.low > learnt.chance + 1e-9
        else "That is within noise, so its weights may mean nothing.",
    )

# %% [markdown]
# ## Errors
#
# The probe's surest mistakes are worth reading: they are often mistakes in the labels.

# %% tags=["hide-input"]
predictions = results["predictions"].assign(label=rows["label"])
if numeric:
    predictions["error"] = predictions["predicted"] - rows["target"]
    errors = predictions.loc[tested].sort_values("error", key=abs, ascending=False, kind="stable")
else:
    errors = predictions.loc[tested].query("predicted != label")
    errors = errors.sort_values("confidence", ascending=False, kind="stable")

# %% tags=["hide-input"]
if len(errors):
    shown = errors.head(10).drop(columns=["model", "split", "layer"]).set_index("row")
    shown["text"] = [
        excerpt(text, 200) if spans else explorer.shortened(text, 300) for text in shown["text"]
    ]
    worst = "Largest" if numeric else "Most confident"
    caption = f"{worst} errors. The first seed's probe at the best layer, on test rows."
    report.table(shown.rename_axis(index=None, columns="row"), "errors", errors, caption)
    if not spans:
        button = '<button data-explore="{0}">row {0}</button>'
        display(HTML(f"<p>Open in the explorer: {' '.join(map(button.format, shown.index))}</p>"))
else:
    report.say("The first seed's probe at the best layer gets every test row right.")
caption = "Every row's prediction. "
caption += (
    "Each is from the fold that tested it."
    if cross_validated
    else "Only the test rows were unseen."
)
if spans:  # a treebank has a row for every word
    caption, predictions = "Every test row's prediction.", predictions.loc[tested]
report.link(caption, report.save("predictions", predictions))

# %% [markdown] tags=["of-sentences"]
# ## Explorer
#
# Choose a sentence, a method and a layer. The errors above come first, and then other test rows, up
# to a hundred in all. No map comes from a probe that has learnt from its sentence, so GridLoc has
# only those of the first fold. All maps are means over the seeds.

# %% tags=["hide-input", "of-sentences"]
if not spans:
    digits = max(0, 3 - int(np.log10(rows["target"].std())))
    guesses = predictions["predicted"].map(f"{{:z.{digits}f}}".format if numeric else str)
    notes = (
        "Label: "
        + predictions["label"]
        + ". Predicted at layer "
        + predictions["layer"].astype(str)
    )
    noted = predictions.assign(note=notes + ": " + guesses + ".")
    maps = {
        explorer.TITLES["saliency"]: (saliency, "saliency"),
        explorer.TITLES["weight"]: (attended, "weight"),
        "GridLoc: token weight times layer weight": (attended, "joint"),
    }
    maps = {
        title: own.assign(value=own[name]) for title, (own, name) in maps.items() if own is not None
    }
    listed = errors.index[:10]
    offered = noted[parts.isin(["fold 1", "test"]) | noted.index.isin(listed)]
    display(HTML(explorer.page(explorer.sample(offered, listed), maps, least=10)))

# %% [markdown]
# ## Methods, for your paper

# %% tags=["hide-input"]
grouped = ("sentences" if spans else "duplicates") + " and groups" * ("group" in read["columns"])
items = ["sentences", "spans", "pairs of spans"][read["slots"]]
items = "sentence pairs" if "text2" in read["columns"] else items
design = (
    f"seeded, stratified five-fold cross-validation that kept {grouped} together, holding out a"
    " fifth of each training set for validation"
    if cross_validated
    else f"{task.train:,} training, {task.validation:,} validation and {task.test:,} test {items}"
)
weighing = {"balanced_accuracy": "class-weighted ", "f1": "each label's binary "}.get(metric, "")
loss = "squared error" if numeric else f"{weighing}cross-entropy"
pooled_as = {
    "mean": f"averaged the token vectors{' after the opening one' * bool(facts.opening)}",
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
trained = {
    "mlp": f"a probe with {read['hidden_units']} sigmoid units on {loss} (Adam at 0.001, batches of"
    f" {read['batch size']}, at most {read['passes']} epochs, {counted(seed_count, 'seed')})."
    " Validation loss chose the epoch and the weight decay (four values from 0.00001 to 0.01)",
    "linear": f"a linear probe on {loss} with an L2 penalty, to convergence. Validation loss chose"
    " the penalty (powers of ten from 10,000 down to 0.1, for as long as it fell)"
    + ", after which this probe and the baselines learnt from those rows too"
    * read["carved"],
}
report.say(
    f"> We probed {code(facts.label)} with Probebook, on {len(rows):,}",
    f"{items} with",
    "a numeric target," if numeric else f"{len(classes):,} classes,",
    f"using {design}. For each of layers 0 to {facts.depth} of the frozen model, we",
    f"{pooled_as[settings.pooling]}, standardised the result, and trained",
    f"{trained[settings.probe]}, and validation",
    f"{measure} chose the layer{', separately in each fold' * cross_validated}.",
    f"We probed {listing(map(code, compared))} in the same way." if compared else "",
    f"The baselines were the {majority}, {simple_ones}, and the same",
    "probes at layer 0, with shuffled labels and with one randomly initialised copy of the model.",
    f"Intervals are 95% percentile intervals from {DRAWS:,} bootstrap draws, and p-values are",
    f"from two-sided paired permutation tests with {EXCHANGES:,} draws and Holm's correction.",
    f"Both treated {grouped} as units." if rows["cluster"].duplicated().any() else "",
    "Description length is the online code of Voita and Titov (2020).",
    "Token saliency is gradient times centred input (after Mohebbi et al. 2021), normalised within"
    " each sentence." * (saliency is not None),
    "Selectivity follows Hewitt and Liang (2019)." * (control is not None),
    f"GridLoc (Niu et al. 2022) trained on one split for {settings.gridloc_epochs} epochs at"
    f" {settings.gridloc_learning_rate:g}, with {counted(settings.gridloc_seeds, 'seed')}."
    * (not spans),
    "Stratification, and each method that needs classes, used the target's quartiles." * numeric,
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
shortfalls = ", and ".join(shortfalls + [f"not clearly above {level}"] * bool(level))
if not found and results["unread"]:
    verdict = f"The probes reach {result}, which may show only that this is the wrong model."
elif not found and not baselines["testable"].all():
    verdict = f"No test could tell: the probes reach {result}, but on so little data"
    verdict += " even perfect ones would not clearly beat guessing."
elif not found:
    verdict = f"Nothing was found. With {result}, the probes are {shortfalls}."
elif shortfalls:
    verdict = f"The label can be read, with {result}. But that does not beat every baseline:"
    verdict += f" it is {shortfalls}."
else:
    verdict = f"The label can be read, with {result}. That beats all six baselines;"
    verdict += f" the strongest is {named[versus['value'].idxmax()]}."

units, small = rows["cluster"][tested].nunique(), []
rarest = rows["target"][tested].value_counts().reindex(range(len(classes)), fill_value=0)
if units < 100:
    small.append(f"only {units} independent rows or groups are tested")
if not numeric and not spans and rarest.min() < 10:
    small.append(
        f"the class {code(classes[rarest.idxmin()])} has {counted(rarest.min(), 'test row')}"
    )
cautions = [f"**The data is too small to rely on:** {listing(small)}."] * bool(small)
cautions += [f"**Take care:** {plain(results['unread'])}"] * bool(results["unread"])
if leaks := len(read["leaks"]):
    cautions.append(
        f"**The splits leak:** an earlier split has the text or group of {counted(leaks, 'row')}."
    )

guessing, peak = versus["value"][majority], layers["value"].idxmax()
readable = layers.index[layers["low"] > guessing]
where = [
    f"It can be read at {layer_list(readable)}: there the score is clearly above the"
    f" {guessing:z.2f} of guessing."
    if len(readable)
    else "No single layer is clearly above guessing.",
    f"It peaks at layer {peak}, with {layers['value'][peak]:z.2f}.",
    f"The first figure, {value}, is the one to quote, since its layer was chosen without a look at"
    " the test rows." * (f"{layers['value'][peak]:z.2f}" != value),
]
if control is not None:
    selective = spanned(*control.set_index("layer").loc[peak, ["selectivity", "low", "high"]])
    where.append(f"At layer {peak}, the selectivity is {selective}.")
if len(leading):
    words = listing(map(code, leading["word"]))
    where.append(f"The words that the probes lean on most, over all the classes, are {words}.")
others = [
    f"The score of {code(label)} is {comparison.clear_layers(own['curves'][task.task])}."
    for label, own in compared.items()
]
if len(read["dropped"]) or len(cut):
    others.append(f"Rows dropped: {len(read['dropped']):,}; cut short: {len(cut):,}.")
paragraphs = " ".join([*cautions, verdict]), " ".join(where) * bool(found), " ".join(others)
report.answer(*paragraphs, omit="of-sentences" if spans else "of-spans")


# %% tags=["hide-input", "finding"]
@report.finding
def the_passive_is_mostly_words():
    """In this example, the baselines change the story.

    A score of 0.96 for telling active from passive looks like grammar. But layer 0 scores over 0.9
    with no context at all, and the top words of the passive class are forms of *be* and *get*. The
    layers add a little to what the words give away, and the top ones do worse than layer 0.
    """
    assert 0.95 < score["value"] < 0.97 and versus["value"]["layer 0"] > 0.9
    passive = by_class[by_class["class"] == "passive"]["word"]
    assert passive.isin(["be", "been", "being", "was", "were", "got"]).all()
    assert layers["value"].loc[11:].max() < layers["value"][0]


# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Layer 0 needs no context. How much does each layer add to it?

# %% tags=["solution"]
(layers["value"] - layers["value"][0]).to_frame("gain over layer 0").T.round(2)

# %% [markdown] tags=["exercise"]
# **2.** Look for a short cut. Are the sentences of one class longer than those of another?

# %% tags=["solution"]
by_length = lengths["tokens"].groupby(class_of.to_numpy()).agg(["size", "mean"])
by_length.nlargest(10, "size").round(1)
