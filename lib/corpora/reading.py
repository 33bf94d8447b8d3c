"""Turning a file into lines, however it was saved."""

import gzip
import re
import zlib
from pathlib import Path

from bs4.dammit import UnicodeDammit

from lib.errors import InputError

# A cell that a spreadsheet has put in quotes. In tokenised text a quote has a space beside it.
WRAPPED = re.compile(r'"(?! )(?:[^"]|"")*"')


def unwrap(cell: str) -> str:
    """For a file in which every cell that holds a quote is `WRAPPED`."""
    return cell[1:-1].replace('""', '"') if '"' in cell else cell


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


def read_lines(path: Path) -> list[str]:
    """Lines without their endings. Only CR and LF end a line."""
    data = read_bytes(path)
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    # Files joined with cat carry byte order marks in the middle.
    return re.split(r"\r*\n|\r", text.replace("\ufeff", ""))
