"""The rule `max_drop`: has a metric fallen too far below its baseline?"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

from opengrade.core.result import TOLERANCE
from opengrade.gate.comparison import Cases, Change, Comparison, Difference, Unknown
from opengrade.gate.moments import LEVEL, Moments, chance_of_fall
from opengrade.gate.noise import CAUGHT, FALSE_REDS
from opengrade.gate.pairs import ENOUGH_PAIRS
from opengrade.gate.policy import MOST, Bounds
from opengrade.gate.unknown import is_met, remedies_for, share_to_state
from opengrade.gate.verdict import Finding, FindingsOf, Reason, Remedy, Verdict

DROP = "max_drop"
RESCORE = Remedy(code="rescore")
ACCEPT = Remedy(code="accept")

_NORMAL = NormalDist()


class DropRule(NamedTuple):
    """One metric's `max_drop`, on the whole run or on one group."""

    name: str
    bounds: Bounds
    # Its share of how often equal systems may fail the gate's `significant` rules.
    level: float = LEVEL
    # The user's own process computed the metric.
    own_code: bool = False
    # The highest `min_scored` that the run meets, which counts its trials and turns apart.
    scored_share: float = 1.0

    @property
    def limit(self) -> float:
        return self.bounds.max_drop or 0.0

    def is_too_far(self, mean: float) -> bool:
        return mean < -self.limit - TOLERANCE

    def is_broken(self, mean: float, moments: Moments) -> bool:
        if not self.is_too_far(mean):
            return False
        return not self.bounds.significant or chance_of_fall(moments) < self.level


def obstacle(comparison: Comparison, rule: DropRule) -> Finding | None:
    """Says why this metric cannot be held to its baseline at all."""
    found = FindingsOf(rule.name, DROP)
    if rule.name not in comparison.metrics:
        return found.unsure("new_metric", [RESCORE])
    differing = [m for m in comparison.mismatches if m.metric == rule.name and m.shapes_scores]
    if not differing or rule.bounds.allows("judge"):
        return None
    # Scoring the same answers again cannot mend a difference in how they were got.
    of_answers = [each for each in differing if each.field in ("each_turn", "simulator")]
    first = (of_answers or differing)[0]
    steps = [ACCEPT if of_answers else RESCORE, Remedy(code="allow_judge")]
    return found.unsure(
        "mismatch", steps, field=first.field, was=first.baseline, now=first.candidate
    )


def by_drop(comparison: Comparison, found: Difference | None, rule: DropRule) -> Iterator[Finding]:
    """Beside an obstacle it tells what else is unknown, so that one round can settle it all."""
    blocked = obstacle(comparison, rule)
    if blocked:
        yield blocked
    if found:
        finding = judge_drop(found, rule)
        if not blocked or finding.causes:
            yield finding


class _Span(NamedTuple):
    """What a mean difference may be, given its unknown items."""

    known: Moments
    low: float
    high: float
    # The differences that would make a fall look surest, and least sure.
    surest: Moments
    least_sure: Moments
    causes: list[Reason]


def judge_drop(found: Difference, rule: DropRule) -> Finding:
    """It must hold over all pairs, and over just those that both applications answered."""
    assert found.cases, "the gate reads a whole analysis, never a run's brief one"
    bounds, findings = rule.bounds, FindingsOf(rule.name, DROP)
    due = found.baseline_eligible - (found.dropped if bounds.allows("dataset") else 0)
    accepts = is_met(found.pairs, due, bounds.min_scored)
    whole = _span(found.cases, bounds, accepts)
    spans = {"all": whole}
    if found.answered and (answered := _span(found.answered, bounds, accepts)).known.n:
        spans["answered"] = answered
    share = min(share_to_state(found.pairs, due), rule.scored_share)

    if found.pairs:
        for over, span in spans.items():
            if rule.is_broken(span.high, span.least_sure):
                return _with_noise(
                    findings.failed("fell", **_figures(found, span, rule, over)), found
                )
    least = MOST if bounds.min_scored is None else bounds.min_scored
    if not found.pairs or not is_met(found.pairs, due, least):
        causes = whole.causes + _baseline_skips(found)
        steps = remedies_for(causes, share, own_code=rule.own_code) if causes else [ACCEPT]
        return findings.unsure("few_pairs", steps, causes, pairs=found.pairs, of=due, least=least)
    for over, span in spans.items():
        if rule.is_broken(span.low, span.surest):
            steps = remedies_for(whole.causes, share, own_code=rule.own_code)
            figures = _figures(found, span, rule, over) | {"low": span.low, "high": span.high}
            return findings.unsure("drop_unknown", steps, whole.causes, **figures)
    # Nothing falls below a baseline whose application was down.
    if not is_met(found.pairs - found.baseline_missing_outputs, due, least):
        count = found.baseline_missing_outputs
        return findings.unsure("baseline_unanswered", [ACCEPT], count=count)
    return _unbroken(found, rule, spans)


def _unbroken(found: Difference, rule: DropRule, spans: dict[str, _Span]) -> Finding:
    findings = FindingsOf(rule.name, DROP)
    beyond = next((over for over, span in spans.items() if rule.is_too_far(span.low)), None)
    figures = _figures(found, spans[beyond or "all"], rule, beyond or "all")
    if beyond is None:
        return _with_noise(findings.passed("within", **figures), found, rule.level)
    if found.pairs < ENOUGH_PAIRS:
        steps = [Remedy(code="more_items", value=ENOUGH_PAIRS)]
        return findings.unsure("too_few_to_tell", steps, pairs=found.pairs, **figures)
    code = "may_be_chance" if found.change == Change.WORSE else "within_noise"
    return _with_noise(findings.passed(code, **figures), found, rule.level)


def _figures(found: Difference, span: _Span, rule: DropRule, over: str) -> dict[str, float | str]:
    change = span.known.mean if over == "answered" else found.difference or 0.0
    figures: dict[str, float | str] = {"change": change, "limit": rule.limit}
    if over == "answered":
        figures["answered"] = span.known.n
    if rule.bounds.significant:
        figures["significant"] = 1
    return figures


def _with_noise(finding: Finding, found: Difference, level: float = LEVEL) -> Finding:
    """Adds how large a fall a pass could have missed, and whether the limit lies in the noise.

    Without trials, items that moved both ways may be noise or a real change, and it says just that.
    """
    if not found.noise:
        return finding
    limit = float(finding.figures["limit"])
    if "significant" in finding.figures:
        limit = max(limit, _NORMAL.inv_cdf(1 - level / 2) * found.noise)
    elif (false_reds := _NORMAL.cdf(-limit / found.noise)) > FALSE_REDS:
        if found.noise_is_measured:
            finding.figures["false_reds"] = false_reds
            finding.remedies = [Remedy(code="measure_noise")]
        else:
            finding.figures |= {"rose": found.better, "fell": found.worse}
            finding.remedies = [Remedy(code="show_noise")]
    if finding.verdict == Verdict.PASS:
        name = "could_miss" if found.noise_is_measured else "could_miss_if_noise"
        finding.figures[name] = limit + _NORMAL.inv_cdf(CAUGHT) * found.noise
    return finding


def _baseline_skips(found: Difference) -> list[Reason]:
    """Returns the items that lack a pair because the baseline skipped them."""
    assert found.cases
    parts = (found.cases.errors, found.cases.skips, found.cases.dataset)
    unpaired = sum(each.items - each.partly for each in parts)
    unpaired -= found.cases.paired.n - found.cases.unedited.n  # The edited are pairs.
    count = found.baseline_eligible - found.pairs - unpaired
    return [Reason(kind="skip", code="in_baseline", count=count)] if count > 0 else []


def _span(cases: Cases, bounds: Bounds, accepts_skips: bool) -> _Span:
    known, unknown = cases.paired, cases.errors
    if not accepts_skips:
        unknown += cases.skips
    if not bounds.allows("dataset"):
        known, unknown = cases.unedited, unknown + cases.dataset
    n = max(known.n + unknown.items - unknown.partly, 1)
    low, high = (known.total + unknown.worst) / n, (known.total + unknown.best) / n
    if not unknown.items:
        return _Span(known, low, high, known, known, [])
    return _Span(known, low, high, *_extremes(known, cases.certain, unknown), unknown.causes)


def _extremes(known: Moments, certain: Moments, unknown: Unknown) -> tuple[Moments, Moments]:
    """Returns the differences under which a fall looks surest, and least sure.

    An unknown result is never taken for noise: the first lets the items in doubt fall alike, by
    the amount that is most telling beside the others. The second gives them the widest spread.
    """
    in_doubt = max(known.n - certain.n + unknown.items - unknown.partly, 1)
    fall = (known.total - certain.total + unknown.worst) / in_doubt
    if certain.total < 0:
        fall = max(fall, certain.squares / certain.total)
    least_sure = known + Moments.alike(unknown.items, 1.0)
    least_sure.total = known.total + unknown.best
    return certain + Moments.alike(in_doubt, fall), least_sure
