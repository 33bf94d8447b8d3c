"""Token and sentence vectors from every layer of a frozen transformer.

Layer 0 is the embedding output and layer l the output of block l.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, groupby
from sys import intern
from typing import Any

import torch
from torch import Tensor

from lib.attribution import attention_norms
from lib.errors import InputError, Unavailable, unknown
from lib.fitting.streaming import stack_lazily
from lib.models import checks, families
from lib.models.checkpoints import find_checkpoint
from lib.models.facts import POOLINGS, PRECISIONS
from lib.models.lanes import LANES, in_lanes
from lib.models.running import borrowed, hidden_states
from lib.models.span_vectors import PooledSpans
from lib.models.tokens import Tokens, tokenize
from lib.support.devices import Halving, batch_scale, choose_device, usual_settings

__all__ = ["Encoder", "Encoding", "Tokens"]

_STORED = ("ids", "names", "texts", "words", "cut")  # of `Tokens`
BATCH_TOKENS = 1536
_TRIAL = "The owl slept in the barn , and the fox ran off ."


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """The vectors of some sentences, in input order, rounded to half precision."""

    tokens: Sequence[Tokens]
    # Each (poolings, layers + 1, width); only the mean, where the states hold the other two.
    # Without its states, a stored sentence may have just the pooling that it was read for.
    _summaries: Sequence[Tensor]
    _states: Sequence[Tensor | None]
    # Of each sentence, where its spans of words are pooled in place of all of it.
    _spans: Sequence[Sequence[tuple[int, int]]] = ()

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
        vectors = torch.stack(list(self._pooled_rows(pooling)))
        return vectors if compact else vectors.float()

    def _pooled_rows(self, pooling: str) -> Sequence[Tensor]:
        if self._spans:
            return PooledSpans(self._states, self.tokens, self._spans, pooling)
        if pooling not in POOLINGS:
            raise unknown("pooling", pooling, POOLINGS)
        if pooling == "cls" and not all(tokens.first_pooled for tokens in self.tokens):
            raise InputError("The text has no opening token like [CLS]. Pool with 'last'.")
        index, place = POOLINGS.index(pooling), 0 if pooling == "cls" else -1
        return [
            summary[min(index, len(summary) - 1)]
            if states is None or pooling == "mean"
            else states[place]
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
        batch_tokens: The most tokens in one forward pass: by default 1,536, and more on a GPU.
            It is halved if the device runs out of memory.
        random_seed: Draw untrained weights from this seed, for a baseline.
        precision: `bfloat16` or `float16` loads and runs the model in that type.

    Attributes:
        layers: The number of blocks.
    """

    @usual_settings()
    def __init__(
        self,
        name: Any,
        *,
        tokenizer: Any = None,
        device: str | torch.device | None = None,
        batch_tokens: int | None = None,
        random_seed: int | None = None,
        precision: str = "float32",
    ) -> None:
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        self._precision = precision
        self._in_parts = Halving()
        self._only_layers: Sequence[int] | None = None
        checkpoint = find_checkpoint(name, tokenizer)
        self._files, self._label, loaded = checkpoint.files, checkpoint.label, checkpoint.loaded
        if loaded:
            self._tokenizer, source = families.own_copy(loaded.tokenizer), loaded.stack.config
        else:
            self._tokenizer = families.load_tokenizer(checkpoint.tokenizer_folder)
            source = checkpoint.folder
        self._in_float32 = None
        self._is_own = not loaded or random_seed is not None
        options: dict[str, Any] = {"device": device, "random_seed": random_seed}
        lowered = precision != "float32"
        failure = f"Cannot run {self._label} on text" + (f" in {precision}" if lowered else "")
        with families.explained(failure, "Use float32." if lowered else "Choose another model."):
            if loaded and random_seed is None:
                self._model = loaded.stack
            else:
                model = families.load_model(
                    source, random_seed=random_seed, dtype=getattr(torch, precision)
                )
                if lowered:
                    self._in_float32 = cache(partial(Encoder, name, tokenizer=tokenizer, **options))
                self._model = model.to(choose_device(device))
            self._batch_tokens = batch_tokens or BATCH_TOKENS * batch_scale(self._model.device)
            self._limit = families.token_limit(self._model, self._tokenizer)
            self._rows = families.vocabulary_size(self._model)
            folder = None if loaded else checkpoint.tokenizer_folder
            checks.check_vocabulary(self._label, self._tokenizer, self._rows, folder)
            (trial,) = self.tokenize([_TRIAL])
            pair = [
                trial,
                replace(trial, ids=trial.ids[:1] + trial.ids[-2:0:-1] + trial.ids[1:][-1:]),
            ]
            exact = not lowered and self._model.dtype == torch.float32 and not loaded
            self.layers, self._width = checks.check_states(
                self._label,
                partial(self._hidden_states, self._model),
                pair,
                noise=1e-3 if exact else 0.2,
            )

    def only(self, layers: Sequence[int] | None) -> "Encoder":
        """The same model, which `encode` runs no further than these layers. It gives only those."""
        encoder = copy(self)
        encoder._only_layers = layers
        return encoder

    def _size(self) -> dict[str, int]:
        """The depth and the width, and the number of weights in all and in the blocks."""
        weights = sum(weight.numel() for weight in self._model.parameters())
        tables = (m for m in self._model.modules() if isinstance(m, torch.nn.Embedding))
        looked_up = sum(table.weight.numel() for table in tables)
        pooler = sum(w.numel() for name, w in self._model.named_parameters() if "pooler" in name)
        return {
            "layers": self.layers,
            "width": self._width,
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
        with families.explained(f"The tokenizer of {self._label} fails", "Name another tokenizer."):
            tokens = tokenize(self._tokenizer, sentences, limit=self._limit)
        checks.check_ids(self._label, tokens, self._rows)
        return tokens

    def _uncut(self, sentence: str) -> Tokens:
        return tokenize(self._tokenizer, [sentence], limit=2**31)[0]

    def _unknown(self, tokens: Tokens) -> int:
        """How many of a sentence's own tokens stand for text that the vocabulary lacks."""
        ids = (number for number, word in zip(tokens.ids, tokens.words, strict=True) if word >= 0)
        return list(ids).count(self._tokenizer.unk_token_id)

    @usual_settings()
    @torch.no_grad()
    def encode(self, sentences: Sequence[str], *, keep_tokens: bool = True) -> Encoding:
        """Run the model once on each distinct sentence.

        Args:
            keep_tokens: False keeps the pooled vectors alone, which are far smaller.
        """
        tokens = self.tokenize(sentences)
        summaries: dict[Tokens, Tensor] = {}
        states: dict[Tokens, Tensor] = {}
        for sentence, vectors in self._each(tokens, self._states):
            mean = vectors[sentence.first_pooled :].mean(dim=0, dtype=torch.float32)
            ends = [] if keep_tokens else [vectors[0], vectors[-1]]
            summaries[sentence] = torch.stack([mean.to(vectors.dtype), *ends])
            if keep_tokens:
                states[sentence] = vectors
        return Encoding(tokens, [summaries[t] for t in tokens], [states.get(t) for t in tokens])

    @usual_settings()
    @torch.no_grad()
    def attention_norms(self, sentences: Sequence[str]) -> list[Tensor]:
        """Each sentence's `attribution.attention_norms`: (layers, tokens, tokens).

        Entry [l - 1, i, j] is the size of what token i takes from token j in block l.
        """
        if self._in_float32:
            return self._in_float32().attention_norms(sentences)
        tokens = self.tokenize(sentences)
        maps = dict(self._each(tokens, self._norms))
        return [maps[sentence] for sentence in tokens]

    def _each(
        self, tokens: Sequence[Tokens], work: Callable[[Any, list[Tokens]], Tensor]
    ) -> Iterator[tuple[Tokens, Tensor]]:
        """Each distinct sentence with its row of what `work` makes of a batch.

        `work` must run the model that it is given, which may be a lane's copy of this one.
        """

        @torch.no_grad()
        def in_parts(model: Any, batch: list[Tokens]) -> list[Tensor]:
            return self._in_parts(partial(work, model), batch, cost=len(batch[0]))

        # The largest come first, so that the lanes end together.
        batches = sorted(self._batches(tokens), key=lambda batch: -sum(map(len, batch)))
        # A user's model may have hooks that expect one thread.
        is_plain = self._is_own and self._model.device.type == "cpu"
        if is_plain and torch.get_num_threads() % LANES == 0 and len(batches) >= 2 * LANES:
            results = in_lanes(in_parts, self._model, batches)
        else:
            results = (in_parts(self._model, batch) for batch in batches)
        with closing(results):
            for batch, parts in zip(batches, results, strict=True):
                yield from zip(batch, chain(*parts), strict=True)

    def _states(self, model: Any, batch: list[Tokens]) -> Tensor:
        """(sentences, tokens, layers, width)."""
        wanted = self._only_layers or range(self.layers + 1)
        states = self._hidden_states(model, batch, up_to=max(wanted))
        return self._rounded([states[layer] for layer in wanted])

    @torch.no_grad()
    def _hidden_states(
        self, model: Any, batch: list[Tokens], up_to: int | None = None
    ) -> Sequence[Tensor]:
        dtype = getattr(torch, self._precision)
        is_lowered = dtype not in (torch.float32, model.dtype)  # a loaded model keeps its type
        arithmetic = torch.autocast(model.device.type, dtype) if is_lowered else nullcontext()
        with arithmetic, borrowed(model):
            return hidden_states(model, self._inputs(batch), up_to=up_to)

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

    def _norms(self, model: Any, batch: list[Tokens]) -> Tensor:
        blocks = zip(self._attention(model, batch), self._overlaps, strict=True)
        return torch.stack(
            [attention_norms(*parts, overlaps=overlaps) for parts, overlaps in blocks], 1
        ).cpu()

    @cached_property
    def _overlaps(self) -> list[Tensor]:
        return [b.output_weight @ b.output_weight.T for b in families.attention_blocks(self._model)]

    def _attention(
        self, model: Any, batch: Sequence[Tokens]
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each block, the arguments of `attention_norms`."""
        blocks = families.attention_blocks(model)
        projected: list[Tensor] = []
        with borrowed(model), families.explicit_attention(model), ExitStack() as hooks:
            for block in blocks:
                hook = block.value.register_forward_hook(lambda _, __, out: projected.append(out))
                hooks.callback(hook.remove)
            options = {"output_attentions": True, "return_dict": True}
            attentions = model(**self._inputs(batch), **options).attentions
        for block, weights, values in zip(blocks, attentions, projected, strict=True):
            by_head = (weights.shape[1], -1)
            values = values[..., -len(block.output_weight) :]
            yield weights, values.unflatten(-1, by_head), block.output_weight.unflatten(0, by_head)

    def _batches(self, tokens: Sequence[Tokens]) -> Iterator[list[Tokens]]:
        """Distinct sentences of one length: some families let padding into their vectors."""
        for length, same in groupby(sorted(dict.fromkeys(tokens), key=len, reverse=True), len):
            group, size = list(same), max(1, self._batch_tokens // length)
            yield from (group[at : at + size] for at in range(0, len(group), size))

    def _inputs(self, batch: Sequence[Tokens]) -> dict[str, Tensor]:
        inputs = families.model_inputs(self._model, batch)
        return inputs | {"attention_mask": torch.ones_like(inputs["input_ids"])}


def gather(rows: Sequence[tuple[Encoding, int]]) -> Encoding:
    """Single sentences of other encodings, with nothing copied."""
    return Encoding(
        [encoding.tokens[row] for encoding, row in rows],
        [encoding._summaries[row] for encoding, row in rows],
        [encoding._states[row] for encoding, row in rows],
    )


def select(encoding: Encoding, rows: Sequence[int]) -> Encoding:
    spans = [encoding._spans[row] for row in rows] if encoding._spans else ()
    return replace(gather([(encoding, row) for row in rows]), _spans=spans)


def streamed(encoding: Encoding, pooling: str = "mean") -> Tensor:
    """`pooled`, compact; but if that is large, a stand-in that reads each batch from the store."""
    return stack_lazily(encoding._pooled_rows(pooling))


def pack(encoding: Encoding) -> dict[str, Any]:
    """An encoding as the plain values and tensors that the store keeps."""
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
