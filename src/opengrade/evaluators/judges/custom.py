"""A judge that its user defines with criteria and anchored levels."""

from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from opengrade.core.encoding import clean_text, text_of
from opengrade.core.result import SKIPPED, EvaluationResult
from opengrade.evaluators.judges.base import Judge, graded, view_of
from opengrade.evaluators.judges.sections import (
    FIELD_FACTS,
    JudgeStep,
    passages,
    turns,
    without_evidence,
)
from opengrade.llm.forms import Level, Note
from opengrade.llm.session import Ask
from opengrade.llm.steps import Section, Step

Readable = Literal[
    "input", "output", "expected_output", "documents", "history", "search_query", "tool_calls"
]
Anchor = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]

LEVELS = [
    "does not meet the criteria at all",
    "meets little of the criteria",
    "meets the criteria in part, with an important shortcoming",
    "meets the criteria, with a minor shortcoming",
    "meets the criteria in full",
]
# The criteria may be about the history, so it is not the section that only resolves references.
_TAGS = {name: "earlier_turns" if name == "history" else fact for name, fact in FIELD_FACTS.items()}
_ORDER = (
    "documents",
    "history",
    "input",
    "search_query",
    "tool_calls",
    "output",
    "expected_output",
)
# An item without these is still judged: a first turn has no history, and may call no tool.
_OPTIONAL = ("history", "tool_calls")


def _in_order(levels: Any) -> Any:
    if not isinstance(levels, dict):
        return levels
    numbered = {str(number): text for number, text in levels.items()}
    wanted = [str(number + 1) for number in range(len(levels))]
    if set(numbered) != set(wanted):
        raise ValueError("number the levels from 1, the worst, without gaps")
    return [numbered[number] for number in wanted]


@lru_cache(maxsize=256)
def _step(
    criteria: str, levels: tuple[str, ...], fields: tuple[str, ...], keys: tuple[str, ...]
) -> Step:
    anchors = "\n".join(f"{number}: {text}" for number, text in enumerate(levels, 1))
    reads = [_TAGS[name] for name in _ORDER if name in fields]
    if keys:
        reads.append("metadata")
        criteria += (
            f"\nThe metadata holds this item's {', '.join(keys)}, for use with the criteria."
        )
    return JudgeStep(
        "custom",
        tuple(reads),
        fields={"note": Note(), "level": Level(len(levels))},
        values={"criteria": clean_text(criteria), "levels": clean_text(anchors)},
    )


class CustomJudge(Judge[Any]):
    """Your own criteria, in plain language.

    The judge picks one of your levels, and the score is (level - 1) / (levels - 1). The criteria,
    levels and fields are part of `prompt_version`. An item that lacks one of the fields or
    metadata keys is skipped, unless that is `history` or `tool_calls`.
    """

    kind = "llm_judge"

    method: Literal["rubric"] = Field(default="rubric", description="The only method.")
    criteria: Annotated[str, StringConstraints(strip_whitespace=True)] = Field(
        min_length=1, max_length=10_000, description="What a good item is like."
    )
    fields: list[Readable] = Field(
        default=["input", "output"],
        min_length=1,
        description="What the judge reads: any of `input`, `output`, `expected_output`, "
        "`documents`, `history`, `search_query` and `tool_calls`.",
    )
    metadata_keys: list[Annotated[str, StringConstraints(min_length=1, max_length=200)]] = Field(
        default=[],
        max_length=20,
        description="Keys of the item's metadata that the judge also reads, such as a rubric.",
    )
    levels: Annotated[list[Anchor], BeforeValidator(_in_order)] = Field(
        default=LEVELS,
        min_length=2,
        max_length=10,
        description="2 to 10 descriptions from worst to best: a list, or numbered from 1.",
    )

    @property
    def view(self) -> Any:
        facts = [FIELD_FACTS[name] for name in _ORDER if name in self.fields]
        required = tuple(fact for fact in facts if fact not in _OPTIONAL)
        optional = tuple(fact for fact in facts if fact in _OPTIONAL)
        return view_of(required, optional, tuple(self.metadata_keys))

    @property
    def steps(self) -> tuple[Step, ...]:
        return (
            _step(self.criteria, tuple(self.levels), tuple(self.fields), tuple(self.metadata_keys)),
        )

    async def score(self, case: Any, ask: Ask) -> EvaluationResult:
        # The criteria may be about an empty retrieval, but bare ids leave nothing to read.
        unread = without_evidence(case.documents) if "documents" in self.fields else None
        if unread and unread.label == SKIPPED:
            return unread
        sections = {
            _TAGS[name]: _shown(name, getattr(case, FIELD_FACTS[name])) for name in self.fields
        }
        named = {key: getattr(case, f"metadata_{n}") for n, key in enumerate(self.metadata_keys)}
        sections["metadata"] = text_of(named)
        return graded(await ask(self.steps[0], **sections), len(self.levels))


def _shown(name: str, value: Any) -> Section:
    if not value:
        return "(none)"
    if name == "documents":
        return passages(value)
    return turns(value) if name == "history" else text_of(value)
