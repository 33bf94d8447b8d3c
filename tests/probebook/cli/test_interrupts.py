import signal
import sys
import time
import weakref

import pytest

from probebook.cli import interrupts, main


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # not so in the background
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_inside_a_finalizer_stops_the_command(monkeypatch, capsys):
    def run(_):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr(main, "_run", run)
    assert main.main(["build"]) == 130
    assert capsys.readouterr().err.strip().startswith("probebook: stopped.")


def test_other_errors_of_finalizers_are_still_reported(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", seen.append)
    with interrupts.never_lost():
        weakref.finalize(set(), int, "no number")
    assert [lost.exc_type for lost in seen] == [ValueError]
    assert sys.unraisablehook == seen.append
