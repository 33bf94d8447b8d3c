import copy

import pytest
import torch
from torch import nn

from lib.errors import InputError
from lib.fitting.training import mlp_weights
from lib.probing import train_probes

DECAYS = (1e-5, 1e-2, 0.3)


def _data(sentences, seed, *, regression=False):
    generator = torch.Generator().manual_seed(seed)
    targets = torch.randint(3, (sentences,), generator=generator)
    vectors = torch.randn(sentences, 3, 8, generator=generator)
    vectors[:, 1, 0] += targets
    vectors[:, 2, 0] += 6 * targets
    return vectors, targets + 20.0 if regression else targets


def _train_alone(vectors, targets, held_vectors, held_targets, decay, epochs, seed):
    """SentEval's recipe for one probe, with nothing but torch's own layers and optimiser."""
    probe = nn.Sequential(nn.Linear(8, 50), nn.Sigmoid(), nn.Linear(50, 3))
    start = mlp_weights(torch.Generator().manual_seed(seed), 8, 50, 3)
    probe.load_state_dict(dict(zip(probe.state_dict(), start, strict=True)))
    optimizer = torch.optim.Adam(probe.parameters(), lr=1e-2, weight_decay=decay)
    order = torch.Generator().manual_seed(seed)
    best, best_accuracy, misses = None, -1, 0
    for epoch in range(1, epochs + 1):
        for rows in torch.randperm(len(vectors), generator=order).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(probe(vectors[rows]), targets[rows]).backward()
            optimizer.step()
        if epoch % 4 == 0:
            accuracy = (probe(held_vectors).argmax(1) == held_targets).float().mean().item()
            if accuracy > best_accuracy:
                best, best_accuracy = copy.deepcopy(probe), accuracy
            elif (misses := misses + 1) == 6:
                break
    return best, best_accuracy


@pytest.mark.parametrize("decays", [DECAYS, DECAYS[::-1], (0.05,)])
def test_probes_trained_together_equal_probes_trained_alone(decays):
    (x, y), (held_x, held_y) = _data(129, 0), _data(90, 1)  # 129 leaves a last batch of one
    options = {"seed": 3, "epochs": 80, "learning_rate": 1e-2}
    together = train_probes(x, y, held_x, held_y, weight_decays=decays, **options)
    for layer in range(3):
        alone = [_train_alone(x[:, layer], y, held_x[:, layer], held_y, d, 80, 3) for d in decays]
        winner = max(range(len(decays)), key=lambda index: alone[index][1])
        assert together.weight_decay[layer] == pytest.approx(decays[winner])
        expected = alone[winner][0](held_x[:, layer])
        torch.testing.assert_close(together(held_x)[:, layer], expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("regression", [False, True])
def test_only_the_layer_that_holds_the_label_is_read(regression):
    train, validation, test = (_data(400, seed, regression=regression) for seed in range(3))
    probes = train_probes(*train, *validation, epochs=120)
    accuracy = probes.accuracy(*test)
    assert accuracy[0] < 0.45
    assert accuracy[2] > 0.95
    torch.testing.assert_close(probes.accuracy(*validation), probes.validation_accuracy)


def test_the_seed_decides_the_result_and_nothing_else_does():
    data = (*_data(100, 0), *_data(40, 1))
    first = train_probes(*data, epochs=2, seed=1).hidden_weight
    torch.manual_seed(99)
    with torch.no_grad():
        assert torch.equal(first, train_probes(*data, epochs=2, seed=1).hidden_weight)
    assert not torch.equal(first, train_probes(*data, epochs=2, seed=2).hidden_weight)


def test_bad_input_is_refused():
    x, y = _data(20, 0)
    for arguments in [(x[:, 0], y), (x, y[:5]), (x * torch.nan, y), (x, y * 0)]:
        with pytest.raises(InputError):
            train_probes(*arguments, *arguments)


def test_standardised_probes_ignore_each_coordinates_offset_and_scale():
    generator = torch.Generator().manual_seed(0)
    vectors = torch.randn(200, 2, 6, generator=generator)
    targets = (vectors[:, 1, 0] > 0).long()
    moved = 50 + vectors * torch.logspace(0, 3, 6)
    plain, wild = (
        train_probes(v, targets, v, targets, standardise=True, select_by="loss", epochs=60)(v)
        for v in (vectors, moved)
    )
    torch.testing.assert_close(plain, wild, atol=1e-3, rtol=0)
    assert (plain[:, 1].argmax(dim=-1) == targets).float().mean() > 0.8


@pytest.mark.parametrize(("balanced", "share"), [(False, 0.1), (True, 0.5)])
def test_with_nothing_to_read_a_probe_learns_the_weighted_shares(balanced, share):
    vectors, targets = torch.zeros(200, 1, 2), (torch.arange(200) < 20).long()
    options = {"balanced": balanced, "select_by": "loss", "classes": 3, "learning_rate": 0.01}
    probes = train_probes(vectors, targets, vectors, targets, **options)
    assert probes(vectors)[0, 0].softmax(0).tolist() == pytest.approx(
        [1 - share, share, 0], abs=0.03
    )
