"""Waiting for real processes, and a Dask cluster of them on the loopback interface."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path


def until(condition, process=None):
    """The process must not end first."""
    deadline = time.monotonic() + 300
    while not condition():
        assert not process or process.poll() is None, process.stdout and process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


class DaskCluster:
    def __init__(self, folder, environment, running):
        self._folder, self._environment, self._running = folder, environment, running
        self._file = folder / "scheduler.json"
        self._start("scheduler", ["--port", "0"], "Scheduler at", {})
        until(lambda: self._file.read_text().endswith("}"))  # it is empty at first
        self.address = json.loads(self._file.read_text())["address"]

    def add_worker(self, **environment):
        options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
        options += ["--local-directory", self._folder]
        return self._start("worker", options, "Registered to", environment)

    def _start(self, role, options, ready, environment):
        command = [Path(sys.executable).with_name("dask"), role, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", self._file, *options]
        log = self._folder / f"{role}{time.time_ns()}.log"
        with log.open("w") as stream:
            process = subprocess.Popen(command, env=self._environment | environment, stderr=stream)
        self._running.callback(process.wait)
        self._running.callback(process.kill)
        until(lambda: ready in log.read_text() and self._file.exists(), process)
        return process


@contextmanager
def dask_cluster(folder, environment):
    """It starts with no worker. Leaving the context kills all its processes."""
    with ExitStack() as running:
        yield DaskCluster(folder, environment, running)
