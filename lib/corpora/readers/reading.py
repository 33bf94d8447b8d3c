"""Turning a file into lines, however it was saved."""

import gzip
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from lib.errors import InputError

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # its warning names no file

MOST_BYTES = 1_000_000_000  # in a file of a corpus, also once unpacked
_TABLE_SUFFIXES = ".csv .tsv .tab .jsonl .ndjson .json .parquet .xlsx .xlsm .xls .ods".split()
_CURE = "name its encoding, or save the file as UTF-8"


class Text(NamedTuple):
    """`notes` names the encoding, if that was guessed and is not UTF-8."""

    lines: list[str]
    notes: list[str]


def plain_name(path: Path) -> str:
    """The file's name in lower case, without `.gz`."""
    return path.name.lower().removesuffix(".gz")


@contextmanager
def _unpacked(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). Copy or download it again.") from error


def read_bytes(path: Path, most: int) -> bytes:
    """The file's contents, unpacked if it is gzipped. Its size is checked before any is kept."""
    with _unpacked(path) as stream:
        stream.seek(most)
        if stream.read(1):
            raise too_large(path, most)
        stream.seek(0)
        return stream.read()


def too_large(path: Path, most: int) -> InputError:
    return InputError(f"{path} holds more than {most // 10**6:,} MB. Give a sample of it.")


def opening_lines(path: Path, data: bytes | None = None) -> list[str]:
    """Enough lines to tell what kind of file it is; their accents may be wrong."""
    with _unpacked(path) if data is None else BytesIO(data) as stream:
        return _lines(_guess(stream.read(1 << 16))[0])[:100]


def read_text(path: Path, encoding: str | None = None) -> Text:
    return decode(path, read_bytes(path, MOST_BYTES), encoding)


def decode(path: Path, data: bytes, encoding: str | None) -> Text:
    """Lines without their endings. Only CR and LF end a line."""
    text, chosen = (_strictly(path, data, encoding), encoding) if encoding else _guess(data)
    if "\0" in text:
        raise InputError(
            f"{path} does not look like text. If it is, {_CURE}.", arguments=["encoding"]
        )
    lines = _lines(text)
    if encoding or chosen == "utf-8":
        return Text(lines, [])
    affected = ((n, line) for n, line in enumerate(lines, start=1) if not line.isascii())
    number, line = next(affected, (1, lines[0]))
    start = max(0, next((at for at, mark in enumerate(line) if not mark.isascii()), 0) - 20)
    name = chosen.upper() if "utf" in chosen else chosen.title()
    note = (
        f"{path.name} is not UTF-8, so it was read as {name}. That "
        f"first affects line {number}: {line[start : start + 60]!r}. If it is wrong, {_CURE}."
    )
    return Text(lines, [note])


def _strictly(path: Path, data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(_lines(data[: error.start].decode(encoding, "replace")))
        raise InputError(
            f"{path}, line {line}: this is not {encoding}. Correct encoding=, or that line.",
            arguments=["encoding"],
        ) from error
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"Unknown encoding {encoding!r}. Give one such as utf-8, windows-1251 or shift_jis."
        ) from error


def _guess(data: bytes) -> tuple[str, str]:
    """The text and its encoding: that of a byte order mark, or the first that fits."""
    guess = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    return guess.unicode_markup or "", guess.original_encoding or "utf-8"


def _lines(text: str) -> list[str]:
    # Files joined with cat carry byte order marks in the middle.
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text.replace("\r", "\n").split("\n")


def is_table(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in _TABLE_SUFFIXES


def table_name(path: Path) -> str:
    """A table is named by its file's stem, or by its folder."""
    if path.is_dir():
        return path.resolve().name
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
