"""The store's disk budget: what it holds, what is in use, and which vectors go to make room."""

import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from uuid import uuid4

from lib.errors import InputError
from lib.store.entries import FILES, HOUSEKEEPING, KEY, Store
from lib.store.holding import held, is_held
from lib.support.phrases import size_text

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


@contextmanager
def lease(store: Store) -> Iterator[Callable[[Iterable[str]], None]]:
    """Gives a function that takes the names of shards, which need not exist yet.

    No process evicts those until the context is left, or this process dies.
    """
    file, names = store.root / "leases" / f"{uuid4().hex}.json", set[str]()

    def hold(more: Iterable[str]) -> None:
        names.update(more)
        with store.lock("eviction"):
            file.write_text(json.dumps([sorted(names), []]))  # as older releases read it
            for name in names:
                with suppress(OSError):
                    os.utime(store.root / name)

    with held(file):
        try:
            hold([])
            yield hold
        finally:
            file.unlink(missing_ok=True)


def in_use(store: Store) -> bool:
    return any(map(is_held, (store.root / "leases").glob(f"{KEY}.json")))


def leased(store: Store) -> set[str]:
    """The shards that living processes are using. Hold the eviction lock."""
    names: set[str] = set()
    for file in (store.root / "leases").glob(f"{KEY}.json"):
        if is_held(file):
            with suppress(FileNotFoundError, ValueError):
                names.update(json.loads(file.read_text())[0])
        else:
            file.unlink(missing_ok=True)
    return names


class Room(NamedTuple):
    """The bytes of vectors that fit beside the stored results, once all others are evicted."""

    in_budget: int
    on_disk: int

    @classmethod
    def of(cls, store: Store) -> "Room":
        stored = entries(store)
        vectors = sum(entry.size for entry in stored if entry.kind == "vectors")
        results = sum(entry.size for entry in stored) - vectors
        return cls(budget() - results, vectors + shutil.disk_usage(store.root).free - SPARE)

    def fits(self, size: float) -> bool:
        return size <= min(self)

    def check(self, size: float) -> None:
        """Refuse vectors that must be stored together, and cannot be."""
        need = f"This run needs {size_text(size)} for its vectors"
        cure = "use fewer sentences or a smaller model"
        if stated_budget() and size > self.in_budget:
            raise InputError(
                f"{need}, and {VARIABLE} leaves room for {size_text(max(self.in_budget, 0))}. "
                f"Raise that, or {cure}."
            )
        if size > self.on_disk:
            raise InputError(
                f"{need}, and the store's disk has room for {size_text(max(self.on_disk, 0))}. "
                f"Free some, set PROBEBOOK_CACHE to a larger disk, or {cure}."
            )


def make_room(store: Store, size: int) -> None:
    """Evict vectors, the longest unused first, until `size` more bytes fit the budget and the disk.

    Results and vectors in use always stay, even if that leaves the store over its budget.
    """
    with store.lock("eviction"):
        stored = entries(store)
        over = sum(entry.size for entry in stored) + size - budget()
        excess = max(over, size + SPARE - shutil.disk_usage(store.root).free)
        if excess <= 0:
            return
        busy = leased(store)
        idle = [entry for entry in stored if entry.kind == "vectors" and entry.name not in busy]
        for entry in sorted(idle, key=lambda entry: entry.used):
            if excess > 0:
                store.remove(store.root / entry.name)
                excess -= entry.size


@contextmanager
def within_budget(store: Store) -> Iterator[None]:
    """Afterwards a stated budget holds. Vectors make way for new results, or else those go too."""
    earlier = len(store.computed)
    try:
        yield
    finally:
        new = store.computed[earlier:]
        if new and stated_budget():
            if Room.of(store).in_budget < 0:
                for entry in new:
                    store.remove(entry)
            make_room(store, 0)
