"""The failures that are reported with a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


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
