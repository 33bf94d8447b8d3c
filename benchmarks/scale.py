"""Time and memory at two sizes, through the real store, with noise for BERT's vectors."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.memory import watch
from lib.analyses import fits, locating
from lib.analyses.experiment import Experiment, Options
from lib.analyses.stored_model import StoredModel
from lib.extraction import Encoding, Tokens
from lib.models.checkpoints import Checkpoint
from lib.store.entries import Store
from lib.support.paths import cache_folder
from probebook.corpora.task import Task
from probebook.corpora.tasks import Example

SIZES = {"probes": (10_000, 100_000), "gridloc": (1_000, 10_000)}


class _Noise(StoredModel):
    """Is its own encoder: a token for each word, 13 layers, width 768."""

    noise = torch.randn(1000, 13, 768).half()

    def encoder(self) -> Any:
        return self

    def _size(self) -> dict[str, int]:
        return {"layers": 12, "width": 768, "weights": 0, "multiplied": 0}

    def tokenize(self, sentences: Sequence[str]) -> Any:
        words = [tuple(sentence.split()) for sentence in sentences]
        return [Tokens(tuple(range(len(w))), w, w, tuple(range(len(w))), False) for w in words]

    def encode(self, sentences: Sequence[str], *, keep_tokens: bool) -> Encoding:
        tokens = self.tokenize(sentences)
        states = [self.noise[int(t.texts[0]) % 970 :][: len(t)] for t in tokens]
        if keep_tokens:
            return Encoding(tokens, [sentence[:1] for sentence in states], states)
        return Encoding(tokens, [sentence[:3] for sentence in states], [None] * len(states))


def _one(kind: str, size: int, folder: Path) -> None:
    examples = [
        Example(f"{n}" + " word" * (6 + n % 24), "ab"[n % 2]) for n in range(size * 12 // 10)
    ]
    held_out = size + size // 10
    task = Task.of("Noise", examples[:size], examples[size:held_out], examples[held_out:])
    checkpoint = Checkpoint("noise", folder, folder, "noise", "noise")
    options = Options(
        probe="senteval",
        seeds=1,
        epochs=4,
        gridloc_seeds=20,
        gridloc_epochs=1,
        gridloc_learning_rate=1e-4,
        gridloc_batches="by length",
        keep_tokens=kind == "gridloc",
    )
    model = _Noise(checkpoint, Store(folder), torch.device("cpu"))
    experiment, (fold,) = Experiment(task, model, options.checked()), task.folds
    with experiment.read(experiment.all_vectors):  # so that only the training is timed
        started = time.monotonic()
        if kind == "gridloc":
            locating.trained(experiment, fold)
        else:
            fits.probes(experiment, fold, 0)
        (folder / "seconds").write_text(json.dumps(time.monotonic() - started))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", nargs=3, metavar=("KIND", "SIZE", "FOLDER"))
    if one := parser.parse_args().one:
        _one(one[0], int(one[1]), Path(one[2]))
        return
    print(
        "| Method | Training sentences | Seconds | Per 1,000 | Peak memory |\n|---|---|---|---|---|"
    )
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
