"""Running a model for the states of its layers, and leaving it as it was."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Forward = Callable[..., Any]
# transformers records states with hooks that it adds on first use, and never removes.
RECORDS = "_output_capturing_hooks_installed"


def only_records(hook: Any) -> bool:
    return getattr(hook, "__module__", "") == "transformers.utils.output_capturing"


@contextmanager
def borrowed(model: nn.Module) -> Iterator[None]:
    """Meanwhile there is no dropout, and states are recorded after the user's hooks have run."""
    before = [
        (module, module.training, module._forward_hooks.copy(), vars(module).pop(RECORDS, False))
        for module in model.modules()
    ]
    for module, _, hooks, _ in before:
        module.training = False
        for number in (number for number, hook in hooks.items() if only_records(hook)):
            del module._forward_hooks[number]
    stream = np.random.get_state()  # BigBird seeds it
    try:
        yield
    finally:
        np.random.set_state(stream)
        for module, training, hooks, records in before:
            module.training = training
            module._forward_hooks.clear()
            module._forward_hooks.update(hooks)
            vars(module).pop(RECORDS, None)
            if records:
                setattr(module, RECORDS, True)


@contextmanager
def replaced(forwards: dict[nn.Module, Forward]) -> Iterator[None]:
    """Each function gets its module's usual `forward` as a first argument."""
    originals = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        module.forward = partial(forward, module.forward)
    try:
        yield
    finally:
        for module, earlier in originals.items():
            del module.forward
            vars(module).update({"forward": earlier} if earlier else {})


def blocks_of(model: Any) -> Sequence[nn.Module]:
    """The first list that has a module for each layer. A model that shares its blocks has none."""
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    lists = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    return next((list(modules) for modules in lists if len(modules) == depth), [])


def states_in(output: Any) -> Tensor:
    """Some blocks give a tuple, which starts with their states."""
    return output if torch.is_tensor(output) else output[0]


def hidden_states(model: Any, **inputs: Any) -> Sequence[Tensor]:
    """(sentences, tokens, width) of the embeddings and of each block; the last is normalised."""
    calls: list[tuple[Any, Any]] = []
    with ExitStack() as hooks:
        for block in blocks_of(model):
            hooks.enter_context(block.register_forward_hook(lambda _, *call: calls.append(call)))
        states = model(**inputs, output_hidden_states=True, return_dict=True).hidden_states
    if calls and states and states[0] is states_in(calls[0][1]):
        # State-space models leave out the embeddings, and list their last block twice.
        return [calls[0][0][0], *(states_in(output) for _, output in calls[:-1]), states[-1]]
    return states
