"""A run's results, one mapping for each item and metric."""

from collections.abc import Iterator

from opengrade.core.encoding import Json
from opengrade.core.item import split_row_id
from opengrade.core.records import every
from opengrade.project import Project
from opengrade.runs.results import ResultLine


def result_lines(
    project: Project, run_id: str, metric: str | None, label: str | None, with_items: bool
) -> Iterator[Json]:
    if not with_items:
        lines = every(project.list_results, run_id, metric, label, limit=10_000)
        return map(ResultLine.as_json, lines)
    # It refuses an unknown metric or label.
    project.list_results(run_id, metric, label, limit=1)  # type: ignore[arg-type]
    return (
        line.as_json() | _item_fields(detail.item)
        for detail in every(project.list_items, run_id)
        for line in detail.results
        if metric in (None, line.metric) and label in (None, line.label)
    )


def _item_fields(item: Json) -> Json:
    _, trial, turn = split_row_id(item["id"])
    texts = {key: item.get(key) for key in ("input", "expected_output", "actual_output")}
    return {"trial": trial, "turn": turn, **texts, "item_metadata": item.get("metadata", {})}
