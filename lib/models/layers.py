"""Finding the module whose output is a model's last layer."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from lib.models.running import blocks_of, hidden_states, states_in


def ordinary_id(model: Any) -> int:
    """RoBERTa gives its padding no position."""
    return 5 + (getattr(model.config, "pad_token_id", None) == 5)


def find_last_norm(model: Any) -> tuple[nn.Module | None, bool]:
    """The module between the last block and the last states; and whether blocks give tuples."""
    blocks, outputs = blocks_of(model), dict[nn.Module, Any]()
    inside = {module for block in blocks for module in block.modules()} - {blocks[-1]}
    with ExitStack() as hooks:
        for module in (m for m in model.modules() if m not in inside):
            hook = module.register_forward_hook(lambda m, _, out: outputs.update({m: out}))
            hooks.callback(hook.remove)
        ids = torch.full((1, 2), ordinary_id(model), device=model.device)
        last = hidden_states(model, {"input_ids": ids, "use_cache": False})[-1]
    in_tuples = not torch.is_tensor(outputs[blocks[-1]])
    outputs[blocks[-1]] = states_in(outputs[blocks[-1]])
    givers = [m for m, out in outputs.items() if torch.is_tensor(out) and out.equal(last)]
    if not givers:
        raise ValueError("none of its parts gives its last states")
    return None if givers[0] is blocks[-1] else givers[0], in_tuples
