"""A team's own instructions and examples, as a judge is shown them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from opengrade.core.encoding import clean_text, text_of
from opengrade.evaluators.judges.sections import FIELD_FACTS, JudgeStep
from opengrade.llm.steps import TAG_START, Step, prompt


class JudgeExample(BaseModel, extra="forbid", frozen=True, coerce_numbers_to_str=True):
    """An item, and what a person made of it."""

    input: str | None = None
    documents: list[str] | None = None
    output: str | None = None
    expected_output: str | None = None
    verdict: Annotated[Literal["pass", "fail"], BeforeValidator(lambda word: str(word).lower())]
    note: str | None = Field(default=None, description="Why.")


def guidance(instructions: str | None, examples: Sequence[JudgeExample]) -> str:
    told = {"instructions": instructions, "examples": "\n".join(map(_shown, examples))}
    parts = (prompt(name, JudgeStep.package).format_map(told) for name in told if told[name])
    return clean_text("\n".join(parts))


def _shown(example: JudgeExample) -> str:
    given = example.model_dump(exclude_none=True)
    text = text_of({FIELD_FACTS.get(name, name): value for name, value in given.items()})
    return f"<example>{TAG_START.sub('&lt;', text)}</example>"


@lru_cache(maxsize=256)
def steered(step: Step, text: str) -> Step:
    return step if step.preparatory else replace(step, guidance=text)
