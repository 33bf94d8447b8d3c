"""Attention norms from a model's own attention weights and values, without its forward pass."""

from argparse import Namespace
from itertools import cycle
from statistics import median

import torch
from torch import Tensor

from benchmarks.common import Result, profile, ratios, side_by_side
from lib.attribution import attention_norms
from lib.extraction import Encoder
from probebook.corpora.task import Task

SENTENCES = 300


def _in_full(weights: Tensor, values: Tensor, output_weight: Tensor) -> Tensor:
    transformed = torch.einsum("bjkv,kvd->bjkd", values, output_weight)
    return torch.einsum("bkij,bjkd->bijd", weights, transformed).norm(dim=-1)


@torch.no_grad()
def measure(task: Task, arguments: Namespace) -> list[Result]:
    encoder = Encoder(arguments.model, device="cpu")
    tokens = encoder.tokenize([example.text for example in task.train[:SENTENCES]])
    blocks = [
        parts
        for batch in encoder._batches(tokens)
        for parts in encoder._attention(encoder._model, batch)
    ]

    def ours() -> list[Tensor]:
        projections = [weight.flatten(0, 1) for _, _, weight in blocks[: encoder.layers]]
        overlaps = cycle([weight @ weight.T for weight in projections])
        return [attention_norms(*parts, overlaps=next(overlaps)) for parts in blocks]

    sides = {
        "ours": ours,
        "theirs": lambda: [_in_full(*parts) for parts in blocks],
    }
    torch.testing.assert_close(sides["ours"](), sides["theirs"](), atol=1e-3, rtol=1e-3)
    seconds = side_by_side(sides, arguments.rounds)
    work = f"attention norms, {sum(map(len, tokens)) / len(tokens):.0f} tokens a sentence"
    rate = f"{len(tokens) / median(seconds['ours']):,.0f} sentences/s"
    against = "every tokens × tokens × width tensor"
    shares = profile(
        ours,
        {
            "matrix products": (
                "linear",
                "mm",
            ),
            "sums of products": ("mul", "sum"),
        },
    )
    size = len(tokens) * encoder.layers / len(blocks)
    note = f"The norms' time, at {size:.0f} sentences a batch: {shares}."
    return [Result(work, against, ratios(seconds["theirs"], seconds["ours"]), rate, note)]
