"""One chat message: its role, words, tool calls and tool results, in each provider's form."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from opengrade.core.encoding import Json, text_of
from opengrade.core.tool_calls import OK, first_of, status_of

ROLES = {
    "human": "user",
    "ai": "assistant",
    "gpt": "assistant",
    "bot": "assistant",
    "agent": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
    "observation": "tool",
    # Items of OpenAI's Responses API, which have a type and no role.
    "function_call": "assistant",
    "function_call_output": "tool",
}
# Parts of a message that are not said to the user, by the start of their type.
THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
UNSPOKEN = ("tool", *THOUGHTS)
# Anthropic, OpenAI, Azure, LangChain and OpenTelemetry give a part a type.
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call")
_RESULT_TYPES = ("tool_result", "tool_call_response", "function_call_output")
# Bedrock's Converse and Gemini give it a key.
_CALL_KEYS = ("toolUse", "functionCall", "function_call")
_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_UNSPOKEN_KEYS = (*_CALL_KEYS, *_RESULT_KEYS, "reasoningContent", "cachePoint")
_CALL_IDS = ("tool_call_id", "tool_use_id", "toolUseId", "call_id", "id")
_OUTPUTS = ("tool_result", "response", "result", "output", "content", "text", "value")
_MESSAGE_KEYS = {"content", "text", "value", "role", "tool_calls", "call_id", "summary"}
_SAYING_KEYS = {"content", "parts", "refusal", "tool_calls", "tools_called", "toolsCalled"}
_SAYING_KEYS |= set(_CALL_KEYS)
# Reasoning that a model writes ahead of its answer. Some templates hold the opening tag themselves.
_THINKING = re.compile(
    r"(?:\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z))+\s*|(?:(?!<think>).)*?[\n.!?。]</think>\s*",
    re.DOTALL | re.IGNORECASE,
)


class Outcome(NamedTuple):
    """A tool's result, with whatever names its call."""

    call_id: Any
    name: Any
    output: str
    status: str


def content_text(content: Any) -> str:
    """The text of a message, whose content may be a list of typed parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(content_text, content)))
    if isinstance(content, dict) and not content.get("text") and first_of(content, _UNSPOKEN_KEYS):
        return content_text(content.get("content"))
    if isinstance(content, dict) and content.keys() & {"text", "content", "type"}:
        if is_thought(content) or str(content.get("type")).startswith(UNSPOKEN):
            return ""
        return content_text(first_of(content, ("text", "content", "value")))
    if isinstance(content, dict) and content.keys() == {"value", "annotations"}:
        return content_text(content["value"])
    return "" if content is None else text_of(content)


def is_thought(part: Mapping[str, Any]) -> bool:
    return str(part.get("type")).startswith(THOUGHTS) or part.get("thought") is True


def without_reasoning(text: str) -> str:
    """The text less any `<think>` block that opens it."""
    found = _THINKING.match(text) if text.lstrip()[:1] == "<" or "</think>" in text else None
    return text[found.end() :] if found else text


def is_chat(value: Any, speakers: tuple[str, ...] = ("user",)) -> bool:
    """Whether it is a list of messages, of which one is from one of the `speakers`.

    People and other records have a `role` too, but no words beside it.
    """
    if not (isinstance(value, list) and all(map(role_of, value))):
        return False
    spoken = [each for each in value if role_of(each) in speakers]
    if any(each.keys() & _SAYING_KEYS for each in spoken):
        return True
    return bool(spoken) and all(_is_message(each) for each in value if "role" in each)


def _is_message(record: Json) -> bool:
    """`text` and `value` name much else, so they count only beside a role that a chat has."""
    if role_of(record) == "tool":
        return True
    has_words = bool(record.keys() & {*_SAYING_KEYS, "text", "value"})
    return has_words and role_of(record) in ("user", "assistant", "system")


def role_of(message: Any) -> str | None:
    if not isinstance(message, dict) or _MESSAGE_KEYS.isdisjoint(message):
        return None
    for key in ("role", "type", "from", "speaker"):
        if isinstance(role := message.get(key), str):
            role = role.strip().lower()
            return ROLES.get(role, role)
    return None


def words_of(message: Json) -> str:
    words = content_text(first_of(message, ("content", "parts", "text", "value")))
    return without_reasoning(words) if role_of(message) == "assistant" else words


def calls_of(message: Json) -> list[tuple[Any, Any]]:
    """Returns each call's id and record. LangChain lists a call both ways, and so the list wins."""
    listed = first_of(message, ("tool_calls", "tools_called", "toolsCalled"))
    if not (listed and isinstance(listed, list)):
        listed = [
            part.get("tool_call", part)
            if part.get("type") in _CALL_TYPES
            else first_of(part, _CALL_KEYS)
            for part in _parts(message)
        ]
    calls = [call for call in listed if call]
    if message.get("type") == "function_call":  # Its status tells of the model's work.
        calls = [{key: value for key, value in message.items() if key != "status"}]
    return [(first_of(call, _CALL_IDS) if isinstance(call, dict) else None, call) for call in calls]


def outcomes_of(message: Json) -> list[Outcome]:
    found = [
        part if str(part.get("type")).endswith(_RESULT_TYPES) else first_of(part, _RESULT_KEYS)
        for part in _parts(message)
    ]
    found = [each for each in found if isinstance(each, dict)]
    if not found and role_of(message) == "tool":
        # Such a message's `id` is its own.
        found = [{key: value for key, value in message.items() if key != "id"}]
    return [_outcome(each, message.get("tool_call_id")) for each in found]


def _parts(message: Json) -> list[Json]:
    """The message is among them, since some forms have no parts."""
    parts = first_of(message, ("content", "parts"))
    listed = parts if isinstance(parts, list) else []
    return [message, *(each for each in listed if isinstance(each, dict))]


def _outcome(result: Json, call_id: Any) -> Outcome:
    output = first_of(result, (*_OUTPUTS, "parts"))
    if output and isinstance(output, list) and all(map(_is_block, output)):
        output = "\n".join(text_of(first_of(each, ("json", "text", "content"))) for each in output)
    text = "" if output is None else text_of(output)
    status = status_of(result | {"output": text}) or OK
    return Outcome(first_of(result, _CALL_IDS) or call_id, result.get("name"), text, status)


def _is_block(part: Any) -> bool:
    """Whether it only wraps a result, and is no record that the tool returned."""
    return isinstance(part, dict) and (
        part.get("type") == "text" or list(part) in (["text"], ["json"])
    )
