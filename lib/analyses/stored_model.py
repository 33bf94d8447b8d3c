"""A model and the store: its vectors and results are read if they are there, and made if not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd
import torch

from lib import source
from lib.corpora.chats import as_messages
from lib.errors import InputError, check_layer
from lib.extraction import BATCH_TOKENS, Encoder, Encoding
from lib.models import families
from lib.models.checkpoints import Checkpoint
from lib.models.facts import ModelFacts
from lib.models.heads import Predictor
from lib.models.lanes import LANES
from lib.models.tokens import TYPED, Tokens, token_table
from lib.store.budget import GB, Room, lease
from lib.store.entries import Missing, Store
from lib.store.journal import StoredJournal
from lib.store.keys import result_key
from lib.store.vectors import Shard, ShardIndex, Vectors, make_shards
from lib.support.devices import check_memory, stored_as
from lib.support.progress import progress

_TOKENISED_AT_ONCE = 5000
_SAMPLE = 200  # sentences that are tokenised to estimate the tokens of many
_SHARD_TOKENS = 8000
_PROCESS_BYTES, _SENTENCE_BYTES = 0.6 * GB, 3000
# The last model that was read from disk. Two large ones might not fit in memory together.
_last_model: dict[tuple[Any, ...], Any] = {}


class Cost(NamedTuple):
    """What encoding some sentences takes. Sizes are in bytes."""

    operations: float
    pooled: float  # on disk, without the token vectors
    with_tokens: float
    memory: float  # for pooled vectors; with token vectors, a whole shard is held
    memory_with_tokens: float


@dataclass(frozen=True, eq=False)
class StoredModel:
    """Making one loads nothing."""

    checkpoint: Checkpoint
    store: Store
    device: torch.device
    special_tokens: bool = False
    pooling: str = "mean"  # the one that will be read

    @contextmanager
    def as_it_stands(self) -> Iterator["StoredModel"]:
        """The model as it computes now. One that cannot be known gets a temporary store."""
        checkpoint = self.checkpoint.as_it_stands()
        with ExitStack() as ending:
            store = (
                self.store
                if checkpoint.is_known
                else Store(ending.enter_context(self.store.scratch()))
            )
            model = (
                self
                if checkpoint is self.checkpoint
                else replace(self, checkpoint=checkpoint, store=store)
            )
            ending.callback(model.index.opened.clear)  # or an evicted shard would keep its disk
            yield model

    @cached_property
    def on_device(self) -> Checkpoint:
        """The checkpoint for keys: each kind of device has its own vectors and results."""
        return self.checkpoint.on(stored_as(self.device))

    def untrained(self, seed: int = 0) -> "StoredModel":
        return replace(self, checkpoint=self.checkpoint.untrained(seed))

    def encoder(self) -> Encoder:
        # A user's model is not kept for the process, or deleting it would free no memory.
        encoder = self._borrowed if self.checkpoint.loaded else self._kept("encoder", self._load)
        if not self.checkpoint.layers:
            return encoder
        check_layer(max(self.checkpoint.layers), encoder.layers, self.checkpoint.label)
        return encoder.only(self.checkpoint.layers)

    @cached_property
    def _borrowed(self) -> Encoder:
        return self._load()

    def _load(self) -> Encoder:
        checkpoint, loaded = self.checkpoint, self.checkpoint.loaded
        encoder = Encoder(
            loaded.model if loaded else checkpoint.folder,
            tokenizer=loaded.tokenizer if loaded else checkpoint.tokenizer_folder,
            device=self.device,
            random_seed=checkpoint.random_seed,
            precision=checkpoint.precision,
        )
        if not loaded and encoder._files != checkpoint.files:
            raise InputError(f"{checkpoint.label} has changed during the study. Start again.")
        return encoder

    def predictor(self) -> Predictor:
        """The model with its head."""
        load = partial(Predictor, self.checkpoint, self.device, special_tokens=self.special_tokens)
        return self._kept(f"predictor {self.special_tokens}", load)

    def _kept(self, form: str, load: Callable[[], Any]) -> Any:
        name = form, replace(self.checkpoint, layers=None).key, self.device
        if name not in _last_model:
            unload()
            _last_model[name] = load()
        return _last_model[name]

    # Results

    def recall(
        self, kind: str, inputs: dict[str, Any], compute: Callable[[], Any], *, gaps: bool = False
    ) -> Any:
        """The stored result for these inputs, computed first if there is none.

        Args:
            inputs: All that the result depends on.
            gaps: NaN in the result marks a missing value, and not a fault.
        """
        key = result_key(kind, inputs)
        journal = StoredJournal(self.store, key)

        def checked() -> Any:
            result = compute()
            source.check_unchanged()  # a module may have been imported only now
            if not gaps and not _is_finite(result):
                journal.clear()
                raise InputError(
                    f"The {kind} came out as NaN or infinity on {self.device}, and were not "
                    "stored. Try the device cpu, the precision float32 or a lower learning rate."
                )
            return result

        result = self.store.recall(kind, key, checked)
        journal.clear()
        return result

    def journal(self, kind: str, inputs: dict[str, Any]) -> StoredJournal:
        """Where the training of a result keeps its state, until `recall` has stored it."""
        return StoredJournal(self.store, result_key(kind, inputs))

    # Vectors

    def written(self, texts: Sequence[str]) -> list[str]:
        """The texts as the model gets them: a chat through its template."""
        distinct = {text: self._written(text) for text in dict.fromkeys(texts)}
        return [distinct[text] for text in texts]

    def _written(self, text: str) -> str:
        if messages := as_messages(text):
            return TYPED + families.chat_text(self._tokenizer, messages, self.checkpoint.label)
        return TYPED + text if self.special_tokens else text

    @cached_property
    def _tokenizer(self) -> Any:
        loaded, folder = self.checkpoint.loaded, self.checkpoint.tokenizer_folder
        return loaded.tokenizer if loaded else families.load_tokenizer(folder)

    def vectors(self, texts: Sequence[str], spans: Sequence[Any] = ()) -> Vectors:
        return Vectors(self.on_device, self.written(texts), spans)

    @cached_property
    def index(self) -> ShardIndex:
        return ShardIndex(self.store, self.on_device, self.pooling)

    @contextmanager
    def read(
        self, vectors: Vectors, *, tokens: bool = False, keep_tokens: bool = False
    ) -> Iterator[Encoding]:
        """The vectors, encoded first if need be. They are not evicted until the context is left.

        Args:
            tokens: The token vectors are needed.
            keep_tokens: Store those anyway for a later call, if the budget has room for them.
        """
        with lease(self.store) as hold:
            encoding = None
            while encoding is None:  # a shard may prove damaged, or be evicted before it is held
                shards = self.missing_shards(vectors, tokens=tokens, keep_tokens=keep_tokens)
                hold(self.index.names(vectors.fingerprints))
                if shards:
                    hold(shard.name for shard in shards)
                    self._encode(shards)
                else:
                    with suppress(Missing):
                        encoding = self.index.read(vectors)
            yield encoding

    def missing_shards(self, vectors: Vectors, *, tokens: bool, keep_tokens: bool) -> list[Shard]:
        """What `read` would encode. It refuses what the disk or the memory cannot hold."""
        self.index.scan()
        if not (lacking := self.index.lacking(vectors, tokens)):
            return []
        cost, room = self.cost(vectors.sentences), Room.of(self.store)
        room.check(cost.with_tokens if tokens else cost.pooled)
        with_tokens = tokens or (keep_tokens and room.fits(cost.with_tokens))
        check_memory(cost.memory_with_tokens if with_tokens else cost.memory)
        return list(make_shards(self.on_device, lacking, None if with_tokens else self.pooling))

    def _encode(self, shards: list[Shard]) -> None:
        encoder, words = self.encoder(), sum(shard.words for shard in shards)
        source.check_unchanged()
        with progress(None, "encoding", total=words, unit="word") as bar:
            for shard in shards:
                shard.write(self.store, encoder)
                bar.update(shard.words)

    # What the model is like

    def facts(self) -> ModelFacts:
        """The first call loads the model, which also checks it."""
        inputs = {"encoder": replace(self.checkpoint, layers=None)}
        facts = self.recall("model-facts", inputs, lambda: _describe(self.encoder().only(None)))
        return ModelFacts(self.checkpoint.label, **facts)

    def tokenize(self, sentences: Sequence[str]) -> Iterator[Tokens]:
        """Here and below, the sentences are as `written` gives them."""
        encoder = self.encoder()
        for start in range(0, len(sentences), _TOKENISED_AT_ONCE):
            yield from encoder.tokenize(sentences[start : start + _TOKENISED_AT_ONCE])

    def lengths(self, sentences: list[str]) -> pd.DataFrame:
        """Each sentence's number of `tokens`, and whether it is `cut` at the model's limit."""

        def count() -> pd.DataFrame:
            counts = [(len(tokens), tokens.cut) for tokens in self.tokenize(sentences)]
            return pd.DataFrame(counts, columns=["tokens", "cut"])

        return self.recall("lengths", {"model": self.checkpoint.files, "texts": sentences}, count)

    def cost(self, sentences: Sequence[str]) -> Cost:
        """An estimate for the distinct sentences, from the tokens of a sample of them."""
        distinct = list(dict.fromkeys(sentences))
        sample = distinct[:: max(1, len(distinct) // _SAMPLE)]
        per_character = int(self.lengths(sample)["tokens"].sum()) / sum(map(len, sample))
        tokens = per_character * sum(map(len, distinct))
        inputs = {"model": self.checkpoint.files}  # whatever the weights and their precision
        size = self.recall("model-size", inputs, lambda: self.encoder()._size())
        layers = self.checkpoint.layers or range(size["layers"] + 1)
        vector = 2 * len(layers) * size["width"]  # in half precision
        weights = size["weights"] * getattr(torch, self.checkpoint.precision).itemsize
        fixed = _PROCESS_BYTES + weights + _SENTENCE_BYTES * len(distinct)
        return Cost(
            operations=2 * size["multiplied"] * tokens * max(layers) / size["layers"],
            pooled=vector * len(distinct),
            with_tokens=vector * (tokens + len(distinct)),
            memory=fixed + 3 * vector * min(tokens, LANES * BATCH_TOKENS),
            memory_with_tokens=fixed + 3 * vector * min(tokens, _SHARD_TOKENS),
        )


def unload() -> None:
    """Give up the memory of the last model."""
    _last_model.clear()
    torch.cuda.empty_cache()


def _describe(encoder: Encoder) -> dict[str, Any]:
    by_role = token_table(encoder.tokenize(["a b"])).groupby("role")["token"].first()
    # An opening token that cannot look ahead, as in a decoder, is the same in every sentence.
    first, second = (states[0, -1] for states in encoder.encode(["a b", "b a a"]).states())
    looks_ahead = bool((first - second).float().norm() > 1e-3 * first.float().norm())
    return {
        "depth": encoder.layers,
        "opening": by_role.get("opening"),
        "closing": by_role.get("closing"),
        "summary_pooling": "cls" if "opening" in by_role and looks_ahead else "last",
        "why_no_attention_norms": encoder._why_no_attention_norms(),
    }


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    return not isinstance(value, torch.Tensor) or bool(value.isfinite().all())
