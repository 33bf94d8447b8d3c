"""Heavy work as jobs: a function and its inputs, with a key known before it runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lib.store.vectors import Vectors
from lib.support.digests import digest


@dataclass(frozen=True)
class Recipe:
    """A function that makes jobs when it is called. See `recipe`."""

    function: Callable[..., Any]
    kind: str | None
    version: int
    returns: type | None

    def __call__(self, **inputs: Any) -> "Job":
        return Job(self, inputs)


def recipe(
    kind: str | None = None, *, version: int = 1, returns: type | None = None
) -> Callable[[Callable[..., Any]], Recipe]:
    """Turn a function into a maker of jobs.

    Inputs are JSON values, other jobs, `Vectors` and checkpoints, which reach the function as
    results, encodings and encoders. Parameters named `device` and `journal` are filled in,
    outside the key.

    Args:
        kind: Where the store keeps the results. None marks a cheap step that is not kept.
        version: Raise it whenever the same inputs would give another result.
        returns: The dataclass that the function returns, if it does.
    """
    return lambda function: Recipe(function, kind, version, returns)


@dataclass(frozen=True, eq=False)
class Job:
    recipe: Recipe
    inputs: dict[str, Any]

    @cached_property
    def key(self) -> str:
        name = self.recipe.kind or self.recipe.function.__name__
        return digest(name, self.recipe.version, self.inputs)


def parts(value: Any) -> Iterator[Job | Vectors]:
    """The jobs and requests in nested dicts, lists and tuples, but not those inside a job."""
    if isinstance(value, Job | Vectors):
        yield value
    elif isinstance(value, dict | list | tuple) and not is_plain(value):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts(item)


def is_plain(items: Any) -> bool:
    """Whether it is a list of labels or sentences, too long to look through one by one."""
    return isinstance(items, list) and set(map(type, items)) <= {int, float, str}
