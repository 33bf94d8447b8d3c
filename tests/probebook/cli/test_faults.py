"""Real processes that are killed, starved of disk, doubled or spread, against one left alone."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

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
        self.command += "--profile smoke --only gridloc --tasks BShift -p train_size 2000".split()
        self.command += "-p gridloc_epochs 8 -p gridloc_group 1".split()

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
        files = self.store.glob("vectors/*/*/tensors.safetensors")
        return {file.parent.name: file.stat().st_mtime_ns for file in files}

    def epochs(self):
        with suppress(FileNotFoundError):
            return [int(path.name) for path in self.store.glob("unfinished/*/*")]
        return []

    def results(self, out="out"):
        assert "Which layers" in (self.folder / out / "html/answers.html").read_text(
            encoding="utf-8"
        )
        tables = {p.name: p.read_bytes() for p in (self.folder / out).glob("results/gridloc/*.*")}
        manifests = self.store.glob("gridloc*/*/manifest.json")
        return tables, {m.parent.name: json.loads(m.read_text())["files"] for m in manifests}


def until(condition, process):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process.poll() is None, process.stdout and process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def finish(process, status=0):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output


def kill(process):
    process.kill()
    process.wait()
    process.stdout.close()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, tiny_bert):
    build = Build(tmp_path_factory.mktemp("undisturbed"), tiny_bert)
    build.quoted = finish(build.start("--dry-run"))
    assert not build.shards() and not (build.folder / "out").exists()
    finish(build.start())
    assert len(build.shards()) > 3 and len(build.results()[1]) == 3
    return build


@pytest.fixture
def build(tmp_path, tiny_bert, undisturbed):
    for kind in ("tasks", "model-facts", "model-size"):  # no fault here is about these
        shutil.copytree(undisturbed.store / kind, tmp_path / "cache/store" / kind)
    return Build(tmp_path, tiny_bert)


def test_a_dry_run_counts_the_work_and_the_disk(undisturbed):
    assert "2,100 sentences to encode, 3 results to compute, 1 page" in undisturbed.quoted
    files = undisturbed.store.glob("vectors/*/*/tensors.safetensors")
    quoted = int(undisturbed.quoted.partition("Disk:")[2].split()[0])
    assert 0.5 < quoted * 1e6 / sum(file.stat().st_size for file in files) < 2


def test_a_build_that_is_stopped_at_every_stage(build, undisturbed):
    assert "the disk is full" in finish(build.start(largest_file=1_000_000), status=1)
    assert not list(build.store.glob("incoming/*"))

    until(build.shards, process := build.start())
    kill(process)
    written = build.shards()
    assert len(written) < len(undisturbed.shards())

    until(lambda: max(build.epochs(), default=0) >= 3, process := build.start())
    kill(process)
    reached, seen = max(build.epochs()), []

    until(lambda: seen.extend(build.epochs()) or max(seen) > reached, process := build.start())
    os.killpg(process.pid, signal.SIGINT)
    assert "stopped" in finish(process, status=130)
    assert min(seen) >= reached - 1  # no early epoch was run again

    measured = build.folder / "out/results/gridloc/saved"  # the kernel has the page yet to draw
    until(measured.exists, process := build.start())
    os.killpg(process.pid, signal.SIGINT)
    assert "stopped" in finish(process, status=130)

    until(lambda: list(build.folder.glob("probebook-*/book/_build")), process := build.start())
    kill(process)  # which leaves jupyter-book running

    finish(build.start())
    assert build.results() == undisturbed.results()
    assert written.items() <= build.shards().items()
    assert build.shards().keys() == undisturbed.shards().keys()
    assert not build.epochs() and not list(build.store.glob("incoming/*"))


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


def test_a_dask_cluster(build, undisturbed, tmp_path):
    file = tmp_path / "scheduler.json"
    with ExitStack() as running:

        def dask(role, *options, **environment):
            command = [Path(sys.executable).with_name("dask"), role, "--host", "127.0.0.1"]
            command += [
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
                "--scheduler-file",
                file,
            ]
            log = running.enter_context((tmp_path / f"{role}{time.time_ns()}.log").open("w+"))
            process = subprocess.Popen(
                [*command, *options], env=build.environment | environment, stderr=log
            )
            running.callback(process.wait)
            running.callback(process.kill)
            ready = "Scheduler at" if role == "scheduler" else "Registered to"
            until(lambda: ready in Path(log.name).read_text() and file.exists(), process)
            return process

        dask("scheduler", "--port", "0")
        options = [
            "--nthreads",
            "1",
            "--no-nanny",
            "--memory-limit",
            "0",
            "--local-directory",
            tmp_path,
        ]
        first, _ = dask("worker", *options), dask("worker", *options)
        address = json.loads(file.read_text())["address"]
        stranger = dask("worker", *options, PROBEBOOK_CACHE=str(tmp_path / "elsewhere"))
        assert "does not share the store" in finish(build.start("--scheduler", address), status=2)
        assert not build.shards()
        stranger.kill()

        process = build.start("--scheduler", address)
        until(lambda: max(build.epochs(), default=0) >= 3, process)  # each is training a seed
        first.kill()
        finish(process)
    assert build.results() == undisturbed.results()
    assert build.shards().keys() == undisturbed.shards().keys()
    assert json.loads((build.folder / "out/run.json").read_text())["device"] == "cpu"
