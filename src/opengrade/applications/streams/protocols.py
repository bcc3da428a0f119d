"""The named stream protocols, and how a stream's events become its answer."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from opengrade.applications.failures import OutageError, UnfitError
from opengrade.applications.streams import frameworks, models
from opengrade.applications.streams.events import Event, cut_short
from opengrade.applications.streams.plain import mapped_answer, plain_answer
from opengrade.applications.streams.transcript import (
    Joining,
    Transcript,
    UnclearJoinError,
    joined,
)
from opengrade.core.encoding import Json, plain
from opengrade.datasets.objects import content_of, limit_mark
from opengrade.datasets.returned import ReportedError, Returned, UnclearAnswerError, error_in

_FAILURES = ("error", "response.failed", "run_error")


class Protocol(NamedTuple):
    name: str
    # Whether an event is this protocol's, and no other's.
    owns: Callable[[Event], object]
    read: Callable[[list[Event], Transcript], None]


def _of_kind(*starts: str) -> Callable[[Event], bool]:
    return lambda event: event.kind.startswith(starts)


def _is_chat_completion(event: Event) -> bool:
    return isinstance(event.members.get("choices"), list)


def _is_anthropic(event: Event) -> bool:
    opens = event.kind == "message_start" and "message" in event.members
    return opens or event.kind == "content_block_delta"


def _is_gemini(event: Event) -> bool:
    return "candidates" in event.members or "promptFeedback" in event.members


def _is_adk(event: Event) -> bool:
    keys = event.members.keys()
    return "author" in keys and not keys.isdisjoint(("invocationId", "invocation_id"))


def _is_vercel(event: Event) -> bool:
    kinds = ("text-start", "text-delta", "start-step", "tool-input-available")
    return event.name.endswith(":") or event.kind in kinds


def _is_langgraph(event: Event) -> bool:
    if event.name.partition("/")[0] == "messages":
        return isinstance(event.data, list)
    return event.name in ("values", "updates") and isinstance(event.data, dict)


def _is_langserve(event: Event) -> bool:
    return event.name == "metadata" and "run_id" in event.members


def _is_dify(event: Event) -> bool:
    return isinstance(event.members.get("event"), str) and "task_id" in event.members


def _is_strands(event: Event) -> bool:
    inner = event.members.get("event")
    is_converse = isinstance(inner, dict) and inner.keys() & {"messageStart", "contentBlockDelta"}
    return bool(is_converse) or "init_event_loop" in event.members


def _is_ollama(event: Event) -> bool:
    return {"model", "created_at", "done"} <= event.members.keys()


# The first that owns any event reads the stream. LangGraph opens as LangServe does.
PROTOCOLS = (
    Protocol("OpenAI Chat Completions", _is_chat_completion, models.read_chat_completion),
    Protocol("OpenAI Responses", _of_kind("response."), models.read_responses),
    Protocol("Anthropic", _is_anthropic, models.read_anthropic),
    Protocol("Gemini", _is_gemini, models.read_gemini),
    Protocol("ADK", _is_adk, frameworks.read_adk),
    Protocol("Vercel AI", _is_vercel, frameworks.read_vercel),
    Protocol("AG-UI", _of_kind("RUN_STARTED", "TEXT_MESSAGE_"), frameworks.read_ag_ui),
    Protocol("LangGraph", _is_langgraph, frameworks.read_langgraph),
    Protocol("LangServe", _is_langserve, frameworks.read_langserve),
    Protocol("Dify", _is_dify, frameworks.read_dify),
    Protocol("Strands", _is_strands, frameworks.read_strands),
    Protocol("Ollama", _is_ollama, models.read_ollama),
)


def protocol_of(events: list[Event]) -> Protocol | None:
    return next((each for each in PROTOCOLS if any(map(each.owns, events))), None)


def read_stream(
    events: list[Event], path: list[str] | None = None, how: Joining | None = None
) -> Returned:
    """Returns the answer: that of the stream's protocol, or the pieces at `path`.

    It raises `ReportedError` for a stream that tells of a failure, an `OutageError` for one that
    lacks its protocol's end, and `UnfitError` for one that cannot be read.
    """
    _check_failure(events)
    answer, context = _answer(events, path, how)
    for event in events:
        context |= limit_mark(event.data)
    return Returned(answer, context)


def _answer(events: list[Event], path: list[str] | None, how: Joining | None) -> Returned:
    protocol = protocol_of(events)
    if path is None and protocol:
        return _transcript(protocol, events).returned(how)
    if path is None:
        return plain_answer(events, how)
    context = {}
    if protocol:
        with suppress(UnfitError):  # The path says where its text is.
            context = _transcript(protocol, events).returned("deltas").context
    kept: Json = {key: context[key] for key in ("tool_calls", "total_tokens") if key in context}
    return Returned(mapped_answer(events, path, how), kept)


def read_yielded(parts: list[Any]) -> Returned:
    """Returns the answer of a function that yields text, messages, or a protocol's events."""
    try:
        if not all(isinstance(part, str) for part in parts):
            events = [Event("", part) for part in plain(parts)]
            if protocol_of(events):
                return read_stream(events)
            _check_failure(events)
        pieces = [content_of(part) for part in parts if part is not None]
        if not all(isinstance(piece, str) for piece in pieces):
            raise UnfitError("it yields neither text nor the events of a known protocol")
        return Returned(joined(pieces, None), {})
    except UnclearJoinError as problem:
        raise UnfitError(f"{problem.cause}; yield only new text, or return the answer") from None
    except OutageError as problem:
        raise OutageError(f"{problem}; a task must yield the last event too, or text") from None


def _check_failure(events: list[Event]) -> None:
    for event in events:
        if event.name == "error" or event.kind.lower() in _FAILURES:
            response = event.members.get("response")
            details = response.get("error") if isinstance(response, dict) else None
            raise ReportedError(details or event.members.get("error") or event.data)
        # An event of a tool or a step may tell of a failure that the application gets over.
        is_of_a_step = event.kind.lower().startswith(("tool", "step", "node"))
        if is_of_a_step:
            continue
        if (error := error_in(event.members)) is not None:
            raise ReportedError(error)
        if event.members.get("status") == "failed" or event.text.startswith("[ERROR]"):
            raise ReportedError(event.data)


def _transcript(protocol: Protocol, events: list[Event]) -> Transcript:
    transcript = Transcript()
    try:
        protocol.read(events, transcript)
    except ReportedError:
        raise
    except (AttributeError, TypeError, LookupError, UnclearAnswerError):
        raise UnfitError(
            f"its events begin as those of {protocol.name}, but have other fields; give the path"
            " of a piece under `response`"
        ) from None
    if not transcript.ended:
        raise cut_short()
    return transcript
