"""Versioned, immutable datasets."""

from collections.abc import Iterator
from itertools import islice

from opengrade.datasets import Reading
from opengrade.domain.encoding import Json, digest, from_json
from opengrade.domain.errors import DamagedError
from opengrade.domain.identity import new_id
from opengrade.domain.page import Page, page_of
from opengrade.domain.project import DatasetVersion, Source
from opengrade.domain.sample import Item, Output
from opengrade.services.results import PAGE_BYTES
from opengrade.store.lines import is_intact, read_lines, write_lines
from opengrade.store.project import ProjectStore

_COLUMNS_KEPT = 100


def add(
    store: ProjectStore, name: str, reading: Reading[Item], source: Source | None = None
) -> DatasetVersion:
    """Add a version to the dataset of this name, unless its latest holds the same items.

    `source` describes the user's own file, when the reading is of a copy in our shape.
    """
    dataset_id, blob_id = id_of(store, name), new_id()
    key = store.dataset_blob(dataset_id, blob_id)
    written = write_lines(store.blobs, key, reading)
    mine = DatasetVersion(
        id=dataset_id,
        name=name,
        version=1,
        items=written.lines,
        sha256=written.sha256,
        source=source or source_of(reading),
        blob_id=blob_id,
    )

    def make(latest: DatasetVersion | None) -> DatasetVersion:
        if latest is None or (latest.sha256, latest.source) != (mine.sha256, mine.source):
            return mine
        kept = store.dataset_blob(dataset_id, latest.blob_id)
        return latest if is_intact(store.blobs, kept, latest.sha256) else mine

    stored = store.datasets.add(dataset_id, make)
    if stored.blob_id != blob_id:
        store.blobs.delete(key)
    return stored


def id_of(store: ProjectStore, name: str) -> str:
    return digest([store.project_id, name])[:20]


def items(
    store: ProjectStore, dataset: DatasetVersion, start: int = 0, stop: int | None = None
) -> Iterator[Item]:
    lines = read_lines(store.blobs, store.dataset_blob(dataset.id, dataset.blob_id))
    return map(from_json, islice(lines, start, stop))


def page(store: ProjectStore, after: str | None, limit: int) -> Page[DatasetVersion]:
    """Returns the latest version of each dataset."""
    return page_of(store.datasets.page(after=after, limit=limit), limit, lambda each: each.id)


def items_page(
    store: ProjectStore, dataset_id: str, version: int | None, start: int, limit: int
) -> Page[Json]:
    """Returns up to `limit` items, and fewer where they are large."""
    dataset = store.datasets.get(dataset_id, version)
    key, found, size = store.dataset_blob(dataset.id, dataset.blob_id), list[Json](), 0
    for line in islice(read_lines(store.blobs, key), start, start + limit):
        size += len(line)
        if found and size > PAGE_BYTES:
            break
        found.append(from_json(line))
    end = start + len(found)
    if start < dataset.items and not found:
        raise DamagedError("the stored copy of the dataset is cut off; send the dataset again")
    return Page.model_construct(items=found, next=str(end) if end < dataset.items else None)


def source_of(reading: Reading[Output]) -> Source:
    """Of a reading that has been read to its end."""
    columns = [column[:100] for column in reading.columns[:_COLUMNS_KEPT]]
    unread = {field: column[:100] for field, column in reading.unread.items()}
    return Source(fields=sorted(reading.fields)[:_COLUMNS_KEPT], columns=columns, unread=unread)
