"""Bounds the calls in flight: the oldest item goes first, and a model may push back."""

import asyncio
import heapq
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# A refused key or setting comes back within this time, and then costs one call, not a burst.
FIRST_CALL_ALONE_SECONDS = 1.0


class Slots:
    """Belongs to one event loop."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._busy = 0
        self._arrivals = itertools.count()
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []

    @asynccontextmanager
    async def slot(self, turn: int) -> AsyncIterator[None]:
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (turn, next(self._arrivals), granted))
        self._grant()
        try:
            await granted
            yield
        finally:
            if not granted.cancelled():
                self._busy -= 1
            self._grant()

    def resize(self, size: int) -> None:
        self._size = size
        self._grant()

    def _grant(self) -> None:
        while self._waiting and self._busy < self._size:
            granted = heapq.heappop(self._waiting)[2]
            if not granted.cancelled():
                self._busy += 1
                granted.set_result(None)


class Throttle(Slots):
    """A call keeps its slot while it waits to retry, so those really in flight may fall to none."""

    def __init__(self, ceiling: int, *, proven: bool) -> None:
        super().__init__(ceiling if proven else 1)
        self.answered_at = 0.0
        self.timed_out: set[int] = set()  # The items that did since then.
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._cut_at = 0.0
        asyncio.get_running_loop().call_later(FIRST_CALL_ALONE_SECONDS, self._apply)

    def succeeded(self) -> None:
        self.answered_at = time.monotonic()
        self.timed_out.clear()
        self._limit = min(self._ceiling, self._limit + 1 / self._limit)
        self._apply()

    def slow_down(self, sent_at: float) -> None:
        # Calls that were already in flight at the last cut report the same overload.
        if sent_at >= self._cut_at:
            self._cut_at = time.monotonic()
            self._limit = max(self._limit / 2, self._ceiling // 4, 1)
            self._apply()

    def _apply(self) -> None:
        self.resize(int(self._limit))
