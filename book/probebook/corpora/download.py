"""Fetching files from a fixed commit of a public repository, checked by their git blob ids."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from lib.errors import InputError
from lib.support.paths import cache_folder

_RETRIES = 3


def blob_id(data: bytes) -> str:
    """What `git hash-object` prints for these bytes."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


@dataclass(frozen=True)
class Repository:
    """A folder of files on the web. The variable PROBEBOOK_<NAME>_URL may name a mirror."""

    name: str
    url: str

    def fetch(self, file: str, expected: str) -> Path:
        """The local copy of `file`, downloaded unless a sound one is already there."""
        path = cache_folder() / "downloads" / self.name / file
        if path.is_file() and blob_id(path.read_bytes()) == expected:
            return path
        import pooch

        path.unlink(missing_ok=True)
        variable = f"PROBEBOOK_{self.name.upper()}_URL"
        url = f"{os.environ.get(variable, self.url).rstrip('/')}/{file}"
        cure = f"set {variable} to a mirror, or download the files and give their folder to --data"

        def download(url: str, draft: str, _: object) -> None:
            pooch.HTTPDownloader(timeout=60)(url, draft, None)
            if (actual := blob_id(Path(draft).read_bytes())) != expected:
                raise InputError(f"{url} has blob id {actual}, not {expected}. Try again, {cure}.")

        pooch.get_logger().setLevel(logging.WARNING)
        options = {"registry": {path.name: None}, "urls": {path.name: url}}
        try:
            pooch.create(path.parent, "", **options, retry_if_failed=_RETRIES).fetch(
                path.name, downloader=download
            )
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP status {status}" if status else type(error).__name__
            raise InputError(
                f"Cannot download {url} ({cause}). Check the connection, {cure}."
            ) from error
        return path
