"""Data, stored vectors and side-by-side timing for the benchmarks."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from lib.analyses.stored_model import StoredModel
from lib.extraction import Encoding
from lib.models.checkpoints import find_checkpoint
from lib.store.entries import Store
from lib.store.vectors import Vectors
from probebook.corpora.finding import find_source
from probebook.corpora.task import Task
from probebook.corpora.tasks import Example, Sizes
from probebook.paths import PROJECT

SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Result:
    """`ratios` has, for each round, the other side's time over ours."""

    work: str
    against: str
    ratios: list[float]
    ours: str
    note: str = ""


def side_by_side(sides: dict[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Seconds by round. The sides take turns, so that a slow spell of the machine hits them all."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, work in sides.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    return seconds


def profile(work: Callable[[], object], parts: dict[str, tuple[str, ...]]) -> str:
    """Where the time goes. Each part lists bits of the names of torch's operations."""
    with torch.profiler.profile() as recorded:
        (seconds,) = side_by_side({"": work}, 1)[""]
    spent: dict[str, float] = defaultdict(float)
    for event in recorded.key_averages():
        fitting = (name for name, marks in parts.items() if any(m in event.key for m in marks))
        spent[next(fitting, "copies and the like")] += event.self_cpu_time_total / 1e6 / seconds
    spent["outside torch"] = 1 - sum(spent.values())
    return ", ".join(f"{name} {spent[name]:.0%}" for name in sorted(spent, key=spent.get)[::-1])


def ratios(theirs: Sequence[float], ours: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(theirs, ours, strict=True)]


def _real_text() -> str:
    tests = Path(os.environ.get("PROBEBOOK_TEST_DATA", PROJECT.parent / "shared" / "data"))
    fiction = tests / "treebanks" / "en_fiction_auto"
    return str(fiction) if fiction.is_dir() else "senteval"


def parse_arguments(description: str | None, *, train_size: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default="bert-base-uncased")
    parser.add_argument("--data", default=_real_text())
    parser.add_argument("--train-size", type=int, default=train_size)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", help="of `make bench`: names in benchmarks/speed.py, with commas")
    return parser.parse_args()


def load_task(name: str, arguments: argparse.Namespace) -> Task:
    return find_source(arguments.data).task(name, Sizes(arguments.train_size, 400, 800))


def stored(examples: Sequence[Example], model: str) -> Encoding:
    checkpoint = find_checkpoint(model)
    vectors = Vectors(checkpoint, [example.text for example in examples])
    with StoredModel(checkpoint, Store(), torch.device("cpu")).read(
        vectors, tokens=True
    ) as encoding:
        return encoding


def label_numbers(task: Task, examples: Sequence[Example]) -> Tensor:
    classes = task.classes
    return torch.tensor([classes.index(example.label) for example in examples])


def stored_states(
    task: Task, examples: Sequence[Example], model: str
) -> tuple[list[Tensor], Tensor]:
    """Each sentence's (tokens, layers from 1, width) vectors, and the class numbers."""
    states = stored(examples, model).states()
    return [s[:, 1:] for s in states], label_numbers(task, examples)
