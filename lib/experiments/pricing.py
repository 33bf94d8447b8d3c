"""What a plan will cost in time, memory and disk, from its sizes and a moment's measurement."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import torch

from lib.experiments.costs import Cost, Shape, job_cost
from lib.experiments.experiment import describe_model, model_size
from lib.jobs.runner import Runner
from lib.jobs.stages import Stage
from lib.models.checkpoints import Checkpoint
from lib.store.budget import GB
from lib.store.vectors import Needs, combine

_SAMPLE = 200  # sentences tokenised to estimate a request's tokens
_SHARD_TOKENS = 8000
_FITTED_AT = 300e9  # operations a second on the machine where the overheads were measured
_JOB_SECONDS, _PAGE_SECONDS, _RENDER_SECONDS = 0.02, 4.0, 10.0
_PROCESS_BYTES, _SENTENCE_BYTES, _PLANNED_BYTES = 0.6 * GB, 3000, 1000


@dataclass
class Price:
    """An estimate for a list of stages. Sizes are in bytes.

    Attributes:
        seconds, results: For each stage.
        vectors: For each stage, those that it reads.
        alive: For each stage, those too that are kept for a later one.
    """

    seconds: list[float] = field(default_factory=list)
    results: list[float] = field(default_factory=list)
    vectors: list[float] = field(default_factory=list)
    alive: list[float] = field(default_factory=list)
    sentences: int = 0
    new_sentences: int = 0
    new_vectors: float = 0
    memory: float = 2 * _PROCESS_BYTES  # the command, and a page's kernel

    def peak(self, vectors: Sequence[float]) -> float:
        """The most that these take together with the results up to their stage."""
        return max(map(sum, zip(vectors, accumulate(self.results), strict=True)), default=0)


def page_seconds(pages: int) -> float:
    return pages * _PAGE_SECONDS + _RENDER_SECONDS


def matmul_rate(device: torch.device, *, seconds: float = 0.15) -> float:
    """The best float32 operations a second seen in that time."""
    left, right = torch.randn(2, 1536, 1536, device=device)
    best, started = math.inf, time.perf_counter()
    while (now := time.perf_counter()) - started < seconds or best == math.inf:
        (left @ right)[0, 0].item()
        best = min(best, time.perf_counter() - now)
    return 2 * 1536**3 / best


class Pricer:
    """For one use."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._price = runner, Price()
        self._shapes: dict[tuple[str, tuple[str, ...]], Shape] = {}
        # model and fingerprint: first stage, last stage, bytes
        self._lives: dict[tuple[str, str], tuple[int, int, float]] = {}

    def price(self, stages: Sequence[Stage]) -> Price:
        price = self._price
        for at, stage in enumerate(stages):
            reading = [self._vectors(at, *own) for own in combine(stage.requests).items()]
            jobs = [job_cost(job, self._shape) for job in stage.jobs]
            price.seconds.append(sum(map(self._seconds, reading + jobs)))
            price.vectors.append(sum(cost.size for cost in reading))
            price.results.append(sum(cost.size for cost in jobs))
        price.alive = [0.0] * len(stages)
        for first, last, size in self._lives.values():
            for at in range(first, last + 1):
                price.alive[at] += size
        price.sentences = len(self._lives)
        price.memory += _PLANNED_BYTES * price.sentences
        return price

    def _vectors(self, stage: int, checkpoint: Checkpoint, needs: Needs) -> Cost:
        """The work of encoding those that are new, and the size of them all."""
        texts, price = [text for text, _ in needs.values()], self._price
        shape, shelf = self._shape(checkpoint, texts), self._runner.vectors.shelf(checkpoint)
        new_tokens = total = 0.0
        for name, (text, with_tokens) in needs.items():
            tokens = shape.tokens([text])
            size = 2 * shape.vector * (1 + tokens if with_tokens else 3)
            first, _, earlier = self._lives.get((checkpoint.key, name), (stage, stage, 0))
            self._lives[checkpoint.key, name] = (first, stage, max(size, earlier))
            total += size
            if not shelf.has(name, with_tokens):
                price.new_vectors += max(size - earlier, 0)
                price.new_sentences += not earlier
                new_tokens += 0 if earlier else tokens
        shard = 6 * shape.vector * min(shape.tokens(texts), _SHARD_TOKENS)
        working = 4 * shape.weights + shard + _SENTENCE_BYTES * len(needs)
        price.memory = max(price.memory, _PROCESS_BYTES + working)
        return Cost(shape.encoding(new_tokens), 0, total)

    def _seconds(self, cost: Cost) -> float:
        # A slow machine is less slow at small steps than at large products.
        slower = max(1.0, _FITTED_AT / self._rate) ** 0.5
        return cost.operations / self._rate + slower * (_JOB_SECONDS + cost.seconds)

    @cached_property
    def _rate(self) -> float:
        return matmul_rate(self._runner.device)

    def _shape(self, checkpoint: Checkpoint, sentences: Sequence[str]) -> Shape:
        sample = tuple(sentences[:: max(1, len(sentences) // _SAMPLE)])
        if (checkpoint.key, sample) not in self._shapes:
            tokens = sum(map(len, self._runner.encoder(checkpoint).tokenize(sample)))
            self._shapes[checkpoint.key, sample] = Shape(
                describe_model(checkpoint, self._runner).depth + 1,
                **self._runner.run(model_size(encoder=checkpoint)),
                tokens_per_character=tokens / sum(map(len, sample)),
            )
        return self._shapes[checkpoint.key, sample]
