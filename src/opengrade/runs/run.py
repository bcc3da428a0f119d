"""A run: one set of metrics over one dataset's answers, with all that is needed to repeat it."""

import heapq
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, computed_field, field_validator

from opengrade.applications.asking import Outage
from opengrade.applications.simulation.user import MAX_TURNS, Simulator
from opengrade.applications.target import Target
from opengrade.core.encoding import digest
from opengrade.core.errors import OUTAGES, ErrorType, NotFoundError
from opengrade.core.identity import Id, Name, new_id, now
from opengrade.core.item import sample_rank, split_row_id
from opengrade.core.models import Record, Request
from opengrade.core.ports import Execution
from opengrade.core.usage import Budget, Usage
from opengrade.core.workspace import Collection, Workspace
from opengrade.evaluators.base import Computed
from opengrade.evaluators.metrics import ResolvedMetric
from opengrade.gate.columns import LASTING_ERRORS
from opengrade.gate.comparison import Cause, Comparison, GroupKeys, Scorecard
from opengrade.gate.groups import GroupKey, group_name
from opengrade.gate.policy import Terms
from opengrade.gate.quantities import Quantity
from opengrade.gate.sampling import Sample
from opengrade.gate.summary import MetricStats
from opengrade.gate.verdict import BaselineUsed, Gate, Verdict
from opengrade.gate.warnings import IDS_DIFFER, RunWarning

IMPORTED = "file-"
MAX_VARIANTS = 50
MAX_VARIANT_BYTES = 32_000

VariantKey = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,49}$")]
Values = Annotated[list[Annotated[str, Field(max_length=200)]], Field(min_length=1, max_length=50)]


class Pointer(Record):
    id: str


class Status(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    PASSED = "PASSED"
    FAILED = "FAILED"
    ERROR = "ERROR"
    SKIPPED = "SKIPPED"


class RunCaller(Request):
    """The run waits for outputs from whoever started it, who sends them to its `answers`."""

    application: Name | None = Field(
        default=None,
        description="The task or target that the caller asks. Without one, the caller only adds "
        "the results of its own metrics to the items' outputs.",
    )
    fingerprint: Name | None = Field(
        default=None, description="Any text that changes when the task or target does."
    )


class Variant(Request):
    """One of the settings of an application that are tried against each other."""

    label: Name
    values: dict[VariantKey, Any] = Field(
        max_length=20, description="A task's keyword arguments, or a target's `{{variant.KEY}}`."
    )
    grid: str = Field(default="", max_length=100, description="The same for all that ran together.")

    @field_validator("values")
    @classmethod
    def _small_json(cls, values: dict[str, Any]) -> dict[str, Any]:
        try:
            size = len(json.dumps(values, allow_nan=False, ensure_ascii=False).encode())
        except TypeError:
            raise ValueError("each must be text, a number or other JSON, such as a name") from None
        if size > MAX_VARIANT_BYTES:
            raise ValueError(f"they hold over {MAX_VARIANT_BYTES:,} bytes")
        return values


class RivalRuns(Record):
    run_id: str
    rival_id: str


class Cut(Request):
    limit: PositiveInt | None = Field(
        default=None, description="Score a sample of this many items, the same in every run."
    )
    where: dict[Name, Values] = Field(
        default={},
        max_length=5,
        description="Score the items that have one of the values for every key: `id`, or a key "
        "of their metadata.",
    )

    @property
    def cut(self) -> str | None:
        """Returns it as it is typed, or None if every item is scored."""
        typed = [f"--where {key}={each}" for key, values in self.where.items() for each in values]
        if self.limit:
            typed.append(f"--limit {self.limit}")
        return " ".join(typed) or None

    def admits(self, item: Mapping[str, Any]) -> bool:
        """Tells whether it has one of the values for every key of `where`."""
        return {key for key, _ in self.conditions_met(item)} == self.where.keys()

    def conditions_met(self, item: Mapping[str, Any]) -> set[tuple[str, str]]:
        """Returns the keys and values that it has. Letter case counts only in an id."""
        met = set()
        for key, values in self.where.items():
            if key == "id":
                met |= {(key, each) for each in values if each == split_row_id(item["id"]).item}
                continue
            path = GroupKey(f"metadata.{key.removeprefix('metadata.')}", [], ())
            held = {each.casefold() for each in path.values((), item, None)}
            met |= {(key, each) for each in values if group_name(each).casefold() in held}
        return met

    def last_rank(self, item_ids: Iterable[str]) -> str | None:
        """Returns the rank at which the sample ends, or None if these items do not fill it."""
        ranks = heapq.nsmallest(self.limit, map(sample_rank, item_ids)) if self.limit else []
        return ranks[-1] if len(ranks) == self.limit else None


class SimulationOptions(Request):
    simulate: bool = Field(
        default=False, description="A model plays the user, from each item's `goal` and `persona`."
    )
    max_turns: int | None = Field(
        default=None, ge=1, le=100, description=f"Of the simulated user. Default: {MAX_TURNS}."
    )
    simulator_model: Name | None = Field(
        default=None, description="The model that plays the user. Default: the judge's."
    )


class ScoringOptions(Cut, SimulationOptions):
    """The options that pass unchanged from a flag, a project file or `evaluate` to the run."""

    group_by: GroupKeys = Field(default=[])
    trials: int | None = Field(
        default=None, ge=1, le=100, description="Ask the application this often for each item."
    )
    each_turn: bool = Field(default=False, description="Score every reply of a conversation.")
    retrieval_only: bool = Field(
        default=False, description="There are no answers; score the retrieval."
    )
    no_cache: bool = Field(default=False, description="Use no cached reply or baseline's verdict.")


class RunOptions(Terms, ScoringOptions):
    name: Name | None = Field(default=None, description="A label such as `main`.")
    baseline: Name | None = Field(default=None, description="A baseline's name, or a run's id.")
    until_decided: bool = Field(
        default=False, description="Stop once the rest would very probably not change the verdict."
    )
    budget: Budget = Budget()
    target: Id | None = Field(default=None, description="A stored target to ask for the answers.")
    caller: RunCaller | None = None
    variant: Variant | None = None

    @property
    def asks(self) -> bool:
        """Whether an application gives the answers, in place of any that are stored."""
        return bool(self.target or (self.caller and self.caller.application))

    @property
    def group_keys(self) -> list[str]:
        """Returns the keys that were asked for, and those that the policy needs."""
        gated = (rule.group_by for rule in (self.policy or {}).values())
        return list(dict.fromkeys([*self.group_by, *filter(None, gated)]))


class Stage(Record):
    """A part of a run, counted with all the parts before it."""

    shards: int
    rows: int


class Stopping(Record):
    """The plan of a run that stops once it is decided. The run's own counts are of what it took."""

    seed: str
    items: int
    trials: int
    stages: list[Stage] = Field(default=[])
    groups: dict[str, int] = Field(default={}, description="How many there are, by key.")
    unevenness: float = Field(default=1.0, description="Kish's design effect of the items' turns.")
    decided: bool = False

    def rank(self, item_id: str) -> str:
        """Returns what sorts the items into the run's own random order."""
        return digest([self.seed, item_id])[:24]


class Origin(Record):
    """Where an imported run came from."""

    run_id: str
    file: str | None = None
    verdict: Verdict | None = None


class Run(Record):
    id: str = Field(default_factory=new_id)
    project_id: str
    status: Status = Status.PENDING
    items: int = Field(default=0, description="Each trial and each turn counts as one.")
    distinct_items: int | None = Field(default=None, description="If there are trials or turns.")
    trials: int = Field(default=1, description="Of each item.")
    done: int = Field(default=0, description="Items finished so far.")
    answered: int | None = Field(
        default=None, description="While it asks an application: answers so far."
    )
    failed_items: int | None = Field(default=None, description="Those that failed any metric.")
    gate: Gate | None = None
    labels_id: str | None = Field(default=None, description="Of the labels behind its figures.")
    labels_changed: bool = Field(
        default=False, description="Only in a list: labels have changed since its verdict."
    )
    metrics: dict[str, MetricStats] = Field(default={})
    quantities: dict[str, Quantity] = Field(
        default={}, description="`latency`, `cost` and `token_usage`, where answers record them."
    )
    causes: dict[Cause, int] = Field(default={}, description="Failing items, by likely cause.")
    comparison: Comparison | None = Field(default=None, description="Without the flipped items.")
    usage: Usage = Field(default_factory=Usage)
    warnings: list[RunWarning] = Field(default=[])
    stop_reason: str | None = Field(
        default=None,
        description="Why it ended early: cancelled, interrupted, budget, application or failed.",
    )
    halt: Outage | None = Field(default=None, description="Why the application was asked no more.")
    error: str | None = Field(default=None, description="Why it could not be planned.")
    worst: list[str] = Field(default=[], description="Positions of the items that failed most.")
    errored: dict[str, str] = Field(default={}, description="A position for each error type.")

    options: RunOptions = Field(default_factory=RunOptions)
    asked_baseline: BaselineUsed | None = Field(default=None, description="As it was at the start.")
    rescores: str | None = Field(default=None, description="The run whose answers it scores again.")
    prefers: RivalRuns | None = Field(
        default=None, description="If it only judges two runs' answers."
    )
    origin: Origin | None = None
    stopping: Stopping | None = None
    evaluators: list[ResolvedMetric] = Field(default=[])
    metrics_set_id: str | None = None
    metrics_set_version: int | None = None
    experiment_id: str | None = Field(default=None, description="If it was started on one.")
    last_outputs_id: str | None = Field(
        default=None,
        description="Its batch of outputs, or its experiment's newest at its start. Empty if "
        "none had come; null if it reads no stored outputs.",
    )
    dataset_id: str | None = None
    dataset_name: str | None = None
    dataset_version: int | None = None
    dataset_sha256: str | None = None
    questions_id: str | None = Field(
        default=None, description="A hash of the number of rows, and of the first 100 questions."
    )
    spare_columns: list[str] = Field(
        default=[], description="Of a dataset without a reference, columns that fill no field."
    )
    application_version: str | None = None
    target: Target | None = Field(
        default=None, description="The stored one, as it was at the start."
    )
    simulator: Simulator | None = Field(default=None, description="If a model played the user.")
    engine_version: str | None = None
    request_id: str | None = Field(default=None, description="Of the request that started it.")
    trigger: str = Field(default="api", description="cli, sdk, api, s3 or schedule.")
    created_at: datetime = Field(default_factory=now)
    started_at: datetime = Field(default_factory=now, description="Of the latest start or retry.")
    finished_at: datetime | None = None

    generation: int = Field(default=1, description="One more for each retry.")
    plan_id: str | None = None
    shards: int = 0

    @property
    def finished(self) -> bool:
        return self.status not in (Status.PENDING, Status.RUNNING)

    @property
    def own_verdict(self) -> Verdict | None:
        """The verdict on its answers. A rescore passes on any, so a fail carries over."""
        if self.origin:
            return self.origin.verdict
        if self.rescores and self.asked_baseline and self.asked_baseline.failed:
            return Verdict.FAIL
        return self.gate.verdict if self.gate else None

    @property
    def is_complete(self) -> bool:
        """Whether it ran to its end on the whole dataset, and was bound to.

        The runs that `until_decided` lets finish are those near a limit, which is no fair choice.
        """
        is_partial = (
            self.prefers or self.stop_reason or self.options.cut or self.options.until_decided
        )
        return self.finished and bool(self.metrics) and not is_partial

    @property
    def rows_left(self) -> int:
        """How many of its planned rows a run with `until_decided` has not taken."""
        return self.stopping.stages[-1].rows - self.items if self.stopping else 0

    @property
    def sample(self) -> Sample | None:
        """How much of the run was scored, if that is not all."""
        if self.stopping is None or not self.rows_left:
            return None
        items, planned = self.distinct_items or self.items, self.stopping
        return Sample(
            items, planned.items, self.trials, planned.trials, planned.groups, planned.unevenness
        )

    @property
    def retriable_errors(self) -> set[str]:
        """The types of the ERRORs that a retry would score again, as it does no computed one."""
        computed = {metric.name for metric in self.evaluators if metric.kind == Computed.kind}
        called = (stats for name, stats in self.metrics.items() if name not in computed)
        return {code for stats in called for code in stats.error_types} - {ErrorType.MISSING_TRIAL}

    @property
    def retry_helps(self) -> bool:
        """Whether it has ERRORs that scoring again is likely to mend."""
        has_errors = bool(self.retriable_errors - LASTING_ERRORS)
        return not self.error and (self.may_lack_answers or has_errors)

    @property
    def may_lack_answers(self) -> bool:
        causes = {cause for stats in self.metrics.values() for cause in stats.error_types}
        return bool(self.stop_reason or self.rows_left) or not causes.isdisjoint(OUTAGES)

    @property
    def has_answer_stage(self) -> bool:
        return not self.id.startswith(IMPORTED) and bool(self.target or self.options.caller)

    @property
    def names(self) -> list[str]:
        return [metric.name for metric in self.evaluators]

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(metric.kind for metric in self.evaluators)

    @property
    def cause_kinds(self) -> tuple[str, ...]:
        """The kinds as likely causes read them: ids that never match say nothing of retrieval."""
        blind = {each.metric for each in self.warnings if each.code == IDS_DIFFER}
        return tuple(IDS_DIFFER if each.name in blind else each.kind for each in self.evaluators)

    @property
    def scorecard(self) -> Scorecard:
        return Scorecard(
            metrics=self.metrics,
            kinds=self.cause_kinds,
            stop_reason=self.stop_reason,
            error=self.error,
            spare_columns=tuple(self.spare_columns),
            cut=self.options.cut,
            rows=f"{self.unit}s",
            run_id=self.id,
            quantities=self.quantities,
        )

    @property
    def unit(self) -> str:
        """Returns what each of its rows is."""
        if self.simulator:
            return "trial" if self.trials > 1 else "item"
        return "turn" if self.options.each_turn else "trial" if self.distinct_items else "item"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def answers_from(self) -> Literal["dataset", "outputs", "application"]:
        """The source of its answers: the dataset's own, stored outputs, or a task or target."""
        if self.options.asks:
            return "application"
        return "dataset" if self.last_outputs_id is None else "outputs"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def metadata(self) -> dict[str, Any]:
        """What makes two runs comparable, by metric name, and the warnings' codes."""
        judges = {metric.name: metric.judge for metric in self.evaluators if metric.judge}
        unsuitable = (each for each in self.warnings if each.code == "judge_model_unsuitable")
        return {
            "config_hash": {metric.name: metric.config_hash for metric in self.evaluators},
            "config_override": {metric.name: metric.config_override for metric in self.evaluators},
            "prompt_version": {name: judge.prompt_version for name, judge in judges.items()},
            "judge_model": {name: judge.model for name, judge in judges.items()},
            "warnings": list(dict.fromkeys(each.code for each in self.warnings)),
            "warning_detail": next(
                ({**each.detail, "message": each.message} for each in unsuitable), None
            ),
        }


def stored_run(project: Workspace, run_id: str) -> Run | None:
    return (IMPORTED_RUNS if run_id.startswith(IMPORTED) else RUNS).of(project).find(run_id)


def keep_with(project: Workspace, run: Run, key: str, body: bytes) -> None:
    """Stores something that was worked out from the run, unless that was deleted meanwhile."""
    project.blobs.put(key, [body])
    if stored_run(project, run.id) is None:
        project.blobs.delete(key)


def execution_of(run: Run) -> Execution:
    return Execution(run.project_id, run.id, run.generation)


def mark_stopped(project: Workspace, run: Run, why: str) -> Run:
    def mark(stored: Run) -> None:
        if not stored.finished and stored.generation == run.generation:
            stored.stop_reason = stored.stop_reason or why

    return RUNS.of(project).update(run.id, mark)


def mark_halted(project: Workspace, run: Run, outage: Outage) -> None:
    """Stops the calls of every shard. The items that are left get this as their ERROR."""

    def mark(stored: Run) -> None:
        if stored.generation == run.generation and not stored.finished:
            stored.halt = stored.halt or outage

    with suppress(NotFoundError):
        RUNS.of(project).update(run.id, mark)


RUNS = Collection("runs", Run, "run")
IMPORTED_RUNS = Collection("imported-runs", Run, "imported run")
RUN_NAMES = Collection("run-names", Pointer, "run name")
