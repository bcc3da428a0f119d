"""Retrieval measured by text, so that its gold outlasts a change of chunking."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from pydantic import Field, PositiveInt

from opengrade.core.encoding import text_of
from opengrade.core.item import Document
from opengrade.core.result import EvaluationResult, SkipReason, fail_min, scored, skip
from opengrade.core.text import excerpt
from opengrade.core.words import letters
from opengrade.evaluators.base import Check, View

# A piece this long is the passage's own, even where a title precedes it in its chunk.
DISTINCT_LETTERS = 24
_THOUSANDS = re.compile(r"(?<=\d)[.,'](?=\d{3}(?!\d))")
_NUMBER = re.compile(r"(?:(?<![\w)%-])[-−])?\d+(?:[.,]\d+)*")
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]{1,2000}\)")


class Passages(View, frozen=True):
    expected_passages: tuple[str, ...]
    documents: Sequence[Document] = ()  # With gold present, no retrieval is a miss, not a skip.


class PassageRecall(Check[Passages]):
    """Share of the expected passages whose whole text is in the first `k` retrieved documents.

    A passage may be split over several chunks, in any order. Whitespace, punctuation, markup and
    letter case do not count, but `1.5` is not `15`. Part of a passage earns nothing, so keep
    passages short.
    """

    kind = "passage_recall"
    threshold = 0.8
    k: PositiveInt = Field(default=5, description="How many documents to look at.")

    def score(self, case: Passages) -> EvaluationResult:
        if not case.documents:
            return fail_min("no documents were retrieved", empty_retrieval=True, k=self.k)
        texts = [each.get("text") for each in case.documents]
        if all(text is None for text in texts):
            return skip("the retrieved documents have no text", reason=SkipReason.MISSING_DOCUMENTS)
        top = [text_of(text) for text in texts[: self.k] if text is not None]
        chunks = {text: letters(text) for text in top}
        missed = [each for each in case.expected_passages if not _contain(chunks, each)]
        if missed and any("](" in text for text in (*top, *missed)):  # A loader may drop them.
            bare = {text: letters(text) for text in map(_unlinked, top)}
            missed = [each for each in missed if not _contain(bare, _unlinked(each))]
        total = len(case.expected_passages)
        summary = f"{total - len(missed)} of {total} expected passages in the top {self.k}"
        shown = [excerpt(each, 200) for each in missed]
        return scored(1 - len(missed) / total, summary, k=self.k, missed=shown)


def _contain(chunks: dict[str, str], written: str) -> bool:
    """`chunks` holds each text's letters."""
    if not (passage := letters(written)):
        return False
    whole = {text for text, chunk in chunks.items() if passage in chunk}
    if any(_numbers(written) <= _numbers(text) for text in whole):
        return True
    others = (chunk for text, chunk in chunks.items() if text not in whole)
    reached = 0
    for start, end in sorted(span for chunk in others for span in _spans(chunk, passage)):
        if start <= reached:
            reached = max(reached, end)
    return reached == len(passage)


def _unlinked(text: str) -> str:
    return _LINK_TARGET.sub("", text)


def _numbers(text: str) -> set[str]:
    found = _NUMBER.findall(_THOUSANDS.sub("", normalize("NFKC", text)))
    return {each.replace(",", ".").replace("−", "-") for each in found}


def _spans(chunk: str, passage: str) -> Iterator[tuple[int, int]]:
    """Yields the parts of the passage that the chunk holds. Only a chunk's edge may cut one."""
    size = _longest_ending(chunk, passage)
    if head := next((n for n in range(size, 0, -1) if chunk.endswith(passage[:n])), 0):
        yield 0, head
    if size and (size == len(chunk) or size >= DISTINCT_LETTERS):
        start = -1
        while (start := passage.find(chunk[-size:], start + 1)) >= 0:
            yield start, start + size
    size = _longest_ending(passage, chunk)
    if size < DISTINCT_LETTERS:
        size = next((n for n in range(size, 0, -1) if chunk.startswith(passage[-n:])), 0)
    yield len(passage) - size, len(passage)


def _longest_ending(text: str, other: str) -> int:
    """Returns the length of the longest ending of `text` that occurs in `other`."""
    sizes = range(1, min(len(text), len(other)) + 1)
    return bisect_left(sizes, True, key=lambda size: text[-size:] not in other)
