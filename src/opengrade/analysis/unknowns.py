"""How the gate counts the results that it does not know, and what settles them."""

from collections.abc import Mapping
from math import floor

from opengrade.domain.errors import ErrorType
from opengrade.domain.policy import Finding, Verdict
from opengrade.domain.result import EXCUSED, TOLERANCE, SkipReason
from opengrade.domain.summary import MetricStats

RETRY = "retry the run"
_NO_MODEL = "check LLM_MODEL and its key"
_SUPPLY = {
    SkipReason.MISSING_GOLD.value: "add the gold that it reads to the dataset",
    SkipReason.MISSING_USAGE.value: "record the figure for every item",
    SkipReason.MISSING_DOCUMENTS.value: "record every item's documents, with their ids and text",
    SkipReason.MISSING_INPUT.value: "record what it reads for every item",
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
    if stats.errors:
        own = {ErrorType.EVALUATOR_FAILED, ErrorType.INVALID_SCORE}.issuperset(stats.error_types)
        return "mend the evaluator or its input, and run again" if own else RETRY
    reasons = skips(stats) or stats.skip_reasons
    supply = _SUPPLY.get(max(reasons, key=reasons.__getitem__, default=""))
    if not stats.scored:
        return supply or "give it items that it can score, or stop gating on it"
    accept = f"accept the skips with min_scored {share_to_state(stats.scored, stats.eligible)}"
    return f"{supply}, or {accept}" if supply else accept
