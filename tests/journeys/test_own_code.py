"""A user's task, metric or evaluator cannot steer, hang or leak through the engine."""

import asyncio
import gzip
import sys
import threading
from functools import partial

import pytest
from openai import AsyncOpenAI

import opengrade
from opengrade.evaluation import Check, View, outcomes, register_evaluator
from opengrade.evaluators import registry, user_loop
from tests.support.releases import rows
from tests.support.waiting import files_in


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    return register_evaluator


@pytest.fixture
def block(monkeypatch):
    """A function that blocks until the test ends."""
    monkeypatch.setattr(user_loop, "EVALUATOR_SECONDS", 1.5)
    monkeypatch.setattr(user_loop, "BLOCKED_SECONDS", 0.1)
    ended = threading.Event()
    yield ended.wait
    ended.set()


class Said(View):
    answer: str


def check_of(function):
    class Own(Check[Said]):
        kind = "own"

        def score(self, case: Said):
            return function(case.answer)

    return Own


def evaluator_of(function):
    class Own:
        name = "own"

        def __init__(self, config):
            pass

        async def evaluate(self, sample):
            return function(sample.actual_output)

    return Own


def chosen(form, function, register):
    async def waiting(output):
        return function(output)

    if form in ("check", "evaluator"):
        register("own", (check_of if form == "check" else evaluator_of)(function))
        return ["own"]
    return [
        opengrade.metric(name="own")(
            waiting if form == "async" else lambda output: function(output)
        )
    ]


FORMS = pytest.mark.parametrize("form", ["check", "evaluator", "plain", "async"])


@pytest.mark.parametrize("score", [10.0, float("nan")])
def test_a_checks_impossible_score_is_that_items_error(register, score):
    register("own", check_of(lambda said: outcomes.scored(score if "0" in said else 0.5)))
    stats = opengrade.evaluate(rows(10), metrics=["own"]).metrics["own"]
    assert (stats.mean, stats.error_types) == (0.5, {"invalid_score": 1})


@FORMS
def test_metadata_steers_nothing(form, register, cli, tmp_path):
    metadata = {"measure": "latency_ms", "value": None, "missing_output": False}
    metadata |= {"claims_truncated": True, "empty_retrieval": True, "outcome": "missed_refusal"}
    metrics = chosen(form, lambda _: outcomes.fail_min("no", metadata=metadata), register)
    result = opengrade.evaluate(rows(2), metrics=metrics)
    assert next(result.results())["metadata"] == metadata
    assert (result.metrics["own"].failed, result.metrics["own"].missing_outputs) == (2, 0)
    assert not result.run.warnings
    assert cli("export", result.id, "-o", tmp_path / "run.jsonl").code == 0
    assert (
        cli("compare", result.id, tmp_path / "run.jsonl", "--json").json["metrics"]["own"][
            "baseline_missing_outputs"
        ]
        == 0
    )


def test_an_evaluator_cannot_say_that_the_run_stopped(register):
    register("own", evaluator_of(lambda _: outcomes.error("no", error_type="not_run")))
    run = opengrade.evaluate(rows(2), metrics=["own"]).run
    assert (run.stop_reason, run.done) == (None, 2)


@FORMS
def test_code_that_blocks_for_ever_is_an_error_at_the_limit(form, register, block):
    def score(said):
        if "1" in said:
            block()
        return outcomes.pass_()

    result = opengrade.evaluate(rows(4), metrics=chosen(form, score, register))
    assert [each["label"] for each in result.results()] == ["PASS", "ERROR", "PASS", "PASS"]
    assert "timed out" in next(result.results(label="ERROR"))["explanation"]


def test_cancel_ends_a_run_whose_evaluator_blocks(register, block, monkeypatch, cli):
    monkeypatch.setattr(user_loop, "EVALUATOR_SECONDS", 3600)
    began, ended = threading.Event(), []
    register("own", evaluator_of(lambda _: began.set() or block()))
    running = threading.Thread(
        target=lambda: ended.append(opengrade.evaluate(rows(2), metrics=["own"])), daemon=True
    )
    running.start()
    began.wait()
    assert cli("cancel", "latest").code == 0
    running.join()
    assert ended[0].run.stop_reason == "cancelled"


@pytest.mark.parametrize("own_loop", [False, True])
def test_an_async_task_that_exits_fails_its_item(own_loop):
    async def task(question):
        return sys.exit() if "1" in question else question

    given = (rows(3, expected_output="shop"), task, ["contains"])
    result = asyncio.run(opengrade.aevaluate(*given)) if own_loop else opengrade.evaluate(*given)
    assert [each["label"] for each in result.results()] == ["PASS", "FAIL", "PASS"]


def test_a_module_level_async_client_serves_two_evaluations(judge):
    client = AsyncOpenAI(base_url=judge.url, api_key="none", max_retries=0)

    async def task(question):
        messages = [{"role": "user", "content": question}]
        return await client.chat.completions.create(model="any", messages=messages)

    for _ in range(2):
        assert opengrade.evaluate(rows(3, expected_output="reason"), task, ["contains"])


def test_the_values_bound_to_a_metric_are_part_of_its_config():
    def under(limit):
        return lambda output: len(output) < limit

    def short(output, limit):
        return len(output) < limit

    def hashed(function):
        return opengrade.metric(name="short")(function).entry.config["code_hash"]

    for make in (under, lambda limit: partial(short, limit=limit)):
        assert hashed(make(1)) == hashed(make(1)) != hashed(make(1000))
    strict, loose = (opengrade.metric(name="short")(under(limit)) for limit in (1, 1000))
    before = opengrade.evaluate(rows(3), metrics=[strict])
    policy = {"short": {"max_drop": 0}}
    after = opengrade.evaluate(rows(3), metrics=[loose], baseline=before, policy=policy)
    assert after.gate.verdict == "inconclusive"


def test_secrets_in_exceptions_are_masked(monkeypatch, cli, home, tmp_path):
    monkeypatch.setenv("LLM_API_KEY", "canary-one-123")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:canary-two-123@db/app")

    def fail():
        raise OSError("denied for canary-one-123 and canary-two-123")

    def task(question):
        return fail() if "0" in question else "fine"

    broken = opengrade.metric(name="broken")(lambda output: fail())
    result = opengrade.evaluate(rows(2), task, ["contains", broken])
    shown = cli("show", result.id).out
    cli("export", result.id, "-o", tmp_path / "run.jsonl.gz")
    assert shown.count("denied for *** and ***") >= 2
    stored = list(files_in(home).values())
    stored.append(gzip.decompress((tmp_path / "run.jsonl.gz").read_bytes()))
    assert not any(b"canary" in each for each in [shown.encode(), *stored])


def test_retry_is_not_offered_for_a_metrics_error(cli):
    result = opengrade.evaluate(rows(2), metrics=[opengrade.metric(name="m")(lambda output: 1 / 0)])
    assert "retry" not in cli("show", result.id).out
    refused = cli("retry", result.id)
    assert (refused.code, "evaluate again" in refused.err) == (2, True)
