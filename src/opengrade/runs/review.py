"""Compares, groups and gates a finished run. Every interface comes through here."""

from pydantic import Field

from opengrade.core.errors import InputError, NotFoundError
from opengrade.core.identity import Name
from opengrade.core.models import Record
from opengrade.core.workspace import Workspace
from opengrade.gate.comparison import Analysis, GroupKeys
from opengrade.gate.decide import check_names
from opengrade.gate.policy import Terms
from opengrade.gate.verdict import BaselineUsed, Gate
from opengrade.gate.warnings import RunWarning
from opengrade.projects.job_records import JobRecord, submit_job
from opengrade.runs.analyze import analyze, stored_analysis
from opengrade.runs.baselines.lookup import Found, for_comparison, for_gate, recorded_baseline
from opengrade.runs.baselines.moving import advance
from opengrade.runs.baselines.verdicts import verdict_on
from opengrade.runs.control import finished_run
from opengrade.runs.labels.audits import add_corrected_rates
from opengrade.runs.labels.overlay import Labels
from opengrade.runs.labels.relabelled import relabelled, stored_relabelled
from opengrade.runs.names import LATEST
from opengrade.runs.run import Run, stored_run
from opengrade.runs.themes.stored import Themes, stored_themes

# Both runs together. Up to here, the work fits in a request with time to spare.
INLINE_ITEMS = 50_000
INLINE_SHARDS = 250
_RELABELLED = "labels_changed"


class ReviewRequest(Terms):
    """What is left out is as the run was started."""

    baseline: Name | None = Field(default=None, description="A baseline's name, or a run's id.")
    group_by: GroupKeys = Field(default=[])
    decide_again: bool = Field(
        default=False, description="Gate the run, as a `policy` does. The stored verdict stays."
    )
    keep_baseline: bool = Field(default=False, description="A gate sets and moves no baseline.")
    follow_labels: bool = Field(
        default=False, description="Decide again only if labels have changed since the run."
    )

    @property
    def gates(self) -> bool:
        """Tells whether it asks for a verdict to act on, and not only for a look."""
        return bool(self.policy or self.decide_again)

    @property
    def decides(self) -> bool:
        has_terms = self.min_scored is not None or self.allow_mismatch
        return bool(self.gates or self.baseline or has_terms)


class RunReport(Analysis):
    run: Run = Field(description="Its gate and options are those of this review.")
    baseline: Run | None = None
    themes: Themes | None = Field(default=None, description="If it has been explained.")


class Reviewed(Record):
    """The review or, for large runs, a task: when that is done, ask again."""

    review: RunReport | None = None
    task: JobRecord | None = None


def review_run(project: Workspace, run_id: str, request: ReviewRequest) -> Reviewed:
    """Compare, group and gate a finished run, under any baseline and policy.

    The stored verdict stays. With the `write` scope, a `policy` or `decide_again` sets and moves
    a baseline as a run's own verdict does. If the answer holds a task, ask again once it is done.
    """
    run = _with_terms(finished_run(project, run_id), request)
    may_move = request.gates and project.may_write and not request.keep_baseline
    baseline = _baseline(project, run, request, may_move)
    if baseline.run or request.baseline:
        run.options.baseline = baseline.run.id if baseline.run else None
    labels = Labels(project, run)
    if not _is_quick(project, run, baseline.run, request, labels):
        other = baseline.run and baseline.run.id
        given = {"run_id": run.id, "baseline_id": other, "keys": run.options.group_keys}
        return Reviewed(task=submit_job(project, "run.analyze", **given))
    report = _report(project, run, baseline, request, labels)
    report.themes = stored_themes(project, run)
    if request.gates:
        advance(project, report.run, baseline, may_move=may_move)
    return Reviewed(review=report)


def prepare_report(
    project: Workspace, *, run_id: str, baseline_id: str | None, keys: list[str]
) -> Record:
    """The task. What it makes is kept, and found by the next request."""
    run = stored_run(project, run_id)
    if run is None or not run.finished:
        raise NotFoundError(f"run {run_id} has been deleted, or is being retried")
    baseline = for_comparison(project, baseline_id, run).run if baseline_id else None
    labels = Labels(project, run)
    run.options.group_by, run.options.policy = keys, None
    analyze(project, relabelled(project, run, labels), baseline, labels)
    return Record()


def _with_terms(run: Run, request: ReviewRequest) -> Run:
    """Returns a copy of the run with the request's options."""
    run = run.model_copy(deep=True)
    options = run.options
    options.group_by = request.group_by or options.group_by
    options.policy = request.policy or options.policy
    options.allow_mismatch = request.allow_mismatch or options.allow_mismatch
    if request.min_scored is not None:
        options.min_scored = request.min_scored
    if request.policy and run.metrics:
        check_names(request.policy, run.names, run.kinds)
    if request.policy or request.baseline:
        run.rescores = None  # It is then judged as any run is.
    return run


def _baseline(project: Workspace, run: Run, request: ReviewRequest, may_set: bool) -> Found:
    if not request.gates:
        if request.baseline:
            return for_comparison(project, request.baseline, run)
        return recorded_baseline(project, run)
    asked = run.asked_baseline or BaselineUsed()
    if reference := request.baseline or (LATEST if asked.latest else asked.name):
        return for_gate(project, reference, run, may_set=may_set)
    return recorded_baseline(project, run)


def _is_quick(
    project: Workspace, run: Run, baseline: Run | None, request: ReviewRequest, labels: Labels
) -> bool:
    """Tells whether the runs are small, or the work on them has been done before."""
    both = [run, baseline] if baseline else [run]
    items, shards = sum(each.items for each in both), sum(each.shards for each in both)
    if not run.metrics or (items <= INLINE_ITEMS and shards <= INLINE_SHARDS):
        return True
    is_as_stored = not (request.decides or request.follow_labels)
    if is_as_stored and stored_analysis(project, run, baseline, run.labels_id):
        return True
    return bool(
        stored_analysis(project, run, baseline, labels.id)
        and stored_relabelled(project, run, labels)
    )


def _report(
    project: Workspace, run: Run, baseline: Found, request: ReviewRequest, labels: Labels
) -> RunReport:
    recorded, is_outdated = run.gate, bool(run.metrics) and run.labels_id != labels.id
    has_lost_baseline = bool(run.options.baseline and not baseline.run)
    if request.decides or (is_outdated and request.follow_labels and not has_lost_baseline):
        run = relabelled(project, run, labels)
        analysis = analyze(project, run, baseline.run, labels) if run.metrics else Analysis()
        run.gate = verdict_on(run, baseline, analysis)
        if recorded and not request.decides:
            _follow_labels(run, recorded, run.gate)
    else:
        analysis = _as_stored(project, run, baseline.run, labels)
        if is_outdated:
            message = f"Labels have changed since. To decide again: opengrade gate {run.id}"
            run.warnings.append(RunWarning(code=_RELABELLED, message=message))
    if recorded and run.gate is recorded:
        analysis = _behind_the_verdict(run, analysis)
    _check_groups(analysis, request.group_by)
    add_corrected_rates(project, run, labels)
    comparison, groupings = analysis.comparison, analysis.groupings
    run.comparison = comparison.brief() if comparison else None
    return RunReport(run=run, baseline=baseline.run, comparison=comparison, groupings=groupings)


def _as_stored(project: Workspace, run: Run, baseline: Run | None, labels: Labels) -> Analysis:
    """Returns the analysis that was kept or else today's, unless labels have changed its scores."""
    if not run.metrics:
        return Analysis()
    if kept := stored_analysis(project, run, baseline, run.labels_id):
        return kept
    if _scores(relabelled(project, run, labels)) != _scores(run):
        return _left_out(run)
    return analyze(project, run, baseline, labels)


def _scores(run: Run) -> list[tuple[int, int, int]]:
    return [(each.passed, each.failed, each.labelled) for each in run.metrics.values()]


def _behind_the_verdict(run: Run, analysis: Analysis) -> Analysis:
    """Returns the run's recorded comparison, with the analysis's detail if that adds up to it.

    An analysis that was made later may rest on other labels, a retried baseline or a new method.
    """
    recorded, made = run.comparison, analysis.comparison
    if recorded is None:
        return analysis
    if made is None:  # The baseline may be gone by now.
        return Analysis(comparison=recorded, groupings=analysis.groupings)
    if not made.has_the_pairs_of(recorded):
        return _left_out(run)
    return Analysis(comparison=recorded.with_detail_of(made), groupings=analysis.groupings)


def _left_out(run: Run) -> Analysis:
    message = (
        "Groups and changed items are left out, as today's figures are not those behind this "
        f"verdict. `opengrade gate {run.id}` shows them."
    )
    run.warnings.append(RunWarning(code="figures_changed", message=message))
    return Analysis(comparison=run.comparison)


def _check_groups(analysis: Analysis, asked: list[str]) -> None:
    for grouping in analysis.groupings:
        if grouping.key in asked and not grouping.found:
            raise InputError(
                f"no item has a value for {grouping.key!r}. Group by a key of the items' metadata, "
                "by METRIC.KEY for a result's metadata, by likely_cause, or by theme after "
                "`opengrade explain`."
            )


def _follow_labels(run: Run, recorded: Gate, fresh: Gate) -> None:
    """Gives the run its verdict under later labels."""
    # Newer rules or a retried baseline can give another verdict too, and that is not by labels.
    is_touched = any(gate.labelled or gate.baseline_labelled for gate in (recorded, fresh))
    run.gate = fresh if is_touched else recorded
    if run.gate.verdict != recorded.verdict:
        message = f"Labels have changed the verdict. The recorded one is {recorded.verdict}."
        run.warnings.append(RunWarning(code=_RELABELLED, message=message))
