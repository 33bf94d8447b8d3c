"""Diagnostic classifiers on sentence vectors.

A probe is linear, sigmoid, linear, as in SentEval and Jawahar et al. (2019). Integer targets
are classes; float targets make it a regression, which is right when it rounds to the target.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lib.errors import InputError, unknown
from lib.fitting.gradients import backpropagate, gradient_of
from lib.fitting.streaming import take
from lib.fitting.training import (
    EVALUATION_BATCH,
    PATIENCE,
    Journal,
    apply_mlps,
    check_vectors,
    count_outputs,
    mlp_weights,
    moments,
    row_losses,
    row_weights,
    train_stack,
)
from lib.support.devices import Halving, resident, usual_settings
from lib.support.tensors import as_tensor

__all__ = ["LinearProbe", "Probes", "train_probes"]

WEIGHT_DECAYS = (1e-5, 1e-4, 1e-3, 1e-2)
_CHECKED_AT_ONCE = 512
_FORMAT = 1  # of a saved LinearProbe


@dataclass(frozen=True, eq=False)
class Probes:
    """One trained probe per layer. Call it on vectors for logits, or for the estimate.

    Attributes:
        hidden_weight: (layers, hidden, width).
        hidden_bias: (layers, hidden).
        output_weight: (layers, outputs, hidden); one output means a regression.
        output_bias: (layers, outputs).
        weight_decay: (layers,) as chosen on the validation data.
        validation_accuracy: (layers,).
    """

    hidden_weight: Tensor
    hidden_bias: Tensor
    output_weight: Tensor
    output_bias: Tensor
    weight_decay: Tensor
    validation_accuracy: Tensor

    @property
    def regression(self) -> bool:
        return self.output_bias.shape[1] == 1

    def __call__(self, vectors: Tensor) -> Tensor:
        """(sentences, layers, width) to (sentences, layers, outputs)."""
        vectors = as_tensor(vectors)
        weights = (self.hidden_weight, self.hidden_bias, self.output_weight, self.output_bias)
        here = [weight.to(vectors.device) for weight in weights]
        return apply_mlps(vectors.float(), here).permute(2, 0, 1)

    def predict(self, vectors: Tensor) -> Tensor:
        """(sentences, layers): the likeliest class, or the unrounded estimate."""
        outputs = map(self, as_tensor(vectors).split(EVALUATION_BATCH))
        return torch.cat([o[..., 0] if self.regression else o.argmax(dim=-1) for o in outputs])

    def accuracy(self, vectors: Tensor, targets: Tensor) -> Tensor:
        """(layers,) share of sentences that each probe gets right."""
        predicted = self.predict(vectors)
        predicted = predicted.round() if self.regression else predicted
        return (predicted == as_tensor(targets)[:, None].to(predicted.device)).float().mean(dim=0)


@dataclass(frozen=True, eq=False)
class LinearProbe:
    """One layer's probe, from `Study.probe`. It needs neither the study nor the store.

    Attributes:
        weights: (width,) for two classes or a numeric label, and otherwise (classes, width).
        bias: A scalar, or (classes,).
        classes: The labels, in sorted order. A numeric label has none.
        layer: Whose vectors it reads.
    """

    weights: Tensor
    bias: Tensor
    classes: tuple[Any, ...]
    layer: int

    def __call__(self, vectors: Any) -> Tensor:
        """Raw (..., width) vectors, as a tensor or an array, to logits or estimates.

        Two classes give (...), for the later class. More give (..., classes).
        """
        vectors, width = as_tensor(vectors).float(), self.weights.shape[-1]
        if vectors.shape[-1:] != (width,):
            raise InputError(
                f"The vectors have the shape {tuple(vectors.shape)}. Give (..., {width})."
            )
        logits = torch.inner(vectors, self.weights.to(vectors.device))
        return logits.to(self.bias.dtype) + self.bias.to(vectors.device)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a safetensors file. Labels that JSON cannot hold, such as dates, become text."""
        about = {"format": _FORMAT, "classes": self.classes, "layer": self.layer}
        tensors = {"weights": self.weights.contiguous(), "bias": self.bias}
        content = save(tensors, {"probebook": json.dumps(about, default=str)})
        Path(path).expanduser().write_bytes(content)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "LinearProbe":
        try:
            with safe_open(Path(path).expanduser(), "pt") as file:
                about = json.loads((file.metadata() or {})["probebook"])
                if about["format"] > _FORMAT:
                    raise InputError(f"{path} is from a newer Probebook. Upgrade to load it.")
                # Cloned, or they would change with the file.
                weights, bias = (file.get_tensor(name).clone() for name in ("weights", "bias"))
        except (SafetensorError, KeyError, OSError) as error:
            raise InputError(
                f"Cannot load a probe from {path} ({error}). Give a file that `save` wrote."
            ) from error
        return cls(weights, bias, tuple(about["classes"]), about["layer"])


@usual_settings()
def train_probes(
    vectors: Tensor,
    targets: Tensor,
    validation_vectors: Tensor,
    validation_targets: Tensor,
    *,
    seed: int = 0,
    epochs: int = 200,
    weight_decays: Sequence[float] = WEIGHT_DECAYS,
    hidden: int = 50,
    learning_rate: float = 1e-3,
    batch_size: int = 64,
    patience: int = PATIENCE,
    classes: int | None = None,
    standardise: bool = False,
    balanced: bool = False,
    select_by: str = "accuracy",
    device: str | torch.device = "cpu",
    journal: Journal | None = None,
) -> Probes:
    """Train a probe for every layer and weight decay at once, and keep each layer's best.

    The probes share starting weights and batches, both set by the seed, and nothing else: each
    ends as it would alone. Validation runs every fourth epoch, and a probe stops once
    `patience` checks in all have brought no gain, or once nothing could be chosen over a perfect
    score. Ties go to the earlier check and weight decay.

    Args:
        vectors: (sentences, layers, width), in any precision; batches become float32.
        targets: (sentences,) class numbers from 0, or floats.
        weight_decays: Adam's coupled L2 penalties to choose from.
        classes: How many there are, where the targets given may lack some.
        standardise: Learn on coordinates scaled to the training mean and deviation, which keeps
            large activations from saturating the probe. The result still takes raw vectors.
        balanced: Weigh every class equally in the loss.
        select_by: What validation compares: `accuracy`, or the `loss`, which is steadier on few
            sentences and suits a target that is not a whole number.
        journal: An object whose `save(state)` is called every few seconds, at the end of an epoch.
            If its `load()` returns such a state, training goes on from there.
    """
    if select_by not in ("accuracy", "loss"):
        raise unknown("select_by", select_by, ("accuracy", "loss"))
    vectors, validation_vectors = as_tensor(vectors), as_tensor(validation_vectors)
    targets, validation_targets = as_tensor(targets), as_tensor(validation_targets)
    seed = int(seed)
    layers, width = check_vectors(vectors, validation_vectors)
    splits = (len(vectors), targets), (len(validation_vectors), validation_targets)
    outputs = count_outputs(*splits, classes=classes)
    centre, spread = 0.0, 1.0
    fitted, checked = targets, validation_targets
    if outputs == 1 and targets.ndim == 1:
        # Adam moves a weight by about the learning rate per update, so on a small training set
        # the output could never reach raw targets such as 28.
        centre, spread = float(targets.mean()), float(targets.std(correction=0)) or 1.0
        fitted, checked = ((values.float() - centre) / spread for values in (fitted, checked))
    fitted, checked = fitted.to(device), checked.to(device)
    emphasis, checked_emphasis = (row_weights(t, balanced=balanced) for t in (fitted, checked))
    shift, scale = moments(vectors) if standardise else (torch.zeros(()), torch.ones(()))
    vectors, checked_vectors = resident([vectors, validation_vectors], device)
    shift_here, scale_here = shift.to(device), scale.to(device)

    decay = torch.tensor(list(weight_decays), dtype=torch.float32).repeat(layers)
    penalty = decay.to(device)
    start = mlp_weights(torch.Generator().manual_seed(seed), width, hidden, outputs)
    weights = [torch.stack([weight] * len(decay)).to(device) for weight in start]

    def inputs(source: Tensor, rows: Tensor, left: Tensor) -> Tensor:
        """(layers left, rows, width), contiguous so that no product has to copy it."""
        batch = take(source, rows).to(device).transpose(0, 1)
        batch = batch if len(left) == layers else batch.index_select(0, left.to(device))
        batch = batch.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
        if standardise:
            batch.sub_(shift_here[left, None]).div_(scale_here[left, None])
        return batch

    def gradients(rows: Tensor, left: Tensor) -> None:
        backpropagate(inputs(vectors, rows, left), weights, fitted[rows], emphasis[rows])
        for weight in weights:
            flat = weight.flatten(1)
            gradient_of(weight).view_as(flat).addcmul_(flat, penalty[: len(flat), None])

    def merits(rows: Tensor, left: Tensor) -> Tensor:
        logits = apply_mlps(inputs(checked_vectors, rows, left).transpose(0, 1), weights)
        if select_by == "loss":
            return -row_losses(logits, checked[rows]) * checked_emphasis[rows]
        guess = (logits[:, 0] * spread + centre).round() if outputs == 1 else logits.argmax(1)
        return (guess == validation_targets[rows].float().to(device)).float()

    def validate(left: Tensor) -> Tensor:
        """Score the probes in parts: with a thousand classes, all the logits take gigabytes."""
        batches = torch.arange(len(checked)).split(_CHECKED_AT_ONCE)
        parts = (in_parts(lambda rows: merits(rows, left), batch) for batch in batches)
        return torch.cat([part for batch in parts for part in batch], dim=-1).mean(dim=-1)

    in_parts = Halving()
    best, merit = train_stack(
        weights,
        torch.optim.Adam(weights, lr=learning_rate, fused=True),
        gradients,
        validate,
        groups=layers,
        sentences=len(vectors),
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
        patience=patience,
        journal=journal,
    )
    chosen = torch.arange(layers) * len(weight_decays) + merit.view(layers, -1).argmax(dim=1)
    hidden_weight, hidden_bias, output_weight, output_bias = (weight[chosen] for weight in best)
    if standardise:
        hidden_weight = hidden_weight / scale[:, None]
        hidden_bias = hidden_bias - (hidden_weight * shift[:, None]).sum(dim=-1)
    probes = Probes(
        hidden_weight,
        hidden_bias,
        output_weight * spread,
        output_bias * spread + centre,
        decay[chosen],
        merit[chosen],
    )
    if select_by == "accuracy" or targets.ndim == 2:
        return probes
    accuracies = probes.accuracy(validation_vectors, validation_targets).cpu()
    return replace(probes, validation_accuracy=accuracies)
