"""A GPU must give the CPU's results."""

import pytest
import torch

from lib.extraction import Encoder
from lib.gridloc import train_gridloc
from lib.probing import train_probes
from lib.scalar_mix import train_scalar_mixes
from tests.planted import planted_sentences
from tests.tiny import WITHOUT_ATTENTION_NORMS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def _same_on_both(compute):
    torch.testing.assert_close(compute("cuda"), compute("cpu"), atol=5e-3, rtol=5e-3)


def test_extraction(any_model):
    sentences = ["The badgers burrowed under the hedge .", "Run", "She hums ."]
    _same_on_both(lambda device: Encoder(any_model, device=device).encode(sentences).states())
    if any_model.name not in WITHOUT_ATTENTION_NORMS:
        _same_on_both(lambda device: Encoder(any_model, device=device).attention_norms(sentences))


def test_training():
    states, targets, _ = planted_sentences(200, 0)
    pooled = torch.stack([sentence.mean(dim=0) for sentence in states]).half()
    classes, numbers = (pooled, targets) * 2, (pooled, targets.float()) * 2
    for data in (classes, numbers):
        _same_on_both(lambda d, data=data: train_probes(*data, epochs=4, device=d)(pooled))
    _same_on_both(
        lambda d: train_scalar_mixes(*classes, epochs=4, mix_learning_rate=0.02, device=d).weights
    )

    def locate(device):
        options = {"seeds": [0, 1], "epochs": 3, "learning_rate": 1e-2, "device": device}
        runs = train_gridloc(states, targets, states, targets, **options)
        return vars(runs.locate(states, device=device))

    _same_on_both(locate)
