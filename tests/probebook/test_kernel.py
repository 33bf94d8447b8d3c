"""A chapter in one living kernel, and replayed."""

import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from lib.errors import InputError
from lib.store.keys import VERSIONS
from probebook.cli.main import main
from probebook.paths import PROJECT
from probebook.settings import PROFILES
from tests.kernel import STEMS, downloaded, kernel, run_all, tables

CHAPTER = """\
# %% tags=["parameters"]
model = "bert-base-uncased"
profile = "quick"
out = None
replay = None
epochs = None

# %%
import numpy as np

from probebook import Chapter

chapter = Chapter("mine", globals())
scale = 1


def helper(numbers):
    return scale * sum(numbers)


def total(numbers):
    return int(helper(numbers))


# %% tags=["measure"]
@chapter.measure
def results():
    study = chapter.study("Tense", seeds=np.int64(1))
    best = study.accuracy().nlargest(1, "low")
    return {"total": total(numbers=range(4)), "best": best}


# %%
seeds = "a variable of the notebook's own"
chapter.answer(f"It is {results['total']}.")
"""


@pytest.fixture
def run(tiny_bert, tmp_path):
    with kernel() as shell:
        usual = {"model": str(tiny_bert), "profile": "smoke", "out": str(tmp_path)}
        yield lambda text=CHAPTER, **given: run_all(shell, text, **given or usual)


@pytest.mark.parametrize(
    ("old", "new", "total"),
    [
        ("sum(numbers)", "max(numbers)", 3),
        ("int(helper", "-int(helper", -6),
        ("scale = 1", "scale = 2", 12),
        ("range(4)", "np.arange(5)", 10),
    ],
)
def test_an_edit_to_what_a_measurement_uses_gives_new_numbers(run, old, new, total):
    assert "It is 6." in run()
    assert f"It is {total}." in run(CHAPTER.replace(old, new))


def test_a_replay_takes_the_saved_values_and_refuses_others(run, tmp_path, empty_store):
    run()
    shutil.rmtree(empty_store)
    replay = {"replay": str(tmp_path), "out": str(tmp_path / "again")}
    shown = run(**replay)
    assert "It is 6." in shown and "`tiny-bert`" in shown and "`smoke`" in shown
    assert "It is 6." in run(**replay, profile="smoke") and not empty_store.exists()
    with pytest.raises(InputError, match=r"cannot change epochs and model\. Drop those"):
        run(**replay, epochs=3, model="gpt2")
    with pytest.raises(InputError, match="no saved results of the chapter mine"):
        run(replay=str(tmp_path / "nowhere"))


def test_only_the_measuring_code_and_the_methods_outdate_saved_results(run, tmp_path, monkeypatch):
    run()
    replay = {"replay": str(tmp_path), "out": str(tmp_path)}
    phrased = CHAPTER.replace("It is", "That makes").replace(
        "    return scale", "    # Why.\n    return scale"
    )
    monkeypatch.setitem(VERSIONS, "gridloc", 99)
    assert "Out of date" not in run(phrased, **replay)
    assert "the notebook's function results" in run(CHAPTER.replace("sum(", "max("), **replay)
    monkeypatch.setitem(VERSIONS, "probes", 99)
    assert "a change in how probes are computed." in run(**replay)


def test_damaged_saved_results_are_refused(run, tmp_path):
    run()
    (file,) = tmp_path.glob("results/mine/saved/*.parquet")
    pd.read_parquet(file).assign(accuracy=1).to_parquet(file)
    with pytest.raises(InputError, match="damaged"):
        run(replay=str(tmp_path), out=str(tmp_path))


@pytest.mark.parametrize("stem", STEMS)
def test_every_cell_twice_and_then_all_again(book, tiny_bert, tiny_chat, tmp_path, stem):
    parameters = {"model": str(tiny_bert), "profile": "smoke", "out": str(tmp_path)}
    parameters["chat_model"] = str(tiny_chat)
    built = tables(book, stem[3:])
    with kernel() as shell:
        shown = run_all(shell, stem, each=2, **parameters)
        assert tables(tmp_path) == built
        assert run_all(shell, stem, **parameters) == shown
        assert tables(tmp_path) == built


def test_every_chapter_replays_to_the_same_tables_without_torch(book, tmp_path, empty_store):
    scripts = [f"notebooks/{stem}.py" for stem in STEMS]
    command = [sys.executable, "-m", "tests.probebook.replay_without_torch", book, tmp_path]
    subprocess.run([*command, *scripts], cwd=PROJECT, check=True)
    assert tables(tmp_path) == tables(book) and not empty_store.exists()


def test_a_build_replays_and_can_be_replayed_in_place(
    book, tmp_path, capsys, empty_store, monkeypatch
):
    def replay(source, *options):
        return main(["build", "--replay", str(source), "--out", str(tmp_path), *options])

    assert replay(book, "--only", "word_order", "-p", "swapped_words", "the harbour") == 2
    assert "cannot change swapped_words" in capsys.readouterr().err
    assert replay(book, "--only", "word_order") == 0
    assert tables(tmp_path) == tables(book, "word_order")
    (tmp_path / "results/word_order/distances.csv").unlink()
    assert replay(tmp_path) == 0
    assert tables(tmp_path) == tables(book, "word_order")
    assert replay(tmp_path, "--only", "control") == 2
    keys = (
        json.loads((run / "run.json").read_text())["chapters"]["word_order"]["key"]
        for run in (book, tmp_path)
    )
    assert len(set(keys)) == 1  # so a later build keeps the page
    monkeypatch.setattr("probebook.cli.main.DEFAULT_OUT", book)
    assert main(["build", "--replay", str(tmp_path)]) == 2
    assert "holds another build" in capsys.readouterr().err
    download = downloaded(tmp_path / "html/notebooks/05_word_order.html")
    assert "replay = None  # " in "".join(download["cells"][1]["source"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stem", "parameters", "said"),
    [
        ("13_token_positions", {"length_train_size": 120}, "Length by training size"),
        ("16_model_or_probe", {"null_draws": 2}, "the first of 2 draws"),
    ],
)
def test_the_extra_runs_of_the_edition(stem, parameters, said, tiny_bert, tmp_path):
    small = {"model": str(tiny_bert), "profile": "smoke", "tasks": "SentLen,BShift"}
    with kernel() as shell:
        assert said in run_all(shell, stem, out=str(tmp_path), **small, **parameters)


@pytest.mark.slow
def test_gridloc_keeps_thirty_sentences_for_each_word_of_wc(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setitem(PROFILES, "smoke", replace(PROFILES["smoke"], gridloc_train_size=100))
    small = {"model": str(tiny_bert), "profile": "smoke", "tasks": "WC,BShift", "train_size": 400}
    with kernel() as shell:
        run_all(shell, "11_gridloc", out=str(tmp_path), **small)
        words, history = shell.user_ns["facts"]["classes"]["WC"], shell.user_ns["history"]
    first = history.groupby("task")["updates"].min()
    assert first.to_dict() == {"BShift": 2, "WC": math.ceil(30 * words / 64)}


def test_under_papermill_alone_a_chapter_without_its_data_fails_with_the_reason(
    tiny_bert, tmp_path
):
    command = [
        sys.executable,
        "-m",
        "papermill",
        PROJECT / "notebooks/05_word_order.ipynb",
        "out.ipynb",
    ]
    command += ["-p", "profile", "smoke", "-p", "tasks", "Tense", "-p", "model", tiny_bert]
    environment = os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode and "list of tasks leaves out BShift" in done.stderr
