"""Has LiteLLM prepare an OpenAI or Azure request once for each step, and not once for each call.

Mapping a call's settings, and passing them through OpenAI's client, is half of its CPU. The calls
of a step differ only in their messages, so the first one that succeeds is the pattern for the rest.
LiteLLM still sends those, reads their replies and names their errors.
"""

import os
from typing import Any

from opengrade.core.encoding import Json, from_json, to_json
from opengrade.core.ports import provider_of
from opengrade.llm import library
from opengrade.llm.library import Received

_OF_ONE_REQUEST = ("content-length", "cookie")
_KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "azure": "AZURE_API_KEY"}


class Repeater:
    """Belongs to one event loop, so a later run sees a changed key or address."""

    def __init__(self) -> None:
        self._patterns: dict[bytes, _Pattern] = {}

    async def send(self, arguments: Json) -> Received:
        settings = to_json({**arguments, "messages": None})
        if pattern := self._patterns.get(settings):
            return await library.send(arguments, pattern.repeat, pattern.record)
        received = await library.send(arguments)
        if _is_plain(arguments, received.request):
            self._patterns[settings] = _Pattern(received)
        return received


def _is_plain(arguments: Json, request: Any) -> bool:
    """Whether the messages went out unchanged, by LiteLLM's own client, with a key that lasts."""
    if request is None or (provider := provider_of(arguments["model"])) not in _KEY_VARIABLES:
        return False
    key = arguments.get("api_key") or os.getenv(_KEY_VARIABLES[provider])
    sent = (request.headers.get(name) for name in ("authorization", "api-key"))
    return bool(
        request.url.path.endswith("/chat/completions")
        and {each.removeprefix("Bearer ") for each in sent if each} == {key}
        and library.load().aclient_session is None
        and (body := from_json(request.content)).get("messages") == arguments["messages"]
        and "tools" not in body  # An old Azure's way to JSON, whose reply LiteLLM rewrites.
    )


class _Pattern:
    """A request that LiteLLM prepared, read once for all the calls that follow it."""

    def __init__(self, first: Received) -> None:
        request = first.request
        self.record, self._provider = first.record, provider_of(first.model)
        self._url, self._body = str(request.url), from_json(request.content)
        self._headers = {k: v for k, v in request.headers.items() if k not in _OF_ONE_REQUEST}

    async def repeat(self, *, messages: list[Json], **settings: Any) -> Any:
        litellm, body = library.load(), self._body | {"messages": messages}
        try:
            return await litellm.main.base_llm_http_handler.async_completion(
                custom_llm_provider=self._provider,
                provider_config=litellm.OpenAIGPTConfig(),
                api_base=self._url,
                headers=dict(self._headers),
                data=body,
                signed_json_body=to_json(body),
                timeout=settings["timeout"],
                model=body["model"],
                model_response=litellm.ModelResponse(choices=[]),
                logging_obj=self.record,
                messages=messages,
                optional_params={},
                litellm_params={},
                encoding=None,
            )
        except Exception as error:
            if getattr(error, "status_code", None) == 200:
                raise  # LiteLLM would name it by the words in the broken reply.
            raise litellm.exception_type(body["model"], error, self._provider) from error
