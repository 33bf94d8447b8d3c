"""Lists, counts, excerpts and times in words."""

from collections.abc import Collection, Iterable
from itertools import groupby


def listing(
    items: Iterable[object], empty: str = "none", *, joint: str = "and", most: int | None = None
) -> str:
    """`a`, `a and b`, or `a, b and c`. With more than `most` items, `a, b and more`."""
    names = [str(item) for item in items] or [empty]
    if most and len(names) > most:
        names = [*names[:most], "more"]
    *first, last = names
    return f"{', '.join(first)} {joint} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def row_list(numbers: Collection[object], most: int = 10) -> str:
    """`1 row (7)`, or `3 rows (2, 5 and 9)`."""
    return f"{counted(len(numbers), 'row')} ({listing(numbers, most=most)})"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def excerpt(text: str, size: int) -> str:
    """The beginning of a text, or what surrounds a span in brackets that lies further on."""
    start = text.find("[") - size // 3
    return f"…{text[start : start + size]}" if start > size // 3 else text[:size]


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def layer_list(layers: Iterable[int]) -> str:
    """`layer 3`, or `layers 1, 2 and 5 to 8`."""
    numbers = sorted(set(layers))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    parts = [
        p for run in runs for p in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))
    ]
    return f"{'layers' if len(numbers) > 1 else 'layer'} {listing(parts)}"


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
