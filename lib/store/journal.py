"""Keeping a training run's state in the store, so that a killed run goes on from its last epoch."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

from lib.store.entries import Missing, Store


class StoredJournal:
    """The `training.Journal` of one training run."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._kind = store, f"unfinished/{key}"

    def load(self) -> dict[str, Any] | None:
        for name in reversed(self._epochs()):
            with suppress(Missing):
                # A copy, since Windows will not remove a file that is still mapped.
                return deepcopy(self._store.read(self._kind, name))
        return None

    def save(self, state: dict[str, Any]) -> None:
        name = f"{state['epochs']:06}"
        self._store.write(self._kind, name, state)
        for earlier in set(self._epochs()) - {name}:
            self._store.remove(self._store.root / self._kind / earlier)

    def clear(self) -> None:
        folder = self._store.root / self._kind
        for name in self._epochs():
            self._store.remove(folder / name)
        with suppress(OSError):
            folder.rmdir()

    def _epochs(self) -> list[str]:
        """Those too that a kill left half written or half removed, which have no manifest."""
        return sorted(path.name for path in (self._store.root / self._kind).glob("[0-9]" * 6))
