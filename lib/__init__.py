"""Where in a transformer a linguistic property lives.

Public: `Study`, and the names in `__all__` of `extraction`, `probing`, `attribution`, `gridloc`,
`intervention` and `corpora`. Every other module is internal and may change between releases.
"""

from typing import Any

__all__ = ["Study"]


def __getattr__(name: str) -> Any:
    # On demand, so that replaying a chapter never imports torch.
    if name == "Study":
        from lib.study import Study

        return Study
    raise AttributeError(f"module 'lib' has no attribute {name!r}")
