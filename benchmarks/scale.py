"""Time and memory at two sizes, through the real store and jobs, with noise for BERT's vectors."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.memory import watch
from lib.corpora.table import Table
from probebook.corpora.tasks import Example, Task
from lib.analyses import fits, locating
from lib.analyses.experiment import Experiment
from lib.extraction import Encoding, Tokens
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint
from lib.store.entries import Store
from lib.support.paths import cache_folder

SIZES = {"probes": (10_000, 100_000), "gridloc": (1_000, 10_000)}


class _Noise(Runner):
    """Stands in for the model: 7 to 30 tokens a sentence, 13 layers, width 768."""

    noise = torch.randn(1000, 13, 768).half()

    def encoder(self, checkpoint: Checkpoint) -> Any:
        return self

    def encode(self, sentences: Sequence[str], *, keep_tokens: bool) -> Encoding:
        words = [tuple(sentence.split()) for sentence in sentences]
        tokens = [Tokens(tuple(range(len(w))), w, w, tuple(range(len(w))), False) for w in words]
        states = [self.noise[int(w[0]) % 970 :][: len(w)] for w in words]
        summaries = [own[: 1 if keep_tokens else 3] for own in states]
        return Encoding(tokens, summaries, [own if keep_tokens else None for own in states])


def _one(kind: str, size: int, folder: Path) -> None:
    examples = tuple(
        Example(f"{n}" + " word" * (6 + n % 24), "ab"[n % 2]) for n in range(size * 12 // 10)
    )
    held_out = size + size // 10
    variant = "main" if kind == "gridloc" else "pooled only"
    task = Task(
        "Noise", examples[:size], examples[size:held_out], examples[held_out:], True, variant
    )
    table, checkpoint = Table.of_task(task), Checkpoint("noise", folder, folder, "noise", "noise")
    gridloc = {"gridloc_seeds": range(20), "gridloc_epochs": 1, "gridloc_learning_rate": 1e-4}
    experiment = Experiment(table, checkpoint, "senteval", "mean", seeds=[0], epochs=4, **gridloc)
    runner, (fold,) = _Noise(Store(folder), torch.device("cpu")), table.folds
    runner.run(
        locating.runs(experiment, fold) if kind == "gridloc" else fits.probes(experiment, fold, 0)
    )
    (folder / "seconds").write_text(json.dumps(runner.seconds[kind]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", nargs=3, metavar=("KIND", "SIZE", "FOLDER"))
    if one := parser.parse_args().one:
        _one(one[0], int(one[1]), Path(one[2]))
        return
    print("| Job | Training sentences | Seconds | Per 1,000 | Peak memory |\n|---|---|---|---|---|")
    cache_folder().mkdir(parents=True, exist_ok=True)
    for kind, sizes in SIZES.items():
        for size in sizes:
            with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.scale",
                    "--one",
                    kind,
                    str(size),
                    folder,
                ]
                _, _, peak = watch(command)
                seconds = json.loads(Path(folder, "seconds").read_text())
            cells = f"{size:,} | {seconds:.1f} | {1000 * seconds / size:.2f} | {peak / 1e9:.1f} GB"
            print(f"| {kind} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
