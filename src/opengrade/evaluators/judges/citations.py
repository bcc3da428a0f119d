"""Whether an answer's citations bear out the sentences that they are attached to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from opengrade.core.encoding import Json
from opengrade.core.item import Document
from opengrade.core.result import FAIL, EvaluationResult, SkipReason, fail_min, skip
from opengrade.evaluators.base import View
from opengrade.evaluators.judges.base import Judge
from opengrade.evaluators.judges.claims import NOTED, count, findings, summary
from opengrade.evaluators.judges.declining import (
    DECLINES,
    declines,
    rightly_declines,
)
from opengrade.evaluators.judges.markers import Citable, Sentence, sentences
from opengrade.evaluators.judges.sections import (
    Asked,
    JudgeStep,
    has_text,
    name_of,
    passages,
    unanswerable,
    without_evidence,
)
from opengrade.evaluators.patterns import UserPattern
from opengrade.llm.forms import Note
from opengrade.llm.session import Ask
from opengrade.llm.steps import ListEntry, Step

CITATIONS = JudgeStep(
    "citations", ("documents", "statements"), verdicts={"statements": {"quote": Note(), **NOTED}}
)


class Citing(View, frozen=True, kw_only=True):
    answer: str
    documents: Sequence[Document]
    # Read only to recognise a refusal.
    question: str = ""
    answerable: bool | None = None


class CitationAccuracy(Judge[Citing]):
    """Share of the cited sentences that the documents they cite support.

    A citation resolves by id, then title, then rank. One that names no retrieved document is
    `invalid_citation`. Code, checkboxes, link text and reference lists are not citations.
    """

    kind = "citation_accuracy"
    version = 2
    threshold = 0.8
    calls = "1; 0 when every citation is invalid"

    method: Literal["claims"] = Field(default="claims", description="The only method.")
    pattern: UserPattern | None = Field(
        default=None,
        description="A regex whose first group is the cited ids. "
        "Unset, it reads `[pto]`, `[1, 3]`, `[1-3]`, `[^2]` and `【1】`.",
    )
    require_citations: bool = Field(
        default=True, description="An answer that cites nothing fails, unless it is a refusal."
    )
    min_coverage: float | None = Field(
        default=None, ge=0, le=1, description="Fail if a smaller share of sentences is cited."
    )
    steps: ClassVar[tuple[Step, ...]] = (DECLINES, CITATIONS)

    async def score(self, case: Citing, ask: Ask) -> EvaluationResult:
        asked = Asked(question=case.question, answerable=case.answerable)
        if await rightly_declines(asked, case.answer, ask):
            return unanswerable()
        citable = Citable(case.documents)
        written = [
            replace(each, text=ask.shown(each.text))
            for each in sentences(case.answer, citable, self.pattern)
        ]
        cited = [sentence for sentence in written if sentence.cites]
        coverage = len(cited) / len(written) if written else 0.0
        counts = {
            "citation_coverage": coverage,
            "n_sentences": len(written),
            "n_claims": len(cited),
        }
        if not cited and (excuse := await self._excuse(case, counts, ask)):
            return excuse
        if not case.documents and (result := without_evidence(())):
            return replace(result, metadata=result.metadata | counts)
        if not cited:
            return fail_min("the answer cites nothing", metadata=counts, claims=[])

        found = await _verify(cited, citable, case.documents, ask)
        if found is None:
            reason = SkipReason.MISSING_DOCUMENTS
            return skip("a cited document has no text", reason=reason, metadata=counts)
        supported = count(found, "supported")
        headline = f"{supported} of {len(found)} cited sentences supported"
        headline += f", {len(cited)} of {len(written)} sentences cited"
        too_few = self.min_coverage is not None and coverage < self.min_coverage
        if too_few:
            headline += f", which is below min_coverage {self.min_coverage:g}"
        verdicts = iter(found)
        counts |= {
            "n_supported": supported,
            "n_contradicted": count(found, "contradicted"),
            "n_invalid": count(found, "invalid_citation"),
        }
        claims = [
            next(verdicts) if each.cites else {"text": each.text, "verdict": "uncited"}
            for each in written
        ]
        return EvaluationResult(
            supported / len(found),
            FAIL if too_few else None,
            summary(headline, found),
            {"claims": claims, **counts},
        )

    async def _excuse(self, case: Citing, counts: Json, ask: Ask) -> EvaluationResult | None:
        if not self.require_citations:
            return skip("the answer cites nothing", reason="no_citations", metadata=counts)
        if await declines(Asked(question=case.question), case.answer, ask):
            reason = SkipReason.NO_FACTUAL_CLAIMS
            return skip("the answer is a refusal", reason=reason, metadata=counts)
        return None


async def _verify(
    cited: list[Sentence], citable: Citable, documents: Sequence[Document], ask: Ask
) -> list[Json] | None:
    """A finding for each sentence, or None if one of them has nothing to be checked against."""
    resolved = citable.resolve([name for sentence in cited for name in sentence.cites])
    found: list[Json] = []
    sources: dict[int, list[int]] = {}
    for position, sentence in enumerate(cited):
        indexes = sorted({index for name in sentence.cites for index in resolved[name]})
        ids = list(dict.fromkeys(name_of(documents, index) for index in indexes))
        found.append({"text": sentence.text, "citations": sentence.cites, "doc_ids": ids})
        if unknown := [name for name in sentence.cites if not resolved[name]]:
            reasoning = f"not among the retrieved documents: {', '.join(unknown)}"
            found[-1] |= {"verdict": "invalid_citation", "reasoning": reasoning}
        else:
            sources[position] = [index for index in indexes if has_text(documents[index])]
    if not all(sources.values()):
        return None
    if not sources:
        return found

    shown = sorted({index for indexes in sources.values() for index in indexes})
    tags = {index: f"D{number}" for number, index in enumerate(shown, 1)}
    statements = [
        ListEntry(cited[position].text, f'cites="{" ".join(tags[index] for index in indexes)}"')
        for position, indexes in sources.items()
    ]
    texts = passages([documents[index] for index in shown])
    reply = await ask(CITATIONS, documents=texts, statements=statements)
    for position, verdict in zip(sources, reply.verdicts("statements"), strict=True):
        own = [documents[index] for index in sources[position]]
        [finding] = findings([cited[position].text], [verdict], own)
        found[position] = finding | found[position]
    return found
