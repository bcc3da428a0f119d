"""One suite for the command line, on the laptop, against `serve` and against the stack on moto."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

from opengrade.datasets import read_records
from opengrade.evaluators.metrics import entry_for
from opengrade.runs.start import PackRequest, RunInput
from opengrade.sdk.connect import connect
from tests.support.hosts import EXAMPLES, off_the_stack
from tests.support.releases import rows
from tests.support.stub_judge import Reply, agree, prompt_of

JUDGES = ("groundedness", "answer_relevance", "correctness", "context_precision", "context_recall")


def test_the_example_passes_its_policy_and_its_results_can_be_read(host, cli):
    files = ("--metrics", EXAMPLES / "metrics.yaml", "--policy", EXAMPLES / "policy.yaml")
    run = cli("run", EXAMPLES / "support.jsonl", *files, "--name", "main", "--app-version", "1.4")

    assert run.code == 0
    assert "the answer lacks '2 years'" in run.out
    assert "Gate: PASS" in run.out
    shown = cli("show", "main", "--json").json
    assert (shown["status"], shown["items"], shown["application_version"]) == ("FAILED", 12, "1.4")
    assert shown["metrics"]["recall_3"]["mean"] == 11 / 12
    assert shown["metrics"]["latency"]["p95"] == 2250
    assert shown["usage"]["llm_calls"] == host.stats["calls"] == 60
    assert shown["metadata"]["prompt_version"]["groundedness"].startswith("groundedness.sentences.")
    assert shown["id"] in cli("runs").out
    assert len(cli("results", shown["id"]).lines) == 12 * 9
    failed = cli("results", "latest", "--label", "fail", "--metric", "must_contain").lines
    assert [line["item_id"] for line in failed] == ["battery-warranty", "child-seat"]
    table = cli("results", "latest", "--format", "csv").out.removeprefix("\ufeff")
    assert len(list(csv.DictReader(io.StringIO(table)))) == 12 * 9
    prompts = cli("judge", "prompts", shown["metadata"]["prompt_version"]["groundedness"])
    assert prompts.code == 0

    assert cli("delete", shown["id"]).code == 0
    assert cli("results", shown["id"]).code == 2


@off_the_stack
def test_exit_codes(host, cli, write):
    good = write("good.jsonl", rows(2))
    bad = write("bad.jsonl", rows(2, actual_output="No idea."))

    assert cli("run", good, "--metric", "exact_match").code == 0
    failed = cli("run", bad, "--metric", "exact_match", "--metric", "hit_at_k", "--json")
    assert (failed.code, failed.json["gate"]["verdict"]) == (1, "fail")
    unsure = cli("run", good, "--metric", "exact_match", "--metric", "hit_at_k", "--json")
    assert (unsure.code, unsure.json["gate"]["verdict"]) == (2, "inconclusive")


@off_the_stack
def test_bad_input_is_named_before_any_model_call(host, cli, write):
    data = write("data.jsonl", rows(1))
    broken = write("broken.jsonl", json.dumps(rows(1)[0]) + '\n{"input": \n')
    key = write("m.yaml", "metrics:\n  - {kind: mrr}\n  - {kind: ndcg, config: {top: 3}}\n")
    unanswered = write("questions.jsonl", [{"question": "Why?", "reply_text": "Because."}])
    cases = [
        (["absent.jsonl"], ["absent.jsonl"]),
        ([broken], ["broken.jsonl", "line 2"]),
        ([data, "--metric", "Faithfulness"], ["did you mean 'groundedness'"]),
        ([data, "--metric", "mrr,ndcg"], ["--metric mrr --metric ndcg"]),
        ([data, "--metric", "metrics.yaml"], ["goes to --metrics"]),
        ([data, "--metrics", "mrr"], ["a kind goes to --metric"]),
        ([data, "--policy", EXAMPLES / "metrics.yaml"], ["a metrics file, not a policy"]),
        ([data, "--metric", "regex"], ["pattern", "a metrics file gives it"]),
        ([data, "--metric", "groundness"], ["unknown kind 'groundness'", "'groundedness'"]),
        ([data, "--metrics", key], ["m.yaml", "metric 2", "top: unknown key"]),
        ([data, "--policy", write("p.yaml", "mrr2: {min: 0.5}")], ["p.yaml", "'mrr2'"]),
        ([data, "--policy", write("q.yaml", "mrr: {min: 90}")], ["q.yaml", "mrr.min"]),
        ([unanswered], ["no column holds the answers", "reply_text"]),
    ]
    for arguments, words in cases:
        outcome = cli("run", *arguments)
        assert outcome.code == 2
        assert all(word in outcome.err for word in words), outcome.err
    assert host.stats["calls"] == 0
    assert cli("runs", "--json").json == []


def test_an_outputs_file_replaces_the_inline_answers(host, cli, write):
    outputs = [
        {"question": "When does shop 1 open?", "answer": "Shop 1 opens at nine."},
        {"id": "q2", "answer": " "},
        {"id": "q9", "answer": "Another dataset's."},
    ]
    files = (write("d.jsonl", rows(3)), "--outputs", write("o.jsonl", outputs))
    run = cli("run", *files, "--metric", "exact_match", "--json")

    assert run.code == 1
    assert run.json["metrics"]["exact_match"]["missing_outputs"] == 2
    assert run.json["metadata"]["warnings"] == ["unmatched_outputs"]
    assert [line["label"] for line in cli("results", "latest").lines] == ["FAIL", "PASS", "FAIL"]


def test_a_retry_scores_only_what_errored(host, cli, write):
    host.respond = lambda request: (
        Reply("no", 400) if "shop 1 " in prompt_of(request) else agree(request)
    )
    first = cli("run", write("d.jsonl", rows(3)), "--metric", "answer_relevance", "--no-cache")
    assert first.code == 2
    assert "ERROR llm_error, first in answer_relevance on q1" in first.out

    host.respond = agree
    host.stats.clear()
    again = cli("retry", "latest", "--json")
    assert (again.code, again.json["status"], host.stats["calls"]) == (0, "PASSED", 1)
    assert again.json["usage"]["llm_calls"] == 3
    assert "no ERROR results" in cli("retry", "latest").err


def test_a_budget_stops_a_run_that_can_then_go_on(host, cli, write):
    data = write("d.jsonl", rows(4))
    assert "Dropping it saves" in cli("run", data, "--dry-run").out
    estimate = cli("run", data, "--dry-run", "--json").json
    assert (estimate["usage"]["llm_calls"], host.stats["calls"]) == (20, 0)

    lenient = write("p.yaml", "answer_relevance: {min: 0, min_scored: 0}")
    stopped = cli("run", data, "--max-calls", 15, "--policy", lenient, "--json")
    assert (stopped.code, stopped.json["stop_reason"], host.stats["calls"]) == (2, "budget", 15)
    assert cli("retry", "latest").code == 0
    assert host.stats["calls"] == 20


def test_one_idempotency_key_starts_one_run(host, cli, write):
    command = ("run", write("d.jsonl", rows(2)), "--idempotency-key", "build 7", "--json")
    first = cli(*command, "--metric", "contains").json
    assert cli(*command, "--metric", "contains").json["id"] == first["id"]
    assert "different request" in cli(*command, "--metric", "exact_match").err
    assert len(cli("runs", "--json").json) == 1


def test_odd_characters_are_scored_and_never_reach_the_terminal(host, cli, write):
    odd = rows(1, actual_output="a\x00b\ud83d", input="\x1b[2J[bold]why?")
    run = cli("run", write("d.jsonl", odd), "--metric", "exact_match")
    assert run.code == 1
    assert "\x1b" not in run.out
    assert "[bold]why?" in run.out


def test_twenty_clients_at_once(host):
    def client(number):
        project = connect()
        data = rows(number + 1)
        data[0]["actual_output"] = "wrong"
        given = RunInput("shared name", read_records(data))
        run = project.start_run(given, PackRequest(metrics=[entry_for("exact_match")]))
        stats = project.wait(run).metrics["exact_match"]
        return stats.passed, stats.failed

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(client, range(20))) == [(number, 1) for number in range(20)]
