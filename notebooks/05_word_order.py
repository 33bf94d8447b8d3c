# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where does a swapped pair of words show?
#
# In the BShift task, half of the sentences have two neighbouring words exchanged. A probe on the
# mean vector can tell which half. Is the whole sentence disturbed, or just the two words? Sections
# 6.1 and 6.2 of Mohebbi et al. (2021) look from two sides: at what the probe uses, and at what
# moves in the model.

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
example_sentence = "The ferry waited at the harbour until dusk ."
swapped_words = "at the"

# %%
import pandas as pd

from lib import plots
from lib.corpora import inversions
from lib.stats import bootstrap, summaries
from probebook import comparison
from probebook.chapter import Chapter
from probebook.claims import mohebbi, require
from probebook.markup import number

chapter = Chapter("word_order", globals())
example = inversions.example_swap(example_sentence, swapped_words)
task = chapter.task("BShift")

# %% [markdown]
# SentEval does not record which words it swapped. Like the authors, we take the intact test
# sentences and make a swap of our own in each, away from the first word and from punctuation. That
# gives *pairs* that differ in nothing else.

# %% tags=["jobs"]
pairs = inversions.shifted_pairs(task.test)
if not pairs:
    chapter.stop("No intact test sentence has two words that can be swapped.")
sides = {"original": [p.original for p in pairs], "shifted": [p.inverted for p in pairs]}


def explain(task):
    return {side: chapter.jobs.saliency(task, examples) for side, examples in sides.items()}


accuracy, example_scores, scores, distances, compared, hits, fewer = chapter.run(
    chapter.jobs.accuracy(task),
    chapter.jobs.saliency(task, [example.original, example.inverted]),
    explain(task),
    chapter.jobs.distances(pairs),
    comparison.accuracy_jobs(chapter, [task]),
    chapter.jobs.right(task),
    {
        "hits": chapter.with_fewer(chapter.jobs.right, task),
        "scores": chapter.with_fewer(explain, task),
    },
)

# %% [markdown]
# ## One sentence
#
# We map the size of the [saliency](02_probes.ipynb), scaled so that each layer's largest is 1. Each
# version is explained for its own correct label. The parameters `example_sentence` and
# `swapped_words` set another example.

# %%
sizes = example_scores.abs().query("role != 'opening'")
sizes = sizes.groupby(["sentence", "position", "token", "target"]).mean()
sizes /= sizes.groupby("sentence").transform("max")

# %% tags=["hide-input"]
figure, axes = plots.panels(["original", "shifted"], height=3.1, sharey=True)
for ax, (_, rows) in zip(axes, sizes.groupby("sentence"), strict=True):
    tokens = rows.index.to_frame()
    image = plots.token_map(ax, rows, tokens["token"], bold=tokens["target"], vmax=1)
figure.colorbar(image, ax=axes, label="relative saliency")
caption = "Figure 5. Saliency before and after the swap, averaged over seeds. The pair is in bold."
chapter.figure(figure, "example_saliency", summaries.tidy(sizes, "saliency"), caption)

# %% [markdown]
# ## Every sentence
#
# Mark the tokens of the two words, the set $V$, with a mask (the paper's Equation 4):
#
# $$m_i = \begin{cases} 1 & \text{if token } i \in V \\
# 0 & \text{otherwise} \end{cases}$$ (swap-mask)
#
# Spearman's $\rho$ between the mask and the signed saliency is high when those tokens outrank the
# rest. In the original sentence the same two words are nothing special, so there it should be near
# zero. It cannot reach 1, because the mask is mostly ties: with two tokens in sixteen, the most is
# 0.57.

# %%
rho = pd.concat({side: summaries.mask_correlations(table) for side, table in scores.items()})
rho = rho.rename_axis(["side", "seed", "sentence"]).groupby(["side", "seed"]).mean()

# %% tags=["hide-input"]
curves = chapter.published("mohebbi2021_curves").groupby("series")
figure, (ax,) = plots.panels([""], height=2.8)
for side, colour in [("shifted", plots.BLUE), ("original", plots.ORANGE)]:
    plots.curve(ax, summaries.tidy(rho.loc[side], "rho"), "rho", color=colour, label=side)
    theirs = curves.get_group(f"{side}_sentences")
    plots.published(ax, theirs, "value", color=colour, label=f"{side}, published")
ax.set(ylabel="mean Spearman's ρ")
plots.legend(figure)
caption = (
    f"Figure 6. Saliency against the swap mask, over {len(pairs)} pairs; bands span the seeds."
    " Published correlations and distances were read off the authors' plots by a model."
)
chapter.figure(figure, "mask_correlation", summaries.tidy(rho, "rho"), caption)

# %% [markdown]
# ## Without a probe
#
# Saliency describes a trained classifier. To see the model alone, we compare each token with itself
# across the pair. Token $i$ of the original sits at $\pi(i)$ in the shifted sentence, whose vectors
# are $\tilde h$:
#
# $$d_i^\ell = 1 - \cos\big(h_i^\ell,\ \tilde h_{\pi(i)}^\ell\big)$$ (self-distance)
#
# If the two words have $a$ and $b$ tokens, $\pi$ moves the first word's tokens $b$ places to the
# right and the second's $a$ to the left.

# %%
moved = distances.groupby("target").mean().rename(index={True: "shifted", False: "other"})
by_layer = accuracy.query("layer > 0").groupby("layer")["accuracy"].mean()

# %% tags=["hide-input"]
figure, (left, right) = plots.panels(["Distance", "Probe"], height=2.8)
moved_rows = summaries.tidy(moved.rename_axis("tokens"), "distance")
for kind, colour in [("shifted", plots.GREEN), ("other", plots.PINK)]:
    rows = moved_rows[moved_rows["tokens"] == kind]
    plots.curve(left, rows, "distance", color=colour, label=f"{kind} tokens")
    plots.published(left, curves.get_group(f"{kind}_tokens"), "value", color=colour, label=None)
left.set(ylabel="mean cosine distance")
published = chapter.published("mohebbi2021_tableA1").query("task == 'BShift'")
plots.accuracy(right, accuracy, published, task.majority_share, label="probe")
plots.legend(figure, columns=5)
chapter.save("accuracy", accuracy)
caption = "Figure 7. How far a swap moves each token, beside the probe's accuracy."
chapter.figure(figure, "distances", moved_rows.merge(by_layer.reset_index()), caption)

# %% tags=["hide-input"]
comparison.show_accuracy(chapter, compared)

# %% tags=["hide-input"]
best = by_layer.idxmax()
ratio = moved.loc["shifted"] / moved.loc["other"]
at_best = rho[best].groupby("side").mean()
chapter.answer(
    f"The probe scores {by_layer[1]:.2f} at layer 1 and peaks at {by_layer[best]:.2f} in layer",
    f"{best}. There, saliency correlates with the swapped words at ρ =",
    f"{number(at_best['shifted'])} in shifted sentences, against {number(at_best['original'])} in",
    f"intact ones. The swapped tokens move {ratio.min():.1f} to {ratio.max():.1f} times as far as",
    "the others, and across the layers their distance correlates with accuracy at r =",
    f"{number(moved.loc['shifted'].corr(by_layer))}.",
)

# %% [markdown]
# **What the paper found.** In shifted sentences, $\rho$ climbs over the first four layers to about
# 0.5; in intact ones it stays near zero. The swapped tokens move several times as far as the rest,
# and their distance rises with the probe's accuracy. The authors conclude that BERT records the
# oddity in the tokens that cause it.
#
# Two cautions. A swapped word gets another position embedding in any model, trained or not. And two
# curves that both rise with depth will correlate, whatever their causes. The last box below
# therefore tries the bare layer number in place of the distance.


# %%
def follows_accuracy(curve):
    r = bootstrap.correlate(curve, mohebbi.accuracy_draws(hits, "BShift"))
    return [require("r with accuracy", r, ">=", 0.7)]


swapped = mohebbi.distance_draws(distances, "BShift pairs")[0]

# %% tags=["hide-input"]
chapter.claims.judge("M9", mohebbi.m9_upper_half_detects_swaps, hits, fewer["hits"])
chapter.claims.judge("M10", mohebbi.m10_saliency_finds_swaps, scores, fewer["scores"])
chapter.claims.judge("M11", mohebbi.m11_swapped_tokens_move, distances)
remark = "The rule is weak: where accuracy rises with depth, almost any rising curve meets it."
nulls = {"layer number": swapped.columns}
chapter.claims.judge("M12", follows_accuracy, swapped, nulls=nulls, remark=remark)
