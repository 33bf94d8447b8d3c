"""A model that the user has loaded. It is read as it stands, and never changed or moved."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from lib.errors import InputError
from lib.models import families
from lib.support.digests import digest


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
        return model.get_encoder() if model.config.is_encoder_decoder else model.base_model

    @torch.no_grad()
    def digest(self) -> str:
        """A hash of the weights, the tokenizer, and one output, which shows the adapter in use."""
        stack, hashed = self.stack, hashlib.sha256()
        failure = f"Cannot run this {type(stack).__name__} on text"
        with families.explained(failure, "Choose another model."), evaluating(stack):
            ids = torch.arange(min(64, families.token_limit(stack, self.tokenizer)))
            output = stack(input_ids=ids[None].to(stack.device) % len(self.tokenizer))[0]
        for tensor in _tensors([output, *stack.state_dict().values()]):
            hashed.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        backend = families.own_copy(self.tokenizer).backend_tokenizer
        backend.no_truncation()  # each call of a tokenizer leaves its options behind
        backend.no_padding()
        limit = self.tokenizer.model_max_length
        return digest(hashed.hexdigest(), stack.config.to_json_string(), backend.to_str(), limit)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Turn dropout off for a while."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _tensors(values: Any) -> Iterator[torch.Tensor]:
    """A quantised layer keeps its weights in tuples."""
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value.dequantize() if value.is_quantized else value
        elif isinstance(value, tuple):
            yield from _tensors(value)
