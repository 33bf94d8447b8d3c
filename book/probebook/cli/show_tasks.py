"""`probebook tasks`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lib.corpora.table import Table
from lib.errors import InputError, Unavailable
from lib.support.progress import progress
from probebook.cli.run_folder import make_folder
from probebook.corpora.finding import find_source
from probebook.corpora.senteval import task_file
from probebook.corpora.sources import Source
from probebook.corpora.task import Task
from probebook.corpora.tasks import PUBLIC, TASK_FILES
from probebook.own_files import open_table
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
    return list(dict.fromkeys(remark for notes in said for remark in notes))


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
    tasks: dict[str, Task | str] = {}
    if table:
        print(*table.describe(), *table.preview(), sep="\n")
        if table.cross_validated:
            print("The first fold:")
    else:
        tasks = load_tasks(source, settings)
        print(f"{source.label}, {settings.profile} profile")
    made: list[Table] = [table] if table else [t for t in tasks.values() if isinstance(t, Task)]
    width = max([10, *(len(task.name) for task in made)])
    print(f"{'task':<{width}}{'classes':>8}{'train':>8}{'validation':>12}{'test':>8}")
    for task in made:
        train, validation, test = map(len, task.folds[0])
        note = "  (an analogue, on the dependency tree)" if getattr(task, "analogue", False) else ""
        note += f"  from {PUBLIC[task.name]}" if source.kind == "public" else ""
        classes = "–" if task.regression else task.rows["label"].nunique()
        print(f"{task.name:<{width}}{classes:>8}{train:>8}{validation:>12}{test:>8}{note}")
    for remark in remarks(tasks):
        print(remark)
    if source.kind in ("treebank", "trees"):
        print("To see the labels on its words, give --label-column, such as xpos.")
    if out:
        Written(out).write({files[task.name]: task_file(task) for task in made})
        print(f"Written to {out.resolve()}")
