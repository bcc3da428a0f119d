"""One run: its progress, its review against any baseline, and its items."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import Field

from opengrade.api import RUN
from opengrade.core.errors import InputError, NotFoundError, validating
from opengrade.core.records import After
from opengrade.gate.groups import LIKELY_CAUSE, likely_keys
from opengrade.projects.datasets import DATASETS
from opengrade.projects.tasks import TASKS
from opengrade.runs.control import Retry
from opengrade.runs.results import ItemFilter, questions_at, search_items
from opengrade.runs.review import RunReport
from opengrade.runs.run import Run
from opengrade.web.dashboard.labels import labelling_of
from opengrade.web.dashboard.overview import recent_runs
from opengrade.web.dashboard.responses import page, redirect
from opengrade.web.routes import Keys, review_request
from opengrade.web.routing import Call, Html, Reference, route

FLIPS_SHOWN = 20
ROWS_ON_RUN_PAGE = 15

Short = Annotated[str, Field(max_length=200)]


@route("GET", RUN, "read", prefix="")
@route("GET", f"{RUN}/compare", "read", prefix="")
def run_page(
    call: Call, run_id: str, baseline: Reference = None, group_by: Keys = None, task: After = None
) -> Html:
    run = call.project.get_run(run_id)
    working = TASKS.of(call.project).find(task) if task else None
    if working and working.status == "failed":
        raise InputError(working.error)
    if not run.finished or (working and working.status == "pending"):
        return page(call, "run.html", section="Runs", live=True, run=run, review=None)
    asked = review_request(baseline, group_by)
    asked.follow_labels = True
    found = call.project.review_run(run.id, asked)
    if found.review is None:
        query = {"baseline": baseline, "group_by": group_by, "task": found.task and found.task.id}
        return redirect(f"/runs/{run.id}?{urlencode({k: v for k, v in query.items() if v})}")
    context = _review_context(call, found.review)
    return page(call, "run.html", section="Runs", run=run, asked=asked, **context)


@route("GET", f"{RUN}/items", "read", prefix="")
def items_page(
    call: Call,
    run_id: str,
    text: Short = "",
    metric: Short = "",
    label: Short = "",
    cause: Short = "",
    group_by: Short = "",
    group: Short = "",
    after: After = None,
) -> Html:
    from opengrade.report.pages import Links

    run = call.project.get_run(run_id)
    given = {"text": text, "metric": metric, "label": label, "cause": cause}
    wanted = {k: v for k, v in (given | {"group_by": group_by, "group": group}).items() if v}
    with validating():
        chosen = ItemFilter.model_validate(wanted)
    rows = search_items(call.project, run, chosen, after=after)
    links = Links(f"/runs/{run.id}")
    return page(
        call, "item_list.html", section="Runs", run=run, rows=rows, wanted=wanted, links=links
    )


@route("GET", f"{RUN}/items/<position>", "read", prefix="")
def item_page(
    call: Call, run_id: str, position: str, baseline: Reference = None, at: After = None
) -> Html:
    run = call.project.get_run(run_id)
    detail, before = call.project.get_item(run.id, position), None
    if baseline and at:
        with suppress(NotFoundError):
            other = call.project.get_item(baseline, at)
            before = other if other.item["id"] == detail.item["id"] else None
    return page(
        call,
        "item.html",
        section="Runs",
        run=run,
        detail=detail,
        before=before,
        labelling=labelling_of(call, run, detail),
    )


@route("POST", f"{RUN}/cancel", "write", prefix="")
def cancel(call: Call, run_id: str) -> Html:
    return redirect(f"/runs/{call.project.cancel_run(run_id).id}")


@route("POST", f"{RUN}/retry", "write", prefix="")
def retry(call: Call, run_id: str) -> Html:
    return redirect(f"/runs/{call.project.retry_run(run_id, Retry()).id}")


def _review_context(call: Call, review: RunReport) -> dict[str, Any]:
    from opengrade.report.pages import Links

    run, comparison = review.run, review.comparison
    flipped = [
        flip.position
        for each in (comparison.metrics.values() if comparison else ())
        for listed in (each.failing, each.fell, each.passing)
        for flip in listed[:FLIPS_SHOWN]
    ]
    wanted = {"label": "FAIL"} if run.worst else {}
    chosen = ItemFilter.model_validate(wanted)
    return {
        "review": review,
        "links": Links(f"/runs/{run.id}", comparison.baseline_id if comparison else None),
        "questions": questions_at(call.project, run, flipped),
        "flips_shown": FLIPS_SHOWN,
        "wanted": wanted,
        "rows": search_items(call.project, run, chosen, limit=ROWS_ON_RUN_PAGE),
        "others": [other for other in recent_runs(call) if other.id != run.id],
        "dataset": DATASETS.of(call.project).find(run.dataset_id or "", run.dataset_version),
        "keys": _group_keys(call, run) if run.shards else [],
    }


def _group_keys(call: Call, run: Run) -> list[str]:
    outcomes = [f"{metric.name}.outcome" for metric in run.evaluators if metric.kind == "refusal"]
    first = call.project.get_item(run.id, "0-0").item
    return [*likely_keys(first), *outcomes, *[LIKELY_CAUSE] * bool(run.causes)]
