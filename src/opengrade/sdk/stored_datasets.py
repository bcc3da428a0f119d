"""The datasets that a project has stored."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import cast

from opengrade.datasets.export import FORMATS, write_dataset
from opengrade.domain.errors import InputError, NotFoundError
from opengrade.domain.page import every
from opengrade.domain.project import DatasetVersion
from opengrade.domain.sample import Item
from opengrade.sdk import reporting
from opengrade.sdk.backend import Backend
from opengrade.sdk.connect import connect
from opengrade.sdk.selection import File


def list_datasets() -> list[DatasetVersion]:
    """Returns the latest version of each stored dataset, by name."""
    return sorted(every(connect().datasets_page), key=lambda each: each.name)


def download_dataset(dataset: str, path: File, *, version: int | None = None) -> None:
    """Writes the dataset of this name or id as JSONL, CSV or XLSX, by the path's ending."""
    form = Path(path).suffix[1:].lower()
    if form not in FORMATS:
        raise InputError(f"{path}: the name must end in .{', .'.join(FORMATS)}")
    reporting.check_writable(Path(path))
    backend = connect()
    found = _named(backend, dataset)
    items = every(partial(backend.dataset_page, found.id, version or found.version))
    with TemporaryFile() as draft:
        write_dataset((cast(Item, item) for item in items), draft, form)
        draft.seek(0)
        reporting.write(Path(path), iter(partial(draft.read, 1 << 20), b""))


def delete_dataset(dataset: str, *, cascade: bool = False) -> None:
    """Deletes every version. If runs use it, `cascade` deletes them and their outputs too."""
    backend = connect()
    backend.delete_dataset(_named(backend, dataset).id, cascade=cascade)


def _named(backend: Backend, reference: str) -> DatasetVersion:
    for each in every(backend.datasets_page):
        if reference in (each.id, each.name):
            return each
    raise NotFoundError(
        f"there is no dataset {reference[:100]!r}; `opengrade datasets list` lists them"
    )
