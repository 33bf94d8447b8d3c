"""Lists, counts and times in words."""

from collections.abc import Iterable


def listing(items: Iterable[object], empty: str = "none", *, joint: str = "and") -> str:
    """`a`, `a and b`, or `a, b and c`."""
    *most, last = [str(item) for item in items] or [empty]
    return f"{', '.join(most)} {joint} {last}" if most else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
