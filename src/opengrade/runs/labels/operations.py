"""Gives, lists, imports and removes labels."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AwareDatetime, Field

from opengrade.core.errors import ConflictError, InputError, NotFoundError
from opengrade.core.identity import Id
from opengrade.core.item import row_id, split_row_id
from opengrade.core.models import Record, Request
from opengrade.core.ports import Row
from opengrade.core.records import After, Page
from opengrade.core.workspace import Workspace
from opengrade.evaluators.content import JudgedContent
from opengrade.gate.columns import ScoreColumns
from opengrade.gate.summary import position
from opengrade.runs.control import finished_run
from opengrade.runs.labels.overlay import (
    HUMAN_LABELS,
    HumanLabel,
    LabelKey,
    LabelNote,
    PassOrFail,
    by_content,
    can_label,
    key_for,
    labels_on,
)
from opengrade.runs.results import check_metric, place_of
from opengrade.runs.run import Run
from opengrade.runs.shards import Shards

MAX_IMPORTED = 500
# A spreadsheet does not give these parts of a note back as they were, so they are no edit.
_FRAGILE = re.compile(r"^'|[\x00-\x1f\ufffd-\uffff]|_x[0-9A-Fa-f]{4}_")
_ID_OR_KEY = re.compile(r"k[0-9a-f]{43}(\.[0-9a-f]{12})?")

Text = Annotated[str, Field(max_length=1000)]


class NewLabel(Request):
    item_id: Text = Field(description="For a trial or turn, as in `refund@trial=2`.")
    metric: Text
    label: PassOrFail
    note: LabelNote = ""
    overwrite: bool = Field(default=False, description="Also remove the labels that disagree.")


class GivenLabel(HumanLabel):
    disputed_by: list[str] = Field(default=[], description="While anyone disagrees, it fails.")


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
    keys: list[str] = Field(default=[], description="Of the labels that are now as the file says.")


def set_label(project: Workspace, run_id: str, request: NewLabel) -> GivenLabel:
    """Say whether a judge should pass an item. It holds in every run with the same content.

    Each person's label is kept. While people disagree, the item fails.
    """
    run = finished_run(project, run_id)
    return label_at(project, run, _position_of(project, run, request.item_id), request)


def label_at(project: Workspace, run: Run, place: str, request: NewLabel) -> GivenLabel:
    """Does what `set_label` does, for an item whose position is known."""
    given = label_for(project, run, place, request.metric, request.label, request.note)
    earlier = labels_on(project, run, request.metric, given.id)
    opposed = [each for each in earlier if each.by != given.by and each.label != given.label]
    replace_own(project, given, earlier)
    if request.overwrite:
        delete_all(project, opposed)
        opposed = []
    return GivenLabel(**dict(given), disputed_by=[each.by for each in opposed])


def replace_own(project: Workspace, given: HumanLabel, earlier: list[HumanLabel]) -> None:
    """Stores the label in place of its author's earlier ones."""
    HUMAN_LABELS.of(project).put(given.key, given)
    delete_all(project, [each for each in earlier if each.by == given.by and each.key != given.key])


def remove_label(
    project: Workspace, run_id: str, item_id: str, metric: str, everyone: bool = False
) -> None:
    """Withdraw your label on this result or, with `everyone`, all labels on it."""
    run = finished_run(project, run_id)
    judge_named(run, metric)
    remove_label_at(project, run, _position_of(project, run, item_id), metric, everyone)


def remove_label_at(project: Workspace, run: Run, place: str, metric: str, everyone: bool) -> None:
    shard, offset = place_of(place)
    [item] = Shards(project, run).items(shard, offset, offset + 1)
    content_id = judge_named(run, metric).key(item)
    labels = labels_on(project, run, metric, content_id) if content_id else []
    if not labels:
        raise NotFoundError(f"{metric} has no label on the item {item['id'][:100]!r}")
    _withdraw(project, labels, everyone)


def delete_label(project: Workspace, label_id: str, everyone: bool = False) -> None:
    """Delete your label with this `key` or `id`. Another person's needs `everyone`."""
    labels = list(HUMAN_LABELS.of(project).all(label_id)) if _ID_OR_KEY.fullmatch(label_id) else []
    if not labels:
        raise NotFoundError(f"there is no label {label_id[:100]!r}")
    _withdraw(project, [each for each in labels if each.key == label_id] or labels, everyone)


def _withdraw(project: Workspace, labels: list[HumanLabel], everyone: bool) -> None:
    own = [each for each in labels if each.by == project.actor]
    if not (own or everyone):
        theirs = "; ".join(each.described() for each in labels)
        raise ConflictError(f"it is {theirs}. To remove another person's label, set `everyone`")
    delete_all(project, labels if everyone else own)


def delete_all(project: Workspace, labels: list[HumanLabel]) -> None:
    for each in labels:
        HUMAN_LABELS.of(project).delete(each.key)


def list_labels(
    project: Workspace, after: After = None, limit: Annotated[int, Field(ge=1, le=250)] = 250
) -> Page[HumanLabel]:
    found = HUMAN_LABELS.of(project).page(after=after, limit=limit)
    return Page(items=found, next=found[-1].key if len(found) == limit else None)


def import_labels(project: Workspace, request: LabelImport) -> LabelsImported:
    """Store exported labels. They never count towards an audit."""
    known = by_content(HUMAN_LABELS.of(project).all())
    counts, rows = LabelsImported(), {}
    for given in request.labels:
        author, old = _earlier(project, given, known.get(given.id, []), request.overwrite)
        if old and _said(old) == _said(given):
            counts.unchanged += 1
            counts.keys.append(old.key)
        elif old and not request.overwrite and (given.at is None or given.at < old.at):
            counts.outdated += 1
        else:
            key = old.key if old else key_for(given.id, author, given.metric)
            new = HumanLabel(**given.model_dump(exclude={"by", "at"}), by=author, key=key)
            is_own_edit = old and old.at == given.at and author == project.actor
            if author == given.by and not is_own_edit:
                new.imported_by, new.at = project.actor, min(given.at or new.at, new.at)
            rows[key] = Row(project.key(HUMAN_LABELS.name), key, new.model_dump_json().encode())
    project.table.put_many(list(rows.values()))
    counts.stored = len(rows)
    counts.keys += rows
    return counts


def _earlier(
    project: Workspace, given: ImportedLabel, labels: list[HumanLabel], overwrite: bool
) -> tuple[str, HumanLabel | None]:
    """Returns whose label a row is, and that person's stored one."""

    def label_of(person: str) -> HumanLabel | None:
        theirs = (each for each in labels if each.by == person)
        return next((each for each in theirs if given.metric in ("", each.metric)), None)

    author = given.by or project.actor
    old = label_of(author)
    # A row that was edited after its export is the importer's word, not that of whom it names.
    if old and old.at == given.at and _said(old) != _said(given) and not overwrite:
        return project.actor, label_of(project.actor)
    return author, old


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
    where["key"] = key_for(key, project.actor, metric)
    return HumanLabel.model_validate(
        where | {"id": key, "label": label, "note": note, "by": project.actor}
    )


def score_columns(project: Workspace, run: Run) -> Iterator[tuple[int, ScoreColumns]]:
    """Yields each shard's number, with the judges' own scores."""
    return enumerate(Shards(project, run).sheets())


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
