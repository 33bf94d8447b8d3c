"""Progress bars, on standard error so that they reach the terminal and stay off the page."""

import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

LOG_VARIABLE = "_PROBEBOOK_LOG"  # tells a kernel that what it prints ends up in a log

# Other libraries ask for widget bars, which a kernel without ipywidgets warns about.
warnings.filterwarnings("ignore", message="IProgress not found")


def progress(items: Iterable[Any] | None, doing: str, **options: Any) -> tqdm:
    """A bar with the time left, shown only once the work has taken a while."""
    in_notebook = "ipykernel" in sys.modules and LOG_VARIABLE not in os.environ
    pause = 1 if sys.stderr.isatty() or in_notebook else 60  # a log keeps every bar
    return tqdm(
        items, f"    {doing}", leave=False, delay=pause, mininterval=pause, ncols=80, **options
    )
