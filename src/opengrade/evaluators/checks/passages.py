"""Retrieval measured by text, so that its gold outlasts a change of chunking."""

import html
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from pydantic import Field, PositiveInt

from opengrade.core.encoding import text_of
from opengrade.core.item import Document
from opengrade.core.result import EvaluationResult, SkipReason, fail_min, scored, skip
from opengrade.core.text import excerpt
from opengrade.core.words import letters
from opengrade.evaluators.base import Check, View
from opengrade.evaluators.numbers import numbers_in, plain_text

# A piece this long is the passage's own, even where a title precedes it in its chunk.
DISTINCT_LETTERS = 24
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]{1,2000}\)")
_TAG = re.compile(r"</?[A-Za-z][\w:-]*(?:\s[^<>]{0,2000})?/?>")
_MARKUP = re.compile(r"\]\(|<|&")
# What may part a chunk's title from its text.
_BREAK = re.compile(r"\n|[.:!?|]\s|[。：！？]")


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
    version = 2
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
        if missed and any(map(_MARKUP.search, (*top, *missed))):  # A loader may drop it.
            bare = {text: letters(text) for text in map(_without_markup, top)}
            missed = [each for each in missed if not _contain(bare, _without_markup(each))]
        total = len(case.expected_passages)
        summary = f"{total - len(missed)} of {total} expected passages in the top {self.k}"
        shown = [excerpt(each, 200) for each in missed]
        return scored(1 - len(missed) / total, summary, k=self.k, missed=shown)


def _contain(chunks: dict[str, str], written: str) -> bool:
    """`chunks` holds each text's letters."""
    if not (passage := letters(written)):
        return False
    whole = {text for text, chunk in chunks.items() if passage in chunk}
    if whole and _keep_its_numbers(whole, written):
        return True
    others = [(text, chunk) for text, chunk in chunks.items() if text not in whole]
    reached = 0
    for start, end in sorted(span for each in others for span in _spans(*each, passage)):
        if start <= reached:
            reached = max(reached, end)
    return reached == len(passage)


def _keep_its_numbers(texts: set[str], written: str) -> bool:
    """Whether one of the texts, which all have the passage's letters, also has its numbers."""
    if any(_has_as_sentences(text, written) for text in texts):
        return True
    numbers = _numbers(written)
    return not numbers or any(numbers <= _numbers(text) for text in texts)


def _has_as_sentences(text: str, written: str) -> bool:
    """The usual case, in which no number can be cut, so that none needs the slow reading."""
    before, found, after = text.partition(written)
    opens = not before or (before.endswith((". ", "\n")) and written[0].isupper())
    closes = not after or (written.endswith((".", "!", "?")) and after[0].isspace())
    return bool(found) and opens and closes


def _without_markup(text: str) -> str:
    return html.unescape(_TAG.sub(" ", _LINK_TARGET.sub("", text)))


def _numbers(text: str) -> set[str]:
    """Only the digits count, as a passage may end before a scale. 1.500 is 1,500."""
    found: set[str] = set()
    for number in numbers_in(plain_text(text)):
        sign = "-" if number.negative else ""
        digits = re.sub(r"[.,' ](?=\d{3}(?!\d))", "", number.figure).replace(",", ".")
        found.update(sign + each for each in re.findall(r"\.?\d+(?:\.\d+)*", digits))
    return found


def _spans(text: str, chunk: str, passage: str) -> Iterator[tuple[int, int]]:
    """Yields the parts of the passage that a text holds, whose letters are `chunk`.

    Only a chunk's edge may cut a passage. So a later part must open the chunk or follow its title,
    and not carry on some other sentence.
    """
    size = _longest_ending(chunk, passage)
    if head := next((n for n in range(size, 0, -1) if chunk.endswith(passage[:n])), 0):
        yield 0, head
    openings = {0, *accumulate(len(letters(part)) for part in _BREAK.split(text))}
    for opening in openings:
        rest = len(chunk) - opening
        if 0 < rest <= size and (not opening or rest >= DISTINCT_LETTERS):
            start = -1
            while (start := passage.find(chunk[opening:], start + 1)) >= 0:
                yield start, start + rest
    for size in range(_longest_ending(passage, chunk), 0, -1):
        places = openings if size >= DISTINCT_LETTERS else (0,)
        if any(chunk.startswith(passage[-size:], place) for place in places):
            yield len(passage) - size, len(passage)
            return


def _longest_ending(text: str, other: str) -> int:
    """Returns the length of the longest ending of `text` that occurs in `other`."""
    sizes = range(1, min(len(text), len(other)) + 1)
    return bisect_left(sizes, True, key=lambda size: text[-size:] not in other)
