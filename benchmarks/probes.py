"""The sweep over layers and weight decays, against training the same probes one by one."""

from argparse import Namespace
from statistics import median

import torch
from torch import Tensor, nn

from benchmarks.common import Result, label_numbers, profile, ratios, side_by_side, stored
from lib.fitting.training import mlp_weights
from lib.probing import WEIGHT_DECAYS, train_probes
from probebook.corpora.task import Task

EPOCHS = 4  # one validation check, so that neither side stops early
PARTS = {
    "matrix products": (
        "linear",
        "mm",
    ),
    "Adam": ("adam",),
}


def _one_probe(data: list[Tensor], decay: float) -> tuple[float, Tensor]:
    """Validation accuracy and logits."""
    vectors, targets, validation, validation_targets = data
    probe = nn.Sequential(nn.Linear(vectors.shape[1], 50), nn.Sigmoid(), nn.Linear(50, 2))
    start = mlp_weights(torch.Generator().manual_seed(0), vectors.shape[1], 50, 2)
    probe.load_state_dict(dict(zip(probe.state_dict(), start, strict=True)))
    optimizer = torch.optim.Adam(probe.parameters(), lr=1e-3, weight_decay=decay, fused=True)
    order = torch.Generator().manual_seed(0)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(vectors), generator=order).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(probe(vectors[rows]), targets[rows]).backward()
            optimizer.step()
    logits = probe(validation).detach()
    return float((logits.argmax(dim=1) == validation_targets).float().mean()), logits


def measure(task: Task, arguments: Namespace) -> list[Result]:
    splits = (task.train, task.validation)
    vectors, validation = (stored(s, arguments.model).pooled(compact=True) for s in splits)
    targets, validation_targets = (label_numbers(task, s) for s in splits)
    layers = vectors.shape[1]

    def ours() -> Tensor:
        return train_probes(vectors, targets, validation, validation_targets, epochs=EPOCHS)(
            validation
        )

    def one_by_one() -> Tensor:
        best = []
        for layer in range(layers):
            data = [
                vectors[:, layer].float(),
                targets,
                validation[:, layer].float(),
                validation_targets,
            ]
            runs = [_one_probe(data, decay) for decay in WEIGHT_DECAYS]
            best.append(max(runs, key=lambda run: run[0])[1])
        return torch.stack(best, dim=1)

    torch.testing.assert_close(ours(), one_by_one(), atol=2e-3, rtol=0)
    seconds = side_by_side({"ours": ours, "theirs": one_by_one}, arguments.rounds)
    rate = f"{EPOCHS * len(vectors) / median(seconds['ours']):,.0f} sentences/s"
    work = f"probe sweep, {layers} layers × {len(WEIGHT_DECAYS)} decays"
    gains, note = ratios(seconds["theirs"], seconds["ours"]), f"The sweep: {profile(ours, PARTS)}."
    return [Result(work, "one torch probe at a time", gains, rate, note)]
