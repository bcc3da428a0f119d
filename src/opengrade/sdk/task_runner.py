"""Runs the user's application, and their own metrics, over a dataset's items."""

import asyncio
import inspect
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

from opengrade.core.encoding import Json, clean_text, to_json
from opengrade.core.errors import InputError
from opengrade.core.identity import new_id
from opengrade.core.item import Item, Output
from opengrade.core.text import masked
from opengrade.core.threads import block_on, call, in_thread
from opengrade.datasets import Reading, read_output_records
from opengrade.datasets.returned import content_of
from opengrade.evaluators.user_loop import OverdueError, TimeLimit, apart, here
from opengrade.projects.outputs import OUTPUT_KEYS, with_output
from opengrade.sdk.answers import Answer, answer_of, record_of, reported
from opengrade.sdk.code_metrics import CodeMetric
from opengrade.sdk.progress import progress

TaskFunction = Callable[..., Any]

CONCURRENCY = 8
TASK_SECONDS = 900.0
MAX_ERROR_CHARS = 1000


@dataclass(frozen=True)
class Producer:
    """Without a task, the items' inline outputs get the metrics' results."""

    task: TaskFunction | None
    metrics: Sequence[CodeMetric[..., Any]] = ()
    concurrency: int = CONCURRENCY
    timeout: float | None = None
    # The task returns documents, not an answer.
    retrieves: bool = False
    # Async code runs on the caller's event loop, and not on the lasting one for users' code.
    own_loop: bool = False

    def __post_init__(self) -> None:
        if self.concurrency < 1:
            raise InputError("concurrency must be at least 1")
        if self.task is not None and not callable(self.task):
            raise InputError("the task must be a function that takes an item's input")

    async def outputs(self, items: list[Item], *, show_progress: bool = True) -> Reading[Output]:
        made: list[Json] = [{}] * len(items)
        waiting, done = enumerate(items), 0
        extras = _extras(self.task)
        limits = {each: TimeLimit(own_loop=self.own_loop) for each in self.metrics}

        async def work(advance: Callable[[int, int], None]) -> None:
            nonlocal done
            for place, item in waiting:
                made[place] = await self._output(item, extras, limits)
                advance(done := done + 1, len(items))

        with progress("Running", show=show_progress) as advance:
            try:
                await asyncio.gather(*(work(advance) for _ in range(self.concurrency)))
            except asyncio.CancelledError:
                if self.task and done:
                    _rescue([each for each in made if each])
                raise
        return read_output_records(made)

    async def _output(
        self, item: Item, extras: list[str], limits: dict[CodeMetric[..., Any], TimeLimit]
    ) -> Json:
        if self.task is None:
            output = {key: value for key, value in item.items() if key in OUTPUT_KEYS}
        else:
            output = await self._attempt(self.task, item, extras)
        if self.metrics and "output_error" not in output:
            answered = cast(Item, with_output(dict(item), output))
            output["computed"] = {
                each.name: await each.computed(answered, limit) for each, limit in limits.items()
            }
        return {**output, "id": item["id"]}

    async def _attempt(self, task: TaskFunction, item: Item, extras: list[str]) -> Json:
        """A task that raises, hangs or returns something unreadable is a failed output."""
        known = {
            "history": item.get("context", {}).get("history", []),
            "metadata": item.get("metadata", {}),
            "item_id": item["id"],
        }
        given, keywords = deepcopy((item["input"], {name: known[name] for name in extras}))
        context: Json = {}
        token = reported.set(context)
        seconds = TASK_SECONDS if self.timeout is None else self.timeout

        async def answered() -> Answer:
            started = time.perf_counter()
            answer = await self._drained(await call(task, given, **keywords))
            context["latency_ms"] = round((time.perf_counter() - started) * 1000, 3)
            return answer

        try:
            answer = await (here if self.own_loop else apart)(answered, seconds)
            record = {"id": item["id"], **record_of(answer, context)}
            (output,) = read_output_records([record], name="what it returned")
        except Exception as problem:
            why = masked(f"the task failed with {type(problem).__name__}: {problem}")
            if isinstance(problem, OverdueError):
                why = f"the task took over {seconds:g} s"
            return {"output_error": clean_text(why[:MAX_ERROR_CHARS])}
        finally:
            reported.reset(token)
        return {"actual_output": None, **output}

    async def _drained(self, returned: Any) -> Answer:
        """A streamed answer is joined, and counts in the latency."""
        answer = Answer(returned) if self.retrieves else answer_of(returned)
        output = answer.output
        if isinstance(output, AsyncIterator | Iterator):
            if isinstance(output, AsyncIterator):
                parts = [part async for part in output]
            else:
                parts = await in_thread(lambda: list(answer.output))
            output = parts if self.retrieves else "".join(map(content_of, parts))
        return Answer(None, output) if self.retrieves else replace(answer, output=output)


def _rescue(outputs: list[Json]) -> None:
    """Saves the answers of an interrupted task, which may have been paid for."""
    from opengrade.hosts.local.wiring import prepare_home
    from opengrade.hosts.settings import load_settings

    path = prepare_home(load_settings().opengrade_home) / f"answers-{new_id()}.jsonl"
    path.write_bytes(b"".join(to_json(each) + b"\n" for each in outputs))
    sys.stderr.write(f"The answers so far ({len(outputs):,}) are in {path}, for --outputs.\n")


def run_named_task(
    reference: str, items: list[Item], concurrency: int, timeout: float | None, *, retrieves: bool
) -> Reading[Output]:
    """Runs `module:function`, where the module may be in the working folder.

    What it prints goes to standard error, which leaves standard output to the command.
    """
    sys.path.insert(0, str(Path.cwd()))
    with redirect_stdout(sys.stderr):
        try:
            task = resolve_name(reference.replace(".py:", ":").replace("/", "."))
        except (Exception, SystemExit) as problem:
            raise InputError(f"--task {reference}: {type(problem).__name__}: {problem}") from None
        if not callable(task):
            raise InputError(f"--task {reference}: write module:function")
        return block_on(Producer(task, (), concurrency, timeout, retrieves).outputs(items))


def _extras(task: TaskFunction | None) -> list[str]:
    """What the task asks for by name, beside the input. It never gets the reference."""
    try:
        names = list(inspect.signature(task).parameters)[1:] if task else []
    except ValueError:  # A built-in without a signature.
        return []
    return [name for name in names if name in ("history", "metadata", "item_id")]
