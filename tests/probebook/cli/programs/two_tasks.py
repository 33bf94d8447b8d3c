# %% [markdown]
# # A user's chapter on two tasks, which fails if it is asked to

# %%
import errno

import torch

from lib.errors import InputError
from probebook import Chapter

# %% tags=["parameters"]
model = None
profile = None
out = None
train_size = None
fault = ""

# %%
chapter = Chapter("two_tasks", globals())


# %% tags=["measure"]
@chapter.measure
def failure():
    if fault == "disk":
        raise OSError(errno.ENOSPC, "No space left on device", "vectors")
    if fault == "memory":
        torch.empty(2**60, dtype=torch.uint8)
    if fault == "input":
        raise InputError("The parameter fault is wrong.")


@chapter.measure
def accuracy():
    return chapter.study("Tense").accuracy()


@chapter.measure
def history():
    return chapter.study("BShift").gridloc_history()
