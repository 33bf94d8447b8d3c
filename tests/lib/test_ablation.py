import pandas as pd
import pytest
import torch

from lib import Study, ablation
from lib.errors import InputError
from lib.gridloc import GridLoc
from probebook.corpora.finding import find_source
from probebook.settings import PROFILES
from tests.planted import cued, with_splits


def test_each_layer_loses_its_own_top_tokens_and_keeps_one():
    scores = torch.tensor([[[9.0, 9], [1, 3], [2, 2], [3, 1]]])
    kept = ablation.without_top(scores, [0, 1, 7], first_pooled=1)[0].mT.int()
    assert kept.tolist() == [
        [[1, 1, 1, 1], [1, 1, 1, 1]],
        [[1, 1, 1, 0], [1, 0, 1, 1]],
        [[1, 1, 0, 0], [1, 0, 0, 1]],
    ]


def test_leaving_out_a_token_is_masking_it_in_gridloc():
    torch.manual_seed(0)
    probe, states = GridLoc(6, 3), 3 * torch.randn(5, 4, 6)
    mask = torch.tensor([[True, False, True, True, False]])
    whole, weights, _ = probe(states.transpose(0, 1)[None], torch.ones_like(mask))
    masked, _, _ = probe(states.transpose(0, 1)[None], mask)
    pooled = ablation.pool(states, weights.mT * mask[..., None])
    as_one_token, _, _ = probe(pooled[:, :, None], torch.ones(1, 1))
    torch.testing.assert_close(as_one_token, masked)
    assert not torch.allclose(as_one_token, whole, atol=1e-3)


@pytest.fixture(scope="module")
def study(tiny_bert):
    task = find_source("builtin").task("Tense", PROFILES["smoke"].sizes)
    return Study(task, model=tiny_bert, probe="senteval", seeds=2, epochs=40, gridloc_epochs=2)


def test_with_no_token_left_out_the_probes_are_those_of_the_other_chapters(study):
    places = ["row", "layer", "seed"]
    ablations = study.ablations(study.saliency(), by=["saliency"], counts=[0, 2])
    whole = ablations.query("left_out == 0").set_index(places)
    for column, frame in [
        ("correct", study.accuracy(by_row=True)),
        ("gridloc_correct", study.gridloc(by_row=True)),
    ]:
        assert whole[column].tolist() == frame.set_index(places)["correct"][whole.index].tolist()


@pytest.mark.parametrize("split", ["split", "none"])
def test_a_probe_fails_without_the_cue_and_only_without_it(tiny_bert, split):
    table = with_splits(cued(200))
    study = Study(table, model=tiny_bert, split=split, probe="linear", gridloc_epochs=1)
    scores = study.saliency()
    scores["cue"] = (scores["token"] == "otter").astype(float)
    scores["others"] = -scores["cue"]
    scores = scores.sample(frac=1, random_state=0)  # the order of the frame plays no part
    ablations = study.ablations(scores, by=["cue", "others"], counts=[0, 1])
    assert set(ablations["row"]) == set(study.test.index)
    cued_rows = ablations[ablations["row"].map(table["label"]) == "yes"].query("layer == 1")
    accuracy = cued_rows.groupby(["ranking", "left_out"])["correct"].mean()
    assert list(cued_rows["ranking"].unique()) == ["cue", "others", "random"]
    assert accuracy["cue", 1] < 0.6 and min(accuracy["cue", 0], accuracy["others", 1]) > 0.85


def test_other_scores_under_the_same_name_give_other_results(study):
    scores = study.saliency()
    highest, lowest = (
        study.ablations(frame, by=["saliency"], counts=[2]).query("ranking == 'saliency'")
        for frame in (scores, scores.assign(saliency=-scores["saliency"]))
    )
    assert highest["correct"].mean() < lowest["correct"].mean()


@pytest.mark.parametrize(
    ("spoil", "cure"),
    [
        (lambda scores: scores.query("layer < 2"), "at every layer and seed"),
        (lambda scores: scores.query("seed == 0"), "at every layer and seed"),
        (lambda scores: scores.drop(columns="seed"), "lack the column seed"),
        (lambda scores: scores.drop(columns="saliency"), "lack the column saliency"),
        (lambda scores: pd.concat([scores, scores]), "one score"),
    ],
)
def test_scores_that_do_not_fit_the_test_rows_are_refused(study, spoil, cure):
    with pytest.raises(InputError, match=cure):
        study.ablations(spoil(study.saliency()), by=["saliency"], counts=[1])
