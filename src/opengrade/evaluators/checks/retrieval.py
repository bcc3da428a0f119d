"""Ranking metrics, with binary relevance. They agree with trec_eval."""

from abc import abstractmethod
from collections.abc import Container, Sequence
from math import log2
from typing import Any

from pydantic import Field, PositiveInt

from opengrade.core.encoding import text_of
from opengrade.core.item import Document
from opengrade.core.result import EvaluationResult, SkipReason, fail_min, skip
from opengrade.evaluators.base import Check, View


class Ranked(View, frozen=True):
    expected_doc_ids: tuple[str, ...]
    documents: Sequence[Document] = ()  # With gold present, no retrieval is a miss, not a skip.


class Ranking(Check[Ranked]):
    version = 2
    k: PositiveInt = Field(default=5, description="How many distinct documents to look at.")
    id_field: str = Field(
        default="id",
        min_length=1,
        description="The key of a document, or of its `metadata`, that holds the id to compare.",
    )

    @abstractmethod
    def measure(self, ranks: list[int], expected: int) -> float:
        """From the 1-based ranks of the expected documents within the top `k`."""

    def score(self, case: Ranked) -> EvaluationResult:
        documents, expected, k = case.documents, case.expected_doc_ids, self.k
        if not documents:
            return fail_min("no documents were retrieved", empty_retrieval=True, k=k)
        top = self._top(documents)
        expected = tuple([each if each in top else _respelled(each, top) for each in expected])
        ranks = [rank for rank, each in enumerate(top, 1) if each in expected]
        if not ranks and all(self._id(document) is None for document in documents):
            why = f"no retrieved document has {self.id_field!r}"
            return skip(why, reason=SkipReason.MISSING_DOCUMENTS)
        summary = f"{len(ranks)} of {len(expected)} expected documents in the top {k}"
        if ranks:
            summary += f"; the first is at rank {ranks[0]}"
        details = {"k": k, "ranks": ranks, "missed": [each for each in expected if each not in top]}
        return EvaluationResult(self.measure(ranks, len(expected)), None, summary, details)

    def _top(self, documents: Sequence[Any]) -> dict[str | int, None]:
        """Chunks of one document count once, at their best rank. One without an id keeps a rank."""
        top: dict[str | int, None] = {}
        key, k = self.id_field, self.k
        for place, document in enumerate(documents):
            found = document.get(key)
            if type(found) is not str or not found:
                found = self._id(document) or place
            top[found] = None
            if len(top) == k:
                break
        return top

    def _id(self, document: Any) -> str | None:
        found = document.get(self.id_field)
        if found is None and isinstance(metadata := document.get("metadata"), dict):
            found = metadata.get(self.id_field)
        return None if found is None else text_of(found) or None


def _respelled(gold: str, top: Container[object]) -> str:
    """pandas writes the id 7 as `7.0` in a column that has gaps, on either side."""
    other = gold.removesuffix(".0") if gold.endswith(".0") else f"{gold}.0"
    return other if other in top and gold.removesuffix(".0").isdecimal() else gold


class HitAtK(Ranking):
    """Whether any expected document is among the first `k` retrieved."""

    kind = "hit_at_k"
    binary = True

    def measure(self, ranks: list[int], expected: int) -> float:
        return float(bool(ranks))


class RecallAtK(Ranking):
    """Share of the expected documents that are among the first `k` retrieved."""

    kind = "recall_at_k"
    threshold = 0.8

    def measure(self, ranks: list[int], expected: int) -> float:
        return len(ranks) / expected


class PrecisionAtK(Ranking):
    """The expected documents among the first `k`, over `k`, even if fewer were retrieved."""

    kind = "precision_at_k"
    threshold = 0.2

    def measure(self, ranks: list[int], expected: int) -> float:
        return len(ranks) / self.k


class Mrr(Ranking):
    """One over the rank of the first expected document, or 0 if none is among the first `k`."""

    kind = "mrr"
    threshold = 0.5

    def measure(self, ranks: list[int], expected: int) -> float:
        return 1 / ranks[0] if ranks else 0.0


class Ndcg(Ranking):
    """Discounted cumulative gain of the first `k`, over that of the best possible ranking."""

    kind = "ndcg"
    threshold = 0.5

    def measure(self, ranks: list[int], expected: int) -> float:
        best = sum([1 / log2(rank + 2) for rank in range(min(expected, self.k))])
        return sum([1 / log2(rank + 1) for rank in ranks]) / best
