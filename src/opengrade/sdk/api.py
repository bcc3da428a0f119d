"""Calls to an opengrade server, with its errors raised as the engine's own."""

import time
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import httpx

from opengrade.domain import errors
from opengrade.domain.encoding import from_json, to_json
from opengrade.domain.page import Page, every
from opengrade.domain.task import Task
from opengrade.ports.uploads import Presigned

RETRY_SECONDS = (0.5, 1, 2, 4, 8)
TASK_SECONDS = 3600
_ERRORS = {
    400: errors.InputError,
    401: errors.AccessError,
    403: errors.ScopeError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.InputError,
}


def poll_delay(polls: int) -> float:
    return float(min(0.05 * 1.3 ** min(polls, 20), 2.0))


def _whole(ask: Callable[[int], httpx.Response]) -> bytes:
    """A large answer comes in parts, and is begun again if it changes between two of them."""
    content, version = b"", None
    while (response := ask(len(content))).status_code == httpx.codes.PARTIAL_CONTENT:
        if content and response.headers.get("etag") != version:
            content = b""
            continue
        content, version = content + response.content, response.headers.get("etag")
        if len(content) >= int(response.headers.get("content-range", "").rpartition("/")[2]):
            return content
    return response.content


class Api:
    def __init__(self, url: str, token: str | None) -> None:
        if not url.startswith(("http://", "https://")):
            raise errors.InputError("OPENGRADE_URL must start with https:// or http://")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise errors.InputError("OPENGRADE_TOKEN holds characters that no token has")
        self._root = url.rstrip("/").removesuffix("/api/v1")
        # Added to each call, not to the client, so that an upload's address never gets it.
        self._token = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(timeout=httpx.Timeout(120, connect=10))

    def call(
        self, method: str, path: str, body: Any = None, *, key: str | None = None, **query: Any
    ) -> Any:
        """`path` is below `/api/v1`. Passing faults are retried, so give creations a `key`."""
        headers = {**self._token, "Content-Type": "application/json"}
        if key:
            headers["Idempotency-Key"] = key

        def ask(start: int) -> httpx.Response:
            return self._send(
                lambda: self._http.request(
                    method,
                    f"{self._root}/api/v1{path}",
                    content=None if body is None else to_json(body),
                    params={name: value for name, value in query.items() if value is not None},
                    headers=headers | ({"Range": f"bytes={start}-"} if method == "GET" else {}),
                )
            )

        content = _whole(ask)
        try:
            return from_json(content or b"null")
        except ValueError:
            raise errors.ServerError(f"{self._root} did not answer as opengrade does") from None

    def every(self, path: str) -> Iterator[Any]:
        """The items of all the pages of a list."""
        return every(lambda after: Page[Any](**self.call("GET", path, after=after)))

    def result_of(self, started: Any) -> Any:
        """Wait for the task that a call returned."""
        task, polls, deadline = Task.model_validate(started), 0, time.monotonic() + TASK_SECONDS
        while task.status == "pending":
            if time.monotonic() > deadline:
                raise errors.ServerError(f"the server has not finished task {task.id} in an hour")
            time.sleep(poll_delay(polls := polls + 1))
            task = Task(**self.call("GET", f"/projects/{task.project_id}/tasks/{task.id}"))
        if task.status == "failed":
            raise errors.InputError(task.error)
        return task.result

    def upload(self, target: Presigned, file: BinaryIO) -> None:
        url = self._root + target.url if target.url.startswith("/") else target.url

        def send() -> httpx.Response:
            file.seek(0)
            if target.method == "PUT":
                return self._http.put(url, content=file, headers=target.headers)
            return self._http.post(url, data=target.fields, files={"file": ("upload", file)})

        self._send(send)

    def _send(self, send: Callable[[], httpx.Response]) -> httpx.Response:
        for delay in (*RETRY_SECONDS, None):
            try:
                response = send()
            except httpx.InvalidURL as problem:
                raise errors.InputError(f"OPENGRADE_URL: {problem}") from None
            except httpx.TransportError as problem:
                if delay is None:
                    raise errors.ServerError(f"cannot reach {self._root}: {problem}") from None
            else:
                if delay is None or response.status_code not in (429, 500, 502, 503, 504):
                    break
            time.sleep(delay)
        if response.is_success:
            return response
        try:
            message = response.json()["error"]["message"]
        except (ValueError, KeyError, TypeError):
            message = (
                f"{response.url.host} answered {response.status_code} {response.reason_phrase}"
            )
        if response.status_code == 401:
            message += "; check OPENGRADE_TOKEN"
        raise _ERRORS.get(response.status_code, errors.ServerError)(message)
