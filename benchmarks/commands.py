"""Whole commands, each from an empty store, against the same at the first release's commit."""

import os
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from statistics import median
from tarfile import TarFile

import pandas as pd

from benchmarks.common import Result, ratios
from benchmarks.memory import watch
from lib.store.budget import size_text
from lib.support.paths import cache_folder
from probebook.corpora.task import Task
from probebook.paths import EXAMPLE_TABLE, PROJECT

RELEASE = "e91d918"
SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_KEYS = ("model", "task", "variant", "train_size", "pooling", "probe", "layer", "seed")
# Rounding can change which epoch validation prefers, and so a few of one probe's predictions.
_MEAN_DIFFERENCE, _LARGEST_DIFFERENCE = 0.005, 0.1


class Side:
    """One version of the command. `last` holds the store, output and log of its last run."""

    def __init__(self, project: Path, module: str, last: Path) -> None:
        self.last, self.peak = last, 0
        launch = f"import sys; from {module} import main; sys.exit(main())"
        self._command = [sys.executable, "-P", "-c", launch]
        paths = os.pathsep.join(map(str, [project, project / "book"]))
        self._variables = {"PYTHONPATH": paths, "PROBEBOOK_CACHE": str(last / "cache")}
        self._variables["PYTHONDONTWRITEBYTECODE"] = ""  # or only one side might be compiled

    def run(self, *arguments: str) -> float:
        """Returns the seconds."""
        shutil.rmtree(self.last, ignore_errors=True)
        self.last.mkdir()
        with (self.last / "log").open("w") as log:
            status, seconds, self.peak = watch(
                [*self._command, *arguments, "--out", "out"],
                env=os.environ | self._variables,
                cwd=self.last,
                stdout=log,
                stderr=log,
            )
        assert status == 0, (self.last / "log").read_text()
        return seconds

    def accuracies(self) -> pd.Series:
        table = pd.read_csv(self.last / "out/results/accuracy.csv", keep_default_na=False)
        return table.groupby([name for name in _KEYS if name in table])["accuracy"].mean()

    def sentences(self) -> list[str]:
        return sorted((self.last / "out/voice.txt").read_text().splitlines())

    def used(self) -> str:
        store = sum(file.stat().st_size for file in (self.last / "cache").rglob("*"))
        return f"{size_text(self.peak)} of memory and a store of {size_text(store)}"


def _compare(work: str, sides: list[Side], rounds: int, *arguments: str) -> Result:
    ours, theirs = zip(*([s.run(*arguments) for s in sides] for _ in range(rounds)), strict=True)
    note = f"{work}: {median(ours):.1f} s for {median(theirs):.1f} s."
    if arguments[0] == "tasks":
        assert sides[0].sentences() == sides[1].sentences()
    else:
        apart = (sides[0].accuracies() - sides[1].accuracies()).abs()
        assert apart.notna().all(), (note, "Only one side has", apart.index[apart.isna()])
        assert apart.mean() < _MEAN_DIFFERENCE, (note, apart.describe())
        assert apart.max() < _LARGEST_DIFFERENCE, (note, apart.describe())
        note += (
            f" {sides[0].used()}, for {sides[1].used()}. Of {len(apart):,} accuracies, "
            f"{(apart < 1e-6).sum():,} are equal; they differ by {apart.mean():.5f} on average and "
            f"by {apart.max():.3f} at most."
        )
    return Result(work, f"commit {RELEASE}", ratios(theirs, ours), f"{median(ours):.1f} s", note)


def measure(_: Task, arguments: Namespace) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as name:
        scratch = Path(name)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=PROJECT)
        TarFile(fileobj=BytesIO(archive)).extractall(release := scratch / "release", filter="data")
        sides = [
            Side(PROJECT, "probebook.cli.main", scratch / "ours"),
            Side(release, "lib.cli.main", scratch / "theirs"),
        ]
        table, rounds = str(EXAMPLE_TABLE), arguments.rounds
        yield _compare("`probebook tasks` on voice.csv", sides, rounds, "tasks", "--data", table)
        report = ["probe", table, "--model", SMALL_MODEL]
        yield _compare("`probebook probe` on voice.csv, MiniLM", sides, rounds, *report)
        chapters = [file.stem[3:] for file in sorted(release.glob("notebooks/*.ipynb"))]
        book = ["build", "--model", arguments.model, "--only", ",".join(chapters)]
        yield _compare(f"the quick book, {len(chapters)} chapters", sides, 1, *book)
