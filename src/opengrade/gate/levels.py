"""How the gate counts the results that it does not know, and what settles them."""

from collections.abc import Iterator, Mapping
from math import floor

from opengrade.core.errors import ErrorType
from opengrade.core.result import EXCUSED, TOLERANCE, SkipReason
from opengrade.gate.policy import Bounds, PassAll
from opengrade.gate.summary import MetricStats
from opengrade.gate.verdict import Finding, Verdict

RETRY = "retry the run"
_NO_MODEL = "check LLM_MODEL and its key"
_SUPPLY = {
    SkipReason.MISSING_GOLD.value: "add the gold that it reads to the dataset",
    SkipReason.MISSING_USAGE.value: "record the figure for every item",
    SkipReason.MISSING_DOCUMENTS.value: "record every item's documents, with their ids and text",
    SkipReason.MISSING_INPUT.value: "record what it reads for every item",
    SkipReason.MISSING_ANSWER.value: "score the conversations' replies with --each-turn",
    SkipReason.RETRIEVAL_ONLY.value: "score the answers too",
}


def unsure(metric: str | None, rule: str, cause: str, remedy: str) -> Finding:
    """Returns an inconclusive finding, which always names its cause and its remedy."""
    message = f"{metric}: {cause}; {remedy}" if metric else f"{cause}; {remedy}"
    return Finding(
        metric=metric, rule=rule, verdict=Verdict.INCONCLUSIVE, message=message, remedy=remedy
    )


def skips(stats: MetricStats) -> dict[str, int]:
    """Counts the skips that the application or the judge can cause, by reason."""
    return {why: count for why, count in stats.skip_reasons.items() if why not in EXCUSED}


def covered(stats: MetricStats, least: float | None) -> bool:
    """Tells whether a stated `min_scored` is met, which accepts the skips."""
    return least is not None and stats.scored >= least * stats.eligible - TOLERANCE


def unknown(stats: MetricStats, least: float | None) -> dict[str, int]:
    """Counts the unknown results by cause."""
    errors = {f"ERROR ({why})": count for why, count in stats.error_types.items()}
    skipped = {} if covered(stats, least) else skips(stats)
    return errors | {f"skipped ({why})": count for why, count in skipped.items()}


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {cause}" for cause, count in sorted(counts.items()))


def share_to_state(scored: int, of: int) -> str:
    """Returns a `min_scored` that accepts this many."""
    return f"{floor(100 * scored / max(of, 1) + TOLERANCE) / 100:g}"


def remedy(stats: MetricStats) -> str:
    """Names the step that gives a metric its missing scores."""
    if SkipReason.LLM_NOT_CONFIGURED in stats.skip_reasons or (
        ErrorType.LLM_NOT_CONFIGURED in stats.error_types
    ):
        return _NO_MODEL
    if ErrorType.MISSING_TRIAL in stats.error_types:
        return "give every item the same number of trials"
    if stats.errors:
        own = {ErrorType.EVALUATOR_FAILED, ErrorType.INVALID_SCORE}.issuperset(stats.error_types)
        return "mend the evaluator or its input, and run again" if own else RETRY
    reasons = skips(stats) or stats.skip_reasons
    supply = _SUPPLY.get(max(reasons, key=reasons.__getitem__, default=""))
    if not stats.scored:
        if reasons.keys() == {SkipReason.MISSING_DOCUMENTS}:
            return f"{supply}, or name metrics that need none, as in --metric correctness"
        return supply or "give it items that it can score, or stop gating on it"
    accept = f"accept the skips with min_scored {share_to_state(stats.scored, stats.eligible)}"
    return f"{supply}, or {accept}" if supply else accept


def by_item(name: str, stats: MetricStats, least: float | None, rows: str) -> Iterator[Finding]:
    """Every item must pass, so one unknown result prevents a pass."""
    if stats.scored:
        verdict = Verdict.FAIL if stats.failed else Verdict.PASS
        message = f"{name}: {stats.failed} of {stats.scored} scored {rows} failed"
        if stats.missing_outputs:
            message += f", {stats.missing_outputs} of them for want of an answer"
        yield Finding(metric=name, rule="items", verdict=verdict, message=message)
    if short := coverage(name, stats, least, rows):
        yield short
    elif causes := unknown(stats, least):
        yield _unscored(name, stats, causes, rows)


def _unscored(name: str, stats: MetricStats, causes: Mapping[str, int], rows: str) -> Finding:
    told = f"{sum(causes.values())} of {stats.eligible} {rows} have no score: {listed(causes)}"
    return unsure(name, "errors" if stats.errors else "min_scored", told, remedy(stats))


def by_level(name: str, stats: MetricStats, rule: Bounds, rows: str = "items") -> Iterator[Finding]:
    """A bound passes if it holds with the unknowns at 0, and fails if it breaks with them at 1."""
    if not rule.demands:
        return
    short = coverage(name, stats, rule.min_scored, rows)
    causes = unknown(stats, rule.min_scored)
    if short:
        yield short
    elif not rule.bounded and causes:
        yield _unscored(name, stats, causes, rows)
    elif not rule.bounded:
        message = f"{name}: {stats.scored} of {stats.eligible} {rows} were scored"
        yield Finding(metric=name, rule="min_scored", verdict=Verdict.PASS, message=message)
    if rule.min_pass_all and stats.scored:
        yield _by_trials(name, stats, rule.min_pass_all)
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


def _by_trials(name: str, stats: MetricStats, rule: PassAll) -> Finding:
    """No `min_scored` accepts a skipped trial, since the figure needs them all."""
    key, k, bound = "min_pass_all", rule.k, rule.min
    if not (stats.trials and stats.pass_all_k and k <= len(stats.pass_all_k)):
        told = f"min_pass_all needs {max(k, 2)} trials of each item"
        return unsure(name, key, told, "run with --trials, or add a `trial` column")
    low = stats.pass_all_k[k - 1]
    high = (stats.trials.pass_all_k_at_best or stats.pass_all_k)[k - 1]
    told = f"pass_all_k for k = {k}"
    if low >= bound - TOLERANCE:
        message = f"{name}: {told}, {_beside(low, bound)}, meets {bound:g}"
        return Finding(metric=name, rule=key, verdict=Verdict.PASS, message=message)
    if high < bound - TOLERANCE:
        message = f"{name}: {told}, {_beside(low, bound)}, is below {bound:g}"
        return Finding(metric=name, rule=key, verdict=Verdict.FAIL, message=message)
    told += f" must reach {bound:g}, and with {stats.trials.unknown} unknown trials it lies "
    step = remedy(stats) if stats.errors else "have every trial scored"
    return unsure(name, key, f"{told}between {low:.3f} and {high:.3f}", step)


def coverage(name: str, stats: MetricStats, least: float | None, rows: str) -> Finding | None:
    """Objects if nothing was scored, or less than a stated `min_scored`."""
    if stats.scored and (least is None or covered(stats, least)):
        return None
    told = "nothing was scored"
    if stats.scored:
        told = f"only {stats.scored} of {stats.eligible} {rows} were scored, below {least:.0%}"
    causes = listed(unknown(stats, None) or stats.skip_reasons) or "it has no items"
    return unsure(name, "min_scored", f"{told}: {causes}", remedy(stats))


def _beside(value: float, bound: float) -> str:
    """Gives enough digits for a value not to look equal to a bound that it misses."""
    return f"{value:.9g}" if TOLERANCE < abs(value - bound) < 0.001 else f"{value:.3f}"
