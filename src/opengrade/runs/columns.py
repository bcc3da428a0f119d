"""Refuses a run whose files were likely misread, by the columns that its metrics need."""

from opengrade.core.errors import InputError
from opengrade.core.workspace import Workspace
from opengrade.datasets.fields import REPLACED, advice
from opengrade.evaluators.base import Metric
from opengrade.evaluators.metrics import ResolvedMetric
from opengrade.evaluators.registry import build
from opengrade.gate.warnings import RunWarning
from opengrade.projects.datasets import DATASETS
from opengrade.projects.experiments import Experiment, output_batches
from opengrade.runs.run import RUNS, RunOptions

_GOLD = ("expected_output", "expected_doc_ids", "expected_passages")
_REFUSED = ("expected_output", REPLACED, "documents")


def check_columns(
    project: Workspace, experiment: Experiment, chosen: list[ResolvedMetric], options: RunOptions
) -> list[RunWarning]:
    """An unread reference or list of documents is refused: the run would pass without it."""
    _check_answers(project, experiment, chosen, options)
    unread = _unread(project, experiment, options.asks)
    for field in ("expected_output", REPLACED) if options.asks else ():
        if field in unread and not options.retrieval_only:  # Before the answers are paid for.
            raise InputError(f"{experiment.name}: {advice(field, unread[field])}")
    warnings = []
    for field, column in unread.items():
        wanted = "expected_output" if field == REPLACED else field
        read = {each.name: [name.split(".")[-1] for name in _inputs(each)] for each in chosen}
        if readers := [metric for metric, fields in read.items() if wanted in fields]:
            message = f"{', '.join(readers)} cannot be scored: {advice(field, column)}"
            if field in _REFUSED:
                raise InputError(message)
            warnings.append(RunWarning(code="unread_column", message=message))
    return warnings


def _check_answers(
    project: Workspace, experiment: Experiment, chosen: list[ResolvedMetric], options: RunOptions
) -> None:
    """A file without an answer column is more likely misread than all wrong."""
    if options.asks:
        return
    last = RUNS.of(project).find(experiment.last_run_id or "") if experiment.own_outputs else None
    if last and last.options.asks and not output_batches(project, experiment.id).page(limit=1):
        raise InputError(
            f"the experiment has no outputs, as run {last.id} asked the application. Name a "
            f"target, or score that run's answers with --outputs {last.id}"
        )
    readers = [metric.name for metric in chosen if "actual_output" in _inputs(metric)]
    if options.retrieval_only or not readers:
        return
    answered = {"actual_output", "output_error", *["history"] * options.each_turn}
    if experiment.own_outputs:
        sources = (batch.source for batch in output_batches(project, experiment.id).all())
    else:
        dataset = DATASETS.of(project).get(experiment.dataset_id, experiment.dataset_version)
        sources = (source for source in [dataset.source])
    columns = None
    for source in sources:
        if answered & set(source.fields):
            return
        columns = source.columns
    if columns is not None:
        raise InputError(
            f"no column holds the answers, which {', '.join(readers)} read. The columns are "
            f"{', '.join(columns)}. Name it with --column actual_output=COLUMN, give the answers "
            "with --outputs FILE, or pass --retrieval-only."
        )


def _unread(project: Workspace, experiment: Experiment, asks: bool) -> dict[str, str]:
    own = DATASETS.of(project).get(experiment.dataset_id, experiment.dataset_version).source.unread
    if asks:
        return {field: column for field, column in own.items() if field in (*_GOLD, REPLACED)}
    if not experiment.own_outputs:
        return {field: column for field, column in own.items() if field != REPLACED}
    sources = [batch.source for batch in output_batches(project, experiment.id).all()]
    filled = {field for source in sources for field in source.fields}
    return {field: column for field, column in own.items() if field in (*_GOLD, REPLACED)} | {
        field: column
        for source in sources
        for field, column in source.unread.items()
        if field not in (*_GOLD, REPLACED, *filled)
    }


def _inputs(metric: ResolvedMetric) -> list[str]:
    evaluator = build(metric.kind, metric.config)
    return evaluator.inputs if isinstance(evaluator, Metric) else []
