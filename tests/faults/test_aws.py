"""Throttles, errors, timeouts and stray events, on moto. test_aws_pipeline.py has more."""

import itertools
import json
import random

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from opengrade.llm import client as llm_client
from opengrade.runs import plan
from tests.journeys.test_aws_pipeline import RELEVANCE, items
from tests.support.api import EXACT
from tests.support.aws import on_moto
from tests.support.judging import BY_CLAIMS, claims, script
from tests.support.stub_judge import Reply, agree

pytestmark = on_moto

PIPELINE = ("PlanFunction", "ScoreFunction", "FinalizeFunction")
REFUSALS = {"dynamodb": "ProvisionedThroughputExceededException", "s3": "SlowDown"}


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(plan, "QUICK_SHARD_ITEMS", 4)
    monkeypatch.setattr(plan, "SLOW_SHARD_ITEMS", 10)


def continued(project, run):
    if run["status"] != "ERROR":
        return run
    project.call("POST", f"/runs/{run['id']}/retry")
    return project.finished(run["id"])


def assert_whole(project, run, count, wrong):
    labels = {line["item_id"]: line["label"] for line in project.results(run["id"])}
    assert labels == {f"q{n}": "FAIL" if n in wrong else "PASS" for n in range(count)}
    stats = run["metrics"]["exact_match"]
    assert (stats["scored"], stats["failed"], run["gate"]["verdict"]) == (count, len(wrong), "fail")


def test_dynamodb_and_s3_failures_that_outlast_the_retries(seed, stack, stack_project, monkeypatch):
    chance, send, faults = random.Random(seed), BaseClient._make_api_call, []

    def flaky(client, operation, request):
        caller = stack.permissions._callers.get(client._get_credentials().access_key)
        code = REFUSALS.get(client.meta.service_model.service_name)
        if caller in PIPELINE and code and chance.random() < 0.08:
            if chance.random() < 0.5:  # It took effect, and the reply was lost.
                send(client, operation, request)
            faults.append(operation)
            raise ClientError({"Error": {"Code": code}}, operation)
        return send(client, operation, request)

    with monkeypatch.context() as outage:
        outage.setattr(BaseClient, "_make_api_call", flaky)
        run = stack_project.finished(stack_project.start(items(16, wrong={9}), metrics=EXACT))
    assert faults
    assert run["gate"]["verdict"] != "pass"
    assert_whole(stack_project, continued(stack_project, run), 16, {9})


def test_lambda_timeouts_and_events_replayed_in_any_order(seed, stack, stack_project, around):
    chance, seen, replaying = random.Random(seed), [], False

    for name in PIPELINE:

        def timing_out(event, proceed, name=name):
            if replaying:
                return proceed()
            first = (name, event) not in seen
            seen.append((name, event))
            reply = proceed() if not first or chance.random() < 0.5 else None
            if first:
                raise type("Sandbox.Timedout", (Exception,), {})
            return reply

        around(name, timing_out)
    run = stack_project.finished(stack_project.start(items(12, wrong={2}), metrics=EXACT))
    run, replaying = continued(stack_project, run), True
    for name, event in chance.sample(seen, len(seen)):
        stack.functions[name].invoke(event)

    assert stack_project.finished(run["id"]) == run
    assert_whole(stack_project, run, 12, {2})


def test_a_result_past_dynamodbs_limit_is_kept_whole(stack_project, stack_judge):
    long = {"claims": [f"{claim} " + "é" * 60_000 for claim in claims(4)["claims"]]}
    stack_judge.respond = script(claims=long)
    run_id = stack_project.start(items(1), metrics=[{"kind": "groundedness", "config": BY_CLAIMS}])
    assert stack_project.finished(run_id)["status"] == "PASSED"
    (line,) = stack_project.results(run_id)
    assert len(json.dumps(line, ensure_ascii=False).encode()) > 400 * 1024
    assert [claim["text"] for claim in line["metadata"]["claims"]] == long["claims"]


def test_a_judge_outage_halfway(stack_project, stack_judge, monkeypatch):
    monkeypatch.setattr(llm_client, "FIRST_BACKOFF_SECONDS", 0)
    calls = itertools.count()
    stack_judge.respond = lambda r: agree(r) if next(calls) < 10 else Reply("down", 503)
    run = stack_project.finished(stack_project.start(items(20), metrics=RELEVANCE))
    stats = run["metrics"]["answer_relevance"]
    assert (stats["scored"], stats["error_types"]) == (10, {"llm_unavailable": 10})
    assert run["gate"]["verdict"] == "inconclusive"

    stack_judge.respond = agree
    stack_judge.stats.clear()
    assert continued(stack_project, run)["status"] == "PASSED"
    assert stack_judge.stats["calls"] == 10
