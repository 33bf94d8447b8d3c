"""What each kind of job costs, from its inputs. The constants were fitted to runs on a CPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lib.fitting.training import PATIENCE
from lib.jobs.recipes import Job, parts
from lib.models.checkpoints import Checkpoint
from lib.store.vectors import Vectors

_HIDDEN, _BATCH, _DECAYS = 50, 64, 4
_EPOCHS_PER_MISS = 10  # how long a sweep usually lasts, for each failed check that it allows
_USUAL_PENALTIES, _SOLVER_PASSES = 4, 20  # tried by a linear probe, and needed for each
_READING = 300  # operations' worth of time to fetch one stored number and widen it
_UPDATING = 900  # the same to train one weight of a probe on one batch


class Cost(NamedTuple):
    operations: float = 0  # at the machine's peak rate
    seconds: float = 0  # of work too fine-grained to go at that rate
    size: float = 0  # bytes kept


@dataclass(frozen=True)
class Shape:
    """A model, and how it splits some sentences."""

    layers: int  # with layer 0
    width: int
    weights: int
    multiplied: int
    tokens_per_character: float

    @property
    def vector(self) -> int:
        return self.layers * self.width

    def tokens(self, sentences: Sequence[str]) -> float:
        return self.tokens_per_character * sum(map(len, sentences))

    def encoding(self, tokens: float) -> float:
        return tokens * 2 * self.multiplied / 0.72


def job_cost(job: Job, shape_of: Callable[[Checkpoint, Sequence[str]], Shape]) -> Cost:
    inputs, kind = job.inputs, job.recipe.kind
    if kind == "attention-norms":
        sentences = inputs["originals"] + inputs["inversions"]
        shape = shape_of(inputs["encoder"], sentences)
        tokens = shape.tokens(sentences)
        return Cost(1.3 * shape.encoding(tokens), 0, 8 * shape.layers * tokens**2 / len(sentences))
    if kind in ("patches", "direction-patches"):
        texts = [row[0] for row in inputs["rows"]]
        shape = shape_of(inputs["model"].checkpoint, texts)
        tokens = shape.tokens(texts)
        runs = shape.layers * (tokens / len(texts) if kind == "patches" else 23)
        return Cost(shape.encoding(0.4 * runs * tokens), 0, 40 * runs * len(texts))
    if kind == "tsne":
        sample = inputs["sample"].inputs
        points = len(inputs["layers"]) * min(sample["limit"], len(sample["encoding"].sentences))
        return Cost(0, points / 400, 50 * points)
    if kind == "baselines":
        fits = len(inputs["folds"]) * (inputs["name"] != "majority class")
        return Cost(0, fits * (0.1 + len(inputs["texts"]) / 10_000), 8 * len(inputs["texts"]))
    read = [item for item in parts(inputs) if isinstance(item, Vectors)]
    if not read:
        return Cost(0, 0.1)
    shape = shape_of(read[0].checkpoint, read[0].sentences)
    tokens, sentences = shape.tokens(read[0].sentences), len(read[0].sentences)
    if kind == "edge-probes":
        return _edge_probes(inputs, shape)
    if read[0].spans:
        shape = replace(shape, width=shape.width * len(read[0].spans[0]))
    match kind:
        case "gridloc":
            return _gridloc(inputs, shape)
        case "gridloc-maps":
            groups = inputs["runs"].inputs.get("groups", [inputs["runs"]])
            seeds = sum(len(group.inputs["options"]["seeds"]) for group in groups)
            return Cost(_locating(shape, tokens, seeds), 0, 4 * seeds * shape.layers * tokens)
        case "probes" | "fold-probes" | "online-code" | "scalar-mixes":
            return _probes(kind, inputs, shape)
        case "linear-probes":
            solves = min(len(inputs["options"]["penalties"]), _USUAL_PENALTIES)
            passes = solves * _SOLVER_PASSES * len(inputs["fold"].train)
            return Cost(
                passes * shape.vector * _READING, 0.02 * solves * shape.layers, 16 * shape.vector
            )
        case "fold-predictions" if inputs["probes"].recipe.kind is None:  # it trains them too
            return _probes(kind, inputs["probes"].inputs, shape)
        case "saliency" | "fold-saliency" | "distances":
            return Cost(tokens * shape.vector * _READING, 0, 4 * shape.layers * tokens)
        case "explanations":
            explained = inputs["encoding"].sentences
            tokens, path = shape.tokens(explained), 32 * len(explained) * (6 * _HIDDEN + _READING)
            return Cost(shape.vector * (path + 3 * tokens * _READING), 0, 8 * shape.layers * tokens)
        case "erasures":
            return Cost(0, 0.002 * sentences, 16 * shape.layers * sentences)
        case "tokens" | "table-tokens":
            return Cost(0, 5e-6 * tokens, 50 * tokens)
        case "token-samples":
            return Cost(0, 5e-6 * tokens, 2 * shape.vector * inputs["limit"])
    return Cost(sentences * shape.vector * _READING, 0, 8 * shape.layers * sentences)


def _locating(shape: Shape, tokens: float, seeds: int) -> float:
    return tokens * shape.vector * (3 * _HIDDEN * seeds + _READING)


def _gridloc(inputs: dict[str, Any], shape: Shape) -> Cost:
    options = inputs["options"]
    seeds, epochs = len(options["seeds"]), options["epochs"]
    train, *held_out = (shape.tokens(inputs[s].sentences) for s in ("train", "validation", "test"))
    updates = epochs * len(inputs["train"].sentences) / options.get("batch_size", _BATCH)
    operations = epochs * _locating(shape, 2 * train + sum(held_out), seeds)
    return Cost(operations, 0.015 * updates, 8 * seeds * _HIDDEN * shape.width)


def _edge_probes(inputs: dict[str, Any], shape: Shape) -> Cost:
    """Taking each span for one token's work."""
    request, train, epochs = inputs["encoding"], inputs["fold"].train, inputs["options"]["epochs"]
    updates = epochs * math.ceil(len({request.sentences[row] for row in train}) / 32)
    weights = len(request.spans[0]) * shape.layers * (shape.width + 256) * 256
    operations = weights * (12 * epochs * len(train) + _UPDATING * updates)
    return Cost(operations, 0.005 * updates, 4 * shape.layers * len(inputs["fold"].test))


def _probes(kind: str, inputs: dict[str, Any], shape: Shape) -> Cost:
    options = inputs.get("options", inputs)
    rows = (
        inputs["train"].sentences if "train" in inputs else inputs.get("order") or inputs["fold"][0]
    )
    epochs = min(options["epochs"], _EPOCHS_PER_MISS * options.get("patience", PATIENCE))
    # A batch four times as large takes about twice as long.
    updates = epochs * math.ceil(len(rows) / (_BATCH * options.get("batch_size", _BATCH)) ** 0.5)
    weights = shape.vector * options.get("hidden", _HIDDEN)
    operations = updates * weights * _UPDATING * (1 if kind == "scalar-mixes" else _DECAYS)
    return Cost(operations, 0.001 * updates, 4 * weights * (kind in ("probes", "fold-probes")))
