"""Running a model for the states of its layers, and leaving it as it was."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lib.support.products import FastProducts

Forward = Callable[..., Any]
# transformers records states with hooks that it adds on first use, and never removes.
RECORDS = "_output_capturing_hooks_installed"


def only_records(hook: Any) -> bool:
    return getattr(hook, "__module__", "") == "transformers.utils.output_capturing"


@contextmanager
def borrowed(model: nn.Module) -> Iterator[None]:
    """Meanwhile it runs fast, without dropout, and records its states after the user's hooks."""
    before = [
        (module, module.training, module._forward_hooks.copy(), vars(module).pop(RECORDS, False))
        for module in model.modules()
    ]
    for module, _, hooks, _ in before:
        module.training = False
        for number in (number for number, hook in hooks.items() if only_records(hook)):
            del module._forward_hooks[number]
    spelt_out = [module for module, *_ in before if type(module).__name__ == "NewGELUActivation"]
    spelt_out = [module for module in spelt_out if "forward" not in vars(module)]
    stream = np.random.get_state()  # BigBird seeds it
    try:
        with FastProducts(), replaced(dict.fromkeys(spelt_out, _gelu)):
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


def _gelu(_: Forward, states: Tensor) -> Tensor:
    """GPT-2's activation, in one pass over the states in place of eight."""
    return nn.functional.gelu(states, approximate="tanh")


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


def hidden_states(
    model: Any, inputs: dict[str, Any], *, up_to: int | None = None
) -> Sequence[Tensor]:
    """(sentences, tokens, width) of the embeddings and of each block; the last is normalised.

    Args:
        up_to: The blocks above this layer are not run, and their states mean nothing.
    """
    blocks, calls = blocks_of(model), list[tuple[Any, Any]]()
    offered: list[Tensor] = []  # to the first block, before any hook of the user's
    # A block that is skipped gives what the one below it gave, so the first always runs.
    skipped = blocks[max(up_to, 1) :] if up_to is not None else []
    with ExitStack() as hooks, replaced(dict.fromkeys(skipped, lambda *_, **__: calls[-1][1])):
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, *call: calls.append(call)))
        for block in blocks[:1]:
            note = block.register_forward_pre_hook(lambda _, a: offered.extend(a[:1]), prepend=True)
            hooks.enter_context(note)
        states = model(**inputs, output_hidden_states=True, return_dict=True).hidden_states
    if calls and states and states[0] is states_in(calls[0][1]):
        # State-space models leave out the embeddings, and list their last block twice.
        return [calls[0][0][0], *(states_in(output) for _, output in calls[:-1]), states[-1]]
    if offered and states and states[0] is offered[0]:  # some record it before the hooks act
        return [calls[0][0][0], *states[1:]]
    return states
