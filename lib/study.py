"""`Study`: a table and a model in, tidy frames out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import HTML
from matplotlib.figure import Figure

from lib import plots
from lib.corpora.readers.columns import Layout, folded
from lib.corpora.readers.tables import read_table
from lib.corpora.table import Table, readable
from lib.corpora.tasks import Task
from lib.errors import InputError, as_arguments, check_choice, check_number
from lib.experiments import explaining, fits, geometry, locating, mixing, scoring, spans
from lib.experiments.asking import Data, Frame, source, warned
from lib.experiments.chapter_calls import ChapterCalls
from lib.experiments.experiment import PROBES, Experiment, describe_model, stacked
from lib.jobs import step
from lib.jobs.runner import Runner
from lib.models.checkpoints import find_checkpoints
from lib.models.facts import POOLINGS, PRECISIONS
from lib.store import Store
from lib.support import explorer
from lib.support.devices import choose_device


class Study(ChapterCalls):
    """Where in a model, by layer and by token, a table's label can be read.

    Nothing is computed until it is asked for, and all is kept in the store. Frames are tidy and
    have a `model` column. `row` is the label in the table's own index, and layer 0 is the
    embedding output.

    With `on=None`, each row is judged by a probe that was not trained on it: the test rows if
    there is a split, and otherwise every row. `on=other` takes another table with the same
    columns, and probes trained on the training split, or on all rows if there is none.

    Args:
        data: A DataFrame, or the path of a table.
        model: A hub name, `name@revision`, a folder, a loaded model, or a list of those.
        tokenizer: For a model that lacks one, as a loaded model does; or a list, one for each.
        text, label, group, split: Columns, where their names are not the usual ones. Two for
            `text` are a pair of sentences. Rows of one group stay in one fold. `split="none"`
            cross-validates a table that has a split.
        span, word: A column that says which words are labelled: by (start, end) from 0, or by
            the word itself or its position. One that is called `span` is found, with any `span2`.
        probe: `mlp`, `linear` (L2 logistic or ridge regression) or `senteval` (the papers').
        pooling: `mean`, `cls` or `last`.
        seeds: How many, or which.
        regression: None estimates the labels only if some have decimals.
        sheet: Of a workbook.
        encoding: Of a text file that is not UTF-8, where the guess is wrong.
        epochs: The most that a probe trains: by default 40, or 200 for `senteval`.
        penalty: Of the linear probe, as 1 / C. By default validation chooses it for each layer.
        precision: Of the model's arithmetic: `float32`, `bfloat16` or `float16`.
        gridloc_seeds: By default, `seeds`.

    Raises:
        ValueError: For bad input. The message names the cure.
    """

    @as_arguments()
    def __init__(
        self,
        data: Data | Table | Task,
        *,
        model: Any = "bert-base-uncased",
        tokenizer: Any = None,
        text: Any = None,
        label: Any = None,
        group: Any = None,
        split: Any = None,
        span: Any = None,
        word: Any = None,
        probe: str = "mlp",
        pooling: str = "mean",
        seeds: int | Sequence[int] = 3,
        device: Any = None,
        regression: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        epochs: int | None = None,
        penalty: float | None = None,
        precision: str = "float32",
        gridloc_seeds: int | Sequence[int] | None = None,
        gridloc_epochs: int = 10,
        gridloc_learning_rate: float = 1e-3,
    ) -> None:
        if penalty is not None and probe != "linear":
            raise InputError('Only a linear probe takes a penalty. Give probe="linear".')
        epochs = (200 if probe == "senteval" else 40) if epochs is None else epochs
        options: dict[str, Any] = {
            "probe": check_choice("probe", probe, PROBES),
            "pooling": check_choice("pooling", pooling, POOLINGS),
            "seeds": _seeds(seeds),
            "epochs": check_number("epochs", epochs, int),
            "penalty": None if penalty is None else check_number("penalty", penalty, float),
            "gridloc_seeds": _seeds(seeds if gridloc_seeds is None else gridloc_seeds),
            "gridloc_epochs": check_number("gridloc_epochs", gridloc_epochs, int),
            "gridloc_learning_rate": check_number("a learning rate", gridloc_learning_rate, float),
        }
        check_choice("precision", precision, PRECISIONS)
        texts = list(text) if isinstance(text, list | tuple) else [text]
        if len(texts) not in (1, 2):
            raise InputError(f"text names {len(texts)} columns. Give one, or two for a pair.")
        columns = {"label": label, "split": split, "group": group, "span": span, "word": word}
        columns |= dict(zip(["text", "text2"], texts, strict=False))
        named: dict[str, Any] = {
            f"{role}_column": str(c) for role, c in columns.items() if c is not None
        }
        named |= {"sheet": sheet, "regression": regression, "encoding": encoding}
        self._table = _table(data, Layout(**named))
        if probe == "senteval" and (self._table.rows["target"] % 1).any():
            raise InputError(
                'senteval probes estimate whole numbers only. Give probe="mlp" or "linear".'
            )
        if self._table.slots and pooling == "cls":
            raise InputError('A span has no opening token. Give pooling="mean" or "last".')
        if self._table.several and probe == "senteval":
            raise InputError('senteval probes give one label a row. Give probe="mlp" or "linear".')
        self._size = len(data) if isinstance(data, pd.DataFrame) else len(self._table.rows)
        self._runner = Runner(Store(), choose_device(device))
        options["device"] = self._runner.device.type
        checkpoints = [own.at(precision) for own in find_checkpoints(model, tokenizer)]
        if not isinstance(data, Table | Task):
            self._table = warned(spans.fitted(self._table, checkpoints, self._runner))
            self._runner.unload()
        self._experiments = [Experiment(self._table, own, **options) for own in checkpoints]

    def __repr__(self) -> str:
        first, models = self._experiments[0], ", ".join(self.models)
        facts = " ".join(self._table.describe())
        return f"<Study of {models}: {first.probe} probes, {first.pooling} pooling. {facts}>"

    @property
    def models(self) -> list[str]:
        """As the frames name them."""
        return [experiment.checkpoint.label for experiment in self._experiments]

    @property
    def rows(self) -> pd.DataFrame:
        """The rows that are used, under their own labels."""
        return self._table.frame(list(range(len(self._table.rows))))

    @property
    def test(self) -> pd.DataFrame:
        """Those of them that are judged."""
        return self._table.frame(sorted(self._table.tested))

    # Scores

    def accuracy(self, on: Data | Sequence[Data] | Mapping[str, Data] | None = None) -> Frame:
        """layer, accuracy, and its 95% interval from `low` to `high`.

        Lopsided classes add `balanced_accuracy`. A numeric label has `r2`, and several labels a
        row have `f1`, to which the interval then belongs. Other data gets the study's own score
        beside it, as `in_domain`; a list or a dict of tables also gets the column `table`.
        """
        if not isinstance(on, Mapping | list | tuple):
            other = self._read(on)
            return self._give(
                self._plan(scoring.accuracy, other, balanced=bool(other and other.lopsided))
            )
        named = on.items() if isinstance(on, Mapping) else map(_named, range(len(on)), on)
        others = {name: self._read(data, name=name) for name, data in named}
        balanced = any(other and other.lopsided for other in others.values())
        frames = [
            self._plan(scoring.accuracy, other, balanced=balanced).pipe(
                pd.DataFrame.assign, table=name
            )
            for name, other in others.items()
        ]
        return self._give(step(stacked, frames))

    def predictions(self, on: Data | None = None) -> Frame:
        """row, label, layer, seed, predicted and score.

        With two classes, `score` is the probability of the later in sorted order. With more, it
        is that of the predicted class; for a numeric label, it is the estimate. With several
        labels a row, it is that of the whole predicted set. A frame given as `on` may lack the
        labels.
        """
        headings = {folded(str(heading)) for heading in getattr(on, "columns", ["label"])}
        if headings.isdisjoint(["label", folded(self._table.columns["label"])]):
            return self._ask(fits.predictions, on, labelled=False).assign(label=None)
        return self._ask(fits.predictions, on)

    def baselines(self) -> Frame:
        """baseline, accuracy, low, high; the probes' `lead`, its `p`, and whether it is `beaten`.

        Probes are taken at the layer that validation chooses. `p` has Holm's correction.
        """
        return self._ask(scoring.baselines)

    def best(self) -> Frame:
        """As `accuracy`, in one row: each fold takes the layer that its validation rows choose."""
        return self._ask(scoring.best)

    def layers(self) -> Frame:
        """layer, value, low, high, best_in_folds, and the test `p` of it `against_the_best`."""
        return self._ask(scoring.layers)

    def selectivity(self) -> Frame:
        """layer, accuracy, that on the `control` task, and their difference from `low` to `high`.

        The control task gives each word type one label at random. It needs labels on single words.
        """
        return self._ask(spans.selectivity)

    def description_length(self) -> Frame:
        """layer and `bits` of the online code, beside those of a uniform and a frequency code."""
        return self._ask(fits.online_code)

    def scalar_mix(self, *, by_row: bool = False) -> Frame:
        """layer, seed, the full mix's `weight`, and the `score` of the mix up to that layer.

        Spans get the edge probes of Tenney et al. (2019), whose score is micro-averaged F1.

        Args:
            by_row: Give row, layer, seed and `correct` instead. For spans, give the numbers of
                labels that are `actual`, `predicted` and `right`, and the `unit` to resample.
        """
        return self._ask((spans if self._table.slots else mixing).scalar_mix, by_row=by_row)

    # Tokens

    def saliency(self, on: Data | None = None, *, by_seed: bool = True) -> Frame:
        """row, position, token, layer, seed and saliency; a positive one supports the row's label.

        It is the papers' score for `senteval` probes, and otherwise the token's centred share.

        Args:
            by_seed: False gives the mean over the seeds.
        """
        self._require_mean()
        return self._ask(explaining.saliency, on, by_seed=by_seed)

    def top_tokens(self, on: Data | None = None, *, count: int = 4) -> Frame:
        """layer, rank, token, and its `mean` saliency; `saliency` is relative to the first's."""
        self._require_mean()
        return self._ask(explaining.top_tokens, on, count=check_number("count", count, int))

    def gridloc(self, on: Data | None = None) -> Frame:
        """row, position, token, layer, seed, `weight` over the layer's tokens, and layer_weight."""
        self._require_sentences()
        return self._ask(locating.weights, on, labelled=False)

    def distances(self, pairs: pd.DataFrame) -> Frame:
        """row, position, token, layer, and the token's cosine `distance` to itself when moved.

        Args:
            pairs: As from `lib.corpora.inversions`.
        """
        return self._ask_of_pairs(geometry.distances, pairs)

    def attention_norms(self, pairs: pd.DataFrame) -> Frame:
        """row, layer, and what token `i` takes from token `j` in the `original` and `shifted`.

        `reordered` is the shifted map in the original's order, and `start` the first of the
        tokens that are `moved`.
        """
        return self._ask_of_pairs(geometry.attention_norms, pairs)

    # Arrays and pictures

    def vectors(self, layer: int, *, model: str | None = None) -> np.ndarray:
        """(rows, width) in the table's order. A frame's row that was dropped is all NaN.

        A span is pooled over its own tokens, and two spans stand side by side.
        """
        experiment, rows = self._one(model, layer), self._table.rows
        vectors = fits.pooled(experiment, layer)
        return self._give(vectors.pipe(_spread, rows.get("place", rows.index), self._size))

    def direction(self, layer: int, *, model: str | None = None) -> np.ndarray:
        """The linear probe's weights for `vectors(layer)`, unstandardised.

        It is (width,) for two classes, pointing to the later in sorted order, and for a numeric
        label. Otherwise it is (classes, width), in sorted order.
        """
        self._require_linear()
        return self._give(fits.direction(self._one(model, layer), layer))

    def penalties(self) -> Frame:
        """layer, and the `penalty` of the linear probe that `direction` comes from."""
        self._require_linear()
        return self._ask(fits.penalties)

    def plot(self, on: Data | Sequence[Data] | Mapping[str, Data] | None = None) -> Figure:
        """Scores by layer, with the baselines; for several models, those that need no model.

        With `on`, the scores on other data stand in their place.
        """
        metric = self._experiments[0].metric if self._table.slots else None
        if on is not None:
            return plots.scores(self.accuracy(on), metric=metric)
        baselines = self._ask(scoring.baselines, nulls=len(self._experiments) == 1)
        return plots.scores(self.accuracy(), baselines, metric=metric)

    def explore(self, on: Data | None = None, *, gridloc: bool = False) -> HTML:
        """Token-by-layer maps of up to a hundred rows, to choose among in a notebook.

        Args:
            gridloc: Add its weights, which take longer to train than the probes.
        """
        rows = self._read(on) or self._table
        if rows.rows["row"].duplicated().any():
            raise InputError("The explorer needs a label for each row. Use reset_index(drop=True).")
        shown = rows.rows if on is not None else rows.rows.iloc[sorted(rows.tested)]
        several = len(self._experiments) > 1
        frames = {"saliency": self.saliency(on, by_seed=False)}
        frames |= {"weight": self.gridloc(on)} if gridloc else {}
        maps = {
            f"{name}: " * several + explorer.TITLES[value]: own.rename(columns={value: "value"})
            for value, frame in frames.items()
            for name, own in frame.groupby("model", sort=False)
        }
        notes = "Label: " + shown["label"] + "."
        return HTML(
            explorer.page(
                explorer.sample(shown.assign(note=notes, text=shown["text"].map(readable))), maps
            )
        )

    def _require_sentences(self) -> None:
        if self._table.slots:
            raise InputError(
                "Saliency and GridLoc look for the tokens that carry a sentence's label, but a "
                'span names its own. Give span="none" to label whole sentences.'
            )

    def _require_mean(self) -> None:
        self._require_sentences()
        if self._experiments[0].pooling != "mean":
            raise InputError('Saliency shares out the mean of the tokens. Give pooling="mean".')

    def _require_linear(self) -> None:
        if self._experiments[0].probe != "linear":
            raise InputError(
                'Only a linear probe has a direction and a penalty. Give probe="linear".'
            )

    def _one(self, model: Any, layer: int) -> Experiment:
        if model is None and len(self._experiments) > 1:
            raise InputError(f"Choose with model=, from: {', '.join(self.models)}.")
        name = self.models[0] if model is None else str(model)
        name = Path(name).name if name not in self.models and Path(name).is_dir() else name
        experiment = self._experiments[self.models.index(check_choice("model", name, self.models))]
        self._check_pooling()
        depth = describe_model(experiment.checkpoint, self._runner).depth
        if not isinstance(layer, int | np.integer) or not -depth - 1 <= layer <= depth:
            raise InputError(f"{name} has no layer {layer!r}. Give one from 0 to {depth}.")
        return experiment


def _seeds(seeds: Any) -> list[int]:
    if np.ndim(seeds) == 0:
        return list(range(check_number("seeds", seeds, int)))
    if not len(seeds) or not all(isinstance(s, int | np.integer) and s >= 0 for s in seeds):
        raise InputError(f"seeds is {seeds!r}. Give how many, or a list of whole numbers from 0.")
    return list(dict.fromkeys(map(int, seeds)))


def _table(data: Any, layout: Layout) -> Table:
    if isinstance(data, Table | Task):
        return data if isinstance(data, Table) else Table.of_task(data)
    return read_table(source(data), layout)


def _named(at: int, data: Data) -> tuple[str, Data]:
    return f"table {at + 1}" if isinstance(data, pd.DataFrame) else str(data), data


def _spread(vectors: np.ndarray, places: Any, size: int) -> np.ndarray:
    spread = np.full((size, vectors.shape[1]), np.nan, vectors.dtype)
    spread[places] = vectors
    return spread
