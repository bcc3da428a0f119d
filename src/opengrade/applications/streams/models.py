"""The stream protocols of model providers. Each reader writes its events into a transcript."""

from itertools import count
from typing import Any

from opengrade.applications.streams.events import DONE, Event
from opengrade.applications.streams.transcript import Transcript
from opengrade.core.encoding import Json
from opengrade.core.tool_calls import first_of
from opengrade.datasets import chats
from opengrade.datasets.returned import ReportedError, check_gemini

_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")


def read_chat_completion(events: list[Event], transcript: Transcript) -> None:
    ids: dict[Any, Any] = {}  # By `index`, as only a call's first piece need have its id.
    for event in events:
        transcript.ended |= event.data == DONE
        transcript.count_tokens((event.members.get("usage") or {}).get("total_tokens"))
        for choice in event.members.get("choices") or ():
            if choice.get("index"):
                continue
            if choice.get("finish_reason") == "error":
                raise ReportedError(choice.get("error") or "its finish_reason is `error`")
            transcript.ended |= bool(choice.get("finish_reason"))
            delta = choice.get("delta") or {}
            said = delta.get("content") or delta.get("refusal") or choice.get("text")
            transcript.say(chats.content_text(said))
            for piece in delta.get("tool_calls") or ():
                index, function = piece.get("index"), piece.get("function") or {}
                if piece.get("id") and (function.get("name") or index not in ids):
                    ids[index] = piece["id"]
                call_id = f"{index} {ids.get(index)}"
                transcript.call(call_id, function.get("name"), function.get("arguments"))


def read_responses(events: list[Event], transcript: Transcript) -> None:
    for event in events:
        data, item = event.members, event.members.get("item") or {}
        match event.kind.removeprefix("response."), item.get("type"):
            case "output_text.delta" | "refusal.delta", _:
                transcript.say(data.get("delta"))
            case "output_item.added", "message":
                transcript.pause()
            case "output_item.done", "function_call":
                transcript.call(item.get("call_id"), item.get("name"), item.get("arguments"))
            case "output_item.done", "mcp_call":
                transcript.call(item.get("id"), item.get("name"), item.get("arguments"))
                error = item.get("error")
                transcript.result(item.get("id"), error or item.get("output"), failed=bool(error))
            case "completed" | "incomplete", _:
                transcript.ended = True
                usage = (data.get("response") or {}).get("usage") or {}
                transcript.count_tokens(usage.get("total_tokens"))


def read_anthropic(events: list[Event], transcript: Transcript) -> None:
    ids: dict[Any, Any] = {}  # Of the calls, by their block's index.
    for event in events:
        data = event.members
        block, delta = data.get("content_block") or {}, data.get("delta") or {}
        if event.kind == "message_start":
            transcript.ended = False
            transcript.pause()
        elif event.kind == "message_stop":
            transcript.ended = True
        elif event.kind == "content_block_delta":
            if delta.get("type") == "input_json_delta":
                transcript.call(ids.get(data.get("index")), arguments=delta.get("partial_json"))
            transcript.say(delta.get("text"))
        elif event.kind != "content_block_start":
            continue
        elif block.get("type") in _CALL_BLOCKS:
            ids[data.get("index")] = block.get("id")
            transcript.call(block.get("id"), block.get("name"), block.get("input"))
        elif str(block.get("type")).endswith("tool_result"):
            failed = bool(block.get("is_error"))
            transcript.result(block.get("tool_use_id"), block.get("content"), failed=failed)
        else:
            transcript.say(block.get("text"))


def read_gemini(events: list[Event], transcript: Transcript) -> None:
    for number, event in enumerate(events):
        data = event.members
        check_gemini(data)
        usage = first_of(data, ("usageMetadata", "usage_metadata")) or {}
        transcript.count_tokens(first_of(usage, ("totalTokenCount", "total_token_count")))
        for candidate in data.get("candidates") or ():
            if candidate.get("index"):
                continue
            write_parts(candidate.get("content") or {}, number, transcript)
            transcript.ended |= bool(first_of(candidate, ("finishReason", "finish_reason")))


def write_parts(content: Json, number: int, transcript: Transcript) -> None:
    """Writes the content of Gemini or ADK. `number` tells apart calls that have no id."""
    for place, part in enumerate(content.get("parts") or ()):
        if call := first_of(part, ("functionCall", "function_call")):
            transcript.call(call.get("id") or (number, place), call.get("name"), call.get("args"))
        elif result := first_of(part, ("functionResponse", "function_response")):
            transcript.result(result.get("id"), result.get("response"), name=result.get("name"))
        elif not part.get("thought"):
            transcript.say(part.get("text"))


def read_ollama(events: list[Event], transcript: Transcript) -> None:
    numbers = count(1)
    for event in events:
        message = event.members.get("message") or {}
        transcript.say(message.get("content") or event.members.get("response"))
        for call in message.get("tool_calls") or ():
            function = call.get("function") or {}
            transcript.call(next(numbers), function.get("name"), function.get("arguments"))
        transcript.ended = event.members.get("done") is True
