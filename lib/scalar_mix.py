"""The scalar mix and cumulative scoring of Tenney et al. (2019), on sentence vectors."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lib.fitting.gradients import backpropagate
from lib.fitting.streaming import take
from lib.fitting.training import (
    EVALUATION_BATCH,
    Journal,
    apply_mlps,
    check_vectors,
    count_outputs,
    mlp_weights,
    moments,
    train_stack,
)
from lib.support.devices import Halving, resident


@dataclass(frozen=True, eq=False)
class ScalarMixes:
    """Probe l reads its own mix of layers 0 to l. The last one is the full scalar mix."""

    parameters: list[Tensor]  # mixing logits, scales, then `mlp_weights`; a row per probe
    mean: Tensor  # (layers, width), of the training vectors
    deviation: Tensor

    @property
    def weights(self) -> Tensor:
        """(probes, layers); each row sums to one."""
        return mixing_weights(self.parameters[0], self._tops)

    def accuracy(self, vectors: Tensor, targets: Tensor) -> Tensor:
        """(probes,) for (sentences, layers, width) vectors."""
        return self.right(vectors, targets).float().mean(dim=1)

    def right(self, vectors: Tensor, targets: Tensor) -> Tensor:
        """(probes, sentences): whether each probe gets each sentence right."""
        return _right(vectors, targets, self, self._tops)

    @property
    def _tops(self) -> Tensor:
        return torch.arange(len(self.parameters[0]))


def train_scalar_mixes(
    vectors: Tensor,
    targets: Tensor,
    validation_vectors: Tensor,
    validation_targets: Tensor,
    *,
    seed: int = 0,
    epochs: int = 200,
    hidden: int = 50,
    learning_rate: float = 1e-3,
    mix_learning_rate: float = 1e-3,
    batch_size: int = 64,
    device: str | torch.device = "cpu",
    journal: Journal | None = None,
) -> ScalarMixes:
    """Train all the cumulative probes at once, as `train_probes` does but without weight decay.

    Each layer is standardised first. Otherwise what all sentences share swamps what tells them
    apart, and with many classes the mix settles on a poor layer before the probe has learnt.

    Args:
        vectors: (sentences, layers, width). Mixing and mean pooling are both linear, so mixing
            pooled vectors equals pooling mixed tokens.
        targets: (sentences,) class numbers.
        mix_learning_rate: For the mixing logits, which Adam moves by about this much an update.
    """
    layers, width = check_vectors(vectors, validation_vectors)
    classes = count_outputs((len(vectors), targets), (len(validation_vectors), validation_targets))
    start = mlp_weights(torch.Generator().manual_seed(seed), width, hidden, classes)
    start = [torch.zeros(layers), torch.ones(1), *start]
    parameters = [torch.stack([value] * layers).to(device) for value in start]
    groups: list[dict[str, Any]] = [
        {"params": parameters[:1], "lr": mix_learning_rate},
        {"params": parameters[1:]},
    ]
    targets = targets.to(device)
    vectors, validation_vectors = resident([vectors, validation_vectors], device)
    held_out = (validation_vectors, validation_targets)
    mixes = ScalarMixes(parameters, *(moment.to(device) for moment in moments(vectors)))

    def gradients(rows: Tensor, left: Tensor) -> None:
        mixing, scale, *mlps = parameters
        batch = _standardised(take(vectors, rows), mixes).transpose(0, 1).contiguous()
        shares = mixing_weights(mixing, left)
        mixed = ((scale * shares) @ batch.flatten(1)).view(len(left), *batch.shape[1:])
        d_mixed = backpropagate(mixed, mlps, targets[rows]).mT @ mlps[0]
        d_layers = d_mixed.flatten(1) @ batch.flatten(1).T  # of scale times shares
        scale.grad = (d_layers * shares).sum(dim=1, keepdim=True)
        mixing.grad = scale * shares * (d_layers - scale.grad)

    best, _ = train_stack(
        parameters,
        torch.optim.Adam(groups, lr=learning_rate, fused=True),
        gradients,
        lambda left: _right(*held_out, mixes, left).float().mean(dim=1),
        groups=layers,
        sentences=len(vectors),
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
        journal=journal,
    )
    return ScalarMixes(best, mixes.mean.cpu(), mixes.deviation.cpu())


def mixing_weights(logits: Tensor, tops: Tensor) -> Tensor:
    """(probes, layers). `tops` has the highest layer that each probe may read."""
    above = (torch.arange(logits.shape[1]) > tops[:, None]).to(logits.device)
    return logits.masked_fill(above, -torch.inf).softmax(dim=-1)


def _standardised(vectors: Tensor, mixes: ScalarMixes) -> Tensor:
    return (vectors.to(mixes.mean) - mixes.mean).div_(mixes.deviation)


def _logits(vectors: Tensor, mixes: ScalarMixes, tops: Tensor) -> Tensor:
    """(probes, classes, sentences)."""
    mixing, scale, *mlps = mixes.parameters
    mixed = (scale * mixing_weights(mixing, tops)) @ _standardised(vectors, mixes)
    return apply_mlps(mixed, mlps)


def _right(vectors: Tensor, targets: Tensor, mixes: ScalarMixes, tops: Tensor) -> Tensor:
    def classes(part: Tensor) -> Tensor:
        return _logits(part, mixes, tops).argmax(dim=1)

    in_parts, batches = Halving(), vectors.split(EVALUATION_BATCH)
    predicted = torch.cat([part for batch in batches for part in in_parts(classes, batch)], dim=1)
    return predicted == targets.to(predicted.device)
