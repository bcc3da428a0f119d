"""Measures the noise of an application's runs, and chooses a policy that lies outside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from opengrade.core.errors import ConflictError, InputError
from opengrade.core.identity import Name
from opengrade.core.models import Record, Request
from opengrade.core.workspace import Workspace
from opengrade.gate.columns import EXCUSED_SKIP, NO_ANSWER
from opengrade.gate.moments import Sums, chance_of_fall
from opengrade.gate.noise import Limits, Noise, limits_for, rule_for
from opengrade.gate.policy import Rule
from opengrade.gate.quantities import QUANTITIES
from opengrade.gate.trials import Cell, average
from opengrade.gate.wording import mismatch_in_words
from opengrade.runs.control import finished_run
from opengrade.runs.labels.overlay import LabelledShards
from opengrade.runs.mismatches import mismatches
from opengrade.runs.run import Run
from opengrade.runs.trials import ItemRows, ScoredRow, cells_of

MAX_RUNS = 50
# How often runs of one application may be taken for those of two.
_MISTAKEN = 0.002
# Larger builds to tell of, as multiples of the items and of the trials.
_LARGER = ((1, 2), (1, 4), (2, 1))


class NoiseRequest(Request):
    runs: Annotated[list[Name], Field(min_length=1, max_length=MAX_RUNS)] = Field(
        description="One run with trials, or several runs of one application on one dataset."
    )
    metrics: list[Name] = Field(default=[], description="Default: all that were scored.")


class Build(Record):
    """What one build of some size takes."""

    items: int
    trials: int
    answers: int
    judge_calls: int
    cost_usd: float | None = Field(description="Of the judges, with nothing cached.")


class MetricNoise(Record):
    mean: float
    noise: float = Field(description="The standard error of the change between two builds.")
    limits: list[Limits] = Field(description="For each of the `builds`.")


class PolicyAdvice(Record):
    """A policy under which an unchanged application goes red in at most 1 build of 20."""

    policy: dict[str, Rule]
    runs: list[str]
    metrics: dict[str, MetricNoise]
    builds: list[Build] = Field(description="First the size that the policy is for, then larger.")


def advise_policy(project: Workspace, request: NoiseRequest) -> PolicyAdvice:
    """Measure each metric's noise, and choose the limits that suit it."""
    runs = list({run.id: run for run in (finished_run(project, r) for r in request.runs)}.values())
    first = runs[0]
    _check(runs)
    if lacking := [name for name in request.metrics if name not in first.names]:
        raise InputError(f"the run lacks {lacking[0]!r}; its metrics are {', '.join(first.names)}")
    # A quantity without a limit always scores 1, and a preference is a comparison already.
    unfit = {
        each.name
        for each in first.evaluators
        if each.kind == "preference" or (each.kind in QUANTITIES and each.only_compared)
    }
    if not set(request.metrics or first.names) - unfit:
        raise InputError(f"max_drop does not apply to {', '.join(sorted(unfit))}")
    measured = {
        name: noise
        for name, noise in zip(first.names, _measure(project, runs), strict=True)
        if noise.freedom and name in (request.metrics or first.names) and name not in unfit
    }
    if not measured:
        raise InputError(
            "no item was scored twice, so the noise cannot be known. Run with --trials 4 or more, "
            "or run the unchanged application again and name both runs"
        )
    sizes = [(1, 1), *_LARGER]
    metrics = {
        name: MetricNoise(
            mean=noise.total / noise.items,
            noise=noise.of_difference(noise.items, first.trials),
            limits=[
                limits_for(noise, noise.items * items, first.trials * trials, len(measured))
                for items, trials in sizes
            ],
        )
        for name, noise in measured.items()
    }
    return PolicyAdvice(
        policy={
            name: rule_for(each, first.trials, len(measured)) for name, each in measured.items()
        },
        runs=[run.id for run in runs],
        metrics=metrics,
        builds=[_build(runs, items, trials) for items, trials in sizes],
    )


def _check(runs: list[Run]) -> None:
    first = runs[0]
    for run in runs:
        if not run.metrics or run.retry_helps:
            raise ConflictError(f"run {run.id} lacks results; first run `opengrade retry {run.id}`")
        if run.names != first.names or run.trials != first.trials:
            raise InputError(f"runs {first.id} and {run.id} differ in their metrics or trials")
        for each in mismatches(run, first):
            if each.shapes_scores:
                why = mismatch_in_words(each.field, each.baseline, each.candidate)
                raise InputError(f"runs {first.id} and {run.id} differ in {each.metric}: {why}")
        if run is not first and run.rescores:
            raise InputError(f"run {run.id} scored old answers again, which shows no noise")


def _measure(project: Workspace, runs: list[Run]) -> list[Noise]:
    noises = [Noise() for _ in runs[0].names]
    changes = [[Sums() for _ in runs[1:]] for _ in noises]
    with ItemRows() as items:
        for number, run in enumerate(runs):
            items.gather(_rows(project, run, number))
        for _, rows in items.each():
            for noise, sums, cells in zip(noises, changes, cells_of(rows), strict=True):
                answers = defaultdict[tuple[int, int | None], list[Cell]](list)
                for row, cell in zip(rows, cells, strict=True):
                    answers[row.number, cell.trial].append(cell)
                due = [each for each in map(average, answers.values()) if each.mark != EXCUSED_SKIP]
                scores = [each.value for each in due if not isinstance(each.value, str)]
                crashes = sum(each.mark == NO_ANSWER for each in due)
                noise.add(scores, len(due), len(scores) - crashes)
                _add_changes(sums, [row.number for row in rows], cells)
    _check_alike(runs, changes)
    return noises


def _add_changes(sums: list[Sums], numbers: list[int], cells: Sequence[Cell]) -> None:
    """Adds how an item's mean in each later run differs from that in the first."""
    by_run = defaultdict[int, list[Cell]](list)
    for number, cell in zip(numbers, cells, strict=True):
        by_run[number].append(cell)
    first = average(by_run[0]).value
    for number, each in enumerate(sums, 1):
        later = average(by_run[number]).value
        if not (isinstance(first, str) or isinstance(later, str)):
            each.add(later - first)


def _check_alike(runs: list[Run], changes: list[list[Sums]]) -> None:
    """A real change that is taken for noise would give limits that let such a change pass."""
    for name, sums in zip(runs[0].names, changes, strict=True):
        for run, each in zip(runs[1:], sums, strict=True):
            moments = each.moments()
            moments.total = -abs(moments.total)
            if chance_of_fall(moments) < _MISTAKEN / (len(changes) * len(sums)):
                raise InputError(
                    f"runs {runs[0].id} and {run.id} differ in {name} by {-moments.mean:.3f}, "
                    "which is a real change and not noise; name only runs of one application"
                )


def _rows(project: Workspace, run: Run, number: int) -> Iterator[ScoredRow]:
    """Yields the run's rows, each under the run's number."""
    for sheet in LabelledShards(project, run).sheets():
        yield from (
            ScoredRow(number, name, "", marks, values) for name, marks, values in sheet.rows()
        )


def _build(runs: list[Run], items: int, trials: int) -> Build:
    """Takes the multiples of the first run's size. The judges' bill is the dearest run's."""
    first, usage = runs[0], max((run.usage for run in runs), key=lambda each: each.llm_calls)
    calls = (usage.llm_calls + usage.cache_hits) * items * trials
    return Build(
        items=(first.distinct_items or first.items) * items,
        trials=first.trials * trials,
        answers=first.items * items * trials,
        judge_calls=calls,
        cost_usd=None if usage.cost_usd is None else usage.cost_usd / usage.llm_calls * calls,
    )
