"""Editing, adding and breaking chapters, in a copy of the checkout."""

import json
import os
import re
import subprocess
import sys

import nbformat
import pytest

from probebook.cli.notebooks import in_step

pytestmark = pytest.mark.slow
NEW_CHAPTER = """\
# %% [markdown]
# # A chapter of mine

# %% tags=["parameters"]
model = None
profile = None
out = None

# %%
from probebook import Chapter

chapter = Chapter("mine", globals())
chapter.answer("Forty-two.")
"""
FAILING_MEASUREMENT = """
# %% tags=["measure"]
@chapter.measure
def ratio():
    return 1 / 0
"""


def _page(project, name):
    return (project / "a {folder}" / "html" / name).read_text(encoding="utf-8")


def test_an_edit_on_either_side_reruns_that_chapter_and_keeps_the_rest(project, build_copy):
    script, notebook = (project / f"notebooks/01_data.{side}" for side in ("py", "ipynb"))
    (project / "notebooks/20_mine.py").write_text(NEW_CHAPTER)
    done = build_copy("--only", "data,mine")
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip().endswith("index.html")
    assert "Forty-two." in _page(project, "answers.html")
    assert "Not run." in _page(project, "notebooks/02_probes.html")

    script.write_text(script.read_text().replace("## Size and balance", "## Edited as text"))
    assert not in_step(notebook)
    done = build_copy("--only", "data,mine")
    assert "[1/1] data" in done.stdout
    assert "Edited as text" in _page(project, "notebooks/01_data.html")

    notebook.write_text(notebook.read_text().replace("Edited as text", "Edited in Jupyter"))
    build_copy("--only", "data")
    assert "Edited in Jupyter" in script.read_text() and in_step(notebook)
    assert "Edited in Jupyter" in _page(project, "notebooks/01_data.html")
    assert "Forty-two." in _page(project, "notebooks/20_mine.html")
    (backup,) = project.glob("_build/overwritten/*.py")
    assert "Edited as text" in backup.read_text()

    # Runs never mix: after a change to lib, what was not rerun is no longer shown.
    with (project / "lib/plots.py").open("a") as file:
        file.write("# changed\n")
    assert "out of date, and are removed: data." in build_copy("--only", "mine").stdout
    assert "Not run." in _page(project, "notebooks/01_data.html")
    assert not (project / "a {folder}/results/data").exists()


def test_a_failure_names_its_chapter_and_keeps_the_last_good_html(project, build_copy):
    script = project / "notebooks/20_mine.py"
    script.write_text(NEW_CHAPTER)
    assert build_copy("--only", "mine").returncode == 0
    good = _page(project, "notebooks/20_mine.html")

    script.write_text(NEW_CHAPTER + FAILING_MEASUREMENT)
    done = build_copy("--only", "mine")
    assert done.returncode == 1
    assert "chapter mine failed" in done.stderr and "Traceback" not in done.stderr
    assert "with ZeroDivisionError" in done.stderr
    kept = nbformat.read(project / "a {folder}/notebooks/20_mine.ipynb", as_version=4)
    assert kept.cells[-1].outputs[0].ename == "ZeroDivisionError"
    assert "ratio" in "".join(kept.cells[-1].outputs[0].traceback)
    assert _page(project, "notebooks/20_mine.html") == good

    script.write_text(NEW_CHAPTER + "\n# %% [markdown]\n# See {eq}`no-such-equation`.\n")
    done = build_copy("--only", "mine")
    assert done.returncode == 1 and "no-such-equation" in done.stderr
    assert _page(project, "notebooks/20_mine.html") == good


def test_a_wheel_builds_the_book_beside_another_lib_and_kernel(project, tiny_bert, tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", site, project], check=True, capture_output=True)
    (work / "lib").mkdir(parents=True)
    (work / "lib/__init__.py").write_text("raise RuntimeError('the wrong lib')")
    (work / "kernels/python3").mkdir(parents=True)
    wrong = {"argv": ["false"], "display_name": "wrong", "language": "python"}
    (work / "kernels/python3/kernel.json").write_text(json.dumps(wrong))
    front = site / "probebook/_bundled/book/index.md"
    front.write_text(front.read_text() + "\nFrom the wheel.\n")

    options = [
        "--profile",
        "smoke",
        "--only",
        "probes",
        "--tasks",
        "Tense",
        "--model",
        os.path.relpath(tiny_bert, work),
    ]
    environment = os.environ | {"PYTHONPATH": str(site), "JUPYTER_PATH": str(work)}
    command = [site / "bin/probebook", "build", *options]
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "From the wheel." in (work / "_build/book/html/index.html").read_text(encoding="utf-8")
    assert (work / "_build/book/results/probes/table_a1.csv").is_file()


def test_the_sample_chapter_of_the_manual(project, build_copy):
    manual = (project / "book/manual/editing.md").read_text("utf-8")
    sample = "\n".join(part.split("```")[0] for part in manual.split("```python\n")[1:])
    (project / "notebooks/30_subject_number.py").write_text(sample)
    done = build_copy("--only", "subject_number")
    assert done.returncode == 0, done.stderr
    chapters = json.loads((project / "a {folder}/run.json").read_text())["chapters"]
    assert re.fullmatch(r"Layer \d is best, at \d\.\d\d\.", chapters["subject_number"]["answer"])
