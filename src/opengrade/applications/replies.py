"""Reads a target's reply: JSON, plain text or a stream."""

import re
from collections.abc import Mapping
from typing import Any

from opengrade.applications.failures import AnswerFailedError, UnfitError, misfit
from opengrade.applications.streams.events import Event, events_in
from opengrade.applications.streams.plain import value_at
from opengrade.applications.streams.protocols import protocol_of, read_stream
from opengrade.applications.streams.transcript import Joining
from opengrade.applications.usage import usage_in
from opengrade.core.encoding import Json, from_json
from opengrade.core.errors import InputError
from opengrade.datasets import read_output_records
from opengrade.datasets.fields import fold
from opengrade.datasets.objects import content_of, limit_mark
from opengrade.datasets.paths import ABSENT, follow, steps_of
from opengrade.datasets.returned import (
    ReportedError,
    Returned,
    UnclearAnswerError,
    error_in,
    expected,
    keys_of,
    split_returned,
    whole_mark,
)

# A mapped field that so many replies lack, and none has, is taken for a wrong path.
MOST_WITHOUT = 8
ANSWER = "actual_output"
_MEDIA = ("image/", "audio/", "video/")
# Servers also give the last two types to text of which they were told nothing.
_TEXT_TYPES = ("text/plain", "text/markdown", "text/html", "application/octet-stream")
_DOCUMENT = re.compile(r"\s*<(?:\?xml|!doctype|html)[\s>]", re.IGNORECASE)
_OPENS_JSON = re.compile(r'\s*(?:\[\s*)*\{\s*"|\s*\[\s*"')
_UNFINISHED = {"failed", "failure", "pending", "queued", "processing", "running", "accepted"}
_SCORE_WHOLE = "to score it as it is, write `response: {actual_output: .}`"


class ReplyReader:
    def __init__(self, mapping: Mapping[str, str], joining: Joining | None = None) -> None:
        self._paths = {field: steps_of(path) for field, path in mapping.items()}
        self._answer_path = self._paths.pop(ANSWER, None)
        self._mapping, self._joining = mapping, joining
        self._unseen = dict.fromkeys(self._paths, 0)

    def output(
        self,
        content_type: str,
        headers: Mapping[str, str],
        text: str,
        shown: str,
        answer_keys: frozenset[str] = frozenset(),
    ) -> Json:
        """Returns `actual_output` and `context`. `shown` is the reply as an error may quote it."""
        try:
            return self._read(content_type, headers, text, answer_keys)
        except ReportedError as problem:
            raise AnswerFailedError(str(problem)) from None
        except UnclearAnswerError:
            why = "it is unclear which part is the answer; give its path under `response`"
            raise misfit(f"the reply cannot be read: {why}. It was: {shown}") from None
        except (UnfitError, InputError, RecursionError) as problem:
            message = f"the reply cannot be read: {problem}. It was: {shown}"
            is_lasting = isinstance(problem, UnfitError) and problem.lasting
            raise (misfit(message, 1) if is_lasting else misfit(message)) from None

    def _read(
        self, content_type: str, headers: Mapping[str, str], text: str, answer_keys: frozenset[str]
    ) -> Json:
        if content_type == "text/html" and text.lstrip().startswith("<"):
            raise UnfitError("it is a web page")
        if _is_binary(content_type, text):
            raise UnfitError("it is binary; call an address that answers in text or JSON")
        if (events := events_in(text, content_type, headers)) is not None:
            return self._of_events(events, answer_keys)
        value = _parsed(text, content_type)
        if self._answer_path is None and (form := _unknown_form(content_type, value)):
            raise UnfitError(f"it is {form}; {_SCORE_WHOLE}")
        if (events := _events_in_json(value)) is not None:
            return self._of_events(events, answer_keys)
        found = {field: follow(value, steps) for field, steps in self._paths.items()}
        try:
            answer, context = self._of_value(value, answer_keys)
        except UnclearAnswerError:
            if self._answer_path or not answer_keys or keys_of(value) != answer_keys:
                raise
            answer, context = _settled(value, {})
        return self._record(Returned(answer, usage_in(value) | limit_mark(value) | context), found)

    def _of_value(self, value: Any, answer_keys: frozenset[str]) -> Returned:
        path = self._answer_path
        # A target whose answer is the whole reply, or its errors, expects them.
        expects_errors = path is not None and (not path or fold(path[0]).startswith("error"))
        if isinstance(value, dict) and not expects_errors and (error := error_in(value)):
            raise ReportedError(error)
        if path is None:
            returned = split_returned(value, answer_keys)
            if returned.answer is value and not returned.context and _holds_no_result(value):
                raise UnfitError(f"it holds no answer; {_SCORE_WHOLE}")
            return returned
        if (answer := follow(value, path)) is ABSENT:
            raise UnfitError(f"there is nothing at {self._mapping[ANSWER]}, the path in `response`")
        return _settled(answer, {})

    def _of_events(self, events: list[Event], answer_keys: frozenset[str]) -> Json:
        """Of any mapped field but the answer, the last value counts."""
        answer, context = read_stream(events, self._answer_path, self._joining)
        found = dict.fromkeys(self._paths, ABSENT)
        for event in events:
            context |= usage_in(event.data)
            for field, steps in self._paths.items():
                if (value := value_at(event, steps)) not in (ABSENT, None):
                    found[field] = value
        if self._answer_path is None:
            return self._record(expected(Returned(answer, context), answer_keys), found)
        return self._record(_settled(answer, context), found)

    def _record(self, returned: Returned, mapped: Json) -> Json:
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
        context = {k: v for k, v in returned.context.items() if k not in given and v is not None}
        record = {"id": "reply", ANSWER: returned.answer, "context": context, **given}
        (output,) = read_output_records([record], name="the reply")
        if "output_error" in output:
            raise AnswerFailedError(output["output_error"])
        return {ANSWER: output.get(ANSWER), "context": output.get("context", {})}


def _settled(answer: Any, context: Json) -> Returned:
    """A mapping says what the answer is, so nothing takes it apart any further."""
    said = content_of(answer)
    return Returned(said, context | whole_mark(said))


def _is_binary(content_type: str, text: str) -> bool:
    if content_type.endswith((".eventstream", "/pdf", "zip")) or content_type.startswith(_MEDIA):
        return True
    # A reply without a type counts as this one, and may well be text.
    return content_type == "application/octet-stream" and ("\0" in text or "\ufffd" in text)


def _unknown_form(content_type: str, value: Any) -> str | None:
    """Names a reply that is neither JSON nor plain text."""
    if content_type == "application/problem+json":
        raise ReportedError(value)
    if not isinstance(value, str) or content_type.endswith("json") or not value.strip():
        return None
    if content_type not in _TEXT_TYPES:
        return f"of the type {content_type[:60]}"
    if _DOCUMENT.match(value):
        return "an XML or HTML document"
    return "JSON that was cut off" if _is_cut_json(value) else None


def _is_cut_json(text: str) -> bool:
    try:
        if _OPENS_JSON.match(text):
            from_json(text)
    except ValueError as problem:
        return "truncated" in str(problem)
    return False


def _holds_no_result(value: Any) -> bool:
    """An object without an answer key may be the answer, unless it is empty or a job's state."""
    if not isinstance(value, dict):
        return False
    is_of_a_job = any(fold(key) in ("jobid", "taskid", "runid", "requestid") for key in value)
    return not value or (is_of_a_job and fold(str(value.get("status"))) in _UNFINISHED)


def _parsed(text: str, content_type: str) -> Any:
    is_declared = content_type.endswith("json")
    if not text.strip() or not (is_declared or text.lstrip().startswith("{")):
        return text
    try:
        return from_json(text)
    except ValueError:
        if is_declared:
            raise UnfitError("it is not valid JSON") from None
        return text


def _events_in_json(value: Any) -> list[Event] | None:
    """Gemini and ADK also send their events as one list, and Ollama's may stop after the first."""
    is_first_of_many = isinstance(value, dict) and value.get("done") is False
    if not (isinstance(value, list) or is_first_of_many):
        return None
    events = [Event("", each) for each in ([value] if is_first_of_many else value)]
    protocol = protocol_of(events)
    return events if protocol and protocol.name in ("Gemini", "ADK", "Ollama") else None
