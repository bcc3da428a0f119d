"""Every route, with every kind of caller who must get nothing."""

import re
from typing import get_args

import httpx

from opengrade.api import API
from opengrade.projects.tokens import Scope
from opengrade.web.routing import ROUTES
from tests.support.api import experiment_on, scored
from tests.support.otlp import TRACE, export, interaction
from tests.support.waiting import eventually

GUARDED = [route for route in ROUTES if route.prefix == API and not route.public]


def furnished(service):
    """A project that has one of everything, and the real id for each part of a path."""
    project = service.project()
    experiment = experiment_on(service, project)
    run = scored(service, experiment, metrics=[{"kind": "answer_relevance"}], save_as_default=True)
    token = service.ok("POST", f"{project}/tokens", {"name": "own", "scopes": ["admin"]})
    service.ok("PATCH", f"{project}/live", {"quiet_seconds": 0})
    service.ok("POST", "/traces", export(interaction(trace=TRACE)), token=token["token"])
    eventually(lambda: service.ok("GET", f"{project}/traces")["items"])
    return token["token"], {
        "project_id": run["project_id"],
        "experiment_id": run["experiment_id"],
        "run_id": run["id"],
        "dataset_id": run["dataset_id"],
        "set_id": run["metrics_set_id"],
        "evaluator_id": "kind-answer_relevance",
        "token_id": token["id"],
        "task_id": service.ok("POST", f"{experiment}/estimate")["id"],
        "prompt_version": run["metadata"]["prompt_version"]["answer_relevance"],
        "trace_id": TRACE,
        "position": "0-0",
    }


def path_of(route, ids):
    return re.sub(r"<(\w+)>", lambda part: ids.get(part[1], "0"), route.path)


def test_callers_without_the_right_get_nothing_from_any_route(service):
    own, ids = furnished(service)
    project, elsewhere = f"/projects/{ids['project_id']}", service.project()
    stranger = service.token(elsewhere, "admin")
    revoked = service.ok("POST", f"{project}/tokens", {"name": "old", "scopes": ["admin"]})
    service.ok("DELETE", f"{project}/tokens/{revoked['id']}")
    forged = stranger.replace(elsewhere.rpartition("/")[2], ids["project_id"])
    lacking = {
        scope: service.token(project, *(set(get_args(Scope)) - {scope, "admin"}))
        for scope in get_args(Scope)
    }
    before = service.ok("GET", f"/runs/{ids['run_id']}", token=own)

    for route in GUARDED:

        def status(token, given=ids, route=route):
            response = service.call(route.method, path_of(route, given), {}, token=token)
            assert before["dataset_sha256"] not in response.text
            return response.status_code

        for token in (None, revoked["token"], forged, own[:-1]):
            assert status(token) == 401, route
        if route.scope:
            assert status(lacking[route.scope]) == 403, route
        if route.operator:
            assert status(own) == 403, route
        if "<" in route.path:
            # 400 is for the empty body, where the path holds nothing of the project's.
            assert status(stranger) in ((404,) if "<project_id>" in route.path else (400, 404))
        named = set(re.findall(r"<(\w+)>", route.path))
        if "project_id" in named and len(named) > 1:
            guessed = ids | {"project_id": elsewhere.rpartition("/")[2]}
            assert status(stranger, guessed) in (400, 404), route

    assert service.ok("GET", f"/runs/{ids['run_id']}", token=own) == before
    assert len(service.ok("GET", "/projects", token=stranger)["items"]) == 1


def test_ids_in_a_body_or_a_query_do_not_reach_into_another_project(service):
    _, ids = furnished(service)
    elsewhere = service.project()
    stranger = service.token(elsewhere, "admin")
    experiment = experiment_on(service, elsewhere)
    theirs = f"/experiments/{ids['experiment_id']}"
    attempts = [
        (f"{elsewhere}/experiments", {"name": "x", "dataset_id": ids["dataset_id"]}),
        (f"{experiment}/evaluate-pack", {"metrics_set_id": ids["set_id"]}),
        (f"{experiment}/evaluate-pack", {"baseline": ids["run_id"]}),
        (f"{theirs}/evaluate", {"evaluator_ids": [ids["evaluator_id"]]}),
        (f"{theirs}/outputs", {"outputs": [{"id": "q0", "answer": "x"}]}),
        (f"{theirs}/output-imports", {"upload_id": "x"}),
    ]
    for path, body in attempts:
        assert service.call("POST", path, body, token=stranger).status_code == 404, path
    found = service.call("GET", f"{elsewhere}/run", token=stranger, reference=ids["run_id"])
    assert found.status_code == 404

    upload = service.ok("POST", f"/projects/{ids['project_id']}/uploads")
    url, content = httpx.URL(service.url).join(upload["url"]), b'{"input": "Theirs?"}'
    if upload["method"] == "PUT":
        httpx.put(url, content=content).raise_for_status()
        moved = str(url).replace(ids["project_id"], elsewhere.rpartition("/")[2])
        assert httpx.put(moved, content=content).status_code == 401
        assert httpx.get(url).status_code == 404
    else:
        httpx.post(url, data=upload["fields"], files={"file": content}).raise_for_status()
    body = {"name": "stolen", "upload_id": upload["id"]}
    task = service.ok("POST", f"{elsewhere}/dataset-imports", body, token=stranger)
    why = eventually(lambda: service.ok("GET", f"{elsewhere}/tasks/{task['id']}")["error"])
    assert "nothing was uploaded" in why
    body["upload_id"] = f"../{ids['project_id']}/{upload['id']}"
    assert service.call("POST", f"{elsewhere}/dataset-imports", body).status_code == 400
