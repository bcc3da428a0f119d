"""Which metrics score live traffic, and the rules that differ from a run's."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import msgspec
from pydantic import ValidationError

from opengrade.core.errors import ErrorType, InputError, explain
from opengrade.core.item import Item
from opengrade.core.result import ERROR, SKIPPED, Result, SkipReason
from opengrade.core.workspace import Workspace
from opengrade.evaluators.base import Computed, Metric
from opengrade.evaluators.facts import fact_of
from opengrade.evaluators.judges.base import Judge
from opengrade.evaluators.judges.custom import CustomJudge
from opengrade.evaluators.loop import ItemLoop
from opengrade.evaluators.metrics import MAX_METRICS, MetricEntry, ResolvedMetric, resolve
from opengrade.evaluators.registry import BUILT_IN, build
from opengrade.evaluators.runner import Runner
from opengrade.live.traces import LiveScore, LiveSettings
from opengrade.projects.metrics_sets import EVALUATORS, METRICS_SETS, get_default_metrics_set

CAPPED = "daily_cap"


class LiveMetrics(NamedTuple):
    metrics: list[ResolvedMetric]
    # The ERROR of each entry that cannot be built, so that it fails alone.
    broken: list[LiveScore]

    @classmethod
    def of(cls, project: Workspace, entries: Iterable[Any]) -> Self:
        """Without those that need gold. Of two with one name, the first stands."""
        live, names = cls([], []), set()
        for given in entries:
            name, kind = "metrics", "unknown"
            try:
                entry = MetricEntry.model_validate(given)
                name, kind = entry.name or entry.kind or name, entry.kind or kind
                found = resolve([entry], project.runtime.judge, EVALUATORS.of(project).get)
            except (InputError, ValidationError) as problem:
                why = explain(problem) if isinstance(problem, ValidationError) else str(problem)
                if name not in names:
                    live.broken.append(_broken(name, kind, why))
                    names.add(name)
                continue
            for metric in found:
                if metric.name not in names and not _needs_gold(metric):
                    live.metrics.append(metric)
                    names.add(metric.name)
        return live

    async def score(
        self, item: Item, loop: ItemLoop, kept: Mapping[str, LiveScore], *, capture: bool
    ) -> list[LiveScore]:
        """The metrics of the `kept` scores are not run."""
        wanted = [each for each in self.metrics if each.name not in kept]
        results: dict[str, Result] = {}
        await loop.score([(Runner(wanted, capture_content=capture), item, results)])
        scores = [kept.get(m.name) or _live(m, results[m.name], item) for m in self.metrics]
        return scores + self.broken


def project_entries(project: Workspace, settings: LiveSettings) -> list[MetricEntry]:
    """The set's entries, each laid over its evaluator, and then the evaluators marked live."""
    marked = {each.id: each for each in EVALUATORS.of(project).all() if each.live}
    chosen = settings.metrics_set_id and METRICS_SETS.of(project).find(settings.metrics_set_id)
    entries = [
        entry
        for entry in (chosen or get_default_metrics_set(project)).metrics
        if entry.enabled
        and entry.kind != Computed.kind
        and (chosen or entry.evaluator_id in marked or _is_stock_judge(entry.kind))
    ]
    used = {entry.evaluator_id for entry in entries}
    entries += [
        MetricEntry(name=each.name, kind=each.config["kind"], evaluator_id=each.id)
        for each in marked.values()
        if each.id not in used
    ]
    return entries[:MAX_METRICS]


def _is_stock_judge(kind: str | None) -> bool:
    known = BUILT_IN.get(kind or "")
    return known is not None and issubclass(known, Judge) and known is not CustomJudge


def _needs_gold(metric: ResolvedMetric) -> bool:
    evaluator = build(metric.kind, metric.config)
    fields = msgspec.structs.fields(evaluator.view) if isinstance(evaluator, Metric) else ()
    return any(
        f.required and fact_of(f.encode_name).absent == SkipReason.MISSING_GOLD for f in fields
    )


def _live(metric: ResolvedMetric, result: Result, item: Item) -> LiveScore:
    metadata = result.metadata
    if result.no_documents:
        result = _skipped("no retrieved documents (live)", SkipReason.MISSING_DOCUMENTS)
    elif metadata.get("error_type") == ErrorType.BUDGET_EXHAUSTED:
        result = _skipped("the daily cap on judge calls is reached", CAPPED)
    elif result.no_answer and not item.keys() & {"actual_output", "output_error"}:
        result = _skipped("the trace does not record an answer", SkipReason.MISSING_ANSWER)
    elif own := metadata.get("judge_label"):
        said = f"{result.explanation or ''} (judge_label: {own})".lstrip()
        result = msgspec.structs.replace(result, explanation=said)
    return LiveScore(
        *(result.score, result.label, result.explanation, result.metadata),
        metric=metric.name,
        kind=metric.kind,
        threshold=metric.threshold,
        config_hash=metric.config_hash,
        config_override=metric.config_override,
    )


def _skipped(why: str, reason: str) -> Result:
    return Result(None, SKIPPED, why, {"skip_reason": str(reason)})


def _broken(name: str, kind: str, why: str) -> LiveScore:
    metadata = {"error_type": ErrorType.EVALUATOR_FAILED.value}
    return LiveScore(None, ERROR, why[:1000], metadata, metric=name, kind=kind)
