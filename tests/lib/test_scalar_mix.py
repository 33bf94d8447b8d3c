import torch

from lib import scalar_mix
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
