"""What all jobs need: facts about the model, requests for vectors, and labels as numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lib.corpora.tasks import Example, Task
from lib.extraction import Encoder, Encoding
from lib.jobs import Job, recipe
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint
from lib.models.tokens import token_table
from lib.store.vectors import Vectors
from probebook.claims.layers import PAPERS_DEPTH
from probebook.settings import Settings

_TOKENISING_BATCH = 5000


@dataclass(frozen=True)
class ModelFacts:
    """What a chapter must know to speak of any model.

    Attributes:
        opening: The token put before each sentence, such as [CLS], if there is one.
        closing: The same after it, such as [SEP].
        summary_pooling: The one-token pooling that sees the whole sentence: `cls` or `last`.
    """

    label: str
    depth: int
    opening: str | None
    closing: str | None
    summary_pooling: str
    why_no_attention_norms: str | None

    @property
    def layers(self) -> list[int]:
        """The outputs of the blocks: 1 to `depth`."""
        return list(range(1, self.depth + 1))

    @property
    def summary_token(self) -> str:
        """What to call the token of `summary_pooling`."""
        return str(self.opening) if self.summary_pooling == "cls" else "last-token"

    def like(self, *layers: int) -> list[int]:
        """The layers at the same relative depths as these layers of BERT-base."""
        return sorted({max(1, round(layer * self.depth / PAPERS_DEPTH)) for layer in layers})


@recipe("model-facts")
def _describe(encoder: Encoder) -> dict[str, Any]:
    tokens = token_table(encoder.tokenize(["a b"])).set_index("role")["token"]
    opening, closing = (next(iter(tokens[tokens.index == r]), None) for r in ("opening", "closing"))
    # An opening token that cannot look ahead, as in a decoder, is the same in every sentence.
    first, second = (states[0, -1] for states in encoder.encode(["a b", "b a a"]).states())
    looks_ahead = bool((first - second).float().norm() > 1e-3 * first.float().norm())
    return {
        "depth": encoder.layers,
        "opening": opening,
        "closing": closing,
        "summary_pooling": "cls" if opening and looks_ahead else "last",
        "why_no_attention_norms": encoder._why_no_attention_norms(),
    }


def describe_model(checkpoint: Checkpoint, runner: Runner) -> ModelFacts:
    """Loads the model the first time, which also checks it."""
    return ModelFacts(checkpoint.label, **runner.run(_describe(encoder=checkpoint)))


@recipe("model-size")
def _measure(encoder: Encoder) -> dict[str, int]:
    return encoder._size()


def measure_model(checkpoint: Checkpoint, runner: Runner) -> dict[str, int]:
    return runner.run(_measure(encoder=checkpoint))


@recipe("tokens")
def _tokens(encoding: Encoding) -> pd.DataFrame:
    return token_table(encoding.tokens)


@recipe("lengths")
def _lengths(encoder: Encoder, sentences: list[str]) -> pd.DataFrame:
    starts = range(0, len(sentences), _TOKENISING_BATCH)
    parts = (encoder.tokenize(sentences[at : at + _TOKENISING_BATCH]) for at in starts)
    return pd.DataFrame(
        [(len(t), t.cut) for part in parts for t in part], columns=["tokens", "cut"]
    )


@recipe()
def _with_targets(tokens: pd.DataFrame, targets: list[list[int]]) -> pd.DataFrame:
    places = zip(tokens["sentence"], tokens["word"], strict=True)
    return tokens.assign(target=[word in targets[sentence] for sentence, word in places])


class BaseJobs:
    def __init__(self, settings: Settings, checkpoint: Checkpoint) -> None:
        self._settings = settings
        self._checkpoint = checkpoint
        self._requests: dict[tuple[tuple[str, ...], int, str | None], Vectors] = {}

    def vectors(
        self,
        examples: Sequence[Example],
        *,
        with_tokens: int | None = None,
        task: str | None = None,
    ) -> Vectors:
        """The sentences' `Encoding`, with the token vectors of all, or of the first few."""
        sentences = tuple(example.text for example in examples)
        count = len(sentences) if with_tokens is None else with_tokens
        return self._requests.setdefault(
            (sentences, count, task), Vectors(self._checkpoint, sentences, count, task)
        )

    def tokens(self, examples: Sequence[Example]) -> Job:
        """`tokens.token_table`, with a column `target` for tokens of the label's own words."""
        table = _tokens(encoding=self.vectors(examples))
        return _with_targets(tokens=table, targets=[example.targets for example in examples])

    def lengths(self, sentences: Iterable[str]) -> Job:
        """For each sentence, its number of `tokens`, and whether the model's limit `cut` it."""
        return _lengths(encoder=self._checkpoint, sentences=list(sentences))

    def _splits(self, task: Task, *, by_token: bool = False) -> dict[str, Any]:
        """The inputs of a job that trains on a task, from pooled vectors or `by_token`.

        Token vectors are kept from the first pass wherever a later chapter will read them, so
        that it need not run the model again.
        """
        shared = by_token or task.variant in ("main", "regression")
        kept = {
            "train": self._settings.gridloc_train_size if shared else 0,
            "validation": None if shared else 0,
        }
        inputs: dict[str, Any] = {}
        for split, count in kept.items():
            inputs[split] = self.vectors(task.splits[split], with_tokens=count, task=task.name)
            inputs[f"{split}_targets"] = label_numbers(task, task.splits[split])
        return inputs


def label_numbers(task: Task, examples: Sequence[Example]) -> list[float] | list[int]:
    """Floats for a regression; otherwise each label's place in `task.classes`."""
    if task.regression:
        return [float(example.label) for example in examples]
    numbers = {label: number for number, label in enumerate(task.classes)}
    return [numbers[example.label] for example in examples]


@recipe()
def stack(frames: list[pd.DataFrame], labels: list[dict[str, Any]]) -> pd.DataFrame:
    """The frames one under another, each led by its own constant columns."""
    labelled = [
        frame.assign(**own)[[*own, *frame.columns]]
        for frame, own in zip(frames, labels, strict=True)
    ]
    return pd.concat(labelled, ignore_index=True)
