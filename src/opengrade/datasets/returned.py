"""Which part of the value that an application returned is its answer.

Tasks and traces both ask here. The rest of the value, above all the text of its documents, must
never pass for what the application said.
"""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from opengrade.core.encoding import Json, plain
from opengrade.datasets import chats
from opengrade.datasets.fields import field_named, fold
from opengrade.datasets.problems import listed

# As `fold` spells them, and beyond the names that a dataset's columns may have.
_ANSWERS = ("result", "generation", "outputtext", "finalanswer", "finaloutput", "reply")
# These also name parts of structured answers, so they need the company of a known key.
_MAYBE_ANSWERS = ("text", "content", "message")
_DOCUMENTS = ("docs", "sourcenodes", "context", "sources", "chunks", "passages", "hits")
_CITED = ("citations", "references", "evidence", "snippets", "searchresults")
_FIGURES = ("total_tokens", "cost_usd", "tool_calls", "search_query")


class UnclearAnswerError(ValueError):
    """The value holds more than an answer, and does not say which part that is."""

    def __init__(self, shape: str) -> None:
        super().__init__(
            f"it is unclear which part of {shape} is the answer. Return the text alone, or"
            ' {"answer": ..., "documents": [...]}; in Python, opengrade.Answer(value) scores a'
            " value whole"
        )


class Returned(NamedTuple):
    answer: Any
    # Whichever it gave of documents, total_tokens, cost_usd, tool_calls and search_query.
    context: Json


def split_returned(value: Any) -> Returned:
    """A value with no sign of being more than an answer is the answer. No stream is read."""
    if (said := content_of(value)) is not value:
        return Returned(said, {})
    if given := fields_of(value):
        return _of_mapping(given) or Returned(value, {})
    if isinstance(value, list | tuple) and value:
        return _of_sequence(value) or Returned(value, {})
    return Returned(value, {})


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
    """The members of a mapping, pydantic model, dataclass or named tuple."""
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", ()), value, strict=False))
    return value if isinstance(value, Mapping) else {}


def _content_of_json(given: Json) -> Any:
    match given:
        case {"choices": [{"message": dict() as message}, *_]}:
            return chats.content_text(message.get("content"))
        case {"object": "response", "output": list() as parts}:
            return chats.content_text(parts)
        case {"content": content} if chats.role_of(given) in ("assistant", "aimessagechunk"):
            return chats.content_text(plain(content))
    return given


def _of_mapping(given: Mapping[Any, Any]) -> Returned | None:
    shape = f"a value with the keys {listed(map(str, given))}"
    parts = {key: _part(str(key), member) for key, member in given.items()}
    context = _context(given, parts)
    has_company = bool({"documents", "cited", "input", *_FIGURES} & set(parts.values()))
    answers = [given[key] for key in given if parts[key] == "answer"]
    if "actual_output" in given:
        answers, has_company = [given["actual_output"]], True
    elif not answers and (has_company or len(given) == 1):
        answers = [given[key] for key in given if parts[key] == "maybe"]

    filled = [split_returned(each) for each in answers if each is not None]
    texts = [each for each in filled if _is_text(each.answer)]
    if found := texts or (filled if has_company or len(given) == 1 else []):
        if any(each.answer != found[0].answer for each in found[1:]):
            raise UnclearAnswerError(shape)
        return Returned(found[0].answer, context | found[0].context)
    if chat := _of_chat(given.get("messages")):
        return Returned(chat.answer, context)
    if answers and not filled:
        return Returned(None, context)
    if any(parts[key] in ("documents", "cited") and given[key] for key in given):
        if set(parts.values()) <= {"documents", "input", *_FIGURES}:
            return Returned(None, context)  # It only retrieved.
        raise UnclearAnswerError(shape)
    wrapped = [inner for inner in map(fields_of, given.values()) if _has_documents(inner)]
    if wrapped and (inner := _of_mapping(wrapped[0])):  # As in {"data": {"answer": ...}}.
        if len(wrapped) > 1 or inner.answer is None:
            raise UnclearAnswerError(shape)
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


def _has_documents(given: Mapping[Any, Any]) -> bool:
    return any(_part(str(key), member) == "documents" for key, member in given.items())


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
            raise UnclearAnswerError(f"a tuple of {len(members)}")
    elif isinstance(first, str) and any(  # A tuple that has been through JSON.
        isinstance(each, list) and not all(map(_is_label, each)) for each in rest
    ):
        raise UnclearAnswerError("a list of text and further lists")
    return _of_chat(members)


def _of_chat(members: Any) -> Returned | None:
    """The reply to the last question, since earlier turns and tools' results are not the answer."""
    if not (members and isinstance(members, list) and fields_of(members[-1])):
        return None
    messages = plain(members)
    roles = list(map(chats.role_of, messages))
    if not all(roles) or not {"user", "assistant"} & set(roles):
        return None
    return Returned(content_of(messages[-1]) if roles[-1] == "assistant" else None, {})


def _is_text(value: Any) -> bool:
    return isinstance(value, str | Iterator | AsyncIterator)


def _holds_text(value: Any) -> bool:
    return isinstance(value, list | tuple) and not (value and all(map(_is_label, value)))


def _is_label(value: Any) -> bool:
    """A file name, address or number, which is no document's text."""
    if isinstance(value, str):
        return value.isascii() and " " not in value
    return isinstance(value, int | float)
