"""Likely causes, and the themes that a scripted model sorts failures into."""

import json
import re

import httpx
import pytest

import opengrade
from opengrade.runs.themes import failures
from tests.support.hosts import serving
from tests.support.judging import step_of
from tests.support.releases import by_overlap, rows
from tests.support.stub_judge import Reply, prompt_of
from tests.support.waiting import eventually

KINDS = ("french", "stale", "rude")


def sorting(request):
    """It proposes a theme for each planted word that it sees and does not know yet."""
    prompt = prompt_of(request)
    texts = dict(re.findall(r"<(F\d+)>(.*?)</\1>", prompt, re.DOTALL))
    if "<themes>" not in prompt:
        known = "".join(re.findall("<known_themes>(.*)</known_themes>", prompt, re.DOTALL))
        seen = [kind for kind in KINDS if kind in str(texts) and kind not in known]
        themes = [
            {"name": f"<b>{k}", "definition": f"It is {k}.", "advice": "Mend it."} for k in seen
        ]
        return Reply(json.dumps({"themes": themes}))
    themes = re.findall(r"<(T\d+)>.*?It is (\w+)", prompt)
    verdicts = [
        {"id": key, "verdict": next((tag for tag, kind in themes if kind in text), "other")}
        for key, text in texts.items()
        if "garbled" not in text
    ]
    return Reply(json.dumps({"failures": verdicts}))


def run(right=20, name=None, **kinds):
    said = [kind for kind, count in kinds.items() for _ in range(count)] + ["yes"] * right
    data = [
        {"id": f"q{n}", "input": f"Question {n}?", "expected_output": "yes", "actual_output": each}
        | {"metadata": {"locale": "fr" if each == "french" else "en"}}
        for n, each in enumerate(said)
    ]
    return opengrade.evaluate(data, None, ["exact_match"], name=name, progress=False)


def counts(themes):
    return {each.name: each.count for each in [*themes.themes, themes.other, themes.unread]}


def test_themes_are_counted_stored_and_grouped_by(host, cli):
    host.respond = sorting
    found = run(french=20, stale=30, odd=2, garbled=1)
    asked = len(host.requests)
    estimate = opengrade.explain(found, dry_run=True)
    assert (estimate.usage.llm_calls, len(host.requests) - asked) == (4, 0)
    themes = opengrade.explain(found)
    assert counts(themes) == {"<b>stale": 30, "<b>french": 20, "Other": 2, "Could not be read": 1}
    assert themes.usage.llm_calls <= 53 / 10 + 1
    assert [(each.key, each.value) for each in themes.themes[1].goes_with] == [("locale", "fr")]

    shown = cli("explain", "latest").out
    assert "<b>stale: 30 (57%)" in shown
    assert "Try: Mend it." in shown
    (grouping,) = found.review(group_by=["theme"]).groupings
    assert {each.value: each.items for each in grouping.groups}["<b>french"] == 20
    assert len(cli("results", "latest", "--where", "theme=<b>french").lines) == 20
    assert (
        "french" not in cli("report", "latest", "--group-by", "theme", "--format", "markdown").out
    )
    page = cli("report", "latest", "-o", "-").out
    assert "&lt;b&gt;french" in page
    assert "<b>french" not in page


def test_the_same_themes_show_what_grew_and_what_was_fixed(judge):
    judge.respond = sorting
    before = run(name="main", french=10, stale=10)
    opengrade.explain(before, progress=False)
    themes = opengrade.explain(run(french=10, rude=15), "main", progress=False).themes
    assert [(each.name, each.baseline.count, each.count) for each in themes] == [
        ("<b>rude", 0, 15),
        ("<b>french", 10, 10),
        ("<b>stale", 10, 0),
    ]
    assert [each.unscored for each in themes] == [None] * 3


def test_failures_that_the_run_did_not_score_are_not_shown_as_fixed(judge, cli):
    def scored(name, status):
        judge.respond = lambda request: by_overlap(request) if status == 200 else Reply("", status)
        data = [{"input": f"q{n}", "answer": "It is stale.", "contexts": ["No."]} for n in range(6)]
        opengrade.evaluate(data, None, ["groundedness"], name=name, no_cache=True, progress=False)

    scored("before", 200)
    scored("outage", 400)
    judge.respond = sorting
    shown = cli("explain", "outage", "--baseline", "before").out
    assert "0 (0%); the baseline has 6, of which this run did not score 6" in shown
    shown = cli("explain", "before", "--baseline", "outage").out
    assert "6 (100%); the baseline has 0, and did not score 6 of these" in shown


def test_a_failure_that_lost_its_reference_is_not_shown_as_fixed(judge, cli):
    data = [{"id": n, "input": f"q{n}", "answer": "It is stale."} for n in range(6)]
    with_gold = [each | {"reference": "No."} for each in data]
    opengrade.evaluate(with_gold, None, ["exact_match"], name="before")
    opengrade.evaluate([*with_gold[:2], *data[2:]], None, ["exact_match"], name="after")
    judge.respond = sorting
    shown = cli("explain", "after", "--baseline", "before").out
    assert "the baseline has 6, of which this run did not score 4" in shown
    mended = [each | {"answer": "No."} for each in with_gold[:5]]
    opengrade.evaluate(mended, None, ["exact_match"], name="mended")
    assert "0 (0%), down from 6" in cli("explain", "mended", "--baseline", "before").out


def test_a_kind_that_the_first_sample_missed_gets_a_second_look(judge, monkeypatch):
    monkeypatch.setattr("opengrade.runs.themes.sorting.PROPOSED_FROM", 1)
    judge.respond = sorting
    assert counts(opengrade.explain(run(french=10, stale=10), progress=False))["Other"] == 0


def test_many_failures_are_sampled_and_given_intervals(judge, monkeypatch):
    monkeypatch.setattr(failures, "MAX_FAILURES", 100)
    judge.respond = sorting
    themes = opengrade.explain(found := run(french=300, stale=100), progress=False)
    assert (themes.failures, themes.assigned) == (400, 100)
    assert themes.themes[0].low < 0.75 < themes.themes[0].high
    (grouping,) = found.review(group_by=["theme"]).groupings
    assert {each.value: each.items for each in grouping.groups}["Not explained"] == 300


def test_a_budget_leaves_failures_unread_and_the_cache_keeps_the_rest(judge):
    judge.respond = sorting
    found = run(stale=75)
    short = opengrade.explain(found, max_calls=2, progress=False)
    assert (short.unread.count, short.other.count) == (50, 0)
    assert short.problem
    again = opengrade.explain(found, progress=False)
    assert (again.unread.count, again.usage.llm_calls) == (0, 2)


def test_themes_decide_no_verdict(judge, cli, write):
    judge.respond = sorting
    opengrade.explain(run(stale=5), progress=False)
    gated = cli(
        "gate", "latest", "--policy", write("p.yaml", "exact_match: {min: 0, group_by: theme}")
    )
    assert "no item has a value for 'theme'" in gated.out


def test_personal_data_is_redacted_and_no_failure_costs_nothing(judge, monkeypatch):
    judge.respond = sorting
    assert opengrade.explain(run(), progress=False).usage.llm_calls == 0
    monkeypatch.setenv("LLM_REDACT", "true")
    opengrade.explain(run(**{"stale, ask ann@example.com": 3}), progress=False)
    assert judge.requests
    assert "ann@example.com" not in str(judge.requests)


def test_the_dashboard_explains_a_run_and_lists_a_themes_items(judge, home):
    judge.respond = sorting
    found = run(french=4, stale=6)
    with serving(home, None) as service, httpx.Client(base_url=service.url) as client:
        own = {"sec-fetch-site": "same-origin"}
        waiting = client.post(f"/runs/{found.id}/explain", data={"baseline": ""}, headers=own)
        eventually(lambda: "What to fix first" in client.get(waiting.headers["location"]).text)
        query = {"group_by": "theme", "group": "<b>french"}
        assert "4 of 30" in client.get(f"/runs/{found.id}/items", params=query).text


def causes(found):
    return {row["item_id"]: row["cause"] for row in found.results(label="FAIL")}


def test_a_refusal_that_goes_on_is_needless_and_a_stale_reference_is_doubted(judge):
    judge.respond = by_overlap
    data = rows(5)
    data[0]["actual_output"] = "I don't know. Please contact HR."
    data[1] |= {"expected_output": "Shop 1 opens at 8.", "actual_output": "Shop 1 opens at 9."}
    data[1]["contexts"] = ["Shop 1 opens at 9."]
    data[2]["actual_output"] = "Bananas grow underwater."
    data[3] |= {"actual_output": "I don't know.", "contexts": ["Parking is free."]}
    found = opengrade.evaluate(data, progress=False)
    assert "groundedness" in {
        row["metric"] for row in found.results(label="FAIL") if row["item_id"] == "q0"
    }
    assert causes(found) == {
        "q0": "needless_refusal",
        "q1": "doubtful_reference",
        "q2": "made_up",
        "q3": "retrieval_missed",
    }
    assert "needless_refusal" in set(found.to_pandas()["cause"])
    assert {step_of(each) for each in judge.requests}.isdisjoint({"refusal"})


@pytest.mark.parametrize("capture", ["true", "false"])
def test_an_agents_causes_and_the_worst_items_across_them(monkeypatch, capture):
    monkeypatch.setenv("CONTENT_CAPTURE_ENABLED", capture)
    refund, search = ({"name": name, "arguments": {"order": 7}} for name in ("refund", "search"))
    made = {f"missing{n}": [] for n in range(20)}
    made |= {"argument": [refund | {"arguments": {"order": 8}}], "unexpected": [refund, search]}
    data = [
        {
            "id": key,
            "input": key,
            "answer": "Done.",
            "expected_tools": [refund],
            "tool_calls": calls,
        }
        for key, calls in made.items()
    ]
    found = opengrade.evaluate(data, None, ["tool_correctness"], progress=False)
    assert found.run.causes == {"missing_call": 20, "wrong_argument": 1, "unexpected_call": 1}
    assert [each.item["id"] for each in found.worst()][:3] == ["missing0", "argument", "unexpected"]


def test_the_model_sees_how_a_conversation_and_a_long_answer_end(judge):
    judge.respond = sorting
    call = {"id": "1", "function": {"name": "refund", "arguments": "{}"}}
    attempt = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Error: no such order"},
    ]
    messages = [
        {"role": "user", "content": "Refund my order."},
        *attempt * 2,
        {"role": "assistant", "content": "So. " * 500 + "It is refunded."},
        {"role": "user", "content": "Thanks!"},
    ]
    data = [{"messages": messages, "expected_tools": ["refund"]}]
    opengrade.explain(opengrade.evaluate(data, None, ["tool_correctness"]), progress=False)
    prompt = prompt_of(judge.requests[0])
    assert "User: Refund my order." in prompt
    assert "It is refunded.\nTools called: refund (failed: Error: no such order) x2" in prompt
    assert "So. " * 100 not in prompt


def test_a_baselines_themes_leave_room_for_a_new_one(judge, monkeypatch):
    monkeypatch.setattr("opengrade.runs.themes.sorting.MAX_THEMES", 2)
    judge.respond = sorting
    opengrade.explain(run(name="main", french=5, stale=5), progress=False)
    assert counts(opengrade.explain(run(rude=5), "main", progress=False))["<b>rude"] == 5


def test_a_themes_examples_are_of_different_items(judge):
    judge.respond = sorting
    row = {"input": "Why?", "expected_output": "yes", "actual_output": "stale"}
    data = [row | {"id": name, "trial": trial} for name in "ab" for trial in range(4)]
    (theme,) = opengrade.explain(opengrade.evaluate(data, None, ["exact_match"])).themes
    assert sorted(each.item_id[0] for each in theme.examples) == ["a", "b"]
