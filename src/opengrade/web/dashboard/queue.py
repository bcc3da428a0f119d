"""The labelling queue and the random audit. Each result has an address, so Back returns to it."""

from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlencode

from opengrade.api import RUN
from opengrade.core.errors import InputError, validating
from opengrade.runs.labels.audits import AuditAnswer, AuditOf, AuditState
from opengrade.runs.labels.operations import Text, remove_label_at
from opengrade.runs.labels.overlay import judges_in
from opengrade.runs.labels.queue import QueueRequest, Rank
from opengrade.runs.labels.remarks import NewRemark
from opengrade.runs.results import ItemDetail, questions_at
from opengrade.runs.run import Run
from opengrade.web.dashboard.forms import REFUSALS, describe, form_of
from opengrade.web.dashboard.labels import check_author, labelling_of, store_label
from opengrade.web.dashboard.responses import page, redirect
from opengrade.web.routing import Call, Html, route

Mode = Literal["look", "audit"]
QUEUE = f"{RUN}/queue"
DIFFERENCES_SHOWN = 50


@dataclass(frozen=True)
class Queue:
    """One of a run's queues. Without a metric, it is that of every judge."""

    call: Call
    run: Run
    mode: Mode
    metric: str

    @classmethod
    def of(cls, call: Call, run_id: str, mode: Mode, metric: str) -> "Queue":
        run = call.project.get_run(run_id)
        if not (judges := list(judges_in(run))):
            raise InputError("this run has no judge, and only a judge's results can be labelled")
        if mode == "audit" and not metric:
            scored = (name for name in judges if name in run.metrics and run.metrics[name].scored)
            metric = next(scored, judges[0])
        return cls(call, run, mode, metric)

    def address(self, action: str = "", **more: object) -> str:
        """`last` is the rank that was answered before, and `rank` the one to show."""
        query = {"mode": self.mode, "metric": self.metric or None} | more
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f"/runs/{self.run.id}/queue{action}?{given}"

    def next_rank(self, start: int) -> int | None:
        """Someone who may label holds the result, and a reader only looks."""
        project, run_id, holds = self.call.project, self.run.id, self.call.caller.may("label")
        state: Any
        if self.mode == "audit" and holds:
            state = project.take_from_audit(run_id, AuditOf(metric=self.metric))
        elif self.mode == "audit":
            state = project.get_audit(run_id, self.metric)
        elif holds:
            request = QueueRequest(metric=self.metric or None, start=start)
            state = project.take_from_queue(run_id, request)
        else:
            state = project.get_label_queue(run_id, self.metric or None, start)
        return state.rank if state.next else None

    def audit_at(self, rank: int | None) -> AuditState | None:
        """Returns the audit's state, if this is one, with that rank's item as its `next`."""
        if self.mode != "audit":
            return None
        return self.call.project.get_audit(self.run.id, self.metric, rank)

    def at(self, rank: int, audit: AuditState | None) -> tuple[ItemDetail, str, int]:
        """Returns a result's item and metric, and the queue's size. `audit` is `audit_at(rank)`."""
        if audit:
            assert audit.next
            return audit.next, self.metric, audit.size
        found = self.call.project.get_label_queue(self.run.id, self.metric or None, rank=rank)
        assert found.next
        return found.next, found.next.results[0].metric, found.size


@route("GET", QUEUE, "read", prefix="")
def queue_page(
    call: Call,
    run_id: str,
    mode: Mode = "look",
    metric: Text = "",
    start: Rank = 0,
    rank: Rank | None = None,
    last: Rank | None = None,
) -> Html:
    queue = Queue.of(call, run_id, mode, metric)
    if rank is None and (found := queue.next_rank(start)) is not None:
        return redirect(queue.address(rank=found, last=last))
    return _shown(queue, rank, last)


@route("POST", QUEUE, "label", prefix="")
def answer_queue(
    call: Call,
    run_id: str,
    rank: Rank = 0,
    mode: Mode = "look",
    metric: Text = "",
    last: Rank | None = None,
) -> Html:
    queue, fields = Queue.of(call, run_id, mode, metric), form_of(call).fields
    try:
        _answer(queue, rank, fields)
    except REFUSALS as problem:
        return _shown(queue, rank, last, fields.get("note"), describe(problem))
    return redirect(queue.address(start=rank + 1, last=rank))


def _answer(queue: Queue, rank: int, fields: dict[str, str]) -> None:
    call, run = queue.call, queue.run
    check_author(call, fields)
    detail, metric, _ = queue.at(rank, queue.audit_at(rank))
    if (fields.get("position"), fields.get("shown")) != (detail.position, metric):
        raise InputError("the queue has changed since that page; this is now in its place")
    label, note = fields.get("label", ""), fields.get("note", "")
    if queue.mode == "audit":
        given = {"label": None if label == "skip" else label, "note": note, "metric": metric}
        with validating():
            answer = AuditAnswer.model_validate(given | {"position": detail.position})
        call.project.answer_audit(run.id, answer)
    elif label != "skip":
        store_label(call, run, detail, metric, label, note)
    elif note:
        call.project.add_remark(run.id, detail.position, NewRemark(metric=metric, note=note))


@route("POST", f"{QUEUE}/undo", "label", prefix="")
def undo(call: Call, run_id: str, rank: Rank = 0, mode: Mode = "look", metric: Text = "") -> Html:
    """Withdraws the caller's answer, and shows the result again with its note."""
    queue = Queue.of(call, run_id, mode, metric)
    said = _said(queue, rank, queue.audit_at(rank))
    detail, shown = said["detail"], said["metric"]
    try:
        check_author(call, form_of(call).fields)
        if said["label"] and mode == "audit":
            call.project.withdraw_answer(queue.run.id, shown, detail.position)
        elif said["label"]:
            remove_label_at(call.project, queue.run, detail.position, shown, everyone=False)
    except REFUSALS as problem:
        return _shown(queue, rank, problem=describe(problem))
    if said["note"]:
        remark = NewRemark(metric=shown, note=said["note"])
        call.project.add_remark(queue.run.id, detail.position, remark)
    return redirect(queue.address(rank=rank))


@route("POST", f"{QUEUE}/finish", "label", prefix="")
def finish(call: Call, run_id: str, metric: Text = "") -> Html:
    queue = Queue.of(call, run_id, "audit", metric)
    call.project.finish_audit(run_id, AuditOf(metric=queue.metric))
    return redirect(queue.address())


@route("POST", f"{QUEUE}/restart", "label", prefix="")
def restart(call: Call, run_id: str, metric: Text = "") -> Html:
    queue = Queue.of(call, run_id, "audit", metric)
    if call.project.get_audit(run_id, queue.metric).finished:
        call.project.restart_audit(run_id, AuditOf(metric=queue.metric))
    return redirect(queue.address())


def _said(queue: Queue, rank: int, audit: AuditState | None) -> dict[str, Any]:
    """Returns a result's item, and the caller's answer and note. An audit hides earlier labels."""
    call, run = queue.call, queue.run
    detail, metric, size = queue.at(rank, audit)
    said = {"rank": rank, "detail": detail, "metric": metric, "size": size}
    scored = call.project.get_item(run.id, detail.position) if audit else detail
    [result] = [each for each in labelling_of(call, run, scored) if each["metric"] == metric]
    own, label = result["given"], result["given"] and result["given"].label
    remarks = [each.note for each in result["remarks"] if each.by == call.project.actor]
    if audit:
        mine = (a for a in audit.answers if (a.rank, a.by) == (rank, call.project.actor))
        label = next((each.label or "skip" for each in mine), None)
        own = own if own and own.label == label else None
    note = own.note if own and own.note else next(iter(remarks), "")
    return said | {"label": label, "note": note, "judge": result["judge"]}


def _shown(
    queue: Queue,
    rank: int | None,
    last: int | None = None,
    note: str | None = None,
    problem: str | None = None,
) -> Html:
    from opengrade.report.standard import standard_of

    call, run = queue.call, queue.run
    audit = queue.audit_at(rank)
    context: dict[str, Any] = {"queue": queue, "run": run, "audit": audit}
    context["judges"] = list(judges_in(run))
    context |= {"problem": problem, "status": 409 if problem else 200, "typed": note}
    if audit and audit.finished:
        differing = [a for a in audit.answers if a.label not in (None, a.judge) or a.kept]
        places = [each.position for each in differing[:DIFFERENCES_SHOWN]]
        questions = questions_at(call.project, run, places)
        return page(call, "audit_result.html", differing=differing, questions=questions, **context)
    shown = None if rank is None else _said(queue, rank, audit)
    passed_over = None
    if shown is None and not audit:
        passed_over = call.project.get_label_queue(run.id, queue.metric or None).next
    return page(
        call,
        "queue.html",
        shown=shown,
        standard=shown and standard_of(run.evaluators[run.names.index(shown["metric"])]),
        last=None if last is None else _said(queue, last, queue.audit_at(last)),
        passed_over=passed_over,
        actor=call.project.actor,
        **context,
    )
