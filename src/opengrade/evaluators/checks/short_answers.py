"""Checks of a short answer that need not match its reference to the letter."""

import re
import string
from collections import Counter
from decimal import Decimal
from typing import Literal
from unicodedata import normalize

from msgspec.structs import replace
from pydantic import Field, NonNegativeFloat

from opengrade.core.result import EvaluationResult, SkipReason, fail_min, pass_, scored, skip
from opengrade.core.text import excerpt
from opengrade.core.words import split_words
from opengrade.evaluators.base import Check
from opengrade.evaluators.checks.text import Referenced
from opengrade.evaluators.numbers import (
    Number,
    as_negatives,
    numbers_in,
    plain_text,
    without_citations,
)

# SQuAD's marks, and those of other languages, which its English never meets.
_OTHER_MARKS = "\u3000-\u3004\u3008-\u3020\u30fb¡¿،؛؟۔।॥။၊។።։"
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}{_OTHER_MARKS}]")
_FULL_WIDTH = re.compile("[\uff00-\uffef]+")
_ARTICLES = re.compile(r"\b(a|an|the)\b")


class TokenF1(Check[Referenced]):
    """The harmonic mean of precision and recall over words, as SQuAD defines it.

    Letter case, punctuation and English articles do not count; as in SQuAD, curly quotes and long
    dashes do. In Chinese, Japanese, Thai and other scripts without spaces, each character is a
    word. Of several references, the best counts.
    """

    kind = "token_f1"
    threshold = 0.5

    def score(self, case: Referenced) -> EvaluationResult:
        said = _tokens(case.answer)
        pairs = [((said & gold).total(), gold.total()) for gold in map(_tokens, case.references)]
        common, wanted = max(pairs, key=lambda pair: pair[0] / (said.total() + pair[1]))
        summary = f"{common} words in common, of {said.total()} said and {wanted} expected"
        precision, recall = common / said.total(), common / wanted
        score = 2 * common / (said.total() + wanted)
        return scored(score, summary, precision=precision, recall=recall)


def _tokens(text: str) -> Counter[str]:
    """A text of which nothing would be left, such as the answer `A`, is one token."""
    narrow = _FULL_WIDTH.sub(lambda found: normalize("NFKC", found[0]), normalize("NFC", text))
    bare = _PUNCTUATION.sub("", narrow.lower())
    return Counter(split_words(_ARTICLES.sub(" ", bare)) or [bare.strip() or text.strip()])


class Figures(Referenced, frozen=True):
    question: str = ""


class NumericMatch(Check[Figures]):
    """Whether the answer gives the reference's number, within a tolerance.

    It reads signs, thousands separators, exponents, fractions and scales such as `1.2 million` or
    `5k`, but not units or numbers in words. Citations and names such as `CO2` are passed over, and
    so by default are numbers that repeat the question. An item whose reference has no number does
    not apply. It is unknown if the reference has several, or if the result rests on a form that
    cannot be read for sure, such as `3/4` within a sentence, which may be a date, or `(200)`,
    which may be negative. "Smith (2020)" and "two hundred (200)" are positive.
    """

    kind = "numeric_match"
    version = 3
    binary = True
    abs_tolerance: NonNegativeFloat = Field(default=0, description="The most that it may be off.")
    rel_tolerance: NonNegativeFloat = Field(
        default=0, description="The same, as a share of the reference. The wider of the two holds."
    )
    pick: Literal["all", "first", "last"] = Field(
        default="all", description="Which of the answer's numbers must match."
    )
    decimal: Literal[".", ","] = Field(
        default=".", description="The decimal mark, where a number such as 1,234 leaves it open."
    )

    def score(self, case: Figures) -> EvaluationResult:
        result = self._match(case)
        texts = [case.answer, case.question, *case.references]
        if not any("(" in text or "（" in text for text in texts):
            return result
        answer, question, *references = (as_negatives(plain_text(text)) for text in texts)
        if question != plain_text(case.question):  # Its (20) may be repeated as 20 or as -20.
            question = f"{question}\n{case.question}"
        signed = replace(case, answer=answer, question=question, references=tuple(references))
        if self._match(signed).label == result.label:
            return result
        return skip("a number in parentheses may be negative", reason=SkipReason.UNREADABLE)

    def _match(self, case: Figures) -> EvaluationResult:
        references = [{each.value for each in self._read(text)} for text in case.references]
        if not any(references):
            return skip("the reference holds no number", reason=SkipReason.NOT_APPLICABLE)
        alone = [value for each in references if len(each) == 1 for value in each]
        expected = [value for value in alone if value is not None]
        if not expected:
            return skip("the reference is not one number", reason=SkipReason.UNREADABLE)
        if not (picked := self._picked(case)):
            return fail_min("the answer holds no number")

        said = [each.value for each in picked if each.value is not None]
        found_text = ", ".join(dict.fromkeys(f"{each:f}"[:40] for each in said[:10]))
        summary = f"found {found_text}; expected {f'{expected[0]:f}'[:40]}"
        near = [[self._is_near(each, gold) for each in said] for gold in expected]
        if not any(map(all, near)):
            if any(map(any, near)):
                summary += "; `pick` chooses one of several numbers"
            return fail_min(summary)
        if unsure := [each.figure for each in picked if each.value is None]:
            why = f"{excerpt(unsure[0], 40)} cannot be read for sure as one number"
            return skip(why, reason=SkipReason.UNREADABLE)
        return pass_(summary)

    def _picked(self, case: Figures) -> list[Number]:
        said = self._read(case.answer)
        if self.pick != "all":
            return said[:1] if self.pick == "first" else said[-1:]
        asked = list(map(_identity, self._read(case.question)))
        if list(map(_identity, said[:-1])) == asked:  # As in "5 x 1 = 5".
            return said[-1:]
        return [each for each in said if _identity(each) not in asked] or said

    def _is_near(self, said: Decimal, gold: Decimal) -> bool:
        share = Decimal(str(self.rel_tolerance)) * abs(gold)
        return abs(said - gold) <= max(Decimal(str(self.abs_tolerance)), share)

    def _read(self, text: str) -> list[Number]:
        found = numbers_in(without_citations(plain_text(text)), self.decimal)
        return [each for each in found if not each.in_a_name]


def _identity(number: Number) -> Decimal | str:
    return number.figure if number.value is None else number.value
