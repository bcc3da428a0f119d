"""Labelling: on an item's page, and in the queue."""

from typing import Annotated, Any, Literal, cast
from urllib.parse import parse_qsl, urlencode

from pydantic import Field

from opengrade.api import RUN
from opengrade.core.errors import InputError, validating
from opengrade.core.item import Item
from opengrade.runs.audits import AuditAnswer
from opengrade.runs.labelling import NewLabel, Text
from opengrade.runs.labels import HUMAN_LABELS, as_judged, can_label, judges_in
from opengrade.runs.results import ItemDetail
from opengrade.runs.run import Run
from opengrade.web.dashboard.forms import form_of
from opengrade.web.dashboard.responses import address_of, page, redirect, sentence
from opengrade.web.routing import Call, Html, route

Mode = Literal["look", "audit"]
Rank = Annotated[int, Field(ge=0)]


def labelling_of(call: Call, run: Run, detail: ItemDetail) -> list[dict[str, Any]]:
    """Returns each result that can be labelled, with the judge's own verdict and any label."""
    judges, found = judges_in(run) if run.finished else {}, []
    for line in detail.results:
        own = as_judged(line)
        if line.metric in judges and can_label(own):
            key = judges[line.metric].key(cast(Item, detail.item))
            given = HUMAN_LABELS.of(call.project).find(key or "")
            found.append({"metric": line.metric, "judge": own, "given": given})
    return found


@route("POST", f"{RUN}/items/<position>/label", "label", prefix="")
def label_item(call: Call, run_id: str, position: str, metric: Text = "") -> Html:
    fields, run = form_of(call).fields, call.project.get_run(run_id)
    # The item's page gets back the baseline and the filters that it had.
    kept = urlencode(parse_qsl(fields.get("view", "")))
    onward = f"/runs/{run.id}/items/{position}{'?' * bool(kept)}{kept}#labels"
    return _label(call, run, position, metric, fields, onward)


@route("GET", f"{RUN}/queue", "read", prefix="")
def queue_page(
    call: Call, run_id: str, mode: Mode = "look", metric: Text = "", start: Rank = 0
) -> Html:
    run = call.project.get_run(run_id)
    if not (judges := list(judges_in(run))):
        raise InputError("this run has no judge, and only a judge's results can be labelled")
    state: object
    if mode == "audit":
        metric = metric or next(
            (n for n in judges if n in run.metrics and run.metrics[n].scored), judges[0]
        )
        state = call.project.get_audit(run.id, metric)
    else:
        state = call.project.get_label_queue(run.id, metric or None, start)
    return page(
        call,
        "queue.html",
        run=run,
        mode=mode,
        metric=metric,
        judges=judges,
        state=state,
    )


@route("POST", f"{RUN}/queue", "label", prefix="")
def answer_queue(
    call: Call,
    run_id: str,
    mode: Mode = "look",
    metric: Text = "",
    position: Text = "",
    shown: Text = "",
    start: Rank = 0,
) -> Html:
    """`metric` is the queue's, which may be any, and `shown` the one that was answered."""
    fields, run = form_of(call).fields, call.project.get_run(run_id)
    skipped = fields.get("label") == "skip"
    onward = f"/runs/{run.id}/queue?{urlencode({'mode': mode, 'metric': metric, 'start': start})}"
    if mode == "audit":
        given = {
            "label": None if skipped else fields.get("label", ""),
            "note": fields.get("note", ""),
        }
        with validating():
            answer = AuditAnswer.model_validate(given | {"metric": shown, "position": position})
        call.project.answer_audit(run.id, answer)
    elif not skipped:
        return _label(call, run, position, shown, fields, onward)
    return redirect(onward)


def _label(
    call: Call, run: Run, position: str, metric: str, fields: dict[str, str], onward: str
) -> Html:
    """Asks first, if that would undo a label which the person's page did not show."""
    detail = call.project.get_item(run.id, position)
    label, note, item_id = fields.get("label"), fields.get("note", ""), detail.item["id"]
    old = {each["metric"]: each["given"] for each in labelling_of(call, run, detail)}.get(metric)
    if old and old.at.isoformat() != fields.get("seen") and (old.label, old.note) != (label, note):
        return page(
            call,
            "problem.html",
            status=409,
            heading="Someone has labelled this meanwhile",
            problem=sentence(old.told),
            typed=fields | {"seen": old.at.isoformat()},
            next=address_of(call.event),
            again="Remove it" if label == "remove" else "Replace it with mine",
            back=onward,
        )
    if label == "remove":
        call.project.remove_label(run.id, item_id, metric)
    else:
        given = {"item_id": item_id, "metric": metric, "label": label, "note": note}
        with validating():
            request = NewLabel.model_validate(given | {"overwrite": True})
        call.project.set_label(run.id, request)
    return redirect(onward)
