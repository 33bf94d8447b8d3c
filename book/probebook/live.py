"""The side of a chapter that has a model and data. A replay never imports this, or torch."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from lib.corpora.builders.sampling import SENTENCES_A_WORD, SENTEVAL_SIZES
from lib.corpora.inversions import grammatical_pairs
from lib.corpora.table import Table
from lib.corpora.tasks import Task
from lib.edge_probing import BATCH
from lib.experiments.annotation import annotate, with_expected_targets
from lib.experiments.experiment import describe_model
from lib.experiments.finding import find_source
from lib.experiments.spans import fitted, why_no_control
from lib.jobs.recipes import Job, parts, step
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint, find_checkpoint, find_checkpoints, find_rivals
from lib.store import Store
from lib.study import Study
from lib.support.devices import choose_device
from lib.support.digests import digest
from lib.support.versions import VERSIONS
from probebook.other_models import is_published
from probebook.own_table import open_table
from probebook.paths import EXAMPLE_TABLE
from probebook.saved import About
from probebook.settings import CHAPTER_VARIABLE, WORKERS_VARIABLE, Settings

_planner: ContextVar[Runner | None] = ContextVar("planner", default=None)


class Asked(BaseException):
    """Ends a notebook that is being planned, and carries its jobs to the build."""

    def __init__(self, jobs: Any) -> None:
        self.jobs = jobs


@contextmanager
def planning(runner: Runner) -> Iterator[None]:
    """Meanwhile, a chapter that would measure raises `Asked`."""
    token = _planner.set(runner)
    try:
        yield
    finally:
        _planner.reset(token)
        plt.close("all")


class Gathered(Study):
    """A `Study` whose calls give placeholders, so that a build can price and spread them."""

    @property
    def task(self) -> Task:
        assert self._table.source
        return self._table.source

    @property
    def sampling_pool(self) -> pd.DataFrame:
        """As many rows as SentEval's test split has, to sample tokens from.

        The test rows come first, then others whose token vectors are kept in any case.
        """
        train, validation, test = self._table.folds[0]
        kept = train[: self._experiments[0].gridloc_train_size]
        return self._table.frame((test + validation + kept)[: SENTEVAL_SIZES[2]])

    @property
    def why_no_control(self) -> str:
        return why_no_control(self._table)

    @property
    def edge_updates(self) -> int:
        """How many the edge probes of the first fold make."""
        sentences = self._table.rows["text"].iloc[self._table.folds[0].train].nunique()
        return self._experiments[0].passes * math.ceil(sentences / BATCH)

    def tagged(self, rows: pd.DataFrame) -> Job:
        """The rows with their words' `tags`, which are empty if the data and spaCy give none."""
        return step(annotate, self.task.name, rows)

    def grammatical_pairs(self) -> pd.DataFrame:
        """Of the sentences that no probe has learnt from."""
        _, validation, test = self._table.folds[0]
        return grammatical_pairs(annotate(self.task.name, self._table.frame(test + validation)))

    def with_targets(self) -> pd.DataFrame:
        """The test rows in which we know where a probe ought to look, with those words `marked`."""
        return with_expected_targets(self.task.name, self.test)

    def _give(self, job: Job) -> Job:
        return job


def find_models(settings: Settings) -> list[Checkpoint]:
    """The main model, and any others of the parameter `models`."""
    main = find_checkpoint(settings.model, settings.tokenizer)
    names = [main, *settings.model_list[1:]]
    return [model.at(settings.precision) for model in find_checkpoints(names, settings.tokenizer)]


class Live:
    """Finds the models and the data, which also checks them. `reads` is the kind of data."""

    def __init__(self, settings: Settings, *, reads: str) -> None:
        self._settings = settings
        self.runner = runner = _planner.get() or Runner(Store(), choose_device(settings.device))
        self.models = find_models(settings)
        model = self.models[0]
        self.rivals = find_rivals(settings.compare, model)
        self.device = os.environ.get(WORKERS_VARIABLE, runner.device.type)
        if reads == "pairs":
            data = (
                (Path(settings.pairs).name, "pairs")
                if settings.pairs
                else ("templates", "templates")
            )
        elif reads == "example":
            data = EXAMPLE_TABLE.name, "example"
        elif reads == "table":
            table, example = open_table(settings)
            self.table = self.fitted(table)
            data = self.table.file, "example" if example else "table"
        else:
            self.source = find_source(settings.data, settings.encoding)
            data = self.source.label, self.source.kind
        facts, *rivals = (describe_model(own, runner) for own in [model, *self.rivals])
        self.about = About(facts, rivals, is_published(model, "bert-base-uncased"), *data)

    def fitted(self, table: Table) -> Table:
        """Without the spans that any of the run's models loses."""
        return fitted(table, [*self.models, *self.rivals], self.runner)

    def study(
        self, data: Task | Table, models: list[Checkpoint] | None, **changes: Any
    ) -> Gathered:
        settings = self._settings
        shared = "seeds epochs gridloc_seeds gridloc_epochs gridloc_learning_rate device".split()
        options = {name: getattr(settings, name) for name in shared}
        internal: dict[str, Any] = {"mix_learning_rate": settings.mix_learning_rate}
        internal |= {"device": self.device, "ahead": CHAPTER_VARIABLE not in os.environ}
        if isinstance(data, Task):
            options["probe"], limit = "senteval", settings.gridloc_train_size
            if limit and data.name == "WC":  # its classes were chosen to suit the whole split
                limit = max(limit, SENTENCES_A_WORD * len(data.classes))
            internal |= {
                "gridloc_group": settings.gridloc_group,
                "gridloc_train_size": limit,
                "from_layer": 1,
            }
        else:
            options |= {"probe": settings.probe, "pooling": settings.pooling}
        study = Gathered(
            data, model=models or self.models[0], precision=settings.precision, **options | changes
        )
        study._runner = self.runner
        return study.but(**internal)

    def run(self, jobs: Any) -> Any:
        """The results of jobs, which may be nested in lists and dicts."""
        if _planner.get():
            raise Asked(jobs)
        return self.runner.run(jobs)


def provenance(jobs: Any, used: list[Checkpoint]) -> dict[str, Any]:
    """The `versions` of the methods behind some jobs, and digests of their `inputs`."""
    kinds, sentences, keys, models = set(), set(), set(), {model.key: model.title for model in used}
    waiting, seen = list(parts(jobs)), set()
    while waiting:
        if id(item := waiting.pop()) not in seen:
            seen.add(id(item))
            if isinstance(item, Job):
                kinds.add(item.recipe.kind)
                keys.add(item.key if item.recipe.kind else "")
                waiting += parts(item.inputs)
            else:
                kinds.add("vectors")
                models[item.checkpoint.key] = item.checkpoint.title
                sentences.add(digest(item.fingerprints))
    kinds |= {"fold-probes"} if "fold-predictions" in kinds else set()  # some are not kept
    return {
        "versions": {kind: version for kind, version in VERSIONS.items() if kind in kinds},
        "inputs": {
            "models": dict(sorted(models.items())),
            "sentences": digest(sentences),
            "jobs": digest(keys),
        },
    }
