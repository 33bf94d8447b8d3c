"""The notebooks as files."""

import json
import re
import subprocess

import pytest

from probebook.cli import reference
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


def test_the_manual_explains_every_parameter():
    rows = [row.strip("| ").split(" | ") for row in reference.table("parameters").splitlines()[2:]]
    assert {row[0] for row in rows} == {f"`{n}`" for path in PATHS for n in Notebook(path).defaults}
    assert [row[0] for row in rows if len(row) < 3 or "here and below" in row[2]] == []


@pytest.mark.parametrize("path", PATHS, ids=STEMS)
def test_every_solution_says_what_it_shows(path):
    solutions = [source for _, source, tags in Notebook(path).cells if "solution" in tags]
    assert all(re.search(r"^# [A-Z].*", source, re.MULTILINE) for source in solutions)
