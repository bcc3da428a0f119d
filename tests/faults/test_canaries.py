"""A key and personal data, followed through all that is stored, logged, sent and shown."""

import gzip
import io
import json
import logging
import re
import zlib
from base64 import b64decode

import pytest

from opengrade.hosts.aws.telemetry import logger
from opengrade.live.traces import Traces
from tests.journeys.test_live import Stepped, rows_of
from tests.support.aws import JUDGE_KEY, drained, on_moto
from tests.support.judging import script, shown, step_of
from tests.support.otlp import interaction
from tests.support.stub_judge import Reply
from tests.support.waiting import eventually, files_in

KEY = "canary-key-7f3a9c1e"
EMAIL = "marit.okonjo@canary.example"
KINDS = ("groundedness", "answer_relevance", "pii", "exact_match")
ITEMS = [
    {
        "id": f"q{n}",
        "input": f"Who handles order {n} for {EMAIL}?",
        "expected_output": f"Write to {EMAIL}.",
        "actual_output": f"It is {EMAIL}.",
        "contexts": [f"Order {n} belongs to {EMAIL}."],
    }
    for n in range(2)
]


def gossip(key):
    """A judge that quotes what it can, and a provider that quotes the key and the request."""

    def rubric(request):
        if "order 1" in shown(request):
            return Reply(f"key {key} may not send {shown(request)}", 400)
        return {"note": shown(request), "level": 1}

    def extraction(request):
        return {"claims": [shown(request)]}

    def safety(request):
        found = {"categories": ["email"], "evidence": [shown(request)[-120:]], "flagged": True}
        return {"note": shown(request), **found}

    return script(rubric=rubric, gold=extraction, safety=safety)


@pytest.fixture
def surfaces(cli, write, tmp_path, caplog):
    """Score the items, and give every output by name."""

    def gather():
        caplog.set_level(logging.INFO)
        files = {form: tmp_path / form for form in ("junit", "markdown", "html")}
        options = [word for form, path in files.items() for word in (f"--{form}", path)]
        options += [word for kind in KINDS for word in ("--metric", kind)]
        run = cli("run", write("d.jsonl", ITEMS), *options, "--json")
        assert run.json["metrics"]["answer_relevance"]["errors"] == 1
        assert run.json["metrics"]["pii"]["failed"] == 2
        cli("export", "latest", "--output", tmp_path / "export.jsonl")
        return {
            "json": run.out,
            "standard error": run.err,
            "summary": cli("show", "latest").out,
            "runs": cli("runs", "--json").out,
            "results": cli("results", "latest").out,
            "pii results": cli("results", "latest", "--metric", "pii").out,
            "export": (tmp_path / "export.jsonl").read_text(),
            "log": caplog.text,
            **{form: unpacked(path.read_text()) for form, path in files.items()},
        }

    return gather


def unpacked(page):
    """The HTML report holds its items compressed."""
    chunks = re.findall(r'"application/gzip"[^>]*>([^<]+)', page)
    return page + "".join(gzip.decompress(b64decode(chunk)).decode() for chunk in chunks)


def holding(found, canary):
    return {name for name, text in found.items() if canary in text}


def stored(home):
    found = {"database": "", "datasets": "", "runs": "", "prompts": ""}
    for path, content in files_in(home).items():
        parts = path.relative_to(home).parts
        found[parts[3] if parts[0] == "blobs" else "database"] += content.decode("latin-1")
    return found


ITEM_COPIES = {"datasets", "runs", "summary", "html", "export"}


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, ITEM_COPIES | {"database", "results", "judge"}),
        (("CONTENT_CAPTURE_ENABLED", "false"), ITEM_COPIES | {"judge"}),
        (("LLM_REDACT", "true"), ITEM_COPIES),
    ],
)
def test_on_a_laptop(judge, surfaces, home, monkeypatch, setting, expected):
    monkeypatch.setenv("LLM_API_KEY", KEY)
    if setting:
        monkeypatch.setenv(*setting)
    judge.respond = gossip(KEY)
    found = surfaces() | stored(home) | {"judge": str(judge.requests)}

    assert "safety" in map(step_of, judge.requests)
    assert holding(found, KEY) == {"judge"}
    assert holding(found, EMAIL) == expected


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, {"index", "spans", "item", "scores", "judge"}),
        (("CONTENT_CAPTURE_ENABLED", "false"), set()),
        (("LLM_REDACT", "true"), {"index", "spans", "item"}),
    ],
)
def test_through_a_trace(judge, monkeypatch, caplog, setting, expected):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("LLM_API_KEY", KEY)
    if setting:
        monkeypatch.setenv(*setting)
    judge.respond, stepped, item = gossip(KEY), Stepped(), ITEMS[1]
    more = {"session.id": EMAIL, "http.request.header.authorization": KEY}
    stepped.send(*interaction(item["input"], item["actual_output"], item["contexts"], **more))
    queued, trace = repr(stepped.jobs), stepped.work()
    found = {
        "queue": queued,
        "index": repr(rows_of(stepped.runtime)),  # Spans and details are compressed in it.
        "spans": repr(list(Traces(stepped.store).arrivals(trace.id))),
        "item": repr(trace.item),
        "scores": repr(trace.scores),
        "log": caplog.text,
        "judge": str(judge.requests),
    }
    assert holding(found, KEY) <= {"judge"}
    assert holding(found, EMAIL) == expected


@on_moto
def test_on_aws(stack, stack_project, stack_judge, surfaces, events, monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(logger.registered_handler, "stream", log)
    monkeypatch.setenv("OPENGRADE_URL", stack_project.url)
    monkeypatch.setenv("OPENGRADE_TOKEN", stack_project.token)
    stack_judge.respond = gossip(JUDGE_KEY)
    found = surfaces()
    drained(stack)

    client, ref, run_id = (
        stack.deployment.client,
        stack.deployment.ref,
        json.loads(found["json"])["id"],
    )
    arn = f"arn:aws:states:us-east-1:123456789012:execution:opengrade:{run_id}-1"
    bucket, prefix = ref("DataBucket"), f"projects/{stack_project.id}/"
    rows = client("dynamodb").get_paginator("scan").paginate(TableName=ref("Table"))
    found |= {
        "events": str(eventually(lambda: events(run_id))),
        "history": str(client("stepfunctions").get_execution_history(executionArn=arn)),
        "database": str([zlib.decompress(row["body"]["B"]) for row in rows.search("Items[]")]),
        "function logs": log.getvalue(),
    }
    for entry in client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
        body = client("s3").get_object(Bucket=bucket, Key=entry["Key"])["Body"].read().decode()
        area = entry["Key"].split("/")[2]
        found[area] = found.get(area, "") + body

    assert holding(found, JUDGE_KEY) | holding(found, stack_project.token) == set()
    assert holding(found, EMAIL) == ITEM_COPIES | {"database", "results"}
