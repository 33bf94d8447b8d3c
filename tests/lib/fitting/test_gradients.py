import pytest
import torch

from lib import scalar_mix
from lib.fitting.gradients import backpropagate
from lib.fitting.training import apply_mlps, mlp_weights, moments, row_losses, train_stack

ROWS = 20


@pytest.mark.parametrize(
    ("outputs", "targets"),
    [
        (3, torch.arange(ROWS) % 3),
        (1, torch.linspace(-1, 2, ROWS)),
        (4, torch.arange(4 * ROWS).view(ROWS, 4) % 3 == 0),
    ],
    ids=["classes", "numbers", "several labels"],
)
def test_the_written_gradient_is_autograds(outputs, targets):
    random = torch.Generator().manual_seed(0)
    vectors = torch.randn(ROWS, 3, 5, generator=random)
    emphasis = torch.rand(ROWS, generator=random)
    probes = [mlp_weights(random, 5, 7, outputs) for _ in range(6)]
    weights = [torch.stack(own) for own in zip(*probes, strict=True)]
    traced = [weight.clone().requires_grad_() for weight in weights]
    (row_losses(apply_mlps(vectors, traced), targets) * emphasis).mean(dim=1).sum().backward()
    backpropagate(vectors.transpose(0, 1), weights, targets, emphasis)
    torch.testing.assert_close([own.grad for own in weights], [own.grad for own in traced])


def test_the_gradient_of_the_mixes_is_autograds(monkeypatch):
    random = torch.Generator().manual_seed(0)
    vectors, targets = torch.randn(ROWS, 4, 5, generator=random), torch.arange(ROWS) % 3
    left = torch.tensor([1, 3])

    def compare(parameters, _, gradients, *__, **___):
        for own in parameters:
            own.data = torch.randn(own[left].shape, generator=random)
        traced = [own.clone().requires_grad_() for own in parameters]
        mixes = scalar_mix.ScalarMixes(traced, *moments(vectors))
        row_losses(scalar_mix._logits(vectors, mixes, left), targets).mean(dim=1).sum().backward()
        gradients(torch.arange(ROWS), left)
        return [(own.grad, other.grad) for own, other in zip(parameters, traced, strict=True)], None

    monkeypatch.setattr(scalar_mix, "train_stack", compare)
    pairs = scalar_mix.train_scalar_mixes(vectors, targets, vectors, targets).parameters
    torch.testing.assert_close(*zip(*pairs, strict=True))


def test_a_perfect_score_stops_only_the_probes_that_can_no_longer_be_chosen():
    # Two groups of two, by check. In the second, the earlier probe may still tie, and then does.
    scores = iter([[1.0, 0.5, 0.5, 1.0], [0.75, 1.0], [1.0, 1.0]])
    weight, sizes = torch.zeros(4), []

    def gradients(*_):
        sizes.append(len(weight))
        weight.grad = torch.ones_like(weight)

    _, best = train_stack(
        [weight],
        torch.optim.Adam([weight]),
        gradients,
        lambda _: torch.tensor(next(scores)),
        groups=2,
        sentences=1,
        epochs=100,
        batch_size=1,
        seed=0,
    )
    assert sizes == [4] * 4 + [2] * 8
    assert best.tolist() == [1.0, 0.5, 1.0, 1.0]
