"""Files that are too large for a request: they go to the blob store, and are read from there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from pydantic import Field

from opengrade.core.errors import InputError, NotFoundError, OpengradeError, StorageError
from opengrade.core.identity import Id, Name, Request, new_id
from opengrade.core.ports import Presigned
from opengrade.core.workspace import Workspace
from opengrade.datasets import ReadOptions, read_dataset, read_outputs
from opengrade.projects.datasets import TEMPORARY_MEANS, DatasetVersion, Source, store_dataset
from opengrade.projects.experiments import OutputBatch, store_outputs


class Upload(Presigned):
    id: str


class Import(Request):
    upload_id: Id
    file_name: Name = Field(default="upload", description="Its ending tells the format.")
    options: ReadOptions = ReadOptions()
    source: Source | None = Field(
        default=None, description="If the upload is a converted copy: the original's columns."
    )


class DatasetImport(Import):
    name: Name
    temporary: bool = Field(default=False, description=TEMPORARY_MEANS)


def create_upload(project: Workspace) -> Upload:
    """Get an address to send a large file to, without a token, within 15 minutes."""
    if project.runtime.uploads is None:
        raise InputError("this server takes no uploads")
    upload_id = new_id()
    return Upload(id=upload_id, **dict(project.runtime.uploads.presign(_key(project, upload_id))))


def import_dataset(project: Workspace, request: DatasetImport) -> DatasetVersion:
    """Read an upload as a dataset. The task's result is the dataset version."""
    with opened_upload(project, request.upload_id) as stream:
        reading = read_dataset(stream, request.options, name=request.file_name)
        return store_dataset(
            project, request.name, reading, request.source, temporary=request.temporary
        )


def import_outputs(
    project: Workspace, experiment_id: str, request: Import, *, idempotency_key: str | None = None
) -> OutputBatch:
    """Read an upload as outputs.

    A used `Idempotency-Key` may come with a new upload. The task fails if its outputs differ.
    """
    with opened_upload(project, request.upload_id) as stream:
        reading = read_outputs(stream, request.options, name=request.file_name)
        return store_outputs(
            project, experiment_id, reading, request.source, idempotency_key=idempotency_key
        )


def remove_uploads(project: Workspace) -> None:
    project.blobs.delete(f"uploads/{project.id}")


@contextmanager
def opened_upload(project: Workspace, upload_id: str) -> Iterator[BinaryIO]:
    """The upload is removed once it has been read or refused, but kept for another attempt."""
    key = _key(project, upload_id)
    try:
        stream = project.blobs.get(key)
    except NotFoundError:
        raise NotFoundError(f"nothing was uploaded as {upload_id}, or it has been read") from None
    try:
        with stream:
            yield stream
    except OpengradeError as problem:
        if not isinstance(problem, StorageError):
            project.blobs.delete(key)
        raise
    project.blobs.delete(key)


def _key(project: Workspace, upload_id: str) -> str:
    return f"uploads/{project.id}/{upload_id}"
