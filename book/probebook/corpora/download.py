"""Fetching files from a fixed commit of a public repository, checked by their git blob ids."""

import hashlib
import os
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from urllib3.exceptions import HTTPError

from lib.errors import InputError
from lib.support.paths import cache_folder
from probebook.written import write_whole

_RETRIES = 3
_BUSY = (429, 500, 502, 503, 504)
_WORTH_AN_ARCHIVE = 50  # files


def blob_id(data: bytes) -> str:
    """What `git hash-object` prints for these bytes."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


@cache
def _session() -> Any:
    """It keeps its connections open, and waits for as long as a server's Retry-After says."""
    from requests import Session
    from requests.adapters import HTTPAdapter, Retry

    session = Session()
    retry = Retry(_RETRIES, backoff_factor=1, status_forcelist=_BUSY, raise_on_status=False)
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


@dataclass(frozen=True)
class Repository:
    """A folder of files on the web. The variable PROBEBOOK_<NAME>_URL may name a mirror.

    Attributes:
        archive: The address of all of it as one .tar.gz. A mirror may offer it as all.tar.gz.
    """

    name: str
    url: str
    archive: str = ""

    @property
    def _variable(self) -> str:
        return f"PROBEBOOK_{self.name.upper()}_URL"

    def _path(self, file: str) -> Path:
        return cache_folder() / "downloads" / self.name / file

    def _has(self, file: str, expected: str) -> bool:
        return self._path(file).is_file() and blob_id(self._path(file).read_bytes()) == expected

    def fetch(self, file: str, expected: str) -> Path:
        """The local copy of `file`, downloaded unless a sound one is already there."""
        if self._has(file, expected):
            return self._path(file)
        url = f"{os.environ.get(self._variable, self.url).rstrip('/')}/{file}"
        cure = f"set {self._variable} to a mirror, or give a folder of the files to --data"
        try:
            reply = _session().get(url, timeout=60)
        except OSError as error:
            cause = type(error).__name__
            raise InputError(
                f"Cannot download {url} ({cause}). Check the connection, {cure}."
            ) from error
        if reply.status_code == 429:
            raise InputError(
                f"Cannot download {url}: its server limits the rate of requests (HTTP status 429). "
                f"Run the command again later to go on from here, {cure}."
            )
        if not reply.ok:
            raise InputError(
                f"Cannot download {url} (HTTP status {reply.status_code}). Try again, {cure}."
            )
        if (actual := blob_id(reply.content)) != expected:
            raise InputError(f"{url} has blob id {actual}, not {expected}. Try again, {cure}.")
        write_whole(self._path(file), reply.content)
        return self._path(file)

    def unpack(self, files: Mapping[str, str]) -> None:
        """If many files are missing, get them with one request. `fetch` gets any that remain."""
        missing = {file for file, expected in files.items() if not self._has(file, expected)}
        if len(missing) < _WORTH_AN_ARCHIVE:
            return
        mirror = os.environ.get(self._variable, "").rstrip("/")
        with (
            suppress(OSError, HTTPError, tarfile.TarError, EOFError),
            _session().get(
                f"{mirror}/all.tar.gz" if mirror else self.archive, timeout=60, stream=True
            ) as reply,
            tarfile.open(fileobj=reply.raw, mode="r|*") as archive,
        ):
            for member in archive:
                file = member.name.partition("/")[2]  # below the archive's one folder
                if file in missing and (content := archive.extractfile(member)):
                    write_whole(self._path(file), content.read())
                    missing.remove(file)
                if not missing:
                    break
