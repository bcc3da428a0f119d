"""The engine behind `OPENGRADE_URL`. Files are read here, so their errors are the same."""

import gzip
import time
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote

from opengrade.datasets import Reading
from opengrade.domain.baseline import AcceptedBaseline, NewBaseline
from opengrade.domain.encoding import Json, digest, to_json
from opengrade.domain.errors import ConflictError
from opengrade.domain.identity import new_id
from opengrade.domain.metrics import NewEvaluator
from opengrade.domain.page import Page
from opengrade.domain.project import (
    DatasetVersion,
    Experiment,
    NewExperiment,
    Project,
    pick_project,
)
from opengrade.domain.review import Review, Reviewed, ReviewRequest
from opengrade.domain.run import Estimate, ItemDetail, PackRequest, Run
from opengrade.domain.sample import Item, Output
from opengrade.domain.usage import Budget
from opengrade.ports.uploads import Presigned
from opengrade.sdk.api import Api, poll_delay
from opengrade.sdk.backend import Backend
from opengrade.sdk.sources import dataset_name
from opengrade.services.datasets import source_of
from opengrade.wiring.settings import Settings


class RemoteBackend(Backend):
    def __init__(self, settings: Settings) -> None:
        token = settings.opengrade_token
        self.api = Api(settings.opengrade_url or "", token.get_secret_value() if token else None)
        self._wanted = settings.opengrade_project

    @cached_property
    def project(self) -> str:
        """The path of the token's project or, for the operator, of `OPENGRADE_PROJECT`."""
        project_id = self.api.call("GET", "/me")["project_id"]
        if project_id is None:
            known = Page[Project](**self.api.call("GET", "/projects")).items
            project_id = pick_project(known, self._wanted)
        return f"/projects/{project_id}"

    def check(self, request: PackRequest) -> None:
        self.api.call("POST", f"{self.project}/run-checks", request.model_dump())

    def add_dataset(self, name: str, reading: Reading[Item]) -> DatasetVersion:
        body = {"name": name, **self._upload(reading)}
        task = self.api.call("POST", f"{self.project}/dataset-imports", body, key=new_id())
        return DatasetVersion(**self.api.result_of(task))

    def datasets_page(self, after: str | None) -> Page[DatasetVersion]:
        return Page[DatasetVersion](**self.api.call("GET", f"{self.project}/datasets", after=after))

    def dataset_page(self, dataset_id: str, version: int, after: str | None) -> Page[Json]:
        path = f"{self.project}/datasets/{dataset_id}/items"
        found = self.api.call("GET", path, version=version, after=after, limit=10_000)
        return Page[Json].model_construct(**found)

    def delete_dataset(self, dataset_id: str, *, cascade: bool) -> None:
        self.api.call("DELETE", f"{self.project}/datasets/{dataset_id}", cascade=cascade)

    def add_experiment(self, request: NewExperiment, key: str | None = None) -> Experiment:
        body = request.model_dump(mode="json")
        return Experiment(
            **self.api.call("POST", f"{self.project}/experiments", body, key=_key(key))
        )

    def add_outputs(
        self, experiment: Experiment, reading: Reading[Output], key: str | None = None
    ) -> None:
        path = f"/experiments/{experiment.id}/output-imports"
        self.api.result_of(self.api.call("POST", path, self._upload(reading), key=_key(key)))

    def start(self, experiment: Experiment, request: PackRequest, key: str | None = None) -> Run:
        path = f"/experiments/{experiment.id}/evaluate-pack"
        return Run(**self.api.call("POST", path, request.model_dump(), key=_key(key)))

    def estimate(self, experiment: Experiment, request: PackRequest) -> Estimate:
        task = self.api.call("POST", f"/experiments/{experiment.id}/estimate", request.model_dump())
        return Estimate(**self.api.result_of(task))

    def run(self, reference: str) -> Run:
        return Run(**self.api.call("GET", f"{self.project}/run", reference=reference))

    def runs_page(self, after: str | None, limit: int) -> Page[Run]:
        return Page[Run](**self.api.call("GET", f"{self.project}/runs", after=after, limit=limit))

    def results_page(
        self, run: Run, metric: str | None, label: str | None, after: str | None
    ) -> Page[Json]:
        path = f"/runs/{run.id}/results"
        found = self.api.call("GET", path, metric=metric, label=label, after=after, limit=10_000)
        return Page[Json].model_construct(**found)

    def item(self, run: Run, position: str) -> ItemDetail:
        return ItemDetail(**self.api.call("GET", f"/runs/{run.id}/items/{quote(position, '')}"))

    def details_page(self, run: Run, failing: bool, after: str | None) -> Page[Json]:
        found = self.api.call("GET", f"/runs/{run.id}/items", failing=failing, after=after)
        return Page[Json].model_construct(**found)

    def review(self, run: Run, request: ReviewRequest) -> Review:
        while True:
            found = Reviewed(
                **self.api.call("POST", f"/runs/{run.id}/review", request.model_dump())
            )
            if found.review:
                return found.review
            self.api.result_of(found.task)

    def import_run(self, path: Path) -> Run:
        upload = self.api.call("POST", f"{self.project}/uploads")
        with path.open("rb") as file:
            self.api.upload(Presigned(**upload), file)
        body = {"upload_id": upload["id"], "file_name": dataset_name(path)}
        task = self.api.call("POST", f"{self.project}/run-imports", body, key=new_id())
        return self.run(self.api.result_of(task)["id"])

    def set_baseline(self, request: NewBaseline) -> AcceptedBaseline:
        pin = self.api.call("POST", f"{self.project}/baselines", request.model_dump())
        return AcceptedBaseline(**pin)

    def unset_baseline(self, name: str) -> None:
        self.api.call("DELETE", f"{self.project}/baselines", name=name)

    def baselines(self) -> list[AcceptedBaseline]:
        return [AcceptedBaseline(**each) for each in self.api.every(f"{self.project}/baselines")]

    def cancel(self, run: Run) -> Run:
        return Run(**self.api.call("POST", f"/runs/{run.id}/cancel"))

    def retry(self, run: Run, budget: Budget | None = None) -> Run:
        body = {"budget": budget.model_dump() if budget else None}
        try:
            return Run(**self.api.call("POST", f"/runs/{run.id}/retry", body))
        except ConflictError:
            now = self.run(run.id)
            if now.generation == run.generation:
                raise
            return now  # The request came twice, as its first reply was lost.

    def delete(self, run: Run) -> None:
        self.api.call("DELETE", f"/runs/{run.id}")

    def save_evaluator(self, evaluator_id: str, evaluator: NewEvaluator) -> None:
        self.api.call("PUT", f"{self.project}/evaluators/{evaluator_id}", evaluator.model_dump())

    def prompts(self, prompt_version: str) -> Json:
        return dict(self.api.call("GET", f"{self.project}/prompts/{quote(prompt_version, '')}"))

    def clear_cache(self, *, gold: bool) -> None:
        self.api.call("DELETE", f"{self.project}/cache", gold=gold)

    def pause(self, run: Run, polls: int) -> None:
        time.sleep(poll_delay(polls))

    def _upload(self, reading: Reading[Output]) -> Json:
        with TemporaryFile() as file:
            with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=1) as packed:
                packed.writelines(to_json(item) + b"\n" for item in reading)
            upload = self.api.call("POST", f"{self.project}/uploads")
            self.api.upload(Presigned(**upload), file)
        source = source_of(reading).model_dump()
        return {"upload_id": upload["id"], "file_name": "upload.jsonl.gz", "source": source}


def _key(key: str | None) -> str:
    """Always one, so that a retried request makes one thing; hashed, so that it fits a header."""
    return digest(key or new_id())
