"""Runs on whole datasets: generated ones, and public ones that are kept beside the project."""

import json
import random

import pytest
import pytrec_eval

from benchmarks import sets
from tests.journeys.test_cli import JUDGES
from tests.support.hosts import EXAMPLES

TREC_NAMES = {
    "success": "hit_at_k",
    "recall": "recall_at_k",
    "P": "precision_at_k",
    "MRR": "mrr",
    "nDCG": "ndcg",
}


def test_retrieval_metrics_equal_trec_eval_on_random_rankings(cli, write):
    chance, pool = random.Random(7), [f"doc{n}" for n in range(25)]
    qrels, ranked = {}, {}
    for query in (f"q{n}" for n in range(200)):
        qrels[query] = {doc: chance.randint(0, 1) for doc in chance.sample(pool, 12)} | {"doc0": 1}
        # Few distinct scores, so that ties are broken as trec_eval breaks them.
        ranked[query] = {
            doc: float(chance.randint(1, 6)) for doc in chance.sample(pool, chance.randint(1, 15))
        }
    kinds = {"success": "hit_at_k", "recall": "recall_at_k", "P": "precision_at_k"}
    entries = [
        {"name": f"{name}_{k}", "kind": kind, "config": {"k": k}}
        for name, kind in (kinds | {"ndcg_cut": "ndcg"}).items()
        for k in (1, 5, 10)
    ] + [{"name": "recip_rank", "kind": "mrr", "config": {"k": 15}}]
    run_lines = (
        f"{query} Q0 {doc} {rank} {score} test\n"
        for query, docs in ranked.items()
        for rank, (doc, score) in enumerate(docs.items(), 1)
    )
    gold_lines = (
        f"{q} 0 {doc} {grade}\n" for q, docs in qrels.items() for doc, grade in docs.items()
    )
    files = write("run.txt", "".join(run_lines)), "--qrels", write("qrels.txt", "".join(gold_lines))
    run = cli("run", *files, "--metrics", write("m.json", json.dumps(entries)), "--json").json

    oracle = pytrec_eval.RelevanceEvaluator(qrels, {entry["name"] for entry in entries})
    expected = {
        (query, name): score
        for query, scores in oracle.evaluate(ranked).items()
        for name, score in scores.items()
    }
    found = {(r["item_id"], r["metric"]): r["score"] for r in cli("results", run["id"]).lines}
    assert len(found) == 200 * 13
    assert found == pytest.approx(expected, abs=1e-9, rel=0)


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


@pytest.mark.parametrize("source", ["generated", "rag100"])
def test_five_calls_an_item_then_three_then_none(request, source, cli, judge, write):
    items = list(sets.tickets(20))
    if source == "rag100":
        items = list(sets.read(request.getfixturevalue("shared") / "bench/rag100.jsonl"))
    changed, count = list(sets.reworded(items)), len(items)

    for data, calls, characters in ((items, 5, 12_500), (changed, 3, 7000), (changed, 0, 0)):
        judge.stats.clear()
        run = cli("run", write("d.jsonl", data), "--json").json
        assert [run["metrics"][name]["scored"] for name in JUDGES] == [count] * 5
        assert run["usage"]["llm_calls"] == judge.stats["calls"] == calls * count
        assert judge.stats["prompt_chars"] <= characters * count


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
