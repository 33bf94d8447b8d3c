"""The public methods take NumPy arrays and Series as they take tensors."""

import numpy as np
import pandas as pd
import pytest
import torch

from lib.attribution import attention_norms, saliency
from lib.gridloc import train_gridloc
from lib.probing import train_probes
from tests.planted import planted_sentences

STATES, TARGETS, _ = planted_sentences(40, 0)
POOLED = torch.stack([sentence.mean(dim=0) for sentence in STATES])


def _series(values):
    return pd.Series([np.asarray(value)[()] for value in values], index=range(80, 0, -2))


def _everything(pooled, states, targets, seed):
    probes = train_probes(pooled, targets, pooled, targets, epochs=2, seed=seed)
    runs = train_gridloc(states, targets, states, targets, epochs=1, seeds=[seed])
    scores = saliency(probes, pooled, states, targets)
    return probes(pooled), probes.accuracy(pooled, targets), scores, runs.locate(states).logits


@pytest.mark.parametrize(
    "inputs",
    [
        (POOLED.numpy(), [s.numpy() for s in STATES], TARGETS.numpy().astype(np.int32)),
        (POOLED.double().numpy(), [s.double().numpy() for s in STATES], TARGETS.numpy() > 0),
        (_series(POOLED), _series(STATES), _series(TARGETS)),
    ],
)
def test_probes_saliency_and_gridloc(inputs):
    expected = _everything(POOLED, STATES, TARGETS, 1)
    torch.testing.assert_close(
        _everything(*inputs, np.int64(1)), expected, check_dtype=False, atol=1e-6, rtol=1e-5
    )


def test_attention_norms():
    parts = torch.rand(1, 2, 3, 3), torch.randn(1, 3, 2, 4), torch.randn(2, 4, 8)
    assert torch.equal(attention_norms(*(part.numpy() for part in parts)), attention_norms(*parts))


def test_labels_that_are_text_get_a_cure():
    with pytest.raises(ValueError, match="factorize"):
        train_probes(*(POOLED, pd.Series(["a", "b"] * 20)) * 2)
