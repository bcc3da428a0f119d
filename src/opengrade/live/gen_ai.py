"""OpenTelemetry's GenAI attributes as OpenInference's, which the other modules read."""

from typing import Any

from opengrade.core.encoding import Json, text_of
from opengrade.live.attributes import (
    INPUT,
    INPUT_TYPE,
    KIND,
    OUTPUT,
    REDACTED,
    RETRIEVED,
    SESSION,
    TEXT_TYPE,
    TOKEN_COUNT,
    listed,
    numbered,
)

_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content"), "LLM"),
    "invoke_agent": "AGENT",
    "invoke_workflow": "AGENT",
    "execute_tool": "TOOL",
    "retrieval": "RETRIEVER",
    "embeddings": "EMBEDDING",
}
_RENAMED = {
    "conversation.id": SESSION,
    "usage.input_tokens": f"{TOKEN_COUNT}.prompt",
    "usage.prompt_tokens": f"{TOKEN_COUNT}.prompt",
    "usage.output_tokens": f"{TOKEN_COUNT}.completion",
    "usage.completion_tokens": f"{TOKEN_COUNT}.completion",
    "tool.name": "tool.name",
    "tool.call.arguments": INPUT,
    "tool.call.result": OUTPUT,
    "retrieval.query.text": INPUT,
    "retrieval.documents": RETRIEVED,
}


def translated(attributes: Json) -> Json:
    """Where a span follows both conventions, OpenInference's attributes win."""
    own = {key: value for key, value in attributes.items() if not key.startswith("gen_ai.")}
    if len(own) == len(attributes):
        return attributes
    given = {key.removeprefix("gen_ai."): attributes[key] for key in attributes.keys() - own.keys()}
    found = {ours: given[theirs] for theirs, ours in _RENAMED.items() if theirs in given}
    asked = given.get("input.messages") or _flattened(given, "prompt")
    replied = given.get("output.messages") or _flattened(given, "completion")
    unnamed = "LLM" if asked or replied else None
    if kind := _KINDS.get(str(given.get("operation.name")), unnamed):
        found[KIND] = kind
    if asked:
        found[INPUT] = text_of(asked)
    if replied:
        # A model's messages are rival choices, and an agent's are its steps.
        found[OUTPUT] = text_of((listed(replied)[:1] if kind == "LLM" else None) or replied)
    if kind == "RETRIEVER":
        # Documents are recorded only on request, so their absence is no empty retrieval.
        found.setdefault(RETRIEVED, REDACTED)
        if INPUT not in own:
            found[INPUT_TYPE] = TEXT_TYPE
    return found | own


def _flattened(given: Json, prefix: str) -> list[dict[str, Any]]:
    """Returns messages in the earlier form, `gen_ai.prompt.N.content`."""
    role = "user" if prefix == "prompt" else "assistant"
    return [
        {"role": message.get("role", role)}
        | {key: message[key] for key in ("content", "tool_call_id") if key in message}
        | {"tool_calls": list(numbered(message, "tool_calls").values())}
        for message in numbered(given, prefix).values()
    ]
