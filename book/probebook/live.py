"""The side of a chapter that has models and data. A replay never imports this, or torch."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lib.analyses.experiment import Options
from lib.analyses.fits import hidden_units
from lib.analyses.spans import why_no_control, without_lost_spans
from lib.analyses.stored_model import StoredModel
from lib.corpora.table import Table
from lib.errors import InputError, Unavailable
from lib.models.checkpoints import Checkpoint, find_checkpoint, find_checkpoints
from lib.models.facts import ModelFacts
from lib.store.budget import Room, budget
from lib.store.entries import Store
from lib.study import Study
from lib.support.devices import choose_device
from lib.support.paths import shared_path
from lib.support.phrases import size_text
from probebook.corpora.builders.sampling import SENTENCES_A_WORD
from probebook.corpora.finding import find_source
from probebook.corpora.sources import Source
from probebook.corpora.task import Task
from probebook.corpora.tasks import SPAN_TASKS
from probebook.other_models import is_published
from probebook.own_files import open_table
from probebook.paths import EXAMPLE_TABLE
from probebook.saved import About
from probebook.settings import Settings

_SHARE_OF_BUDGET = 0.8  # that a report's token vectors may take, since its results need room too
# Batches of one length would be batches of one class, or of few.
_LENGTH_PREDICTS_LABEL = ("SentLen", "TopConst")


def find_models(settings: Settings) -> list[Checkpoint]:
    """The main model, and those to compare it with, from `models` and then from `compare`."""
    listed = settings.model_list or [settings.model]
    tokenizers = [settings.tokenizer] * len(listed) + [None] * len(settings.compare)
    models = find_checkpoints([*listed, *settings.compare], tokenizers)
    return [model.at(settings.precision) for model in models]


def span_tables(
    source: Source, settings: Settings, wanted: Callable[[str], bool] = bool
) -> Mapping[str, Table | str]:
    """Each of Tenney's tasks that is `wanted`, or the reason why the run lacks it."""
    limits = filter(None, [settings.train_size, settings.span_train_size])
    sizes = settings.sizes._replace(train=min(limits, default=None))
    tables: dict[str, Table | str] = {}
    for name in filter(wanted, SPAN_TASKS):
        try:
            if not settings.wants(name):
                raise Unavailable("this run's list of tasks leaves it out")
            tables[name] = source.span_task(name, sizes)
        except Unavailable as reason:
            tables[name] = str(reason)
    return tables


def left_out(table: Table, model: StoredModel, settings: Settings) -> dict[str, str]:
    """Why a report has no `saliency`, or no `GridLoc`. With neither, it keeps no token vectors."""
    if table.slots:
        return dict.fromkeys(["saliency", "GridLoc"], "A span names its own tokens.")
    reasons = {}
    if settings.pooling != "mean":
        reasons["saliency"] = (
            "Saliency shares out the mean of the tokens, so it needs mean pooling."
        )
    if settings.only_layers:
        reasons["GridLoc"] = "GridLoc weighs every layer, and this run has only some."
    if not settings.gridloc_seeds:
        reasons["GridLoc"] = "GridLoc has no seeds in this run."
    size = model.cost(model.written(table.texts)).with_tokens
    if size > min(_SHARE_OF_BUDGET * budget(), Room.of(model.store).on_disk):
        for method in {"saliency", "GridLoc"} - reasons.keys():
            reasons[method] = (
                f"The store has no room for the token vectors that {method} needs, which take "
                f"{size_text(size)}. Raise PROBEBOOK_BUDGET_GB, or give fewer rows."
            )
    return reasons


def for_report(model: StoredModel, settings: Settings) -> StoredModel:
    """The model as a report's study reads it."""
    checkpoint = replace(model.checkpoint, layers=settings.only_layers)
    return replace(model, checkpoint=checkpoint, pooling=settings.pooling)


class Live:
    """Finds the models and the data, which also checks them. `reads` is as in `Chapter`."""

    def __init__(self, settings: Settings, *, reads: str, own_model: str | None = None) -> None:
        self._settings, self._store = settings, Store()
        self._tasks: dict[tuple[Any, ...], Task] = {}
        self.why_no_model = ""
        if own_model is not None:
            self._take_own_model(str(own_model))
            return
        self.models = find_models(settings)
        if reads == "pairs" and settings.pairs:
            data = Path(settings.pairs).name, "pairs"
        elif reads == "pairs":
            data = "templates", "templates"
        elif reads == "example":
            data = EXAMPLE_TABLE.name, "example"
        elif reads == "table":
            table, is_example = open_table(settings)
            self.table = self.without_lost_spans(table)
            data = self.table.file, "example" if is_example else "table"
        else:
            self.source = find_source(settings.data, settings.encoding)
            data = self.source.label, self.source.kind
        facts, *compared = (self.stored(model).facts() for model in self.models)
        self.about = About(
            facts, compared, is_published(self.models[0], "bert-base-uncased"), *data
        )

    def _take_own_model(self, name: str) -> None:
        """A chapter's own model may be lacking, and its data is made in the notebook."""
        try:
            self.models = [find_checkpoint(name).at(self._settings.precision)]
            facts = self.stored(self.models[0]).facts()
        except InputError as error:
            self.why_no_model = str(error)
            facts = ModelFacts(Path(name).name, 0, None, None, "last", None)
        self.about = About(facts, [], False, "made in the notebook", "own")

    @cached_property
    def left_out(self) -> dict[str, str]:
        model = for_report(self.stored(self.models[0]), self._settings)
        return left_out(self.table, model, self._settings)

    def stored(self, checkpoint: Checkpoint) -> StoredModel:
        device = choose_device(self._settings.device)
        return StoredModel(checkpoint, self._store, device, self._settings.special_tokens)

    def without_lost_spans(self, table: Table) -> Table:
        return without_lost_spans(table, list(map(self.stored, self.models)))

    def task(self, name: str, train_size: int | None, target_cap: bool, largest: bool) -> Task:
        """Raises `Unavailable` if the data lacks it."""
        settings, asked = self._settings, (name, train_size, target_cap, largest)
        if asked not in self._tasks:
            sizes = settings.sizes._replace(train=train_size or settings.train_size)
            source = self.source.largest if largest else self.source
            task = source.task(name, sizes, target_cap=target_cap)
            if target_cap != settings.target_cap:
                task = replace(task, variant="capped" if target_cap else "uncapped")
            self._tasks[asked] = task
        return self._tasks[asked]

    def study(self, table: Any, **changes: Any) -> Study:
        """A study with those of the run's settings that are its options."""
        names = {field.name for field in fields(Options)} & vars(self._settings).keys()
        options = {name: getattr(self._settings, name) for name in names - {"gridloc_train_size"}}
        if isinstance(table, Task):
            limit = self._settings.gridloc_train_size
            if limit and table.name == "WC":  # its classes were chosen to suit the whole split
                limit = max(limit, SENTENCES_A_WORD * len(table.classes))
            batches = "shuffled" if table.name in _LENGTH_PREDICTS_LABEL else "by length"
            options |= {
                "probe": "senteval",
                "pooling": "mean",
                "from_layer": 1,
                "keep_tokens": True,
            }
            options |= {"gridloc_train_size": limit, "gridloc_batches": batches}
        elif table is getattr(self, "table", None):
            options["layers"] = self._settings.only_layers
            options["keep_tokens"] = len(self.left_out) < 2 or bool(self.table.slots)
            options["gridloc_seeds"] = self._settings.gridloc_seeds or None
        options["model"] = self.models[0]
        return Study(table, **options | changes)

    @cached_property
    def what_was_read(self) -> dict[str, Any]:
        table, study = self.table, self.study(self.table, model=self.models)
        experiment, tests = study.experiments[0], self._settings.test
        return {
            "sentences": table.describe(),
            "doubts": study.doubts(),
            "other tables": [
                f"In {shared_path(t)}: {doubt}" for t in tests for doubt in study.doubts(t)
            ],
            "rows": table.rows[["row", "label", "target", "repeat", "cluster"]],
            "dropped": table.dropped,
            "leaks": table.leaks[["row"]],
            "classes": table.classes,
            "slots": len(table.slots),
            "several": table.several,
            "passes": experiment.passes,
            "batch size": experiment.batch_size,
            "metric": table.metric,
            "left out": self.left_out,
            "why no control": why_no_control(table),
            "columns": table.columns,
            "cross_validated": table.cross_validated,
            "carved": "validation" not in set(table.rows["split"]) and not table.cross_validated,
            "hidden_units": hidden_units(table),
        }
