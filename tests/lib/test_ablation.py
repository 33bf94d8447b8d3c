import torch

from lib import Study, ablation
from probebook.corpora.finding import find_source
from lib.gridloc import GridLoc
from probebook.settings import PROFILES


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
    found = ablation.gridloc_logits(
        probe.state_dict(), ablation.pool(states, weights.mT * mask[..., None])
    )
    torch.testing.assert_close(found, masked)
    assert not torch.allclose(found, whole, atol=1e-3)


def test_with_no_token_left_out_the_probes_are_those_of_the_other_chapters(tiny_bert):
    task = find_source("builtin").task("Tense", PROFILES["smoke"].sizes)
    study = Study(task, model=tiny_bert, probe="senteval", seeds=2, epochs=40, gridloc_epochs=2)
    places = ["row", "layer", "seed"]
    whole = study.ablations([0, 2]).query("left_out == 0").set_index(places)
    for column, frame in [
        ("correct", study.correct()),
        ("gridloc_correct", study.gridloc_layers()),
    ]:
        assert whole[column].tolist() == frame.set_index(places)["correct"][whole.index].tolist()
