"""The one grammar of numbers in text, for every metric that compares them."""

import re
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from typing import NamedTuple
from unicodedata import normalize

from opengrade.core.words import UNSPACED

_EXACT = Context(prec=1000)
# The power of ten, by how a scale is written after a number.
_SCALES = {
    2: r"\s?(?i:hundreds?)\b",
    3: r"\s?(?i:thousands?|tausend|mille)\b|\s?k\b|K\b",
    5: r"\s?(?i:lakhs?)\b",
    6: r"\s?(?i:million(?:s|en)?|mill[oó]n(?:es)?|milion[ei]|milh(?:ão|ões)|mio|mn|mln)\b|M\b",
    7: r"\s?(?i:crores?)\b",
    9: r"\s?(?i:billions?|milliard(?:s|en?)?|miliard[oi]|mrd|bn)\b|B\b",
    12: r"\s?(?i:trillions?|tn)\b",
}
_SCALE = re.compile("|".join(f"(?P<e{power}>{written})" for power, written in _SCALES.items()))
# After a sum of money these letters are no units.
_MONEY_SCALES = {"k": 3, "m": 6, "b": 9, "t": 12}
_HAN_SCALES = {"百": 2, "千": 3, "万": 4, "萬": 4, "億": 8, "亿": 8, "兆": 12}
# 千克 is a kilogram and 百分点 a percentage point, so before these a scale is part of a unit.
_HAN_SCALE = "(?:[万萬億亿]|[百千兆](?![克米瓦卡帕伏赫焦字分]))"
_CODES = "USD|EUR|GBP|CHF|CAD|AUD|NZD|INR|CNY|RMB|JPY|SEK|NOK|DKK|PLN|BRL"
CURRENCY = rf"(?:[A-Za-z]{{0,3}}[$£¥฿₠-₿]|(?<![A-Za-z])(?i:{_CODES}|Rs\.?|kr\.?))"
_LETTER = rf"[^\W\d_{UNSPACED}]"
_NUMBER = re.compile(
    rf"""(?P<minus>(?<![\d)%-])(?<!{_LETTER})(?:[-–]|(?<!\d\s)−\s?)|\b(?i:minus|negative)\s|(?<![\d胜勝])[负負])?
    (?:(?P<money>{CURRENCY})\s?(?P<debt>[-−–](?=\.?\d))?)?
    (?P<figure>
        (?P<date>\d{{1,4}}+/\d{{1,2}}/\d{{1,4}}(?!\d))
      | (?P<fraction>(?:\d{{1,9}}+\ )?\d{{1,9}}+[/⁄]\d{{1,9}}(?![.,]?\d))
      | (?P<time>\d\d?:(?!00)\d\d(?::\d\d)?(?!\d))
      | (?P<han>(?:\d{{1,9}}+(?:\.\d{{1,9}}+)?{_HAN_SCALE}{{1,3}}){{2,6}}\d{{0,9}}
          | \d{{1,9}}+{_HAN_SCALE}{{1,3}}\d{{1,9}})
      | (?P<digits>(?:\d{{1,3}}(?:[ ']\d{{3}}(?!\d))+ | (?:(?<![\w.])\.)?\d+) (?:[.,]\d+)*)
        (?: [eE](?P<power>[-+]?\d{{1,3}})\b
          | \s?[×x·⋅]\s?10\^(?P<times>[-−+]?\d{{1,3}})(?!\d)
          | \^(?P<raised>[-−+]?\d+))?
        (?(money)(?:\s?(?P<letter>[kmbtKMBT])\b)?)
        (?P<scales>(?:{"|".join(_SCALES.values())}|{_HAN_SCALE}){{0,3}})
    )""",
    re.VERBOSE,
)
_DIGIT = re.compile(r"\d")
_LONGEST_PREFIX = len("negative US$ .")
_MAY_BE_PREFIX = re.compile(rf"[-−–$£¥฿₠-₿.负負]|minus|negative|{_CODES.lower()}|rs|kr")
_WORD = re.compile(r"[^\W_]")
_IN_A_NAME = re.compile(rf"(?<={_LETTER})(?<!\dx)")

# Markdown, HTML, LaTeX and typography: the characters that announce each, and its plain form.
_MARKUP = [
    (frozenset(signs), re.compile(pattern), plain)
    for signs, pattern, plain in (
        ("‐‑", r"[‐‑]", "-"),
        ("<", r"</?(?:b|strong|i|em|u|code|mark)>", ""),
        ("²³", r"(?<=[^\W\d_])[²³]", ""),  # A unit's power, as in m².
        ("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", r"(?<=\d)(?=[⁻⁰¹²³⁴-⁹])(?<![⁰¹²³⁴-⁹])", "^"),
        ("¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞", r"(?<=\d)(?=[¼-¾⅐-⅞])", " "),
        ("’", r"(?<=\d)’(?=\d)", "'"),
        ("\\", r"\\([$%])", r"\1"),
        ("{", r"(?<=\d)\{([,.])\}", r"\1"),
        ("\\", r"(?<=\d)\\[,;! ]", " "),
        ("\\^⁻⁰¹²³⁴⁵⁶⁷⁸⁹", r"\\(?:times|cdot)|(?<=\d)\s?\*(?=\s?10\^)", "×"),
        ("^", r"(?<=\d)\^[{(]([-+]?\d+)[})]", r"^\1"),
        ("\\", r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1⁄\2"),
        (
            "*",
            r"\*(?:(?<![\d*]\*)\**+(?=[-−$€£¥.]?\d)|(?<=\d\*)\**+(?!\s?\d)|(?<=[-−$€£¥]\*)\**+)",
            "",
        ),
        ("_`", r"(?<!\w)[_`]++(?=[-−]?\d)|(?<=\d)[_`]++(?!\w)", ""),
    )
]
_MARKUP_SIGNS = frozenset[str]().union(*(signs for signs, _, _ in _MARKUP))
_SOURCE = r"(?:\^|\#|(?i:sources?|doc(?:ument)?s?|refs?|passages?|chunks?|quelle|id)[\s:.\#_-]*)"
_CITATION = re.compile(
    rf"""(?=[\[(【h])(?:
      (?:(?<=[^\s:=\[,])|(?<=[^\s:=\[,]\ ))\[\d+(?:\s?[-–,;]\s?\d+)*\](?:\([^()\s]{{1,2000}}\))?
    | [\[(]{_SOURCE}\d[^\[\]()\n]{{0,80}}[\])]
    | \[[^\[\]\n]{{0,200}}\w\.[A-Za-z]{{2,5}}(?:[\#,:\s][^\[\]\n]{{0,80}})?\]
    | 【\d[^】]{{0,80}}】 | https?://[^\s)\]]+)""",
    re.VERBOSE,
)
_IN_PARENTHESES = re.compile(
    rf"""(?<![\d)])(?<!{_LETTER})(?P<outer>{CURRENCY}\s?)?
    \(\s?(?P<inner>(?:{CURRENCY}\s?)?\.?\d[\d.,' ]{{0,40}}+
        (?:%|[kmbt]|{CURRENCY}|{"|".join(_SCALES.values())})?)\s?\)
    (?![ -]?\d{{3}}[ .-]\d)  # A telephone's area code.
    """,
    re.VERBOSE,
)
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")
_IN_WORDS = re.compile(
    r"\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|dozen|hundred"
    r"|(?:twen|thir|four?|for|fif|six|seven|eigh|nine)(?:teen|ty))"
    r"(?:[ -](?:thousand|million|billion))*(?: (?:per ?cent|dollars?|euros?|pounds?))? $",
    re.IGNORECASE,
)
# An aside follows what it is about. A stated figure follows a verb, a preposition or a hedge.
_BEFORE_AN_ASIDE = re.compile(
    r"\b(?!(?:is|are|was|were|be|been|equals?|totall?ed|of|to|at|by|from|and"
    r"|only|just|about|around|nearly|almost|roughly|approx(?:imately)?)\b)\w+[*\"”]* $",
    re.IGNORECASE,
)


class Number(NamedTuple):
    """One number of a text that `plain_text` has prepared."""

    # None if it cannot be read for sure, as `3/4` may be a fraction or a date.
    value: Decimal | None
    # Its digits and scales as they are written, without its sign or currency.
    figure: str
    negative: bool
    currency: str
    # It is joined to letters, as in CO2 or v1.2.
    in_a_name: bool
    start: int
    end: int


def plain_text(text: str) -> str:
    """Returns the text with its numbers spelled without markup."""
    if present := _MARKUP_SIGNS.intersection(text):
        for signs, markup, plain in _MARKUP:
            if signs & present:
                text = markup.sub(plain, text)
    return normalize("NFKC", text)


def without_citations(text: str) -> str:
    """Returns the text less markers such as `[1]`, `[Source 1]` or `[faq.pdf#page=3]`, and URLs."""
    may_cite = "[" in text or "(" in text or "【" in text or "://" in text
    return _CITATION.sub(" ", text) if may_cite else text


def as_negatives(text: str, *, keep_asides: bool = False) -> str:
    """Returns a plain text as an accountant reads it, to whom `(200)` is -200.

    A year after a name stays, and so does the figure in "two hundred (200) days". With
    `keep_asides`, so does any that follows a noun, as in "the Basic plan ($20)".
    """

    def negated(found: re.Match[str]) -> str:
        before = text[max(found.start() - 60, 0) : found.start()]
        if not found["outer"]:
            if _IN_WORDS.search(before):
                return found[0]
            if keep_asides and _BEFORE_AN_ASIDE.search(before):
                return found[0]
            name = before.rstrip(" .!?") + " "  # As in "Smith et al. (2020)".
            if _YEAR.fullmatch(found["inner"]) and _BEFORE_AN_ASIDE.search(name):
                return found[0]
        return f" -{found['outer'] or ''}{found['inner']}"

    return _IN_PARENTHESES.sub(negated, text) if "(" in text else text


def numbers_in(
    text: str, decimal: str = ".", only: Callable[[str], bool] | None = None
) -> Iterator[Number]:
    """Yields the numbers of a plain text, or those whose figure passes `only`.

    `decimal` settles one such as 1,234.
    """
    for found in _matches(text):
        if only and not only(found["figure"]):
            continue
        figure, negative = found["figure"], bool(found["minus"] or found["debt"])
        value = _value(found, decimal)
        if value is not None:
            value = (value.copy_negate() if negative and value else value).normalize(_EXACT)
        in_a_name = found.start() == found.start("figure") and _IN_A_NAME.match(text, found.start())
        yield Number(value, figure, negative, found["money"] or "", bool(in_a_name), *found.span())


def number_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields where each number of a plain text starts and ends, with its sign and scales."""
    return map(re.Match.span, _matches(text))


def _matches(text: str) -> Iterator[re.Match[str]]:
    """The grammar is slow to pass over words, so it is only tried just ahead of a digit."""
    done = 0
    while digit := _DIGIT.search(text, done):
        start = max(done, digit.start() - _LONGEST_PREFIX)
        if not _MAY_BE_PREFIX.search(text[start : digit.start()].lower()):
            start = digit.start()
        if not (found := _NUMBER.search(text, start)):
            return
        yield found
        done = found.end()


def _value(found: re.Match[str], decimal: str) -> Decimal | None:
    if found["figure"].isdecimal():
        return Decimal(found["figure"])
    if found["fraction"]:
        is_all = not (
            _WORD.search(found.string, 0, found.start()) or _WORD.search(found.string, found.end())
        )
        return _fraction(found["fraction"]) if is_all or "⁄" in found["fraction"] else None
    if found["han"]:
        return _han(found["han"])
    if not found["digits"] or (value := _digits(found["digits"], decimal)) is None:
        return None
    if found["raised"]:
        if value != 10 or len(found["raised"]) > 4:
            return None
        value = Decimal(1)
    power = found["power"] or found["times"] or found["raised"] or "0"
    scale = sum(int(str(each.lastgroup)[1:]) for each in _SCALE.finditer(found["scales"]))
    scale += sum(_HAN_SCALES.get(each, 0) for each in found["scales"])
    scale += _MONEY_SCALES.get((found["letter"] or "").lower(), 0)
    return value.scaleb(int(power.replace("−", "-")) + scale, _EXACT)


def _digits(written: str, decimal: str) -> Decimal | None:
    digits = re.sub("[ ']", "", written)
    groups, marks = re.split("[.,]", digits), re.findall("[.,]", digits)
    fraction = "0"
    if marks and marks.count(marks[-1]) == 1:
        thousands = len(groups[-1]) == 3 and len(groups[0]) <= 3 and groups[0].strip("0")
        if len(marks) > 1 or not thousands or marks[0] == decimal:
            fraction = groups.pop()
    if len(groups) > 1 and len(groups[-1]) != 3:  # A date, a version or a list, such as 1.5.2024.
        return None
    return Decimal(f"{''.join(groups) or 0}.{fraction}")


def _fraction(written: str) -> Decimal | None:
    *whole, above, below = map(Decimal, re.split("[ /⁄]", written))
    return sum(whole, above / below) if below else None


def _han(written: str) -> Decimal | None:
    """Reads 3万5000 and 1億2千万. In speech 3万5 is 35000, so that is not read."""
    if re.search(r"\D\d$", written):
        return None
    total = section = Decimal(0)
    for digits, scale in re.findall(r"([\d.]*)([^\d.]|$)", written):
        number, power = Decimal(digits or 0), _HAN_SCALES.get(scale, 0)
        if power < _HAN_SCALES["万"]:
            section += number.scaleb(power)
        elif digits or section:
            total, section = total + (section + number).scaleb(power), Decimal(0)
        else:  # As in 万亿.
            total = total.scaleb(power)
    return total + section
