"""What makes the book: chapters, claims, pages and the command."""

from typing import Any

__all__ = ["Chapter"]


def __getattr__(name: str) -> Any:
    # On demand, so that the command answers at once when it is given --help.
    if name == "Chapter":
        from probebook.chapter import Chapter

        return Chapter
    raise AttributeError(f"module 'probebook' has no attribute {name!r}")
