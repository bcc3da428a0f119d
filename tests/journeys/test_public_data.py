"""Runs on real public data, which is kept beside the project."""

import json

import pytest

from tests.journeys.test_cli import JUDGES
from tests.support.hosts import EXAMPLES

TREC_NAMES = {
    "success": "hit_at_k",
    "recall": "recall_at_k",
    "P": "precision_at_k",
    "MRR": "mrr",
    "nDCG": "ndcg",
}


@pytest.mark.parametrize("form", ["jsonl", "trec"])
def test_retrieval_metrics_equal_trec_eval(shared, cli, write, form):
    folder = shared / "data/retrieval"
    entries = [
        {"name": f"{name}@{k}", "kind": kind, "config": {"k": k}}
        for name, kind in TREC_NAMES.items()
        for k in (5, 10)
    ]
    files = [folder / "cacm_bm25.jsonl"]
    if form == "trec":
        files = [folder / "cacm-bm25.run.txt", "--qrels", folder / "cacm.qrels.txt"]
    run = cli("run", *files, "--metrics", write("m.json", json.dumps(entries)), "--json").json

    expected = json.loads((folder / "expected.json").read_text())
    found = {}
    for line in cli("results", run["id"]).lines:
        if line["score"] is not None:
            query = "cacm-" + line["item_id"].removeprefix("cacm-")
            found.setdefault(query, {})[line["metric"]] = line["score"]
    assert found.keys() == expected["per_query"].keys()
    for query, scores in expected["per_query"].items():
        assert found[query] == pytest.approx(scores, abs=1e-9, rel=0)
    means = {name: stats["mean"] for name, stats in run["metrics"].items()}
    assert means == pytest.approx(expected["mean"], abs=1e-9, rel=0)


def test_five_calls_an_item_then_three_then_none(shared, cli, judge, write):
    lines = (shared / "bench/rag100.jsonl").read_text().splitlines()
    items = [json.loads(line) for line in lines]
    changed = [{**item, "actual_output": f"In short: {item['actual_output']}"} for item in items]

    for data, calls, characters in ((items, 5, 12_500), (changed, 3, 7000), (changed, 0, 0)):
        judge.stats.clear()
        run = cli("run", write("d.jsonl", data), "--json").json
        assert [run["metrics"][name]["scored"] for name in JUDGES] == [100] * 5
        assert run["usage"]["llm_calls"] == judge.stats["calls"] == calls * 100
        assert judge.stats["prompt_chars"] <= characters * 100


def test_without_a_model_the_example_passes_and_says_how_to_turn_the_judges_on(cli):
    command = ("run", EXAMPLES / "support.jsonl", "--metrics", EXAMPLES / "metrics.yaml")
    run = cli(*command, "--policy", EXAMPLES / "policy.yaml")
    assert run.code == 0
    assert "judges were skipped" in run.out
    assert "LLM_MODEL" in run.out


def test_a_gated_judge_that_did_not_run_is_never_a_pass(cli, write):
    policy = write("p.yaml", "groundedness: {min: 0.5}")
    run = cli("run", EXAMPLES / "support.jsonl", "--policy", policy, "--json")
    assert (run.code, run.json["metrics"]["groundedness"]["skipped"]) == (2, 12)
