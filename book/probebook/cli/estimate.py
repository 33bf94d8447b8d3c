"""What a run will encode at the most, and whether the disk and the memory can hold that.

Nothing here knows what the chapters will ask for. It goes by the run's data and models, and by
the parameters that the chapters declare.
"""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import torch

from lib.analyses.stored_model import StoredModel
from lib.corpora.table import Table
from lib.models.tokens import MASK
from lib.store.budget import Room
from lib.support.devices import check_memory
from lib.support.phrases import counted, duration, size_text
from lib.support.products import product
from probebook.chapter import REST
from probebook.cli.record import Inputs
from probebook.corpora.task import Task
from probebook.corpora.tasks import INFLECTED
from probebook.live import for_report, left_out, span_tables
from probebook.own_files import open_pairs
from probebook.settings import Settings

_SHARE_OF_PEAK = 0.72  # that encoding reaches, of the speed of one large product
_DISK_MARGIN = 1.1  # the tokens are counted in a sample, and a shard also holds their text


class Pass(NamedTuple):
    """One model's pass over some sentences.

    Attributes:
        task: For which it is made, or `REST`.
        times: If given, the texts only stand in for so many times as much other work, such as
            the passes with random weights.
        with_tokens: How many sentences cannot do without their token vectors at one time.
        only_pooled: No token vector is kept, even if there is room.
    """

    task: str
    model: StoredModel
    texts: list[str]
    times: float | None = None
    with_tokens: int = 0
    only_pooled: bool = False


@dataclass(frozen=True)
class Estimate:
    """Sizes are in bytes.

    Attributes:
        sentences, seconds: Those still to encode, and the time for that on this machine.
        disk: For each task, all its vectors.
        least_disk: The vectors that must be stored at one time.
        memory: For the weights and a batch, in one process.
    """

    sentences: int
    seconds: float
    disk: dict[str, float]
    least_disk: float
    memory: float
    room: Room

    @property
    def fits(self) -> bool:
        """Whether all the run's vectors can be stored together."""
        return self.room.fits(sum(self.disk.values()))

    def lines(self) -> list[str]:
        lines = [
            f"Encode:  at most {counted(self.sentences, 'sentence')} not yet stored, in about "
            f"{duration(self.seconds)} on this machine. Training comes on top.",
            f"Disk:    at most {size_text(sum(self.disk.values()))} of vectors, and at least "
            f"{size_text(self.least_disk)} at one time",
            f"Memory:  {size_text(self.memory)} for the weights and a batch",
        ]
        if not self.fits:
            lines.append("The store may not hold them all, so the run goes one task at a time.")
        return lines

    def check(self) -> None:
        """Refuse a run that cannot fit."""
        self.room.check(self.least_disk)
        check_memory(self.memory)


def estimate(inputs: Inputs, settings: Settings, declared: Collection[str]) -> Estimate:
    """`declared` holds the parameters of the chapters that are to run."""
    main = inputs.models[0]
    sentences = operations = least = memory = 0.0
    passes = _passes(inputs, settings, declared)
    disk = dict.fromkeys([*(one.task for one in passes), REST], 0.0)
    passes.sort(key=lambda one: one.model.checkpoint.files)  # so that each model is loaded once
    for task, model, texts, times, with_tokens, only_pooled in passes:
        vectors = model.vectors(texts)
        cost, distinct = model.cost(vectors.sentences), len(set(texts))
        model.index.scan()
        left = times or len(model.index.lacking(vectors, False)) / distinct
        sentences += left * distinct
        operations += left * cost.operations
        disk[task] += (
            _DISK_MARGIN * (times or 1) * (cost.pooled if only_pooled else cost.with_tokens)
        )
        least = max(least, cost.pooled, cost.with_tokens * with_tokens / len(texts))
        memory = max(memory, cost.memory if only_pooled else cost.memory_with_tokens)
    seconds = operations / (_SHARE_OF_PEAK * matmul_rate(main.device)) if operations else 0
    return Estimate(round(sentences), seconds, disk, least, memory, Room.of(main.store))


def table_passes(inputs: Inputs, settings: Settings) -> list[Pass]:
    """The report's passes over its own table: each model's, and that of the random weights."""
    table, (main, *compared) = inputs.table, (for_report(m, settings) for m in inputs.models)
    of_spans = len(table.texts) if table.slots else 0  # a span is pooled from its tokens
    by_token = len(left_out(table, main, settings)) < 2
    needs = {main: len(table.texts) if by_token else of_spans}
    needs |= dict.fromkeys([main.untrained(), *compared], of_spans)
    return [
        Pass(REST, model, table.texts, with_tokens=count, only_pooled=not count)
        for model, count in needs.items()
    ]


def _passes(inputs: Inputs, settings: Settings, declared: Collection[str]) -> list[Pass]:
    main, passes = inputs.models[0], []
    if "train_size" in declared:
        for task in inputs.tasks.values():
            passes += _task_passes(task, inputs, settings, declared)
    if "span_train_size" in declared and inputs.source:
        for name, table in span_tables(inputs.source, settings).items():
            if isinstance(table, Table):
                passes.append(Pass(name, main, table.texts, with_tokens=len(table.texts)))
    if "table" in declared:
        passes += table_passes(inputs, settings)
        passes += [
            Pass(REST, for_report(model, settings), test.texts, only_pooled=not test.slots)
            for test in inputs.tests
            for model in inputs.models
        ]
    if "pairs" in declared:
        columns = ["text", "source", "good", "bad"]
        cells = (
            cell for pairs in open_pairs(settings) for cell in pairs.rows.filter(columns).stack()
        )
        texts = [cell.replace(MASK, "_") for cell in cells]
        passes += [
            Pass(REST, model, texts, with_tokens=len(texts)) for model in (main, *inputs.others)
        ]
    return passes


def _task_passes(
    task: Task, inputs: Inputs, settings: Settings, declared: Collection[str]
) -> list[Pass]:
    train, validation, test = (task.rows["text"].iloc[rows].tolist() for rows in task.folds[0])
    main, name, texts = inputs.models[0], task.name, test + validation + train
    held_out = len(test) + len(validation)
    with_tokens = len(test)
    if "gridloc_epochs" in declared:
        with_tokens = held_out + len(train[: settings.gridloc_train_size])
    passes = [Pass(name, main, texts, with_tokens=with_tokens)]
    if "compare" in declared:
        passes += [Pass(name, model, texts) for model in inputs.models[1:]]
    if task.built and name in INFLECTED and "cross_fit" in declared:  # with the other cap too
        passes.append(Pass(name, main, texts, times=1))
    if name == "SentLen" and settings.length_train_size and "length_train_size" in declared:
        size = held_out + settings.length_train_size
        passes.append(Pass(name, main, texts, size / len(texts), with_tokens=size))
    if name in ("SentLen", "BShift") and "recipe_train_size" in declared:
        if most := settings.recipe_train_size:
            passes.append(Pass(name, main, texts, (held_out + most) / len(texts), held_out + most))
        else:
            passes[0] = passes[0]._replace(with_tokens=len(texts))
    reordered = name in ("BShift", "CoordInv")  # the held-out sentences come in two orders
    if reordered:
        passes.append(Pass(name, main, texts[:held_out], times=1))
    # Which tasks the last chapters choose is not known here, so each takes its share of them.
    share = min(1, settings.most_tasks / len(inputs.tasks)) * (2 if reordered else 1)
    if "null_draws" in declared:
        fewer = texts[: held_out + settings.null_train_size]
        passes.append(Pass(name, main, fewer, share * settings.null_draws))
    if "other_train_size" in declared:
        fewer = texts[: held_out + settings.other_train_size]
        passes += [Pass(name, model, fewer, share) for model in inputs.others]
    return passes


def matmul_rate(device: torch.device, *, seconds: float = 0.15) -> float:
    """The best float32 operations a second seen in that time."""
    left, right = torch.ones(2, 1536, 1536, device=device)
    best, started = math.inf, time.perf_counter()
    while (now := time.perf_counter()) - started < seconds or best == math.inf:
        product(left, right)[0, 0].item()
        best = min(best, time.perf_counter() - now)
    return 2 * 1536**3 / best
