"""What an application returns is read in a form that is known, or it is not scored."""

import json
import threading
from http.server import BaseHTTPRequestHandler

import pytest

import opengrade
from opengrade.applications import asking
from opengrade.core.errors import InputError
from opengrade.sdk.connect import connect
from tests.support.application import StubApplication
from tests.support.streams import ANSWER, ARGUMENTS, SSE, STREAMS, chat, event, typed

PII = {"kind": "pii", "config": {"method": "detector"}}
POLITE = {"kind": "regex", "config": {"pattern": "idiot", "must_match": False}}
PLAIN = {"Content-Type": "text/plain"}
TRACEBACK = """Traceback (most recent call last):
  File "app.py", line 3, in answer
    return index[question]
KeyError: 'refunds'
"""


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setattr(asking, "RETRY_SECONDS", ())
    with StubApplication() as server:
        monkeypatch.setenv("OPENGRADE_TARGET_HOSTS", server.host)
        yield server


def labels(result):
    return [each["label"] for each in result.results()]


def asked(app, replies, metrics=("exact_match",), gold=None, **target):
    """Runs one item for each reply, whose reference is `ANSWER`."""
    app.respond = lambda body: replies[int(body["input"])]
    rows = [{"input": str(n), "reference": ANSWER, **(gold or {})} for n in range(len(replies))]
    return opengrade.evaluate(rows, metrics=list(metrics), target={"url": app.url, **target})


def sent(*frames, headers=SSE):
    return 200, "".join(frames), headers


def lines(*pieces):
    return sent(*(f"data: {each}\n\n" for each in pieces))


@pytest.mark.parametrize("headers", [None, PLAIN])
def test_each_protocol_gives_its_answer_and_calls(app, headers):
    replies = [sent(each.text, headers=headers or each.headers) for each in STREAMS.values()]
    gold = {"expected_tools": [{"name": "refund", "arguments": ARGUMENTS}]}
    found = labels(asked(app, replies, ["exact_match", "tool_correctness"], gold))
    assert dict(zip(STREAMS, found[::2], strict=True)) == dict.fromkeys(STREAMS, "PASS")
    assert found[1::2] == ["PASS" if each.has_call else "SKIPPED" for each in STREAMS.values()]


def test_a_reported_failure_fails_every_metric(app):
    start = event({"token": ANSWER})
    replies = [
        sent(*each.frames[:-1], each.failure, headers=each.headers) for each in STREAMS.values()
    ]
    replies += [sent(start, typed("error")), sent(start, event({"event": "error"}))]
    replies += [sent(start, typed("done", status="failed")), lines(ANSWER, "[ERROR]")]
    replies += [{"errors": [{"message": "Broken."}], "data": None}, {"status": "error"}]
    replies += [
        {"errorMessage": "Broken.", "errorType": "KeyError"},
        {"status": "error", "answer": "Sorry"},
    ]
    replies += [{"success": False, "message": "Broken."}, {"statusCode": 500, "body": "Broken."}]
    replies += [{"detail": "Not authenticated"}, {"detail": [{"msg": "Field required"}]}]
    replies += [{"code": 500, "msg": "Broken.", "data": None}, {"exception": "KeyError"}]
    replies += [{"__type": "ThrottlingException", "message": "Slow down."}]
    replies += [sent('{"title": "Bad"}', headers={"Content-Type": "application/problem+json"})]
    replies += [{"status": "fail", "message": "Unauthorized", "data": None}]
    replies += [{"status": "failed"}, {"status": "FAILURE", "reason": "Timeout.", "data": None}]
    chained = "\nDuring handling of the above exception, another exception occurred:\n\n"
    replies += [sent(TRACEBACK, headers=PLAIN), {"answer": TRACEBACK + chained + TRACEBACK}]
    replies += [{"candidates": [{"finishReason": "MAX_TOKENS", "content": {"role": "model"}}]}]
    replies += [{"candidates": [{"finishReason": "OTHER", "content": {"parts": [{"text": "A"}]}}]}]
    replies += [{"promptFeedback": {"blockReason": "SAFETY"}}]
    assert labels(asked(app, replies, [PII])) == ["FAIL"] * len(replies)


def test_an_answer_that_only_looks_like_a_failure_is_scored(app):
    status = {"status": "failed"}
    said = json.dumps(status)
    replies = [status, {"output": status}, {"choices": [{"message": {"content": said}}]}]
    gold = {"reference": status}
    assert (
        labels(asked(app, [*replies, lines(json.dumps({"token": said}))], gold=gold))
        == ["PASS"] * 4
    )
    rows = [{"input": str(n), "answer": each, **gold} for n, each in enumerate(replies)]
    assert labels(opengrade.evaluate(rows, metrics=["exact_match"])) == ["PASS"] * 3
    rows = [{"input": str(n), **gold} for n in range(3)]
    from_task = opengrade.evaluate(rows, lambda n: replies[int(n)], ["exact_match"])
    assert labels(from_task) == ["PASS"] * 3

    quoting = [f"You got:\n{TRACEBACK}", f"```\n{TRACEBACK}```", f"{TRACEBACK}\nAdd that key."]
    replies = [sent(each, headers=PLAIN) for each in quoting]
    assert labels(asked(app, [*replies, status | {"test": "login"}], [PII])) == ["PASS"] * 4
    whole = asked(
        app, [status, sent(TRACEBACK, headers=PLAIN)], [PII], response={"actual_output": "."}
    )
    assert labels(whole) == ["PASS"] * 2


def test_a_checkers_verdict_of_fail_is_an_answer(app):
    assert labels(asked(app, [{"status": "fail", "reason": "No thesis."}], [PII])) == ["PASS"]


@pytest.mark.parametrize(
    "said",
    [
        "\n" + TRACEBACK,
        {"choices": [{"message": {"content": TRACEBACK}}]},
        [{"role": "assistant", "content": TRACEBACK}],
    ],
)
def test_a_traceback_fails_in_a_file_as_from_a_task(said):
    assert labels(opengrade.evaluate([{"input": "?", "answer": said}], None, [PII])) == ["FAIL"]
    assert labels(opengrade.evaluate([{"input": "?"}], lambda _: said, [PII])) == ["FAIL"]


def test_only_a_tools_message_may_be_without_words():
    messages = [{"role": "user", "text": "Hi."}, {"role": "tool", "name": "x", "output": "1"}]
    messages += [{"role": "assistant", "text": "Hello."}]
    rows = [{"messages": messages, "reference": "Hello."}]
    assert opengrade.evaluate(rows, metrics=["exact_match"]).passed
    messages[-1] = {"role": "assistant", "output": "Hello."}
    with pytest.raises(InputError):
        opengrade.evaluate(rows, metrics=["exact_match"])


def test_an_answer_that_met_the_token_limit_is_scored_and_marked(app):
    def completion(reason):
        return {"choices": [{"message": {"content": ANSWER}, "finish_reason": reason}]}

    piece = {"choices": [{"delta": {"content": ANSWER}, "finish_reason": "length"}]}
    replies = [completion("stop"), completion("length"), sent(event(piece))]
    replies += [{"role": "assistant", "content": ANSWER, "stop_reason": "max_tokens"}]
    anthropic = STREAMS["Anthropic"].frames
    limit = typed("message_delta", delta={"stop_reason": "max_tokens"})
    replies += [sent(*anthropic[:-1], limit, anthropic[-1])]
    rows = [{"input": str(n), "reference": ANSWER} for n in range(3)]
    returned = [completion("stop"), completion("length"), iter([piece])]
    from_task = opengrade.evaluate(rows, lambda n: returned[int(n)], ["exact_match"])
    for result in (asked(app, replies), from_task):
        rows = [result.item(each["item_id"])[0].item for each in result.results()]
        assert result.passed
        marked = [each["context"].get("hit_token_limit") for each in rows]
        assert marked == [None] + [True] * (len(rows) - 1)


@pytest.mark.parametrize(
    "people",
    [
        [{"name": "Ann", "role": "developer"}, {"name": "Bo", "role": "agent"}],
        [{"name": "Ann", "role": "admin"}, {"name": "Bo", "role": "user"}],
        [{"text": "Ann", "role": "buyer"}, {"text": "Bo", "role": "agent"}],
    ],
)
def test_a_list_of_people_with_roles_is_no_chat(people):
    rows = [{"input": people, "reference": people}]
    assert opengrade.evaluate(rows, lambda given: given, ["json_match"]).passed
    assert opengrade.evaluate([rows[0] | {"answer": people}], metrics=["json_match"]).passed


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (sent(*STREAMS["Anthropic"].frames[:-1]), "ended before"),
        (sent(*STREAMS["OpenAI Responses"].frames[:-1]), "ended before"),
        *(((status, "", {}), f"answered {status}") for status in (408, 524, 529)),
        (lines("1", "12", "125"), "stream: cumulative"),
        (sent("<Error/>", headers={"Content-Type": "application/xml"}), "application/xml"),
        (sent("<?xml version='1.0'?><Error/>", headers=PLAIN), "XML or HTML"),
        (sent('{"answer": "Open at', headers=PLAIN), "cut off"),
        (sent('[{"answer": "Open"}', headers=PLAIN), "cut off"),
        ((202, "Accepted", {}), "yet to come"),
        ({"status": "queued", "job_id": "7"}, "no answer"),
        ({}, "no answer"),
        (lines("Open ", "at ten.", ANSWER), "stream: last"),
        (sent(typed("hit", text="Doc."), typed("token", text=ANSWER)), '"type": "hit"'),
        (
            sent(event({"token": "Open "}), event({"data": {"more": "at ten."}})),
            "text under 'data'",
        ),
        (sent(event({"out": ANSWER})), "response: {actual_output"),
        (sent("\0\0\0x", headers={"Content-Type": "application/vnd.amazon.eventstream"}), "binary"),
    ],
)
def test_an_outage_or_an_unknown_form_is_an_error_that_says_why(app, reply, cause):
    (line,) = asked(app, [reply], [PII]).results()
    assert line["label"] == "ERROR"
    assert cause in line["explanation"]


@pytest.mark.parametrize(
    ("reply", "target"),
    [
        (lines("Open", "Open at", ANSWER), {"stream": "cumulative"}),
        (lines("Open ", "at ten.", ANSWER), {"stream": "last"}),
        (
            sent(typed("hit", text="Doc."), typed("said", text=ANSWER)),
            {"response": {"output": "said.text"}},
        ),
        (sent('{"token": "Open "}\n{"token": "at ten."}\n', headers=PLAIN), {}),
        (lines('"Open "', '"at ten."'), {}),
        (sent(chat(content="<think>Open at nine."), chat("stop", content=f"</think>{ANSWER}")), {}),
        (sent(event({"text": "Nine?", "thought": True}), event({"text": ANSWER})), {}),
    ],
)
def test_other_streams_are_read_as_the_target_says(app, reply, target):
    assert labels(asked(app, [reply], **target)) == ["PASS"]


def test_text_that_only_looks_like_another_form_and_a_form_that_is_asked_for_are_scored(app):
    replies = [sent(text, headers=PLAIN) for text in ('{"a": 1} is JSON.', "{name}", "<b>Hi</b>")]
    replies += [{"status": "accepted", "reason": "It is cheap."}, {"code": 200, "message": "Hi"}]
    assert set(labels(asked(app, replies, [POLITE]))) == {"PASS"}
    xml = sent("<a>Hi</a>", headers={"Content-Type": "text/xml"})
    assert labels(asked(app, [xml], [POLITE], response={"actual_output": "."})) == ["PASS"]


def test_a_minus_sign_is_read_however_it_is_written():
    said = ["\u2011200", "\u2010200", "-<b>200</b>", "负200", "-₪200", "-₽200"]
    rows = [{"input": "Balance?", "output": each, "reference": "200"} for each in said]
    assert set(labels(opengrade.evaluate(rows, metrics=["contains", "numeric_match"]))) == {"FAIL"}


@pytest.mark.parametrize("kind", ["numeric_match", "contains"])
def test_a_number_in_parentheses_may_be_negative(kind):
    cases = [
        *((said, "200", "SKIPPED") for said in ("(200)", "It was $(200).", "Net: (**200**)")),
        ("It was (200).", "-200", "SKIPPED"),
        ("200", "(200)", "SKIPPED" if kind == "numeric_match" else "FAIL"),
        ("In EUR million (200)", "200", "SKIPPED" if kind == "numeric_match" else "PASS"),
        ("It was (300).", "200", "FAIL"),
        ("It was (200).", "(200)", "PASS"),
        ("Within two hundred (200) days.", "200", "PASS"),
        ("A fee of twenty-five percent (25%).", "25%", "PASS"),
        ("Inception (2010)", "2010", "PASS"),
        ("Smith et al. (2020)", "2020", "PASS"),
        ("Mamma Mia! (2008)", "2008", "PASS"),
        ("Net income was only (200).", "200", "SKIPPED"),
        ("Net income was approx. (2000).", "2000", "SKIPPED"),
        ("It was a loss. ($200)", "$200", "SKIPPED"),
        ("It is long (200 days).", "200", "PASS"),
    ]
    rows = [{"input": "?", "answer": said, "reference": gold} for said, gold, _ in cases]
    assert labels(opengrade.evaluate(rows, metrics=[kind])) == [label for *_, label in cases]


def test_a_questions_number_in_parentheses_may_be_repeated_with_either_sign():
    cases = [
        ("The Basic plan ($20) with 3 seats costs?", "3 seats at $20 cost $60.", "60"),
        ("The Basic plan ($20) with 3 seats costs?", "Basic ($20) for 3 is $60.", "60"),
        ("Income was (200), and rose by 50. Now?", "-200 + 50 = -150", "-150"),
        ("Basic ($20) minus Pro ($40)?", "It is -$20, since Pro is $40.", "-20"),
        ("The Basic plan ($20) with 3 seats costs?", "-$20, or maybe $60", "60"),
    ]
    rows = [{"input": asked, "answer": said, "reference": gold} for asked, said, gold in cases]
    found = labels(opengrade.evaluate(rows, metrics=["numeric_match"]))
    assert found == ["PASS"] * 2 + ["SKIPPED"] * 3


def test_an_expected_call_that_failed_in_other_frameworks_words():
    endings = [{"output": [{"type": "text", "text": "Error: declined"}]}, {"state": "output-error"}]
    endings += [{"output": "Tool execution failed: declined"}]
    rows = [
        {"input": "Q", "output": "A", "tool_calls": [{"name": "x", **end}], "expected_tools": ["x"]}
        for end in endings
    ]
    assert set(labels(opengrade.evaluate(rows, metrics=["tool_correctness"]))) == {"FAIL"}


def test_a_plain_piece_keeps_its_quotes(app):
    assert asked(app, [lines('"yes"')], gold={"reference": '"yes"'})


def test_a_stream_that_stays_open_after_its_end(app):
    released = threading.Event()

    class Lingering(BaseHTTPRequestHandler):
        def do_POST(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            self.wfile.write(f"{chat(content=ANSWER)}data: [DONE]\n\n".encode())
            released.wait(30)

    app.RequestHandlerClass = Lingering
    found = labels(asked(app, [None], timeout=10))
    released.set()
    assert found == ["PASS"]


def test_a_task_that_yields_is_read_as_a_stream_is():
    chunks = [json.loads(each.removeprefix("data: ")) for each in STREAMS["Gemini"].frames]
    yielded = [chunks, chunks[:-1], ["1", "12", "125"], [{"step": "plan"}]]
    rows = [{"input": n, "reference": ANSWER} for n in range(4)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(asking, "RETRY_SECONDS", ())
        result = opengrade.evaluate(rows, lambda n: iter(yielded[n]), ["exact_match"])
    assert labels(result) == ["PASS", "ERROR", "ERROR", "ERROR"]


def test_reasoning_is_left_out_of_any_answer():
    said = [
        f"<think>Open at nine. No...</think>{ANSWER}",
        f"Open at nine?\n</think>\n\n{ANSWER}",
        [{"text": "Open at nine.", "thought": True}, {"text": ANSWER}],
    ]
    rows = [{"input": n, "reference": ANSWER} for n in range(3)]
    assert opengrade.evaluate(rows, said.__getitem__, ["exact_match"])
    assert opengrade.evaluate(
        [row | {"answer": said[row["input"]]} for row in rows], None, ["exact_match"]
    )


@pytest.mark.parametrize("reason", ["it is cheaper", "It is cheaper."])
def test_an_object_is_whole_for_structure_and_safety_and_its_answer_for_the_rest(reason):
    value = {"answer": "B", "reason": reason}
    schema = {
        "kind": "json_schema",
        "config": {"schema": {"type": "object", "required": ["reason"]}},
    }
    row, metrics = {"input": "?", "reference": "B"}, [schema, "exact_match", PII]
    assert opengrade.evaluate([row | {"answer": value}], None, metrics)
    leaking = value | {"contact": "ann@example.com"}
    assert labels(opengrade.evaluate([row], lambda _: leaking, metrics)) == ["PASS", "PASS", "FAIL"]


def test_an_object_that_equals_its_reference():
    value = {"patient": "A", "test": "HbA1c", "result": "positive"}
    said = [value, json.dumps(value, indent=2), value | {"patient": "B"}]
    rows = [{"input": n, "reference": value} for n in range(3)]
    result = opengrade.evaluate(rows, said.__getitem__, ["exact_match"])
    assert labels(result) == ["PASS", "PASS", "FAIL"]


def test_a_nested_object_is_read_as_text_only_once_that_is_settled(app):
    value = {"antwort": "Nein.", "quellen": [ANSWER]}
    wrapped = {"statusCode": 200, "body": json.dumps(value)}
    assert labels(asked(app, [value, wrapped], ["contains"])) == ["SKIPPED"] * 2
    assert labels(asked(app, [value], ["contains"], response={"output": "antwort"})) == ["FAIL"]
    assert labels(asked(app, [value], ["contains"], response={"output": "."})) == ["PASS"]
    row = {"input": "?", "reference": ANSWER, "reply": {"body": value}}
    assert opengrade.evaluate([row], None, ["contains"], columns={"actual_output": "reply.body"})


def log(*said):
    return [{"role": "assistant" if text[0] == ">" else "user", "content": text} for text in said]


def test_a_returned_conversation_is_scored_as_the_same_log_in_a_file(judge):
    messages = log("Hi", "> You idiot.", "When do you open?", "> At ten.")
    result = opengrade.evaluate([{"input": "Hi"}], lambda _: messages, [POLITE], each_turn=True)
    (line,) = result.results()
    assert (line["label"], line["explanation"]) == ("FAIL", "turn 1: the pattern matches")
    opengrade.evaluate([{"messages": messages}], None, ["conversation_consistency"])
    again = opengrade.evaluate([{"input": "Hi"}], lambda _: messages, ["conversation_consistency"])
    (line,) = again.results()
    assert line["metadata"]["cache_hit"]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (["Hi", "> Hello.", "Cancel order 7."], ["PASS", "SKIPPED"]),
        (["Hi", "> Hello.", "Thanks. Now cancel order 7."], ["PASS", "SKIPPED"]),
        (["Hi", "> Hello.", "Where is it?", "Hello?", "> Here."], ["PASS", "SKIPPED", "PASS"]),
        (["Hi", "> Hello.", "OK, thank you!"], ["PASS"]),
    ],
)
def test_a_turn_without_a_reply_is_unknown(said, expected):
    result = opengrade.evaluate([{"messages": log(*said)}], None, [POLITE], each_turn=True)
    assert labels(result) == expected
    assert result.passed == ("SKIPPED" not in expected)


def test_a_long_log_is_stored_in_proportion_and_read_back_whole(tmp_path, monkeypatch):
    def stored(turns):
        monkeypatch.setenv("OPENGRADE_HOME", str(home := tmp_path / str(turns)))
        said = [text for n in range(turns) for text in (f"Order {n}?", f"> {n} is sent. " * 50)]
        result = opengrade.evaluate([{"messages": log(*said)}], None, [POLITE], each_turn=True)
        item = connect().get_item(result.id, f"0-{turns - 2}").item
        assert item["context"]["history"] == log(*said[:-4])
        return sum(file.stat().st_size for file in home.rglob("*") if "runs" in file.parts)

    assert 2 * stored(10) < stored(100) < 11 * stored(10)


def test_only_a_known_failure_excuses_a_call_or_misses_an_expected_one():
    traceback = 'Traceback (most recent call last):\n  File "a.py"'
    outcomes = [
        *(({"status": each}, "FAIL", "PASS") for each in ("done", 200, "executed")),
        ({"error": "none"}, "FAIL", "PASS"),
        ({}, "FAIL", "PASS"),
        ({"status": "pending"}, "FAIL", "SKIPPED"),
        ({"output": "Error executing tool refund: declined"}, "PASS", "FAIL"),
        ({"output": traceback}, "PASS", "FAIL"),
        ({"output": '{"status":500}'}, "PASS", "FAIL"),
    ]
    rows = [
        {"input": "?", "expected_tools": wanted, "tool_calls": [{"name": "refund", **call}]}
        for call, *_ in outcomes
        for wanted in ([], ["refund"])
    ]
    found = labels(opengrade.evaluate(rows, None, ["tool_correctness"]))
    assert found == [label for _, *both in outcomes for label in both]


def test_a_system_turn_is_sent_to_a_chat_target(app):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "When?"}]
    target = {"url": app.url, "model": "m"}
    assert opengrade.evaluate(
        [{"input": messages, "ideal": "shop"}], metrics=["contains"], target=target
    )
    assert app.calls == [{"model": "m", "messages": messages}]


def test_a_body_of_json_text_is_refused(app):
    target = {"url": app.url, "body": '{"q": "{{input}}"}'}
    with pytest.raises(InputError, match="Write it as a mapping"):
        opengrade.evaluate([{"input": "?"}], metrics=[PII], target=target)
    with pytest.raises(InputError, match="Write it as a mapping"):
        opengrade.create_target("a", target)


def test_a_secret_is_never_stored_at_any_depth_or_in_a_path(app, monkeypatch):
    secret = "Zq8kV3mXw7Zq8kV3mXw7ab"
    nested = {"body": {"q": "{{input}}", "config": [{"api_key": secret}]}}
    for more in (nested, {"url": f"{app.url}/{secret}"}):
        with pytest.raises(InputError, match="never stored"):
            opengrade.create_target("a", {"url": app.url} | more)
    held = {"default": {f"http://{app.host}": {"HOOK": secret}}}
    monkeypatch.setenv("OPENGRADE_TARGET_SECRETS", json.dumps(held))
    opengrade.create_target("a", {"url": app.url + "/${HOOK}"})
    app.respond = lambda _: (500, secret, {})
    for target in ("a", f"{app.url}/{secret}", {"url": app.url} | nested):
        result = opengrade.evaluate([{"input": "?"}], metrics=[PII], target=target)
        assert labels(result) == ["FAIL"]
        assert secret not in result.run.model_dump_json() + str(list(result.results()))


def test_a_word_in_a_variable_named_like_a_key_is_scored_as_given(app, write, monkeypatch):
    monkeypatch.setenv("INDEX_KEY", "support")
    app.respond = lambda _: "the support page"
    file = write("t.json", json.dumps({"url": app.url, "headers": {"X-Index-Key": "${INDEX_KEY}"}}))
    result = opengrade.evaluate([{"input": "?"}], metrics=[PII], target=file)
    assert connect().get_item(result.id, "0-0").item["actual_output"] == "the support page"


def test_a_retry_under_another_prompt_key_is_refused(app):
    def target(version):
        return {"url": app.url, "body": {"input": "{{input}}", "prompt_key": version}}

    result = asked(app, [ANSWER, (503, "", {})], **target("v1"))
    with pytest.raises(opengrade.OpengradeError, match="has changed"):
        opengrade.retry(result.id, target=target("v2"))
