"""What knowing the word alone achieves: a control task, and baselines that look the label up.

A word's type is its spelling in lower case, since an uncased model can tell no more.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from lib.baselines import tuning_scorer
from lib.corpora.folds import Fold
from lib.corpora.spans import Span

LOOKUPS = ("majority class", "span length", "word baseline")


def word_types(texts: Iterable[str], spans: Iterable[Span]) -> np.ndarray:
    """(rows,) a number for the words of each span, which does not depend on the rows' order."""
    words = cache(lambda text: text.lower().split())
    types = [" ".join(words(text)[slice(*span)]) for text, span in zip(texts, spans, strict=True)]
    return pd.factorize(pd.Series(types), sort=True)[0]


def control_labels(types: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(rows,) the control task of Hewitt and Liang (2019).

    Each type gets one label at random, drawn as often as the real ones occur.
    """
    return np.random.default_rng(0).choice(np.sort(targets), types.max() + 1)[types]


def lookup_keys(name: str, texts: Sequence[str], slots: np.ndarray) -> list[np.ndarray]:
    """The ways in which one of `LOOKUPS` may sort the rows, each (rows,).

    Args:
        slots: (slots, rows, 2): every row's first span, and then any second.
    """
    if name == "majority class":
        return [np.zeros(len(texts), dtype=int)]
    if name == "word baseline":
        keys = [word_types(texts, spans) for spans in slots]
    else:
        keys = [*(slots[..., 1] - slots[..., 0]), *(slots[1:, :, 0] - slots[0, :, 0])]
    together = np.unique(np.stack(keys), axis=1, return_inverse=True)[1].ravel()
    return [*keys, together] if len(keys) > 1 else keys


def look_up(
    keys: Sequence[np.ndarray], gold: np.ndarray, fold: Fold, *, metric: str, refit: bool = False
) -> np.ndarray:
    """What the test rows' keys mostly have in training, by the keys that validate best.

    An unseen key gets what all rows mostly have.

    Args:
        gold: (rows,) class numbers or floats, or (rows, labels) for several a row. The answer is
            then the commonest class, the mean, or each label that most of the rows have.
        refit: The chosen keys learn again, from the validation rows too.
    """
    train, validation, test = map(list, fold)

    def predict(key: np.ndarray, learnt: list[int], rows: list[int]) -> np.ndarray:
        known = pd.DataFrame(gold[learnt], index=key[learnt])
        if metric in ("r2", "f1"):
            means = known.groupby(level=0).mean().reindex(key[rows]).fillna(known.mean())
            return means[0].to_numpy(float) if metric == "r2" else means.to_numpy() > 0.5
        overall = known[0].value_counts().sort_index()
        counts = known.groupby([known.index, 0]).size().reset_index(level=1, name="count")
        # Ties go to the class that is commoner in all.
        counts = counts.assign(overall=counts[0].map(overall)).sort_values(["count", "overall"])
        usual = counts[0].groupby(level=0).last()
        return usual.reindex(key[rows], fill_value=overall.idxmax()).to_numpy()

    score = tuning_scorer(metric, gold[validation])
    best = max(keys, key=lambda key: score(predict(key, train, validation)[None, :, None])[0])
    return predict(best, train + validation * refit, test)
