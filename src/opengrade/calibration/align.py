"""Drafts instructions from a judge's disagreements with people, and tests them on other labels."""

from collections import Counter
from collections.abc import Sequence
from math import comb
from typing import Literal, NamedTuple

from pydantic import BaseModel

from opengrade.calibration.agreement import (
    MIN_PER_LABEL,
    Interval,
    agreement,
    balanced_accuracy,
    first_half,
    thresholds_for,
)
from opengrade.calibration.bench import Bench
from opengrade.core.encoding import Json, digest, text_of
from opengrade.core.errors import ErrorType, InputError, OpengradeError, ScoringError
from opengrade.core.item import Item
from opengrade.core.result import ERROR, PASS, TOLERANCE, Result
from opengrade.core.text import clipped
from opengrade.core.usage import Budget, Usage
from opengrade.evaluators.content import JudgedContent
from opengrade.evaluators.metrics import MetricEntry, ResolvedMetric
from opengrade.evaluators.runner import Runner
from opengrade.llm.forms import Statements
from opengrade.llm.session import Ask
from opengrade.llm.steps import Step

# A gain must be one that chance would give at most this often.
CHANCE = 0.05
SHOWN_DISAGREEMENTS = 20
SHOWN_AGREEMENTS = 6
SHOWN_CHARS = 3000
# These come from one item's text, so asking again would not help. A few of them count as not
# passed. Any other error stops the work.
_ABOUT_THE_ITEM = (
    ErrorType.JUDGE_OUTPUT_INVALID,
    ErrorType.OUTPUT_TRUNCATED,
    ErrorType.CONTENT_FILTERED,
    ErrorType.CONTEXT_OVERFLOW,
)


class AlignStep(Step):
    package = __package__


DRAFT = AlignStep("align", ("task", "disagreements", "agreements"), fields={"rules": Statements()})


class Example(NamedTuple):
    item: Item
    good: bool
    note: str = ""


class Alignment(BaseModel):
    metric: str
    outcome: Literal["better", "within_noise", "not_better", "nothing_to_change"]
    drafted_on: int
    checked_on: int
    left_out: int  # To keep within the limit on calls.
    disagreements: int  # In the part that was drafted on.
    rules: list[str]
    # Balanced accuracy on the labels that neither the draft nor the threshold saw.
    before: Interval | None = None
    after: Interval | None = None
    mended: int = 0
    broken: int = 0
    chance: float | None = None
    # The metrics entry to adopt, only if it is better.
    entry: Json | None = None
    usage: Usage


def _judged(bench: Bench, metric: ResolvedMetric, examples: Sequence[Example]) -> list[Result]:
    """At a threshold of 0, a result fails only if it would at any threshold."""
    runner = Runner([metric.model_copy(update={"threshold": 0.0})])
    rows = bench.score([(runner, each.item) for each in examples], use_cache=True)
    results = [each[metric.name] for each in rows]
    errors = [result for result in results if result.label == ERROR]
    for result in errors:
        if result.metadata["error_type"] not in _ABOUT_THE_ITEM or len(errors) > len(results) / 10:
            raise _stopped(result.explanation)
    return results


def _draft(bench: Bench, metric: ResolvedMetric, sections: dict[str, str]) -> list[str]:
    assert metric.judge
    sampling = metric.judge.sampling
    try:
        reply = bench.ask(lambda session: Ask(session.for_item(), sampling)(DRAFT, **sections))
    except ScoringError as problem:
        raise _stopped(str(problem)) from None
    return [clipped(rule, 500) for rule in reply["rules"][:8]]


def _stopped(why: str | None) -> OpengradeError:
    return OpengradeError(f"align stopped: {why}. The replies so far are cached for another try")


def align(bench: Bench, examples: Sequence[Example], entry: MetricEntry) -> Alignment:
    """One candidate is chosen on half of the questions, and only that one meets the other half."""
    [present] = bench.judges(entry)
    content = JudgedContent(present)
    first, second = _halves(examples, content, bench.budget)
    results = _judged(bench, present, first)
    wrong = sum(good != passed for good, passed in _pairs(first, results, present.threshold))
    evidence = _evidence(content, first, results, present.threshold)
    found = Alignment(
        metric=present.name,
        outcome="nothing_to_change",
        drafted_on=len(first),
        checked_on=len(second),
        left_out=len(examples) - len(first) - len(second),
        disagreements=wrong,
        rules=_draft(bench, present, evidence) if wrong else [],
        usage=Usage(),
    )
    candidates = [(present, results)]
    if found.rules:
        lines = [present.config.get("instructions"), *(f"- {rule}" for rule in found.rules)]
        config = present.config | {"instructions": "\n".join(filter(None, lines))}
        [steered] = bench.judges(present.as_entry(config=config))
        candidates.append((steered, _judged(bench, steered, first)))

    def merit(candidate: tuple[ResolvedMetric, list[Result], float]) -> tuple[float, bool, float]:
        metric, scored, bar = candidate
        accuracy = balanced_accuracy(_pairs(first, scored, bar))
        return round(accuracy, 9), metric is present, -abs(bar - present.threshold)

    best, _, bar = max(
        (
            (metric, scored, bar)
            for metric, scored in candidates
            for bar in thresholds_for((each.score or 0.0 for each in scored), present.threshold)
        ),
        key=merit,
    )
    if best is not present or bar != present.threshold:
        as_is = _judged(bench, present, second)
        changed = as_is if best is present else _judged(bench, best, second)
        _compare(found, _pairs(second, as_is, present.threshold), _pairs(second, changed, bar))
    if found.outcome == "better":
        adopted = present.as_entry(config=best.config, threshold=bar)
        found.entry = adopted.model_dump(exclude_defaults=True)
    found.usage = bench.usage
    return found


def _halves(
    examples: Sequence[Example], content: JudgedContent, budget: Budget
) -> tuple[list[Example], list[Example]]:
    """Splits by question. If the calls do not reach, the commoner label gives way first."""
    # Each item is judged twice, and a step that only prepares is answered from the cache.
    calls = sum(1 if step.preparatory else 2 for step in content.judge.steps)
    most = len(examples) if budget.max_calls is None else (budget.max_calls - 1) // calls
    choosing = first_half(text_of(each.item.get("input")) for each in examples)
    places, seen = [], Counter[tuple[bool, bool]]()
    for each in sorted(examples, key=lambda each: digest(content.of(each.item))):
        cell = text_of(each.item.get("input")) in choosing, each.good
        seen[cell] += 1
        places.append((seen[cell], cell[0], each))
    if len(seen) < 4 or min(seen.values()) < MIN_PER_LABEL:
        good = sum(each.good for each in examples)
        raise InputError(
            f"there are too few labels to align: {good} pass and {len(examples) - good} fail. Each "
            f"half of the questions needs {MIN_PER_LABEL} of both, and 50 labels are a fair start"
        )
    if most < 4 * MIN_PER_LABEL:
        raise InputError(f"align needs --max-calls of {4 * MIN_PER_LABEL * calls + 1} at least")
    kept = sorted(places, key=lambda place: place[0])[:most]
    return [e for _, first, e in kept if first], [e for _, first, e in kept if not first]


def _evidence(
    content: JudgedContent, examples: Sequence[Example], results: Sequence[Result], threshold: float
) -> dict[str, str]:
    agreed, disputed = list[str](), list[str]()
    pairs = _pairs(examples, results, threshold)
    for each, result, (_, passed) in zip(examples, results, pairs, strict=True):
        read = (content.of(each.item) or {}).items()
        told = {name: clipped(text_of(value), SHOWN_CHARS) for name, value in read}
        told |= {"judge": "pass" if passed else "fail", "judge_reason": _reason(result)}
        told |= {"person": "pass" if each.good else "fail", "person_note": each.note}
        side = agreed if each.good == passed else disputed
        side.append(text_of({name: text for name, text in told.items() if text}))
    judge = content.judge
    task = [step.task for step in judge.steps if not step.preparatory] + [judge.instructions or ""]
    return {
        "task": "\n".join(task).strip(),
        "disagreements": "\n".join(disputed[:SHOWN_DISAGREEMENTS]),
        "agreements": "\n".join(agreed[:SHOWN_AGREEMENTS]),
    }


def _reason(result: Result) -> str:
    notes = (claim.get("reasoning") for claim in result.metadata.get("claims") or ())
    return clipped("; ".join(filter(None, [result.explanation, *notes])), SHOWN_CHARS)


def _pairs(
    examples: Sequence[Example], results: Sequence[Result], threshold: float
) -> list[tuple[bool, bool]]:
    """Returns each label with whether its result would pass. One without a score does not."""
    return [
        (each.good, result.label == PASS and (result.score or 0.0) >= threshold - TOLERANCE)
        for each, result in zip(examples, results, strict=True)
    ]


def _compare(
    found: Alignment, before: list[tuple[bool, bool]], after: list[tuple[bool, bool]]
) -> None:
    moved = [
        (good, now == good)
        for (good, was), (_, now) in zip(before, after, strict=True)
        if was != now
    ]
    found.before, found.after = (agreement(each).balanced_accuracy for each in (before, after))
    found.mended = sum(right for _, right in moved)
    found.broken = len(moved) - found.mended
    found.chance = chance_of(moved, Counter(good for good, _ in before))
    if balanced_accuracy(after) <= balanced_accuracy(before) + TOLERANCE:
        found.outcome = "not_better"
    else:
        found.outcome = "better" if found.chance <= CHANCE else "within_noise"


def chance_of(moved: Sequence[tuple[bool, bool]], labels: Counter[bool]) -> float:
    """Returns how often coin flips would gain as much balanced accuracy: an exact paired test.

    `moved` holds each changed verdict's label, and whether it is now right.
    """
    good, bad = (sum(label == side for label, _ in moved) for side in (True, False))
    gain = sum(labels[not label] for label, right in moved if right)
    ways = sum(
        comb(good, i) * comb(bad, j)
        for i in range(good + 1)
        for j in range(bad + 1)
        if i * labels[False] + j * labels[True] >= gain
    )
    return float(ways / 2 ** len(moved))
