"""A model's stored vectors, found sentence by sentence so that none is encoded twice.

They lie in shards, and a shard's manifest lists the fingerprints of its sentences.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from lib import source
from lib.extraction import Encoder, Encoding, gather, pack, unpack
from lib.models.checkpoints import Checkpoint
from lib.models.facts import POOLINGS
from lib.store.budget import make_room
from lib.store.entries import Missing, Store
from lib.store.keys import version
from lib.support.digests import digest

_SHARD_WORDS = 6000  # about 150 MB of token vectors for BERT-base


@dataclass(frozen=True, eq=False)
class Vectors:
    """Names the vectors of some sentences without reading them, so that a key can rest on them.

    Attributes:
        spans: Those to pool in each sentence, in place of all of it.
    """

    checkpoint: Checkpoint
    sentences: Sequence[str]
    spans: Sequence[Sequence[tuple[int, int]]] = ()

    @cached_property
    def fingerprints(self) -> list[str]:
        return list(map(_fingerprint, self.sentences))

    @cached_property
    def key(self) -> str:
        spans = [self.spans] if self.spans else []
        return digest("vectors", version("vectors"), self.checkpoint, self.fingerprints, *spans)


@lru_cache(maxsize=1 << 18)  # a chapter asks for the same sentences many times
def _fingerprint(sentence: str) -> str:
    return digest(sentence)


def word_count(sentence: str) -> int:
    """A rough measure of work, which also suits scripts without spaces. Long texts are cut."""
    opening = sentence[:5000]
    return max(len(opening.split()), len(opening) // 8)


def shards_folder(checkpoint: Checkpoint, pooling: str | None = None) -> str:
    """Where a model's shards lie, or those that hold one pooling alone. An edit gives another."""
    parts = filter(None, [source.edits().get("vectors"), pooling])
    return f"vectors/{digest(version('vectors'), checkpoint, *parts)}"


@dataclass(frozen=True, eq=False)
class Shard:
    """Sentences to encode and store together, here or on a worker."""

    checkpoint: Checkpoint
    sentences: dict[str, str]  # by fingerprint
    pooling: str | None  # None keeps the token vectors

    @property
    def with_tokens(self) -> bool:
        return self.pooling is None

    @property
    def words(self) -> int:
        return sum(map(word_count, self.sentences.values()))

    @cached_property
    def key(self) -> str:
        return digest({"sentences": list(self.sentences), "tokens": self.with_tokens})

    @property
    def name(self) -> str:
        return f"{shards_folder(self.checkpoint, self.pooling)}/{self.key}"

    def write(self, store: Store, encoder: Encoder) -> None:
        """Encode the sentences, unless another process does so first."""
        folder = shards_folder(self.checkpoint, self.pooling)
        with store.lock(digest(self.name)):
            if store.has(folder, self.key):
                return
            texts = list(self.sentences.values())
            value = pack(encoder.encode(texts, keep_tokens=self.with_tokens))
            if self.pooling:
                value["summaries"] = value["summaries"][:, [POOLINGS.index(self.pooling)]]
            tensors = (value[name] for name in ("summaries", "states"))
            make_room(store, sum(tensor.nbytes for tensor in tensors if tensor is not None))
            contents = {
                "sentences": list(self.sentences),
                "tokens": self.with_tokens,
                "model": self.checkpoint.title,
            }
            store.write(folder, self.key, value, contents=contents)


def make_shards(
    checkpoint: Checkpoint, sentences: dict[str, str], pooling: str | None
) -> Iterator[Shard]:
    """Deal sentences, given by fingerprint, into shards of similar length.

    Taking away some whole shards leaves the others as they were, so a resumed run repeats the
    batches, and hence the rounding, of an undisturbed one.
    """
    shard: dict[str, str] = {}
    words = 0
    for count, name in sorted((word_count(text), name) for name, text in sentences.items()):
        shard[name] = sentences[name]
        words += count
        if words >= _SHARD_WORDS:
            yield Shard(checkpoint, shard, pooling)
            shard, words = {}, 0
    if shard:
        yield Shard(checkpoint, shard, pooling)


class ShardIndex:
    """Which of a model's shards holds each sentence, as of the last `scan`."""

    def __init__(self, store: Store, checkpoint: Checkpoint, pooling: str) -> None:
        self._store, self._folders = (
            store,
            [shards_folder(checkpoint, only) for only in (None, pooling)],
        )
        self._scanned: set[str] = set()
        # fingerprint: (has token vectors, shard, row); the greatest is the most useful copy
        self._places: dict[str, tuple[bool, str, int]] = {}
        self.opened: dict[str, Encoding] = {}  # a call reads the same shards for every fold

    def scan(self) -> None:
        present = {
            f"{folder}/{key}" for folder in self._folders for key in self._store.keys(folder)
        }
        if self._scanned - present:
            self._places.clear()
            self._scanned.clear()
            self.opened.clear()
        for shard in present - self._scanned:
            with suppress(Missing):
                contents = self._store.contents(*shard.rsplit("/", 1))
                self._scanned.add(shard)
                for row, fingerprint in enumerate(contents["sentences"]):
                    place = (contents["tokens"], shard, row)
                    self._places[fingerprint] = max(place, self._places.get(fingerprint, place))

    def lacking(self, vectors: Vectors, with_tokens: bool) -> dict[str, str]:
        """The sentences that are still to be encoded, by fingerprint."""
        return {
            name: text
            for name, text in zip(vectors.fingerprints, vectors.sentences, strict=True)
            if name not in self._places or (with_tokens and not self._places[name][0])
        }

    def names(self, fingerprints: Iterable[str]) -> set[str]:
        """The entries that hold any of these sentences."""
        return {place[1] for place in map(self._places.get, fingerprints) if place}

    def read(self, vectors: Vectors) -> Encoding:
        """The vectors, memory-mapped. Raises `Missing` if a shard proves damaged or gone."""
        places = [self._places[fingerprint] for fingerprint in vectors.fingerprints]
        for shard in {shard for _, shard, _ in places} - self.opened.keys():
            self.opened[shard] = unpack(self._store.read(*shard.rsplit("/", 1)))
        encoding = gather([(self.opened[shard], row) for _, shard, row in places])
        return replace(encoding, _spans=vectors.spans)
