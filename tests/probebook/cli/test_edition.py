"""Freezing a build, reading it, and setting a rerun beside it, in a copy of the checkout."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from lib.support.digests import files_digest
from probebook.cli.run_folder import RunFolder
from probebook.cli.scorecard import join_claims, tally_lines
from probebook.paths import EDITION, PROJECT

SMALL = {"train_size": 120, "validation_size": 40, "test_size": 60, "epochs": 2}


def _run(project, module, *arguments, **environment):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    options = {"cwd": project, "env": os.environ | {"PYTHONPATH": "book"} | environment}
    return subprocess.run(command, capture_output=True, text=True, **options)


def _text(page):
    return " ".join(
        BeautifulSoup(page.read_text("utf-8"), "html.parser").article.get_text(" ").split()
    )


def test_the_readme_agrees_with_the_edition():
    readme = " ".join((PROJECT / "README.md").read_text("utf-8").split())
    edition = RunFolder(EDITION)
    finished, chapters = edition.finished(), edition.record["chapters"]
    assert " ".join(f"- {line}" for line in tally_lines(join_claims(edition, finished))) in readme
    admitted = f"it has {len(finished)} of the {len(chapters)} chapters" in readme
    assert admitted == (len(finished) < len(chapters))


@pytest.mark.slow
def test_an_edition_from_freezing_to_reading(project, tiny_bert, tmp_path):
    for file in project.glob("notebooks/01*"):
        file.unlink()
    shutil.rmtree(edition := project / "book/edition", ignore_errors=True)
    assert _run(project, "probebook.cli", "render").returncode == 2
    assert not _run(
        project, "probebook.cli", "tasks", "--tasks", "BShift", "--out", "files"
    ).returncode

    def build(*arguments):
        sizes = [part for pair in SMALL.items() for part in ("-p", *pair)]
        options = ["--profile", "reference", "--model", tiny_bert, "--data", "files", *sizes]
        return _run(project, "probebook.cli", "build", *options, "--out", "first", *arguments)

    def state():
        return files_digest(edition, filter(os.path.isfile, edition.rglob("*")))

    def step(name):
        return _run(project, "probebook.cli.edition", name, "first")

    assert step("thaw").returncode == 0
    assert build("--only", "word_order").returncode == step("freeze").returncode == 0
    assert "lacks 1 of the 2 chapters, and so 2 claims" in _text(project / "first/html/index.html")
    assert [file.name for file in edition.glob("notebooks/*")] == ["05_word_order.ipynb"]
    first_chapter = (edition / "notebooks/05_word_order.ipynb").read_bytes()

    # The edition grows from its own files alone, even if the compiling has changed since.
    shutil.rmtree(project / "first")
    with (project / "book/probebook/cli/overview.py").open("a") as file:
        file.write("# edited\n")
    assert step("thaw").returncode == 0
    assert "1 of 2 chapters are up to date" in build().stdout
    assert step("freeze").returncode == 0
    assert (edition / "notebooks/05_word_order.ipynb").read_bytes() == first_chapter
    frozen = state()
    texts = [file.read_text("utf-8") for file in edition.rglob("*.[ijc]*")]
    assert len(texts) > 10 and not any(str(tmp_path.parent) in text for text in texts)
    claims = pd.read_csv(edition / "results/claims.csv", index_col="id")
    assert claims.loc["M9", ["evidence", "verdict"]].tolist() == ["analogue", "different pattern"]

    script = project / "notebooks/05_word_order.py"
    script.write_text(script.read_text().replace("## One sentence", "## Edited"))
    done = _run(project, "probebook.cli", "render", PROBEBOOK_CACHE=str(tmp_path / "no store"))
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "no store").exists()
    html = project / "_build/edition/html"
    page = _text(html / "notebooks/05_word_order.html")
    assert "made from an earlier commit" in page and "One sentence" in page
    assert "Changed since." not in _text(html / "notebooks/02_probes.html")
    assert "Incomplete:" not in _text(html / "index.html")
    assert "Reference edition" not in _text(html / "verdicts.html")

    assert (
        _run(
            project, "probebook.cli", "build", "--replay", "edition", "--only", "word_order"
        ).returncode
        == 0
    )
    page = _text(project / "_build/book/html/notebooks/05_word_order.html")
    assert "Edited" in page and "replayed from" in page

    assert build("-p", "seeds", 2, "--only", "word_order").returncode == 0
    verdicts = _text(project / "first/html/verdicts.html")
    assert "This run Reference edition" in verdicts
    differences = verdicts.partition("How this run differs")[2]
    assert "seeds 2 3" in differences and "notebook word_order" in differences
    assert "epochs" not in differences and "model" not in differences

    assert step("thaw").returncode == 0
    refused = step("freeze")
    assert refused.returncode == 2 and "lacks probes" in refused.stderr
    assert build("--out", edition).returncode == 2
    assert _run(project, "probebook.cli", "render", "--out", edition).returncode == 2
    assert state() == frozen
