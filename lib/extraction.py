"""Token and sentence vectors from every layer of a frozen transformer.

Layer 0 is the embedding output and layer l the output of block l.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from sys import intern
from typing import Any

import torch
from torch import Tensor

from lib.attribution import attention_norms
from lib.errors import InputError, Unavailable, unknown
from lib.fitting.streaming import stack_lazily
from lib.models import families, unpadded
from lib.models.checkpoints import find_checkpoint
from lib.models.facts import POOLINGS, PRECISIONS
from lib.models.loaded import evaluating
from lib.models.tokens import Tokens, tokenize
from lib.support.devices import Halving, choose_device

__all__ = ["Encoder", "Encoding", "Tokens"]

_STORED = ("ids", "names", "texts", "words", "cut")  # of `Tokens`
_PADDING_ALLOWED = 48  # tokens a batch; padding more costs more than starting another batch


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """The vectors of some sentences, in input order, rounded to half precision."""

    tokens: Sequence[Tokens]
    # Each (poolings, layers + 1, width); only the mean, where the states hold the other two.
    _summaries: Sequence[Tensor]
    _states: Sequence[Tensor | None]

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} sentences>"

    def pooled(self, pooling: str = "mean", *, compact: bool = False) -> Tensor:
        """One vector per sentence and layer: (sentences, layers + 1, width), in float32.

        Args:
            pooling: `mean` of all tokens but an opening one such as [CLS]; `cls`, that opening
                token; or the `last` token, the only one that sees a decoder's whole input.
            compact: Keep the stored precision, which takes half the memory.
        """
        vectors = torch.stack(self._pooled_rows(pooling))
        return vectors if compact else vectors.float()

    def _pooled_rows(self, pooling: str) -> list[Tensor]:
        if pooling not in POOLINGS:
            raise unknown("pooling", pooling, POOLINGS)
        if pooling == "cls" and not self.tokens[0].first_pooled:
            raise InputError("This model has no opening token like [CLS]. Pool with 'last'.")
        index, place = POOLINGS.index(pooling), 0 if pooling == "cls" else -1
        return [
            summary[index] if states is None or pooling == "mean" else states[place]
            for summary, states in zip(self._summaries, self._states, strict=True)
        ]

    def states(self) -> list[Tensor]:
        """Each sentence's token vectors, (tokens, layers + 1, width), unpadded and uncopied.

        They are float16, or float32 where the model's values would overflow that.
        """
        kept = [states for states in self._states if states is not None]
        if len(kept) < len(self):
            raise InputError("Token vectors were not kept. Encode with keep_tokens=True.")
        return kept


class Encoder:
    """A pretrained model, frozen and without dropout.

    Args:
        name: A hub name, `name@revision`, a folder, or a loaded model, which stays where it is.
        tokenizer: The same for the tokenizer, if it is not with the model.
        device: A torch device; by default the best one present. Results are on the CPU.
        batch_tokens: The most tokens in one forward pass; halved if the device runs out of memory.
        random_seed: Draw untrained weights from this seed, for a baseline.
        precision: `bfloat16` or `float16` does `encode`'s matrix products in that type.
    """

    def __init__(
        self,
        name: Any,
        *,
        tokenizer: Any = None,
        device: str | torch.device | None = None,
        batch_tokens: int = 1536,
        random_seed: int | None = None,
        precision: str = "float32",
    ) -> None:
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        self._precision = precision
        self._batch_tokens, self._in_parts = batch_tokens, Halving()
        checkpoint = find_checkpoint(name, tokenizer)
        self._files, loaded = checkpoint.files, checkpoint.loaded
        if loaded:
            self._tokenizer, source = families.own_copy(loaded.tokenizer), loaded.stack.config
        else:
            self._tokenizer = families.load_tokenizer(checkpoint.tokenizer_folder)
            source = checkpoint.folder
        self._unpadded = None
        if loaded and random_seed is None:
            self._model = loaded.stack
        else:
            model = families.load_model(source, random_seed=random_seed)
            self._model = model.to(choose_device(device))
            if precision == "float32" and unpadded.suits(self._model):
                self._unpadded = unpadded.UnpaddedBert(self._model, batch_tokens)
        self._limit = families.token_limit(self._model, self._tokenizer)
        rows = self._model.get_input_embeddings().num_embeddings
        if self._tokenizer.vocab_size > rows:
            raise InputError(
                f"The tokenizer has {self._tokenizer.vocab_size} tokens, but {checkpoint.label} "
                f"knows {rows}. Name the model's own tokenizer with --tokenizer."
            )

    @property
    def layers(self) -> int:
        """The number of blocks."""
        return self._model.config.num_hidden_layers

    def _size(self) -> dict[str, int]:
        """The width, and the number of weights in all and in the blocks."""
        weights = sum(weight.numel() for weight in self._model.parameters())
        tables = (m for m in self._model.modules() if isinstance(m, torch.nn.Embedding))
        looked_up = sum(table.weight.numel() for table in tables)
        pooler = sum(w.numel() for name, w in self._model.named_parameters() if "pooler" in name)
        return {
            "width": self._model.config.hidden_size,
            "weights": weights,
            "multiplied": weights - looked_up - pooler,
        }

    def _why_no_attention_norms(self) -> str | None:
        try:
            families.attention_blocks(self._model)
        except Unavailable as reason:
            return str(reason)
        return None

    def tokenize(self, sentences: Sequence[str]) -> list[Tokens]:
        """Split sentences into tokens, cutting each at the model's limit."""
        if isinstance(sentences, str) or len(sentences) == 0:
            raise InputError("Give a list of one or more sentences.")
        return tokenize(self._tokenizer, sentences, limit=self._limit)

    @torch.no_grad()
    def encode(self, sentences: Sequence[str], *, keep_tokens: bool = True) -> Encoding:
        """Run the model once on each distinct sentence.

        Args:
            keep_tokens: False keeps the pooled vectors alone, which are far smaller.
        """
        tokens = self.tokenize(sentences)
        summaries: dict[Tokens, Tensor] = {}
        states: dict[Tokens, Tensor] = {}
        for sentence, own in self._states(tokens):
            mean = own[sentence.first_pooled :].mean(dim=0, dtype=torch.float32)
            ends = [] if keep_tokens else [own[0], own[-1]]
            summaries[sentence] = torch.stack([mean.to(own.dtype), *ends])
            if keep_tokens:
                states[sentence] = own
        return Encoding(tokens, [summaries[t] for t in tokens], [states.get(t) for t in tokens])

    @torch.no_grad()
    def attention_norms(self, sentences: Sequence[str]) -> list[Tensor]:
        """Each sentence's `attribution.attention_norms`: (layers, tokens, tokens).

        Entry [l - 1, i, j] is the size of what token i takes from token j in block l.
        """
        tokens = self.tokenize(sentences)
        maps: dict[Tokens, Tensor] = {}
        for sentence, padded in self._each(tokens, self._norms):
            maps[sentence] = padded[:, : len(sentence), : len(sentence)]
        return [maps[sentence] for sentence in tokens]

    def _each(
        self, tokens: Sequence[Tokens], work: Callable[[list[Tokens]], Tensor]
    ) -> Iterator[tuple[Tokens, Tensor]]:
        """Each distinct sentence with its padded row of what `work` makes of a batch."""
        for batch in self._batches(tokens):
            parts = self._in_parts(work, batch, cost=len(batch[0]))
            yield from zip(batch, chain(*parts), strict=True)

    def _states(self, tokens: Sequence[Tokens]) -> Iterator[tuple[Tokens, Tensor]]:
        """Each distinct sentence with its (tokens, layers + 1, width)."""
        if self._unpadded:
            for batch in self._unpadded.batches(tokens):
                rows = self._rounded(self._unpadded(batch)).split([len(t) for t in batch])
                yield from zip(batch, rows, strict=True)
        else:
            yield from ((t, own[: len(t)]) for t, own in self._each(tokens, self._padded_states))

    def _padded_states(self, batch: list[Tokens]) -> Tensor:
        dtype, lowered = getattr(torch, self._precision), self._precision != "float32"
        with torch.autocast(self._model.device.type, dtype) if lowered else nullcontext():
            hidden = self._forward(batch, output_hidden_states=True).hidden_states
        return self._rounded(hidden)

    def _rounded(self, layers: Sequence[Tensor]) -> Tensor:
        """(..., layers + 1, width) on the CPU, in half precision unless that would overflow."""
        largest = (
            torch.stack([end.float() for layer in layers for end in layer.aminmax()]).abs().max()
        )
        if not largest.isfinite():
            lowered = self._precision != "float32"
            cure = "Use float32 or bfloat16." if lowered else "Its weights may be damaged."
            raise InputError(f"The model gives NaN or infinity in {self._precision}. {cure}")
        dtype = torch.float16 if largest <= torch.finfo(torch.float16).max else torch.float32
        *rows, width = layers[0].shape
        stacked = layers[0].new_empty(*rows, len(layers), width, dtype=dtype)
        for at, layer in enumerate(layers):
            stacked[..., at, :] = layer
        return stacked.cpu()

    def _norms(self, batch: list[Tokens]) -> Tensor:
        blocks = zip(self._attention(batch), self._overlaps, strict=True)
        return torch.stack(
            [attention_norms(*parts, overlaps=own) for parts, own in blocks], 1
        ).cpu()

    @cached_property
    def _overlaps(self) -> list[Tensor]:
        return [b.output_weight @ b.output_weight.T for b in families.attention_blocks(self._model)]

    def _attention(self, batch: Sequence[Tokens]) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each block, the arguments of `attention_norms`."""
        blocks = families.attention_blocks(self._model)
        projected: list[Tensor] = []
        with families.explicit_attention(self._model), ExitStack() as hooks:
            for block in blocks:
                hook = block.value.register_forward_hook(lambda _, __, out: projected.append(out))
                hooks.callback(hook.remove)
            attentions = self._forward(batch, output_attentions=True).attentions
        for block, weights, values in zip(blocks, attentions, projected, strict=True):
            by_head = (weights.shape[1], -1)
            values = values[..., -len(block.output_weight) :]
            yield weights, values.unflatten(-1, by_head), block.output_weight.unflatten(0, by_head)

    def _batches(self, tokens: Sequence[Tokens]) -> Iterator[list[Tokens]]:
        """Distinct sentences, longest first, in batches with almost no padding."""
        batch: list[Tokens] = []
        padding = 0
        for sentence in sorted(dict.fromkeys(tokens), key=len, reverse=True):
            if batch:
                padding += len(batch[0]) - len(sentence)
                full = (len(batch) + 1) * len(batch[0]) > self._batch_tokens
                if full or padding > _PADDING_ALLOWED:
                    yield batch
                    batch, padding = [], 0
            batch.append(sentence)
        yield batch

    def _forward(self, batch: Sequence[Tokens], **options: bool) -> Any:
        lengths = torch.tensor([len(tokens) for tokens in batch])
        mask = (torch.arange(int(lengths.max())) < lengths[:, None]).long().to(self._model.device)
        with evaluating(self._model):
            inputs = families.model_inputs(self._model, batch)
            return self._model(**inputs, attention_mask=mask, **options)


def gather(rows: Sequence[tuple[Encoding, int]]) -> Encoding:
    """Single sentences of other encodings, with nothing copied."""
    return Encoding(
        [encoding.tokens[row] for encoding, row in rows],
        [encoding._summaries[row] for encoding, row in rows],
        [encoding._states[row] for encoding, row in rows],
    )


def select(encoding: Encoding, rows: Sequence[int]) -> Encoding:
    return gather([(encoding, row) for row in rows])


def streamed(encoding: Encoding, pooling: str = "mean") -> Tensor:
    """`pooled`, compact; but if that is large, a stand-in that reads each batch from the store."""
    return stack_lazily(encoding._pooled_rows(pooling))


def pack(encoding: Encoding) -> dict[str, Any]:
    """For the store."""
    return {
        "tokens": {name: [getattr(t, name) for t in encoding.tokens] for name in _STORED},
        "summaries": torch.stack(list(encoding._summaries)),
        "states": None if encoding._states[0] is None else torch.cat(encoding.states()),
    }


def unpack(value: dict[str, Any]) -> Encoding:
    columns = [value["tokens"][name] for name in _STORED]
    tokens = [
        Tokens(tuple(ids), tuple(map(intern, names)), tuple(map(intern, texts)), tuple(words), cut)
        for ids, names, texts, words, cut in zip(*columns, strict=True)
    ]
    packed = value["states"]
    states = [None] * len(tokens) if packed is None else packed.split([len(t) for t in tokens])
    return Encoding(tokens, value["summaries"].unbind(), states)
