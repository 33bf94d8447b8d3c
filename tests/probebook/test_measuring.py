"""`@chapter.measure`: what it gives, what it saves, and what a replay makes of that."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from probebook.paths import PROJECT
from tests.kernel import kernel, run_all, tables
from tests.probebook.cli.copies import copy_project, run_module

FORMAT_1 = Path(__file__).parents[1] / "formats/1"
SETUP = """\
# %% tags=["parameters"]
model = "bert-base-uncased"
profile = "quick"
tasks = None
out = None
replay = None

# %%
import pandas as pd

from probebook import Chapter

chapter = Chapter("mine", globals())

"""
TWO_MEASUREMENTS = f'''{SETUP}
# %% tags=["measure"]
@chapter.measure
def scores():
    """By layer."""
    accuracy = chapter.study("Tense").accuracy()
    chapter.say(f"There are {{accuracy['layer'].nunique()}} layers.")
    return accuracy  # all of them


@chapter.measure
def counts():
    return pd.Series([3, 4], pd.Index(["a", "b"], name="letter"), name="count")


# %%
chapter.answer(f"The sum is {{counts.sum()}}.")
'''
REMARKS = f"""{SETUP}
# %% tags=["measure"]
@chapter.measure
def first():
    chapter.note("A part is missing")
    chapter.note("A part is missing")
    return len(chapter.study("mine.csv").rows)


# %% tags=["measure"]
@chapter.measure
def second():
    chapter.note("A part is missing")
    chapter.study("mine.csv")
    chapter.note("So is another")
    chapter.stop("That is all")


# %%
chapter.answer("The page goes on.")
"""
TASKS = f"""{SETUP}
# %% tags=["measure"]
@chapter.measure
def tasks():
    return [chapter.describe(study) for study in chapter.studies("Tense", "BShift").values()]
"""
OF_A_FILE = f"""{SETUP}
# %% tags=["measure"]
@chapter.measure
def rows():
    return chapter.study("mine.csv", group="speaker").table.rows[["label", "cluster"]]


# %%
chapter.answer(f"It has {{len(rows)}} rows in {{rows['cluster'].nunique()}} groups.")
"""
OF_A_FRAME = OF_A_FILE.replace('"mine.csv"', 'pd.read_csv("mine.csv")')
OF_OTHER_FILES = f"""{SETUP}
from my_sums import total

# %% tags=["measure"]
@chapter.measure
def score():
    study = chapter.study("mine.csv").replace(model="my-model")
    return total(study.accuracy(on="other.csv")["accuracy"])
"""
BY_KEY = f"""{SETUP}
# %% tags=["measure"]
@chapter.measure
def total():
    raise NotImplementedError


@chapter.measure
def best():
    raise NotImplementedError
"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with kernel() as shell:
        yield shell


@pytest.fixture
def run(shell, tiny_bert):
    def run(script, **parameters):
        shell.reset()
        return run_all(shell, script, model=tiny_bert, profile="smoke", out="run", **parameters)

    return run


@pytest.fixture
def replay(shell):
    def replay(script, folder="run", **options):
        shell.reset()
        return run_all(shell, script, replay=folder, out="replayed", **options)

    return replay


def _write_table(folder, rows=60):
    """Each speaker has two rows. One more row has no text, which the page warns of."""
    table = pd.DataFrame({"text": [f"the {row} owls" for row in range(rows)] + [""]})
    table = table.assign(label=["ab"[row % 2] for row in table.index], speaker=table.index // 2)
    table.to_csv(folder / "mine.csv", index=False)


def test_each_function_gives_its_frame_at_once_and_has_its_own_entry(run, replay, shell):
    shown = run(TWO_MEASUREMENTS)
    scores = shell.user_ns["scores"]
    assert "There are 4 layers." in shown and scores["layer"].tolist() == [0, 1, 2, 3]
    entries = json.loads(Path("run/results/mine/saved/saved.json").read_bytes())["functions"]
    assert list(entries) == ["scores", "counts"]
    assert "" != entries["scores"]["code"] != entries["counts"]["code"] != ""
    assert [entry["tasks"] for entry in entries.values()] == [["Tense"], []]

    assert "There are" not in replay(TWO_MEASUREMENTS)
    pd.testing.assert_frame_equal(shell.user_ns["scores"], scores)


def test_a_series_stays_a_series(run, replay, shell):
    expected = pd.Series([3, 4], pd.Index(["a", "b"], name="letter"), name="count")
    for show in (run, replay):
        show(TWO_MEASUREMENTS)
        pd.testing.assert_series_equal(shell.user_ns["counts"], expected)


def test_an_edit_outdates_only_the_function_that_it_is_in(run, replay):
    run(TWO_MEASUREMENTS)
    shown = replay(TWO_MEASUREMENTS.replace("[3, 4]", "[3, 5]"))
    assert shown.count("Out of date.") == 1 and "the notebook's function counts." in shown
    assert "The sum is 7." in shown
    shown = replay(TWO_MEASUREMENTS.replace("Tense", "BShift"))
    assert shown.count("Out of date.") == 1 and "the notebook's function scores." in shown


@pytest.mark.parametrize("words", ["all of them", "By layer."])
def test_an_edit_to_a_comment_or_a_docstring_outdates_nothing(run, replay, words):
    run(TWO_MEASUREMENTS)
    assert replay(TWO_MEASUREMENTS.replace(words, "Reworded.")) == replay(TWO_MEASUREMENTS)
    assert "Out of date" not in replay(TWO_MEASUREMENTS)


def test_a_replay_goes_on_without_an_optional_measurement(run, replay, shell):
    run(TWO_MEASUREMENTS)
    more = "\n# %%\n@chapter.measure_optional\ndef extra():\n    return 1\n"
    assert "Out of date." in replay(TWO_MEASUREMENTS + more) and shell.user_ns["extra"] is None
    run(TWO_MEASUREMENTS + more)
    assert "Out of date." not in replay(TWO_MEASUREMENTS + more) and shell.user_ns["extra"] == 1


def test_a_name_that_was_not_saved_ends_the_page(run, replay):
    run(TWO_MEASUREMENTS)
    shown = replay(TWO_MEASUREMENTS.replace("counts", "letters"))
    assert "This chapter ends here.** The saved results have nothing called letters" in shown
    assert "drop replay" in shown and "The sum" not in shown


@pytest.mark.filterwarnings("error:Dropped")
def test_notes_doubts_and_a_stop_replay_as_they_ran_and_each_once(run, replay, tmp_path):
    _write_table(tmp_path)
    shown = run(REMARKS)
    remarks = ["A part is missing", "Dropped for an empty text", "So is another", "That is all"]
    assert [shown.count(remark) for remark in remarks] == [1, 1, 1, 1]
    assert sorted(remarks, key=shown.index) == remarks and "The page goes on." not in shown
    (tmp_path / "mine.csv").unlink()
    assert replay(REMARKS).partition("</div>")[2] == shown.partition("</div>")[2]


def test_a_cell_that_is_run_again_shows_the_same_remarks(run, replay, tmp_path):
    _write_table(tmp_path)
    assert run(REMARKS, each=2) == run(REMARKS)
    edited = REMARKS.replace("return len", "return -len")
    assert replay(edited, each=2) == replay(edited) != replay(REMARKS)


def test_a_replay_imports_no_torch(run, tmp_path):
    run(TWO_MEASUREMENTS)
    (script := tmp_path / "mine.py").write_text(TWO_MEASUREMENTS)
    command = [sys.executable, "-m", "tests.probebook.replay_without_torch"]
    subprocess.run(
        [*command, tmp_path / "run", tmp_path / "again", script], cwd=PROJECT, check=True
    )


def test_a_measurement_may_take_the_name_of_a_parameter(run, replay, shell):
    without_parameters = TASKS.split("\n\n", 1)[1]
    for show in (run, replay):
        show(TASKS, tasks="Tense")
        for _ in range(2):
            run_all(shell, without_parameters, each=2)
            assert shell.user_ns["chapter"].settings.tasks == ("Tense",)
            assert shell.user_ns["tasks"]["task"].tolist() == ["Tense"]


@pytest.mark.parametrize(
    ("script", "name"),
    [(OF_A_FILE, "mine.csv"), (OF_A_FRAME, "a table made in the notebook")],
    ids=["file", "frame"],
)
def test_the_page_names_the_table_that_it_studies(run, replay, tmp_path, script, name):
    _write_table(tmp_path)
    for shown in (run(script), replay(script)):
        assert shown.count("This run.") == 1 and f"data `{name}`" in shown
        assert "builtin" not in shown and "built-in" not in shown
        assert "It has 60 rows in 30 groups." in shown and "Out of date" not in shown


def test_a_page_that_also_studies_a_task_names_both(run, tmp_path):
    _write_table(tmp_path)
    assert "data `builtin and mine.csv`" in run(OF_A_FILE + TASKS.removeprefix(SETUP))


def test_a_replay_is_out_of_date_once_its_table_has_changed(run, replay, tmp_path):
    _write_table(tmp_path)
    run(OF_A_FILE)
    _write_table(tmp_path, rows=80)
    shown = replay(OF_A_FILE)
    assert "a change in the table mine" in shown and "It has 60 rows" in shown
    _write_table(tmp_path)
    assert "Out of date" not in replay(OF_A_FILE)


@pytest.mark.parametrize("file", ["other.csv", "my-model/config.json", "my_sums.py"])
def test_a_replay_is_out_of_date_once_another_file_of_its_own_has_changed(
    run, replay, tmp_path, tiny_bert, monkeypatch, file
):
    _write_table(tmp_path)
    other = pd.DataFrame({"text": ["few owls", "many owls"], "label": ["a", "b"]})
    other.to_csv("other.csv", index=False)
    shutil.copytree(tiny_bert, "my-model")
    Path("my_sums.py").write_text("def total(numbers): return float(sum(numbers))\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_sums", raising=False)
    run(OF_OTHER_FILES)
    assert "Out of date" not in replay(OF_OTHER_FILES)
    Path(file).write_text(Path(file).read_text() + "\n")
    shown = replay(OF_OTHER_FILES)
    assert "Out of date." in shown and "a change in the file" in shown


@pytest.mark.slow
def test_a_build_runs_a_page_again_once_its_table_has_changed(tmp_path, tiny_bert):
    project = copy_project(tmp_path / "project", chapters=())
    for stem, script in [("30_file", OF_A_FILE), ("31_frame", OF_A_FRAME)]:
        text = "# %% [markdown]\n# # Mine\n\n" + script.replace('"mine"', f'"{stem[3:]}"')
        (project / f"notebooks/{stem}.py").write_text(text)

    def build():
        """What the command printed, and the page of answers."""
        options = ["--profile", "smoke", "--model", tiny_bert, "--tasks", "Tense", "--out", "out"]
        done = run_module(project, "probebook.cli", "build", *options)
        assert done.returncode == 0, done.stderr
        return done.stdout, (project / "out/html/answers.html").read_text("utf-8")

    _write_table(project)
    assert build()[1].count("It has 60 rows") == 2
    page = (project / "out/html/notebooks/30_file.html").read_text("utf-8")
    assert "mine.csv</span></code>, profile" in page and "built-in corpus" not in page
    printed, _ = build()
    assert "1 of 2 chapters are up to date." in printed and "] file" not in printed
    _write_table(project, rows=80)
    assert build()[1].count("It has 80 rows") == 2


def test_in_format_1_a_function_called_results_gets_the_whole_dict(replay, shell):
    script = BY_KEY.replace("def total", "def results")
    shown = replay(script, FORMAT_1 / "measured")
    results = shell.user_ns["results"]
    assert list(results) == ["total", "best"] and results["total"] == 6
    assert shown.count("Out of date.") == 1 and "a change in the release" in shown


def _format_1_copy(folder, chapter, entries):
    """The sample with another name, and with `entries(total, best)` as its results."""
    saved = folder / "results" / chapter / "saved"
    shutil.copytree(FORMAT_1 / "measured/results/mine/saved", saved)
    record = json.loads((saved / "saved.json").read_bytes())
    record["results"]["dict"] = entries(**dict(record["results"]["dict"]))
    (saved / "saved.json").write_text(json.dumps(record))
    return folder


def test_in_format_1_any_other_function_gets_its_key(replay, shell, tmp_path):
    shown = replay(BY_KEY, FORMAT_1 / "measured")
    assert shell.user_ns["total"] == 6 and shell.user_ns["best"]["model"].item() == "tiny-bert"
    assert shown.count("Out of date.") == 1 and "ends here" not in shown

    old = _format_1_copy(tmp_path / "old", "mine", lambda total, best: [["it's all", total]])
    shown = replay(BY_KEY.replace("def total", "def it_s_all"), old)
    assert shell.user_ns["it_s_all"] == 6 and "nothing called best" in shown


def test_in_format_1_the_steps_of_the_first_chapter_unwrap_their_value(replay, shell, tmp_path):
    def steps(**nodes):
        code = ["code", {"value": "a digest"}]
        return [[name, {"dict": [code, ["value", node]]}] for name, node in nodes.items()]

    old = _format_1_copy(tmp_path / "old", "first_probe", steps)
    shown = replay(BY_KEY.replace('"mine"', '"first_probe"'), old)
    assert shell.user_ns["total"] == 6 and shell.user_ns["best"]["model"].item() == "tiny-bert"
    assert shown.count("Out of date.") == 1


def test_the_sample_chapter_of_the_first_release_runs_and_replays(run, replay, tmp_path):
    script = (FORMAT_1 / "programs/subject_number.py").read_text("utf-8")
    shown = run(script)
    assert "is best, at 0." in shown and Path("results/subject_number/scores.csv") in tables(
        tmp_path / "run"
    )
    assert replay(script).partition("</div>")[2] == shown.partition("</div>")[2]
    assert tables(tmp_path / "replayed") == tables(tmp_path / "run")
