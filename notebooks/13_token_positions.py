# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which tokens does GridLoc choose?
#
# GridLoc's choice of layer [varies](12_variance.ipynb). Section 5.3 of Niu et al. (2022) says that
# its choice of *token* does not: within a sentence every layer picks the same one, and that token
# makes linguistic sense. The paper shows this by example. We draw the same pictures, and then
# count.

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
length_train_size = None  # the most sentences on which SentLen trains by the paper's recipe
example_sentence = "Then the beekeepers carried a ladder , and their neighbour grumbled ."
second_sentence = "A badger burrows under the hedges ."
third_sentence = "She mended the nets but they tore again ."
swapped_words = "a ladder"  # exchanged in the first sentence for BShift

# %%
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from lib import plots
from lib.corpora.inversions import example_swap
from lib.stats import bootstrap
from probebook import Chapter, reduce
from probebook.claims import niu
from probebook.corpora.tasks import NEEDS_SPACY, TASK_FILES, own_sentences
from probebook.markup import listing, number

chapter = Chapter("token_positions", globals())

# %% [markdown]
# The paper draws test sentences. We draw three of our own, the same for every task, so that the
# differences between panels come from the probes alone. BShift gets the first with two words
# swapped. The parameters `example_sentence`, `second_sentence`, `third_sentence` and
# `swapped_words` set others.


# %% tags=["measure"]
@chapter.measure
def examples():
    plain = own_sentences(example_sentence, second_sentence, third_sentence)
    shifted = pd.concat([example_swap(example_sentence, swapped_words).tail(1), plain[1:]])
    return {
        name: study.gridloc(on=shifted if name == "BShift" else plain)
        for name, study in chapter.studies(*TASK_FILES).items()
    }


# %% [markdown]
# ## The maps
#
# Each map shows the token weights $A$ of the [GridLoc chapter](11_gridloc.ipynb), not multiplied by
# the layer weights, so every row sums to 100%. The maps are means over the seeds, since a single
# one can be odd. A bright vertical line is a token that all the layers choose. TreeDepth, the
# paper's exception, has the [next chapter](14_tree_depth.ipynb) to itself. Each title names the
# token with the most weight.

# %%
maps = pd.concat(examples, names=["task"]).rename(columns={"row": "sentence"})
maps = maps.groupby(["task", "sentence", "position", "token", "layer"], sort=False)["weight"].mean()
maps = maps.reset_index().assign(percent=100 * maps.to_numpy())

# %% tags=["hide-input"]
names = [name for name in examples if name != "TreeDepth"] or list(examples)
first = dict(list(maps.query("sentence == 0").groupby("task")))
figure, axes = plots.panels(names, columns=3, height=2.6, sharey=True)
for ax, name in zip(axes, names, strict=True):
    rows = first[name]
    top = rows.groupby(["position", "token"])["weight"].mean().idxmax()
    rows = rows.assign(target=rows["position"] == top[0])
    image = plots.token_map(ax, rows, "percent", bold=True, vmax=100)
    ax.set_title(f"{name}: {top[1]}")
figure.colorbar(image, ax=axes, label="token weight, %", aspect=50)
plots.axis_labels(figure, "token", "layer")
caption = "One sentence, several questions. After the paper's Figure 7 and Figure 8."
if "WC" in names:
    caption += " WC, SOMO and CoordInv may have nothing to find in it."
chapter.figure(figure, "example_weights", maps, caption)

# %% [markdown]
# ## Explore GridLoc's maps
#
# Choose a sentence, and a task's probe. The last sentence is the swapped one, for BShift. WC has
# something to find only if the sentence holds one of its words.

# %% tags=["hide-input"]
sentences = [example_sentence, second_sentence, third_sentence]
sentences.append(example_swap(example_sentence, swapped_words)["text"].iloc[-1])
is_swapped = (maps["task"] == "BShift") & (maps["sentence"] == 0)
explored = maps.assign(row=maps["sentence"].mask(is_swapped, 3), value=maps["weight"])
by_task = explored.groupby("task", sort=False)
chapter.explore(sentences, {f"GridLoc for {name}": rows for name, rows in by_task})

# %% [markdown]
# ## Do the layers agree?
#
# In each test sentence, every layer has a top token. We take the token that most layers choose, and
# the share of the layers that choose it. A perfect vertical line scores 1. As a baseline, we let
# each layer pick a token at random. That baseline is easy to beat: neighbouring layers hold similar
# vectors and share one scorer, so they would tend to agree even without training. On the other
# hand, every layer counts alike, even one that the probe gives no weight and so has little cause to
# train. In this toy, three layers of four choose *carried*, so the share is 0.75.

# %%
toy = pd.Series(["then", "carried", "carried", "carried"], name="top token")
toy.value_counts(normalize=True).to_frame("share of layers")

# %% [markdown]
# Now the real choices, for every test sentence and seed. We take them again on the sentences in
# which we know the *target*: the words that decide the label.


# %% tags=["measure"]
@chapter.measure
def tokens():
    studies = chapter.studies(*TASK_FILES)
    return {name: reduce.token_choices(study.gridloc()) for name, study in studies.items()}


@chapter.measure
def at_targets():
    choices = {}
    for name, study in chapter.studies(*TASK_FILES).items():
        if len(rows := study.table.with_targets()):
            choices[name] = reduce.token_choices(study.gridloc(on=rows))
    return choices


# %% tags=["measure", "hide-input"]
@chapter.measure_optional
def target_words():
    return chapter.target_words()


# Sentences that share a target word are alike, so the intervals draw them together.
tokens = reduce.by_target_word(tokens, target_words)
at_targets = reduce.by_target_word(at_targets, target_words)


# %%
def layer_agreement(choices):
    shape = len(choices), chapter.model.depth
    random = np.random.default_rng(0).integers(choices[["tokens"]].to_numpy(), size=shape)
    on_commonest = (random[:, :, None] == random[:, None, :]).mean(axis=2).max(axis=1)
    return {"GridLoc": choices["agreement"].mean(), "chance": on_commonest.mean()}


agreement = pd.DataFrame({name: layer_agreement(choices) for name, choices in tokens.items()}).T

# %% tags=["hide-input"]
caption = "Vertical lines. The share of layers on a sentence's most chosen token, over all seeds."
figure = plots.against_chance(agreement, "share of layers that agree")
chapter.figure(figure, "layer_agreement", agreement.rename_axis("task"), caption)
if altered := [name for name in ("BShift", "SOMO") if name in at_targets]:
    shares = (f"{layer_agreement(at_targets[n])['GridLoc']:.2f} for {n}" for n in altered)
    chapter.say(
        f"In {listing(altered)}, a sentence that was left as written holds nothing to find. On the",
        f"altered ones alone, the share is {listing(shares)}.",
    )


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_lines_are_often_broken():
    """Most layers choose the same token, but the lines are often broken.

    In every task, over 60% of the layers agree, where chance gives about a fifth. Yet only five
    tasks reach the three quarters that we ask of a vertical line. TreeDepth is among the lowest,
    as the paper says, but is no lone exception: length, word content, BShift and SOMO are all
    within six points of it. And the layers of [an untrained model](16_model_or_probe.ipynb) agree
    as well.
    """
    agreeing = agreement["GridLoc"]
    assert agreeing.min() > 0.6 and agreement["chance"].between(0.18, 0.23).all()
    assert (agreeing >= 0.75).sum() == 5
    near = agreeing[(agreeing - agreeing["TreeDepth"]).abs() < 0.06]
    assert set(near.index) == {"TreeDepth", "SentLen", "WC", "BShift", "SOMO"}


# %% [markdown]
# <!-- nulls: N11 N12 -->
#
# ## Is it the right token?
#
# A sentence's *top token* has the highest weight averaged over the layers. The paper expects it on
# the word that decides the label: WC's word, the main verb, the subject, the object, or the swapped
# pair. For TopConst it expects the first two words, and for SentLen `[CLS]`. We add the coordinator
# of CoordInv, and the replaced word of SOMO where it is known; SentEval's rows do not mark it.
# Chance is the share of the sentence's tokens that belong to the target. SentEval does not mark its
# verbs, subjects and objects either, so there they are model-labelled, by a parser that can err.

# %%
hits = {name: choices[["hit", "chance"]].mean() for name, choices in at_targets.items()}
if "SentLen" in tokens and chapter.model.opening:
    lengths, opens = tokens["SentLen"]["tokens"], tokens["SentLen"]["role"] == "opening"
    hits = {"SentLen": {"hit": opens.mean(), "chance": (1 / lengths).mean()}} | hits
hits = pd.DataFrame(hits, ["hit", "chance"]).rename({"hit": "GridLoc"}).T.rename_axis("task")

# %% tags=["hide-input"]
if len(hits):
    caption = (
        "Targets. How often the top token is the expected one, over the sentences that have one."
    )
    chapter.figure(plots.against_chance(hits, "share of sentences"), "targets", hits, caption)
if at_targets and chapter.settings.gridloc_seeds > 1:
    by_seed = pd.DataFrame(
        {n: rows.groupby("seed")["hit"].mean() for n, rows in at_targets.items()}
    )
    widest = by_seed[(by_seed.max() - by_seed.min()).idxmax()]
    chapter.say(
        f"The bars pool the seeds, which differ most on {widest.name}. There they find the",
        f"target in {widest.min():.0%} to {widest.max():.0%} of the sentences.",
    )
by_length = ""
if "SentLen" in hits.index:
    short = lengths <= lengths.quantile(1 / 3)
    if not short.all():
        by_length = (
            f"SentLen's top token is the opening one in {opens[short].mean():.0%} of the sentences"
            f" with at most {lengths[short].max()} tokens, and in {opens[~short].mean():.0%} of the"
            " longer ones."
        )
        chapter.say(by_length)
if unmarked := [n for n in ("Tense", "SubjNum", "ObjNum") if n in tokens and n not in at_targets]:
    chapter.note(f"The targets of {listing(unmarked)} need a parser. {NEEDS_SPACY}")


# %% tags=["hide-input", "finding"]
@chapter.finding
def gridloc_finds_the_deciding_word():
    """GridLoc finds the word that decides the label, though no one points it out.

    It picks WC's word, the main verb, the swapped pair, the first two words and the coordinator
    in more than four sentences of five. The object is on top in about three of four, and the
    subject in half. For those two and the coordinator, seeds can be over 45 points apart, so one
    run may mislead. The nulls below show which of these need a trained model. The verb, the subject
    and the object are model-labelled, so a miss may be the parser's.
    """
    share = hits["GridLoc"]
    assert share[["WC", "Tense", "BShift", "TopConst", "CoordInv"]].min() > 0.8
    assert (4 * share[["ObjNum", "SubjNum"]]).round().tolist() == [3, 2]
    assert (by_seed.max() - by_seed.min())[["ObjNum", "SubjNum", "CoordInv"]].min() > 0.45


# %% [markdown]
# Where a probe looks may depend on how long it trains. With `length_train_size`, SentLen is also
# trained by the paper's own recipe, on that many sentences, and with at most five seeds on fewer.
# A run's history gives its number of updates, and the frame of its top layers gives its accuracy.


# %% tags=["measure"]
@chapter.measure
def tasks():
    return [chapter.describe(study) for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def history():
    return [study.gridloc_history() for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def layers():
    studies = chapter.studies(*TASK_FILES)
    return {name: reduce.top_layers(study.gridloc(by_row=True)) for name, study in studies.items()}


def by_training_size(call):
    """`call` of each study that follows the paper's recipe."""
    most = chapter.settings.length_train_size
    if not most or not chapter.available("SentLen"):
        return {}
    task = chapter.task("SentLen", train_size=most)
    study = chapter.study(task, gridloc_epochs=30, gridloc_learning_rate=1e-4)
    size, few = len(task.train), range(chapter.settings.gridloc_seeds)[:5]
    smaller = {
        part: call(study.replace(gridloc_train_size=part, gridloc_seeds=few))
        for part in (size // 8, size // 3)
    }
    return smaller | {size: call(study.replace(gridloc_train_size=size))}


@chapter.measure
def by_recipe():
    return by_training_size(lambda study: reduce.token_choices(study.gridloc()))


@chapter.measure
def recipe_s_layers():
    return by_training_size(lambda study: reduce.top_layers(study.gridloc(by_row=True)))


@chapter.measure
def recipe_s_history():
    return by_training_size(lambda study: study.gridloc_history())


# %%
def share_on_opening(choices):
    marked = choices.assign(hit=choices["role"] == "opening")
    return bootstrap.interval(bootstrap.means(marked, "hit", "SentLen", by=None))


by_size = {f"{size:,} sentences": choices for size, choices in by_recipe.items()}
if by_size and chapter.model.opening:
    trainings = {"as above": tokens["SentLen"]} | by_size
    shares = {name: share_on_opening(choices) for name, choices in trainings.items()}
    shares = pd.DataFrame(shares, ["share", "low", "high"]).T.rename_axis("training")
    tops = [layers["SentLen"], *recipe_s_layers.values()]
    histories = [history.query("task == 'SentLen'"), *recipe_s_history.values()]
    shares["test accuracy"] = [rows["correct"].mean() for rows in tops]
    shares["updates"] = [rows["updates"].max() for rows in histories]
    caption = (
        "Length by training size. How often the top token is the opening one. Below the first row"
        " is the paper's recipe, 30 epochs at 0.0001; the paper has 100,000 sentences."
    )
    chapter.table(shares.rename_axis(None), "opening_by_size", shares, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def length_is_seldom_read_from_the_opening():
    """Our length probe seldom looks at `[CLS]`, even with 20,000 training sentences.

    Trained like the other probes, it chooses that token in over half of the short sentences and
    in hardly any others. By the paper's recipe, eight times the data adds ten points of accuracy,
    while the share stays near a fifth. That is still a fifth of the paper's training, on other
    text. [The last chapter](22_gridloc_at_size.ipynb) has three times as much.
    """
    on_opening = opens.groupby(short).mean()
    assert on_opening[True] > 0.5 and on_opening[False] < 0.01
    assert shares["share"].between(0.17, 0.24).all()
    accuracy = shares["test accuracy"]
    assert round(accuracy["20,004 sentences"] - accuracy["2,500 sentences"], 2) == 0.1


# %% [markdown]
# When the tokenizer splits a target verb or noun, the paper sees the weight on the piece that
# carries the inflection. So within each split target we ask how often the last piece has the most
# weight.


# %%
def suffix_wins(choices):
    split = choices.query("pieces > 1")
    return split["row"].nunique(), split["last_wins"].mean(), (1 / split["pieces"]).mean()


inflected = [name for name in ("Tense", "SubjNum", "ObjNum") if name in at_targets]
suffixes = pd.DataFrame(
    [suffix_wins(at_targets[name]) for name in inflected],
    index=pd.Index(inflected, name="task"),
    columns=["split targets", "last piece wins", "chance"],
)

# %% tags=["hide-input"]
if inflected:
    caption = "Endings. Within target words of two or more tokens, over all seeds."
    chapter.table(suffixes.rename_axis(None), "suffixes", suffixes, caption)
else:
    chapter.note("This run has no Tense, SubjNum or ObjNum sentences with known targets.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def a_split_verb_is_read_at_its_ending():
    """Within a split verb, the last piece wins.

    It does so twice as often as by chance, which agrees with [saliency](04_tense_and_number.ipynb).
    The lead is smaller within a subject, and under ten points within an object.
    """
    wins, by_chance = suffixes["last piece wins"], suffixes["chance"]
    assert round(wins["Tense"] / by_chance["Tense"], 1) == 2
    lead = wins - by_chance
    assert lead["Tense"] > lead["SubjNum"] > 0.1 > lead["ObjNum"] > 0


# %% [markdown]
# <!-- nulls: N13 N14 N15 N16 -->
#
# ## Are tokens steadier than layers?
#
# The paper concludes that token positions are more stable than layers, but never measures the two
# on one scale. We can. For each pair of seeds, let $o$ be the share of test sentences on which they
# choose the same top token, or the same top layer, and $e$ the share expected by chance:
#
# $$\kappa = \frac{o - e}{1 - e}$$ (chance-corrected)
#
# There are two readings of chance. A *uniform* pick has $e = 1/n$ among $n$ tokens or layers.
# Cohen's (1960) $e$ comes from each seed's own *habits*: it gives no credit for always choosing
# layer 7, or always the first token. For tokens, we take those habits among sentences of the same
# length.


# %%
def agreement_by_habit(first, second, options):
    """Cohen's e among sentences with equally many options, but with none compared to itself.

    In a small group, that would count real agreement as chance. One alone gets uniform chance.
    """
    expected = np.empty(len(first))
    for count in np.unique(options):
        group = options == count
        a, b, size = first[group], second[group], group.sum()
        matches = pd.Series(a).value_counts().mul(pd.Series(b).value_counts()).sum()
        across = matches - (a == b).sum()
        expected[group] = across / (size * (size - 1)) if size > 1 else 1 / count
    return expected.mean()


def kappas(choices, options):
    """Choices are (seeds, sentences); options gives the number on offer in each sentence."""
    observed, habitual = [], []
    for a, b in combinations(choices.to_numpy(), 2):
        observed.append(np.mean(a == b))
        habitual.append(agreement_by_habit(a, b, options))
    o, expected = pd.Series(observed).mean(), [np.mean(1 / options), pd.Series(habitual).mean()]
    return [(o - e) / (1 - e) if e < 1 else np.nan for e in expected]


def stability(name):
    token = tokens[name].pivot_table("position", "seed", "row")
    layer = layers[name].pivot_table("top", "seed", "row")
    lengths = tokens[name].query("seed == 0")["tokens"].to_numpy()
    return kappas(token, lengths) + kappas(layer, np.full_like(lengths, chapter.model.depth))


columns = pd.MultiIndex.from_product([["token", "layer"], ["uniform", "habits"]])
kappa = pd.DataFrame(map(stability, tokens), index=list(tokens), columns=columns)

# %% tags=["hide-input"]
shown = kappa.swaplevel(axis=1)[[(e, c) for e in ("uniform", "habits") for c in ("token", "layer")]]
tidy = kappa.rename_axis(index="task", columns=["choice", "chance"]).stack(["choice", "chance"])
caption = "Agreement between seeds. κ is 1 for full agreement and 0 for chance; it needs two seeds."
chapter.table(shown, "seed_agreement", tidy.rename("kappa").reset_index(), caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def seeds_agree_more_on_tokens():
    """Seeds agree more on the token than on the layer.

    Once each seed's habits are discounted, that holds in all ten tasks. Against uniform chance,
    word content and SOMO go the other way, since their seeds mostly favour the same layers in any
    sentence. So the paper's conclusion stands: a second run is likelier to repeat *which token*
    than *which layer*.
    """
    lead = kappa["token"] - kappa["layer"]
    assert (lead["habits"] > 0).sum() == 10
    assert set(lead.index[lead["uniform"] < 0]) == {"WC", "SOMO"}


# %% tags=["hide-input"]
steadier, defined = (
    (kappa["token"] > kappa["layer"]).sum(),
    (kappa["token"] - kappa["layer"]).count(),
)
on_target = list(hits.index[(hits["GridLoc"] >= 0.5) & (hits["GridLoc"] >= 2 * hits["chance"])])
chapter.answer(
    f"On average {agreement['GridLoc'].mean():.0%} of the layers choose the same token, where",
    f"chance gives {agreement['chance'].mean():.0%}; by task it runs from",
    f"{agreement['GridLoc'].min():.0%} to {agreement['GridLoc'].max():.0%}.",
    "The top token is the expected one in at least",
    f"half of the sentences, and twice as often as by chance, for {listing(on_target, 'no task')}",
    f"({len(on_target)} of {len(hits)} tested). Seeds agree more on the token than on the layer in",
    f"{steadier['uniform']} of {defined['uniform']} tasks against uniform chance (mean κ",
    f"{number(kappa['token', 'uniform'].mean())} and {number(kappa['layer', 'uniform'].mean())}),",
    f"and in {steadier['habits']} of {defined['habits']} once their habits are discounted.",
)

# %% [markdown]
# **What the paper found.** Bright vertical lines in almost every sentence, for every task but
# TreeDepth. They fall on `[CLS]` for length, on the target word or its ending for word content,
# tense and number, on the swapped words for word order, and on the first words for the top
# constituents. With under half of the paper's updates, any claim about GridLoc counts only as an
# [analogue](../verdicts.md), since attention that trains for longer may go elsewhere.
# [A later chapter](22_gridloc_at_size.ipynb) trains for long enough.

# %% tags=["hide-input", "claims"]
judge = partial(chapter.claims.judge, full_training=niu.fully_trained(history))
remark = "The paper shows pictures and gives no number, so the bar of 0.75 is our reading of them."
judge("N11", niu.n11_layers_pick_one_token, tokens, remark=remark)
judge("N12", niu.n12_tree_depth_is_the_exception, tokens)
runs = {name: {"SentLen": choices} for name, choices in by_size.items()}
if runs:
    most, largest = runs.popitem()
    remark = f"This run is by the paper's recipe, on {most}. {niu.JUDGED_AGAIN}"
    runs = {"as the other tasks": tokens} | runs
    full = niu.fully_trained(recipe_s_history[max(by_recipe)])
    judge(
        "N13", niu.n13_length_looks_at_the_opening, largest, runs, remark=remark, full_training=full
    )
else:
    judge(
        "N13", niu.n13_length_looks_at_the_opening, tokens, remark=f"{by_length} {niu.JUDGED_AGAIN}"
    )
judge("N14", niu.n14_probes_look_at_the_deciding_word, at_targets)
judge("N15", niu.n15_word_order_looks_at_the_swap, at_targets, remark=niu.JUDGED_AGAIN)
remark = ""
if tasks.query("task == 'TopConst'")["analogue"].any():
    remark = "Our label lists the root's dependents, which the first two words need not settle."
judge("N16", niu.n16_top_constituents_look_at_the_start, at_targets, remark=remark)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Special tokens are a favourite resting place for attention. How often is the top token the
# opening or the closing one?

# %% tags=["solution"]
# A large share on a special token says that the probe reads a summary, and not a word.
roles = {name: choices["role"].value_counts(normalize=True) for name, choices in tokens.items()}
pd.DataFrame(roles).fillna(0).round(2)

# %% [markdown] tags=["exercise"]
# **2.** With fewer tokens to choose from, layers agree more by chance. Do they agree less in long
# sentences?

# %% tags=["solution"]
# A negative r says that the layers agree less as sentences grow.
r = {name: choices["agreement"].corr(choices["tokens"]) for name, choices in tokens.items()}
pd.DataFrame(r, ["r of agreement with length"]).round(2)
