"""Findings name their causes, and their remedies work."""

import re

import pytest

import opengrade
from tests.support.releases import items, rows

GOOD, BAD = items([1] * 4), items([1, 1, 0, 0])
NO_DROP = {"exact_match": {"max_drop": 0}}


def evaluate(data, metrics=("exact_match",), task=None, **more):
    return opengrade.evaluate(data, task, list(metrics), progress=False, **more)


@pytest.mark.parametrize("uploaded", ["before", "after", None])
def test_deleting_a_run_keeps_a_dataset_that_was_uploaded(cli, uploaded):
    from opengrade.projects.datasets import NewDataset
    from opengrade.sdk.connect import connect

    upload = NewDataset(name="d", items=GOOD)
    if uploaded == "before":
        connect().create_dataset(upload)
    found = evaluate(GOOD, dataset_name="d")
    if uploaded == "after":
        connect().create_dataset(upload)
    assert [each.version for each in opengrade.list_datasets()] == [1]
    cli("delete", found.id)
    assert len(opengrade.list_datasets()) == bool(uploaded)


def test_a_metric_that_is_gone_shrinks_the_run():
    evaluate(GOOD, ["exact_match", "contains"], name="main")
    for _ in range(2):
        (reason,) = evaluate(GOOD, name="main", baseline="main").gate.reasons
        assert "lacks contains" in reason
    assert evaluate(GOOD, baseline="main", allow_mismatch="dataset")
    bounded = evaluate(GOOD, baseline="main", policy=NO_DROP)
    assert (bounded.passed, bounded.gate.unchecked) == (
        True,
        ["contains: only the baseline has it"],
    )


def test_letting_any_reference_match_is_an_edit():
    item = {"id": "a", "input": "Colours?", "expected_output": ["red", "blue"]}
    before = evaluate([item | {"answer": ["red", "blue"]}])
    edited = [item | {"answer": "red", "any_reference": True}]
    assert evaluate(edited, baseline=before, policy=NO_DROP).gate.verdict == "inconclusive"


BANNED = ["acme"]


def clean(output):
    return not any(word in BANNED for word in output.split())


def test_a_global_list_is_part_of_a_metric(monkeypatch):
    before = evaluate(GOOD, [opengrade.metric(clean)])
    monkeypatch.setitem(globals(), "BANNED", [])
    rule = {"clean": {"max_drop": 0}}
    (reason,) = evaluate(GOOD, [opengrade.metric(clean)], baseline=before, policy=rule).gate.reasons
    assert "config differs" in reason


@opengrade.metric
def flaky(output):
    return 1 / (output == "yes")


def test_the_errors_of_a_function_are_never_accepted_nor_sent_to_retry():
    data, both = items([1] * 19 + [0]), ["exact_match", flaky]
    policy = {"exact_match": {"min": 0.9}, "flaky": {"min_scored": 0.9}}
    broken = evaluate(data, both, policy=policy)
    assert broken.gate.verdict == "inconclusive"
    found = evaluate(data, both, baseline=broken, policy={"flaky": {"max_drop": 0}})
    assert [each.remedy[:4] for each in found.gate.findings if each.remedy] == ["mend"]


def test_the_stated_min_scored_accepts_the_new_skips():
    right = opengrade.metric(name="right")(lambda output: output == "yes" or None)
    terms = {"baseline": evaluate(items([1] * 20), [right]), "policy": {"right": {"max_drop": 0}}}
    data = items([1] * 14 + [0] * 6)
    (reason,) = evaluate(data, [right], **terms).gate.reasons
    assert evaluate(data, [right], min_scored=float(re.search(r"[\d.]+$", reason)[0]), **terms)


def test_a_rule_that_demands_nothing_is_not_inconclusive():
    policy = {"exact_match": {"min": 1}, "latency": {"allow_mismatch": True}}
    assert evaluate(GOOD, ["exact_match", "latency"], policy=policy)


def test_an_application_without_documents_is_told_what_to_name(judge):
    found = opengrade.evaluate(rows(2, contexts=None), progress=False)
    assert all("--metric correctness" in reason for reason in found.gate.reasons)
    assert found.gate.verdict == "inconclusive"


@pytest.mark.parametrize("reason", ["not_applicable", "missing_gold"])
def test_a_metric_cannot_excuse_itself(reason):
    from opengrade.evaluation import outcomes

    @opengrade.metric
    def picky(output):
        return output == "yes" or outcomes.skip("not mine", reason=reason)

    assert evaluate(BAD, [picky], policy={"picky": {"min": 0.9}}).gate.verdict == "inconclusive"


def test_declared_gold_excuses_the_items_that_lack_it():
    from opengrade.evaluation import outcomes, register_evaluator

    class Toned:
        name, needs_gold = "toned", ("metadata.tone",)

        def __init__(self, config):
            pass

        async def evaluate(self, sample):
            return outcomes.scored(sample.metadata["tone"] == "warm")

    @opengrade.metric(needs_gold=["metadata.tone"])
    def warm(metadata):
        return metadata["tone"] == "warm"

    register_evaluator("toned", Toned)
    found = evaluate(items([1] * 3, tone=["warm", None, None]), ["toned", warm])
    assert found.passed
    assert [each.skip_reasons for each in found.metrics.values()] == [{"missing_gold": 2}] * 2
    with pytest.raises(opengrade.OpengradeError, match="needs_gold"):
        opengrade.metric(needs_gold=["output"])(clean)


@pytest.mark.parametrize(
    ("said", "verdict"), [("I don't know.", "pass"), ("Nine.", "fail"), (None, "fail")]
)
def test_correctness_holds_an_unanswerable_item_to_declining(judge, said, verdict):
    def task(question):
        return "Shop 0 opens at nine." if "shop" in question else said.strip()

    data = [*rows(1), {"input": "Why?", "answerable": False}]
    found = evaluate(data, ["correctness"], task, policy={"correctness": {"min": 0.9}})
    assert found.gate.verdict == verdict


def test_a_pass_without_a_reference_names_the_spare_columns(judge, cli):
    item = {"question": "When?", "vastaus": "Ten.", "answer": "Nine.", "documents": ["Nine."]}
    found = opengrade.evaluate([item], progress=False)
    assert found.passed
    junit = cli("report", found.id, "--format", "junit").out
    assert "Not checked: the columns vastaus: if one is the reference" in junit


def test_the_suggested_min_scored_is_met_by_a_run_with_trials():
    def trials(count, lacking=()):
        return [
            {"id": n, "trial": trial, "input": f"q{n}", "answer": "a"}
            | ({} if (n, trial) in lacking else {"latency_ms": 5})
            for n in range(10)
            for trial in range(count)
        ]

    def gated(**more):
        policy = {"latency": {"max_drop": 0.02, **more}}
        data = trials(4, lacking={(n, 1) for n in range(4)})
        return evaluate(data, metrics, policy=policy, baseline=before)

    metrics = [{"kind": "latency", "config": {"max_ms": 10}}]
    before = evaluate(trials(1), metrics)
    (reason,) = gated().gate.reasons
    assert "min_scored 0.9" in reason
    assert gated(min_scored=0.9).passed
