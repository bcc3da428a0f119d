"""Schedules: creating them, removing them, and the job that each one submits."""

from contextlib import suppress

from opengrade.domain.cadence import Cadence
from opengrade.domain.errors import ConflictError, InputError, NotFoundError
from opengrade.domain.identity import NAME_CHARS
from opengrade.domain.run import PackRequest
from opengrade.domain.schedule import NewSchedule, Schedule
from opengrade.pipeline.runtime import Runtime
from opengrade.ports.inbox import SCHEDULED
from opengrade.ports.launcher import Job
from opengrade.services import baseline_names, starting
from opengrade.services.columns import check_columns
from opengrade.services.idempotency import claim
from opengrade.services.live import harvest
from opengrade.services.triggers import Trigger
from opengrade.store.project import ProjectStore
from opengrade.store.triggers import deliveries, schedules

MAX_SCHEDULES = 100


def create(
    runtime: Runtime, store: ProjectStore, asked: NewSchedule, *, idempotency_key: str | None = None
) -> Schedule:
    """What would fail at night is refused now."""
    if runtime.scheduler is None:
        raise InputError("schedules need a server: `opengrade serve`, or the AWS stack")
    if asked.prefix is not None and runtime.inbox is None:
        raise InputError("prefix: only the AWS stack has an inbox; schedule an experiment instead")
    cadence = Cadence.parse(asked.expression, asked.timezone)
    experiment = store.experiments.get(asked.experiment_id) if asked.experiment_id else None
    request = _request(asked)
    chosen = starting.select(runtime, store, experiment, request)
    if experiment:
        check_columns(store, experiment, chosen.metrics, request)
    if asked.baseline:
        baseline_names.choose(runtime, store, asked.baseline)

    schedule_id = claim(store, idempotency_key, "schedule", asked.model_dump(mode="json"))
    if made := schedules(store).find(schedule_id):
        return made
    if len(everything(store)) >= MAX_SCHEDULES:
        raise ConflictError(f"a project may have {MAX_SCHEDULES} schedules; remove one first")
    # The timer first. One without a record removes itself; a record without one would never run.
    given = {"project_id": store.project_id, "schedule_id": schedule_id}
    runtime.scheduler.create(schedule_id, cadence, Job("trigger.schedule", given))
    schedule = Schedule(**dict(asked) | {"id": schedule_id, "expression": cadence.expression})
    schedules(store).add(schedule_id, schedule)
    return schedule


def get(store: ProjectStore, schedule_id: str) -> Schedule:
    return schedules(store).get(schedule_id)


def everything(store: ProjectStore) -> list[Schedule]:
    return list(schedules(store).all())


def remove(runtime: Runtime, store: ProjectStore, schedule_id: str) -> None:
    """Its runs stay."""
    get(store, schedule_id)  # A timer's name says nothing of its project.
    _forget(runtime, store, schedule_id)


def remove_all(runtime: Runtime, project_id: str) -> None:
    store = runtime.store(project_id)
    for schedule in everything(store):
        _forget(runtime, store, schedule.id)
    deliveries(store).clear()


def fire(runtime: Runtime, *, project_id: str, schedule_id: str, due: str) -> None:
    store = runtime.store(project_id)
    schedule = schedules(store).find(schedule_id)
    if schedule is None:
        _forget(runtime, store, schedule_id)
        return

    def experiment(trigger: Trigger) -> str:
        if schedule.experiment_id:
            return schedule.experiment_id
        if schedule.traffic:
            name = f"traffic {schedule.name or schedule_id}"[:NAME_CHARS].strip()
            asked = {"name": name, "hours": 24, "limit": schedule.traffic}
            return trigger.experiment_from(
                name, lambda: harvest.build(runtime, store, request=asked)
            )
        prefix = f"{SCHEDULED}/{project_id}/{schedule.prefix}"
        newest = runtime.inbox and runtime.inbox.newest(prefix)
        if not newest:
            raise NotFoundError(f"the inbox has no file under {prefix}")
        return trigger.experiment_on(newest)

    trigger = Trigger(runtime, store, "schedule", [schedule_id, due])
    run_id = trigger.start(experiment, _request(schedule))

    def note(stored: Schedule) -> None:
        stored.last_run_id = max(run_id, stored.last_run_id or "")

    with suppress(NotFoundError):
        schedules(store).update(schedule_id, note)


def _forget(runtime: Runtime, store: ProjectStore, schedule_id: str) -> None:
    if runtime.scheduler:
        runtime.scheduler.delete(schedule_id)
    schedules(store).delete(schedule_id)


def _request(schedule: NewSchedule) -> PackRequest:
    return PackRequest(
        name=schedule.name,
        policy=schedule.policy,
        baseline=schedule.baseline,
        no_cache=schedule.traffic is not None,  # Live traffic stays out of the step cache.
    )
