"""A project's live settings, traces and scores, as the API and the dashboard show them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, islice
from statistics import fmean
from typing import Annotated

from pydantic import Field

from opengrade.core.errors import ErrorType, NotFoundError
from opengrade.core.records import After, Limit
from opengrade.core.result import Label, has_label
from opengrade.core.workspace import Workspace
from opengrade.gate.warnings import RunWarning, unsuitable
from opengrade.live import ingest
from opengrade.live.metrics import LiveMetrics, project_entries
from opengrade.live.traces import (
    LiveSettings,
    LiveStatus,
    Trace,
    TraceDetail,
    TracePage,
    Traces,
    TraceStatus,
    is_trace_id,
    moment_of,
)
from opengrade.projects.metrics_sets import METRICS_SETS

WARNING_SCORES = 50
# How far one request looks for traces that match; it then returns where to go on from.
SEARCHED = 2000
TREND_SCORES, TREND_POINTS = 2000, 40
MAX_SERIES = 60
_BUCKET_SECONDS = (60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400)


def configure_live(project: Workspace, request: LiveSettings) -> LiveStatus:
    """Change the settings that are given. Traces that have been settled are not scored again."""
    if request.metrics_set_id:
        METRICS_SETS.of(project).get(request.metrics_set_id)
    Traces(project).configure(request.model_dump(exclude_unset=True))
    return get_live(project)


def get_live(project: Workspace) -> LiveStatus:
    """The settings of live scoring, its metrics, and today's judge calls."""
    traces = Traces(project)
    settings, calls = traces.settings(), traces.calls_today()
    entries = project_entries(project, settings)
    live = LiveMetrics.of(project, entries)
    judges = [metric.judge for metric in live.metrics if metric.judge]
    found = {
        "No trace is scored: live scoring takes the built-in judges of the default metrics set, "
        "which has none. Choose a set in the live settings.": not (
            entries or settings.metrics_set_id
        ),
        "Every metric needs gold, which live traffic lacks.": entries
        and not (live.metrics or live.broken),
        "Judges are skipped, as the server has no LLM_MODEL.": any(not j.model for j in judges),
        "Judges are skipped, as no text is captured.": judges
        and not project.runtime.capture_content,
        "Today's cap on judge calls is reached.": judges and calls >= settings.daily_cap,
        "The chosen metrics set is gone, so the default one is used.": (
            settings.metrics_set_id and not METRICS_SETS.of(project).find(settings.metrics_set_id)
        ),
    }
    problems = [text for text, holds in found.items() if holds]
    return LiveStatus(
        settings=settings,
        metrics=[metric.name for metric in live.metrics],
        calls_today=calls,
        problems=problems + [f"{each.metric}: {each.explanation}" for each in live.broken],
    )


def trace_matches(trace: Trace, metric: str | None, label: str | None) -> bool:
    labels = {mark.label for name, mark in trace.marks.items() if metric in (None, name)}
    return has_label(labels, label) if label else bool(labels or not metric)


def list_traces(
    project: Workspace,
    status: TraceStatus | None = None,
    metric: Annotated[str | None, Field(max_length=200)] = None,
    label: Label | None = None,
    after: After = None,
    limit: Limit = 50,
) -> TracePage:
    """Newest first. A filtered page may be short, or empty, and still have a `next`."""
    traces, found, last = Traces(project), [], None
    for seen, entry in enumerate(traces.newest(after), 1):
        if status in (None, entry.trace.status) and trace_matches(entry.trace, metric, label):
            found.append(entry.trace)
        if len(found) == limit or seen == SEARCHED:
            last = entry.key
            break
    return TracePage(items=found, next=last, judge_warnings=list(_judge_warnings(traces)))


def get_trace(project: Workspace, trace_id: str) -> TraceDetail:
    """A trace as an item, with its scores."""
    traces, trace_id = Traces(project), trace_id.lower()
    if entry := traces.find(trace_id):
        ended = entry.trace.status != "pending"
        if ended and (found := traces.detail(trace_id, entry.detail)):
            return TraceDetail(**dict(entry.trace), **found)
        if current := ingest.stored(traces, trace_id):
            return TraceDetail(**dict(entry.trace), item=dict(current.sample.item), scores=[])
    raise NotFoundError(f"there is no trace {trace_id[:40]!r}; it has expired, or is not quiet yet")


def delete_trace(project: Workspace, trace_id: str) -> None:
    """Delete a trace with its spans and scores. Its copies in datasets stay."""
    traces, trace_id = Traces(project), trace_id.lower()
    if not (is_trace_id(trace_id) and (traces.find(trace_id) or any(traces.arrivals(trace_id)))):
        raise NotFoundError(f"there is no trace {trace_id[:40]!r}")
    traces.delete(trace_id)


def live_trends(project: Workspace) -> dict[str, list[tuple[datetime, float]]]:
    """Each metric's latest scores as means over equal periods, oldest first."""
    traces, found = Traces(project), {}
    for series in traces.series.page(limit=MAX_SERIES):
        points = islice(traces.score_points(series.name).all(reverse=True), TREND_SCORES)
        scores = [
            (moment_of(point.key), point.score) for point in points if point.score is not None
        ]
        if scores:
            found[series.name] = _means(scores[::-1])
    return found


def _means(scores: list[tuple[datetime, float]]) -> list[tuple[datetime, float]]:
    seconds = (scores[-1][0] - scores[0][0]).total_seconds()
    step = next(each for each in _BUCKET_SECONDS if seconds / each < TREND_POINTS)
    periods = (list(group) for _, group in groupby(scores, lambda s: s[0].timestamp() // step))
    return [(period[0][0], fmean(score for _, score in period)) for period in periods]


def _judge_warnings(traces: Traces) -> Iterator[RunWarning]:
    for series in traces.series.page(limit=MAX_SERIES):
        if series.judge:
            points = traces.score_points(series.name).page(limit=WARNING_SCORES, reverse=True)
            invalid = sum(point.error_type == ErrorType.JUDGE_OUTPUT_INVALID for point in points)
            yield from unsuitable(series.name, series.judge, invalid, len(points))
