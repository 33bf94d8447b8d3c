"""Exit status 2, one message with the cure, and nothing written."""

import errno
import io
import os
import re
import tempfile
from unittest.mock import patch

import jupytext
import pytest
from filelock import FileLock

from probebook.cli import build, notebooks
from probebook.cli.main import _FLAGS, main
from probebook.paths import EXAMPLE_TABLE, PROJECT


def _message(capsys):
    message = capsys.readouterr().err.split("\r")[-1].strip()
    assert message.startswith("probebook: ") and "\n" not in message
    return message


@pytest.fixture
def refused(tiny_bert, tmp_path, capsys):
    def refused(*arguments):
        out = tmp_path / "out"
        before = sorted(out.rglob("*"))
        usual = {"--profile": "smoke", "--model": tiny_bert, "--out": out}
        options = [part for pair in usual.items() if pair[0] not in arguments for part in pair]
        assert main(["build", *map(str, [*options, *arguments])]) == 2
        assert sorted(out.rglob("*")) == before
        return _message(capsys)

    return refused


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-p train_sise 500", "Did you mean train_size?"),
        ("-p train_size many", "whole number"),
        ("-p seeds 0", "whole number from 1"),
        ("-p target_cap maybe", "True or False"),
        ("-p gridloc_learning_rate nan", "a number"),
        ("-p out elsewhere", "--out"),
        ("-p profile quick", "disagree"),
        ("--tasks Tense,Tens", "Unknown task 'Tens'"),
        ("--only 05_word_order", "Did you mean word_order?"),
        ("--profile fast", "Unknown profile"),
        ("--model ./nowhere", "not a folder"),
        ("--data nowhere", "no file or folder"),
        ("--device abacus", "not available"),
        ("--precision half", "bfloat16"),
        ("--compare ./nowhere", "not a folder"),
        ("--only attention_norms --scheduler nonsense://", "No Dask scheduler answers"),
        ("--replay nowhere", "holds no build"),
        ("-p replay somewhere", "--replay"),
        ("-p probe quadratic", "mlp or linear"),
        ("-p test nowhere.csv", "no file"),
        ("--text-column a --text-column b --text-column c", "at most twice"),
        ("--frobnicate", "--help"),
    ],
)
def test_bad_arguments(refused, arguments, expected):
    assert expected in refused(*arguments.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chapter", "arguments", "expected"),
    [
        ("probes", "--tasks Tense -p example_tense FUTURE", "PAST, PRES"),
        ("word_order", "--tasks BShift -p swapped_words nonsense", "swapped words 'nonsense'"),
    ],
)
def test_a_chapter_checks_its_own_parameters_when_it_runs(
    tiny_bert, tmp_path, capsys, chapter, arguments, expected
):
    options = ["--profile", "smoke", "--model", tiny_bert, "--out", tmp_path, "--only", chapter]
    assert main(["build", *map(str, options), *arguments.split()]) == 2
    message = _message(capsys)
    assert f"In the chapter {chapter}: " in message and expected in message
    assert not (tmp_path / "html").exists()


def test_an_error_that_asks_for_an_argument_names_its_flag(refused, tmp_path):
    (table := tmp_path / "odd.csv").write_text("one,two,three\nIt rained,It poured,yes\n")
    message = refused("--data", table)
    assert "text= is --text-column and label= is --label-column." in message


def test_every_argument_that_an_error_asks_for_has_a_flag():
    sources = (file.read_text("utf-8") for file in (PROJECT / "lib").rglob("*.py"))
    lists = re.findall(r"arguments=\[(.+?)\]", "\n".join(sources))
    asked = set(re.findall(r'"(\w+)"', " ".join(lists)))
    assert "tokenizer" in asked and asked <= _FLAGS.keys()


def test_a_damaged_model(refused, tiny_bert, tmp_path):
    (tmp_path / "model").mkdir()
    for file in tiny_bert.iterdir():
        size = 100 if file.suffix == ".safetensors" else None
        (tmp_path / "model" / file.name).write_bytes(file.read_bytes()[:size])
    assert "Cannot load the model" in refused("--model", tmp_path / "model")


def test_a_malformed_line(refused, tmp_path):
    (tmp_path / "past_present.txt").write_text("tr\tPAST\tIt rained .\ntr PAST It poured .\n")
    assert "past_present.txt, line 2" in refused("--data", tmp_path)


def test_a_corpus_with_no_usable_sentence(refused, tmp_path):
    (tmp_path / "empty.conllu").write_text("")
    assert "no usable sentence" in refused("--data", tmp_path)


@pytest.mark.parametrize("name", ["html/index.html", "notebooks/01_data.ipynb", "results"])
def test_a_file_of_the_users_own_is_not_overwritten(refused, tmp_path, name):
    (file := tmp_path / "out" / name).parent.mkdir(parents=True)
    file.write_text("mine")
    assert f"{file} is in the way" in refused()


def test_a_folder_in_use(refused, tmp_path):
    with FileLock(tmp_path / "out" / ".lock"):
        assert "Another build" in refused()


def test_tasks_does_not_overwrite_its_own_input(tmp_path):
    (file := tmp_path / "past_present.txt").write_text("tr\tPAST\tIt rained .\n")
    assert main(["tasks", "--data", str(tmp_path), "--out", str(tmp_path)]) == 2
    assert file.read_text() == "tr\tPAST\tIt rained .\n"


def test_render_needs_a_build(tmp_path):
    assert main(["render", "--out", str(tmp_path)]) == 2


@pytest.mark.parametrize("tag", ["", ' tags=["parameters"]'], ids=["none", "two"])
def test_a_notebook_needs_one_cell_of_parameters(refused, tmp_path, monkeypatch, tag):
    file = tmp_path / "30_mine.ipynb"
    jupytext.write(jupytext.reads(f"# %%{tag}\nmodel = 'gpt2'\n\n" * 2, "py:percent"), file)
    monkeypatch.setattr(build, "find_notebooks", lambda: [notebooks.Notebook(file)])
    assert "cells tagged `parameters`" in refused()


def test_a_notebook_gets_the_runs_model_even_if_it_does_not_declare_one(tmp_path):
    file = tmp_path / "30_mine.ipynb"
    jupytext.write(jupytext.reads('# %% tags=["parameters"]\nout = None', "py:percent"), file)
    assert notebooks.Notebook(file).takes({"model": "gpt2", "epochs": 2}) == {"model": "gpt2"}


def test_no_repeated_flag_is_dropped_in_silence(capsys):
    twice = "--text-column a --text-column b --compare c --compare d --tasks WC --tasks SOMO"
    with patch.object(build, "build", return_value=None) as called:
        main(["build", *twice.split(), "--data", "first", "--data", "second"])
    assert called.call_args.args[0] == {
        "text_column": "a",
        "text2_column": "b",
        "compare": ["c", "d"],
        "tasks": "WC,SOMO",
        "data": "second",
    }
    notebooks.parse_parameters(notebooks.find_notebooks(), {}, [("seeds", "1"), ("seeds", "2")])
    said = capsys.readouterr().err
    assert (
        "--data is given again, so 'first' is" in said
        and "-p seeds is given again, so '1' is" in said
    )


@pytest.mark.parametrize(("part", "cure"), [("locks", "PROBEBOOK_CACHE"), ("out", "--out")])
def test_a_folder_that_cannot_be_written_to(refused, monkeypatch, part, cure):
    def temporary(*, dir, real=tempfile.TemporaryFile):  # permissions would not stop root
        if dir.name == part:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", temporary)
    assert (
        cure in (message := refused("--only", "data", "--tasks", "SentLen"))
        and "Read-only" in message
    )


def test_output_that_is_redirected_in_a_windows_code_page(tmp_path, monkeypatch):
    (file := tmp_path / "сова.csv").write_bytes(EXAMPLE_TABLE.read_bytes())
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["tasks", "--data", str(file)]) == 0
    out.seek(0)
    assert "\\u0441" in out.read()
