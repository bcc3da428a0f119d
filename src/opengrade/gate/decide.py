"""Whether a run may ship. What is unknown never counts in its favour."""

from collections.abc import Iterator, Mapping, Sequence

from opengrade.core.errors import InputError
from opengrade.core.result import EXCUSED, SkipReason
from opengrade.evaluators.base import Computed
from opengrade.gate.class_rules import by_class
from opengrade.gate.comparison import MAX_GROUP_KEYS, Analysis, Scorecard
from opengrade.gate.drops import DropRule, by_drop
from opengrade.gate.group_rules import by_group, unplaced
from opengrade.gate.levels import Scored, by_item, by_level
from opengrade.gate.moments import LEVEL
from opengrade.gate.policy import Bounds, Policy, Rule, Terms
from opengrade.gate.quantities import QUANTITIES
from opengrade.gate.quantity_rules import by_quantity
from opengrade.gate.shrinkage import shrinkage
from opengrade.gate.summary import MetricStats
from opengrade.gate.unchecked import unchecked
from opengrade.gate.unknown import RETRY, share_to_state
from opengrade.gate.verdict import BaselineUsed, Finding, FindingsOf, Gate, Remedy, Verdict
from opengrade.gate.wording import worded

# Findings about single groups, over the whole policy, so that a gate fits in a run's record.
MAX_GROUP_FINDINGS = 50
_NOTHING_TO_JUDGE = EXCUSED | {SkipReason.MISSING_USAGE, SkipReason.RETRIEVAL_ONLY}
_OF_RUN = FindingsOf(None, "run")


def not_applicable(stats: MetricStats) -> bool:
    """No item has the gold or the usage figure that the metric needs."""
    return 0 < stats.skipped == stats.total and stats.skip_reasons.keys() <= _NOTHING_TO_JUDGE


def check_names(policy: Policy, names: list[str], kinds: Sequence[str]) -> None:
    """Refuses a rule that cannot hold. One that only bounds a quantity needs no metric."""
    kind_of = dict(zip(names, kinds, strict=False))
    for name, rule in policy.items():
        if rule.limits and kind_of.get(name, name) not in QUANTITIES:
            raise InputError(
                f"the policy gives {name} {min(rule.limits)}, which only "
                f"{', '.join(QUANTITIES)} take"
            )
        falls = (each.max_drop is not None for each in (rule, *rule.inner))
        if kind_of.get(name) == "preference" and any(falls):
            raise InputError(
                f"{name} is a comparison already, so it takes no max_drop; use min, as in min: 0.45"
            )
    of_scores = [name for name, rule in policy.items() if rule.bounded or not rule.limits]
    if lacking := [name for name in of_scores if name not in names]:
        raise InputError(
            f"the policy names {', '.join(map(repr, lacking))}, which the run lacks; "
            f"its metrics are {', '.join(names)}"
        )
    if len({rule.group_by for rule in policy.values()} - {None}) > MAX_GROUP_KEYS:
        raise InputError(f"the policy groups by over {MAX_GROUP_KEYS} keys, which is the limit")


def decide(
    scores: Scorecard, terms: Terms, analysis: Analysis, baseline: BaselineUsed | None = None
) -> Gate:
    """Returns the verdict. `baseline` is the one that was asked for, found or not."""
    if scores.error or not scores.metrics:
        return gate_of(list(ended_early(scores)), scores, analysis, baseline)
    check_names(terms.policy or {}, list(scores.metrics), scores.kinds)
    policy = {name: rule for name, rule in terms.rules().items() if name in scores.metrics}
    comparison = analysis.comparison
    gated: dict[str, Bounds] = {
        name: rule for name, rule in policy.items() if rule.demands or rule.inner or rule.limits
    }
    findings: list[Finding] = []
    if not terms.bounds_scores:
        gated = {
            name: policy.get(name) or terms.default_bounds
            for name, stats in scores.metrics.items()
            if name in gated or not stats.only_compared
        }
        findings += _by_every_item(scores, gated)
    findings += [each for each in _by_policy(scores, policy, analysis) if each not in findings]
    findings += _by_quantities(scores, terms, analysis)
    if not scores.cut:  # The items that were left out may settle a doubt.
        findings += _doubts(scores, gated)
    if comparison:
        findings += shrinkage(comparison, scores.metrics, gated, terms)
    elif (baseline and baseline.missing) or (terms.has_max_drop and not baseline):
        findings.append(_no_baseline(baseline, terms))
    findings += ended_early(scores)
    gate = gate_of(findings, scores, analysis, baseline)
    gate.unchecked = list(unchecked(scores, gated, comparison))
    return gate


def gate_of(
    findings: list[Finding], scores: Scorecard, analysis: Analysis, baseline: BaselineUsed | None
) -> Gate:
    """Returns the verdict that these findings make, in words too."""
    others_pass = all(each.verdict == Verdict.PASS for each in findings if each.rule != "baseline")
    findings = [_workable(each, scores, baseline, others_pass) for each in findings]
    gate = Gate.of([worded(each, baseline, scores.run_id) for each in findings])
    gate.baseline, gate.cut = baseline, scores.cut
    gate.labelled = sum(stats.labelled for stats in scores.metrics.values())
    gate.baseline_labelled = analysis.comparison.baseline_labelled if analysis.comparison else 0
    return gate


def _workable(
    finding: Finding, scores: Scorecard, baseline: BaselineUsed | None, others_pass: bool
) -> Finding:
    """Offers this run as the baseline only where that would work, and is safe.

    With a partial run as the baseline, the items that it left out would never be compared.
    """
    takes_this_run = {"export", "accept", "next_run"}
    if baseline and baseline.suggested_run == scores.run_id:
        takes_this_run.add("set_baseline")
    if scores.cut or scores.stop_reason or scores.error:
        instead = dict.fromkeys(takes_this_run, Remedy(code="complete_run"))
    else:  # `--as-baseline` would refuse it.
        instead = {} if others_pass else {"export": Remedy(code="accept")}
    steps = [instead.get(each.code, each) for each in finding.remedies]
    return finding.model_copy(update={"remedies": steps})


def ended_early(scores: Scorecard) -> Iterator[Finding]:
    if scores.error:
        yield _OF_RUN.unsure("not_started", [Remedy(code="new_run")], why=scores.error)
    elif scores.stop_reason or not scores.metrics:
        yield _OF_RUN.unsure("stopped", [RETRY], why=scores.stop_reason or "failed")


def scored(scores: Scorecard, name: str) -> Scored:
    own_code = (name, Computed.kind) in zip(scores.metrics, scores.kinds, strict=False)
    return Scored(name, scores.metrics[name], scores.rows, own_code)


def _no_baseline(baseline: BaselineUsed | None, terms: Terms) -> Finding:
    why: str = (baseline and baseline.missing) or "not_given"
    steps = {
        "not_given": "give_baseline",
        "no_file": "export",
        "first_run": "next_run",
        "unfinished": "wait_for_baseline",
        "stopped": "complete_run",
    }
    step = steps.get(why, "set_baseline" if baseline and baseline.name else "give_baseline")
    if why == "not_given" and any(each.max_rise is not None for each in terms.rules().values()):
        why = "not_given_for_rise"
    return FindingsOf(None, "baseline").unsure("no_baseline", [Remedy(code=step)], why=why)


def _by_every_item(scores: Scorecard, gated: Mapping[str, Bounds]) -> list[Finding]:
    findings: list[Finding] = []
    applying = {name: stats for name, stats in scores.metrics.items() if not stats.not_applicable}
    for name, stats in applying.items():
        if not stats.only_compared:
            findings += by_item(scored(scores, name), gated[name].min_scored)
    if not findings and any(isinstance(each, Rule) and each.limits for each in gated.values()):
        return []  # The bounds on its quantities are what the run is held to.
    findings = findings or [_no_threshold(scores, name, "items") for name in applying]
    return findings or [_OF_RUN.unsure("no_metric_applies", [Remedy(code="inspect")])]


def _no_threshold(scores: Scorecard, name: str, rule: str) -> Finding:
    step = Remedy(
        code="advice", value="give it a `threshold`, or bound its mean with min or max_drop"
    )
    if _is_quantity(scores, name):
        step.value = "give it a limit in its config, or bound it with max_mean, max_p95 or max_rise"
    return FindingsOf(name, rule).unsure(
        "doubt", [step], why="it has no threshold to fail items by"
    )


def _is_quantity(scores: Scorecard, name: str) -> bool:
    return dict(zip(scores.metrics, scores.kinds, strict=False)).get(name) in QUANTITIES


def _by_quantities(scores: Scorecard, terms: Terms, analysis: Analysis) -> Iterator[Finding]:
    kinds = dict(zip(scores.metrics, scores.kinds, strict=False))
    for name, rule in terms.rules().items():
        if rule.limits:
            of = kinds.get(name, name)
            yield from by_quantity(name, of, rule, scores.quantities.get(of), analysis.comparison)


def _doubts(scores: Scorecard, gated: Mapping[str, Bounds]) -> Iterator[Finding]:
    for name in gated:
        for doubt in scores.metrics[name].doubts:
            steps = [Remedy(code="advice", value=doubt.remedy)]
            yield FindingsOf(name, doubt.setting).unsure("doubt", steps, why=doubt.message)


def _by_policy(scores: Scorecard, policy: Policy, analysis: Analysis) -> Iterator[Finding]:
    comparison = analysis.comparison
    # Bonferroni: one test for each metric, and one more for its groups together.
    tests = sum(rule.significant + _tests_groups(rule) for rule in policy.values())
    level = LEVEL / max(tests, 1)
    most = MAX_GROUP_FINDINGS // max(sum(bool(rule.group_by) for rule in policy.values()), 1)
    for name, rule in policy.items():
        metric = scored(scores, name)
        if rule.own_bounds:
            yield from by_level(metric, rule)
        yield from by_class(metric, rule)
        counts_passes = (b.min_pass_rate or b.min_pass_all for b in (rule, *rule.inner))
        is_always_met = rule.bounded and _is_quantity(scores, name)
        if metric.stats.only_compared and (any(counts_passes) or is_always_met):
            yield _no_threshold(scores, name, "threshold")
        if comparison and rule.max_drop is not None:
            share = share_to_state(metric.stats.scored, metric.stats.eligible)
            drop = DropRule(name, rule, level, metric.own_code, share)
            yield from by_drop(comparison, comparison.metrics.get(name), drop)
        if rule.group_by:
            yield from by_group(metric, rule, analysis, level, most)
            if lost := unplaced(name, rule, scores):
                yield lost


def _tests_groups(rule: Rule) -> bool:
    applied = (rule.each_group or rule, *rule.groups.values())
    return bool(rule.group_by) and any(bounds.significant for bounds in applied)
