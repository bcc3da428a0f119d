"""From a model's text to a validated reply. Packaging is forgiven; content never is."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from opengrade.core.encoding import Json
from opengrade.llm.forms import (
    InvalidReplyError,
    MisshapenReplyError,
    decisions,
    read_record,
    read_verdicts,
    spelling,
)
from opengrade.llm.steps import LETTERS, Reply, StepCall

_THOUGHT = "think|thinking|thought|reasoning"
_OPENS_THOUGHT = re.compile(rf"\s*<({_THOUGHT})>", re.IGNORECASE)
_CLOSES_THOUGHT = re.compile(rf"</({_THOUGHT})>", re.IGNORECASE)
_JSON_START = re.compile(r'\{\s*["}]|\[\s*\{')
_MAX_VALUES = 200


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    members: Json = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise InvalidReplyError("it gives one key two values")
    return members


# Not strict: models put raw line breaks in strings.
_decode = json.JSONDecoder(strict=False, object_pairs_hook=_unique).raw_decode


def without_reasoning(text: str) -> str:
    """Drop leading reasoning blocks, whose drafts are not the answer. Some lack the opening tag."""
    while not text.lstrip().startswith(("{", "```")):
        opened = _OPENS_THOUGHT.match(text)
        closed = _CLOSES_THOUGHT.search(text)
        if not closed:
            return "" if opened else text.strip()
        text = text[closed.end() :]
    return text.strip()


def parse(call: StepCall, text: str) -> Reply:
    """Raises `MisshapenReplyError` where a repair might help, else `InvalidReplyError`."""
    if not text:
        raise InvalidReplyError("it is empty")
    replies, problems = [], []
    for value in _values(text):
        try:
            replies.append(read(call, _unwrapped(call, value), text))
        except InvalidReplyError as problem:
            problems.append(problem)
    # An object of the right shape with a bad verdict may be the judge's real answer, and the
    # valid one an example or a quotation from the judged text.
    for each in problems:
        if not isinstance(each, MisshapenReplyError):
            raise each
    if not replies:
        raise problems[0] if problems else MisshapenReplyError("it holds no JSON object")
    if any(decided(call, reply) != decided(call, replies[0]) for reply in replies[1:]):
        raise InvalidReplyError("it holds two objects that disagree")
    return replies[0]


def decided(call: StepCall, reply: Reply) -> Json:
    """The reply without its notes."""
    if not call.ids:
        return {name: reply[name] for name in decisions(call.step.fields)}
    return {key: record["verdict"] for key, record in reply.value.items()}


def _values(text: str) -> Iterator[Any]:
    """The outermost JSON values in the text."""
    position = 0
    for _ in range(_MAX_VALUES):
        start = _JSON_START.search(text, position)
        if not start:
            return
        try:
            value, position = _decode(text, start.start())
        except InvalidReplyError:
            raise
        except (ValueError, RecursionError):  # Also a number with too many digits.
            # What lies inside a broken object, or beside it, is not the whole answer.
            rest = text[start.start() :]
            if rest.count("{") > rest.count("}"):
                raise InvalidReplyError("it breaks off before its end") from None
            raise MisshapenReplyError("its JSON is malformed") from None
        yield value
    raise InvalidReplyError("it holds too many objects")


def _unwrapped(call: StepCall, value: Any) -> Any:
    """Tool-calling models like to put the reply under one key of their own."""
    if isinstance(value, dict) and len(value) == 1:
        [(key, inner)] = value.items()
        if isinstance(inner, dict) and not _is_id(key) and spelling(key) not in call.step.fields:
            return inner
    return value


def read(call: StepCall, value: Any, text: str = "") -> Reply:
    """Validate a decoded value against the call's form."""
    if not call.ids:
        return Reply(read_record(call.step.fields, value))
    only = LETTERS[next(iter(call.ids))] if len(call.ids) == 1 else ""
    entries = list(_entries(call, value, only))
    records: Json = {}
    problems: dict[str, InvalidReplyError] = {}
    missing: list[str] = []
    for section, ids in call.ids.items():
        try:
            records |= read_verdicts(call.step.verdicts[section], ids, entries)
        except InvalidReplyError as problem:
            problems[section] = problem
            continue
        if absent := [key for key in ids if key not in records]:
            problems[section] = MisshapenReplyError(
                f"there is no verdict for {', '.join(absent[:10])}"
            )
            missing += absent
    left_empty = isinstance(value, dict) and all(value.get(name) == [] for name in call.ids)
    if not (records or left_empty):
        raise min(problems.values(), key=lambda each: isinstance(each, MisshapenReplyError))
    told = {section: str(each) for section, each in problems.items()}
    return Reply(records, told, text, missing=missing)


def completed(call: StepCall, first: Reply, second: Reply) -> Reply:
    """Returns the first reply with the verdicts that it lacked. Those that it gave stand."""
    added = {key: second[key] for key in first.missing if key in second.value}
    whole = read(call, first.value | added, first.raw) if added else first
    problems = {name: first.problems[name] for name in whole.problems}
    return replace(whole, problems=problems, sent_instead=first.sent_instead)


def _entries(call: StepCall, value: Any, letter: str) -> Iterator[tuple[str, Any]]:
    """Verdicts by id, whether that is the `id` of a list's members, as asked, or a key."""

    def spelled(key: Any) -> str:
        key = str(key).strip().upper()
        return letter + key if key.isdigit() else str(key)

    if isinstance(value, list):
        for member in value:
            if isinstance(member, dict) and "id" in member:
                yield spelled(member["id"]), member
    elif isinstance(value, dict):
        for key, member in value.items():
            if _is_id(key):
                yield spelled(key), member
            elif key in call.ids:
                yield from _entries(call, member, LETTERS[key])
            elif key not in call.step.verdicts:  # A list that this item lacks answers nothing.
                yield from _entries(call, member, letter)


def _is_id(key: str) -> bool:
    return bool(re.fullmatch(r"\s*[A-Za-z]?\d+\s*", key))
