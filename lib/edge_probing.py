"""The edge probes of Tenney et al. (2019): labels on spans, read from scalar mixes of the layers.

Probe l has its own mix of layers 0 to l. All of them train side by side on the same batches, and
each ends as it would alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lib.fitting.training import SAVE_EVERY, Journal, OwnRates, epochs_left, uniform, updater
from lib.scalar_mix import mixing_weights
from lib.support.devices import Halving
from lib.support.products import products

BATCH = 32  # sentences
_DROPOUT = 0.3
_LARGEST_GRADIENT = 5.0
_PATIENCE = 5  # checks without a gain, after which a probe's rate is halved


class Sentence(NamedTuple):
    states: Tensor  # (tokens, layers, width)
    spans: Tensor  # (targets, slots, 2): the first token of each span, and the one after its last
    labels: Tensor  # (targets, labels), true where the target has the label


class Weights(NamedTuple):
    """All probes' weights. A first axis, not shown, is the probe's. A slot is one of two spans."""

    mixing: Tensor  # (layers,) logits
    scale: Tensor  # (1,)
    projection: Tensor  # (slots, width, hidden)
    projection_bias: Tensor  # (slots, 1, hidden)
    attention: Tensor  # (slots, hidden, 1)
    hidden: Tensor  # (slots, hidden, hidden): the rows that meet each slot's part of the join
    hidden_bias: Tensor  # (1, hidden)
    gain: Tensor  # (1, hidden), of the LayerNorm
    shift: Tensor  # (1, hidden)
    output: Tensor  # (hidden, labels)
    output_bias: Tensor  # (1, labels)


@dataclass(frozen=True, eq=False)
class EdgeProbes:
    """Probes of spans, one for each layer. The last one reads the full scalar mix."""

    parameters: Weights

    @property
    def weights(self) -> Tensor:
        """(probes, layers); each row sums to one."""
        mixing = self.parameters.mixing
        return mixing_weights(mixing, torch.arange(len(mixing)))

    @torch.no_grad()
    def counts(self, sentences: Sequence[Sentence]) -> Tensor:
        """(2, probes, targets): how many labels are predicted, and how many of those are right."""

        def count(part: Sequence[Sentence]) -> Tensor:
            predicted = logits(self.parameters, part).cpu() > 0
            right = predicted & torch.cat([sentence.labels for sentence in part])
            return torch.stack([predicted, right]).sum(dim=-1, dtype=torch.int16)

        in_parts, starts = Halving(), range(0, len(sentences), BATCH)
        parts = (in_parts(count, sentences[at : at + BATCH]) for at in starts)
        return torch.cat([part for batch in parts for part in batch], dim=-1)

    def f1(self, sentences: Sequence[Sentence]) -> Tensor:
        """(probes,) micro-averaged."""
        predicted, right = self.counts(sentences).sum(dim=-1)
        return 2 * right / (predicted + sum(int(s.labels.sum()) for s in sentences)).clamp(1)


def logits(
    weights: Weights, sentences: Sequence[Sentence], dropout: torch.Generator | None = None
) -> Tensor:
    """(probes, targets, labels). With a generator, all probes drop the same units."""
    device, probes = weights.mixing.device, len(weights.mixing)
    starts = accumulate((len(s.states) for s in sentences), initial=0)
    spans = torch.cat([s.spans + start for s, start in zip(sentences, starts, strict=False)])
    states = torch.cat([s.states.transpose(0, 1) for s in sentences], dim=1).to(device)
    mix = weights.scale * mixing_weights(weights.mixing, torch.arange(probes))
    by_slot = (weights.projection, weights.projection_bias, weights.attention, weights.hidden)

    joined = weights.hidden_bias
    for slot_spans, projection, bias, attention, hidden in zip(
        spans.to(device).unbind(1), *(weight.unbind(1) for weight in by_slot), strict=True
    ):
        # A span that several targets share is pooled once, and a token in none is never read.
        distinct, of_target = slot_spans.unique(dim=0, return_inverse=True)
        span, token = _members(distinct)
        used, place = token.unique(return_inverse=True)
        mixed = mix @ states.index_select(1, used).flatten(1).float()
        projected = products(mixed.view(probes, len(used), -1), projection) + bias
        share = _softmax_within((projected @ attention).index_select(1, place), span)
        pooled = _sum_within(share * projected.index_select(1, place), span)
        joined = joined + products(pooled, hidden).index_select(1, of_target)

    units = functional.layer_norm(joined.tanh(), joined.shape[-1:])
    units = torch.addcmul(weights.shift, units, weights.gain)
    if dropout is not None:
        kept = torch.rand(units.shape[1:], generator=dropout) >= _DROPOUT
        units = units * (kept / (1 - _DROPOUT)).to(device)
    return torch.baddbmm(weights.output_bias, units, weights.output)


def _members(spans: Tensor) -> tuple[Tensor, Tensor]:
    """From (spans, 2), the number of the span and of the token, for each token of each span."""
    sizes = spans[:, 1] - spans[:, 0]
    span = torch.repeat_interleave(sizes)
    return span, torch.arange(len(span), device=spans.device) + (spans[:, 1] - sizes.cumsum(0))[
        span
    ]


def _sum_within(values: Tensor, span: Tensor) -> Tensor:
    """(probes, members, size) to (probes, spans, size)."""
    sums = values.new_zeros(len(values), int(span[-1]) + 1, values.shape[2])
    return sums.index_add_(1, span, values)


def _softmax_within(scores: Tensor, span: Tensor) -> Tensor:
    """(probes, members, 1)."""
    places = span[:, None].expand_as(scores)
    tops = torch.full_like(scores, -torch.inf).scatter_reduce_(1, places, scores.detach(), "amax")
    raised = (scores - tops[:, span]).exp()
    return raised / _sum_within(raised, span).index_select(1, span)


def starting_weights(generator: torch.Generator, example: Sentence, hidden: int) -> Weights:
    """PyTorch's defaults, the same for every probe."""
    (_, layers, width), slots = example.states.shape, example.spans.shape[1]
    labels = example.labels.shape[1]
    one = Weights(
        torch.zeros(layers),
        torch.ones(1),
        uniform(generator, width, slots, width, hidden),
        uniform(generator, width, slots, 1, hidden),
        uniform(generator, hidden, slots, hidden, 1),
        uniform(generator, slots * hidden, slots, hidden, hidden),
        uniform(generator, slots * hidden, 1, hidden),
        torch.ones(1, hidden),
        torch.zeros(1, hidden),
        uniform(generator, hidden, hidden, labels),
        uniform(generator, hidden, 1, labels),
    )
    return Weights(*(torch.stack([weight] * layers) for weight in one))


def train_edge_probes(
    sentences: Sequence[Sentence],
    validation: Sequence[Sentence],
    *,
    epochs: int,
    seed: int = 0,
    hidden: int = 256,
    learning_rate: float = 1e-3,
    mix_learning_rate: float = 1e-3,
    device: str | torch.device = "cpu",
    journal: Journal | None = None,
) -> EdgeProbes:
    """Each probe keeps the epoch with its best validation F1, the last on ties.

    Only one batch of `states` is copied at a time, so they may be mapped from disk.
    """
    random = torch.Generator().manual_seed(seed)
    start = starting_weights(random, sentences[0], hidden)
    weights = Weights(*(weight.to(device).requires_grad_() for weight in start))
    best = Weights(*(weight.detach().clone() for weight in weights))
    best_f1, misses = torch.zeros(2, len(weights.mixing)).unbind()
    decisions = sum(sentence.labels.numel() for sentence in sentences) / len(sentences)

    def loss(rows: Tensor) -> Tensor:
        """Divided by a usual batch's decisions, so that the parts of a batch add up."""
        batch = [sentences[row] for row in rows.tolist()]
        outputs = logits(weights, batch, random)
        gold = torch.cat([s.labels for s in batch]).to(outputs).expand_as(outputs)
        total = functional.binary_cross_entropy_with_logits(outputs, gold, reduction="sum")
        return total / (len(batch) * decisions)

    groups = [{"params": weights[:1], "lr": mix_learning_rate}, {"params": weights[1:]}]
    optimizer = torch.optim.Adam(groups, lr=learning_rate, fused=True)  # type: ignore[arg-type]
    own_rates = OwnRates(optimizer, weights, _LARGEST_GRADIENT)
    update, changing = updater(optimizer, loss), [*weights, *best, best_f1, misses, own_rates.rates]
    for _ in epochs_left(epochs, journal, changing, optimizer, random, pause=SAVE_EVERY):
        for rows in torch.randperm(len(sentences), generator=random).split(BATCH):
            update(rows)
        f1 = EdgeProbes(weights).f1(validation)
        # An F1 of zero only says that no logit has crossed zero yet.
        misses.copy_((misses + 1) * ((f1 <= best_f1) & (best_f1 > 0)))
        own_rates.rates[(misses > 0) & (misses % _PATIENCE == 0)] /= 2
        for kept, weight in zip(best, weights, strict=True):
            kept[f1 >= best_f1] = weight.detach()[f1 >= best_f1]
        best_f1.copy_(best_f1.maximum(f1))
    return EdgeProbes(best)
