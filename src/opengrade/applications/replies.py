"""Reads a target's reply: JSON, plain text or server-sent events."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from opengrade.applications.failures import AnswerFailedError, OutageError, misfit
from opengrade.core.encoding import Json, from_json, text_of
from opengrade.core.errors import InputError
from opengrade.datasets import read_output_records
from opengrade.datasets.paths import ABSENT, follow, steps_of
from opengrade.datasets.returned import (
    ReportedError,
    UnclearAnswerError,
    content_of,
    split_returned,
    whole_mark,
)

# A mapped field that so many replies lack, and none has, is taken for a wrong path.
MOST_WITHOUT = 8
ANSWER = "actual_output"
_PIECES = ("choices.0.delta.content", "delta.text", "delta", "token", "content", "text")
# By an event's name or type: a piece of the answer, something else, and the answer once more.
_SPEECH = re.compile("token|delta|text|content|chunk|message|answer|data|stream")
_ASIDE = re.compile("source|doc|context|retriev|cit|status|progress|think|reason|tool|function")
_LAST = re.compile("done|final|complete|(^|_)end$")
_LINE_END = re.compile(r"\r\n|\r|\n")


class UnfitError(ValueError):
    """The reply lacks what the mapping names."""

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting


class ReplyReader:
    def __init__(self, mapping: Mapping[str, str]) -> None:
        self._paths = {field: steps_of(path) for field, path in mapping.items()}
        self._mapping = mapping
        self._unseen = dict.fromkeys(mapping.keys() - {ANSWER}, 0)

    def output(self, content_type: str, text: str, shown: str) -> Json:
        """Returns `actual_output` and `context`. `shown` is the reply as an error may quote it."""
        try:
            if content_type == "text/html" and text.lstrip().startswith("<"):
                raise UnfitError("it is a web page")
            if content_type == "text/event-stream":
                events = list(_events(text))
                if _is_cut(events) and "[DONE]" not in text:
                    raise OutageError("the stream ended before the answer did")
                return self._of_events(events)
            is_json = content_type.endswith("json") or text.lstrip().startswith("{")
            return self._of_value(
                _parsed(text, strict=content_type.endswith("json"))
                if is_json and text.strip()
                else text
            )
        except ReportedError as problem:
            raise AnswerFailedError(str(problem)) from None
        except (UnfitError, UnclearAnswerError, InputError, RecursionError) as problem:
            why = (
                "it is unclear which part is the answer"
                if isinstance(problem, UnclearAnswerError)
                else problem
            )
            message = f"the reply does not fit the target's `response`: {why}. It was: {shown}"
            raise (
                misfit(message, 1) if getattr(problem, "lasting", False) else misfit(message)
            ) from None

    def _of_value(self, value: Any) -> Json:
        found = {field: follow(value, steps) for field, steps in self._paths.items()}
        if ANSWER in found and self._paths[ANSWER][:1] != ["error"]:
            _check_error(value)
        if found.get(ANSWER) is ABSENT:
            raise UnfitError(f"there is nothing at {self._mapping[ANSWER]}")
        if ANSWER in found:
            return self._record(content_of(found.pop(ANSWER)), _usage(value), found)
        answer, context = split_returned(value)
        if answer is not value:  # A structured answer may have a key of that name.
            _check_error(value)
        return self._record(answer, _usage(value) | context, found)

    def _of_events(self, events: list[tuple[str, Any]]) -> Json:
        """The answer's pieces are joined. Of any other field, the last value counts."""
        context: Json = {}
        pieces, whole, is_chat = list[str](), list[str](), False
        found = dict.fromkeys(self._paths.keys() - {ANSWER}, ABSENT)
        mapped = ANSWER in self._paths
        ways = [self._paths[ANSWER]] if mapped else list(map(steps_of, _PIECES))
        for name, event in events:
            if isinstance(event, str):
                pieces += [event] * (not mapped)
                continue
            _check_error(event)
            context |= _usage(event)
            is_chat |= "choices" in event
            for field in found:
                if (value := follow(event, self._paths[field])) not in (ABSENT, None):
                    found[field] = value
            kinds = [
                str(each).lower() for each in (name, event.get("type"), event.get("event")) if each
            ]
            is_aside = any(map(_ASIDE.search, kinds))
            piece = next((p for way in ways if isinstance(p := follow(event, way), str)), None)
            if piece is None:
                if not (mapped or is_chat):
                    with suppress(UnclearAnswerError):
                        answer, beside = split_returned(event)
                        whole += [answer] * (isinstance(answer, str) and not is_aside)
                        context |= beside
            elif not is_aside:
                if any(map(_LAST.search, kinds)):
                    whole = [piece]
                elif mapped or all(map(_SPEECH.search, kinds)):
                    pieces.append(piece)
        if not (pieces or whole or is_chat):
            raise UnfitError("no event holds a piece of the answer")
        # Events under a key such as `answer` are pieces too, unless the last repeats the others.
        if whole and not pieces:
            repeats = whole[-1].startswith(("".join(whole[:-1]), *whole[-2:-1]))
            pieces = whole[-1:] if repeats else whole
        if calls := _streamed_calls(events):
            context["tool_calls"] = calls
        return self._record("".join(pieces), context, found)

    def _record(self, answer: Any, context: Json, mapped: Json) -> Json:
        for field, value in mapped.items():
            if value is not ABSENT:
                self._unseen.pop(field, None)
            elif field in self._unseen:
                self._unseen[field] += 1
                if self._unseen[field] >= MOST_WITHOUT:
                    raise UnfitError(
                        f"no reply has anything at {self._mapping[field]}", lasting=True
                    )
        given = {field: value for field, value in mapped.items() if value is not ABSENT}
        context = {k: v for k, v in context.items() if k not in given and v is not None}
        record = {"id": "reply", ANSWER: answer, "context": context | whole_mark(answer), **given}
        (output,) = read_output_records([record], name="the reply")
        return {ANSWER: output.get(ANSWER), "context": output.get("context", {})}


def _choices(events: list[tuple[str, Any]]) -> Iterator[Json]:
    """Yields the first choice of each chunk of a chat completion."""
    for _, event in events:
        match event:
            case {"choices": [dict() as choice, *_]}:
                yield choice


def _is_cut(events: list[tuple[str, Any]]) -> bool:
    """Whether a chat stream said that more was to come, and never that it had finished."""
    reasons = [each["finish_reason"] for each in _choices(events) if "finish_reason" in each]
    return bool(reasons) and not any(reasons)


def _streamed_calls(events: list[tuple[str, Any]]) -> list[Json]:
    """A chat stream sends each call in pieces. They share an `index`; the first has the name."""
    calls, latest = list[Json](), dict[str, Json]()
    for choice in _choices(events):
        pieces = follow(choice, ["delta", "tool_calls"])
        for piece in pieces if isinstance(pieces, list) else ():
            index = str(follow(piece, ["index"]))
            name, more = (follow(piece, ["function", key]) for key in ("name", "arguments"))
            if name and isinstance(name, str):
                calls.append({"name": name, "arguments": ""})
                latest[index] = calls[-1]
            if index in latest and more not in (ABSENT, None):
                latest[index]["arguments"] += text_of(more)
    return calls


def _parsed(text: str, *, strict: bool) -> Any:
    try:
        return from_json(text)
    except ValueError:
        if strict:
            raise UnfitError("it is not valid JSON") from None
        return text


def _check_error(value: Any) -> None:
    error = value.get("error") if isinstance(value, dict) else None
    told = any(error.values()) if isinstance(error, dict) else error
    if told and str(error).lower() not in ("none", "null", "false"):
        raise ReportedError(f"the application reported an error: {text_of(error)}")


def _usage(value: Any) -> Json:
    usage = value.get("usage") if isinstance(value, dict) else None
    total = usage.get("total_tokens") if isinstance(usage, dict) else None
    return {"total_tokens": total} if isinstance(total, int) else {}


def _events(text: str) -> Iterator[tuple[str, Any]]:
    """Yields each event's name, with text or an object. Other data goes under that name."""
    name, lines = "", list[str]()
    for line in [*_LINE_END.split(text), ""]:
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if field == "data":
            lines.append(value)
        elif field == "event":
            name = value
        elif not line:
            data = "\n".join(lines)
            if name == "error":
                raise ReportedError(f"the application reported an error: {data}")
            if lines and data != "[DONE]":
                parsed = _parsed(data, strict=False) if data.startswith(("{", "[", '"')) else data
                if isinstance(parsed, dict):
                    yield name, parsed
                elif name in ("", "message", "data", "chunk", *_PIECES):
                    yield name, parsed if isinstance(parsed, str) else data
                else:
                    yield name, {name: parsed}
            name, lines = "", []
