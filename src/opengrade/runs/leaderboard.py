"""Ranks finished runs by their quality on the items that they share, beside cost and latency."""

import heapq
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from pydantic import Field

from opengrade.core.errors import ConflictError, InputError
from opengrade.core.identity import Name
from opengrade.core.item import split_row_id
from opengrade.core.models import Record, Request
from opengrade.core.result import SkipReason
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.gate.columns import EXCUSED_SKIP
from opengrade.gate.pairs import ENOUGH_PAIRS
from opengrade.gate.quantities import QUANTITIES, Quantity
from opengrade.gate.ranking import Entrant, Place, Standing, rank
from opengrade.gate.summary import position
from opengrade.gate.verdict import Verdict
from opengrade.gate.wording import counted, mismatch_in_words
from opengrade.runs.control import finished_run
from opengrade.runs.labels.overlay import LabelledShards
from opengrade.runs.mismatches import mismatches
from opengrade.runs.quantities import by_item
from opengrade.runs.run import MAX_VARIANTS, Run

# Rows times ranked metrics, over all the runs. They are held in memory, in some 100 bytes each.
MAX_RESULTS = 2_000_000
ITEMS_SHOWN = 10


class LeaderboardRequest(Request):
    runs: list[Name] = Field(min_length=2, max_length=MAX_VARIANTS, description="Ids or names.")
    metrics: list[Name] = Field(
        default=[],
        description="Quality is their mean. By default, those that the first run's policy bounds, "
        "or else all but latency, cost and tokens.",
    )
    item: str | None = Field(
        default=None, max_length=1000, description="The id of an item to show side by side."
    )


class LeaderboardRow(Record):
    run_id: str
    label: str
    quality: float = Field(description="A result that only other runs have counts as 0.")
    standing: Standing = Field(description="`level` cannot be told from the `leader`.")
    gap: tuple[float, float] | None = Field(description="To the first row: the 95% interval.")
    beaten_by: str | None = Field(description="A row as good on every count, and better on one.")
    unknown: int = Field(description="Items with a result that only other runs have.")
    metrics: dict[str, float | None] = Field(description="The means of the ranked metrics.")
    quantities: dict[str, Quantity]
    verdict: Verdict | None


class RivalAnswers(Record):
    """One item in every run, in the order of the rows."""

    item_id: str
    positions: list[str]
    qualities: list[float]


class Leaderboard(Record):
    rows: list[LeaderboardRow] = Field(description="Best first.")
    metrics: list[str]
    items: int
    judges_usd: float | None = Field(description="What judging all the runs cost, if known.")
    differing: list[RivalAnswers] = Field(description="The items on which the runs differ most.")
    notes: list[str]


# An item's results on one metric: the sum of the scores, how many have one, and how many lack it.
_Cell = tuple[float, int, int]
_NONE: _Cell = (0.0, 0, 0)


class _Scores:
    """One run's results on the ranked metrics, by item."""

    def __init__(self, project: Workspace, run: Run, metrics: list[str]) -> None:
        self.run, self.shards = run, LabelledShards(project, run)
        self.positions: dict[str, str] = {}
        self.cells: dict[str, dict[str, _Cell]] = {name: {} for name in metrics}
        for shard, sheet in enumerate(self.shards.sheets()):
            items = [split_row_id(each).item for each in sheet.ids]
            for offset, item in enumerate(items):
                self.positions.setdefault(item, position(shard, offset))
            for name, cells in self.cells.items():
                for item, mark, value in zip(
                    items, sheet.marks[name], sheet.values[name], strict=True
                ):
                    total, known, unknown = cells.get(item, _NONE)
                    score = 1.0 if value == SkipReason.UNANSWERABLE else value
                    if not isinstance(score, str):
                        cells[item] = (total + score, known + 1, unknown)
                    elif mark != EXCUSED_SKIP:
                        cells[item] = (total, known, unknown + 1)

    def has_score(self, metric: str, item: str) -> bool:
        return bool(self.cells[metric].get(item, _NONE)[1])

    def entrant(self, due: dict[str, list[str]]) -> Entrant:
        """`due` holds each shared item's metrics on which any run has a score."""
        lows, highs = [], []
        for item, metrics in due.items():
            low = high = 0.0
            for name in metrics:
                total, known, unknown = self.cells[name].get(item, (0.0, 0, 1))
                low += total / (known + unknown)
                high += (total + unknown) / (known + unknown)
            lows.append(low / len(metrics))
            highs.append(high / len(metrics))
        return Entrant(lows, highs, self._spent(list(due)))

    def _spent(self, items: list[str]) -> dict[str, tuple[float, list[float]]]:
        figures = dict(by_item(self.run, self.shards)) if self.run.quantities else {}
        spent = {}
        for column, name in enumerate(QUANTITIES):
            quantity = self.run.quantities.get(name)
            if quantity and not quantity.unknown:
                shown = quantity.p95 if name == "latency" else quantity.mean
                spent[name] = shown, [figures[item][column] or 0.0 for item in items]
        return spent


def rank_runs(project: Workspace, request: LeaderboardRequest) -> Leaderboard:
    """Rank runs by quality, and say which cannot be told from the best."""
    runs = _runs(project, request.runs)
    metrics = _ranked_metrics(runs, request.metrics)
    if sum(run.items for run in runs) * len(metrics) > MAX_RESULTS:
        raise InputError(
            f"a leaderboard holds {MAX_RESULTS:,} results at most; rank by fewer metrics, or score "
            "a sample with --limit"
        )
    scores = [_Scores(project, run, metrics) for run in runs]
    shared = [item for item in scores[0].positions if all(item in s.positions for s in scores)]
    due = {
        item: scored
        for item in shared
        if (scored := [name for name in metrics if any(s.has_score(name, item) for s in scores)])
    }
    if not due:
        raise InputError("the runs have no scored item in common, so they cannot be ranked")
    entrants, labels = [each.entrant(due) for each in scores], labels_of(runs)
    counts = [name for name in ("cost", "latency") if any(name in run.quantities for run in runs)]
    places = rank(entrants, counts)
    ranked = [(scores[place.entrant], entrants[place.entrant]) for place in places]
    is_priced = not any(run.usage.unpriced_calls for run in runs)
    return Leaderboard(
        rows=[_row(place, scores[place.entrant], entrants, labels, due) for place in places],
        metrics=metrics,
        items=len(due),
        judges_usd=sum(run.usage.priced_usd for run in runs) if is_priced else None,
        differing=_differing(ranked, list(due), request.item),
        notes=list(_notes(scores, labels, len(shared))),
    )


def _runs(project: Workspace, references: list[str]) -> list[Run]:
    found = ahead(lambda each: finished_run(project, each), references)
    runs = list({run.id: run for run in found}.values())
    if len(runs) < 2:
        raise InputError("a leaderboard needs two different runs")
    for run in runs:
        if not run.metrics:
            raise ConflictError(f"run {run.id} failed before it scored anything")
    return runs


def _ranked_metrics(runs: list[Run], asked: list[str]) -> list[str]:
    first = runs[0]
    shared = [name for name in first.names if all(name in run.names for run in runs)]
    if lacking := [name for name in asked if name not in shared]:
        raise InputError(f"not every run has {lacking[0]!r}; they share {', '.join(shared) or '-'}")
    kinds = dict(zip(first.names, first.kinds, strict=True))
    of_quality = [
        name
        for name in shared
        if kinds[name] not in QUANTITIES and any(run.metrics[name].scored for run in runs)
    ]
    policy = first.options.policy or {}
    gated = [name for name in of_quality if name in policy and policy[name].bounded]
    if not (asked or of_quality):
        raise InputError("the runs share no scored metric of quality, so they cannot be ranked")
    return list(dict.fromkeys(asked)) or gated or of_quality


def labels_of(runs: list[Run]) -> list[str]:
    """Returns the shortest names that tell the runs apart."""
    grids = {run.options.variant and run.options.variant.grid for run in runs}
    names = [
        run.options.variant.label
        if run.options.variant and len(grids) == 1
        else run.options.name or (run.origin and run.origin.file) or run.id
        for run in runs
    ]
    times = Counter(names)
    pairs = zip(names, runs, strict=True)
    return [name if times[name] == 1 else f"{name} ({run.id})" for name, run in pairs]


def _row(
    place: Place,
    scores: _Scores,
    entrants: list[Entrant],
    labels: list[str],
    due: dict[str, list[str]],
) -> LeaderboardRow:
    run, entrant = scores.run, entrants[place.entrant]
    means: dict[str, float | None] = {}
    for name, cells in scores.cells.items():
        known = [cells[item][0] / cells[item][1] for item in due if scores.has_score(name, item)]
        means[name] = fmean(known) if known else None
    return LeaderboardRow(
        run_id=run.id,
        label=labels[place.entrant],
        quality=place.quality,
        standing=place.standing,
        gap=place.gap,
        beaten_by=None if place.beaten_by is None else labels[place.beaten_by],
        unknown=sum(low != high for low, high in zip(entrant.low, entrant.high, strict=True)),
        metrics=means,
        quantities=run.quantities,
        verdict=run.gate.verdict if run.gate else None,
    )


def _differing(
    ranked: list[tuple[_Scores, Entrant]], items: list[str], asked: str | None
) -> list[RivalAnswers]:
    def qualities(number: int) -> list[float]:
        return [entrant.low[number] for _, entrant in ranked]

    def spread(number: int) -> float:
        return max(qualities(number)) - min(qualities(number))

    if asked and asked not in items:
        raise InputError(f"the runs share no scored item with the id {asked[:100]!r}")
    numbers = heapq.nlargest(ITEMS_SHOWN, range(len(items)), key=spread)
    return [
        RivalAnswers(
            item_id=items[number],
            positions=[scores.positions[items[number]] for scores, _ in ranked],
            qualities=qualities(number),
        )
        for number in ([items.index(asked)] if asked else numbers)
    ]


def _notes(scores: list[_Scores], labels: list[str], shared: int) -> Iterator[str]:
    first = scores[0].run
    if shared < ENOUGH_PAIRS:
        yield f"With {counted(shared, 'item')}, only a large difference can be told from chance."
    if any(len(each.positions) > shared for each in scores):
        yield (
            f"Quality is over the {counted(shared, 'item')} that all the runs have; cost and "
            "latency are over each run's own."
        )
    elif len({each.run.dataset_sha256 for each in scores}) > 1:
        yield "The runs read different files, so their questions or gold may differ."
    for each, label in zip(scores, labels, strict=True):
        if each.run.stop_reason:
            yield f"{label} ended early ({each.run.stop_reason})."
        for found in mismatches(each.run, first):
            if found.shapes_scores and found.metric in each.cells:
                change = mismatch_in_words(found.field, found.baseline, found.candidate)
                yield f"{label} was not scored as {labels[0]} was: for {found.metric}, {change}."
