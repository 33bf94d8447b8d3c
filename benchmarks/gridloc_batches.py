"""Do GridLoc's two short cuts change its results?

First, seeds that share their batches against seeds that each have their own, on ObjNum.
Then batches of similar length against shuffled ones, on tasks where length does and does not
predict the label.
"""

from itertools import combinations
from typing import Any

import numpy as np
import torch

from benchmarks.common import load_task, parse_arguments, stored_states
from lib.gridloc import GridLocRuns, train_gridloc

OPTIONS: dict[str, Any] = {"epochs": 10, "learning_rate": 1e-3}


def report(name: str, all_runs: list[GridLocRuns]) -> None:
    """The measures of the book's chapter on variance, at each seed's best epoch."""
    best = [runs.top_layer_counts[range(len(runs.seeds)), runs.best_epoch] for runs in all_runs]
    counts = torch.cat(best).numpy()
    shares = counts / counts.sum(axis=1, keepdims=True)
    sigma = np.sqrt([np.cov(range(len(q)), aweights=q, bias=True) for q in shares])
    distances = [abs(a - b).sum() / 2 for a, b in combinations(shares, 2)]
    print(
        f"{name:<16} mean sigma {sigma.mean():.2f}, SD of sigma {sigma.std(ddof=1):.2f}, "
        f"mean TV {np.mean(distances):.2f}, max TV {max(distances):.2f}",
        flush=True,
    )


def main() -> None:
    arguments = parse_arguments(__doc__, train_size=1000)
    seeds = range(arguments.seeds)

    def trainer(name: str) -> Any:
        task = load_task(name, arguments)
        train, validation = (
            stored_states(task, s, arguments.model) for s in (task.train, task.validation)
        )
        return lambda **options: train_gridloc(*train, *validation, **OPTIONS, **options)

    train = trainer("ObjNum")
    report("shared batches", [train(seeds=seeds)])
    report("own batches", [train(seeds=[seed], batch_seed=seed + 1) for seed in seeds])
    for name in ("ObjNum", "SentLen"):
        train = trainer(name)
        similar, shuffled = (
            train(seeds=seeds[:3], similar_lengths=choice).validation_accuracy.amax(dim=1).mean()
            for choice in (True, False)
        )
        print(f"{name}: validation accuracy {similar:.2f} by length, {shuffled:.2f} shuffled")


if __name__ == "__main__":
    main()
