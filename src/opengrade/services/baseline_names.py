"""Which run a name stands for as a baseline, and the runs that people have accepted."""

from typing import NamedTuple

from opengrade.analysis.drops import regression
from opengrade.domain.baseline import AcceptedBaseline, NewBaseline
from opengrade.domain.encoding import digest
from opengrade.domain.errors import ConflictError, NotFoundError
from opengrade.domain.identity import new_id
from opengrade.domain.run import Run
from opengrade.pipeline.runtime import Runtime
from opengrade.services import baselines, runs
from opengrade.store.baselines import accepted, find_run
from opengrade.store.project import ProjectStore

# The code of the warning that says why a name is not its newest run.
NOT_NEWEST = "baseline_not_newest"


class Chosen(NamedTuple):
    run: Run
    note: str | None = None


def unfit(run: Run) -> str | None:
    """Says why a finished run does not become the next baseline by itself."""
    if run.stop_reason or run.gate is None:
        return "did not run to its end"
    return regression(run.gate) if run.options.baseline else None


def choose(
    runtime: Runtime, store: ProjectStore, reference: str, candidate_id: str | None = None
) -> Chosen:
    """An id is taken at its word. A name, or `latest`, never moves on to a regression."""
    newest = baselines.get(runtime, store, reference)
    found = Chosen(newest)
    if newest.id != reference:
        found = _by_name(store, reference, candidate_id) or found
    if not found.run.finished:
        raise ConflictError(f"the baseline, run {found.run.id}, has not finished")
    if not found.run.metrics:
        raise ConflictError(f"the baseline, run {found.run.id}, failed before it scored anything")
    return found


def _by_name(store: ProjectStore, name: str, candidate_id: str | None) -> Chosen | None:
    pin = accepted(store).find(digest(name))
    pinned = find_run(store, pin.run_id) if pin else None
    if pin and pin.hold:
        if pinned is None:
            raise NotFoundError(
                f"the baseline {name!r} is held at run {pin.run_id}, which has been deleted; "
                "choose another with `opengrade baseline set`"
            )
        return Chosen(pinned, f"The baseline {name} is held at run {pinned.id}.")
    chosen = pinned if pinned and pinned.id != candidate_id else None
    since = pin.since if pin and chosen else ""
    first, passed = None, 0
    for run in runs.called(store, name):
        if run.id < since:
            break
        if run.id == candidate_id or not run.finished:
            continue
        if unfit(run) is None:
            chosen = run
            break
        first, passed = first or run, passed + 1
    if first is None:
        return Chosen(chosen) if chosen else None
    why = f"{first.id} {unfit(first)}"
    if not first.stop_reason:
        why += f"; to accept it: opengrade baseline set {name} {first.id}"
    if chosen is None:
        raise NotFoundError(f"no run called {name!r} can be a baseline. Run {why}")
    later = "a later run" if passed == 1 else f"{passed} later runs"
    return Chosen(
        chosen, f"The baseline {name} is run {chosen.id}, passing over {later}. Run {why}"
    )


def accept(runtime: Runtime, store: ProjectStore, request: NewBaseline) -> AcceptedBaseline:
    run = baselines.get(runtime, store, request.run)
    if not run.finished or run.stop_reason or not run.metrics:
        raise ConflictError(f"run {run.id} has not run to its end, so it cannot be a baseline")
    pin = AcceptedBaseline(name=request.name, run_id=run.id, hold=request.hold, since=new_id())
    accepted(store).put(digest(pin.name), pin)
    return pin


def unset(store: ProjectStore, name: str) -> None:
    if accepted(store).find(digest(name)) is None:
        raise NotFoundError(f"no baseline {name[:100]!r} has been set")
    accepted(store).delete(digest(name))


def everything(store: ProjectStore) -> list[AcceptedBaseline]:
    return sorted(accepted(store).all(), key=lambda pin: pin.name)
