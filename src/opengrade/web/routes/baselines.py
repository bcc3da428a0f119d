"""Runs that people have accepted as baselines. A name may hold a slash, so no path has one."""

from opengrade.domain.baseline import AcceptedBaseline, NewBaseline
from opengrade.domain.page import Page
from opengrade.services import baseline_names
from opengrade.web.routing import Call, route

BASELINES = "/projects/<project_id>/baselines"


@route("POST", BASELINES, "write")
def set_baseline(call: Call, project_id: str, body: NewBaseline) -> AcceptedBaseline:
    """Accept a run as the baseline of a name, whatever its verdict."""
    return baseline_names.accept(call.runtime, call.store, body)


@route("GET", BASELINES, "read")
def list_baselines(call: Call, project_id: str) -> Page[AcceptedBaseline]:
    return Page(items=baseline_names.everything(call.store))


@route("DELETE", BASELINES, "write", status=204)
def unset_baseline(call: Call, project_id: str, name: str) -> None:
    """Forget the accepted run, and release a hold. The run stays."""
    baseline_names.unset(call.store, name)
