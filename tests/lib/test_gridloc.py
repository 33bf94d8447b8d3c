import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from lib import gridloc
from lib.errors import InputError
from lib.fitting.gridloc_stack import forward_all
from lib.fitting.training import row_losses
from lib.gridloc import GridLoc, train_gridloc
from tests.planted import LAYER, LAYERS, WIDTH, planted_sentences


def _padded(states, filler=0.0):
    padded = pad_sequence(states, batch_first=True, padding_value=filler).transpose(1, 2)
    return padded, torch.arange(padded.shape[2]) < torch.tensor([len(s) for s in states])[:, None]


def _plain(seed):
    torch.manual_seed(seed)
    return GridLoc(WIDTH, 2)


def test_the_fast_probe_equals_the_plain_one_in_outputs_and_gradients():
    states = [torch.randn(length, LAYERS, WIDTH).double() for length in (4, 9, 1, 9, 6)]
    targets = torch.tensor([0, 1, 1, 0, 1])
    probes = [_plain(seed).double() for seed in range(3)]
    stacked, _ = torch.func.stack_module_state(probes)
    fast = forward_all(stacked, states)
    row_losses(fast[0].mT, targets).mean(dim=-1).sum().backward()
    for seed, probe in enumerate(probes):
        plain = probe(*_padded(states))
        nn.functional.cross_entropy(plain[0], targets).backward()
        for ours, theirs in zip(fast, plain, strict=True):
            torch.testing.assert_close(ours[seed], theirs, atol=1e-12, rtol=1e-9)
        for name, parameter in probe.named_parameters():
            assert parameter.grad.abs().max() > 1e-7
            torch.testing.assert_close(
                stacked[name].grad[seed], parameter.grad, atol=1e-12, rtol=1e-9
            )


def test_seeds_trained_together_equal_the_plain_recipe():
    states, targets, _ = planted_sentences(150, 0)
    held, held_targets, _ = planted_sentences(60, 1)
    tracked = planted_sentences(40, 2)[0]
    options = {"epochs": 5, "learning_rate": 1e-2, "similar_lengths": False, "batch_seed": 4}
    runs = train_gridloc(
        states, targets, held, held_targets, tracked_states=tracked, seeds=[7, 2], **options
    )
    for row, seed in enumerate(runs.seeds):
        probe, order = _plain(seed), torch.Generator().manual_seed(4)
        optimizer = torch.optim.Adam(probe.parameters(), lr=1e-2)
        accuracies, logits = [], []
        for epoch in range(5):
            for rows in gridloc._batches(torch.ones(150), 64, False, order):
                optimizer.zero_grad()
                output = probe(*_padded([states[index] for index in rows]))[0]
                nn.functional.cross_entropy(output, targets[rows]).backward()
                optimizer.step()
            with torch.no_grad():
                logits.append(probe(*_padded(held))[0])
                weights = probe(*_padded(tracked))[2]
            accuracies.append((logits[-1].argmax(1) == held_targets).float().mean().item())
            torch.testing.assert_close(
                runs.mean_layer_weights[row, epoch], weights.mean(0), atol=1e-4, rtol=0
            )
            counts = weights.argmax(1).bincount(minlength=LAYERS)
            assert torch.equal(runs.top_layer_counts[row, epoch], counts)
        assert runs.validation_accuracy[row].tolist() == accuracies
        best = accuracies.index(max(accuracies))
        assert runs.best_epoch[row] == best
        torch.testing.assert_close(runs.locate(held).logits[row], logits[best], atol=1e-3, rtol=0)
    assert runs.updates.tolist() == [3, 6, 9, 12, 15]


def test_weights_sum_to_one_and_padding_gets_none_and_changes_nothing():
    states, _, _ = planted_sentences(6, 0)
    probe = _plain(0)
    padded, mask = _padded(states, filler=99.0)
    stacked, _ = torch.func.stack_module_state([probe])
    assert not mask.all()
    for logits, tokens, layers in [
        probe(padded, mask),
        [o[0] for o in forward_all(stacked, states)],
    ]:
        torch.testing.assert_close(tokens.sum(dim=-1), torch.ones(6, LAYERS))
        torch.testing.assert_close(layers.sum(dim=-1), torch.ones(6))
        assert not tokens.masked_select(~mask[:, None]).any()
        torch.testing.assert_close(logits, torch.cat([probe(*_padded([s]))[0] for s in states]))


def test_the_same_seed_gives_the_same_result_in_any_company():
    data = (*planted_sentences(100, 0)[:2], *planted_sentences(30, 1)[:2])
    state = torch.get_rng_state()
    first, again, alone, reordered = (
        train_gridloc(*data, epochs=2, learning_rate=1e-2, **options).mean_layer_weights
        for options in [
            {"seeds": [0, 1]},
            {"seeds": [0, 1]},
            {"seeds": [1]},
            {"seeds": [1], "batch_seed": 1},
        ]
    )
    assert torch.equal(first, again)
    torch.testing.assert_close(first[1], alone[0])
    assert (first[0] - first[1]).abs().max() > 1e-3
    assert (alone - reordered).abs().max() > 1e-4
    assert torch.equal(state, torch.get_rng_state())


def test_gridloc_finds_the_planted_token_and_layer():
    # With two classes, a probe could ignore one's token and still name it by elimination.
    train, validation = planted_sentences(800, 0, classes=8), planted_sentences(200, 1, classes=8)
    states, targets, places = planted_sentences(200, 2, classes=8)
    runs = train_gridloc(*train[:2], *validation[:2], seeds=range(3), epochs=20, learning_rate=1e-2)
    found = runs.locate(states)
    assert (found.logits.argmax(dim=-1) == targets).float().mean() > 0.9
    assert found.layer_weights.mean(dim=1).argmax(dim=1).tolist() == [LAYER] * 3
    top_tokens = torch.stack([weights[..., LAYER].argmax(dim=1) for weights in found.token_weights])
    assert (top_tokens == places[:, None]).float().mean() > 0.9


def test_batches_of_similar_length_cover_each_sentence_once():
    lengths = torch.arange(300) % 30
    batches = list(gridloc._batches(lengths, 32, True, torch.Generator().manual_seed(0)))
    assert sorted(torch.cat(batches).tolist()) == list(range(300))
    assert max(lengths[rows].max() - lengths[rows].min() for rows in batches) <= 5


def test_states_of_another_shape_are_refused():
    states, targets, _ = planted_sentences(10, 0)
    runs = train_gridloc(states, targets, states, targets, epochs=1)
    with pytest.raises(InputError, match="Sentence 2"):
        runs.locate([states[0], states[1][:, 1:]])


def test_each_seeds_plain_probe_equals_the_fast_forward_pass():
    states, targets, _ = planted_sentences(60, 0, classes=3)
    options = {"seeds": [7, 2], "epochs": 2, "hidden": 9, "learning_rate": 1e-2}
    runs = train_gridloc(states, targets, states, targets, **options)
    fast, stream = runs.locate(states), torch.get_rng_state()
    for run in range(2):
        logits, token_weights, layer_weights = runs.probe(run)(*_padded(states))
        torch.testing.assert_close(logits, fast.logits[run])
        torch.testing.assert_close(layer_weights, fast.layer_weights[run])
        for plain, by_seed in zip(token_weights, fast.token_weights, strict=True):
            torch.testing.assert_close(plain.T[: by_seed.shape[1]], by_seed[run])
    assert torch.equal(torch.get_rng_state(), stream)
