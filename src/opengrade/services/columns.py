"""Doubts about how a file was read, weighed against what a run's metrics need."""

from opengrade.datasets.lookalikes import REPLACED, advice
from opengrade.domain.errors import InputError
from opengrade.domain.metrics import ResolvedMetric
from opengrade.domain.project import Experiment
from opengrade.domain.run import RunOptions, RunWarning
from opengrade.evaluators.base import Metric
from opengrade.evaluators.registry import build
from opengrade.evaluators.runner import Runner
from opengrade.store.project import ProjectStore

_GOLD = ("expected_output", "expected_doc_ids")
_REFUSED = ("expected_output", REPLACED, "documents")


def check_columns(
    store: ProjectStore, experiment: Experiment, chosen: list[ResolvedMetric], options: RunOptions
) -> list[RunWarning]:
    """An unread reference or list of documents is refused: the run would pass without it."""
    _check_answers(store, experiment, chosen, options)
    unread = _unread(store, experiment)
    warnings = []
    for field, column in unread.items():
        wanted = "expected_output" if field == REPLACED else field
        if readers := [metric.name for metric in chosen if _reads(metric, wanted)]:
            message = f"{', '.join(readers)} cannot be scored: {advice(field, column)}"
            if field in _REFUSED:
                raise InputError(message)
            warnings.append(RunWarning(code="unread_column", message=message))
    return warnings


def _check_answers(
    store: ProjectStore, experiment: Experiment, chosen: list[ResolvedMetric], options: RunOptions
) -> None:
    """A file without an answer column is more likely misread than all wrong."""
    readers = Runner(chosen).answer_readers
    if options.retrieval_only or not readers:
        return
    if experiment.own_outputs:
        sources = (batch.source for batch in store.outputs(experiment.id).all())
    else:
        dataset = store.datasets.get(experiment.dataset_id, experiment.dataset_version)
        sources = (source for source in [dataset.source])
    columns = None
    for source in sources:
        if {"actual_output", "output_error"} & set(source.fields):
            return
        columns = source.columns
    if columns is not None:
        raise InputError(
            f"no column holds the answers, which {', '.join(readers)} read. The columns are "
            f"{', '.join(columns)}. Name it with --column actual_output=COLUMN, give the answers "
            "with --outputs FILE, or pass --retrieval-only."
        )


def _unread(store: ProjectStore, experiment: Experiment) -> dict[str, str]:
    own = store.datasets.get(experiment.dataset_id, experiment.dataset_version).source.unread
    if not experiment.own_outputs:
        return {field: column for field, column in own.items() if field != REPLACED}
    sources = [batch.source for batch in store.outputs(experiment.id).all()]
    filled = {field for source in sources for field in source.fields}
    # The SDK sends a dataset's own answers back with the results of the user's functions.
    kept = _GOLD if "computed" in filled else (*_GOLD, REPLACED)
    return {field: column for field, column in own.items() if field in kept} | {
        field: column
        for source in sources
        for field, column in source.unread.items()
        if field not in (*_GOLD, REPLACED, *filled)
    }


def _reads(metric: ResolvedMetric, field: str) -> bool:
    evaluator = build(metric.kind, metric.config)
    inputs = evaluator.inputs if isinstance(evaluator, Metric) else ()
    return any(each.rpartition(".")[2] == field for each in inputs)
