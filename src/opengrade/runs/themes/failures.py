"""A bounded sample of a run's failures, each as a model is to see it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice, zip_longest
from typing import Any, NamedTuple

from opengrade.core.item import sample_rank
from opengrade.core.result import ItemResults, SkipReason
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.gate.columns import FAILING, SCORED, ScoreColumns
from opengrade.gate.groups import group_name, likely_keys
from opengrade.gate.summary import position
from opengrade.runs.labels.overlay import LabelledShards
from opengrade.runs.results import shown_question
from opengrade.runs.run import Run
from opengrade.runs.shards import Shards
from opengrade.runs.themes.describing import described

MAX_FAILURES = 3000
_VALUES_COUNTED = 5000

# A key of an item's metadata, and its value.
Trait = tuple[str, str]


class Failure(NamedTuple):
    # First, so that failures sort into an order that has nothing to do with the dataset's.
    rank: str
    item_id: str
    position: str
    question: str
    text: str
    marks: tuple[str, ...]
    traits: tuple[Trait, ...]
    # The metrics that it failed.
    failed: frozenset[str]


@dataclass
class Failures:
    """A run's failures: all of them or, past `MAX_FAILURES`, a random sample."""

    sample: list[Failure] = field(default_factory=list)
    count: int = 0
    rows: int = 0
    # How many of all the run's rows have each.
    traits: Counter[Trait] = field(default_factory=Counter)
    # The ids of those that the run it is compared with did not score.
    unscored: set[str] = field(default_factory=set)


def failures_of(project: Workspace, run: Run, compared_with: Run | None = None) -> Failures:
    shards, found = LabelledShards(project, run), Failures()
    commits = shards.commits()

    def read(shard: int) -> list[tuple[str, Any, ItemResults]]:
        rows = zip(shards.items(shard), shards.results(shard, commits.get(shard)), strict=True)
        return [(position(shard, offset), *row) for offset, row in enumerate(rows)]

    for rows in ahead(read, range(run.shards)):
        cells = ScoreColumns.of(run.names, [results for _, _, results in rows]).rows()
        last = found.sample[-1].rank if len(found.sample) == MAX_FAILURES else "~"
        for (place, item, results), (name, marks, _) in zip(rows, cells, strict=True):
            traits = tuple((key, group_name(item["metadata"][key])) for key in likely_keys(item))
            has_room = len(found.traits) < _VALUES_COUNTED
            found.traits.update(each for each in traits if has_room or each in found.traits)
            if FAILING.isdisjoint(marks):
                continue
            found.count += 1
            if (rank := sample_rank(name)) < last:
                asked, text = shown_question(item), described(item, results)
                failed = frozenset(compress(run.names, (mark in FAILING for mark in marks)))
                found.sample.append(Failure(rank, name, place, asked, text, marks, traits, failed))
        found.rows += len(rows)
        found.sample = heapq.nsmallest(MAX_FAILURES, found.sample)
    if compared_with and found.sample:
        found.unscored = _unscored_in(project, compared_with, found.sample)
    return found


def _unscored_in(project: Workspace, run: Run, failures: Iterable[Failure]) -> set[str]:
    """Returns the ids of another run's failures that this run did not score."""
    pending = {each.item_id: each.failed for each in failures}
    for columns in Shards(project, run).sheets():
        for name, marks, values in columns.rows():
            if name not in pending:
                continue
            known = {
                metric
                for metric, mark, value in zip(columns.marks, marks, values, strict=True)
                if mark in SCORED or value == SkipReason.UNANSWERABLE  # It rightly declined.
            }
            if pending[name] <= known:
                del pending[name]
    return set(pending)


def varied(failures: Iterable[Failure], most: int) -> Sequence[Failure]:
    """Returns some failures, taking turns among the ways in which their metrics came out."""
    alike = defaultdict[tuple[str, ...], list[Failure]](list)
    for failure in failures:
        alike[failure.marks].append(failure)
    in_turn = chain.from_iterable(zip_longest(*sorted(alike.values(), key=len, reverse=True)))
    return list(islice(filter(None, in_turn), most))
