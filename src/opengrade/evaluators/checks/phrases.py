"""Whether a text holds a phrase, where a number matches only as a whole."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple
from unicodedata import normalize

from opengrade.core.words import find_whole_words
from opengrade.evaluators.numbers import (
    CURRENCY,
    Number,
    as_negatives,
    number_spans,
    numbers_in,
    plain_text,
    without_citations,
)

_DIGITS = re.compile(r"\d+")
_PLAIN_DIGITS = re.compile(r"[\d.,' ]+")
_DECIMALS = re.compile(r"(\d*|[\d,]*(?=\.))([.,])(\d+)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d{4}|\d+/\d+/\d+")
_ZEROS_COUNT = re.compile(r"(?:[.,]\d{3}|\.[1-9]0)$")  # It may be thousands, or a version.
# A currency, a unit or thousands tell an amount, such as $3.10, from a version or a section.
_AMOUNT = re.compile(
    rf"(?:{CURRENCY} ?[\d.,]*|[,']\d\d\d\.\d)\d(?![.,]?\d)|(?<![\w.,])\d[\d.,]*+\s?"
    rf"(?:%|(?:{CURRENCY}|percent|dollars?|euros?|pounds?|k[gm]|cm|m[gm]?)(?!\w))",
    re.IGNORECASE,
)
_LETTER_AFTER = re.compile(r"\d\s?[kmbt]\b", re.IGNORECASE)
_JOINED_DIGITS = re.compile(r"\d[/:^百千万萬億亿兆]")
_LAST_ZERO = re.compile(r"(?<=[.,][1-9])0(?!\d)")
_DECIMAL_MARK = re.compile(r"[.,]\d")
_ASCII_FIGURE = re.compile(r"[0-9]+|[0-9]{1,3}(?:,[0-9]{3})*(?:\.[0-9]+)?")
_OTHER_SPELLING = re.compile(r"[⁄百千万萬億亿兆\u0660-\u1bff]")
_BETWEEN_DIGITS = re.compile(r"[., '](?<=[0-9].)(?=[0-9])")
_SENTENCE_END = re.compile(r" (?<=\. )(?=[A-Z][a-z])")


class _Phrase(NamedTuple):
    """A wanted text with a number, prepared once."""

    plain: str
    fenced: str
    # It is true of any text with a number that could be one of the phrase's.
    digits: Callable[[str], bool] | None


@lru_cache(maxsize=1024)
def _phrase(wanted: str) -> _Phrase:
    plain = plain_text(wanted)
    figures = [number.figure for number in numbers_in(plain)]
    if not figures or not all(map(_ASCII_FIGURE.fullmatch, figures)):
        return _Phrase(plain, _fenced(plain), None)
    significant = [re.sub(r"\D", "", figure).strip("0") or "0" for figure in figures]
    return _Phrase(plain, _fenced(plain), partial(_may_spell, significant))


def _may_spell(significant: list[str], text: str) -> bool:
    """No pattern is compiled for a phrase: each item may have its own, and that is slow."""
    if any(map(_BETWEEN_DIGITS.sub("", text).__contains__, significant)):
        return True
    # A fraction, or a number in another script, may spell the value with other digits.
    return _OTHER_SPELLING.search(text) is not None


def holds(
    text: str, wanted: str, *, case_sensitive: bool, whole_words: bool = False
) -> bool | None:
    """Neither 17 nor -7 holds 7. It is None where that is unsure, as for 3/7 or (7)."""
    find = find_whole_words if whole_words else str.find
    found = _holds(text, wanted, case_sensitive, find)
    if "(" not in text or "(" in wanted or not _DIGITS.search(wanted):
        return found
    plain = plain_text(text)
    signed = as_negatives(plain, keep_asides=True)
    if signed == plain or _holds(signed, wanted, case_sensitive, find) == found:
        return found
    return None


def _holds(
    text: str, wanted: str, case_sensitive: bool, find: Callable[[str, str], int]
) -> bool | None:
    def within(text: str, wanted: str) -> bool:
        if not case_sensitive:
            text, wanted = text.casefold(), wanted.casefold()
        return find(normalize("NFC", text), normalize("NFC", wanted)) >= 0

    text, wanted = text.strip(), wanted.strip()
    if wanted == text or not _DIGITS.search(normalize("NFKC", wanted)):
        return within(text, wanted)
    text = plain_text(text)
    if _holds_as_written(text, wanted, find(text, wanted)):
        return True
    wanted, fenced, digits = _phrase(wanted)
    if digits and not digits(text):
        return False
    if not any(each.isalpha() or each in "[【" for each in wanted):
        text = without_citations(text)
    if _holds_in_turn(text, fenced, digits, within):
        return True
    if _DECIMAL_MARK.search(wanted) and within(_by_value(text), _by_value(wanted)):
        return True
    # A letter may be a scale in one case and a unit in the other, as in 5M and 5m.
    if not case_sensitive and _LETTER_AFTER.search(wanted):
        text, wanted = text.casefold(), wanted.casefold()
        if within(_fenced(text), _fenced(wanted)):
            return True
    if not _JOINED_DIGITS.search(text):
        return False
    return None if within(_fenced(text, in_parts=True), _fenced(wanted, in_parts=True)) else False


def _holds_as_written(text: str, wanted: str, start: int) -> bool:
    """The usual case, which needs no respelling: no number runs over either end of the phrase."""
    if start < 0 or not wanted[0].isalpha():  # A bare number may be a citation, or have a sign.
        return False
    end = start + len(wanted)
    for first, last in number_spans(text):
        if first >= end:
            break
        if first < start < last or first < end < last:
            return False
    return True


def _holds_in_turn(
    text: str, fenced: str, digits: Callable[[str], bool] | None, within: Callable[[str, str], bool]
) -> bool:
    """Reads only the sentences that have the digits, and stops at the first with the phrase."""
    if digits is None or ". " in fenced or "/" in text:
        return within(_fenced(text), fenced)
    sentences = filter(digits, _SENTENCE_END.split(text))
    return any(within(_fenced(each, only=digits), fenced) for each in sentences)


def _by_value(text: str) -> str:
    return _fenced(_AMOUNT.sub(lambda amount: _LAST_ZERO.sub("", amount[0]), text))


def _fenced(text: str, *, in_parts: bool = False, only: Callable[[str], bool] | None = None) -> str:
    """Returns the text with each number in one spelling, between marks that keep it whole.

    A date's parts are numbers of their own and, with `in_parts`, so are a fraction's or a time's.
    """
    pieces, done = [], 0
    for number in numbers_in(text, only=only):
        is_unsure = number.value is None and not _PLAIN_DIGITS.fullmatch(number.figure)
        if _DATE.fullmatch(number.figure) or (in_parts and is_unsure):
            spelled = _DIGITS.sub("\x02\\g<0>\x03", number.figure)
        else:
            sign = "-" if number.negative else ""
            spelled = f"{number.currency}\x02{sign}{_spelling(number)}\x03"
        pieces += [text[done : number.start], spelled]
        done = number.end
    return "".join([*pieces, text[done:]])


def _spelling(number: Number) -> str:
    if number.figure.isdecimal() or "/" in number.figure or number.value is None:
        return number.figure
    if not _PLAIN_DIGITS.fullmatch(number.figure):
        return f"{abs(number.value):f}"
    digits = re.sub("[ ']", "", number.figure)
    if _THOUSANDS.fullmatch(digits):
        digits = digits.replace(",", "")
    if parts := _DECIMALS.fullmatch(digits):
        rest = parts[3] if _ZEROS_COUNT.search(digits) else parts[3].rstrip("0")
        digits = (parts[1] or "0") + (rest and parts[2] + rest)
    return digits
