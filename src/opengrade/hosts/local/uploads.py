"""Receives signed uploads into a server's blobs."""

import hmac
import secrets
import time
from collections.abc import Iterable

from opengrade.core.errors import AccessError
from opengrade.core.ports import UPLOAD_SECONDS, Blobs, Presigned

PREFIX = "/upload/"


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
