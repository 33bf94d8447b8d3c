"""Where in a transformer a linguistic property lives.

`Study` is the way in. The manual's page "Every public call" lists what else is public.
"""

import os
from typing import Any

from lib import source  # first, so that it reads each file before that is imported

# A thread that spins while it waits starves any other process that is computing, such as a second
# notebook. torch and NumPy read these when they are first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
os.environ.setdefault("KMP_BLOCKTIME", "0")

__all__ = ["Study", "source"]


def __getattr__(name: str) -> Any:
    # On demand, so that replaying a chapter never imports torch.
    if name == "Study":
        from lib.study import Study

        return Study
    raise AttributeError(f"module 'lib' has no attribute {name!r}")
