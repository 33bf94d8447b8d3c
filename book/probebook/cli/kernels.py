"""Kernels that are sure to be this installation's, and that start at once.

Importing what a page needs takes longer than running most pages. So one process does that, while
the build checks its input, and each kernel is a fork of it. Only Linux forks safely; elsewhere a
kernel starts afresh.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from jupyter_client import AsyncKernelManager, LocalProvisioner
from jupyter_client.kernelspec import KernelSpec

from lib.errors import BuildError
from lib.support.progress import LOG_VARIABLE
from probebook.settings import CHAPTER_VARIABLE

_FORKS = sys.platform == "linux"
# As a script, it is this installation's whatever the path says.
_START = [sys.executable, "-P", str(Path(__file__).with_name("kernel_process.py"))]
_TEMPLATE_VARIABLES = {
    "MALLOC_ARENA_MAX": "1",  # or a model that loads in threads cannot reuse the last one's memory
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # as a kernel would set it
    "OPENBLAS_NUM_THREADS": "1",  # its threads spin while they wait, and would starve other kernels
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # any other check would spoil CUDA for the forks
}


class Kernels:
    """Leaving this context ends them all. Those of a replay, not being `live`, have no torch.

    Attributes:
        threads: Those that torch gets in each; by default one for every core.
    """

    def __init__(self, *, live: bool) -> None:
        self.threads: int | None = None
        self._started: list[psutil.Process] = []
        self._turn, self._ended = threading.Lock(), False
        role = "nothing" if not _FORKS else "live" if live else "replay"
        self._template = subprocess.Popen(
            [*_START, role],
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
        start, variables = self._start, os.environ | {CHAPTER_VARIABLE: chapter}
        if self.threads:
            variables["OMP_NUM_THREADS"] = str(self.threads)
        if not sys.stderr.isatty():
            variables[LOG_VARIABLE] = "1"

        class Provisioner(LocalProvisioner):
            async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
                self.process = start(cmd, variables)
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
            return psutil.Popen([*_START, "kernel", *options], env=variables)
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
