"""Ctrl-C stops a command wherever it lands."""

import sys
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer


@contextmanager
def never_lost() -> Iterator[None]:
    """Python drops whatever a finalizer raises, Ctrl-C too, so that one is sent again."""
    usual = sys.unraisablehook

    def hook(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:
            Timer(0.1, interrupt_main).start()  # any sooner, and this hook would drop it too
        else:
            usual(lost)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual
