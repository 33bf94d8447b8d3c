"""One model on one table, with the options of a study."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lib.analyses.stored_model import StoredModel
from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.errors import InputError, check_choice, check_layer, check_number
from lib.extraction import Encoding
from lib.models.facts import POOLINGS, PRECISIONS
from lib.store.vectors import Vectors
from lib.support.phrases import layer_list

_EPOCH_ROWS = 25_000  # a treebank has a row for every word, and needs few passes


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a `Study` probes. Each is a keyword of `Study`.

    Attributes:
        probe: `mlp`, `linear` (L2 logistic or ridge regression), `means` (the difference of the
            class means) or `senteval` (the papers').
        pooling: `mean`, `cls` or `last`. Spans also allow `core`, the last token that is no mark.
        layers: Only these are probed and stored, and the model stops after the last of them.
        special_tokens: Markers that are typed in the text, such as a chat template's, are the
            model's own tokens, and the tokenizer adds none.
        seeds: How many, or which.
        epochs: The most that a probe trains: by default 40, or 200 for `senteval`.
        penalty: Of the linear probe, as 1 / C. By default validation chooses it for each layer.
        mix_learning_rate: For the logits of the scalar mix.
        gridloc_seeds: By default, `seeds`.
        gridloc_train_size: The most training rows that GridLoc takes; by default all.
        gridloc_batches: `small` ones suit the table's size, and weigh lopsided classes equally.
            The paper's are `shuffled` and hold 64 rows; `by length`, such batches train sooner.
        gridloc_batch_seed: Sets the order of the batches, which all of GridLoc's seeds share.
        from_layer: The first layer in frames of saliency and distances.
        random_weights: A seed, from which the model's weights are drawn in place of its own.
        shuffled_labels: The probes on each layer learn from labels that are dealt at random.
        keep_tokens: Store token vectors from the first pass if the budget has room, so that no
            later call runs the model again. By default this is done for mean pooling.
        device: By default the best one present.
        precision: Of the model's arithmetic: `float32`, `bfloat16` or `float16`.
    """

    probe: str = "mlp"
    pooling: str = "mean"
    layers: Any = None
    special_tokens: bool = False
    seeds: Any = 3
    epochs: Any = None
    penalty: float | None = None
    mix_learning_rate: float = 1e-2
    gridloc_seeds: Any = None
    gridloc_epochs: int = 10
    gridloc_learning_rate: float = 1e-3
    gridloc_train_size: int | None = None
    gridloc_batches: str = "small"
    gridloc_batch_seed: int = 0
    from_layer: int = 0
    random_weights: int | None = None
    shuffled_labels: bool = False
    keep_tokens: bool | None = None
    device: Any = None
    precision: str = "float32"

    @property
    def is_linear(self) -> bool:
        return self.probe in ("linear", "means")

    def checked(self) -> "Options":
        """These options with their defaults filled in, and with the seeds as lists."""
        check_choice("probe", self.probe, ("mlp", "linear", "means", "senteval"))
        check_choice("pooling", self.pooling, (*POOLINGS, "core"))
        check_choice("precision", self.precision, PRECISIONS)
        check_choice("gridloc_batches", self.gridloc_batches, ("small", "shuffled", "by length"))
        check_choice("special_tokens", str(self.special_tokens), ("True", "False"))
        if self.penalty is not None and self.probe != "linear":
            raise InputError('Only a linear probe takes a penalty. Give probe="linear".')
        for name in ("gridloc_batch_seed", "from_layer", "random_weights"):
            if (value := getattr(self, name)) is not None and not _is_whole(value):
                raise InputError(f"{name} is {value!r}. Give a whole number from 0.")
        filled: dict[str, Any] = {
            "seeds": _seeds(self.seeds),
            "layers": None if self.layers is None else _layers(self.layers),
            "epochs": 200 if self.probe == "senteval" else 40,
            "gridloc_seeds": _seeds(
                self.seeds if self.gridloc_seeds is None else self.gridloc_seeds
            ),
            "keep_tokens": self.pooling == "mean" if self.keep_tokens is None else self.keep_tokens,
        }
        whole = dict.fromkeys(["epochs", "gridloc_epochs", "gridloc_train_size"], int)
        real = dict.fromkeys(["penalty", "mix_learning_rate", "gridloc_learning_rate"], float)
        for name, kind in {**whole, **real}.items():
            # None stands for a default only where it is the default.
            if getattr(self, name) is not None or getattr(Options, name) is not None:
                filled[name] = check_number(name, getattr(self, name), kind)
        return replace(self, **filled)


def _is_whole(number: Any) -> bool:
    return (
        isinstance(number, int | np.integer) and not isinstance(number, bool) and bool(number >= 0)
    )


def _layers(layers: Any) -> tuple[int, ...]:
    listed = list(layers) if np.ndim(layers) else [layers]
    if not listed or not all(map(_is_whole, listed)):
        raise InputError(f"layers is {layers!r}. Give a list of whole numbers from 0.")
    return tuple(sorted(set(map(int, listed))))


def _seeds(seeds: Any) -> list[int]:
    if np.ndim(seeds) == 0:
        return list(range(check_number("seeds", seeds, int)))
    if not len(seeds) or not all(map(_is_whole, seeds)):
        raise InputError(f"seeds is {seeds!r}. Give how many, or a list of whole numbers from 0.")
    return list(dict.fromkeys(map(int, seeds)))


@dataclass(frozen=True, eq=False)
class Experiment:
    """What every analysis takes. A study has one for each of its models."""

    table: Table
    model: StoredModel
    options: Options

    @property
    def probe_seeds(self) -> list[int]:
        """A linear probe has one optimum, so one seed is enough."""
        return self.options.seeds[:1] if self.options.is_linear else self.options.seeds

    @property
    def layers(self) -> Sequence[int]:
        """Those that are stored. Arrays, and the frames of analyses, go by places in this list."""
        return self.options.layers or range(self.model.facts().depth + 1)

    def place(self, layer: Any) -> int:
        layer = check_layer(layer, self.model.facts().depth, self.model.checkpoint.label)
        if layer not in self.layers:
            raise InputError(
                f"This study has only {layer_list(self.layers)}. Add {layer} to layers=."
            )
        return self.layers.index(layer)

    @property
    def first_shown(self) -> int:
        """The place of `from_layer` among the layers that are stored."""
        first, layers = self.options.from_layer, self.options.layers
        return sum(layer < first for layer in layers) if layers else first

    def at_layers(self, layers: tuple[int, ...]) -> "Experiment":
        model = replace(self.model, checkpoint=replace(self.model.checkpoint, layers=layers))
        return Experiment(self.table, model, replace(self.options, layers=layers))

    @property
    def passes(self) -> int:
        """The most that a probe makes over its training rows. Many spans shorten an epoch."""
        rows = len(self.table.folds[0].train) if self.table.slots else 1
        return math.ceil(self.options.epochs * min(1, _EPOCH_ROWS / rows))

    @property
    def batch_size(self) -> int:
        """Of the probes on one layer. So many spans leave updates enough in larger batches."""
        return 256 if self.table.slots and len(self.table.folds[0].train) > _EPOCH_ROWS else 64

    def refits(self, fold: Fold) -> bool:
        """Whether a linear probe also learns from the rows that chose its penalty.

        It does if they were carved out of a training split, or out of a whole table.
        """
        carved = "train" in set(self.table.rows["split"].iloc[fold.validation])
        return self.options.is_linear and (carved or not fold.test)

    def tests(self, on: Table | None) -> list[tuple[Fold, pd.DataFrame]]:
        """Each fold to learn from, with the rows that it judges."""
        if on is not None:
            return [(self.table.whole, on.rows)]
        return [(fold, self.table.rows.iloc[fold.test]) for fold in self.table.folds]

    def tested(self, on: Table | None) -> pd.DataFrame:
        """The rows that are judged, fold by fold."""
        return self.table.rows.iloc[self.table.tested] if on is None else on.rows

    def vectors(self, rows: pd.DataFrame) -> Vectors:
        return self.model.vectors(rows["text"].tolist(), self.table.spans(rows))

    @cached_property
    def all_vectors(self) -> Vectors:
        return self.vectors(self.table.rows)

    def read(self, vectors: Vectors, *, tokens: bool = False) -> AbstractContextManager[Encoding]:
        """`StoredModel.read`. A span is pooled from its tokens, so it always needs them."""
        tokens = tokens or bool(self.table.slots)
        return self.model.read(vectors, tokens=tokens, keep_tokens=bool(self.options.keep_tokens))

    def split_inputs(self, fold: Fold, targets: np.ndarray) -> dict[str, Any]:
        """The part of a key that names a fold's training and validation rows."""
        rows = self.table.rows
        return {
            "train": self.vectors(rows.iloc[fold.train]),
            "train_targets": targets[fold.train].tolist(),
            "validation": self.vectors(rows.iloc[fold.validation]),
            "validation_targets": targets[fold.validation].tolist(),
        }

    @property
    def pooling_input(self) -> dict[str, str]:
        """The part of a key that names the pooling, where the mean goes without saying."""
        return {} if self.options.pooling == "mean" else {"pooling": self.options.pooling}


def tidy(
    items: pd.DataFrame, seeds: Sequence[int] | None, first_layer: int, **columns: ArrayLike
) -> pd.DataFrame:
    """A row per seed, item and layer.

    Args:
        items: Tokens or sentences.
        seeds: None leaves that column out.
        columns: Each (seeds, items, layers).
    """
    values = {name: np.asarray(column) for name, column in columns.items()}
    seed, item, layer = np.indices(next(iter(values.values())).shape, np.int32).reshape(3, -1)
    frame = items.iloc[item].reset_index(drop=True).assign(layer=layer + first_layer)
    if seeds is not None:
        frame["seed"] = np.array(seeds, np.int32)[seed]
    return frame.assign(**{name: column.ravel() for name, column in values.items()})


def row_frame(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"row": rows.index})


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)
