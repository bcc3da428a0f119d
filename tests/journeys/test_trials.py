"""Trials, turns and cuts: intervals count items, and what is missing never helps."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opengrade
from opengrade.applications import asking
from opengrade.gate.columns import ERRORED, FAILED, PASSED, SKIP, result_of
from opengrade.gate.drops import DropRule, judge_drop
from opengrade.gate.levels import Scored, by_level
from opengrade.gate.pairs import Pairs
from opengrade.gate.policy import Bounds
from opengrade.gate.summary import Tally
from opengrade.gate.trials import Cell, TrialTally, average
from tests.support.application import StubApplication
from tests.support.hosts import off_the_stack
from tests.support.releases import items

DROP = {"exact_match": {"max_drop": 0.05}}


def run(rows, task=None, metrics=("exact_match",), **options):
    return opengrade.evaluate(rows, task, list(metrics), progress=False, **options)


def tried(*outcomes):
    """Each argument holds one item's trials. `...` is one that the file lacks."""
    return [
        items([0] * n + [outcome])[n] | {"trial": trial}
        for n, trials in enumerate(outcomes)
        for trial, outcome in enumerate(trials)
        if outcome is not ...
    ]


def test_tau_benchs_published_figures(shared):
    @opengrade.metric
    def reward(metadata):
        return metadata["reward"]

    found = run(shared / "data/agents/tau_airline_gpt4o.jsonl", metrics=[reward])
    assert found.metrics["reward"].pass_all_k == pytest.approx([0.31, 0.1933, 0.17, 0.16], abs=5e-5)


def test_trials_are_asked_for_counted_and_shown(host, cli, tmp_path):
    asked = Counter()

    def task(question):
        asked[question] += 1
        return "no" if question == "Question 0?" and asked[question] == 2 else "yes"

    policy = {"exact_match": {"min_pass_all": {"k": 3, "min": 0.6}}}
    found = run(items([1, 1]), task, trials=3, policy=policy)
    stats = found.metrics["exact_match"]
    assert list(asked.values()) == [3, 3]
    assert stats.pass_all_k == pytest.approx([5 / 6, 2 / 3, 0.5])
    assert stats.pass_at_k == pytest.approx([5 / 6, 1, 1])
    assert found.gate.verdict == "fail"
    page = tmp_path / "report.html"
    cli("report", found.id, "-o", page)
    shown = [cli("show", found.id).out, cli("report", found.id, "--format", "markdown").out]
    for text in (*shown, page.read_text(), found._repr_html_()):
        assert "pass_all_k" in text
        assert "1 of 2 items flaky" in text

    again = run(items([1, 1]), outputs=found)
    assert "of 6 scored trials failed" in again.gate.reasons[0]
    assert again.metrics["exact_match"].pass_all_k == stats.pass_all_k
    with pytest.raises(opengrade.OpengradeError, match="needs --trials 3"):
        run(items([1, 1]), task, trials=2, policy=policy)


def test_repeating_trials_does_not_narrow_the_interval():
    def interval(trials):
        before = run(tried(*[[1] * trials] * 6))
        after = run(tried(*[[0] * trials] * 2, *[[1] * trials] * 4), baseline=before)
        found = after.run.comparison.metrics["exact_match"]
        return found.pairs, found.low, found.high

    assert interval(1) == interval(5)


def test_a_missing_trial_is_unknown():
    @opengrade.metric
    def own(actual_output):
        return True

    lost = run(tried([1, 1], [1, ...]), metrics=["exact_match", own])
    assert lost.gate.verdict == "inconclusive"
    assert [each.error_types for each in lost.metrics.values()] == [{"missing_trial": 1}] * 2
    assert not lost.run.retry_helps

    fewer = {"baseline": run(tried([1, 1], [1, 1])), "policy": DROP}
    assert run(tried([1], [1]), **fewer).gate.verdict == "inconclusive"
    assert run(tried([1], [1]), **fewer, allow_mismatch="dataset")
    assert run(items([1, 1]), lambda _: "yes", trials=1, **fewer)


def test_min_pass_all_holds_for_each_group_and_needs_trials():
    rows = [row | {"metadata": {"topic": row["id"]}} for row in tried([1, 1], [1, 0])]
    rule = {"min_pass_all": {"k": 2, "min": 0.5}}
    assert run(rows, policy={"exact_match": rule})
    (reason,) = run(rows, policy={"exact_match": rule | {"group_by": "topic"}}).gate.reasons
    assert "topic is q1" in reason
    assert run(items([1]), policy={"exact_match": rule}).gate.verdict == "inconclusive"


SCORES = st.sampled_from([0.0, 0.5, 1.0, 1.0])
HIDDEN = st.sampled_from([None] * 6 + [ERRORED, SKIP])


@settings(max_examples=150)
@given(
    rows=st.lists(
        st.lists(st.tuples(SCORES, SCORES, HIDDEN, HIDDEN), min_size=4, max_size=4),
        min_size=1,
        max_size=6,
    ),
    copies=st.sampled_from([1, 10]),
    bound=st.sampled_from([0, 0.1, 0.3]),
)
def test_hiding_trials_or_turns_never_earns_a_pass(rows, copies, bound):
    def cell(number, score, hidden):
        mark = hidden or (PASSED if score == 1 else FAILED)
        return Cell(number // 2, number % 2 + 1, mark, "why" if hidden else score)

    def verdicts(hide):
        pairs, trials, tally = Pairs(), TrialTally(), Tally()
        for row in rows * copies:
            old = [cell(n, c[0], hide and c[2] == ERRORED and ERRORED) for n, c in enumerate(row)]
            new = [cell(n, c[1], hide and c[3]) for n, c in enumerate(row)]
            pairs.add_averages(average(old), average(new, old), None)
            trials.add("q", new)
            for each in new:
                tally.add(result_of(each.mark, each.value))
        trials.fill(stats := tally.stats(), 2)
        drops = (Bounds(max_drop=bound, significant=sure) for sure in (False, True))
        level = next(by_level(Scored("m", stats), Bounds(min_pass_all={"k": 2, "min": bound})))
        return [level, *(judge_drop(pairs.difference(), DropRule("m", each)) for each in drops)]

    for true, found in zip(verdicts(False), verdicts(True), strict=True):
        assert {true.verdict, found.verdict} != {"fail", "pass"}


@settings(max_examples=15)
@given(
    bad=st.sets(st.tuples(st.integers(0, 11), st.integers(0, 1)), min_size=1, max_size=8),
    cut=st.sampled_from([{}, {"limit": 5}, {"where": {"id": ["q0", "q1", "q2", "q3"]}}]),
    whole=st.booleans(),
)
def test_removing_bad_trials_or_items_never_earns_a_pass(bad, cut, whole):
    terms = {"baseline": run(tried(*[[1, 1]] * 12)), "policy": DROP, **cut}
    rows = tried(*([int((n, t) not in bad) for t in range(2)] for n in range(12)))
    failing = {row["id"] for row in rows if row["actual_output"] == "no"}
    kept = [r for r in rows if r["actual_output"] == "yes" and not (whole and r["id"] in failing)]
    assert run(rows, **terms) or not run(kept, **terms)


@off_the_stack
def test_a_cut_is_stable_named_and_no_baseline(host, cli, write):
    rows = items([1] * 30, topic=["Billing", "sales"] * 15)
    whole = run(rows, name="main")
    terms = {"baseline": "main", "policy": DROP, "name": "main"}
    small, large = run(rows, limit=4, **terms), run(rows[::-1], limit=9, **terms)
    assert small.passed
    assert large.passed
    assert {r["item_id"] for r in small.results()} < {r["item_id"] for r in large.results()}
    comparison = large.run.comparison
    assert (comparison.baseline_id, comparison.paired) == (whole.id, 9)

    command = "run", write("d.jsonl", rows), "--metric", "exact_match", "--baseline", "main"
    told = cli(*command, "--where", "topic=billing")
    assert "Gate: PASS, for --where topic=billing only" in told.out
    assert "15 items paired" in told.out
    assert cli(*command, "--where", "topic=none").code == 2


def test_each_reply_of_a_log_is_scored_and_conversations_are_paired():
    def log(*replies):
        said = [
            ({"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": each})
            for n, each in enumerate(replies)
        ]
        return [{"id": "c", "latency_ms": 5, "messages": [turn for pair in said for turn in pair]}]

    metrics = [{"kind": "regex", "config": {"pattern": "ok"}}, "latency"]
    before = run(log("ok", "ok", "ok"), metrics=metrics, each_turn=True)
    after = run(log("no", "ok", "ok"), metrics=metrics, each_turn=True, baseline=before)
    assert before
    assert [r["item_id"] for r in after.results(label="FAIL")] == ["c@turn=1"]
    found = after.run.comparison.metrics["regex"]
    assert (found.pairs, found.difference) == (1, pytest.approx(-1 / 3))
    terms = {"baseline": before, "policy": {"regex": {"max_drop": 0}}}
    assert run(log("no", "ok", "ok"), metrics=metrics, **terms).gate.verdict == "inconclusive"


def test_a_goal_is_judged_once_for_a_conversation(judge):
    script = [{"id": "a", "input": ["Hello", "Order 7"]}]
    found = run(script, lambda _: "Done.", ["goal_completion"], each_turn=True)
    assert found
    assert [each["label"] for each in found.results()] == ["SKIPPED", "PASS"]


@pytest.mark.parametrize("stored", [False, True])
def test_user_turns_are_played_through_and_resumed(stored, monkeypatch):
    monkeypatch.setattr(asking, "RETRY_SECONDS", ())
    rows = [
        {"id": "a", "input": ["a1", "a2", "a3"], "expected_output": "re a3"},
        {"id": "b", "messages": [{"role": "user", "content": each} for each in ("b1", "b2")]},
    ]
    with StubApplication() as app:
        target, down = app.url, {"a2"}
        if stored:
            monkeypatch.setenv("OPENGRADE_TARGET_HOSTS", f"http://{app.host}")
            target = opengrade.create_target("app", app.url).name
        app.respond = lambda body: (
            (503, "", {}) if body["input"] in down else {"answer": f"re {body['input']}"}
        )
        first = run(rows, target=target, each_turn=True)
        assert first.gate.verdict == "inconclusive"
        down.clear()
        ended = opengrade.retry(first, target=None if stored else target, progress=False)
    assert ended
    assert sorted(call["input"] for call in app.calls) == ["a1", "a2", "a2", "a3", "b1", "b2"]
    assert [turn["content"] for turn in app.calls[-1]["history"]] == ["a1", "re a1", "a2", "re a2"]

    def answers(found):
        return [(r["item_id"], r["actual_output"]) for r in found.results(with_items=True)]

    assert answers(run(rows, outputs=ended, each_turn=True)) == answers(ended)


def test_looking_at_stored_runs(cli, write, tmp_path):
    data = write("d.jsonl", items([1, 1], topic=["x", "y"]))
    for name, outcomes in {"main": [1, 1], "a": [1, 0], "b": [0, 0]}.items():
        run(items(outcomes, topic=["x", "y"]), name=name)
    assert "Leaderboard: 3 runs" in cli("compare", "a", "b", "main").out
    assert len(json.loads(cli("compare", "a", "b", "main", "--json").out)) == 2
    assert "exact_match 0.500" in cli("runs").out
    (line,) = cli("results", "a", "--with-items", "--label", "FAIL").lines
    assert (line["actual_output"], line["item_metadata"]) == ("no", {"topic": "y"})
    frame = opengrade.load("a").to_pandas(wide=True, with_items=True)
    assert frame.groupby("metadata.topic")["exact_match"].mean().to_dict() == {"x": 1, "y": 0}

    cli("export", "a", "-o", exported := tmp_path / "a.jsonl.gz")
    for outputs in ("a", exported):
        again = cli("run", data, "--outputs", outputs, "--metric", "exact_match", "--json")
        assert again.json["metrics"]["exact_match"]["mean"] == 0.5
    assert "no run has this id or name" in cli("run", data, "--outputs", "nothing").err
