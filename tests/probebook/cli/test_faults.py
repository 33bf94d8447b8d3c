"""Real processes that are killed, starved of disk, doubled or spread, against one left alone."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from probebook.corpora.finding import find_source
from probebook.settings import Settings
from tests.probebook.cli.processes import dask_cluster, until

pytestmark = pytest.mark.slow


class Build:
    """One chapter of GridLoc, with several shards and epochs, on a store of its own."""

    def __init__(self, folder, model):
        self.folder, self.store = folder, folder / "cache/store"
        self.environment = os.environ | {
            "PROBEBOOK_CACHE": str(folder / "cache"),
            "OMP_NUM_THREADS": "1",
            "TMPDIR": str(folder),
        }
        self.command = [sys.executable, "-m", "probebook.cli", "build", "--model", str(model)]
        self.command += "--profile smoke --only tree_depth --tasks TreeDepth".split()
        self.command += "-p train_size 2000 -p gridloc_epochs 8".split()

    def start(self, *arguments, out="out", largest_file=None):
        def prepare():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background ignores it
            if largest_file:
                resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

        return subprocess.Popen(
            [*self.command, "--out", self.folder / out, *arguments],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=prepare,
        )

    def shards(self):
        files = self.store.glob("vectors/*/*/manifest.json")  # until then, a shard is not written
        return {file.parent.name: file.stat().st_mtime_ns for file in files}

    def epochs(self):
        with suppress(FileNotFoundError):
            return [int(path.name) for path in self.store.glob("unfinished/*/*")]
        return []

    def results(self, out="out"):
        assert "Among the commonest tags" in (self.folder / out / "html/answers.html").read_text(
            encoding="utf-8"
        )
        tables = {
            p.name: p.read_bytes() for p in (self.folder / out).glob("results/tree_depth/*.*")
        }
        manifests = self.store.glob("gridloc*/*/manifest.json")
        return tables, {m.parent.name: json.loads(m.read_text())["files"] for m in manifests}


def finish(process, status=0):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output


def kill(process, *, with_kernels=False):
    kernels = kernels_of(process)
    process.kill()
    for kernel in kernels if with_kernels else []:
        with suppress(psutil.NoSuchProcess):
            kernel.kill()
    process.wait()
    process.stdout.close()
    until(lambda: not any(map(is_running, kernels)))


def press_ctrl_c(process):
    kernels = kernels_of(process)
    os.killpg(process.pid, signal.SIGINT)
    assert "stopped" in finish(process, status=130)
    until(lambda: not any(map(is_running, kernels)))


def kernels_of(process):
    """With the process from which they are forked."""
    kernels = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(part.endswith("kernel_process.py") for part in child.cmdline()):
                kernels.append(child)
    return kernels


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, tiny_bert):
    build = Build(tmp_path_factory.mktemp("undisturbed"), tiny_bert)
    build.quoted = finish(build.start("--dry-run"))
    build.quoted_bytes = 1e6 * int(build.quoted.partition("Disk:    at most")[2].split()[0])
    assert not build.shards() and not (build.folder / "out").exists()
    finish(build.start())
    assert len(build.shards()) > 3 and len(build.results()[1]) == 3
    return build


@pytest.fixture
def build(tmp_path, tiny_bert, undisturbed):
    for kind in ("tasks", "model-facts", "model-size"):  # no fault here is about these
        shutil.copytree(undisturbed.store / kind, tmp_path / "cache/store" / kind)
    return Build(tmp_path, tiny_bert)


def test_a_dry_run_counts_the_sentences_and_bounds_the_disk(undisturbed):
    sizes = Settings.from_parameters({"profile": "smoke", "train_size": 2000}).sizes
    sentences = find_source("builtin").task("TreeDepth", sizes).rows["text"].nunique()
    assert f"at most {sentences:,} sentences not yet stored, in about" in undisturbed.quoted
    assert "for the weights and a batch" in undisturbed.quoted
    files = undisturbed.store.glob("vectors/*/*/tensors.safetensors")
    assert 1 < undisturbed.quoted_bytes / sum(file.stat().st_size for file in files) < 2


def stop_while_encoding_and_training(build, undisturbed, kernels):
    """Returns the first shards. `kernels` is how many `kernels_of` the build has as it trains."""
    assert "the disk is full" in finish(build.start(largest_file=1_000_000), status=1)
    assert not list(build.store.glob("incoming/*"))

    until(build.shards, process := build.start())
    kill(process, with_kernels=True)  # an orphan lives a second, in which it may encode everything
    written = build.shards()
    until(lambda: len(build.shards()) > len(written), process := build.start())
    press_ctrl_c(process)
    assert len(build.shards()) < len(undisturbed.shards())

    until(lambda: max(build.epochs(), default=0) >= 3, process := build.start())
    assert len(kernels_of(process)) == kernels
    kill(process)
    reached, seen = max(build.epochs()), []

    until(lambda: seen.extend(build.epochs()) or max(seen) > reached, process := build.start())
    press_ctrl_c(process)
    assert min(seen) >= reached - 1  # no early epoch was run again
    assert build.epochs()
    return written


def check_resumed(build, undisturbed, written):
    assert build.results() == undisturbed.results()
    assert written.items() <= build.shards().items()
    assert build.shards().keys() == undisturbed.shards().keys()
    assert not build.epochs() and not list(build.store.glob("incoming/*"))


def test_a_build_that_is_stopped_at_every_stage(build, undisturbed):
    written = stop_while_encoding_and_training(build, undisturbed, kernels=2)

    results = build.folder / "out/results/tree_depth"
    until(lambda: list(results.glob("saved/history*")), process := build.start())
    press_ctrl_c(process)  # the kernel has the page yet to draw

    until(lambda: list(build.folder.glob("probebook-*/book/_build")), process := build.start())
    kill(process)  # which leaves jupyter-book running

    finish(build.start())
    check_resumed(build, undisturbed, written)


def test_a_build_that_is_stopped_while_it_goes_a_task_at_a_time(build, undisturbed):
    build.command += ["--tasks", "SOMO"]  # which the estimate counts, though the chapter ignores it
    build.environment["PROBEBOOK_BUDGET_GB"] = str(1.4 * undisturbed.quoted_bytes / 1e9)
    written = stop_while_encoding_and_training(build, undisturbed, kernels=1)
    assert "Computing TreeDepth" in finish(build.start())
    check_resumed(build, undisturbed, written)


def test_damaged_entries(build, undisturbed):
    shutil.copytree(undisturbed.store, build.store, dirs_exist_ok=True)
    flipped, cut, *_ = build.store.glob("vectors/*/*/tensors.safetensors")
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    for file in (cut, next(build.store.glob("gridloc/*/tensors.safetensors"))):
        os.truncate(file, 1000)
    assert finish(build.start()).count("is damaged") == 3
    assert build.results() == undisturbed.results()


def test_two_builds_share_one_store_and_its_work(build, undisturbed):
    for process in [build.start(out="a"), build.start(out="b")]:
        finish(process)
    assert build.results("a") == build.results("b") == undisturbed.results()
    assert build.shards().keys() == undisturbed.shards().keys()


def test_a_cluster_refuses_a_stranger_and_outlives_a_worker(build, undisturbed, tmp_path):
    with dask_cluster(tmp_path, build.environment) as cluster:
        stranger = cluster.add_worker(PROBEBOOK_CACHE=str(tmp_path / "elsewhere"))
        first = cluster.add_worker()
        refusal = finish(build.start("--scheduler", cluster.address), status=2)
        assert "does not share the store" in refusal and not build.shards()
        stranger.kill()

        process = build.start("--scheduler", cluster.address)
        until(lambda: max(build.epochs(), default=0) >= 3, process)
        first.kill()
        first.wait()
        reached, seen = max(build.epochs()), []
        cluster.add_worker()
        until(lambda: seen.extend(build.epochs()) or max(seen) > reached, process)
        assert min(seen) >= reached - 1 and not (build.folder / "out/run.json").exists()
        finish(process)
    assert build.results() == undisturbed.results()
    assert build.shards().keys() == undisturbed.shards().keys()
    assert json.loads((build.folder / "out/run.json").read_text())["device"] == "cpu"
