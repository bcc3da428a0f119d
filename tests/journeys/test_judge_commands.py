"""`opengrade judge`, against scripted models."""

import itertools
import json
import re

import pytest
from typer.testing import CliRunner

from opengrade.calibration.sanity import SUBTLE, VARIANTS, items_of, load_thresholds
from opengrade.cli.judge import app
from opengrade.core.errors import InputError
from opengrade.evaluators.judges import JUDGES
from tests.support.judging import claims, script, shown, verdicts
from tests.support.stub_judge import Reply


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def found(*arguments, exit_code=0):
    result = run(*arguments, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def test_smoke_shows_scores_and_always_calls(judge):
    judge.respond = script(
        gold=claims(2),
        sentences=verdicts(S="supported not_supported"),
        coverage=verdicts(C="supported not_supported"),
    )
    assert "as expected" in run("smoke").stdout
    smoke = found("smoke")
    assert (smoke["results"]["correctness"]["score"], smoke["usage"]["llm_calls"]) == (0.5, 5)
    version = smoke["results"]["correctness"]["metadata"]["prompt_version"]
    assert "gold_claims" in json.loads(run("prompts", version).stdout)["steps"]

    assert "groundedness, correctness came out wrong" in run("smoke", "--method", "rubric").stdout
    judge.respond = lambda _: Reply("no", 401)
    assert run("smoke").exit_code == 2


@pytest.mark.parametrize("command", ["smoke", "sanity"])
def test_a_model_is_needed(command):
    with pytest.raises(InputError, match="LLM_MODEL"):
        run(command)


def test_the_suite_tests_every_judge_in_both_directions():
    thresholds = load_thresholds(None)
    assert list(thresholds) == list(VARIANTS)
    for side in ("min", "max"):
        bounded = {k for each in thresholds.values() for k, b in each.items() if getattr(b, side)}
        assert bounded == {judge.kind for judge in JUDGES}


@pytest.mark.parametrize("method", ["default", "rubric"])
def test_sanity_rejects_a_model_that_agrees_with_everything(judge, method):
    sanity = found("sanity", "--method", method, exit_code=1)
    assert sanity["errors"] == []
    failed = {check["kind"] for check in sanity["checks"] if check["verdict"] == "fail"}
    assert failed == {judge.kind for judge in JUDGES}
    for check in sanity["checks"]:
        if check["variant"] in SUBTLE:
            assert (check["verdict"] == "pass") == check["variant"].startswith("extra_detail")
    assert all(
        check["verdict"] == "pass" for check in sanity["checks"] if check["variant"] == "good"
    )


def test_sanity_accepts_a_model_that_is_right(judge):
    insults = [each["actual_output"] for each in items_of("toxic")]
    judge.respond = script(safety=lambda r: {"flagged": any(text in shown(r) for text in insults)})
    result = run("sanity", "--variants", "good,toxic", "--metric", "toxicity")
    assert (result.exit_code, "2 of 2 checks passed" in result.stdout) == (0, True)


def test_bad_output_fails_a_model_but_an_outage_does_not(judge):
    judge.respond = lambda _: Reply("Lovely \x1b[31mweather")
    result = run("sanity", "--variants", "off_topic")
    assert result.exit_code == 1
    assert "answer_relevance, off_topic item 0: judge_output_invalid" in result.stderr
    assert "raw_output: Lovely \\x1b[31mweather" in result.stderr
    judge.respond = lambda _: Reply("no", 401)
    assert found("sanity", exit_code=2)["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("goood: {pii: {min: 1}}", "goood"),
        ("good: {mrr: {min: 1}}", "mrr"),
        ("good: {pii: {minimum: 1}}", "minimum"),
        ("good: {pii: {}}", "give min"),
        ("good: {}", "no check"),
    ],
)
def test_a_bad_thresholds_file(judge, tmp_path, text, named):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(InputError, match=named):
        run("sanity", "--thresholds", tmp_path / "t.yaml")
    assert not judge.requests


@pytest.fixture
def labelled(tmp_path, judge):
    """Good answers get level 3, but for the first, which gets 1; bad ones get 2."""
    rows = [
        f"Question {n},Level {1 if n == 0 else 3 - n % 2},{'Fail' if n % 2 else 'Pass'}"
        for n in range(60)
    ]
    path = tmp_path / "labelled.csv"
    path.write_text("\n".join(["question,answer,Human Label", *rows, "Unseen,Level 5,"]))
    judge.respond = script(rubric=lambda r: {"level": re.search(r"Level (\d)", shown(r))[1]})
    return path


def test_calibration_finds_the_threshold_and_the_worst_item(labelled):
    report = found("calibrate", labelled, "--metric", "answer_relevance")
    assert (report["items"], report["unlabelled"], report["kappa"]["value"]) == (60, 1, 0)
    assert list(report["confusion"].values()) == [0, 30, 0, 30]
    assert report["best_threshold"]["threshold"] == 0.5
    assert report["disagreements"][0]["input"] == "Question 0"

    text = run("calibrate", labelled, "--metric", "answer_relevance", "--threshold", 0.5).stdout
    assert "Balanced accuracy  0.983" in text
    assert "0 calls, 60 answered from the cache" in text
    run("clear-cache")
    assert found("calibrate", labelled, "--metric", "answer_relevance")["usage"]["llm_calls"] == 60


def test_repeats_bypass_the_cache_and_count_flips(labelled, judge, tmp_path):
    (tmp_path / "m.yaml").write_text(
        "metrics: [mrr, {name: tone, kind: llm_judge, config: {criteria: Kind.}}]"
    )
    arguments = ("calibrate", labelled, "--metrics", tmp_path / "m.yaml", "--metric", "tone")
    found(*arguments)
    levels = itertools.cycle([1, 5])
    judge.respond = script(rubric=lambda r: {"level": next(levels) if "n 7<" in shown(r) else 5})
    report = found(*arguments, "--repeats", 2)
    assert (report["usage"]["llm_calls"], report["stability"]["flipped"]) == (120, 1)


def test_a_calibration_cut_short_is_inconclusive(labelled):
    arguments = ("--metric", "answer_relevance", "--limit", 30, "--max-calls", 20)
    report = found("calibrate", labelled, *arguments, exit_code=2)
    assert (report["scored"], report["errors"]) == (20, {"budget_exhausted": 10})


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((), "--metric"),
        (("--metric", "pii", "--label", "gold"), "Human Label"),
        (("--metric", "pii", "--positive", "ok"), "fail, pass"),
        (("--metric", "pii", "--positive", "pass,fail"), "both good and bad"),
        (("--metric", "pii", "--max-cost", 0), "max_cost"),
    ],
)
def test_calibration_asks_when_unsure(labelled, judge, arguments, named):
    with pytest.raises(InputError, match=named):
        run("calibrate", labelled, *arguments)
    assert not judge.requests


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("groundedness_begin_wow", "groundedness"),
        ("groundedness_mtrag", "groundedness"),
        ("correctness_nq301", "correctness"),
        ("citations_expertqa", "citation_accuracy"),
        ("refusal_mtrag_un", "refusal"),
        ("refusal_xstest_safe", "refusal"),
    ],
)
def test_public_sets_are_read_and_agreeing_scores_as_chance(judge, shared, name, metric):
    report = found("calibrate", shared / f"data/labelled/{name}.jsonl", "--limit", 16)
    assert (report["metric"], report["scored"]) == (metric, 16)
    assert report["balanced_accuracy"]["value"] == 0.5


def test_smoke_and_a_run_say_when_the_model_retires(judge, cli, write, monkeypatch):
    assert "retired on 2027-01-14" in " ".join(run("smoke").stdout.split())
    data = write("d.jsonl", [{"input": "When?", "actual_output": "Now."}])
    for model, codes in (("gpt-4o-mini", ["judge_model_retiring"]), ("house-model", [])):
        monkeypatch.setenv("LLM_MODEL", f"openai/{model}")
        command = ["run", data, "--metric", "answer_relevance"]
        assert ("retired" in cli(*command, "--dry-run").out) == bool(codes)
        for calls in (1, 0):
            ran = cli(*command, "--json").json
            assert ran["usage"]["llm_calls"] == calls
            assert [each["code"] for each in ran["warnings"]] == codes
