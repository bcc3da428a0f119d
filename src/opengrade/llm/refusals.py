"""What a provider's 429s show: a quota, or a share of calls that is refused at any pace."""

from collections import deque
from math import sqrt
from typing import NamedTuple

# A spell lasts from one refusal to another, and has at least this many served calls.
SPELL_CALLS = 12
# A mean rate is taken over at least this time.
SERVED_SECONDS = 10.0

# After so many refusals at a pace that the provider has already served, they are no quota's.
NEEDLESS_REFUSALS = 3
MOST_AT_ANY_PACE = 0.35
# The share of refusals is taken over this many calls. It is above the usual one if it exceeds it
# by this many standard errors: many before a quota has been met, and fewer after.
RECENT_CALLS = 40
FIRST_EXCESS, LATER_EXCESS = 5, 2.5
IN_A_ROW = 8  # So many are a quota's, whatever is usual.


class _Count(NamedTuple):
    at: float
    served: int

    def rate_since(self, earlier: "_Count") -> float:
        return (self.served - earlier.served) / max(self.at - earlier.at, SERVED_SECONDS)


class Served:
    """Calls served in a second, or 0 until that is known.

    A quota is spent at each refusal, so what is served from one to another is the quota's rate.
    """

    def __init__(self) -> None:
        self.lately = 0.0  # Over the last spell, if that was a long one.
        self.proven = 0.0  # The best that the mean since the first refusal has been.
        self._best = 0.0
        self._refused = 0
        self._ends: list[_Count] = []  # Of the first spell, and of the last two.

    def refused(self, sent: int, until: float) -> None:
        """Takes a refusal, how many calls have been `sent`, and when they may go on."""
        self._refused += 1
        count, ends = _Count(until, sent - self._refused), self._ends
        if ends and count.served <= ends[-1].served:  # A spell ends with the last refusal in a row.
            ends[-1] = count
        elif not ends or count.served - ends[-1].served >= SPELL_CALLS:
            ends.append(count)
            del ends[1:-2]
        self.lately = 0.0
        if len(ends) > 1:
            self._best = max(self._best, ends[-2].rate_since(ends[0]))
            if count.at - ends[-2].at >= SERVED_SECONDS:
                self.lately = count.rate_since(ends[-2])
        self.proven = max(self._best, count.rate_since(ends[0]))


class Background:
    """The share of calls that a provider refuses whatever the pace, as an overloaded one does.

    It is assumed only once. If that was wrong, refusals soon abound, and it is dropped.
    """

    def __init__(self) -> None:
        self._recent: deque[int] = deque(maxlen=RECENT_CALLS)
        self._refused = self._needless = 0
        self._usual = 0.0
        self._assumed_at: tuple[int, int] | None = None  # The calls sent, and those refused.
        self._met_quota = False

    def explains(self, number: int) -> bool:
        """Takes the refusal of that call, and tells whether it is one of the usual share."""
        self._refused += 1
        self._recent.append(number)
        if not (self._usual and self._assumed_at):
            return False
        recent, expected = self._among(RECENT_CALLS), self._usual * RECENT_CALLS
        excess = (recent - expected) / sqrt(expected * (1 - self._usual))
        if self._met_quota:
            return excess <= LATER_EXCESS
        sent, refused = self._assumed_at
        earlier = number - RECENT_CALLS - sent
        if earlier >= RECENT_CALLS:
            self._usual = min(max(self._refused - recent - refused, 1) / earlier, MOST_AT_ANY_PACE)
        self._met_quota = excess > FIRST_EXCESS or self._among(IN_A_ROW) >= IN_A_ROW
        if self._met_quota and earlier < RECENT_CALLS:
            self._usual = 0.0
        return not self._met_quota

    def is_shown(self, sent: int, *, needless: bool) -> bool:
        """Takes whether the last refusal came at a pace that has been served. True at most once."""
        self._needless = self._needless + 1 if needless else 0
        share = self._refused / sent
        if self._assumed_at or self._needless < NEEDLESS_REFUSALS or share > MOST_AT_ANY_PACE:
            return False
        self._usual, self._assumed_at = share, (sent, self._refused)
        return True

    def _among(self, calls: int) -> int:
        """Counts the refusals of calls that were sent about when the last refused one was."""
        return sum(abs(self._recent[-1] - each) < calls for each in self._recent)
