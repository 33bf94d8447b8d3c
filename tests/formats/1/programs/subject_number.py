# %% [markdown]
# # Which layer knows the subject's number?

# %% tags=["parameters"]
model = "bert-base-uncased"
tokenizer = None
data = "builtin"
encoding = None
profile = "quick"
tasks = None
device = None
precision = None
out = None
replay = None
train_size = None
validation_size = None
test_size = None
target_cap = None
seeds = None
epochs = None

# %%
from lib import plots
from probebook import Chapter

chapter = Chapter("subject_number", globals())


# %% tags=["measure"]
@chapter.measure
def results():
    study = chapter.study("SubjNum")
    return {"accuracy": study.accuracy(), "top": study.top_tokens()}


# %%
accuracy = results["accuracy"]
chapter.figure(
    plots.scores(accuracy), "scores", accuracy, "Accuracy by layer. The band is a 95% interval."
)

best = accuracy.loc[accuracy["accuracy"].round(9).idxmax()]
chapter.answer(f"Layer {best['layer']} is best, at {best['accuracy']:.2f}.")
