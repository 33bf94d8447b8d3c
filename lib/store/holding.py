"""Telling a living process's files from a dead one's, by a lock that dies with the process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def held(path: Path) -> Iterator[None]:
    """Enter this before making `path`, whose name must never be used again."""
    lock = _lock(path)
    try:
        with lock:
            yield
    finally:
        _forget(lock)


def is_held(path: Path) -> bool:
    lock = _lock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return True
    _forget(lock)  # first, so that a process which is only now locking it makes a new one
    lock.release()
    return False


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f"{path.name}.lock"), thread_local=False)


def _forget(lock: FileLock) -> None:
    with suppress(OSError):
        Path(lock.lock_file).unlink()
