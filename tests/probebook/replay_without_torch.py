"""Replays scripts in a fresh process. It takes the run, the output folder and the files."""

import sys
from pathlib import Path

import probebook.cli.replay  # noqa: F401  (the command must do without torch too)
from tests.kernel import kernel, run_all

run, out, *scripts = sys.argv[1:]
for script in scripts:
    with kernel() as shell:
        shown = run_all(shell, Path(script).read_text("utf-8"), replay=run, out=out)
    assert "Out of date" not in shown and "nothing called" not in shown, script
assert not {"torch", "transformers", "spacy"} & set(sys.modules)
