"""Projects, their datasets, and experiments on those datasets."""

from datetime import datetime
from typing import Literal

from pydantic import Field, PositiveInt

from opengrade.domain.encoding import Json
from opengrade.domain.errors import InputError
from opengrade.domain.identity import Id, Name, Record, Request, new_id, now

DEFAULT_PROJECT = "default"


class Project(Record):
    id: str = Field(default_factory=new_id)
    name: str
    default_metrics_set_id: str | None = None
    created_at: datetime = Field(default_factory=now)


class Source(Record):
    """What the reader found in a file."""

    fields: list[str] = Field(default=[], description="The item fields that have a column.")
    columns: list[str] = Field(default=[])
    unread: dict[str, str] = Field(
        default={}, max_length=20, description="By missing field: a column that looks like it."
    )


class DatasetVersion(Record):
    """Immutable. `id` is the dataset's, and follows from its name."""

    id: str
    name: str
    version: int
    items: int
    sha256: str
    source: Source
    blob_id: str
    created_at: datetime = Field(default_factory=now)


class NewExperiment(Request):
    name: Name
    dataset_id: Id
    dataset_version: PositiveInt | None = Field(default=None, description="Default: the latest.")
    application_version: Name | None = None
    own_outputs: bool = Field(
        default=False,
        description="Never read the dataset's inline answers, even if no output arrives.",
    )
    temporary: bool = Field(
        default=False,
        description="Deleting its last run deletes it too, with its outputs and with its version "
        "of the dataset, if nothing else uses that.",
    )
    metrics_set_id: Id | None = None
    metrics_set_version: PositiveInt | None = Field(default=None, description="Default: latest.")
    metadata: Json = Field(default={})


class Experiment(NewExperiment):
    id: str = Field(default_factory=new_id)
    status: Literal["created", "running", "completed", "failed"] = "created"
    last_run_id: str | None = None
    created_at: datetime = Field(default_factory=now)


class OutputBatch(Record):
    """Outputs recorded together. For one item, the latest batch wins."""

    id: str
    outputs: int
    source: Source


def pick_project(known: list[Project], wanted: str) -> str:
    """The id of the project with this id or, failing that, this name."""
    found = [each for each in known if each.id == wanted] or [
        each for each in known if each.name == wanted
    ]
    if len(found) != 1:
        names = ", ".join(f"{each.name} ({each.id})" for each in known)
        raise InputError(f"OPENGRADE_PROJECT={wanted} must name exactly one of: {names}")
    return found[0].id
