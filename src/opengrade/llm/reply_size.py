"""Stops reading a provider's reply at a limit, for which LiteLLM has no setting."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

MAX_REPLY_BYTES = 8_000_000


class OversizeError(Exception):
    def __init__(self) -> None:
        super().__init__(f"the limit is {MAX_REPLY_BYTES:,} bytes")


@dataclass
class Meter:
    read: int = 0
    requests: list[Any] = field(default_factory=list)  # Those that were answered.


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def bounded_reply() -> Iterator[Meter]:
    """Raises `OversizeError`, however the libraries in between have wrapped it."""
    _install()
    token = _meter.set(meter := Meter())
    try:
        yield meter
    except Exception:
        if meter.read > MAX_REPLY_BYTES:
            raise OversizeError from None
        raise
    finally:
        _meter.reset(token)


@cache
def _install() -> None:
    """Every provider's reply passes here, decompressed. Calls that are not ours have no meter."""
    import httpx

    plain = httpx.Response.aiter_bytes

    async def metered(chunks: AsyncIterator[bytes], meter: Meter) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            meter.read += len(chunk)
            if meter.read > MAX_REPLY_BYTES:
                raise OversizeError
            yield chunk

    def aiter_bytes(self: httpx.Response, *given: Any, **named: Any) -> AsyncIterator[bytes]:
        chunks, meter = plain(self, *given, **named), _meter.get()
        if meter is None:
            return chunks
        meter.requests.append(self._request)
        return metered(chunks, meter)

    httpx.Response.aiter_bytes = aiter_bytes  # type: ignore[method-assign]
