"""Text as words, in scripts with spaces and without."""

import re
from unicodedata import category, normalize

# Thai, Lao, Myanmar, Khmer, kana and Han. Each of their characters counts as a word.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U000323af"
)
_WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
# As in B12 and can't.
_REST_OF_A_WORD = re.compile(r"\d|['’][tT]\b")
# An object is read as its JSON, which spells white space with letters.
_JSON_SPACES = ("\\n", "\\r", "\\t")


class _Blanks(dict[int, int]):
    """A table for `translate`. It keeps marks, which spell vowels in many scripts."""

    def __missing__(self, code: int) -> int:
        self[code] = code if category(chr(code))[0] in "LMN" else ord(" ")
        return self[code]


_BLANKS = _Blanks()


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


def words(text: str) -> list[str]:
    """Returns the words without their case, and without punctuation or markup."""
    return split_words(_spaced(text))


def letters(text: str) -> str:
    """Returns the words run together, so that line breaks and hyphenation make no difference."""
    return _spaced(text).replace(" ", "")


def find_whole_words(text: str, phrase: str) -> int:
    """As `str.find`, but it passes over a place where the phrase begins or ends within a word."""
    start = text.find(phrase)
    while start >= 0 and (_splits_a_word(text, start) or _splits_a_word(text, start + len(phrase))):
        start = text.find(phrase, start + 1)
    return start


def _splits_a_word(text: str, place: int) -> bool:
    """Only letters with case count: many other scripts have no spaces, or join particles on."""
    if not 0 < place < len(text):
        return False
    if not _has_case(text[place - 1]) or text.endswith(_JSON_SPACES, 0, place):
        return False
    return _has_case(text[place]) or _REST_OF_A_WORD.match(text, place) is not None


def _has_case(character: str) -> bool:
    return character.lower() != character.upper()


def _spaced(text: str) -> str:
    return normalize("NFKC", text).casefold().translate(_BLANKS)
