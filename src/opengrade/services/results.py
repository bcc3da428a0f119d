"""Reading a run's results."""

import re

from opengrade.analysis.causes import cause_of
from opengrade.domain.encoding import Json, to_json
from opengrade.domain.errors import InputError, NotFoundError
from opengrade.domain.page import Page
from opengrade.domain.result import ItemResults
from opengrade.domain.run import ItemDetail, Run
from opengrade.domain.sheet import Sheet
from opengrade.domain.summary import position
from opengrade.store.project import ProjectStore

# A page stays well inside a Lambda's response limit and API Gateway's time limit.
PAGE_BYTES = 2_000_000
PAGE_SHARDS = 100


def page(
    store: ProjectStore,
    run: Run,
    *,
    metric: str | None = None,
    label: str | None = None,
    after: str | None = None,
    limit: int = 1000,
) -> Page[Json]:
    """In the dataset's order, ending with the item that reaches `limit` lines.

    A filtered page may be empty and still have a next one. An unfinished run gives the shards
    that are committed.
    """
    check_metric(run, metric)
    first, last_seen = place_of(after) if after else (0, -1)
    shards, found, size = store.shards(run), list[Json](), 0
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


def item(store: ProjectStore, run: Run, place: str) -> ItemDetail:
    shard, offset = place_of(place)
    shards = store.shards(run)
    items = shards.items(shard, offset, offset + 1) if shard < run.shards else []
    if not items:
        raise NotFoundError(f"run {run.id} has no item at {place}")
    commit = shards.commit_of(shard)
    scored = commit or run.finished
    rows = list(shards.results(shard, commit, offset, offset + 1)) if scored else []
    causes = (cause_of(run.cause_kinds, marks) for _, marks, _ in Sheet.of(run.names, rows).rows())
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
