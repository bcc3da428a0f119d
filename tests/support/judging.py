"""Judges on a real store, through real LiteLLM, against a scripted loopback model."""

import asyncio
import json

import pytest

from opengrade.core.ports import JudgeDefaults
from opengrade.core.workspace import Runtime
from opengrade.evaluators.loop import ItemLoop
from opengrade.evaluators.metrics import MetricEntry, resolve
from opengrade.evaluators.runner import Runner
from opengrade.hosts.local.folder import FolderBlobs
from opengrade.hosts.local.sqlite import SqliteTable
from opengrade.llm.client import LiteLlm
from opengrade.llm.session import JudgeSession
from tests.support.stub_judge import Reply, agree, schema_of

MODEL = "openai/gpt-4o-mini"
BY_CLAIMS = {"method": "claims"}
KEY = "test-key-0123456789abcdef"
FIVE = ("groundedness", "answer_relevance", "correctness", "context_precision", "context_recall")


def item(number=0, *, documents=("Returns are free.", "Shops open at nine."), **fields):
    context = {} if documents is None else {"documents": list(documents)}
    for key in ("history", "search_query", "tool_calls"):
        if key in fields:
            context[key] = fields.pop(key)
    return {
        "id": str(number),
        "input": f"What does returning order {number} cost?",
        "expected_output": "Nothing at all.",
        "actual_output": "It is free.",
        "context": context,
        **fields,
    }


def shown(request):
    return request["messages"][-1]["content"]


def step_of(request):
    """Which step a request is, told by what it shows and asks for."""
    if shown(request).startswith("<draft>"):
        return "repair"
    keys = schema_of(request)["properties"]
    if "claims" in keys and "<claims>" in shown(request):
        return "grounding" if "<documents>" in shown(request) else "coverage"
    marks = {"background": "gold", "claims": "claims", "sentences": "sentences"}
    marks |= {"documents": "retrieval", "answer_claims": "correctness", "statements": "citations"}
    marks |= {"level": "rubric", "flagged": "safety", "verdict": "refusal"}
    return next(name for key, name in marks.items() if key in keys)


def script(**replies):
    """A model that gives these replies, by step, and agrees with everything else."""

    def respond(request):
        reply = replies.get(step_of(request), agree)
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Reply):
            return reply
        return Reply(reply if isinstance(reply, str) else json.dumps(reply))

    return respond


def verdicts(**lists):
    """`verdicts(C="supported contradicted")` is a reply about C1 and C2."""
    return {
        f"{letter}{number}": {"verdict": verdict}
        for letter, words in lists.items()
        for number, verdict in enumerate(words.split(), 1)
    }


def claims(count):
    return {"claims": [f"fact {number + 1}" for number in range(count)]}


class Bench:
    def __init__(self, server, folder):
        self.server = server
        self.table = SqliteTable(folder / "bench.db")
        self.blobs = FolderBlobs(folder / "blobs")
        self.connect()

    def connect(self, model=MODEL, redact=False, **settings):
        self.defaults = JudgeDefaults(model=model, redact=redact)
        settings = {"api_base": self.server.url, "api_key": KEY, **settings}
        self.llm = LiteLlm(model=model, **settings)

    @property
    def steps(self):
        return [step_of(request) for request in self.server.requests]

    def project(self, project_id):
        host = {"table": self.table, "blobs": self.blobs, "llm": self.llm, "launcher": None}
        return Runtime(judge=self.defaults, **host).project(project_id)

    def run(self, items, *metrics, project_id="p", use_cache=True, **options):
        """Each metric is a kind, or a kind and its config."""
        pairs = [(each, {}) if isinstance(each, str) else each for each in metrics]
        entries = [MetricEntry(kind=kind, config=config) for kind, config in pairs]
        runner = Runner(resolve(entries, self.defaults))
        self.server.requests.clear()
        session = JudgeSession(self.project(project_id), use_cache=use_cache, **options)

        async def score():
            try:
                work = [(runner, item, {}) for item in items]
                await ItemLoop(session).score(work)
                return [{name: found[name] for name in runner.names} for *_, found in work]
            finally:
                await self.llm.aclose()

        results = asyncio.run(score())
        self.usage = session.usage
        return results

    def one(self, kind, scored=None, config=None, **replies):
        """One judge on one item, uncached, against these replies."""
        if replies:
            self.server.respond = script(**replies)
        return self.run([scored or item()], (kind, config or {}), use_cache=False)[0][kind]


def outcome(result):
    """The score, or why there is none."""
    if result.score is not None:
        return round(result.score, 6)
    return result.metadata.get("error_type") or result.metadata["skip_reason"]


@pytest.fixture
def bench(judge, tmp_path, monkeypatch):
    monkeypatch.setattr("opengrade.llm.client.FIRST_BACKOFF_SECONDS", 0.001)
    return Bench(judge, tmp_path)
