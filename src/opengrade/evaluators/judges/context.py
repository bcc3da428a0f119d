"""The judges of retrieval. They never read the answer."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from opengrade.core.encoding import Json
from opengrade.core.item import Document
from opengrade.core.result import EvaluationResult, SkipReason, scored, skip
from opengrade.core.text import clipped
from opengrade.evaluators.judges.base import Judge, graded, rubric
from opengrade.evaluators.judges.claims import (
    GOLD_CLAIMS,
    SUPPORT,
    ClaimsJudge,
    WithReferences,
    as_coverage,
    best,
    count,
    coverage_counts,
    findings,
    golds_of,
    no_gold_claims,
    pooled,
    summary,
)
from opengrade.evaluators.judges.sections import (
    Asked,
    JudgeStep,
    name_of,
    passages,
    without_evidence,
)
from opengrade.llm.forms import Choice, Fields, Note
from opengrade.llm.session import Ask
from opengrade.llm.steps import Reply, Section, Step

_READS = ("documents", "history", "question", "reference")
_RELEVANT: Fields = {"note": Note(), "verdict": Choice(("relevant", "not_relevant"))}
RELEVANCE_TO_QUESTION = JudgeStep(
    "context_relevance", ("documents", "history", "question"), verdicts={"documents": _RELEVANT}
)
RETRIEVAL = JudgeStep(
    "retrieval",
    (*_READS, "reference_claims"),
    verdicts={
        "documents": _RELEVANT,
        "reference_claims": {"quote": Note(), "verdict": SUPPORT},
    },
)
PRECISION_RUBRIC = rubric("context_precision_rubric", *_READS)
RECALL_RUBRIC = rubric("context_recall_rubric", *_READS)


class Retrieved(WithReferences, frozen=True, kw_only=True):
    documents: Sequence[Document]

    def sections(self, documents: Sequence[Document]) -> dict[str, Section]:
        reference = "\nor: ".join(self.references)
        return {**self.asked, "reference": reference, "documents": passages(documents)}


class Searched(Asked, frozen=True, kw_only=True):
    documents: Sequence[Document]


def _unjudgeable(case: Retrieved | Searched) -> EvaluationResult | None:
    # No retrieval could be right for a question that the corpus cannot answer.
    if case.answerable is False:
        message = "the dataset labels this question unanswerable"
        return skip(message, reason=SkipReason.NOT_APPLICABLE)
    return without_evidence(case.documents)


def _relevance(
    documents: Sequence[Document], reply: Reply, ask: Ask
) -> tuple[list[Json], list[int], str]:
    """Returns each document's finding, the ranks of the relevant ones, and a summary."""
    judged = zip(map(ask.shown, passages(documents)), reply.verdicts("documents"), strict=True)
    found = [
        {
            "text": clipped(text, 200),
            "doc_ids": [name_of(documents, index)],
            "reasoning": verdict["note"],
            "verdict": verdict["verdict"],
        }
        for index, (text, verdict) in enumerate(judged)
    ]
    ranks = [rank for rank, each in enumerate(found, 1) if each["verdict"] == "relevant"]
    where = f" (rank {', '.join(map(str, ranks))})" if ranks else ""
    return found, ranks, f"{len(ranks)} of {len(found)} documents relevant{where}"


async def _check(texts: dict[str, Section], claims: list[str], ask: Ask) -> Reply:
    """The claims stand for the reference, which is shown only if it has none."""
    shown = texts | {"reference": None} if claims else texts
    return await ask(RETRIEVAL, **shown, reference_claims=claims)


class ContextPrecision(ClaimsJudge[Retrieved]):
    """Average precision of the retrieved documents: are the useful ones ranked first?

    A document is relevant if it helps to reach the reference answer. With none relevant, or none
    retrieved, the score is 0. `max_claims` limits the documents.
    """

    kind = "context_precision"
    calls = "2, both shared with `context_recall`; 1 with `rubric`"
    k: PositiveInt | None = Field(default=None, description="Judge only the first `k` documents.")

    @property
    def steps(self) -> tuple[Step, ...]:
        return (PRECISION_RUBRIC,) if self.method == "rubric" else (GOLD_CLAIMS, RETRIEVAL)

    async def score(self, case: Retrieved, ask: Ask) -> EvaluationResult:
        if result := _unjudgeable(case):
            return result
        documents = case.documents[: self.k]
        if self.method == "rubric":
            return graded(await ask(PRECISION_RUBRIC, **case.sections(documents)))
        documents, cut = self.limited(documents)
        texts = case.sections(documents)
        golds = await golds_of(case, case.references, ask)
        needed = pooled(gold.needed for gold in golds)
        reply = await _check(texts, needed, ask)
        found, ranks, told = _relevance(documents, reply, ask)
        precisions = [hits / rank for hits, rank in enumerate(ranks, 1)]
        return scored(
            sum(precisions) / len(ranks) if ranks else 0.0,
            told,
            claims=found,
            reference_claims=needed,
            gold_claims=[gold.record for gold in golds],
            n_documents=len(found),
            n_relevant=len(ranks),
            claims_truncated=cut,
        )


class ContextRelevance(Judge[Searched]):
    """Share of the first `k` retrieved documents that help to answer the question.

    It needs no reference, so it also scores live traffic. The default threshold asks for one
    useful document in five. An empty list of documents scores 0.
    """

    kind = "context_relevance"
    threshold = 0.2
    method: Literal["documents"] = Field(default="documents", description="A verdict on each.")
    k: PositiveInt = Field(default=5, description="How many documents to judge.")
    steps: ClassVar[tuple[Step, ...]] = (RELEVANCE_TO_QUESTION,)

    async def score(self, case: Searched, ask: Ask) -> EvaluationResult:
        if result := _unjudgeable(case):
            return result
        documents = case.documents[: self.k]
        reply = await ask(RELEVANCE_TO_QUESTION, **case.asked, documents=passages(documents))
        found, ranks, told = _relevance(documents, reply, ask)
        return scored(
            len(ranks) / len(found),
            told,
            claims=found,
            n_documents=len(found),
            n_relevant=len(ranks),
        )


class ContextRecall(ClaimsJudge[Retrieved]):
    """Share of the reference's needed claims that the retrieved documents cover.

    A contradicted claim is not covered, but does not zero the score. An empty list of documents
    scores 0. Of several acceptable references, the best covered counts.
    """

    kind = "context_recall"
    version = 2
    calls = "2, both shared with `context_precision`; 1 with `rubric`"

    @property
    def steps(self) -> tuple[Step, ...]:
        return (RECALL_RUBRIC,) if self.method == "rubric" else (GOLD_CLAIMS, RETRIEVAL)

    async def score(self, case: Retrieved, ask: Ask) -> EvaluationResult:
        if result := _unjudgeable(case):
            return result
        texts = case.sections(case.documents)
        if self.method == "rubric":
            return graded(await ask(RECALL_RUBRIC, **texts))
        golds = await golds_of(case, case.references, ask)
        wanted = [self.limited(gold.needed) for gold in golds if gold.needed]
        if not wanted:
            return no_gold_claims()
        claims = pooled(kept for kept, _ in wanted)
        reply = await _check(texts, claims, ask)
        found = as_coverage(findings(claims, reply.verdicts("reference_claims"), case.documents))
        judged = {each["text"]: each for each in found}
        return best((_recall([judged[c] for c in kept], cut) for kept, cut in wanted), golds)


def _recall(found: list[Json], cut: bool) -> EvaluationResult:
    counts = coverage_counts(found)
    return scored(
        counts["recall"],
        summary(f"{counts['n_covered']} of {len(found)} needed claims retrieved", found),
        claims=found,
        n_contradicted=count(found, "contradicted"),
        claims_truncated=cut,
        **counts,
    )
