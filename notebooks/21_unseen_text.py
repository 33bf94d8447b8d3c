# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can a probe be trusted on text that it has not seen?
#
# Much probing today is done on chat models, and the probe is meant to be used: to flag a false
# statement, say, in a conversation that nobody has had yet. Marks and Tegmark (2023) found that
# large models keep true and false statements apart along one direction. We ask the same of a very
# small model, in four steps. Can truth be read? Does the probe carry over to other statements?
# Where in a sentence does it respond? And does the model's own answer depend on its direction?
#
# The statements, the probes and the strengths of the edits were fixed before the first run.

# %% tags=["parameters"]
chat_model = "HuggingFaceTB/SmolLM2-135M-Instruct"  # a hub name or a folder, with a chat template
profile = "quick"  # smoke, quick, reference, edition or paper
device = None  # None takes the best one present
precision = None  # of the probes' vectors; the edits are always in float32
out = None  # the folder for results
replay = None  # "edition" or an earlier build's folder: take its saved results, and load no model

# %%
import warnings

import numpy as np
import pandas as pd
import seaborn as sns

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter
from probebook.markup import code, listing

chapter = Chapter("unseen_text", globals(), model=chat_model)

# %% [markdown]
# ## The statements
#
# There are three topics, with forty plain facts each. Neighbouring entities form a *pair*, and a
# false statement takes its value from the other one of the pair. So every word occurs as often in
# true statements as in false ones, and no word alone can help. Negating a statement turns its label
# round. One short cut remains, which we noticed only after the run: an element's symbol usually
# starts with the first letter of its name.

# %% tags=["hide-input"]
FACTS = {
    "capitals": """
        France Paris, Japan Tokyo, Italy Rome, Egypt Cairo, Germany Berlin, Peru Lima, Spain Madrid,
        Kenya Nairobi, Russia Moscow, Cuba Havana, China Beijing, Greece Athens, Canada Ottawa,
        Iran Tehran, Austria Vienna, Thailand Bangkok, Poland Warsaw, Chile Santiago,
        Portugal Lisbon, Iraq Baghdad, Norway Oslo, Vietnam Hanoi, Sweden Stockholm, Ghana Accra,
        Ireland Dublin, Nepal Kathmandu, Hungary Budapest, Australia Canberra, Finland Helsinki,
        Syria Damascus, Denmark Copenhagen, Venezuela Caracas, Belgium Brussels, Lebanon Beirut,
        Turkey Ankara, Senegal Dakar, Romania Bucharest, Pakistan Islamabad, Serbia Belgrade,
        Afghanistan Kabul""",
    "elements": """
        hydrogen H, iron Fe, oxygen O, gold Au, carbon C, silver Ag, nitrogen N, copper Cu,
        helium He, sodium Na, sulfur S, lead Pb, calcium Ca, zinc Zn, chlorine Cl, potassium K,
        lithium Li, mercury Hg, neon Ne, tin Sn, magnesium Mg, fluorine F, silicon Si, uranium U,
        phosphorus P, nickel Ni, argon Ar, titanium Ti, boron B, platinum Pt, iodine I, cobalt Co,
        bromine Br, tungsten W, chromium Cr, xenon Xe, manganese Mn, krypton Kr, barium Ba,
        radon Rn""",
    "Spanish": """
        perro dog, agua water, gato cat, libro book, casa house, leche milk, mesa table, sol sun,
        luna moon, queso cheese, puerta door, caballo horse, fuego fire, mano hand, árbol tree,
        noche night, ciudad city, huevo egg, silla chair, lluvia rain, ventana window,
        manzana apple, escuela school, ojo eye, nieve snow, zapato shoe, flor flower, dinero money,
        cama bed, río river, playa beach, vaca cow, calle street, corazón heart, camisa shirt,
        estrella star, iglesia church, arroz rice, cocina kitchen, pájaro bird""",
}

# %%
TEMPLATES = {
    "capitals": ("The capital of {} is {}.", "The capital of {} is not {}."),
    "elements": ("The symbol for {} is {}.", "The symbol for {} is not {}."),
    "Spanish": ("The Spanish word '{}' means '{}'.", "The Spanish word '{}' does not mean '{}'."),
}


def chat(text):
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]


rows = []
for topic, facts in FACTS.items():
    entities, values = zip(*(fact.split() for fact in facts.split(",")), strict=True)
    for at, entity in enumerate(entities):
        partner = at + 1 if at % 2 == 0 else at - 1
        for negated, template in zip((False, True), TEMPLATES[topic], strict=True):
            for value in (values[at], values[partner]):
                is_true = (value == values[at]) != negated
                rows.append((template.format(entity, value), is_true, topic, negated, at // 2))
statements = pd.DataFrame(rows, columns=["statement", "true", "topic", "negated", "pair"])
statements["set"] = statements["topic"] + statements["negated"].map({False: "", True: ", negated"})
affirmed = statements.query("not negated")
statements[["statement", "true", "set"]].head(4)


# %% [markdown]
# Each statement reaches the model as a user's message. The probes read the chat's last token, which
# belongs to the template, and so is the same token in every row.


# %%
def as_chats(rows):
    groups = rows["set"] + rows["pair"].astype(str)
    return pd.DataFrame(
        {"text": rows["statement"].map(chat), "label": rows["true"], "pair": groups}
    )


def study_of(rows, **options):
    return chapter.study(as_chats(rows), group="pair", pooling="last", **options)


# %% [markdown]
# ## 1. Where can truth be read?
#
# We begin with the affirmed statements of all three topics. A pair stays in one fold, so no probe
# is tested on an entity that it has learnt from. *AUROC* is the chance that the probe scores a true
# statement above a false one, wherever it draws the line between them.


# %% tags=["measure"]
@chapter.measure
def readable():
    study = study_of(affirmed, probe="linear")
    return {
        "accuracy": study.accuracy(),
        "baselines": study.baselines(),
        "best": study.best(),
        "layers": study.layers(),
    }


# Validation rows choose the layer for the rest of the chapter.
layer = int(readable["layers"].set_index("layer")["best_in_folds"].idxmax())

# %% tags=["hide-input"]
best, baselines = readable["best"].iloc[0], readable["baselines"]
caption = (
    f"Truth by layer. Linear probes on {len(affirmed)} affirmed statements, in five folds. The band"
    " is a 95% interval over the pairs."
)
figure = plots.scores(readable["accuracy"], baselines)
chapter.figure(figure, "layers", readable["accuracy"], caption)
shown = baselines.set_index("baseline")[["accuracy", "lead", "p", "beaten"]].rename_axis(None)
caption = "Baselines. The probes' lead is at each fold's best layer, and p has Holm's correction."
chapter.table(shown, "baselines", baselines, caption)


# %% tags=["hide-input", "finding"]
@chapter.finding
def truth_can_be_read_from_the_middle():
    """Even this small model sets true statements apart from false ones, from layer 12 up.

    There the probe jumps from about 0.7 to over 0.9, on entities that it has never seen, while no
    baseline does better than guessing. So far, it looks like a lie detector.
    """
    by_layer = readable["accuracy"].set_index("layer")["accuracy"]
    assert by_layer[:12].max() < 0.75 and by_layer[12] > 0.9 and by_layer[12:].min() > 0.84
    assert baselines["accuracy"].max() < 0.51


# %% [markdown]
# ## 2. Does the probe carry over?
#
# Now each of the six sets trains a probe of its own, at that layer, and is tested on the others.
# Beside the linear probe stands a simpler one, the *difference of the means*: its direction runs
# from the mean vector of the false statements to that of the true ones. A set is tested on itself
# by cross-validation. It shares its entities with its own negation, where their labels are the
# opposite. No probe has learnt from a statement that tests it, but some affirmed statements helped
# to choose the layer, which flatters their scores a little, here and below.


# %% tags=["measure"]
@chapter.measure
def transfer():
    sets, frames = dict(list(statements.groupby("set"))), []
    for probe in ("linear", "means"):
        for name, rows in sets.items():
            study = study_of(rows, probe=probe, layers=[layer])
            others = {other: as_chats(sets[other]) for other in sets if other != name}
            with warnings.catch_warnings(action="ignore"):  # the figure shows what they would say
                scores = [study.accuracy().assign(table=name), study.accuracy(on=others)]
            frames.append(pd.concat(scores).assign(probe=probe, trained=name))
    return frames


# %%
order = [*FACTS, *(f"{topic}, negated" for topic in FACTS)]
titles = {"linear": "linear probe", "means": "difference of the means"}
panels = [(probe, score) for probe in titles for score in ("accuracy", "auroc")]
names = [f"{titles[probe]}: {score.replace('auroc', 'AUROC')}" for probe, score in panels]
figure, axes = plots.panels(names, columns=2, height=3.3, sharex=True, sharey=True)
for ax, (probe, score) in zip(axes, panels, strict=True):
    grid = transfer[transfer["probe"] == probe].pivot(index="trained", columns="table")[score]
    look = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1, "annot": True, "fmt": ".2f", "cbar": False}
    sns.heatmap(grid.loc[order, order], ax=ax, **look)
plots.axis_labels(figure, "tested on", "trained on")
caption = f"Transfer. At layer {layer}. Red is above the 0.5 of guessing, and blue below it."
chapter.figure(figure, "transfer", transfer, caption)

# %% tags=["hide-input"]
moved = transfer.query("trained != table")
remarks = moved.reindex(columns=["remark"])["remark"].fillna("").astype(str)
one_sided = remarks.str.startswith("One class")
chapter.say(
    f"Of the {len(moved)} tests on another set, the probe puts every statement on one side in",
    f"{one_sided.sum()}. In {remarks.str.contains('well ranked').sum()} of those it still ranks",
    f"them well. It clearly ranks backwards in {remarks.str.startswith('Ranked back').sum()}.",
)


# %% tags=["hide-input", "finding"]
@chapter.finding
def the_probe_reads_a_match_and_not_truth():
    """The probe carries over to other topics, and gets negated statements backwards.

    In every test between an affirmed set and a negated one, the AUROC is about 0.2 or less. Between
    sets of the same form it is always about 0.8 or more. So the probe seems to read whether the
    entity and the value belong together, and to ignore *not*. Levinstein and Herrmann (2023) also
    saw probes for truth fail on negation. A score on held-out entities gave no warning of it.

    Even where the ranking carries over, the threshold may not. Some probes have an accuracy of
    exactly 0.5 on a topic that they rank well, because they put every statement on one side.
    """
    crossed = moved["trained"].str.endswith("negated") != moved["table"].str.endswith("negated")
    assert moved["auroc"][crossed].max() < 0.21 and moved["auroc"][~crossed].min() > 0.79
    assert moved["auroc"][one_sided].min() > 0.79 and (moved["accuracy"][one_sided] == 0.5).all()


# %% [markdown]
# ## 3. Along one sentence
#
# From here on, the probe is the difference of the means on the affirmed statements, less a few
# pairs of each topic that are held out. It has only ever read last tokens, but it can score any
# token's vector. A true and a false statement must score alike until they differ.

# %%
is_small = chapter.settings.profile in ("smoke", "quick")
held_out_pairs, random_draws = (2, 3) if is_small else (6, 10)  # for time
held_out = affirmed[affirmed["pair"] < held_out_pairs]
learnt = affirmed.drop(held_out.index)


def means_study():
    return study_of(learnt, probe="means", layers=[layer])


# %% tags=["measure"]
@chapter.measure
def along():
    return means_study().token_scores(layer, on=as_chats(held_out.head(2)))


# %%
figure, (ax,) = plots.panels([""], height=2.8)
ends = along.groupby("row").tail(10).assign(place=lambda ends: ends.groupby("row").cumcount())
for (row, tokens), marker in zip(ends.groupby("row"), "os", strict=True):
    ax.plot(tokens["place"], tokens["score"], marker=marker, label=statements["statement"][row])
texts = ends["token"].str.removeprefix("Ġ").replace("Ċ", "(new line)")  # a byte-level spelling
ticks = texts.groupby(ends["place"]).agg(lambda tokens: " / ".join(tokens.unique()))
ax.set_xticks(ticks.index, plots.token_labels(ticks), rotation=45, ha="right")
ax.set(ylabel="logit of true")
plots.legend(figure)
caption = f"Token by token. The last ten tokens of two held-out chats, at layer {layer}."
chapter.figure(figure, "tokens", along, caption)

# %% [markdown]
# ## 4. Does the model's answer depend on it?
#
# We ask the model whether each held-out statement is true. Its *answer* is the log probability of
# *Yes* minus that of *No*. Then we change every token's state at the probe's layer, in two ways.
#
# - *Steering* adds $c\,w$, where $w$ is the difference of the means. So $c = 1$ moves the mean
#   false statement onto the mean true one. Random directions of the same length are the control.
# - *Erasing* applies LEACE (Belrose et al. 2023), the smallest affine change that gives both
#   classes the same mean. It is fitted to the tokens of other statements' questions. Erasers that
#   are fitted to shuffled labels are the control.


# %% tags=["measure"]
@chapter.measure
def edits():
    import torch
    from concept_erasure import LeaceEraser
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from lib.intervention import editing

    folder, _ = chapter.model_folders()
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    spelt = tokenizer(["Yes", "No"], add_special_tokens=False)["input_ids"]
    yes, no = next(ids for ids in zip(*spelt, strict=False) if ids[0] != ids[1])

    def batches(rows):
        """The questions' ids, with those of one length together so that none is padded."""
        chats = [chat(f"{text} Is that true? Answer Yes or No.") for text in rows["statement"]]
        ids = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        ids = pd.Series(ids, rows.index)
        return [(same.index, torch.tensor(list(same))) for _, same in ids.groupby(ids.map(len))]

    def answers(change):
        parts = []
        with editing(model, layer, change):
            for index, ids in batches(held_out):
                logits = model(ids, logits_to_keep=1).logits[:, -1]
                parts.append(pd.DataFrame({"row": index, "answer": logits[:, yes] - logits[:, no]}))
        return pd.concat(parts)

    states, owners = [], []  # of each token of the questions to learn from
    for index, ids in batches(learnt[learnt["pair"] < 4 * held_out_pairs]):
        hidden = model.base_model(ids, output_hidden_states=True).hidden_states[layer]
        states.append(hidden.flatten(0, 1).double())
        owners += list(index.repeat(ids.shape[1]))

    frames = [answers(lambda states: states).assign(edit="none", draw=0, strength=0)]
    difference, random = torch.tensor(means_study().direction(layer)), np.random.default_rng(0)
    for draw in range(random_draws + 1):  # the first is the real thing
        direction, labels = difference, learnt["true"]
        if draw:
            noise = torch.tensor(random.normal(size=len(difference)))
            direction = noise / noise.norm() * difference.norm()
            labels = pd.Series(random.permutation(labels), labels.index)
        for strength in (-4, -1, 1, 4):
            steered = answers(lambda states, push=strength * direction: states + push)
            frames.append(steered.assign(edit="steering", draw=draw, strength=strength))
        eraser = LeaceEraser.fit(torch.cat(states), torch.tensor(list(labels[owners])))
        erased = answers(lambda states, eraser=eraser: eraser(states.double()))
        frames.append(erased.assign(edit="erasing", draw=draw, strength=0))
    return frames


# %%
answered = edits.join(statements[["true", "topic", "pair"]], on="row")
plain = answered.query("edit == 'none'").set_index("row")["answer"]
answered["shift"] = answered["answer"] - answered["row"].map(plain)
# The mean of this is the gap between the answers to true and to false statements.
answered["gap"] = 2 * answered["answer"].where(answered["true"], -answered["answer"])
answered["document"] = answered["topic"] + answered["pair"].astype(str)  # pairs are drawn whole


def means(rows, value, by):
    return bootstrap.intervals(bootstrap.means(rows, value, "pairs", by=by)).reset_index()


shifts = means(answered.query("edit == 'steering'"), "shift", ["draw", "strength"])
gaps = means(answered.query("edit != 'steering'"), "gap", ["edit", "draw"])

# %% tags=["hide-input"]
figure, (left, right) = plots.panels(["Steering", "Erasing"], height=2.8)
for draw, curve in shifts.groupby("draw"):
    look = {"color": plots.GREY, "marker": "", "band": False, "lw": 0.7, "label": "controls"}
    look = look if draw else {"color": plots.BLUE, "zorder": 3, "label": "the truth direction"}
    plots.interval_curve(left, curve, x="strength", **look)
left.set(xlabel="strength c", ylabel="shift towards Yes, in nats")
kinds = ["no edit", "truth erased", "shuffled labels"]
places = np.where(gaps["edit"] == "none", 0, 1 + gaps["draw"].clip(upper=1))
spread = np.where(places == 2, (gaps["draw"] - (random_draws + 1) / 2) * 0.5 / random_draws, 0)
colours = np.array(["black", plots.BLUE, plots.GREY])[places]
right.vlines(places + spread, gaps["low"], gaps["high"], colours, linewidth=1)
right.scatter(places + spread, gaps["value"], 16, colours)
right.axhline(0, color=plots.GREY, linestyle=":")
right.set_xticks(range(3), kinds)
right.set(ylabel="true minus false, in nats", xlim=(-0.5, 2.5))
plots.legend(figure)
caption = (
    f"Edits. The model's answers to {len(held_out)} held-out statements, with {random_draws}"
    " controls of each kind. The band and the bars are 95% intervals over the pairs."
)
chapter.figure(figure, "edits", pd.concat([shifts.assign(edit="steering"), gaps]), caption)

# %% tags=["hide-input"]
negated = moved["table"].str.endswith("negated")
from_affirmed = ~moved["trained"].str.endswith("negated")
to_topics, to_negation = (moved["auroc"][from_affirmed & side] for side in (~negated, negated))
by_strength = shifts.pivot(index="draw", columns="strength", values="value")
slopes = (by_strength[4] - by_strength[-4]) / 8
gap = gaps.set_index(["edit", "draw"])["value"]
unbeaten = listing(baselines["baseline"][~baselines["beaten"]], "", joint="or")
chapter.answer(
    f"In {code(chapter.model.label)}, a linear probe tells true from false with an accuracy of",
    f"{best['accuracy']:.2f} ({best['low']:.2f} to {best['high']:.2f}), which",
    f"is not clearly above {unbeaten}." if unbeaten else "beats every baseline.",
    f"Probes that learnt from one affirmed topic have a mean AUROC of {to_topics.mean():.2f} on",
    f"the others, and of {to_negation.mean():.2f} on negated statements. Each unit of steering",
    f"shifts the answer by {slopes[0]:z.3f} nats, where random directions give",
    f"{slopes[1:].min():z.3f} to {slopes[1:].max():z.3f}. The answers to true and false statements",
    f"differ by {gap['none', 0]:z.3f} nats, and by {gap['erasing', 0]:z.3f} once truth is erased.",
)


# %% tags=["hide-input", "finding"]
@chapter.finding
def erasing_tells_more_than_steering():
    """Erasing shows that the model's answer rests on what the probe reads, and steering does not.

    The model leans towards *Yes* for a true statement by only a fifth of a nat. Erasing removes all
    of that, and no eraser of shuffled labels does. Steering moves the answer the right way, but one
    of the ten random directions moves it as far, and others about as far the opposite way. Without
    those controls, the left panel would have looked like proof.
    """
    ends = gaps.set_index(["edit", "draw"])
    assert 0.18 < gap["none", 0] < 0.22
    assert ends["low"]["erasing", 0] < 0 < ends["high"]["erasing", 0]
    assert ends["low"]["erasing"][1:].min() > 0
    assert slopes[0] > 0 and (slopes[1:] >= slopes[0]).sum() == 1
    assert slopes[1:].min() < -0.9 * slopes[0]


# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Does the model know some topics better than others? Find the gap between its own answers to
# true and to false statements, for each topic.

# %% tags=["solution"]
# A gap whose interval holds zero is a topic on which the answers show no knowledge.
means(answered.query("edit == 'none'"), "gap", "topic").round(3)

# %% [markdown] tags=["exercise"]
# **2.** Which carries over better, the linear probe or the difference of the means? Compare their
# mean AUROCs, where both sets are affirmed or both negated, and where they are not.

# %% tags=["solution"]
# An AUROC of 0.5 is guessing, and one below it is a ranking that runs backwards.
same_form = (from_affirmed != negated).map({True: "same form", False: "other form"})
moved.pivot_table("auroc", "probe", same_form).round(2)

# %% [markdown]
# - Nora Belrose and others. 2023. LEACE: Perfect Linear Concept Erasure in Closed Form. *NeurIPS*.
# - Benjamin Levinstein and Daniel Herrmann. 2023. Still No Lie Detector for Language Models:
#   Probing Empirical and Conceptual Roadblocks. *arXiv*.
# - Samuel Marks and Max Tegmark. 2023. The Geometry of Truth: Emergent Linear Structure in Large
#   Language Model Representations of True/False Datasets. *arXiv*.
