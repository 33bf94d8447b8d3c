"""Where the library and the store are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parents[1]


def cache_folder() -> Path:
    """The folder that holds the store and downloads."""
    chosen = os.environ.get("PROBEBOOK_CACHE")
    return (
        Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("probebook")
    )


def shared_path(path: str | os.PathLike[str]) -> str:
    """A path for others to see: as typed, or only its name if it may leave the working folder."""
    given = Path(path).expanduser()
    return given.name if given.is_absolute() or ".." in given.parts else os.fspath(path)
