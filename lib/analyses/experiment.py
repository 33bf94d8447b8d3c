"""One model on one table, and what all its jobs need: vectors, tokens and tidy frames."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lib.corpora.folds import Fold
from lib.corpora.table import Table, readable
from lib.extraction import Encoder, Encoding
from lib.jobs import Job, recipe, step
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint
from lib.models.facts import ModelFacts
from lib.models.tokens import readable_names, token_table
from lib.store.vectors import Vectors
from lib.support.scripts import as_seen

PROBES = ("mlp", "linear", "senteval")
TOKENISING_BATCH = 5000
_EPOCH_ROWS = 25_000  # a treebank has a row for every word, and needs few passes
_MUCH_UNREAD = 0.02  # of the tokens, or of the rows


@dataclass(frozen=True, eq=False)
class Experiment:
    """The fields up to `penalty` are as the arguments of `Study`.

    Attributes:
        device: The kind that computes, whose results are stored apart.
        mix_learning_rate: For the scalar mix's logits.
        gridloc_group: How many of GridLoc's seeds make one job; None is all.
        gridloc_train_size: The most training rows that GridLoc takes; None is all.
        shuffled: Deal the training labels at random, and the validation labels too.
        keep: False stores no token vectors and no probes, where the scores alone are wanted.
        ahead: Store token vectors that a later call may read. A build knows all its calls.
        from_layer: The first layer in a frame of saliency or distances.
    """

    table: Table
    checkpoint: Checkpoint
    probe: str
    pooling: str
    seeds: Sequence[int]
    epochs: int
    gridloc_seeds: Sequence[int]
    gridloc_epochs: int
    gridloc_learning_rate: float
    penalty: float | None = None
    device: str = "cpu"
    mix_learning_rate: float = 1e-2
    gridloc_group: int | None = None
    gridloc_train_size: int | None = None
    shuffled: bool = False
    keep: bool = True
    ahead: bool = True
    from_layer: int = 0

    @property
    def runs(self) -> list[int]:
        """The probes' seeds. A linear probe has one optimum, so one run is enough."""
        return list(self.seeds[:1] if self.probe == "linear" else self.seeds)

    @property
    def metric(self) -> str:
        """What tunes and judges everything."""
        table = self.table
        if table.regression or table.several:
            return "r2" if table.regression else "f1"
        return "balanced_accuracy" if table.skewed else "accuracy"

    @property
    def passes(self) -> int:
        """The most that a probe makes over its training rows. Many spans shorten an epoch."""
        rows = len(self.table.folds[0].train) if self.table.slots else 1
        return math.ceil(self.epochs * min(1, _EPOCH_ROWS / rows))

    @property
    def batch_size(self) -> int:
        """Of the probes on one layer. So many spans leave updates enough in larger batches."""
        return 256 if self.table.slots and len(self.table.folds[0].train) > _EPOCH_ROWS else 64

    def refits(self, fold: Fold) -> bool:
        """Whether a linear probe also learns from the rows that chose its penalty.

        It does if they were carved out of a training split, or out of a whole table.
        """
        carved = "train" in set(self.table.rows["split"].iloc[fold.validation])
        return self.probe == "linear" and (carved or not fold.test)

    def tests(self, on: Table | None) -> list[tuple[Fold, pd.DataFrame]]:
        """Each fold to learn from, with the rows that it judges."""
        if on is not None:
            return [(self.table.whole, on.rows)]
        return [(fold, self.table.rows.iloc[fold.test]) for fold in self.table.folds]

    def tested(self, on: Table | None) -> pd.DataFrame:
        return self.table.rows.iloc[self.table.tested] if on is None else on.rows

    def vectors(self, rows: pd.DataFrame) -> Vectors:
        """With their token vectors."""
        texts, spans = rows["text"].tolist(), self.table.spans(rows)
        return Vectors(self.checkpoint.on(self.device), texts, len(rows), spans=spans)

    def pooled_vectors(self, rows: pd.DataFrame) -> Vectors:
        """For a job that reads no token vectors."""
        wanted = self.table.slots or (self.keep and self.ahead)
        return replace(self.vectors(rows), with_tokens=len(rows) if wanted else 0)

    def training_vectors(self, rows: pd.DataFrame, with_tokens: int | None) -> Vectors:
        """With the token vectors of the first few; None is all, which spans always need."""
        count = len(rows) if with_tokens is None or self.table.slots else with_tokens
        return replace(self.vectors(rows), with_tokens=count, task=self.table.name)

    def splits(self, fold: Fold, targets: np.ndarray, *, by_token: bool = False) -> dict[str, Any]:
        """The inputs of a job that trains on a fold, from pooled vectors or `by_token`.

        Token vectors are kept from the first pass wherever GridLoc may read them later, so that
        it need not run the model again.
        """
        likely = self.keep and self.ahead and self.table.variant in ("main", "regression")
        inputs: dict[str, Any] = {}
        for split, count in [("train", self.gridloc_train_size), ("validation", None)]:
            rows = getattr(fold, split)
            inputs[split] = self.training_vectors(
                self.table.rows.iloc[rows], count if by_token or likely else 0
            )
            inputs[f"{split}_targets"] = targets[rows].tolist()
        return inputs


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
def model_size(encoder: Encoder) -> dict[str, int]:
    return encoder._size()


@recipe("lengths")
def _lengths(encoder: Encoder, sentences: list[str]) -> pd.DataFrame:
    starts = range(0, len(sentences), TOKENISING_BATCH)
    parts = (encoder.tokenize(sentences[at : at + TOKENISING_BATCH]) for at in starts)
    return pd.DataFrame(
        [(len(t), t.cut) for part in parts for t in part], columns=["tokens", "cut"]
    )


def lengths(experiment: Experiment, _: None) -> Job:
    rows = experiment.table.rows
    text, texts = (
        pd.factorize(rows["text"]) if experiment.table.slots else (rows.index, rows["text"])
    )
    counts = _lengths(encoder=experiment.checkpoint, sentences=list(texts))
    shown = rows[["split", "label"]].assign(row=rows.index, text=rows["text"].map(readable))
    return counts.pipe(lambda own: shown.join(own.iloc[text].set_axis(rows.index)))


@recipe("unknown-tokens")
def _coverage(encoder: Encoder, sentences: list[str]) -> dict[str, Any]:
    """The shares of the tokens that are `unknown`, and of the rows `merged` with others."""
    inputs: dict[str, int] = {}
    unknown = total = 0
    for at in range(0, len(sentences), TOKENISING_BATCH):
        batch = sentences[at : at + TOKENISING_BATCH]
        for text, own in zip(batch, encoder.tokenize(batch), strict=True):
            inputs[as_seen(text).casefold()] = hash(own.ids)
            unknown += encoder._unknown(own)
            total += sum(word >= 0 for word in own.words)
    texts = Counter(inputs.values())
    merged = sum(texts[inputs[as_seen(text).casefold()]] > 1 for text in sentences)
    return {"unknown": unknown / max(total, 1), "merged": merged / len(sentences)}


def unread_text(checkpoint: Checkpoint, sentences: list[str]) -> Job:
    """A warning if the tokenizer loses much of the text; otherwise an empty string."""

    def warning(shares: dict[str, float]) -> str:
        return (
            f"{checkpoint.label} cannot read some of this text: {shares['unknown']:.0%} of the "
            f"tokens are unknown to it, and {shares['merged']:.0%} of the rows become identical to "
            "a different one. Try another model, such as xlm-roberta-base for other languages."
        ) * (max(shares.values()) >= _MUCH_UNREAD)

    return _coverage(encoder=checkpoint, sentences=sentences).pipe(warning)


def description(experiment: Experiment, _: None) -> Job:
    table = experiment.table
    tested = experiment.tested(None)["target"]
    share = tested.value_counts(normalize=True).max()
    facts = {
        "task": table.name,
        **{split: len(rows) for split, rows in table.folds[0]._asdict().items()},
        "classes": len(table.classes),
        "majority": share,
        "chance_ceiling": share + 2 * (share * (1 - share) / len(tested)) ** 0.5,
        "analogue": bool(table.source and table.source.analogue),
    }
    return step(pd.DataFrame, [facts])


@recipe("tokens")
def _tokens(encoding: Encoding) -> pd.DataFrame:
    return token_table(encoding.tokens)


def tokens_of(experiment: Experiment, rows: pd.DataFrame) -> Job:
    """A row per token, with `target` for those of the `marked` words."""
    return _tokens(encoding=experiment.pooled_vectors(rows)).pipe(in_rows, rows)


def tokens(experiment: Experiment, on: Table | None) -> Job:
    return step(stacked, [tokens_of(experiment, rows) for _, rows in experiment.tests(on)])


def in_rows(tokens: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """A `token_table` of these rows, with `row` in place of `sentence`."""
    marked = list(rows.get("marked", [()] * len(rows)))
    places = zip(tokens["sentence"], tokens["word"], strict=True)
    target = np.array([word in marked[sentence] for sentence, word in places], dtype=bool)
    names = readable_names(tokens, rows["text"].tolist())
    tokens = tokens.assign(sentence=rows.index[tokens["sentence"]], token=names, target=target)
    return tokens.rename(columns={"sentence": "row"})


def tidy(
    items: pd.DataFrame, seeds: Sequence[int] | None, first_layer: int, **columns: ArrayLike
) -> pd.DataFrame:
    """A row per seed, item and layer.

    Args:
        items: Tokens or sentences.
        seeds: None leaves that column out.
        columns: Each (seeds, items, layers).
    """
    values = {name: np.asarray(column) for name, column in columns.items()}
    seed, item, layer = np.indices(next(iter(values.values())).shape, np.int32).reshape(3, -1)
    frame = items.iloc[item].reset_index(drop=True).assign(layer=layer + first_layer)
    if seeds is not None:
        frame["seed"] = np.array(seeds, np.int32)[seed]
    return frame.assign(**{name: column.ravel() for name, column in values.items()})


def row_frame(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"row": rows.index})


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)
