"""A run's items, as lists to search and as pages to copy."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, repeat
from typing import Any

from opengrade.analysis.causes import cause_of
from opengrade.analysis.groups import GroupKey
from opengrade.domain.encoding import Json, to_json
from opengrade.domain.page import Page
from opengrade.domain.result import FAIL
from opengrade.domain.review import ItemFilter, ItemRow, searched_text, shown_question
from opengrade.domain.run import Run
from opengrade.domain.sheet import LABEL_OF, Sheet
from opengrade.domain.summary import position
from opengrade.services.results import PAGE_BYTES, PAGE_SHARDS, check_metric, lines_of, place_of
from opengrade.store.project import ProjectStore
from opengrade.store.sheets import ahead, sheet_of

_SHARD_END = 99999


def find(
    store: ProjectStore, run: Run, wanted: ItemFilter, *, after: str | None = None, limit: int = 50
) -> Page[ItemRow]:
    """In the dataset's order. Of a very large run, a page may be short and still have a next."""
    check_metric(run, wanted.metric)
    shards, kinds = store.shards(run), run.cause_kinds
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
        rows = list(sheet_of(shards, run, shard, commit).rows())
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


def questions(store: ProjectStore, run: Run, positions: Iterable[str]) -> dict[str, str]:
    """Of the items at these positions, as far as one request can read."""
    places = sorted(set(map(place_of, positions)))
    wanted = [(shard, [o for _, o in group]) for shard, group in groupby(places, lambda p: p[0])]

    def read(part: tuple[int, list[int]]) -> dict[str, str]:
        shard, offsets = part
        items = store.shards(run).items(shard, offsets[0], offsets[-1] + 1)
        return {position(shard, o): shown_question(items[o - offsets[0]]) for o in offsets}

    return {k: v for found in ahead(read, wanted[:PAGE_SHARDS]) for k, v in found.items()}


def details(
    store: ProjectStore, run: Run, *, failing: bool = False, after: str | None = None
) -> Page[Json]:
    """In the shape of `ItemDetail`, as many as fit in a page."""
    first, last_seen = place_of(after) if after else (0, -1)
    end, found, size = min(run.shards, first + PAGE_SHARDS), list[Json](), 0
    for shard in range(first, end):
        for detail in _details(store, run, shard, last_seen + 1 if shard == first else 0, failing):
            size += len(to_json(detail))
            if found and size > PAGE_BYTES:
                return Page.model_construct(items=found, next=found[-1]["position"])
            found.append(detail)
    beyond = position(end - 1, _SHARD_END) if end < run.shards else None
    return Page.model_construct(items=found, next=beyond)


def _details(
    store: ProjectStore, run: Run, shard: int, start: int, failing: bool
) -> Iterator[dict[str, Any]]:
    shards, kinds = store.shards(run), run.cause_kinds
    commit = shards.commit_of(shard)
    if commit is None and not run.finished:
        return
    if failing and not getattr(shards.summary(shard, commit), "worst", None):
        return
    rows = list(shards.results(shard, commit, start))
    parts = zip(shards.items(shard, start), rows, Sheet.of(run.names, rows).rows(), strict=True)
    for offset, (item, row, (_, marks, _)) in enumerate(parts, start):
        if not failing or any(LABEL_OF[mark] == FAIL for mark in marks):
            place = position(shard, offset)
            cause = cause_of(kinds, marks)
            yield {"position": place, "item": item, "results": lines_of(row, place), "cause": cause}
