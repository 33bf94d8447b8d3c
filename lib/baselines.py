"""What can be predicted without a transformer.

Like a probe, each baseline learns on the training rows and is tuned on the validation rows.
The two baselines that do need the model, shuffled labels and random weights, are ordinary probes.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lib.corpora.folds import Fold
from lib.stats.scores import scorer_for
from lib.support.scripts import items

BASELINES = ("majority class", "sentence length", "bag of words")
_LONGEST_RUN = 3  # letters that stand in for a word, where no spaces show the words
_STRENGTHS = (100.0, 10.0, 1.0, 0.1, 0.01)  # of the L2 penalty
_LEAVES = (2, 3, 4, 6, 8, 16, 32)


def predict_baseline(
    name: str,
    texts: Sequence[str],
    targets: np.ndarray,
    fold: Fold,
    *,
    metric: str,
    refit: bool = False,
) -> np.ndarray:
    """(test rows,) predictions of the candidate that scores best on the validation rows.

    Args:
        name: One of `BASELINES`. For a numeric target the majority class is the training mean.
        targets: (rows,) class numbers or floats.
        metric: `accuracy`, `balanced_accuracy` (which also weighs the classes equally) or `r2`.
        refit: The chosen candidate learns again, from the validation rows too.
    """
    train, validation, test = map(list, fold)
    if name == "majority class" or len(np.unique(targets[train])) == 1:
        learnt = targets[train + validation * refit]
        usual = learnt.mean() if metric == "r2" else np.bincount(learnt).argmax()
        return np.full(len(test), usual)
    candidates = {"sentence length": _by_length, "bag of words": _by_words}[name]
    # A tree finds variances as differences of squares, which a large mean would swamp.
    centre = targets[train].mean() if metric == "r2" else 0
    targets = targets - centre
    scorer = tuning_scorer(metric, targets[validation])
    best = (-np.inf, 0, np.empty(0))
    # A weak penalty may not converge, and loses. Threads only slow such small problems down.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "blas"):
        for at, (features, learner) in enumerate(candidates(texts, train, metric)):
            learner.fit(features[train], targets[train])
            score = scorer(learner.predict(features[validation])[None, :, None])[0]
            if score > best[0]:
                best = (score, at, learner.predict(features[test]))
        if not refit:
            return best[2] + centre
        train += validation
        features, learner = list(candidates(texts, train, metric))[best[1]]
        return learner.fit(features[train], targets[train]).predict(features[test]) + centre


def tuning_scorer(metric: str, targets: np.ndarray) -> Any:
    """`Scorer.scores`; but for R², which equal targets leave undefined, minus the squared error."""
    if metric == "r2":
        return lambda predicted: -((predicted - targets[:, None]) ** 2).mean(axis=(0, 1))
    return scorer_for(metric, targets).scores


def _weighing(metric: str) -> str | None:
    return "balanced" if metric == "balanced_accuracy" else None


def _by_length(texts: Sequence[str], _: list[int], metric: str) -> Iterator[tuple[Any, Any]]:
    """Step functions of the number of words, or of characters."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    for count in (str.split, items, list):
        lengths = np.array([[len(list(count(text)))] for text in texts])
        for leaves in _LEAVES:
            if metric == "r2":
                yield lengths, DecisionTreeRegressor(max_leaf_nodes=leaves, random_state=0)
            else:
                weighing = _weighing(metric)
                yield (
                    lengths,
                    DecisionTreeClassifier(
                        max_leaf_nodes=leaves, random_state=0, class_weight=weighing
                    ),
                )


def _by_words(texts: Sequence[str], train: list[int], metric: str) -> Iterator[tuple[Any, Any]]:
    """Linear models of the words' counts, or of their tf-idf weights."""
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from sklearn.linear_model import LogisticRegression, Ridge

    for vectorizer in (CountVectorizer, TfidfVectorizer):
        bag = vectorizer(tokenizer=lambda text: list(items(text, _LONGEST_RUN)), token_pattern=None)
        features = bag.fit([texts[row] for row in train]).transform(texts)
        for strength in _STRENGTHS:
            if metric == "r2":
                yield features, Ridge(strength, random_state=0)
            else:
                weighing = _weighing(metric)
                yield (
                    features,
                    LogisticRegression(
                        C=1 / strength, class_weight=weighing, max_iter=300, random_state=0
                    ),
                )
