"""A theme's figures, which code works out from the failures that were assigned to it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt

from opengrade.core.item import split_row_id
from opengrade.runs.themes.failures import Failure, Failures
from opengrade.runs.themes.sorting import Proposal
from opengrade.runs.themes.stored import Association, Example, Share, Theme

EXAMPLES = 3
_Z = 1.96
# A value goes with a theme if this much of the theme has it, so many standard errors beyond chance.
_LEAST_SHARE, _LEAST_ERRORS = 0.3, 3.0


def counted_theme(
    proposal: Proposal, assigned: Mapping[str, str], failures: Failures, baseline: Failures | None
) -> Theme:
    def members(of: Failures) -> list[Failure]:
        return [each for each in of.sample if assigned.get(each.text) == proposal.name]

    own = members(failures)
    # Trials of one item would look alike.
    examples = list({split_row_id(each.item_id).item: each for each in own}.values())
    earlier = members(baseline) if baseline else []
    return Theme(
        **proposal._asdict(),
        **dict(_share(len(own), failures)),
        examples=[
            Example(item_id=each.item_id, position=each.position, question=each.question)
            for each in examples[:EXAMPLES]
        ],
        goes_with=_associations(own, failures),
        baseline=_share(len(earlier), baseline) if baseline else None,
        unscored=_unscored(earlier, baseline) if baseline else None,
        unscored_in_baseline=_unscored(own, failures),
    )


def _unscored(members: Sequence[Failure], failures: Failures) -> Share | None:
    count = sum(each.item_id in failures.unscored for each in members)
    return _share(count, failures) if count else None


def _share(some: int, failures: Failures) -> Share:
    """Of a sample, it gives Wilson's interval."""
    of = len(failures.sample)
    share = some / of if of else 0.0
    if of == failures.count:
        return Share(count=some, share=share)
    scale = 1 + _Z**2 / of
    centre = (share + _Z**2 / (2 * of)) / scale
    margin = _Z * sqrt(share * (1 - share) / of + _Z**2 / (4 * of**2)) / scale
    low, high = max(centre - margin, 0.0), min(centre + margin, 1.0)
    return Share(count=round(share * failures.count), share=share, low=low, high=high)


def _associations(members: Sequence[Failure], failures: Failures) -> list[Association]:
    found = []
    for (key, value), count in Counter(t for each in members for t in each.traits).most_common():
        share, overall = count / len(members), failures.traits[key, value] / failures.rows
        error = sqrt(overall * (1 - overall) / len(members))
        if (
            count >= EXAMPLES
            and share >= _LEAST_SHARE
            and 0 < _LEAST_ERRORS * error < share - overall
        ):
            found.append(Association(key=key, value=value, share=share, overall=overall))
    return found[:3]
