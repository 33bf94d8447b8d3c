# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does GridLoc change with more data?
#
# Niu et al. (2022) train GridLoc on 100,000 sentences a task, for 46,890 updates. In the earlier
# chapters, most of our probes have 3,000 sentences or fewer. So where they differ from the paper's,
# that may show only a lack of data. Here we train by the paper's recipe, on as many sentences as
# `recipe_train_size` says. The reference edition has 60,000 distinct sentences from novels, for
# each of two tasks: word order and length.
#
# We fixed the design before the run: five seeds, 30 epochs of shuffled batches of 64, and a
# learning rate of 0.0001. The rules are those of the earlier chapters.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
data = "builtin"  # builtin, senteval, public, fiction or a path
encoding = None  # of the files of data, if not UTF-8; None guesses it
profile = "quick"  # smoke, quick, reference, edition or paper
tasks = None  # such as "BShift"; None allows all
device = None  # None takes the best one present
precision = None  # the model's arithmetic: float32, or bfloat16 or float16
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model
train_size = None  # here and below, None takes the profile's value
validation_size = None
test_size = None
recipe_train_size = None  # 60,000 sentences take 25 GB a task; most profiles leave it at train_size
gridloc_seeds = None  # at most five are used
gridloc_epochs = None

# %%
import pandas as pd

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter, reduce
from probebook.claims import niu
from probebook.claims.checks import part_of

chapter = Chapter("gridloc_at_size", globals())
settings = chapter.settings

# %% [markdown]
# ## The runs
#
# Of each run we keep its history, and each test sentence's top layer and top token. The *place
# that the paper expects* is the opening token for length, and the swapped pair for word order.


# %% tags=["measure"]
def by_recipe(task):
    return chapter.study(
        task,
        gridloc_train_size=None,
        gridloc_seeds=min(settings.gridloc_seeds, 5),
        gridloc_learning_rate=1e-4,
        gridloc_batches="shuffled",
    )


@chapter.measure
def runs():
    measured, size = {}, settings.recipe_train_size
    for name, task in chapter.tasks("BShift", "SentLen", train_size=size, largest=True).items():
        study = by_recipe(task)
        measured[name] = {
            "sentences": len(task.train),
            "history": study.gridloc_history(),
            "layers": reduce.top_layers(study.gridloc(by_row=True)),
            "tokens": reduce.token_choices(study.gridloc()),
        }
        if name == "BShift":
            measured[name]["targets"] = reduce.token_choices(study.gridloc(on=task.with_targets()))
    return measured


# %% tags=["hide-input"]
history = pd.concat(run["history"] for run in runs.values())
titles = [f"{name}, {run['sentences']:,} sentences" for name, run in runs.items()]
figure, axes = plots.panels(titles * 2, columns=len(runs), height=2.2, sharey="row")
for name, above, below in zip(runs, axes, axes[len(runs) :], strict=False):
    rows = history[history["task"] == name]
    plots.curve(above, rows.query("layer == 1"), "validation_accuracy", x="updates", marker=None)
    above.set(ylabel="validation accuracy")
    above.locator_params(axis="x", nbins=4)
    for _, weights in rows.query("best").groupby("seed"):
        plots.curve(below, weights, "weight", color=plots.BLUE, ms=3, linewidth=1)
    below.set(ylabel="mean layer weight", title="each seed, at its best epoch")
caption = "Learning, and the layers chosen. Above, the band spans the seeds."
chapter.figure(figure, "learning", history, caption)

# %% [markdown]
# ## What changes with size?
#
# For smaller runs we take what the reference edition saved, with BERT, and of each the first five
# seeds. Length has three more runs by the paper's recipe. Both tasks also have a *short* run, that
# of [the earlier chapters](11_gridloc.ipynb), at ten times the learning rate. Word order's short
# run is on SentEval's sentences, in batches of one length, so there more changes than the size. An
# epoch grows with the data too, which by itself lessens the drift that is left after the first.

# %%
saved, smaller = chapter.from_edition("token_positions"), {}
for size, tokens in saved.get("by_recipe", {}).items():
    frames = {"history": saved["recipe_s_history"][size], "layers": saved["recipe_s_layers"][size]}
    smaller["SentLen", "paper's recipe", size] = frames | {"tokens": tokens}
for name in saved.get("tokens", {}).keys() & {"BShift", "SentLen"}:
    frames = {"layers": saved["layers"][name], "tokens": saved["tokens"][name]}
    frames |= {"history": saved["history"].query("task == @name")}
    frames |= {"targets": saved["at_targets"][name]} if name == "BShift" else {}
    smaller[name, "short run", 3_000] = frames


def statistics(task, run):
    """The draws of each statistic, for one run."""
    run = {part: rows.query("seed < 5") for part, rows in run.items() if part != "sentences"}
    opening = run["tokens"].assign(hit=run["tokens"]["role"] == "opening")
    early, late = niu.early_and_late_drift(run["history"], task)
    several = run["layers"]["seed"].nunique() > 1
    apart = niu.largest_distance(run["layers"], task) if several else float("nan")
    return {
        "test accuracy": bootstrap.means(run["layers"], "correct", task, by=None),
        "top token as expected": bootstrap.means(run.get("targets", opening), "hit", task, by=None),
        "layers that agree on a token": bootstrap.means(run["tokens"], "agreement", task, by=None),
        "most that two seeds differ": apart,
        "drift after one epoch": early,
        "drift in the last third": late,
    }


ours = {(name, "this chapter", run["sentences"]): run for name, run in runs.items()}
by_size = pd.DataFrame(
    [
        (*key, statistic, *bootstrap.interval(draws))
        for key, run in (ours | dict(sorted(smaller.items()))).items()
        for statistic, draws in statistics(key[0], run).items()
    ],
    columns=["task", "training", "sentences", "statistic", "value", "low", "high"],
)

# %% tags=["hide-input"]
bars = [None, 0.5, niu.VERTICAL_SHARE, 0.2, 0.15, 0.1]
claims = ["", "\n(N13, N15)", "\n(N11)", "\n(N9)", "\n(N10)", "\n(N10)"]
titles = by_size["statistic"].unique() + pd.Series(claims)
figure, axes = plots.panels(titles, columns=3, height=2.1, sharex=True)
colours = {"BShift": plots.BLUE, "SentLen": plots.ORANGE}
looks = {"this chapter": ("*", 11), "paper's recipe": ("o-", 4), "short run": ("s", 4)}
for ax, bar, (_, rows) in zip(axes, bars, by_size.groupby("statistic", sort=False), strict=True):
    for (task, training), run in rows.groupby(["task", "training"]):
        (style, size), colour = looks[training], colours[task]
        label = f"{task}, {training}"
        ax.plot(run["sentences"], run["value"], style, ms=size, color=colour, label=label)
        ax.vlines(run["sentences"], run["low"], run["high"], colour, linewidth=1)
    if bar:
        ax.axhline(bar, color=plots.GREY, linestyle=":")
    ax.set(xscale="log", ylim=(0, 1.03))
    ax.set_xticks([3_000, 10_000, 60_000], ["3,000", "10,000", "60,000"])
    ax.minorticks_off()
plots.legend(figure, columns=3)
plots.axis_labels(figure, "training sentences", "share")
caption = (
    "By training size. Stars are this chapter's runs, and the rest are the reference edition's."
    " Bars are 95% intervals, and dotted lines the rules' thresholds. N10 is about another task and"
    " N11 about nine, so those two get no verdict here."
)
chapter.figure(figure, "by_size", by_size, caption)
value = by_size.set_index(["task", "training", "sentences", "statistic"])["value"].unstack()


# %% tags=["hide-input", "finding"]
@chapter.finding
def more_data_keeps_the_token():
    """With twenty times the data, the probe for word order still looks at the swapped words.

    They are on top in about four sentences of five, much as in the short run. In both tasks, the
    layers agree on a token less than in any smaller run, so more data does not mend our broken
    vertical lines.
    """
    on_swap = value.loc["BShift", "top token as expected"].droplevel("sentences")
    assert 0.75 < on_swap["this chapter"] < on_swap["short run"] < 0.85
    agreeing = value["layers that agree on a token"]
    assert agreeing.max() < 0.75
    assert [size for *_, size in agreeing.groupby("task").idxmin()] == [60_000, 60_000]


# %% tags=["hide-input", "finding"]
@chapter.finding
def length_uses_the_opening_when_short():
    """The length probe reads `[CLS]` mainly in short sentences, and one seed of five hardly ever.

    Four seeds choose it in most sentences of up to 15 tokens, and almost never beyond 24. Over all
    the sentences, its share grows from 0.21 to 0.29 with 24 times the data. No seed reaches the
    rule's half. But they differ so much that the interval just does, so the claim is left open.
    """
    tops = runs["SentLen"]["tokens"]
    tops = tops.assign(opening=tops["role"] == "opening")
    overall, short, long = (
        rows.groupby("seed")["opening"].mean()
        for rows in (tops, tops.query("tokens <= 15"), tops.query("tokens > 24"))
    )
    assert overall.min() < 0.01 and overall.max() < 0.5
    assert (short > 0.8).sum() == 4 and long.max() < 0.02
    share = by_size.query("task == 'SentLen' and statistic == 'top token as expected'")
    share = share.set_index("sentences").round(2)
    assert share["value"][[2_500, 60_000]].tolist() == [0.21, 0.29]
    assert share["high"][60_000] == 0.51


# %% tags=["hide-input", "finding"]
@chapter.finding
def more_data_settles_the_layer():
    """For word order the seeds now agree on the layer, against the paper; for length they do not.

    For word order all five weigh layer 8 most. The most that two of them differ falls from 0.52 to
    0.19, just under the rule's 0.2, so the claim is left open. The text and the learning rate
    changed along with the size. For length they choose among layers 4, 5 and 6, and still differ
    by a half.

    For the other eight tasks, this suggests that what the short runs say of *tokens* may stand.
    Their disagreement about *layers* may come from their short training in one task, and be lasting
    in another.
    """
    weights = history.query("best").pivot_table("weight", ["task", "seed"], "layer")
    heaviest = weights.idxmax(axis=1)
    assert heaviest["BShift"].tolist() == [8] * 5 and set(heaviest["SentLen"]) == {4, 5, 6}
    apart = value["most that two seeds differ"].round(2)
    assert apart["BShift"].tolist() == [0.52, 0.19]
    assert apart["SentLen", "this chapter", 60_000] == 0.51


# %% tags=["hide-input"]
places = {"BShift": "in the swapped pair", "SentLen": "the opening one"}
sentences = []
for (name, size), row in value.xs("this chapter", level="training").iterrows():
    sentences.append(
        f"With {size:,} sentences, GridLoc reads {name} with an accuracy of"
        f" {row['test accuracy']:.2f}. Its top token is {places[name]} in"
        f" {row['top token as expected']:.0%} of the cases."
    )
    if pd.notna(apart := row["most that two seeds differ"]):
        sentences.append(f"Its seeds' top layers differ by up to {apart:.2f} in total variation.")
chapter.answer(*sentences)


# %% tags=["hide-input", "claims"]
def parts(by_task):
    """Runs by task, turned into each kind of frame by task."""
    kinds = ("layers", "tokens", "targets")
    return {k: {task: run[k] for task, run in by_task.items() if k in run} for k in kinds}


for claim, task, statistic in [
    ("N9", "BShift", part_of("layers", niu.n9_layers_vary_by_seed)),
    ("N13", "SentLen", part_of("tokens", niu.n13_length_looks_at_the_opening)),
    ("N15", "BShift", part_of("targets", niu.n15_word_order_looks_at_the_swap)),
]:
    if task in runs:
        remark = f"This run is by the paper's recipe, on {runs[task]['sentences']:,} sentences."
        options = {"remark": remark, "full_training": niu.fully_trained(history), "built": True}
        chapter.claims.judge(claim, statistic, parts(runs), **options)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** What kind of token comes top: a word, or a special one?

# %% tags=["solution"]
# Each column shares out one task's test sentences among the kinds of token.
roles = {name: run["tokens"]["role"].value_counts(normalize=True) for name, run in runs.items()}
pd.DataFrame(roles).fillna(0).round(2)

# %% [markdown] tags=["exercise"]
# **2.** Had the probes finished learning? Find each seed's best epoch.

# %% tags=["solution"]
# A best epoch near the last says that a longer training might still change the picture.
1 + history.query("best").pivot_table("epoch", "task", "seed").astype(int)
