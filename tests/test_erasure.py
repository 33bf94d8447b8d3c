import torch

from lib import ablation
from lib.experiments import Experiments
from lib.experiments.sources import find_source
from lib.gridloc import GridLoc
from lib.jobs.runner import Runner
from lib.models.checkpoints import find_checkpoint
from lib.store import Store
from lib.support.devices import choose_device
from probebook.settings import Settings
from tests.tiny import LAYERS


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
    settings = Settings.from_parameters({"profile": "smoke", "epochs": 40})
    jobs = Experiments(settings, find_checkpoint(tiny_bert))
    task = find_source("builtin").task("Tense", settings.sizes)
    erased, right, located = Runner(Store(), choose_device("cpu")).run(
        [jobs.erasures(task, [0, 2]), jobs.right(task), jobs.gridloc_layers(task)]
    )
    for _, whole in erased.query("left_out == 0").groupby("ranking"):
        assert whole["GridLoc"].tolist() == located.index.get_level_values("right").tolist()
        assert (whole.drop(columns="GridLoc") == right[..., 1:].reshape(-1, LAYERS)).all(axis=None)
