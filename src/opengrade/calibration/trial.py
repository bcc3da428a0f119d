"""Scores items as a run would, but stores no run."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from itertools import count
from typing import NamedTuple

from opengrade.core.errors import InputError
from opengrade.core.item import Item
from opengrade.core.result import Result
from opengrade.core.usage import Budget, Usage
from opengrade.core.workspace import DEFAULT_PROJECT, Runtime
from opengrade.evaluators.loop import ItemLoop, Work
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
        raise InputError("no judge model is set; set LLM_MODEL, such as openai/gpt-6-luna")
    return metrics


def try_out(
    runtime: Runtime,
    work: Sequence[tuple[Runner, Item]],
    *,
    use_cache: bool = False,
    budget: Budget | None = None,
    spent: Usage | None = None,
    progress: Progress | None = None,
) -> Trial:
    tell = progress or (lambda *_: None)
    project = runtime.project(DEFAULT_PROJECT)
    session = JudgeSession(project, use_cache=use_cache, budget=budget or Budget(), spent=spent)
    scored: list[Work] = [(runner, item, {}) for runner, item in work]
    done = count(1)

    async def everything() -> None:
        async with aclosing(runtime.llm):
            await ItemLoop(session).score(scored, lambda: tell(next(done), len(work)))

    asyncio.run(everything())
    ordered = [{name: results[name] for name in runner.names} for runner, _, results in scored]
    return Trial(ordered, session.usage)
