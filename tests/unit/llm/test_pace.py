"""How many calls are in flight, against simulated providers on a simulated clock."""

import asyncio

import pytest

from benchmarks.providers import Bucket, Window
from benchmarks.simulation import Provider, simulate
from opengrade.core.ports import LlmRequest, Sampling
from opengrade.llm.quota import Load, Quota
from tests.support.judging import MODEL, item
from tests.support.stub_judge import Reply


def test_a_hosted_model_is_soon_given_the_ceiling_and_never_more():
    ran = simulate(Provider(), 200)
    assert ran.most_in_flight == 256
    assert ran.seconds < 18  # At 16 calls at once it would be 125.


@pytest.mark.parametrize(
    ("limit", "items"),
    [
        (Bucket("requests", 120), 400),
        (Bucket("tokens", 600_000, burst=1), 300),
        (Bucket("tokens", 100_000, reports=True), 200),
        (Window(200), 200),
    ],
)
def test_a_quota_is_used_with_few_refusals(limit, items):
    ran = simulate(Provider(limit=limit), items)
    assert ran.share_of_limit > 0.75
    assert ran.share_refused < 0.05


def test_a_reported_quota_keeps_a_reserve_for_other_traffic():
    class Watched(Bucket):
        lowest = 1.0

        def rule(self, now, tokens):
            ruling = super().rule(now, tokens)
            self.lowest = min(self.lowest, self.left / self.size)
            return ruling

    ran = simulate(Provider(limit=Watched("requests", 300, reports=True)), 150)
    assert ran.refused == 0
    assert 0.19 < ran.limit.lowest < 0.21


@pytest.mark.parametrize("latency", [0.5, 5, 15])
def test_a_server_with_two_slots_gets_no_timeout_and_loses_no_time(latency):
    ours, theirs = (
        simulate(Provider(latency, spread=0.1, slots=2), 40, ceiling=each) for each in (256, 2)
    )
    assert ours.timeouts == 0
    assert ours.most_in_flight < 50
    assert ours.seconds < 1.02 * theirs.seconds


def test_a_model_that_just_gets_slower_is_not_taken_for_a_queue():
    ran = simulate(Provider(slows_after=400), 600, ceiling=64)
    assert ran.seconds < 1.2 * (400 * 2 + 2600 * 10) / 64


def test_refusals_that_have_nothing_to_do_with_the_pace_do_not_set_it():
    ran = simulate(Provider(refuses=0.1), 300)
    assert ran.served == 1500
    assert ran.seconds < 100  # Cut for each refusal, it would take 900.


def test_nor_do_they_once_a_quota_has_been_met():
    ran = simulate(Provider(limit=Bucket("requests", 3000, burst=1), refuses=0.1), 600)
    assert ran.share_of_limit > 0.4


def test_a_small_quota_that_names_no_wait_is_found():
    ran = simulate(Provider(limit=Window(15, tells=False)), 100)
    assert ran.share_of_limit > 0.9
    assert ran.share_refused < 0.1


@pytest.mark.parametrize("said", ["", "-1", "0", "many", "1e3"])
def test_a_quota_that_cannot_be_read_holds_nothing_up(said):
    quota = Quota()
    quota.report({"x-ratelimit-limit-tokens": said, "x-ratelimit-remaining-tokens": "0"}, 5, Load())
    assert quota.free_at() == 0


@pytest.mark.parametrize(
    ("model", "header"),
    [
        (MODEL, "x-ratelimit-{}-requests"),
        ("groq/a-model", "x-ratelimit-{}-tokens"),
        ("anthropic/claude-haiku-5-5", "anthropic-ratelimit-output-tokens-{}"),
    ],
)
def test_each_providers_report_of_its_quota_is_heard(bench, monkeypatch, model, header):
    heard, report = [], Quota.report

    def noting(quota, headers, at, sent):
        report(quota, headers, at, sent)
        heard.append(quota.free_at() - at)

    monkeypatch.setattr(Quota, "report", noting)
    reply = Reply("{}", headers={header.format("limit"): "100", header.format("remaining"): "10"})
    if "claude" in model:
        reply.body = {"model": "claude", "content": [{"type": "text", "text": "{}"}]}
        reply.body |= {"stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 1}}
    bench.connect(model)
    bench.server.respond = lambda _: reply

    async def call():
        request = LlmRequest(Sampling(model, 1, None), "a", "b", {"type": "object"})
        await bench.llm.complete(request, lambda: None)
        await bench.llm.aclose()

    asyncio.run(call())
    assert heard == [pytest.approx(6)]  # A tenth of the minute, to refill from 10% to 20%.


def test_the_next_shard_starts_at_the_pace_that_the_last_one_reached(bench, monkeypatch):
    made = []
    monkeypatch.setattr("opengrade.llm.throttle.Quota", lambda: made.append(1) or Quota())
    for _ in range(2):
        bench.run([item()], "answer_relevance", use_cache=False)
    assert (len(made), bench.usage.llm_calls) == (1, 1)


def test_a_quick_model_does_not_overshoot_a_quota_whose_refusals_come_late():
    limit = Bucket("tokens", 600_000, burst=1)
    ran = simulate(Provider(0.2, slots=16, limit=limit, refusal_seconds=0.2), 60)
    assert ran.share_of_limit > 0.85
    assert ran.refused < 41
