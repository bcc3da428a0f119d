"""An S3 object as a seekable stream that never holds more than a buffer of it."""

import io
from typing import TYPE_CHECKING, Any, BinaryIO

from botocore.exceptions import BotoCoreError, ClientError

from opengrade.core.errors import NotFoundError
from opengrade.hosts.aws.clients import calling

if TYPE_CHECKING:
    from botocore.response import StreamingBody
    from mypy_boto3_s3 import S3Client


BUFFER_BYTES = 256 * 1024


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
