"""The cumulative edge probes side by side, against one at a time on the same stored vectors."""

from argparse import Namespace
from collections.abc import Sequence
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from benchmarks.common import Result, ratios, side_by_side, stored
from lib.edge_probing import BATCH, Sentence, Weights, logits, starting_weights, train_edge_probes
from probebook.corpora.finding import find_source
from probebook.corpora.task import Task
from probebook.corpora.tasks import Example, Sizes


class OneProbe(nn.Module):
    """As it is usually written: a padded batch, mixed and projected whole."""

    def __init__(self, start: Weights, top: int) -> None:
        super().__init__()
        own = Weights(*(weight[top].clone() for weight in start))
        self.own = nn.ParameterList(own._replace(mixing=own.mixing[: top + 1]))

    def forward(self, batch: Sequence[Sentence], dropout: torch.Generator | None = None) -> Tensor:
        """(targets, labels)."""
        w = Weights(*self.own)
        states = pad_sequence([own.states[:, : len(w.mixing)] for own in batch], batch_first=True)
        mixed = w.scale * torch.einsum("l,stld->std", w.mixing.softmax(0), states.float())
        spans = pad_sequence([own.spans for own in batch], batch_first=True)
        real, at, pooled = spans[:, :, 0, 1] > 0, torch.arange(mixed.shape[1]), []
        for slot in range(spans.shape[2]):
            projected = mixed @ w.projection[slot] + w.projection_bias[slot]
            outside = (at < spans[:, :, slot, :1]) | (at >= spans[:, :, slot, 1:])
            scores = (projected @ w.attention[slot]).mT.masked_fill(outside, -1e9)
            pooled.append((scores.softmax(dim=-1) @ projected)[real])
        units = (torch.cat(pooled, dim=1) @ w.hidden.flatten(0, 1) + w.hidden_bias).tanh()
        units = nn.functional.layer_norm(units, units.shape[1:], w.gain[0], w.shift[0])
        if dropout is not None:
            units = units * (torch.rand(units.shape, generator=dropout) >= 0.3) / 0.7
        return units @ w.output + w.output_bias


def one_epoch(sentences: Sequence[Sentence], top: int, hidden: int = 256) -> OneProbe:
    random = torch.Generator().manual_seed(0)
    probe = OneProbe(starting_weights(random, sentences[0], hidden), top)
    optimizer = torch.optim.Adam(probe.parameters(), lr=1e-3, fused=True)
    decisions = sum(own.labels.numel() for own in sentences) / len(sentences)
    for rows in torch.randperm(len(sentences), generator=random).split(BATCH):
        batch = [sentences[row] for row in rows]
        gold = torch.cat([own.labels for own in batch]).float()
        loss = nn.BCEWithLogitsLoss(reduction="sum")(probe(batch, random), gold)
        optimizer.zero_grad()
        (loss / (len(batch) * decisions)).backward()
        nn.utils.clip_grad_norm_(probe.parameters(), 5.0)
        optimizer.step()
    return probe


def measure(_: Task, arguments: Namespace) -> list[Result]:
    table = find_source(arguments.data).span_task("Deps", Sizes(640, BATCH, BATCH))
    texts = table.rows.query("split == 'train'").groupby("text", sort=False)
    encoding = stored([Example(str(text), "") for text, _ in texts], arguments.model)
    sentences = [
        Sentence(
            states,
            torch.tensor([list(map(tokens.pieces, spans)) for spans in table.spans(rows)]),
            torch.from_numpy(table.indicator(rows)),
        )
        for states, tokens, (_, rows) in zip(encoding.states(), encoding.tokens, texts, strict=True)
    ]
    held_out, layers = sentences[:BATCH], sentences[0].states.shape[1]

    def ours() -> Tensor:
        return logits(train_edge_probes(sentences, held_out, epochs=1).parameters, held_out)

    def one_by_one() -> Tensor:
        return torch.stack([one_epoch(sentences, top)(held_out).detach() for top in range(layers)])

    torch.testing.assert_close(ours(), one_by_one(), atol=5e-3, rtol=0)
    seconds = side_by_side({"ours": ours, "theirs": one_by_one}, arguments.rounds)
    targets = sum(len(own.labels) for own in sentences)
    rate = f"{targets / median(seconds['ours']):,.0f} targets/s"
    against = "one torch probe at a time, on padded batches"
    return [
        Result(
            f"{layers} edge probes, Deps", against, ratios(seconds["theirs"], seconds["ours"]), rate
        )
    ]
