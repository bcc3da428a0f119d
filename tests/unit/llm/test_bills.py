"""What a call is asked to spend, and what it is said to have cost."""

import pytest

from opengrade.core.ports import Price
from tests.support.judging import item
from tests.support.stub_judge import Reply

LUNA = "openai/gpt-6-luna"


def billed(bench, model=None, extra=(), **usage):
    body = {
        "model": model or "gpt-4o-mini",
        "choices": [{"message": {"role": "assistant", "content": '{"level": 5}'}}],
        "usage": {"prompt_tokens": 400, "completion_tokens": 50, "total_tokens": 450, **usage},
        **dict(extra),
    }
    assert bench.one("answer_relevance", rubric=Reply("", body=body)).score == 1
    return bench.usage


def test_tokens_that_only_the_total_counts_are_priced_as_output(bench):
    usage = billed(bench, total_tokens=5450)
    assert (usage.completion_tokens, usage.reasoning_tokens) == (5050, 5000)
    assert usage.cost_usd == pytest.approx(400 * 15e-8 + 5050 * 6e-7)


def test_cached_and_reasoning_tokens_are_counted(bench):
    usage = billed(
        bench,
        prompt_tokens_details={"cached_tokens": 300},
        completion_tokens_details={"reasoning_tokens": 30},
    )
    assert (usage.cached_tokens, usage.reasoning_tokens, usage.completion_tokens) == (300, 30, 50)


def test_the_providers_charge_wins_over_a_stated_price_and_that_over_the_list(bench):
    for model in ("openai/house-model", "openai/gpt-4o-mini"):
        bench.connect(model, price=Price(1e-6, 2e-6))
        assert billed(bench).cost_usd == pytest.approx(5e-4)
        assert billed(bench, cost=0.25).cost_usd == 0.25


def test_a_half_price_tier_is_asked_for_and_billed_as_it_was_served(bench):
    bench.connect(LUNA, service_tier="flex")
    for tier, share in (("flex", 0.5), ("default", 1)):
        usage = billed(bench, "gpt-6-luna", {"service_tier": tier})
        assert bench.server.requests[0]["service_tier"] == "flex"
        assert usage.cost_usd == pytest.approx(share * (400 * 1e-7 + 50 * 5e-7))


@pytest.mark.parametrize(
    ("model", "effort", "sent", "allowed_for"),
    [
        (LUNA, None, "low", 300),
        (LUNA, "high", "high", 3000),
        (LUNA, "default", None, 1000),
        ("openai/gpt-4o-mini", None, None, 0),
    ],
)
def test_reasoning_is_low_unless_set_and_a_dry_run_allows_for_it(
    bench, model, effort, sent, allowed_for
):
    bench.connect(model)
    bench.defaults = bench.defaults.model_copy(update={"reasoning_effort": effort})
    assert bench.one("answer_relevance").score == 1
    assert bench.server.requests[0].get("reasoning_effort") == sent
    bench.run([item()], "answer_relevance", dry_run=True)
    assert bench.usage.reasoning_tokens == allowed_for


def test_another_effort_is_asked_afresh(bench):
    bench.connect(LUNA)
    for effort in ("low", "high"):
        bench.defaults = bench.defaults.model_copy(update={"reasoning_effort": effort})
        bench.run([item()], "answer_relevance")
        assert bench.usage.llm_calls == 1
