"""Items and outputs as JSON Lines blobs."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

from opengrade.core.encoding import to_json
from opengrade.core.errors import InputError, NotFoundError
from opengrade.core.ports import Blobs


class Written(NamedTuple):
    lines: int
    sha256: str


def write_lines(blobs: Blobs, key: str, values: Iterable[Any]) -> Written:
    count, checksum = 0, hashlib.sha256()

    def lines() -> Iterator[bytes]:
        nonlocal count
        for value in values:
            line = to_json(value) + b"\n"
            checksum.update(line)
            count += 1
            yield line

    blobs.put(key, lines())
    return Written(count, checksum.hexdigest())


def read_blob(blobs: Blobs, key: str) -> bytes:
    with blobs.get(key) as stream:
        return stream.read()


def read_lines(blobs: Blobs, key: str) -> Iterator[bytes]:
    with blobs.get(key) as stream:
        yield from stream


def read_checked(blobs: Blobs, key: str, sha256: str) -> Iterator[bytes]:
    """Raises at the end unless the lines were those that were written."""
    checksum = hashlib.sha256()
    for line in read_lines(blobs, key):
        checksum.update(line)
        yield line
    if checksum.hexdigest() != sha256:
        raise InputError("the stored copy of the dataset is damaged; send the dataset again")


def is_intact(blobs: Blobs, key: str, sha256: str) -> bool:
    try:
        with blobs.get(key) as stream:
            return hashlib.file_digest(cast(Any, stream), "sha256").hexdigest() == sha256
    except NotFoundError:
        return False
