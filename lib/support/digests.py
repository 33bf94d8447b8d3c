"""Content hashes of values and files."""

import hashlib
import json
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from lib.support.paths import PACKAGE, cache_folder

_WORTH_REMEMBERING = 32 << 20  # bytes
_SETTLED = 2.0  # seconds; a younger file could change again within one tick of its timestamp


def digest(*values: Any) -> str:
    """A 128-bit hash of plain values, and of objects that carry their own `key`."""
    text = json.dumps(values, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _as_json(value: Any) -> Any:
    """A range or a NumPy value has the key of the list or the number that it stands for."""
    match value:
        case pd.DataFrame():
            return value.to_dict("split")
        case pd.Series():
            return [value.index, value.tolist()]
        case range() | set() | frozenset():
            return list(value) if isinstance(value, range) else sorted(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "key"):
        return {"key": value.key}
    raise TypeError(f"A {type(value).__name__} cannot be part of a key. Give numbers or text.")


def checksum(path: Path) -> str:
    """SHA-256 of a file's bytes as they are now."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recent_checksum(path: Path) -> str:
    """`checksum`, which a process computes once for a file that has not changed."""
    status = path.stat()
    if time.time() - status.st_ctime < _SETTLED:
        return checksum(path)
    return _checksum_once(path, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _checksum_once(path: Path, *identity: int) -> str:
    return checksum(path)


def file_digest(path: Path) -> str:
    """`checksum`, remembered for a large file until anything about it changes."""
    status = path.stat()
    if status.st_size < _WORTH_REMEMBERING or time.time() - status.st_ctime < _SETTLED:
        return checksum(path)
    identity = (str(path.resolve()), status.st_ino, status.st_size)
    note = cache_folder() / "digests" / digest(identity, status.st_mtime_ns, status.st_ctime_ns)
    if note.is_file() and len(remembered := note.read_text()) == 64:
        return remembered
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text(result := checksum(path))
    return result


def files_digest(root: Path, paths: Iterable[Path]) -> str:
    """One hash for the names (relative to `root`) and contents of several files."""
    return digest({path.relative_to(root).as_posix(): file_digest(path) for path in paths})


@cache
def source_digest(package: Path = PACKAGE) -> str:
    """A digest of the source that notebooks and workers run, as this process first saw it.

    Neither imports the command, so a change to how the book is compiled outdates no chapter.
    """
    files = (path for path in package.rglob("*") if path.suffix in (".py", ".html", ".json"))
    return files_digest(
        package, (f for f in files if f.relative_to(package).parts[0] not in ("_bundled", "cli"))
    )
