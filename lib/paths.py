"""Where the book's sources and the store are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
INSTALLED = (PACKAGE / "_bundled").is_dir()
# Holds notebooks/, book/ and _config.yml: the checkout, or the copy that a wheel carries.
PROJECT = PACKAGE / "_bundled" if INSTALLED else PACKAGE.parent
EDITION = PROJECT / "book" / "edition"
EXAMPLE_TABLE = PROJECT / "book" / "examples" / "voice.csv"


def cache_folder() -> Path:
    """The folder that holds the store and downloads."""
    chosen = os.environ.get("PROBEBOOK_CACHE")
    return (
        Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("probebook")
    )
