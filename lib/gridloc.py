"""GridLoc (Niu et al. 2022): a probe that learns which tokens and layers to read.

`GridLoc` is the probe as the paper defines it. `train_gridloc` trains many seeds of it at once.
Both read whichever layers they are given; the paper gives them all but layer 0.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lib.errors import InputError
from lib.fitting.gridloc_stack import forward_all
from lib.fitting.training import (
    Journal,
    count_outputs,
    epochs_left,
    row_losses,
    row_weights,
    updater,
)
from lib.support.devices import Halving, resident, usual_settings
from lib.support.tensors import as_tensor, as_tensors

__all__ = ["GridLoc", "GridLocRuns", "Locations", "train_gridloc"]

_EVALUATION_BATCH = 64


class GridLoc(nn.Module):
    """One probe, written plainly."""

    def __init__(self, width: int, classes: int, *, hidden: int = 50) -> None:
        super().__init__()
        self.rnn = nn.RNN(width, hidden, batch_first=True)
        # A bias would cancel in the softmax, so the two scorers have none.
        self.token_scorer = nn.Linear(hidden, 1, bias=False)
        self.layer_scorer = nn.Linear(width, 1, bias=False)
        self.classifier = nn.Sequential(
            nn.Linear(width, hidden), nn.Sigmoid(), nn.Linear(hidden, classes)
        )

    def forward(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns logits, token weights (batch, layers, tokens) and layer weights (batch, layers).

        Args:
            states: (batch, layers, tokens, width), padded on the right.
            mask: (batch, tokens), False at padding.
        """
        states, mask = as_tensor(states).to(self.layer_scorer.weight), as_tensor(mask).bool()
        recurrent, _ = self.rnn(states.flatten(0, 1))
        token_scores = self.token_scorer(recurrent).view(states.shape[:3])
        token_weights = token_scores.masked_fill(~mask[:, None], -torch.inf).softmax(dim=-1)
        per_layer = torch.einsum("blt,bltd->bld", token_weights, states)
        layer_weights = self.layer_scorer(per_layer).squeeze(-1).softmax(dim=-1)
        sentence = torch.einsum("bl,bld->bd", layer_weights, per_layer)
        return self.classifier(sentence), token_weights, layer_weights


@dataclass(frozen=True, eq=False)
class Locations:
    """What each seed's probe makes of some sentences.

    Attributes:
        logits: (seeds, sentences, classes).
        layer_weights: (seeds, sentences, layers); they sum to one over the layers.
        token_weights: For each sentence, (seeds, tokens, layers); they sum to one over the tokens.
    """

    logits: Tensor
    layer_weights: Tensor
    token_weights: list[Tensor]


@dataclass(frozen=True, eq=False)
class GridLocRuns:
    """Several seeds' probes at their best epochs, and a record of every epoch.

    Attributes:
        parameters: `GridLoc`'s state dict, each tensor with a first axis over the seeds.
        updates: (epochs,) the number of updates made by the end of each epoch.
        validation_accuracy: (seeds, epochs).
        mean_layer_weights: (seeds, epochs, layers) over the tracked sentences.
        top_layer_counts: (seeds, epochs, layers) tracked sentences that weigh each layer most.
    """

    seeds: list[int]
    parameters: dict[str, Tensor]
    updates: Tensor
    validation_accuracy: Tensor
    mean_layer_weights: Tensor
    top_layer_counts: Tensor

    @property
    def best_epoch(self) -> Tensor:
        """(seeds,) from 0: the highest validation accuracy, and the earliest on ties."""
        return self.validation_accuracy.argmax(dim=1)

    def probe(self, run: int) -> GridLoc:
        """The probe of the seed at this place in `seeds`."""
        parameters = {name: value[run] for name, value in self.parameters.items()}
        classes, hidden = parameters["classifier.2.weight"].shape
        with torch.device("meta"):  # which draws no weights, and so leaves the random stream alone
            probe = GridLoc(_width(self.parameters), classes, hidden=hidden)
        probe.load_state_dict(parameters, assign=True)
        return probe.requires_grad_(False)

    def locate(self, states: Sequence[Tensor], *, device: str | torch.device = "cpu") -> Locations:
        """Map any sentences, each (tokens, layers, width), with the best epochs' probes."""
        states = as_tensors(states)
        _check_states(states, (self.mean_layer_weights.shape[-1], _width(self.parameters)))
        return _locate({name: value.to(device) for name, value in self.parameters.items()}, states)


@usual_settings()
def train_gridloc(
    states: Sequence[Tensor],
    targets: Tensor,
    validation_states: Sequence[Tensor],
    validation_targets: Tensor,
    *,
    tracked_states: Sequence[Tensor] | None = None,
    seeds: Sequence[int] = (0,),
    batch_seed: int = 0,
    epochs: int = 30,
    hidden: int = 50,
    learning_rate: float = 1e-4,
    batch_size: int = 64,
    similar_lengths: bool = True,
    balanced: bool = False,
    device: str | torch.device = "cpu",
    on_update: Callable[[], object] | None = None,
    journal: Journal | None = None,
) -> GridLocRuns:
    """Train one probe per seed, side by side, with Adam and cross-entropy.

    Args:
        states: For each sentence, (tokens, layers, width), unpadded, in any precision.
        targets: (sentences,) class numbers from 0.
        tracked_states: The sentences whose layer weights are recorded after each epoch, by default
            the validation ones. They play no part in training or in choosing the best epoch.
        seeds: A seed sets one probe's starting weights, and nothing else.
        batch_seed: Sets the batches, which all the probes share.
        similar_lengths: Batch sentences of about one length, which is faster. Turn it off where
            length predicts the label, or each batch will hold a single class.
        balanced: Weigh every class equally, in the loss and in the validation accuracy.
        on_update: Called after every update, for a progress bar.
        journal: An object whose `save(state)` is called after every epoch. If its `load()` returns
            such a state, training goes on from there.
    """
    states, validation_states = as_tensors(states), as_tensors(validation_states)
    targets, validation_targets = as_tensor(targets).cpu(), as_tensor(validation_targets).cpu()
    seeds, batch_seed = [int(seed) for seed in seeds], int(batch_seed)
    classes = count_outputs((len(states), targets), (len(validation_states), validation_targets))
    if targets.is_floating_point() or not seeds or epochs < 1:
        raise InputError("GridLoc needs whole-number classes, a seed and an epoch.")
    tracked = validation_states if tracked_states is None else as_tensors(tracked_states)
    for sentences in (states, validation_states, tracked):
        _check_states(sentences, tuple(states[0].shape[1:]))
    _, layers, width = states[0].shape

    starts = [_starting_weights(seed, width, classes, hidden) for seed in seeds]
    best = {name: torch.stack([start[name] for start in starts]) for name in starts[0]}
    parameters = {name: value.clone().to(device).requires_grad_() for name, value in best.items()}
    optimizer = torch.optim.Adam(parameters.values(), lr=learning_rate, fused=True)
    order = torch.Generator().manual_seed(batch_seed)
    lengths = torch.tensor([len(sentence) for sentence in states])
    accuracy = torch.full((len(seeds), epochs), -1.0)
    means = torch.zeros(len(seeds), epochs, layers)
    counts = torch.zeros(len(seeds), epochs, layers, dtype=torch.long)

    tracks_validation = tracked is validation_states
    states, validation_states = resident(states, device), resident(validation_states, device)
    tracked = validation_states if tracks_validation else resident(tracked, device)

    emphasis, checked_emphasis = (
        row_weights(t, balanced=balanced) for t in (targets, validation_targets)
    )

    def loss(rows: Tensor) -> Tensor:
        logits, _, _ = forward_all(parameters, [states[row] for row in rows.tolist()])
        losses = row_losses(logits.mT, targets[rows].to(device)) * emphasis[rows].to(device)
        return losses.mean(dim=-1).sum()

    update = updater(optimizer, loss)
    changing = [*parameters.values(), *best.values(), accuracy, means, counts]
    for epoch in epochs_left(epochs, journal, changing, optimizer, order):
        for rows in _batches(lengths, batch_size, similar_lengths, order):
            update(rows)
            if on_update:
                on_update()
        located = _locate(parameters, validation_states)
        now = ((located.logits.argmax(dim=-1) == validation_targets) * checked_emphasis).mean(dim=1)
        improved = now > accuracy.max(dim=1).values
        accuracy[:, epoch] = now
        for name, value in parameters.items():
            best[name][improved] = value.detach().cpu()[improved]
        if not tracks_validation:
            located = _locate(parameters, tracked)
        means[:, epoch] = located.layer_weights.mean(dim=1)
        top_layers = located.layer_weights.argmax(dim=-1)
        counts[:, epoch] = nn.functional.one_hot(top_layers, layers).sum(dim=1)

    updates = torch.arange(1, epochs + 1) * len(lengths.split(batch_size))
    return GridLocRuns(list(seeds), best, updates, accuracy, means, counts)


def _starting_weights(seed: int, width: int, classes: int, hidden: int) -> dict[str, Tensor]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return GridLoc(width, classes, hidden=hidden).state_dict()


def _batches(
    lengths: Tensor, size: int, similar_lengths: bool, order: torch.Generator
) -> Iterator[Tensor]:
    rows = torch.randperm(len(lengths), generator=order)
    if similar_lengths:
        # Jitter lets neighbouring lengths mix, so that batches differ from epoch to epoch.
        jitter = 2 * torch.rand(len(rows), generator=order)
        rows = rows[(lengths[rows] + jitter).argsort(stable=True)]
    batches = rows.split(size)
    for index in torch.randperm(len(batches), generator=order):
        yield batches[index]


@torch.no_grad()
def _locate(parameters: dict[str, Tensor], states: Sequence[Tensor]) -> Locations:
    by_length = torch.tensor([len(sentence) for sentence in states]).argsort(stable=True)
    by_row, in_parts = {}, Halving()

    def work(rows: Tensor) -> None:
        outputs = forward_all(parameters, [states[row] for row in rows.tolist()])
        logits, tokens, layers = (output.cpu() for output in outputs)
        for at, row in enumerate(rows.tolist()):
            by_row[row] = logits[:, at], layers[:, at], tokens[:, at, :, : len(states[row])].mT

    for rows in by_length.split(_EVALUATION_BATCH):
        in_parts(work, rows)
    all_logits, all_layers, all_tokens = zip(*(by_row[r] for r in range(len(states))), strict=True)
    return Locations(torch.stack(all_logits, 1), torch.stack(all_layers, 1), list(all_tokens))


def _width(parameters: dict[str, Tensor]) -> int:
    return parameters["layer_scorer.weight"].shape[-1]


def _check_states(states: Sequence[Tensor], shape: tuple[int, ...]) -> None:
    if not len(states):
        raise InputError("Give at least one sentence.")
    for row, sentence in enumerate(states):
        if sentence.ndim != 3 or not len(sentence) or tuple(sentence.shape[1:]) != shape:
            raise InputError(
                f"Sentence {row + 1} has states of shape {tuple(sentence.shape)}. Give each as "
                f"(tokens, layers, width), with the same layers and width: {shape}."
            )
