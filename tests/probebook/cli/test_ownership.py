"""A build removes and replaces only what it wrote."""

import shutil
from pathlib import Path
from unittest.mock import patch

import nbformat
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lib import Study
from lib.errors import BuildError, InputError
from probebook.cli import build, estimate, execute, one_file
from probebook.cli.main import main
from probebook.cli.notebooks import Notebook
from probebook.cli.run_folder import RunFolder
from probebook.page import Page
from probebook.paths import EXAMPLE_TABLE, PROJECT
from probebook.written import Written, tree, write_whole

FORMATS = PROJECT / "tests/formats/1"
FOLDERS = ["", "html/", "html/_static/", "html/results/own_data/", "notebooks/", "results/"]
FOLDERS += ["results/own_data/", "results/own_data/saved/", ".staging/", ".staging-1/a/", "mine/"]
NAMES = "CNAME notes.csv scores.pdf errors.csv accuracy.csv index.html .run.json traceback.txt"
foreign = st.sets(st.tuples(st.sampled_from(FOLDERS), st.sampled_from(NAMES.split())), max_size=4)


def _contents(folder):
    return {name: file.read_bytes() for name, file in tree(folder).items()}


@pytest.fixture
def probe(tiny_bert, monkeypatch):
    """The real command, with quick stand-ins for the kernel and jupyter-book."""

    def kernel(notebook, parameters, target, _):
        page = Page(notebook.name, Path(parameters["out"]), "model")
        for name in ("errors", "accuracy", f"only_{parameters['epochs']}"):
            page.save(name, pd.DataFrame({"epochs": [parameters["epochs"]]}))
        nbformat.write(
            nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("# A")]), target
        )
        if parameters["epochs"] == 3:
            raise BuildError("A cell failed.")

    def compile(stage):
        for name in ("index.html", "_static/style.css", "_sources/index.ipynb"):
            write_whole(stage / "html" / name, b"compiled")
        return stage / "html"

    notebook = Notebook(PROJECT / "notebooks/15_own_data.ipynb")
    monkeypatch.setattr(build, "find_notebooks", lambda: [notebook])
    monkeypatch.setattr(execute, "_papermill", kernel)
    monkeypatch.setattr(one_file, "page", lambda _: b"alone")
    monkeypatch.setattr(estimate, "matmul_rate", lambda _: 1e11)
    with patch.object(build, "Compiler") as compiler:
        compiler().__enter__().compile = compile

        def probe(out, epochs, table=EXAMPLE_TABLE):
            options = ["--model", tiny_bert, "--out", out, "-p", "epochs", epochs]
            return main(["probe", *map(str, [table, *options])])

        yield probe


@given(st.lists(foreign, min_size=4, max_size=4))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_foreign_files_outlive_a_build_a_rebuild_and_a_failed_build(probe, tmp_path_factory, added):
    out, theirs = tmp_path_factory.mktemp("out"), {}
    for files, epochs, status in zip(added, [1, 2, 3, 2], [0, 0, 1, 0], strict=True):
        for name in map("".join, files):
            if not (out / name).exists():
                write_whole(out / name, theirs.setdefault(name, f"my {name}".encode()))
        in_the_way = {
            "html/index.html",
            "html/results/own_data/errors.csv",
            "html/results/own_data/accuracy.csv",
            "results/accuracy.csv",
            "results/own_data/errors.csv",
            "results/own_data/accuracy.csv",
        }
        assert probe(out, epochs) in ({status, 2} if in_the_way & theirs.keys() else {status})
        assert theirs.items() <= _contents(out).items()
    assert not list(out.glob("results/own_data/only_[13].csv"))


def test_a_users_file_outdates_nothing_and_is_not_published(probe, tmp_path, capsys):
    assert probe(tmp_path, 1) == 0
    (tmp_path / "results/own_data/private.csv").write_text("mine")
    assert probe(tmp_path, 1) == 0 and "1 of 1 chapters are up to date" in capsys.readouterr().out
    assert {f.name for f in tmp_path.glob("html/results/own_data/*")} == {
        "errors.csv",
        "accuracy.csv",
        "only_1.csv",
    }


def test_a_result_that_was_edited_is_kept_beside_the_new_one(probe, tmp_path):
    probe(tmp_path, 1)
    (file := tmp_path / "results/own_data/errors.csv").write_text("annotated")
    assert probe(tmp_path, 2) == 0 and file.read_text() == "model,epochs\nmodel,2\n"
    assert [kept.read_text() for kept in file.parent.glob("errors.kept-*.csv")] == ["annotated"]


def test_the_input_may_be_kept_among_the_results_but_not_be_one(probe, tmp_path, capsys):
    probe(tmp_path, 1)
    table = shutil.copy(EXAMPLE_TABLE, tmp_path / "results/own_data")
    assert probe(tmp_path, 2, table) == 0 and Path(table).read_bytes() == EXAMPLE_TABLE.read_bytes()
    assert probe(tmp_path, 1, tmp_path / "results/own_data/errors.csv") == 2
    assert "this build would replace" in capsys.readouterr().err


def test_a_folder_of_the_first_release_is_taken_over_without_its_users_files(probe, tmp_path):
    out = shutil.copytree(FORMATS / "run", tmp_path / "run")
    ((chapter, _),) = RunFolder(out).finished().items()
    shutil.copytree(out / "results", out / "html/results")
    (out / "html/index.html").write_text("the old page")
    theirs = dict.fromkeys(("html/CNAME", f"results/{chapter}/notes.csv"), b"mine")
    for name, content in theirs.items():
        write_whole(out / name, content)
    assert chapter in RunFolder(out).finished()
    assert probe(out, 1) == 0 and theirs.items() <= _contents(out).items()
    assert list(tree(out / "results" / chapter)) == ["notes.csv"]
    assert (out / "html/index.html").read_text() == "compiled"


def test_tasks_replaces_its_own_file_and_no_other(tmp_path):
    def write(out, *more):
        return main(["tasks", "--data", str(EXAMPLE_TABLE), "--out", str(out), *more])

    (tmp_path / "voice.txt").write_text("a poem")
    assert write(tmp_path) == 2 and (tmp_path / "voice.txt").read_text() == "a poem"
    out = tmp_path / "new"
    assert write(out) == 0
    first = (out / "voice.txt").read_text()
    assert write(out, "--group-column", "scene") == 0 and (out / "voice.txt").read_text() != first


def test_a_notebook_run_by_hand_removes_only_its_own_tables(tmp_path):
    write_whole(tmp_path / "results/mine/notes.csv", b"mine")
    for name in ("first", "second"):
        Page("mine", tmp_path, "model").save(name, pd.DataFrame())
    assert list(tree(tmp_path / "results/mine")) == ["notes.csv", "second.csv"]


def test_a_link_is_never_written_through(tmp_path):
    (target := tmp_path / "elsewhere").write_text("mine")
    (written := Written(tmp_path / "out")).write({"a.csv": b"ours"})
    (tmp_path / "out/a.csv").unlink()
    (tmp_path / "out/a.csv").symlink_to(target)
    with pytest.raises(InputError, match="in the way"):
        written.write({"a.csv": b"new"})
    assert target.read_text() == "mine"


def test_a_list_of_format_1(tmp_path):
    out = shutil.copytree(FORMATS / "listed", tmp_path / "out")
    Written(out).remove("results")
    assert list(tree(out / "results")) == ["edited.csv", "foreign.csv"]


def test_a_users_files_in_the_store_are_never_removed(probe, empty_store, tiny_bert, tmp_path):
    Study(EXAMPLE_TABLE, model=tiny_bert, probe="linear").accuracy()
    root = empty_store / "store"
    entries = [manifest.parent for manifest in root.rglob("manifest.json")]
    shards = next((root / "vectors").iterdir())
    folders = [
        "vectors/mine",
        "incoming/drafts",
        "incoming",
        "notes/2024",
        "leases",
        shards / "old",
    ]
    names = ["notes.txt", "manifest.json", "values.json", "drafts.lock"]
    files = [root / folder / name for folder in folders for name in names]
    files += [entry / "notes.txt" for entry in entries]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")

    assert main(["cache", "list"]) == 0
    assert main(["probe", str(EXAMPLE_TABLE), "--model", str(tiny_bert), "--dry-run"]) == 0
    assert main(["cache", "clear"]) == 0
    assert not list(root.rglob("tensors.safetensors"))
    Study(EXAMPLE_TABLE, model=tiny_bert, probe="linear").accuracy()
    assert all((entry / "manifest.json").is_file() for entry in entries)
    assert [file.read_text() for file in files] == ["mine"] * len(files)


def test_files_of_one_name_get_a_report_each(probe, tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "ab":
        Path(folder).mkdir()
        shutil.copyfile(EXAMPLE_TABLE, f"{folder}/data.csv")
    for file, reports in [
        ("a/data.csv", ["data"]),
        ("b/data.csv", ["data", "data-2"]),
        ("b/../a/data.csv", ["data", "data-2"]),
        (tmp_path / "b/data.csv", ["data", "data-2"]),
    ]:
        assert main(["probe", str(file), "--model", str(tiny_bert), "-p", "epochs", "1"]) == 0
        assert sorted(path.name for path in Path("_build/reports").iterdir()) == reports
    assert RunFolder(Path("_build/reports/data")).reports_on("own_data", "a/data.csv")
    assert RunFolder(Path("_build/reports/data-2")).reports_on("own_data", "b/data.csv")
