"""Runs functions beside the caller, without blocking or patching an event loop."""

import asyncio
import contextvars
import inspect
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

AHEAD = 6

T = TypeVar("T")
R = TypeVar("R")


async def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A plain function gets a thread of its own, so that one which hangs holds up no other."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **keywords)
    result = await in_thread(lambda: function(*arguments, **keywords))
    return await result if inspect.isawaitable(result) else result


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    return asyncio.wrap_future(_started(work))


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run it to its end, also from within a running loop, such as a notebook's."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _beside_the_loop(coroutine)
    return asyncio.run(coroutine)


def _beside_the_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    stop: Future[Callable[[], object]] = Future()

    async def stoppable() -> T:
        task, loop = asyncio.ensure_future(coroutine), asyncio.get_running_loop()
        stop.set_result(lambda: loop.call_soon_threadsafe(task.cancel))
        return await task

    ended = _started(lambda: asyncio.run(stoppable()))
    try:
        return ended.result()
    finally:
        if not ended.done():  # Interrupted.
            stop.result()()


def _started(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except (StopIteration, SystemExit) as problem:  # Neither can pass through a future.
            future.set_exception(RuntimeError(repr(problem)))
        except BaseException as problem:
            future.set_exception(problem)

    try:
        threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    except RuntimeError:  # Python is exiting, and the last traces still need their metrics.
        run()
    return future


def ahead(read: Callable[[T], R], keys: Sequence[T]) -> Generator[R, None, None]:
    """`map`, with a bounded number of reads in flight: a large run waits on round trips."""
    if len(keys) < 2:
        yield from map(read, keys)
        return
    with ThreadPoolExecutor(AHEAD) as pool:
        waiting: deque[Future[R]] = deque()
        for key in keys:
            waiting.append(pool.submit(read, key))
            if len(waiting) == AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class Background(ABC):
    """Runs `_watch` in threads while it is entered. They end once `_closed` is set."""

    def __init__(self, threads: int = 1, patience: float | None = None) -> None:
        self._closed, self._patience = threading.Event(), patience
        self._threads = [threading.Thread(target=self._watch, daemon=True) for _ in range(threads)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join(self._patience)

    @abstractmethod
    def _watch(self) -> None: ...
