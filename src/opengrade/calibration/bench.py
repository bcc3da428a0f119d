"""Scores items as a run would, but stores no run."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

from opengrade.core.errors import InputError
from opengrade.core.item import Item
from opengrade.core.result import Result
from opengrade.core.usage import Budget, Usage
from opengrade.core.workspace import DEFAULT_PROJECT, Runtime
from opengrade.evaluators.loop import ItemLoop, Work
from opengrade.evaluators.metrics import MetricEntry, ResolvedMetric, resolve
from opengrade.evaluators.runner import Runner
from opengrade.llm.session import JudgeSession

T = TypeVar("T")


@dataclass
class Bench:
    """Where a judge is tried out. All that is asked here is within one budget."""

    runtime: Runtime
    budget: Budget = field(default_factory=Budget)
    # It is told how many items are done, of how many.
    progress: Callable[[int, int], None] = lambda *_: None
    usage: Usage = field(default_factory=Usage)

    def judges(self, *entries: MetricEntry) -> list[ResolvedMetric]:
        """Resolves them, also those that a metrics file has turned off."""
        enabled = [each.model_copy(update={"enabled": True}) for each in entries]
        metrics = resolve(enabled, self.runtime.judge)
        if any(metric.judge and not metric.judge.model for metric in metrics):
            raise InputError("no judge model is set; set LLM_MODEL, such as openai/gpt-6-luna")
        return metrics

    def score(
        self, work: Sequence[tuple[Runner, Item]], *, use_cache: bool = False
    ) -> list[dict[str, Result]]:
        scored: list[Work] = [(runner, item, {}) for runner, item in work]
        done = count(1)

        def advance() -> None:
            self.progress(next(done), len(work))

        self.ask(lambda session: ItemLoop(session).score(scored, advance), use_cache=use_cache)
        return [{name: results[name] for name in runner.names} for runner, _, results in scored]

    def ask(self, work: Callable[[JudgeSession], Awaitable[T]], *, use_cache: bool = True) -> T:
        project = self.runtime.project(DEFAULT_PROJECT)
        session = JudgeSession(project, use_cache=use_cache, budget=self.budget, spent=self.usage)

        async def closed_after() -> T:
            async with aclosing(self.runtime.llm):
                return await work(session)

        found = asyncio.run(closed_after())
        self.usage += session.usage
        return found
