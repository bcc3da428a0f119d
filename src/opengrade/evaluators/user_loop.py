"""Runs users' code on an event loop apart from the one that times it.

The loop lasts as long as the process, since a module-level async client is bound to the first
loop that uses it. Only one that a call has blocked past its limit is replaced.
"""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from math import inf
from typing import Generic, TypeVar

from opengrade.core.errors import ErrorType, ScoringError

T = TypeVar("T")

THREAD_NAME = "opengrade-user-code"
EVALUATOR_SECONDS = 300.0
# After this many timeouts in a row, an evaluator's other items fail at once.
MOST_TIMEOUTS = 3
# A loop that does not take up a cancellation in this time counts as blocked.
BLOCKED_SECONDS = 1.0
_POLL_SECONDS = 0.1


class OverdueError(Exception):
    """The call ran past its limit, as opposed to raising a `TimeoutError` of its own."""


class _Loop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.pid = os.getpid()
        self.asked_at = inf
        threading.Thread(target=self._serve, name=THREAD_NAME, daemon=True).start()

    def _serve(self) -> None:
        asyncio.set_event_loop(self.loop)
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # From a task that a call started.
                self.loop.run_forever()


_lock = threading.Lock()
_current: _Loop | None = None


def _live_loop() -> _Loop:
    global _current
    with _lock:
        if (
            _current is None
            or _current.pid != os.getpid()
            or time.monotonic() > _current.asked_at + BLOCKED_SECONDS
        ):
            _current = _Loop()
        return _current


class _Call(Generic[T]):
    def __init__(self, home: _Loop, work: Callable[[], Awaitable[T]]) -> None:
        self.home, self._work = home, work
        self.ended: Future[Callable[[], T]] = Future()
        self.ended.set_running_or_notify_cancel()
        self._began = inf
        self._task: asyncio.Task[None] | None = None
        self._dropped = False
        home.loop.call_soon_threadsafe(self._start)

    def _start(self) -> None:
        self._task = self.home.loop.create_task(self._run())

    async def _run(self) -> None:
        if self._dropped:
            return
        self._began = time.monotonic()
        try:
            value = await self._work()
        except BaseException as problem:
            error = problem if isinstance(problem, Exception) else RuntimeError(repr(problem))

            def fail() -> T:
                raise error

            self.ended.set_result(fail)
        else:
            self.ended.set_result(lambda: value)

    def overdue(self, seconds: float) -> bool:
        """Time spent waiting to start is free, and a call that another holds up gets double."""
        held_up = asyncio.current_task(self.home.loop) not in (None, self._task)
        return time.monotonic() > self._began + seconds * (2 if held_up else 1)

    def drop(self) -> None:
        def cancel() -> None:
            self.home.asked_at = inf
            if self._task:
                self._task.cancel()

        self._dropped = True
        self.home.asked_at = min(self.home.asked_at, time.monotonic())
        self.home.loop.call_soon_threadsafe(cancel)


async def apart(work: Callable[[], Awaitable[T]], seconds: float | None) -> T:
    """Awaits `work` on the users' loop, and begins again if another call blocks that for good."""
    while True:
        call = _Call(_live_loop(), work)
        ended = asyncio.wrap_future(call.ended)
        try:
            while call.home is _live_loop():
                await asyncio.wait([ended], timeout=_POLL_SECONDS)
                if call.ended.done():
                    return call.ended.result()()
                if seconds is not None and call.overdue(seconds):
                    raise OverdueError
        finally:
            ended.cancel()
            if not call.ended.done():
                call.drop()


async def here(work: Callable[[], Awaitable[T]], seconds: float | None) -> T:
    """Awaits `work` on the caller's own loop, where the limit cannot end a call that blocks it."""
    try:
        async with asyncio.timeout(seconds) as limit:
            return await work()
    except SystemExit as problem:
        raise RuntimeError(repr(problem)) from None
    except TimeoutError:
        if limit.expired():
            raise OverdueError from None
        raise


class TimeLimit:
    """The time limit of one evaluator over the items of a run."""

    def __init__(self, *, own_loop: bool = False) -> None:
        self._await = here if own_loop else apart
        self._timeouts = 0

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        async def unless_hopeless() -> T:
            if self._timeouts >= MOST_TIMEOUTS:
                why = f"the evaluator timed out on {MOST_TIMEOUTS} items in a row"
                raise ScoringError(ErrorType.EVALUATOR_FAILED, why)
            return await work()

        try:
            value = await self._await(unless_hopeless, EVALUATOR_SECONDS)
        except OverdueError:
            self._timeouts += 1
            why = f"the evaluator timed out after {EVALUATOR_SECONDS:g} s"
            raise ScoringError(ErrorType.EVALUATOR_FAILED, why) from None
        self._timeouts = 0
        return value
