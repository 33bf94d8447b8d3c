import numpy as np
import pandas as pd
import pytest
import torch

from lib import scalar_mix
from probebook.levels import shortfall
from tests.planted import LAYER, LAYERS, planted_sentences


def _pooled(count, seed):
    states, targets, _ = planted_sentences(count, seed)
    return torch.stack([sentence.mean(dim=0) for sentence in states]), targets


def test_the_mix_and_the_differential_scores_find_the_planted_layer():
    data = (*_pooled(1000, 0), *_pooled(300, 1))
    mixes = scalar_mix.train_scalar_mixes(*data, epochs=40, mix_learning_rate=1e-2)
    scores = mixes.accuracy(*_pooled(600, 2))
    assert mixes.weights[-1].argmax() == LAYER
    assert scores.diff().argmax() + 1 == LAYER
    assert scores[:LAYER].max() < 0.58  # no probe sees above its own layer
    assert scores[LAYER:].min() > 0.85
    torch.testing.assert_close(mixes.weights.sum(dim=1), torch.ones(LAYERS))
    assert not mixes.weights.triu(diagonal=1).any()


def test_what_all_sentences_share_changes_nothing():
    (train, targets), (held_out, held_targets) = _pooled(300, 0), _pooled(100, 1)
    shared = 5 * torch.randn(train.shape[1:], generator=torch.Generator().manual_seed(0))
    sizes = torch.arange(1.0, LAYERS + 1)[:, None]
    plain, moved = (
        scalar_mix.train_scalar_mixes(f(train), targets, f(held_out), held_targets, epochs=4)
        for f in (lambda x: x, lambda x: sizes * x + shared)
    )
    torch.testing.assert_close(plain.parameters, moved.parameters, atol=1e-3, rtol=1e-3)


def test_a_mix_is_flagged_only_if_a_shallower_one_clearly_beats_it():
    noise = np.random.default_rng(0).normal(0, 0.01, (1001, 3)) * (np.arange(1001) > 0)[:, None]
    falling, level, rising = ([0.7, 0.8, top] for top in (0.6, 0.79, 0.9))
    assert shortfall(pd.DataFrame(noise + falling)) == pytest.approx(0.2)
    assert shortfall(pd.DataFrame(noise + level)) == shortfall(pd.DataFrame(noise + rising)) == 0
