# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the depth probe read different words at different layers?
#
# GridLoc learns a weight $A_t^\ell$ for each token $t$ at each layer $\ell$. For most tasks it
# picks the same token at every layer, which draws a [vertical line](13_token_positions.ipynb) in
# its map. But the depth of a parse tree belongs to no one word. In Section 5.4 of Niu et al.
# (2022), TreeDepth is the one task with no such line. Its weights move as the layers rise, and the
# authors find that they move by part of speech.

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
gridloc_seeds = None
gridloc_epochs = None
gridloc_learning_rate = None
example_sentence = "The keeper of the lighthouse rowed to a cove at the end of the bay ."
second_sentence = "We knew that the goat in the orchard ate the apples ."

# %%
from itertools import combinations

import pandas as pd
import seaborn as sns
from scipy import stats

from lib import plots
from probebook import Chapter, reduce
from probebook.claims import niu
from probebook.corpora.tasks import NEEDS_SPACY, own_sentences
from probebook.markup import analogue_note, code, listing

chapter = Chapter("tree_depth", globals())

# %% [markdown]
# ## Two sentences
#
# We map two sentences of our own with the TreeDepth probes of the [GridLoc
# chapter](11_gridloc.ipynb). The parameters `example_sentence` and `second_sentence` set others.
# A map means little unless its probe has learnt the task, so we also measure that.


# %% tags=["measure"]
@chapter.measure
def examples():
    sentences = own_sentences(example_sentence, second_sentence)
    return chapter.study("TreeDepth").gridloc(on=sentences)


@chapter.measure
def task():
    return chapter.describe(chapter.study("TreeDepth"))


@chapter.measure
def history():
    return chapter.study("TreeDepth").gridloc_history()


@chapter.measure
def layers():
    return reduce.top_layers(chapter.study("TreeDepth").gridloc(by_row=True))


# %%
facts, accuracy = task.iloc[0], layers["correct"].mean()

# %% tags=["hide-input"]
chapter.say(
    f"The probes make {history['updates'].max():,} updates, where the paper's make",
    f"{30 * niu.PAPERS_EPOCH:,}. They are right on {accuracy:.0%} of the test sentences, and the",
    f"commonest of the {facts.classes} depths would give {facts.majority:.0%}.",
    ""
    if accuracy > facts.chance_ceiling
    else "That is within noise, so their weights may mean nothing.",
    analogue_note(task),
)

# %%
maps = examples.groupby(["row", "position", "token", "layer"])["weight"].mean()
maps = maps.reset_index().rename(columns={"row": "sentence"})
maps["percent"] = 100 * maps["weight"]
figure, axes = plots.panels(["", ""], columns=1, height=2.8)
for ax, (_, rows) in zip(axes, maps.groupby("sentence"), strict=True):
    image = plots.token_map(ax, rows, "percent", numbers=True, vmax=maps["percent"].max())
figure.colorbar(image, ax=axes, label="token weight, %", aspect=40)
caption = (
    "Token weights for depth. Means over the seeds, written in from 10%; the paper's Figure 9."
)
chapter.figure(figure, "example_weights", maps, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def depth_is_read_from_linking_words():
    """In both sentences the probe picks a word that opens a phrase or a clause.

    It takes *to* in the first and *that* in the second, which is sensible: each hangs more tree
    below itself. *That* leads at every layer, a vertical line of the kind that the paper finds
    missing here. *To* leads at nearly all, but loses over half of its weight on the way up. Two
    sentences cannot settle which is the rule.
    """
    weights = maps.pivot_table("weight", ["sentence", "layer"], "token", aggfunc="max")
    first, second = (tops for _, tops in weights.idxmax(axis=1).groupby("sentence"))
    assert (first == "to").sum() >= 11 and (second == "that").all()
    to = maps.query("token == 'to'").set_index("layer")["weight"]
    assert to[12] < to[1] / 2


# %% [markdown]
# ## Parts of speech
#
# For each word of the test split, take its first token $t$ and find the layer that weighs it most:
#
# $$\ell^*(t) = \operatorname*{arg\,max}_\ell\; A_t^\ell$$ (best-attending-layer)
#
# Then group the words by universal part of speech; `ADP` stands for prepositions. A treebank brings
# its own tags. Plain text and SentEval's sentences have none, so we tag them with spaCy, where the
# paper used Stanza.
#
# Every word gets a layer, however small its weight, so a tag can have a layer without being read at
# all. We add each tag's *peak weight*: the mean of $A_t^{\ell^*}$ over its words. In this toy,
# *bay* gets layer 3 although no layer looks at it.

# %%
toy = pd.DataFrame([[0.70, 0.20, 0.10], [0.01, 0.01, 0.02]], ["of", "bay"], [1, 2, 3])
toy.assign(layer=toy.idxmax(axis=1), peak=toy.max(axis=1))


# %% tags=["measure"]
@chapter.measure
def words():
    study = chapter.study("TreeDepth")
    return reduce.attended_layers(study.gridloc(), study.table.tagged(study.test))


# %%
if words.empty:
    chapter.stop(f"These sentences have no parts of speech. {NEEDS_SPACY}")

counts = words.query("seed == 0")["tag"].value_counts()
mean_layer = words.groupby(["tag", "seed"])["layer"].mean()
peak_weight = words.groupby("tag")["peak"].mean()

# %% tags=["hide-input"]
paper = chapter.published("niu2022_table3a").set_index("pos")["mean_top_layer_1_based"]
listed = [tag for tag in counts.index if tag in counts.index[:5] or tag in paper.index]
table_3a = pd.DataFrame({"words": counts, "seed 0": mean_layer.xs(0, level="seed")}).loc[listed]
table_3a = table_3a.join(
    mean_layer.groupby("tag").agg(["mean", "min", "max"]).add_suffix(" of seeds")
)
table_3a["paper"], table_3a["peak weight"] = paper, peak_weight
caption = (
    "Layers by tag. Our five commonest tags, and those of the paper's Table 3a. The"
    " authors' code counts these layers from 0; we infer that the table does too, and have added 1."
)
chapter.table(table_3a.rename_axis(None), "table_3a", table_3a, caption)

# %%
common = counts.index[counts >= min(20, counts.max())]
by_seed = mean_layer.loc[common].reset_index()
figure, (ax,) = plots.panels([""], height=2.6)
order = by_seed.groupby("tag")["layer"].mean().sort_values().index
sns.stripplot(by_seed, x="tag", y="layer", order=order, jitter=False, alpha=0.7, ax=ax)
ax.set(xlabel="part of speech", ylabel="mean best-attending layer")
caption = "By seed. One dot for each seed, for the tags with at least 20 words."
chapter.figure(figure, "layers_by_seed", by_seed, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def prepositions_are_read_a_little_lower():
    """Prepositions are read lowest, but only just.

    Of the five commonest tags they get the most weight, and on average the lowest layer. Yet they
    are less than one layer below nouns, where the paper has four, and 6 of our 20 seeds put
    another of the five lowest. The paper's table is from one seed. Our probes also train far less
    than its probe, so a longer run might widen the gap.
    """
    five = mean_layer.loc[counts.index[:5]].unstack()
    means = five.mean(axis=1)
    assert peak_weight[five.index].idxmax() == "ADP"
    assert means.idxmin() == "ADP" and means["NOUN"] - means["ADP"] < 1
    assert (five.idxmin() != "ADP").sum() == 6 and five.shape[1] == 20


# %% [markdown]
# To say how well the layer tells two tags apart, the paper pools their words and correlates
# $\ell^*$ with a 0 or 1 for the tag. This is the *point-biserial* correlation. We leave out tags
# with fewer than 20 words, which would top the list by luck.


# %%
def point_biserial(rows, first, second):
    both = rows[rows["tag"].isin([first, second])]
    if both["layer"].nunique() < 2:
        return 0.0
    return abs(stats.pointbiserialr(both["tag"] == first, both["layer"]).statistic)


if len(common) < 2:
    chapter.stop("Fewer than two parts of speech have 20 words in the test split.")
pairs = list(combinations(sorted(common), 2))
r = {seed: [point_biserial(rows, *pair) for pair in pairs] for seed, rows in words.groupby("seed")}
r = pd.DataFrame(r, index=pd.Index(["–".join(pair) for pair in pairs], name="tags"))

# %% tags=["hide-input"]
paper = chapter.published("niu2022_table3b")
paper.index = ["–".join(sorted(pair)) for pair in zip(paper["pos_1"], paper["pos_2"], strict=True)]
table_3b = pd.DataFrame({"seed 0": r[0], "mean of seeds": r.mean(axis=1)})
table_3b["paper"] = paper["abs_point_biserial_r"]
strongest = table_3b["seed 0"].nlargest(5).index
table_3b = table_3b.sort_values("seed 0", ascending=False)
shown = table_3b[table_3b.index.isin(strongest) | table_3b["paper"].notna()]
caption = (
    "Pairs of tags. Absolute correlations: seed 0's top five, and those of the paper's Table 3b."
)
chapter.table(shown.rename_axis(None), "table_3b", table_3b, caption, digits=3)

# %% tags=["hide-input"]
five = mean_layer.loc[counts.index[:5]].unstack()
average = five.mean(axis=1).sort_values()
places = (f"{layer:.1f} for {code(tag)}" for tag, layer in average.items())
leaders = (f"{n} put {code(tag)} lowest" for tag, n in five.idxmin().value_counts().items())
theirs, read = table_3b.dropna()["mean of seeds"], peak_weight[five.index]
chapter.answer(
    f"Among the commonest tags, the mean best-attending layer is {listing(places)}. Of the",
    f"{five.shape[1]} seeds, {listing(leaders)}. The peak weight runs from {read.min():.0%}",
    f"for {code(read.idxmin())} to {read.max():.0%} for {code(read.idxmax())}.",
    f"Over the paper's pairs of tags, our correlations average {theirs.mean():.2f}; the weakest is"
    f" {code(theirs.idxmin())}, at {theirs.min():.2f}."
    if len(theirs)
    else "",
    f"The probes' accuracy is {accuracy:.2f},",
    f"against {facts.majority:.2f} for the commonest label.",
)

# %% [markdown]
# <!-- nulls: N17 N18 -->
#
# **What the paper found.** For seed 0, prepositions are attended lowest, about four layers below
# nouns and punctuation, with correlations of 0.40 to 0.48. The authors take this to show that BERT
# holds parts of speech, since the depth labels never mention them.
#
# That step needs care. Prepositions are a small closed set of words, so a probe could single them
# out by identity alone, and each one tends to deepen the tree.

# %% tags=["hide-input", "claims"]
training = {"full_training": niu.fully_trained(history)}
remark = "The rule asks for far less than the paper found, so see also its number."
chapter.claims.judge("N17", niu.n17_prepositions_are_attended_low, words, remark=remark, **training)
chapter.claims.judge("N18", niu.n18_tags_go_with_layers, words, remark=remark, **training)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Keep only the words that some layer really reads: the tenth with the highest peak weight.
# Which tags are they, and at which layers?

# %% tags=["solution"]
# These are the words on which the probe rests. The others have a layer, but little weight.
weighty = words[words["peak"] >= words["peak"].quantile(0.9)]
weighty.groupby("tag")["layer"].agg(["size", "mean"]).nlargest(5, "size").round(1)

# %% [markdown] tags=["exercise"]
# **2.** Do the seeds put the common tags in the same order?

# %% tags=["solution"]
# A ρ near 1 is the same order, and one near 0 an order that belongs to the seed.
between = by_seed.pivot_table("layer", "tag", "seed").corr(method="spearman")
with_first = between.iloc[0, 1:]
with_first.agg(["min", "median", "max"]).to_frame("ρ with the first seed").round(2)
