"""Keeping what is made from a corpus in the store, under the code that made it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lib import source
from lib.support.digests import digest

# Parsing takes minutes, so an edit to a probe or to a task's builder must not discard it.
_MADE_BY = {
    "parses": ["plain_text.py", "tagging.py", "parses.py", "sources.py"],
    "annotations": ["annotation.py", "tagging.py", "parses.py", "inflection.py"],
}


def recall(kind: str, inputs: list[Any], make: Callable[[], Any]) -> Any:
    from lib.store.entries import Store  # which loads torch, and reading a table needs neither

    files = source.RESULT_FILES
    if kind in _MADE_BY:
        here = Path(__file__).resolve().parent
        files = tuple(f for f in files if here in f.parents and f.name in _MADE_BY[kind])
    source.check_unchanged()
    return Store().recall(kind, digest(source.code_digest(files), inputs), make)
