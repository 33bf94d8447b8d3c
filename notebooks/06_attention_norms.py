# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does a swap change what tokens attend to?
#
# The [previous chapter](05_word_order.ipynb) measured how far a swap moves each token's vector.
# Tokens affect one another only through self-attention, so Section 6.2.1 of Mohebbi et al. (2021)
# looks there for the cause. Nothing in this chapter is trained.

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
example_sentence = "The ferry waited at the harbour until dusk ."
swapped_words = "at the"

# %%
import pandas as pd
from matplotlib.patches import Rectangle

from lib import plots
from lib.corpora.inversions import example_swap
from lib.stats import bootstrap
from probebook import Chapter, reduce
from probebook.claims import mohebbi

chapter = Chapter("attention_norms", globals())

# %% [markdown]
# ## Attention norms
#
# An attention weight $\alpha_{ij}^k$ says how much head $k$ lets token $i$ look at token $j$. That
# is half of the story, for a large weight on a tiny vector changes nothing. Kobayashi et al. (2020)
# measure the vector that is really passed on. Let $f^k(x) = (x W_V^k + b_V^k)\, W_O^k$ be an input
# after head $k$'s value projection and its share of the output projection. The *attention norm* of
# block $\ell$, the paper's Equation 5, is
#
# $$\beta_{ij}^\ell = \Big\|
# \sum_k \alpha_{ij}^k\, f^k\big(h_j^{\ell-1}\big) \Big\|$$ (attention-norm)
#
# Summed over $j$, the vectors inside the norm are the attention output of token $i$, less its bias.
# So row $i$ of the map $\beta$ shows how much token $i$ takes from each token. (A model that
# normalises before attention, such as GPT-2, feeds $f$ the normalised vector.) We compute it for
# both orders of each pair of the previous chapter.
#
# In this toy, with one head, *the* gets nine times the attention of *ferry*, and passes on less.

# %%
toy = pd.DataFrame({"weight": [0.9, 0.1], "length of f": [0.1, 5.0]}, ["the", "ferry"])
toy.assign(norm=toy["weight"] * toy["length of f"])

# %% [markdown]
# ## One sentence
#
# To compare the two maps, we put the rows and columns of the shifted one, $\tilde\beta$, back in
# the original order with the permutation $\pi$. Then we take the size of the difference:
#
# $$\Delta_{ij}^\ell = \big| \tilde\beta_{\pi(i)\pi(j)}^\ell - \beta_{ij}^\ell \big|$$ (norm-change)
#
# The authors' code reorders correctly only when the two words have equally many tokens. Our $\pi$
# follows each word's own tokens.


# %% tags=["measure"]
def swap_study():
    if chapter.model.why_no_attention_norms:
        chapter.stop(chapter.model.why_no_attention_norms)
    return chapter.study("BShift")


@chapter.measure
def example():
    pair = example_swap(example_sentence, swapped_words)
    return swap_study().attention_norms(pair)


@chapter.measure
def example_tokens():
    pair = example_swap(example_sentence, swapped_words)
    return swap_study().tokens(on=pair.reset_index(drop=True))


# %%
(layer,) = chapter.model.like(3)
maps = example.query("layer == @layer").set_index(["i", "j"])
steps = maps[["original", "shifted", "reordered"]].rename(columns={"shifted": "inverted"})
steps["change"] = (steps["reordered"] - steps["original"]).abs()


# %% tags=["hide-input"]
def outline(ax, start, size):
    box = Rectangle((start - 0.5, start - 0.5), size, size, fill=False, color=plots.ORANGE, lw=1.5)
    ax.add_patch(box)


titles = ["(a) original", "(b) shifted", "(c) shifted, reordered", "(d) change"]
figure, axes = plots.panels(titles, columns=2, height=3.3)
cells = []
for ax, (step, values) in zip(axes, steps.items(), strict=True):
    rows = example_tokens.query("row == 1" if step == "inverted" else "row == 0")
    tokens = rows["token"].tolist()
    values = values.unstack().to_numpy()[: len(tokens), : len(tokens)]
    image = ax.imshow(values, cmap=plots.HEAT, vmin=0)
    ax.set_xticks(range(len(tokens)), plots.token_labels(tokens), rotation=90)
    ax.set_yticks(range(len(tokens)), plots.token_labels(tokens))
    outline(ax, rows["target"].argmax(), rows["target"].sum())
    figure.colorbar(image, shrink=0.8)
    cells += [
        (step, layer, i, j, tokens[i], tokens[j], value)
        for i, row in enumerate(values.tolist())
        for j, value in enumerate(row)
    ]
plots.axis_labels(figure, "token j, attended to", "token i, attending")
cells = pd.DataFrame(cells, columns=["map", "layer", "i", "j", "token_i", "token_j", "norm"])
caption = (
    f"Attention norms in layer {layer}. The box marks the swapped words; the paper's Figure 8."
)
chapter.figure(figure, "example_norms", cells, caption)

# %% [markdown]
# ## Every sentence
#
# Swaps fall at different places, so we slide each change map until the pair begins at offset 0,
# fill with zeros beyond the sentence, and average. A token's vector is built up block by block, so
# we then add the layers up to $\ell$.


# %% tags=["measure"]
def norms_of_pairs():
    study = swap_study()
    pairs = study.table.shifted_pairs()
    if pairs.empty:
        chapter.stop("No intact test sentence has two words that can be swapped.")
    return study.attention_norms(pairs)


@chapter.measure
def mean_change():
    centred = reduce.centred_changes(norms_of_pairs())
    return centred.groupby(["layer", "i", "j"])[["change"]].sum() / centred["row"].nunique()


@chapter.measure
def by_pair():
    return reduce.change_by_offset(reduce.centred_changes(norms_of_pairs()))


# %%
offsets, usable = reduce.OFFSETS, by_pair["row"].nunique()
if not usable:
    chapter.stop("In no pair do both orders split into the same tokens.")
window = pd.MultiIndex.from_product([chapter.model.layers, offsets, offsets])
changes = mean_change.reindex(window, fill_value=0).rename_axis(["layer", "row", "column"])
changes = changes.groupby(["row", "column"]).cumsum()


# %% tags=["hide-input"]
def draw(layers, **options):
    titles = [f"layers 1–{layer}" if layer > 1 else "layer 1" for layer in layers]
    figure, axes = plots.panels(titles, height=2.1, sharex=True, sharey=True, **options)
    low, high = offsets[0] - 0.5, offsets[-1] + 0.5
    scale = {"cmap": plots.HEAT, "vmin": 0, "vmax": changes["change"].max()}
    for ax, layer in zip(axes, layers, strict=True):
        cumulative = changes["change"][layer].unstack()
        image = ax.imshow(cumulative, extent=(low, high, high, low), **scale)
        ax.set(xticks=[-5, 0, 5, 10], yticks=[-5, 0, 5, 10])
        outline(ax, 0, 2)
    figure.colorbar(image, ax=axes, label="change in the norm", aspect=5 * len(layers))
    plots.axis_labels(figure, "offset of the token attended to", "offset of attending token")
    return figure


caption = (
    f"Where attention changes. The mean over {usable} pairs, added up over the layers; the"
    " paper's Figure 9. The box is where two one-token words would be."
)
chapter.figure(draw(chapter.model.like(3, 6, 9, 12)), "changes", changes, caption)

# %% tags=["hide-input"]
chapter.figure(
    draw(chapter.model.layers), "changes", changes, "Change at every layer. The paper's Figure A.5."
)

# %% [markdown]
# Two shares say how concentrated the change is: that of the pair's own rows (offsets 0 and 1), and
# that of the central block, which takes in one neighbour on each side (offsets −1 to 2).

# %%
regions = {
    "rows_0_1": "0 <= row <= 1",
    "central_4x4": "-1 <= row <= 2 and -1 <= column <= 2",
}
totals = changes["change"].groupby("layer").sum()
shares = pd.DataFrame(
    {name: changes.query(rule)["change"].groupby("layer").sum() for name, rule in regions.items()}
).div(totals, axis=0)

# %% tags=["hide-input"]
curves = chapter.published("mohebbi2021_curves").sort_values("layer").groupby("series")
figure, axes = plots.panels(["The pair's rows", "The central block"], height=2.4, sharey=True)
for ax, name in zip(axes, regions, strict=True):
    plots.curve(ax, shares.reset_index(), name, label="this run")
    plots.published(ax, curves.get_group(name), "value")
    ax.set(ylabel="share of cumulative change", ylim=(0, 1))
plots.legend(figure)
caption = (
    "Concentration. The published shares were estimated by an AI model from the colours of the"
    " authors' plots, and include their reordering error."
)
chapter.figure(figure, "shares", shares, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_change_stays_near_the_pair():
    """A swap changes attention most at the two words, but not only there.

    Their own rows lead at every depth. Yet the central block's share falls from about two thirds to
    little over a third, so by the top most of the change is elsewhere, spread thinly over the rest
    of the sentence.
    """
    by_row = changes["change"].groupby(["layer", "row"]).sum().unstack()
    assert (by_row[[0, 1]].min(axis=1) > by_row.drop(columns=[0, 1]).max(axis=1)).all()
    assert shares["central_4x4"][1] > 0.6 and 0.33 < shares["central_4x4"][12] < 0.4


# %% [markdown]
# <!-- nulls: M13 -->
#
# ## Did attention change, or did the words move under it?
#
# Some heads always look at the next token, whichever it is. Their map does not change at all, and
# yet $\Delta$ is large at the pair, since we follow the words. So we fit each new norm from two old
# ones: that between the same two *words*, and that between the same two *places*.
#
# $$\tilde\beta_{\pi(i)\pi(j)}^\ell \approx
# a + b\, \beta_{ij}^\ell + c\, \beta_{\pi(i)\pi(j)}^\ell$$ (words-or-places)
#
# Attention that follows the words has $b = 1$, and attention that merely follows position has
# $c = 1$. Where the two add up to less than 1, some of the old pattern is gone. We take the rows
# and columns of the pair, where both of its words are single tokens. The fit needs only a few sums
# over those cells, which we keep for each pair and layer.


# %% tags=["measure"]
@chapter.measure
def position():
    pairs = norms_of_pairs().query("moved == 2").groupby("row")
    cells = pairs.filter(lambda pair: pair.notna().all(axis=None))
    i, j = (
        cells[axis] + (cells[axis] == cells["start"]) - (cells[axis] == cells["start"] + 1)
        for axis in "ij"
    )
    maps = cells.set_index(["row", "layer", "i", "j"])["original"]
    place = maps.reindex(pd.MultiIndex.from_arrays([cells["row"], cells["layer"], i, j])).to_numpy()
    word, new = cells["original"], cells["reordered"]
    terms = {"count": 1, "word": word, "word word": word**2, "word place": word * place}
    terms |= {"new": new, "new word": new * word, "new place": new * place}
    affected = cells.assign(**terms)[(i != cells["i"]) | (j != cells["j"])]
    sums = affected.groupby(["row", "layer"])[list(terms)].sum().astype(float)
    return bootstrap.with_documents(sums.reset_index(), cells)


# %%
def words_or_places(sums):
    terms = ["count", "word", "word word", "word place", "new", "new word", "new place"]
    totals = {term: bootstrap.means(sums, term, "BShift pairs") for term in terms}
    mean = {term: total / totals["count"] for term, total in totals.items()}
    # The two predictors are the same numbers in another order, so they share a mean and a variance.
    variance, shared = (mean[term] - mean["word"] ** 2 for term in ("word word", "word place"))
    word, place = (mean[term] - mean["new"] * mean["word"] for term in ("new word", "new place"))
    slopes = {
        "b, the words": (variance * word - shared * place) / (variance**2 - shared**2),
        "c, the places": (variance * place - shared * word) / (variance**2 - shared**2),
    }
    intervals = {name: bootstrap.intervals(draws) for name, draws in slopes.items()}
    return pd.concat(intervals, names=["slope"])


# %% tags=["hide-input"]
if len(position):
    slopes = words_or_places(position).reset_index()
    figure, (ax,) = plots.panels([""], height=2.6)
    for marker, (name, rows) in zip("os", slopes.groupby("slope"), strict=True):
        plots.interval_curve(ax, rows, marker=marker, ms=4, label=name)
    ax.set(ylabel="slope")
    plots.legend(figure)
    pair_count = position["row"].nunique()
    caption = f"Words or places. Each layer alone, in {pair_count} pairs; 95% intervals."
    chapter.figure(figure, "position", slopes, caption)
else:
    chapter.note("In no pair are both of the swapped words single tokens.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def low_attention_follows_position():
    """In layers 2 and 3, much of the "change" is attention that has not changed at all.

    There it follows places more than words: it goes on looking at the neighbour, whoever that now
    is. In all the other layers it follows the words more. So a bright square at the pair is not, by
    itself, a sign that the model has noticed an error.
    """
    slope = slopes.pivot_table("value", "layer", "slope")
    assert slope.index[slope["c, the places"] > slope["b, the words"]].tolist() == [2, 3]


# %% tags=["hide-input"]
row_sums = changes["change"].groupby(["layer", "row"]).sum().unstack()
pair_leads = sum(set(sums.nlargest(2).index) == {0, 1} for _, sums in row_sums.iterrows())
central, depth = shares["central_4x4"], chapter.model.depth
chapter.answer(
    f"The rows at the swapped pair change more than any others in {pair_leads} of {depth}",
    f"cumulative maps. The central block, which is {4**2 / len(offsets) ** 2:.0%} of the window,",
    f"holds {central[1]:.0%} of the change in layer 1 and {central[depth]:.0%} of that of all the",
    "layers.",
)

# %% [markdown]
# **What the paper found.** The change spreads a little with depth, but stays mostly at the swapped
# pair, and in its *rows*: the two words take in something different, while the other tokens go on
# much as before. The authors offer this as the reason why those two vectors move the most.

# %% tags=["hide-input", "claims"]
remark = "The rule asks for a quarter of the change, which is less than “mostly” suggests."
chapter.claims.judge("M13", mohebbi.m13_change_stays_at_the_pair, by_pair, remark=remark)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** The paper stresses the pair's *rows*: what the two words take in. What share of the change
# is in their *columns*, which is what others take from them?

# %% tags=["solution"]
# If the rows have more, the two words change what they read more than others change in reading
# them.
last = changes["change"][chapter.model.depth].unstack()
parts = {"rows": last.loc[[0, 1]].sum(axis=None), "columns": last[[0, 1]].sum(axis=None)}
(pd.DataFrame(parts, ["share"]) / last.sum(axis=None)).round(2)

# %% [markdown] tags=["exercise"]
# **2.** The maps are cumulative. Which single layers add the most change?

# %% tags=["solution"]
# An even spread would give every layer the same share.
added = mean_change["change"].groupby("layer").sum()
(added / added.sum()).to_frame("share of all change").T.round(2)
