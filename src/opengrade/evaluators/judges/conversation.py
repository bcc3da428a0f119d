"""The judges of a conversation as a whole."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from opengrade.core.item import Turn
from opengrade.core.result import EvaluationResult, SkipReason, skip
from opengrade.evaluators.base import View
from opengrade.evaluators.judges.answers import Sourced
from opengrade.evaluators.judges.base import Judge, graded, rubric
from opengrade.evaluators.judges.declining import DECLINES, rightly_declines
from opengrade.evaluators.judges.sections import has_text, passages, turns, unanswerable
from opengrade.llm.session import Ask
from opengrade.llm.steps import ListEntry, Step

REWRITE = rubric("query_rewrite_faithfulness", "conversation", "question", "search_query")
CONSISTENCY = rubric("conversation_consistency", "conversation")
RESOLUTION = rubric("resolution", "documents", "conversation")
RESOLVED_LEVEL = 4


class Rewritten(View, frozen=True, kw_only=True):
    history: Sequence[Turn]
    question: str
    search_query: str


class Continued(View, frozen=True, kw_only=True):
    history: Sequence[Turn]
    question: str
    answer: str


def _transcript(case: Continued | Sourced) -> list[ListEntry]:
    latest = ListEntry(case.question, tag="user"), ListEntry(case.answer, tag="assistant")
    return [*turns(case.history), *latest]


class QueryRewriteFaithfulness(Judge[Rewritten]):
    """Whether the search query keeps the meaning that the question has in its conversation.

    The judge picks one of five levels. A first turn, which has no history, is not applicable.
    """

    kind = "query_rewrite_faithfulness"
    method: Literal["rubric"] = Field(default="rubric", description="The only method.")

    @property
    def steps(self) -> tuple[Step, ...]:
        return (REWRITE,)

    async def score(self, case: Rewritten, ask: Ask) -> EvaluationResult:
        texts = {"question": case.question, "search_query": case.search_query}
        return graded(await ask(REWRITE, conversation=turns(case.history), **texts))


class ConversationConsistency(Judge[Continued]):
    """Whether the assistant contradicts itself, or forgets what it was told, up to this answer.

    The judge picks one of five levels. A first turn, which has no history, is not applicable.
    """

    kind = "conversation_consistency"
    method: Literal["rubric"] = Field(default="rubric", description="The only method.")

    @property
    def steps(self) -> tuple[Step, ...]:
        return (CONSISTENCY,)

    async def score(self, case: Continued, ask: Ask) -> EvaluationResult:
        return graded(await ask(CONSISTENCY, conversation=_transcript(case)))


class Resolution(Judge[Sourced]):
    """Whether the user's need is met by this answer, in keeping with the last turn's documents.

    The judge picks one of five levels. From level 4 the conversation is `resolved`, and
    `turns_to_resolution` counts the user's turns. Without documents the item is skipped.
    """

    kind = "resolution"
    version = 2
    method: Literal["rubric"] = Field(default="rubric", description="The only method.")

    @property
    def steps(self) -> tuple[Step, ...]:
        return DECLINES, RESOLUTION

    async def score(self, case: Sourced, ask: Ask) -> EvaluationResult:
        if await rightly_declines(case, case.answer, ask):
            return unanswerable()
        if not any(map(has_text, case.documents)):
            return skip("no documents were retrieved", reason=SkipReason.MISSING_DOCUMENTS)
        transcript = _transcript(case)
        reply = await ask(RESOLUTION, documents=passages(case.documents), conversation=transcript)
        if reply["level"] < RESOLVED_LEVEL:
            return graded(reply, resolved=False)
        asked = sum(turn.tag == "user" for turn in transcript)
        return graded(reply, resolved=True, turns_to_resolution=asked)
