"""A row's text may be a chat, which a table keeps as JSON."""

import json
from contextlib import suppress
from typing import Any


def are_messages(value: Any) -> bool:
    items = value if isinstance(value, list) else []
    return bool(items) and all(isinstance(item, dict) and "role" in item for item in items)


def as_messages(text: str) -> list[dict[str, Any]]:
    """Empty for any other text."""
    if text.startswith("[{"):
        with suppress(ValueError, RecursionError):
            return value if are_messages(value := json.loads(text)) else []
    return []


def as_spoken(text: str) -> str:
    """A chat with a line for each turn. Any other text stays as it is."""
    turns = (f"{turn['role']}: {turn.get('content', '')}" for turn in as_messages(text))
    return "\n".join(turns) or text
