"""The uncertainty of a mean of paired differences, each between -1 and 1.

A t interval over the differences and two imagined items, one that fell from 1 to 0 and one that
rose from 0 to 1. For binary scores that is Bonett and Price's adjusted interval for paired
proportions. Without them, a sample in which the rare flips happen not to occur looks certain.
It needs only sums, and draws no random numbers.
"""

import heapq
from collections.abc import Callable
from math import sqrt

from opengrade.core.result import TOLERANCE, SkipReason
from opengrade.gate.columns import ERRORED, EXCUSED_SKIP, NO_ANSWER, PASSED, SKIP, Value
from opengrade.gate.comparison import Cases, Change, Difference, Flip, Moments, Move, Unknown
from opengrade.gate.student import chance_below, quantile
from opengrade.gate.trials import Average

CONFIDENCE = 0.95
# With fewer pairs, finding no difference says more about the sample than about the systems.
ENOUGH_PAIRS = 20

# An item's id, its position in the candidate, and its position in the baseline.
Place = tuple[str, str, str]
# Sorts by the size of the change, and then the earliest first.
_Listed = tuple[float, int, Place, float, float]


def interval(moments: Moments) -> tuple[float, float]:
    centre, error, freedom = _adjusted(moments)
    margin = error * quantile((1 + CONFIDENCE) / 2, freedom)
    return max(centre - margin, -1.0), min(centre + margin, 1.0)


def chance_of_fall(moments: Moments) -> float:
    """The two-sided p-value of a fall, which is under 5% exactly when the interval is below 0."""
    centre, error, freedom = _adjusted(moments)
    return min(2 * chance_below(centre / error, freedom), 1.0)


def _adjusted(moments: Moments) -> tuple[float, float, int]:
    n = moments.n + 2
    centre = moments.total / n
    variance = (moments.squares + 2 - n * centre**2) / (n - 1)
    return centre, sqrt(variance / n), n - 1


class _Sums:
    __slots__ = ("n", "squares", "total")

    def __init__(self) -> None:
        self.n, self.total, self.squares = 0, 0.0, 0.0

    def add(self, difference: float) -> None:
        self.n += 1
        self.total += difference
        self.squares += difference * difference


def _moments(*parts: _Sums) -> Moments:
    return Moments(
        n=sum(part.n for part in parts),
        total=sum(part.total for part in parts),
        squares=sum(part.squares for part in parts),
    )


class _Unknown:
    __slots__ = ("best", "partly", "worst")

    def __init__(self) -> None:
        self.worst, self.best, self.partly = _Sums(), _Sums(), 0

    def add(self, was: float | None, now: float | None) -> None:
        """None stands for a score that may be anything from 0 to 1."""
        self.worst.add((now or 0.0) - (1.0 if was is None else was))
        self.best.add((1.0 if now is None else now) - (was or 0.0))

    def widen(self, was: float, now: float, old_share: float, new_share: float) -> None:
        """These shares of a pair's two means may be anything from 0 to 1."""
        if old_share or new_share:
            self.partly += 1
            self.worst.total -= new_share * now + old_share * (1 - was)
            self.best.total += new_share * (1 - now) + old_share * was

    def total(self) -> Unknown:
        items = self.worst.n + self.partly
        return Unknown(
            items=items, worst=self.worst.total, best=self.best.total, partly=self.partly
        )


class Pairs:
    """Lists up to `listed` items of each kind. An item absent from a run is excused there."""

    def __init__(self, listed: int = 0) -> None:
        self._listed = listed
        # It is told of each item that moved.
        self.watch: Callable[[Place, Move], None] | None = None
        self._paired, self._edited, self._certain = _Sums(), _Sums(), _Sums()
        self._errors, self._skips, self._dataset = _Unknown(), _Unknown(), _Unknown()
        self._failing: list[_Listed] = []
        self._passing: list[_Listed] = []
        self._fell: list[_Listed] = []
        self._before = 0.0
        self._better = self._worse = self._newly_failing = self._newly_passing = 0
        self._lost = self._unanswered = 0
        # Beyond the pairs.
        self._old_scored = self._new_scored = self._old_eligible = self._new_eligible = 0

    def add(
        self,
        old: str,
        before: Value,
        new: str,
        after: Value,
        place: Place | None,
        edited: bool = False,
    ) -> None:
        """Takes each run's mark and value. `place` is None unless the item is in both runs."""
        self._unanswered += old == NO_ANSWER
        if isinstance(before, str) or isinstance(after, str):
            # Rightly declining is the best that a run can do, and so as good as a score of 1.
            if before == SkipReason.UNANSWERABLE != after:
                old, before = PASSED, 1.0
            elif after == SkipReason.UNANSWERABLE and old != EXCUSED_SKIP:
                new, after = PASSED, 1.0
        if isinstance(before, str) or isinstance(after, str):
            self._add_unpaired(old, before, new, after, shared=place is not None, edited=edited)
            return
        change = after - before
        self._paired.add(change)
        if edited:
            self._edited.add(change)
            self._dataset.add(before, None)
        self._before += before
        if -TOLERANCE <= change <= TOLERANCE:
            return
        if change > 0:
            move = Move.BETTER
            self._better += 1
            if new == PASSED != old:
                move = Move.NEWLY_PASSING
                self._newly_passing += 1
                self._list(self._passing, place, before, after)
        else:
            self._worse += 1
            if old == PASSED != new:
                move = Move.NEWLY_FAILING
                self._newly_failing += 1
                self._list(self._failing, place, before, after)
            else:
                move = Move.WORSE
                self._list(self._fell, place, before, after)
        if self.watch and place:
            self.watch(place, move)

    def add_averages(
        self, old: Average, new: Average, place: Place | None, edited: bool = False
    ) -> None:
        """Takes an item of several rows, which is still one pair."""
        doubtful = old.errors or new.errors or new.new_skips or new.missing
        was, now = (
            1.0 if each.value == SkipReason.UNANSWERABLE else each.value for each in (old, new)
        )
        if isinstance(was, str) or isinstance(now, str):
            old = Average(ERRORED, "") if old.errors else old
            new = Average(ERRORED, "") if new.errors or new.new_skips else new
        elif old.mark != EXCUSED_SKIP or new.mark != EXCUSED_SKIP:
            self._errors.widen(was, now, old.errors, new.errors)
            self._skips.widen(was, now, 0, new.new_skips)
            self._dataset.widen(was, now, 0, new.missing)
            if not (doubtful or edited):
                self._certain.add(now - was)
        self.add(old.mark, old.value, new.mark, new.value, place, edited)

    def _add_unpaired(
        self, old: str, before: Value, new: str, after: Value, *, shared: bool, edited: bool
    ) -> None:
        was = None if isinstance(before, str) else before
        now = None if isinstance(after, str) else after
        self._old_scored += was is not None
        self._new_scored += now is not None
        self._old_eligible += old != EXCUSED_SKIP
        self._new_eligible += new != EXCUSED_SKIP
        self._lost += shared and was is not None
        if old in (EXCUSED_SKIP, SKIP):
            return  # It has no score to fall from, and must not make up for another's fall.
        if new == EXCUSED_SKIP:
            self._dataset.add(was, None)
        elif new == SKIP:
            self._skips.add(was, None)
        else:
            self._errors.add(was, None if edited else now)

    def _list(self, flips: list[_Listed], place: Place | None, before: float, after: float) -> None:
        if place and self._listed:
            heapq.heappush(flips, (abs(after - before), -self._paired.n, place, before, after))
            if len(flips) > self._listed:
                heapq.heappop(flips)

    def difference(self) -> Difference:
        paired = _moments(self._paired)
        n = paired.n
        low, high = interval(paired) if n else (None, None)
        return Difference(
            pairs=n,
            baseline_mean=self._before / n if n else None,
            candidate_mean=(self._before + paired.total) / n if n else None,
            difference=paired.mean if n else None,
            low=low,
            high=high,
            change=self._change(low or 0.0, high or 0.0),
            better=self._better,
            worse=self._worse,
            newly_failing=self._newly_failing,
            newly_passing=self._newly_passing,
            failing=_flips(self._failing),
            passing=_flips(self._passing),
            fell=_flips(self._fell),
            no_longer_scored=self._lost,
            candidate_scored=n + self._new_scored,
            candidate_eligible=n + self._new_eligible,
            baseline_scored=n + self._old_scored,
            baseline_eligible=n + self._old_eligible,
            baseline_missing_outputs=self._unanswered,
            cases=Cases(
                paired=paired,
                worst=_moments(self._paired, self._errors.worst),
                best=_moments(self._paired, self._errors.best),
                with_skips=_moments(self._paired, self._errors.worst, self._skips.worst),
                edited=_moments(self._edited),
                certain=_moments(self._certain),
                errors=self._errors.total(),
                skips=self._skips.total(),
                dataset=self._dataset.total(),
            ),
        )

    def _change(self, low: float, high: float) -> Change:
        if high < 0 or low > 0:
            return Change.WORSE if high < 0 else Change.BETTER
        if self._paired.n < ENOUGH_PAIRS:
            return Change.TOO_FEW
        return Change.NOISE if self._better or self._worse else Change.SAME


def _flips(listed: list[_Listed]) -> list[Flip]:
    return [
        Flip(item_id=item_id, position=here, baseline_position=there, before=before, after=after)
        for _, _, (item_id, here, there), before, after in sorted(listed, reverse=True)
    ]
