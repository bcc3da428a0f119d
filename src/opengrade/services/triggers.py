"""Runs that nobody waits for. Each event starts one run, however often it is delivered."""

import logging
import time
from collections.abc import Callable

from opengrade.datasets import read_dataset
from opengrade.domain.encoding import digest
from opengrade.domain.errors import ConflictError, InputError, NotFoundError
from opengrade.domain.identity import name_for
from opengrade.domain.project import DatasetVersion, NewExperiment
from opengrade.domain.run import PackRequest
from opengrade.pipeline.runtime import Runtime
from opengrade.ports.inbox import Drop, is_marker
from opengrade.services import datasets, experiments, projects, starting
from opengrade.services.idempotency import KEY_SECONDS
from opengrade.store.project import ProjectStore
from opengrade.store.triggers import Delivery, deliveries

# One fewer than a queue makes, so that its last delivery is left to record the failure.
MAX_ATTEMPTS = 4

log = logging.getLogger(__name__)


def score_upload(runtime: Runtime, *, key: str, version: str) -> None:
    """The job for a file that arrived under `incoming/<project id>/`."""
    if is_marker(key):
        return
    try:
        store = projects.store_of(runtime, key.split("/")[1])
    except NotFoundError:
        log.warning("Ignored %r, which is not under the id of a project", key)
        return
    drop = Drop(key, version)
    Trigger(runtime, store, "s3", drop).start(lambda trigger: trigger.experiment_on(drop))


class Trigger:
    """One delivery of an event. `identity` is what its repeats have in common."""

    def __init__(self, runtime: Runtime, store: ProjectStore, kind: str, identity: object) -> None:
        self._runtime, self._store, self._kind = runtime, store, kind
        self._key = digest([kind, identity])
        self._deliveries = deliveries(store)
        self._dataset_name: str | None = None

    def start(
        self, experiment: Callable[["Trigger"], str], request: PackRequest | None = None
    ) -> str:
        """Return the id of its run, which is a failed one if it could not start."""
        self._deliveries.add(self._key, Delivery(), expires_at=int(time.time()) + KEY_SECONDS)
        delivery = self._deliveries.update(self._key, _count_attempt)
        if delivery.run_id:
            return delivery.run_id
        runtime, store = self._runtime, self._store
        once = {"idempotency_key": self._key, "trigger": self._kind}
        try:
            if delivery.attempts > MAX_ATTEMPTS:
                raise InputError(
                    "starting it failed repeatedly, or ran out of time; "
                    "the server's log has the cause"
                )
            run = starting.start(runtime, store, experiment(self), request or PackRequest(), **once)
        except (ConflictError, InputError, NotFoundError) as problem:
            name = request.name if request else None
            run = starting.record_failure(
                runtime, store, str(problem), name=name, dataset_name=self._dataset_name, **once
            )
        self._deliveries.update(self._key, lambda stored: setattr(stored, "run_id", run.id))
        return run.id

    def experiment_on(self, drop: Drop) -> str:
        """Read the file into the dataset that its key names, and give that an experiment."""
        name = name_for(drop.key.split("/", 2)[-1])  # What follows the project's id.

        def read() -> DatasetVersion:
            assert self._runtime.inbox
            with self._runtime.inbox.open(drop) as stream:
                return datasets.add(self._store, name, read_dataset(stream, name=name))

        return self.experiment_from(name, read)

    def experiment_from(self, name: str, make: Callable[[], DatasetVersion]) -> str:
        """Every delivery of the event gets the dataset version that the first one made."""
        self._dataset_name = name
        dataset_id, version = self._deliveries.get(self._key).dataset or self._keep(make())
        dataset = self._store.datasets.get(dataset_id, version)
        asked = NewExperiment(
            name=dataset.name, dataset_id=dataset_id, dataset_version=version, temporary=True
        )
        return experiments.create(self._store, asked, idempotency_key=self._key).id

    def _keep(self, added: DatasetVersion) -> tuple[str, int]:
        def keep_first(stored: Delivery) -> None:
            stored.dataset = stored.dataset or (added.id, added.version)

        kept = self._deliveries.update(self._key, keep_first).dataset
        assert kept
        return kept


def _count_attempt(delivery: Delivery) -> None:
    delivery.attempts += 1
