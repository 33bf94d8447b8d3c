"""One object for the profile, the flags and the notebook parameters."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from lib.corpora.readers.reading import is_table, table_name
from lib.errors import InputError, unknown
from lib.models.facts import POOLINGS, PRECISIONS
from probebook.corpora.tasks import SPAN_TASKS, TASK_FILES, Sizes
from probebook.paths import EXAMPLE_TABLE

# These are recorded by content, or not at all since they change no result.
LOCATIONS = (
    *("model", "models", "tokenizer", "compare", "other_models"),
    *("data", "table", "pairs", "test", "device", "out", "replay"),
)
_CHOICES = {"precision": PRECISIONS, "pooling": POOLINGS, "probe": ("mlp", "linear", "means")}
# Tells a kernel which chapter the build is running.
CHAPTER_VARIABLE = "_PROBEBOOK_CHAPTER"
# Tells it to keep those of the edition's results that are not out of date.
RENEWING_VARIABLE = "_PROBEBOOK_RENEWING"


@dataclass(frozen=True)
class Settings:
    """Make one with `from_parameters`. A size of None means all that the source has."""

    train_size: int | None
    validation_size: int | None
    test_size: int | None
    seeds: int
    epochs: int
    tsne_points: int
    gridloc_seeds: int
    gridloc_epochs: int
    gridloc_learning_rate: float
    gridloc_train_size: int | None = None
    length_train_size: int | None = None
    recipe_train_size: int | None = None  # None takes train_size
    mix_learning_rate: float = 1e-2
    span_train_size: int | None = None
    span_seeds: int = 3
    span_epochs: int = 40
    test_pairs: int = 100
    null_train_size: int = 2_000
    null_draws: int = 1
    other_train_size: int = 3_000
    other_models: str | None = "roberta-base,gpt2"  # None is the model itself, untrained
    most_tasks: int = len(TASK_FILES)
    profile: str = "quick"
    model: str = "bert-base-uncased"
    models: str | None = None
    tokenizer: str | None = None
    compare: tuple[str, ...] = ()
    data: str = "builtin"
    encoding: str | None = None
    table: str | None = None
    pairs: str | None = None
    text_column: str | None = None
    text2_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    span_column: str | None = None
    word_column: str | None = None
    sheet: str | None = None
    regression: bool | None = None
    probe: str = "mlp"
    pooling: str = "mean"
    only_layers: tuple[int, ...] | None = None
    special_tokens: bool = False
    test: tuple[str, ...] = ()
    tasks: tuple[str, ...] = tuple(TASK_FILES)
    target_cap: bool = True
    cross_fit: bool = False
    device: str | None = None
    precision: str = "float32"
    out: str | None = None
    replay: str | None = None

    @property
    def sizes(self) -> Sizes:
        # The verdicts' intervals and the token rankings rest on the test split.
        firm_test = self.profile in ("reference", "edition")
        return Sizes(self.train_size, self.validation_size, self.test_size, firm_test)

    @property
    def model_list(self) -> list[str]:
        return [name.strip() for name in (self.models or "").split(",") if name.strip()]

    @property
    def recorded(self) -> dict[str, Any]:
        """The settings that are written down with results."""
        return {name: value for name, value in asdict(self).items() if name not in LOCATIONS}

    def wants(self, table: str) -> bool:
        """Whether a table, or a span task, is chosen, as it is when there was no choice."""
        return table in self.tasks or self.tasks == tuple(TASK_FILES)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> "Settings":
        """The profile, overridden by those parameters that are settings and are not None."""
        given = {
            field.name: _checked(field.name, parameters[field.name])
            for field in fields(cls)
            if parameters.get(field.name) is not None and field.name != "tasks"
        }
        if parameters.get("tasks") is not None:
            path = Path(given.get("table") or given.get("data", ""))
            table = table_name(path if "table" in given or is_table(path) else EXAMPLE_TABLE)
            given["tasks"] = _task_names(parameters["tasks"], [*TASK_FILES, *SPAN_TASKS, table])
        profile = given.get("profile", "quick")
        if profile not in PROFILES:
            raise unknown("profile", profile, PROFILES)
        settings = replace(PROFILES[profile], **given)
        return replace(settings, model=next(iter(settings.model_list), settings.model))


PROFILES = {
    "smoke": Settings(
        train_size=120,
        validation_size=40,
        test_size=60,
        seeds=2,
        epochs=2,
        tsne_points=40,
        gridloc_seeds=2,
        gridloc_epochs=2,
        gridloc_learning_rate=1e-3,
        span_seeds=2,
        span_epochs=2,
        test_pairs=4,
        other_models=None,
    ),
    "quick": Settings(
        train_size=400,
        validation_size=80,
        test_size=240,
        seeds=3,
        epochs=40,
        tsne_points=400,
        gridloc_seeds=3,
        gridloc_epochs=10,
        gridloc_learning_rate=1e-3,
        span_train_size=256,
        span_seeds=1,
        span_epochs=8,
        test_pairs=6,
        other_models="distilgpt2",
        most_tasks=2,
    ),
    "reference": Settings(
        train_size=10_000,
        validation_size=1_000,
        test_size=1_500,
        seeds=3,
        epochs=200,
        tsne_points=2_000,
        gridloc_seeds=5,
        gridloc_epochs=30,
        gridloc_learning_rate=1e-3,
        gridloc_train_size=3_000,
    ),
    "paper": Settings(
        train_size=None,
        validation_size=None,
        test_size=None,
        seeds=3,
        epochs=200,
        tsne_points=4_000,
        gridloc_seeds=20,
        gridloc_epochs=30,
        gridloc_learning_rate=1e-4,
        mix_learning_rate=1e-3,
        span_epochs=200,
        null_train_size=10_000,
        other_train_size=10_000,
    ),
}
PROFILES["edition"] = replace(
    PROFILES["reference"],
    gridloc_seeds=20,
    length_train_size=20_000,
    recipe_train_size=60_000,
    null_train_size=4_000,
    null_draws=3,
    cross_fit=True,
    # At the sizes of `reference`, the spans and the other models would add many hours.
    span_train_size=5_000,
    span_epochs=16,
    other_train_size=2_000,
)

# Below these, a task cannot give every class ten training sentences and a held-out one.
_LEAST = {
    "train_size": 100,
    "gridloc_train_size": 100,
    "length_train_size": 100,
    "recipe_train_size": 100,
    "null_train_size": 100,
    "other_train_size": 100,
    "span_train_size": 100,
    "validation_size": 20,
    "test_size": 20,
    "tsne_points": 20,
    "test_pairs": 4,
    "gridloc_seeds": 0,  # with which a report leaves GridLoc out
}


def _checked(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if name == "models" and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if name in ("target_cap", "cross_fit", "regression", "special_tokens"):
        valid, expected = isinstance(value, bool), "True or False"
    elif name.endswith("learning_rate"):
        valid, expected = type(value) in (int, float) and 0 < value <= 1, "a number in (0, 1]"
    elif name in _CHOICES:
        valid, expected = value in _CHOICES[name], " or ".join(_CHOICES[name])
    elif name == "only_layers":
        numbers = [str(n).strip() for n in (value if np.ndim(value) else str(value).split(","))]
        valid, expected = (
            bool(numbers) and all(map(str.isdecimal, numbers)),
            "a list, as in --layers 4,8",
        )
        value = tuple(sorted(set(map(int, numbers)))) if valid else value
    elif name in ("test", "compare"):
        return tuple(map(str, value if isinstance(value, list | tuple) else [value]))
    elif isinstance(getattr(PROFILES["edition"], name), int):
        least = _LEAST.get(name, 1)
        valid, expected = type(value) is int and value >= least, f"a whole number from {least}"
    else:
        # papermill reads a folder called 2024 as a number.
        value = str(value) if isinstance(value, Path) or type(value) is int else value
        valid, expected = isinstance(value, str) and bool(value.strip()), "a name or a path"
    if not valid:
        raise InputError(f"The parameter {name} is {value!r}. Give {expected}.")
    return value


def _task_names(value: Any, allowed: list[str]) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else str(value).split(",")
    known = {name.casefold(): name for name in allowed}
    chosen = set()
    for name in [str(name).strip() for name in names] or [""]:
        if name.casefold() not in known:
            raise unknown("task", name, allowed)
        chosen.add(known[name.casefold()])
    return tuple(name for name in dict.fromkeys(allowed) if name in chosen)
