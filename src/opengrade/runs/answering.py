"""How a run gets its answers: a shard's scorer calls the stored target, or waits for the caller.

The caller is whoever started the run with a task, a target file or metrics of their own. Those
run on the caller's machine, which lists the open items and sends each output as it has it.
"""

import asyncio
from collections.abc import Callable
from itertools import groupby
from typing import cast

from pydantic import Field

from opengrade.applications.asking import Application, Asker, Outage
from opengrade.applications.failures import OutageError
from opengrade.core.conversation import conversation_id
from opengrade.core.encoding import Json
from opengrade.core.errors import APPLICATION_ERRORS, ConflictError, ErrorType, InputError
from opengrade.core.identity import Record, Request
from opengrade.core.item import Item
from opengrade.core.records import After, Page
from opengrade.core.workspace import Workspace
from opengrade.datasets import read_output_records
from opengrade.gate.summary import position
from opengrade.projects.outputs import OUTPUT_KEYS, with_output
from opengrade.projects.targets import application_of
from opengrade.runs.answers import Answers, Unanswered, unanswered
from opengrade.runs.plan import wanted
from opengrade.runs.results import place_of
from opengrade.runs.run import RUNS, Run, execution_of, mark_halted, mark_stopped
from opengrade.runs.shards import Shards

# A caller that is silent for this long has died, and its run counts as interrupted.
CALLER_SECONDS = 45.0
POLL_SECONDS = 0.25

# It is given outputs by their offsets in the shard.
Arrival = Callable[[dict[int, Json]], None]


class OpenItem(Record):
    position: str
    item: Json
    before: Json | None = Field(
        default=None, description="If `item.played`: the turn before, where it has its output."
    )


class NewAnswers(Request):
    generation: int = Field(description="The run's, so that a caller from before a retry stops.")
    outputs: dict[str, Json] = Field(
        default={}, description="By position. Send none to show that you are still at work."
    )
    halt: Outage | None = Field(default=None, description="Why no further item will be asked.")


class AnswersTaken(Record):
    wanted: bool = Field(description="False once the run has stopped.")


def list_open_items(project: Workspace, run_id: str, after: After = None) -> Page[OpenItem]:
    """The items whose outputs the run's caller has yet to send. An empty page may have a next."""
    run = _called(project, run_id)
    if run.plan_id is None:
        raise ConflictError(f"run {run.id} has not been planned yet")
    shard = place_of(after)[0] if after else 0
    if shard >= run.shards:
        return Page(items=[])
    answered = Answers(project, run).of(shard)
    items = [
        OpenItem.model_construct(
            position=position(shard, offset),
            item=cast(Json, item),
            before=cast(Json | None, before),
        )
        for offset, item, before in unanswered(Shards(project, run).frozen(shard), answered)
    ]
    return Page(items=items, next=position(shard + 1, 0) if shard + 1 < run.shards else None)


def add_answers(project: Workspace, run_id: str, request: NewAnswers) -> AnswersTaken:
    """Record outputs of a run that has a `caller`. The first for an item stands."""
    run = _called(project, run_id)
    if request.generation != run.generation:
        return AnswersTaken(wanted=False)
    answers = Answers(project, run)
    for place, output in request.outputs.items():
        shard, offset = place_of(place)
        if shard >= run.shards:
            raise InputError(f"run {run.id} has no item at {place}")
        answers.keep(shard, offset, _checked(place, output))
    if request.halt:
        if request.halt.error_type not in APPLICATION_ERRORS:
            raise InputError(f"halt.error_type must be one of {', '.join(APPLICATION_ERRORS)}")
        mark_halted(project, run, request.halt)
    if not request.outputs:
        answers.note_caller()
    return AnswersTaken(wanted=wanted(run, execution_of(run)))


def _called(project: Workspace, run_id: str) -> Run:
    run = RUNS.of(project).get(run_id)
    if run.options.caller is None:
        raise ConflictError(f"run {run.id} takes no answers, as it was started without `caller`")
    return run


def _checked(place: str, output: Json) -> Json:
    given = {key: output[key] for key in OUTPUT_KEYS if key in output}
    if output.get("outage") in (*APPLICATION_ERRORS, ErrorType.MISSING_TRIAL):
        return {"output_error": str(given.get("output_error"))[:2000], "outage": output["outage"]}
    (read,) = read_output_records([{**given, "id": place}], name=f"the output at {place}")
    return {key: value for key, value in read.items() if key in OUTPUT_KEYS}


class AnswerStage:
    """Gets the answers of any number of one run's shards, with at most `calls` in flight."""

    def __init__(self, project: Workspace, run: Run, calls: int) -> None:
        self._project, self._run, self._answers = project, run, Answers(project, run)
        self._calls, self._slots = calls, asyncio.Semaphore(calls)
        self._application: Application | None = None
        self._asker: Asker | None = None
        self._polls = 0
        # Set when time is short: the calls in flight end, and no other begins.
        self.closing = False
        # It follows the stored run's, which another shard or the caller may set.
        self.halt = run.halt
        if run.target and not run.halt:
            try:
                self._application = application_of(project, run.target)
                self._asker = Asker(self._application)
            except OutageError as problem:
                self._halt(Outage(error_type=problem.error_type, message=str(problem)))

    async def fill(self, shard: int, items: list[Item], arrive: Arrival) -> None:
        """Hands over each item's output once: first the stored ones, then each as it comes."""
        waiting = set(range(len(items)))

        def hand_over(outputs: dict[int, Json]) -> None:
            if new := {offset: each for offset, each in outputs.items() if offset in waiting}:
                waiting.difference_update(new)
                arrive(new)

        hand_over(stored := self._answers.of(shard))
        if self._asker:
            await self._call(self._asker, shard, list(unanswered(items, stored)), hand_over)
        elif self._run.options.caller:
            await self._listen(shard, waiting, hand_over)
        if self.halt and waiting:
            hand_over(self._answers.of(shard))
            output = self.halt.output
            output["output_error"] = f"not asked, as {self.halt.message}"
            hand_over(dict.fromkeys(waiting, output))

    async def aclose(self) -> None:
        if self._application:
            await self._application.aclose()

    async def _call(
        self, asker: Asker, shard: int, rows: list[Unanswered], arrive: Arrival
    ) -> None:
        queue = (list(turns) for _, turns in groupby(rows, lambda row: conversation_id(row.item)))

        async def work() -> None:
            for turns in queue:
                before = turns[0].before
                for offset, item, _ in turns:
                    async with self._slots:
                        if self.closing or self.halt:
                            return
                        output = await asker.output(item, before)
                        kept = await asyncio.to_thread(self._answers.keep, shard, offset, output)
                        if asker.halt and not self.halt:
                            self._halt(asker.halt)
                    arrive({offset: kept})
                    before = cast(Item, with_output(dict(item), kept))

        async with asyncio.TaskGroup() as workers:
            for _ in range(min(self._calls, len(rows))):
                workers.create_task(work())

    async def _listen(self, shard: int, waiting: set[int], arrive: Arrival) -> None:
        while waiting and not (self.closing or self.halt):
            self._polls += 1
            await asyncio.sleep(min(0.005 * self._polls, POLL_SECONDS))
            arrive(self._answers.of(shard, min(waiting)))
            if waiting and self._answers.caller_silence() > CALLER_SECONDS:
                mark_stopped(self._project, self._run, "interrupted")
                return

    def _halt(self, outage: Outage) -> None:
        self.halt = outage
        mark_halted(self._project, self._run, outage)
