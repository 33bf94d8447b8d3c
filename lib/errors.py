"""The failures that are reported with a message instead of a traceback."""

import errno
import sys
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
SAVE_MEMORY = "Use the precision bfloat16, the device cpu or a smaller model."


class InputError(ValueError):
    """Bad input. The message names the place and the cure, and needs no traceback.

    Attributes:
        arguments: The names of the arguments that the message asks for.
    """

    def __init__(self, message: str, *, arguments: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.arguments = arguments


class Unavailable(Exception):
    """The data or the model cannot support an analysis. The message is the reason to show."""


class Doubt(UserWarning):
    """Something about the input or a score that the user should know. A chapter shows it."""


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


def warn(doubt: str) -> None:
    """Warn at the user's own line, however deep in the library the doubt arose."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in (
        "lib",
        "contextlib",
        "torch",
    ):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(doubt, Doubt, stacklevel=depth)


def check_layer(layer: Any, depth: int, model: str) -> int:
    """A layer's number from 0. As in a list, -1 is the last."""
    if not isinstance(layer, Integral) or not -depth - 1 <= int(layer) <= depth:
        raise InputError(f"{model} has no layer {layer!r}. Give one from 0 to {depth}.")
    return int(layer) % (depth + 1)
