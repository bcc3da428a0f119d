"""Experiments: one version of an application on one version of a dataset."""

from opengrade.datasets import Reading
from opengrade.domain.encoding import plain
from opengrade.domain.errors import ConflictError
from opengrade.domain.identity import new_id
from opengrade.domain.project import Experiment, NewExperiment, OutputBatch, Source
from opengrade.domain.sample import Output
from opengrade.services.datasets import source_of
from opengrade.services.idempotency import claim
from opengrade.services.metrics import named_set
from opengrade.store.lines import write_lines
from opengrade.store.project import ProjectStore


def create(
    store: ProjectStore, request: NewExperiment, *, idempotency_key: str | None = None
) -> Experiment:
    dataset = store.datasets.get(request.dataset_id, request.dataset_version)
    named_set(store, request)
    asked = plain(dict(request))
    # By content: a repeated job's file is a new version if another job's came in between.
    version = request.dataset_version and dataset.sha256
    same = asked | {"dataset_version": version}
    del same["temporary"]  # It says nothing of what is scored.
    experiment_id = claim(store, idempotency_key, "experiment", same)
    experiment = Experiment(**asked | {"id": experiment_id, "dataset_version": dataset.version})
    store.experiments.add(experiment_id, experiment)
    return store.experiments.get(experiment_id)


def add_outputs(
    store: ProjectStore,
    experiment_id: str,
    reading: Reading[Output],
    source: Source | None = None,
    *,
    idempotency_key: str | None = None,
) -> OutputBatch:
    """From now on the experiment reads no inline answers. Runs that have started do not change."""
    store.experiments.get(experiment_id)
    mine = new_id()
    blob = store.outputs_blob(experiment_id, mine)
    written = write_lines(store.blobs, blob, reading)
    try:
        batch_id = claim(store, idempotency_key, "outputs", [experiment_id, written.sha256], mine)
    except ConflictError:
        store.blobs.delete(blob)
        raise
    if batch_id != mine:
        store.blobs.delete(blob)
    store.experiments.update(experiment_id, lambda stored: setattr(stored, "own_outputs", True))
    batch = OutputBatch(id=batch_id, outputs=written.lines, source=source or source_of(reading))
    store.outputs(experiment_id).add(batch_id, batch)
    return batch
