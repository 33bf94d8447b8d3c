"""The notebooks as files."""

import json
import subprocess

import pytest

from probebook.cli.notebooks import Notebook, in_step
from probebook.paths import PROJECT

STEMS = sorted({path.stem for path in (PROJECT / "notebooks").glob("[0-9]*_*.*")})
PATHS = [PROJECT / "notebooks" / f"{stem}.ipynb" for stem in STEMS]


@pytest.mark.parametrize("path", PATHS, ids=STEMS)
def test_the_pair_is_in_step(path):
    assert in_step(path), "run `make sync`"


@pytest.mark.parametrize("path", PATHS, ids=STEMS)
def test_no_outputs_are_committed(path):
    # Git's copy counts, so that running a notebook in Jupyter fails no test.
    staged = subprocess.run(
        ["git", "show", f":./{path.name}"], cwd=path.parent, capture_output=True
    )
    cells = json.loads(staged.stdout or path.read_bytes())["cells"]
    assert not any(cell.get("outputs") for cell in cells), "run `make sync`, then add it again"


def test_the_manual_lists_every_parameter():
    manual = (PROJECT / "book/manual/running.md").read_text(encoding="utf-8")
    names = {name for path in PATHS for name in Notebook(path).defaults}
    assert {name for name in names if f"`{name}`" not in manual} == set()
