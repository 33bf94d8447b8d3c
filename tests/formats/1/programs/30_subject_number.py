# %% [markdown]
# # Which layer knows the subject's number?

# %% tags=["parameters"]
model = "bert-base-uncased"
tokenizer = None
data = "builtin"
profile = "quick"
tasks = None
device = None
precision = None
out = None
train_size = None
validation_size = None
test_size = None
target_cap = None
seeds = None
epochs = None

# %%
from lib import plots
from lib.chapter import Chapter

chapter = Chapter("subject_number", globals())
task = chapter.task("SubjNum")

# %% tags=["jobs"]
accuracy = chapter.run(chapter.jobs.accuracy(task))

# %%
figure, (ax,) = plots.panels(["SubjNum"])
plots.curve(ax, accuracy, "accuracy")
chapter.figure(figure, "accuracy", accuracy, "Accuracy by layer. The band spans the seeds.")

by_layer = accuracy.groupby("layer")["accuracy"].mean()
chapter.answer(f"Layer {by_layer.idxmax()} is best, at {by_layer.max():.2f}.")
