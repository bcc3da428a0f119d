"""Tells what a run would score and cost, before it is made."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator

from pydantic import Field

from opengrade.core.encoding import Json, from_json, text_of
from opengrade.core.errors import InputError
from opengrade.core.identity import Id, Record, new_id
from opengrade.core.item import Item
from opengrade.core.result import SKIPPED, Result
from opengrade.core.usage import Usage
from opengrade.core.workspace import Workspace
from opengrade.datasets import read_dataset
from opengrade.datasets.reading import Source
from opengrade.evaluators.loop import ItemLoop, Work
from opengrade.evaluators.metrics import ResolvedMetric
from opengrade.evaluators.runner import Runner
from opengrade.llm.session import JudgeSession
from opengrade.projects.experiments import EXPERIMENTS
from opengrade.projects.outputs import ExperimentItems, with_output
from opengrade.projects.uploads import Import, opened_upload
from opengrade.runs.baselines import choose_baseline
from opengrade.runs.columns import check_columns
from opengrade.runs.control import LATEST
from opengrade.runs.plan import planned_rows
from opengrade.runs.reuse import BaselineVerdicts
from opengrade.runs.start import PackRequest, select_metrics, target_of

_SENTENCE = "This sentence stands for one of the same length that the application is yet to write. "


class Estimate(Record):
    """What a run would ask of its judges, net of the cache."""

    items: int
    usage: Usage
    application_calls: int = Field(default=0, description="Of the task or target, if there is one.")

    def __bool__(self) -> bool:
        """An estimate is false, so that a test cannot take it for a run that passed."""
        return False


def estimate(project: Workspace, experiment_id: str, request: PackRequest) -> Estimate:
    """Count the calls, tokens and cost of `evaluate-pack`, without calling a model."""
    # It walks the real judges through every item, with placeholders for the uncached replies.
    experiment = EXPERIMENTS.of(project).get(experiment_id)
    metrics = select_metrics(project, experiment, request).metrics
    check_columns(project, experiment, metrics, request)
    judges = [metric for metric in metrics if metric.judge]
    target_of(project, request)
    if any(metric.judge and not metric.judge.model for metric in judges):
        raise InputError("there is no judge model to estimate for; set LLM_MODEL")
    runner = Runner(judges, retrieval_only=request.retrieval_only)
    session = JudgeSession(project, use_cache=not request.no_cache, dry_run=True)
    found = Estimate(items=0, usage=Usage())

    def work() -> Iterator[Work]:
        rows = planned_rows(ExperimentItems(project, experiment).lines, request)
        for item in (from_json(line) for turns in rows for line in turns.splitlines()):
            found.items += 1
            found.application_calls += request.asks
            item, results = _imagined(item) if request.asks else item, dict[str, Result]()
            session.usage.reused += verdicts.reuser.fill(0, item, results, verdicts.of([item]))
            yield runner, item, results

    if request.baseline:
        own = request.baseline in (request.name, LATEST)
        baseline = choose_baseline(project, request.baseline, own=own).run
        request = request.model_copy(update={"baseline": baseline.id})
    with BaselineVerdicts(project, judges, request, project.trigger) as verdicts:
        asyncio.run(ItemLoop(session).score(work()))
    found.usage = session.usage
    return found


def _imagined(item: Json) -> Item:
    """Stands in for an answer that is yet to be asked for, which no cache can know."""
    unseen = f"This is answer {new_id()}."
    answer = text_of(item.get("actual_output") or _SENTENCE * 3)
    documents = item.get("context", {}).get("documents") or [
        {"id": str(number), "text": _SENTENCE * 8} for number in range(5)
    ]
    output = {
        "actual_output": f"{answer} {unseen}",
        "context": {"documents": [*documents, {"id": "unseen", "text": unseen}]},
    }
    return with_output(item, output)


class UploadPreviewRequest(Import):
    metrics_set_id: Id | None = Field(default=None, description="Default: the project's.")


class Applicable(Record):
    name: str
    items: int = Field(description="How many the metric would score.")
    lacking: str = Field(description="What the others lack.")


class UploadPreview(Record):
    """How a file is read."""

    source: Source
    items: int = 0
    hints: list[str] = Field(default=[])
    metrics: list[Applicable] = Field(default=[])
    problem: str | None = Field(default=None, description="Why it cannot be read as asked.")


def preview_upload(project: Workspace, request: UploadPreviewRequest) -> UploadPreview:
    """Tell how an upload is read and which metrics apply. It is kept for an import."""
    chosen = select_metrics(project, None, PackRequest(metrics_set_id=request.metrics_set_id))
    with opened_upload(project, request.upload_id, keep=True) as stream:
        reading = read_dataset(stream, request.options, name=request.file_name)
        try:
            items, metrics = applicable(reading, chosen.metrics)
        except InputError as problem:
            return UploadPreview(source=reading.source(), problem=str(problem))
    return UploadPreview(source=reading.source(), items=items, hints=reading.hints, metrics=metrics)


def applicable(
    items: Iterable[Item], metrics: list[ResolvedMetric]
) -> tuple[int, list[Applicable]]:
    """Counts the items, and for each metric those that it would score."""
    runner = Runner(metrics)
    lacking: dict[str, Counter[str]] = {metric.name: Counter() for metric in metrics}
    total = 0
    for item in items:
        total += 1
        results: dict[str, Result] = {}
        runner.begin(item, results)
        for name, result in results.items():
            if result.label == SKIPPED or result.no_answer:
                lacking[name][result.explanation or ""] += 1
    return total, [
        Applicable(
            name=name, items=total - whys.total(), lacking="; ".join(dict(whys.most_common(2)))
        )
        for name, whys in lacking.items()
    ]
