"""Tasks and stored vectors for the benchmarks."""

import argparse
from collections.abc import Sequence

import torch
from torch import Tensor

from lib.checkpoints import find_checkpoint
from lib.corpora.sources import find_source
from lib.corpora.tasks import Example, Sizes, Task
from lib.experiments.base import label_numbers
from lib.runner import Runner
from lib.store import Store
from lib.vectors import Vectors


def parse_arguments(description: str | None, *, train_size: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default="bert-base-uncased")
    parser.add_argument("--data", default="builtin")
    parser.add_argument("--train-size", type=int, default=train_size)
    parser.add_argument("--seeds", type=int, default=20)
    return parser.parse_args()


def load_task(name: str, arguments: argparse.Namespace) -> Task:
    return find_source(arguments.data).task(name, Sizes(arguments.train_size, 400, 800))


def stored_states(
    task: Task, examples: Sequence[Example], model: str
) -> tuple[list[Tensor], Tensor]:
    """Each sentence's (tokens, layers from 1, width) vectors, and the class numbers."""
    request = Vectors(find_checkpoint(model), [e.text for e in examples], len(examples))
    encoding = Runner(Store(), torch.device("cpu")).run(request)
    return [s[:, 1:] for s in encoding.states()], torch.tensor(label_numbers(task, examples))
