"""The parts of a rule, and whether their intervals meet it."""

import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lib.errors import Unavailable
from lib.models.facts import PAPERS_DEPTH
from lib.stats.bootstrap import as_if, interval
from lib.support.depths import matching_layer

MET, OPEN, MISSED = "met", "open", "missed"
_MULTIPLES = (2, 3, 5, 10, 30, 100)
_ORDER = (MISSED, OPEN, MET)
_RELATIONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Check:
    """A statistic with its interval, and what is asked of it.

    Attributes:
        bounds: (relation, threshold) pairs that must all be true.
        role: `required`; `alternative`, of which one is enough; or `beside`, which decides nothing.
        exact: Nothing was sampled, so there is no interval to show.
        drawn: The interval is the bootstrap's, and so narrows with more data.
    """

    label: str
    value: float
    low: float
    high: float
    bounds: tuple[tuple[str, float], ...]
    digits: int = 2
    role: str = "required"
    exact: bool = False
    drawn: bool = False

    @property
    def outcome(self) -> str:
        """Met if all of the interval is within the bounds, and missed if none of it is."""
        if math.isnan(self.value):
            return OPEN
        ends = [round(end, 9) for end in (self.low, self.high)]  # 0.3 - 0.2 must reach 0.1
        passed = [[_RELATIONS[r](end, limit) for end in ends] for r, limit in self.bounds]
        return MET if all(map(all, passed)) else OPEN if all(map(any, passed)) else MISSED

    @property
    def asked(self) -> str:
        """Such as `≥ 0.1`."""
        text = " and ".join(f"{relation} {limit:.3g}" for relation, limit in self.bounds)
        return text.replace(">=", "≥").replace("<=", "≤").replace("-", "−")

    @property
    def found(self) -> str:
        """Such as `0.42 [0.38, 0.45]`, with more digits if a number would pass for a threshold."""
        if math.isnan(self.value):
            return "undefined"
        numbers, digits = (self.value, self.low, self.high), self.digits
        while any(round(n, digits) == at != round(n, 9) for n in numbers for _, at in self.bounds):
            digits += 1
        value, low, high = (f"{n:z.{digits}f}" for n in numbers)
        text = value if self.exact else f"{value} [{low}, {high}]"
        return text.replace("-", "−").replace("inf", "∞")


# Turns results into a rule's checks, or raises `Unavailable` with the reason.
Statistic = Callable[[Any], list[Check]]


def require(label: str, draws: Any, *bounds: Any, digits: int = 2) -> Check:
    """Such as `require("gain", gain, ">=", 0.1)`, or with two bounds `">=", 7, "<=", 11`.

    Args:
        draws: The sample's value and then each draw's, as from `bootstrap`; or one number.
    """
    pairs = tuple(zip(bounds[::2], bounds[1::2], strict=True))
    exact = np.size(draws) == 1
    return Check(label, *interval(draws), pairs, digits, exact=exact, drawn=not exact)


def beside(label: str, draws: Any, *bounds: Any, digits: int = 2) -> Check:
    """A figure to show with the rule's own, with or without bounds."""
    return replace(require(label, draws, *bounds, digits=digits), role="beside")


def either(*checks: Check) -> list[Check]:
    return [replace(check, role="alternative") for check in checks]


def part_of(part: str, statistic: Statistic) -> Statistic:
    """The same statistic, for a dict in which its results are one part."""

    def of_part(results: Mapping[str, Any]) -> list[Check]:
        if part not in results:
            raise Unavailable("The model or the data does not allow it.")
        return statistic(results[part])

    return of_part


def outcome(checks: Sequence[Check]) -> str:
    """One clear miss fails a rule, and it is met only if every part clearly is."""
    parts = [check.outcome for check in checks if check.role == "required"]
    if alternatives := [check.outcome for check in checks if check.role == "alternative"]:
        parts.append(max(alternatives, key=_ORDER.index))
    return min(parts, key=_ORDER.index)


def beside_the_paper(checks: Sequence[Check], published: Mapping[str, float]) -> str:
    """Sentences on whether each interval holds the paper's number, to the digits that it shows."""
    sides: dict[str, list[str]] = {"inside": [], "outside": []}
    for check in checks:
        if check.label not in published or check.exact or math.isnan(check.value):
            continue
        low, theirs, high = np.round([check.low, published[check.label], check.high], check.digits)
        number = f"{published[check.label]:g}".replace("-", "−")
        sides["inside" if low <= theirs <= high else "outside"].append(f"{number} ({check.label})")
    return " ".join(
        f"Published, and {side} our interval: {'; '.join(numbers)}."
        for side, numbers in sides.items()
        if numbers
    )


def data_wanted(checks: Sequence[Check], recompute: Callable[[], list[Check]]) -> str:
    """A sentence on how much data would decide an open rule, if its values stayed as they are."""
    if not any(check.drawn for check in checks):
        return ""

    def decides(times: int) -> bool:
        with as_if(times):
            narrower = recompute()
        if summary(narrower) == summary(checks) and all(check.digits for check in checks):
            narrower = [_narrowed(check, times**-0.5) for check in checks]  # its draws were saved
        return outcome(narrower) != OPEN

    if (enough := bisect_left(_MULTIPLES, True, key=decides)) < len(_MULTIPLES):
        return f"About {_MULTIPLES[enough]} times the test data and seeds would decide it."
    return f"Even {_MULTIPLES[-1]} times the test data and seeds might not decide it."


def _narrowed(check: Check, share: float) -> Check:
    low, high = (check.value + share * (end - check.value) for end in (check.low, check.high))
    return replace(check, low=low, high=high)


def summary(checks: Sequence[Check]) -> str:
    """The values that decide, in one line."""
    return "; ".join(f"{c.label}: {c.found}" for c in checks if c.role != "beside")


def as_in_bert(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of the layers at the depths of BERT-base's 1 to 12, which the rules name.

    A shallow model's layers repeat.
    """
    depth, layers = max(table.columns), pd.RangeIndex(1, PAPERS_DEPTH + 1, name="layer")
    return table[matching_layer(layers, PAPERS_DEPTH, depth)].set_axis(layers, axis=1)


def peak(by_layer: pd.DataFrame) -> pd.Series:
    """Each row's first highest layer from 1, on a scale where the model's last layer is 12."""
    blocks = by_layer.loc[:, 1:].round(9)  # equal counts must tie
    return blocks.idxmax(axis=1) * PAPERS_DEPTH / max(blocks.columns)
