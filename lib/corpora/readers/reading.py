"""Turning a file into lines, however it was saved."""

import gzip
import logging
import re
import zlib
from pathlib import Path

from bs4.dammit import UnicodeDammit

from lib.errors import InputError

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # its warning names no file

# A cell that a spreadsheet has put in quotes. In tokenised text a quote has a space beside it.
WRAPPED = re.compile(r'"(?! )(?:[^"]|""|(?<=\\)")*"')


def unwrap(cell: str) -> str:
    """For a file in which every cell that holds a quote is `WRAPPED`."""
    escape = '\\"' if '"' in cell[1:-1].replace('""', "") else '""'  # the first is R's
    return cell[1:-1].replace(escape, '"') if '"' in cell else cell


def plain_name(path: Path) -> str:
    """The file's name in lower case, without `.gz`."""
    return path.name.lower().removesuffix(".gz")


def read_bytes(path: Path, *, most: int | None = None) -> bytes:
    """The file's contents, unpacked if it is gzipped; refused if they exceed `most` bytes."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            data = stream.read(-1 if most is None else most + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). Copy or download it again.") from error
    if most is not None and len(data) > most:
        raise InputError(f"{path} holds more than {most // 10**6} MB. Give a sample of its rows.")
    return data


def _decode(path: Path) -> tuple[str, bool]:
    """The text, and whether it had to be read as Windows-1252."""
    found = UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "windows-1252"])
    text, encoding = found.unicode_markup, found.original_encoding or "utf-8"
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    legacy = not encoding.startswith("utf")
    # No Western language has so many accents; Russian or Chinese, misread, would.
    strange = len(re.findall("[^\x00-\x7f]", text[:100_000])) > 0.25 * len(text[:100_000])
    foreign = legacy and (encoding != "windows-1252" or strange)
    if text and (foreign or found.contains_replacement_characters):
        raise InputError(f"{path} is in neither UTF-8 nor a Western encoding. Save it as UTF-8.")
    return text, legacy


def is_legacy(path: Path) -> bool:
    return _decode(path)[1]


def read_lines(path: Path) -> list[str]:
    """Lines without their endings. Only CR and LF end a line."""
    text, _ = _decode(path)
    # Files joined with cat carry byte order marks in the middle.
    return re.split(r"\r*\n|\r", text.replace("\ufeff", ""))
