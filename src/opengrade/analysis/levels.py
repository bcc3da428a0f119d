"""The rules that need no baseline: every item passes, `min`, `min_pass_rate` and `min_scored`."""

from collections.abc import Iterator

from opengrade.analysis.unknowns import covered, listed, remedy, unknown, unsure
from opengrade.domain.policy import Bounds, Finding, Verdict
from opengrade.domain.result import TOLERANCE
from opengrade.domain.summary import MetricStats


def by_item(name: str, stats: MetricStats, least: float | None) -> Iterator[Finding]:
    """Every item must pass, so one unknown result prevents a pass."""
    if stats.scored:
        verdict = Verdict.FAIL if stats.failed else Verdict.PASS
        message = f"{name}: {stats.failed} of {stats.scored} scored items failed"
        if stats.missing_outputs:
            message += f", {stats.missing_outputs} of them for want of an answer"
        yield Finding(metric=name, rule="items", verdict=verdict, message=message)
    if short := coverage(name, stats, least):
        yield short
    elif causes := unknown(stats, least):
        told = f"{sum(causes.values())} of {stats.eligible} items have no score: {listed(causes)}"
        yield unsure(name, "errors" if stats.errors else "min_scored", told, remedy(stats))


def by_level(name: str, stats: MetricStats, rule: Bounds) -> Iterator[Finding]:
    """A bound passes if it holds with the unknowns at 0, and fails if it breaks with them at 1."""
    short, causes = coverage(name, stats, rule.min_scored), unknown(stats, rule.min_scored)
    if short:
        yield short
    elif not rule.bounded:
        message = f"{name}: {stats.scored} of {stats.eligible} items were scored"
        yield Finding(metric=name, rule="min_scored", verdict=Verdict.PASS, message=message)
    missing = sum(causes.values())
    bounds = (
        ("min", "mean", rule.min, stats.mean),
        ("min_pass_rate", "pass rate", rule.min_pass_rate, stats.pass_rate),
    )
    for key, figure, bound, value in bounds:
        if bound is None or value is None:
            continue
        points, items = value * stats.scored, stats.scored + missing
        low, high = points / items, (points + missing) / items
        told = f"{figure} {_beside(value, bound)}"
        if high < bound - TOLERANCE:
            message = f"{name}: {told} is below {bound:g}"
            yield Finding(metric=name, rule=key, verdict=Verdict.FAIL, message=message)
        elif short:
            continue
        elif low >= bound - TOLERANCE:
            message = f"{name}: {told} meets {bound:g}"
            message += f", even with {missing} unknown at 0" * bool(missing)
            yield Finding(metric=name, rule=key, verdict=Verdict.PASS, message=message)
        else:
            told += f" must reach {bound:g}, and with {listed(causes)} it lies between "
            yield unsure(name, key, f"{told}{low:.3f} and {high:.3f}", remedy(stats))


def coverage(name: str, stats: MetricStats, least: float | None) -> Finding | None:
    """Objects if nothing was scored, or less than a stated `min_scored`."""
    if stats.scored and (least is None or covered(stats, least)):
        return None
    told = "nothing was scored"
    if stats.scored:
        told = f"only {stats.scored} of {stats.eligible} items were scored, below {least:.0%}"
    causes = listed(unknown(stats, None) or stats.skip_reasons) or "it has no items"
    return unsure(name, "min_scored", f"{told}: {causes}", remedy(stats))


def _beside(value: float, bound: float) -> str:
    """Gives enough digits for a value not to look equal to a bound that it misses."""
    return f"{value:.9g}" if TOLERANCE < abs(value - bound) < 0.001 else f"{value:.3f}"
