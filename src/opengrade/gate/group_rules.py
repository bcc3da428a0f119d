"""A rule's bounds on each group of a run. No group is excused for being small."""

from collections.abc import Iterator

from opengrade.gate.comparison import Analysis, Group, Scorecard
from opengrade.gate.drops import DropRule, by_drop, obstacle
from opengrade.gate.groups import GroupKey, group_name
from opengrade.gate.levels import Scored, by_level
from opengrade.gate.policy import Bounds, Rule
from opengrade.gate.unknown import share_to_state, total, unknown
from opengrade.gate.verdict import Finding, FindingsOf, Remedy, Verdict

_REGROUP = [Remedy(code="regroup")]


def by_group(
    metric: Scored, rule: Rule, analysis: Analysis, level: float, most: int
) -> Iterator[Finding]:
    """The groups share `level`, and get `most` findings of their own."""
    key, found = rule.group_by or "", FindingsOf(metric.name, "group_by")
    grouping = next((each for each in analysis.groupings if each.key == key), None)
    if grouping is None or not grouping.found:
        yield found.unsure("no_groups", _REGROUP, key=key)
        return
    if grouping.overflowed:
        yield found.unsure("too_many_groups", _REGROUP, key=key)
    rule = rule.model_copy(update={"groups": {group_name(k): v for k, v in rule.groups.items()}})
    gated = [
        (group, bounds)
        for group in grouping.groups
        if (bounds := rule.bounds_for(group.value)) and _applies(metric.name, group, bounds)
    ]
    if absent := sorted(rule.groups.keys() - {group.value for group, _ in gated}):
        yield found.unsure("empty_group", [Remedy(code="fill_group")], key=key, value=absent[0])
    elif not gated:
        yield found.unsure("empty_groups", _REGROUP, key=key)

    against = []
    for group, bounds in gated:
        stats = group.metrics[metric.name]
        share = share_to_state(stats.scored, stats.eligible)
        drop = DropRule(metric.name, bounds, level / len(gated), metric.own_code, share)
        for each in _of_group(metric, group, drop, rule, analysis):
            if each.verdict != Verdict.PASS:
                against.append(each.model_copy(update={"group_by": key, "group": group.value}))
    against.sort(key=lambda each: each.verdict != Verdict.FAIL)
    yield from against[:most]
    if rest := against[most:]:
        more = found.unsure("more_groups", rest[0].remedies, count=len(rest), key=key)
        yield more.model_copy(update={"verdict": rest[0].verdict})
    elif gated and not against:
        yield found.passed("groups_hold", count=len(gated), key=key)


def _applies(name: str, group: Group, bounds: Bounds) -> bool:
    """A group that has vanished since the baseline still counts, unless that is allowed."""
    if group.metrics[name].eligible:
        return True
    difference = group.differences.get(name)
    return bool(difference and difference.eligible) and not bounds.allows("dataset")


def _of_group(
    metric: Scored, group: Group, drop: DropRule, whole: Rule, analysis: Analysis
) -> Iterator[Finding]:
    yield from by_level(metric._replace(stats=group.metrics[metric.name]), drop.bounds)
    comparison, found = analysis.comparison, group.differences.get(metric.name)
    if comparison is None or drop.bounds.max_drop is None:
        return
    # What stands in the way of the whole run has been said once.
    if whole.max_drop is not None and obstacle(comparison, drop._replace(bounds=whole)):
        return
    # A group of added items has nothing to fall from.
    if found is None or found.baseline_eligible or not comparison.metrics[metric.name].pairs:
        yield from by_drop(comparison, found, drop)


def unplaced(name: str, rule: Rule, scores: Scorecard) -> Finding | None:
    """An item without the result that decides its group may belong to any, and break it."""
    key = GroupKey(rule.group_by or "", list(scores.metrics), scores.kinds)
    for decider in key.deciders:
        stats = scores.metrics[decider]
        causes = [] if stats.not_applicable else unknown(stats, rule.min_scored)
        unanswered = stats.missing_outputs if key.reads_results else 0
        if causes or unanswered:
            steps = Scored(decider, stats).remedies(causes) if causes else [Remedy(code="answer")]
            count = total(causes) + unanswered
            found = FindingsOf(name, "group_by")
            return found.unsure("unplaced", steps, causes, count=count, key=key.key, by=decider)
    return None
