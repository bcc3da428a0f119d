"""Checks of a short answer that need not match its reference to the letter."""

import re
import string
from collections import Counter
from decimal import Context, Decimal
from typing import Literal
from unicodedata import normalize

from pydantic import Field, NonNegativeFloat

from opengrade.core.result import EvaluationResult, SkipReason, fail_min, pass_, scored, skip
from opengrade.core.words import split_words
from opengrade.evaluators.base import Check
from opengrade.evaluators.checks.text import Referenced

# SQuAD's marks, and those of other languages, which its English never meets.
_OTHER_MARKS = "\u3000-\u3004\u3008-\u3020\u30fb¡¿،؛؟۔।॥။၊។።։"
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}{_OTHER_MARKS}]")
_FULL_WIDTH = re.compile("[\uff00-\uffef]+")
_EXACT = Context(prec=1000)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
# The power of ten, by how a scale is written after a number.
_SCALES = {
    2: r"\s?(?i:hundreds?)\b|百",
    3: r"\s?(?i:thousands?|tausend|mille)\b|\s?k\b|K\b|千",
    4: "[万萬]",
    5: r"\s?(?i:lakhs?)\b",
    6: r"\s?(?i:million(?:s|en)?|mill[oó]n(?:es)?|milion[ei]|milh(?:ão|ões)|mio|mn|mln)\b|M\b",
    7: r"\s?(?i:crores?)\b",
    8: "[億亿]",
    9: r"\s?(?i:billions?|milliard(?:s|en?)?|miliard[oi]|mrd|bn)\b|B\b",
    12: r"\s?(?i:trillions?|tn)\b|兆",
}
# After a sum of money these letters are no units.
_MONEY_SCALES = {"k": 3, "m": 6, "b": 9, "t": 12}
_SCALE = re.compile("|".join(f"(?P<e{power}>{written})" for power, written in _SCALES.items()))
_MARKER = re.compile(r"(?<=\S) ?\[(?:\^|doc ?)?\d+(?:, ?\d+)*\]|【\d[^】]{0,40}】")
_UNIT_POWER = re.compile(r"(?<=[^\W\d_])[²³]")
_RAISED = re.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹])(?<![⁰¹²³⁴-⁹])")
_FIGURE = re.compile(
    r"""(?P<minus>(?<![\w)%-])[-−–]|\b(?i:minus|negative)\s)? (?P<money>[$€£¥])?
    (?P<digits>(?:\d{1,3}(?:[ ']\d{3}(?!\d))+ | (?:(?<![\w.])\.)?\d+) (?:[.,]\d+)*)
    (?:[eE](?P<power>[-+]?\d{1,3})\b)?
    (?(money)(?:\s?(?P<letter>[kmbtKMBT])\b)?)"""
    f"(?P<scales>(?:{'|'.join(_SCALES.values())}){{0,3}})",
    re.VERBOSE,
)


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

    It reads signs, thousands separators, exponents and scales such as `1.2 million` or `5k`, but
    not units or numbers in words. Citation markers are passed over, and so by default are numbers
    that repeat the question. An item whose reference is not one number does not apply.
    """

    kind = "numeric_match"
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
        expected = [
            found[0] for text in case.references if len(set(found := self._read(text))) == 1
        ]
        if not expected:
            return skip("the reference is not one number", reason=SkipReason.NOT_APPLICABLE)
        said = self._read(case.answer)
        if self.pick == "all":
            asked = self._read(case.question)
            restated = said[:-1] == asked  # As in "5 x 1 = 5".
            said = said[-1:] if restated else [each for each in said if each not in asked] or said
        else:
            said = said[:1] if self.pick == "first" else said[-1:]
        if not said:
            return fail_min("the answer holds no number")
        found_text = ", ".join(dict.fromkeys(f"{each:f}"[:40] for each in said[:10]))
        summary = f"found {found_text}; expected {f'{expected[0]:f}'[:40]}"
        near = [[self._is_near(each, gold) for each in said] for gold in expected]
        if any(map(all, near)):
            return pass_(summary)
        return fail_min(summary + "; `pick` chooses one of several numbers" * any(map(any, near)))

    def _is_near(self, said: Decimal, gold: Decimal) -> bool:
        share = Decimal(str(self.rel_tolerance)) * abs(gold)
        return abs(said - gold) <= max(Decimal(str(self.abs_tolerance)), share)

    def _read(self, text: str) -> list[Decimal]:
        plain = normalize("NFKC", _RAISED.sub("^", _UNIT_POWER.sub("", text)))
        found = _FIGURE.finditer(_MARKER.sub(" ", plain))
        return [number for each in found for number in self._values(each)]

    def _values(self, found: re.Match[str]) -> list[Decimal]:
        digits = re.sub("[ ']", "", found["digits"])
        groups, marks = re.split("[.,]", digits), re.findall("[.,]", digits)
        fraction = "0"
        if marks and marks.count(marks[-1]) == 1:
            thousands = len(groups[-1]) == 3 and len(groups[0]) <= 3 and groups[0].strip("0")
            if len(marks) > 1 or not thousands or marks[0] == self.decimal:
                fraction = groups.pop()
        if len(groups) > 1 and len(groups[-1]) != 3:  # A date or a list, such as 1.5.2024.
            return [Decimal(group or 0) for group in re.split("[.,]", digits)]
        scale = sum(int(str(each.lastgroup)[1:]) for each in _SCALE.finditer(found["scales"]))
        scale += _MONEY_SCALES.get((found["letter"] or "").lower(), 0)
        sign, power = "-" * bool(found["minus"]), int(found["power"] or 0) + scale
        return [Decimal(f"{sign}{''.join(groups) or 0}.{fraction}E{power}").normalize(_EXACT)]
