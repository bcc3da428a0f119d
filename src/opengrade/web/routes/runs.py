"""Runs and their results."""

from typing import Annotated, Any, Literal

from pydantic import Field

from opengrade.domain.identity import Request
from opengrade.domain.page import Page
from opengrade.domain.run import ItemDetail, ResultLine, Run
from opengrade.domain.usage import Budget
from opengrade.services import baselines, browsing, deletion, results, runs
from opengrade.store.baselines import imported
from opengrade.web.routing import After, Call, Limit, route

RUN = "/runs/<run_id>"


class Retry(Request):
    budget: Budget | None = None


@route("GET", "/projects/<project_id>/runs", "read")
def list_runs(
    call: Call, project_id: str, experiment_id: After = None, after: After = None, limit: Limit = 20
) -> Page[Run]:
    """Newest first."""
    return runs.page(
        call.runtime, call.store, after=after, limit=limit, experiment_id=experiment_id
    )


@route("GET", "/projects/<project_id>/run", "read")
def find_run(call: Call, project_id: str, reference: str) -> Run:
    """Find a run by its id, by its name, or as `latest`."""
    return baselines.get(call.runtime, call.store, reference)


@route("GET", RUN, "read")
def get_run(call: Call, run_id: str) -> Run:
    """A run with its progress or, once it has finished, its summary and gate."""
    return baselines.get(call.runtime, call.store, run_id)


@route("DELETE", RUN, "write", status=202)
def delete_run(call: Call, run_id: str) -> None:
    """Delete a run with its results, and its experiment if that is temporary and now unused."""
    run = imported(call.store).find(run_id) or call.store.runs.get(run_id)
    deletion.delete_run(call.runtime, call.store, run)


@route("POST", f"{RUN}/cancel", "write", status=202)
def cancel_run(call: Call, run_id: str) -> Run:
    """Stop a run, keeping what it has scored."""
    return runs.cancel(call.runtime, call.store, run_id)


@route("POST", f"{RUN}/retry", "write", status=202)
def retry_run(call: Call, run_id: str, body: Retry) -> Run:
    """Score again the results that are ERROR, and only those."""
    return runs.retry(call.runtime, call.store, run_id, body.budget)


@route("GET", f"{RUN}/results", "read")
def list_results(
    call: Call,
    run_id: str,
    metric: str | None = None,
    label: Literal["PASS", "FAIL", "SKIPPED", "ERROR"] | None = None,
    after: After = None,
    limit: Annotated[int, Field(ge=1, le=10_000)] = 1000,
) -> Page[ResultLine]:
    """One line for each item and metric.

    A page ends with a whole item, so it may hold a few lines more than `limit`. A filtered page
    may be empty and still have a `next`.
    """
    run = baselines.get(call.runtime, call.store, run_id)
    found: Page[Any] = results.page(
        call.store, run, metric=metric, label=label, after=after, limit=limit
    )
    return found


@route("GET", f"{RUN}/items", "read")
def list_items(
    call: Call, run_id: str, failing: bool = False, after: After = None
) -> Page[ItemDetail]:
    """Items as they were scored, with their results and likely causes, about 2 MB at a time."""
    run = baselines.get(call.runtime, call.store, run_id)
    found: Page[Any] = browsing.details(call.store, run, failing=failing, after=after)
    return found


@route("GET", f"{RUN}/items/<position>", "read")
def get_item(call: Call, run_id: str, position: str) -> ItemDetail:
    """An item as it was scored, with its results."""
    return results.item(call.store, baselines.get(call.runtime, call.store, run_id), position)
