"""Files that other tools really wrote."""

import json

import pytest

from opengrade.core.errors import InputError
from opengrade.datasets import ReadOptions, read_dataset


@pytest.fixture
def public(shared):
    return lambda name, **options: list(
        read_dataset(shared / "data" / name, ReadOptions(**options))
    )


@pytest.mark.parametrize(
    ("name", "rows", "documents"),
    [
        ("ragas_v01_scores.csv", 10, {0: 1, 7: 2}),
        ("ragas_v01_testset.csv", 10, {0: 1, 7: 2}),
        ("ragas_v02_scores.csv", 1, {0: 3}),
        ("deepeval_goldens.csv", 15, {0: 1, 2: 2}),
        ("deepeval_goldens.json", 15, {0: 1, 2: 2}),
        ("bedrock_rag_eval.jsonl", 3, {0: 2}),
        ("ragchecker_checking_inputs.json", 2, {0: 4}),
    ],
)
def test_formats(public, name, rows, documents):
    items = public(f"formats/{name}")
    assert len({item["id"] for item in items}) == rows
    assert all(item["input"] and item["expected_output"] for item in items)
    assert any("actual_output" in item for item in items)
    for row, count in documents.items():
        found = items[row]["context"]["documents"]
        assert len(found) == count
        assert not any(document["text"].startswith("[") for document in found)


def test_deepevals_two_forms_agree(public):
    table = public("formats/deepeval_goldens.csv")
    assert table[0]["metadata"]["context"] == ["Geography", "Mountains"]
    assert table[14]["id"] == table[9]["id"] + "-2"
    assert table == public("formats/deepeval_goldens.json")


def test_promptfoo_needs_its_question_named(public):
    with pytest.raises(InputError, match="'language', 'body'"):
        public("formats/promptfoo_tests.csv")
    items = public("formats/promptfoo_tests.csv", columns={"input": "body"})
    assert [set(item) for item in items] == [{"id", "input", "metadata"}] * 4


def test_two_azure_runs_pair_up(public):
    baseline = public("rag/azure_baseline_eval_results.jsonl")
    changed = public(
        "rag/azure_prompt_nomarkdownmention_eval_results.jsonl", document_separator="\n\n"
    )
    assert len({item["id"] for item in baseline}) == 200
    assert [item["id"] for item in baseline] == [item["id"] for item in changed]
    assert {len(item["context"]["documents"]) for item in baseline} == {1}
    assert {len(item["context"]["documents"]) for item in changed} == {3}
    assert all("latency" in item["metadata"] for item in baseline)


def test_trec_files_give_the_rankings_that_trec_eval_scored(shared, public):
    folder = shared / "data/retrieval"
    reading = read_dataset(folder / "cacm-bm25.run.txt", qrels=folder / "cacm.qrels.txt")
    items = {f"cacm-{item['id']}": item for item in reading}
    expected = json.loads((folder / "expected.json").read_text())["per_query"]
    assert len(items) == 64
    assert {key for key, item in items.items() if "metadata" in item} == set(expected)
    for twin in public("retrieval/cacm_bm25.jsonl"):
        item = items[twin["id"]]
        gold = set(item["metadata"]["expected_doc_ids"])
        assert item["context"]["documents"][:20] == twin["context"]["documents"]
        assert gold == set(twin["metadata"]["expected_doc_ids"])
        hits = sum(each["id"] in gold for each in item["context"]["documents"][:10])
        assert hits / len(gold) == pytest.approx(expected[twin["id"]]["recall@10"], abs=1e-9)
