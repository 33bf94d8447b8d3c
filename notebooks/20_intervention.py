# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the model use it?
#
# A probe shows that a property can be read from a model's vectors. It does not show that the
# model's own predictions depend on it. To find that out, we change the vectors and watch the
# prediction.

# %% [markdown] tags=["of-templates"]
# To do the same with pairs of your own, run `probebook pairs mine.jsonl --model gpt2`.
#
# A *minimal pair* is two prompts that differ in a word or a few, and that call for different
# answers.
#
# | | Prompt | Answer |
# |---|---|---|
# | the text, $x$ | The **key** near the doors \_\_\_ | $y$ = is |
# | the source, $x'$ | The **keys** near the doors \_\_\_ | $y'$ = are |
#
# *Doors* is an *attractor*: a noun that lies nearer to the verb, and does not decide its number.
# Where no file of pairs is given, we use that template for number, and one for tense: *She
# **walks** near the doors and \_\_\_* (is), against *She **walked** …* (was). The nouns and verbs
# that are tested are not among those that are learnt from. A pair that comes up twice counts once.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder; it needs its prediction head
tokenizer = None  # the same, if it is not with the model
pairs = None  # the path of a file of pairs; None takes the templates for number and tense
sheet = None
encoding = None  # of that file, if not UTF-8; None guesses it
special_tokens = None  # True makes markers that are typed in its prompts the model's own tokens
data = "builtin"  # this chapter reads none of it
profile = "quick"  # smoke, quick, reference, edition or paper
tasks = None
device = None  # None takes the best one present
precision = None  # of the probes' vectors; patching is always in float32
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model
other_models = None  # here and below, None takes the profile's value
test_pairs = None  # of each template
seeds = None
epochs = None
gridloc_seeds = None
gridloc_epochs = None
gridloc_learning_rate = None

# %% tags=["hide-input"]
import pandas as pd

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter
from probebook.markup import callout, code, layer_list, listing

chapter = Chapter("intervention", globals(), reads="pairs")

# %% [markdown] tags=["of-templates"]
# There is one study for each model and property. The sections below explain what it measures.


# %% tags=["measure", "hide-input"]
@chapter.measure
def results():
    measured = {}
    for title, study in chapter.pair_studies().items():
        measured[title] = {"preference": study.preference(), "readable": study.readable()}
        if study.has_sources:
            measured[title] |= {
                "places": study.places(),
                "used": study.used(),
                "directions": study.directions(),
                "pointed": study.pointed(),
            }
    return measured


# %% tags=["hide-input"]
def part(name):
    return {title: measured[name] for title, measured in results.items()}


def means(frames, value, by, *, over=None):
    """By study: the mean over the pairs, or its ratio to the mean of `over`, with an interval."""
    intervals = {}
    for title, frame in frames.items():
        draws = bootstrap.means(frame, value, "pairs", by=by)
        if over:
            draws /= bootstrap.means(frame, over, "pairs", by=by)
        intervals[title] = bootstrap.intervals(draws)
    return pd.concat(intervals, names=["study"])


patched = all("used" in measured for measured in results.values())

# %% [markdown]
# ## 1. Does the model prefer the right form?
#
# If it does not, nothing below means much. The *margin* is the log probability of the right answer
# minus that of the wrong one. Every interval on this page is a 95% interval over the pairs.

# %% tags=["hide-input"]
cases = {title: rows.assign(right=rows["margin"] > 0) for title, rows in part("preference").items()}
right, margin = (means(cases, name, None).droplevel(1) for name in ("right", "margin"))


# %% tags=["hide-input"]
def spanned(row):
    return f"{row['value']:z.2f} ({row['low']:z.2f} to {row['high']:z.2f})"


shown = pd.DataFrame(
    {
        "pairs": {title: rows["row"].nunique() for title, rows in cases.items()},
        "share right": right.apply(spanned, axis=1),
        "margin, in nats": margin.apply(spanned, axis=1),
    }
)
caption = "Preference. " + (
    "Both prompts of each pair count."
    if patched
    else "Whole sentences are compared. A masked model scores each token with that one masked."
)
tidy = pd.concat({"share right": right, "margin": margin}, names=["measure"])
chapter.table(shown.rename_axis(None), "preference", tidy, caption)
if len(doubtful := right.index[right["low"] <= 0.5]):
    warning = f"The right form is not clearly preferred by {listing(map(code, doubtful))}."
    chapter.say(callout("Take care.", warning, "warning"))

# %% [markdown]
# ## 2. Where can the property be read?
#
# At each layer, a linear probe learns to tell the two sides of the property apart. It is tested on
# pairs that it has not seen. Guessing gives 0.5.

# %% tags=["hide-input"]
readable = means(part("readable"), "correct", ["place", "layer"])

# %% tags=["hide-input"]
WORDS = {
    "changed": "at the changed word",
    "prediction": "where it predicts",
    "sentence": "sentence",
}


def curves(frame, names, label, *, level):
    """A panel a study, and a curve for each of some places or kinds."""
    figure, axes = plots.panels(results, columns=2, height=2.3, sharey=True)
    for ax, title in zip(axes, results, strict=True):
        for (name, words), marker in zip(names.items(), "os^x", strict=False):
            if (title, name) in frame.index.droplevel("layer"):
                rows = frame.loc[title, name].reset_index()
                plots.interval_curve(ax, rows, label=words, marker=marker, ms=3.5)
        ax.axhline(level, color=plots.GREY, linestyle=":")
    plots.legend(figure)
    plots.axis_labels(figure, "layer", label)
    return figure


caption = "Readable. " + (
    "Each probe reads the last token of one word, with an L2 penalty of 1."
    if patched
    else "Each probe reads the mean of a sentence's tokens, in five folds."
)
chapter.figure(curves(readable, WORDS, "test accuracy", level=0.5), "readable", readable, caption)
if not patched:
    chapter.say(
        callout(
            "Patching needs more.",
            "A good and a bad sentence give no second prompt to patch from. For parts 3 and 4, "
            "give each row a `text` and a `source` that differ before the predicted word, with an "
            "`answer` and a `source_answer`.",
            "warning",
        )
    )

# %% [markdown] tags=["of-patching"]
# ## 3. Where does patching change the prediction?
#
# A pair has a text $x$ with its answer $y$, and a source $x'$ with the answer $y'$.
# Let $D = \log p(y') - \log p(y)$, which says how much the model prefers the source's answer.
# *Activation patching* (Vig et al. 2020; Meng et al. 2022) runs the text, but gives one word at one
# layer the vector that it has in the source. Its *effect* is how far $D$ then moves:
#
# $$\text{effect} = D(\text{patched}) - D(x)$$ (patching)
#
# The *share restored* is the mean effect over the mean of $D(x') - D(x)$. A share of 1 means that
# this one vector does all that changing the word does. For instance, let $D$ be −4 for the text and
# +4 for the source. A patch that brings it to +2 restores 6 of the 8, or 0.75. A word is patched at
# its last token, punctuation aside. Prompts are lined up at the changed word and at the prediction,
# and the maps show the places that half of the pairs have, under their commonest words.
# At the top layer, patching the place of prediction restores everything, in any model.

# %% tags=["hide-input", "of-patching"]
if patched:
    used = means(part("used"), "effect", ["place", "layer"], over="total")

# %% tags=["hide-input", "of-patching"]
if patched:
    figure, axes = plots.panels(results, columns=2, height=2.9)
    for ax, title in zip(axes, results, strict=True):
        image = plots.word_map(
            ax, used.loc[title, "value"], results[title]["places"], **plots.SIGNED
        )
    figure.colorbar(image, ax=axes, label="share restored", aspect=40)
    caption = "Used. The changed word is bold, and an arrow marks where the model predicts."
    chapter.figure(figure, "used", used, caption)


# %% tags=["hide-input", "finding", "of-patching"]
@chapter.finding
def readable_is_not_used():
    """What a probe can read is not always what the model uses.

    In BERT, a probe reads the subject's number from the subject itself at every layer. Yet from
    layer 9 up, changing that vector hardly changes the verb. The model has already carried the
    number over to the place where it predicts, and the subject holds a copy that is no longer
    consulted.

    So too at the other end. In all three models, tense can be read at the place of prediction from
    layer 1, while patching there does next to nothing before layer 6. These are two templates, so
    other sentences may hand over at other layers.
    """
    read, restored = (frame["value"].unstack("layer") for frame in (readable, used))
    subject, verb = (("bert-base-uncased, number", place) for place in ("changed", "prediction"))
    assert read.loc[subject].min() > 0.9
    assert restored.xs("changed", level="place").loc[:, :3].min(axis=None) > 0.8
    assert restored.loc[subject][9:].max() < 0.1 and restored.loc[verb][9:].min() > 0.7
    tense = [(title, "prediction") for title in results if title.endswith("tense")]
    assert (
        read.loc[tense, 1:].min(axis=None) > 0.89 and restored.loc[tense, :5].max(axis=None) < 0.1
    )

    figure, ax = plots.sketch("number, at\nthe subject")
    ax.plot(read.loc[subject], color=plots.BLUE)
    ax.plot(restored.loc[subject], color=plots.ORANGE)
    ax.text(8.2, 0.8, "readable", color=plots.BLUE)
    ax.text(4.5, 0.3, "used", color=plots.ORANGE)
    return figure


# %% [markdown] tags=["of-patching"]
# ## 4. Is the probe's direction the one that does it?
#
# Now we patch the changed word's vector $h$ only along one direction $a$, of length 1, as Geiger et
# al. (2023) and Arora et al. (2024) do:
#
# $$h + \big((h' - h) \cdot a\big)\, a$$ (direction-patch)
#
# We try the linear probe's direction, the difference between the two sides' mean vectors, and 20
# random directions. They are fitted on other pairs than are patched here. A probe needs only *some*
# direction that separates the sides, so the model may well listen along another.

# %% tags=["hide-input", "of-patching"]
if patched:
    along = means(part("directions"), "effect", ["kind", "layer"])
    overall = means(part("directions"), "effect", "kind")

# %% tags=["hide-input", "of-patching"]
if patched:
    kinds = ["probe", "difference of means", "random", "whole vector"]
    figure = curves(along, dict(zip(kinds, kinds, strict=True)), "effect, in nats", level=0)
    chapter.figure(figure, "directions", along, "Directions. The random ones are averaged.")
    shown = overall.apply(spanned, axis=1).unstack().loc[list(results), kinds]
    caption = "Effects. In nats, averaged over the layers."
    chapter.table(shown.rename_axis(index=None, columns=None), "effects", overall, caption)


# %% tags=["hide-input", "finding", "of-patching"]
@chapter.finding
def the_means_steer_better():
    """The plain difference of the means steers a model better than the probe's direction does.

    Averaged over the layers, that one direction has over nine tenths of the whole vector's effect,
    in every model and for both properties. The probe's always has less, and a random one has none.
    At RoBERTa's layer 2, a probe that never errs about number has under a tenth of the effect. So a
    probe's accuracy is no guide to whether its direction is the model's.

    This reverses the order in CausalGym (Arora et al. 2024), where on Pythia-1b the probe's
    direction had the larger mean effect, 3.66 against 3.17. Our models are smaller and we have only
    two templates, so take the order as a result about these.
    """
    effect = overall["value"].unstack()
    share = effect.div(effect["whole vector"], axis=0)
    assert share["difference of means"].min() > 0.9 and share["random"].abs().max() < 0.01
    assert (share["probe"] < share["difference of means"]).all()
    second = along["value"]["roberta-base, number"].xs(2, level="layer")
    assert second["probe"] < second["whole vector"] / 10
    assert readable["value"]["roberta-base, number", "changed", 2] == 1


# %% [markdown] tags=["of-patching"]
# ## Readable, pointed to, and used
#
# Saliency and GridLoc also say where a property lives, but they explain a probe and not the model.
# Here their probes read the whole prompt. If the methods agreed, the maps of a row would look
# alike.

# %% tags=["hide-input", "of-patching"]
if patched:
    by = ["place", "layer"]
    weights = means(part("pointed"), "weight", by)
    maps = {
        "readable: accuracy": (readable, {"vmin": 0.5, "vmax": 1}),
        "saliency: share": (means(part("pointed"), "saliency", by), plots.SIGNED),
        "GridLoc: weight": (weights, {}),
        "used: share restored": (used, plots.SIGNED),
    }
    figure, axes = plots.panels(list(maps) * len(results), height=2.7)
    panels = [(title, frame, look) for title in results for frame, look in maps.values()]
    for at, (ax, (title, frame, look)) in enumerate(zip(axes, panels, strict=True)):
        image = plots.word_map(ax, frame.loc[title, "value"], results[title]["places"], **look)
        figure.colorbar(image, ax=ax, aspect=25, pad=0.06)
        ax.set(ylabel="" if at % len(maps) else f"{title}\nlayer")
    tidy = pd.concat({name: frame for name, (frame, _) in maps.items()}, names=["map"])
    chapter.figure(figure, "maps", tidy, "Side by side. GridLoc does not read layer 0.")


# %% tags=["hide-input", "finding", "of-patching"]
@chapter.finding
def a_probes_map_is_an_unreliable_guide():
    """A map of where a probe looks is an unreliable guide to what the model uses.

    In every row, GridLoc's brightest cell is in the top three layers. Patching that cell restores
    anything from almost none of the gap to all of it. GridLoc goes where the property is easy to
    read, which is all that it was trained to do.
    """
    brightest = weights["value"].groupby("study").idxmax()
    assert min(layer for _, _, layer in brightest) >= 10
    there = used["value"][list(brightest)]
    assert there.min() < 0.05 and there.max() > 0.95


# %% tags=["hide-input"]
def where(frame, title, place, least):
    """The layers at which a value is clearly above a level."""
    rows = frame.loc[title].query("place == @place and low > @least")
    return layer_list(rows.index.get_level_values("layer")) if len(rows) else "no layer"


def preferred(title):
    share, pairs = right.loc[title], cases[title]["row"].nunique()
    if share["low"] > 0.5:
        verdict = "The model prefers the right form"
    elif share["high"] < 0.5:
        verdict = "The model prefers the wrong form"
    else:
        verdict = "The model is not shown to prefer the right form"
    return (
        f"**{verdict}.** In {code(title)}, the right form wins in {share['value']:.0%} of the cases"
        f" (95% interval {share['low']:.0%} to {share['high']:.0%}, over {pairs:,} pairs)."
    )


def found(title):
    if not patched:
        return f"Good can be told from bad at {where(readable, title, 'sentence', 0.5)}."
    places = [place for place in ("changed", "prediction") if place in readable.loc[title].index]
    clauses = (f"at {where(readable, title, place, 0.5)} ({WORDS[place]})" for place in places)
    return f"**Where it can be read:** {listing(clauses)}."


def relied_on(title):
    if not patched:
        return "These pairs have no second prompt, so they cannot show where it is used."
    if right["low"][title] <= 0.5 or margin["low"][title] <= 0:
        return "With no clear preference to restore, patching cannot show where it is used."
    places = [place for place in ("changed", "prediction") if place in used.loc[title].index]
    # The top vector where it predicts is all that the head reads, so that patch is sure to work.
    top = used.loc[title].index.get_level_values("layer").max()
    telling = used.drop((title, "prediction", top), errors="ignore")
    clauses = (f"at {where(telling, title, place, 0.5)} ({WORDS[place]})" for place in places)
    effect = overall.loc[title, "value"]
    return (
        f"**Where it is used:** one patched vector restores over half of the gap"
        f" {listing(clauses)}. At the changed word, the probe's direction has a mean effect of"
        f" {effect['probe']:z.2f} nats, the difference of means"
        f" {effect['difference of means']:z.2f}, and a random direction {effect['random']:z.2f}."
    )


first_model = list(results)[:2]  # with its two templates
told = [f"{preferred(title)} {found(title)} {relied_on(title)}" for title in first_model]
others = "The figures have the other models too." if len(results) > 2 else ""
omitted = {"of-patching": not patched, "of-templates": chapter.data_kind == "pairs"}
chapter.summary(*told, others, omit=" ".join(tag for tag in omitted if omitted[tag]))

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** A mean margin can hide failures. How is the margin spread over the single cases?

# %% tags=["solution"]
# A negative first column means that the model gets at least one case in twenty wrong.
quantiles = {title: rows["margin"].quantile([0.05, 0.5, 0.95]) for title, rows in cases.items()}
pd.DataFrame(quantiles).T.round(1)

# %% [markdown] tags=["exercise"]
# **2.** Find the first layer at which the property can clearly be read, in each place.

# %% tags=["solution"]
clear = readable[readable["low"] > 0.5].reset_index()
# At layer 0, other words can tell only by their position: one form may have more tokens.
clear.pivot_table("layer", "place", "study", "min")
