"""A bare model as the application: a target with `model` and `messages`, and no `url`."""

from opengrade.applications.asking import Application, Question
from opengrade.applications.failures import (
    AnswerFailedError,
    OutageError,
    misfit,
)
from opengrade.applications.target import Target, filled
from opengrade.applications.usage import cost_of
from opengrade.core.encoding import Json, digest, text_of
from opengrade.core.errors import ErrorType
from opengrade.core.ports import ChatError, ChatLlm, LlmError
from opengrade.datasets.objects import HIT_TOKEN_LIMIT
from opengrade.llm.estimate import BYTES_PER_TOKEN


class ModelApplication(Application):
    """Its calls are never cached or queued, so that each latency is the model's own."""

    def __init__(self, target: Target, llm: ChatLlm, *, own: bool = False) -> None:
        """With `own`, nothing else uses `llm`, and it is closed with this."""
        self.label, self.concurrency = target.label, target.concurrency
        self.fingerprint = digest(target.model_dump(include={"model", "messages", "body"}))
        self.takes_history = True
        self.target, self._llm, self._own = target, llm, own

    async def reply(self, question: Question) -> Json:
        target = self.target
        try:
            completion, seconds = await self._llm.chat(
                target.model or "", self._messages(question), target.body or {}, target.timeout
            )
        except LlmError as problem:
            raise OutageError(str(problem), ErrorType.CREDENTIAL_REFUSED, tolerated=1) from None
        except ChatError as problem:
            raise _failure(problem) from None
        except TimeoutError:
            raise AnswerFailedError(f"the model took over {target.timeout:g} s") from None
        context: Json = {"latency_ms": round(seconds * 1000, 3)}
        if tokens := completion.prompt_tokens + completion.completion_tokens:
            context["total_tokens"] = tokens
        if completion.cost_usd is not None:
            context["cost_usd"] = completion.cost_usd
        if completion.fault and completion.fault.error_type == ErrorType.OUTPUT_TRUNCATED:
            context[HIT_TOKEN_LIMIT] = True
        return {"actual_output": completion.text, "context": context}

    async def aclose(self) -> None:
        if self._own:
            await self._llm.aclose()

    def _messages(self, question: Question) -> list[Json]:
        """A conversation's earlier turns go before the last message."""
        known = question._asdict()
        *opening, last = (
            {"role": each.role, "content": _text(filled(each.content, known))}
            for each in self.target.messages or ()
        )
        earlier = [
            {"role": turn["role"], "content": _text(turn.get("content"))}
            for turn in question.history
        ]
        return [*opening, *earlier, last]


def _text(value: object) -> str:
    return "" if value is None else text_of(value)


def _failure(problem: ChatError) -> OutageError | AnswerFailedError:
    """Only a refusal of this one question says anything of the model's quality."""
    if problem.error_type in (ErrorType.CONTENT_FILTERED, ErrorType.CONTEXT_OVERFLOW):
        return AnswerFailedError(str(problem))
    if problem.error_type == ErrorType.LLM_UNAVAILABLE:
        return OutageError(str(problem), wait=problem.wait)
    if problem.error_type == ErrorType.LLM_NOT_CONFIGURED:
        return OutageError(str(problem), ErrorType.CREDENTIAL_REFUSED, tolerated=1)
    return misfit(str(problem))


def expected_cost(target: Target, calls: int, asked_bytes: int, said_bytes: int) -> float | None:
    """Returns what these calls of a bare model should cost, if its price is known."""
    if target.url:
        return None
    prompt = calls * sum(len(each.content.encode()) for each in target.messages or ()) + asked_bytes
    return cost_of(target.model or "", prompt // BYTES_PER_TOKEN, said_bytes // BYTES_PER_TOKEN)
