import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from lib.errors import InputError
from lib.fitting import lbfgs
from lib.fitting.linear import PENALTIES, penalty_path, train_linear


def _data(rows, width, classes):
    """Correlated coordinates of very different sizes, one of them constant."""
    random = np.random.default_rng(rows)
    hidden = random.normal(size=(rows, 4))
    vectors = hidden @ random.normal(size=(4, width)) + 0.1 * random.normal(size=(rows, width))
    vectors = 5 + vectors * np.geomspace(0.1, 100, width) * (np.arange(width) > 0)
    return vectors, (hidden[:, :classes] + 0.5 * np.arange(classes)).argmax(axis=1)


def _logits(vectors, targets, **options):
    inputs = torch.from_numpy(vectors)[:, None]
    path = penalty_path(inputs, torch.from_numpy(targets), PENALTIES, **options)
    return [probe(inputs)[:, 0] for probe in path]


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
        np.testing.assert_allclose(logits.softmax(dim=1), expected, atol=1e-3)


@pytest.mark.parametrize("present", [[2], [0, 3], [0, 1, 3]])
def test_a_class_that_training_lacks_is_never_predicted(present):
    vectors, numbers = _data(100, 6, len(present))
    chances = _logits(vectors, np.array(present)[numbers], classes=4)[-1].softmax(dim=1)
    expected = _reference(vectors, numbers, PENALTIES[-1]) if present[1:] else 1
    np.testing.assert_allclose(chances[:, present], expected, atol=1e-3)


def test_several_labels_are_fitted_each_on_its_own():
    vectors, numbers = _data(200, 6, 3)
    labels = np.stack([numbers == 0, numbers >= 0, numbers != 1, numbers < 0], axis=1)
    chances = _logits(vectors, labels, classes=4)[-1].sigmoid()
    for label in (0, 2):
        expected = _reference(vectors, labels[:, label], PENALTIES[-1])[:, 1]
        np.testing.assert_allclose(chances[:, label], expected, atol=1e-3)
    assert (chances[:, [1, 3]].numpy() == [1, 0]).all()


def test_labels_that_never_vary_need_no_fit():
    labels = np.tile([True, False], (50, 1))
    chances = _logits(_data(50, 6, 2)[0], labels, classes=2)[-1].sigmoid()
    assert (chances.numpy() == labels).all()


@pytest.mark.parametrize(("limit", "value"), [("_MOST_STEPS", 1), ("_MOST_HALVINGS", 0)])
def test_a_fit_that_stops_short_says_so(monkeypatch, limit, value):
    monkeypatch.setattr(lbfgs, limit, value)
    with pytest.warns(UserWarning, match="short of its optimum"):
        _logits(*_data(100, 6, 2), classes=2)


def test_a_regression_refuses_nan():
    vectors, targets = torch.full((8, 1, 3), torch.nan), torch.arange(8.0)
    with pytest.raises(InputError, match="NaN"):
        train_linear(vectors, targets, vectors, targets, classes=None)
