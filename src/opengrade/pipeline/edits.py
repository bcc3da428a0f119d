"""Whether an item that kept its id still asks what it asked in the baseline."""

from collections.abc import Mapping
from typing import Any

from opengrade.datasets.identity import content_id
from opengrade.domain.sample import EvaluationSample
from opengrade.evaluators.facts import FACTS, is_blank


def fingerprint(item: Mapping[str, Any]) -> list[str]:
    """Hashes the question and each kind of gold. A part that the item lacks is empty."""
    sample = EvaluationSample(metadata=item.get("metadata") or {})
    turns = (item.get("context") or {}).get("history") or ()
    script = [turn.get("content") for turn in turns if turn.get("role") == "user"]
    goal = item.get("goal")  # Where a goal leads the conversation, its turns differ in every run.
    parts = [
        goal or item.get("input"),
        None if goal else script or None,
        item.get("expected_output"),
        item.get("expected_tools"),
        *(sorted(FACTS[key].read(sample) or ()) or None for key in _LISTS),
        FACTS["answerable"].read(sample) is not False,
    ]
    return ["" if is_blank(part) else content_id(part, None) for part in parts]


def edited(before: list[str], after: list[str]) -> bool:
    """Gold that was added is no edit, as the baseline has no score that rests on it."""
    return any(old and old != new for old, new in zip(before, after, strict=True))


_LISTS = ("expected_doc_ids", "must_contain")
