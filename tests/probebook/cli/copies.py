"""A copy of the checkout, to edit and break, and the commands that run in it."""

import json
import os
import shutil
import subprocess
import sys

from lib import source
from probebook.paths import PROJECT


def copy_project(copy, chapters):
    """It has only the chapters of these numbers, and so compiles sooner. Its stamp is current."""
    junk = shutil.ignore_patterns("__pycache__", "_build", ".*")
    for folder in ("lib", "book", "notebooks"):
        shutil.copytree(PROJECT / folder, copy / folder, ignore=junk)
    for file in ("_config.yml", "pyproject.toml", "README.md"):
        shutil.copy(PROJECT / file, copy)
    for file in (copy / "notebooks").iterdir():
        if not file.name.startswith(chapters):
            file.unlink()
    (copy / "lib/stamp.json").write_text(json.dumps(source.digests()))
    return copy


def run_module(project, module, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=project,
        env=os.environ | {"PYTHONPATH": "book"} | {n: str(v) for n, v in environment.items()},
        capture_output=True,
        text=True,
    )


def replace_once(file, old, new):
    text = file.read_text("utf-8")
    assert text.count(old) == 1, f"{file.name} has {old!r} {text.count(old)} times"
    file.write_text(text.replace(old, new), "utf-8")


def written_entries(cache):
    """Each entry of the store, as its kind, its path and the time at which it was written."""
    store = cache / "store"
    return {
        (manifest.relative_to(store).parts[0], manifest, manifest.stat().st_mtime_ns)
        for manifest in store.rglob("manifest.json")
    }


def kinds(entries):
    return {kind for kind, _, _ in entries}
