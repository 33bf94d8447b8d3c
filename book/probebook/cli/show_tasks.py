"""`probebook tasks`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lib.corpora.readers.senteval import task_file
from lib.corpora.tasks import PUBLIC, TASK_FILES, Task
from lib.errors import InputError, Unavailable
from lib.experiments.finding import find_source
from lib.experiments.sources import Source
from lib.support.progress import progress
from probebook.cli.run_folder import make_folder
from probebook.own_table import open_table
from probebook.settings import Settings
from probebook.written import Written


def load_tasks(source: Source, settings: Settings) -> dict[str, Task | str]:
    """Each chosen task, or the reason why the source does not yield it."""
    tasks: dict[str, Task | str] = {}
    chosen = [name for name in settings.tasks if name in TASK_FILES]
    for name in progress(chosen, "preparing tasks", unit="task"):
        try:
            tasks[name] = source.task(name, settings.sizes, target_cap=settings.target_cap)
        except Unavailable as reason:
            tasks[name] = str(reason)
    return tasks


def remarks(tasks: Mapping[str, Task | str]) -> list[str]:
    """Why some are missing, and any doubts about how the others were read."""
    said = ([task] if isinstance(task, str) else task.notes for task in tasks.values())
    return list(dict.fromkeys(remark for own in said for remark in own))


def show_tasks(flags: Mapping[str, Any], out: Path | None) -> None:
    settings = Settings.from_parameters(flags)
    source = find_source(settings.data, settings.encoding)
    if settings.label_column and source.kind in ("treebank", "trees"):
        source, settings = replace(source, kind="table"), replace(settings, table=settings.data)
    table = open_table(settings)[0] if source.kind == "table" else None
    files = {table.name: f"{table.name}.txt"} if table else TASK_FILES
    if out:
        targets = {(out / file).resolve() for file in files.values()}
        if targets & {file.resolve() for file in source.files}:
            raise InputError(f"Writing to {out} would replace the data. Choose another --out.")
        make_folder(out)
    if table:
        print(
            *table.describe(),
            *table.preview(),
            *["The first fold:"] * table.cross_validated,
            sep="\n",
        )
        tasks: dict[str, Task | str] = {table.name: table.task()}
    else:
        tasks = load_tasks(source, settings)
        print(f"{source.label}, {settings.profile} profile")
    width = max([10, *map(len, tasks)])
    print(f"{'task':<{width}}{'classes':>8}{'train':>8}{'validation':>12}{'test':>8}")
    for task in tasks.values():
        if isinstance(task, str):
            continue
        train, validation, test = map(len, task.splits.values())
        note = "  (an analogue, on the dependency tree)" if task.analogue else ""
        note += f"  from {PUBLIC[task.name]}" if source.kind == "public" else ""
        classes = "–" if task.regression else len(task.classes)
        print(f"{task.name:<{width}}{classes:>8}{train:>8}{validation:>12}{test:>8}{note}")
    for remark in remarks(tasks):
        print(remark)
    if source.kind in ("treebank", "trees"):
        print("To see the labels on its words, give --label-column, such as xpos.")
    if out:
        made = (task for task in tasks.values() if not isinstance(task, str))
        Written(out).write({files[task.name]: task_file(task) for task in made})
        print(f"Written to {out.resolve()}")
