"""Progress bars, on standard error so that they reach the terminal and stay off the page."""

import warnings
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

# Other libraries ask for widget bars, which a kernel without ipywidgets warns about.
warnings.filterwarnings("ignore", message="IProgress not found")


def progress(items: Iterable[Any] | None, doing: str, **options: Any) -> tqdm:
    """A bar with the time left, shown only once the work has taken a second."""
    return tqdm(items, f"    {doing}", leave=False, delay=1, mininterval=1, ncols=80, **options)
