"""The fast product gives what the usual one does, and leaves a model alone."""

import pytest
import torch
from transformers import AutoModel

from lib.models.running import borrowed
from lib.support import products
from lib.support.products import product


@pytest.fixture(autouse=True)
def always_worth_it(monkeypatch):
    monkeypatch.setattr(products, "_WORTH_IT", 0)


LAYOUTS = {
    "by rows": lambda matrix: matrix,
    "by columns": lambda matrix: matrix.mT.contiguous().mT,
    "with gaps": lambda matrix: matrix.repeat_interleave(2, dim=-1)[..., ::2],
}


@pytest.mark.parametrize("first", LAYOUTS)
@pytest.mark.parametrize("second", LAYOUTS)
def test_values_and_gradients_equal_the_usual_ones(first, second):
    torch.manual_seed(0)
    leaves = [torch.randn(size, requires_grad=True) for size in [(2, 7, 5), (5, 3), (3,)]]
    left, right, bias = LAYOUTS[first](leaves[0]), LAYOUTS[second](leaves[1]), leaves[2]
    ours, usual = product(left, right, bias), left @ right + bias
    torch.testing.assert_close(ours, usual)
    with torch.no_grad():
        torch.testing.assert_close(product(left, right, bias), usual)
    gradients = (
        torch.autograd.grad(y.sin().sum(), leaves, retain_graph=True) for y in (ours, usual)
    )
    torch.testing.assert_close(*gradients)


def test_a_stack_of_products():
    left, right = torch.randn(3, 7, 5), torch.randn(3, 5, 2)
    torch.testing.assert_close(products.products(left, right), left @ right)


@torch.no_grad()
def test_every_family_gives_its_own_states_and_is_left_as_it_was(any_model, monkeypatch):
    model = AutoModel.from_pretrained(any_model)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    ids, calls = torch.arange(6, 30).view(2, 12), []
    usual, attributes = model(ids)[0], [set(vars(module)) for module in model.modules()]
    monkeypatch.setattr(products, "_suits", lambda *_: calls.append(1) or products._HAS_ONEDNN)
    with borrowed(model):
        torch.testing.assert_close(model(ids)[0], usual, atol=1e-4, rtol=1e-4)
    assert calls and [set(vars(module)) for module in model.modules()] == attributes
    assert model(ids)[0].equal(usual)
