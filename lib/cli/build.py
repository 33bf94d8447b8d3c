"""`build` and `probe`: check the input, run the pages that are out of date, and render."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from lib.cli.execute import check_parameters, execute
from lib.cli.notebooks import Notebook, choose, find_notebooks, parse_parameters
from lib.cli.pages import notes
from lib.cli.record import describe_run, page_key
from lib.cli.render import render
from lib.cli.run_folder import RunFolder, make_folder
from lib.settings import Settings

_STATED = ("model", "tokenizer", "compare", "data", "table", "profile")
REPORT = "own_data"  # the chapter that `probe` builds


def build(
    flags: Mapping[str, Any],
    pairs: Sequence[Sequence[str]],
    *,
    only: str | None,
    out: Path,
    report_alone: bool = False,
) -> Path:
    """Returns the front page. Nothing in `out` changes until all the input has been checked."""
    notebooks = choose(find_notebooks(), REPORT if report_alone else None)
    chosen = choose(notebooks, only)
    parameters = parse_parameters(notebooks, flags, pairs)
    settings = Settings.from_parameters(parameters)
    folder = RunFolder(out)
    record = describe_run(settings, parameters, report_alone=report_alone)
    make_folder(out)
    own = set(parameters) - {field.name for field in fields(Settings)}
    for notebook in chosen:
        if own & set(notebook.defaults):
            check_parameters(notebook, parameters)

    # The run's models, data and profile go to every notebook, whatever its own defaults say.
    stated = {name: getattr(settings, name) for name in _STATED}
    parameters = parameters | stated | {"out": str(out)}
    keys = {notebook.name: page_key(notebook, parameters, record) for notebook in notebooks}
    with folder.reserved():
        earlier = folder.finished()
        current = {n: c for n, c in earlier.items() if c["key"] == keys.get(n)}
        record["chapters"] = {
            n.name: current.get(n.name, {"file": n.path.stem, "title": n.title}) for n in notebooks
        }
        if dropped := [n for n in earlier if n not in [*current, *(c.name for c in chosen)]]:
            print(
                f"These earlier chapters are out of date, and are removed: {', '.join(dropped)}. "
                "Their training is still in the store."
            )
        folder.start(record)
        due = [notebook for notebook in chosen if notebook.name not in current]
        if current:
            print(f"{len(current)} of {len(notebooks)} chapters are up to date.")
        _run_chapters(due, parameters, keys, folder)
        if absent := [name for name, chapter in record["chapters"].items() if "key" not in chapter]:
            print(f"Not run with these settings: {', '.join(absent)}.")
        return render(folder)


def _run_chapters(
    due: Sequence[Notebook], parameters: Mapping[str, Any], keys: dict[str, str], folder: RunFolder
) -> None:
    spent = 0.0
    for done, notebook in enumerate(due):
        left = f" (about {_duration(spent / done * (len(due) - done))} left)" if done else ""
        print(f"[{done + 1}/{len(due)}] {notebook.name}{left}", flush=True)
        chapter = folder.record["chapters"][notebook.name]
        started = time.monotonic()
        execute(notebook, parameters, folder.executed(chapter))
        seconds = time.monotonic() - started
        spent += seconds
        chapter |= notes(folder.executed(chapter)) | {
            "key": keys[notebook.name],
            "source": notebook.key,
            "outputs": folder.outputs_digest(notebook.name, chapter),
            "seconds": round(seconds, 1),
        }
        folder.save()
        if "stopped" in chapter:
            part = "an optional section" if "answer" in chapter else "the rest"
            print(f"    skipped {part}: {chapter['stopped']}")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
