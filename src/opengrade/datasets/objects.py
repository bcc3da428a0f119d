"""An application's own objects and its model's replies, as plain members and text."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel

from opengrade.core.encoding import Json, plain
from opengrade.core.tool_calls import first_of
from opengrade.datasets import chats

# The key of an item's context which says that a model's token limit cut the answer short.
HIT_TOKEN_LIMIT = "hit_token_limit"
_ENDINGS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")


def fields_of(value: Any) -> Mapping[Any, Any]:
    """The members of a mapping or named tuple, or the attributes of any other record."""
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", ()), value, strict=False))
    if is_foreign(value):
        return {key: each for key, each in vars(value).items() if not key.startswith("_")}
    return value if isinstance(value, Mapping) else {}


def is_foreign(value: Any) -> bool:
    """Whether it is an object of the application's own, which has no form in JSON."""
    known = (str, int, float, Mapping, list, tuple, BaseModel, Iterator, AsyncIterator)
    if isinstance(value, known) or is_dataclass(value):
        return False
    has_form = any(
        hasattr(type(value), name) for name in ("tolist", "model_dump", "__attrs_attrs__")
    )
    return hasattr(value, "__dict__") and not has_form


def content_of(answer: Any) -> Any:
    """The text of a chat library's message, completion or chunk; else the value itself."""
    if isinstance(answer, dict):
        return _content_of_json(answer)
    sort = getattr(answer, "object", None)
    if sort == "chat.completion":
        return answer.choices[0].message.content
    if sort == "chat.completion.chunk":
        return "".join(choice.delta.content or "" for choice in answer.choices[:1])
    if sort == "response":
        return answer.output_text
    if isinstance(answer, BaseModel) and hasattr(answer, "candidates"):
        said = _content_of_json(plain(answer))
        return said if isinstance(said, str) else answer
    # In this order, since merely looking at an HTTP response's `content` downloads it.
    if hasattr(answer, "role") or hasattr(answer, "response_metadata"):
        content = getattr(answer, "content", answer)
        return chats.content_text(plain(content)) if isinstance(content, list) else content
    return answer


def messages_in(reply: Any) -> list[Json]:
    """The messages of a model's reply, which hold any tool calls that it asks for."""
    match given := plain(reply):
        case (
            {"choices": [{"message": message}, *_]}
            | {"candidates": [{"content": message}, *_]}
            | {"output": {"message": message}}
        ):
            messages = [message]
        case {"object": "response", "output": list() as items}:
            messages = items
        case _:
            messages = [given]
    return [each for each in messages if chats.role_of(each)]


def limit_mark(reply: Any) -> Json:
    """The context for a model's reply, or an event of its stream, that ends at the token limit."""
    match reply:
        case {"incomplete_details": ending} | {"response": {"incomplete_details": ending}}:
            reason = fields_of(ending).get("reason")
        case (
            {"choices": [dict() as ending, *_]}
            | {"candidates": [dict() as ending, *_]}
            | {"delta": dict() as ending}
            | {"event": {"messageStop": dict() as ending}}
            | {"response_metadata": dict() as ending}
            | (dict() as ending)
        ):
            reason = first_of(ending, _ENDINGS)
        case _:
            return {}
    is_cut = str(reason).lower() in ("length", "model_length", "max_tokens", "max_output_tokens")
    return {HIT_TOKEN_LIMIT: True} if is_cut else {}


def _content_of_json(given: Json) -> Any:
    match given:
        case {"choices": [{"message": dict() as message}, *_]}:
            return chats.content_text(message.get("content"))
        case {"object": "response", "output": list() as parts}:
            return chats.content_text(parts)
        case {"candidates": [{"content": {"parts": list() as parts}}, *_]}:
            return chats.content_text([each for each in parts if "text" in each])
        case {"candidates": [{"finishReason": _}, *_]} | {"promptFeedback": {"blockReason": _}}:
            return ""  # It ended before its first word.
        case {"output": {"message": {"role": "assistant"} as message}}:
            return chats.words_of(message)
        case {"content": content} if chats.role_of(given) in ("assistant", "aimessagechunk"):
            return chats.content_text(plain(content))
        case {"role": "model", "parts": list()}:
            return chats.words_of(given)
    return given
