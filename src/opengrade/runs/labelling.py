"""Gives, lists, imports and removes labels."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AwareDatetime, Field

from opengrade.core.errors import ConflictError, InputError, NotFoundError
from opengrade.core.identity import Id, Record, Request
from opengrade.core.item import row_id, split_row_id
from opengrade.core.ports import Row
from opengrade.core.records import After, Page, page_of
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.evaluators.content import JudgedContent
from opengrade.gate.columns import ScoreColumns
from opengrade.gate.summary import position
from opengrade.runs.control import finished_run
from opengrade.runs.labels import (
    HUMAN_LABELS,
    HumanLabel,
    LabelKey,
    LabelNote,
    PassOrFail,
    can_label,
)
from opengrade.runs.results import check_metric, place_of
from opengrade.runs.run import Run
from opengrade.runs.shards import Shards

MAX_IMPORTED = 500
# A spreadsheet does not give these parts of a note back as they were, so they are no edit.
_FRAGILE = re.compile(r"^'|[\x00-\x1f\ufffd-\uffff]|_x[0-9A-Fa-f]{4}_")

Text = Annotated[str, Field(max_length=1000)]


class NewLabel(Request):
    item_id: Text = Field(description="For a trial or turn, as in `refund@trial=2`.")
    metric: Text
    label: PassOrFail
    note: LabelNote = ""
    overwrite: bool = Field(default=False, description="Also if another person labelled it.")


class ImportedLabel(Request):
    id: LabelKey
    label: PassOrFail
    note: LabelNote = ""
    by: Text | None = None
    at: AwareDatetime | None = Field(default=None, description="Of the label that was exported.")
    metric: Text = ""
    item_id: Text = ""
    run_id: Id | None = None


class LabelImport(Request):
    labels: list[ImportedLabel] = Field(max_length=MAX_IMPORTED)
    overwrite: bool = Field(default=False, description="Also labels changed since the export.")


class LabelsImported(Record):
    stored: int = 0
    unchanged: int = 0
    outdated: int = Field(default=0, description="Left out, as the label was changed since.")


def set_label(project: Workspace, run_id: str, request: NewLabel) -> HumanLabel:
    """Say whether a judge should pass an item. It holds in every run with the same content."""
    run = finished_run(project, run_id)
    place = _position_of(project, run, request.item_id)
    given = label_for(project, run, place, request.metric, request.label, request.note)
    old = HUMAN_LABELS.of(project).find(given.id)
    if old and old.by != given.by and _said(old) != _said(given) and not request.overwrite:
        raise ConflictError(f"{old.told}. To replace that, pass --overwrite, or overwrite=true")
    HUMAN_LABELS.of(project).put(given.id, given)
    return given


def remove_label(project: Workspace, run_id: str, item_id: str, metric: str) -> None:
    """Remove the label that holds for this result, so that the judge's verdict stands again."""
    run = finished_run(project, run_id)
    content, (shard, offset) = (
        judge_named(run, metric),
        place_of(_position_of(project, run, item_id)),
    )
    key = content.key(*Shards(project, run).items(shard, offset, offset + 1)) or ""
    if HUMAN_LABELS.of(project).find(key) is None:
        raise NotFoundError(f"{metric} has no label on the item {item_id[:100]!r}")
    HUMAN_LABELS.of(project).delete(key)


def delete_label(project: Workspace, label_id: str) -> None:
    HUMAN_LABELS.of(project).delete(HUMAN_LABELS.of(project).get(label_id).id)


def list_labels(
    project: Workspace, after: After = None, limit: Annotated[int, Field(ge=1, le=250)] = 250
) -> Page[HumanLabel]:
    return page_of(HUMAN_LABELS.of(project).page(after=after, limit=limit), limit)


def import_labels(project: Workspace, request: LabelImport) -> LabelsImported:
    """Store exported labels. They never count towards an audit."""
    known = {each.id: each for each in HUMAN_LABELS.of(project).all()}
    counts, rows = LabelsImported(), {}
    for given in request.labels:
        old = known.get(given.id)
        if old and _said(old) == _said(given):
            counts.unchanged += 1
        elif old and not request.overwrite and (given.at is None or given.at < old.at):
            counts.outdated += 1
        else:
            new = HumanLabel(**given.model_dump(exclude={"by", "at"}), by=project.actor)
            if given.by and given.at and not (old and old.at == given.at):  # Or else it was edited.
                new.by, new.at, new.imported_by = given.by, min(given.at, new.at), project.actor
            body = new.model_dump_json().encode()
            rows[new.id] = Row(project.key(HUMAN_LABELS.name), new.id, body)
    project.table.put_many(list(rows.values()))
    counts.stored = len(rows)
    return counts


def _said(given: HumanLabel | ImportedLabel) -> tuple[str, str]:
    return given.label, _FRAGILE.sub("", given.note).strip()


def judge_named(run: Run, metric: str) -> JudgedContent:
    check_metric(run, metric)
    return JudgedContent(run.evaluators[run.names.index(metric)])


def label_for(
    project: Workspace, run: Run, place: str, metric: str, label: PassOrFail, note: str = ""
) -> HumanLabel:
    """Makes the caller's label for the result at a position, and does not store it."""
    content, shards = judge_named(run, metric), Shards(project, run)
    shard, offset = place_of(place)
    [item] = shards.items(shard, offset, offset + 1)
    [row] = shards.results(shard, shards.commit_of(shard), offset, offset + 1)
    key, result = content.key(item), row.results[metric]
    if key is None or not can_label(result):
        why = result.label if result.score is None else "a failure, as it had nothing to read"
        raise InputError(f"{metric} gave this item no verdict to label: the result is {why}")
    where = {"metric": metric, "item_id": row.item_id, "run_id": run.id}
    return HumanLabel.model_validate(
        where | {"id": key, "label": label, "note": note, "by": project.actor}
    )


def score_columns(project: Workspace, run: Run) -> Iterator[tuple[int, ScoreColumns]]:
    """Yields each shard's number, with the judges' own scores."""
    shards = Shards(project, run)
    commits = shards.commits()
    return enumerate(ahead(lambda n: shards.columns(n, commits.get(n)), range(run.shards)))


def _position_of(project: Workspace, run: Run, item_id: str) -> str:
    item, near = split_row_id(item_id).item, None
    for shard, columns in score_columns(project, run):
        if item_id in columns.ids:
            return position(shard, columns.ids.index(item_id))
        near = near or next((row for row in columns.ids if row.startswith(f"{item}@t")), None)
    hint = ""
    if near and (parts := split_row_id(near)).item == item:
        named = (f"--{k} {v}" for k, v in parts._asdict().items() if k != "item" and v is not None)
        hint = f"; name its trial or turn, as in {' '.join(named)} or {row_id(*parts)[:100]!r}"
    raise NotFoundError(f"run {run.id} has no item {item_id[:100]!r}{hint}")
