"""A run that a person has accepted as the baseline of a name."""

from itertools import islice
from typing import NamedTuple

from pydantic import Field

from opengrade.core.encoding import digest
from opengrade.core.errors import ConflictError, NotFoundError
from opengrade.core.identity import Name, Record, Request, new_id
from opengrade.core.lines import read_blob
from opengrade.core.records import Page, if_kept
from opengrade.core.workspace import Workspace
from opengrade.gate.decide import decide
from opengrade.gate.drops import DROP, regression
from opengrade.gate.policy import Terms
from opengrade.runs.analyze import analyze, baseline_of
from opengrade.runs.control import LATEST, get_run, runs_called
from opengrade.runs.finalize import relabelled
from opengrade.runs.labels import Labels
from opengrade.runs.run import (
    BASELINES,
    HOLD_MEANS,
    RUNS,
    AcceptedBaseline,
    LaterGate,
    Regression,
    Run,
    RunOptions,
    stored_run,
)

# The code of the warning that says why a name is not its newest run.
NOT_NEWEST = "baseline_not_newest"
# A name whose runs have had no later gate for this many in a row is no longer gated that way.
UNGATED_RUNS = 20
_MISSED = "was never held to a baseline"


class NewBaseline(Request):
    name: Name
    run: Name = Field(description="A run's id, its name, or `latest`.")
    hold: bool = Field(default=False, description=HOLD_MEANS)


class Chosen(NamedTuple):
    run: Run
    note: str | None = None


def unfit(project: Workspace, run: Run) -> str | None:
    """Says why a finished run is not the next baseline by itself, under the current labels."""
    if run.stop_reason or run.gate is None:
        return "did not run to its end"
    if run.options.cut:
        return f"scored only the items of {run.options.cut}"
    later, found = run.later_gate, run.regression.reason if run.regression else None
    own = regression(run.gate, run.comparison) if run.options.baseline else None
    if not (later or run.options.baseline):
        return found
    labels = Labels(project, run)
    if later and later.labels_id != labels.id and later.generation == run.generation:
        found = _regression_now(project, run, later.options, labels, found)
    if run.labels_id != labels.id and not found:
        options = run.options.model_copy(update={"policy": run.terms.policy})
        own = _regression_now(project, run, options, labels, own)
    return found or own


def _regression_now(
    project: Workspace, run: Run, options: RunOptions, labels: Labels, before: str | None
) -> str | None:
    """Decides again under other labels. If the baseline is gone, what was found before stands."""
    run = run.model_copy(update={"options": options})
    if (baseline := baseline_of(project, run)) is None:
        return before
    analysis = analyze(project, run, baseline, labels)
    gate = decide(relabelled(project, run, labels).scorecard, options, analysis)
    return regression(gate, analysis.comparison)


class Fitness(Record):
    unfit: str | None = Field(description="Why a baseline's name passes over the run, if it does.")


def get_fitness(project: Workspace, run_id: str) -> Fitness:
    """Whether a run may become the next baseline by itself, under the current labels."""
    return Fitness(unfit=unfit(project, get_run(project, run_id)))


def record_regression(project: Workspace, gated: Run) -> None:
    """Keeps what a later gate found, so that a repeat of the run is not compared with it.

    Only a gate after a retry withdraws it, as a laxer policy proves nothing.
    """
    assert gated.gate
    reason = regression(gated.gate, gated.comparison)
    has_drop = any(each.rule == DROP for each in gated.gate.findings)

    def record(stored: Run) -> None:
        if reason:
            stored.regression = Regression(reason=reason, generation=gated.generation)
        elif has_drop and stored.regression and stored.regression.generation < gated.generation:
            stored.regression = None
        if reason or not stored.regression:
            stored.later_gate = LaterGate(
                options=gated.options, labels_id=gated.labels_id, generation=gated.generation
            )

    RUNS.of(project).update(gated.id, record)


def fell_from_blob(project: Workspace, run: Run) -> str:
    """It names the baseline that a reader's gate saw the run fall from, for that reader alone."""
    return f"{project.root}/runs/{run.id}/analyses/fell-from-{digest(project.actor)}"


def before_its_fall(project: Workspace, chosen: Chosen, terms: Terms) -> Chosen:
    """Steps back from a run that this reader saw fall, if it falls under these terms too."""
    if project.may_write:
        return chosen
    run = chosen.run
    body = if_kept(read_blob, project.blobs, fell_from_blob(project, run))
    if not body or any(pin.run_id == run.id for pin in BASELINES.of(project).all()):
        return chosen
    held = {key: getattr(terms, key) for key in Terms.model_fields} | {"baseline": body.decode()}
    held["policy"] = {name: rule for name, rule in terms.rules().items() if name in run.names}
    options = run.options.model_copy(update=held)
    why = _regression_now(project, run, options, Labels(project, run), None)
    if not why:
        return chosen
    earlier, name = get_run(project, body.decode()), run.options.name or LATEST
    accept = _how_to_accept(name, run)
    return Chosen(earlier, f"The baseline is run {earlier.id}, as run {run.id} {why}; {accept}")


def choose_baseline(
    project: Workspace, reference: str, candidate_id: str | None = None, *, own: bool = False
) -> Chosen:
    """An id is taken at its word. A name, or `latest`, never moves on to a regression.

    If it is the candidate's `own` name, it does not move on to a run that missed its check either.
    """
    newest = get_run(project, reference)
    found = Chosen(newest)
    if newest.id != reference:
        found = _by_name(project, reference, candidate_id, own) or found
    if not found.run.finished:
        raise ConflictError(f"the baseline, run {found.run.id}, has not finished")
    if not found.run.metrics:
        raise ConflictError(f"the baseline, run {found.run.id}, failed before it scored anything")
    return found


def _by_name(project: Workspace, name: str, candidate_id: str | None, own: bool) -> Chosen | None:
    pin = BASELINES.of(project).find(digest(name))
    pinned = stored_run(project, pin.run_id) if pin else None
    if pin and pin.hold:
        if pinned is None:
            raise NotFoundError(
                f"the baseline {name!r} is held at run {pin.run_id}, which has been deleted; "
                "choose another with `opengrade baseline set`"
            )
        return Chosen(pinned, f"The baseline {name} is held at run {pinned.id}.")
    chosen = pinned if pinned and pinned.id != candidate_id else None
    since = pin.since if pin and chosen else ""
    recent = islice(runs_called(project, name), UNGATED_RUNS if own and candidate_id else 0)
    last_held = next((run.later_gate.options.baseline for run in recent if run.later_gate), None)

    def objection(run: Run) -> str | None:
        wanted_one = any(each.rule == DROP for each in run.gate.findings) if run.gate else False
        due = (own and wanted_one) or (last_held and run.id > last_held)
        missed = due and not (run.later_gate or run.options.baseline)
        return unfit(project, run) or (_MISSED if missed else None)

    passed: list[tuple[Run, str]] = []
    for run in runs_called(project, name):
        if run.id < since:
            break
        if run.id == candidate_id or not run.finished:
            continue
        if (why := objection(run)) is None:
            chosen = run
            break
        passed.append((run, why))
    if chosen is None and passed and passed[-1][1] == _MISSED:
        chosen, _ = passed.pop()  # The first run of a name had nothing to be held to.
    if not passed:
        return Chosen(chosen) if chosen else None
    first, why = passed[0]
    why = f"{first.id} {why}"
    if not first.stop_reason:
        why += f"; {_how_to_accept(name, first)}"
    if chosen is None:
        raise NotFoundError(f"no run called {name!r} can be a baseline. Run {why}")
    later = "a later run" if len(passed) == 1 else f"{len(passed)} later runs"
    return Chosen(
        chosen, f"The baseline {name} is run {chosen.id}, passing over {later}. Run {why}"
    )


def _how_to_accept(name: str, run: Run) -> str:
    return f"to accept it: opengrade baseline set {name} {run.id}"


def set_baseline(project: Workspace, request: NewBaseline) -> AcceptedBaseline:
    """Accept a run as the baseline of a name, whatever its verdict."""
    run = get_run(project, request.run)
    if not run.finished or run.stop_reason or not run.metrics:
        raise ConflictError(f"run {run.id} has not run to its end, so it cannot be a baseline")
    pin = AcceptedBaseline(name=request.name, run_id=run.id, hold=request.hold, since=new_id())
    BASELINES.of(project).put(digest(pin.name), pin)
    return pin


def unset_baseline(project: Workspace, name: str) -> None:
    """Forget the accepted run, and release a hold. The run stays."""
    if BASELINES.of(project).find(digest(name)) is None:
        raise NotFoundError(f"no baseline {name[:100]!r} has been set")
    BASELINES.of(project).delete(digest(name))


def list_baselines(project: Workspace) -> Page[AcceptedBaseline]:
    return Page(items=sorted(BASELINES.of(project).all(), key=lambda pin: pin.name))
