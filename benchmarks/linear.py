"""Linear probes on stored vectors, against scikit-learn at its best.

That is one thread in each of a process a core, single precision, warm starts, and its own
tolerance. Both sides have the same folds, and the same search for a penalty.
"""

import os
import shutil
import warnings
from argparse import Namespace
from collections.abc import Iterator
from statistics import median

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from benchmarks.common import SMALL_MODEL, Result, ratios, side_by_side
from lib import Study
from lib.corpora.folds import Fold
from lib.fitting.linear import PENALTIES
from lib.store.entries import Store
from probebook.corpora.task import Task

SENTENCES, WORDS = 4000, 5000


def _right(vectors: np.ndarray, labels: np.ndarray, fold: Fold) -> int:
    """How many test rows one layer's probe gets right."""
    scaled = StandardScaler().fit(vectors[fold.train]).transform(vectors)
    train, validation, test = (scaled[rows] for rows in fold)
    probe, candidates = LogisticRegression(warm_start=True, max_iter=1000), []
    for penalty in PENALTIES:
        with warnings.catch_warnings(action="ignore"):
            probe.set_params(C=1 / penalty).fit(train, labels[fold.train])
            chances, gold = probe.predict_proba(validation), labels[fold.validation]
            known = np.isin(gold, probe.classes_)
            loss = log_loss(gold[known], chances[known], labels=probe.classes_)
        right = (probe.classes_[chances.argmax(axis=1)] == gold).sum()
        candidates.append((right, -loss, (probe.predict(test) == labels[fold.test]).sum()))
    return max(candidates)[2]


def _compare(work: str, frame: pd.DataFrame, model: str, rounds: int) -> Result:
    study = Study(frame, model=model, probe="linear", device="cpu", keep_tokens=False)
    depth = study.experiments[0].model.facts().depth
    layers = [study.vectors(layer) for layer in range(depth + 1)]
    labels, folds, found = study.table.strata, study.table.folds, {}

    def forget() -> None:
        for kind in ("linear-probes", "predictions"):
            shutil.rmtree(Store().root / kind, ignore_errors=True)

    def theirs() -> None:
        right = pool(delayed(_right)(layer, labels, fold) for layer in layers for fold in folds)
        found["theirs"] = np.reshape(right, (len(layers), -1)).sum(axis=1) / len(labels)

    with parallel_config("loky", inner_max_num_threads=1), Parallel(os.cpu_count()) as pool:
        pool(
            delayed(_right)(layers[0][:, :2], labels, fold) for fold in folds
        )  # starts the workers
        sides = {"forget": forget, "ours": lambda: found.update(ours=study.accuracy()["accuracy"])}
        seconds = side_by_side(sides | {"theirs": theirs}, rounds)
    gaps = found["ours"] - found["theirs"]
    assert abs(gaps.mean()) < 0.005, gaps
    note = f"For {work}, our accuracy less theirs is {gaps.min():.4f} to {gaps.max():.4f} by layer."
    spent = f"{median(seconds['ours']):.1f} s"
    return Result(work, "scikit-learn", ratios(seconds["theirs"], seconds["ours"]), spent, note)


def measure(task: Task, arguments: Namespace) -> Iterator[Result]:
    examples = task.examples[:SENTENCES]
    frame = pd.DataFrame([(e.text, e.label) for e in examples], columns=["text", "label"])
    yield _compare(
        f"linear probes, {len(frame):,} sentences", frame, arguments.model, arguments.rounds
    )
    intact = (example for example in task.examples if example.label == "O")
    words = [(e.text, (at, at + 1), tag) for e in intact for at, tag in enumerate(e.tags)][:WORDS]
    if words:  # SentEval's own files have no tags
        frame = pd.DataFrame(words, columns=["text", "span", "label"])
        work = f"linear probes, {len(frame):,} words with {frame['label'].nunique()} tags, MiniLM"
        yield _compare(work, frame, SMALL_MODEL, arguments.rounds)
