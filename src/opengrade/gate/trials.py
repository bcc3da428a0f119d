"""An item that has several rows: one for each trial, or for each turn of its conversation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import comb
from typing import NamedTuple

from opengrade.core.result import SkipReason
from opengrade.gate.columns import (
    ERRORED,
    EXCUSED_SKIP,
    FAILED,
    FAILING,
    NO_ANSWER,
    PASSED,
    SKIP,
    Value,
)
from opengrade.gate.summary import MetricStats, TrialStats

# These keep the figures of every metric within a run's record.
MAX_K = 32
FLAKY_LISTED = 5


class Cell(NamedTuple):
    """One metric's result on one row."""

    trial: int | None
    turn: int | None
    mark: str
    value: Value


class Average(NamedTuple):
    """An item's mean over its scored rows, and the shares of it that are unknown."""

    mark: str
    value: Value
    errors: float = 0.0
    new_skips: float = 0.0
    missing: float = 0.0


def _by_trial(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Leaves out the excused rows. One that rightly declined scores 1, if any other counts."""
    trials = defaultdict[int | None, list[Cell]](list)
    if any(cell.mark != EXCUSED_SKIP for cell in cells):
        for cell in cells:
            if cell.value == SkipReason.UNANSWERABLE:
                trials[cell.trial].append(cell._replace(mark=PASSED, value=1.0))
            elif cell.mark != EXCUSED_SKIP:
                trials[cell.trial].append(cell)
    return list(trials.values())


def average(cells: Sequence[Cell], baseline: Sequence[Cell] = (), missing: float = 0.0) -> Average:
    """Trials weigh the same, whatever their turns. A skip is new unless the baseline has it."""
    old_skips = {(cell.trial, cell.turn) for cell in baseline if cell.mark == SKIP}
    total = known = errors = skips = 0.0
    marks = set()
    for turns in _by_trial(cells):
        weight = 1 / len(turns)
        for cell in turns:
            marks.add(cell.mark)
            if not isinstance(cell.value, str):
                total, known = total + weight * cell.value, known + weight
            elif cell.mark == ERRORED:
                errors += weight
            elif (cell.trial, cell.turn) not in old_skips:
                skips += weight
    if not marks:
        declined = any(cell.value == SkipReason.UNANSWERABLE for cell in cells)
        return Average(EXCUSED_SKIP, SkipReason.UNANSWERABLE if declined else "", missing=missing)
    if not known:
        return Average(ERRORED if errors else SKIP, "")
    mark = NO_ANSWER if NO_ANSWER in marks else FAILED if marks & FAILING else PASSED
    shares = errors / (known + errors), skips / (known + errors + skips)
    return Average(mark, total / known, *shares, missing)


class TrialTally:
    """One metric's trials over some items. A trial passes if all of its turns do."""

    def __init__(self) -> None:
        # Items, by how many of their trials passed and failed. The other trials are unknown.
        self._outcomes: Counter[tuple[int, int]] = Counter()
        self._flaky: dict[str, str] = {}

    def add(self, item_id: str, cells: Sequence[Cell], failing_place: str = "") -> None:
        trials = [{cell.mark for cell in turns} for turns in _by_trial(cells)]
        if not trials:
            return
        failed = sum(not FAILING.isdisjoint(marks) for marks in trials)
        self._outcomes[trials.count({PASSED}), failed] += 1
        if failed and {PASSED} in trials and failing_place and len(self._flaky) < FLAKY_LISTED:
            self._flaky[item_id] = failing_place

    def fill(self, stats: MetricStats, trials: int) -> None:
        """Gives the stats their figures, for a run with this many trials of each item."""
        outcomes, items = self._outcomes, self._outcomes.total()
        if trials < 2 or not items:
            return

        def all_among(chosen: Callable[[int, int], int]) -> list[float]:
            """For each k, the chance that k trials, drawn from an item's, are all chosen."""
            return [
                sum(n * comb(chosen(p, f), k) for (p, f), n in outcomes.items())
                / (items * comb(trials, k))
                for k in range(1, min(trials, MAX_K) + 1)
            ]

        stats.pass_all_k = _rounded(all_among(lambda passed, _: passed))
        stats.pass_at_k = _rounded([1 - x for x in all_among(lambda passed, _: trials - passed)])
        unknown = sum(n * (trials - p - f) for (p, f), n in outcomes.items())
        best = all_among(lambda _, failed: trials - failed) if unknown else None
        stats.trials = TrialStats(
            items=items,
            unknown=unknown,
            pass_all_k_at_best=best and _rounded(best),
            flaky=sum(n for (p, f), n in outcomes.items() if p and f),
            flaky_items=self._flaky,
        )


def _rounded(chances: list[float]) -> list[float]:
    return [round(each, 10) for each in chances]
