"""Sizing up a run, and doing it a task at a time: within the disk budget, or on a cluster."""

import os
import re
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import jupytext
import pandas as pd
import psutil
import pytest

from lib import Study
from lib.store import budget
from lib.store.entries import Store
from lib.store.vectors import Shard
from probebook.cli import build, cluster
from probebook.cli.estimate import Estimate
from probebook.cli.filling import fill
from probebook.cli.main import main
from probebook.cli.notebooks import Notebook
from probebook.paths import EXAMPLE_TABLE
from tests.kernel import tables
from tests.probebook.cli.copies import kinds, written_entries
from tests.probebook.cli.processes import dask_cluster

TASKS = ["BShift", "Tense", "SubjNum"]
CHAPTERS = ["tense_and_number", "word_order", "variance", "model_or_probe", "other_models"]
BOOK = ["build", "--tasks", ",".join(TASKS), "--only", ",".join(CHAPTERS), "-p", "most_tasks", 2]
BOOK += ["-p", "seeds", 1, "-p", "epochs", 1, "-p", "gridloc_epochs", 1]


def run(model, out, *arguments):
    return main([*map(str, [*arguments, "--profile", "smoke", "--model", model, "--out", out])])


def stored_bytes():
    sizes = Counter()
    for entry in budget.entries(Store()):
        sizes["vectors" if entry.kind == "vectors" else "results"] += entry.size
    return sizes


@contextmanager
def uncompiled():
    """Builds end once their pages have run. Gives what the latest build has estimated."""
    watched = SimpleNamespace()

    def estimate(*arguments, real=build.estimate):
        watched.estimate = real(*arguments)
        return watched.estimate

    with (
        patch.object(build, "Compiler"),
        patch.object(build, "render", return_value=None),
        patch.object(build, "estimate", estimate),
    ):
        yield watched


@pytest.fixture
def pages_without_vectors(monkeypatch):
    """The vectors are removed before the pages run, and the pages must store nothing."""

    def run_chapters(*arguments, real=build.run_chapters):
        cache = Store().root.parent
        shutil.rmtree(cache / "store/vectors")
        before = written_entries(cache)
        real(*arguments)
        assert not kinds(written_entries(cache) - before)

    monkeypatch.setattr(build, "run_chapters", run_chapters)
    with uncompiled():
        yield


@pytest.fixture
def encoded_here(monkeypatch):
    """For each shard that this process writes, its model's and its sentences' names."""
    counts = Counter()

    def write(shard, *arguments, real=Shard.write):
        real(shard, *arguments)
        counts.update((shard.checkpoint.key, name) for name in shard.sentences)

    monkeypatch.setattr(Shard, "write", write)
    return counts


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory, tiny_bert):
    """A build with room for everything. Its pages take turns, so its batches never vary."""
    folder = tmp_path_factory.mktemp("ordinary")
    with (
        patch.dict(os.environ, PROBEBOOK_CACHE=str(folder / "cache")),
        patch.object(build, "lanes", return_value=1),
        uncompiled() as built,
    ):
        assert run(tiny_bert, folder / "out", *BOOK) == 0
        built.sizes, built.tables = stored_bytes(), tables(folder / "out")
    assert built.estimate.fits and {path.parent.name for path in built.tables} == set(CHAPTERS)
    return built


@pytest.mark.slow
def test_the_estimate_of_the_disk_is_an_upper_bound(ordinary):
    assert ordinary.sizes["vectors"] < sum(ordinary.estimate.disk.values())


@pytest.mark.slow
def test_a_budget_that_fits_one_task(
    ordinary,
    empty_store,
    pages_without_vectors,
    encoded_here,
    tiny_bert,
    tmp_path,
    monkeypatch,
    capsys,
):
    allowed = ordinary.sizes["results"] + ordinary.sizes["vectors"] / 2
    monkeypatch.setenv(budget.VARIABLE, str(allowed / budget.GB))
    peaks = []

    def write(*arguments, real=Shard.write):
        real(*arguments)
        peaks.append(stored_bytes().total())

    monkeypatch.setattr(Shard, "write", write)
    assert run(tiny_bert, tmp_path / "out", *BOOK) == 0
    steps = re.findall("Computing (.+)", capsys.readouterr().out)
    assert sorted(steps) == sorted([*TASKS, "the rest"])
    assert max(peaks) < 1.05 * allowed < ordinary.sizes.total()
    # Two of the tasks share one sentence, which may be evicted between them.
    assert encoded_here.total() <= len(encoded_here) + 1
    assert tables(tmp_path / "out") == ordinary.tables


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    environment = os.environ | {"PROBEBOOK_CACHE": str(folder / "cache")}
    with dask_cluster(folder, environment) as running:
        for _ in range(2):
            running.add_worker()
        yield SimpleNamespace(address=running.address, cache=folder / "cache")


@pytest.fixture
def workers(two_workers, monkeypatch):
    """The test shares their store."""
    monkeypatch.setenv("PROBEBOOK_CACHE", str(two_workers.cache))
    return two_workers


@pytest.mark.slow
def test_a_cluster_gives_the_tables_of_an_ordinary_build(
    ordinary, workers, pages_without_vectors, encoded_here, tiny_bert, tmp_path
):
    assert run(tiny_bert, tmp_path, *BOOK, "--scheduler", workers.address) == 0
    assert not encoded_here
    assert tables(tmp_path) == ordinary.tables


@pytest.mark.slow
def test_the_workers_share_the_encoding_of_one_table(
    workers, pages_without_vectors, encoded_here, tiny_bert, tmp_path, monkeypatch
):
    rows = pd.read_csv(EXAMPLE_TABLE)
    longer = rows.assign(sentence=rows["sentence"].map(lambda text: " ".join(5 * [text])))
    longer.to_csv(table := tmp_path / "long.csv", index=False)

    def shards():
        return {entry for entry in written_entries(workers.cache) if entry[0] == "vectors"}

    def jobs_done():
        with cluster.connect(workers.address) as client:
            return pd.Series(client.run(lambda dask_worker: dask_worker.state.executed_count))

    def fill_on_workers(*arguments, real=cluster.Cluster.fill):
        encoded, shares = shards(), jobs_done() - earlier
        assert shares.sum() == len(encoded - stored) and shares.min() > 0
        real(*arguments)
        assert shards() == encoded

    stored, earlier = shards(), jobs_done()
    monkeypatch.setattr(cluster.Cluster, "fill", fill_on_workers)
    options = ["-p", "seeds", 1, "-p", "epochs", 1, "-p", "gridloc_epochs", 1]
    options += ["--scheduler", workers.address]
    assert run(tiny_bert, tmp_path / "out", "probe", table, *options) == 0
    assert not encoded_here


ONE_CHAPTER = ["build", "--only", "word_order", "--tasks", "BShift"]


def test_a_dry_run_sizes_up_the_work_and_does_none(tiny_bert, empty_store, tmp_path, capsys):
    def lines():
        assert run(tiny_bert, tmp_path / "out", "probe", EXAMPLE_TABLE, "--dry-run") == 0
        return capsys.readouterr().out.splitlines()[-3:]

    encode, disk, memory = lines()
    # The report also encodes its 200 rows with random weights.
    assert re.match(
        r"Encode: +at most 400 sentences not yet stored, in about \d+ s on this machine", encode
    )
    assert re.match(r"Disk: +at most \d+ [kM]B of vectors, and at least \d+ [kM]B", disk)
    assert re.match(r"Memory: +\d+ MB for the weights and a batch", memory)
    assert not stored_bytes()["vectors"] and not (tmp_path / "out").exists()

    Study(EXAMPLE_TABLE, model=tiny_bert).vectors(0)
    assert "at most 200 sentences" in lines()[0]


@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=["build", "dry run"])
@pytest.mark.parametrize(
    ("lack", "message"),
    [
        ("0.0001", "PROBEBOOK_BUDGET_GB leaves room for"),
        ("lots", "such as 60"),
        ("disk", "disk has room for"),
        ("memory", "and the machine has 100 MB"),
    ],
)
def test_a_run_that_cannot_fit_does_not_start(
    tiny_bert, empty_store, tmp_path, monkeypatch, capsys, flags, lack, message
):
    Study(EXAMPLE_TABLE, model=tiny_bert, keep_tokens=False).vectors(0)
    before = stored_bytes()["vectors"]
    if lack == "disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=budget.SPARE))
    elif lack == "memory":
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**8))
    else:
        monkeypatch.setenv(budget.VARIABLE, lack)
    assert run(tiny_bert, tmp_path / "out", *ONE_CHAPTER, *flags) == 2
    assert message in capsys.readouterr().err
    assert stored_bytes()["vectors"] == before > 0 and not (tmp_path / "out").exists()


def test_the_least_disk_allows_for_the_longer_run_of_sentence_length(tiny_bert, tmp_path):
    def least(*more):
        chapter = ["build", "--only", "token_positions", "--tasks", "SentLen", "--dry-run"]
        with uncompiled() as built:
            assert run(tiny_bert, tmp_path, *chapter, *more) == 0
        return built.estimate.least_disk

    assert least("-p", "length_train_size", 1200) > 4 * least()


def test_clearing_spares_the_results_of_a_running_build(tiny_bert, empty_store, tmp_path):
    Store().write("probes", key := 32 * "0", 1)
    with uncompiled(), patch.object(build, "run_chapters", lambda *_: main(["cache", "clear"])):
        assert run(tiny_bert, tmp_path, *ONE_CHAPTER) == 0
    assert Store().has("probes", key)
    assert main(["cache", "clear"]) == 0 and not Store().has("probes", key)


@pytest.fixture
def my_chapter(tmp_path, monkeypatch):
    """The book's only chapter."""
    script = Path(__file__).parent / "programs/two_tasks.py"
    jupytext.write(jupytext.read(script), file := tmp_path / "30_two_tasks.ipynb")
    monkeypatch.setattr(build, "find_notebooks", lambda: [Notebook(file)])
    return Notebook(file)


@pytest.mark.parametrize("task", ["Tense", "BShift"])
def test_filling_measures_one_task_wherever_it_stands_in_its_cell(
    my_chapter, task, tiny_bert, empty_store, tmp_path
):
    fill(task, [my_chapter], {"model": str(tiny_bert), "profile": "smoke", "out": tmp_path / "out"})
    computed = kinds(written_entries(empty_store))
    assert ("probes" in computed, "gridloc" in computed) == (task == "Tense", task == "BShift")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("stage", [pytest.param("page", marks=pytest.mark.slow), "filling"])
@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("disk", 1, "the disk is full at vectors. Free some space"),
        ("memory", 1, "The chapter two_tasks ran out of memory. Use the precision"),
        ("input", 2, "In the chapter two_tasks: The parameter fault is wrong."),
    ],
)
def test_a_fault_in_a_chapter_gives_one_line(
    my_chapter, tiny_bert, tmp_path, monkeypatch, capsys, stage, fault, status, message
):
    monkeypatch.setattr(Estimate, "fits", stage == "page")
    assert (
        run(tiny_bert, tmp_path / "out", "build", "--tasks", "Tense", "-p", "fault", fault)
        == status
    )
    said = capsys.readouterr()
    (line,) = said.err.split("\r")[-1].strip().splitlines()
    assert line.startswith(f"probebook: {message}")
    assert ("[1/1] two_tasks" in said.out) == (stage == "page")
