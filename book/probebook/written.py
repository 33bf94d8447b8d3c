"""The files that Probebook has written in a folder. It removes and replaces no others."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from uuid import uuid4

from lib.errors import InputError
from lib.support.digests import checksum

LIST = ".probebook-files"
_HEADER = json.dumps({"format": 1})
# In place of a checksum, for a file that may be an earlier release's. It is never removed.
REPLACE, SET_ASIDE = "replace", "set aside"
_REMOVED = "removed"  # so whatever has that name later is someone else's


class Written:
    """Paths are relative to `root`. A file counts as ours while it has a checksum that we listed.

    The list has a line for each version of a file, added before that is written. So it holds
    after a kill, and several kernels can share it.
    """

    def __init__(self, root: Path) -> None:
        self.root, self._list = root, root / LIST

    @property
    def has_list(self) -> bool:
        return self._list.exists()

    def files(self, folder: str = "") -> list[Path]:
        """Those that we wrote there and that still exist, edited or not."""
        listed = self._read(folder).items()
        paths = (self.root / name for name, sums in listed if sums - {REPLACE, SET_ASIDE})
        return sorted(path for path in paths if path.is_file())

    def adopt(self, sums: Mapping[Path, str]) -> None:
        self._add(
            (path.relative_to(self.root).as_posix(), version) for path, version in sums.items()
        )

    def write(self, files: Mapping[str, bytes | Path]) -> None:
        """Write all or, if someone else's file is in the way, none. An edited one is set aside."""
        listed = self._read("")
        sums = {name: _checksum(content) for name, content in files.items()}
        present = {name: self._present(name) for name in files}
        for name, on_disk in present.items():
            if on_disk not in (None, sums[name]) and not (on_disk and name in listed):
                raise InputError(
                    f"{self.root / name} is in the way, and Probebook did not write it. Move it, "
                    "or choose another --out."
                )
        # A file of the user's that happens to be identical stays theirs.
        self._add((name, sums[name]) for name in files if name in listed or not present[name])
        for name, content in files.items():
            target, on_disk = self.root / name, present[name]
            if on_disk == sums[name]:
                continue
            if on_disk and not listed[name] & {on_disk, REPLACE}:
                aside = target.rename(target.with_stem(f"{target.stem}.kept-{on_disk[:8]}"))
                print(f"{target} was edited, so that is kept as {aside.name}.", file=sys.stderr)
            write_whole(target, content if isinstance(content, bytes) else content.read_bytes())

    def replace(self, folder: str, files: Mapping[str, bytes | Path]) -> None:
        """Make `files`, named from `folder`, all that we have in it."""
        named = {f"{folder}/{name}": content for name, content in files.items()}
        self.write(named)
        self.remove(folder, keep=named)

    def remove(self, folder: str, *, keep: Iterable[str] = ()) -> None:
        """Our unedited files in a folder, or one file; and the folders that this empties."""
        spared = set(keep)
        for name, sums in self._read(folder).items():
            parents = PurePosixPath(name).parents
            if spared.isdisjoint([name, *map(str, parents)]) and self._present(name) in sums:
                (self.root / name).unlink()
                self._add([(name, _REMOVED)])
                with suppress(OSError):
                    for parent in parents[:-1]:
                        (self.root / parent).rmdir()

    def tidy(self) -> None:
        """Forget what is gone. Nothing else may be writing meanwhile."""
        lines = [_HEADER]
        for name, sums in self._read("").items():
            if on_disk := self._present(name):
                lines += (
                    json.dumps([name, version]) for version in sorted(sums & {on_disk} or sums)
                )
        write_whole(self._list, "".join(f"{line}\n" for line in lines).encode())

    def _present(self, name: str) -> str | None:
        """The file's checksum; empty for a link or a folder, or a file where a folder must be."""
        path = self.root / name
        if path.is_file() and not path.is_symlink():
            return checksum(path)
        above = (self.root / parent for parent in PurePosixPath(name).parents)
        return "" if path.is_symlink() or path.exists() or any(map(Path.is_file, above)) else None

    def _read(self, folder: str) -> dict[str, set[str]]:
        header, *lines = (self._list.read_bytes() if self.has_list else b"").split(b"\n")
        if header not in (b"", _HEADER.encode()):
            raise InputError(
                f"{self._list} is not this release's. Upgrade, or choose another --out."
            )
        listed: dict[str, set[str]] = {}
        for line in lines:
            with suppress(ValueError, TypeError):  # a line that a full disk cut short
                name, version = json.loads(line)
                inside = ".." not in name.split("/") and not Path(name).anchor
                if inside and f"{name}/".startswith(f"{folder}/" if folder else ""):
                    listed[name] = (
                        set() if version == _REMOVED else listed.get(name, set()) | {version}
                    )
        return {name: sums for name, sums in listed.items() if sums}

    def _add(self, versions: Iterable[tuple[str, str]]) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        with self._list.open("ab") as file:
            lines = "".join(f"\n{json.dumps(version)}" for version in versions)
            file.write((lines if file.tell() else _HEADER + lines).encode())


def tree(folder: Path) -> dict[str, Path]:
    """All the files below it, by relative name."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file for file in files}


def write_whole(target: Path, content: bytes) -> None:
    """So that no reader meets half a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(content: bytes | Path) -> str:
    return checksum(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
