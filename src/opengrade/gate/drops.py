"""The rules that need a baseline: has a metric fallen too far, or has the run shrunk?"""

from collections.abc import Iterator, Mapping

from opengrade.core.result import TOLERANCE
from opengrade.gate.comparison import Change, Comparison, Difference, Moments, Unknown, told
from opengrade.gate.levels import share_to_state, unsure
from opengrade.gate.pairs import ENOUGH_PAIRS, chance_of_fall
from opengrade.gate.policy import MOST, Bounds, Terms
from opengrade.gate.summary import MetricStats
from opengrade.gate.verdict import Finding, Gate, Verdict

# How often equal systems may fail a gate, over all of its `significant` rules together.
FALSE_ALARMS = 0.05
DROP, SHRUNKEN = "max_drop", "shrunken"
RETRY_EITHER = "retry the run that has them"
_ACCEPT = "accept this run with `opengrade baseline set` or by exporting it, and run again"
_RESTORE = "restore them, or set allow_mismatch to dataset"


def obstacle(comparison: Comparison | None, name: str, bounds: Bounds) -> Finding | None:
    """Says why this metric cannot be held to its baseline at all."""
    if comparison is None:
        why = "max_drop needs a baseline that has finished"
        return unsure(name, DROP, why, "give one with --baseline")
    if comparison.baseline_id == comparison.candidate_id:
        return unsure(name, DROP, "the baseline is the run itself", "give another with --baseline")
    if name not in comparison.metrics:
        return unsure(name, DROP, "the baseline has no metric of this name", _ACCEPT)
    differing = [m for m in comparison.mismatches if m.metric == name and m.shapes_scores]
    if differing and not bounds.allows("judge"):
        step = "score the baseline again and give its new id, or set allow_mismatch to judge"
        return unsure(name, DROP, told(differing[0]), step)
    return None


def judge_drop(
    name: str, found: Difference, bounds: Bounds, level: float, mend: str = RETRY_EITHER
) -> Finding:
    """`level` is this rule's share of `FALSE_ALARMS`, and `mend` what settles its ERRORs."""
    limit = bounds.max_drop or 0.0
    least = MOST if bounds.min_scored is None else bounds.min_scored
    needed = least * found.candidate_eligible - TOLERANCE
    known, unknown = _split(found, bounds, mend)
    few = f"only {found.pairs} of {found.candidate_eligible} items have a score in both runs"
    if not found.pairs:
        return unsure(name, DROP, few, mend if found.cases.errors.items else _ACCEPT)
    worst, best = _extremes(known, found.cases.certain, [each for each, _, _ in unknown])
    change = _change(found, limit)

    def decided(verdict: Verdict, words: str) -> Finding:
        return Finding(metric=name, rule=DROP, verdict=verdict, message=f"{name}: {change}{words}")

    def too_far(case: Moments) -> bool:
        return case.mean < -limit - TOLERANCE

    def breaks(case: Moments) -> bool:
        return too_far(case) and (not bounds.significant or chance_of_fall(case) < level)

    if breaks(best):
        beyond = " and beyond noise" * bounds.significant
        return decided(Verdict.FAIL, f", more than max_drop {limit:g}{beyond}")
    if breaks(worst):
        causes = " and ".join(f"{each.items} {what}" for each, what, _ in unknown)
        span = f"the change lies between {worst.mean:+.3f} and {best.mean:+.3f}"
        _, _, step = min(unknown, key=lambda each: each[0].worst)
        return unsure(
            name, DROP, f"{change}, but with {causes} {span}, and max_drop is {limit:g}", step
        )
    if found.pairs < needed:
        step = f"set min_scored to {share_to_state(found.pairs, found.candidate_eligible)}"
        step = mend if found.cases.errors.items else f"{step}, or {_ACCEPT}"
        return unsure(name, DROP, f"{few}, below {least:.0%}", step)
    # Nothing falls below a baseline whose application was down.
    if found.pairs - found.baseline_missing_outputs < needed:
        why = f"the baseline has no answer for {found.baseline_missing_outputs} items"
        return unsure(name, DROP, why, _ACCEPT)
    if not too_far(worst):
        return decided(Verdict.PASS, f", within max_drop {limit:g}")
    if found.pairs < ENOUGH_PAIRS:
        why = f"{change}, but {found.pairs} pairs are too few to tell"
        return unsure(name, DROP, why, f"score both runs on at least {ENOUGH_PAIRS} items")
    if found.change == Change.WORSE:
        return decided(Verdict.PASS, ", which one of this many tests may show by chance")
    return decided(Verdict.PASS, ", which is within noise")


def _split(
    found: Difference, bounds: Bounds, mend: str
) -> tuple[Moments, list[tuple[Unknown, str, str]]]:
    """Returns the known differences, and the unknown ones with their names and remedies."""
    cases = found.cases
    known = cases.paired
    unknown = [(cases.errors, "ERROR items", mend)]
    if bounds.min_scored is None or bounds.min_scored >= MOST:
        share = min(MOST - 0.01, float(share_to_state(found.pairs, found.candidate_eligible)))
        step = f"have them scored, or accept new skips with min_scored {share:g}"
        unknown.append((cases.skips, "newly skipped items", step))
    if not bounds.allows("dataset"):
        known = known.without(cases.edited)
        fewer = ", or items with fewer trials," * bool(cases.dataset.partly)
        unknown.append((cases.dataset, f"dropped or edited items{fewer}", _RESTORE))
    return known, [each for each in unknown if each[0].items]


def _extremes(known: Moments, certain: Moments, unknown: list[Unknown]) -> tuple[Moments, Moments]:
    """Returns the surest fall that the unknowns could hide, and the least sure one.

    The first has the lowest mean and the least spread, so that an unknown is never taken for noise.
    """
    if not unknown:
        return known, known
    items = sum(each.items for each in unknown)
    partly = sum(each.partly for each in unknown)
    n = known.n + items - partly
    low = known.total + sum(each.worst for each in unknown)
    high = known.total + sum(each.best for each in unknown)
    sure = certain if partly else known
    spread = sure.squares - sure.total**2 / max(sure.n, 1)
    return (
        Moments(n=n, total=low, squares=spread + low**2 / n),
        Moments(n=n, total=high, squares=known.squares + items),
    )


def shrinkage(
    comparison: Comparison,
    metrics: Mapping[str, MetricStats],
    gated: Mapping[str, Bounds],
    terms: Terms,
) -> Iterator[Finding]:
    """Objects to a run that checks much less than its baseline did, whatever its rules."""

    def finding(name: str | None, cause: str, allowed: bool, step: str) -> Finding:
        if not allowed:
            return unsure(name, SHRUNKEN, cause, step)
        message = f"{name}: " * bool(name) + f"{cause}, which allow_mismatch accepts"
        return Finding(metric=name, rule=SHRUNKEN, verdict=Verdict.PASS, message=message)

    before = comparison.paired + comparison.only_in_baseline
    now = comparison.paired + comparison.only_in_candidate
    kept = comparison.paired - comparison.edited
    allowed = all(bounds.allows("dataset") for bounds in gated.values())
    if cut := now < MOST * before - TOLERANCE:
        yield finding(
            None, f"the run has {now} items, and its baseline {before}", allowed, _RESTORE
        )
    elif kept < MOST * before - TOLERANCE and not allowed:
        cause = f"{before - kept} of the baseline's {before} items were dropped or edited"
        yield unsure(None, SHRUNKEN, cause, _RESTORE)
    if comparison.missing_trials:
        cause = f"each item lacks {comparison.missing_trials} of the baseline's trials"
        yield finding(None, cause, allowed, f"run with --trials or, for a file, {_RESTORE}")
    if any((m.field, m.candidate) == ("each_turn", "False") for m in comparison.mismatches):
        either = all(bounds.allow_mismatch for bounds in gated.values())
        yield finding(None, "only the baseline scored every turn", either, "run with --each-turn")
    if comparison.lost_metrics and not terms.bounds_scores:
        cause = f"the run lacks {', '.join(comparison.lost_metrics)}, which its baseline scored"
        yield finding(None, cause, terms.default_bounds.allows("dataset"), _RESTORE)
    step = "restore the column that it reads, or set allow_mismatch to dataset"
    for name, bounds in gated.items():
        found = comparison.metrics.get(name)
        if found is None or not found.baseline_scored:
            continue
        applies = 0 if metrics[name].not_applicable else found.candidate_eligible
        if not applies or (not cut and applies < MOST * found.baseline_eligible - TOLERANCE):
            cause = (
                f"it applies to {applies} items, and in the baseline to {found.baseline_eligible}"
            )
            yield finding(name, cause, bounds.allows("dataset"), step)


def regression(gate: Gate, comparison: Comparison | None = None) -> str | None:
    """Says why a run that was gated against a baseline must not take that baseline's place."""
    if any(each.rule == DROP and each.verdict != Verdict.PASS for each in gate.findings):
        return "did not pass max_drop"
    if any(each.rule == SHRUNKEN for each in gate.findings):
        return "checked less than its baseline"
    failed = {each.metric for each in gate.findings if each.verdict == Verdict.FAIL}
    failed -= {each.metric for each in gate.findings if each.rule == DROP}  # The fall is allowed.
    for name, found in comparison.metrics.items() if comparison else ():
        if name in failed and (found.difference or 0.0) < -TOLERANCE:
            return f"failed on {name}, and fell below its baseline"
    return None


def _change(found: Difference, limit: float) -> str:
    mean = found.cases.paired.mean
    size = f"{abs(mean):.9g}" if TOLERANCE < abs(abs(mean) - limit) < 0.001 else f"{abs(mean):.3f}"
    moved = "held" if abs(mean) <= TOLERANCE else f"{'fell' if mean < 0 else 'rose'} by {size}"
    return f"mean {moved} (95% interval {found.low:+.3f} to {found.high:+.3f})"
