# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which tokens carry tense and number?
#
# A probe that reads tense might have found an abstract notion of time, or just the letters *-ed*.
# Its accuracy cannot tell you which, but its salient tokens can.
#
# English marks tense and number mostly with endings. BERT's vocabulary holds common words whole and
# splits rarer ones, so that the plural of a rare word often ends in a token of its own, `##s`.
# Section 5 of Mohebbi et al. (2021) asks whether such endings are what the Tense and ObjNum probes
# read. It then asks whether the model tells the `##s` of a plural noun from that of a present-tense
# verb.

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
tsne_points = None
cross_fit = None  # True ranks the tokens of every sentence, each by probes that never saw it
comparison_words = "does works men children"  # whole words to draw beside the ending -s

# %%
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import seaborn as sns

from lib import plots
from lib.stats import bootstrap
from lib.stats.tokens import pooled, top_types
from probebook import Chapter, reduce
from probebook.claims import mohebbi
from probebook.claims.checks import Unavailable, as_in_bert, outcome, require
from probebook.corpora.tasks import NEEDS_SPACY
from probebook.markup import code, listing

chapter = Chapter("tense_and_number", globals())
shown_layers = chapter.model.like(1, 4, 7, 10, 12)

# %% [markdown]
# ## Accuracy
#
# A sentence's *target* is the verb or noun that decides its label. The target words of the test
# split never serve as targets in training, so the probe cannot succeed by memorising them.
#
# SentEval leaves out very frequent targets. A task that we build from a corpus caps the sentences
# that any one may supply, and for such a task we study a version without the cap too. For the
# claims at the end, we keep which test sentences are right, and also train on fewer sentences.


# %% tags=["measure"]
def studies():
    return chapter.studies("ObjNum", "Tense")


def with_other_cap():
    built = [name for name, study in studies().items() if study.table.built]
    cap = not chapter.settings.target_cap
    return {name: chapter.study(chapter.task(name, target_cap=cap)) for name in built}


@chapter.measure
def tasks():
    return [chapter.describe(study) for study in studies().values()]


@chapter.measure
def accuracy():
    versions = [*studies().values(), *with_other_cap().values()]
    return [study.accuracy(by_seed=True) for study in versions]


@chapter.measure
def correct():
    return {name: study.accuracy(by_row=True) for name, study in studies().items()}


@chapter.measure
def correct_with_fewer():
    return chapter.with_fewer(lambda study: study.accuracy(by_row=True), studies())


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
correct = reduce.by_target_word(correct, target_words)
correct_with_fewer = reduce.by_target_word(correct_with_fewer, target_words)


# %%
majority = tasks.set_index("task")["majority"]
task_names = list(majority.index)

# %%
main_accuracy = accuracy.query("variant == 'main'")
published = chapter.published("mohebbi2021_tableA1")
figure, axes = plots.panels(task_names, height=2.5, sharey=True)
for ax, name in zip(axes, task_names, strict=True):
    ours, theirs = (table[table["task"] == name] for table in (main_accuracy, published))
    plots.accuracy(ax, ours, theirs, majority[name])
plots.legend(figure)
chapter.figure(figure, "accuracy", accuracy, "Accuracy by layer. Bands span the seeds.")


# %% tags=["measure", "hide-input"]
@chapter.measure
def compared():
    return chapter.compare(studies())


chapter.show_compared(compared)

# %% [markdown]
# ## The most salient tokens
#
# With two classes the sign matters: we want the tokens that push the probe towards the *right*
# answer. So for each frequent token type $t$ we average the signed [saliency](02_probes.ipynb) over
# its occurrences $O_t$ in the test split, and over the seeds:
#
# $$S_t^\ell = \frac{1}{|O_t|} \sum_{i \in O_t} s_i^\ell$$ (signed-type-saliency)
#
# The gradient is that of the *right* class, so it points one way in the sentences of one class and
# the other way in the rest. A type whose vector is much the same in both therefore tends to cancel
# out, however large its scores. But in the upper layers a token's vector depends on its sentence,
# so even a word that occurs equally in both classes can carry the label and rank high. In this toy,
# *the* has the larger scores, but `##ed` has the higher mean.

# %%
toy = pd.DataFrame({"the": [3, -3, 3, -3], "##ed": [1, None, 1, None]}, ["PAST", "PRES"] * 2)
toy.T.assign(mean=toy.mean()).astype(object).fillna("absent")

# %% [markdown]
# An ending is rare, so its rank is unsteady in a small test split. With `cross_fit`, five folds
# take turns as the test split, and every sentence counts. We also keep the ranking from the test
# split alone, which is how the paper does it.


# %% tags=["measure"]
def ranked_saliency(study):
    if chapter.settings.cross_fit:
        study = study.replace(study.table.cross_fitted())
    return reduce.frequent_tokens(study.saliency())


@chapter.measure
def saliency():
    other = "uncapped" if chapter.settings.target_cap else "capped"
    return {
        "main": {name: ranked_saliency(study) for name, study in studies().items()},
        other: {name: ranked_saliency(study) for name, study in with_other_cap().items()},
    }


@chapter.measure
def saliency_with_fewer():
    return chapter.with_fewer(
        lambda study: reduce.frequent_tokens(study.saliency()), studies(), tenths=[1]
    )


@chapter.measure_optional
def test_split_alone():
    measured = {"frequent": {}, "all": {}}
    for name, study in studies().items():
        scores = study.saliency()
        measured["frequent"][name] = reduce.frequent_tokens(scores)
        measured["all"][name] = top_types(pooled(scores))
    return measured


saliency["main"] = reduce.by_target_word(saliency["main"], target_words)
saliency_with_fewer = reduce.by_target_word(saliency_with_fewer, target_words)
alone = (
    reduce.by_target_word(test_split_alone["frequent"], target_words) if test_split_alone else {}
)


# %%
scores = {(key, name): rows for key, by_task in saliency.items() for name, rows in by_task.items()}
top = pd.concat({key: top_types(rows) for key, rows in scores.items()}, names=["variant", "task"])
top = top.reset_index(["task", "variant"]).reset_index(drop=True)
main = top.query("variant == 'main'")
figure = plots.top_tokens(main, shown_layers)
caption = "The tokens that tell number and tense. The top four; the paper's Figure 3."
chapter.figure(figure, "top_tokens", top, caption)

# %% tags=["hide-input"]
for name in task_names:
    number = {"ObjNum": "A.3", "Tense": "A.4"}[name]
    figure = plots.top_tokens(main[main["task"] == name])
    caption = f"{name} at every layer. The paper's Figure {number}."
    chapter.figure(figure, "top_tokens", top, caption, task=name)

# %% [markdown]
# ## How much rests on our choices?
#
# Those rankings leave out every rare token, as the paper's do, and with `cross_fit` they count
# every sentence. Here is the top of the ranking without that, and then with the rare tokens too.

# %% tags=["hide-input"]
if test_split_alone:
    versions = {
        "as above": {name: top_types(rows) for name, rows in saliency["main"].items()},
        "test split alone": {name: top_types(rows) for name, rows in alone.items()},
        "rare tokens too": test_split_alone["all"],
    }
    versions = {key: pd.concat(by_task, names=["task", None]) for key, by_task in versions.items()}
    versions = pd.concat(versions, names=["version"]).droplevel(-1).reset_index()
    cells = versions[versions["layer"].isin(shown_layers)].groupby(["task", "layer", "version"])
    shown = cells["token"].agg(" · ".join).unstack()[versions["version"].unique()]
    caption = "Three rankings. The top four tokens, best first; the last two are of the test split."
    chapter.table(shown.rename_axis(columns=None), "three_rankings", versions, caption)

# %% [markdown]
# ## Beside the paper's rankings
#
# The reference edition has SentEval's sentences here, to which no cap applies. In a task that we
# build, the cap allows a target form at most 40 training sentences, and 0.4% of the test split (but
# two at least). It was **chosen after seeing results**: without it, a few common verbs led the
# Tense ranking of a trial run. It is therefore a setting, `target_cap`, and the table then shows
# the ranking both ways. The two versions give each form the same split, and differ in which
# sentences are drawn.

# %% tags=["hide-input"]
both_ways = top["variant"].nunique() > 1
labels = {
    "main": ("capped" if chapter.settings.target_cap else "uncapped") if both_ways else "ours"
}
theirs = chapter.published("mohebbi2021_top_tokens").assign(variant="paper")
both = pd.concat([top.replace({"variant": labels}), theirs[theirs["task"].isin(task_names)]])
both = both[both["layer"].isin(shown_layers)][["task", "variant", "layer", "rank", "token"]]
ranking = both.groupby(["task", "layer", "variant"])["token"].agg(" · ".join).unstack()
ranking = ranking[both["variant"].unique()]
caption = (
    "Rankings. The top four tokens, best first. The paper's are for BERT-base, and were read off"
    " the authors' plots by an AI model."
)
chapter.table(ranking.rename_axis(columns=None), "rankings", both, caption)
if not both_ways:
    chapter.note("SentEval's files come with their own frequency limit, so no cap is applied.")


# %% tags=["hide-input"]
def describe(variant, name):
    ranked, table = top.query("task == @name and variant == @variant"), scores[variant, name]
    suffixes = table.query("role == 'suffix' and text in ['s', 'd', 'ed']")["token"]
    with_ending = ranked[ranked["token"].isin(suffixes)]["layer"].nunique()
    leader = ranked.query("rank == 1")["token"].mode()[0]
    return f"{code(leader)} leads most often, and -s, -d or -ed is in the top four in {with_ending}"


sentences = []
for variant, name in scores:
    if variant == "main":
        by_layer = main_accuracy.query("task == @name and layer > 0").groupby("layer")
        low, high = by_layer["accuracy"].mean().agg(["min", "max"])
        opening = f"{name} is read with an accuracy of {low:.2f} to {high:.2f};"
    else:
        opening = f"In {variant} {name},"
    sentences.append(f"{opening} {describe(variant, name)} of {chapter.model.depth} layers.")
if "ObjNum" in task_names:
    articles = scores["main", "ObjNum"].query("role == 'word' and text in ['a', 'an']")["token"]
    count = main.query("task == 'ObjNum' and token in @articles")["layer"].nunique()
    sentences.insert(1, f"*A* or *an* is there in {count}.")
chapter.answer(*sentences)

# %% [markdown]
# **What the paper found.** Both tasks score 0.82 or more at every layer. The articles *a* and *an*
# and the ending `##s` drive ObjNum, and verb endings drive Tense. The text names `##ed` and `##s`,
# although in the authors' plot it is `##d` that leads at all five layers.


# %% tags=["hide-input", "finding"]
@chapter.finding
def tense_is_read_from_endings():
    """Over all our sentences, endings such as *-ed* lead the frequent tokens for tense. On the test
    split alone, whole verbs do.

    With every sentence counted, one of the three endings leads the frequent tokens at all twelve
    layers. That rests on `cross_fit`, which we [chose after a first run](../verdicts.md) had left
    the claim open. On the test split alone, an ending is in the top four in only two of the paper's
    five layers, and verbs such as *stated* lead. Our splits keep a verb's sentences together, so
    a few verbs are frequent there. With the rare tokens let in, none of the three endings is ever
    in the top four, but the leaders then occur once or twice, and may be noise.
    [Chapter 16](16_model_or_probe.ipynb) asks whether the endings need a trained model at all.
    """
    with_ending = versions.query("task == 'Tense' and token in ['##d', '##ed', '##s']")
    assert set(with_ending["version"]) == {"as above", "test split alone"}
    alone = with_ending.query("version == 'test split alone'")
    assert len(set(alone["layer"]) & set(shown_layers)) == 2
    leaders = versions.query("task == 'Tense' and rank == 1").groupby("version")
    assert leaders.get_group("test split alone")["token"].isin(["stated", "tries"]).all()
    assert leaders.get_group("rare tokens too")["sentences"].max() <= 2
    tense = main.query("task == 'Tense'")
    assert tense.query("rank == 1")["token"].isin(["##d", "##ed", "##s"]).all()

    means = scores["main", "Tense"].groupby(["token", "layer"])["saliency"].mean().unstack()
    shown = (means / means.max()).mean(axis=1)[["##s", "##ed", "##d", "the", "."]]
    figure, ax = plots.sketch("saliency", "token")
    ax.bar(["-s", "-ed", "-d", "the", "stop"], shown)
    ax.set_xticks(range(len(shown)))
    return figure


# %% tags=["hide-input", "finding"]
@chapter.finding
def number_is_read_from_quantifiers():
    """Number is read from the plural ending at first, and from words such as *two* and *few* higher
    up.

    Among the frequent tokens, and with `cross_fit`, the ending leads the first three layers. From
    there on a quantifier always does, and *a*, which the paper stresses, never leads. The probe
    uses whatever goes with a plural object, and that need not be the object. On the test split
    alone, whole plural nouns take the lead instead.
    """
    alone = versions.query("task == 'ObjNum' and rank == 1 and version == 'test split alone'")
    assert set(alone["token"]) <= {"covers", "senses", "pages"}
    leaders = main.query("task == 'ObjNum' and rank == 1")["token"]
    assert (leaders[:3] == "##s").all()
    assert leaders[3:].isin(["two", "few"]).all()


# %% tags=["hide-input", "claims"]
def readable_everywhere(correct):
    checks = []
    for name, rows in correct.items():
        accuracy = mohebbi.accuracy_draws(rows, name)
        worst, best = accuracy.min(axis=1), accuracy.max(axis=1)
        checks.append(require(f"{name}, worst layer", worst, ">=", 0.72))
        checks.append(require(f"{name}, best minus worst", best - worst, "<=", 0.1))
    return checks


# %% tags=["hide-input", "claims"]
remark = "The bar is low: chapter 1 shows how far the words alone go, with no model."
chapter.claims.judge("M4", readable_everywhere, correct, correct_with_fewer, remark=remark)
for claim, name, statistic in [
    ("M5", "ObjNum", mohebbi.m5_number_tokens_lead),
    ("M6", "Tense", mohebbi.m6_verb_endings_lead),
]:
    variants = {variant: table for (variant, task), table in scores.items() if task == name}
    ours = variants.pop("main", None)
    remark = "The cap on target forms was chosen after a trial." if variants else ""
    for variant, table in variants.items():
        with suppress(Unavailable):
            remark += f" In the {variant} task, the rule is {outcome(statistic(table))}."
    fewer = {size: tables.get(name) for size, tables in saliency_with_fewer.items()}
    if alone and chapter.settings.cross_fit:
        variants["test split alone"] = alone.get(name)
    chapter.claims.judge(claim, statistic, ours, variants | fewer, remark=remark)

# %% [markdown]
# <!-- nulls: M5 M6 -->
#
# ## One ending, two meanings
#
# The tokenizer writes the same `##s` after nouns and verbs, so at layer 0 the two differ only by
# position. The paper sees two clusters from the middle layers on, with *does* and *works* beside
# one and *men* and *children* beside the other.
#
# Parts of speech let us measure the split. The *silhouette* (Rousseeuw 1987) compares each vector's
# cosine distance to its own group, nouns or verbs, with that to the other. It is 0 when the groups
# mingle, and nears 1 as they part. For an interval, we compute it in many random draws of the
# sample.


# %%
def nouns_and_verbs(sample, role, tagged):
    """Their documents or rows, whether each is a noun, and their (rows, layers, width) vectors."""
    rows = sample[(sample["role"] == role) & any(tagged["tags"])]
    tags = pd.Series([tagged["tags"][r.row][r.word] for r in rows.itertuples()], rows.index, str)
    rows = rows[tags.isin(["NOUN", "VERB"])]
    is_noun = (tags[rows.index] == "NOUN").to_numpy()
    return bootstrap.units(rows), is_noun, np.array(list(rows["vectors"]))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@np.errstate(all="ignore")  # a draw may hold one noun alone
def silhouettes(sample, tagged):
    """How far the ending -s on nouns lies from that on verbs: a row per draw, a column a layer."""
    rows, is_noun, vectors = nouns_and_verbs(sample, "suffix", tagged)
    counts = {"nouns": is_noun.sum(), "verbs": (~is_noun).sum(), "tagged": any(tagged["tags"])}
    if min(counts["nouns"], counts["verbs"]) < 5:
        return counts
    drawn = bootstrap.row_weights(rows, "endings")  # (draws, endings): how often each is drawn
    groups = drawn * is_noun, drawn * ~is_noun
    sizes = [group.sum(axis=1, keepdims=True) for group in groups]
    draws = {}
    for layer, units in enumerate(unit(vectors.astype(float)).swapaxes(0, 1)):
        totals = [size - group @ units @ units.T for group, size in zip(groups, sizes, strict=True)]
        same = np.where(is_noun, *totals) / (np.where(is_noun, *sizes) - drawn)
        other = np.where(~is_noun, *totals) / np.where(~is_noun, *sizes)
        draws[layer] = np.average((other - same) / np.maximum(same, other), axis=1, weights=drawn)
    return counts | {"draws": pd.DataFrame(draws)}


# %% [markdown]
# Do words that are not split lie near the matching cluster? For the claim M8, we take plurals and
# third-person verbs of one token: *men*, *children*, and nouns and verbs in *-s* whose stem also
# occurs. Each goes to the nearer of the two clusters' centres, and we average the accuracies for
# nouns and for verbs.


# %%
def nearer_centre(whole, sample, tagged):
    """How often an unsplit word lies nearer to the endings of its own part of speech; as above."""
    rows, is_noun, vectors = nouns_and_verbs(sample, "suffix", tagged)
    words, word_is_noun, word_vectors = nouns_and_verbs(whole, "word", tagged)
    groups, word_groups = (is_noun, ~is_noun), (word_is_noun, ~word_is_noun)
    if min(group.sum() for group in (*groups, *word_groups)) < 20:
        return None
    drawn, weights = bootstrap.row_weights(rows, "endings"), bootstrap.row_weights(words, "words")
    draws = {}
    for layer in range(vectors.shape[1]):
        centres = (unit(drawn * group @ vectors[:, layer].astype(float)) for group in groups)
        noun, verb = (centre @ word_vectors[:, layer].astype(float).T for centre in centres)
        right = (noun > verb) == word_is_noun
        by_tag = [np.average(right, 1, weights * group) for group in word_groups]
        draws[layer] = np.mean(by_tag, axis=0)
    return pd.DataFrame(draws)


# %% [markdown]
# We sample the ending and the whole words from up to 10,000 Tense sentences, the test ones first.
# Then we draw the ending's vectors with t-SNE, along with two verbs and two plurals that are not
# split. As in the paper, colour is the tense of the *sentence*. A verbal ending should occur mostly
# in present sentences, and a plural one in both kinds.


# %% tags=["measure"]
@chapter.measure
def endings():
    study, most = studies().get("Tense"), chapter.settings.tsne_points
    if study is None:
        return None
    pool = study.table.sampling_pool(chapter.settings.gridloc_train_size)
    kinds = [("suffix", "s"), *(("word", word) for word in comparison_words.lower().split())]
    seen = {word for text in pool["text"] for word in text.lower().split(" ")}
    forms = [w for w in sorted(seen) if re.search("[^su]s$", w) and {w[:-1], w[:-2]} & seen]
    whole = study.tokens(pool, kinds=[("word", w) for w in ["men", "children", *forms]], most=most)
    sample, tagged = study.tokens(pool, kinds=kinds, most=most), study.table.tagged(pool)
    plane = reduce.tsne(sample, chapter.model.like(1, 3, 9, 12))
    return {
        "tsne": plane.join(pool["label"].rename("tense"), on="row"),
        "silhouettes": silhouettes(sample, tagged),
        "nearer centre": nearer_centre(whole, sample, tagged),
    }


# %% tags=["hide-input"]
if endings is None:
    chapter.stop("The ending -s is sampled from the Tense task, which this run lacks.")
embedding = endings["tsne"].rename(columns={"row": "sentence"})
if (embedding["role"] == "suffix").sum() < 10 * max(embedding["layer"].nunique(), 1):
    chapter.stop("This tokenizer splits off -s fewer than ten times in the Tense sentences.")

figure, axes = plots.layer_panels(embedding["layer"].unique(), columns=2, height=2.7)
look = {"hue": "tense", "style": "tense", "hue_order": ["PAST", "PRES"], "s": 16, "linewidth": 0}
for ax, (_, rows) in zip(axes, embedding.groupby("layer"), strict=True):
    sns.scatterplot(
        rows, x="x", y="y", style_order=look["hue_order"], rasterized=True, ax=ax, **look
    )
    for word, occurrences in rows.query("role == 'word'").groupby("text"):
        plots.name_cluster(ax, occurrences, word)
    ax.set(xticks=[], yticks=[])
plots.legend(figure)
plots.axis_labels(figure, "t-SNE 1", "t-SNE 2")
caption = "The ending -s in a plane. Whole words are named at their centres; the paper's Figure 4."
chapter.figure(figure, "tsne", embedding, caption, task="Tense")

# %% [markdown]
# A picture can mislead, so here is the silhouette at every layer.

# %%
split = endings["silhouettes"]
nouns, verbs = split["nouns"], split["verbs"]
if not split["tagged"]:
    chapter.stop(f"These sentences have no parts of speech. {NEEDS_SPACY}")
if "draws" not in split:
    chapter.stop(f"The ending -s is on {nouns} nouns and {verbs} verbs; it needs five of each.")
apart = split["draws"].iloc[0].rename("silhouette").rename_axis("layer").reset_index()

# %% tags=["hide-input"]
figure, (ax,) = plots.panels([""], height=2.3)
plots.curve(ax, apart, "silhouette")
ax.axhline(0, color=plots.GREY, linestyle=":")
caption = f"Two uses of -s. How far its vectors on {nouns} nouns and {verbs} verbs lie apart."
chapter.figure(figure, "silhouette", apart, caption, task="Tense")
values = apart["silhouette"]
ends = [f"{values[layer]:z.2f} at layer {layer}" for layer in (1, chapter.model.depth)]
chapter.say(
    f"The silhouette is {listing(ends)}. It peaks at {values.max():.2f} in layer {values.idxmax()}."
)


# %% tags=["hide-input", "finding"]
@chapter.finding
def one_ending_gets_two_meanings():
    """BERT tells the *-s* of a plural from the *-s* of a verb, and does so early.

    The two groups have parted by layer 2, and higher layers add little. They still overlap a good
    deal: a silhouette of a quarter is a tendency, and not the two islands that t-SNE can make of
    it. Some of it is there at layer 0, where only position differs.
    """
    assert 0.05 < values[0] < 0.12
    assert values[2] > 0.9 * values.max() and 0.2 < values.max() < 0.3


# %% tags=["hide-input", "claims"]
too_few = "The sample has fewer than 20 of the nouns or of the verbs."


def endings_part(split):
    if min(split["nouns"], split["verbs"]) < 20:
        raise Unavailable(too_few)
    mean = as_in_bert(split["draws"])
    return [
        *(require(f"silhouette, layer {n}", mean[n], ">=", 0.1) for n in (9, 12)),
        *(require(f"layer {n} minus layer 1", mean[n] - mean[1], ">=", 0.05) for n in (9, 12)),
    ]


def whole_words_lie_near(draws):
    if draws is None:
        raise Unavailable(too_few)
    return [require(f"accuracy, layer {n}", as_in_bert(draws)[n], ">=", 0.8) for n in (9, 12)]


# %% tags=["hide-input", "claims"]
chapter.claims.judge("M7", endings_part, split)
chapter.claims.judge("M8", whole_words_lie_near, endings["nearer centre"])

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Which tokens speak most *against* the right answer? Find the lowest mean saliency at the
# top layer, in the first task.

# %% tags=["solution"]
# A negative mean marks a token that tends to push the probe towards the wrong class.
first_task = scores["main", task_names[0]]
at_top = first_task[first_task["layer"] == chapter.model.depth]
at_top.groupby("token")["saliency"].agg(["mean", "size"]).nsmallest(4, "mean")

# %% [markdown] tags=["exercise"]
# **2.** Would each seed alone have named the same leading token?

# %% tags=["solution"]
by_seed = {
    seed: top_types(rows, 1).set_index("layer")["token"]
    for seed, rows in first_task.groupby("seed")
}
# The seeds share their sentences, so their agreement says nothing of another sample.
pd.DataFrame(by_seed).loc[shown_layers].rename_axis(columns="seed")
