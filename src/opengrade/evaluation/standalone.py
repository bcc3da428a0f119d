"""Any kind as the plain `Evaluator` protocol, outside a run."""

import asyncio
from collections import Counter
from functools import cached_property
from typing import Any

from opengrade.core.encoding import Json
from opengrade.core.errors import ScoringError
from opengrade.core.item import EvaluationSample
from opengrade.core.result import EvaluationResult
from opengrade.core.workspace import DEFAULT_PROJECT, Runtime
from opengrade.evaluators.base import Check, Evaluator, Metric, reader
from opengrade.evaluators.judges.base import Judge
from opengrade.evaluators.registry import build
from opengrade.evaluators.verdict import failure
from opengrade.llm.session import JudgeSession


def create_evaluator(kind: str, config: Json | None = None) -> Evaluator:
    """Raises `ValueError` for an unknown kind or a bad config.

    Its results are the evaluator's own: no threshold is applied, and a missing answer is a skip.
    A judge uses the `LLM_*` settings and this machine's cache.
    """
    built = build(kind.strip().lower(), config or {})
    return _Standalone(built) if isinstance(built, Metric) else built


class _Standalone:
    def __init__(self, metric: Metric[Any]) -> None:
        self.name = metric.kind
        self._metric, self._read = metric, reader(metric.view)
        self._busy: Counter[asyncio.AbstractEventLoop] = Counter()

    async def evaluate(self, sample: EvaluationSample) -> EvaluationResult:
        case = self._read(sample)
        if isinstance(case, EvaluationResult):
            return case
        try:
            if isinstance(self._metric, Judge):
                return await self._judge(self._metric, case)
            assert isinstance(self._metric, Check)
            return self._metric.score(case)
        except ScoringError as problem:
            return failure(problem)

    async def _judge(self, judge: Judge[Any], case: Any) -> EvaluationResult:
        loop, runtime = asyncio.get_running_loop(), self._runtime
        self._busy[loop] += 1
        try:
            return await judge.run(case, JudgeSession(runtime.project(DEFAULT_PROJECT)).for_item())
        finally:
            self._busy -= Counter([loop])
            if loop not in self._busy:
                await runtime.llm.aclose()

    @cached_property
    def _runtime(self) -> Runtime:
        from opengrade.hosts.local.wiring import local_runtime

        return local_runtime()
