"""The daily cap: each judge call is counted in the table before it is sent."""

import asyncio

from opengrade.core.errors import ErrorType, ScoringError, StorageError
from opengrade.core.ports import Admit, Completion, Llm, LlmRequest, Price
from opengrade.live.traces import Traces


class CappedLlm:
    """A model client that keeps to the cap. It serves one job, on one event loop."""

    def __init__(self, llm: Llm, traces: Traces, cap: int) -> None:
        self._llm, self._traces, self._cap = llm, traces, cap
        self._counting = asyncio.Lock()  # One writer for each job keeps conflicts rare.
        self._reached = False
        # The runner would record it as a judge's ERROR, but the job should be tried again.
        self.fault: StorageError | None = None

    def endpoint(self, model: str) -> str:
        return self._llm.endpoint(model)

    async def price(self, model: str) -> Price | None:
        return await self._llm.price(model)

    async def complete(self, request: LlmRequest, admit: Admit) -> Completion:
        async with self._counting:
            admit()
            try:
                if not self._reached:
                    self._reached = not await asyncio.to_thread(self._traces.take_call, self._cap)
            except StorageError as fault:
                self.fault = fault
                raise
            if self._reached:
                raise ScoringError(ErrorType.BUDGET_EXHAUSTED, "the daily cap is reached")
        return await self._llm.complete(request, admit)

    async def aclose(self) -> None:
        await self._llm.aclose()
