"""The engine in this process."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from opengrade.datasets import Reading
from opengrade.domain.baseline import AcceptedBaseline, NewBaseline
from opengrade.domain.encoding import Json
from opengrade.domain.metrics import NewEvaluator
from opengrade.domain.page import Page
from opengrade.domain.project import DatasetVersion, Experiment, NewExperiment, pick_project
from opengrade.domain.review import Review, ReviewRequest
from opengrade.domain.run import Estimate, ItemDetail, PackRequest, Run
from opengrade.domain.sample import Item, Output
from opengrade.domain.usage import Budget
from opengrade.judging import snapshots
from opengrade.sdk.backend import Backend
from opengrade.services import (
    baseline_names,
    baselines,
    browsing,
    datasets,
    deletion,
    estimating,
    experiments,
    metrics,
    projects,
    results,
    reviews,
    runs,
    starting,
)
from opengrade.wiring.local import laptop
from opengrade.wiring.settings import Settings

POLL_SECONDS = 0.25


class LocalBackend(Backend):
    def __init__(self, settings: Settings, trigger: str) -> None:
        self.runtime, self._wait = laptop(settings)
        known = projects.everything(self.runtime)
        self.store = self.runtime.store(pick_project(known, settings.opengrade_project))
        self._trigger = trigger

    def check(self, request: PackRequest) -> None:
        starting.check(self.runtime, self.store, request)

    def add_dataset(self, name: str, reading: Reading[Item]) -> DatasetVersion:
        return datasets.add(self.store, name, reading)

    def datasets_page(self, after: str | None) -> Page[DatasetVersion]:
        return datasets.page(self.store, after, 100)

    def dataset_page(self, dataset_id: str, version: int, after: str | None) -> Page[Json]:
        return datasets.items_page(self.store, dataset_id, version, int(after or 0), 10_000)

    def delete_dataset(self, dataset_id: str, *, cascade: bool) -> None:
        deletion.delete_dataset(self.runtime, self.store, dataset_id, cascade=cascade)

    def add_experiment(self, request: NewExperiment, key: str | None = None) -> Experiment:
        return experiments.create(self.store, request, idempotency_key=key)

    def add_outputs(
        self, experiment: Experiment, reading: Reading[Output], key: str | None = None
    ) -> None:
        experiments.add_outputs(self.store, experiment.id, reading, idempotency_key=key)

    def start(self, experiment: Experiment, request: PackRequest, key: str | None = None) -> Run:
        return starting.start(
            self.runtime,
            self.store,
            experiment.id,
            request,
            idempotency_key=key,
            trigger=self._trigger,
        )

    def estimate(self, experiment: Experiment, request: PackRequest) -> Estimate:
        asked = request.model_dump(mode="json")
        return estimating.estimate(
            self.runtime, self.store, experiment_id=experiment.id, request=asked
        )

    def run(self, reference: str) -> Run:
        return baselines.get(self.runtime, self.store, reference)

    def runs_page(self, after: str | None, limit: int) -> Page[Run]:
        return runs.page(self.runtime, self.store, after=after, limit=limit)

    def results_page(
        self, run: Run, metric: str | None, label: str | None, after: str | None
    ) -> Page[Json]:
        return results.page(self.store, run, metric=metric, label=label, after=after, limit=5000)

    def item(self, run: Run, position: str) -> ItemDetail:
        return results.item(self.store, run, position)

    def details_page(self, run: Run, failing: bool, after: str | None) -> Page[Json]:
        return browsing.details(self.store, run, failing=failing, after=after)

    def review(self, run: Run, request: ReviewRequest) -> Review:
        return reviews.review(self.runtime, self.store, run, request)

    def import_run(self, path: Path) -> Run:
        # In a thread of its own, as the caller may be inside an event loop.
        with path.open("rb") as file, ThreadPoolExecutor(1) as pool:
            return pool.submit(
                baselines.import_run, self.runtime, self.store, file, str(path)
            ).result()

    def set_baseline(self, request: NewBaseline) -> AcceptedBaseline:
        return baseline_names.accept(self.runtime, self.store, request)

    def unset_baseline(self, name: str) -> None:
        baseline_names.unset(self.store, name)

    def baselines(self) -> list[AcceptedBaseline]:
        return baseline_names.everything(self.store)

    def cancel(self, run: Run) -> Run:
        return runs.cancel(self.runtime, self.store, run.id)

    def retry(self, run: Run, budget: Budget | None = None) -> Run:
        return runs.retry(self.runtime, self.store, run.id, budget)

    def delete(self, run: Run) -> None:
        deletion.delete_run(self.runtime, self.store, run)

    def save_evaluator(self, evaluator_id: str, evaluator: NewEvaluator) -> None:
        metrics.save_evaluator(self.runtime, self.store, evaluator, evaluator_id)

    def prompts(self, prompt_version: str) -> Json:
        return snapshots.load(self.runtime.blobs, self.store.project_id, prompt_version)

    def clear_cache(self, *, gold: bool) -> None:
        deletion.clear_cache(self.runtime, self.store, gold=gold)

    def pause(self, run: Run, polls: int) -> None:
        self._wait(runs.execution_of(run), POLL_SECONDS)
