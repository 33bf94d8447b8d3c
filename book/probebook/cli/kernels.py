"""Kernels that are sure to be this installation's, and that start at once.

Importing what a page needs takes longer than running most pages. So one process does that, while
the build computes, and each kernel is a fork of it. Only Linux forks safely; elsewhere a kernel
starts afresh.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

import psutil
from jupyter_client import AsyncKernelManager, LocalProvisioner
from jupyter_client.kernelspec import KernelSpec

from lib.errors import BuildError
from lib.support.paths import PACKAGE
from probebook.cli import QUICK_START
from probebook.paths import BOOK_PACKAGE
from probebook.settings import CHAPTER_VARIABLE

_FORKS = sys.platform == "linux"
# Importing both packages before the kernel starts means that no other `lib` can take their place.
_PYTHON = [sys.executable, "-P", "-c"]
_PRELUDE = (
    f"{QUICK_START}; sys.path[:0] = {[str(PACKAGE.parent), str(BOOK_PACKAGE.parent)]!r}; "
    "import lib, probebook; del sys.path[:2]; "
    "from ipykernel.kernelapp import launch_new_instance\n"
)
_TEMPLATE = """
import json, os, signal
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
import probebook.chapter, {modules}, fontTools.subset, pyarrow.parquet
from matplotlib.backends import backend_agg, backend_pdf, backend_svg
gc.freeze()
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for request in sys.stdin:
    if kernel := os.fork():
        print(kernel, file=replies, flush=True)
        continue
    replies.close()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    options, variables = json.loads(request)
    os.environ.update(variables)
    launch_new_instance(options, parent_handle=os.getppid())
os._exit(0)
"""
_TEMPLATE_VARIABLES = {
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # as a kernel would set it
    # Kernels run side by side, so threads that spin while they wait would starve one another.
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # any other check would spoil CUDA for the forks
}


class Kernels:
    """Leaving this context ends them all. Those of a replay, not being `live`, have no torch."""

    def __init__(self, *, live: bool) -> None:
        self._started: list[psutil.Process] = []
        self._turn, self._ended = threading.Lock(), False
        modules = "probebook.live" if live else "probebook.reduce"
        self._template = subprocess.Popen(
            [*_PYTHON, _PRELUDE + _TEMPLATE.format(modules=modules) if _FORKS else ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _TEMPLATE_VARIABLES,
            start_new_session=True,  # Ctrl-C is for the build to deal with
            text=True,
        )

    def __enter__(self) -> "Kernels":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        self._ended = True
        self._template.kill()
        with self._turn, suppress(BrokenPipeError), self._template:
            for kernel in self._started:
                with suppress(psutil.NoSuchProcess):
                    kernel.kill()

    def manager(self, chapter: str) -> type[AsyncKernelManager]:
        """For papermill. It ignores the kernelspecs, any of which may point at another Python."""
        start = self._start

        class Provisioner(LocalProvisioner):
            async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
                self.process = start(cmd, os.environ | {CHAPTER_VARIABLE: chapter})
                return self.connection_info

        class Manager(AsyncKernelManager):
            def __init__(self, **options: Any) -> None:
                super().__init__(**options)
                self.provisioner = Provisioner(kernel_spec=self.kernel_spec, parent=self)

            @property
            def kernel_spec(self) -> KernelSpec:
                quiet = ["--log-level=CRITICAL", "--HistoryManager.enabled=False"]
                return KernelSpec(argv=["--f={connection_file}", *quiet], interrupt_mode="message")

        return Manager

    def _start(self, options: list[str], variables: dict[str, str]) -> Any:
        with self._turn, suppress(BrokenPipeError, ValueError):
            if not self._ended:
                self._started.append(self._launch(options, variables))
                return self._started[-1]
        raise BuildError("No kernel could be started, perhaps for lack of memory.")

    def _launch(self, options: list[str], variables: dict[str, str]) -> psutil.Process:
        if not _FORKS:
            command = [*_PYTHON, _PRELUDE + "launch_new_instance()", *options]
            return psutil.Popen(command, env=variables)
        assert self._template.stdout
        print(json.dumps([options, variables]), file=self._template.stdin, flush=True)
        return _Forked(int(self._template.stdout.readline()))


class _Forked(psutil.Process):
    """As much of a `Popen` as Jupyter uses."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        with suppress(psutil.NoSuchProcess):
            if self.is_running() and self.status() != psutil.STATUS_ZOMBIE:
                return None
        return 0

    def wait(self, timeout: float | None = None) -> int:
        return 0  # Jupyter has polled until then

    def send_signal(self, sig: int) -> None:
        with suppress(psutil.NoSuchProcess):
            super().send_signal(sig)
