"""Checking a run's input, and describing it by content for `run.json` and the pages' keys."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lib.analyses.losses import text_doubts
from lib.analyses.stored_model import StoredModel
from lib.corpora.readers.tables import read_like
from lib.corpora.table import Table
from lib.errors import unknown
from lib.models.tokens import MASK
from lib.store.entries import Store
from lib.study import Study
from lib.support.devices import choose_device
from lib.support.digests import digest, file_digest, files_digest, source_digest
from lib.support.paths import shared_path
from probebook.claims.rules import RULES_FILE
from probebook.cli.notebooks import PAIRS, Notebook
from probebook.cli.run_folder import origin
from probebook.cli.show_tasks import load_tasks, remarks
from probebook.corpora.finding import find_source
from probebook.corpora.pairs import Pairs
from probebook.corpora.sources import Source
from probebook.corpora.tagging import parser_version
from probebook.corpora.task import Task
from probebook.corpora.tasks import TASK_FILES
from probebook.live import find_models
from probebook.markup import listing
from probebook.other_models import find_others, is_published
from probebook.own_files import open_pairs, open_table
from probebook.paths import BOOK_PACKAGE, EXAMPLE_TABLE, PROJECT
from probebook.settings import LOCATIONS, Settings

_PACKAGES = ("torch", "transformers", "numpy", "pandas", "scipy", "scikit-learn", "matplotlib")


@dataclass(frozen=True)
class Inputs:
    """A run's data and models, once they have been checked.

    Attributes:
        table, is_example: The report's table, which is the book's example unless one is named.
        tests: The other tables that its probes are tested on.
        source: Of the tasks; a report has none.
        models: The main one, and those to compare it with.
        others: Those of `other_models`.
    """

    table: Table
    is_example: bool
    tests: list[Table]
    pairs: Pairs | None
    source: Source | None
    tasks: dict[str, Task]
    models: list[StoredModel]
    others: list[StoredModel]


def check_inputs(
    settings: Settings, device: str, *, alone: str | None, needs_others: bool
) -> Inputs:
    """Read the data and then load the models, so that any fault in either shows now.

    Args:
        device: That which will compute, here or on the workers.
        needs_others: A chapter to run takes `other_models`, so those may be downloaded.
    """
    table, is_example = open_table(settings)
    if not is_example:
        if alone and not settings.wants(table.name):
            raise unknown("task", settings.tasks[0], [table.name])
        print(*table.describe(), *table.preview(), sep="\n")
    tests = [read_like(Path(file).expanduser(), table) for file in settings.test]
    for test in tests:
        print(f"{test.file} gives {len(test.rows):,} rows to test.")
    pairs = open_pairs(settings)[0] if settings.pairs else None
    if pairs:
        print(f"{pairs.name} gives {len(pairs.rows):,} pairs.", *pairs.notes, sep="\n")
        for name, cell in pairs.rows.iloc[0, : 4 if pairs.has_sources else 2].items():
            print(f"  {name}: {cell.replace(MASK, '[MASK]')[:80]!r}")
    source = None if alone else find_source(settings.data, settings.encoding)

    checkpoints, store, here = find_models(settings), Store(), choose_device(settings.device)
    names = [part.label for part in (*checkpoints, source) if part]
    print(f"Checking {listing(names)} ({settings.profile}, on {device}).", flush=True)
    models = [StoredModel(each, store, here, settings.special_tokens) for each in checkpoints]
    for model in models:
        model.facts()
    if not is_example:
        options = {
            name: getattr(settings, name)
            for name in ("probe", "pooling", "special_tokens", "precision")
        }
        study = Study(table, model=checkpoints, device=here, layers=settings.only_layers, **options)
        doubts = [doubt for doubt in study.doubts() if doubt not in table.doubts()]
        doubts += [
            f"In {shared_path(t)}: {doubt}" for t in settings.test for doubt in study.doubts(t)
        ]
        for doubt in doubts:
            print(doubt)
    if pairs:
        models[0].predictor()  # which refuses a model without a head

    tasks = _check_tasks(source, settings, models[0]) if source else {}
    others: list[StoredModel] = []
    if source and source.kind != "table":
        checkpoints, missing = find_others(settings, checkpoints[0], download=needs_others)
        others = [StoredModel(checkpoint, store, here) for checkpoint in checkpoints]
        for model in others if needs_others else ():
            model.facts()
        if needs_others and missing:
            print(f"Going on without {listing(missing)}, which could not be downloaded.")
    return Inputs(table, is_example, tests, pairs, source, tasks, models, others)


def _check_tasks(source: Source, settings: Settings, model: StoredModel) -> dict[str, Task]:
    loaded = load_tasks(source, settings)
    tasks = {name: task for name, task in loaded.items() if isinstance(task, Task)}
    for remark in remarks(loaded):
        print(remark)
    for task in tasks.values():  # a sample is enough to show a model of another language
        sample = task.rows.iloc[task.tested[:200]]
        for doubt in text_doubts(model, sample):
            print(f"In {task.name}: {doubt}")
    return tasks


def describe_run(
    inputs: Inputs,
    settings: Settings,
    parameters: Mapping[str, Any],
    device: str,
    alone: str | None,
) -> dict[str, Any]:
    """The record of a run, without its chapters."""

    def named(model: StoredModel) -> dict[str, Any]:
        return {"name": model.checkpoint.label, "digest": model.checkpoint.key}

    pairs, source, main = inputs.pairs, inputs.source, inputs.models[0]
    pairs_record = pairs and {"name": pairs.name, "kind": "pairs", "digest": pairs.key}
    table_key = digest(inputs.table, inputs.is_example)
    data = table_record = {"name": inputs.table.file, "kind": "table", "digest": table_key}
    if source:
        chosen = [name for name in settings.tasks if name in TASK_FILES] or TASK_FILES
        key = digest({name: source.key(name) for name in chosen})
        data = {"name": source.label, "kind": source.kind, "digest": key}
    published = PROJECT / "book" / "published"
    return {
        "book": "report" if alone else "whole",
        "origin": alone and origin(alone, str(settings.pairs or settings.table)),
        "settings": settings.recorded,
        "parameters": {n: value for n, value in parameters.items() if n not in LOCATIONS},
        "device": device,
        "model": named(main)
        | {"as_in_the_papers": is_published(main.checkpoint, "bert-base-uncased")},
        "other_models": list(map(named, inputs.others)),
        "models": list(map(named, inputs.models[1 : len(settings.model_list)])),
        "compared": list(map(named, inputs.models[1:])),
        "test": [{"name": test.file, "digest": test.key} for test in inputs.tests],
        "data": pairs_record if alone == PAIRS else data,
        "pairs": pairs_record,
        "table": table_record,
        "code": {
            "lib": source_digest(),
            "probebook": source_digest(BOOK_PACKAGE),
            "published": files_digest(published, published.glob("*.csv")),
            "rules": file_digest(RULES_FILE),
            "example": file_digest(EXAMPLE_TABLE),
        },
        "versions": {
            "probebook": version("probebook"),
            "python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
            "parser": parser_version(),
        },
    }


def inputs_key(notebook: Notebook, parameters: Mapping[str, Any], record: dict[str, Any]) -> str:
    """A digest of all that a page depends on but its notebook."""
    effective = notebook.defaults | notebook.takes(parameters)
    resolved = asdict(Settings.from_parameters(effective))
    values = {n: value for n, value in (effective | resolved).items() if n not in LOCATIONS}
    parts = ["model", "data", "code", "versions"]
    parts += [
        n for n in ("models", "other_models", "table", "pairs", "test") if n in notebook.defaults
    ]
    if "compare" in notebook.defaults:
        parts.append("compared")
    return digest(values, [record[part] for part in parts], record["device"].partition(":")[0])
