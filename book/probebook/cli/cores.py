"""How many things to do at once."""

import os

_MOST_LANES = 4  # more would wait for Python's lock, and each needs its memory


def lanes() -> int:
    """One for each core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_LANES)
