"""How well a judge's PASS and FAIL agree with labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from random import Random
from statistics import quantiles
from typing import NamedTuple

from pydantic import BaseModel

from opengrade.core.encoding import digest
from opengrade.core.result import TOLERANCE

DRAWS = 20_000
# With fewer items of either label in either half, a tuned threshold is noise.
MIN_PER_LABEL = 5


class Judged(NamedTuple):
    group: str  # Items about one question stay on one side of a split.
    good: bool  # By the label.
    score: float


class Confusion(BaseModel):
    good_passed: int
    good_failed: int
    bad_passed: int
    bad_failed: int


class Interval(BaseModel):
    value: float
    low: float
    high: float


class Agreement(BaseModel):
    confusion: Confusion
    # Null unless both labels occur.
    balanced_accuracy: Interval | None
    kappa: Interval | None


class Tuning(BaseModel):
    threshold: float
    chosen_on: int
    checked_on: int
    # Both on the items that the choice never saw.
    balanced_accuracy: Interval | None
    balanced_accuracy_at_present: Interval | None


def _balanced_accuracy(
    good_passed: float, good_failed: float, bad_passed: float, bad_failed: float
) -> float:
    return (good_passed / (good_passed + good_failed) + bad_failed / (bad_passed + bad_failed)) / 2


def _kappa(good_passed: float, good_failed: float, bad_passed: float, bad_failed: float) -> float:
    good, bad = good_passed + good_failed, bad_passed + bad_failed
    passed, failed = good_passed + bad_passed, good_failed + bad_failed
    return (
        2 * (good_passed * bad_failed - good_failed * bad_passed) / (good * failed + bad * passed)
    )


def _cells(pairs: Iterable[tuple[bool, bool]]) -> list[int]:
    counts = Counter(pairs)
    return [counts[good, passed] for good in (True, False) for passed in (True, False)]


def balanced_accuracy(pairs: Iterable[tuple[bool, bool]]) -> float:
    return _balanced_accuracy(*_cells(pairs))


def first_half(groups: Iterable[str]) -> set[str]:
    """Returns the questions to choose on. The others are kept for checking the choice."""
    return set(sorted(set(groups), key=digest)[::2])


def thresholds_for(scores: Iterable[float], present: float) -> list[float]:
    """They are rounded down, so that the figure as printed is the one that was checked."""
    return sorted({present} | ({int(score * 100 + TOLERANCE) / 100 for score in scores} - {0.0}))


def agreement(pairs: Iterable[tuple[bool, bool]]) -> Agreement:
    """Measures the agreement of (labelled good, passed) pairs, with 95% intervals."""
    cells = _cells(pairs)
    confusion = Confusion(**dict(zip(Confusion.model_fields, cells, strict=True)))
    if not (sum(cells[:2]) and sum(cells[2:])):
        return Agreement(confusion=confusion, balanced_accuracy=None, kappa=None)
    # The table's Jeffreys posterior. A bootstrap would call ten right out of ten a certainty.
    # Gamma draws are Dirichlet ones but for their sum, on which neither statistic depends.
    draw = Random(0).gammavariate
    tables = [[draw(cell + 0.5, 1) for cell in cells] for _ in range(DRAWS)]

    def estimate(statistic: Callable[..., float]) -> Interval:
        value = statistic(*cells)
        low, *_, high = quantiles((statistic(*table) for table in tables), n=40)
        return Interval(value=value, low=min(low, value), high=max(high, value))

    return Agreement(
        confusion=confusion, balanced_accuracy=estimate(_balanced_accuracy), kappa=estimate(_kappa)
    )


def tune(items: Sequence[Judged], present: float) -> Tuning | None:
    """Choose the best threshold on half of the questions, and measure it on the other half."""
    choosing = first_half(item.group for item in items)
    first = [item for item in items if item.group in choosing]
    second = [item for item in items if item.group not in choosing]
    counts = (
        sum(i.good == good for i in half) for half in (first, second) for good in (True, False)
    )
    if min(counts) < MIN_PER_LABEL:
        return None

    def pairs(half: list[Judged], threshold: float) -> list[tuple[bool, bool]]:
        return [(item.good, item.score >= threshold - TOLERANCE) for item in half]

    def merit(threshold: float) -> tuple[float, float]:
        accuracy = balanced_accuracy(pairs(first, threshold))
        return round(accuracy, 9), -abs(threshold - present)

    best = max(thresholds_for((item.score for item in first), present), key=merit)
    return Tuning(
        threshold=best,
        chosen_on=len(first),
        checked_on=len(second),
        balanced_accuracy=agreement(pairs(second, best)).balanced_accuracy,
        balanced_accuracy_at_present=agreement(pairs(second, present)).balanced_accuracy,
    )
