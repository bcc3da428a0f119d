"""Compares, groups and gates a finished run. Every interface comes through here."""

from pydantic import Field

from opengrade.core.errors import InputError, NotFoundError
from opengrade.core.identity import Name, Record
from opengrade.core.workspace import Workspace
from opengrade.gate.comparison import Analysis, GroupKeys
from opengrade.gate.decide import check_names, decide
from opengrade.gate.drops import regression
from opengrade.gate.policy import Terms
from opengrade.gate.verdict import Gate
from opengrade.gate.warnings import RunWarning
from opengrade.projects.tasks import Task, submit_task
from opengrade.runs.analyze import analyze, baseline_of, kept
from opengrade.runs.audits import add_corrected_rates
from opengrade.runs.baselines import (
    NOT_NEWEST,
    Chosen,
    before_its_fall,
    choose_baseline,
    fell_from_blob,
    record_regression,
)
from opengrade.runs.control import LATEST, finished_run
from opengrade.runs.finalize import kept_relabelled, relabelled
from opengrade.runs.labels import Labels
from opengrade.runs.run import LABELLED_VERDICTS, LabelledVerdict, Run, stored_run

# Both runs together. Up to here, the work fits in a request with time to spare.
INLINE_ITEMS = 50_000
INLINE_SHARDS = 250
_RELABELLED = "labels_changed"
_NOT_RECORDED = (
    "This token only reads, so `run` and other tokens can still take this run as the baseline. "
    "Gate with a write token, or give the policy and baseline to `run`."
)


class ReviewRequest(Terms):
    """What is left out is as the run was started."""

    baseline: Name | None = Field(default=None, description="A run's id or name.")
    group_by: GroupKeys = Field(default=[])
    decide_again: bool = Field(
        default=False, description="Implied by a baseline or any term. The stored gate stays."
    )
    follow_labels: bool = Field(
        default=False, description="Decide again only if labels have changed since the run."
    )

    @property
    def decides(self) -> bool:
        terms = self.policy or self.min_scored is not None or self.allow_mismatch
        return bool(self.decide_again or self.baseline or terms)

    @property
    def gates(self) -> bool:
        return bool(self.policy or self.decide_again)

    def follows_name(self, run: Run, baseline: Run) -> bool:
        """Tells whether this is a gate against a baseline that a name chose."""
        if self.baseline:
            return self.gates and self.baseline != baseline.id
        return self.gates and baseline.options.name == run.options.name is not None


class RunReport(Analysis):
    run: Run = Field(description="Its gate and options are those of this review.")
    baseline: Run | None = None


class Reviewed(Record):
    """The review or, for large runs, a task: when that is done, ask again."""

    review: RunReport | None = None
    task: Task | None = None


def review_run(project: Workspace, run_id: str, request: ReviewRequest) -> Reviewed:
    """Compare, group and gate a finished run, under any baseline and policy.

    The stored verdict stays. With the `write` scope, a `policy` or `decide_again` that finds a
    regression makes a baseline's name pass over the run. If the answer holds a task, ask again
    once that is done.
    """
    run, baseline, note = _with_request(project, finished_run(project, run_id), request)
    both = [run, baseline] if baseline else [run]
    small = (
        sum(each.items for each in both) <= INLINE_ITEMS
        and sum(each.shards for each in both) <= INLINE_SHARDS
    )
    labels = Labels(project, run)
    if (
        small
        or not run.metrics
        or (
            not (request.decides or request.follow_labels)
            and kept(project, run, baseline, run.labels_id)
        )
        or (kept(project, run, baseline, labels.id) and kept_relabelled(project, run, labels))
    ):
        return Reviewed(review=make_report(project, run, baseline, note, request, labels))
    keys = run.options.group_keys
    given = {"run_id": run.id, "baseline_id": baseline and baseline.id, "keys": keys}
    return Reviewed(task=submit_task(project, "run.analyze", **given))


def prepare_report(
    project: Workspace, *, run_id: str, baseline_id: str | None, keys: list[str]
) -> Record:
    """The task. What it makes is kept, and found by the next request."""
    run = stored_run(project, run_id)
    if run is None or not run.finished:
        raise NotFoundError(f"run {run_id} has been deleted, or is being retried")
    baseline = choose_baseline(project, baseline_id).run if baseline_id else None
    labels = Labels(project, run)
    run.options.group_by, run.options.policy = keys, None
    analyze(project, relabelled(project, run, labels), baseline, labels)
    return Record()


def _with_request(
    project: Workspace, run: Run, request: ReviewRequest
) -> tuple[Run, Run | None, str | None]:
    """A copy of the run with the request's options, its baseline, and a note on that choice."""
    run = run.model_copy(deep=True)
    options = run.options
    options.group_by = request.group_by or options.group_by
    if request.decides:
        options.policy = request.policy or run.terms.policy
    options.allow_mismatch = request.allow_mismatch or options.allow_mismatch
    if request.min_scored is not None:
        options.min_scored = request.min_scored
    if request.policy and run.metrics:
        check_names(request.policy, run.names)
    if request.baseline:
        own = request.gates and request.baseline in (options.name, LATEST)
        baseline, note = choose_baseline(project, request.baseline, run.id, own=own)
        run.warnings = [each for each in run.warnings if each.code != NOT_NEWEST]
        if baseline.created_at == run.created_at and "file" in (run.trigger, baseline.trigger):
            baseline = run  # Its own export has another id, and would always let it pass.
    elif stored := baseline_of(project, run):
        baseline, note = stored, None
    else:
        return run, None, None
    if baseline.id != run.id and request.follows_name(run, baseline):
        baseline, note = before_its_fall(project, Chosen(baseline, note), options)
    options.baseline = baseline.id
    return run, baseline, note


def make_report(
    project: Workspace,
    run: Run,
    baseline: Run | None,
    note: str | None,
    request: ReviewRequest,
    labels: Labels,
) -> RunReport:
    recorded, outdated = run.gate, bool(run.metrics) and run.labels_id != labels.id
    lost = run.options.baseline and not baseline
    decides = request.decides or (outdated and request.follow_labels and not lost)
    if decides:
        run = relabelled(project, run, labels)
    analysis = Analysis()
    if run.metrics:
        as_stored = outdated and not decides and kept(project, run, baseline, run.labels_id)
        analysis = as_stored or analyze(project, run, baseline, labels)
    comparison, groupings = analysis.comparison, analysis.groupings
    if note and comparison:
        comparison.notes.append(note)
    for grouping in groupings:
        if grouping.key in request.group_by and not grouping.found:
            raise InputError(
                f"no item has a value for {grouping.key!r}. Group by a key of the items' metadata, "
                "by METRIC.KEY for a result's metadata, or by likely_cause."
            )
    if decides:
        run.gate = decide(run.scorecard, run.options if request.decides else run.terms, analysis)
        if not request.decides and recorded:
            _settle(project, run, recorded, run.gate, labels)
    else:
        comparison = comparison or run.comparison  # The baseline may have been deleted since.
        if outdated:
            message = f"Labels have changed since. To decide again: opengrade gate {run.id}"
            run.warnings.append(RunWarning(code=_RELABELLED, message=message))
    add_corrected_rates(project, run, labels)
    run.comparison = comparison.brief() if comparison else None
    if request.gates and baseline and baseline.id != run.id and run.trigger != "file":
        if project.may_write:
            record_regression(project, run)
        elif comparison and run.gate and regression(run.gate, comparison):
            comparison.notes.append(_NOT_RECORDED)
            if request.follows_name(run, baseline):
                project.blobs.put(fell_from_blob(project, run), [baseline.id.encode()])
    return RunReport(run=run, baseline=baseline, comparison=comparison, groupings=groupings)


def _settle(project: Workspace, run: Run, recorded: Gate, fresh: Gate, labels: Labels) -> None:
    """Gives the run its verdict under later labels, and keeps that for lists."""
    # Newer rules or a retried baseline can give another verdict too, and that is not by labels.
    touched = any(gate.labelled or gate.baseline_labelled for gate in (recorded, fresh))
    run.gate = fresh if touched else recorded
    if run.gate.verdict != recorded.verdict:
        message = f"Labels have changed the verdict. The recorded one is {recorded.verdict}."
        run.warnings.append(RunWarning(code=_RELABELLED, message=message))
    known = LabelledVerdict(
        verdict=run.gate.verdict, labels_id=labels.id, generation=run.generation
    )
    if (verdicts := LABELLED_VERDICTS.of(project)).find(run.id) != known:
        verdicts.put(run.id, known)
        if stored_run(project, run.id) is None:
            verdicts.delete(run.id)
