"""From a DataFrame and a model's name to test accuracies, each time with an empty store."""

import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.common import SMALL_MODEL, Result, ratios, side_by_side
from lib import Study
from lib.analyses.stored_model import unload
from lib.support.paths import cache_folder
from probebook.corpora.task import Task
from probebook.paths import EXAMPLE_TABLE

ROWS, TESTED = 1000, 200


@contextmanager
def _empty_stores() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory(dir=cache_folder()) as folder,
        patch.dict(os.environ, PROBEBOOK_CACHE=folder, LMPROBE_CACHE_DIR=folder),
    ):
        yield


def _against_lmprobe(frame: pd.DataFrame, layers: list[int], work: str, rounds: int) -> Result:
    import lmprobe
    from lmprobe.backends import clear_local_model_cache

    train, test = (frame[frame["split"] == split] for split in ("train", "test"))
    sides = [list(train["text"][train["label"] == label]) for label in (1, 0)]
    found = {}

    def ours(penalty: float | None = None) -> None:
        unload()
        only = layers if len(layers) == 1 else None
        with _empty_stores():
            options = {"probe": "linear", "pooling": "last", "device": "cpu"}
            study = Study(frame, model="gpt2", layers=only, penalty=penalty, **options)
            found[penalty] = study.accuracy().set_index("layer")["accuracy"][layers]

    def theirs() -> None:
        clear_local_model_cache()
        with _empty_stores():  # it counts blocks from 0, and standardises only if it is asked to
            options = {"device": "cpu", "batch_size": 32, "preprocessing": "standard"}
            sweep = lmprobe.Probe.sweep_layers("gpt2", *sides, [n - 1 for n in layers], **options)
            found["theirs"] = list(sweep.score(list(test["text"]), list(test["label"])).values())

    seconds = side_by_side({"ours": ours, "theirs": theirs}, rounds)
    ours(penalty=1.0)  # which is lmprobe's; the timed runs search among six
    assert np.abs(found[1.0] - found["theirs"]).mean() < 0.02, found
    spent = f"{median(seconds['ours']):.1f} s"
    return Result(work, "lmprobe 0.10.3", ratios(seconds["theirs"], seconds["ours"]), spent)


def _at_once(count: int) -> None:
    study = f"Study({str(EXAMPLE_TABLE)!r}, model={SMALL_MODEL!r}, group='scene')"
    command = [sys.executable, "-c", f"from lib import Study; {study}.baselines()"]
    with ExitStack() as stack:
        processes = []
        for _ in range(count):
            stack.enter_context(_empty_stores())
            processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        assert {process.wait() for process in processes} == {0}


def measure(task: Task, arguments: Namespace) -> Iterator[Result]:
    rows = [(example.text, int(example.label == "O")) for example in task.train[:ROWS]]
    frame = pd.DataFrame(rows, columns=["text", "label"])
    frame["split"] = np.where(frame.index < TESTED, "test", "train")
    work = f"GPT-2, {len(frame):,} rows, a linear probe at every layer"
    yield _against_lmprobe(frame, list(range(1, 13)), work, arguments.rounds)
    yield _against_lmprobe(frame, [6], "the same at layer 6 alone", arguments.rounds)
    seconds = side_by_side({"one": lambda: _at_once(1), "two": lambda: _at_once(2)}, 1)
    spent = f"{seconds['two'][0]:.0f} s"
    yield Result("two studies at once", "one alone", ratios(seconds["one"], seconds["two"]), spent)
