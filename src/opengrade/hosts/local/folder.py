"""Blobs in a folder, and the signed uploads that a server receives into it."""

import hmac
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from opengrade.core.errors import AccessError, NotFoundError, StorageError
from opengrade.core.ports import UPLOAD_SECONDS, Blobs, Presigned, check_key

# No key holds a `~`, so a blob never collides with the folder of the blobs below it.
_SUFFIX = "~blob"

PREFIX = "/upload/"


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
        draft = target.with_name(f"~{secrets.token_hex(8)}")
        with self._guard():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb", buffering=1 << 18) as stream:
                    stream.writelines(chunks)
                    stream.flush()
                    os.fsync(stream.fileno())  # Before any record can point at it.
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)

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


class SignedUploads:
    """The URLs are relative to the server, and do not outlive its process."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._secret = secrets.token_bytes(32)

    def presign(self, key: str) -> Presigned:
        grant = f"{int(time.time()) + UPLOAD_SECONDS}/{key}"
        return Presigned(url=f"{PREFIX}{self._sign(grant)}/{grant}", method="PUT")

    def receive(self, path: str, chunks: Iterable[bytes]) -> None:
        signature, _, grant = path.removeprefix(PREFIX).partition("/")
        expires, _, key = grant.partition("/")
        genuine = hmac.compare_digest(signature.encode(), self._sign(grant).encode())
        if not genuine or int(expires) < time.time():
            raise AccessError("the upload address is not valid, or has expired")
        self._blobs.put(key, chunks)

    def _sign(self, grant: str) -> str:
        return hmac.new(self._secret, grant.encode(), "sha256").hexdigest()
