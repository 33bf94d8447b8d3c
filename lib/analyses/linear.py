"""One layer's linear probe, taken out of a study: its direction, itself, and its token scores."""

import numpy as np
import pandas as pd
import torch

from lib.analyses import fits
from lib.analyses.experiment import Experiment
from lib.analyses.tokenising import tokens_of
from lib.corpora.table import Table
from lib.fitting.linear import LinearProbes
from lib.probing import LinearProbe


def fitted_to_all(experiment: Experiment) -> LinearProbes:
    """Those that have learnt from the training split, or from all rows if there is none."""
    fitted = fits.probes(experiment, experiment.table.whole, experiment.probe_seeds[0])
    assert isinstance(fitted, LinearProbes)
    return fitted


def _as_given(experiment: Experiment, outputs: torch.Tensor) -> torch.Tensor:
    """(outputs, ...) weights or biases, for the labels' own order or unit."""
    order, (_, scale) = fits.sorted_classes(experiment.table), fits.unit(experiment)
    if experiment.table.is_binary:
        return outputs[order[1]] - outputs[order[0]]
    return outputs[order] if order else scale * outputs[0]


def direction(experiment: Experiment, layer: int) -> np.ndarray:
    """(width,), or for three classes or more (classes, width)."""
    fitted, place = fitted_to_all(experiment), experiment.place(layer)
    length = fitted.penalty[place] if experiment.options.probe == "means" else 1
    return _as_given(experiment, length * fitted.weight[place]).numpy()


def penalties(experiment: Experiment, _: None) -> pd.DataFrame:
    return pd.DataFrame({"penalty": fitted_to_all(experiment).penalty}).reset_index(names="layer")


def probe(experiment: Experiment, layer: int) -> LinearProbe:
    fitted, place, (origin, _) = (
        fitted_to_all(experiment),
        experiment.place(layer),
        fits.unit(experiment),
    )
    labels = pd.Series(experiment.table.values).tolist()
    bias = _as_given(experiment, fitted.bias[place])  # in float32, a date would lose its digits
    return LinearProbe(
        weights=_as_given(experiment, fitted.weight[place]).float(),
        bias=bias + origin if experiment.table.regression else bias.float(),
        classes=tuple(labels[number] for number in fits.sorted_classes(experiment.table)),
        layer=experiment.layers[place],
    )


def token_scores(experiment: Experiment, on: Table | None, *, layer: int) -> pd.DataFrame:
    linear, rows, place = probe(experiment, layer), experiment.tested(on), experiment.place(layer)
    with experiment.read(experiment.vectors(rows), tokens=True) as encoding:
        scores = torch.cat([linear(states[:, place]) for states in encoding.states()])
    tokens = tokens_of(experiment, rows)
    if scores.ndim == 2:
        tokens = tokens.merge(pd.DataFrame({"class": linear.classes}), how="cross")
    return tokens.assign(score=scores.flatten().double().numpy())
