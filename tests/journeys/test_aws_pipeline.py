"""Runs through the real template, state machine and handlers, on moto."""

import io
import json
import threading
import time
import traceback

import pytest

from opengrade.hosts.aws.telemetry import logger
from opengrade.runs import plan
from tests.support.api import EXACT
from tests.support.aws import JUDGE_KEY, MAX_CALLS, Mailbox, drained, on_moto
from tests.support.stub_judge import Handler, agree
from tests.support.waiting import eventually

pytestmark = on_moto

RELEVANCE = [{"kind": "answer_relevance"}]
CANARY = "Quillfeather"


def items(count, wrong=()):
    return [
        {
            "id": f"q{n}",
            "input": f"Which gate does {CANARY} flight {n} leave from?",
            "expected_output": f"Gate {n}.",
            "actual_output": "Gate 0?" if n in wrong else f"Gate {n}.",
            "contexts": [f"{CANARY} flight {n} leaves from gate {n}."],
        }
        for n in range(count)
    ]


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(plan, "QUICK_SHARD_ITEMS", 4)
    monkeypatch.setattr(plan, "SLOW_SHARD_ITEMS", 20)


@pytest.fixture
def same_on_both_hosts(cli, stack_project, stack_judge, monkeypatch):
    def score(file):
        outcome = cli("run", file, "--json")
        keys = ("item_id", "metric", "score", "label", "explanation")
        lines = [[line[key] for key in keys] for line in cli("results", outcome.json["id"]).lines]
        return outcome, lines

    def check(file):
        monkeypatch.setenv("LLM_MODEL", "openai/gpt-4o-mini")
        monkeypatch.setenv("LLM_API_BASE", stack_judge.url)
        laptop, laptop_lines = score(file)
        monkeypatch.setenv("OPENGRADE_URL", stack_project.url)
        monkeypatch.setenv("OPENGRADE_TOKEN", stack_project.token)
        aws, aws_lines = score(file)

        assert aws.json["shards"] > 1
        assert aws.json["metrics"]["groundedness"]["scored"] == aws.json["items"]
        assert (aws.code, aws_lines) == (laptop.code, laptop_lines)
        for key in ("status", "items", "gate", "metrics", "metadata"):
            assert aws.json[key] == laptop.json[key]

    return check


def test_the_map_gives_the_laptops_results(same_on_both_hosts, write, monkeypatch):
    monkeypatch.setattr(plan, "SLOW_SHARD_ITEMS", 2)
    same_on_both_hosts(write("items.jsonl", items(5, wrong={3})))


def test_real_items_get_the_laptops_results(shared, same_on_both_hosts):
    same_on_both_hosts(shared / "data/rag/azure_baseline_eval_results.jsonl")


@pytest.mark.usefixtures("small_shards")
def test_every_step_delivered_twice_changes_nothing(stack_project, around, events):
    dataset = items(10, wrong={7})
    once = stack_project.finished(stack_project.start(dataset, metrics=EXACT))
    for name in ("PlanFunction", "ScoreFunction", "FinalizeFunction"):
        around(name, lambda _, proceed: (proceed(), proceed())[1])
    twice = stack_project.finished(stack_project.start(dataset, metrics=EXACT))

    assert (twice["shards"], twice["metrics"]["exact_match"]["mean"]) == (3, 0.9)
    assert twice["metrics"] == once["metrics"]
    assert stack_project.results(twice["id"]) == stack_project.results(once["id"])
    assert len(eventually(lambda: events(twice["id"]))) == 1


@pytest.mark.usefixtures("small_shards")
def test_a_shard_that_always_crashes_costs_only_its_items(stack_project, around):
    broken, attempts = {1}, []

    def crash(event, proceed):
        attempts.append(event["shard"])
        if event["shard"] in broken:
            raise MemoryError
        return proceed()

    around("ScoreFunction", crash)
    run = stack_project.finished(stack_project.start(items(10), metrics=EXACT))
    assert (run["status"], run["gate"]["verdict"]) == ("ERROR", "inconclusive")
    labels = [line["label"] for line in stack_project.results(run["id"])]
    assert labels == ["PASS"] * 4 + ["ERROR"] * 4 + ["PASS"] * 2
    assert attempts.count(1) == 4

    broken.clear()
    stack_project.call("POST", f"/runs/{run['id']}/retry")
    retried = stack_project.finished(run["id"])
    assert (retried["status"], retried["metrics"]["exact_match"]["scored"]) == ("PASSED", 10)


def test_a_throttled_scorer_is_waited_for(stack_project, around):
    refusals = iter(range(8))

    def throttle(_, proceed):
        if next(refusals, None) is not None:
            raise type("Lambda.TooManyRequestsException", (Exception,), {})
        return proceed()

    around("ScoreFunction", throttle)
    assert (
        stack_project.finished(stack_project.start(items(2), metrics=EXACT))["status"] == "PASSED"
    )


@pytest.mark.parametrize("step", ["PlanFunction", "FinalizeFunction"])
def test_a_run_ends_unwatched_when_a_step_keeps_failing(stack_project, around, events, step):
    around(step, lambda *_: 1 / 0)
    run_id = stack_project.start(items(2), metrics=EXACT)
    # Reading the run would also close it, so wait for its event.
    (event,) = eventually(lambda: events(run_id))
    expected = ("ERROR", "failed") if step == "PlanFunction" else ("PASSED", None)
    assert (event["status"], event["stop_reason"]) == expected


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("how", ["cancelled", "interrupted"])
def test_a_stopped_run_keeps_what_was_scored(
    stack, stack_project, around, events, how, monkeypatch
):
    monkeypatch.setattr("opengrade.runs.control.SAVING_SECONDS", 0)
    scored, release = threading.Event(), threading.Event()

    def hold(event, proceed):
        if event["shard"]:
            release.wait(60)
            return event | {"done": True}
        reply = proceed()
        scored.set()
        return reply

    around("ScoreFunction", hold)
    run_id = stack_project.start(items(8), metrics=EXACT)
    assert scored.wait(60)
    states = stack.deployment.client("stepfunctions")
    arn = f"arn:aws:states:us-east-1:123456789012:execution:opengrade:{run_id}-1"
    if how == "cancelled":  # The scorer that is held does not stop by itself.
        calls, stop = stack.permissions.calls, ("WorkerFunction", "states:StopExecution")
        before = calls[stop]
        stack_project.call("POST", f"/runs/{run_id}/cancel")
        eventually(lambda: calls[stop] > before, 30)
    else:
        states.stop_execution(executionArn=arn)
    release.set()
    event = eventually(lambda: events(run_id))[0]
    assert (event["stop_reason"], event["verdict"]) == (how, "inconclusive")
    assert [line["label"] for line in stack_project.results(run_id)] == ["PASS"] * 4 + ["ERROR"] * 4


def test_a_scorer_near_its_time_limit_saves_and_goes_on(
    stack, stack_project, stack_judge, around, monkeypatch
):
    stack_project.finished(stack_project.start(items(1), metrics=RELEVANCE))  # Loads LiteLLM.
    answering, replies = threading.Event(), []

    def slow_on_one(request):
        if "flight 5" in json.dumps(request):
            answering.wait(60)
        return agree(request)

    def record(_, proceed):
        replies.append(proceed())
        stack.functions["ScoreFunction"].timeout = 900
        answering.set()
        return replies[-1]

    stack_judge.respond = slow_on_one
    monkeypatch.setattr(stack.functions["ScoreFunction"], "timeout", 1)
    around("ScoreFunction", record)
    run = stack_project.finished(stack_project.start(items(6), metrics=RELEVANCE))
    assert [reply["done"] for reply in replies] == [False, True]
    assert (run["status"], run["metrics"]["answer_relevance"]["scored"]) == ("PASSED", 6)


@pytest.mark.usefixtures("small_shards")
def test_one_parameter_bounds_the_calls_of_all_scorers(stack_project, stack_judge, monkeypatch):
    flying, peaks, keys, chat = set(), [], set(), Handler.chat

    def counting(request):
        flying.add(id(request))
        peaks.append(len(flying))
        time.sleep(0.4)
        flying.remove(id(request))
        return agree(request)

    def noting_the_key(handler, request):
        keys.add(handler.headers["authorization"])
        chat(handler, request)

    monkeypatch.setattr(Handler, "chat", noting_the_key)
    stack_judge.respond = counting
    run = stack_project.finished(stack_project.start(items(60), metrics=RELEVANCE, no_cache=True))
    assert (run["shards"], run["status"]) == (3, "PASSED")
    assert 1 < max(peaks) <= MAX_CALLS
    assert keys == {f"Bearer {JUDGE_KEY}"}


def test_only_a_gate_that_did_not_pass_reaches_the_topic(stack, stack_project, events):
    box = Mailbox(stack)
    stack.deployment.client("sns").subscribe(
        TopicArn=stack.deployment.ref("GateTopic"),
        Protocol="sqs",
        Endpoint=box.arn,
        Attributes={"RawMessageDelivery": "true"},
    )
    passed = stack_project.start(items(2), metrics=EXACT)
    assert eventually(lambda: events(passed))[0]["verdict"] == "pass"
    failed = stack_project.start(items(2, wrong={1}), metrics=EXACT, name="main")

    def ours():
        return [m for m in box.messages() if m["detail"]["project_id"] == stack_project.id]

    (message,) = eventually(ours)
    detail = message["detail"]
    assert (detail["run_id"], detail["name"], detail["verdict"]) == (failed, "main", "fail")
    assert detail["metrics"]["exact_match"]["mean"] == 0.5
    assert CANARY not in json.dumps(message)


def test_a_finished_run_is_counted_in_cloudwatch(stack_project, monkeypatch, capsys):
    monkeypatch.delenv("POWERTOOLS_METRICS_DISABLED")
    stack_project.start(items(3, wrong={1}), metrics=EXACT)
    counted = json.loads(eventually(lambda: capsys.readouterr().out))
    assert counted["_aws"]["CloudWatchMetrics"][0]["Namespace"] == "opengrade"
    assert (counted["GatesFailed"], counted["ItemsScored"]) == ([1], [3])


def test_a_crash_shows_no_text_to_the_log_or_to_lambda(stack_project, around, monkeypatch):
    log, raised = io.StringIO(), io.StringIO()

    def quoting(*_):
        raise ValueError(f"cannot read {CANARY}")

    def report(_, proceed):
        try:
            return proceed()
        except Exception:
            traceback.print_exc(file=raised)
            raise

    monkeypatch.setattr(logger.registered_handler, "stream", log)
    monkeypatch.setattr("opengrade.runs.score.Scorer._load", quoting)
    around("ScoreFunction", report)
    assert stack_project.finished(stack_project.start(items(1), metrics=EXACT))["status"] == "ERROR"
    for record in (log.getvalue(), raised.getvalue()):
        assert "ValueError" in record
        assert CANARY not in record


def test_a_job_that_keeps_failing_becomes_a_dead_letter_alone(stack, stack_project, monkeypatch):
    sqs, ref = stack.deployment.client("sqs"), stack.deployment.ref
    monkeypatch.setattr("opengrade.hosts.aws.launcher.FIRST_RETRY_SECONDS", 0)
    sound = {"name": "cache.clear", "arguments": {"project_id": stack_project.id, "gold": True}}
    bodies = ["not a job", json.dumps(sound)]
    entries = [{"Id": str(n), "MessageBody": body} for n, body in enumerate(bodies)]
    sqs.send_message_batch(QueueUrl=ref("LiveQueue"), Entries=entries)
    dead = eventually(
        lambda: sqs.receive_message(QueueUrl=ref("DeadLetters"), MaxNumberOfMessages=10).get(
            "Messages"
        )
    )
    assert [message["Body"] for message in dead] == ["not a job"]
    sqs.delete_message(QueueUrl=ref("DeadLetters"), ReceiptHandle=dead[0]["ReceiptHandle"])


def test_an_estimate_runs_where_litellm_is(stack, stack_project, stack_judge, around):
    ran = []
    around("LiveFunction", lambda _, proceed: (ran.append(1), proceed())[1])
    path = f"/experiments/{stack_project.experiment(items(3))}/estimate"
    task_id = stack_project.call("POST", path, {"metrics": RELEVANCE})["id"]
    result = eventually(
        lambda: stack_project.call("GET", f"{stack_project.path}/tasks/{task_id}")["result"]
    )
    assert (result["usage"]["llm_calls"], stack_judge.stats["calls"], ran) == (3, 0, [1])


def test_a_deleted_project_leaves_nothing(stack, stack_project):
    client, ref = stack.deployment.client, stack.deployment.ref
    project = stack_project
    for area in ("incoming", "incoming", "scheduled"):
        key = f"{area}/{project.id}/items.json"
        client("s3").put_object(Bucket=ref("InboxBucket"), Key=key, Body=json.dumps(items(1)))
    drained(stack)
    for run in project.runs():
        project.finished(run["id"])
    body = {"expression": "rate(1 day)", "prefix": ""}
    schedule = project.call("POST", f"{project.path}/schedules", body)

    def traces():
        rows = client("dynamodb").get_paginator("scan").paginate(TableName=ref("Table"))
        keys = [row["pk"]["S"] + row["sk"]["S"] for row in rows.search("Items[]")]
        for bucket in ("DataBucket", "InboxBucket"):
            found = client("s3").get_paginator("list_object_versions").paginate(Bucket=ref(bucket))
            keys += filter(None, found.search("Versions[].Key"))
        return [key for key in keys if project.id in key]

    assert len(traces()) > 10
    project.call("DELETE", project.path)
    drained(stack)
    assert traces() == []
    assert schedule["id"] not in stack.clock.schedules()
