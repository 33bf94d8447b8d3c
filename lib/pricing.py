"""What a plan will cost in time, memory and disk, from its sizes and a moment's measurement."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from lib.budget import GB
from lib.checkpoints import Checkpoint
from lib.experiments.base import describe_model, measure_model
from lib.jobs import Job, parts
from lib.runner import Runner
from lib.stages import Stage
from lib.vectors import Vectors, combine

_SAMPLE = 200  # sentences tokenised to estimate a stage's tokens
_HIDDEN, _BATCH, _DECAYS = 50, 64, 4
_USUAL_EPOCHS = 60  # after which early stopping has ended most sweeps
# The constants below were fitted to runs on a CPU. Overheads are in seconds at this speed.
_FITTED_AT = 300e9
_PAGE_SECONDS, _RENDER_SECONDS = 10.0, 10.0
_PROCESS_BYTES, _SENTENCE_BYTES = 0.6 * GB, 3000


@dataclass
class Price:
    """An estimate for a list of stages.

    Attributes:
        seconds: For each stage.
        disk: For each stage, the bytes of vectors that must be there at once.
        new_vectors, results: Bytes to be written in all.
        overlap: The most bytes of vectors that are ever in use or still to be used.
    """

    seconds: list[float] = field(default_factory=list)
    disk: list[float] = field(default_factory=list)
    sentences: int = 0
    new_sentences: int = 0
    new_vectors: float = 0
    overlap: float = 0
    results: float = 0
    memory: float = _PROCESS_BYTES


@dataclass(frozen=True)
class _Shape:
    layers: int  # with layer 0
    width: int
    weights: int
    multiplied: int
    tokens_per_character: float

    @property
    def vector(self) -> int:
        return self.layers * self.width

    def tokens(self, sentences: Sequence[str]) -> float:
        return self.tokens_per_character * sum(map(len, sentences))


def page_seconds(pages: int) -> float:
    return pages * _PAGE_SECONDS + _RENDER_SECONDS


def matmul_rate(device: torch.device, *, seconds: float = 0.3) -> float:
    """The best float32 operations a second seen in that time."""
    left, right = torch.randn(2, 1536, 1536, device=device)
    best, started = math.inf, time.perf_counter()
    while (now := time.perf_counter()) - started < seconds or best == math.inf:
        (left @ right)[0, 0].item()
        best = min(best, time.perf_counter() - now)
    return 2 * 1536**3 / best


class Pricer:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._shapes: dict[tuple[str, tuple[str, ...]], _Shape] = {}

    @cached_property
    def _rate(self) -> float:
        return matmul_rate(self._runner.device)

    def price(self, stages: Sequence[Stage]) -> Price:
        price = Price()
        # model and fingerprint: first stage, last stage, bytes
        lives: dict[tuple[str, str], tuple[int, int, float]] = {}
        for at, stage in enumerate(stages):
            seconds = disk = 0.0
            for checkpoint, needs in combine(stage.requests).items():
                shape = self._shape(checkpoint, [text for text, _ in needs.values()])
                shelf = self._runner.vectors.shelf(checkpoint)
                for name, (text, with_tokens) in needs.items():
                    tokens = shape.tokens_per_character * len(text)
                    size = 2 * shape.vector * (1 + tokens if with_tokens else 3)
                    first, _, earlier = lives.get((checkpoint.key, name), (at, at, 0))
                    lives[checkpoint.key, name] = (first, at, max(size, earlier))
                    disk += size
                    if not shelf.has(name, with_tokens):
                        price.new_vectors += max(size - earlier, 0)
                        price.new_sentences += not earlier
                        seconds += 0 if earlier else self._encoding(shape, tokens)
                shard = (
                    3 * 2 * shape.vector * min(shape.tokens([t for t, _ in needs.values()]), 8000)
                )
                working = 4 * shape.weights + shard + _SENTENCE_BYTES * len(needs)
                price.memory = max(price.memory, _PROCESS_BYTES + working)
            for job in stage.jobs:
                own, size = self._job(job)
                seconds, price.results = seconds + own, price.results + size
            price.seconds.append(seconds)
            price.disk.append(disk)
        alive = [0.0] * len(stages)
        for first, last, size in lives.values():
            for at in range(first, last + 1):
                alive[at] += size
        price.sentences, price.overlap = len(lives), max(alive, default=0)
        price.memory += 300 * len(lives)  # the plan itself
        return price

    def _shape(self, checkpoint: Checkpoint, sentences: Sequence[str]) -> _Shape:
        sample = tuple(sentences[:: max(1, len(sentences) // _SAMPLE)]) or ("a",)
        if (checkpoint.key, sample) not in self._shapes:
            tokens = sum(map(len, self._runner.encoder(checkpoint).tokenize(sample)))
            depth = describe_model(checkpoint, self._runner).depth
            sizes, rate = measure_model(checkpoint, self._runner), tokens / sum(map(len, sample))
            self._shapes[checkpoint.key, sample] = _Shape(
                depth + 1, **sizes, tokens_per_character=rate
            )
        return self._shapes[checkpoint.key, sample]

    def _encoding(self, shape: _Shape, tokens: float) -> float:
        return tokens * 2 * shape.multiplied / (0.75 * self._rate)

    def _job(self, job: Job) -> tuple[float, float]:
        """Seconds, and the bytes of the result."""
        inputs, kind = job.inputs, job.recipe.kind
        slower = max(1.0, _FITTED_AT / self._rate) ** 0.5
        if kind == "attention-norms":
            sentences = inputs["originals"] + inputs["inversions"]
            shape = self._shape(inputs["encoder"], sentences)
            tokens = shape.tokens(sentences)
            return 1.5 * self._encoding(shape, tokens), 8 * shape.layers * tokens**2 / len(
                sentences
            )
        if kind == "tsne":
            points = min(
                inputs["sample"].inputs["limit"], len(inputs["sample"].inputs["encoding"].sentences)
            )
            return slower * len(inputs["layers"]) * points / 400, 50 * points * len(
                inputs["layers"]
            )
        if kind == "baselines":
            fits = len(inputs["folds"]) * (inputs["name"] != "majority class")
            return slower * fits * (0.1 + len(inputs["texts"]) / 10_000), 8 * len(inputs["texts"])
        read = [item for item in parts(inputs) if isinstance(item, Vectors)]
        if not read:
            return 0.1, 0
        shape = self._shape(read[0].checkpoint, read[0].sentences)
        operations, steps, size = _work(kind, inputs, shape, read)
        passing = inputs.get("probes")  # probes that are not kept are trained by their one user
        if isinstance(passing, Job) and passing.recipe.kind is None:
            operations, steps, _ = _work("fold-probes", passing.inputs, shape, read)
        return operations / self._rate + slower * (0.02 + 0.001 * steps), size


def _work(
    kind: str | None, inputs: dict[str, Any], shape: _Shape, read: list[Vectors]
) -> tuple[float, float, float]:
    """Operations' worth of time at the peak rate, small steps of a millisecond, and bytes kept."""
    tokens = [shape.tokens(request.sentences) for request in read]
    options = inputs.get("options", inputs)
    if kind == "gridloc":
        seeds, epochs = len(options["seeds"]), options["epochs"]
        train, held_out = shape.tokens(inputs["train"].sentences), sum(tokens)
        passes = epochs * (2 * train + (held_out - train))
        batches = len(inputs["train"].sentences) / options.get("batch_size", _BATCH)
        steps = 15 * epochs * batches
        return (
            passes * shape.vector * (3 * _HIDDEN * seeds + 300),
            steps,
            8 * seeds * _HIDDEN * shape.width,
        )
    if kind in ("probes", "fold-probes", "scalar-mixes", "online-code"):
        rows = (
            len(inputs["train"].sentences)
            if "train" in inputs
            else len(inputs.get("order") or inputs["fold"][0])
        )
        updates = min(options["epochs"], _USUAL_EPOCHS) * math.ceil(rows / _BATCH)
        hidden = shape.vector * options.get("hidden", _HIDDEN)
        weights = hidden * (1 if kind == "scalar-mixes" else _DECAYS)
        size = 4 * hidden * (kind in ("probes", "fold-probes"))
        return updates * weights * 900, updates, size
    seeds = len(getattr(inputs.get("runs"), "inputs", {}).get("options", {}).get("seeds", [0]))
    if kind == "gridloc-maps":
        return (
            tokens[0] * shape.vector * (3 * _HIDDEN * seeds + 300),
            0,
            4 * seeds * shape.layers * tokens[0],
        )
    if kind in ("saliency", "fold-saliency", "distances", "tokens", "table-tokens"):
        return sum(tokens) * shape.vector * 300, 0, 4 * shape.layers * tokens[0]
    if kind == "token-samples":
        return 0, tokens[0] / 300, 2 * shape.vector * inputs["limit"]
    sentences = len(read[0].sentences)
    return sentences * shape.vector * 500, 0, 8 * shape.layers * sentences
