"""Entries on disk, keyed by content and checked when read.

An entry is a folder of `values.json`, `tensors.safetensors` and a `manifest.json` with their
checksums. It holds JSON values, tensors and data frames, nested in dicts and lists; no pickle.
The manifest comes last and goes first, so an entry exists exactly while its manifest does. Any
other file in the store may be a user's, and is never touched.
"""

import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from lib.errors import InputError
from lib.store.holding import held, is_held
from lib.support.digests import checksum, digest, recent_checksum
from lib.support.paths import cache_folder

FORMAT = 2  # in format 1, a shard with token vectors also repeated its first and last ones
HOUSEKEEPING = ("locks", "incoming", "leases")
_QUIET_WAIT = 20  # seconds
_MANIFEST, _VALUES, _TENSORS = "manifest.json", "values.json", "tensors.safetensors"
FILES = (_MANIFEST, _VALUES, _TENSORS)
KEY = "[0-9a-f]" * 32  # as a pattern for `glob`, every name that Probebook makes up

logger = logging.getLogger(__name__)


class Missing(KeyError):
    """The entry is absent, or was damaged and has been removed."""


class Store:
    """Entries grouped by kind. Several processes may share one store."""

    def __init__(self, folder: Path | None = None) -> None:
        self.root = (folder or cache_folder()) / "store"
        self.computed: list[Path] = []  # the entries that `recall` has written
        try:
            for part in HOUSEKEEPING:
                (self.root / part).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root / "locks").close()
        except OSError as error:
            raise InputError(
                f"Cannot keep the store in {self.root} ({error.strerror}). "
                "Set PROBEBOOK_CACHE to a folder that you can write to."
            ) from error

    def has(self, kind: str, key: str) -> bool:
        return (self.root / kind / key / _MANIFEST).is_file()

    def keys(self, kind: str) -> list[str]:
        manifests = (self.root / kind).glob(f"{KEY}/{_MANIFEST}")
        return sorted(manifest.parent.name for manifest in manifests)

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        """Hold this while computing an entry, so that no other process repeats the work."""
        lock = FileLock(self.root / "locks" / key)
        try:
            holding = lock.acquire(timeout=_QUIET_WAIT)
        except Timeout:
            logger.warning("Waiting for another process, which is working in the same store.")
            holding = lock.acquire()
        with holding:
            yield

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the store's disk. If its process is killed, `sweep` removes it."""
        folder = self.root / "incoming" / uuid4().hex
        with held(folder):
            try:
                folder.mkdir()
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def sweep(self) -> None:
        """Remove what killed processes left half written."""
        # A process may have died with only its lock made, which `is_held` then removes.
        incoming = self.root / "incoming"
        paths = [*incoming.glob(KEY), *incoming.glob(f"{KEY}.lock")]
        for folder in {path.with_suffix("") for path in paths}:
            if not is_held(folder):
                shutil.rmtree(folder, ignore_errors=True)

    def remove(self, entry: Path) -> None:
        """Remove the entry's own files, and its folder if nothing else is in it."""
        for name in FILES:
            (entry / name).unlink(missing_ok=True)
        with suppress(OSError):
            entry.rmdir()

    def write(self, kind: str, key: str, value: Any, *, contents: Any = None) -> None:
        """Publish `value`. `contents` is a small JSON summary that can be read without it."""
        tensors: dict[str, Tensor] = {}
        values = _flatten(value, tensors)
        target = self.root / kind / key
        with self.scratch() as draft:
            (draft / _VALUES).write_text(json.dumps(values))
            _save_tensors(tensors, draft / _TENSORS)
            files = {name: checksum(draft / name) for name in (_VALUES, _TENSORS)}
            body = {"format": FORMAT, "key": key, "files": files, "contents": contents}
            (draft / _MANIFEST).write_text(json.dumps(body | {"checksum": digest(body)}))
            if self.has(kind, key):  # another process has published the same entry
                return
            target.mkdir(parents=True, exist_ok=True)
            for name in reversed(FILES):
                (draft / name).replace(target / name)

    def contents(self, kind: str, key: str) -> Any:
        """The summary given to `write`."""
        return self._manifest(self.root / kind / key)["contents"]

    def read(self, kind: str, key: str) -> Any:
        """The stored value, its tensors memory-mapped. Tuples come back as lists."""
        entry = self.root / kind / key
        files = self._manifest(entry)["files"]
        with suppress(FileNotFoundError):
            if all(recent_checksum(entry / name) == expected for name, expected in files.items()):
                values = json.loads((entry / _VALUES).read_text())
                return _rebuild(values, load_file(entry / _TENSORS))
        raise self._discard(entry)

    def recall(self, kind: str, key: str, compute: Callable[[], Any]) -> Any:
        """The entry, computed first if need be, by one process at a time."""
        with suppress(Missing):
            return self.read(kind, key)
        with self.lock(key):
            with suppress(Missing):
                return self.read(kind, key)
            self.write(kind, key, compute())
            self.computed.append(self.root / kind / key)
            # Reading back makes a first run and a repeat see exactly the same values.
            return self.read(kind, key)

    def _manifest(self, entry: Path) -> dict[str, Any]:
        if not (entry / _MANIFEST).is_file():
            raise Missing(entry.name)
        try:
            body = json.loads((entry / _MANIFEST).read_bytes())
            sound = body.pop("checksum") == digest(body) and body["key"] == entry.name
        except (FileNotFoundError, ValueError, KeyError, AttributeError, TypeError):
            sound = False
        if not sound:
            raise self._discard(entry)
        if body["format"] > FORMAT:
            raise InputError(
                f"{entry} was written by a newer Probebook. "
                "Upgrade, or set PROBEBOOK_CACHE to another folder."
            )
        return body

    def _discard(self, entry: Path) -> Missing:
        if (entry / _MANIFEST).is_file():  # otherwise it has just been evicted
            logger.warning("The saved result %s is damaged and will be computed again.", entry)
            self.remove(entry)
        return Missing(entry.name)


def _save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    try:
        save_file(tensors, path)
    except SafetensorError as error:  # it hides a full disk in its text
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
        raise
    # It also writes for its owner alone, which would shut out others who share the store.
    shutil.copymode(path.with_name(_VALUES), path)


def _flatten(value: Any, tensors: dict[str, Tensor]) -> Any:
    """JSON for `value`, with its tensors moved into `tensors`. Every dict is a tagged value."""
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensor = value.detach().cpu().contiguous()
        # safetensors refuses tensors that share memory, but a shard's are too large to copy idly.
        large = tensor.nbytes == tensor.untyped_storage().nbytes() > 1 << 20
        alone = large and all(tensor.data_ptr() != other.data_ptr() for other in tensors.values())
        tensors[name] = tensor if alone else tensor.clone()
        return {"tensor": name}
    if isinstance(value, pd.DataFrame):
        return {
            "frame": [[name, _flatten(_column(column), tensors)] for name, column in value.items()]
        }
    if isinstance(value, dict):
        return {"dict": {name: _flatten(item, tensors) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [item if type(item) in (int, str) else _flatten(item, tensors) for item in value]
    return value


def _column(column: pd.Series) -> Tensor | list[Any]:
    numeric = pd.api.types.is_numeric_dtype(column)
    return torch.from_numpy(column.to_numpy(copy=True)) if numeric else column.tolist()


def _rebuild(value: Any, tensors: dict[str, Tensor]) -> Any:
    match value:
        case {"tensor": name}:
            return tensors[name]
        case {"frame": columns}:
            rebuilt = {name: _rebuild(column, tensors) for name, column in columns}
            return pd.DataFrame(
                {name: c.numpy() if isinstance(c, Tensor) else c for name, c in rebuilt.items()}
            )
        case {"dict": items}:
            return {name: _rebuild(item, tensors) for name, item in items.items()}
        case list():
            return [
                _rebuild(item, tensors) if type(item) in (dict, list) else item for item in value
            ]
    return value
