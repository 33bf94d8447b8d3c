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
# This report takes a table of labelled sentences and a model. It asks at which layers the label can
# be read, whether that is more than simple baselines manage, and which tokens carry it. To make one
# for a table of your own, run `probebook probe mine.csv --model roberta-base`.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
compare = None  # a second model, to overlay
table = None  # a path; None takes `data` if that is a table, and otherwise the example
data = "builtin"
text_column = None  # None finds a column by its usual names
label_column = None
split_column = None
group_column = None  # rows with one value there stay together
sheet = None
regression = None  # None estimates the labels only if some have decimals
profile = "quick"  # smoke, quick, reference or paper
tasks = None
device = None  # None takes the best one present
precision = None  # the model's arithmetic: float32, or bfloat16 or float16
out = None  # the folder for results
seeds = None  # here and below, None takes the profile's value
epochs = None
gridloc_seeds = None
gridloc_epochs = None
gridloc_learning_rate = None

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from lib import plots
from lib.baselines import BASELINES
from lib.corpora.table import row_list
from lib.stats.scores import DRAWS, EXCHANGES, LEVEL, Scorer, holm
from lib.stats.summaries import tidy
from probebook import comparison
from probebook.markup import callout, code, counted, layer_list, listing, plain
from probebook.report import Report

report = Report("own_data", globals())
rows, tested, classes = report.data.rows, report.data.tested, report.data.classes
numeric, settings, facts = report.data.regression, report.settings, report.model

# %% [markdown]
# ## What was read

# %% tags=["jobs", "hide-input"]
jobs, untrained, fold = report.probes, report.untrained, report.probes.first_fold
one_token = f"{facts.summary_token} vector"
lengths, outcomes, simple, codes, saliency, history, located, attended, compared = report.run(
    jobs.lengths(rows["text"]),
    {
        "main": jobs.outcome(),
        one_token: jobs.outcome(facts.summary_pooling, seeds=1),
        "random weights": untrained.outcome(),
        "shuffled labels": jobs.outcome(shuffled=True),
    },
    {name: jobs.baseline(name) for name in BASELINES},
    {"main": jobs.description_length(), "random weights": untrained.description_length()},
    jobs.saliency(),
    jobs.gridloc_history(fold),
    jobs.gridloc_layers(fold),
    jobs.gridloc_tokens(fold),
    report.compared and report.compared.outcome(),
)

# %% tags=["hide-input"]
cut, repeats = rows["row"][lengths["cut"]], rows["row"][rows["repeat"].duplicated()]
torn = rows["row"][rows.groupby("repeat")["target"].transform("nunique") > 1]
report.say(
    *map(plain, report.data.describe()),
    "No row was dropped." if report.data.dropped.empty else "",
    f"A row has {lengths['tokens'].mean():.1f} tokens on average.",
    f"Cut at the model's limit of {lengths['tokens'].max()} tokens: {row_list(cut)}."
    if len(cut)
    else "None runs past the model's limit.",
    f"Repeats of an earlier text, ignoring case: {row_list(repeats)}."
    if len(repeats)
    else "No text is repeated.",
    f"One text has different labels in {row_list(torn)}." if len(torn) else "",
    f"The rows form {rows['cluster'].nunique():,} independent groups."
    if rows["cluster"].duplicated().any()
    else "",
    "No text or group lies on both sides of a split." if report.data.leaks.empty else "",
)
flagged = {"cut": cut, "repeat": repeats, "conflict": torn, "leak": report.data.leaks["row"]}
remarks = [pd.DataFrame({"row": own, "reason": why}) for why, own in flagged.items()]
remarks = pd.concat([report.data.dropped, *remarks]).sort_values("row", kind="stable")
if len(remarks):
    report.link(
        "Rows to look at. All of those above, by their numbers in the file.",
        report.save("rows", remarks),
    )

# %% tags=["hide-input"]
parts = rows["split"].copy()
for number, own in enumerate(report.data.folds, start=1):
    parts.iloc[own.test] = f"fold {number}" if report.data.cross_validated else "test"
if not report.data.cross_validated:
    parts.iloc[report.data.folds[0].validation] = "validation"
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
#
# A *probe* is a small classifier that reads the mean of a sentence's token vectors at one layer.
# Layer 0 is the embedding output. A high score alone proves little, so five baselines get the same
# rows and are tuned on the same validation data.
#
# | Baseline | If it does as well, then |
# |---|---|
# | majority class | nothing was learnt (for a numeric target, it is the training mean) |
# | shuffled labels | the same probes do as well when they learn from nonsense |
# | sentence length | the label may just be length |
# | bag of words | knowing which words occur is enough |
# | random weights | the architecture is enough, and the model's training adds nothing |
#
# The intervals come from drawing the test rows again with replacement, a whole group at a time.
# They show the luck of which rows were tested, and not that of which were learnt from.

# %%
majority = "training mean" if numeric else "majority class"
simple = {majority if name == "majority class" else name: own for name, own in simple.items()}
gold, groups = (rows[column].to_numpy()[tested] for column in ("target", "cluster"))
metrics = ["r2", "mean_absolute_error"] if numeric else dict.fromkeys([jobs.metric, "accuracy"])
scorers = {metric: Scorer(metric, gold, groups) for metric in metrics}
systems = {name: outcome.predicted for name, outcome in outcomes.items()} | simple
curves = pd.concat(
    {(m, name): scorers[m].intervals(systems[name]) for m in metrics for name in systems},
    names=["metric", "system", "layer"],
).reset_index()
curves["layer"] = curves["layer"].astype("Int64").mask(curves["system"].isin(simple))

# %% tags=["hide-input"]
names = {"r2": "R²"} | {m: m.replace("_", " ") for m in metrics if m != "r2"}
measure, main = names[jobs.metric], outcomes["main"]
seeds = range(settings.seeds)
looks = {
    "main": {"color": plots.BLUE, "label": "mean of the tokens", "zorder": 5},
    one_token: {"color": plots.SKY, "marker": "^", "band": False, "ms": 4},
    "random weights": {"color": plots.ORANGE, "marker": "s", "ms": 4},
    "shuffled labels": {"color": plots.PINK, "marker": "x", "band": False},
    "bag of words": {"color": plots.GREEN, "linestyle": "--"},
    "sentence length": {"color": plots.YELLOW, "linestyle": "-."},
    majority: {"color": plots.GREY, "linestyle": ":"},
}
figure, axes = plots.panels([""] * len(metrics), height=3.3)
for ax, metric in zip(axes, metrics, strict=True):
    for name, look in looks.items():
        own = curves[(curves["metric"] == metric) & (curves["system"] == name)]
        if name in simple:
            ax.axhline(own["value"].item(), label=name, **look)
        else:
            plots.interval_curve(ax, own.astype({"layer": int}), **({"label": name} | look))
    ax.set(ylabel=f"test {names[metric]}")
plots.legend(figure)
caption = (
    f"Score by layer. Means over {counted(len(seeds), 'seed')} on {len(tested):,} test rows; the"
    " two bands are 95% intervals. Flat lines are baselines that use no model. The"
    f" {one_token}, with one seed, is for reference."
)
report.figure(figure, "scores", curves, caption)
if facts.summary_pooling == "last":
    report.say(
        "This model has no opening token that sees the whole sentence, so its last token stands"
        " in for one."
    )


# %% tags=["hide-input"]
def by_seed(outcome, variant, pooling="mean"):
    index = pd.MultiIndex.from_product(
        map(range, outcome.predicted.shape[::2]), names=["seed", "layer"]
    )
    scores = {
        m: np.concatenate([scorers[m].scores([own]) for own in outcome.predicted]) for m in metrics
    }
    run = {
        "task": report.data.name,
        "variant": variant,
        "train_size": len(fold.train),
        "pooling": pooling,
    }
    return pd.DataFrame(run | {"accuracy": np.nan} | scores, index).reset_index()


runs = [by_seed(outcomes[name], name) for name in outcomes if name != one_token]
runs.append(by_seed(outcomes[one_token], "main", facts.summary_pooling))
report.link("Every seed. The same scores, run by run.", report.save("accuracy", pd.concat(runs)))
if compared:
    report.save(
        "accuracy_compared", by_seed(compared, "comparison").assign(model=report.rival.label)
    )
    paired = comparison.paired_curves(scorers[jobs.metric], main.predicted, compared.predicted)
    comparison.show(report, {report.data.name: paired}, f"test {measure}")

# %% [markdown]
# ### Does the model beat the baselines?
#
# Picking the best of many layers by its test score would flatter the model. So each fold picks its
# layer on its own validation rows, and so do the two baselines that have layers. To test a lead, we
# let the two sides exchange their predictions at random, group by group, and count how often the
# gap is as wide. Holm's correction allows for making five such tests.

# %%
scorer, ours = scorers[jobs.metric], main.at_best_layers
rivals = simple | {n: outcomes[n].at_best_layers for n in ("shuffled labels", "random weights")}
versus = pd.concat([scorer.intervals(theirs) for theirs in rivals.values()]).set_axis(list(rivals))
leads = pd.concat([scorer.intervals(ours, minus=theirs) for theirs in rivals.values()])
versus[["lead", "lead_low", "lead_high"]] = leads.to_numpy()
versus["p"] = holm([scorer.p_values(ours, theirs).item() for theirs in rivals.values()])
versus["beaten"] = (versus["lead"] > 0) & (versus["p"] < LEVEL)
found = versus["beaten"][[majority, "shuffled labels"]].all()
# With very few groups, or rows of a class, not even a perfect probe could pass.
testable = len(rivals) * scorer.p_values(gold[None, :, None], simple[majority]).item() < LEVEL


# %% tags=["hide-input"]
def spanned(value, low, high):
    return f"{value:z.3f} ({low:z.3f} to {high:z.3f})"


score = scorer.intervals(ours).iloc[0]
shown = pd.DataFrame(
    {
        measure: [spanned(*own) for own in versus[["value", "low", "high"]].to_numpy()],
        "the model's lead": [spanned(*own) for own in leads.to_numpy()],
        "corrected p": versus["p"].map("{:.4f}".format),
        "beaten": versus["beaten"].map({True: "yes", False: "no"}),
    }
)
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

# %%
layers = scorer.intervals(main.predicted).rename_axis("layer")
layers["best_in_folds"] = np.bincount(main.best_layers, minlength=len(layers))
layers["p"] = holm(scorer.p_values(main.predicted, ours))
layers["against_the_best"] = np.select(
    [layers["p"] >= LEVEL, layers["value"] > score["value"]],
    ["cannot be told apart", "higher"],
    "lower",
)
good = sorted({*layers.query("against_the_best != 'lower'").index, *main.best_layers})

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
bits = pd.concat(codes, names=["system", None]).reset_index("system").reset_index(drop=True)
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
caption += " The target is cut into quartiles for this." * numeric
report.figure(figure, "description_length", bits.rename(columns={"value": "bits_a_label"}), caption)
shortest = bits.loc[bits.groupby("system")["bits"].idxmin()].set_index("system")
report.say(
    f"The code is shortest at layer {shortest['layer']['main']}, with",
    f"{shortest['value']['main']:.2f} bits a label. Random weights need at least",
    f"{shortest['value']['random weights']:.2f}, and class frequencies {by_frequency:.2f}.",
)

# %% [markdown]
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


# %%
def ranked(shares, unit, count):
    """The leading tokens or whole words of each column."""
    places = ["sentence", "position" if unit == "token" else "word", unit]
    summed = shares.query("role != 'opening'").groupby(places).sum()
    seen = summed.index.to_frame(index=False).groupby(unit)["sentence"].nunique()
    least = min(max(5, 0.0128 * len(summed.index.unique("sentence"))), seen.max())
    means = summed.groupby(unit).mean()[seen >= least].rename_axis("token")
    top = tidy(means, "saliency").sort_values(["layer", "saliency"], ascending=[True, False])
    top["rank"] = top.groupby("layer").cumcount() + 1
    return top[top["rank"] <= count].assign(sentences=lambda top: top["token"].map(seen))


top = ranked(saliency, "token", 4).assign(task=report.data.name, variant="main")

# %% tags=["hide-input"]
top["share"] = top["saliency"]
top["saliency"] /= top.groupby("layer")["share"].transform("max").abs().replace(0, 1)
caption = "Top tokens. The four with the highest mean share at each layer."
report.figure(
    plots.top_tokens(top, measure="mean share, relative to the layer's top token"),
    "top_tokens",
    top,
    caption,
)

# %% [markdown]
# A rare word is split into several tokens. For each class we therefore add up the pieces of each
# word, and average over the layers that are as good as the best.

# %%
overall = saliency.query("word >= 0")[good].mean(axis=1).to_frame("good")
sides = np.where(rows["target"] < rows["target"].mean(), "below the mean", "above the mean")
labels = sides if numeric else rows["label"].to_numpy()
labels = labels[overall.index.get_level_values("sentence")]
by_class = {label: ranked(own, "whole", 6) for label, own in overall.groupby(labels)}
by_class = pd.concat(by_class, names=["class", None]).reset_index("class").drop(columns="layer")
by_class = by_class.query("saliency > 0")
leading = ranked(overall, "whole", 3).query("saliency > 0")

# %% tags=["hide-input"]
cells = by_class.assign(cell=by_class["token"] + by_class["saliency"].map(" ({:z.2f})".format))
shown = cells.pivot(index="class", columns="rank", values="cell").rename_axis(None)
shown = shown if numeric else shown.reindex(sizes.index[:20]).dropna(how="all").rename_axis(None)
caption = "Top words by class. In lower case, with their mean shares in that class's rows."
report.table(shown, "top_words", by_class.rename(columns={"token": "word"}), caption)

# %% [markdown]
# ## A second opinion: GridLoc
#
# GridLoc (Niu et al. 2022) uses no gradients. It is one probe that sees every token at every layer,
# and learns weights that say where to look. It trains on the first fold. Its weights mean something
# only if it has learnt the task.

# %%
first = report.data.folds[0].test
truth = report.data.strata[first]
right = located.index.get_level_values("right").to_numpy().reshape(-1, len(first))
balanced = Scorer("balanced_accuracy", truth, rows["cluster"].to_numpy()[first])
learnt = balanced.intervals(np.where(right, truth, -1)[..., None]).iloc[0]

attended = attended.groupby(["sentence", "position", "token"]).mean()
layer_weights = located.groupby("sentence").mean()
grid = attended.mul(layer_weights, level="sentence")

# %% tags=["hide-input"]
weight = grid.sum(axis=1)
relative = (weight * weight.groupby("sentence").transform("size")).rename("weight").reset_index()
types = relative.groupby("token").agg(weight=("weight", "mean"), sentences=("sentence", "nunique"))
least = min(max(5, 0.0128 * len(first)), types["sentences"].max())
types = types[types["sentences"] >= least].nlargest(8, "weight")

figure, (left, right_panel) = plots.panels(["Layers", "Tokens"], height=2.6)
plots.curve(left, history.query("best"), "weight")
left.set(ylabel="mean layer weight", ylim=(0, None))
right_panel.barh(range(len(types)), types["weight"])
right_panel.set_yticks(range(len(types)), plots.token_labels(types.index))
right_panel.axvline(1, color=plots.GREY, linestyle=":")
right_panel.invert_yaxis()
right_panel.set(xlabel="mean weight, where 1 is an even spread")
caption = f"GridLoc's weights. On {len(first):,} test rows; the band spans the seeds."
report.figure(figure, "gridloc_layers", history, caption)
report.link(
    "GridLoc's tokens. The values of the right panel.", report.save("gridloc_tokens", types)
)
chance = 1 / len(set(truth))
report.say(
    f"GridLoc's balanced accuracy{' on the quartiles' * numeric} is {spanned(*learnt)}, where",
    f"guessing gives {chance:.3f}.",
    f"It weighs layer {layer_weights.mean().idxmax()} most."
    if learnt["low"] > chance + 1e-9
    else "That is within noise, so its weights may mean nothing.",
)

# %% [markdown]
# ## Errors
#
# The probe's surest mistakes are worth reading: they are often mistakes in the labels.

# %%
best = np.full(len(rows), main.best_layers[0])
best[tested] = main.best_layers[main.fold]
predictions = rows[["row", "text", "label"]].assign(split=parts, layer=best)
if numeric:
    predictions["predicted"] = main.every_row[rows.index, best]
    predictions["error"] = predictions["predicted"] - rows["target"]
    errors = predictions.iloc[tested].sort_values("error", key=abs, ascending=False, kind="stable")
else:
    predictions["predicted"] = np.array(classes, dtype=object)[main.every_row[rows.index, best]]
    predictions["confidence"] = main.confidence[rows.index, best]
    errors = predictions.iloc[tested].query("predicted != label")
    errors = errors.sort_values("confidence", ascending=False, kind="stable")


# %% tags=["hide-input"]
def shortened(text, most):
    return text if len(text) <= most else f"{text[:most]}…"


if len(errors):
    shown = errors.head(10).drop(columns=["split", "layer"]).set_index("row")
    shown["text"] = [shortened(text, 300) for text in shown["text"]]
    worst = "Largest" if numeric else "Most confident"
    caption = f"{worst} errors. The first seed's probe at the best layer, on test rows."
    report.table(shown.rename_axis(index=None, columns="row"), "errors", errors, caption)
else:
    report.say("The first seed's probe at the best layer gets every test row right.")
caption = "Every row's prediction. "
caption += (
    "Each is from the fold that tested it."
    if report.data.cross_validated
    else "Only the test rows were unseen."
)
report.link(caption, report.save("predictions", predictions))

# %% [markdown]
# ## Explorer
#
# Choose a sentence and a method. The sentences are test rows of the first fold, which neither
# method has learnt from: up to a hundred, with some of the errors first. All maps are means over
# the seeds.

# %% tags=["hide-input"]
wrong = errors.index[errors.index.isin(first)][:15].tolist()
spread = np.random.default_rng(0).permutation(first)[:100].tolist()
chosen = pd.Series(list(dict.fromkeys(wrong + sorted(spread))))[:100]
chosen = chosen[(lengths["tokens"][chosen].cumsum().to_numpy() <= 4000) | (chosen.index == 0)]


def entry(row):
    own, shares = predictions.loc[row], saliency.xs(row, level="sentence")
    guess = f"{own['predicted']:.4g}" if numeric else own["predicted"]
    return {
        "title": f"row {own['row']}: {shortened(own['text'], 90)}",
        "note": f"Label: {own['label']}. Predicted at layer {own['layer']}: {guess}.",
        "tokens": shares.index.get_level_values("token").tolist(),
        "maps": {
            "Saliency: the token's share of its layer": shares,
            "GridLoc: token weight within the layer": attended.loc[first.index(row)],
            "GridLoc: token weight times layer weight": grid.loc[first.index(row)],
        },
    }


report.explorer([entry(row) for row in chosen])

# %% [markdown]
# ## Methods, for your paper

# %% tags=["hide-input"]
grouped = "duplicates and groups" if "group" in report.data.columns else "duplicates"
design = (
    f"seeded, stratified five-fold cross-validation that kept {grouped} together, holding out a"
    " fifth of each training set for validation"
    if report.data.cross_validated
    else f"{len(fold.train):,} training, {len(fold.validation):,} validation and"
    f" {len(fold.test):,} test sentences"
)
loss = "squared error" if numeric else "class-weighted " * report.data.skewed + "cross-entropy"
rival = code(report.rival.label) if compared else None
report.say(
    f"> We probed {code(facts.label)} with Probebook, on {len(rows):,} sentences with",
    "a numeric target," if numeric else f"{len(classes):,} classes,",
    f"using {design}. For each of layers 0 to {facts.depth} of the frozen model, we averaged the",
    f"token vectors{' after the opening one' * bool(facts.opening)}, standardised them, and",
    f"trained a probe with {jobs.hidden} sigmoid units on {loss} (Adam at 0.001, batches of 64, at",
    f"most {settings.epochs} epochs, {counted(len(seeds), 'seed')}). Validation loss chose the",
    "epoch and the weight decay (four values from 0.00001 to 0.01), and validation",
    f"{measure} chose the layer{', separately in each fold' * report.data.cross_validated}.",
    f"{rival} was probed in the same way." if rival else "",
    f"The baselines were the {majority}, a decision tree on sentence length and a regularised",
    "linear model of the lower-cased words (both tuned on the same validation data), and the same",
    "probes with shuffled labels and with one randomly initialised copy of the model. Intervals",
    f"are 95% percentile intervals from {DRAWS:,} bootstrap draws, and p-values are from two-sided",
    f"paired permutation tests with {EXCHANGES:,} draws and Holm's correction.",
    f"Both treated {grouped} as units." if rows["cluster"].duplicated().any() else "",
    "Description length is the online code of Voita and Titov (2020). Token saliency is gradient",
    "times centred input (after Mohebbi et al. 2021), normalised within each sentence. GridLoc",
    f"(Niu et al. 2022) trained on one split for {settings.gridloc_epochs} epochs at",
    f"{settings.gridloc_learning_rate:g}, with {counted(settings.gridloc_seeds, 'seed')}.",
    "Stratification, description length and GridLoc used the target's quartiles." * numeric,
)

# %% [markdown]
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
if not found and not testable:
    verdict = f"No test could tell: the probes reach {result}, but on so little data"
    verdict += " even perfect ones would not clearly beat guessing."
elif not found:
    verdict = f"Nothing was found. With {result}, the probes are {shortfalls}."
elif shortfalls:
    verdict = f"The label can be read, with {result}. But that does not beat every baseline:"
    verdict += f" it is {shortfalls}."
else:
    verdict = f"The label can be read, with {result}. That beats all five baselines;"
    verdict += f" the strongest is {named[versus['value'].idxmax()]}."

units, small = len(set(groups)), []
rarest = pd.Series(gold).value_counts().reindex(range(len(classes)), fill_value=0)
if units < 100:
    small.append(f"only {units} independent rows or groups are tested")
if not numeric and rarest.min() < 10:
    small.append(
        f"the class {code(classes[rarest.idxmin()])} has {counted(rarest.min(), 'test row')}"
    )
cautions = [f"**The data is too small to rely on:** {listing(small)}."] * bool(small)
if leaks := len(report.data.leaks):
    cautions.append(
        f"**The splits leak:** an earlier split has the text or group of {counted(leaks, 'row')}."
    )

pickers = "The folds' validation rows pick" if report.data.cross_validated else "Validation picks"
where = [f"{pickers} {layer_list(main.best_layers)}, and the score is for that choice."]
for side, own in layers.groupby("against_the_best"):
    ending = {"cannot be told apart": "cannot be told from it", "higher": "did better"}.get(side)
    where += [f"On test rows, {layer_list(own.index)} {ending}."] if ending else []
if len(leading):
    words, shares = map(code, leading["token"]), leading["saliency"].map("{:.0%}".format)
    where.append(
        f"The most salient words are {listing(words)}, which hold {listing(shares)} of their"
        f" sentences' saliency; an even spread gives a token {1 / lengths['tokens'].mean():.0%}."
    )
others = [f"The score of {rival} is {comparison.clear_layers(paired)}."] if rival else []
if len(report.data.dropped) or len(cut):
    others.append(f"Rows dropped: {len(report.data.dropped):,}; cut short: {len(cut):,}.")
report.answer(" ".join([*cautions, verdict]), " ".join(where) * bool(found), " ".join(others))
