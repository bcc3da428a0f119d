"""Datasets and uploads."""

from typing import Annotated

from pydantic import Field

from opengrade.datasets import ReadOptions, read_records
from opengrade.domain.encoding import Json
from opengrade.domain.identity import Name, Request
from opengrade.domain.page import Page
from opengrade.domain.project import DatasetVersion
from opengrade.domain.task import Task
from opengrade.services import datasets, deletion, tasks, uploads
from opengrade.services.uploads import DatasetImport, Upload
from opengrade.web.routing import After, Call, Limit, Version, route

DATASETS = "/projects/<project_id>/datasets"


class NewDataset(Request):
    name: Name
    items: list[Json] = Field(min_length=1, description="In any shape that a file may have.")
    options: ReadOptions = ReadOptions()


@route("POST", DATASETS, "write", status=201)
def create_dataset(call: Call, project_id: str, body: NewDataset) -> DatasetVersion:
    """Create a dataset, or add a version to the one of that name if the items differ."""
    return datasets.add(call.store, body.name, read_records(body.items, body.options))


@route("POST", "/projects/<project_id>/uploads", "write", status=201)
def create_upload(call: Call, project_id: str) -> Upload:
    """Get an address to send a large file to, without a token, within 15 minutes."""
    return uploads.begin(call.runtime, call.store)


@route("POST", "/projects/<project_id>/dataset-imports", "write", status=202, idempotent=True)
def import_dataset(call: Call, project_id: str, body: DatasetImport) -> Task:
    """Read an upload as a dataset. The task's result is the dataset version."""
    key = call.idempotency_key
    return tasks.submit(call.runtime, call.store, "import.dataset", key, request=body.model_dump())


@route("GET", DATASETS, "read")
def list_datasets(
    call: Call, project_id: str, after: After = None, limit: Limit = 50
) -> Page[DatasetVersion]:
    """The latest version of each dataset."""
    return datasets.page(call.store, after, limit)


@route("GET", f"{DATASETS}/<dataset_id>", "read")
def get_dataset(
    call: Call, project_id: str, dataset_id: str, version: Version = None
) -> DatasetVersion:
    return call.store.datasets.get(dataset_id, version)


@route("GET", f"{DATASETS}/<dataset_id>/items", "read")
def list_dataset_items(
    call: Call,
    project_id: str,
    dataset_id: str,
    version: Version = None,
    after: Annotated[int, Field(ge=0, le=999_999_999)] = 0,
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100,
) -> Page[Json]:
    """The items, about 2 MB at a time at most."""
    return datasets.items_page(call.store, dataset_id, version, after, limit)


@route("DELETE", f"{DATASETS}/<dataset_id>", "write", status=202)
def delete_dataset(call: Call, project_id: str, dataset_id: str, cascade: bool = False) -> None:
    """Delete every version. If experiments use it, `cascade` deletes them and their runs too."""
    deletion.delete_dataset(call.runtime, call.store, dataset_id, cascade=cascade)
