"""The methods behind `Study.saliency`."""

import numpy as np
import pandas as pd
import pytest

from lib import Study, attribution
from lib.errors import InputError
from lib.store.entries import Store
from tests.planted import cued, with_splits
from tests.tiny import LAYERS

pytestmark = pytest.mark.filterwarnings("ignore:.*The probes have learnt")
PROBES = ["mlp", "linear", "senteval"]
RUN = ["row", "layer", "seed"]
TABLE = with_splits(cued())
NUMBERS = TABLE.assign(label=TABLE["sentence"].str.len())


@pytest.fixture
def study(tiny_bert):
    def make(probe, table=TABLE, **options):
        return Study(table, **{"model": tiny_bert, "seeds": 2, "epochs": 8} | options, probe=probe)

    return make


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("on", [None, TABLE[:1]], ids=["test rows", "one row"])
def test_the_public_function_as_a_method_gives_the_default(study, tiny_models, probe, family, on):
    study = study(probe, model=tiny_models[family])
    default = study.saliency(on)
    assert default["saliency"].abs().max() > 0
    pd.testing.assert_frame_equal(study.saliency(on, method=attribution.saliency), default)


@pytest.mark.parametrize("probe", PROBES)
def test_a_rows_saliency_is_the_same_alone_as_among_others(study, probe):
    row = TABLE.query("split == 'test'")[:1]
    among_others = study(probe).saliency().query("row == @row.index[0]").reset_index(drop=True)
    pd.testing.assert_frame_equal(study(probe).saliency(on=row), among_others, atol=1e-5)


def test_a_users_function_is_called_every_time_and_never_stored(study, empty_store):
    factor = 1

    def scaled(*arguments, **options):
        return [factor * scores for scores in attribution.saliency(*arguments, **options)]

    once = study("senteval").saliency(method=scaled)["saliency"]
    factor = 2
    assert study("senteval").saliency(method=scaled)["saliency"].equals(2 * once) and once.any()
    assert not Store().keys("saliency")


def test_a_users_function_may_give_arrays(study):
    def position(probes, pooled, states, targets, *, first_pooled):
        return [np.indices(tokens.shape[:2])[0] for tokens in states]

    scores = study("senteval").saliency(method=position, by_seed=False)
    assert scores["saliency"].tolist() == scores["position"].tolist()


@pytest.mark.parametrize(
    "scores",
    [
        lambda states: [tokens[1:, :, 0] for tokens in states],
        lambda states: [tokens[:, 0, 0] for tokens in states],
        lambda states: [tokens[:, :, 0] for tokens in states[1:]],
    ],
    ids=["a token short", "no layers", "a sentence short"],
)
def test_a_function_that_gives_other_shapes_is_refused(study, scores):
    with pytest.raises(InputError, match=r"\(tokens, layers\)"):
        study("mlp").saliency(method=lambda probes, pooled, states, *_, **__: scores(states))


def test_the_default_goes_through_the_public_function(study, tmp_path, monkeypatch):
    usual, public = study("senteval").saliency()["saliency"], attribution.saliency

    def doubled(*arguments, **options):
        return [2 * scores for scores in public(*arguments, **options)]

    monkeypatch.setattr(attribution, "saliency", doubled)
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path))
    np.testing.assert_allclose(study("senteval").saliency()["saliency"], 2 * usual, atol=1e-4)


def test_integrated_gradients_add_up_to_the_change_from_the_mean_training_vector(study):
    study = study("senteval", epochs=40)
    scores = study.saliency(method="integrated")
    predictions = study.predictions().set_index(RUN).sort_index()
    is_later = predictions["label"] == "yes"
    totals = scores.groupby(RUN)["saliency"].sum()
    assert totals.abs().max() > 0.05
    # What is left of the probability of "yes" is that at the baseline, which all rows share.
    at_baseline = predictions["score"] - totals.where(is_later, -totals)
    assert at_baseline.groupby(["layer", "seed"]).std().max() < 1e-3
    assert scores["incompleteness"].abs().max() < 1e-3
    assert not scores.query("role == 'opening'")["saliency"].any()


def test_incompleteness_shows_what_the_scores_miss(study, empty_store, monkeypatch):
    integrated = attribution.integrated_gradients

    def halved(*arguments, **options):
        return [scores / 2 for scores in integrated(*arguments, **options)]

    monkeypatch.setattr(attribution, "integrated_gradients", halved)
    by_run = study("senteval", epochs=40).saliency(method="integrated").groupby(RUN)
    totals = by_run["saliency"].sum()
    assert totals.abs().max() > 0.02
    np.testing.assert_allclose(by_run["incompleteness"].first(), -totals, atol=1e-3)


def test_integrated_gradients_of_a_linear_estimate_are_its_gradient_times_input(study):
    study = study("linear", NUMBERS, regression=True)
    integrated = study.saliency(method="integrated")
    np.testing.assert_allclose(integrated["saliency"], study.saliency()["saliency"], atol=1e-4)
    assert integrated["incompleteness"].abs().max() < 0.01


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("method", ["gradient", "integrated"])
def test_explaining_the_prediction_turns_the_scores_of_the_rows_that_are_wrong(
    study, probe, method
):
    study = study(probe)
    scores = study.saliency(method=method).merge(study.accuracy(by_row=True))
    assert set(scores["correct"]) == {True, False}
    expected = scores["saliency"].where(scores["correct"], -scores["saliency"])
    explained = study.saliency(method=method, explain="prediction")
    np.testing.assert_allclose(explained["saliency"], expected, atol=1e-4)


def test_an_estimate_is_explained_from_its_side_of_the_mean(study):
    study = study("linear", NUMBERS, regression=True)
    scores = study.saliency().merge(study.predictions())
    mean = NUMBERS["label"].mean()
    same_side = (scores["predicted"] < mean) == (scores["label"] < mean)
    assert set(same_side) == {True, False}
    expected = scores["saliency"].where(same_side, -scores["saliency"])
    np.testing.assert_allclose(study.saliency(explain="prediction")["saliency"], expected)


def test_a_prediction_is_explained_without_labels(study):
    other = cued(20, seed=1)
    labelled, bare = (
        study("mlp").saliency(on, explain="prediction") for on in (other, other[["sentence"]])
    )
    pd.testing.assert_frame_equal(labelled, bare)
    assert len(bare.groupby(RUN)) == 20 * (LAYERS + 1) * 2


@pytest.mark.parametrize("options", [{"method": "lime"}, {"explain": "truth"}])
def test_an_unknown_choice_is_refused(study, options):
    with pytest.raises(InputError, match="Choose from"):
        study("mlp").saliency(**options)
