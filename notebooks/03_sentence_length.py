# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which tokens know the sentence's length?
#
# Length is the simplest property of a sentence, and it belongs to no one word. That makes it a good
# first test of where a model keeps a fact about the whole.
#
# BERT adds a position embedding to every token at its input. The mean of those embeddings depends
# on how many there are, so at the bottom of the model length is easy to read. Higher up, position
# fades. Section 4 of Mohebbi et al. (2021) asks which tokens hold on to it.
#
# To see why the bottom is easy, let a token's position be one of its coordinates. The mean over $n$
# tokens is then $(n + 1)/2$, which gives $n$ away. So does the last token alone.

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

# %%
import numpy as np
import pandas as pd
import regex
from scipy.spatial.distance import cdist

from lib import plots
from lib.stats.tokens import top_types
from probebook import Chapter, reduce
from probebook.claims import mohebbi
from probebook.markup import code, listing

chapter = Chapter("sentence_length", globals())
layers = chapter.model.layers

# %%
toy = {n: pd.Series(range(1, n + 1)) for n in (3, 5, 9)}
pd.DataFrame({f"{n} tokens": {"mean": at.mean(), "last": at.max()} for n, at in toy.items()})

# %% [markdown]
# ## Accuracy
#
# The probe is the regression of the [previous chapter](02_probes.ipynb). An estimate counts only if
# it rounds to the exact number of words, which is a hard test. The mean error, on the right, shows
# how far off the probe is. For the claims at the end, we also keep which test sentences are right,
# and train on fewer sentences.


# %% tags=["measure"]
def length_study():
    return chapter.study(chapter.task("SentLen").as_word_counts())


@chapter.measure
def task():
    return chapter.describe(length_study())


@chapter.measure
def accuracy():
    return length_study().accuracy(by_seed=True)


@chapter.measure
def correct():
    return length_study().accuracy(by_row=True)


@chapter.measure
def correct_with_fewer():
    return chapter.with_fewer(lambda study: study.accuracy(by_row=True), length_study())


# %% tags=["hide-input"]
figure, (exact, error) = plots.panels(["Exactly right", "Mean error"], height=2.6)
published = chapter.published("mohebbi2021_tableA1").query("task == 'SentLen'")
plots.accuracy(exact, accuracy, published, task["majority"].item())
plots.curve(error, accuracy, "mean_absolute_error")
curves = chapter.published("mohebbi2021_curves")
plots.published(error, curves.query("quantity == 'mean_absolute_error'"), "value")
error.set(ylabel="words", ylim=(0, None))
plots.legend(figure)
caption = (
    "Length by layer. Bands span the seeds. The published errors are from the authors' notebooks,"
    " not the paper."
)
chapter.figure(figure, "accuracy", accuracy, caption)


# %% tags=["measure", "hide-input"]
@chapter.measure
def compared():
    return chapter.compare({"SentLen": length_study()})


chapter.show_compared(compared)

# %% [markdown]
# ## The most salient tokens
#
# A token can raise the estimate or lower it, and either is a contribution, so we take the size of
# the saliency. For each token type $t$ with occurrences $O_t$ in the test split,
#
# $$S_t^\ell = \frac{1}{|O_t|} \sum_{i \in O_t} \big|s_i^\ell\big|,$$ (type-saliency)
#
# averaged over the seeds and divided by the layer's largest value. Rare types would win by luck.
# The paper keeps those with more than 128 occurrences in 10,000 sentences; we keep the same share,
# and ask for at least ten. BERT splits *n't* into three tokens, hence a lone `n`.


# %% tags=["measure"]
@chapter.measure
def saliency():
    return reduce.frequent_tokens(length_study().saliency())


@chapter.measure
def saliency_with_fewer():
    return chapter.with_fewer(
        lambda study: reduce.frequent_tokens(study.saliency()), length_study(), tenths=[1]
    )


# %%
top = top_types(saliency.assign(saliency=saliency["saliency"].abs()))
top = top.assign(task="SentLen", variant="regression")
figure = plots.top_tokens(top, chapter.model.like(1, 4, 7, 10, 12))
caption = "The tokens that tell the length. The top four at five layers; the paper's Figure 1."
chapter.figure(figure, "top_tokens", top, caption)

# %% tags=["hide-input"]
chapter.figure(
    plots.top_tokens(top), "top_tokens", top, "Tokens at every layer. The paper's Figure A.2."
)

# %% tags=["hide-input"]
final_marks = filter(regex.compile(r"\p{Sentence_Terminal}").fullmatch, saliency["text"].unique())
is_final = (saliency["role"] == "closing") | saliency["text"].isin(list(final_marks))
final_tokens = saliency["token"][is_final].unique()
leaders = top.query("rank == 1").set_index("layer")["token"]
upper = [layer for layer in layers if layer > chapter.model.depth / 2]
led = leaders.isin(final_tokens)
by_layer = accuracy.groupby("layer")["accuracy"].mean()
chapter.answer(
    f"The probe finds the exact length of {by_layer[1]:.0%} of sentences at layer 1 and of",
    f"{by_layer[layers[-1]]:.0%} at layer {layers[-1]}. A sentence-final token",
    f"({listing(map(code, final_tokens), joint='or')}) is the most salient in",
    f"{led[upper].sum()} of the upper {len(upper)} layers, and in {led.drop(upper).sum()} of the",
    f"lower {len(layers) - len(upper)}.",
)

# %% [markdown]
# <!-- nulls: M2 -->
#
# **What the paper found.** Accuracy falls from 0.91 to 0.44, and in the upper layers `[SEP]` and
# the full stop are the main contributors. One of them leads in layers 8, 9, 10 and 12, though in
# layer 11 neither is among the top four.


# %% tags=["hide-input", "finding"]
@chapter.finding
def length_is_read_at_the_end():
    """The probe for length looks at the end of the sentence, at nearly every depth.

    That is the paper's finding, and more: the final tokens lead from layer 2 up, except at layer
    11, and not only in the upper layers. It makes sense, since the last token's position nearly
    gives the length. Nor is length lost at the top. The probe there is off by only about one word.
    """
    assert leaders[leaders.isin(["[SEP]", "."])].index.tolist() == [*range(2, 11), 12]
    assert 0.8 < accuracy.query("layer == 12")["mean_absolute_error"].mean() < 1.2


# %% tags=["hide-input", "claims"]
chapter.claims.judge("M1", mohebbi.m1_length_fades, correct, correct_with_fewer)
remark = "Final tokens lead most of the lower layers too." if led.drop(upper).mean() > 0.5 else ""
chapter.claims.judge(
    "M2", mohebbi.m2_final_tokens_lead, saliency, saliency_with_fewer, remark=remark
)

# %% [markdown]
# ## Where position survives
#
# If final tokens keep their position, their vectors should be arranged by it. t-SNE (van der Maaten
# and Hinton 2008) draws vectors in a plane so that close ones stay close. Each panel is a separate
# fit, and only neighbourhoods mean anything in it. A smooth run of colour within one token's
# cluster shows that position is encoded.
#
# We sample the vectors of four frequent tokens: two that end a sentence (the closing marker and the
# full stop) and two that can stand anywhere. The paper has 10,000 test sentences to sample from. No
# probe is involved, so we make up a shortfall from the other splits.


# %% tags=["measure"]
def four_tokens():
    study = length_study()
    pool = study.table.sampling_pool(chapter.settings.gridloc_train_size)
    kinds = [("closing", ""), ("word", "."), ("word", "the"), ("word", "and")]
    return study.tokens(pool, kinds=kinds, most=chapter.settings.tsne_points)


@chapter.measure
def tsne():
    return reduce.tsne(four_tokens(), chapter.model.layers)


# %% tags=["hide-input"]
embedding = tsne.rename(columns={"row": "sentence"})
if embedding.empty:
    chapter.stop("The sentences have too few of the four tokens to draw.")


def draw(shown, **options):
    figure, axes = plots.layer_panels(shown, **options)
    scale = {"vmin": 0, "vmax": embedding["position"].max(), "cmap": "viridis_r"}
    for ax, layer in zip(axes, shown, strict=True):
        groups = embedding[embedding["layer"] == layer].groupby("token", sort=False)
        for marker, (token, rows) in zip("os^D", groups, strict=False):
            dots = ax.scatter(rows["x"], rows["y"], 7, rows["position"], marker=marker, **scale)
            dots.set_rasterized(True)  # or the SVG would hold every point
            plots.name_cluster(ax, rows, token)
        ax.set(xticks=[], yticks=[])
    figure.colorbar(dots, ax=axes, label="position in the sentence", aspect=8 * len(shown) ** 0.6)
    plots.axis_labels(figure, "t-SNE 1", "t-SNE 2")
    return figure


caption = "Four tokens' vectors. Each cluster is named at its centre; the paper's Figure 2."
chapter.figure(
    draw(chapter.model.like(1, 4, 8, 12), columns=2, height=2.7), "tsne", embedding, caption
)

# %% tags=["hide-input"]
chapter.figure(
    draw(layers, height=1.8), "tsne", embedding, "Vectors at every layer. The paper's Figure A.1."
)

# %% [markdown]
# A picture can mislead, so we add a number that the paper does not have. A ridge regression
# predicts a token's position from its standardised vector, and we report the cross-validated $R^2$:
# 1 is perfect, and 0 is no better than the mean. Every token gets the same number of occurrences.


# %% tags=["measure"]
@chapter.measure
def positions():
    return reduce.position_fits(four_tokens())


# %%
fits = positions.query("left_out == -1")[["token", "occurrences", "layer", "r2"]]
if fits.empty:
    chapter.stop("None of the four tokens occurs ten times in the sample.")
r2 = fits.set_index(["layer", "token"])["r2"].unstack()

# %% tags=["hide-input"]
figure, (ax,) = plots.panels([""], height=2.6)
named = fits.assign(token=plots.token_labels(fits["token"]))
plots.curve(ax, named, "r2", hue="token", style="token", markers=True, dashes=False)
ax.set(ylabel="R² for position")
plots.legend(figure)
caption = (
    f"Position by layer. Five-fold ridge regression on {fits['occurrences'].min()}"
    " occurrences of each token."
)
chapter.figure(figure, "position_r2", fits, caption)
at_top = fits[fits["layer"] == layers[-1]].sort_values("r2", ascending=False)
values = [f"{row.r2:z.2f} for {code(row.token)}" for row in at_top.itertuples()]
lowest = fits.loc[fits["r2"].idxmin()]
chapter.say(
    f"At layer {layers[-1]}, $R^2$ is {listing(values)}. The lowest anywhere is",
    f"{lowest['r2']:z.2f}, for {code(lowest['token'])} at layer {lowest['layer']}.",
)


# %% [markdown]
# That regression finds position however faint it is, whereas t-SNE shows only what sets the
# vectors apart most. So here is a second reading, of the pictures. Each point's position is
# guessed as the mean of its five nearest neighbours of the same token, from other sentences. We
# added it after seeing both the pictures and the regression, so it decides no verdict.


# %%
def r2_of_neighbours(points):
    distances = cdist(points[["x", "y"]], points[["x", "y"]])
    sentence, position = points[["sentence", "position"]].to_numpy().T
    distances[sentence[:, None] == sentence] = np.inf
    guess = position[np.argpartition(distances, 5)[:, :5]].mean(axis=1)
    return 1 - np.mean((guess - position) ** 2) / position.var()


by_token = embedding.groupby(["token", "layer"], sort=False)
varied = by_token.filter(lambda points: len(points) >= 10 and points["position"].nunique() > 1)
near = varied.groupby(["token", "layer"], sort=False).apply(r2_of_neighbours).rename("r2")

# %% tags=["hide-input"]
figure, (ax,) = plots.panels([""], height=2.6)
named = near.reset_index().assign(token=lambda rows: plots.token_labels(rows["token"]))
plots.curve(ax, named, "r2", hue="token", style="token", markers=True, dashes=False)
ax.set(ylabel="R² for position")
plots.legend(figure)
caption = "Position in the pictures. Each point's position, guessed from its neighbours in t-SNE."
chapter.figure(figure, "neighbours_r2", near.reset_index(), caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def position_fades_in_every_token():
    """Whether final tokens remember their position better depends on how you read it.

    Position fades in all four. To the regression they are close together at the top, and in layers
    10 and 11 the final tokens are even the worst. But in the pictures the paper is right: from
    layer 2 up, neighbours give the position of both final tokens better than that of *the* or
    *and*. So position may be more prominent in the final tokens, which is what t-SNE keeps,
    without being any easier to recover. Our rule names the regression, and its verdict stays open.
    """
    seen = near.unstack("token").loc[2:]
    assert (seen[[".", "[SEP]"]].min(axis=1) > seen[["the", "and"]].max(axis=1)).all()
    final, other = r2[[".", "[SEP]"]], r2[["the", "and"]]
    assert r2.loc[1].min() > 0.95 and r2.loc[12].between(0.55, 0.8).all()
    assert (final.max(axis=1) < other.min(axis=1))[[10, 11]].all()
    assert r2["."][[10, 11]].max() < 0.2


# %% [markdown]
# <!-- nulls: M3 -->
#
# In the paper's plots, `[SEP]` and the full stop keep a visible order in the last layers, while
# *the* and *and* lose theirs. Our rule for this claim, M3, looks at the first and the last layer
# alone. Its intervals come from ten more fits, each of which leaves out a tenth of the documents,
# or of the sentences.

# %% tags=["hide-input", "claims"]
remark = ""
at_end = r2.columns.isin(final_tokens)
reverse = r2.loc[:, at_end].max(axis=1) < r2.loc[:, ~at_end].min(axis=1)
if behind := [str(layer) for layer in upper if reverse[layer]]:
    remark = f"Upper layers where both final tokens trail the other two: {listing(behind)}."
remark += " Nearest neighbours in the pictures give a second reading, which the chapter shows."
chapter.claims.judge("M3", mohebbi.m3_position_survives_at_the_end, positions, remark=remark)

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** We ranked the tokens by the size of their saliency. Which lead at the top layer if you keep
# the sign?

# %% tags=["solution"]
# A final token raises the estimate in long sentences and lowers it in short ones, so it can cancel.
signed = top_types(saliency)
signed[signed["layer"] == layers[-1]].set_index("rank")[["token", "mean"]]

# %% [markdown] tags=["exercise"]
# **2.** A probe can miss the exact length and still be close. At which layer is its mean error
# largest, and how many words is that?

# %% tags=["solution"]
# An error of about one word means that length is blurred there, and not lost.
errors = accuracy.groupby("layer")[["accuracy", "mean_absolute_error"]].mean()
errors.nlargest(1, "mean_absolute_error").round(2)
