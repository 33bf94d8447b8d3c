"""Requests for vectors, met sentence by sentence from the store, so that none is encoded twice."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from lib.extraction import Encoding
from lib.models.checkpoints import Checkpoint
from lib.store.budget import Lease
from lib.store.entries import Missing, Store
from lib.store.shards import VERSION, Shard, Shelf, word_count
from lib.support.digests import digest

_SHARD_WORDS = 6000  # about 150 MB of token vectors for BERT-base

# For each fingerprint, the sentence and whether it needs token vectors.
Needs = dict[str, tuple[str, bool]]


@dataclass(frozen=True, eq=False)
class Vectors:
    """A request for an `Encoding`, to be used as a job or as a job's input.

    Attributes:
        with_tokens: How many of the first sentences keep their token vectors.
        task: The task that trains on them, if any. Like `with_tokens` it changes no value, so it
            is not in the key.
        spans: Those to pool in each sentence, in place of all of it.
    """

    checkpoint: Checkpoint
    sentences: Sequence[str]
    with_tokens: int
    task: str | None = None
    spans: Sequence[Sequence[tuple[int, int]]] = ()

    @cached_property
    def fingerprints(self) -> list[str]:
        return list(map(_fingerprint, self.sentences))

    @cached_property
    def key(self) -> str:
        return digest(
            "vectors", VERSION, self.checkpoint, self.fingerprints, *filter(None, [self.spans])
        )


@lru_cache(maxsize=1 << 18)  # a chapter asks for the same sentences many times
def _fingerprint(sentence: str) -> str:
    return digest(" ".join(sentence.split()))


def combine(requests: Iterable[Vectors]) -> dict[Checkpoint, Needs]:
    needs: dict[Checkpoint, Needs] = {}
    for request in {(r.key, r.with_tokens): r for r in requests}.values():
        own = needs.setdefault(request.checkpoint, {})
        for row, fingerprint in enumerate(request.fingerprints):
            if row < request.with_tokens or fingerprint not in own:
                own[fingerprint] = (request.sentences[row], row < request.with_tokens)
    return needs


class VectorStore:
    """Holds the shards that it has been asked for against eviction, until `release`.

    Args:
        encode: Writes shards to the store.
    """

    def __init__(self, store: Store, encode: Callable[[list[Shard]], None]) -> None:
        self._store = store
        self._encode = encode
        self._lease = Lease(store)
        self._shelves: dict[str, Shelf] = {}
        self._filled: dict[tuple[str, int], Vectors] = {}

    def shelf(self, checkpoint: Checkpoint) -> Shelf:
        if checkpoint.key not in self._shelves:
            self._shelves[checkpoint.key] = Shelf(self._store, checkpoint)
        return self._shelves[checkpoint.key]

    def fill(self, requests: Sequence[Vectors], later: Iterable[Vectors] = ()) -> None:
        """Store every sentence that the requests name.

        Args:
            later: Requests still to come. What they share with these is stored as they will need
                it, and in shards of its own, so that the rest can be evicted without it.
        """
        ahead = combine(later)
        for checkpoint, wanted in ahead.items():
            self._lease.hold([], self.shelf(checkpoint).names(wanted))
        for checkpoint, needs in combine(requests).items():
            wanted = ahead.get(checkpoint, {})
            if self._hold(checkpoint, needs):
                with self._store.lock(checkpoint.key):
                    # Another process may have done the work meanwhile.
                    shards = list(_shards(checkpoint, self._hold(checkpoint, needs), wanted))
                    self._lease.hold(shard.name for shard in shards)
                    self._encode(shards)
                    self.shelf(checkpoint).scan()
        self._filled |= {(request.key, request.with_tokens): request for request in requests}

    def load(self, request: Vectors) -> Encoding:
        """The encoding, memory-mapped. A damaged shard is encoded again."""
        if (request.key, request.with_tokens) not in self._filled:
            self.fill([request])
        while True:
            with suppress(Missing):
                found = self.shelf(request.checkpoint).read(request.fingerprints)
                return replace(found, _spans=request.spans)
            self.fill(list(self._filled.values()))  # all of them, to remake the same batches

    def release(self) -> None:
        self._filled.clear()
        for shelf in self._shelves.values():
            shelf.close()
        self._lease.release()

    def _hold(self, checkpoint: Checkpoint, needs: Needs) -> Needs:
        """Lease the shards that are there, and return what they lack."""
        shelf, leased = self.shelf(checkpoint), None
        shelf.scan()
        while (names := shelf.names(needs)) != leased:  # one may be evicted before it is leased
            self._lease.hold(leased := names)
            shelf.scan()
        return {name: need for name, need in needs.items() if not shelf.has(name, need[1])}


def _shards(
    checkpoint: Checkpoint, lacking: Needs, later: Mapping[str, tuple[str, bool]]
) -> Iterator[Shard]:
    """Groups of similar length, which need little padding.

    Taking away some whole shards leaves the others as they were, so a resumed run repeats the
    batches, and hence the rounding, of an undisturbed one.
    """
    kinds: dict[tuple[bool, bool], list[tuple[int, str, str]]] = {}
    for name, (text, tokens) in lacking.items():
        kind = (tokens or (name in later and later[name][1]), name in later)
        kinds.setdefault(kind, []).append((word_count(text), name, text))
    for (with_tokens, _), group in sorted(kinds.items(), reverse=True):
        sentences: dict[str, str] = {}
        words = 0
        for count, name, text in sorted(group):
            sentences[name] = text
            words += count
            if words >= _SHARD_WORDS:
                yield Shard(checkpoint, sentences, with_tokens)
                sentences, words = {}, 0
        if sentences:
            yield Shard(checkpoint, sentences, with_tokens)
