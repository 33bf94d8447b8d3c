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
# English marks tense and number mostly with endings. BERT's vocabulary holds common words whole and
# splits rarer ones, so that the plural of a rare word often ends in a token of its own, `##s`.
# Section 5 of Mohebbi et al. (2021) asks whether such endings are what the Tense and ObjNum probes
# read. It then asks whether the model tells the `##s` of a plural noun from that of a present-tense
# verb.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
compare = None  # a second model, to overlay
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
tsne_points = None
comparison_words = "does works men children"  # whole words to draw beside the ending -s

# %%
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize

from lib import plots
from lib.corpora import tagging
from lib.errors import Unavailable
from lib.experiments.annotation import annotate
from lib.stats import bootstrap, summaries
from probebook import comparison
from probebook.chapter import Chapter
from probebook.claims import mohebbi, require, twelve
from probebook.claims.checks import outcome
from probebook.markup import code, listing

chapter = Chapter("tense_and_number", globals())
found = chapter.tasks("ObjNum", "Tense")
shown_layers = chapter.model.like(1, 4, 7, 10, 12)

# %% [markdown]
# SentEval leaves out very frequent target words. A task that we build has a stand-in for that rule:
# a cap on the sentences that any one target form may supply. We will compare the ranking with and
# without it, so we ask for both versions. For the last section we sample the ending *-s* from up to
# 10,000 Tense sentences, the test ones first, and also whole words that may end in it.

# %% tags=["jobs"]
jobs, cap = chapter.jobs, chapter.settings.target_cap
other = {name: chapter.task(name, target_cap=not cap) for name in found if found[name].built}
pool, ending_jobs = [], None
if "Tense" in found:
    pool = jobs.sampling_pool(found["Tense"])
    kinds = [("suffix", "s"), *(("word", word) for word in comparison_words.lower().split())]
    sample_job = jobs.token_sample(pool, kinds)
    seen = {word.lower() for example in pool for word in example.words}
    forms = [w for w in sorted(seen) if re.search("[^su]s$", w) and {w[:-1], w[:-2]} & seen]
    whole_job = jobs.token_sample(pool, [("word", w) for w in ["men", "children", *forms]])
    ending_jobs = [sample_job, whole_job, jobs.tsne(sample_job, chapter.model.like(1, 3, 9, 12))]

versions = [*found.values(), *other.values()]
accuracies, scores, right, right_with_fewer, scores_with_fewer, endings, compared = chapter.run(
    [jobs.accuracy(task) for task in versions],
    [jobs.saliency(task) for task in versions],
    {name: jobs.right(task) for name, task in found.items()},
    chapter.with_fewer(lambda tasks: {n: jobs.right(t) for n, t in tasks.items()}, found),
    {name: chapter.with_fewer(jobs.saliency, task) for name, task in found.items()},
    ending_jobs,
    comparison.accuracy_jobs(chapter, found.values()),
)

# %% [markdown]
# ## Accuracy
#
# The target words of the test split never serve as targets in training, so the probe cannot succeed
# by memorising them.

# %% tags=["hide-input"]
accuracy = pd.concat(accuracies, ignore_index=True)
main_accuracy = accuracy.query("variant == 'main'")
published = chapter.published("mohebbi2021_tableA1")
figure, axes = plots.panels(found, height=2.5, sharey=True)
for ax, (name, task) in zip(axes, found.items(), strict=True):
    ours, theirs = (table[table["task"] == name] for table in (main_accuracy, published))
    plots.accuracy(ax, ours, theirs, task.majority_share)
plots.legend(figure)
chapter.figure(figure, "accuracy", accuracy, "Accuracy by layer. Bands span the seeds.")

# %% tags=["hide-input"]
comparison.show_accuracy(chapter, compared)

# %% [markdown]
# ## The most salient tokens
#
# With two classes the sign matters: we want the tokens that push the probe towards the *right*
# answer. So for each frequent token type $t$ we average the signed [saliency](02_probes.ipynb) over
# its occurrences $O_t$ in the test split, and over the seeds:
#
# $$S_t^\ell = \frac{1}{|O_t|} \sum_{i \in O_t} s_i^\ell$$ (signed-type-saliency)
#
# A word that is merely present in both classes helps as often as it hurts, and cancels out.

# %%
top = pd.concat(map(summaries.top_tokens, scores, versions), ignore_index=True)
main = top.query("variant == 'main'")
figure = plots.top_tokens(main, shown_layers)
chapter.figure(figure, "top_tokens", top, "Figure 3. The four most salient tokens of each task.")

# %% tags=["hide-input"]
for name in found:
    number = {"ObjNum": "A.3", "Tense": "A.4"}[name]
    figure = plots.top_tokens(main[main["task"] == name])
    chapter.figure(figure, "top_tokens", top, f"Figure {number}. {name} at every layer.")

# %% [markdown]
# ## With and without the cap
#
# The cap allows a target form at most 40 training sentences, and 0.4% of the test split (but two at
# least). It was **chosen after seeing results**: without it, a few common verbs led the Tense
# ranking of a trial run. It is therefore a setting, `target_cap`, and the table shows the ranking
# both ways. The two versions give each form the same split, and differ in which sentences are
# drawn.

# %% tags=["hide-input"]
labels = {"main": "capped" if cap else "uncapped"} if other else {"main": "ours"}
theirs = chapter.published("mohebbi2021_top_tokens").assign(variant="paper")
both = pd.concat([top.replace({"variant": labels}), theirs[theirs["task"].isin(found)]])
both = both[both["layer"].isin(shown_layers)][["task", "variant", "layer", "rank", "token"]]
ranking = both.groupby(["task", "layer", "variant"])["token"].agg(" · ".join).unstack()
ranking = ranking[both["variant"].unique()]
caption = (
    "Rankings. The top four tokens, best first. The paper's are for BERT-base, and were read off"
    " the authors' plots by a model."
)
chapter.table(ranking.rename_axis(columns=None), "rankings", both, caption)
if not other:
    chapter.note("SentEval's files come with their own frequency limit, so no cap is applied.")


# %% tags=["hide-input"]
def describe(task, table):
    ranked = top[(top["task"] == task.name) & (top["variant"] == task.variant)]
    suffixes = table.query("role == 'suffix' and text in ['s', 'd', 'ed']").index.unique("token")
    with_ending = ranked[ranked["token"].isin(suffixes)]["layer"].nunique()
    leader = ranked.query("rank == 1")["token"].mode()[0]
    return f"{code(leader)} leads most often, and -s, -d or -ed is in the top four in {with_ending}"


sentences = []
for task, table in zip(versions, scores, strict=True):
    if task.variant == "main":
        by_layer = main_accuracy.query("task == @task.name and layer > 0").groupby("layer")
        low, high = by_layer["accuracy"].mean().agg(["min", "max"])
        opening = f"{task.name} is read with an accuracy of {low:.2f} to {high:.2f};"
    else:
        opening = f"In {task.variant} {task.name},"
    sentences.append(f"{opening} {describe(task, table)} of {chapter.model.depth} layers.")
if "ObjNum" in found:
    articles = scores[0].query("role == 'word' and text in ['a', 'an']").index.unique("token")
    count = main.query("task == 'ObjNum' and token in @articles")["layer"].nunique()
    sentences.insert(1, f"*A* or *an* is there in {count}.")
chapter.answer(*sentences)

# %% [markdown]
# **What the paper found.** Both tasks score 0.82 or more at every layer. The articles *a* and *an*
# and the ending `##s` drive ObjNum, and verb endings drive Tense. The text names `##ed` and `##s`,
# although in the authors' plot it is `##d` that leads at all five layers.


# %%
def readable_everywhere(right):
    checks = []
    for name, own in right.items():
        accuracy = mohebbi.accuracy_draws(own, name)
        worst, best = accuracy.min(axis=1), accuracy.max(axis=1)
        checks.append(require(f"{name}, worst layer", worst, ">=", 0.72))
        checks.append(require(f"{name}, best minus worst", best - worst, "<=", 0.1))
    return checks


# %% tags=["hide-input"]
remark = "The bar is low: chapter 1 shows how far the words alone go, with no model."
chapter.claims.judge("M4", readable_everywhere, right, right_with_fewer, remark=remark)
for claim, name, statistic in [
    ("M5", "ObjNum", mohebbi.m5_number_tokens_lead),
    ("M6", "Tense", mohebbi.m6_verb_endings_lead),
]:
    own = {t.variant: table for t, table in zip(versions, scores, strict=True) if t.name == name}
    ours = own.pop("main", None)
    remark = "The cap on target forms was chosen after a trial." * bool(own)
    for variant, table in own.items():
        with suppress(Unavailable):
            remark += f" In the {variant} task, the rule is {outcome(statistic(table))}."
    chapter.claims.judge(
        claim, statistic, ours, own | scores_with_fewer.get(name, {}), remark=remark
    )

# %% [markdown]
# ## One ending, two meanings
#
# The tokenizer writes the same `##s` after nouns and verbs, so at layer 0 the two differ only by
# position. We draw its vectors with t-SNE, along with two verbs and two plurals that are not split.
# As in the paper, colour is the tense of the *sentence*. A verbal ending should occur mostly in
# present sentences, and a plural one in both kinds.

# %% tags=["hide-input"]
if endings is None:
    chapter.stop("The ending -s is sampled from the Tense task, which this run lacks.")
sample, whole, embedding = endings
if (sample["tokens"]["role"] == "suffix").sum() < 10:
    chapter.stop("This tokenizer splits off -s fewer than ten times in the Tense sentences.")
embedding["tense"] = [pool[sentence].label for sentence in embedding["sentence"]]

figure, axes = plots.layer_panels(embedding["layer"].unique(), columns=2, height=2.7)
look = {"hue": "tense", "style": "tense", "hue_order": ["PAST", "PRES"], "s": 16, "linewidth": 0}
for ax, (_, rows) in zip(axes, embedding.groupby("layer"), strict=True):
    sns.scatterplot(rows, x="x", y="y", style_order=look["hue_order"], ax=ax, **look)
    for word, occurrences in rows.query("role == 'word'").groupby("text"):
        plots.name_cluster(ax, occurrences, word)
    ax.set(xticks=[], yticks=[])
plots.legend(figure)
plots.axis_labels(figure, "t-SNE 1", "t-SNE 2")
caption = "Figure 4. Unnamed points are the ending -s; whole words are named at their centres."
chapter.figure(figure, "tsne", embedding, caption)

# %% [markdown]
# The paper sees two clusters from the middle layers on, with *does* and *works* beside one and
# *men* and *children* beside the other. Parts of speech let us measure the split. The *silhouette*
# compares each vector's cosine distance to its own group, nouns or verbs, with that to the other.
# It is 0 when the groups mingle, and nears 1 as they part.

# %%
tagged = annotate("Tense", pool)
if not tagged[0].tags:
    chapter.stop(f"These sentences have no parts of speech. {tagging.HOW_TO_INSTALL}")


def nouns_and_verbs(sample, role):
    """Their `sentence` and `tag`, and their vectors."""
    rows = sample["tokens"].query("role == @role")
    rows = rows.assign(tag=[tagged[r.sentence].tags[r.word] for r in rows.itertuples()])
    rows = rows.query("tag in ['NOUN', 'VERB']")
    index = pd.MultiIndex.from_frame(rows[["sentence", "tag"]])
    return index, sample["vectors"][rows.index.to_list()].float()


uses, vectors = nouns_and_verbs(sample, "suffix")
tags = uses.get_level_values("tag")
nouns, verbs = (tags == "NOUN").sum(), (tags == "VERB").sum()
if min(nouns, verbs) < 5:
    chapter.stop(f"The ending -s is on {nouns} nouns and {verbs} verbs; it needs five of each.")

# %%
apart = pd.DataFrame({"layer": range(vectors.shape[1])})
apart["silhouette"] = [silhouette_score(v, tags, metric="cosine") for v in vectors.unbind(1)]

# %% tags=["hide-input"]
figure, (ax,) = plots.panels([""], height=2.3)
plots.curve(ax, apart, "silhouette")
ax.axhline(0, color=plots.GREY, linestyle=":")
caption = f"Two uses of -s. How far its vectors on {nouns} nouns and {verbs} verbs lie apart."
chapter.figure(figure, "silhouette", apart, caption)
values = apart["silhouette"]
ends = [f"{values[layer]:z.2f} at layer {layer}" for layer in (1, chapter.model.depth)]
chapter.say(
    f"The silhouette is {listing(ends)}. It peaks at {values.max():.2f} in layer {values.idxmax()}."
)

# %% [markdown]
# Do words that are not split lie near the matching cluster? We take plurals and third-person verbs
# of one token: *men*, *children*, and nouns and verbs in *-s* whose stem also occurs. Each goes to
# the nearer of the two clusters' centres, and we average the accuracies for nouns and for verbs.


# %%
def check_sample(*tags):
    if min((own == tag).sum() for own in tags for tag in ("NOUN", "VERB")) < 20:
        raise Unavailable("The sample has fewer than 20 of the nouns or of the verbs.")


drawn = bootstrap.row_weights(uses, "endings")  # (draws, endings): how often each is drawn
groups = [drawn * (tags == tag) for tag in ("NOUN", "VERB")]
layer_at = twelve(pd.DataFrame([range(vectors.shape[1])])).loc[0]


def unit(vectors, layer):
    return normalize(vectors[:, layer_at[layer]].numpy())


def silhouette_draws(layer):
    units = unit(vectors, layer)
    sizes = [group.sum(axis=1, keepdims=True) for group in groups]
    totals = [size - group @ units @ units.T for group, size in zip(groups, sizes, strict=True)]
    own = np.where(tags == "NOUN", *totals) / (np.where(tags == "NOUN", *sizes) - drawn)
    other = np.where(tags == "VERB", *totals) / np.where(tags == "VERB", *sizes)
    return np.average((other - own) / np.maximum(own, other), axis=1, weights=drawn)


def endings_part(layers):
    check_sample(tags)
    mean = {layer: silhouette_draws(layer) for layer in (1, *layers)}
    return [
        *(require(f"silhouette, layer {n}", mean[n], ">=", 0.1) for n in layers),
        *(require(f"layer {n} minus layer 1", mean[n] - mean[1], ">=", 0.05) for n in layers),
    ]


def whole_words_lie_near(layers):
    words, word_vectors = nouns_and_verbs(whole, "word")
    check_sample(tags, words.get_level_values("tag"))
    is_noun, weights = (
        words.get_level_values("tag") == "NOUN",
        bootstrap.row_weights(words, "words"),
    )
    checks = []
    for layer in layers:
        centres = (normalize(group @ vectors[:, layer_at[layer]].numpy()) for group in groups)
        noun, verb = (centre @ unit(word_vectors, layer).T for centre in centres)
        right = (noun > verb) == is_noun
        by_tag = [np.average(right, axis=1, weights=weights * own) for own in (is_noun, ~is_noun)]
        checks.append(require(f"accuracy, layer {layer}", np.mean(by_tag, axis=0), ">=", 0.8))
    return checks


# %% tags=["hide-input"]
chapter.claims.judge("M7", endings_part, (9, 12))
chapter.claims.judge("M8", whole_words_lie_near, (9, 12))
