"""Checks on the text of the answer."""

from typing import Any
from unicodedata import normalize

from pydantic import Field, PositiveInt

from opengrade.core.result import EvaluationResult, SkipReason, fail_min, pass_, skip
from opengrade.datasets.returned import json_in
from opengrade.evaluators.base import Check, View
from opengrade.evaluators.checks.phrases import holds
from opengrade.evaluators.patterns import UserPattern, matches

CASE_SENSITIVE = Field(default=True, description="Whether letter case must match.")
_UNSURE = skip(
    "the expected number stands in a form that cannot be read for sure, such as 3/4, 9:30 or (7)",
    reason=SkipReason.UNREADABLE,
)


class Answer(View, frozen=True):
    answer: str


class Values(View, frozen=True):
    expected_values: tuple[Any, ...]
    answer_value: Any


class Referenced(Answer, frozen=True):
    references: tuple[str, ...]


class Required(Answer, frozen=True):
    must_contain: tuple[str, ...]


def _comparable(text: str, case_sensitive: bool) -> str:
    text = normalize("NFC", text.strip())
    return text if case_sensitive else normalize("NFC", text.casefold())


class ExactMatch(Check[Values]):
    """Whether the answer equals the reference.

    Text is trimmed and Unicode-normalised (NFC). JSON values compare by type, so `1`, `"1"` and
    `true` all differ, and the order of an object's keys does not matter. Text that is a JSON
    object or list is compared as that value.
    """

    kind = "exact_match"
    version = 3
    binary = True
    case_sensitive: bool = CASE_SENSITIVE

    def score(self, case: Values) -> EvaluationResult:
        said = self._typed(json_in(case.answer_value))
        if any(said == self._typed(json_in(each)) for each in case.expected_values):
            return pass_("the answer equals the reference")
        return fail_min("the answer differs from the reference")

    def _typed(self, value: Any) -> Any:
        if isinstance(value, str):
            return _comparable(value, self.case_sensitive)
        if isinstance(value, dict):
            return {normalize("NFC", key): self._typed(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._typed(each) for each in value]
        return (isinstance(value, bool), value)  # Python holds True equal to 1.


class Contains(Check[Answer]):
    """Whether the answer contains the reference or, if it is set, `value`.

    A reference matches whole words, so "I do not know" does not contain "no", nor "can't" "can".
    It reads no meaning: "not refundable" and "non-refundable" contain "refundable". `value` may be
    part of a word, as may any text in a script without letter case, such as Chinese or Korean.

    A number matches whole: "17", "-$7", "7 million" and the citation "[Source 7]" do not contain
    "7", and "7.00" does, as "1,000" does "1000". "3.10" contains "3.1" only beside a currency, `%`
    or a unit such as `kg`, since it may be a version. Whether "3/7" holds 7 is unknown, as it is
    for "it was (7)", which may be negative; an aside such as "the Basic plan ($7)" holds it. To
    compare any number by value, use `numeric_match`.
    """

    kind = "contains"
    version = 4
    binary = True
    value: str | None = Field(
        default=None, pattern=r"\S", description="Text to look for in place of the reference."
    )
    case_sensitive: bool = CASE_SENSITIVE

    @property
    def view(self) -> type[Answer]:
        return Answer if self.value else Referenced

    def score(self, case: Answer) -> EvaluationResult:
        wanted = case.references if isinstance(case, Referenced) else (str(self.value),)
        found = [
            holds(case.answer, each, case_sensitive=self.case_sensitive, whole_words=not self.value)
            for each in wanted
        ]
        if any(found):
            return pass_("the answer contains the expected text")
        if None in found:
            return _UNSURE
        return fail_min("the answer lacks the expected text")


class MustContain(Check[Required]):
    """Whether the answer contains every string of `metadata.must_contain`, in any letter case.

    A string may be part of a word, so "refunds" contains "refund". A number does not match inside
    another: "17 days" does not contain "7 days".
    """

    kind = "must_contain"
    version = 4
    binary = True

    def score(self, case: Required) -> EvaluationResult:
        found = {text: holds(case.answer, text, case_sensitive=False) for text in case.must_contain}
        if missing := [text for text, is_held in found.items() if is_held is False]:
            return fail_min(f"the answer lacks {', '.join(map(repr, missing))}", missing=missing)
        if None in found.values():
            return _UNSURE
        return pass_("the answer contains every required string")


class Regex(Check[Answer]):
    """Whether a regular expression matches somewhere in the trimmed answer.

    A search that takes over a second is an ERROR for that item.
    """

    kind = "regex"
    binary = True
    pattern: UserPattern = Field(description="In Python's syntax; anchor it with `^` and `$`.")
    case_sensitive: bool = CASE_SENSITIVE
    must_match: bool = Field(default=True, description="If false, a match is the failure.")

    def score(self, case: Answer) -> EvaluationResult:
        pattern = normalize("NFC", self.pattern if self.case_sensitive else f"(?i){self.pattern}")
        matched = bool(matches(pattern, _comparable(case.answer, True)))
        outcome = pass_ if matched == self.must_match else fail_min
        return outcome(f"the pattern {'matches' if matched else 'does not match'}")


class MaxLength(Check[Answer]):
    """Whether the answer has at most `max_chars` characters. JSON is measured as text."""

    kind = "max_length"
    binary = True
    max_chars: PositiveInt = Field(description="The longest acceptable answer.")

    def score(self, case: Answer) -> EvaluationResult:
        length, limit = len(case.answer), self.max_chars
        outcome = pass_ if length <= limit else fail_min
        return outcome(f"{length} characters, limit {limit}", length=length, max_chars=limit)
