"""A finished run as people look at it: with its comparison, its groups and a gate."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from opengrade.domain.comparison import Analysis, Cause, GroupKeys
from opengrade.domain.encoding import text_of
from opengrade.domain.identity import Name, Record
from opengrade.domain.policy import Terms
from opengrade.domain.run import Run
from opengrade.domain.sheet import Value
from opengrade.domain.task import Task
from opengrade.domain.text import clipped

QUESTION_CHARS = 240
SEARCHED_CHARS = 2000

Label = Literal["PASS", "FAIL", "SKIPPED", "ERROR"]


class ReviewRequest(Terms):
    """What is left out is as the run was started."""

    baseline: Name | None = Field(default=None, description="A run's id or name.")
    group_by: GroupKeys = Field(default=[])
    decide_again: bool = Field(
        default=False, description="Implied by a baseline or any term. The stored gate stays."
    )

    @property
    def decides(self) -> bool:
        terms = self.policy or self.min_scored is not None or self.allow_mismatch
        return bool(self.decide_again or self.baseline or terms)


class Review(Analysis):
    run: Run = Field(description="Its gate and options are those of this review.")
    baseline: Run | None = None


class Reviewed(Record):
    """The review or, for large runs, a task: when that is done, ask again."""

    review: Review | None = None
    task: Task | None = None


class ItemFilter(Record):
    metric: str | None = None
    label: Label | None = None
    cause: Cause | None = None
    text: str | None = None
    group_by: str | None = None
    group: str | None = None


class ItemRow(Record):
    """An item in a list. `marks` and `values` follow the run's metrics; see `domain.sheet`."""

    position: str
    item_id: str
    question: str
    marks: str
    values: list[Value]
    cause: Cause | None


def shown_question(item: Mapping[str, Any]) -> str:
    text = "" if item.get("input") is None else text_of(item["input"])
    return clipped(text, QUESTION_CHARS)


def searched_text(item: Mapping[str, Any]) -> str:
    """What a search of the item list looks through."""
    parts = (item.get(key) for key in ("id", "input", "actual_output", "expected_output"))
    return "\n".join(text_of(part)[:SEARCHED_CHARS] for part in parts if part is not None).lower()
