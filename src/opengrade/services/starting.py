"""Starting a run: everything that can be refused is refused here, before any model call."""

from collections.abc import Sequence
from typing import NamedTuple

from opengrade import __version__
from opengrade.analysis.gate import check_names
from opengrade.domain.encoding import digest
from opengrade.domain.errors import ConflictError, InputError
from opengrade.domain.metrics import MetricEntry, MetricsSet, NewMetricsSet, ResolvedMetric
from opengrade.domain.project import Experiment
from opengrade.domain.run import EvaluateRequest, PackRequest, Run, RunOptions, RunWarning, Status
from opengrade.evaluators.resolve import resolve
from opengrade.pipeline.finalize import finalize
from opengrade.pipeline.runtime import Runtime
from opengrade.services import baseline_names, metrics, runs
from opengrade.services.columns import check_columns
from opengrade.services.idempotency import claim, fulfil, recall
from opengrade.store.project import Pointer, ProjectStore

RunRequest = PackRequest | EvaluateRequest

# The rest of a record is for the summary and the gate, without which a run could never end.
MAX_START_BYTES = 170_000


class Selection(NamedTuple):
    metrics: list[ResolvedMetric]
    stored: MetricsSet | None


def start(
    runtime: Runtime,
    store: ProjectStore,
    experiment_id: str,
    request: RunRequest,
    *,
    idempotency_key: str | None = None,
    trigger: str = "api",
) -> Run:
    experiment = store.experiments.get(experiment_id)
    asked = [experiment_id, request.model_dump(mode="json")]
    # Before any check: what the first request passed, a repeat might fail by now.
    first = recall(store, idempotency_key, "run", asked)
    run = store.runs.find(first.id) if first else None
    if run is None:
        if first and first.made:
            raise ConflictError("the run that this Idempotency-Key started has been deleted")
        run = _draft(runtime, store, experiment, request, trigger)
        run.id = claim(store, idempotency_key, "run", asked)
        if isinstance(request, PackRequest) and request.save_as_default:
            _pin(runtime, store, experiment, request, run)
        run = _add(store, run)
        fulfil(store, idempotency_key, "run")
    # A repeat gets here too, in case the first request died before the launch.
    if run.status == Status.PENDING:
        runs.launch(runtime, store, run)
    return run


def _draft(
    runtime: Runtime, store: ProjectStore, experiment: Experiment, request: RunRequest, trigger: str
) -> Run:
    chosen = select(runtime, store, experiment, request)
    warnings = check_columns(store, experiment, chosen.metrics, request)
    options = RunOptions(**{key: getattr(request, key) for key in RunOptions.model_fields})
    if options.baseline:
        baseline, note = baseline_names.choose(runtime, store, options.baseline)
        options.baseline = baseline.id
        if note:
            warnings = [*warnings, RunWarning(code=baseline_names.NOT_NEWEST, message=note)]
    dataset = store.datasets.get(experiment.dataset_id, experiment.dataset_version)
    batches = store.outputs(experiment.id).page(limit=1, reverse=True)
    run = Run(
        project_id=store.project_id,
        items=dataset.items,
        options=options,
        evaluators=chosen.metrics,
        warnings=warnings,
        metrics_set_id=chosen.stored.id if chosen.stored else None,
        metrics_set_version=chosen.stored.version if chosen.stored else None,
        experiment_id=experiment.id,
        last_outputs_id=batches[0].id if batches else "" if experiment.own_outputs else None,
        dataset_id=dataset.id,
        dataset_name=dataset.name,
        dataset_version=dataset.version,
        dataset_sha256=dataset.sha256,
        application_version=experiment.application_version,
        engine_version=__version__,
        trigger=trigger,
    )
    if len(run.model_dump_json(exclude={"metadata"}).encode()) > MAX_START_BYTES:
        raise InputError(f"the metrics and the policy hold over {MAX_START_BYTES:,} bytes together")
    return run


def _add(store: ProjectStore, run: Run) -> Run:
    """Return the stored run, which a repeat of the request may have made first."""
    if run.options.name:
        store.run_names.put(f"{digest(run.options.name)}#{run.id}", Pointer(id=run.id))
    return run if store.runs.add(run.id, run) else store.runs.get(run.id)


def record_failure(
    runtime: Runtime,
    store: ProjectStore,
    why: str,
    *,
    name: str | None = None,
    dataset_name: str | None = None,
    idempotency_key: str | None = None,
    trigger: str,
) -> Run:
    """A failed run that says why, for a start that nobody was waiting on."""
    run = Run(
        id=claim(store, idempotency_key, "failed run", None),
        project_id=store.project_id,
        error=why,
        options=RunOptions(name=name),
        dataset_name=dataset_name,
        engine_version=__version__,
        trigger=trigger,
    )
    stored = _add(store, run)
    return stored if stored.finished else finalize(runtime, runs.execution_of(run))


def check(runtime: Runtime, store: ProjectStore, request: PackRequest) -> None:
    """Refuse what `start` would refuse whatever the experiment."""
    select(runtime, store, None, request)
    if request.baseline:
        baseline_names.choose(runtime, store, request.baseline)


def select(
    runtime: Runtime, store: ProjectStore, experiment: Experiment | None, request: RunRequest
) -> Selection:
    stored = None
    if isinstance(request, EvaluateRequest):
        entries: Sequence[MetricEntry] = [
            MetricEntry(evaluator_id=each) for each in dict.fromkeys(request.evaluator_ids)
        ]
    elif request.metrics:
        if request.metrics_set_id or request.metrics_set_version:
            raise InputError("give metrics or metrics_set_id, not both")
        entries = request.metrics
    else:
        stored = (
            metrics.named_set(store, request)
            or (metrics.named_set(store, experiment) if experiment else None)
            or metrics.default_set(store)
        )
        entries = stored.metrics
    resolved = resolve(entries, runtime.judge, store.evaluators.get)
    if not resolved:
        raise InputError("no metric is enabled")
    if request.policy:
        check_names(request.policy, [metric.name for metric in resolved])
    return Selection(resolved, stored)


def _pin(
    runtime: Runtime, store: ProjectStore, experiment: Experiment, request: PackRequest, run: Run
) -> None:
    if request.metrics:
        asked = NewMetricsSet(name=experiment.name, metrics=request.metrics)
        saved = metrics.save_set(runtime, store, asked)
        run.metrics_set_id, run.metrics_set_version = saved.id, saved.version

    def pin(stored: Experiment) -> None:
        if request.metrics or request.metrics_set_id or not stored.metrics_set_id:
            stored.metrics_set_id = run.metrics_set_id
            stored.metrics_set_version = request.metrics_set_version

    store.experiments.update(experiment.id, pin)
