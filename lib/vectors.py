"""Stored vectors, found sentence by sentence, so that none is encoded twice.

Each model has a folder of shards. A shard's manifest lists the fingerprints of its sentences.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch

from lib.checkpoints import Checkpoint
from lib.digests import digest
from lib.extraction import Encoder, Encoding, Tokens
from lib.progress import progress
from lib.store import Missing, Store

VERSION = 1  # raise it whenever the same model and text would give other vectors
_SHARD_WORDS = 6000  # about 150 MB of token vectors for BERT-base


@dataclass(frozen=True, eq=False)
class Vectors:
    """A request for an `Encoding`, to be used as a job or as a job's input.

    Attributes:
        with_tokens: How many of the first sentences keep their token vectors. It changes no
            value, so it is not in the key.
    """

    checkpoint: Checkpoint
    sentences: Sequence[str]
    with_tokens: int

    @cached_property
    def fingerprints(self) -> list[str]:
        return [digest(" ".join(sentence.split())) for sentence in self.sentences]

    @cached_property
    def key(self) -> str:
        return digest("vectors", VERSION, self.checkpoint, self.fingerprints)


class VectorStore:
    """Meets requests from stored shards, and encodes only what they lack."""

    def __init__(self, store: Store, encoder: Callable[[Checkpoint], Encoder]) -> None:
        self._store = store
        self._encoder = encoder
        self._shelves: dict[str, _Shelf] = {}

    def fill(self, requests: Sequence[Vectors]) -> None:
        """Store every sentence that the requests name."""
        for checkpoint in dict.fromkeys(request.checkpoint for request in requests):
            shelf = self._shelf(checkpoint)
            own = [request for request in requests if request.checkpoint == checkpoint]
            if shelf.lacks(own):
                with self._store.lock(checkpoint.key):
                    shelf.scan()  # another process may have done the work meanwhile
                    self._encode(checkpoint, shelf.lacks(own))
                    shelf.scan()

    def load(self, request: Vectors) -> Encoding:
        """The encoding, memory-mapped. A damaged shard is encoded again."""
        while True:
            self.fill([request])
            with suppress(Missing):
                return self._shelf(request.checkpoint).gather(request)

    def _shelf(self, checkpoint: Checkpoint) -> "_Shelf":
        if checkpoint.key not in self._shelves:
            kind = f"vectors/{digest(VERSION, checkpoint)}"
            self._shelves[checkpoint.key] = _Shelf(self._store, kind)
        return self._shelves[checkpoint.key]

    def _encode(self, checkpoint: Checkpoint, lacking: dict[str, tuple[str, bool]]) -> None:
        total = sum(len(sentence.split()) for sentence, _ in lacking.values())
        with progress(None, "encoding", total=total, unit="word") as bar:
            for keep in (True, False):
                group = {name: text for name, (text, tokens) in lacking.items() if tokens == keep}
                for shard in _shards(group):
                    sentences = list(shard.values())
                    encoding = self._encoder(checkpoint).encode(sentences, keep_tokens=keep)
                    self._shelf(checkpoint).add(list(shard), encoding, with_tokens=keep)
                    bar.update(sum(len(sentence.split()) for sentence in sentences))


def _shards(sentences: dict[str, str]) -> Iterator[dict[str, str]]:
    """Groups of similar length, which need little padding."""
    shard: dict[str, str] = {}
    words = 0
    for fingerprint, sentence in sorted(sentences.items(), key=lambda item: len(item[1].split())):
        shard[fingerprint] = sentence
        words += len(sentence.split())
        if words >= _SHARD_WORDS:
            yield shard
            shard, words = {}, 0
    if shard:
        yield shard


class _Shelf:
    """One model's shards."""

    def __init__(self, store: Store, kind: str) -> None:
        self._store, self._kind = store, kind
        self._open: dict[str, Encoding] = {}
        self.scan()

    def scan(self) -> None:
        # fingerprint: (has token vectors, shard, row); the greatest is the most useful copy
        self._places: dict[str, tuple[bool, str, int]] = {}
        for shard in self._store.keys(self._kind):
            with suppress(Missing):
                contents = self._store.contents(self._kind, shard)
                for row, fingerprint in enumerate(contents["sentences"]):
                    place = (contents["tokens"], shard, row)
                    self._places[fingerprint] = max(place, self._places.get(fingerprint, place))

    def lacks(self, requests: Sequence[Vectors]) -> dict[str, tuple[str, bool]]:
        """fingerprint: (sentence, whether it needs token vectors)."""
        lacking: dict[str, tuple[str, bool]] = {}
        for request in requests:
            for row, fingerprint in enumerate(request.fingerprints):
                tokens = row < request.with_tokens
                place = self._places.get(fingerprint)
                absent = place is None or (tokens and not place[0])
                if absent and (tokens or fingerprint not in lacking):
                    lacking[fingerprint] = (request.sentences[row], tokens)
        return lacking

    def add(self, fingerprints: list[str], encoding: Encoding, *, with_tokens: bool) -> None:
        value = {
            "tokens": {
                f.name: [getattr(t, f.name) for t in encoding.tokens] for f in fields(Tokens)
            },
            "summaries": torch.stack(list(encoding._summaries)),
            "states": torch.cat(encoding.states()) if with_tokens else None,
        }
        contents = {"sentences": fingerprints, "tokens": with_tokens}
        self._store.write(self._kind, digest(contents), value, contents=contents)

    def gather(self, request: Vectors) -> Encoding:
        places = [self._places[fingerprint] for fingerprint in request.fingerprints]
        found = [(self._shard(shard), row) for _, shard, row in places]
        return Encoding(
            [shard.tokens[row] for shard, row in found],
            [shard._summaries[row] for shard, row in found],
            [shard._states[row] for shard, row in found],
        )

    def _shard(self, key: str) -> Encoding:
        if key not in self._open:
            try:
                self._open[key] = _unpack(self._store.read(self._kind, key))
            except Missing:
                self.scan()
                raise
        return self._open[key]


def _unpack(value: dict[str, Any]) -> Encoding:
    columns = [value["tokens"][field.name] for field in fields(Tokens)]
    tokens = [
        Tokens(tuple(ids), tuple(names), tuple(texts), tuple(words), cut)
        for ids, names, texts, words, cut in zip(*columns, strict=True)
    ]
    packed = value["states"]
    states = [None] * len(tokens) if packed is None else packed.split([len(t) for t in tokens])
    return Encoding(tokens, value["summaries"].unbind(), states)
