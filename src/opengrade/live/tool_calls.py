"""A trace's tool calls, from its tools' spans and from the messages of its model calls."""

from contextlib import suppress
from typing import Any

from opengrade.core.conversation import calls_in
from opengrade.core.encoding import Json, text_of
from opengrade.core.item import ToolCall
from opengrade.core.tool_calls import call_of, signature
from opengrade.datasets.conversations import read_turns
from opengrade.datasets.problems import CellError
from opengrade.live.attributes import INPUT, OUTPUT, REDACTED, parsed
from opengrade.live.exchange import messages_of
from opengrade.live.spans import Span, Tree


def tool_calls_of(tree: Tree) -> list[ToolCall] | None:
    """Returns those since the user last spoke, or None if nothing tells whether there were any."""
    ran = [_executed(span) for span in tree.spans if span.kind == "TOOL"]
    logged = _logged(tree)
    if not ran:
        return logged
    # A span may lack its arguments, and a tool may lack a span. A call that has neither a span nor
    # a result never ran, as when it carries a structured answer.
    spare, merged = list(ran), list[ToolCall]()
    for call in logged or ():
        alike = [n for n, each in enumerate(spare) if each["name"] == call["name"]]
        if alike:
            place = next((n for n in alike if signature(spare[n]) == signature(call)), alike[0])
            span = spare.pop(place)
            if not isinstance(span.get("arguments"), dict) and "arguments" in call:
                span["arguments"] = call["arguments"]
            if "output" not in span and "output" in call:
                span["output"] = call["output"]
                span["status"] = "error" if call.get("status") == "error" else span["status"]
            merged.append(span)
        elif "output" in call:
            merged.append(call)
    return ran if len(merged) + len(spare) == len(ran) else merged + spare


def _executed(span: Span) -> ToolCall:
    def text(key: str) -> str | None:
        value = span.attributes.get(key)
        return None if value in (None, REDACTED) else text_of(value)

    name = text("tool.name") or span.name.removeprefix("execute_tool ")
    outcome: Json = {"status": "ok" if span.error is None else "error", "error": span.error or None}
    return call_of({"name": name, "input": parsed(text(INPUT)), "output": text(OUTPUT)} | outcome)


def _logged(tree: Tree) -> list[ToolCall] | None:
    """Each model call repeats those before it in its loop, and a trace may hold several loops."""
    loops: list[list[ToolCall]] = []
    told = False
    for span in tree.innermost(lambda span: span.kind == "LLM"):
        with suppress(CellError):
            asked, replied = messages_of(span)
            turns = read_turns([*asked, *replied])
            start = max((n for n, turn in enumerate(turns) if turn["role"] == "user"), default=0)
            told |= bool(asked and replied)
            if calls := calls_in(turns[start:]):
                place = next((n for n, loop in enumerate(loops) if _begins(calls, loop)), None)
                if place is None:
                    loops.append(calls)
                else:
                    loops[place] = calls
    return [call for loop in loops for call in loop] if told or loops else None


def _begins(calls: list[Any], earlier: list[Any]) -> bool:
    return list(map(signature, calls[: len(earlier)])) == list(map(signature, earlier))
