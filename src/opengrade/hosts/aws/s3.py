"""The `Blobs`, `Uploads` and `Inbox` ports on S3."""

import io
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from boto3.s3.transfer import TransferConfig
from botocore.exceptions import BotoCoreError, ClientError

from opengrade.core.errors import NotFoundError
from opengrade.core.ports import (
    INCOMING,
    MAX_UPLOAD_BYTES,
    SCHEDULED,
    UPLOAD_SECONDS,
    InboxFile,
    Presigned,
    check_key,
    is_marker,
)
from opengrade.hosts.aws.clients import AwsError, calling

if TYPE_CHECKING:
    from botocore.response import StreamingBody
    from mypy_boto3_s3 import S3Client


PART_BYTES = 8 * 1024 * 1024  # S3 takes 10,000 parts, each but the last of at least 5 MiB.
# One part at a time, in the caller's thread, so that memory holds no more than that.
_TRANSFER = TransferConfig(
    PART_BYTES,
    multipart_chunksize=PART_BYTES,
    use_threads=False,
    preferred_transfer_client="classic",
)
BUFFER_BYTES = 256 * 1024


class _Bucket:
    def __init__(self, client: "S3Client", name: str) -> None:
        self._client = client
        self._name = name

    def _remove(self, objects: list[Any]) -> None:
        """Deletes at most 1,000 objects, which is also what one page of a listing holds."""
        if not objects:
            return
        reply = self._client.delete_objects(
            Bucket=self._name, Delete={"Objects": objects, "Quiet": True}
        )
        if errors := reply.get("Errors"):
            raise AwsError(f"S3 did not delete {len(errors)} objects: {errors[0]['Code']}")


class S3Blobs(_Bucket):
    """The bucket must be without versioning, so that what is deleted is gone."""

    def get(self, key: str) -> BinaryIO:
        check_key(key)
        return open_object(self._client, Bucket=self._name, Key=key)

    @calling("S3")
    def put(self, key: str, chunks: Iterable[bytes]) -> None:
        check_key(key)
        self._client.upload_fileobj(cast(Any, _Chunks(chunks)), self._name, key, Config=_TRANSFER)

    @calling("S3")
    def delete(self, prefix: str) -> None:
        check_key(prefix)
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self._name, Prefix=f"{prefix}/"):
            self._remove([{"Key": found["Key"]} for found in page.get("Contents", ())])
        self._client.delete_object(Bucket=self._name, Key=prefix)


class S3Uploads(_Bucket):
    def presign(self, key: str) -> Presigned:
        check_key(key)
        # A form, since a presigned PUT cannot bound the size.
        form = self._client.generate_presigned_post(
            self._name,
            key,
            Conditions=[["content-length-range", 0, MAX_UPLOAD_BYTES]],
            ExpiresIn=UPLOAD_SECONDS,
        )
        return Presigned(url=form["url"], method="POST", fields=form["fields"])


class S3Inbox(_Bucket):
    """The bucket must be versioned, so that a run reads the very file that started it."""

    def open(self, drop: InboxFile) -> BinaryIO:
        return open_object(self._client, Bucket=self._name, Key=drop.key, VersionId=drop.version)

    @calling("S3")
    def newest(self, prefix: str) -> InboxFile | None:
        files = (
            (found["LastModified"], InboxFile(found["Key"], found["VersionId"]))
            for page in self._versions(prefix)
            for found in page.get("Versions", ())
            if found["IsLatest"] and not is_marker(found["Key"])
        )
        return max(files, default=(None, None))[1]

    @calling("S3")
    def delete(self, project_id: str) -> None:
        for area in (INCOMING, SCHEDULED):
            # From the top each time: a page's marker may name a version that is gone by then.
            while True:
                page = next(self._versions(f"{area}/{project_id}/"))
                found = page.get("Versions", []) + page.get("DeleteMarkers", [])
                if not found:
                    break
                self._remove([{"Key": v["Key"], "VersionId": v["VersionId"]} for v in found])

    def _versions(self, prefix: str) -> Iterator[Any]:
        pages = self._client.get_paginator("list_object_versions")
        return iter(pages.paginate(Bucket=self._name, Prefix=prefix))


class _Chunks:
    """Chunks as the stream that boto3 reads its parts from."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._held = iter(chunks), bytearray()

    def read(self, size: int = sys.maxsize) -> bytes:
        while len(self._held) < size and (chunk := next(self._chunks, None)) is not None:
            self._held += chunk
        part, self._held = self._held[:size], self._held[size:]
        return bytes(part)


@calling("S3")
def open_object(client: "S3Client", **address: Any) -> BinaryIO:
    """`address` is a `Bucket`, a `Key` and perhaps a `VersionId`."""
    try:
        return io.BufferedReader(_Object(client, address), BUFFER_BYTES)
    except ClientError as error:
        if error.response["Error"]["Code"] in ("NoSuchKey", "NoSuchVersion"):
            raise NotFoundError(f"nothing is stored at {address['Key']}") from None
        raise


class _Object(io.RawIOBase):
    """A seekable stream that never holds more than a buffer of the object."""

    _body: "StreamingBody | None" = None

    def __init__(self, client: "S3Client", address: dict[str, Any]) -> None:
        first = client.get_object(**address)
        self._client = client
        # Later ranges must come from the same content, even if the key is written meanwhile.
        self._address: dict[str, Any] = address | {"IfMatch": first["ETag"]}
        self._body = first["Body"]
        self._size = first["ContentLength"]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("cannot seek before the start")
        if position != self._position:
            self._disconnect()
            self._position = position
        return position

    @calling("S3")
    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        try:
            data = self._read(len(buffer))
        except BotoCoreError:  # S3 drops a connection whose reader is slow.
            self._disconnect()
            data = self._read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        # The inherited one reads a few kilobytes at a time.
        return b"".join(iter(lambda: self.read(BUFFER_BYTES), b""))

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _read(self, size: int) -> bytes:
        if self._body is None:
            rest = self._client.get_object(**self._address, Range=f"bytes={self._position}-")
            self._body = rest["Body"]
        return self._body.read(size)

    def _disconnect(self) -> None:
        if self._body is not None:
            self._body.close()
        self._body = None
