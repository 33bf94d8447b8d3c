import pytest
import torch

from benchmarks.edge_probes import one_epoch
from lib.edge_probing import EdgeProbes, Sentence, logits, starting_weights, train_edge_probes
from lib.fitting.training import OwnRates

LAYERS, WIDTH = 4, 12


def _sentences(count, slots=2, seed=0):
    """Label 0 is the sign of one coordinate at layer 2, in the first token of the first span."""
    random, made = torch.Generator().manual_seed(seed), []
    for number in range(count):
        states = torch.randn(5 + number % 4, LAYERS, WIDTH, generator=random).half()
        starts = torch.randint(4, (1 + number % 3, slots), generator=random)
        spans = torch.stack([starts, starts + 1 + torch.arange(slots)], dim=-1)
        positive = states[starts[:, 0], 2, 0] > 0
        made.append(Sentence(states, spans, torch.stack([positive, ~positive, positive], dim=1)))
    return made


@pytest.mark.parametrize("slots", [1, 2])
def test_side_by_side_each_probe_ends_as_a_plain_one_does_alone(slots):
    sentences = _sentences(100, slots)
    ours = logits(train_edge_probes(sentences, sentences, epochs=1, hidden=8).parameters, sentences)
    plain = torch.stack([one_epoch(sentences, top, 8)(sentences) for top in range(LAYERS)])
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=0)


def test_a_probe_reads_only_its_layers_and_its_spans():
    (sentence,) = _sentences(1)
    sentence = sentence._replace(spans=torch.tensor([[[1, 3], [4, 5]]]))
    weights = starting_weights(torch.Generator().manual_seed(0), sentence, 8)

    def moved(token, layer):
        states = sentence.states.clone()
        states[token, layer] += 1
        changed = logits(weights, [sentence._replace(states=states)]) != logits(weights, [sentence])
        return changed.flatten(1).any(dim=1).tolist()

    assert moved(2, 2) == moved(4, 2) == [False, False, True, True]
    assert moved(0, 0) == moved(3, 0) == [False] * LAYERS


def test_the_score_rises_at_the_layer_that_holds_the_label():
    options = {"epochs": 20, "hidden": 16, "learning_rate": 1e-2, "mix_learning_rate": 0.1}
    probes = train_edge_probes(_sentences(300), _sentences(60, seed=1), **options)
    f1 = probes.f1(_sentences(200, seed=2))
    assert f1[:2].max() < 0.7 and f1[2:].min() > 0.9 and probes.weights[-1].argmax() == 2


def test_f1_is_scikit_learns():
    from sklearn.metrics import f1_score

    sentences = _sentences(70)
    weights = starting_weights(torch.Generator().manual_seed(0), sentences[0], 8)
    gold = torch.cat([own.labels for own in sentences])
    expected = [f1_score(gold, own > 0, average="micro") for own in logits(weights, sentences)]
    assert EdgeProbes(weights).f1(sentences).tolist() == pytest.approx(expected)


def test_each_probe_of_a_stack_is_clipped_and_slowed_as_if_alone():
    gradients = torch.randn(5, 2, 3, generator=torch.Generator().manual_seed(0))
    gradients *= torch.tensor([1, 20, 0.1, 30, 1])[:, None, None]
    stack = torch.zeros(2, 3, requires_grad=True)
    alone = [torch.zeros(3, requires_grad=True) for _ in stack]
    together = torch.optim.Adam([stack], lr=0.1)
    apart = [
        torch.optim.Adam([own], lr=rate) for own, rate in zip(alone, (0.1, 0.025), strict=True)
    ]
    OwnRates(together, [stack], 5.0).rates[1] = 0.25
    for gradient in gradients:
        stack.grad = gradient.clone()
        together.step()
        for own, optimizer, row in zip(alone, apart, gradient, strict=True):
            own.grad = row.clone()
            torch.nn.utils.clip_grad_norm_(own, 5.0)
            optimizer.step()
    torch.testing.assert_close(stack, torch.stack(alone))


def test_a_resumed_run_ends_as_an_undisturbed_one(monkeypatch):
    class Journal:
        def __init__(self):
            self.states = []

        def load(self):
            return self.states[1] if self.states else None

        def save(self, state):
            self.states.append(state)

    monkeypatch.setattr("lib.edge_probing.SAVE_EVERY", 0)
    sentences, journal = _sentences(40), Journal()
    whole, resumed = (
        train_edge_probes(sentences, sentences, epochs=9, hidden=8, journal=journal) for _ in "12"
    )
    assert len(journal.states) == 8 + 6
    torch.testing.assert_close(whole.parameters, resumed.parameters, atol=0, rtol=0)
