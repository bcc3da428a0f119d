"""Reads a run's items and results, a page at a time."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import groupby, repeat
from typing import Annotated, Any

from pydantic import Field

from opengrade.core.encoding import Json, text_of, to_json
from opengrade.core.errors import InputError, NotFoundError
from opengrade.core.identity import Record
from opengrade.core.records import PAGE_BYTES, After, Page
from opengrade.core.result import FAIL, ItemResults, Label
from opengrade.core.text import clipped
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.gate.causes import cause_of
from opengrade.gate.columns import LABEL_OF, ScoreColumns, Value
from opengrade.gate.comparison import Cause
from opengrade.gate.groups import GroupKey
from opengrade.gate.summary import position
from opengrade.runs.control import get_run
from opengrade.runs.run import Run
from opengrade.runs.shards import Shards, columns_of

QUESTION_CHARS = 240
SEARCHED_CHARS = 2000

# A page reads no more shards than fit in API Gateway's time limit.
PAGE_SHARDS = 100

_SHARD_END = 99999


class ResultLine(Record):
    """One metric's result on one item."""

    item_id: str
    metric: str
    score: float | None
    label: str
    explanation: str | None
    metadata: Json
    position: str
    custom: bool = Field(default=False, description="Its metadata comes from a user's own code.")


class ItemDetail(Record):
    """An item as it was scored, with its results."""

    position: str
    item: Json
    results: list[ResultLine]
    cause: Cause | None = None


class ItemFilter(Record):
    metric: str | None = None
    label: Label | None = None
    cause: Cause | None = None
    text: str | None = None
    group_by: str | None = None
    group: str | None = None


class ItemRow(Record):
    """An item in a list. `marks` and `values` follow the run's metrics; see `domain.sheet`."""

    position: str
    item_id: str
    question: str
    marks: str
    values: list[Value]
    cause: Cause | None


def shown_question(item: Mapping[str, Any]) -> str:
    text = "" if item.get("input") is None else text_of(item["input"])
    return clipped(text, QUESTION_CHARS)


def searched_text(item: Mapping[str, Any]) -> str:
    """What a search of the item list looks through."""
    parts = (item.get(key) for key in ("id", "input", "actual_output", "expected_output"))
    return "\n".join(text_of(part)[:SEARCHED_CHARS] for part in parts if part is not None).lower()


def list_results(
    project: Workspace,
    run_id: str,
    metric: str | None = None,
    label: Label | None = None,
    after: After = None,
    limit: Annotated[int, Field(ge=1, le=10_000)] = 1000,
) -> Page[Json]:
    """One line for each item and metric.

    A page ends with a whole item, so it may hold a few lines more than `limit`. A filtered page
    may be empty and still have a `next`.
    """
    run = get_run(project, run_id)
    check_metric(run, metric)
    first, last_seen = place_of(after) if after else (0, -1)
    shards, found, size = Shards(project, run), list[Json](), 0
    end = min(run.shards, first + PAGE_SHARDS)
    for shard in range(first, end):
        commit = shards.commit_of(shard)
        if commit is None and not run.finished:
            continue
        if label and (summary := shards.summary(shard, commit)):
            tallies = [summary.metrics[metric]] if metric else summary.metrics.values()
            if not any(tally.count(label) for tally in tallies):
                continue
        start = last_seen + 1 if shard == first else 0
        # Unfiltered, every item gives lines, so no more rows are read than the page needs.
        stop = (
            None if label else start + -(-(limit - len(found)) // (1 if metric else len(run.names)))
        )
        for offset, row in enumerate(shards.results(shard, commit, start, stop), start):
            place = position(shard, offset)
            lines = lines_of(row, place, metric, label)
            found += lines
            size += len(to_json(lines))
            if len(found) >= limit or size >= PAGE_BYTES:
                return Page.model_construct(items=found, next=place)
    beyond = position(end - 1, 99999) if end < run.shards else None
    return Page.model_construct(items=found, next=beyond)


def check_metric(run: Run, metric: str | None) -> None:
    if metric is not None and metric not in run.names:
        raise InputError(f"the run has no metric {metric!r}; it has {', '.join(run.names)}")


def get_item(project: Workspace, run_id: str, position: str) -> ItemDetail:
    """An item as it was scored, with its results."""
    run, place = get_run(project, run_id), position
    shard, offset = place_of(place)
    shards = Shards(project, run)
    items = shards.items(shard, offset, offset + 1) if shard < run.shards else []
    if not items:
        raise NotFoundError(f"run {run.id} has no item at {place}")
    commit = shards.commit_of(shard)
    scored = commit or run.finished
    rows = list(shards.results(shard, commit, offset, offset + 1)) if scored else []
    causes = (
        cause_of(run.cause_kinds, marks) for _, marks, _ in ScoreColumns.of(run.names, rows).rows()
    )
    lines = [line for row in rows for line in lines_of(row, place)]
    return ItemDetail.model_validate(
        {"position": place, "item": items[0], "results": lines, "cause": next(causes, None)}
    )


def lines_of(
    row: ItemResults, place: str, metric: str | None = None, label: str | None = None
) -> list[Json]:
    """In the shape of `ResultLine`."""
    return [
        {
            "item_id": row.item_id,
            "metric": name,
            "score": result.score,
            "label": result.label,
            "explanation": result.explanation,
            "metadata": result.metadata,
            "position": place,
            **({"custom": True} if result.custom else {}),
        }
        for name, result in row.results.items()
        if metric in (None, name) and label in (None, result.label)
    ]


def place_of(text: str) -> tuple[int, int]:
    """The shard and offset of a position."""
    parts = re.fullmatch(r"([0-9]{1,6})-([0-9]{1,5})", text)
    if parts is None:
        raise InputError(f"{text[:40]!r} is not an item's position, such as 0-12")
    return int(parts[1]), int(parts[2])


def search_items(
    project: Workspace, run: Run, wanted: ItemFilter, *, after: str | None = None, limit: int = 50
) -> Page[ItemRow]:
    """In the dataset's order. Of a very large run, a page may be short and still have a next."""
    check_metric(run, wanted.metric)
    shards, kinds = Shards(project, run), run.cause_kinds
    column = run.names.index(wanted.metric) if wanted.metric else None
    key = (
        GroupKey(wanted.group_by, run.names, run.cause_kinds)
        if wanted.group_by and wanted.group
        else None
    )
    words = (wanted.text or "").lower().split()
    first, last_seen = place_of(after) if after else (0, -1)

    def admits(marks: tuple[str, ...]) -> bool:
        labels = [LABEL_OF[mark] for mark in (marks if column is None else marks[column])]
        if wanted.label and not has_label(labels, wanted.label):
            return False
        return wanted.cause is None or wanted.cause == cause_of(kinds, marks)

    def matches(shard: int) -> list[ItemRow]:
        commit = shards.commit_of(shard)
        if commit is None and not run.finished:
            return []
        rows = list(columns_of(shards, run, shard, commit).rows())
        admitted = set(filter(admits, {marks for _, marks, _ in rows}))
        if not admitted:
            return []
        results = shards.results(shard, commit) if key and key.reads_results else repeat(None)
        found = []
        for offset, ((item_id, marks, values), item, row) in enumerate(
            zip(rows, shards.items(shard), results, strict=False)
        ):
            if marks not in admitted or (shard == first and offset <= last_seen):
                continue
            if key and wanted.group not in key.values(marks, item, row):
                continue
            if words and not all(map(searched_text(item).__contains__, words)):
                continue
            found.append(
                ItemRow(
                    position=position(shard, offset),
                    item_id=item_id,
                    question=shown_question(item),
                    marks="".join(marks),
                    values=list(values),
                    cause=cause_of(kinds, marks),
                )
            )
            if len(found) > limit:
                break
        return found

    end, listed = min(run.shards, first + PAGE_SHARDS), list[ItemRow]()
    with closing(ahead(matches, range(first, end))) as read:
        for found in read:
            listed += found
            if len(listed) > limit:
                return Page(items=listed[:limit], next=listed[limit - 1].position)
    return Page(items=listed, next=position(end - 1, _SHARD_END) if end < run.shards else None)


def has_label(labels: list[str], label: str) -> bool:
    """An item passes if something passed and nothing went wrong; other labels need one result."""
    return label in labels and (label != "PASS" or {"FAIL", "ERROR"}.isdisjoint(labels))


def questions_at(project: Workspace, run: Run, positions: Iterable[str]) -> dict[str, str]:
    """Of the items at these positions, as far as one request can read."""
    places = sorted(set(map(place_of, positions)))
    wanted = [(shard, [o for _, o in group]) for shard, group in groupby(places, lambda p: p[0])]

    def read(part: tuple[int, list[int]]) -> dict[str, str]:
        shard, offsets = part
        items = Shards(project, run).items(shard, offsets[0], offsets[-1] + 1)
        return {position(shard, o): shown_question(items[o - offsets[0]]) for o in offsets}

    return {k: v for found in ahead(read, wanted[:PAGE_SHARDS]) for k, v in found.items()}


def list_items(
    project: Workspace, run_id: str, failing: bool = False, after: After = None
) -> Page[Json]:
    """Items as they were scored, with their results and likely causes, about 2 MB at a time."""
    run = get_run(project, run_id)
    first, last_seen = place_of(after) if after else (0, -1)
    end, found, size = min(run.shards, first + PAGE_SHARDS), list[Json](), 0
    for shard in range(first, end):
        for detail in _details(
            project, run, shard, last_seen + 1 if shard == first else 0, failing
        ):
            size += len(to_json(detail))
            if found and size > PAGE_BYTES:
                return Page.model_construct(items=found, next=found[-1]["position"])
            found.append(detail)
    beyond = position(end - 1, _SHARD_END) if end < run.shards else None
    return Page.model_construct(items=found, next=beyond)


def _details(
    project: Workspace, run: Run, shard: int, start: int, failing: bool
) -> Iterator[dict[str, Any]]:
    shards, kinds = Shards(project, run), run.cause_kinds
    commit = shards.commit_of(shard)
    if commit is None and not run.finished:
        return
    if failing and not getattr(shards.summary(shard, commit), "worst", None):
        return
    rows = list(shards.results(shard, commit, start))
    parts = zip(
        shards.items(shard, start), rows, ScoreColumns.of(run.names, rows).rows(), strict=True
    )
    for offset, (item, row, (_, marks, _)) in enumerate(parts, start):
        if not failing or any(LABEL_OF[mark] == FAIL for mark in marks):
            place = position(shard, offset)
            cause = cause_of(kinds, marks)
            yield {"position": place, "item": item, "results": lines_of(row, place), "cause": cause}
