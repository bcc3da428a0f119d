"""A step's later calls, which LiteLLM does not prepare again, must be as its first."""

import asyncio

import httpx
import pytest

from opengrade.core.ports import LlmError, LlmRequest, Sampling
from opengrade.llm import client, library, reply_size
from tests.support.judging import KEY, MODEL
from tests.support.stub_judge import Reply

LUNA = "openai/gpt-6-luna"
AZURE = "azure/gpt-6-luna"
FINE = Reply("{}")


@pytest.fixture
def prepared(monkeypatch):
    """For each call, whether it went the whole way through LiteLLM."""
    seen, send = [], library.send

    def noting(arguments, *repeat):
        seen.append(not repeat)
        return send(arguments, *repeat)

    monkeypatch.setattr(library, "send", noting)
    return seen


def ask(bench, *calls, model=MODEL):
    """Makes the calls in turn, each a text and its reply, and returns what came of each."""

    async def one(text, reply, schema="string"):
        bench.server.respond = reply if callable(reply) else lambda _: reply
        request = LlmRequest(Sampling(model, 1, 7), "Judge.", text, {"type": schema})
        try:
            done = await bench.llm.complete(request, lambda *_: None)
        except LlmError as error:
            return error.error_type, error.lasting, KEY in str(error), str(error).partition(" (")[0]
        return done._replace(fault=done.fault and done.fault.error_type)

    async def every():
        found = [await one(*call) for call in calls]
        await bench.llm.aclose()
        return found

    bench.server.requests.clear()
    return asyncio.run(every())


@pytest.mark.parametrize("model", [MODEL, LUNA, AZURE, "openai/a-local-model"])
def test_only_the_messages_differ(bench, prepared, monkeypatch, model):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-1")
    bench.connect(model, service_tier="flex")
    texts = ["one", 'zwei "€" \\ \n 三']
    ask(bench, *((text, FINE) for text in texts), model=model)
    first, second = bench.server.requests
    assert [each.pop("messages")[1]["content"] for each in (first, second)] == texts
    assert first["http"].pop("content-length") != second["http"].pop("content-length")
    assert (second, second["http"]["openai-project"]) == (first, "project-1")
    assert prepared == [True, False]


def test_each_step_and_each_run_has_its_own_pattern(bench, prepared, monkeypatch):
    bench.connect(api_key=None)
    for key in ("first-key", "second-key"):
        monkeypatch.setenv("OPENAI_API_KEY", key)
        kinds = ["string", "object", "string", "object"]
        ask(bench, *(("text", FINE, kind) for kind in kinds))
        assert [
            (each["response_format"]["json_schema"]["schema"], each["http"]["authorization"])
            for each in bench.server.requests
        ] == [({"type": kind}, f"Bearer {key}") for kind in kinds]
    assert prepared == [True, True, False, False] * 2


@pytest.mark.parametrize(
    "why", ["rewritten messages", "another provider", "own client", "a token that expires", "tools"]
)
def test_a_call_that_litellm_does_more_to_is_no_pattern(bench, prepared, monkeypatch, why):
    model = {"another provider": "openrouter/a/model", "a token that expires": AZURE}.get(
        why, MODEL
    )
    if why == "a token that expires":
        monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "lasts-an-hour")
    if why == "tools":
        model = "azure/gpt-4o"
        monkeypatch.setenv("AZURE_API_VERSION", "2024-02-01")
    if why == "own client":
        monkeypatch.setattr(library.load(), "aclient_session", httpx.AsyncClient())
    if why == "rewritten messages":
        config = library.load().OpenAIGPTConfig
        monkeypatch.setattr(
            config,
            "translate_developer_role_to_system_role",
            lambda _, messages, **__: messages[1:],
        )
    bench.connect(model, api_key=None if model == AZURE else KEY)
    assert [each.text for each in ask(bench, ("a", FINE), ("b", FINE), model=model)] == ["{}"] * 2
    assert prepared == [True, True]


def test_a_redirected_call_is_answered_and_is_no_pattern(bench, prepared):
    def respond(request):
        moved = Reply("", 307, headers={"location": "/v2/chat/completions"})
        return moved if request["http"]["path"].startswith("/v1") else FINE

    assert [each.text for each in ask(bench, ("a", respond), ("b", respond))] == ["{}"] * 2
    assert prepared == [True, True]


def served(tier=None, **usage):
    counts = {"prompt_tokens": 400, "completion_tokens": 50, "total_tokens": 450}
    choice = {"message": {"role": "assistant", "content": "{}"}, "finish_reason": "stop"}
    body = {"model": "gpt-6-luna", "choices": [choice], "usage": counts | usage}
    return Reply("", body=body | {"service_tier": tier})


@pytest.mark.parametrize(
    "reply",
    [
        served(),
        served("flex", prompt_tokens_details={"cached_tokens": 256}),
        served("default", completion_tokens_details={"reasoning_tokens": 30}),
        served(prompt_tokens=300_000, total_tokens=300_050),
        served(total_tokens=5450),
        served(cost=0.25),
        Reply("{", finish_reason="length"),
        Reply("", finish_reason="content_filter"),
        Reply("{}", finish_reason="error"),
        Reply("", message={"content": None, "refusal": "No."}),
        Reply("", message={"content": [{"type": "text", "text": "{}"}]}),
        Reply("", body={"error": {"message": "Upstream failed", "code": 502}}),
        Reply("", body={"choices": [{"message": {"content": "{}"}}]}),
        Reply("", body=b'{"choices": [{"message": {"content": "An invalid model of'),
        Reply("", body=b"<html>Try again</html>"),
        Reply("x" * 20_000),
        Reply("This model's maximum context length is 8192 tokens", 400),
        Reply("Rejected by the content policy", 400),
        Reply("", 400, body={"error": {"code": "content_filter", "message": "It was held back."}}),
        Reply("", 404, body={"error": {"code": "DeploymentNotFound", "message": "No such thing."}}),
        Reply("Something else", 400),
        Reply(f"Incorrect API key provided: {KEY}", 401),
        Reply("Blocked", 403),
        Reply("No such model", 404),
        Reply("Too slow", 408),
        Reply("Slow down", 429, headers={"retry-after": "500"}),
        Reply("insufficient_quota", 429),
        Reply("Broken", 500),
        Reply("Overloaded", 503),
    ],
)
@pytest.mark.parametrize("model", [LUNA, AZURE])
@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_reply_means_and_costs_the_same_either_way(bench, prepared, monkeypatch, reply, model):
    monkeypatch.setattr(reply_size, "MAX_REPLY_BYTES", 10_000)
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 400)
    found = {}
    for first_step in ("object", "string"):
        prepared.clear()
        bench.connect(model, service_tier="flex", max_retries=0)
        found[first_step] = ask(bench, ("a", FINE, first_step), ("b", reply), model=model)[1]
        assert prepared == [True, first_step == "object"]
    assert found["string"] == found["object"]
