"""The run that a baseline argument means: an id, `latest`, a pointer's name, or a missing file."""

from itertools import islice, takewhile
from typing import NamedTuple

from opengrade.core.errors import ConflictError, InputError, NotFoundError
from opengrade.core.text import quoted
from opengrade.core.workspace import Workspace
from opengrade.gate.verdict import BaselineUsed, Verdict
from opengrade.runs.baselines.pointers import Baseline, Move, create_pointer, pointer_of
from opengrade.runs.names import LATEST, runs_called
from opengrade.runs.run import Run, RunOptions, stored_run

RUN_FILES = (".jsonl", ".json", ".gz")
LATER_RUNS_COUNTED = 20


class Found(NamedTuple):
    """A baseline's run, and how a verdict tells of it. Both are None if none was asked for."""

    run: Run | None = None
    used: BaselineUsed | None = None


def for_new_run(project: Workspace, options: RunOptions, *, may_set: bool = False) -> Found:
    """Returns the baseline of a run that is about to start."""
    if options.baseline is None:
        return Found()
    candidate = Run(project_id=project.id, options=options)
    return for_gate(project, options.baseline, candidate, may_set=may_set)


def expected_for(project: Workspace, options: RunOptions) -> Run | None:
    """Returns the run that a new run would be held to, and sets nothing."""
    found, name = for_new_run(project, options), options.baseline
    if found.run or name is None or pointer_of(project, name):
        return found.run
    earlier = _earlier_complete(project, name, Run(project_id=project.id))
    return earlier[0] if len(earlier) == 1 else None


def for_gate(project: Workspace, reference: str, candidate: Run, *, may_set: bool) -> Found:
    """Returns the baseline that a verdict may rest on. A name means its pointer alone.

    A name that has never had one gets it here, if it has just one earlier complete run.
    """
    if reference == LATEST and candidate.options.has_max_drop:
        raise InputError(
            "max_drop cannot take `latest` as its baseline, as a bad build would then pass when "
            "it is repeated. Give the runs a name, as in --name main --baseline main"
        )
    if reference == LATEST:
        return _run_before(project, candidate)
    if found := _by_id(project, reference):
        return found
    pointer = pointer_of(project, reference)
    if pointer is None:
        if reference != candidate.options.name and not any(runs_called(project, reference)):
            if reference.lower().endswith(RUN_FILES):
                return Found(None, BaselineUsed(file=reference, missing="no_file"))
            raise NotFoundError(
                f"{_unknown(reference)}. To begin that baseline, make a run with "
                f"--name {quoted(reference[:100])}"
            )
        earlier = _earlier_complete(project, reference, candidate)
        if may_set and len(earlier) == 1:
            first = Move(how="first", run_id=earlier[0].id, by=project.actor)
            create_pointer(project, reference, first)
            pointer = pointer_of(project, reference)
    return _through(project, reference, pointer, candidate)


def for_comparison(project: Workspace, reference: str, candidate: Run) -> Found:
    """Returns a run to compare with: the name's pointer, or else its newest. It sets nothing."""
    if found := _by_id(project, reference):
        return found
    pointer = pointer_of(project, reference)
    if pointer and (found := _through(project, reference, pointer, candidate)).run:
        return found
    return _newest(project, reference, candidate)


def current_baseline(project: Workspace, run: Run) -> Found:
    """Returns the run's own baseline for a new verdict: whatever its pointer names by now."""
    asked = run.asked_baseline
    if asked and asked.name:
        return _through(project, asked.name, pointer_of(project, asked.name), run)
    return recorded_baseline(project, run)


def recorded_baseline(project: Workspace, run: Run) -> Found:
    """Returns the baseline that the run was last held to, unless that is gone or being retried."""
    used = run.gate.baseline if run.gate and run.gate.baseline else run.asked_baseline
    if run.options.baseline is None:
        return Found(None, used)
    baseline = stored_run(project, run.options.baseline)
    if baseline and baseline.finished and baseline.metrics:
        return Found(baseline, used or _described(baseline))
    missing = {"missing": "unfinished" if baseline else "deleted"}
    return Found(None, (used or BaselineUsed()).model_copy(update=missing))


def _run_before(project: Workspace, candidate: Run) -> Found:
    for run in runs_called(project, LATEST):
        if run.created_at < candidate.created_at and run.finished and run.metrics:
            return Found(run, _described(run).model_copy(update={"latest": True}))
    raise _unknown(LATEST)


def _by_id(project: Workspace, reference: str) -> Found | None:
    run = stored_run(project, reference)
    if run is None:
        return None
    if not run.finished:
        raise ConflictError(f"the baseline, run {run.id}, has not finished")
    if not run.metrics:
        raise ConflictError(f"the baseline, run {run.id}, failed before it scored anything")
    return Found(run, _described(run))


def _newest(project: Workspace, name: str, candidate: Run) -> Found:
    """Passes over the candidate, unless the name has no other run that scored anything."""
    fallback = None
    for run in runs_called(project, name):
        if run.id == candidate.id:
            fallback = run
        elif run.finished and run.metrics:
            return Found(run, _described(run))
    if fallback is None:
        raise _unknown(name)
    return Found(fallback, _described(fallback))


def _unknown(reference: str) -> NotFoundError:
    return NotFoundError(
        f"there is no run {reference[:100]!r} to compare with; `opengrade runs` lists them"
    )


def _earlier_complete(project: Workspace, name: str, candidate: Run) -> list[Run]:
    """Returns the newest two."""
    earlier = (run for run in runs_called(project, name) if run.created_at < candidate.created_at)
    return list(islice((run for run in earlier if run.is_complete), 2))


def _through(project: Workspace, name: str, pointer: Baseline | None, candidate: Run) -> Found:
    used = BaselineUsed(name=name, held=bool(pointer and pointer.hold))
    if pointer is None or pointer.run_id is None:
        used.missing = "not_set"
    elif (run_id := _named_for(project, pointer, candidate)) is None:
        used.missing = "itself"
    elif (run := stored_run(project, run_id)) is None:
        used.missing = "deleted"
    elif not (run.finished and run.metrics):
        used.missing = "unfinished"
    else:
        later = _later_runs(project, name, run, candidate)
        own = {"name": name, "file": None, "held": used.held, "later_runs": later}
        return Found(run, _described(run).model_copy(update=own))
    earlier = _earlier_complete(project, name, candidate)
    if earlier or candidate.options.name == name:
        used.suggested_run = (earlier[0] if earlier else candidate).id
        if pointer is None and _is_only_run(project, name, candidate):
            used.missing = "first_run"
    return Found(None, used)


def _is_only_run(project: Workspace, name: str, candidate: Run) -> bool:
    """Tells whether the name has no other complete run, so that the next gate would take this."""
    return not any(run.is_complete and run.id != candidate.id for run in runs_called(project, name))


def _named_for(project: Workspace, pointer: Baseline, candidate: Run) -> str | None:
    """The run that the pointer names is itself held to the one that it replaced.

    So is any other in the moment between a verdict's move of the pointer and its run's end.
    """
    if pointer.run_id == candidate.id:
        return pointer.replaced
    closing = pointer.history[0].closing
    run = stored_run(project, pointer.run_id or "") if closing else None
    if run and not run.finished and run.generation == closing:
        return pointer.replaced
    return pointer.run_id


def _later_runs(project: Workspace, name: str, baseline: Run, candidate: Run) -> int:
    runs = islice(runs_called(project, name), LATER_RUNS_COUNTED)
    later = takewhile(lambda run: run.created_at > baseline.created_at, runs)
    return sum(run.finished and run.created_at < candidate.created_at for run in later)


def _described(run: Run) -> BaselineUsed:
    return BaselineUsed(
        file=run.origin.file if run.origin else None,
        run_id=run.origin.run_id if run.origin else run.id,
        created_at=run.created_at,
        held=run.origin is not None,
        failed=run.own_verdict == Verdict.FAIL,
    )
