"""One model's stored vectors. A shard's manifest lists the fingerprints of its sentences."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lib.extraction import Encoder, Encoding, gather, pack, unpack
from lib.models.checkpoints import Checkpoint
from lib.store.budget import make_room
from lib.store.entries import Missing, Store
from lib.support.digests import digest
from lib.support.versions import VERSIONS

VERSION = VERSIONS["vectors"]


def shelf_name(checkpoint: Checkpoint) -> str:
    return f"vectors/{digest(VERSION, checkpoint)}"


@dataclass(frozen=True, eq=False)
class Shard:
    """Sentences to encode and store together, here or on a worker."""

    checkpoint: Checkpoint
    sentences: dict[str, str]  # by fingerprint
    with_tokens: bool

    @property
    def words(self) -> int:
        return sum(map(word_count, self.sentences.values()))

    @cached_property
    def key(self) -> str:
        return digest({"sentences": list(self.sentences), "tokens": self.with_tokens})

    @property
    def name(self) -> str:
        return f"{shelf_name(self.checkpoint)}/{self.key}"

    def write(self, store: Store, encoder: Encoder, budget: int) -> None:
        kind = shelf_name(self.checkpoint)
        if store.has(kind, self.key):
            return
        value = pack(encoder.encode(list(self.sentences.values()), keep_tokens=self.with_tokens))
        tensors = (value[name] for name in ("summaries", "states"))
        make_room(store, sum(tensor.nbytes for tensor in tensors if tensor is not None), budget)
        contents = {
            "sentences": list(self.sentences),
            "tokens": self.with_tokens,
            "model": self.checkpoint.title,
        }
        store.write(kind, self.key, value, contents=contents)


def word_count(sentence: str) -> int:
    """A rough measure of work, which also suits scripts without spaces."""
    return max(len(sentence.split()), len(sentence) // 8)


class Shelf:
    """Finds sentences in a model's shards."""

    def __init__(self, store: Store, checkpoint: Checkpoint) -> None:
        self._store, self._kind = store, shelf_name(checkpoint)
        self._contents: dict[str, Any] = {}
        self._open: dict[str, Encoding] = {}
        # fingerprint: (has token vectors, shard, row); the greatest is the most useful copy
        self._places: dict[str, tuple[bool, str, int]] = {}
        self.scan()

    def scan(self) -> None:
        present = self._store.keys(self._kind)
        if self._contents.keys() - set(present):
            self._places.clear()
            self._contents.clear()
        for shard in present:
            if shard not in self._contents:
                with suppress(Missing):
                    contents = self._contents[shard] = self._store.contents(self._kind, shard)
                    for row, fingerprint in enumerate(contents["sentences"]):
                        place = (contents["tokens"], shard, row)
                        self._places[fingerprint] = max(place, self._places.get(fingerprint, place))

    def has(self, fingerprint: str, with_tokens: bool) -> bool:
        place = self._places.get(fingerprint)
        return place is not None and (place[0] or not with_tokens)

    def names(self, fingerprints: Iterable[str]) -> set[str]:
        """The shards that hold any of these."""
        shards = {place[1] for place in map(self._places.get, fingerprints) if place}
        return {f"{self._kind}/{shard}" for shard in shards}

    def read(self, fingerprints: Sequence[str]) -> Encoding:
        """Memory-mapped. Raises `Missing` if a shard proves damaged."""
        places = [self._places[fingerprint] for fingerprint in fingerprints]
        return gather([(self._shard(shard), row) for _, shard, row in places])

    def close(self) -> None:
        """An evicted shard gives its space back only once nothing maps it."""
        self._open.clear()

    def _shard(self, key: str) -> Encoding:
        if key not in self._open:
            self._open[key] = unpack(self._store.read(self._kind, key))
        return self._open[key]
