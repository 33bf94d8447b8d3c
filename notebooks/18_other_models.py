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
data = "builtin"  # builtin, senteval, fiction or a path
profile = "quick"  # smoke, quick, reference or paper
tasks = None  # such as "Tense,BShift"; None allows all
device = None  # None takes the best one present
precision = None  # the model's arithmetic: float32, or bfloat16 or float16
out = None  # the folder for results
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
from lib.corpora import inversions
from lib.errors import Unavailable
from lib.stats import bootstrap
from probebook.chapter import Chapter
from probebook.claims import Check, beside, mohebbi, part_of
from probebook.markup import code, listing

chapter = Chapter("other_models", globals())
settings = chapter.settings
found = chapter.tasks("BShift", "Tense", "SentLen", "CoordInv", most=settings.most_tasks)
size = settings.other_train_size
found = {name: task.smaller(size) for name, task in found.items()}
subjects = {own.model.label: own for own in [chapter.subject(), *chapter.other_models()]}

# %% [markdown]
# All the models get the same sentences and seeds. For the layer curves we use the probes of the
# [report](15_own_data.ipynb), which standardise their input: a few of GPT-2's coordinates are far
# larger than the rest, and would otherwise swamp its probes. The claims keep the papers' probes, so
# for such a model a missed rule may be the probe's fault.


# %% tags=["jobs"]
def claim_jobs(jobs):
    wanted = {}
    if "SentLen" in found:
        wanted["M1"] = jobs.right(found["SentLen"].as_word_counts())
    if "BShift" in found and (pairs := inversions.shifted_pairs(found["BShift"].test)):
        sides = {"original": [p.original for p in pairs], "shifted": [p.inverted for p in pairs]}
        wanted["M9"], wanted["M11"] = jobs.right(found["BShift"]), jobs.distances(pairs)
        wanted["M10"] = {side: jobs.saliency(found["BShift"], sides[side]) for side in sides}
    if "CoordInv" in found:
        casing = inversions.Casing(example.words for example in found["CoordInv"].examples)
        pairs = inversions.restored_pairs(found["CoordInv"].test, casing)
        wanted["M16"] = jobs.distances(pairs) if pairs else None
    return wanted


outcomes, results = chapter.run(
    {
        label: {name: subject.report_jobs(task).outcome() for name, task in found.items()}
        for label, subject in subjects.items()
    },
    {label: claim_jobs(subject.jobs) for label, subject in subjects.items()},
)

# %% [markdown]
# ## Layer curves
#
# Models differ in depth, so we plot against *relative depth*: the layer over the number of blocks.
# SentLen has its six classes here.


# %%
def hits(label, name):
    """(seeds, sentences, layers)."""
    gold = pd.Index(found[name].classes).get_indexer([e.label for e in found[name].test])
    return outcomes[label][name].predicted == gold[:, None]


keys = [(label, name) for label in subjects for name in found]
curves = {key: bootstrap.intervals(bootstrap.means(hits(*key), key[1])) for key in keys}
curves = pd.concat(curves, names=["model", "task", "layer"]).reset_index()
curves["depth"] = curves["layer"] / curves.groupby("model")["layer"].transform("max")

# %% tags=["hide-input"]
figure, axes = plots.panels(found, columns=2, height=2.4, sharex=True)
for ax, (name, task) in zip(axes, found.items(), strict=True):
    for at, (label, own) in enumerate(curves[curves["task"] == name].groupby("model", sort=False)):
        marker = "osD^v"[at % 5]
        (line,) = ax.plot(own["depth"], own["value"], marker=marker, ms=3.5, label=f" {label}")
        ax.fill_between(
            own["depth"], own["low"], own["high"], color=line.get_color(), alpha=0.18, lw=0
        )
    ax.axhline(task.majority_share, color=plots.GREY, linestyle=":", label="commonest label")
plots.legend(figure)
plots.axis_labels(figure, "relative depth", "test accuracy")
caption = (
    f"Models by depth. Mean pooling, with up to {max(len(t.train) for t in found.values()):,}"
    " training sentences. Bands are 95% intervals over the test sentences and the seeds."
)
chapter.figure(figure, "curves", curves, caption)

runs = pd.concat({key: pd.DataFrame(hits(*key).mean(axis=1)).stack() for key in keys})
runs = runs.rename_axis(["model", "task", "seed", "layer"]).rename("accuracy").reset_index()
runs["variant"] = runs["model"].map(
    lambda m: "smaller" if m == chapter.model.label else "other model"
)
runs["train_size"] = runs["task"].map({name: len(task.train) for name, task in found.items()})
saved = chapter.save("accuracy", runs.assign(pooling="mean", probe="standardised"))

# %% tags=["hide-input"]
chosen = [(*key, outcomes[key[0]][key[1]].best_layers.item()) for key in keys]
peaks = curves.set_index(["model", "task", "layer"]).loc[chosen].reset_index("layer")
shown = peaks.apply("{0[value]:.2f} at {0[depth]:.0%}".format, axis=1).unstack(sort=False)
caption = "Best layers. Test accuracy and relative depth of the layer that validation chooses."
chapter.table(shown.rename_axis(index=None, columns=None), "best_layers", peaks, caption)

# %% [markdown]
# ## The paper's patterns in each model
#
# We put five of the claims' rules to each model, at the layers that lie as deep as those that the
# rules name. In a decoder, a swap cannot change the tokens before it, which raises the ratio of M11
# for a reason that has nothing to do with grammar. And a coordinator there sees only the first
# clause.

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
    {claim: part_of(claim, statistic) for claim, statistic in statistics.items()}, results, caption
)

# %% [markdown]
# The rule for RoBERTa counts equal verdicts. Two inconclusive ones are equal too, so a tiny run
# would meet it. We count only conclusive agreements, and give the literal count beside them. The
# brackets show how far the count could rise if the open rules were settled.


# %%
def roberta_agrees(patterns):
    roberta = [label for label, own in subjects.items() if own.is_published("roberta-base")]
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
    own = peaks.loc[label]
    where = listing(f"{name} at {row.depth:.0%} ({row.value:.2f})" for name, row in own.iterrows())
    tried = patterns[label].dropna()
    return f"{code(label)} reads {where}, and meets {(tried == 'met').sum()} of {len(tried)} rules."


chapter.answer(
    "By the relative depth of its best layer, with the accuracy there:", *map(describe, subjects)
)
