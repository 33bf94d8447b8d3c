"""What the probes share: seeded starting weights, and SentEval's loop for a stack of probes."""

import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import chain
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from lib.errors import InputError
from lib.support.devices import Halving
from lib.support.products import products

_CHECK_EVERY = 4  # passes between validation checks
PATIENCE = 6  # a probe stops at this many checks without improvement, counted in all
SAVE_EVERY = 5.0  # seconds; on a small task an epoch takes less time than saving it
EVALUATION_BATCH = 1024
_SUMMED_AT_ONCE = 256


def uniform(generator: torch.Generator, fan_in: int, *shape: int) -> Tensor:
    """PyTorch's default start for a linear layer's weight or bias, from our own generator."""
    return torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5, generator=generator)


def mlp_weights(generator: torch.Generator, width: int, hidden: int, outputs: int) -> list[Tensor]:
    """Hidden weight, hidden bias, output weight and output bias, in nn.Linear's layout."""
    return [
        uniform(generator, width, hidden, width),
        uniform(generator, width, hidden),
        uniform(generator, hidden, outputs, hidden),
        uniform(generator, hidden, outputs),
    ]


def apply_mlps(vectors: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """Apply a stack of probes, each layer's next to each other, with one product per layer.

    Args:
        vectors: (sentences, layers, width).
        weights: As `mlp_weights`, each with a first axis over the probes.

    Returns:
        (probes, outputs, sentences).
    """
    hidden_weight, hidden_bias, output_weight, output_bias = weights
    sentences, layers, width = vectors.shape
    hidden = products(hidden_weight.reshape(layers, -1, width), vectors.permute(1, 2, 0))
    hidden = hidden.view(*hidden_bias.shape, sentences) + hidden_bias[..., None]
    return torch.baddbmm(output_bias[..., None], output_weight, hidden.sigmoid())


def check_vectors(vectors: Tensor, validation_vectors: Tensor) -> tuple[int, int]:
    """Returns the number of layers and the width."""
    if vectors.ndim != 3 or vectors.shape[1:] != validation_vectors.shape[1:]:
        raise InputError(
            f"Got vectors of shapes {tuple(vectors.shape)} and {tuple(validation_vectors.shape)}. "
            "Give both as (sentences, layers, width)."
        )
    parts = chain(vectors.split(EVALUATION_BATCH), validation_vectors.split(EVALUATION_BATCH))
    if not all(end.isfinite() for part in parts if part.numel() for end in part.aminmax()):
        raise InputError("The vectors hold NaN or infinity. Remove those sentences.")
    return vectors.shape[1], vectors.shape[2]


def count_outputs(*splits: tuple[int, Tensor], classes: int | None = None) -> int:
    """Check (sentence count, targets) pairs. Returns the classes, or 1 for float targets."""
    if splits[0][1].dtype == torch.bool and splits[0][1].shape[1:] == (classes,):
        return splits[0][1].shape[1]  # several labels a row
    for sentences, targets in splits:
        if targets.shape != (sentences,) or not sentences:
            raise InputError(
                f"Got {sentences} sentences and targets of shape {tuple(targets.shape)}. "
                "Give at least one sentence, and one target for each."
            )
    targets = torch.cat([targets for _, targets in splits])
    if targets.is_floating_point():
        return 1
    if targets.min() < 0 or (len(targets.unique()) if classes is None else classes) < 2:
        raise InputError("Give at least two classes, numbered from 0.")
    if classes is not None and targets.max() >= classes:
        raise InputError(f"A target is {int(targets.max())}. Number {classes} classes from 0.")
    return classes or int(targets.max()) + 1


def moments(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Each coordinate's mean and standard deviation, (layers, width); 1 where constant."""
    mean, squares = torch.zeros(2, *vectors.shape[1:], dtype=torch.float64)
    for part in vectors.split(_SUMMED_AT_ONCE):
        mean += part.cpu().double().sum(dim=0) / len(vectors)
    for part in vectors.split(_SUMMED_AT_ONCE):
        squares += part.to("cpu", copy=True).double().sub_(mean).square_().sum(dim=0)
    deviation = (squares / len(vectors)).sqrt()
    # Anything smaller is the rounding of half precision, which scaling would turn into noise.
    return mean.float(), deviation.where(deviation > 1e-3 * mean.abs() + 1e-7, 1.0).float()


def row_weights(targets: Tensor, *, balanced: bool) -> Tensor:
    """(sentences,) with a mean of one; `balanced` gives every class present the same total."""
    if not balanced or targets.is_floating_point():
        return torch.ones(len(targets), device=targets.device)
    counts = targets.long().bincount()
    return len(targets) / (counts[targets.long()] * counts.count_nonzero())


def row_losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """(probes, sentences): each probe's loss on each sentence.

    Args:
        outputs: (probes, outputs, sentences).
        targets: (sentences,) class numbers for cross-entropy, or floats for squared error; or
            (sentences, outputs), where each output is a label with its own sigmoid.
    """
    if targets.ndim == 2:
        gold = targets.T.to(outputs).expand_as(outputs)
        return functional.binary_cross_entropy_with_logits(outputs, gold, reduction="none").sum(1)
    if targets.is_floating_point():
        return (outputs[:, 0] - targets).square()
    expanded = targets.long().expand(len(outputs), -1)
    return functional.cross_entropy(outputs, expanded, reduction="none")


class Journal(Protocol):
    """Somewhere to keep a run's state: whole numbers and tensors, nested in dicts and lists."""

    def load(self) -> dict[str, Any] | None: ...

    def save(self, state: dict[str, Any]) -> None: ...


def epochs_left(
    epochs: int,
    journal: Journal | None,
    tensors: Sequence[Tensor],
    optimizer: torch.optim.Optimizer,
    order: torch.Generator,
    *,
    pause: float = 0.0,
) -> Iterator[int]:
    """Epochs from 0, or from where the journal ends, with all else put back as it was then.

    Args:
        tensors: Everything else that training changes, which it must change in place.
        pause: The fewest seconds between two saves.
    """
    first, saved = 0, time.monotonic()
    if journal and (state := journal.load()):
        first = state["epochs"]
        order.set_state(state["order"].clone())
        for tensor, value in zip(tensors, state["tensors"], strict=True):
            tensor.data = value.to(tensor.device, copy=True)  # a stack shrinks as its probes stop
        kept = {
            n: {k: v.clone() for k, v in adam.items()} for n, adam in enumerate(state["optimizer"])
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": kept})
    for epoch in range(first, epochs):
        yield epoch
        due = journal and epoch + 1 < epochs and time.monotonic() - saved >= pause
        if journal and due and not any(tensor.isnan().any() for tensor in tensors):
            entries = [item for _, item in sorted(optimizer.state_dict()["state"].items())]
            state = {"tensors": [t.detach() for t in tensors], "optimizer": entries}
            journal.save(deepcopy(state) | {"epochs": epoch + 1, "order": order.get_state()})
            saved = time.monotonic()


def updater(
    optimizer: torch.optim.Optimizer, loss: Callable[[Tensor], Tensor]
) -> Callable[[Tensor], None]:
    """A function that makes one update from some rows, however little memory there is.

    Args:
        loss: A mean over the rows that it is given, so that the parts of a batch add up.
    """
    in_parts = Halving()

    @torch.enable_grad()
    def update(rows: Tensor) -> None:
        in_parts(
            lambda part: (loss(part) * (len(part) / len(rows))).backward(),
            rows,
            reset=optimizer.zero_grad,
        )
        optimizer.step()

    return update


class OwnRates:
    """Makes one optimizer clip and slow each probe of a stack as if it had an optimizer of its own.

    Attributes:
        rates: (probes,) shares of the learning rate.
    """

    def __init__(
        self, optimizer: torch.optim.Optimizer, parameters: Sequence[Tensor], largest_norm: float
    ) -> None:
        self.rates = torch.ones(len(parameters[0]))
        self._parameters, self._largest_norm = parameters, largest_norm
        self._before: list[Tensor] = []
        optimizer.register_step_pre_hook(self._clip)
        optimizer.register_step_post_hook(self._slow)

    @torch.no_grad()
    def _clip(self, *_: object) -> None:
        gradients = [weight.grad for weight in self._parameters if weight.grad is not None]
        norms = torch.stack([grad.flatten(1).norm(dim=1) for grad in gradients]).norm(dim=0)
        for probe in (norms > self._largest_norm).nonzero().flatten().tolist():
            for gradient in gradients:
                gradient[probe] *= self._largest_norm / norms[probe]
        self._before = [weight.clone() for weight in self._parameters if self.rates.min() < 1]

    @torch.no_grad()
    def _slow(self, *_: object) -> None:
        """Adam's step is in proportion to its rate, so a part of it can be taken back."""
        for weight, before in zip(self._parameters, self._before, strict=False):
            weight.lerp_(before, (1 - self.rates).to(weight).view(-1, *[1] * (weight.ndim - 1)))


def train_stack(
    parameters: Sequence[Tensor],
    optimizer: torch.optim.Optimizer,
    gradients: Callable[[Tensor, Tensor], None],
    validate: Callable[[Tensor], Tensor],
    *,
    groups: int,
    sentences: int,
    epochs: int,
    batch_size: int,
    seed: int,
    patience: int = PATIENCE,
    journal: Journal | None = None,
) -> tuple[list[Tensor], Tensor]:
    """Train independent probes side by side, each with its own early stopping.

    Args:
        parameters: Tensors whose first axis runs over the probes, group by group. Once all of a
            group have stopped, it is cut out of them.
        gradients: Sets every `grad`, from training rows and the numbers of the groups left.
        validate: From those numbers, a validation score for each probe left. Higher is better, and
            none exceeds 1. Ties go to the earlier check and to the earlier probe of a group, so a
            probe that scores 1 stops, and so do those after it.

    Returns:
        Each probe's parameters at its best check, and its score there, on the CPU.
    """
    if epochs < 1:
        raise InputError("Train for at least one epoch.")
    best = [parameter.detach().clone() for parameter in parameters]
    best_score = torch.full((len(best[0]),), -torch.inf, device=best[0].device)
    misses = torch.zeros_like(best_score)
    order = torch.Generator().manual_seed(seed)
    probes = torch.arange(len(misses), device=misses.device).view(groups, -1)
    left = torch.arange(groups)

    def going_on() -> Tensor:
        return (misses < patience).view(groups, -1).any(dim=1).cpu()

    changing = [*parameters, *best, best_score, misses]
    for epoch in epochs_left(epochs, journal, changing, optimizer, order, pause=SAVE_EVERY):
        if len(parameters[0]) < probes[left].numel():  # resumed from the journal
            left = left[going_on()]
        for rows in torch.randperm(sentences, generator=order).split(batch_size):
            gradients(rows, left)
            optimizer.step()
        if (epoch + 1) % _CHECK_EVERY and epoch + 1 < epochs:
            continue
        with torch.no_grad():
            score, active = validate(left), probes[left].flatten()
            improved = (score > best_score[active]) & (misses[active] < patience)
            misses[active] += ~improved
            best_score[active[improved]] = score[improved]
            for kept, parameter in zip(best, parameters, strict=True):
                kept.index_copy_(
                    0, active[improved], parameter.index_select(0, improved.nonzero()[:, 0])
                )
            misses[(best_score >= 1).view(groups, -1).cumsum(dim=1).flatten() > 0] = patience
        staying = going_on()[left]
        if not staying.any():
            break
        if not staying.all():
            _keep(parameters, optimizer, staying.repeat_interleave(probes.shape[1]))
            left = left[staying]
    return [kept.cpu() for kept in best], best_score.cpu()


def _keep(parameters: Sequence[Tensor], optimizer: torch.optim.Optimizer, rows: Tensor) -> None:
    """Cut the parameters, and Adam's moments of them, down to these rows."""
    for parameter in parameters:
        parameter.data, parameter.grad = parameter.data[rows], None
        state = optimizer.state[parameter]
        state |= {name: state[name][rows] for name in ("exp_avg", "exp_avg_sq")}
