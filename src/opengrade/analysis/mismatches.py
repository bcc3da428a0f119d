"""Why two runs' scores may differ although the application does not."""

from collections.abc import Iterator

from opengrade.domain.comparison import Comparison, Mismatch
from opengrade.domain.metrics import ResolvedMetric
from opengrade.domain.result import TOLERANCE
from opengrade.domain.run import Run

OTHER_GOLD = "gold_claims_differ"
_JUDGE = ("model", "method", "prompt_version", "temperature", "seed", "redact")


def mismatches(run: Run, baseline: Run) -> Iterator[Mismatch]:
    theirs = {metric.name: metric for metric in baseline.evaluators}
    for metric in run.evaluators:
        if metric.name not in theirs:
            continue
        old, new = _traits(theirs[metric.name]), _traits(metric)
        differing = [field for field in new if old[field] != new[field]]
        # Another kind, or a judge that one run lacked, makes the rest go without saying.
        if "kind" in differing or ("model" in differing and None in (old["model"], new["model"])):
            differing = ["kind" if "kind" in differing else "model"]
        for field in differing:
            yield Mismatch(
                metric=metric.name,
                field=field,
                baseline=_shown(field, old[field]),
                candidate=_shown(field, new[field]),
                shapes_scores=field != "threshold",
            )


def notes(comparison: Comparison, run: Run, baseline: Run, edited: int) -> Iterator[str]:
    """None holds item text. `edited` counts the pairs whose question or gold differs."""
    if run.id == baseline.id:
        yield "The baseline is the run itself."
    if comparison.only_in_baseline or comparison.only_in_candidate:
        yield (
            f"Unpaired items: {comparison.only_in_baseline:,} only in the baseline, "
            f"{comparison.only_in_candidate:,} only in the candidate."
        )
    if edited:
        yield (
            f"The question or gold differs in {edited:,} of {comparison.paired:,} paired "
            "items, so their scores may not be comparable."
        )
    for side, each in (("baseline", baseline), ("candidate", run)):
        if alone := [name for name in each.names if name not in comparison.metrics]:
            yield f"Only the {side} has {', '.join(alone)}."
        if each.stop_reason:
            yield f"The {side} ended early ({each.stop_reason})."
    for name, difference in comparison.metrics.items():
        before, after = difference.scored_shares
        if after < before - TOLERANCE:
            yield f"{name}: the scored share fell from {before:.1%} to {after:.1%}."
    changes: dict[str, list[str]] = {}
    for each_one in comparison.mismatches:
        changes.setdefault(told(each_one), []).append(each_one.metric)
    for change, names in changes.items():
        yield f"{', '.join(names)}: {change}."
    yield from (each.message for each in baseline.warnings if each.code == OTHER_GOLD)


def told(mismatch: Mismatch) -> str:
    field = {"model": "judge model", "prompt_version": "prompt"}.get(mismatch.field, mismatch.field)
    return f"the {field} differs ({mismatch.baseline}, now {mismatch.candidate})"


def _traits(metric: ResolvedMetric) -> dict[str, object]:
    judge = {field: getattr(metric.judge, field, None) for field in _JUDGE}
    return {"kind": metric.kind, **judge, "config": metric.config_hash} | {
        "threshold": metric.threshold
    }


def _shown(field: str, value: object) -> str:
    return "none" if value is None else str(value)[: 8 if field == "config" else 80]
