"""Deleting things with their data.

The job that purges the data is submitted before the record goes, so a crash leaves no orphans.
"""

from opengrade.domain.encoding import digest
from opengrade.domain.errors import ConflictError
from opengrade.domain.project import DEFAULT_PROJECT
from opengrade.domain.run import Run
from opengrade.judging import cache
from opengrade.pipeline.runtime import Runtime
from opengrade.ports.launcher import Job
from opengrade.services import baselines, runs, schedules, uploads
from opengrade.store.baselines import imported
from opengrade.store.project import ProjectStore, projects
from opengrade.store.traces import Traces

# The ids of this many experiments fit in one job's message.
JOB_EXPERIMENTS = 4000


def delete_run(runtime: Runtime, store: ProjectStore, run: Run) -> None:
    """What was stored for this run alone goes with it: outputs, and a version of the dataset."""
    experiment = store.experiments.find(run.experiment_id or "")
    temporary = experiment and (experiment.temporary or run.trigger in ("cli", "sdk", "s3"))
    if temporary and run.trigger != "file":
        given = {"project_id": run.project_id, "experiment_id": run.experiment_id, "run_id": run.id}
        runtime.launcher.submit(Job("delete.unused", given))
    _remove_run(runtime, store, run)


def purge_unused(runtime: Runtime, *, project_id: str, experiment_id: str, run_id: str) -> None:
    """Removes the experiment unless it has another run or a schedule, and then its dataset."""
    store = runtime.store(project_id)
    experiment = store.experiments.find(experiment_id)
    if (
        experiment is None
        or any(run.experiment_id == experiment_id and run.id != run_id for run in store.runs.all())
        or any(each.experiment_id == experiment_id for each in schedules.everything(store))
    ):
        return
    dataset = store.datasets.find(experiment.dataset_id, experiment.dataset_version)
    others = (each for each in store.experiments.all() if each.id != experiment_id)
    if dataset and not any(
        (each.dataset_id, each.dataset_version) == (dataset.id, dataset.version) for each in others
    ):
        store.blobs.delete(store.dataset_blob(dataset.id, dataset.blob_id))
        store.datasets.delete_version(dataset.id, dataset.version)
    _purge_outputs(store, experiment_id)
    store.experiments.delete(experiment_id)


def _remove_run(runtime: Runtime, store: ProjectStore, run: Run) -> None:
    if not run.finished:
        runtime.launcher.stop(runs.execution_of(run))
    given = {"project_id": run.project_id, "run_id": run.id, "shards": run.shards}
    runtime.launcher.submit(Job("delete.run", given))
    store.runs.delete(run.id)
    imported(store).delete(run.id)
    if run.options.name:
        store.run_names.delete(f"{digest(run.options.name)}#{run.id}")


def purge_run(runtime: Runtime, *, project_id: str, run_id: str, shards: int) -> None:
    store = runtime.store(project_id)
    store.runs.delete(run_id)
    store.shards(Run(id=run_id, project_id=project_id, shards=shards)).purge()


def delete_experiment(runtime: Runtime, store: ProjectStore, experiment_id: str) -> None:
    """With its outputs and its runs."""
    store.experiments.get(experiment_id)
    given = {"project_id": store.project_id, "experiment_id": experiment_id}
    runtime.launcher.submit(Job("delete.experiment", given))
    store.experiments.delete(experiment_id)


def purge_experiment(runtime: Runtime, *, project_id: str, experiment_id: str) -> None:
    purge_experiments(runtime, project_id=project_id, experiment_ids=[experiment_id])


def purge_experiments(runtime: Runtime, *, project_id: str, experiment_ids: list[str]) -> None:
    store, doomed = runtime.store(project_id), set(experiment_ids)
    for experiment_id in experiment_ids:
        store.experiments.delete(experiment_id)
    for run in store.runs.all():
        if run.experiment_id in doomed:
            _remove_run(runtime, store, run)
    for experiment_id in experiment_ids:
        _purge_outputs(store, experiment_id)


def _purge_outputs(store: ProjectStore, experiment_id: str) -> None:
    store.outputs(experiment_id).clear()
    store.blobs.delete(store.outputs_blob(experiment_id))


def delete_dataset(
    runtime: Runtime, store: ProjectStore, dataset_id: str, *, cascade: bool = False
) -> None:
    """Every version. Its experiments' runs hold copies of its items, so they must go with it."""
    store.datasets.get(dataset_id)
    users = [each for each in store.experiments.all() if each.dataset_id == dataset_id]
    # A dry run, or a run that was refused, leaves a temporary experiment without any run.
    kept = sum(bool(each.last_run_id or not each.temporary) for each in users)
    if kept and not cascade:
        raise ConflictError(
            f"{kept} experiments use this dataset; pass --cascade, or cascade=true, to delete "
            "them and their runs with it"
        )
    for start in range(0, len(users), JOB_EXPERIMENTS):
        ids = [each.id for each in users[start : start + JOB_EXPERIMENTS]]
        given = {"project_id": store.project_id, "experiment_ids": ids}
        runtime.launcher.submit(Job("delete.experiments", given))
    for each in users:
        store.experiments.delete(each.id)
    store.blobs.delete(f"{store.root}/datasets/{dataset_id}")
    store.datasets.delete(dataset_id)


def delete_project(runtime: Runtime, project_id: str) -> None:
    if project_id == DEFAULT_PROJECT:
        raise ConflictError("the default project cannot be deleted; delete its datasets instead")
    runtime.launcher.submit(Job("delete.project", {"project_id": project_id}))
    projects(runtime.table).delete(project_id)


def purge_project(runtime: Runtime, *, project_id: str) -> None:
    projects(runtime.table).delete(project_id)
    store = runtime.store(project_id)
    schedules.remove_all(runtime, project_id)
    for run in store.runs.all():
        _remove_run(runtime, store, run)
    ids = [each.id for each in store.experiments.all()]
    purge_experiments(runtime, project_id=project_id, experiment_ids=ids)
    for records in (store.tokens, store.tasks, store.claims, store.run_names):
        records.clear()
    for versions in (store.datasets, store.metrics_sets, store.evaluators):
        versions.clear()
    purge_cache(runtime, project_id=project_id, gold=True)
    Traces(store).purge()
    uploads.remove_all(store)
    baselines.remove_all(store)
    store.blobs.delete(store.root)
    if runtime.inbox:
        runtime.inbox.delete(project_id)


def clear_cache(runtime: Runtime, store: ProjectStore, *, gold: bool) -> None:
    runtime.launcher.submit(Job("cache.clear", {"project_id": store.project_id, "gold": gold}))


def purge_cache(runtime: Runtime, *, project_id: str, gold: bool) -> None:
    cache.clear(runtime.table, project_id, gold=gold)
