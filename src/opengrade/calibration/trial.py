"""Scores items as a run would, but stores no run."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from opengrade.core.errors import InputError
from opengrade.core.item import Item
from opengrade.core.result import Result
from opengrade.core.usage import Budget, Usage
from opengrade.core.workspace import DEFAULT_PROJECT, Runtime
from opengrade.evaluators.metrics import MetricEntry, ResolvedMetric, resolve
from opengrade.evaluators.runner import Runner
from opengrade.llm.session import JudgeSession

# Told how many items are done, of how many.
Progress = Callable[[int, int], None]


class Trial(NamedTuple):
    results: list[dict[str, Result]]
    usage: Usage


def judges_of(runtime: Runtime, entries: Sequence[MetricEntry]) -> list[ResolvedMetric]:
    metrics = resolve(entries, runtime.judge)
    if any(metric.judge and not metric.judge.model for metric in metrics):
        raise InputError("no judge model is set; set LLM_MODEL, such as openai/gpt-4o-mini")
    return metrics


def try_out(
    runtime: Runtime,
    work: Sequence[tuple[Runner, Item]],
    *,
    use_cache: bool = False,
    budget: Budget | None = None,
    progress: Progress | None = None,
) -> Trial:
    results: dict[int, dict[str, Result]] = {}
    queue = iter(enumerate(work))
    session = JudgeSession(
        runtime.project(DEFAULT_PROJECT), use_cache=use_cache, budget=budget or Budget()
    )

    async def worker() -> None:
        for position, (runner, item) in queue:
            results[position] = await runner.score(item, session.for_item())
            if progress:
                progress(len(results), len(work))

    async def everything() -> None:
        try:
            await asyncio.gather(*(worker() for _ in range(2 * runtime.judge.max_concurrency)))
        finally:
            await runtime.llm.aclose()

    asyncio.run(everything())
    return Trial([results[position] for position in range(len(work))], session.usage)
