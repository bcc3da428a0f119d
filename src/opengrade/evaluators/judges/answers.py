"""The judges of a RAG answer: against its documents, its question and its reference."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from opengrade.core.item import Document
from opengrade.core.result import EvaluationResult, SkipReason, fail_min, scored, skip
from opengrade.evaluators.judges.base import Judge, graded, rubric
from opengrade.evaluators.judges.claims import (
    ANSWER_CLAIMS,
    GOLD_CLAIMS,
    QUOTED,
    REASONED,
    ClaimsJudge,
    as_coverage,
    count,
    coverage_counts,
    findings,
    summary,
)
from opengrade.evaluators.judges.declining import DECLINES, rightly_declines
from opengrade.evaluators.judges.sections import (
    Asked,
    JudgeStep,
    passages,
    unanswerable,
    without_evidence,
)
from opengrade.llm.forms import Flag, Level, Note
from opengrade.llm.session import Ask
from opengrade.llm.steps import Step

_EXCHANGE = ("history", "question", "answer")
GROUNDING = JudgeStep(
    "grounding", ("documents", "claims"), verdicts={"claims": {**QUOTED, **REASONED}}
)
GROUNDEDNESS_RUBRIC = JudgeStep(
    "groundedness_rubric",
    ("documents", *_EXCHANGE),
    fields={"reasoning": Note(), "states_facts": Flag(), "level": Level()},
)
RELEVANCE = rubric("answer_relevance", *_EXCHANGE)
CORRECTNESS = JudgeStep(
    "correctness",
    (*_EXCHANGE, "reference", "reference_claims", "answer_claims"),
    verdicts={"reference_claims": REASONED, "answer_claims": REASONED},
)
CORRECTNESS_RUBRIC = rubric("correctness_rubric", *_EXCHANGE, "reference")


class Answered(Asked, frozen=True, kw_only=True):
    answer: str


class Sourced(Answered, frozen=True, kw_only=True):
    documents: Sequence[Document]


class Referenced(Answered, frozen=True, kw_only=True):
    right_answers: tuple[str, ...]


class Groundedness(ClaimsJudge[Sourced]):
    """Share of the answer's factual claims that the retrieved documents support.

    An answer without claims, such as a refusal, is skipped, and so unknown to the gate.
    An empty list of documents scores 0. Only declining an item that is labelled unanswerable is
    excused from both.
    """

    kind = "groundedness"
    version = 2
    threshold = 0.8
    calls = "2; 1 with `rubric`"

    @property
    def steps(self) -> tuple[Step, ...]:
        if self.method == "rubric":
            return DECLINES, GROUNDEDNESS_RUBRIC
        return DECLINES, ANSWER_CLAIMS, GROUNDING

    async def score(self, case: Sourced, ask: Ask) -> EvaluationResult:
        if await rightly_declines(case, case.answer, ask):
            return unanswerable()
        if result := without_evidence(case.documents):
            return result
        documents = passages(case.documents)
        if self.method == "rubric":
            reply = await ask(
                GROUNDEDNESS_RUBRIC, **case.asked, answer=case.answer, documents=documents
            )
            return graded(reply) if reply["states_facts"] else _no_claims()
        extracted = await ask(ANSWER_CLAIMS, **case.asked, answer=case.answer)
        claims, cut = self.limited(extracted["claims"])
        if not claims:
            return _no_claims()
        reply = await ask(GROUNDING, documents=documents, claims=claims)
        found = findings(claims, reply.verdicts("claims"), case.documents)
        supported = count(found, "supported")
        return scored(
            supported / len(found),
            summary(f"{supported} of {len(found)} claims supported", found),
            claims=found,
            n_claims=len(found),
            n_supported=supported,
            n_contradicted=count(found, "contradicted"),
            claims_truncated=cut,
        )


def _no_claims() -> EvaluationResult:
    return skip("the answer makes no factual claims", reason=SkipReason.NO_FACTUAL_CLAIMS)


class AnswerRelevance(Judge[Answered]):
    """How directly and fully the answer addresses the question, true or not.

    The judge picks one of five levels, and the score is (level - 1) / 4.
    """

    kind = "answer_relevance"
    version = 2
    method: Literal["rubric"] = Field(default="rubric", description="The only method.")

    @property
    def steps(self) -> tuple[Step, ...]:
        return DECLINES, RELEVANCE

    async def score(self, case: Answered, ask: Ask) -> EvaluationResult:
        if await rightly_declines(case, case.answer, ask):
            return unanswerable()
        return graded(await ask(RELEVANCE, **case.asked, answer=case.answer))


class Correctness(ClaimsJudge[Referenced]):
    """Agreement of the answer with the reference, claim by claim.

    Recall is the share of the reference's claims that the answer covers, and precision the share
    of the answer's claims that the reference supports. Any contradiction scores 0. Of several
    acceptable references, the best match counts. An item that is labelled unanswerable needs no
    reference: any answer that does not decline scores 0.
    """

    kind = "correctness"
    version = 2
    calls = "3; 2 with `scoring: recall`; 1 with `rubric`"
    scoring: Literal["f1", "recall"] = Field(
        default="f1", description="`recall` does not count extra statements against the answer."
    )

    @property
    def steps(self) -> tuple[Step, ...]:
        if self.method == "rubric":
            return DECLINES, CORRECTNESS_RUBRIC
        return DECLINES, *self._extractions, CORRECTNESS

    @property
    def _extractions(self) -> tuple[Step, ...]:
        return (GOLD_CLAIMS, ANSWER_CLAIMS) if self.scoring == "f1" else (GOLD_CLAIMS,)

    async def score(self, case: Referenced, ask: Ask) -> EvaluationResult:
        if await rightly_declines(case, case.answer, ask):
            return unanswerable()
        if not case.right_answers:
            return _should_decline()
        results = []
        for reference in case.right_answers:
            results.append(await self._against(reference, case, ask))
            if results[-1].score == 1:
                break
        return max(results, key=lambda result: -1 if result.score is None else result.score)

    async def _against(self, reference: str, case: Referenced, ask: Ask) -> EvaluationResult:
        texts = {**case.asked, "answer": case.answer, "reference": reference}
        if self.method == "rubric":
            return graded(await ask(CORRECTNESS_RUBRIC, **texts))
        extracted = await ask.each(self._extractions, **texts)
        wanted, gold_cut = self.limited(extracted[0]["claims"])
        made, answer_cut = self.limited(extracted[1]["claims"] if self.scoring == "f1" else [])
        if not wanted and case.answerable is False:
            return _should_decline()
        if not wanted:
            return no_gold_claims()
        if self.scoring == "f1" and not made:
            gold, given = [{"text": claim, "verdict": "missing"} for claim in wanted], []
        else:
            reply = await ask(CORRECTNESS, **texts, reference_claims=wanted, answer_claims=made)
            gold = as_coverage(findings(wanted, reply.verdicts("reference_claims")))
            given = findings(made, reply.verdicts("answer_claims"))

        counts = coverage_counts(gold)
        score = recall = counts["recall"]
        headline = f"{counts['n_covered']} of {len(gold)} reference claims covered"
        if self.scoring == "f1":
            supported = count(given, "supported")
            precision = supported / len(given) if given else 0.0
            score = 2 * precision * recall / (precision + recall) if recall else 0.0
            counts |= {"n_claims": len(given), "n_supported": supported, "precision": precision}
            headline += f", {supported} of {len(given)} answer claims supported"
        found = [each | {"side": "reference"} for each in gold]
        found += [each | {"side": "answer"} for each in given]
        contradicted = count(found, "contradicted")
        return scored(
            0.0 if contradicted else score,
            summary(headline, found),
            claims=found,
            scoring=self.scoring,
            n_contradicted=contradicted,
            claims_truncated=gold_cut or answer_cut,
            **counts,
        )


def _should_decline() -> EvaluationResult:
    return fail_min("it answers a question that the dataset labels unanswerable")


def no_gold_claims() -> EvaluationResult:
    return skip("the reference makes no factual claims", reason=SkipReason.NO_GOLD_CLAIMS)
