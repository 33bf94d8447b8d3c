"""The source files that results come from, and whether they have been edited.

`stamp.json` holds the digests of two lists of files: those that make vectors, and those that
compute from them. While a list matches the stamp, keys rest on the kinds' versions alone, and so
survive a release. Once it does not, its digest joins the keys.
"""

import hashlib
import io
import json
import tokenize
from functools import cache
from pathlib import Path

from lib.errors import InputError

LIB = Path(__file__).resolve().parent
STAMP = LIB / "stamp.json"
_CHECKOUT = LIB.parent / "book" / "probebook"
_BOOK = _CHECKOUT if _CHECKOUT.is_dir() else LIB.parent / "probebook"

_MAKE_VECTORS = """
    lib/extraction.py lib/models/checkpoints.py lib/models/checks.py lib/models/families.py
    lib/models/lanes.py lib/models/loaded.py lib/models/running.py
    lib/models/tokens.py lib/support/products.py lib/store/vectors.py
    lib/support/devices.py lib/support/scripts.py
"""
# These only draw or make pages. Every other file, even a new one, is taken to compute results.
_MAKE_PAGES = """
    lib/plots.py lib/support/explorer.py probebook/_bundled/ probebook/claims/ probebook/cli/
    probebook/comparison.py probebook/diagrams.py probebook/figures.py probebook/findings.py
    probebook/levels.py probebook/markup.py probebook/notices.py probebook/page.py
    probebook/written.py
"""

_FILES = {
    file: file.relative_to(package.parent).as_posix()
    for package in (LIB, _BOOK)
    for file in sorted(package.rglob("*.py"))
    if "." not in file.relative_to(package).with_suffix("").as_posix()  # an editor's own copy
}
VECTOR_FILES = tuple(file for file, name in _FILES.items() if name in _MAKE_VECTORS.split())
RESULT_FILES = tuple(
    file
    for file, name in _FILES.items()
    if file not in VECTOR_FILES and not name.startswith(tuple(_MAKE_PAGES.split()))
)
_AT_START = {file: file.read_bytes() for file in VECTOR_FILES + RESULT_FILES}
_changed: set[str] = set()


def code_lines(text: str) -> list[str]:
    """The lines of some source, without blank lines, comments and docstrings."""
    lines = text.split("\n")
    statement: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        row, column = token.start
        if token.type == tokenize.COMMENT:
            lines[row - 1] = lines[row - 1][:column]
        elif token.type == tokenize.NEWLINE:
            if len(statement) == 1 and statement[0].type == tokenize.STRING:
                first = statement[0].start[0]
                lines[first - 1 : row] = [""] * (row - first + 1)
            statement = []
        elif token.type not in (tokenize.NL, tokenize.INDENT, tokenize.DEDENT):
            statement.append(token)
    return [line.rstrip() for line in lines if line.strip()]


@cache
def _code(content: bytes) -> list[str]:
    try:
        return code_lines(content.decode("utf-8-sig"))
    except (SyntaxError, ValueError, tokenize.TokenError):  # an edit that is under way
        return [repr(content)]


@cache
def code_digest(files: tuple[Path, ...]) -> str:
    """A digest of the files' code, as it was when this process started."""
    code = {_FILES[file]: _code(_AT_START[file]) for file in files}
    return hashlib.sha256(json.dumps(code, sort_keys=True).encode()).hexdigest()[:32]


def digests() -> dict[str, str]:
    """What `make stamp` writes."""
    return {"vectors": code_digest(VECTOR_FILES), "results": code_digest(RESULT_FILES)}


@cache
def edits() -> dict[str, str]:
    """The digests that differ from the stamp's."""
    stamped = json.loads(STAMP.read_bytes())
    return {name: digest for name, digest in digests().items() if digest != stamped[name]}


def check_unchanged() -> None:
    """Refuse to go on once the code on disk is no longer the code that this process runs."""
    for file, content in _AT_START.items():
        now = file.read_bytes() if file.exists() else b""
        if now != content and _code(now) != _code(content):
            _changed.add(_FILES[file])  # for good, since it may have been imported meanwhile
    if _changed:
        raise InputError(
            f"{min(_changed)} has changed since Python started, so the old code is still running. "
            "Restart the kernel, or run the command again."
        )
