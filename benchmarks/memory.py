"""Run a command on Linux, and give its time and its processes' peak anonymous memory, summed.

Mapped files are left out: the system takes those pages back whenever it needs them.
"""

import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil


def watch(command: Sequence[str], **options: Any) -> tuple[int, float, int]:
    """Exit status, seconds and bytes. The options are those of `Popen`."""
    started, peak = time.monotonic(), 0
    with psutil.Popen(command, **options) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(map(_anonymous, [process, *process.children(recursive=True)])))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.1)
        return process.returncode, time.monotonic() - started, peak


def _anonymous(process: psutil.Process) -> int:
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return sum(1024 * int(size) for size in re.findall(r"RssAnon:\s*(\d+)", status))
    return 0


if __name__ == "__main__":
    status, seconds, peak = watch(sys.argv[1:])
    print(f"{seconds:.0f} s, {peak / 1e9:.2f} GB")
    sys.exit(status)
