"""Sharing, caching, budgets and estimates."""

import asyncio
import json
import re
import threading
import time

import pytest

from opengrade.core.errors import NotFoundError
from opengrade.core.result import EXCUSED
from opengrade.core.usage import Budget, Usage
from opengrade.evaluators.judges.answers import Groundedness
from opengrade.evaluators.judges.claims import GOLD_CLAIMS
from opengrade.llm import cache, snapshots, steps
from opengrade.llm.cache import StepCache
from opengrade.llm.steps import Reply
from tests.support import stub_judge
from tests.support.judging import BY_CLAIMS, FIVE, claims, item, outcome, script, shown
from tests.support.stub_judge import agree


def test_five_calls_then_three_for_a_new_answer_then_none(bench):
    [first] = bench.run([item()], *FIVE)
    assert sorted(bench.steps) == ["coverage", "gold", "retrieval", "rubric", "sentences"]
    bench.run([item(actual_output="No charge.")], *FIVE)
    assert sorted(bench.steps) == ["coverage", "rubric", "sentences"]
    [again] = bench.run([item()], *FIVE)
    assert (bench.steps, bench.usage.cache_hits, bench.usage.cost_usd) == ([], 5, None)
    for kind in FIVE:
        assert again[kind].metadata == first[kind].metadata | {"llm_calls": 0, "cache_hit": True}


def test_a_judge_asks_the_same_whichever_others_are_on(bench):
    bench.run([item()], *FIVE, use_cache=False)
    together = [request["messages"] for request in bench.server.requests]
    assert len(together) == 5
    for kind in FIVE:
        bench.one(kind)
        assert all(request["messages"] in together for request in bench.server.requests)


def test_identical_items_join_one_call(bench):
    bench.run([item()] * 5, "answer_relevance")
    assert (bench.usage.llm_calls, bench.usage.cache_hits) == (1, 4)
    bench.run([item()] * 5, "answer_relevance", use_cache=False)
    assert bench.usage.llm_calls == 5


def test_the_key_covers_project_model_temperature_and_endpoint(bench):
    def calls(config, **options):
        bench.run([item()], ("answer_relevance", config), **options)
        return bench.usage.llm_calls

    assert [calls({}), calls({}), calls({"temperature": 0})] == [1, 0, 0]
    assert calls({}, project_id="other") == calls({"temperature": 1}) == 1
    assert calls({"model": "openai/gpt-4o"}) == 1
    bench.connect(api_base=bench.server.url.replace("/v1", "/v2"))
    assert calls({}) == 1


def test_an_empty_extraction_is_neither_cached_nor_excused(bench):
    chinese = item(actual_output="退货期限是三十天。运费由买家承担。")
    bench.server.respond = script(claims=claims(0))
    skipped = outcome(bench.run([chinese], ("groundedness", BY_CLAIMS))[0]["groundedness"])
    assert skipped == "no_factual_claims"
    assert skipped not in EXCUSED
    bench.server.respond = script()
    assert bench.run([chinese], ("groundedness", BY_CLAIMS))[0]["groundedness"].score == 1


def test_a_limit_on_claims_does_not_reach_the_cache(bench):
    bench.server.respond = script(gold=claims(5))
    for config, judged in (({"max_claims": 2}, 2), ({}, 5)):
        metadata = bench.run([item()], ("context_recall", config))[0]["context_recall"].metadata
        assert (metadata["n_gold"], metadata["claims_truncated"]) == (judged, judged < 5)
    assert bench.steps == ["retrieval"]


def test_a_racer_adopts_the_first_write(bench):
    store, call = StepCache(bench.table, "p"), GOLD_CLAIMS.call({"reference": "Free."})
    asyncio.run(store.put("ab", call, Reply({"claims": ["first"]})))
    assert asyncio.run(store.put("ab", call, Reply({"claims": ["late"]})))["claims"] == ["first"]


def test_only_gold_claims_outlast_thirty_days(bench, monkeypatch):
    bench.run([item()], "context_recall")
    later = time.time() + 31 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    bench.run([item()], "context_recall")
    assert bench.steps == ["retrieval"]


def test_clearing_spares_gold_claims_and_other_projects(bench):
    bench.run([item()], *FIVE)
    bench.run([item()], *FIVE, project_id="q")
    assert [cache.clear(bench.table, "p", gold=gold) for gold in (False, True, True)] == [4, 1, 0]
    assert cache.clear(bench.table, "q", gold=True) == 5


def test_a_dry_run_counts_what_the_cache_lacks_and_leaves_no_trace(bench):
    items = [item(0), item(1), item(1)]
    bench.run(items, *FIVE, dry_run=True)
    estimate = bench.usage
    assert (estimate.llm_calls, bench.steps) == (10, [])
    assert cache.clear(bench.table, "p", gold=True) == 0
    with pytest.raises(NotFoundError):
        snapshots.get_prompts(bench.project("p"), Groundedness().prompts.version)

    bench.server.respond = script(gold=claims(1), claims=claims(1))  # Each text is one sentence.
    bench.run(items[:1], *FIVE)
    assert 0.5 < (estimate.cost_usd / 10) / (bench.usage.cost_usd / 5) < 2
    bench.run(items[:1], *FIVE, dry_run=True)
    assert (bench.usage.llm_calls, bench.usage.cache_hits) == (0, 5)


def test_max_calls_is_exact_finishes_early_items_and_can_continue(bench):
    first, all_asked = [], threading.Event()

    def respond(request):
        # Instant replies could spend the budget while a step of the first item waits on another.
        if "order 0" not in shown(request):
            all_asked.wait(0.5)
        else:
            first.append(request)
            if len(first) >= 5:
                all_asked.set()
        return agree(request)

    bench.server.respond = respond
    bench.connect(max_concurrency=2)
    items = [item(number) for number in range(8)]
    rows = bench.run(items, *FIVE, budget=Budget(max_calls=25), spent=Usage(llm_calls=5))
    assert len(bench.steps) == bench.usage.llm_calls == 20
    assert set(map(outcome, rows[0].values())) == {1}
    assert set(map(outcome, rows[-1].values())) == {"budget_exhausted"}
    rows = bench.run(items, *FIVE)
    assert len(bench.steps) == 5 * 8 - 20


def test_max_cost_holds_with_calls_in_flight(bench):
    rows = bench.run(map(item, range(60)), "answer_relevance", budget=Budget(max_cost=0.001))
    assert 0.0007 < bench.usage.cost_usd <= 0.001
    assert {outcome(row["answer_relevance"]) for row in rows} == {1, "budget_exhausted"}


def test_max_cost_on_an_unpriced_model_makes_no_call(bench):
    bench.connect("openai/house-model")
    [row] = bench.run([item()], "answer_relevance", budget=Budget(max_cost=5))
    assert (outcome(row["answer_relevance"]), bench.steps) == ("budget_exhausted", [])
    assert "no known price" in row["answer_relevance"].explanation


def test_a_result_leads_back_to_its_prompts(bench):
    version = bench.one("groundedness").metadata["prompt_version"]
    snapshot = snapshots.get_prompts(bench.project("p"), version)
    assert version == f"groundedness.sentences.{snapshot['sha256'][:12]}"
    task = snapshot["steps"]["sentences"]["user"].rpartition("</sentences>")[2]
    assert shown(bench.server.requests[0]).rpartition("</sentences>")[2] in task
    for project, name in (("q", version), ("p", "../../x")):
        with pytest.raises(NotFoundError):
            snapshots.get_prompts(bench.project(project), name)


def test_the_version_follows_the_templates(monkeypatch):
    def version():
        return snapshots.bundle.__wrapped__("k", "m", Groundedness().steps).version

    before = version()
    monkeypatch.setattr(steps, "SECTION", "[{tag}{note}]{text}")
    assert version() != before


def test_redaction_hides_values_but_not_that_they_differ(bench):
    bench.connect(redact=True)
    scored = item(
        input="Is it ann@example.org?",
        actual_output="No, bob@example.org, card 4111 1111 1111 1111.",
        documents=["Write to Ann@Example.org."],
        history=[{"role": "user", "content": "Call +44 20 7946 0958."}],
    )
    [row] = bench.run([scored], *FIVE, "pii")
    sent = " ".join(map(shown, bench.server.requests))
    assert not any(secret in sent for secret in ("@", "4111 1111", "7946 0958"))
    assert len({word[:4] for word in sent.split("EMAIL_")[1:]}) == 2
    assert (row["pii"].label, row["pii"].metadata["categories"]) == ("FAIL", ["email", "financial"])


def test_max_cost_holds_when_the_model_writes_far_more_than_estimated(bench):
    bench.server.latency = 0.02
    bench.server.respond = script(rubric={"reasoning": "word " * 2000, "level": 5})
    bench.run([item()], "answer_relevance", use_cache=False)
    limit = 5.5 * bench.usage.cost_usd
    bench.run(map(item, range(40)), "answer_relevance", budget=Budget(max_cost=limit))
    assert bench.usage.llm_calls == 5
    assert bench.usage.cost_usd <= limit


def test_a_model_that_rejects_every_item_is_given_up_but_not_one_that_has_answered(bench):
    rejection = stub_judge.Reply("Bad request", status=400)
    bench.server.respond = lambda _: rejection
    rows = bench.run(map(item, range(200)), "answer_relevance")
    assert {outcome(row["answer_relevance"]) for row in rows} == {"llm_error"}
    assert len(bench.steps) < 60

    bench.server.respond = lambda request: (
        stub_judge.agree(request) if re.search(r"order (0|59) ", shown(request)) else rejection
    )
    rows = bench.run(map(item, range(60)), "answer_relevance")
    assert outcome(rows[-1]["answer_relevance"]) == 1


def test_each_step_has_one_schema_and_those_that_read_documents_begin_alike(bench):
    items = [item(n, documents=["Text."] * n, actual_output="Yes. " * n) for n in (1, 2, 3)]
    bench.run(items, *FIVE)
    assert len({json.dumps(each["response_format"]) for each in bench.server.requests}) == 5
    bench.run(items[:1], *FIVE, use_cache=False)
    prompts = map(stub_judge.prompt_of, bench.server.requests)
    first, second = (each.partition("</documents>")[0] for each in prompts if "<D1>" in each)
    assert first == second


@pytest.mark.parametrize("kind", ["citation_accuracy", "context_precision", "context_relevance"])
def test_redacted_text_is_stored_as_it_was_judged(bench, kind):
    bench.connect(redact=True)
    text = "Write to ada@example.org for it"
    result = bench.one(kind, item(documents=[f"{text}."], actual_output=f"{text} [1]."))
    assert "Write to" in result.metadata["claims"][0]["text"]
    assert "ada@" not in str(result)
