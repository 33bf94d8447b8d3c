"""`Study`: a table and a model in, tidy frames out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from IPython.display import HTML
from matplotlib.figure import Figure

from lib import plots, source
from lib.analyses import (
    ablating,
    explaining,
    fits,
    geometry,
    linear,
    locating,
    mixing,
    predicting,
    scoring,
    spans,
    tokenising,
)
from lib.analyses.experiment import Experiment, Options, stacked
from lib.analyses.losses import text_doubts
from lib.analyses.stored_model import StoredModel
from lib.corpora.readers.columns import Layout, Unnamed
from lib.corpora.readers.tables import read_like, read_table
from lib.corpora.table import Table, readable
from lib.errors import InputError, check_choice, check_layer, check_number, warn
from lib.models.checkpoints import Checkpoint, find_checkpoints
from lib.probing import LinearProbe
from lib.store import keys
from lib.store.budget import within_budget
from lib.store.entries import Store
from lib.support import explorer
from lib.support.devices import choose_device, usual_settings
from lib.support.paths import shared_path
from lib.support.phrases import layer_list

Data: TypeAlias = pd.DataFrame | str | PathLike[str]
Tables: TypeAlias = Data | Sequence[Data] | Mapping[str, Data]
Analysis: TypeAlias = Callable[..., pd.DataFrame]


class Study:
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
        regression: None estimates the labels only if some have decimals.
        sheet: Of a workbook.
        encoding: Of a text file that is not UTF-8, where the guess is wrong.
        options: How to probe: `probe`, `pooling`, `seeds`, `epochs`, `device` and the other fields
            of `lib.analyses.experiment.Options`.

    Attributes:
        table: The rows as they were read, with their folds.
        models: The models' names, as the frames give them.

    Raises:
        ValueError: For bad input. The message names the cure.
    """

    def __init__(
        self,
        data: Data | Table,
        *,
        model: Any = "bert-base-uncased",
        tokenizer: Any = None,
        text: Any = None,
        label: Any = None,
        group: Any = None,
        split: Any = None,
        span: Any = None,
        word: Any = None,
        regression: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> None:
        checked = Options(**options).checked()
        texts = list(text) if isinstance(text, list | tuple) else [text]
        if len(texts) not in (1, 2):
            raise InputError(f"text names {len(texts)} columns. Give one, or two for a pair.")
        columns = {"label": label, "split": split, "group": group, "span": span, "word": word}
        columns |= dict(zip(["text", "text2"], texts, strict=False))
        named: dict[str, Any] = {
            f"{role}_column": str(name) for role, name in columns.items() if name is not None
        }
        layout = Layout(**named, sheet=sheet, regression=regression, encoding=encoding)
        table = data if isinstance(data, Table) else read_table(_frame_or_path(data), layout)
        _check_suits(table, checked)
        self._size = len(table.rows)
        if isinstance(data, pd.DataFrame) and "place" in table.rows:
            self._size = len(data)
        self._store = Store()
        self._set_up(table, _checkpoints(model, tokenizer), options)
        # Whoever has read the table already asks for its `doubts` too.
        self._warns, self._warned = table is not data, set[str]()
        self._warn(self.table.doubts())

    def _set_up(self, table: Table, checkpoints: list[Checkpoint], given: dict[str, Any]) -> None:
        options = Options(**given).checked()
        _check_suits(table, options)
        device = choose_device(options.device)
        models = [
            StoredModel(
                replace(checkpoint.at(options.precision), layers=options.layers),
                self._store,
                device,
                options.special_tokens,
                options.pooling,
            )
            for checkpoint in checkpoints
        ]
        self.table = spans.without_lost_spans(table, models)
        if options.random_weights is not None:
            models = [model.untrained(int(options.random_weights)) for model in models]
        self._checkpoints, self._given, self._options = checkpoints, given, options
        self.experiments = [Experiment(self.table, model, options) for model in models]
        self.models = [model.checkpoint.label for model in models]

    def replace(
        self,
        table: Table | None = None,
        *,
        model: Any = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> "Study":
        """The same study with another `model` or other options, or of a variant of its `table`."""
        if model is None and tokenizer is not None:
            raise InputError("Give the model that the tokenizer goes with too.")
        other = copy(self)
        checkpoints = self._checkpoints if model is None else _checkpoints(model, tokenizer)
        other._set_up(table or self.table, checkpoints, self._given | options)
        if table is not None and table.rows is not self.table.rows:
            other._size = len(table.rows)
        return other

    def __repr__(self) -> str:
        options, models = self._options, ", ".join(self.models)
        facts = " ".join(self.table.describe())
        return f"<Study of {models}: {options.probe} probes, {options.pooling} pooling. {facts}>"

    @property
    def rows(self) -> pd.DataFrame:
        """The rows that are used, under their own labels."""
        return self.table.frame(list(range(len(self.table.rows))))

    @property
    def test(self) -> pd.DataFrame:
        """The rows on which the probes are tested."""
        return self.table.frame(sorted(self.table.tested))

    def doubts(self, on: Data | None = None) -> list[str]:
        """What the study warns of in its table or in another: guesses, lost rows and lost text."""
        table = self.table if on is None else self._other(on, labelled=True)
        doubts = table.doubts()
        for experiment in self.experiments:
            with self._using(experiment) as present:
                doubts += text_doubts(present.model, table.rows, of_spans=bool(table.slots))
        return list(dict.fromkeys(doubts))

    # Scores

    def accuracy(
        self, on: Tables | None = None, *, by_seed: bool = False, by_row: bool = False
    ) -> pd.DataFrame:
        """layer, accuracy, and its 95% interval from `low` to `high`.

        Two classes add `auroc`, and lopsided ones `balanced_accuracy`. A numeric label has `r2`,
        and several labels a row have `f1`, to which the interval then belongs. Other data gets the
        study's own score beside it, as `in_domain`; a list or a dict of tables also gets the column
        `table`. If a score is below chance, rows are ranked backwards, or one class is predicted
        throughout, a column `remark` says so.

        Args:
            by_seed: Give each seed's scores instead, without intervals.
            by_row: Give row, layer, seed and `correct` instead. An estimate is right if it
                rounds to its label.
        """
        several = isinstance(on, Mapping | list | tuple)
        tables = {}
        for name, data in (_named(on) if several else {"": on}).items():
            tables[name] = self._read(data, name=name)
        balanced = any(table.lopsided for table in tables.values() if table)
        frames = []
        for name, table in tables.items():
            if by_row:
                frame = self._ask(predicting.correct, table)
            else:
                analysis = scoring.by_seed if by_seed else scoring.accuracy
                frame = self._ask(analysis, table, balanced=balanced)
            frames.append(frame.assign(table=name) if several else frame)
        return stacked(frames).fillna({"remark": ""})

    def predictions(self, on: Data | None = None) -> pd.DataFrame:
        """row, label, layer, seed, predicted and score.

        With two classes, `score` is the probability of the later in sorted order. With more, it
        is that of the predicted class; for a numeric label, it is the estimate. With several
        labels a row, it is that of the whole predicted set. A table given as `on` may lack the
        labels.
        """
        try:
            other = self._read(on)
        except Unnamed:
            unlabelled = self._read(on, labelled=False)
            return self._ask(predicting.predictions, unlabelled).assign(label=None)
        return self._ask(predicting.predictions, other)

    def baselines(self) -> pd.DataFrame:
        """baseline, accuracy, low, high; the probes' `lead`, its `p`, and whether it is `beaten`.

        Probes are taken at the layer that validation chooses. `p` has Holm's correction, and the
        lead's interval has none.
        """
        return self._ask(scoring.baselines)

    def best(self, *, by_row: bool = False) -> pd.DataFrame:
        """As `accuracy`, in one row: each fold takes the layer that its validation rows choose.

        Args:
            by_row: Give every row's text, label and split instead, with what the first seed's
                probe has `predicted` at that layer, and its `confidence`.
        """
        return self._ask(predicting.best_predictions if by_row else scoring.best)

    def layers(self) -> pd.DataFrame:
        """layer, value, low, high, best_in_folds, and the test `p` of it `against_the_best`."""
        return self._ask(scoring.layers)

    def differences(self, on: Data | None = None) -> pd.DataFrame:
        """Each later model `against` the first: layer, `difference`, low, high and p.

        The two are paired by row, and scored as in `baselines`. `against_layer` is the first
        model's at the same relative depth, or with `layers=` the same number. `p` is not corrected
        for the number of layers.
        """
        first, *later = self.experiments
        if not later:
            raise InputError("Differences are between models. Give model= a list of two or more.")
        other = self._read(on)
        with self._using(first) as present:
            self._warn_of_text(present, other)
            return self._ask(scoring.differences, other, of=later, first=present)

    def selectivity(self) -> pd.DataFrame:
        """layer, accuracy, that on the `control` task, and their difference from `low` to `high`.

        The control task gives each word type one label at random. It needs labels on single words.
        """
        return self._ask(spans.selectivity)

    def description_length(self) -> pd.DataFrame:
        """layer and `bits` of the online code, beside those of a uniform and a frequency code."""
        return self._ask(fits.online_code)

    def scalar_mix(self, *, by_row: bool = False) -> pd.DataFrame:
        """layer, seed, the full mix's `weight`, and the `score` of the mix up to that layer.

        Spans get the edge probes of Tenney et al. (2019), whose score is micro-averaged F1.
        Their frame also has the number of `updates` that the first fold's probes make.

        Args:
            by_row: Give row, layer, seed and `correct` instead. For spans, give the numbers of
                labels that are `actual`, `predicted` and `right`, and the `unit` to resample.
        """
        self._require_every_layer("A scalar mix")
        return self._ask(mixing.scalar_mix, by_row=by_row)

    # Tokens

    def lengths(self) -> pd.DataFrame:
        """Every row's split, label, text and number of `tokens`, and whether it was `cut` short."""
        return self._ask(tokenising.lengths)

    def tokens(
        self,
        on: Data | None = None,
        *,
        kinds: Sequence[tuple[str, str]] | None = None,
        most: int | None = None,
    ) -> pd.DataFrame:
        """row, position, token, its `text`, `word` and `role`, and whether it is a `target`.

        Args:
            kinds: Pairs of a role and a text, such as ("suffix", "s"). Only those tokens are given,
                each with its (layers + 1, width) `vectors`.
            most: How many of them. The kinds are taken in turn, and `draw` gives that order.
        """
        other = self._read(on, labelled=False)
        if kinds is None:
            return self._ask(tokenising.tokens, other)
        return self._ask(tokenising.token_sample, other, kinds=kinds, most=most)

    def saliency(
        self,
        on: Data | None = None,
        *,
        by_seed: bool = True,
        method: explaining.Method = "gradient",
        explain: str = "label",
    ) -> pd.DataFrame:
        """row, position, token, layer, seed and saliency; a positive one supports the row's label.

        It is the method's own score for `senteval` probes. For the others, the tokens' vectors are
        centred first, and a sentence's scores are scaled so that their sizes add up to 1.

        Args:
            by_seed: False gives the mean over the seeds.
            method: `gradient` times input; `integrated` gradients from the mean training vector,
                which adds their `incompleteness`; or a function like `lib.attribution.saliency`,
                whose results are never stored.
            explain: The row's `label`, or each layer's own `prediction`.
        """
        self._require_mean()
        if not callable(method):
            check_choice("method", method, ("gradient", "integrated"))
        check_choice("explain", explain, ("label", "prediction"))
        other = self._read(on, labelled=explain == "label")
        return self._ask(
            explaining.saliency, other, by_seed=by_seed, method=method, explain=explain
        )

    def top_tokens(self, on: Data | None = None, *, count: int = 4) -> pd.DataFrame:
        """layer, rank, token, and its `mean` saliency; `saliency` is relative to the first's."""
        self._require_mean()
        count = check_number("count", count, int)
        return self._ask(explaining.top_tokens, self._read(on), count=count)

    def token_scores(self, layer: int, on: Data | None = None) -> pd.DataFrame:
        """row, position, token and `score`: the logit of `probe(layer)` for the token's own vector.

        Three classes or more give a score for each `class`. A table given as `on` may lack the
        labels. Without a split, that probe has learnt from the study's own rows.
        """
        self._require_linear()
        if len(self.table.slots) > 1:
            raise InputError(
                "These probes read two spans side by side, so no one token suits them."
            )
        return self._ask(linear.token_scores, self._read(on, labelled=False), layer=layer)

    def gridloc(self, on: Data | None = None, *, by_row: bool = False) -> pd.DataFrame:
        """row, position, token, layer, seed, `weight` over the layer's tokens, and layer_weight.

        Args:
            by_row: Give row, layer, seed and the layer's `weight` instead. The study's own rows
                also say whether GridLoc is `correct`.
        """
        self._require_grid()
        analysis = locating.layer_weights if by_row else locating.weights
        return self._ask(analysis, self._read(on, labelled=False))

    def gridloc_accuracy(self) -> pd.DataFrame:
        """GridLoc's balanced_accuracy, its 95% interval from `low` to `high`, and `chance`."""
        self._require_grid()
        return self._ask(locating.accuracy)

    def gridloc_history(self) -> pd.DataFrame:
        """The first fold's training: seed, epoch, layer, and the mean `weight` on the test rows.

        Beside them stand `top_count`, the rows that weigh that layer most; the `updates` so far;
        `validation_accuracy`; and whether this is the seed's `best` epoch.
        """
        self._require_grid()
        return self._ask(locating.history)

    def ablations(
        self, scores: pd.DataFrame, *, by: Sequence[str], counts: Sequence[int]
    ) -> pd.DataFrame:
        """Whether the probes still succeed once a ranking's top tokens are left out of the pooling.

        It gives row, ranking, left_out, layer and seed; whether that layer's probe is `correct`;
        and whether GridLoc is, as `gridloc_correct`. The last ranking is `random`.

        Args:
            scores: A frame of the test rows' tokens by layer and seed, as `saliency` gives.
            by: Its columns that rank the tokens.
            counts: How many tokens to leave out.
        """
        self._require_mean()
        self._require_grid()
        if self.table.regression:
            raise InputError("Ablations count right answers. Give labels that are classes.")
        return self._ask(ablating.ablations, scores=scores, by=list(by), counts=list(counts))

    def distances(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """row, position, token, layer, and the token's cosine `distance` to itself when moved.

        Args:
            pairs: As from `lib.corpora.inversions`.
        """
        return self._ask(geometry.distances, **self._read_pairs(pairs))

    def attention_norms(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """row, layer, and what token `i` takes from token `j` in the `original` and `shifted`.

        `reordered` is the shifted map in the original's order, and `start` the first of the
        tokens that are `moved`.
        """
        self._require_every_layer("A map of attention")
        return self._ask(geometry.attention_norms, **self._read_pairs(pairs))

    # Arrays and pictures

    def vectors(
        self, layer: int, on: Data | None = None, *, model: str | None = None
    ) -> np.ndarray:
        """(rows, width) in the table's order. A frame's row that was dropped is all NaN.

        A span is pooled over its own tokens, and two spans stand side by side. A table given as
        `on` may lack the labels.
        """
        other = self._read(on, labelled=False)
        rows, size = (other or self.table).rows, self._size if other is None else 0
        with self._one(model, other) as experiment:
            vectors = fits.pooled(experiment, rows, layer)
        places = rows.get("place", rows.index).to_numpy()
        size = max(len(on) if isinstance(on, pd.DataFrame) else size, places.max() + 1)
        spread = np.full((size, vectors.shape[1]), np.nan, vectors.dtype)
        spread[places] = vectors
        return spread

    def direction(self, layer: int, *, model: str | None = None) -> np.ndarray:
        """The linear probe's weights for `vectors(layer)`, unstandardised.

        It is (width,) for two classes, pointing to the later in sorted order, and for a numeric
        label. Otherwise it is (classes, width), in sorted order. With `probe="means"` it is the
        difference of the two means itself, or each class's mean less the mean of those.
        """
        self._require_linear()
        with self._one(model) as experiment:
            return linear.direction(experiment, layer)

    def probe(self, layer: int, *, model: str | None = None) -> LinearProbe:
        """The `linear` or `means` probe that `on=` tests, to call on raw vectors or to save."""
        self._require_linear()
        with self._one(model) as experiment:
            return linear.probe(experiment, layer)

    def penalties(self) -> pd.DataFrame:
        """layer, and the `penalty` of the linear probe that `direction` comes from."""
        if self._options.probe != "linear":
            raise InputError('Only a linear probe has a penalty. Give probe="linear".')
        return self._ask(linear.penalties)

    def plot(self, on: Tables | None = None) -> Figure:
        """Scores by layer, with the baselines; for several models, those that need no model.

        With `on`, the scores on other data stand in their place.
        """
        metric = self.table.metric if self.table.slots else None
        if on is not None:
            return plots.scores(self.accuracy(on), metric=metric)
        baselines = self._ask(scoring.baselines, nulls=len(self.experiments) == 1)
        return plots.scores(self.accuracy(), baselines, metric=metric)

    def explore(self, on: Data | None = None, *, gridloc: bool = False) -> HTML:
        """Token-by-layer maps of up to a hundred rows, to choose among in a notebook.

        Args:
            gridloc: Add its weights, which take longer to train than the probes.
        """
        rows = self._read(on) or self.table
        if rows.rows["row"].duplicated().any():
            raise InputError("The explorer needs a label for each row. Use reset_index(drop=True).")
        shown = rows.rows if on is not None else rows.rows.iloc[sorted(rows.tested)]
        several = len(self.experiments) > 1
        frames = {"saliency": self.saliency(on, by_seed=False)}
        frames |= {"weight": self.gridloc(on)} if gridloc else {}
        maps = {}
        for value, frame in frames.items():
            for name, scores in frame.groupby("model", sort=False):
                title = f"{name}: {explorer.TITLES[value]}" if several else explorer.TITLES[value]
                maps[title] = scores.rename(columns={value: "value"})
        shown = shown.assign(
            note="Label: " + shown["label"] + ".", text=shown["text"].map(readable)
        )
        return HTML(explorer.page(explorer.sample(shown), maps))

    # What every call goes through

    def _ask(
        self,
        analysis: Analysis,
        on: Table | None = None,
        *,
        of: Sequence[Experiment] = (),
        **options: Any,
    ) -> pd.DataFrame:
        """Each model's frame from an analysis, as one, with the rows under the table's labels."""
        labels, frames = (on or self.table).rows.filter(["row", "document"]), []
        for experiment in of or self.experiments:
            with self._using(experiment) as present:
                self._warn_of_text(present, on)
                frame = analysis(present, on, **options)
            if self._options.layers and "layer" in frame:
                frame["layer"] = np.array(self._options.layers)[frame["layer"]]
            self._warn_of_remarks(frame, experiment, on)
            if "row" in frame:
                frame = frame.sort_values("row", kind="stable")
                places = frame["row"].to_numpy(int)
                frame = frame.assign(**{name: c.array.take(places) for name, c in labels.items()})
            frame.insert(0, "model", experiment.model.checkpoint.label)
            frames.append(frame)
        return stacked(frames).fillna({"remark": ""})

    @contextmanager
    def _using(self, experiment: Experiment) -> Iterator[Experiment]:
        """The experiment on its model as that stands now. Stale code is refused."""
        source.check_unchanged()
        with usual_settings(), within_budget(self._store), experiment.model.as_it_stands() as model:
            if self._options.pooling == "cls" and model.facts().summary_pooling != "cls":
                raise InputError(
                    f"{model.checkpoint.label} has no opening token that sees the whole sentence. "
                    'Give pooling="last" or "mean".',
                    arguments=["pooling"],
                )
            if layers := self._options.layers:
                check_layer(max(layers), model.facts().depth, model.checkpoint.label)
            yield experiment if model is experiment.model else replace(experiment, model=model)

    def _warn(self, doubts: list[str], on: Table | None = None) -> None:
        """Each doubt about the study's own table is given once."""
        for doubt in doubts if self._warns else ():
            if on or doubt not in self._warned:
                warn(f"In {on.file}: {doubt}" if on else doubt)
                self._warned |= set() if on else {doubt}

    def _warn_of_text(self, experiment: Experiment, on: Table | None = None) -> None:
        if self._warns:
            for table in [None, on] if on else [None]:
                rows, of_spans = (table or self.table).rows, bool(self.table.slots)
                self._warn(text_doubts(experiment.model, rows, of_spans=of_spans), table)

    def _warn_of_remarks(
        self, frame: pd.DataFrame, experiment: Experiment, on: Table | None
    ) -> None:
        for remark, rows in frame.groupby("remark") if "remark" in frame else ():
            layers = list(rows.get("layer", []))
            if remark and layers != [0]:  # where one token is pooled, layer 0 is often constant
                place = layer_list(layers) if layers else "the best layer"
                self._warn(
                    [f"{remark} This is so at {place} of {experiment.model.checkpoint.label}."], on
                )

    def _read(self, on: Any, *, labelled: bool = True, name: str = "") -> Table | None:
        if on is None:
            return None
        table = self._other(on, labelled=labelled)
        table = replace(table, file=name or table.file)
        self._warn(table.doubts(), table)
        return table

    def _other(self, data: Any, *, labelled: bool) -> Table:
        """Other data, read like the study's own."""
        table = read_like(_frame_or_path(data), self.table, labelled=labelled)
        return spans.without_lost_spans(table, [e.model for e in self.experiments])

    def _read_pairs(self, pairs: pd.DataFrame) -> dict[str, Any]:
        original, shifted = (pairs[pairs["side"] == side] for side in ("original", "shifted"))
        return {
            "on": self._read(original, labelled=False),
            "shifted": self._read(shifted, labelled=False),
            "orders": list(shifted["order"]),
        }

    def _require_sentences(self) -> None:
        if self.table.slots:
            raise InputError(
                "Saliency and GridLoc look for the tokens that carry a sentence's label, but a "
                'span names its own. Give span="none" to label whole sentences.'
            )

    def _require_every_layer(self, method: str) -> None:
        if self._options.layers:
            raise InputError(f"{method} needs every layer. Use study.replace(layers=None).")

    def _require_grid(self) -> None:
        self._require_sentences()
        self._require_every_layer("GridLoc")

    def _require_mean(self) -> None:
        self._require_sentences()
        if self._options.pooling != "mean":
            raise InputError('Saliency shares out the mean of the tokens. Give pooling="mean".')

    def _require_linear(self) -> None:
        if not self._options.is_linear:
            raise InputError('This needs a linear probe. Give probe="linear" or "means".')

    @contextmanager
    def _one(self, model: Any, on: Table | None = None) -> Iterator[Experiment]:
        if model is None and len(self.experiments) > 1:
            raise InputError(f"Choose with model=, from: {', '.join(self.models)}.")
        name = self.models[0] if model is None else str(model)
        name = Path(name).name if name not in self.models and Path(name).is_dir() else name
        experiment = self.experiments[self.models.index(check_choice("model", name, self.models))]
        with self._using(experiment) as present:
            self._warn_of_text(present, on)
            yield present


def _frame_or_path(data: Any) -> pd.DataFrame | Path:
    if not isinstance(data, pd.DataFrame | str | PathLike):
        raise InputError(f"The data is a {type(data).__name__}. Give a DataFrame or a path.")
    if isinstance(data, pd.DataFrame):
        return data
    keys.paths_read.add(fspath(data))
    return Path(data).expanduser()


def _checkpoints(model: Any, tokenizer: Any) -> list[Checkpoint]:
    for given in (model, tokenizer):
        for one in given if isinstance(given, list | tuple) else [given]:
            if isinstance(one, str | Path) and Path(one).expanduser().is_dir():
                keys.paths_read.add(fspath(one))
    return find_checkpoints(model, tokenizer)


def _check_suits(table: Table, options: Options) -> None:
    cure = 'Give probe="mlp" or "linear".'
    if options.probe == "senteval" and (table.rows["target"] % 1).any():
        raise InputError(f"senteval probes estimate whole numbers only. {cure}")
    if options.probe == "senteval" and table.several:
        raise InputError(f"senteval probes give one label a row. {cure}")
    if options.probe == "means" and (table.regression or table.several):
        raise InputError(f"The difference of means needs one class for each row. {cure}")
    if options.pooling == "cls" and table.slots:
        raise InputError(
            'A span has no opening token. Give pooling="mean" or "last".', arguments=["pooling"]
        )
    if options.pooling == "core" and not table.slots:
        raise InputError('Only a span has a core. Give pooling="mean", "cls" or "last".')


def _named(tables: Any) -> Mapping[str, Data]:
    """Tables by name: a file's is its `shared_path`, and a frame's is its place in the list."""
    if isinstance(tables, Mapping):
        return tables
    named: dict[str, Data] = {}
    for place, data in enumerate(tables, 1):
        name = shared_path(data) if isinstance(data, str | PathLike) else f"table {place}"
        named[f"{name} ({place})" if name in named else name] = data
    return named
