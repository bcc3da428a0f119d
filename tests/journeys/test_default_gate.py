"""The gate's basic rules, from a file to an exit code."""

import pytest

from tests.support.judging import step_of
from tests.support.releases import rows
from tests.support.stub_judge import Reply, agree, prompt_of


def test_refusals_shrink_the_mean_and_so_cannot_pass(cli, judge, write):
    def respond(request):
        refused = "cannot say" in prompt_of(request)
        return Reply('{"S1": "no_fact"}') if refused else agree(request)

    judge.respond = respond
    data = rows(100, actual_output="I cannot say.")
    data[0]["actual_output"] = "At nine."
    policy = write("p.yaml", "groundedness: {min: 0.9}")
    run = cli("run", write("d.jsonl", data), "--metric", "groundedness", "--policy", policy)
    assert run.code == 2
    assert "99 skipped (no_factual_claims)" in run.out


@pytest.mark.parametrize(("bound", "code"), [(0.95, 0), (0.96, 2)])
def test_errors_count_against_a_policy_as_zeros(cli, judge, write, bound, code):
    judge.respond = lambda r: Reply("no", 400) if "shop 7 " in prompt_of(r) else agree(r)
    policy = write("p.yaml", f"answer_relevance: {{min: {bound}}}")
    data = write("d.jsonl", rows(20))
    assert cli("run", data, "--metric", "answer_relevance", "--policy", policy).code == code


def test_lost_documents_never_excuse_a_default_metric(cli, judge, write):
    data = [{key: value for key, value in row.items() if key != "contexts"} for row in rows(2)]
    run = cli("run", write("d.jsonl", data), "--json")
    assert run.code == 2
    assert run.json["metrics"]["hit_at_k"]["not_applicable"]
    assert not run.json["metrics"]["groundedness"]["not_applicable"]


def test_a_retrieval_only_run_needs_no_answers(cli, judge, write):
    data = [{key: value for key, value in row.items() if key != "actual_output"} for row in rows(2)]
    run = cli("run", write("d.jsonl", data), "--retrieval-only", "--json")
    assert (run.code, run.json["metrics"]["context_recall"]["scored"]) == (0, 2)
    assert run.json["metrics"]["groundedness"]["not_applicable"]


def test_nothing_scored_is_inconclusive(cli, write):
    run = cli("run", write("d.jsonl", rows(2)), "--metric", "latency", "--json")
    assert (run.code, run.json["status"]) == (2, "SKIPPED")


def test_a_bad_key_stops_the_calls_and_says_why(cli, judge, write):
    judge.respond = lambda _: Reply("Incorrect API key provided: sk-test-key", 401)
    run = cli("run", write("d.jsonl", rows(500)))
    assert run.code == 2
    assert judge.stats["calls"] <= 16
    assert "Incorrect API key" in run.out
    assert "sk-test-key" not in run.out + run.err


def test_a_model_that_cannot_keep_the_format_is_called_unsuitable(cli, judge, write):
    judge.respond = lambda r: Reply("Fine.") if step_of(r) == "rubric" else agree(r)
    run = cli("run", write("d.jsonl", rows(3)), "--json").json
    assert "judge_model_unsuitable" in run["metadata"]["warnings"]
    assert run["metadata"]["warning_detail"]["failure_rate"] == 1
