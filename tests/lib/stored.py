"""Reading vectors through the store, as a study does."""

import torch

from lib.analyses.stored_model import StoredModel
from lib.store.entries import Store
from lib.store.vectors import Vectors


def stored_model(checkpoint):
    """Each one stands for another notebook, which shares only the store."""
    return StoredModel(checkpoint, Store(), torch.device("cpu"))


def read_vectors(checkpoint, sentences, *, tokens=False):
    with stored_model(checkpoint).read(Vectors(checkpoint, sentences), tokens=tokens) as encoding:
        return encoding


def is_stored(checkpoint, sentences, *, tokens=False):
    index = stored_model(checkpoint).index
    index.scan()
    return not index.lacking(Vectors(checkpoint, sentences), tokens)
