"""`probebook build`: check the input, run the pages that are out of date, and render."""

import platform
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lib.checkpoints import find_checkpoint
from lib.cli.execute import check_parameters, execute
from lib.cli.notebooks import Notebook, choose, find_notebooks, parse_parameters
from lib.cli.pages import notes
from lib.cli.render import render
from lib.cli.run_folder import RunFolder, make_folder
from lib.cli.show_tasks import load_tasks
from lib.corpora.sources import find_source
from lib.corpora.tagging import parser_version
from lib.devices import choose_device
from lib.digests import digest, files_digest
from lib.experiments import describe_model
from lib.jobs import Runner
from lib.paths import PACKAGE, PROJECT
from lib.settings import Settings
from lib.store import Store

_PACKAGES = ("torch", "transformers", "numpy", "pandas", "scipy", "scikit-learn", "matplotlib")
# A page's key holds these by content, or not at all since they change no result.
_LOCATIONS = ("model", "tokenizer", "data", "device", "out")


def build(
    flags: Mapping[str, str], pairs: Sequence[Sequence[str]], *, only: str | None, out: Path
) -> Path:
    """Returns the front page. Nothing in `out` changes until all the input has been checked."""
    notebooks = find_notebooks()
    chosen = choose(notebooks, only)
    parameters = parse_parameters(notebooks, flags, pairs)
    settings = Settings.from_parameters(parameters)
    folder = RunFolder(out)
    record = _describe_run(settings, parameters)
    make_folder(out)
    own = set(parameters) - {field.name for field in fields(Settings)}
    for notebook in chosen:
        if own & set(notebook.defaults):
            check_parameters(notebook, parameters)

    # The run's model, data and profile go to every notebook, whatever its own defaults say.
    stated = {name: getattr(settings, name) for name in ("model", "data", "profile")}
    parameters = parameters | stated | {"out": str(out)}
    keys = {notebook.name: _page_key(notebook, parameters, record) for notebook in notebooks}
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


def _describe_run(settings: Settings, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Reads the data and loads the model, so that any fault in either shows now."""
    device = choose_device(settings.device)
    source = find_source(settings.data)
    checkpoint = find_checkpoint(settings.model, settings.tokenizer)
    print(
        f"Checking {checkpoint.label} and {source.label} ({settings.profile}, on {device}).",
        flush=True,
    )
    describe_model(checkpoint, Runner(Store(), device))
    for outcome in load_tasks(source, settings).values():
        if isinstance(outcome, str):
            print(outcome)
    published = PROJECT / "book" / "published"
    sources = [path for path in PACKAGE.rglob("*.py") if "_bundled" not in path.parts]
    return {
        "settings": {n: value for n, value in asdict(settings).items() if n not in _LOCATIONS},
        "parameters": {n: value for n, value in parameters.items() if n not in _LOCATIONS},
        "device": str(device),
        "model": {"name": checkpoint.label, "digest": checkpoint.key},
        "data": {
            "name": source.label,
            "kind": source.kind,
            "digest": digest({name: source.key(name) for name in settings.tasks}),
        },
        "code": {
            "lib": files_digest(PACKAGE, sources),
            "published": files_digest(published, published.glob("*.csv")),
        },
        "versions": {
            "probebook": version("probebook"),
            "python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
            "parser": parser_version(),
        },
    }


def _page_key(notebook: Notebook, parameters: Mapping[str, Any], record: dict[str, Any]) -> str:
    effective = notebook.defaults | {n: v for n, v in parameters.items() if n in notebook.defaults}
    resolved = asdict(Settings.from_parameters(effective))
    values = {n: value for n, value in (effective | resolved).items() if n not in _LOCATIONS}
    inputs = [record[part] for part in ("model", "data", "code", "versions")]
    return digest(notebook.path.stem, notebook, values, inputs)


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
