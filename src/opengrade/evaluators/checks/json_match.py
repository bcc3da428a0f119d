"""The check of a structured answer against its reference."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from opengrade.core.encoding import Json
from opengrade.core.item import EvaluationSample
from opengrade.core.result import EvaluationResult, Result, SkipReason, fail_min, scored, skip
from opengrade.core.text import short_name
from opengrade.datasets.literals import structure
from opengrade.datasets.returned import json_in
from opengrade.evaluators.base import Doubt
from opengrade.evaluators.checks.fields import (
    ABSENT,
    OUTCOMES,
    Compared,
    FieldComparer,
    FieldOptions,
    first_faults,
)
from opengrade.evaluators.checks.text import Values
from opengrade.evaluators.facts import FACTS

# Keys of a result's metadata: the counts of `OUTCOMES` by field, and the fields with a fault.
FIELD_COUNTS, FAULTY_FIELDS = "field_counts", "faulty_fields"


class JsonMatch(FieldOptions[Values]):
    """Share of the fields in which the answer, as an object or as JSON text, equals the reference.

    Each value is right, wrong, missing or invented, and the score is the share that is right.
    20 is 20.0, and is not "20"; `true` is not 1. Null, an empty list and an absent key are the
    same, and earn nothing. A list's members are paired with the closest ones. Text must be JSON
    and nothing else, so a code fence scores 0. A run gives each field's accuracy.
    """

    kind = "json_match"

    def score(self, case: Values) -> EvaluationResult:
        if not (references := _structured(case.expected_values)):
            return skip("the reference is no JSON object or list", reason=SkipReason.UNREADABLE)
        said = json_in(case.answer_value)
        if not isinstance(said, dict | list):
            why = "the answer is no JSON object or list"
            if isinstance(said, str) and said.lstrip().startswith("```"):
                why += ", as it is in a code fence"
            return fail_min(why, **self._missing(references))
        results = [self._against(each, said) for each in references]
        return max(results, key=lambda result: result.score or 0)

    def doubts(self, results: Iterable[Result]) -> list[Doubt]:
        """Ignoring every field would pass every item."""
        if not self.ignore_fields:
            return []
        if any(result.metadata.get(outcome) for result in results for outcome in OUTCOMES):
            return []
        message, remedy = "no item has a field left to compare", "ignore fewer fields"
        return [Doubt(setting="ignore_fields", message=message, remedy=remedy)]

    def without_answer(self, sample: EvaluationSample, failed: bool) -> Json:
        references = _structured(FACTS["expected_values"].read(sample) or ())
        return self._missing(references) if failed and references else {}

    def _missing(self, references: list[Any]) -> Json:
        return _counts(list(FieldComparer(self, skips_empty=True).compare(references[0], ABSENT)))

    def _against(self, reference: Any, said: Any) -> EvaluationResult:
        values = list(FieldComparer(self, skips_empty=True).compare(reference, said))
        counts = _counts(values)
        if not values:
            return scored(1, "no value was expected or given", **counts)
        faults = [each.described("the answer") for each in values if each.outcome != "right"]
        tally = ", ".join(f"{counts[each]} {each}" for each in OUTCOMES if counts[each])
        summary = f"{tally}: {first_faults(faults)}" if faults else tally
        return scored(counts["right"] / len(values), summary, **counts)


def _structured(references: Sequence[Any]) -> list[Any]:
    return [each for each in map(structure, references) if isinstance(each, dict | list)]


def _counts(values: list[Compared]) -> Json:
    totals = Counter(each.outcome for each in values)
    by_field: dict[str, list[int]] = {}
    for each in values:
        by_field.setdefault(short_name(each.field), [0] * 4)[OUTCOMES.index(each.outcome)] += 1
    faulty = [field for field, (_, *faults) in by_field.items() if any(faults)]
    return {each: totals[each] for each in OUTCOMES} | {
        FIELD_COUNTS: by_field,
        FAULTY_FIELDS: faulty,
    }
