"""Columns that hold several fields, unfolded into one column for each.

A part that is known to be a certain field is named by its column, `JOINT` and that field. Any
other is named `column.key`, as a table would name it, and is then matched like any column.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from opengrade.core.encoding import Json
from opengrade.datasets import chats
from opengrade.datasets.fields import MESSAGES, field_named, fold
from opengrade.datasets.literals import structure
from opengrade.datasets.paths import ABSENT, follow, steps_of
from opengrade.datasets.problems import CellError

JOINT = "\0"  # No column has one in its name, as NULs are replaced on the way in.
# Gives the columns that replace one, or None to leave it as it is.
Unfold = Callable[[str, Any], Json | None]

_WRAPPERS = ("inputs", "outputs", "referenceoutputs", "expectations")
_BEDROCK_PASSAGES = [
    steps_of(f"output.{key}.retrievalResults") for key in ("retrievedPassages", "retrievedResults")
]


def unfolder(column: str, columns: Collection[str]) -> Unfold | None:
    name = fold(column)
    if name in ("context", "metadata"):
        return _members
    if name in _WRAPPERS:
        return _wrapped
    if name in (MESSAGES, "conversation", "conversations"):
        return chat if name == MESSAGES else partial(_question, spelled=True)
    if name == "conversationturns":
        return _bedrock
    # Langfuse wraps its texts in objects. Under our own names an object is the value itself.
    if "expectedOutput" in columns and column in ("input", "expectedOutput"):
        return _langfuse
    if field_named(column) == "input":
        return partial(_question, spelled=True) if name == "userinput" else _question
    return None


def chat(column: str, value: Any) -> Json:
    return {} if value is None else _known(column, chats.unfold(structure(value)))


def _known(column: str, fields: Json) -> Json:
    return {f"{column}{JOINT}{field}": value for field, value in fields.items()}


def _members(column: str, value: Any) -> Json | None:
    if type(value) is not dict:
        if value is None:
            return {}
        value = structure(value)
        if not isinstance(value, dict):
            return None
    return {f"{column}.{key}": member for key, member in value.items()}


def _question(column: str, value: Any, *, spelled: bool = False) -> Json | None:
    if spelled:
        value = structure(value)
    if type(value) is str:
        return None
    if isinstance(value, dict) and list(value) == [MESSAGES]:
        value = value[MESSAGES]
    return chat(column, value) if chats.is_chat(value) else None


def _wrapped(column: str, value: Any) -> Json | None:
    value = structure(value)
    if fold(column) == "inputs" and (unfolded := _question(column, value)):
        return unfolded
    if isinstance(value, dict) and list(value) in ([MESSAGES], ["message"]):
        (reply,) = value.values()
        last = reply[-1] if isinstance(reply, list) and reply else reply
        return {column: chats.content_text(last)}
    return _members(column, value)


def _langfuse(column: str, value: Any) -> Json | None:
    value = structure(value)
    if column == "input" and (unfolded := _question(column, value)):
        return unfolded
    if isinstance(value, dict) and len(value) == 1:
        ((key, text),) = value.items()
        if key == "text" or field_named(key) in ("input", "expected_output", "actual_output"):
            return {column: text}
    return None


def _bedrock(column: str, value: Any) -> Json:
    turns = structure(value)
    if not (turns and isinstance(turns, list) and all(isinstance(each, dict) for each in turns)):
        raise CellError("expected a list of turns, each with a prompt")
    *earlier, last = map(_bedrock_turn, turns)
    if earlier:
        last["history"] = [
            [turn["input"], turn.get("actual_output") or turn["expected_output"]]
            for turn in earlier
        ]
    return _known(column, last)


def _bedrock_turn(turn: Json) -> Json:
    fields: Json = {
        "input": chats.content_text(turn.get("prompt")) or None,
        "expected_output": chats.content_text(turn.get("referenceResponses")) or None,
        "metadata.reference_contexts": turn.get("referenceContexts"),
    }
    output = turn.get("output")
    if isinstance(output, dict):
        if "text" in output:
            fields["actual_output"] = output["text"]
        for key in ("modelIdentifier", "knowledgeBaseIdentifier", "citations"):
            fields[f"metadata.{key}"] = output.get(key)
    for steps in _BEDROCK_PASSAGES:
        if (passages := follow(turn, steps)) is not ABSENT:
            fields["documents"] = passages
    return fields
