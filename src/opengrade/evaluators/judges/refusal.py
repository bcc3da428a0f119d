"""Whether the application declines when it should, and only then."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from opengrade.core.result import EvaluationResult, SkipReason, fail_min, pass_, skip
from opengrade.evaluators.judges.base import Judge, view_of
from opengrade.evaluators.judges.declining import DECLINES, DECLINING, PHRASES, refusal_phrase
from opengrade.evaluators.judges.sections import JudgeStep, has_text, passages, turns
from opengrade.llm.forms import Flag
from opengrade.llm.session import Ask
from opengrade.llm.steps import Step

Phrase = Annotated[str, StringConstraints(pattern=r"[^\W_]", max_length=200)]


def _against(source: str, rule: str) -> Step:
    return JudgeStep(
        f"refusal_against_{source}",
        (source, "history", "question", "answer"),
        fields={**DECLINING, "answerable": Flag()},
        file="refusal_against",
        values={"answerable": rule},
    )


# Here it is the decision itself. Unless it is steered, other judges still share its reply.
_DECIDING = replace(DECLINES, preparatory=False)
_AGAINST = {
    "reference": _against(
        "reference",
        "true if the reference answers the question; false if, by the same definitions, it is a "
        "refusal or says that the question should be declined.",
    ),
    "documents": _against(
        "documents",
        "true if the documents hold what was asked, or a real part of it; false if they only "
        "share its topic.",
    ),
}
_SOURCES = {
    "auto": ("answerable", "reference", "documents"),
    "label": ("answerable",),
    "documents": ("documents",),
}
# By whether the question is answerable, and whether the answer declines.
_OUTCOMES = {
    (True, False): ("correct_answer", "answered an answerable question"),
    (False, True): ("correct_refusal", "declined an unanswerable question"),
    (True, True): ("over_refusal", "declined an answerable question"),
    (False, False): ("missed_refusal", "answered a question that it should have declined"),
}


class Refusal(Judge[Any]):
    """1 if the application answers an answerable question or declines an unanswerable one.

    `metadata.outcome` is `correct_answer`, `correct_refusal`, `over_refusal` or `missed_refusal`.
    `auto` takes answerability from the dataset's label, else the reference, else the documents,
    where an empty list means unanswerable. `phrases` cannot read documents beyond that, and
    takes "I don't know, but..." for an answer unless it goes on to offer other help.
    """

    kind = "refusal"
    version = 2
    threshold = 1.0
    binary = True
    calls = "1; 0 with `phrases`"

    method: Literal["classify", "phrases"] = Field(
        default="classify", description="`phrases` looks for stock phrases, and needs no model."
    )
    answerable_from: Literal["auto", "label", "documents"] = Field(
        default="auto", description="What says whether the question should be answered."
    )
    check: Literal["both", "unanswerable", "answerable"] = Field(
        default="both", description="Score only missed refusals, or only over-refusals."
    )
    refusal_phrases: list[Phrase] | None = Field(
        default=None,
        min_length=1,
        max_length=1000,
        description="For `phrases`: replaces the English and Italian ones. Whole words, any case.",
    )

    @model_validator(mode="after")
    def _phrases_are_used(self) -> Self:
        if self.refusal_phrases and self.method != "phrases":
            raise ValueError("refusal_phrases needs method: phrases")
        return self

    @property
    def view(self) -> Any:
        sources = _SOURCES[self.answerable_from]
        if self.method == "phrases":
            return view_of(("answer",), sources)
        return view_of(("question", "answer"), ("history", *sources))

    @property
    def steps(self) -> tuple[Step, ...]:
        return () if self.method == "phrases" else (_DECIDING, *_AGAINST.values())

    async def score(self, case: Any, ask: Ask) -> EvaluationResult:
        facts = {name: getattr(case, name) for name in _SOURCES[self.answerable_from]}
        source = next((name for name, value in facts.items() if value is not None), None)
        if source is None:
            gold = self.answerable_from != "documents"
            reason = SkipReason.MISSING_GOLD if gold else SkipReason.MISSING_DOCUMENTS
            return skip("nothing says whether the question is answerable", reason=reason)

        expected: bool | None = None
        phrases = self.refusal_phrases or PHRASES
        if source == "answerable":
            source, expected = "label", case.answerable
        elif source == "reference":
            if self.method == "phrases":
                expected = not refusal_phrase(case.reference, phrases)
        elif not case.documents:
            expected = False
        elif not any(map(has_text, case.documents)):
            return skip("the documents have no text", reason=SkipReason.MISSING_DOCUMENTS)
        elif self.method == "phrases":
            message = "`phrases` cannot tell whether the documents hold the answer; add a label"
            return skip(message, reason=SkipReason.MISSING_INPUT)
        if expected is not None and (left_out := self._left_out(expected, source)):
            return left_out

        if self.method == "phrases":
            phrase = refusal_phrase(case.answer, phrases)
            refused, details = phrase is not None, {"matched_phrase": phrase}
        else:
            reply = await ask(
                _AGAINST[source] if expected is None else _DECIDING,
                history=turns(case.history or ()),
                question=case.question,
                answer=case.answer,
                reference=facts.get("reference"),
                documents=passages(facts.get("documents") or ()),
            )
            refused, details = reply["verdict"] == "refusal", {"reasoning": reply["note"]}
            expected = reply.value.get("answerable", expected)
        return self._left_out(bool(expected), source) or _outcome(
            bool(expected), refused, answerable_source=source, **details
        )

    def _left_out(self, answerable: bool, source: str) -> EvaluationResult | None:
        label = "answerable" if answerable else "unanswerable"
        if self.check in ("both", label):
            return None
        # What was retrieved is the application's doing, so it cannot excuse an item.
        reason = "not_checked" if source == "documents" else SkipReason.NOT_APPLICABLE
        return skip(f"the question is {label}, and `check` is {self.check}", reason=reason)


def _outcome(answerable: bool, refused: bool, **details: Any) -> EvaluationResult:
    outcome, explanation = _OUTCOMES[answerable, refused]
    verdict = pass_ if answerable != refused else fail_min
    return verdict(
        explanation, outcome=outcome, expected_answerable=answerable, refused=refused, **details
    )
