"""A baseline is a pointer or a file: what moves it, and what a verdict says of it."""

import re

import pytest

import opengrade
from opengrade.sdk.connect import connect
from tests.support.judging import shown
from tests.support.labelling import METRICS, TONE, answers, by_the_word, level
from tests.support.releases import items, rows
from tests.support.stub_judge import Reply, StubJudge, agree

GOOD, BAD = items([1] * 4), items([1, 1, 0, 0])
MAIN = ("--name", "main", "--baseline", "main")


@pytest.fixture
def run(cli, write):
    def score(data, *more, policy="exact_match: {max_drop: 0.02}", metric="exact_match"):
        given = ("--policy", write("policy.yaml", policy)) if policy else ()
        return cli("run", write("d.jsonl", data), "--metric", metric, *given, *more)

    return score


def pointers(cli):
    return {each["name"]: each["run_id"] for each in cli("baseline", "list", "--json").json}


def test_a_team_from_its_first_build_to_an_accepted_fall(host, cli, run, tmp_path):
    first = run(GOOD, *MAIN)
    assert first.code == 2
    assert "this is the first run of main; the next one takes it as its baseline" in first.out
    second = run(GOOD, *MAIN, "--json").json
    assert (second["gate"]["verdict"], pointers(cli)) == ("pass", {"main": second["id"]})
    assert cli("gate", "latest", "--baseline", "main").code == 0

    assert run(BAD, *MAIN).code == 1
    plain = run(BAD, "--name", "main", policy="exact_match: {min: 0}")
    assert plain.code == 0
    assert "The baseline main stays" in plain.out
    again = run(BAD, *MAIN, "--markdown", markdown := tmp_path / "summary.md")
    assert again.code == 1
    for text in (again.out, markdown.read_text()):
        assert f"Baseline main: run {second['id']} of {second['created_at'][:10]}" in text
        assert "2 later runs of main were not accepted" in text

    assert cli(*re.search(r"To move it: opengrade (.*)", again.out)[1].split()).code == 0
    assert "It failed its own gate" in run(BAD, *MAIN).out
    history = cli("baseline", "list", "main", "--json").json
    assert [move["how"] for move in history] == ["passed", "set", "passed", "first"]
    assert history[1]["by"]
    assert cli("baseline", "unset", "main").code == 0
    assert "main is not set; set it with `opengrade baseline set main " in run(BAD, *MAIN).out


def test_a_main_that_failed_without_a_baseline_does_not_replace_it(run):
    run(GOOD, "--name", "main", policy=None)
    assert run(GOOD, "--name", "pr-1", "--baseline", "main").code == 0
    assert run(BAD, "--name", "main", policy="exact_match: {min: 0.9}").code == 1
    assert run(BAD, "--name", "pr-2", "--baseline", "main").code == 1


def test_scoring_a_names_answers_again_accepts_nothing(run):
    run(GOOD, "--name", "main", policy=None)
    assert run(BAD, *MAIN).code == 1
    run(BAD, "--outputs", "main", "--name", "main", policy=None)
    assert run(BAD, *MAIN).code == 1


def test_a_held_baseline_adds_up_small_falls(cli, run):
    def main(wrong):
        return run(items([0] * wrong + [1] * (50 - wrong)), *MAIN)

    main(0)
    assert [main(1).code, main(2).code] == [0, 0]
    cli("baseline", "set", "main", "latest", "--hold")
    assert "--hold" in main(3).out
    assert main(4).code == 1


def test_looking_sets_and_moves_nothing(cli, run, write, tmp_path):
    run(GOOD, "--name", "main", policy=None)
    run(GOOD, "--name", "main", policy=None)
    policy = ("--policy", write("policy.yaml", "exact_match: {max_drop: 0}"))
    assert cli("compare", "latest", "main").code == 0
    assert cli("report", "latest", "--baseline", "main", *policy, "-o", tmp_path / "r.md").code == 0
    assert run(GOOD, "--baseline", "main", "--dry-run").code == 0
    assert pointers(cli) == {}
    assert cli("gate", "latest", "--baseline", "main", *policy).code == 0
    assert pointers(cli) == {"main": cli("show", "latest", "--json").json["id"]}


def test_a_read_token_gates_and_changes_nothing(served, cli, run, monkeypatch):
    project = served.project()
    monkeypatch.setenv("OPENGRADE_URL", served.url)
    writer, reader = served.token(project, "read", "write"), served.token(project, "read")

    def gate():
        monkeypatch.setenv("OPENGRADE_TOKEN", reader)
        gated = cli("gate", "latest", "--baseline", "main")
        monkeypatch.setenv("OPENGRADE_TOKEN", writer)
        return gated

    monkeypatch.setenv("OPENGRADE_TOKEN", writer)
    first = run(GOOD, "--name", "main", "--json").json["id"]
    run(GOOD, "--name", "main")
    assert f"opengrade baseline set main {first}" in gate().out
    cli("baseline", "set", "main", first)
    assert "may not write" in gate().out
    assert pointers(cli) == {"main": first}


def test_what_cannot_be_a_baseline_is_refused_before_the_task_is_called():
    calls = []
    opengrade.evaluate(GOOD, None, ["exact_match"], progress=False)
    terms = {"policy": {"exact_match": {"max_drop": 0}}, "progress": False}
    for baseline, words in (("mian", "there is no run 'mian'"), ("latest", "cannot take `latest`")):
        with pytest.raises(opengrade.OpengradeError, match=words):
            opengrade.evaluate(GOOD, calls.append, ["exact_match"], baseline=baseline, **terms)
    assert not calls
    later = opengrade.evaluate(BAD, None, ["exact_match"], baseline="latest", progress=False)
    assert later.run.comparison.paired == 4


def test_latest_is_refused_in_a_later_gate_too(cli, run, write):
    run(BAD, policy=None)
    run(BAD, "--baseline", "latest", policy=None)
    gated = cli("gate", "latest", "--policy", write("policy.yaml", "exact_match: {max_drop: 0}"))
    assert "cannot take `latest`" in gated.err


def test_a_baselines_run_is_not_deleted_by_accident(host, cli, run):
    first = run(GOOD, "--name", "main", "--json").json["id"]
    cli("baseline", "set", "main", first)
    for command in (("delete", first), ("datasets", "delete", "d.jsonl", "--cascade")):
        assert "is the baseline 'main'" in cli(*command).err
    cli("baseline", "unset", "main")
    assert cli("delete", first).code == 0


def test_a_stale_choice_does_not_undo_a_newer_one(run):
    from opengrade.runs.baselines.operations import NewBaseline

    first, second = (run(GOOD, "--json").json["id"] for _ in range(2))
    connect().set_baseline(NewBaseline(name="main", run=second, replaces=""))
    with pytest.raises(opengrade.OpengradeError, match="has changed meanwhile"):
        connect().set_baseline(NewBaseline(name="main", run=first, replaces=""))


def test_a_file_in_the_repository(host, cli, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, given = tmp_path / "base.jsonl", ("--baseline", "base.jsonl")
    both = "exact_match: {min: 0.6, max_drop: 0.02}"
    assert run(BAD, *given, policy=both).code == 1
    refused = cli("export", "latest", "--as-baseline", "-o", file)
    assert refused.code == 2
    assert "did not pass" in refused.err
    assert not file.exists()

    data = items([1] * 20 + [0] * 10)
    first = run(data, *given, policy=both)
    assert "the baseline file base.jsonl does not exist" in first.out
    cli(*re.search(r"`opengrade (export .*)`", first.out)[1].split())
    assert "To make it" not in run(data, *given).out
    assert "clearly better. To make it" in run(items([1] * 30), *given).out
    added = run(items([1] * 20 + [0] * 50), *given)
    assert added.code == 0
    assert "40 added items: not compared" in added.out
    assert "has added items. To make it the baseline: opengrade export" in added.out


def test_mended_crashes_do_not_offset_wrong_answers(run):
    run(items([None] * 9 + [1] * 91), "--name", "main")
    ran = run(items([1] * 90 + [0] * 10), "--baseline", "main")
    assert ran.code == 1
    assert "fell by 0.110 over the 91 items that both runs answered" in ran.out


def test_nor_do_they_within_an_items_trials(run):
    def trials(*outcomes):
        return [row | {"trial": n} for n, each in enumerate(outcomes) for row in items(each)]

    run(trials([1] * 10, [None] * 10), "--name", "main")
    assert run(trials([1] * 10, [1] * 10), "--baseline", "main").code == 0
    assert run(trials([1] * 10, [0] * 10), "--baseline", "main").code == 1


def test_a_new_judge_is_met_by_scoring_the_baseline_again(host, cli, write):
    host.respond = lambda request: level(
        "strict" not in shown(request) or "Question 0" not in shown(request)
    )
    data, policy = write("d.jsonl", answers("a", "b")), write("p.yaml", "tone: {max_drop: 0}")
    old = write("old.yaml", METRICS)
    new = write("new.yaml", METRICS.replace("polite.", "polite.,  instructions: Be strict."))

    def main(metrics):
        return cli("run", data, "--metrics", metrics, "--policy", policy, *MAIN)

    main(old)
    assert "run `opengrade baseline rescore main`" in main(new).out
    cli("baseline", "set", "main", pointers(cli)["main"], "--hold")
    rescored = cli("baseline", "rescore", "main", "--metrics", new, "--json").json
    assert pointers(cli) == {"main": rescored["id"]}
    assert cli("baseline", "list", "--json").json[0]["hold"]
    assert main(new).code == 0


def test_a_rescore_with_new_unknown_results_replaces_nothing(judge, cli, tmp_path, monkeypatch):
    judge.respond = by_the_word
    first = opengrade.evaluate(answers("a", "b", "c"), None, TONE, name="main", progress=False)
    opengrade.set_baseline("main", first)
    cli("export", "main", "-o", file := tmp_path / "base.jsonl")
    before = file.read_bytes()
    monkeypatch.setenv("LLM_MODEL", "openai/gpt-4o")
    judge.respond = lambda r: Reply("?") if "Question 1" in shown(r) else level(True)
    for baseline in ("main", file):
        assert not opengrade.rescore_baseline(baseline, progress=False)
    assert (pointers(cli), file.read_bytes()) == ({"main": first.id}, before)
    judge.respond = by_the_word
    assert cli("baseline", "rescore", file).code == 0
    assert opengrade.load(file).run.evaluators[0].judge.model == "openai/gpt-4o"


def test_a_rescored_baseline_still_failed_its_own_gate(cli, run, tmp_path):
    assert run(BAD, "--name", "main", policy=None).code == 1
    cli("baseline", "set", "main", "main")
    cli("export", "main", "-o", file := tmp_path / "base.jsonl")
    for baseline in ("main", file):
        for _ in range(2):
            assert cli("baseline", "rescore", baseline).code == 0
        assert "It failed its own gate" in run(BAD, "--baseline", baseline).out


def test_a_rescore_keeps_trials_and_turns_and_runs_new_functions():
    turns = [{"id": "a", "input": ["Hello", "Well?"], "expected_output": "yes"}]
    short = opengrade.metric(name="short")(lambda output: len(output) < 9)

    def evaluate(metrics):
        policy = {each.name: {"max_drop": 0} for each in metrics[1:]} or None
        more = {"trials": 2, "each_turn": True, "policy": policy, "progress": False}
        return opengrade.evaluate(turns, lambda _: "yes", metrics, name="m", baseline="m", **more)

    first = evaluate(["exact_match"])
    assert "no metric of this name" in evaluate(["exact_match", short]).gate.reasons[0]
    rescored = opengrade.rescore_baseline("m", ["exact_match", short], progress=False)
    assert (rescored.run.items, rescored.run.trials) == (first.run.items, 2)
    assert evaluate(["exact_match", short])


def test_another_server_is_another_judge(judge, monkeypatch):
    def evaluate(**more):
        return opengrade.evaluate(answers("a", "b"), None, TONE, progress=False, **more)

    judge.respond = by_the_word
    terms = {"baseline": evaluate(), "policy": {"tone": {"max_drop": 0}}}
    with StubJudge() as other:
        other.respond = by_the_word
        monkeypatch.setenv("LLM_API_BASE", other.url)
        moved = evaluate(**terms)
        assert "the judge's server differs" in moved.gate.reasons[0]
        assert moved.usage.reused == 0
        assert "127.0.0.1" not in moved.run.model_dump_json()
        assert evaluate(**terms, allow_mismatch="judge")


def refusing(request):
    if "Shop 0 opens at ten" in shown(request):
        return Reply("?")
    if "Shop 1 " in shown(request) and "filtered" in shown(request):
        return Reply("{}", finish_reason="content_filter")
    return Reply('{"S1": "no_fact"}') if "t know." in shown(request) else agree(request)


def test_min_scored_accepts_what_it_says(judge, run):
    judge.respond = refusing
    data, grounded = rows(75), {"metric": "groundedness"}
    run(data, "--name", "main", policy=None, **grounded)
    data[-2:] = [row | {"actual_output": "I don't know."} for row in data[-2:]]
    ran = run(data, "--baseline", "main", policy="groundedness: {max_drop: 0.02}", **grounded)
    assert ran.code == 2
    assert "2 answers were refusals" in ran.out
    assert "min_scored 0.97" in ran.out
    for least, code in ((0.95, 0), (0.97, 0), (0.98, 2)):
        policy = f"groundedness: {{max_drop: 0.02, min_scored: {least}}}"
        assert run(data, "--baseline", "main", policy=policy, **grounded).code == code


@pytest.mark.parametrize("rule", ["min: 1", "max_drop: 0", "min_pass_all: {k: 2, min: 1}"])
def test_min_scored_accepts_an_item_that_is_always_filtered(judge, cli, run, rule):
    judge.respond = refusing
    data = [row | {"trial": n} for row in rows(10) for n in (1, 2)]
    data[2:4] = [row | {"actual_output": "Shop 1 is filtered."} for row in data[2:4]]
    run(data, "--name", "main", policy=None, metric="groundedness")
    policy = f"groundedness: {{{rule}}}"
    ran = run(data, "--baseline", "main", policy=policy, metric="groundedness")
    assert ran.code == 2
    assert "min_scored 0.9" in ran.out
    assert "retry" not in ran.out
    assert cli("gate", "latest", "--min-scored", 0.9).code == 0


def test_one_finding_gives_every_cause_and_remedy(judge, run):
    judge.respond = refusing
    data, policy = rows(40), "groundedness: {max_drop: 0.02}"
    run(data, "--name", "main", policy=None, metric="groundedness")
    data[0]["actual_output"] = "Shop 0 opens at ten."
    data[1]["actual_output"] = "I don't know."
    data[2]["input"] = "And shop 2?"
    ran = run(data, "--baseline", "main", "--json", policy=policy, metric="groundedness")
    (finding,) = ran.json["gate"]["findings"]
    causes = [(each["code"], each["count"]) for each in finding["causes"]]
    assert causes == [("judge_output_invalid", 1), ("no_factual_claims", 1), ("edited", 1)]
    assert [each["code"] for each in finding["remedies"]] == [
        "retry",
        "restore_items",
        "min_scored",
    ]
    assert finding["figures"]["limit"] == 0.02


def test_a_condition_that_no_item_meets_is_an_error(run):
    ran = run(GOOD, "--where", "id=q1", "--where", "id=nope", policy=None)
    assert ran.code == 2
    assert "no item meets --where id=nope" in ran.out


def test_an_id_with_an_at_sign_is_an_item(run):
    data = [row | {"id": f"user{n}@test.com"} for n, row in enumerate(items([1, 1, 0]))]
    assert "1 of 3 scored items failed" in run(data, policy=None).out
