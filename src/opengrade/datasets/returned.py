"""Which part of the value that an application returned is its answer.

Tasks, targets, traces and files all ask here. An object is taken apart by its keys and types, never
by how its text looks. An envelope is an object with documents, calls or usage beside its answer,
none of which may pass for what the application said.
"""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from opengrade.core.conversation import RETURNED, calls_in
from opengrade.core.encoding import Json, from_json, plain, text_of
from opengrade.core.item import Turn
from opengrade.core.tool_calls import FAILED, first_of, holds_error, status_of
from opengrade.datasets import chats
from opengrade.datasets.conversations import read_turns
from opengrade.datasets.fields import field_named, fold
from opengrade.datasets.objects import content_of, fields_of, is_foreign, limit_mark, messages_in
from opengrade.datasets.problems import CellError, listed

# Keys of an item's context. The first says that its answer is meant whole.
WHOLE = "whole_answer"
# The object whose answer key gave the answer, for the metrics that read all of it.
OBJECT = "returned_object"

# These are spelled as `fold` spells them, and add to the names that a dataset's columns may have.
_ANSWERS = {"answertext", "responsetext", "generatedtext", "outputtext", "result", "generation"}
_ANSWERS |= {"finalanswer", "finaloutput", "reply"}
_TEXTS = {"text", "content", "message"}
_DOCUMENTS = {"docs", "sourcenodes", "sources", "chunks", "passages", "hits", "context"}
_FIGURES = ("total_tokens", "cost_usd", "tool_calls", "search_query")
_ERRORS = ("error", "errors", "errormessage", "exception")
_ABOUT_AN_ERROR = {*_ERRORS, "errortype", "errorcode", "stacktrace", "message", "detail", "details"}
_ABOUT_AN_ERROR |= {"type", "status", "code", "statuscode", "success", "ok", "extensions"}
_ABOUT_AN_ERROR |= {"requestid", "traceid", "timestamp", "path", "body", "headers"}
_ABOUT_AN_ERROR |= {"msg", "title", "instance", "errordescription", "reason"}
# Gemini's other reasons tell of a limit or a filter, and leave the text as the user would see it.
_GEMINI_FAILURES = ("OTHER", "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_TRACEBACK = "Traceback (most recent call last):"
# How a text begins that may be more than an answer, or a failure in place of one.
MAY_BE_MORE = ("{", "[", _TRACEBACK)
_BETWEEN_TRACEBACKS = ("During handling of the above exception", "The above exception was the")

HOW_TO_RETURN = (
    'Return the text alone, or {"answer": ..., "documents": [...]}; in Python,'
    " opengrade.Answer(value) scores a value whole"
)


class UnclearAnswerError(ValueError):
    """No part of the value can be taken for the answer."""


class ReportedError(UnclearAnswerError):
    """The value tells of a failure, in place of an answer."""

    def __init__(self, error: Any) -> None:
        super().__init__(f"the application reported an error: {text_of(plain(error))}")


class Returned(NamedTuple):
    answer: Any
    # What else it gave, under the keys of an item's context.
    context: Json


class _Part(Enum):
    """What a member of a returned object is."""

    ANSWER = auto()
    # `text` and the like, which also name parts of structured answers.
    TEXT = auto()
    DOCUMENTS = auto()
    FIGURE = auto()
    QUESTION = auto()
    REASONING = auto()
    OTHER = auto()


_Parts = dict[Any, _Part]


def split_returned(value: Any, answer_keys: frozenset[str] = frozenset()) -> Returned:
    """A value with no sign of being more than an answer is the answer. No stream is read.

    An object with just the `answer_keys`, which are its reference's, is never refused or taken
    for a failure, wherever in the value it lies.
    """
    try:
        found = _split(value, answer_keys)
    except UnclearAnswerError:
        if not answer_keys or keys_of(value) != answer_keys:
            raise
        return Returned(value, {WHOLE: True})
    if found.answer is value:
        return found
    if isinstance(found.answer, str):
        _check_traceback(found.answer)
    return expected(found, answer_keys)


def expected(found: Returned, answer_keys: frozenset[str]) -> Returned:
    """Marks as whole an answer that only its reference's keys keep from being refused later."""
    if answer_keys and keys_of(found.answer) == answer_keys:
        try:
            _split(found.answer, frozenset())
        except UnclearAnswerError:
            return Returned(found.answer, found.context | {WHOLE: True})
    return found


def _split(value: Any, answer_keys: frozenset[str]) -> Returned:
    if isinstance(value, str):
        return _of_text(value, answer_keys) or Returned(value, {})
    if (said := content_of(value)) is not value:
        reply = plain(value)
        _check_model_reply(reply)
        calls = calls_in(_turns(messages_in(reply)))
        return Returned(said, limit_mark(reply) | ({"tool_calls": calls} if calls else {}))
    given = fields_of(value)
    if given and (found := _of_mapping(given, answer_keys, is_json=not is_foreign(value))):
        return found
    if is_foreign(value) and not any("__str__" in vars(each) for each in type(value).__mro__[:-1]):
        raise _unclear(f"an object of the class {type(value).__name__}")
    if isinstance(value, list | tuple) and value and not given:
        return _of_sequence(value) or Returned(value, {})
    return Returned(value, {})


def reads_as_text(answer: Any) -> bool:
    """Whether a metric of text may read an answer that nobody has said is meant whole.

    A flat object or list may be read. Anything deeper may hold documents, or two answers.
    """
    if isinstance(answer, str):
        value = json_in(answer)
        return not (isinstance(value, dict) and _Part.DOCUMENTS in _parts(value).values())
    if isinstance(answer, dict):
        parts = list(_parts(answer).values())
        if _Part.DOCUMENTS in parts or parts.count(_Part.ANSWER) > 1:
            return False
        answer = list(answer.values())
    members = answer if isinstance(answer, list) else ()
    return not any(isinstance(json_in(each), dict | list) for each in members)


def whole_mark(answer: Any) -> Json:
    """The context that has an answer read as it is, where it would else be split or refused."""
    if isinstance(answer, Iterator | AsyncIterator):
        return {}
    with suppress(UnclearAnswerError):
        stored = answer if isinstance(answer, str) else plain(answer)
        if split_returned(stored).answer is stored and reads_as_text(stored):
            return {}
    return {WHOLE: True}


def json_in(value: Any) -> Any:
    """The object or list that a text spells in JSON; anything else as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return from_json(value)
    return value


def keys_of(value: Any) -> frozenset[str]:
    """The keys of an object, or of JSON text of one."""
    return frozenset(map(str, fields_of(json_in(value))))


def error_in(given: Mapping[Any, Any]) -> Any:
    """What an object says of a failure, or None if it tells of none."""
    folded = {fold(str(key)): member for key, member in given.items()}
    for key in _ERRORS:
        if holds_error(folded.get(key)):
            return folded[key]
    status = folded.get("status")
    return dict(given) if isinstance(status, str) and fold(status) == "error" else None


def _unclear(shape: str) -> UnclearAnswerError:
    return UnclearAnswerError(f"it is unclear which part of {shape} is the answer. {HOW_TO_RETURN}")


def _unclear_keys(given: Mapping[Any, Any]) -> UnclearAnswerError:
    return _unclear(f"a value with the keys {listed(map(str, given))}")


def _of_text(text: str, answer_keys: frozenset[str]) -> Returned | None:
    """A reply's body that was never parsed. Other JSON is what the application said."""
    _check_traceback(text)
    value = json_in(text)
    if not isinstance(value, dict):
        return None
    _check_error(value)
    is_wrapped = any(isinstance(each, dict) and _is_envelope(each) for each in value.values())
    if content_of(value) is value and not (_is_envelope(value) or is_wrapped):
        return None
    try:
        found = split_returned(value, answer_keys)
    except ReportedError:
        raise
    except (UnclearAnswerError, RecursionError):
        return None
    return found if isinstance(found.answer, str) else None


def _of_mapping(
    given: Mapping[Any, Any], answer_keys: frozenset[str], *, is_json: bool
) -> Returned | None:
    _check_error(given)
    parts, chat = _parts(given), _of_chat(given.get("messages"))
    context = _context(given, parts)
    answers = _answers(given, parts, answer_keys)
    if chat and not any(_is_text(each.answer) for each in answers):
        return Returned(chat.answer, chat.context | context)
    if not answers:
        return _without_answer(given, parts, context, answer_keys)

    first = answers[0]
    is_envelope = bool(chat) or _is_envelope(given) or _Part.FIGURE in parts.values()
    if any(each.answer != first.answer for each in answers[1:]):
        if is_envelope:
            raise _unclear_keys(given)
        return None
    if chat and chat.context.get("tool_calls"):
        context = chat.context | context
    context |= first.context
    if is_envelope:
        context |= whole_mark(first.answer)
    elif is_json and _is_structured_output(given, first):
        context[OBJECT] = given
    return Returned(first.answer, context)


def _answers(
    given: Mapping[Any, Any], parts: _Parts, answer_keys: frozenset[str]
) -> list[Returned]:
    """What the answer keys hold. Texts win over other values, as in `"result": true`."""
    keys = [key for key in given if parts[key] is _Part.ANSWER]
    if "actual_output" in given:
        keys = ["actual_output"]
    if not keys:
        keys = [key for key in given if parts[key] is _Part.TEXT]
        alone = _Part.OTHER not in parts.values()
        has_message = any(content_of(given[key]) is not given[key] for key in keys)
        if not (alone or has_message or _is_envelope(given) or _Part.FIGURE in parts.values()):
            return []
    found = [split_returned(given[key], answer_keys) for key in keys]
    filled = [each for each in found if each.answer is not None]
    return [each for each in filled if _is_text(each.answer)] or filled or found


def _without_answer(
    given: Mapping[Any, Any], parts: _Parts, context: Json, answer_keys: frozenset[str]
) -> Returned | None:
    if any(parts[key] is _Part.DOCUMENTS and not isinstance(given[key], str) for key in given):
        if set(parts.values()) <= {_Part.DOCUMENTS, _Part.QUESTION, _Part.FIGURE}:
            return Returned(None, context)  # It only retrieved.
        raise _unclear_keys(given)
    # As in {"data": {"answer": ..., "sources": [...]}}.
    wrapped = [each for each in given.values() if isinstance(each, Mapping) and _is_envelope(each)]
    if not wrapped:
        return None
    inner = split_returned(wrapped[0], answer_keys)
    if len(wrapped) > 1 or inner.answer is None:
        raise _unclear_keys(given)
    return None if inner.answer is wrapped[0] else inner


def _is_structured_output(given: Mapping[Any, Any], inner: Returned) -> bool:
    """An object around a stream, a model's reply or an envelope only carries its answer."""
    if isinstance(inner.answer, Iterator | AsyncIterator) or inner.context.keys() - {OBJECT}:
        return False
    return all(content_of(each) is each for each in given.values())


def _is_envelope(given: Mapping[Any, Any]) -> bool:
    return "actual_output" in given or _Part.DOCUMENTS in _parts(given).values()


def _parts(given: Mapping[Any, Any]) -> _Parts:
    return {key: _part(str(key), member) for key, member in given.items()}


def _part(key: str, member: Any) -> _Part:
    field, name = field_named(key), fold(key)
    if field == "actual_output" or name in _ANSWERS:
        return _Part.ANSWER
    if (field == "documents" or name in _DOCUMENTS) and not isinstance(member, int | float):
        return _Part.DOCUMENTS
    if field in _FIGURES:
        return _Part.FIGURE
    if field == "input":
        return _Part.QUESTION
    if name in _TEXTS:
        return _Part.TEXT
    return _Part.REASONING if name.startswith(chats.THOUGHTS) else _Part.OTHER


def _context(given: Mapping[Any, Any], parts: _Parts) -> Json:
    context = {str(field_named(str(k))): given[k] for k in given if parts[k] is _Part.FIGURE}
    keys = [key for key in given if parts[key] is _Part.DOCUMENTS and given[key] is not None]
    for key in sorted(keys, key=lambda key: field_named(str(key)) is not None):  # The best last.
        member = given[key]
        if field_named(str(key)) or fold(str(key)) in ("docs", "sourcenodes"):
            context["documents"] = member
        elif isinstance(member, Mapping):
            context |= {name: member[name] for name in ("documents", *_FIGURES) if name in member}
        elif isinstance(member, list | tuple) or (key == "context" and isinstance(member, str)):
            context["documents"] = member
    return context


def _check_error(given: Mapping[Any, Any]) -> None:
    """Beside other keys, an `error` may be part of a structured answer."""
    filled = {fold(str(key)) for key, member in given.items() if not _is_empty(member)}
    if not filled <= _ABOUT_AN_ERROR:
        return
    if (error := error_in(given)) is not None:
        raise ReportedError(error)
    # FastAPI's errors have `detail` alone, and those of AWS have `__type`.
    if ("detail" in filled and filled <= {"detail", "code", "requestid"}) or "__type" in given:
        raise ReportedError(given)
    status = next((fold(str(given[key])) for key in given if fold(str(key)) == "status"), None)
    if status in ("failed", "failure"):
        raise ReportedError(given)
    # Without a message, `"success": false` or `"status": "fail"` may be a classifier's answer.
    if filled & {"message", "msg", "detail", "body"}:
        outcome = {"status_code": given.get("code"), **given}
        if status == "fail" or status_of(outcome) == FAILED:
            raise ReportedError(given)


def _check_traceback(text: str) -> None:
    """A text that quotes a traceback has words before it, or a paragraph after it."""
    if not text.lstrip().startswith(_TRACEBACK):
        return
    paragraphs = re.split(r"\n[ \t\r]*\n", text.strip())
    if all(each.lstrip().startswith((_TRACEBACK, *_BETWEEN_TRACEBACKS)) for each in paragraphs):
        unindented = [line for line in paragraphs[-1].splitlines()[1:] if line[:1].strip()]
        raise ReportedError(" ".join(unindented) or "a traceback")


def check_gemini(reply: Json) -> None:
    """Raises `ReportedError` if a reply of Gemini's, or an event of its stream, tells of one."""
    feedback = first_of(reply, ("promptFeedback", "prompt_feedback"))
    if isinstance(feedback, dict) and (why := first_of(feedback, ("blockReason", "block_reason"))):
        raise ReportedError(f"the prompt was blocked: {why}")
    match reply:
        case {"candidates": [dict() as first, *_]} if not first.get("index"):
            if (why := first_of(first, ("finishReason", "finish_reason"))) in _GEMINI_FAILURES:
                raise ReportedError(f"its finishReason is {why}")


def _check_model_reply(given: Any) -> None:
    match given:
        case {"choices": [{"finish_reason": "error"}, *_]} | {"status": "failed", "output": list()}:
            raise ReportedError(given.get("error") or "the model's reply ended in an error")
        case dict():
            check_gemini(given)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _of_sequence(members: list[Any] | tuple[Any, ...]) -> Returned | None:
    if isinstance(members, tuple):
        first, rest = content_of(members[0]), members[1:]
        if len(rest) == 1 and isinstance(rest[0], list) and (first is None or _is_text(first)):
            return Returned(first, {"documents": rest[0]})
        if not all(isinstance(each, int | float) for each in members):
            raise _unclear(f"a tuple of {len(members)}")
    if chat := _of_chat(members):
        return chat
    records = [fields_of(each) for each in members if not is_foreign(each)]
    if any(map(chats.is_thought, records)):
        return Returned(chats.content_text(plain(members)), {})
    return None


def _of_chat(members: Any) -> Returned | None:
    """The reply to the last question, since earlier turns and tools' results are not the answer."""
    if not (members and isinstance(members, list) and fields_of(members[-1])):
        return None
    messages = plain(members)
    if not chats.is_chat(messages, ("user", "assistant")):
        return None
    roles = list(map(chats.role_of, messages))
    said = chats.words_of(messages[-1]) if roles[-1] == "assistant" else None
    turns = [turn for turn in _turns(messages) if turn["role"] in ("user", "assistant")]
    calls, before = calls_in(turns), turns[:-1]
    if roles[-1] == "user":  # Its last words got no reply.
        before = turns
    # A reply alone does not show that no tool was called on the way to it.
    context: Json = {"tool_calls": calls} if calls or "user" in roles else {}
    if any(turn["role"] == "assistant" for turn in before):
        context[RETURNED] = before
    return Returned(said, context)


def _turns(messages: list[Json]) -> list[Turn]:
    try:
        return read_turns(messages)
    except CellError as problem:
        raise UnclearAnswerError(f"its messages cannot be read: {problem}") from None


def _is_text(value: Any) -> bool:
    return isinstance(value, str | Iterator | AsyncIterator)
