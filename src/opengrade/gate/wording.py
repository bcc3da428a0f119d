"""A finding in words. The rules give codes and numbers, and only this file phrases them.

A verdict stores its words beside its data, so every interface shows the same ones.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opengrade.core.result import TOLERANCE
from opengrade.gate.verdict import BaselineUsed, Finding, Reason, Remedy, Verdict

Figures = Mapping[str, Any]

# Each follows a count. `{one|many}` agrees with it.
_SKIPS = {
    "no_factual_claims": "{answer was a refusal|answers were refusals} or stated no fact",
    "no_gold_claims": "{reference states|references state} no fact",
    "missing_gold": "{item lacks|items lack} the gold",
    "missing_usage": "{item lacks|items lack} the figure",
    "missing_input": "{item lacks|items lack} what the metric reads",
    "missing_answer": "{item has|items have} no answer to read",
    "missing_documents": "{item has|items have} no usable documents",
    "unanswerable": "{question was|questions were} rightly declined",
    "not_applicable": "{item is|items are} not of the kind that it scores",
    "unreadable": "{answer|answers} could not be read for sure",
    "retrieval_only": "{item has|items have} only the retrieval",
    "llm_not_configured": "{item was|items were} skipped for want of a judge model",
}
_ERRORS = {
    "content_filtered": "{item was|items were} blocked by the judge's content filter",
    "context_overflow": "{item was|items were} too long for the judge",
    "judge_output_invalid": "{verdict|verdicts} of the judge could not be read",
    "output_truncated": "{verdict of the judge was|verdicts of the judge were} cut off",
    "llm_not_configured": "{item|items} had no working judge model",
    "llm_unavailable": "{item|items} found the judge unavailable",
    "llm_error": "{item|items} got an error from the judge",
    "budget_exhausted": "{item was|items were} beyond the budget",
    "not_run": "{item was|items were} never reached",
    "missing_trial": "{trial is|trials are} missing",
    "application_unavailable": "{question|questions} found the application unavailable",
    "credential_refused": "{question was|questions were} refused for the credential",
    "reply_unreadable": "{reply|replies} of the application could not be read",
    "simulator_failed": "{conversation was|conversations were} broken off by the simulator",
}
_DATASET = {
    "dropped": "{item was|items were} dropped",
    "edited": "{item was|items were} edited",
    "lost_gold": "{item|items} lost the gold",
    "fewer_trials": "{item has|items have} fewer trials",
}
_STOPS = {
    "cancelled": "the run was cancelled",
    "interrupted": "the run was interrupted",
    "application": "the application was down, refused the credential, or could not be understood",
    "budget": "the run reached its limit on calls or cost",
}
_MISSING = {
    "not_given": "max_drop needs a baseline",
    "not_given_for_rise": "max_rise needs a baseline",
    "not_set": "the baseline {name} is not set",
    "first_run": "this is the first run of {name}",
    "no_file": "the baseline file {name} does not exist",
    "deleted": "the baseline's run has been deleted",
    "unfinished": "the baseline's run is being retried",
    "stopped": "the baseline's run stopped once it was decided, and lacks the other items",
    "itself": "the baseline is the run itself",
}
_SUPPLY = {
    "missing_gold": "add the gold that it reads to the dataset",
    "missing_usage": "record the figure for every item",
    "missing_documents": "record every item's documents, with their ids and text",
    "missing_input": "record what it reads for every item",
    "missing_answer": "score the conversations' replies with --each-turn",
    "unreadable": "`opengrade results {run} --label SKIPPED` says what to write",
    "retrieval_only": "score the answers too",
}
_REMEDIES = {
    "retry": "retry the run",
    "retry_baseline": "retry the baseline's run, or run `opengrade baseline rescore {baseline}`",
    "mend_metric": "mend the metric or its input, and run again",
    "mend_baseline": "mend the metric, and run `opengrade baseline rescore {baseline}`",
    "rescore": "run `opengrade baseline rescore {baseline}`",
    "allow_judge": "or set allow_mismatch to judge",
    "set_model": "check LLM_MODEL and its key",
    "same_trials": "give every item the same number of trials",
    "add_trials": "run with --trials, or add a `trial` column",
    "min_scored": "accept the unscored items with min_scored {value:g}",
    "give_items": "give it items that it can score, or stop gating on it",
    "other_metrics": "or name metrics that need none, as in --metric correctness",
    "restore_items": "restore them, or set allow_mismatch to dataset",
    "restore_trials": "run with --trials or, for a file, restore them, or set allow_mismatch to "
    "dataset",
    "restore_column": "restore the column that it reads, or set allow_mismatch to dataset",
    "each_turn": "run with --each-turn",
    "more_items": "score both runs on at least {value} items",
    "measure_noise": "`opengrade policy {run}` writes limits that lie outside the noise",
    "show_noise": "if answers vary between runs, run with --trials 4, and `opengrade policy` "
    "writes limits outside that noise",
    "regroup": "group by another key",
    "fill_group": "add such items, or take the group out of the policy",
    "answer": "give every item an answer",
    "new_run": "start a new run",
    "inspect": "`opengrade inspect` shows what each metric lacks",
    "give_baseline": "give one with --baseline",
    "set_baseline": "set it with `opengrade baseline set {baseline} {suggested}`",
    "next_run": "the next one takes it as its baseline",
    "wait_for_baseline": "gate again when that has finished",
    "export": "write it with `opengrade export {run} --as-baseline --output {baseline}`",
    "accept": "accept this run with `{accept}`, and run again",
    "complete_run": "take the baseline from a run that scores the whole dataset",
    "advice": "{value}",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def causes_in_words(reasons: Sequence[Reason]) -> str:
    parts = [_cause(each) for each in reasons]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _cause(reason: Reason) -> str:
    if reason.kind == "dataset":
        words = _DATASET[reason.code]
    elif reason.code == "in_baseline":
        words = "{item was|items were} skipped in the baseline"
    elif reason.kind == "skip":
        words = _SKIPS.get(reason.code, "{item was|items were} skipped")
    else:
        words = _ERRORS.get(reason.code, "{item|items} made the metric fail")
    choices, _, rest = words[1:].partition("}")
    one, _, many = choices.partition("|")
    words = f"{reason.count:,} {one if reason.count == 1 else many}{rest}"
    if reason.kind == "baseline_error":
        return f"{words} in the baseline (ERROR {reason.code})"
    if reason.kind == "error":
        return f"{words} (ERROR {reason.code})"
    is_code = reason.kind == "skip" and reason.code not in ("in_baseline", "other")
    return f"{words} ({reason.code})" if is_code else words


def _beside(value: float, bound: float) -> str:
    """Gives enough digits for a value not to look equal to a bound that it misses."""
    return f"{value:.9g}" if TOLERANCE < abs(value - bound) < 0.001 else f"{value:.3f}"


def _level(figures: Figures) -> str:
    return f"{figures['figure']} {_beside(figures['value'], figures['bound'])}"


def _meets(figures: Figures) -> str:
    words = f"{_level(figures)} meets {figures['bound']:g}"
    return f"{words}, even with {figures['unknown']} unknown at 0" if figures["unknown"] else words


def _items(figures: Figures) -> str:
    words = "{failed} of {scored} scored {rows} failed".format_map(figures)
    if figures["unanswered"]:
        return f"{words}, {figures['unanswered']} of them for want of an answer"
    return words


def _change(figures: Figures) -> str:
    change, words = figures["change"], "mean held"
    if abs(change) > TOLERANCE:
        way = "fell" if change < 0 else "rose"
        words = f"mean {way} by {_beside(abs(change), figures['limit'])}"
    if "answered" in figures:
        return f"{words} over the {counted(figures['answered'], 'item')} that both runs answered"
    return words


def _fell(figures: Figures) -> str:
    words = f"{_change(figures)}, more than max_drop {figures['limit']:g}"
    return f"{words} and beyond noise" if "significant" in figures else words


def mismatch_in_words(field: str, was: str, now: str) -> str:
    names = {"model": "judge model", "prompt_version": "prompt", "server": "judge's server"}
    return f"the {names.get(field, field)} differs ({was}, now {now})"


# By a finding's code: a template over its figures and `causes`, or a function of them.
_FINDINGS: dict[str, str | Callable[[Figures], str]] = {
    "items": _items,
    "scored": "{scored} of {of} {rows} were scored",
    "unscored": "{count} of {of} {rows} have no score: {causes}",
    "nothing_scored": lambda f: f"nothing was scored: {f['causes'] or 'it has no items'}",
    "too_few_scored": "only {scored} of {of} {rows} were scored, below min_scored {least:g}: "
    "{causes}",
    "meets": _meets,
    "below": lambda f: f"{_level(f)} is below {f['bound']:g}",
    "level_unknown": lambda f: (
        f"{_level(f)} must reach {f['bound']:g}, but {f['causes']}, so it lies between "
        f"{f['low']:.3f} and {f['high']:.3f}"
    ),
    "above": "{figure} {shown} is above {bound:g}",
    "at_most": "{figure} {shown} is within {bound:g}",
    "rose": "mean went from {was} to {now} ({rise}), more than max_rise {limit:g}",
    "rise_within": "mean went from {was} to {now} ({rise}), within max_rise {limit:g}",
    "no_figure": "no answer records this figure",
    "no_baseline_figure": "no item has this figure in both runs",
    "figures_lacking": "{count} of {of} answers lack the figure, which may be of any size",
    "unpaired_figures": "{count} of {of} items lack the figure in the baseline",
    "needs_trials": "min_pass_all needs {trials} trials of each item",
    "fell": _fell,
    "within": lambda f: f"{_change(f)}, within max_drop {f['limit']:g}",
    "within_noise": lambda f: f"{_change(f)}, which is within noise",
    "may_be_chance": lambda f: f"{_change(f)}, which one of this many tests may show by chance",
    "too_few_to_tell": lambda f: f"{_change(f)}, but {f['pairs']} pairs are too few to tell",
    "drop_unknown": lambda f: (
        f"{_change(f)}, but {f['causes']}, so the change lies between {f['low']:+.3f} and "
        f"{f['high']:+.3f}, and max_drop is {f['limit']:g}"
    ),
    "few_pairs": lambda f: (
        f"only {f['pairs']} of the baseline's {f['of']} items have a score in both runs"
        + (f": {f['causes']}" if f["causes"] else "")
    ),
    "baseline_unanswered": lambda f: (
        f"the baseline has no answer for {counted(f['count'], 'item')}"
    ),
    "new_metric": "the baseline has no metric of this name",
    "mismatch": lambda f: mismatch_in_words(f["field"], f["was"], f["now"]),
    "no_baseline": lambda f: _MISSING[f["why"]].format(name=f["baseline"]),
    "fewer_items": "the run has {now} items, and its baseline {was}",
    "changed_items": "{count} of the baseline's {of} items were dropped or edited",
    "fewer_trials": "each item lacks {count} of the baseline's trials",
    "fewer_turns": "only the baseline scored every turn",
    "fewer_metrics": "the run lacks {names}, which its baseline scored",
    "applies_less": "it applies to {now} items, and in the baseline to {was}",
    "no_groups": "no item has a value for {key!r} to group by",
    "too_many_groups": "{key!r} has too many values to gate each",
    "empty_group": "nothing was scored where {key} is {value}",
    "empty_groups": "nothing was scored in any group of {key}",
    "more_groups": "{count} more findings against groups of {key}",
    "groups_hold": "nothing speaks against any of the {count} groups of {key}",
    "unplaced": "{count} items have no known {key}, as {by} did not judge them",
    "doubt": "{why}",
    "not_started": lambda f: str(f["why"]).rstrip("."),
    "stopped": lambda f: _STOPS.get(f["why"], "the run failed before it was complete"),
    "undecided": "the part that was scored does not settle this",
    "no_metric_applies": "nothing was scored, as no metric applies",
    "rescored": "the baseline's answers were scored again, with no new unknown result",
    "newly_unknown": "it lacks scores that the baseline needs: {causes}",
    "nothing_to_replace": "the baseline changed or was deleted while it was scored again",
}


def worded(finding: Finding, baseline: BaselineUsed | None = None, run_id: str = "RUN") -> Finding:
    """Returns the finding with its `message` and `remedy`."""
    named = (baseline and (baseline.name or baseline.file or baseline.run_id)) or "BASELINE"
    figures = finding.figures | {"causes": causes_in_words(finding.causes), "baseline": named}
    template = _FINDINGS[finding.code]
    message = template.format_map(figures) if isinstance(template, str) else template(figures)
    message += _qualifier(finding)
    if finding.group is not None:
        message = f"{finding.metric} where {finding.group_by} is {finding.group}: {message}"
    elif finding.metric:
        message = f"{finding.metric}: {message}"
    commands = {
        "baseline": shlex.quote(named),
        "run": run_id,
        "suggested": (baseline and baseline.suggested_run) or "RUN",
        "accept": accepting(baseline, run_id),
    }
    remedy = _remedies(finding.remedies, commands)
    message = f"{message}; {remedy}" if remedy else message
    return finding.model_copy(update={"message": message, "remedy": remedy or None})


def accepting(baseline: BaselineUsed | None, run_id: str) -> str:
    """Returns the command that makes a run the baseline in this one's place."""
    if baseline and baseline.file:
        return f"opengrade export {run_id} --output {shlex.quote(baseline.file)}"
    name = shlex.quote(baseline.name) if baseline and baseline.name else "NAME"
    command = f"opengrade baseline set {name} {run_id}"
    return f"{command} --hold" if baseline and baseline.held else command


def _qualifier(finding: Finding) -> str:
    figures, words = finding.figures, ""
    if finding.rule == "shrunken" and finding.verdict == Verdict.PASS:
        words += ", which allow_mismatch accepts"
    if "could_miss" in figures:
        words += f". The noise could hide a fall of up to {figures['could_miss']:.3f}"
    if "could_miss_if_noise" in figures:
        hidden = figures["could_miss_if_noise"]
        words += f". If the items moved by noise, it could hide a fall of up to {hidden:.3f}"
    if "rose" in figures:
        words += f". {counted(int(figures['rose']), 'item')} rose and {figures['fell']} fell"
        words += ", and without trials a real change cannot be told from noise"
    if "false_reds" in figures:
        words += (
            ". The limit lies inside the noise: an unchanged application would break it in about "
            f"{figures['false_reds']:.0%} of runs"
        )
    return words


def _remedies(remedies: Sequence[Remedy], commands: Mapping[str, str]) -> str:
    words, after_supply = "", False
    for remedy in remedies:
        if remedy.code == "supply":
            step = _SUPPLY[str(remedy.value)].format(**commands)
        else:
            step = _REMEDIES[remedy.code].format(value=remedy.value, **commands)
        if remedy.code == "min_scored" and after_supply:
            step = f"or {step}"
        if words:
            words += ", " if step.startswith("or ") else "; and "
        words, after_supply = words + step, remedy.code == "supply"
    return words
