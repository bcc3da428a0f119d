"""A failing RAG item's likely cause, from the results that it already has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from opengrade.gate.columns import FAILING, NO_ANSWER, NO_DOCUMENTS, SCORED, SHOULD_DECLINE
from opengrade.gate.comparison import Cause

# Whether the documents held the answer. The best evidence comes first.
_FOUND = ("context_recall", "passage_recall", "recall_at_k", "hit_at_k")
_RANKING = frozenset({"context_precision", "context_relevance", "precision_at_k", "mrr", "ndcg"})
_RETRIEVAL = frozenset({*_FOUND, *_RANKING, Cause.IDS_DIFFER})
_ANSWER = frozenset(
    {"correctness", "must_contain", "answer_relevance", "refusal", "exact_match", "contains"}
    | {"token_f1", "numeric_match", "similarity"}
)


def explains(kinds: Sequence[str]) -> bool:
    """Whether a run with these kinds looks at retrieval at all."""
    return "groundedness" in kinds or not _RETRIEVAL.isdisjoint(kinds)


@lru_cache(maxsize=4096)
def cause_of(kinds: tuple[str, ...], marks: tuple[str, ...]) -> Cause | None:
    """The earliest stage that failed. None if no metric of retrieval or of the answer did."""
    results = list(zip(kinds, marks, strict=True))
    failed = {kind for kind, mark in results if mark in FAILING}
    if not explains(kinds) or not failed & {*_RETRIEVAL, *_ANSWER, "groundedness"}:
        return None
    if NO_ANSWER in marks:
        return Cause.NO_ANSWER
    if SHOULD_DECLINE in marks:
        return Cause.MADE_UP
    scored = {kind for kind, mark in results if mark in SCORED}
    evidence = next((kind for kind in _FOUND if kind in scored), None)
    if NO_DOCUMENTS in marks or evidence in failed:
        return Cause.RETRIEVAL_MISSED
    if "groundedness" in failed:
        return Cause.MADE_UP
    if failed & _ANSWER and (evidence or Cause.IDS_DIFFER not in failed):
        return Cause.NOT_USED if evidence else Cause.UNCLEAR
    if Cause.IDS_DIFFER in failed:
        return Cause.IDS_DIFFER
    return Cause.RANKED_LOW if failed & _RETRIEVAL <= _RANKING else Cause.RETRIEVAL_MISSED


def count_causes(kinds: tuple[str, ...], patterns: Mapping[tuple[str, ...], int]) -> Counter[Cause]:
    counts: Counter[Cause] = Counter()
    for marks, items in patterns.items():
        if cause := cause_of(kinds, marks):
            counts[cause] += items
    return counts
