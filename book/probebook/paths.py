"""Where the book's sources are."""

from pathlib import Path

BOOK_PACKAGE = Path(__file__).resolve().parent
INSTALLED = (BOOK_PACKAGE / "_bundled").is_dir()
# Holds notebooks/, book/ and _config.yml: the checkout, or the copy that a wheel carries.
PROJECT = BOOK_PACKAGE / "_bundled" if INSTALLED else BOOK_PACKAGE.parents[1]
EDITION = PROJECT / "book" / "edition"
EXAMPLE_TABLE = PROJECT / "book" / "examples" / "voice.csv"
