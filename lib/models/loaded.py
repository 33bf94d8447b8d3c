"""A model that the user has loaded. It is read as it stands, and never changed or moved."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lib.errors import InputError
from lib.models import families
from lib.models.running import RECORDS, borrowed, only_records
from lib.support.devices import usual_settings
from lib.support.digests import digest

# What every module has, and what changes without changing its output.
_BOOKKEEPING = {*vars(nn.Module()), RECORDS, "name_or_path", "_is_hf_initialized"}


@dataclass(frozen=True, eq=False)
class Loaded:
    model: Any
    tokenizer: Any

    @property
    def stack(self) -> Any:
        """The model's blocks, with any adapter's layers, and without a task head or a decoder."""
        model = self.model
        if hasattr(model, "get_base_model"):  # peft's wrapper
            if model.active_peft_config.is_prompt_learning:
                raise InputError("This adapter adds tokens of its own. Give one such as LoRA.")
            model = model.get_base_model()
        if not hasattr(model, "base_model"):
            raise InputError(
                f"The model is a {type(model).__name__}. Give a hub name, a folder, or a model "
                "that transformers has loaded."
            )
        if any(weight.is_meta for weight in model.parameters()):
            raise InputError(
                "Some of this model's weights are offloaded, and so are not in memory. Load it "
                "with no device_map, or with one that holds all of it, perhaps in bfloat16."
            )
        return model.get_encoder() if model.config.is_encoder_decoder else model.base_model

    @usual_settings()
    @torch.no_grad()
    def digest(self) -> str | None:
        """A hash of what the model computes; None if the user's own code takes part in that."""
        stack, hashed = self.stack, hashlib.sha256()
        backend = families.own_copy(self.tokenizer).backend_tokenizer
        backend.no_truncation()  # each call of a tokenizer leaves its options behind
        backend.no_padding()
        everywhere = nn.modules.module
        if everywhere._global_forward_hooks or everywhere._global_forward_pre_hooks:
            return None
        if any(map(_runs_users_code, stack.modules())):
            return None
        failure = f"Cannot run this {type(stack).__name__} on text"
        with families.explained(failure, "Choose another model."), borrowed(stack):
            # One output shows most changes to a function that the modules call.
            ids = torch.arange(min(16, families.token_limit(stack, self.tokenizer)))
            output = stack(input_ids=ids[None].to(stack.device) % len(self.tokenizer))[0]
        parts = [output, stack.state_dict(), list(stack.buffers())]
        for module in stack.modules():  # an adapter is switched and scaled by attributes
            attributes = {n: value for n, value in vars(module).items() if n not in _BOOKKEEPING}
            parts += [type(module).__name__, attributes]
        for content in _contents(parts):
            hashed.update(content)
        limit = self.tokenizer.model_max_length
        return digest(hashed.hexdigest(), stack.config.to_json_string(), backend.to_str(), limit)


def _runs_users_code(module: nn.Module) -> bool:
    """A hook or a patched method may read anything, so no digest could cover it."""
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    if not all(map(only_records, hooks)) or "forward" in vars(module):
        return True
    functions = [*vars(module).values(), *vars(type(module)).values(), module.forward]
    files = (
        function.__code__.co_filename for function in functions if hasattr(function, "__code__")
    )
    return any({"site-packages", "dist-packages"}.isdisjoint(Path(file).parts) for file in files)


def _contents(value: Any) -> Iterator[Any]:
    """The bytes of tensors and plain values, however nested. Other objects are left out."""
    match value:
        case torch.Tensor():
            tensor = value.dequantize() if value.is_quantized else value.detach()
            yield tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data
        case dict():
            yield from _contents(list(value.items()))
        case set():
            yield from _contents(sorted(map(str, value)))
        case list() | tuple():
            for item in value:
                yield from _contents(item)
        case str() | int() | float() | None:
            yield repr(value).encode()
