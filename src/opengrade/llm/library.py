"""LiteLLM itself: loaded late, kept quiet, and without the parts that we do not use.

This reaches into LiteLLM's internals, which is why its version has an upper bound.
"""

import asyncio
import gc
import inspect
import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, cast

from opengrade.core.encoding import Json
from opengrade.llm.models import Listing
from opengrade.llm.reply_size import bounded_reply


@cache
def load() -> Any:
    # Otherwise it downloads its price list and settings, and reads any `.env` file that it finds.
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    with _uncollected():
        import litellm

    litellm.suppress_debug_info = True  # It prints to standard output, where `--json` goes.
    if "LITELLM_LOG" not in os.environ:  # So does its log, once a task turns logging up.
        logging.getLogger("LiteLLM").setLevel(logging.ERROR)
    return litellm


@contextmanager
def _uncollected() -> Iterator[None]:
    """Python would search the import's many lasting objects for cycles, again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


async def loaded() -> Any:
    """The import takes seconds, which the event loop spends on cached items."""
    return load() if load.cache_info().currsize else await asyncio.to_thread(load)


class Received(NamedTuple):
    response: Any
    request: Any  # As httpx sent it, or None if the call took several, as with a redirect.
    record: Any  # LiteLLM's own, which knows the call's settings.
    model: str

    def billed(self) -> float | None:
        """Returns LiteLLM's price for the call. Working it out is much of a call's CPU."""
        price = self.record.response_cost_calculator(self.response, litellm_model_name=self.model)
        return cast(float | None, price)


async def send(
    arguments: Json, complete: Callable[..., Any] | None = None, record: Any = None
) -> Received:
    """Makes the call, by LiteLLM's own function and with a new record unless others are given."""
    from litellm._internal_context import is_internal_call

    call = "acompletion" if "messages" in arguments else "aembedding"
    usual, record_class = _bare(call)
    model = arguments["model"]
    if record is None:
        began = datetime.now()  # noqa: DTZ005 (LiteLLM subtracts it from other local times)
        record = record_class(model, [], False, call, began, call_id := uuid.uuid4().hex, call_id)
    token = is_internal_call.set(True)  # For the models that it reaches by another of its calls.
    try:
        with bounded_reply() as meter:
            response = await (complete or usual)(
                **arguments, litellm_logging_obj=record, max_retries=0, num_retries=0
            )
    finally:
        is_internal_call.reset(token)
    request = meter.requests[0] if len(meter.requests) == 1 else None
    return Received(response, request, record, model)


@cache
def _bare(call: str) -> tuple[Any, Any]:
    """LiteLLM's function without its decorator, and a record of a call that tells nobody of it.

    That leaves out much of LiteLLM's CPU, a worker tied to one event loop, and the host
    application's LiteLLM cache and callbacks, which have no business with judged text.
    """
    complete = inspect.unwrap(getattr(load(), call))
    from litellm.litellm_core_utils.litellm_logging import Logging

    class Unlogged(Logging):  # type: ignore[misc]
        def pre_call(self, *_: Any, **__: Any) -> None:
            pass

        def post_call(self, *_: Any, **__: Any) -> None:
            pass

    _read_parts()
    return complete, Unlogged


@cache
def _read_parts() -> None:
    """Some servers send `content` as a list of parts, or no role, which LiteLLM may fail on."""
    from litellm.litellm_core_utils.llm_response_utils import convert_dict_to_response as converter

    plain = converter.extract_reasoning_content

    def extract(message: Json) -> Any:
        message.setdefault("role", "assistant")
        if isinstance(parts := message.get("content"), list):
            texts = (part["text"] for part in parts if part.get("type") == "text")
            message = {**message, "content": "".join(texts)}
        return plain(message)

    converter.extract_reasoning_content = extract


def listing(name: str, provider: str) -> Listing:
    """From the bundled list. LiteLLM's own look-up may call the server, and says 0 for unknown."""
    known = load().model_cost
    entry = known.get(f"{provider}/{name}") or known.get(name.removeprefix("converse/")) or {}
    return Listing(name, entry)


def declare(name: str, provider: str) -> None:
    """List an Ollama model, or LiteLLM blocks to ask the default Ollama host about it."""
    entry = {"litellm_provider": provider, "mode": "chat"}
    load().model_cost.setdefault(f"{provider}/{name}", entry)


async def close_connections() -> None:
    """Close this loop's clients. LiteLLM's own clean-up also closes those of other threads."""
    clients = load().in_memory_llm_clients_cache
    suffix = clients.update_cache_key_with_event_loop("")
    for key in [key for key in list(clients.cache_dict) if key.endswith(suffix)]:
        client = clients.cache_dict.pop(key, None)
        clients.ttl_dict.pop(key, None)
        if close := getattr(client, "aclose", None) or getattr(client, "close", None):
            closing = close()
            if asyncio.iscoroutine(closing):
                await closing
