"""Which part of the value that an application returned is its answer.

Tasks, traces and files all ask here. The rest of the value, above all the text of its documents,
must never pass for what the application said.
"""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from opengrade.core.conversation import RETURNED, calls_in
from opengrade.core.encoding import Json, from_json, plain, text_of
from opengrade.core.item import Turn
from opengrade.datasets import chats
from opengrade.datasets.conversations import read_turns
from opengrade.datasets.fields import field_named, fold
from opengrade.datasets.problems import CellError, listed

# As `fold` spells them, and beyond the names that a dataset's columns may have.
_ANSWERS = (
    "answertext",
    "responsetext",
    "generatedtext",
    "result",
    "generation",
    "outputtext",
    "finalanswer",
    "finaloutput",
    "reply",
)
# These also name parts of structured answers, so they need the company of a known key.
_MAYBE_ANSWERS = ("text", "content", "message")
_DOCUMENTS = ("docs", "sourcenodes", "context", "sources", "chunks", "passages", "hits")
_CITED = ("citations", "references", "evidence", "snippets", "searchresults")
_FIGURES = ("total_tokens", "cost_usd", "tool_calls", "search_query")
_ABOUT_AN_ERROR = {
    "error",
    "message",
    "detail",
    "type",
    "status",
    "code",
    "statuscode",
    "success",
    "ok",
}
_SENTENCE = re.compile(r"\s\S*[.!?](\s|$)|[。！？]")
# Text without a sentence's end is prose from this length on.
_PROSE_CHARS = 40
# The key of an item's context that says its answer is meant whole.
WHOLE = "whole_answer"


class UnclearAnswerError(ValueError):
    """No part of the value can be taken for the answer."""


class ReportedError(UnclearAnswerError):
    """The value tells of a failure, in place of an answer."""


def _unclear(shape: str) -> UnclearAnswerError:
    return UnclearAnswerError(
        f"it is unclear which part of {shape} is the answer. Return the text alone, or"
        ' {"answer": ..., "documents": [...]}; in Python, opengrade.Answer(value) scores a'
        " value whole"
    )


class Returned(NamedTuple):
    answer: Any
    # Whichever it gave of documents, total_tokens, cost_usd, tool_calls, search_query and turns.
    context: Json


def split_returned(value: Any) -> Returned:
    """A value with no sign of being more than an answer is the answer. No stream is read."""
    if isinstance(value, str):
        return _of_text(value) or Returned(value, {})
    if (said := content_of(value)) is not value:
        return Returned(said, _requested(value))
    given = fields_of(value)
    if given and (found := _of_mapping(given)):
        return found
    if _is_foreign(value) and not any("__str__" in vars(each) for each in type(value).__mro__[:-1]):
        raise _unclear(f"an object of the class {type(value).__name__}")
    if isinstance(value, list | tuple) and value and not given:
        return _of_sequence(value) or Returned(value, {})
    return Returned(value, {})


def split_saved(value: Any) -> Returned | None:
    """Of an answer in a file. None if it stays whole, as it does with only figures beside it."""
    found = split_returned(value)
    if found.answer is value:
        return None
    if isinstance(value, dict) and not found.context:
        rest = [each for each in value.values() if each is not found.answer]
        if len(rest) < len(value) and not _has_prose(rest):
            return None
    return found


def whole_mark(answer: Any) -> Json:
    """The context that keeps a reader from splitting an answer that is already settled."""
    try:
        return {WHOLE: True} if split_saved(answer) else {}
    except UnclearAnswerError:
        return {WHOLE: True}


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
    # In this order, since merely looking at an HTTP response's `content` downloads it.
    if hasattr(answer, "role") or hasattr(answer, "response_metadata"):
        content = getattr(answer, "content", answer)
        return chats.content_text(plain(content)) if isinstance(content, list) else content
    return answer


def fields_of(value: Any) -> Mapping[Any, Any]:
    """The members of a mapping or named tuple, or the attributes of any other record."""
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", ()), value, strict=False))
    if _is_foreign(value):
        return {key: each for key, each in vars(value).items() if not key.startswith("_")}
    return value if isinstance(value, Mapping) else {}


def _is_foreign(value: Any) -> bool:
    """Whether it is an object of the application's own, which has no form in JSON."""
    known = (str, int, float, Mapping, list, tuple, BaseModel, Iterator, AsyncIterator)
    if isinstance(value, known) or is_dataclass(value):
        return False
    has_form = any(
        hasattr(type(value), name) for name in ("tolist", "model_dump", "__attrs_attrs__")
    )
    return hasattr(value, "__dict__") and not has_form


def _of_text(text: str) -> Returned | None:
    """A reply's body that was never parsed. Other JSON is what the application said."""
    if not text.startswith(("{", "[")):
        return None
    try:
        value = from_json(text)
        found = split_returned(value)
    except (ValueError, RecursionError):
        return None
    is_reply = content_of(value) is not value or (_has_documents(value) and _has_prose(value))
    return found if is_reply and isinstance(found.answer, str) else None


def _content_of_json(given: Json) -> Any:
    match given:
        case {"choices": [{"message": dict() as message}, *_]}:
            return chats.content_text(message.get("content"))
        case {"object": "response", "output": list() as parts}:
            return chats.content_text(parts)
        case {"candidates": [{"content": {"parts": list() as parts}}, *_]}:
            return chats.content_text([each for each in parts if "text" in each])
        case {"output": {"message": {"role": "assistant"} as message}}:
            return chats.words_of(message)
        case {"content": content} if chats.role_of(given) in ("assistant", "aimessagechunk"):
            return chats.content_text(plain(content))
    return given


def _of_mapping(given: Mapping[Any, Any]) -> Returned | None:
    shape = f"a value with the keys {listed(map(str, given))}"
    parts = {key: _part(str(key), member) for key, member in given.items()}
    context = _context(given, parts)
    if "candidates" in given and isinstance(said := content_of(plain(given)), str):
        return Returned(said, _requested(given) | context)
    _check_error(given)
    has_company = bool({"documents", "cited", "input", *_FIGURES} & set(parts.values()))
    answers = [given[key] for key in given if parts[key] == "answer"]
    if "actual_output" in given:
        answers, has_company = [given["actual_output"]], True
    elif answers:
        has_company |= _has_prose([given[key] for key in given if parts[key] != "answer"])
    else:
        maybe = [given[key] for key in given if parts[key] == "maybe"]
        has_company |= any(content_of(each) is not each for each in maybe) or any(
            _is_passages(given[key]) or fold(str(key)).startswith(chats.THOUGHTS) for key in given
        )
        answers = maybe if has_company or len(given) == 1 else []

    filled = [split_returned(each) for each in answers if each is not None]
    texts = [each for each in filled if _is_text(each.answer)]
    if found := texts or (filled if has_company or len(given) == 1 else []):
        if any(each.answer != found[0].answer for each in found[1:]):
            raise _unclear(shape)
        chat = _of_chat(given.get("messages"))
        logged = chat.context if chat and chat.context.get("tool_calls") else {}
        return Returned(found[0].answer, logged | context | found[0].context)
    if chat := _of_chat(given.get("messages")):
        return Returned(chat.answer, chat.context | context)
    if answers and not filled:
        return Returned(None, context)
    if _names_documents(given):
        if set(parts.values()) <= {"documents", "input", *_FIGURES}:
            return Returned(None, context)  # It only retrieved.
        raise _unclear(shape)
    if _text_beside_passages(list(given.values())):
        raise _unclear(shape)
    if wrapped := list(filter(_has_documents, given.values())):  # As in {"data": {"answer": ...}}.
        inner = split_returned(wrapped[0])
        if len(wrapped) > 1 or inner.answer is None or inner.answer is wrapped[0]:
            raise _unclear(shape)
        return inner
    return None


def _part(key: str, member: Any) -> str | None:
    field, name = field_named(key), fold(key)
    if field == "actual_output" or name in _ANSWERS:
        return "answer"
    if field == "documents" or name in _DOCUMENTS:
        return None if isinstance(member, int | float) else "documents"
    if name in _CITED:
        return "cited"
    return "maybe" if name in _MAYBE_ANSWERS else field


def _check_error(given: Mapping[Any, Any]) -> None:
    filled = {fold(str(key)): member for key, member in given.items() if not _is_empty(member)}
    if filled.keys() <= _ABOUT_AN_ERROR and filled.get("error"):
        raise ReportedError(f"the application reported an error: {text_of(plain(filled['error']))}")


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _names_documents(given: Mapping[Any, Any]) -> bool:
    """A word or two under such a key, as in `"context": "invoice"`, is no document."""
    return any(
        _part(str(key), member) in ("documents", "cited")
        and (_has_prose(member) if isinstance(member, str) else member)
        for key, member in given.items()
    )


def _has_documents(value: Any) -> bool:
    """Whether it holds documents at any depth, by their key or by their form."""
    given = _record(value)
    members = _members(value)
    return (
        _names_documents(given)
        or _text_beside_passages(list(given.values()))
        or any(map(_has_documents, members))
    )


def _text_beside_passages(members: list[Any]) -> bool:
    return any(map(_is_passages, members)) and any(isinstance(each, str) for each in members)


def _is_passages(value: Any) -> bool:
    return isinstance(value, list | tuple) and _has_prose(value)


def _has_prose(value: Any) -> bool:
    if isinstance(value, str):
        return not _is_label(value) and (len(value) > _PROSE_CHARS or bool(_SENTENCE.search(value)))
    return any(map(_has_prose, _members(value)))


def _record(value: Any) -> Mapping[Any, Any]:
    """Other objects are not searched, since a client or a session may lead anywhere."""
    return {} if _is_foreign(value) else fields_of(value)


def _members(value: Any) -> list[Any]:
    return list(value if isinstance(value, list | tuple) else _record(value).values())


def _context(given: Mapping[Any, Any], parts: Mapping[Any, str | None]) -> Json:
    context = {str(parts[key]): given[key] for key in given if parts[key] in _FIGURES}
    keys = [key for key in given if parts[key] == "documents" and given[key] is not None]
    for key in sorted(keys, key=lambda key: field_named(str(key)) is not None):  # The best last.
        member = given[key]
        if field_named(str(key)) or fold(str(key)) in ("docs", "sourcenodes"):
            context["documents"] = member
        elif isinstance(member, Mapping):
            context |= {name: member[name] for name in ("documents", *_FIGURES) if name in member}
        elif _holds_text(member) or (key == "context" and isinstance(member, str | list)):
            context["documents"] = member
    return context


def _of_sequence(members: list[Any] | tuple[Any, ...]) -> Returned | None:
    first, rest = content_of(members[0]), members[1:]
    if isinstance(members, tuple):
        if len(rest) == 1 and isinstance(rest[0], list) and (first is None or _is_text(first)):
            return Returned(first, {"documents": rest[0]})
        if not all(isinstance(each, int | float) for each in members):
            raise _unclear(f"a tuple of {len(members)}")
    elif isinstance(first, str) and any(  # A tuple that has been through JSON.
        isinstance(each, list) and not all(map(_is_label, each)) for each in rest
    ):
        raise _unclear("a list of text and further lists")
    if chat := _of_chat(members):
        return chat
    types = [str(_record(each).get("type")) for each in members]
    if any(each.startswith(chats.THOUGHTS) for each in types):
        return Returned(chats.content_text(plain(members)), {})
    if _has_documents(members):
        raise _unclear("a list that holds documents")
    return None


def _of_chat(members: Any) -> Returned | None:
    """The reply to the last question, since earlier turns and tools' results are not the answer."""
    if not (members and isinstance(members, list) and fields_of(members[-1])):
        return None
    messages = plain(members)
    roles = list(map(chats.role_of, messages))
    if not all(roles) or not {"user", "assistant"} & set(roles):
        return None
    said = chats.words_of(messages[-1]) if roles[-1] == "assistant" else None
    turns = [turn for turn in _turns(messages) if turn["role"] in ("user", "assistant")]
    calls, before = calls_in(turns), turns[:-1]
    # A reply alone does not show that no tool was called on the way to it.
    context: Json = {"tool_calls": calls} if calls or "user" in roles else {}
    if any(turn["role"] == "assistant" for turn in before):
        context[RETURNED] = before
    return Returned(said, context)


def _requested(reply: Any) -> Json:
    """Returns the context of a model's reply that asks for tools."""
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
    calls = calls_in(_turns([each for each in messages if chats.role_of(each)]))
    return {"tool_calls": calls} if calls else {}


def _turns(messages: list[Json]) -> list[Turn]:
    try:
        return read_turns(messages)
    except CellError as problem:
        raise UnclearAnswerError(f"its messages cannot be read: {problem}") from None


def _is_text(value: Any) -> bool:
    return isinstance(value, str | Iterator | AsyncIterator)


def _holds_text(value: Any) -> bool:
    return isinstance(value, list | tuple) and not (value and all(map(_is_label, value)))


def _is_label(value: Any) -> bool:
    """A file name, address or number, which is no document's text."""
    if isinstance(value, str):
        return value.isascii() and " " not in value
    return isinstance(value, int | float)
