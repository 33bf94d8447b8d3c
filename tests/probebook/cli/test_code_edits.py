"""A number always comes from the code that is in front of the reader."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.kernel import tables
from tests.probebook.cli.copies import (
    copy_project,
    kinds,
    replace_once,
    run_module,
    written_entries,
)

pytestmark = pytest.mark.slow

DOUBLED_SCORE = (
    "lib/attribution.py",
    "scores.append((vectors * gradient).sum(dim=-1))",
    "scores.append(2 * (vectors * gradient).sum(dim=-1))",
)
NEGATED_SALIENCY = (
    "lib/attribution.py",
    "    return input_times_gradient(probes, pooled, states,",
    "    states = [-tokens for tokens in states]\n"
    "    return input_times_gradient(probes, pooled, states,",
)
FEWER_DISTANCES = (
    "book/probebook/reduce.py",
    '    text = distances["text"].where(',
    '    distances = distances.query("row % 2 == 0")\n    text = distances["text"].where(',
)
STRONGER_DECAY = ("lib/probing.py", "DECAYS = (1e-5, 1e-4, 1e-3, 1e-2)", "DECAYS = (0.1, 0.2)")
ANOTHER_TRIAL = ("lib/extraction.py", "The owl slept in the barn", "The owl slept in the shed")
COMMENT = ("lib/attribution.py", "_BATCH = 256  # sentences", "# How many.\n\n_BATCH = 256  # rows")
DOCSTRING = ("lib/extraction.py", "Layer 0 is the embedding output", "Layer 0 comes first,\n")
PLOT = ("lib/plots.py", 'GREY = "#666666"', 'GREY = "#777777"')


class Reader:
    """Someone with a checkout and a store of their own."""

    def __init__(self, folder, model):
        self.project = copy_project(folder / "project", chapters=("05",))
        self.model, self.cache, self._originals = model, folder / "cache", {}
        shutil.copy(Path(__file__).parent / "programs/saliency.py", self.project)

    def edit(self, name, old, new):
        file = self.project / name
        self._originals.setdefault(file, file.read_bytes())
        replace_once(file, old, new)

    def undo(self):
        for file, content in self._originals.items():
            file.write_bytes(content)

    def _run(self, module, *arguments):
        """Returns the kinds of entry that it wrote to the store."""
        before = written_entries(self.cache)
        done = run_module(self.project, module, *arguments, PROBEBOOK_CACHE=self.cache)
        assert done.returncode == 0, done.stderr
        return kinds(written_entries(self.cache) - before)

    def study(self):
        """The saliency, and the kinds that were computed for it."""
        computed = self._run("saliency", self.model, "saliency.parquet")
        return pd.read_parquet(self.project / "saliency.parquet")["saliency"], computed

    def build(self, out):
        """The chapter's tables by name, and the kinds that were computed for them."""
        options = ["--profile", "smoke", "--model", self.model, "--tasks", "BShift", "--out", out]
        computed = self._run("probebook.cli", "build", *options)
        return {path.name: table for path, table in tables(self.project / out).items()}, computed

    def replay_is_marked(self):
        assert not self._run("probebook.cli", "build", "--replay", "first", "--out", "replayed")
        page = self.project / "replayed/html/notebooks/05_word_order.html"
        return "Out of date." in page.read_text("utf-8")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, tiny_bert):
    reader = Reader(tmp_path_factory.mktemp("reader"), tiny_bert)
    reader.first_saliency, computed = reader.study()
    assert {"vectors", "probes", "saliency"} <= computed and reader.first_saliency.any()
    reader.first_tables, _ = reader.build("first")
    return reader


@pytest.fixture
def reader(first_run):
    yield first_run
    first_run.undo()


def test_an_edit_to_a_method_gives_new_numbers_until_it_is_undone(reader):
    reader.edit(*DOUBLED_SCORE)
    pd.testing.assert_series_equal(reader.study()[0], 2 * reader.first_saliency)
    assert reader.replay_is_marked()

    reader.undo()
    saliency, computed = reader.study()
    assert saliency.equals(reader.first_saliency) and not computed
    assert not reader.replay_is_marked()


def test_a_study_goes_through_the_public_saliency(reader):
    reader.edit(*NEGATED_SALIENCY)
    pd.testing.assert_series_equal(reader.study()[0], -reader.first_saliency)
    assert reader.replay_is_marked()


def test_an_edit_to_a_measuring_helper_gives_new_numbers_until_it_is_undone(reader):
    reader.edit(*FEWER_DISTANCES)
    assert reader.replay_is_marked()
    edited, computed = reader.build("second")
    assert edited["distances.csv"] != reader.first_tables["distances.csv"]
    assert edited["accuracy.csv"] == reader.first_tables["accuracy.csv"]
    assert "vectors" not in computed

    reader.undo()
    assert reader.build("second") == (reader.first_tables, set())


def test_an_edit_to_a_comment_a_docstring_or_a_plot_recomputes_nothing(reader):
    for edit in (COMMENT, DOCSTRING, PLOT):
        reader.edit(*edit)
    saliency, computed = reader.study()
    assert saliency.equals(reader.first_saliency) and not computed
    assert not reader.replay_is_marked()


def test_an_edit_to_a_probe_trains_again_and_encodes_nothing(reader):
    reader.edit(*STRONGER_DECAY)
    saliency, computed = reader.study()
    assert "probes" in computed and "vectors" not in computed
    assert not saliency.equals(reader.first_saliency)


def test_an_edit_to_the_extraction_encodes_again(reader):
    reader.edit(*ANOTHER_TRIAL)
    assert {"vectors", "probes", "saliency"} <= reader.study()[1]


def test_after_an_edit_a_running_process_refuses_and_says_to_restart(reader):
    with subprocess.Popen(
        [sys.executable, "-m", "saliency", reader.model, "saliency.parquet", "and wait"],
        cwd=reader.project,
        env=os.environ | {"PYTHONPATH": "book", "PROBEBOOK_CACHE": str(reader.cache)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def ask():
            print(file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        assert ask() == "answered"
        reader.edit(*COMMENT)
        reader.edit(*PLOT)
        assert ask() == "answered"
        reader.edit(*DOUBLED_SCORE)
        assert "lib/attribution.py has changed" in (refusal := ask()) and "Restart" in refusal
