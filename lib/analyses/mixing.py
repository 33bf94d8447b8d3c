"""Scalar mixes of the layers."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.experiments.experiment import Experiment, row_frame, tidy
from lib.experiments.fits import unusual_pooling
from lib.extraction import Encoding, streamed
from lib.fitting.training import Journal
from lib.jobs import Job, recipe, step
from lib.scalar_mix import train_scalar_mixes


@recipe("scalar-mixes")
def _mix(
    train: Encoding,
    train_targets: list[int],
    validation: Encoding,
    validation_targets: list[int],
    test: Encoding,
    test_targets: list[int],
    options: dict[str, Any],
    device: torch.device,
    journal: Journal,
) -> dict[str, Tensor]:
    pooling = options.pop("pooling", "mean")
    learnt = streamed(train, pooling), torch.tensor(train_targets)
    held_out = streamed(validation, pooling), torch.tensor(validation_targets)
    mixes = train_scalar_mixes(*learnt, *held_out, device=device, journal=journal, **options)
    right = mixes.right(streamed(test, pooling), torch.tensor(test_targets))
    return {"weight": mixes.weights[-1], "right": right}


def scalar_mix(experiment: Experiment, _: None, *, by_row: bool) -> Job:
    """A numeric target is cut into quartiles."""
    strata, seeds = experiment.table.strata, list(experiment.seeds)
    options: dict[str, Any] = {
        "epochs": experiment.epochs,
        "mix_learning_rate": experiment.mix_learning_rate,
    }
    options |= unusual_pooling(experiment)
    mixes = [
        [
            _mix(
                **experiment.splits(fold, strata),
                test=experiment.pooled_vectors(rows),
                test_targets=strata[fold.test].tolist(),
                options=options | {"seed": seed},
            )
            for fold, rows in experiment.tests(None)
        ]
        for seed in seeds
    ]

    def frame(mixes: list[list[dict[str, Tensor]]]) -> pd.DataFrame:
        right = np.stack([np.hstack([mix["right"] for mix in folds]).T for folds in mixes])
        if by_row:
            return tidy(row_frame(experiment.tested(None)), seeds, 0, correct=right)
        weight = np.array([[mix["weight"].numpy() for mix in folds] for folds in mixes])
        weight, score = (own.mean(axis=1, keepdims=True) for own in (weight, right))
        return tidy(pd.DataFrame(index=[0]), seeds, 0, weight=weight, score=score)

    return step(frame, mixes)
