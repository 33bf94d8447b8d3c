"""Token and sentence vectors from every layer of a frozen transformer.

Layer 0 is the embedding output and layer l the output of block l.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lib import families
from lib.attribution import attention_norms
from lib.checkpoints import find_checkpoint
from lib.devices import choose_device
from lib.errors import InputError, Unavailable, unknown
from lib.tokens import Tokens, tokenize

__all__ = ["Encoder", "Encoding", "Tokens"]

POOLINGS = ("mean", "cls", "last")
_PADDING_ALLOWED = 48  # tokens a batch; padding more costs more than starting another batch


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """The vectors of some sentences, in input order, rounded to half precision."""

    tokens: Sequence[Tokens]
    _summaries: Sequence[Tensor]  # each (poolings, layers + 1, width)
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
        if pooling not in POOLINGS:
            raise unknown("pooling", pooling, POOLINGS)
        if pooling == "cls" and not self.tokens[0].first_pooled:
            raise InputError("This model has no opening token like [CLS]. Pool with 'last'.")
        index = POOLINGS.index(pooling)
        vectors = torch.stack([summary[index] for summary in self._summaries])
        return vectors if compact else vectors.float()

    def states(self) -> list[Tensor]:
        """Each sentence's token vectors, (tokens, layers + 1, width), unpadded and uncopied.

        They are float16, or float32 where the model's values would overflow that.
        """
        kept = [states for states in self._states if states is not None]
        if len(kept) < len(self):
            raise InputError("Token vectors were not kept. Encode with keep_tokens=True.")
        return kept


def select(encoding: Encoding, rows: Sequence[int]) -> Encoding:
    """Some of the sentences, with nothing copied."""
    tokens, summaries, states = encoding.tokens, encoding._summaries, encoding._states
    return Encoding(
        [tokens[r] for r in rows], [summaries[r] for r in rows], [states[r] for r in rows]
    )


class Encoder:
    """A pretrained model, frozen and without dropout.

    Args:
        name: A hub name or a folder.
        tokenizer: The same for the tokenizer, if it is not with the model.
        device: A torch device; by default the best one present. Results are on the CPU.
        batch_tokens: The most tokens in one forward pass.
        random_seed: Draw untrained weights from this seed, for a baseline.
    """

    def __init__(
        self,
        name: str | Path,
        *,
        tokenizer: str | Path | None = None,
        device: str | torch.device | None = None,
        batch_tokens: int = 1536,
        random_seed: int | None = None,
    ) -> None:
        self._device = choose_device(device)
        self._batch_tokens = batch_tokens
        checkpoint = find_checkpoint(name, tokenizer)
        self._tokenizer = families.load_tokenizer(checkpoint.tokenizer_folder)
        model = families.load_model(checkpoint.folder, random_seed=random_seed)
        self._model = model.to(self._device)
        self._limit = families.token_limit(self._model, self._tokenizer)
        rows = self._model.get_input_embeddings().num_embeddings
        if self._tokenizer.vocab_size > rows:
            raise InputError(
                f"The tokenizer has {self._tokenizer.vocab_size} tokens, but {name} knows {rows}. "
                "Name the model's own tokenizer with --tokenizer."
            )

    @property
    def layers(self) -> int:
        """The number of blocks."""
        return self._model.config.num_hidden_layers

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
        for batch in self._batches(tokens):
            hidden = self._forward(batch, output_hidden_states=True).hidden_states
            rounded = _round(torch.stack(hidden, dim=2)).cpu()
            for sentence, padded in zip(batch, rounded, strict=True):
                own = padded[: len(sentence)]
                mean = own[sentence.first_pooled :].mean(dim=0, dtype=torch.float32)
                summaries[sentence] = torch.stack([mean.to(own.dtype), own[0], own[-1]])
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
        for batch in self._batches(tokens):
            norms = torch.stack([attention_norms(*parts) for parts in self._attention(batch)], 1)
            for sentence, padded in zip(batch, norms.cpu(), strict=True):
                maps[sentence] = padded[:, : len(sentence), : len(sentence)]
        return [maps[sentence] for sentence in tokens]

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
        # Padding goes on the right and is masked, so its id matters to no family.
        ids = pad_sequence([torch.tensor(sentence.ids) for sentence in batch], batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(t) for t in batch])[:, None]
        return self._model(
            input_ids=ids.to(self._device), attention_mask=mask.long().to(self._device), **options
        )


def _round(states: Tensor) -> Tensor:
    """Half precision, unless that would overflow."""
    low, high = states.aminmax()
    fits = max(-low.item(), high.item()) <= torch.finfo(torch.float16).max
    return states.half() if fits else states
