"""A bounded sample of a run's failures, each as a model is to see it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from opengrade.core.item import sample_rank
from opengrade.core.result import ItemResults
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.gate.columns import EXCUSED_SKIP, FAILING, SCORED, ScoreColumns
from opengrade.gate.groups import group_name, likely_keys
from opengrade.gate.summary import position
from opengrade.runs.labels.overlay import LabelledShards
from opengrade.runs.results import shown_question
from opengrade.runs.run import Run
from opengrade.runs.themes.describing import described

MAX_FAILURES = 3000
_VALUES_COUNTED = 5000
_KNOWN = SCORED | {EXCUSED_SKIP}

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
    # The ids of the baseline's failures whose failed metrics have no score in this run.
    unscored: set[str] = field(default_factory=set)


def failures_of(project: Workspace, run: Run, baseline: Failures | None = None) -> Failures:
    failed_before = {each.item_id: each.failed for each in baseline.sample} if baseline else {}
    shards, found = LabelledShards(project, run), Failures(unscored=set(failed_before))
    commits = shards.commits()

    def having(marks: tuple[str, ...], wanted: frozenset[str]) -> frozenset[str]:
        return frozenset(
            name for name, mark in zip(run.names, marks, strict=True) if mark in wanted
        )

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
            if name in failed_before and failed_before[name] <= having(marks, _KNOWN):
                found.unscored.discard(name)
            if FAILING.isdisjoint(marks):
                continue
            found.count += 1
            if (rank := sample_rank(name)) < last:
                asked, text = shown_question(item), described(item, results)
                failed = having(marks, FAILING)
                found.sample.append(Failure(rank, name, place, asked, text, marks, traits, failed))
        found.rows += len(rows)
        found.sample = heapq.nsmallest(MAX_FAILURES, found.sample)
    return found


def varied(failures: Iterable[Failure], most: int) -> Sequence[Failure]:
    """Returns some failures, taking turns among the ways in which their metrics came out."""
    alike = defaultdict[tuple[str, ...], list[Failure]](list)
    for failure in failures:
        alike[failure.marks].append(failure)
    in_turn = chain.from_iterable(zip_longest(*sorted(alike.values(), key=len, reverse=True)))
    return list(islice(filter(None, in_turn), most))
