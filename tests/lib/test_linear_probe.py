"""A probe to take away: the means, AUROC, its file, and its scores for tokens."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from scipy.special import expit, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestCentroid

from lib import Study
from lib.analyses import predicting, remarks
from lib.errors import Doubt, InputError
from lib.probing import LinearProbe
from lib.stats.scores import auroc
from probebook.paths import EXAMPLE_TABLE
from tests.tiny import WIDTH

VOICE = pd.read_csv(EXAMPLE_TABLE)[["sentence", "label", "scene"]]
TABLE, OTHER = VOICE[:140], VOICE[140:]
LABELS = {
    "words": lambda rows: rows["label"],
    "numbers out of their order as text": lambda rows: np.where(rows["label"] == "active", 10, 2),
    "flags": lambda rows: rows["label"] == "active",
    "three classes": lambda rows: rows["sentence"].str.len() % 3 * 5,
}
pytestmark = pytest.mark.filterwarnings("ignore::lib.errors.Doubt")


def _tables(labels):
    return (rows.assign(label=LABELS[labels](rows)) for rows in (TABLE, OTHER))


@pytest.fixture(params=["linear", "means"])
def study(request, tiny_bert):
    return Study(TABLE, model=tiny_bert, group="scene", probe=request.param)


def test_auroc_equals_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    scores, labels = random.integers(5, size=(70, 4)), random.random(70) < 0.3
    expected = [roc_auc_score(labels, column) for column in scores.T]
    np.testing.assert_allclose(auroc(scores, labels), expected)
    assert np.isnan(auroc(scores, np.ones(70, bool))).all()


@pytest.mark.parametrize("probe", ["mlp", "linear", "means"])
@pytest.mark.parametrize("labels", list(LABELS)[:2])
def test_a_studys_auroc_is_scikit_learns_within_each_fold_and_seed(tiny_bert, probe, labels):
    table, other = _tables(labels)
    study = Study(table, model=tiny_bert, group="scene", probe=probe, seeds=2, epochs=4)
    folds = study.best(by_row=True).set_index("row")["split"]
    for on in (None, other):
        rows = study.predictions(on).assign(fold=lambda rows: rows["row"].map(folds).fillna(""))
        runs = rows.groupby(["layer", "fold", "seed"])[["label", "score"]]
        expected = runs.apply(lambda run: roc_auc_score(run["label"].tolist(), run["score"]))
        np.testing.assert_allclose(study.accuracy(on)["auroc"], expected.groupby("layer").mean())
    assert study.accuracy(other)["in_domain_auroc"].equals(study.accuracy()["auroc"])


def test_the_means_probe_is_the_discriminant_along_the_difference_of_the_means(tiny_bert):
    study = Study(TABLE, model=tiny_bert, group="scene", probe="means")
    vectors, later = study.vectors(2).astype(float), (TABLE["label"] == "passive").to_numpy()
    difference = vectors[later].mean(axis=0) - vectors[~later].mean(axis=0)
    np.testing.assert_allclose(study.direction(2), difference, atol=1e-9)
    along = vectors @ difference[:, None]
    expected = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(along, later)
    unbiased = (len(vectors) - 2) / len(vectors)  # as the pooled variance is
    logits = unbiased * expected.decision_function(along)
    np.testing.assert_allclose(study.probe(2)(vectors), logits, atol=1e-3)


def test_with_more_classes_it_takes_the_nearest_mean(tiny_bert):
    table, other = _tables("three classes")
    study = Study(table, model=tiny_bert, probe="means")
    nearest = NearestCentroid().fit(study.vectors(1).astype(float), table["label"])
    predicted = study.predictions(other).query("layer == 1")["predicted"]
    assert predicted.tolist() == nearest.predict(study.vectors(1, other).astype(float)).tolist()


@pytest.mark.parametrize("probe", ["linear", "means"])
@pytest.mark.parametrize("labels", LABELS)
def test_a_loaded_probe_gives_the_studys_predictions(tiny_bert, tmp_path, probe, labels):
    table, other = _tables(labels)
    study = Study(table, model=tiny_bert, probe=probe)
    study.probe(-1).save(tmp_path / "probe.safetensors")
    loaded = LinearProbe.load(tmp_path / "probe.safetensors")
    assert (loaded.layer, list(loaded.classes)) == (3, sorted(set(table["label"])))
    logits = loaded(study.vectors(3, on=other[["sentence"]])).numpy()
    scores = expit(logits) if logits.ndim == 1 else softmax(logits, axis=1).max(axis=1)
    expected = study.predictions(on=other).query("layer == 3")["score"]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_a_probe_of_a_number_estimates_it_in_its_own_unit(tiny_bert):
    table = TABLE.assign(label=1.7e9 + 0.5 + TABLE["sentence"].str.len())
    study = Study(table, model=tiny_bert, probe="linear")
    expected = study.predictions(OTHER[["sentence"]]).query("layer == 1")["score"]
    np.testing.assert_allclose(study.probe(1)(study.vectors(1, OTHER)), expected, rtol=0, atol=0.01)
    with pytest.raises(InputError, match="one class for each row"):
        study.replace(probe="means")


def test_vectors_of_another_table_keep_its_order_and_its_gaps(study):
    other = pd.DataFrame({"sentence": [TABLE["sentence"][7], None, TABLE["sentence"][3], ""]})
    vectors = study.vectors(1, on=other)
    assert vectors.shape == (4, WIDTH) and np.isnan(vectors[[1, 3]]).all()
    np.testing.assert_array_equal(vectors[[0, 2]], study.vectors(1)[[7, 3]])


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_the_pooled_tokens_scores_average_to_the_sentences_logit(study, tiny_models, family):
    study = study.replace(model=tiny_models[family])
    for on in (None, OTHER[["sentence"]]):
        pooled = study.token_scores(2, on).query("role != 'opening'")
        expected = study.probe(2)(study.vectors(2, on))
        np.testing.assert_allclose(pooled.groupby("row")["score"].mean(), expected, atol=0.05)


def test_three_classes_give_each_token_three_scores(tiny_bert):
    table, other = _tables("three classes")
    study = Study(table, model=tiny_bert, probe="means", pooling="last", layers=[2])
    scores = study.token_scores(2, other).pivot(index=["row", "position"], columns="class")["score"]
    expected = study.probe(2)(study.vectors(2, other))
    np.testing.assert_allclose(scores.groupby("row").last(), expected, atol=0.05)


@pytest.fixture(params=["linear", "means"])
def planted(request, tiny_bert):
    """A study whose label is plain to see, and another table of the same kind."""
    cues = VOICE["label"].map({"active": " she" * 9, "passive": " he" * 9})
    rows = VOICE.assign(sentence=VOICE["sentence"] + cues)
    return Study(rows[:140], model=tiny_bert, group="scene", probe=request.param), rows[140:]


def test_a_probe_that_ranks_backwards_says_so(planted):
    study, other = planted
    swapped = other.replace({"label": {"active": "passive", "passive": "active"}})
    with pytest.warns(Doubt, match="Ranked backwards"):
        scores = study.accuracy(swapped)
    assert scores["remark"][0] == remarks.BACKWARDS
    np.testing.assert_allclose(scores["auroc"], 1 - study.accuracy(other)["auroc"])
    assert "ranked backwards" in [text.get_text() for text in study.plot(swapped).legends[0].texts]


def test_a_probe_that_ranks_well_from_one_side_says_so(planted, monkeypatch):
    study, other = planted
    usual, shift = predicting._from_outputs, torch.tensor([0, 1000.0])  # every score rounds to 1
    expected = study.accuracy(other)["auroc"]
    monkeypatch.setattr(predicting, "_from_outputs", lambda table, out: usual(table, out + shift))
    scores = study.accuracy(other[::-1])
    assert scores["remark"][0] == remarks.RANKED
    np.testing.assert_allclose(scores["auroc"], expected)


def test_a_file_that_is_no_probe_is_refused(study, tmp_path):
    (tmp_path / "text").write_text("a probe")
    save_file({"weights": torch.ones(3)}, tmp_path / "other")
    save_file({}, tmp_path / "newer", {"probebook": '{"format": 99}'})
    for name in ("text", "other", "absent", "newer"):
        with pytest.raises(InputError, match="Upgrade" if name == "newer" else "that `save` wrote"):
            LinearProbe.load(tmp_path / name)
    with pytest.raises(InputError, match=rf"Give \(\.\.\., {WIDTH}\)"):
        study.probe(1)(np.ones((2, 5)))
    with pytest.raises(InputError, match='probe="linear" or "means"'):
        study.replace(probe="mlp").probe(1)
