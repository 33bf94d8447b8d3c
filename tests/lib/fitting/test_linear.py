import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lib.errors import InputError
from lib.fitting import lbfgs
from lib.fitting.linear import PENALTIES, train_linear


def _data(rows, width, classes):
    """Correlated coordinates of very different sizes, one of them constant."""
    random = np.random.default_rng(rows)
    hidden = random.normal(size=(rows, 4))
    vectors = hidden @ random.normal(size=(4, width)) + 0.1 * random.normal(size=(rows, width))
    vectors = 5 + vectors * np.geomspace(0.1, 100, width) * (np.arange(width) > 0)
    return vectors, (hidden[:, :classes] + 0.5 * np.arange(classes)).argmax(axis=1)


def _logits(vectors, targets, **options):
    """Those of the exact fit to all the rows, for each penalty."""
    inputs, gold = torch.from_numpy(vectors)[:, None], torch.from_numpy(targets)[None]
    every = torch.ones(1, len(vectors), dtype=torch.bool)
    fits = [train_linear(inputs, gold, every, every, penalties=[p], **options) for p in PENALTIES]
    return [probe(inputs)[:, 0] for (probe,) in fits]


def _reference(vectors, targets, penalty, **options):
    scaled = StandardScaler().fit_transform(vectors)
    fit = LogisticRegression(C=1 / penalty, solver="newton-cg", tol=1e-10, **options)
    return fit.fit(scaled, targets).predict_proba(scaled)


@pytest.mark.parametrize(("rows", "width"), [(300, 12), (30, 80)])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("balanced", [False, True])
def test_every_penalty_reaches_scikit_learns_optimum(rows, width, classes, balanced):
    vectors, targets = _data(rows, width, classes)
    found = _logits(vectors, targets, classes=classes, balanced=balanced)
    for logits, penalty in zip(found, PENALTIES, strict=True):
        weighing = "balanced" if balanced else None
        expected = _reference(vectors, targets, penalty, class_weight=weighing)
        np.testing.assert_allclose(logits.softmax(dim=1), expected, atol=3e-3)


@pytest.mark.parametrize("present", [[2], [0, 3], [0, 1, 3]])
def test_a_class_that_training_lacks_is_never_predicted(present):
    vectors, numbers = _data(100, 6, len(present))
    chances = _logits(vectors, np.array(present)[numbers], classes=4)[-1].softmax(dim=1)
    # A softmax shares the difference of two logits between them, which halves its penalty.
    penalty = PENALTIES[-1] / (2 if len(present) == 2 else 1)
    expected = _reference(vectors, numbers, penalty) if present[1:] else 1
    np.testing.assert_allclose(chances[:, present], expected, atol=3e-3)


def test_several_labels_are_fitted_each_on_its_own():
    vectors, numbers = _data(200, 6, 3)
    labels = np.stack([numbers == 0, numbers >= 0, numbers != 1, numbers < 0], axis=1)
    chances = _logits(vectors, labels, classes=4)[-1].sigmoid()
    for label in (0, 2):
        expected = _reference(vectors, labels[:, label], PENALTIES[-1])[:, 1]
        np.testing.assert_allclose(chances[:, label], expected, atol=3e-3)
    assert (chances[:, [1, 3]].numpy() == [1, 0]).all()


def test_labels_that_never_vary_need_no_fit():
    labels = np.tile([True, False], (50, 1))
    chances = _logits(_data(50, 6, 2)[0], labels, classes=2)[-1].sigmoid()
    assert (chances.numpy() == labels).all()


def test_a_fit_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(lbfgs, "_MOST_STEPS", 1)
    with pytest.warns(UserWarning, match="short of its best fit"):
        _logits(*_data(100, 6, 2), classes=2)


def test_a_regression_refuses_nan():
    with pytest.raises(InputError, match="NaN"):
        _logits(np.full((8, 3), np.nan), np.arange(8.0), classes=None)


def test_ridge_regression_equals_scikit_learns():
    vectors, _ = _data(120, 10, 2)
    targets = (vectors[:, 3] + np.random.default_rng(0).normal(size=120)).astype(np.float32)
    scaled = StandardScaler().fit_transform(vectors)
    for estimates, penalty in zip(_logits(vectors, targets, classes=None), PENALTIES, strict=True):
        expected = Ridge(penalty).fit(scaled, targets).predict(scaled)
        np.testing.assert_allclose(estimates[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_folds_that_are_solved_together_learn_nothing_from_each_others_rows(classes):
    vectors, targets = _data(240, 10, classes)
    vectors[:80] *= 3  # which would show if a fold were standardised on rows that it lacks
    inputs, part = torch.from_numpy(vectors)[:, None], torch.arange(240) // 80
    train = torch.stack([part != number for number in range(3)])
    gold = torch.from_numpy(targets).expand(3, -1)
    fits = train_linear(inputs, gold, train, ~train, classes=classes, penalties=[10.0])
    for fit, rows in zip(fits, train.numpy(), strict=True):
        expected = _reference(vectors[rows], targets[rows], 10.0)
        np.testing.assert_allclose(fit(inputs[rows])[:, 0].softmax(dim=1), expected, atol=3e-3)


def _weak_signal(seed):
    """A small shift along a quiet direction, beside loud ones that mean nothing."""
    random, labels = np.random.default_rng(seed), np.arange(2400) % 2
    loud = random.normal(size=(2400, 10)) @ random.normal(size=(10, 60))
    shift = np.outer(labels - 0.5, random.normal(size=60)) * 0.13
    return loud + random.normal(size=(2400, 60)) + shift, labels


@pytest.mark.filterwarnings("ignore")
def test_a_weak_signal_is_read_as_well_as_by_scikit_learns_cross_validation():
    rows, ours, theirs = torch.arange(2400)[None], [], []
    for vectors, labels in map(_weak_signal, range(5)):
        inputs, masks = (
            torch.from_numpy(vectors)[:, None],
            (rows < 320, (rows >= 320) & (rows < 400)),
        )
        (fit,) = train_linear(inputs, torch.from_numpy(labels)[None], *masks, classes=2, refit=True)
        ours.append((fit(inputs[400:])[:, 0].argmax(dim=1).numpy() == labels[400:]).mean())
        search = LogisticRegressionCV(Cs=[1 / penalty for penalty in PENALTIES], scoring="accuracy")
        search = make_pipeline(StandardScaler(), search).fit(vectors[:400], labels[:400])
        theirs.append(search.score(vectors[400:], labels[400:]))
    assert min(ours) > 0.57 and np.mean(ours) > np.mean(theirs) - 0.015


@pytest.mark.filterwarnings("error")
def test_constant_vectors_are_solved_and_get_no_weights():
    """As the opening token's are at layer 0."""
    vectors = torch.randn(1, 1, 384, generator=torch.Generator().manual_seed(0)).half()
    vectors = vectors.expand(116, -1, -1)
    rows, folds = torch.arange(116), torch.arange(5)[:, None]
    validation = rows % 5 == folds
    train = ~validation & (rows % 7 != folds)
    targets = (rows % 3).expand(5, -1)
    for fit in train_linear(vectors, targets, train, validation, classes=3, balanced=True):
        assert fit(vectors).std(dim=0).max() == 0 and fit(vectors).abs().max() < 2
