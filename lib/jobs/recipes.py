"""Heavy work as jobs: a function and its inputs, with a key known before it runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lib.store.vectors import Vectors
from lib.support.code import code_digest
from lib.support.digests import digest
from lib.support.versions import VERSIONS


@dataclass(frozen=True)
class Recipe:
    """A function that makes jobs when it is called. See `recipe`."""

    function: Callable[..., Any]
    kind: str | None
    version: int
    returns: type | None
    gaps: bool = False

    def __call__(self, **inputs: Any) -> "Job":
        return Job(self, inputs)


def recipe(
    kind: str | None = None, *, version: int = 1, returns: type | None = None, gaps: bool = False
) -> Callable[[Callable[..., Any]], Recipe]:
    """Turn a function into a maker of jobs.

    Inputs are JSON values, other jobs, `Vectors` and checkpoints, which reach the function as
    results, encodings and encoders. Parameters named `device` and `journal` are filled in,
    outside the key.

    Args:
        kind: Where the store keeps the results. None marks a cheap step that is not kept.
        version: For a kind that `VERSIONS` does not list.
        returns: The dataclass that the function returns, if it does.
        gaps: NaN in its tensors marks a missing value, and not a fault.
    """
    return lambda function: Recipe(function, kind, VERSIONS.get(kind or "", version), returns, gaps)


def step(function: Callable[..., Any], *arguments: Any, **options: Any) -> "Job":
    """A job that is not kept: `function`, once the jobs among its arguments have their results."""
    return Job(_CALL, {"function": function, "arguments": arguments, "options": options})


_CALL = Recipe(lambda function, arguments, options: function(*arguments, **options), None, 1, None)


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """A placeholder for a result."""

    recipe: Recipe
    inputs: dict[str, Any]

    @cached_property
    def key(self) -> str:
        function = self.recipe.function
        # The library's own code has versions. That of a notebook changes without warning.
        code = [] if function.__module__.startswith("lib.") else [code_digest(function)]
        name = self.recipe.kind or function.__name__
        return digest(name, self.recipe.version, self.inputs, *code)

    def pipe(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> "Job":
        """As `DataFrame.pipe`. The other arguments may be placeholders too."""
        return step(function, self, *arguments, **options)


def parts(value: Any) -> Iterator[Job | Vectors]:
    """The jobs and requests in nested dicts, lists and tuples, but not those inside a job."""
    if isinstance(value, Job | Vectors):
        yield value
    elif isinstance(value, dict | list | tuple) and not _is_plain(value):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts(item)


def _is_plain(items: Any) -> bool:
    """Whether it is a list of labels or sentences, too long to look through one by one."""
    return isinstance(items, list) and set(map(type, items)) <= {int, float, str}
