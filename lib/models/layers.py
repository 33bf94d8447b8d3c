"""Finding the modules whose outputs are a model's layers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from lib.models.running import blocks_of, borrowed, hidden_states, states_in

_last_norms: WeakKeyDictionary[nn.Module, nn.Module | None] = WeakKeyDictionary()


def ordinary_id(model: Any) -> int:
    """RoBERTa gives its padding no position."""
    return 5 + (getattr(model.config, "pad_token_id", None) == 5)


def find_last_norm(model: Any) -> tuple[nn.Module | None, bool]:
    """The module between the last block and the last states; and whether blocks give tuples."""
    blocks, outputs = blocks_of(model), dict[nn.Module, Any]()
    inside = {module for block in blocks for module in block.modules()} - {blocks[-1]}

    def note(module: nn.Module, _: Any, output: Any) -> None:
        outputs.pop(module, None)  # to go by its last call: T5's dropout also follows the embedding
        outputs[module] = output

    with ExitStack() as hooks:
        for module in (m for m in model.modules() if m not in inside):
            hooks.enter_context(module.register_forward_hook(note))
        ids = torch.full((1, 2), ordinary_id(model), device=model.device)
        last = hidden_states(model, {"input_ids": ids, "use_cache": False})[-1]
    in_tuples = not torch.is_tensor(outputs[blocks[-1]])
    outputs[blocks[-1]] = states_in(outputs[blocks[-1]])
    givers = [m for m, out in outputs.items() if torch.is_tensor(out) and out.equal(last)]
    if not givers:
        raise ValueError("none of its parts gives its last states")
    return None if givers[0] is blocks[-1] else givers[0], in_tuples


def layer_modules(model: Any) -> list[nn.Module]:
    """That which gives each layer from 1. A model is tried once, so never while it is edited."""
    if model not in _last_norms:
        with torch.no_grad(), _without_hooks(model), borrowed(model):
            _check_blocks(model)
            _last_norms[model] = find_last_norm(model)[0]
    *lower, last = blocks_of(model)
    return [*lower, _last_norms[model] or last]


def _check_blocks(model: Any) -> None:
    given: list[torch.Tensor] = []
    with ExitStack() as hooks:
        for block in blocks_of(model):
            hook = block.register_forward_hook(
                lambda _, a, out: given.extend([a[0], states_in(out)])
            )
            hooks.enter_context(hook)
        ids = torch.full((1, 3), ordinary_id(model), device=model.device)
        states = hidden_states(model, {"input_ids": ids, "use_cache": False})
    if not given or not all(map(torch.equal, [given[0], *given[1:-1:2]], states)):
        raise ValueError("its blocks do not pass on its layers as (batch, tokens, width)")


@contextmanager
def _without_hooks(model: nn.Module) -> Iterator[None]:
    """The user's hooks may expect their own input, or keep what they see."""
    tables = [t for m in model.modules() for t in (m._forward_hooks, m._forward_pre_hooks)]
    earlier = [table.copy() for table in tables]
    for table in tables:
        table.clear()
    try:
        yield
    finally:
        for table, hooks in zip(tables, earlier, strict=True):
            table.update(hooks)
