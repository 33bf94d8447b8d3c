"""Linear probes against scikit-learn: the solver alone, and from a DataFrame to accuracies."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import Result, label_numbers, ratios, side_by_side, stored
from lib import Study
from lib.corpora.folds import Fold
from lib.fitting.linear import PENALTIES, penalty_path
from lib.support.paths import cache_folder
from probebook.corpora.task import Task

SENTENCES, ROWS, FOLDS, BATCH = 4000, 2000, 5, 32
_PENALTIES = PENALTIES[:5]


def _scikit_learn(vectors: np.ndarray, labels: np.ndarray, penalty: float) -> LogisticRegression:
    return LogisticRegression(C=1 / penalty, tol=1e-6, max_iter=10_000).fit(vectors, labels)


def _solver(task: Task, arguments: Namespace) -> Result:
    examples = [*task.train, *task.validation, *task.test][:SENTENCES]
    vectors = stored(examples, arguments.model).pooled().double().numpy()
    labels, layers = label_numbers(task, examples).numpy(), vectors.shape[1]
    losses: dict[str, list[float]] = {"ours": [], "theirs": []}

    def problems() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows, _ in KFold(FOLDS).split(vectors):
            yield from ((vectors[rows, layer], labels[rows]) for layer in range(layers))

    def mean_loss(logits: np.ndarray, gold: np.ndarray, penalised: float) -> float:
        return (np.logaddexp(0, logits).sum() - logits[gold == 1].sum() + penalised / 2) / len(gold)

    def ours() -> None:
        for own, gold in problems():
            inputs = torch.from_numpy(own)[:, None]
            scale = inputs[:, 0].std(dim=0, correction=0)
            for probe in penalty_path(inputs, torch.from_numpy(gold), _PENALTIES, classes=2):
                size = (probe.weight[0].diff(dim=0) * scale).square().sum()
                logits = probe(inputs)[:, 0].diff()[:, 0].numpy()
                losses["ours"].append(mean_loss(logits, gold, float(probe.penalty * size)))

    def theirs() -> None:
        for own, gold in problems():
            scaled = StandardScaler().fit_transform(own)
            for penalty in _PENALTIES:
                fit = _scikit_learn(scaled, gold, penalty)
                size = np.square(fit.coef_).sum()
                losses["theirs"].append(
                    mean_loss(fit.decision_function(scaled), gold, penalty * size)
                )

    seconds = side_by_side({"ours": ours, "theirs": theirs}, 1)
    np.testing.assert_allclose(losses["ours"], losses["theirs"], atol=1e-6, rtol=0)
    sizes = f"{layers} layers × {len(_PENALTIES)} penalties × {FOLDS} folds"
    return Result(
        f"linear probes, {sizes}, {len(examples):,} sentences",
        "scikit-learn's LogisticRegression in a loop",
        ratios(seconds["theirs"], seconds["ours"]),
        f"{median(seconds['ours']):.0f} s",
    )


@torch.no_grad()
def _script(frame: pd.DataFrame, label: str, folds: list[Fold], name: str) -> list[float]:
    """What one would write without Probebook, for the same folds and choice of penalty."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    means, labels = [], pd.factorize(frame[label], sort=True)[0]
    for at in range(0, len(frame), BATCH):
        batch = tokenizer(list(frame["text"][at : at + BATCH]), padding=True, return_tensors="pt")
        states = torch.stack(model(**batch, output_hidden_states=True).hidden_states, dim=1)
        mask = batch["attention_mask"][:, None, 1:, None]
        means.append((states[:, :, 1:] * mask).sum(dim=2) / mask.sum(dim=2))

    def right(vectors: np.ndarray, fold: Fold) -> int:
        scaled = StandardScaler().fit(vectors[fold.train]).transform(vectors)
        best, least = None, np.inf
        for penalty in PENALTIES:
            fit = _scikit_learn(scaled[fold.train], labels[fold.train], penalty)
            chances = expit(fit.decision_function(scaled[fold.validation]))
            if (loss := log_loss(labels[fold.validation], chances)) >= least:
                break
            best, least = fit, loss
        return int(((best or fit).predict(scaled[fold.test]) == labels[fold.test]).sum())

    layers = torch.cat(means).double().transpose(0, 1).numpy()
    return [sum(right(vectors, fold) for fold in folds) / len(frame) for vectors in layers]


def _study(frame: pd.DataFrame, label: str, work: str, against: str, name: str) -> Result:
    def study() -> Study:
        return Study(frame, model=name, text="text", label=label, probe="linear", device="cpu")

    found, folds = {}, study().table.folds
    sides = {
        "ours": lambda: found.update(ours=study().accuracy()["accuracy"]),
        "theirs": lambda: found.update(theirs=_script(frame, label, folds, name)),
    }
    seconds = side_by_side(sides, 1)
    np.testing.assert_allclose(found["ours"], found["theirs"], atol=0.003, rtol=0)
    apart = np.abs(found["ours"] - found["theirs"]).max()
    note = f"With the label `{label}`, the accuracies differ by at most {apart:.4f}."
    spent = f"{seconds['ours'][0]:.0f} s"
    return Result(work, against, ratios(seconds["theirs"], seconds["ours"]), spent, note)


def measure(task: Task, arguments: Namespace) -> Iterator[Result]:
    yield _solver(task, arguments)
    examples, name = task.train[:ROWS], arguments.model
    frame = pd.DataFrame([(e.text, e.label) for e in examples], columns=["text", "order"])
    frame["comma"] = frame["text"].str.contains(",")
    with (
        tempfile.TemporaryDirectory(dir=cache_folder()) as store,
        patch.dict(os.environ, PROBEBOOK_CACHE=store),
    ):
        work = f"a DataFrame of {len(frame):,} rows to accuracy by layer, empty store"
        yield _study(frame, "order", work, "a transformers loop and that scikit-learn loop", name)
        yield _study(frame, "comma", "the same with another label", "that script, again", name)
