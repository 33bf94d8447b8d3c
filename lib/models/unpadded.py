"""BERT's forward pass on a CPU, with the sentences end to end instead of padded side by side.

Only attention needs to know where a sentence ends. All else sees one matrix with a fixed number
of rows, for which MKL can rearrange each weight once instead of at every product.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lib.models.families import model_inputs
from lib.models.tokens import Tokens

_WASTE_ALLOWED = 0.08  # of the rows; filling up more costs more than the rearranged weights save


def suits(model: Any) -> bool:
    config = model.config
    return (
        config.model_type in ("bert", "roberta", "xlm-roberta")
        and config.hidden_act == "gelu"
        and not config.is_decoder
        and model.device.type == "cpu"
    )


class UnpaddedBert:
    def __init__(self, model: Any, rows: int) -> None:
        self._model, self._rows = model, rows
        self._packed: dict[nn.Module, Tensor] = {}

    def batches(self, tokens: Sequence[Tokens]) -> Iterator[list[Tokens]]:
        """Distinct sentences, longest first, as many at a time as the rows hold."""
        batch: list[Tokens] = []
        used = 0
        for sentence in sorted(dict.fromkeys(tokens), key=len, reverse=True):
            if batch and used + len(sentence) > self._rows:
                yield batch
                batch, used = [], 0
            batch.append(sentence)
            used += len(sentence)
        yield batch

    def __call__(self, batch: Sequence[Tokens]) -> list[Tensor]:
        """For each layer from 0, (all the tokens, width)."""
        inputs = [model_inputs(self._model, list(same)) for _, same in groupby(batch, len)]
        groups = [group["input_ids"] for group in inputs]
        state = torch.cat([self._model.embeddings(**group).flatten(0, 1) for group in inputs])
        used = len(state)
        if 0 < self._rows - used <= _WASTE_ALLOWED * self._rows:
            state = functional.pad(state, (0, 0, 0, self._rows - used))
        states = [state]
        for block in self._model.encoder.layer:
            merge, output = block.attention.output, block.output
            context = self._attend(block.attention.self, state, groups)
            state = merge.LayerNorm(self._linear(merge.dense, context).add_(state))
            inner = torch.ops.aten.gelu_(self._linear(block.intermediate.dense, state))
            state = output.LayerNorm(self._linear(output.dense, inner).add_(state))
            states.append(state)
        return [state[:used] for state in states]

    def _attend(self, attention: Any, state: Tensor, groups: Sequence[Tensor]) -> Tensor:
        """Each group is the (sentences, tokens) ids of sentences of one length."""
        projected = [
            self._linear(m, state) for m in (attention.query, attention.key, attention.value)
        ]
        start = 0
        for ids in groups:
            shape = (*ids.shape, self._model.config.num_attention_heads, -1)
            query, key, value = (
                p[start : start + ids.numel()].view(shape).transpose(1, 2) for p in projected
            )
            query.copy_(functional.scaled_dot_product_attention(query, key, value))
            start += ids.numel()
        return projected[0]

    def _linear(self, module: nn.Linear, inputs: Tensor) -> Tensor:
        if len(inputs) != self._rows or not hasattr(torch.ops.mkl, "_mkl_linear"):
            return module(inputs)
        if module not in self._packed:
            self._packed[module] = torch.ops.mkl._mkl_reorder_linear_weight(
                module.weight, self._rows
            )
        packed = self._packed[module]
        return torch.ops.mkl._mkl_linear(inputs, packed, module.weight, module.bias, self._rows)
