"""The geometry of the charts that the templates draw."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from math import ceil, floor
from typing import NamedTuple

from opengrade.gate.comparison import Difference


class Point(NamedTuple):
    """One score on a trend. `tone` is a verdict, and colours the dot."""

    when: datetime
    value: float
    href: str | None = None
    tone: str | None = None


def reach(differences: Iterable[Difference]) -> float:
    """Half the width of an axis around zero that holds every interval."""
    widest = max((abs(end or 0) for d in differences for end in (d.low, d.high)), default=0)
    return next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0) if widest <= step)


def span(points: Sequence[Point]) -> tuple[float, float]:
    """The tenths around the values; at least two, so that noise does not look like a cliff."""
    values = [point.value for point in points]
    high = min(max(ceil(max(values) * 10 - 1e-9), 2), 10)
    return min(floor(min(values) * 10 + 1e-9), high - 2) / 10, high / 10
