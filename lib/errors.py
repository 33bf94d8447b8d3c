"""The failures that are reported with a message instead of a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the place and the cure, and needs no traceback."""


class Unavailable(Exception):
    """The data or the model cannot support an analysis. The message is the reason to show."""


class BuildError(RuntimeError):
    """A chapter or the compilation failed. The message says which, and where to look."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones."""
    by_folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[close[0]]}?" if close else ""
    return InputError(
        f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(by_folded.values())}."
    )


def check_choice(kind: str, name: Any, known: Iterable[str]) -> str:
    if name not in list(known):
        raise unknown(kind, str(name), known)
    return name


def check_number(name: str, value: Any, kind: type) -> Any:
    """A positive `int` or `float`, which may come as one of NumPy's."""
    valid = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not valid or not 0 < value < float("inf"):
        expected = "a whole number from 1" if kind is int else "a number above 0"
        raise InputError(f"{name} is {value!r}. Give {expected}.")
    return kind(value)


@contextmanager
def as_arguments() -> Iterator[None]:
    """Make the cures that name the command's flags name the arguments of `Study`."""
    try:
        yield
    except InputError as error:
        error.args = (in_arguments(str(error)),)
        raise


def in_arguments(message: str) -> str:
    for flag, argument in [
        ("--(split|span)-column none", r'\1="none"'),
        ("--text2-column", "text="),
        ("--(text|label|split|group|span|word)-column", r"\1="),
        ("--no-regression", "regression=False"),
        ("--regression", "regression=True"),
        ("--(tokenizer|sheet|encoding)( NAME_OR_DIR)?", r"\1="),
    ]:
        message = re.sub(flag, argument, message)
    return message
