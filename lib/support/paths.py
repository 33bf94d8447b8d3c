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
