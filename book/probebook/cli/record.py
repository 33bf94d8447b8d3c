"""Checking a run's input, and describing it by content for `run.json` and the pages' keys."""

import platform
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lib.corpora.readers.tables import read_like
from lib.corpora.table import losses
from lib.corpora.tagging import parser_version
from lib.corpora.tasks import TASK_FILES
from lib.errors import InputError, unknown
from lib.experiments.experiment import describe_model, unread_text
from lib.experiments.finding import find_source
from lib.experiments.spans import fitted
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint, find_rivals
from lib.models.tokens import MASK
from lib.support.digests import digest, file_digest, files_digest, source_digest
from probebook.claims.rules import RULES_FILE
from probebook.cli.notebooks import PAIRS, Notebook
from probebook.cli.run_folder import origin
from probebook.cli.show_tasks import load_tasks, remarks
from probebook.live import find_models
from probebook.markup import listing
from probebook.other_models import find_others, is_published
from probebook.own_table import open_table
from probebook.pair_report import open_pairs
from probebook.paths import BOOK_PACKAGE, PROJECT
from probebook.settings import LOCATIONS, Settings

_PACKAGES = ("torch", "transformers", "numpy", "pandas", "scipy", "scikit-learn", "matplotlib")


def describe_run(
    settings: Settings,
    parameters: Mapping[str, Any],
    runner: Runner,
    device: str,
    *,
    alone: str | None,
    needs_others: bool,
) -> tuple[dict[str, Any], list[Checkpoint]]:
    """Reads the data and then loads the models, so that any fault in either shows now.

    Args:
        device: That which will compute, here or on the workers.
        needs_others: A chapter to run takes `other_models`, so those may be downloaded.
    """
    table, example = open_table(settings)
    if not example:
        if alone and not settings.wants(table.name):
            raise unknown("task", settings.tasks[0], [table.name])
        print(*table.describe(), *table.preview(), sep="\n")
        if table.slots and settings.pooling == "cls":
            raise InputError("A span has no opening token. Give --pooling mean or last.")
    tests = [read_like(Path(file).expanduser(), table) for file in settings.test]
    for test in tests:
        print(f"{test.file} gives {len(test.rows):,} rows to test.", *test.doubts())
    pairs = open_pairs(settings)[0] if settings.pairs else None
    if pairs:
        print(f"{pairs.name} gives {len(pairs.rows):,} pairs.", *pairs.notes, sep="\n")
        first = pairs.rows.iloc[0, : 4 if pairs.has_sources else 2].replace(
            MASK, "[MASK]", regex=True
        )
        print(*(f"  {name}: {cell[:80]!r}" for name, cell in first.items()), sep="\n")
    pairs_record = pairs and {"name": pairs.name, "kind": "pairs", "digest": pairs.key}
    data = table_record = {"name": table.file, "kind": "table", "digest": digest(table, example)}
    source = None if alone else find_source(settings.data, settings.encoding)
    checkpoint, *further = find_models(settings)
    rivals = find_rivals(settings.compare, checkpoint)
    names = [model.label for model in (checkpoint, *further, *rivals, source) if model]
    print(f"Checking {listing(names)} ({settings.profile}, on {device}).", flush=True)
    models = [checkpoint, *further, *rivals]
    for model in models:
        describe_model(model, runner)
        for loss in losses(fitted(table, [model], runner).dropped[len(table.dropped) :]):
            print(f"With {model.label}: {loss}")
        for own in [] if example else [table, *tests]:
            if unread := runner.run(unread_text(model, own.texts)):
                print(f"In {own.file}: {unread}")
    others: list[Checkpoint] = []
    missing: list[str] = []
    if source and source.kind != "table":
        others, missing = find_others(settings, checkpoint, download=needs_others)
    if needs_others:
        models += others
        for model in others:
            describe_model(model, runner)
        if missing:
            print(f"Going on without {listing(missing)}, which could not be downloaded.")
    if source:
        tasks = load_tasks(source, settings)
        texts = [e.text for task in tasks.values() if not isinstance(task, str) for e in task.test]
        unread = (
            runner.run(unread_text(checkpoint, texts[:: len(texts) // 2000 + 1])) if texts else ""
        )
        for remark in filter(None, [*remarks(tasks), unread]):
            print(remark)
        key = digest({name: source.key(name) for name in tasks or TASK_FILES})
        data = {"name": source.label, "kind": source.kind, "digest": key}
    compared = [{"name": model.label, "digest": model.key} for model in rivals]
    published = PROJECT / "book" / "published"
    record = {
        "book": "report" if alone else "whole",
        "origin": alone and origin(alone, str(settings.pairs or settings.table)),
        "settings": {n: value for n, value in asdict(settings).items() if n not in LOCATIONS},
        "parameters": {n: value for n, value in parameters.items() if n not in LOCATIONS},
        "device": device,
        "model": {
            "name": checkpoint.label,
            "digest": checkpoint.key,
            "as_in_the_papers": is_published(checkpoint, "bert-base-uncased"),
        },
        "other_models": [{"name": model.label, "digest": model.key} for model in others],
        "models": [{"name": model.label, "digest": model.key} for model in further],
        "test": [{"name": test.file, "digest": test.key} for test in tests],
        "compare": compared[0] if compared else None,
        "also_compared": compared[1:],
        "data": pairs_record if alone == PAIRS else data,
        "pairs": pairs_record,
        "table": table_record,
        "code": {
            "lib": source_digest(),
            "probebook": source_digest(BOOK_PACKAGE),
            "published": files_digest(published, published.glob("*.csv")),
            "rules": file_digest(RULES_FILE),
        },
        "versions": {
            "probebook": version("probebook"),
            "python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
            "parser": parser_version(),
        },
    }
    return record, models


def inputs_key(notebook: Notebook, parameters: Mapping[str, Any], record: dict[str, Any]) -> str:
    """Of all that a page depends on but its notebook."""
    effective = notebook.defaults | notebook.takes(parameters)
    resolved = asdict(Settings.from_parameters(effective))
    values = {n: value for n, value in (effective | resolved).items() if n not in LOCATIONS}
    optional = ("compare", "models", "other_models", "table", "pairs", "test")
    own = [part for part in optional if part in notebook.defaults]
    inputs = [record[part] for part in ("model", "data", "code", "versions", *own)]
    inputs += record["also_compared"] * ("compare" in own)
    return digest(values, inputs, record["device"].partition(":")[0])
