"""The judges of a conversation as a whole."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from pydantic import Field

from opengrade.core.item import Turn
from opengrade.core.result import EvaluationResult, SkipReason, fail_min, pass_, skip
from opengrade.core.tool_calls import result_text, signature
from opengrade.evaluators.base import View
from opengrade.evaluators.judges.answers import Sourced
from opengrade.evaluators.judges.base import Judge, graded, rubric
from opengrade.evaluators.judges.declining import DECLINES, rightly_declines
from opengrade.evaluators.judges.sections import JudgeStep, has_text, passages, turns, unanswerable
from opengrade.llm.forms import Choice, Note
from opengrade.llm.session import Ask
from opengrade.llm.steps import ListEntry, Step

REWRITE = rubric("query_rewrite_faithfulness", "conversation", "question", "search_query")
CONSISTENCY = rubric("conversation_consistency", "conversation")
RESOLUTION = rubric("resolution", "documents", "conversation")
GOAL = JudgeStep(
    "goal_completion",
    ("goal", "conversation"),
    {"note": Note(), "verdict": Choice(("met", "not_met"))},
)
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
    steps: ClassVar[tuple[Step, ...]] = (REWRITE,)

    async def score(self, case: Rewritten, ask: Ask) -> EvaluationResult:
        texts = {"question": case.question, "search_query": case.search_query}
        return graded(await ask(REWRITE, conversation=turns(case.history), **texts))


class ConversationConsistency(Judge[Continued]):
    """Whether the assistant contradicts itself, or forgets what it was told, up to this answer.

    The judge picks one of five levels. A first turn, which has no history, is not applicable.
    """

    kind = "conversation_consistency"
    method: Literal["rubric"] = Field(default="rubric", description="The only method.")
    steps: ClassVar[tuple[Step, ...]] = (CONSISTENCY,)

    async def score(self, case: Continued, ask: Ask) -> EvaluationResult:
        return graded(await ask(CONSISTENCY, conversation=_transcript(case)))


class Resolution(Judge[Sourced]):
    """Whether the user's need is met by this answer, in keeping with the last turn's documents.

    The judge picks one of five levels. From level 4 the conversation is `resolved`, and
    `turns_to_resolution` counts the user's turns. Without documents the item is skipped.
    """

    kind = "resolution"
    of_conversation = True
    version = 2
    method: Literal["rubric"] = Field(default="rubric", description="The only method.")
    steps: ClassVar[tuple[Step, ...]] = (DECLINES, RESOLUTION)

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


class Pursued(View, frozen=True, kw_only=True):
    question: str
    conversation: Sequence[Turn]
    own_turns: Sequence[Turn]
    goal: str | None = None


class GoalCompletion(Judge[Pursued]):
    """Whether the agent achieved the item's `goal`, or else what the user asked for.

    The judge reads every turn and tool call, with its result. An action counts only if a result
    shows it, so an agent that merely claims success fails. The conversation may end on any turn.
    The judge sees neither `expected_tools` nor the system prompt; give it the rules that your
    agent must keep as `instructions`.
    """

    kind = "goal_completion"
    of_conversation = True
    threshold = 1.0
    binary = True
    method: Literal["classify"] = Field(default="classify", description="The only method.")
    steps: ClassVar[tuple[Step, ...]] = (GOAL,)

    async def score(self, case: Pursued, ask: Ask) -> EvaluationResult:
        if not any(turn["content"].strip() or "tool_calls" in turn for turn in case.own_turns):
            return fail_min("the application neither replied nor called a tool")
        reply = await ask(GOAL, goal=case.goal, conversation=list(_events(case.conversation)))
        outcome, summary = (pass_, "met") if reply["verdict"] == "met" else (fail_min, "not met")
        return outcome(f"{summary}: {reply['note']}".removesuffix(": "), reasoning=reply["note"])


def _events(conversation: Sequence[Turn]) -> Iterator[ListEntry]:
    for turn in conversation:
        for call in turn.get("tool_calls", ()):
            yield ListEntry(signature(call), tag="call")
            if call.keys() & {"output", "status"}:
                tag = "failure" if call.get("status") == "error" else "result"
                yield ListEntry(result_text(call) or call.get("status", ""), tag=tag)
        if turn["content"]:
            yield from turns([turn])
