"""A sentence in two orders.

A frame of pairs has two rows for each, under one label of its index: the `side` "original" and
the side "shifted". `marked` holds the words that were moved, and `order` gives for each word of
the shifted sentence its index in the original.
"""

import pandas as pd

from lib.errors import InputError


def example_swap(sentence: str, words: str) -> pd.DataFrame:
    """The pair in which the two neighbouring `words` of the sentence are exchanged."""
    original, wanted = str(sentence).split(), str(words).split()
    places = [at for at in range(len(original) - 1) if original[at : at + 2] == wanted]
    if not places:
        raise InputError(
            f"The swapped words {words!r} are not two neighbours in {sentence!r}. "
            "Give two that are, with a space between them."
        )
    at = places[0]
    order = (*range(at), at + 1, at, *range(at + 2, len(original)))
    shifted = [original[index] for index in order]
    pair = {
        "text": [" ".join(original), " ".join(shifted)],
        "label": ["O", "I"],  # intact and inverted, as SentEval calls them
        "tags": [(), ()],
        "marked": [(at, at + 1)] * 2,
        "side": ["original", "shifted"],
        "order": [order, order],
    }
    return pd.DataFrame(pair, index=[0, 0])
