"""What the CLI and the SDK need of an engine, whether it is in this process or behind a URL."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

from opengrade.datasets import Reading
from opengrade.domain.baseline import AcceptedBaseline, NewBaseline
from opengrade.domain.encoding import Json
from opengrade.domain.errors import InputError, NotFoundError
from opengrade.domain.metrics import NewEvaluator
from opengrade.domain.page import Page, every
from opengrade.domain.project import DatasetVersion, Experiment, NewExperiment
from opengrade.domain.review import Review, ReviewRequest
from opengrade.domain.run import Estimate, ItemDetail, PackRequest, Run
from opengrade.domain.sample import Item, Output
from opengrade.domain.usage import Budget
from opengrade.sdk.silence import Silence

_RUN_FILES = (".jsonl", ".json", ".gz")


class Backend(ABC):
    """One project. A `reference` is a run's id, its name, or `latest`."""

    @abstractmethod
    def add_dataset(self, name: str, reading: Reading[Item]) -> DatasetVersion: ...

    @abstractmethod
    def datasets_page(self, after: str | None) -> Page[DatasetVersion]: ...

    @abstractmethod
    def dataset_page(self, dataset_id: str, version: int, after: str | None) -> Page[Json]: ...

    @abstractmethod
    def delete_dataset(self, dataset_id: str, *, cascade: bool) -> None: ...

    @abstractmethod
    def add_experiment(self, request: NewExperiment, key: str | None = None) -> Experiment: ...

    @abstractmethod
    def add_outputs(
        self, experiment: Experiment, reading: Reading[Output], key: str | None = None
    ) -> None: ...

    @abstractmethod
    def start(
        self, experiment: Experiment, request: PackRequest, key: str | None = None
    ) -> Run: ...

    @abstractmethod
    def estimate(self, experiment: Experiment, request: PackRequest) -> Estimate: ...

    @abstractmethod
    def run(self, reference: str) -> Run: ...

    @abstractmethod
    def runs_page(self, after: str | None, limit: int) -> Page[Run]: ...

    @abstractmethod
    def results_page(
        self, run: Run, metric: str | None, label: str | None, after: str | None
    ) -> Page[Json]: ...

    @abstractmethod
    def item(self, run: Run, position: str) -> ItemDetail: ...

    @abstractmethod
    def details_page(self, run: Run, failing: bool, after: str | None) -> Page[Json]: ...

    @abstractmethod
    def review(self, run: Run, request: ReviewRequest) -> Review:
        """Compare, group and gate a finished run."""

    @abstractmethod
    def import_run(self, path: Path) -> Run: ...

    @abstractmethod
    def set_baseline(self, request: NewBaseline) -> AcceptedBaseline: ...

    @abstractmethod
    def unset_baseline(self, name: str) -> None: ...

    @abstractmethod
    def baselines(self) -> list[AcceptedBaseline]: ...

    @abstractmethod
    def cancel(self, run: Run) -> Run: ...

    @abstractmethod
    def retry(self, run: Run, budget: Budget | None = None) -> Run: ...

    @abstractmethod
    def delete(self, run: Run) -> None: ...

    @abstractmethod
    def save_evaluator(self, evaluator_id: str, evaluator: NewEvaluator) -> None: ...

    @abstractmethod
    def prompts(self, prompt_version: str) -> Json: ...

    @abstractmethod
    def clear_cache(self, *, gold: bool) -> None: ...

    @abstractmethod
    def pause(self, run: Run, polls: int) -> None:
        """Wait until the run is worth looking at again."""

    @abstractmethod
    def check(self, request: PackRequest) -> None:
        """Refuse early, before a long read, what `start` would refuse."""

    def prepare(
        self,
        name: str,
        dataset: Reading[Item],
        outputs: Reading[Output] | None = None,
        *,
        application_version: str | None = None,
        key: str | None = None,
    ) -> Experiment:
        """Store the dataset, and an experiment on it with these outputs."""
        stored = self.add_dataset(name, dataset)
        request = NewExperiment(
            name=name,
            dataset_id=stored.id,
            dataset_version=stored.version,
            application_version=application_version,
            own_outputs=outputs is not None,
            temporary=True,
        )
        experiment = self.add_experiment(request, key)
        if outputs is not None:
            self.add_outputs(experiment, outputs, key)
        return experiment

    def run_or_file(self, reference: str | Path) -> Run:
        """A file that happens to be called `main` does not hide the run of that name."""
        path = Path(reference)
        if not str(reference).strip():
            raise InputError("the run to compare with is empty; give an id, a name or a file")
        looks_like_file = isinstance(reference, Path) or path.suffix.lower() in _RUN_FILES
        exists = os.path.isfile(path)  # noqa: PTH113 (a name that is too long is not an error)
        if not (looks_like_file and exists):
            try:
                return self.run(str(reference))
            except NotFoundError:
                if not exists:
                    if looks_like_file:
                        raise NotFoundError(f"{reference}: no such file") from None
                    raise
        return self.import_run(path)

    def baseline(self, reference: str | Path) -> str:
        """What a request calls it. A name stays one, so that a repeated request is the same."""
        found = self.run_or_file(reference)
        return found.id if found.trigger == "file" else str(reference)

    def details(self, run: Run, *, failing: bool = False) -> Iterator[Json]:
        """Every item with its results, in the shape of `ItemDetail`."""
        return every(lambda after: self.details_page(run, failing, after))

    def wait(self, run: Run, on_progress: Callable[[Run], None] = lambda _: None) -> Run:
        polls, silence = 0, Silence()
        while not run.finished:
            on_progress(run)
            silence.watch(run)
            self.pause(run, polls)
            run, polls = self.run(run.id), polls + 1
        return run

    def runs(self) -> Iterator[Run]:
        """Newest first."""
        return every(lambda after: self.runs_page(after, 20))

    def results(
        self, run: Run, metric: str | None = None, label: str | None = None
    ) -> Iterator[Json]:
        return every(lambda after: self.results_page(run, metric, label, after))
