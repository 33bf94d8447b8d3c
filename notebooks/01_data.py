# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can the tasks be trusted?
#
# A *probing task* is a set of sentences, each labelled with one linguistic property. If a
# [probe](00_first_probe.ipynb) can read the label from a model's vectors, we say that the vectors
# carry the property. That inference fails when the label can be had by a short cut: a lopsided
# class, a telltale length, or a test sentence that was also in training. So before any model runs,
# we look for short cuts.
#
# Niu et al. use all ten SentEval tasks of Conneau et al. (2018), and Mohebbi et al. study five.
#
# | Level | Task | The question | Example |
# |---|---|---|---|
# | surface | SentLen | How many words, punctuation included? | *The kettle sang .* has four |
# | surface | WC | Which word from a fixed list is here? | *She lit the **lantern** .* |
# | syntactic | TreeDepth | How deep is the parse tree? | each nested phrase adds depth |
# | syntactic | TopConst | Which phrases top the tree? | adverb, subject, verb phrase |
# | syntactic | BShift | Were two neighbours swapped? | *She lit **lantern the** .* |
# | semantic | Tense | Is the main verb past or present? | *She **lit** the lantern .* |
# | semantic | SubjNum | Is the subject plural? | *The **sailors** lit it .* |
# | semantic | ObjNum | Is the object plural? | *She lit the **lanterns** .* |
# | semantic | SOMO | Was a noun or verb replaced? | *She lit the **opinion** .* |
# | semantic | CoordInv | Were two clauses exchanged? | *It went out and she lit it .* |
#
# The tasks are read from SentEval's files or built from a corpus, by the rules in [The
# tasks](../tasks.md). If a corpus has no constituency trees, its TreeDepth and TopConst are
# only *analogues*, which use the dependency tree.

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

# %%
import pandas as pd
import seaborn as sns

from lib import plots
from lib.stats import bootstrap
from probebook import Chapter
from probebook.claims.checks import Unavailable, require
from probebook.corpora.tasks import NEEDS_SPACY, TASK_FILES
from probebook.markup import code, listing

chapter = Chapter("data", globals())

# %% [markdown]
# We gather each task's sentences, and keep only what can be counted: a sentence's length, its
# *target form* (the word that decides its label), and a number that it shares with its repeats.


# %% tags=["measure"]
def without_text(study):
    rows = study.rows
    words = rows["text"].str.split(" ")
    forms = [
        " ".join(sentence[at] for at in marked)
        for sentence, marked in zip(words, rows["marked"], strict=True)
    ]
    same = pd.factorize(rows["text"].str.casefold())[0]
    lengths = study.lengths()[["split", "label", "tokens", "cut"]]
    return lengths.assign(words=words.str.len().to_numpy(), target=forms, sentence=same)


@chapter.measure
def tasks():
    return [chapter.describe(study) for study in chapter.studies(*TASK_FILES).values()]


@chapter.measure
def sentences():
    return {name: without_text(study) for name, study in chapter.studies(*TASK_FILES).items()}


# %%
facts = tasks.set_index("task")
all_sentences = pd.concat(sentences, names=["task"]).reset_index("task").reset_index(drop=True)

# %% [markdown]
# ## Size and balance
#
# With equal classes, guessing scores one over the number of classes. The last column gives the
# largest class in any split as a multiple of an equal share, so 1.00 is perfect balance.

# %%
by_task = all_sentences.groupby("task", sort=False)
shares = all_sentences.groupby(["task", "split"])["label"].value_counts(normalize=True)

sizes = facts[["train", "validation", "test", "classes"]]
sizes = sizes.assign(imbalance=shares.groupby("task").max() * sizes["classes"])

# %% tags=["hide-input"]
marked = sizes.rename(index={name: f"{name} (analogue)" for name in facts.query("analogue").index})
chapter.table(marked.rename_axis(None), "sizes", sizes, "Sizes. Sentences in each split.")

# %% [markdown]
# ## Does length give the label away?
#
# Length is easy to read from any model's vectors, so it must not stand in for another property.
# First the lengths themselves.

# %%
figure, axes = plots.panels(facts.index, columns=5, height=1.5, sharex=True, sharey=True)
for ax, (_, rows) in zip(axes, by_task, strict=True):
    sns.histplot(rows, x="words", discrete=True, stat="percent", linewidth=0, alpha=1, ax=ax)
plots.axis_labels(figure, "words in the sentence", "% of sentences")

lengths = all_sentences.value_counts(["task", "words"], sort=False).reset_index()
chapter.figure(figure, "lengths", lengths, "Lengths. All three splits of each task.")

# %% tags=["hide-input"]
chapter.say(
    f"This model's tokenizer makes {all_sentences['tokens'].mean():.1f} tokens of a sentence on",
    "average.",
    f"Sentences that run past its limit, and are cut there: {all_sentences['cut'].sum():,}.",
)

# %% [markdown]
# Now a classifier that sees nothing but the length. It answers with the label that was commonest
# among training sentences of that length.


# %%
def length_only_accuracy(rows):
    train, test = rows.query("split == 'train'"), rows.query("split == 'test'")
    guess = train.groupby("words")["label"].agg(lambda labels: labels.mode()[0])
    return (test["words"].map(guess) == test["label"]).mean()


# %% [markdown]
# In this toy task the past sentences happen to be the long ones. It should score 1, and it would
# flatter any probe.

# %%
toy = pd.DataFrame({"words": [4, 9, 4, 9], "label": ["PRES", "PAST"] * 2})
toy["split"] = ["train", "train", "test", "test"]
toy.assign(accuracy=length_only_accuracy(toy))

# %% [markdown]
# We put the real tasks to the same test, and keep the scores for the table below.

# %%
checks = pd.DataFrame({"commonest label": facts["majority"]})
checks["length only"] = by_task.apply(length_only_accuracy)

# %% [markdown]
# A naive Bayes classifier then sees which words occur, but not their order. That goes far in WC,
# and it helps with tense and number. In BShift it should be at chance, and in CoordInv nearly so:
# a capital tells it which word came first. In SOMO it can fall *below* chance, because a word that
# intrudes in the training split is always innocent in the test split.


# %% tags=["measure"]
def words_only_accuracy(rows):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    train, test = rows.query("split == 'train'"), rows.query("split == 'test'")
    bag = CountVectorizer(analyzer=str.split, binary=True)
    classifier = make_pipeline(bag, MultinomialNB()).fit(train["text"], train["label"])
    return classifier.score(test["text"], test["label"])


@chapter.measure
def words_only():
    studies = chapter.studies(*TASK_FILES)
    return {name: words_only_accuracy(study.rows) for name, study in studies.items()}


# %%
checks["words only"] = pd.Series(words_only)

# %% [markdown]
# ## Does the test split repeat the training split?
#
# We count repeated sentences, ignoring letter case, and those that lie in more than one split. In
# Tense, SubjNum and ObjNum, a probe could also memorise that *lanterns* is plural, and in SOMO that
# some word is always the intruder. So no target form may serve in two splits. SentEval's files do
# not mark their targets, which leaves that column empty. For the source `public`, a parser finds
# those of Tense, SubjNum and ObjNum.


# %%
def in_several_splits(rows, column):
    return (rows.groupby(rows[column].astype(str).str.casefold())["split"].nunique() > 1).sum()


checks["repeats"] = by_task["sentence"].agg(lambda numbers: numbers.duplicated().sum())
checks["shared sentences"] = by_task.apply(in_several_splits, "sentence")
targeted = all_sentences.query("task in ['Tense', 'SubjNum', 'ObjNum', 'SOMO'] and target != ''")
shared = {name: in_several_splits(rows, "target") for name, rows in targeted.groupby("task")}
checks["shared targets"] = pd.Series(shared, dtype=float)

# %% tags=["hide-input"]
shown = checks.rename_axis(None).assign(
    **{"shared targets": [shared.get(name, "–") for name in checks.index]}
)
caption = "Short cuts. Test accuracy without a model, and counts of what the splits share."
chapter.table(shown, "short_cuts", checks.rename_axis("task"), caption)

# %% tags=["hide-input"]
imbalance = sizes["imbalance"].max()
others = [name for name in facts.index if name != "SentLen"]
by_length = [
    f"{name} ({checks['length only'][name]:.2f} against {facts['majority'][name]:.2f})"
    for name in others
    if checks["length only"][name] > facts["chance_ceiling"][name]
]
by_words = [
    f"{name} ({checks['words only'][name]:.2f})"
    for name in ("Tense", "SubjNum", "ObjNum")
    if name in facts.index and checks["words only"][name] > facts["chance_ceiling"][name]
]
leaking = list(checks.index[checks[["shared sentences", "shared targets"]].sum(axis=1) > 0])
chapter.answer(
    f"The data yields {len(facts)} of the 10 tasks.",
    "Their classes are equal in every split."
    if imbalance < 1.001
    else f"The most frequent class has {imbalance:.2f} times its equal share.",
    f"The splits share sentences or known targets in {listing(leaking)}."
    if leaking
    else "The splits share no sentence and no known target form.",
    f"Length alone beats the commonest label by over two standard errors in {listing(by_length)}."
    if by_length
    else "Outside SentLen, length alone predicts no label better than luck could.",
    f"The words alone, with no model, reach scores that a probe has to beat in {listing(by_words)}."
    if by_words
    else "",
)


# %% tags=["hide-input", "finding"]
@chapter.finding
def words_alone_go_far():
    """For tense and number, the score to beat is about three in four, and not one in two.

    A classifier that only notes which words occur gets that far, with no model at all. So a probe's
    0.85 on Tense is a smaller feat than it looks. Word order is the clean case: neither the words
    nor the length give it away, so whatever a probe finds there is the model's work.

    Treat TopConst with care. The open trees give it only 380 training sentences, for twenty
    classes.
    """
    assert checks["words only"][["Tense", "SubjNum", "ObjNum"]].between(0.7, 0.8).all()
    assert checks.loc["BShift", ["words only", "length only"]].max() < 0.52
    assert sizes.loc["TopConst", ["train", "classes"]].tolist() == [380, 20]


# %% [markdown]
# ## Are the labels of tense right?
#
# SentEval's labels came from a parser. A finite verb in *-ed* is in the past tense, so we count the
# sentences whose target is such a verb and whose label is PRES. We leave out *need* and its like.

# %%
tense = all_sentences.query("task == 'Tense'")
verbs = tense["target"].str.lower()
in_ed = tense[verbs.str.contains(r"^\w{2,}[^e\W]ed$") & ~verbs.isin(["shred", "embed"])]
doubted = in_ed[in_ed["label"] == "PRES"]

# %% tags=["hide-input"]
if len(doubted):
    by_verb = (
        pd.crosstab(verbs, in_ed["label"]).query("PRES > 0").sort_values("PRES", ascending=False)
    )
    caption = "Past verbs labelled present. The sentences of each label, for the commonest eight."
    shown = by_verb.head(8).T.rename_axis(index=None, columns=None)
    chapter.table(shown, "doubted_tenses", by_verb.rename_axis("verb"), caption)
    ceiling = 1 - doubted["split"].value_counts() / tense["split"].value_counts()
    chapter.say(
        f"{len(doubted):,} sentences, with {len(by_verb)} verbs, are labelled so. That is",
        f"{len(doubted) / len(tense):.1%} of the task. A probe that read every tense rightly would",
        f"score about {ceiling.fillna(1)['test']:.2f} on the test split.",
    )
elif len(in_ed):
    chapter.say(f"None of the {len(in_ed):,} known targets in *-ed* is labelled PRES.")
else:
    chapter.note("This run has no Tense sentence whose target is known to end in -ed.")


# %% tags=["hide-input", "finding"]
@chapter.finding
def some_past_verbs_are_labelled_present():
    """Of the sentences whose main verb ends in *-ed*, SentEval labels about one in ten as present.

    *Mumbled* is PRES in 55 of the 66 sentences where our parser finds it to be the main verb, and
    about a hundred other verbs are so at least once. All the sentences of one verb go to one split,
    and ours has many of them in its test split. There a probe that read every tense rightly would
    score about 0.93. That is an estimate: the main verbs are model-labelled, and where a verb is
    PRES only once, the mistake may well be our parser's.
    """
    assert by_verb.loc["mumbled", ["PRES", "PAST"]].tolist() == [55, 11] and len(by_verb) == 103
    assert round(len(doubted) / len(in_ed), 1) == 0.1 and round(ceiling["test"], 2) == 0.93


# %% [markdown] tags=["exercise"]
# ## Exercises
#
# **1.** Is any label longer than the others? For each task, find the gap in mean length between its
# longest class and its shortest.

# %% tags=["solution"]
mean_words = all_sentences.groupby(["task", "label"], sort=False)["words"].mean().groupby("task")
# With many small classes, as in WC, a wide gap is mostly luck.
(mean_words.max() - mean_words.min()).to_frame("gap in words").T.round(1)

# %% [markdown] tags=["exercise"]
# **2.** How far can pure guessing stray? Give each task's commonest-label score plus two standard
# errors, for its test split and for one a tenth as large.

# %% tags=["solution"]
# A score below these figures may be luck. The margin grows as the test split shrinks.
p, n = facts["majority"], facts["test"]
ceilings = {f"1/{k} of the test split": p + 2 * (p * (1 - p) * k / n) ** 0.5 for k in (1, 10)}
pd.DataFrame(ceilings).T.round(2)

# %% [markdown]
# ## A postscript: names labelled plural
#
# Mohebbi et al. leave SubjNum out of their study (Appendix A.3). They report that the official file
# often labels a sentence plural when its subject is a name that ends in *s*, and they give five
# examples but no rate. Built tasks take common nouns only, so the fault can be measured only on
# SentEval's own file.
#
# A first screen needs no parser. It takes the plural-labelled sentences that open with a
# capitalised word in *s* which the file never has in lower case. That catches names, but also rare
# true plurals. With spaCy, a second screen takes those whose main subject is a proper noun in *s*.
# That one still lets in true plurals such as *the Romans*. We list the words, so that you can
# judge.


# %% tags=["measure"]
def is_name_in_s(words, tags, marked):
    """Whether the subject is a proper noun in -s, with no determiner before it."""
    if not marked or not words[marked[0]].endswith("s"):
        return False
    at = start = marked[0]
    while start and tags[start - 1] in ("PROPN", "ADJ"):
        start -= 1
    return tags[at] == "PROPN" and (not start or tags[start - 1] != "DET")


@chapter.measure
def suspects():
    official = chapter.whole_file("SubjNum") if "SubjNum" in chapter.tasks(*TASK_FILES) else None
    if official is None:
        return None
    rows, screened = official.rows, []
    lower_case = {word for text in rows["text"] for word in text.split(" ") if word.islower()}
    for split, plurals in rows.query("label == 'NNS'").groupby("split", sort=False):
        for row in official.tagged(plurals.head(10_000)).itertuples():
            words, tags, marked = row.text.split(" "), row.tags, row.marked
            opener = words[0] if words[0].istitle() and words[0].lower() not in lower_case else ""
            name = "".join(words[at] for at in marked if tags[at] == "PROPN")
            screened.append((split, opener, name, is_name_in_s(words, tags, marked), bool(tags)))
    columns = ["split", "opening word", "proper subject", "name in s", "parsed"]
    return pd.DataFrame(screened, columns=columns)


# %%
if suspects is None:
    chapter.stop("This count needs SentEval's own SubjNum file, as the data named public has.")

# %%
screens = ["opening word", "proper subject"][: 2 if suspects["parsed"].any() else 1]
flagged = suspects[screens].apply(lambda words: words.str.endswith("s"))
rates = 100 * flagged.groupby(suspects["split"], sort=False).mean().add_suffix(", %")
rates.insert(0, "labelled plural", suspects["split"].value_counts())

# %% tags=["hide-input"]
caption = "Suspect plurals. Of up to 10,000 plural-labelled sentences a split, the share flagged."
chapter.table(rates.rename_axis(None), "suspect_plurals", rates, caption, digits=1)
for screen in screens:
    commonest = suspects.loc[flagged[screen], screen].value_counts().index[:12]
    chapter.say(f"Flagged most often as the {screen}: {listing(map(code, commonest))}.")
if len(screens) == 2 and suspects["name in s"].any():
    names = suspects.query("`name in s`")["proper subject"].value_counts().rename("sentences")
    shown = names.head(10).to_frame().assign(label="NNS").rename_axis("subject")
    caption = (
        "Names labelled plural. After the paper's Table A.3, with each sentence's subject in place"
        " of the sentence, which we may not reprint. The subjects are model-labelled."
    )
    chapter.table(shown[["label", "sentences"]].T, "plural_names", names.to_frame(), caption)
if len(screens) == 1:
    chapter.note(f"The second screen needs a parser. {NEEDS_SPACY}")


# %% tags=["hide-input", "finding"]
@chapter.finding
def some_plurals_are_names():
    """The authors were right about the names, but the fault is small.

    By the parser's count, about one plural-labelled sentence in 25 has a subject such as *Alexis*
    or *Moses*. That costs a perfect probe about two points on SubjNum. It is no reason to distrust
    the shape of a curve.
    """
    assert 0.03 < suspects["name in s"].mean() < 0.05
    assert suspects["proper subject"].isin(["Alexis", "Moses"]).sum() > 2


# %% [markdown] tags=["claims"]
# For the [verdict](../verdicts.md), we narrow the second screen to the test split, and to names
# with no determiner before them. The source `public` has none of SentEval's test rows, so there we
# take all that it has.


# %% tags=["hide-input", "claims"]
def names_labelled_plural(plurals):
    if not plurals["parsed"].any():
        raise Unavailable("It needs a parser, and test sentences labelled plural.")
    share = bootstrap.means(plurals.reset_index(names="row"), "name in s", "SubjNum", by=None)
    return [require("share with a name in s as subject", share, ">=", 0.01, digits=3)]


remark = "These names are model-labelled, by a parser. Some may be of places or groups."
plurals = suspects if chapter.data_kind == "public" else suspects.query("split == 'test'")
chapter.claims.judge("M22", names_labelled_plural, plurals, remark=remark)
