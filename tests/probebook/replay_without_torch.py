"""Replays scripts in a fresh process. It takes the run, the output folder and the files."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import probebook.cli.replay  # noqa: F401  (the command must do without torch too)
from tests.kernel import kernel, run_all

run, out, *scripts = sys.argv[1:]
for script in scripts:
    with kernel() as shell:
        shown = run_all(shell, Path(script).read_text("utf-8"), replay=run, out=out)
    assert "Out of date" not in shown and "nothing called" not in shown, script
assert not {"torch", "transformers", "spacy"} & set(sys.modules)


# `make read` installs only its own list.
needed = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
absent = {re.match(r"[\w-]+", name)[0] for name in needed}
absent -= set(Path("requirements-read.txt").read_text().split())
loaded = {
    name for m, names in packages_distributions().items() if m in sys.modules for name in names
}
assert not absent & {name.lower() for name in loaded}, absent & loaded
