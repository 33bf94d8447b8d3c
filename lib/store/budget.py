"""The store's disk budget: what it holds, what is in use, and which vectors go to make room."""

import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from lib.errors import InputError
from lib.store.entries import FILES, HOUSEKEEPING, KEY, Store
from lib.store.holding import held, is_held

GB = 10**9
VARIABLE = "PROBEBOOK_BUDGET_GB"
_USUAL = 60 * GB
SPARE = GB // 5  # of the disk, left for the pages and for everyone else


class Entry(NamedTuple):
    name: str  # its path within the store
    size: int
    used: float

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]


def stated_budget() -> int | None:
    """In bytes. Only a stated budget may refuse a run; the usual one stretches to fit a task."""
    text = os.environ.get(VARIABLE, "").strip()
    if not text:
        return None
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return round(float(text) * GB)
    raise InputError(f"{VARIABLE} is {text!r}. Give a number of gigabytes, such as 60.")


def budget() -> int:
    return stated_budget() or _USUAL


def size_text(size: float) -> str:
    if size >= GB:
        return f"{size / GB:,.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def entries(store: Store) -> list[Entry]:
    """Probebook's own entries, which it knows by their names. A user's folders are left out."""
    patterns = [f"*/{KEY}", f"vectors/{KEY}/{KEY}", f"unfinished/{KEY}/{'[0-9]' * 6}"]
    stored = []
    for folder in (folder for pattern in patterns for folder in store.root.glob(pattern)):
        name = folder.relative_to(store.root).as_posix()
        files = [folder / file for file in FILES if (folder / file).is_file()]
        if files and name.partition("/")[0] not in HOUSEKEEPING:
            with suppress(FileNotFoundError):
                size = sum(file.stat().st_size for file in files)
                stored.append(Entry(name, size, folder.stat().st_mtime))
    return stored


class Lease:
    """The shards that one process is using, which no process will evict while it lives."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._holding = ExitStack()
        self._file: Path | None = None
        self._now: set[str] = set()
        self._later: set[str] = set()

    def hold(self, now: Iterable[str], later: Iterable[str] = ()) -> None:
        """Add shards, which need not exist yet. Those wanted `later` are evicted last."""
        added = set(now) - self._now
        self._now |= added
        self._later |= set(later)
        with self._store.lock("eviction"):
            if self._file is None:
                self._file = self._store.root / "leases" / f"{uuid4().hex}.json"
                self._holding.enter_context(held(self._file))
            self._file.write_text(json.dumps([sorted(self._now), sorted(self._later)]))
            for name in added:
                with suppress(OSError):
                    os.utime(self._store.root / name)

    def release(self) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)
        self._holding.close()
        self._file, self._now, self._later = None, set(), set()


@contextmanager
def running(store: Store) -> Iterator[None]:
    """Mark the store as in use, even while no shard is."""
    lease = Lease(store)
    lease.hold([])
    try:
        yield
    finally:
        lease.release()


def in_use(store: Store) -> bool:
    return any(map(is_held, (store.root / "leases").glob(f"{KEY}.json")))


def leased(store: Store) -> tuple[set[str], set[str]]:
    """The shards that living processes use now, and will want later. Hold the eviction lock."""
    now: set[str] = set()
    later: set[str] = set()
    for file in (store.root / "leases").glob(f"{KEY}.json"):
        if not is_held(file):
            file.unlink(missing_ok=True)
            continue
        with suppress(FileNotFoundError, ValueError):
            using, wanting = json.loads(file.read_text())
            now.update(using)
            later.update(wanting)
    return now, later


def make_room(store: Store, size: int, limit: int) -> None:
    """Evict vectors, the longest unused first, until `size` more bytes fit the budget and the disk.

    Results and vectors in use always stay, even if that leaves the store over its budget.
    """
    with store.lock("eviction"):
        stored = entries(store)
        over = sum(entry.size for entry in stored) + size - limit
        excess = max(over, size + SPARE - shutil.disk_usage(store.root).free)
        if excess <= 0:
            return
        now, later = leased(store)
        idle = [entry for entry in stored if entry.kind == "vectors" and entry.name not in now]
        for entry in sorted(idle, key=lambda entry: (entry.name in later, entry.used)):
            if excess > 0:
                store.remove(store.root / entry.name)
                excess -= entry.size
