"""Comparing, grouping and gating a finished run. Every interface comes through here."""

from opengrade.analysis.gate import check_names, decide
from opengrade.domain.comparison import Analysis
from opengrade.domain.errors import ConflictError, InputError, NotFoundError
from opengrade.domain.identity import Record
from opengrade.domain.review import Review, Reviewed, ReviewRequest
from opengrade.domain.run import Run
from opengrade.pipeline.analyze import analyze, baseline_of, kept
from opengrade.pipeline.runtime import Runtime
from opengrade.services import baseline_names, tasks
from opengrade.store.baselines import find_run
from opengrade.store.project import ProjectStore

# Both runs together. Up to here, the work fits in a request with time to spare.
INLINE_ITEMS = 50_000
INLINE_SHARDS = 250


def review(runtime: Runtime, store: ProjectStore, run: Run, request: ReviewRequest) -> Review:
    """However long it takes."""
    run, baseline, note = _asked(runtime, store, run, request)
    analysis = analyze(store, run, baseline, run.options.group_keys) if run.metrics else Analysis()
    if note and analysis.comparison:
        analysis.comparison.notes.append(note)
    return _review(run, baseline, analysis, request)


def review_soon(
    runtime: Runtime, store: ProjectStore, run: Run, request: ReviewRequest
) -> Reviewed:
    """Within a request's time."""
    asked, baseline, _ = _asked(runtime, store, run, request)
    both = [run, baseline] if baseline else [run]
    small = (
        sum(each.items for each in both) <= INLINE_ITEMS
        and sum(each.shards for each in both) <= INLINE_SHARDS
    )
    keys = asked.options.group_keys
    if small or not run.metrics or kept(store, asked, baseline, keys):
        return Reviewed(review=review(runtime, store, run, request))
    given = {"run_id": run.id, "baseline_id": baseline and baseline.id, "keys": keys}
    return Reviewed(task=tasks.submit(runtime, store, "run.analyze", **given))


def prepare(
    runtime: Runtime, store: ProjectStore, *, run_id: str, baseline_id: str | None, keys: list[str]
) -> Record:
    """The task. What it makes is kept, and found by the next request."""
    run = find_run(store, run_id)
    if run is None or not run.finished:
        raise NotFoundError(f"run {run_id} has been deleted, or is being retried")
    baseline = baseline_names.choose(runtime, store, baseline_id).run if baseline_id else None
    analyze(store, run, baseline, keys)
    return Record()


def _asked(
    runtime: Runtime, store: ProjectStore, run: Run, request: ReviewRequest
) -> tuple[Run, Run | None, str | None]:
    """A copy of the run with the request's options, its baseline, and a note on that choice."""
    if not run.finished:
        raise ConflictError(f"run {run.id} has not finished")
    run = run.model_copy(deep=True)
    options = run.options
    options.group_by = request.group_by or options.group_by
    options.policy = request.policy or options.policy
    options.allow_mismatch = request.allow_mismatch or options.allow_mismatch
    if request.min_scored is not None:
        options.min_scored = request.min_scored
    if request.policy and run.metrics:
        check_names(request.policy, run.names)
    if request.baseline is None:
        return run, baseline_of(store, run), None
    baseline, note = baseline_names.choose(runtime, store, request.baseline, run.id)
    run.warnings = [each for each in run.warnings if each.code != baseline_names.NOT_NEWEST]
    if baseline.created_at == run.created_at and "file" in (run.trigger, baseline.trigger):
        baseline = run  # Its own export has another id, and would always let it pass.
    options.baseline = baseline.id
    return run, baseline, note


def _review(run: Run, baseline: Run | None, analysis: Analysis, request: ReviewRequest) -> Review:
    for grouping in analysis.groupings:
        if grouping.key in request.group_by and not grouping.found:
            raise InputError(
                f"no item has a value for {grouping.key!r}. Group by a key of the items' metadata, "
                "by METRIC.KEY for a result's metadata, or by likely_cause."
            )
    comparison = analysis.comparison
    if request.decides:
        run.gate = decide(run.scorecard, run.options, analysis)
    else:
        comparison = comparison or run.comparison  # The baseline may have been deleted since.
    run.comparison = comparison.brief() if comparison else None
    return Review(run=run, baseline=baseline, comparison=comparison, groupings=analysis.groupings)
