"""An agent is scored alike from a task, a log and a trace."""

import gzip
import json
import zlib

import pytest

import opengrade
from opengrade.core.conversation import replies_of
from opengrade.datasets import read_dataset, read_records
from opengrade.live import otlp
from opengrade.live.items import traced_item
from opengrade.report.item_view import events_of
from tests.support.judging import bench, shown  # noqa: F401
from tests.support.otlp import export, span

ARGS = {"order": 7, "amount": 20}
REFUND = {"name": "refund", "arguments": ARGS}
CALLS = [REFUND | {"output": "done", "status": "ok"}]
QUESTION, ANSWER = "Refund order 7", "Refunded."
LOG = [
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "tool_calls": [{"id": "a", "function": REFUND}]},
    {"role": "tool", "tool_call_id": "a", "content": "done"},
    {"role": "assistant", "content": ANSWER},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": QUESTION}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", **REFUND}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "done"}]},
    {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]},
]


def gen_ai(number, operation, attributes):
    attributes = {"operation.name": operation} | attributes
    named = {f"gen_ai.{key}": value for key, value in attributes.items()}
    return span(number, None, named, ms=(number * 10, number * 10 + 5))


def chat(number, sent):
    messages = {"input.messages": PARTS[:sent], "output.messages": [PARTS[sent]]}
    return gen_ai(number, "chat", messages | {"usage.input_tokens": 9, "usage.output_tokens": 1})


def tool(attributes):
    return gen_ai(2, "execute_tool", {"tool.name": "refund"} | attributes)


def spans_of(spans):
    return otlp.read_json(json.dumps(export(spans)).encode()).spans


TRACES = {
    "openinference": [
        span(1, "AGENT", {"input.value": QUESTION, "output.value": ANSWER}),
        span(
            2,
            "TOOL",
            {"tool.name": "refund", "input.value": ARGS, "output.value": "done"},
            parent=1,
        ),
    ],
    "gen_ai": [
        chat(1, 1),
        tool({"tool.call.arguments": ARGS, "tool.call.result": "done"}),
        chat(3, 3),
    ],
    "gen_ai, a bare tool span": [chat(1, 1), tool({}), chat(3, 3)],
    "gen_ai, no tool span": [chat(1, 1), chat(3, 3)],
}


@pytest.mark.parametrize("way", ["task", "log", *TRACES])
def test_one_agent_gives_the_same_calls_and_scores(way, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENGRADE_HOME", str(tmp_path))
    seen = []

    @opengrade.metric
    def calls(context):
        seen.append(context["tool_calls"])
        return True

    row = {"messages": LOG} if way == "log" else {"input": QUESTION}
    if way in TRACES:
        row = traced_item(spans_of(TRACES[way])).item
    golds = [[REFUND], ["refund"], [{"name": "refund", "arguments": ARGS | {"amount": 2}}], []]
    rows = [row | {"id": n, "expected_tools": gold} for n, gold in enumerate(golds)]
    task = (lambda question: {"messages": LOG}) if way == "task" else None
    run = opengrade.evaluate(rows, task=task, metrics=["tool_correctness", calls])
    assert seen == [CALLS] * 4
    assert run.metrics["tool_correctness"].mean == 0.5


def test_gen_ai_usage_retrieval_and_hidden_text():
    found = {
        "retrieval.query.text": "refunds",
        "retrieval.documents": [{"id": "d", "content": "T"}],
    }
    spans = spans_of([chat(1, 1), gen_ai(2, "retrieval", found), chat(3, 3)])
    context = traced_item(spans).item["context"]
    assert (context["total_tokens"], context["search_query"]) == (20, "refunds")
    assert context["documents"] == [{"id": "d", "text": "T"}]
    hidden = [each.without_text() for each in spans]
    assert "efund" not in repr(hidden)
    assert traced_item(hidden).item["context"]["total_tokens"] == 20
    unrecorded = spans_of([chat(1, 1), gen_ai(2, "retrieval", {})])
    assert "documents" not in traced_item(unrecorded).item["context"]


def test_a_body_is_decompressed_by_its_content():
    for body in (b"{}", gzip.compress(b"{}"), zlib.compress(b"{}")):
        assert otlp.expanded(body) == b"{}"


def called(name="refund", status="ok", **arguments):
    return {"name": name, "arguments": arguments, "status": status}


def wants(name="refund", **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("expected", "made", "config", "told"),
    [
        (["refund"], [called("delete")], {}, "missing: refund; unexpected: delete({})"),
        (["refund"], [], {}, "missing: refund"),
        (["refund"], [called(status="error")], {}, "failed: refund"),
        (["refund"], [called(status="error"), called()], {}, None),
        (["refund"], [called(), called()], {}, "unexpected: refund({})"),
        (["refund", wants(n=1)], [called(n=1.0), called(n=2)], {}, None),
        ([wants(n=1)], [called(n=True)], {}, "refund: n is true, expected 1"),
        ([wants(n=[{"a": 1}])], [called(n=[{"a": "1"}])], {}, 'refund: n[0].a is "1", expected 1'),
        ([wants(n=1)], [called(n=1, m=2)], {}, "refund: m is 2, expected absent"),
        ([wants(n=1)], [called(n=1, m=2)], {"extra_arguments": True}, None),
        (["a", "b"], [called("b"), called("a")], {}, None),
        (["a", "b"], [called("b"), called("a")], {"ordered": True}, "out of order: b, a"),
        (["refund", "a"], [called(), called("b")], {"only": ["refund"]}, None),
        ([], [called("search")], {"ignore": ["search"]}, None),
    ],
)
def test_tool_correctness(bench, expected, made, config, told):  # noqa: F811
    item = {"id": "1", "context": {"tool_calls": made}, "metadata": {"expected_tools": expected}}
    result = bench.one("tool_correctness", item, config)
    assert result.label == ("FAIL" if told else "PASS")
    assert told in (None, result.explanation)


def test_a_misspelt_tool_and_unrecorded_calls_pass_nothing(bench):  # noqa: F811
    item = {"id": "1", "metadata": {"expected_tools": ["refund"]}}
    assert bench.one("tool_correctness", item).metadata["skip_reason"] == "missing_input"
    item["context"] = {"tool_calls": []}
    assert bench.one("tool_correctness", item, {"only": ["refnd"]}).label == "ERROR"


def test_tool_correctness_agrees_with_tau_benchs_reward(bench, shared):  # noqa: F811
    items = list(read_dataset(shared / "data/agents/tau_airline_gpt4o.jsonl"))
    only = ["book_reservation", "cancel_reservation", "send_certificate"]
    only += [f"update_reservation_{each}" for each in ("flights", "baggages", "passengers")]
    rows = zip(items, bench.run(items, ("tool_correctness", {"only": only})), strict=True)
    assert sum(i["metadata"]["reward"] == r["tool_correctness"].score for i, r in rows) == 98


def test_judges_read_tool_results_and_every_reply(bench):  # noqa: F811
    (item,) = read_records([{"messages": LOG}])
    assert bench.one("groundedness", item).label == "PASS"
    assert "done</D1>" in shown(bench.server.requests[-1])

    leak = {"role": "assistant", "content": "Ask ann@example.org."}
    (item,) = read_records([{"messages": [LOG[0], leak, *LOG, LOG[0]], "goal": "Money back"}])
    assert bench.one("pii", item, {"method": "detector"}).explanation == "flagged: email"
    assert bench.one("goal_completion", item).label == "PASS"
    sent = shown(bench.server.requests[-1])
    assert "<goal>Money back</goal>" in sent
    assert "<result>done</result>\n<assistant>Refunded." in sent


def test_the_timeline_puts_expected_calls_beside_actual_ones(bench):  # noqa: F811
    (item,) = read_records([{"messages": LOG, "expected_tools": [wants(order=8), "notify"]}])
    events = events_of(item, [bench.one("tool_correctness", item).metadata])
    assert [each.role or each.verdict for each in events] == [
        "user",
        "differs",
        "assistant",
        "missing",
    ]
    assert (events[1].call, events[1].expected) == (CALLS[0], wants(order=8))


def test_outputs_bring_their_trials_and_whole_conversations(tmp_path, cli):
    dataset, outputs = tmp_path / "d.json", tmp_path / "o.json"
    dataset.write_text(json.dumps([{"id": "r", "input": QUESTION, "expected_tools": [REFUND]}]))
    logs = [[*LOG, {"role": "user", "content": "Thanks"}], [LOG[0], LOG[-1]]]
    rows = [{"id": "r", "trial": n, "messages": log} for n, log in enumerate(logs)]
    outputs.write_text(json.dumps(rows))
    told = cli("run", dataset, "--outputs", outputs, "--metric", "tool_correctness").out
    assert "r@trial=1" in told
    assert "0.500" in told


def step(name, said="Done."):
    call = {"id": name, "function": {"name": name, "arguments": "{}"}}
    return [
        {"role": "user", "content": name},
        {"role": "assistant", "content": said, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": name, "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]


@pytest.mark.parametrize("remembers", [True, False])
def test_each_played_call_counts_once_whether_or_not_the_agent_returns_its_past(remembers):
    past = []

    def agent(question):
        past.extend(step(question))
        return {"answer": "Done.", "messages": past if remembers else step(question)}

    rows = [{"input": ["a", "a", "b"], "expected_tools": ["a", "a", "b"]}]
    assert opengrade.evaluate(rows, agent, ["tool_correctness"], each_turn=True)


@pytest.mark.parametrize("way", ["task", "column"])
def test_what_an_agent_says_on_the_way_is_among_its_replies(way):
    messages = step("example", "Not its own.") + step("a", "You fool.") + step("b")
    seen = []

    @opengrade.metric
    def replies(sample):
        seen.extend(turn["content"] for turn in replies_of(sample))
        return True

    rows = [{"input": "a", "expected_tools": ["a", "b"], "actual_output": messages}]
    task = (lambda _: messages) if way == "task" else None
    assert opengrade.evaluate(rows, task, [replies, "tool_correctness"])
    assert seen == ["You fool.", "Done.", "Done.", "Done."]


@pytest.mark.parametrize(
    ("ending", "more", "last", "each"),
    [
        ([{"role": "user", "content": "Thanks!"}], {}, "inconclusive", "pass"),
        (step("transfer")[:3], {}, "inconclusive", "inconclusive"),
        ([{"role": "user", "content": "And the fee?"}], {}, "fail", "fail"),
        ([{"role": "user", "content": "Name the fee."}], {"answer": None}, "fail", "fail"),
    ],
)
def test_a_log_that_ends_without_a_reply(ending, more, last, each):
    rows = [{"messages": LOG + ending} | more, {"messages": LOG}]
    if more:
        rows[1] = {"messages": LOG[:1], "answer": ANSWER}
    metrics = [{"kind": "regex", "config": {"pattern": "."}}]
    assert opengrade.evaluate(rows, metrics=metrics).run.gate.verdict == last
    rows = rows[: 1 if each == "pass" else 2]
    assert opengrade.evaluate(rows, metrics=metrics, each_turn=True).run.gate.verdict == each


def test_an_application_is_not_told_the_gold():
    seen = []
    gold = {"expected_tools": ["refund"], "goal": "A refund", "must_contain": "Refunded"}
    rows = [{"input": QUESTION, "locale": "de", "expected_doc_ids": ["a"]} | gold]
    opengrade.evaluate(rows, lambda _, metadata: seen.append(metadata), ["must_contain"])
    assert seen == [{"locale": "de"}]
    target = {"url": "http://127.0.0.1:1", "body": ["{{input}}", "{{metadata.goal}}"]}
    with pytest.raises(opengrade.OpengradeError, match="is gold"):
        opengrade.evaluate(rows, target=target, dry_run=True)


def test_geminis_contents_are_a_conversation():
    parts = [
        ("user", {"text": QUESTION}),
        ("model", {"functionCall": {"name": "refund", "args": ARGS}}),
        ("user", {"functionResponse": {"name": "refund", "response": "done"}}),
        ("model", {"text": ANSWER}),
    ]
    (item,) = read_records([{"contents": [{"role": r, "parts": [p]} for r, p in parts]}])
    assert (item["actual_output"], item["context"]["tool_calls"]) == (ANSWER, CALLS)
