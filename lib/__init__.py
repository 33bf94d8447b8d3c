"""Where in a transformer a linguistic property lives.

`Study` is the way in. The manual's page "Every public call" lists what else is public.
"""

from typing import Any

from lib import source  # first, so that it reads each file before that is imported

__all__ = ["Study", "source"]


def __getattr__(name: str) -> Any:
    # On demand, so that replaying a chapter never imports torch.
    if name == "Study":
        from lib.study import Study

        return Study
    raise AttributeError(f"module 'lib' has no attribute {name!r}")
