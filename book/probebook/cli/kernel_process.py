"""The script that `Kernels` starts: a kernel, or the process from which kernels are forked."""

import gc
import importlib
import json
import os
import signal
import sys
from pathlib import Path

_FOR_EVERY_PAGE = [
    *("probebook.chapter", "probebook.reduce", "fontTools.subset", "pyarrow.parquet"),
    *(f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")),
]


def _import_own_packages() -> None:
    """Before a kernel starts, so that no other `lib` can take their place."""
    beside_book_package = Path(__file__).resolve().parents[2]
    sys.path[:0] = [str(beside_book_package), str(beside_book_package.parent)]
    importlib.import_module("probebook.cli")  # which makes the imports after it quicker
    importlib.import_module("lib")
    del sys.path[:2]


def _fork_kernels(*, live: bool) -> None:
    """For each line of the input, start a kernel and reply with its process number."""
    from ipykernel.kernelapp import launch_new_instance

    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for module in [*_FOR_EVERY_PAGE, "probebook.live"] if live else _FOR_EVERY_PAGE:
        importlib.import_module(module)
    sys.modules["lib.source"].edits()  # once for all the kernels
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
        if live and "OMP_NUM_THREADS" in variables:  # torch was imported before that was set
            sys.modules["torch"].set_num_threads(int(variables["OMP_NUM_THREADS"]))
        launch_new_instance(options, parent_handle=os.getppid())
    os._exit(0)


def main(role: str, *options: str) -> None:
    _import_own_packages()
    if role == "kernel":
        from ipykernel.kernelapp import launch_new_instance

        launch_new_instance(list(options))
    elif role in ("live", "replay"):
        _fork_kernels(live=role == "live")


if __name__ == "__main__":
    main(*sys.argv[1:])
