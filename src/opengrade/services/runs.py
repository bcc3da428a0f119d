"""Looking at runs, cancelling them and retrying them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from opengrade.domain.encoding import digest
from opengrade.domain.errors import ConflictError, NotFoundError
from opengrade.domain.identity import now
from opengrade.domain.page import Page
from opengrade.domain.project import Experiment
from opengrade.domain.run import Run, Status
from opengrade.domain.usage import Budget
from opengrade.pipeline.finalize import finalize
from opengrade.pipeline.runtime import Runtime
from opengrade.pipeline.score import check_unchanged
from opengrade.ports.launcher import Execution, Job
from opengrade.store.project import ProjectStore

LATEST = "latest"
# How long a launch may take to become visible, before the run counts as interrupted.
LAUNCH_GRACE = timedelta(seconds=60)
# A run with more shards than this is finalized in the background, not within a request.
INLINE_SHARDS = 100
# How long the scorers of a cancelled run have to save their work, before they are stopped.
SAVING_SECONDS = 60


def execution_of(run: Run) -> Execution:
    return Execution(run.project_id, run.id, run.generation)


def launch(runtime: Runtime, store: ProjectStore, run: Run) -> None:
    def mark(experiment: Experiment) -> None:
        experiment.status, experiment.last_run_id = "running", run.id

    store.experiments.update(run.experiment_id or "", mark)
    runtime.launcher.start(execution_of(run))


def get(runtime: Runtime, store: ProjectStore, reference: str) -> Run:
    """By id, by name or as `latest`: the newest, so that an older pass never answers for it."""
    run = store.runs.find(reference) or next(called(store, reference), None)
    if run is None:
        raise NotFoundError(f"there is no run {reference[:100]!r}; `opengrade runs` lists them")
    return current(runtime, store, run)


def called(store: ProjectStore, name: str) -> Iterator[Run]:
    """The runs of this name or, for `latest`, all of them. Newest first."""
    if name != LATEST:
        pointers = store.run_names.all(f"{digest(name)}#", reverse=True)
        yield from filter(None, (store.runs.find(pointer.id) for pointer in pointers))
        return
    after = None
    while found := store.runs.page(after=after, limit=5, reverse=True):
        yield from found
        after = found[-1].id


def find_finished(runtime: Runtime, store: ProjectStore, reference: str) -> Run:
    run = get(runtime, store, reference)
    if not run.finished:
        raise ConflictError(f"run {run.id} has not finished")
    return run


def page(
    runtime: Runtime,
    store: ProjectStore,
    *,
    after: str | None = None,
    limit: int = 20,
    experiment_id: str | None = None,
) -> Page[Run]:
    """Newest first. With a filter, a page may be short or empty and still have a next one."""
    found = store.runs.page(after=after, limit=limit, reverse=True)
    kept = [run for run in found if experiment_id in (None, run.experiment_id)]
    return Page(
        items=[current(runtime, store, run) for run in kept],
        next=found[-1].id if len(found) == limit else None,
    )


def current(runtime: Runtime, store: ProjectStore, run: Run) -> Run:
    """With its progress; or closed, if whatever was working on it is gone."""
    if run.finished:
        return run
    execution = execution_of(run)
    alive = runtime.launcher.alive(execution)
    if alive or (alive is None and now() < run.started_at + LAUNCH_GRACE):
        return run.model_copy(update={"done": store.shards(run).progress()})
    run = _mark_stopped(store, run, "interrupted")
    if run.finished:
        return run
    if run.shards <= INLINE_SHARDS:
        return finalize(runtime, execution)
    runtime.launcher.submit(Job("run.finalize", execution._asdict()))
    return store.runs.get(run.id)


def close(runtime: Runtime, *, project_id: str, run_id: str, generation: int) -> None:
    """The job that ends a run which is large, or has been cancelled and is slow to stop."""
    execution = Execution(project_id, run_id, generation)
    with suppress(NotFoundError):
        if runtime.store(project_id).runs.get(run_id).finished:
            return
        if runtime.launcher.alive(execution):
            runtime.launcher.stop(execution)  # Its end finalizes the run.
        else:
            finalize(runtime, execution)


def cancel(runtime: Runtime, store: ProjectStore, reference: str, why: str = "cancelled") -> Run:
    """What was scored is kept. The run reaches its final state shortly after."""
    run = _mark_stopped(store, get(runtime, store, reference), why)
    if not run.finished:
        # Scorers see the mark and commit what they have, which stopping them now would lose.
        runtime.launcher.submit(Job("run.finalize", execution_of(run)._asdict()), SAVING_SECONDS)
    return current(runtime, store, run)


def retry(
    runtime: Runtime, store: ProjectStore, reference: str, budget: Budget | None = None
) -> Run:
    """Score again what is ERROR, and only that. Without a new budget, the old one applies anew."""
    run = find_finished(runtime, store, reference)
    if run.error:
        raise ConflictError(f"run {run.id} could not be planned; fix that and start a new run")
    if run.status != Status.ERROR:
        raise ConflictError(f"run {run.id} has no ERROR results to retry")
    if not run.retry_helps:
        raise ConflictError(
            f"the ERRORs of run {run.id} come from a metric in your own code, which a retry does "
            "not call; mend it, and evaluate again"
        )
    check_unchanged(run, runtime.judge)

    def reopen(stored: Run) -> None:
        if stored.generation != run.generation:
            return  # Someone else has just retried it.
        stored.generation += 1
        stored.status, stored.started_at = Status.PENDING, now()
        stored.gate = stored.comparison = stored.finished_at = stored.stop_reason = None
        stored.causes = {}
        stored.metrics, stored.worst, stored.errored, stored.done = {}, [], {}, 0
        stored.warnings = [each for each in stored.warnings if each.metric is None]
        stored.options.budget = budget or stored.options.budget

    run = store.runs.update(run.id, reopen)
    if run.status == Status.PENDING:
        launch(runtime, store, run)
    return run


def _mark_stopped(store: ProjectStore, run: Run, why: str) -> Run:
    def mark(stored: Run) -> None:
        if not stored.finished and stored.generation == run.generation:
            stored.stop_reason = stored.stop_reason or why

    return store.runs.update(run.id, mark)
