# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What is a probe?
#
# A language model such as BERT turns a sentence into a great many numbers. Somewhere in them is
# whatever the model knows about that sentence, but the numbers have no names. A *probe* is a way to
# ask for one thing by name. It is a small classifier, a program that learns to sort examples into
# classes, which is shown those numbers and nothing else. If it can learn to tell, say, past
# sentences from present ones, then tense must be in the numbers.
#
# In this chapter you build a probe from scratch, with the libraries that you would use anywhere. It
# asks whether two words of a sentence have been swapped, and then which words gave that away. The
# rest of the book asks those two questions, *at which layer* and *in which token*, of many
# properties.

# %% tags=["parameters"]
model = "bert-base-uncased"  # a hub name or a folder
tokenizer = None  # the same, if it is not with the model
profile = "quick"  # this chapter is the same in every profile
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model
example_sentence = "The ferry waited at the harbour until dusk ."

# %%
from functools import cache

import numpy as np
import pandas as pd

from lib import plots
from probebook import Chapter, diagrams
from probebook.markup import code

chapter = Chapter("first_probe", globals(), reads="example")

# %% [markdown]
# ## The idea in one picture
#
# The model first cuts a sentence into *tokens*: words, pieces of rarer words, and punctuation. It
# looks up a *vector* for each token, which is a list of numbers; BERT's have 768. These first
# vectors are the *embeddings*, or *layer* 0. Each further layer rewrites every token's vector in
# the light of the others, so that a word's vector comes to reflect its whole sentence. BERT has
# twelve such layers.
#
# So a sentence becomes a grid of vectors. We average one row of the grid, and hand that to the
# probe. The model is never changed. Only the probe learns.

# %% tags=["hide-input"]
caption = "A probe. It sees one layer of the model, here the third of four, and never the words."
chapter.figure(diagrams.probe(), "diagram", None, caption)

# %% [markdown]
# ## One sentence's vectors
#
# The library `transformers` loads a model, and the *tokenizer* that cuts sentences up for it.
# The helper `chapter` finds the model's files, and puts our figures and findings on this page.


# %%
@cache
def load():
    from transformers import AutoModel, AutoTokenizer

    weights, vocabulary = chapter.model_folders()  # where `model` was downloaded to
    network = AutoModel.from_pretrained(weights, dtype="float32").requires_grad_(False)
    return AutoTokenizer.from_pretrained(vocabulary), network


# %%
def token_vectors(sentence):
    """The tokens, and an array of their vectors: (layers, tokens, width)."""
    cutter, network = load()
    numbers = cutter(sentence, return_tensors="pt")["input_ids"]
    layers = network(numbers, output_hidden_states=True).hidden_states
    return cutter.convert_ids_to_tokens(numbers[0]), np.concatenate(layers, dtype=float)


# %% [markdown]
# Here are the first five numbers of each token's vector in our `example_sentence`, at one layer.
# BERT adds two tokens of its own, `[CLS]` and `[SEP]`, to mark the start and the end.
# (`@chapter.measure` runs a function at once, and keeps what it returns under the function's name.
# That lets the book show it again later without the model.)

# %% tags=["measure"]
(layer,) = chapter.model.like(8)  # layer 8 of BERT, or one as high up in another model


@chapter.measure
def first_numbers():
    tokens, vectors = token_vectors(example_sentence)
    return pd.DataFrame(vectors[layer, :, :5], index=tokens)


first_numbers.round(2)

# %% [markdown]
# No one can read those by eye, which is why we need a probe.
#
# ## Examples to learn from
#
# A probe learns from sentences with *labels*, which say the right answer. We take 200 short
# sentences and add a copy of each with two neighbours swapped. Both classes then have exactly the
# same words, so only their order can help.
#
# The probe learns from the *training* sentences. We judge it on the *test* sentences, which it has
# never seen. Our table tells each event, or `scene`, in more than one way. Those sentences look
# alike, so they stay on the same side.


# %%
def swap(sentence, turn):
    words = sentence.split()
    at = 1 + turn % max(len(words) - 3, 1)  # away from the capital and the full stop
    words[at : at + 2] = words[at : at + 2][::-1]
    return " ".join(words)


source = pd.read_csv(chapter.example_table)
intact = pd.DataFrame({"text": source["sentence"], "label": "intact"})
intact["split"] = np.where(source["scene"] % 4 == 0, "test", "train")
swapped = intact.assign(text=list(map(swap, intact["text"], intact.index)), label="swapped")
table = pd.concat([intact, swapped]).sort_index(kind="stable").reset_index(drop=True)
table.head(4)

# %% [markdown]
# ## A probe
#
# A sentence's vector is the mean of its tokens' vectors, without the opening marker. Taking that
# mean is called *pooling*.

# %%
start = 1 if chapter.model.opening else 0
train, test = (table["split"] == "train").to_numpy(), (table["split"] == "test").to_numpy()


@cache
def sentence_vectors():
    """(sentences, layers, width)."""
    return np.stack([token_vectors(text)[1][:, start:].mean(axis=1) for text in table["text"]])


# %% [markdown]
# Our probe is a *logistic regression*, from scikit-learn. It puts the numbers on a common scale,
# weighs each one, adds them up, and squeezes the sum into a probability between 0 and 1. Learning
# means finding the weights. Its setting `C` limits their size: a small one holds them near zero,
# which keeps it from learning 300 sentences by heart.


# %%
def train_probe(layer):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, tol=1e-8, max_iter=1000))
    return probe.fit(sentence_vectors()[train, layer], table["label"][train])


# %% [markdown]
# ## Accuracy, layer by layer
#
# *Accuracy* is the share of the test sentences that a probe gets right. It means something only
# beside a *baseline*, the score of a method that knows nothing. Here that is guessing, which gets
# half. We train one probe for each layer.


# %% tags=["measure"]
@chapter.measure
def accuracy():
    vectors, labels = sentence_vectors()[test], table["label"][test]
    layers = range(vectors.shape[1])
    scores = [train_probe(at).score(vectors[:, at], labels) for at in layers]
    return pd.DataFrame({"layer": layers, "accuracy": scores})


# %%
figure, (ax,) = plots.panels([""], height=2.4)
plots.curve(ax, accuracy, "accuracy", label="probe")
ax.axhline(0.5, color=plots.GREY, linestyle=":", label="guessing")
plots.legend(figure)
caption = f"Accuracy by layer. On {test.sum()} test sentences."
chapter.figure(figure, "scores", accuracy, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def order_is_worked_out_by_the_layers():
    """BERT's layers find the swap, and the mean of its embeddings does not show it.

    At layer 0 the probe only guesses, although every word is there. By layer 4 it is right more
    than nine times in ten, and it stays so to the top. Each layer's probe is made in the same way,
    so the difference lies in what the model has done to the vectors.
    """
    by_layer = accuracy["accuracy"]
    assert 0.45 < by_layer[0] < 0.55
    assert by_layer[4:].min() > 0.9


# %% [markdown]
# ## Which token gave it away?
#
# Accuracy says where the property is, but not which words carry it. For that we ask how the probe's
# answer would move if its input did. The *gradient* $g$ holds, for each number in the sentence's
# vector, how fast the probability of "swapped" rises with that number. A token whose vector $h_i$
# points along $g$ pushes that probability up. Its *saliency* is that push, measured from the
# average training vector $\mu$:
#
# $$s_i = g \cdot (h_i - \mu)$$ (first-saliency)
#
# PyTorch's *autograd* finds gradients for us. We write the probe's sum in PyTorch, and call
# `backward`.


# %%
def gradient(probe, vector):
    import torch

    scaler, regression = probe
    x = torch.tensor(vector, requires_grad=True)
    scaled = (x - torch.tensor(scaler.mean_)) / torch.tensor(scaler.scale_)
    total = scaled @ torch.tensor(regression.coef_[0]) + regression.intercept_[0]
    torch.sigmoid(total).backward()  # the probability of "swapped"
    return x.grad.numpy()


# %% [markdown]
# Now we swap two words of the example, and give each token its share of the sentence's saliency.

# %%
example = swap(example_sentence, 2)
pd.DataFrame({"text": [example_sentence, example]}, ["intact", "swapped"])


# %% tags=["measure"]
@chapter.measure
def shares():
    probe, (tokens, vectors) = train_probe(layer), token_vectors(example)
    h = vectors[layer, start:]
    saliency = (h - probe[0].mean_) @ gradient(probe, h.mean(axis=0))
    return pd.DataFrame({"token": tokens[start:], "share": saliency / abs(saliency).sum()})


# %%
figure, (ax,) = plots.panels([""], height=2.2)
ax.bar(shares.index, shares["share"])
ax.set_xticks(shares.index, plots.token_labels(shares["token"]))
ax.axhline(0, color=plots.GREY, linewidth=0.8)
ax.set(ylabel="share of the saliency")
caption = f"Saliency by token. At layer {layer}; a bar above zero speaks for a swap."
chapter.figure(figure, "shares", shares, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_probe_looks_at_the_swap():
    """The two words that were swapped are the two most salient.

    No one told the probe where to look: it saw only the mean of the sentence. One example proves
    little, so [chapter 5](05_word_order.ipynb) repeats this on hundreds.
    """
    assert shares["token"][3:5].tolist() == ["the", "at"]
    assert set(shares["share"].nlargest(2).index) == {3, 4}


# %% [markdown]
# ## The same with Study
#
# The other chapters leave these steps to Probebook's [`Study`](../manual/study.md), which batches
# them, keeps what it computes, and adds baselines and *intervals*, which say how far a score may be
# off. `chapter.study` gives a plain `Study` with this page's model. It limits the weights by a
# `penalty`, which is one over `C`.


# %% tags=["measure"]
@chapter.measure
def by_study():
    study = chapter.study(table, probe="linear", penalty=100)
    saliency = study.saliency(on=pd.DataFrame({"text": [example], "label": "swapped"}))
    return {
        "accuracy": study.accuracy()["accuracy"].tolist(),
        "shares": saliency[saliency["layer"] == layer]["saliency"].tolist()[start:],
    }


# %% [markdown]
# Do the two agree? `Study` stores its vectors with fewer digits, so a sentence that is a close call
# may go the other way.

# %%
gaps = {
    "accuracy": (accuracy["accuracy"] - by_study["accuracy"]).abs().max(),
    "saliency": (shares["share"] - by_study["shares"]).abs().max(),
}
pd.DataFrame(gaps, index=["largest difference"]).round(4)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_two_ways_agree():
    """They agree.

    From layer 2 up the accuracies are the same. Below that, where the probe is close to guessing,
    they differ by two sentences. So `Study` does nothing that you have not just done by hand.
    """
    gap = (accuracy["accuracy"] - by_study["accuracy"]).abs()
    assert gap[2:].max() < 1e-6 and gap[:2].between(0.015, 0.025).all()
    assert (shares["share"] - by_study["shares"]).abs().max() < 0.005


# %% tags=["hide-input"]
scores = accuracy["accuracy"]
chapter.answer(
    f"A probe tells swapped sentences from intact ones with an accuracy of {scores[0]:.2f} at",
    f"layer 0, and of {scores.max():.2f} at its best, in layer {scores.idxmax()}.",
    f"In the example, the most salient token is {code(shares['token'][shares['share'].idxmax()])}.",
)

# %% [markdown]
# ## What a probe does not show
#
# A good score says that the property *can be read* from the vectors. Three things do not follow,
# and each has a chapter.
#
# - **That the model learnt it.** The label may be had by a [short cut in the data](01_data.ipynb),
#   or a probe may do as well on [a model that was never trained](16_model_or_probe.ipynb). Such a
#   stand-in, with the knowledge taken out, is called a *null*.
# - **That the probe did not work it out for itself.** A large probe can solve a task that the
#   model never solved. Hewitt and Liang (2019) showed [how to check](19_spans.ipynb).
# - **That the model uses it.** To learn that, we must [change the vectors](20_intervention.ipynb)
#   and see whether the model's own predictions change.
#
# Probes of this kind go back to Ettinger et al. (2016), Adi et al. (2017) and Alain and Bengio
# (2016). The swapped words are a task of Conneau et al. (2018), and the idea of a probe's
# saliency is that of Mohebbi et al. (2021). [Chapter 2](02_probes.ipynb) has their own version,
# which uses a larger probe, follows the correct label, and does not subtract $\mu$.

# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** An accuracy $a$ on $n$ sentences is uncertain by about $2\sqrt{a(1 - a)/n}$ either way.
# Which layers' margins reach up to the best score?

# %% tags=["solution"]
a = accuracy["accuracy"]
margin = 2 * np.sqrt(a * (1 - a) / test.sum())
# With so few test sentences, "the best layer" is really a range.
accuracy[a + margin >= a.max()].set_index("layer").T

# %% [markdown] tags=["exercise"]
# **2.** At layer 0, a token's vector is roughly that of its word plus that of its place. Show that
# a swap then cannot change the mean, so that no probe could see it.

# %% tags=["solution"]
word, place = np.array([5.0, 20.0, 300.0]), np.array([0.1, 0.2, 0.3])
orders = {"intact": [0, 1, 2], "swapped": [0, 2, 1]}
# The same words and the same places are added up, whichever goes with which.
pd.DataFrame({name: (word[order] + place).mean() for name, order in orders.items()}, ["mean"])
