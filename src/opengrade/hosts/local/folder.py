"""Blobs in a folder."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from opengrade.core.errors import NotFoundError, StorageError
from opengrade.core.files import replacing
from opengrade.core.ports import check_key

# No key holds a `~`, so a blob never collides with the folder of the blobs below it.
_SUFFIX = "~blob"


class FolderBlobs:
    def __init__(self, path: Path) -> None:
        self._root = path

    def get(self, key: str) -> BinaryIO:
        with self._guard():
            try:
                return self._file(key).open("rb", buffering=1 << 18)
            except FileNotFoundError:
                raise NotFoundError(f"the stored file {key} is gone") from None

    def put(self, key: str, chunks: Iterable[bytes]) -> None:
        target = self._file(key)
        with self._guard():
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as stream:
                stream.writelines(chunks)
                stream.flush()
                os.fsync(stream.fileno())  # Before any record can point at it.

    def delete(self, prefix: str) -> None:
        with self._guard():
            self._file(prefix).unlink(missing_ok=True)
            if (self._root / prefix).is_dir():
                shutil.rmtree(self._root / prefix)

    def _file(self, key: str) -> Path:
        check_key(key)
        return self._root / f"{key}{_SUFFIX}"

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            raise StorageError(
                f"cannot use {self._root}: {problem.strerror}. Free some disk space, or set "
                "OPENGRADE_HOME to a folder that you can write to."
            ) from None
