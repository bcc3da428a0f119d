"""A conversation as a list of events, with each expected call beside the one that answers it."""

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from opengrade.core.conversation import as_list, calls_in, turns_of
from opengrade.core.encoding import Json, text_of
from opengrade.core.item import Item, ToolCall, sample_of
from opengrade.core.tool_calls import result_text
from opengrade.evaluators.base import FACTS

_TONES = {"as expected": "pass", "failed": "inconclusive", "": "quiet"}


class Event(NamedTuple):
    role: str = ""
    words: str = ""
    documents: Iterable[str] = ()
    call: ToolCall | None = None
    expected: ToolCall | None = None
    verdict: str = ""

    @property
    def result(self) -> str:
        return result_text(self.call or {})

    @property
    def tone(self) -> str:
        return _TONES.get(self.verdict, "fail")


def events_of(item: Json, notes: Iterable[Json]) -> list[Event]:
    """Verdicts are those in the first of `notes` that is the metadata of a `tool_correctness`.

    A single question and answer without calls has no timeline.
    """
    sample = sample_of(cast(Item, item))
    turns, expected = turns_of(sample), dict(enumerate(FACTS["expected_tools"].read(sample) or ()))
    calls = calls_in(turns)
    if len(turns) <= 2 and not (calls or expected or (sample.context or {}).get("history")):
        return []
    note = next((each for each in notes if each.keys() >= {"matched", "unexpected"}), {})
    # The calls of a history that came with the dataset were not scored.
    first = len(calls) - len(as_list((sample.context or {}).get("tool_calls")))
    met = {pair[1]: pair[0] for pair in as_list(note.get("matched")) if _is_pair(pair)}
    unexpected = as_list(note.get("unexpected"))
    missing = [n for n in expected if n in as_list(note.get("missing"))]

    events, place = [], -max(first, 0)
    for turn in turns:
        for call in turn.get("tool_calls", ()):
            wanted, verdict = None, "failed" if call.get("status") == "error" else ""
            if place in met:
                wanted, verdict = expected.pop(met[place], None), "as expected"
            elif place in unexpected:
                alike = (
                    n for n in missing if n in expected and expected[n]["name"] == call["name"]
                )
                wanted = expected.pop(next(alike, -1), None)
                verdict = "differs" if wanted else "unexpected"
            events.append(Event(call=call, expected=wanted, verdict=verdict))
            place += 1
        # The last reply's documents have a section of their own.
        documents = () if turn is turns[-1] else turn.get("documents", ())
        if turn["content"] or documents:
            events.append(Event(turn["role"], turn["content"], list(map(_text, documents))))
    return events + [
        Event(expected=call, verdict="missing" if n in missing else "")
        for n, call in expected.items()
    ]


def _is_pair(value: Any) -> bool:
    return [type(each) for each in as_list(value)] == [int, int]


def _text(document: Any) -> str:
    return text_of(document.get("text") or document if isinstance(document, dict) else document)
