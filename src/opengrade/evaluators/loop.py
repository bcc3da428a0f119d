"""The one loop over items, for runs, dry runs, calibration and live scoring."""

import asyncio
import time
from collections.abc import Callable, Iterable

from opengrade.core.item import Item
from opengrade.core.result import Result
from opengrade.core.usage import Usage
from opengrade.evaluators.runner import Pending, Runner
from opengrade.llm.session import JudgeSession

# An item, its metrics, and the results that it has so far. The loop adds the others.
Work = tuple[Runner, Item, dict[str, Result]]


class ItemLoop:
    """Its callers share one judge session, and one bound on the items in flight."""

    def __init__(self, session: JudgeSession) -> None:
        self._session = session
        # Enough items in flight to keep every call slot busy, and few enough to finish in order.
        self._slots = asyncio.Semaphore(3 * session.defaults.max_concurrency)

    async def score(
        self,
        work: Iterable[Work],
        on_done: Callable[[], None] = lambda: None,
        on_spent: Callable[[Usage], None] = lambda _: None,
    ) -> None:
        """If it is cancelled, the results so far stay, and `on_spent` is told what they cost."""

        async def finish(runner: Runner, pending: Pending, results: dict[str, Result]) -> None:
            session = self._session.for_item()
            try:
                await runner.finish(pending, results, session)
                on_done()
            finally:
                on_spent(session.usage)

        pause_at = 0.0
        try:
            async with asyncio.TaskGroup() as tasks:
                for runner, item, results in work:
                    if pending := runner.begin(item, results):
                        await self._slots.acquire()
                        task = tasks.create_task(finish(runner, pending, results))
                        task.add_done_callback(lambda _: self._slots.release())
                    else:
                        on_done()
                    if time.monotonic() > pause_at:  # Let a watch on time or cancellation run.
                        await asyncio.sleep(0)
                        pause_at = time.monotonic() + 0.05
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
