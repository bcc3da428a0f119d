"""A run's themes in words, for the terminal and the pages."""

from opengrade.gate.wording import counted
from opengrade.runs.themes.stored import Share, Theme, Themes


def listed(themes: Themes) -> list[Theme]:
    """Returns the themes, and then the failures that are in none, if there are any."""
    apart = (themes.other, themes.unread)
    return [*themes.themes, *(e for e in apart if e.count or (e.baseline and e.baseline.count))]


def extent(themes: Themes) -> str:
    words = counted(themes.failures, "failure")
    if themes.assigned < themes.failures:
        words += f", from a sample of {themes.assigned:,}"
    if themes.baseline_failures is not None:
        words += f"; the baseline has {themes.baseline_failures:,}"
    return f"{words}. Sorted by {themes.model}."


def size(theme: Theme) -> str:
    words = f"{_count(theme)} ({theme.share:.0%}"
    if theme.low is not None and theme.high is not None:
        words += f", 95% interval {theme.low:.0%} to {theme.high:.0%}"
    words += ")"
    if theme.baseline is None:
        return words
    # A rise or a fall is claimed only if it holds however the unscored failures would come out.
    earlier, change = _count(theme.baseline), theme.count - theme.baseline.count
    ours, theirs = theme.unscored_in_baseline, theme.unscored
    if change > (ours.count if ours else 0):
        return f"{words}, up from {earlier}"
    if -change > (theirs.count if theirs else 0):
        return f"{words}, down from {earlier}"
    in_baseline = f"{words}; the baseline has {earlier}"
    if ours and (change > 0 or not theirs):
        return f"{in_baseline}, and did not score {_count(ours)} of these"
    if theirs:
        return f"{in_baseline}, of which this run did not score {_count(theirs)}"
    return f"{words}, as in the baseline"


def _count(part: Share) -> str:
    return f"{part.count:,}" if part.low is None else f"about {part.count:,}"


def goes_with(theme: Theme) -> str:
    return "; ".join(
        f"{each.key} is {each.value} in {each.share:.0%} of these, and {each.overall:.0%} of all"
        for each in theme.goes_with
    )
