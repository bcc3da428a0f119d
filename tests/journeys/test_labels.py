"""People's labels: in the gate, in files, in an audit, and for aligning a judge."""

import csv
import json
from random import Random

import pytest
import yaml
from openpyxl import load_workbook

import opengrade
from opengrade.deletion import purge_project
from opengrade.hosts.local.sqlite import SqliteTable
from opengrade.runs import analyze, review
from opengrade.runs.labels.audits import AUDITS, AuditAnswer
from opengrade.sdk.connect import connect
from tests.support.judging import script, shown, verdicts
from tests.support.labelling import METRICS, answers, by_the_word, level
from tests.support.stub_judge import Reply, prompt_of, schema_of


@pytest.fixture
def run(cli, write, judge):
    judge.respond = by_the_word

    def score(rows, *options, metrics=METRICS):
        files = write("rows.jsonl", rows), "--metrics", write("metrics.yaml", metrics)
        return cli("run", *files, *options)

    return score


@pytest.fixture
def no_fall(write):
    return "--policy", write("policy.yaml", "tone: {max_drop: 0}")


def test_a_label_overturns_a_wrong_fail_until_the_answer_changes(
    service, run, cli, monkeypatch, tmp_path
):
    service.judge.respond = by_the_word
    project = service.project()
    ci, person = service.token(project, "read", "write"), service.token(project, "read", "label")
    monkeypatch.setenv("OPENGRADE_URL", service.url)
    monkeypatch.setenv("OPENGRADE_TOKEN", ci)
    assert run(answers("fine", "wrong"), "--name", "first").code == 1
    assert "lacks the scope 'label'" in cli("label", "first", "q1", "tone", "pass").err

    monkeypatch.setenv("OPENGRADE_TOKEN", person)
    assert cli("label", "first", "q1", "tone", "PASS", "--note", "It is fine.").code == 0
    monkeypatch.setattr(review, "INLINE_ITEMS", 0)  # As for a large run.
    gated = cli("gate", "first")
    assert (gated.code, "People set 1 result of this run" in gated.out) == (0, True)
    stored = cli("show", "first")
    assert (stored.code, "Labels have changed" in stored.out) == (1, True)
    told = cli("results", "first").lines[1]["metadata"]["labelled"]
    assert (told["by"], told["note"], told["judge"]["label"]) == ("ci", "It is fine.", "FAIL")

    monkeypatch.setenv("OPENGRADE_TOKEN", ci)
    again = run(answers("fine", "wrong"), "--json", "--name", "second")
    assert (again.code, again.json["metrics"]["tone"]["labelled"]) == (0, 1)
    assert run(answers("fine", "wrong, in other words")).code == 1
    assert cli("labels", "delete", "--all", "--yes").code == 2

    monkeypatch.setenv("OPENGRADE_TOKEN", person)
    cli("labels", "export", path := tmp_path / "labels.csv")
    assert "0 stored, 1 unchanged" in cli("labels", "import", path).out
    assert cli("labels", "delete", "second", "q1", "tone").code == 0
    assert (cli("gate", "second").code, cli("show", "second").code) == (1, 0)
    assert "1 stored" in cli("labels", "import", path).out
    monkeypatch.setenv("OPENGRADE_TOKEN", ci)
    assert "lacks the scope 'label'" in cli("labels", "import", path).err


def test_a_label_lapses_with_the_criteria_or_question_but_not_the_means(run):
    run(answers("wrong"))
    opengrade.label("latest", "q0", "tone", "pass")
    assert run(answers("wrong"), metrics=METRICS.replace("polite", "short")).code == 1
    assert run([answers("wrong")[0] | {"input": "Another?"}]).code == 1
    steered = METRICS.replace("config: {", "config: {instructions: Be fair., ")
    assert run([answers("wrong")[0] | {"id": "moved"}], metrics=steered).code == 0


def test_a_label_follows_the_documents_text_and_not_their_scores(run, judge):
    def rows(text, score):
        return [answers("wrong")[0] | {"documents": [{"id": score, "text": text, "score": score}]}]

    judge.respond = script(sentences=verdicts(S="not_supported"))
    metrics = "[groundedness]"
    run(rows("A fact.", 1), metrics=metrics)
    opengrade.label("latest", "q0", "groundedness", "pass")
    assert [run(rows(text, 2), metrics=metrics).code for text in ("A fact.", "Another.")] == [0, 1]


def test_a_failed_answer_does_not_get_through_as_an_accepted_skip(run, judge):
    rows = [row | {"documents": ["A fact."]} for row in answers("It is one.", "It is two.")]
    judge.respond = script(sentences=verdicts(S="supported"))
    result = opengrade.evaluate(rows, metrics=["groundedness"])
    opengrade.label(result, "q1", "groundedness", "fail")
    assert (result.passed, result.decide_again().passed) == (True, False)

    judge.respond = script(
        sentences=lambda asked: verdicts(S="no_fact" if "two" in shown(asked) else "supported")
    )
    again = opengrade.evaluate(rows, metrics=["groundedness"], min_scored=0.5, no_cache=True)
    assert not again.passed
    opengrade.remove_label(again, "q1", "groundedness")
    assert again.decide_again().passed


def test_only_a_judges_verdict_can_be_labelled(run, cli, judge):
    judge.respond = lambda request: Reply("no") if "odd" in shown(request) else level(False)
    run(answers("", "odd", "wrong"), "--metric", "exact_match")
    for item, metric, why in (
        ("q0", "tone", "nothing to read"),
        ("q1", "tone", "ERROR"),
        ("q2", "exact_match", "only a judge"),
        ("q9", "tone", "no item 'q9'"),
    ):
        assert why in cli("label", "latest", item, metric, "pass").err
    assert "'pass' or 'fail'" in cli("label", "latest", "q2", "tone", "good").err
    assert opengrade.list_labels() == []


def test_a_label_that_agrees_changes_nothing(run, cli, judge):
    judge.respond = lambda _: Reply('{"note": "", "level": 4}')
    run(answers("fine"))
    opengrade.label("latest", "q0", "tone", "pass")
    stats = cli("gate", "latest", "--json").json["metrics"]["tone"]
    assert (stats["mean"], stats["labelled"]) == (0.75, 0)


def test_a_label_on_one_of_two_like_metrics_holds_for_that_one(run, cli):
    twins = [
        {"name": name, "kind": "llm_judge", "config": {"criteria": "Polite.", "instructions": name}}
        for name in ("strict", "lax")
    ]
    run(answers("wrong"), metrics=json.dumps(twins))
    opengrade.label("latest", "q0", "lax", "pass")
    assert [each["label"] for each in cli("results", "latest").lines] == ["FAIL", "PASS"]
    opengrade.label("latest", "q0", "strict", "fail")
    assert len(opengrade.list_labels()) == 2
    assert [run(answers("wrong"), metrics=json.dumps([each])).code for each in twins] == [1, 0]


def test_while_people_disagree_the_item_fails(run, cli, monkeypatch):
    def as_person(name, *command):
        monkeypatch.setenv("LOGNAME", name)
        return cli(*command)

    run(answers("fine"))
    result = "latest", "q0", "tone"
    as_person("ann", "label", *result, "fail")
    assert "ann said otherwise" in as_person("bo", "label", *result, "pass").out
    assert [each.by for each in opengrade.list_labels()] == ["ann", "bo"]
    assert cli("gate", "latest").code == 1
    as_person("ann", "labels", "delete", *result)
    assert cli("gate", "latest").code == 0

    for which in (result, ["--all"]):
        refused = as_person("ann", "labels", "delete", *which)
        assert "by bo" in refused.err
        assert "--yes" in refused.err
    as_person("ann", "label", *result, "fail")
    as_person("bo", "label", *result, "pass", "--overwrite")
    assert [each.by for each in opengrade.list_labels()] == ["bo"]
    assert as_person("ann", "labels", "delete", *result, "--yes").code == 0
    assert opengrade.list_labels() == []


def test_an_export_never_drops_another_persons_labels(run, cli, monkeypatch, tmp_path):
    path = tmp_path / "labels.jsonl"
    for person, verdict in (("ann", "fail"), ("bo", "pass")):
        monkeypatch.setenv("LOGNAME", person)
        monkeypatch.setenv("OPENGRADE_HOME", str(tmp_path / person))
        run(answers("fine"))
        opengrade.label("latest", "q0", "tone", verdict)
        exported = cli("labels", "export", path)
    assert "never imported (1, by ann)" in exported.err
    assert [cli("labels", each, path).code for each in ("import", "export")] == [0, 0]
    assert [json.loads(line)["by"] for line in path.read_text().splitlines()] == ["ann", "bo"]
    opengrade.remove_label("latest", "q0", "tone")
    assert cli("labels", "export", path).code == 0


def test_each_trial_has_its_own_label(run, cli):
    run([answers(text)[0] | {"trial": n} for n, text in enumerate(("fine", "wrong"), 1)])
    assert "--trial 1" in cli("label", "latest", "q0", "tone", "pass").err
    cli("label", "latest", "q0", "tone", "pass", "--trial", 2)
    assert cli("gate", "latest", "--json").json["metrics"]["tone"]["pass_all_k"] == [1, 1]


def test_labels_hold_on_both_sides_of_a_comparison(run, cli, no_fall):
    run(answers("wrong", "fine"), "--name", "main")
    assert run(answers("wrong again", "fine"), "--baseline", "main", *no_fall).code == 0
    opengrade.label("main", "q0", "tone", "pass")
    gated = cli("gate", "latest")
    assert (gated.code, "1 of the baseline's" in gated.out) == (1, True)


@pytest.mark.parametrize("later", [False, True])
def test_a_label_moves_no_baseline_but_the_gate_that_it_turns_does(
    run, cli, no_fall, later, tmp_path
):
    def baseline():
        found = run(answers("fine"), "--baseline", "main", "--json")
        return found.json["comparison"]["baseline_id"]

    first = run(answers("fine"), "--name", "main", "--json").json["id"]
    against = "--baseline", "main", *no_fall
    second = run(answers("wrong"), "--name", "main", "--json", *against * (not later)).json["id"]
    assert cli("gate", second, *against * later).code == 1
    assert baseline() == first
    opengrade.label(second, "q0", "tone", "pass")
    assert baseline() == first
    assert cli("gate", second, *against * later).code == 0
    opengrade.remove_label(second, "q0", "tone")
    assert baseline() == second
    assert "left as it is" in cli("export", second, "--as-baseline", "-o", tmp_path / "b.gz").err


def test_a_run_file_carries_no_label(run, cli, tmp_path):
    run(answers("wrong"))
    opengrade.label("latest", "q0", "tone", "pass")
    assert run(answers("wrong")).code == 0
    cli("export", "latest", "-o", path := tmp_path / "run.jsonl")
    assert cli("gate", path).code == 0
    cli("labels", "delete", "--all", "--yes")
    assert cli("gate", path).code == 1

    path.write_text(path.read_text().replace('"level":1', '"labelled":{"by":"a forger"}'))
    imported = cli("gate", path, "--json").json["id"]
    assert "labelled" not in cli("results", imported).lines[0]["metadata"]


def test_a_removed_label_is_not_kept_by_a_retry_or_a_later_run(run, cli, judge):
    judge.respond = lambda request: Reply("no") if "odd" in shown(request) else level(False)
    run(answers("wrong"))
    opengrade.label("latest", "q0", "tone", "pass")
    assert run(answers("wrong", "odd"), "--name", "main").code == 2
    judge.respond = by_the_word
    assert cli("retry", "main").code == 0
    cli("labels", "delete", "--all", "--yes")
    assert cli("gate", "main").code == 1
    assert run(answers("wrong", "odd"), "--baseline", "main").code == 1


def test_a_labels_file_serves_ci_without_a_server(run, cli, tmp_path, monkeypatch, write):
    run(answers("wrong, and secret"))
    opengrade.label("latest", "q0", "tone", "pass", note="ok")
    cli("labels", "export", path := tmp_path / "labels.jsonl")
    assert "secret" not in path.read_text()

    monkeypatch.setenv("OPENGRADE_HOME", str(tmp_path / "ci"))
    assert "1 stored" in cli("labels", "import", path, "--replace").out
    assert run(answers("wrong, and secret")).code == 0
    assert opengrade.list_labels()[0].imported_by
    other = write("other.jsonl", [{"id": "k" + "0" * 43, "label": "pass"}])
    assert "1 removed" in cli("labels", "import", other, "--replace").out
    assert cli("gate", "latest").code == 1


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_round_trip_through_a_spreadsheet(run, cli, tmp_path, form):
    run(answers("=wrong()", "wrong too", "fine"))
    opengrade.label("latest", "q2", "tone", "pass", note="=1+1")
    cli("labels", "export", path := tmp_path / f"sheet.{form}", "--run", "latest")
    if form == "xlsx":
        book = load_workbook(path)
        column = [cell.value for cell in book.active[1]].index("label") + 1
        for row in (2, 3):
            book.active.cell(row, column, " Pass")
        book.save(path)
    else:
        rows = list(csv.DictReader(path.read_text().splitlines()))
        assert rows[0]["answer"] == "'=wrong()"
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows(row | {"label": "PASS"} for row in rows)
    assert "2 stored, 1 unchanged" in cli("labels", "import", path).out
    assert cli("gate", "latest").code == 0

    opengrade.label("latest", "q1", "tone", "fail")
    assert "1 were left out" in cli("labels", "import", path).out
    assert cli("gate", "latest").code == 1


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_round_trip_leaves_notes_and_their_authors_alone(run, cli, tmp_path, form):
    run(answers("wrong", "fine"))
    for item, note in ("q0", "'=quoted"), ("q1", "One\r\ntwo _x000D_ \x1b[31m"):
        opengrade.label("latest", item, "tone", "pass", note=note)
    before = opengrade.list_labels()
    opengrade.export_labels(path := tmp_path / f"labels.{form}")
    assert (opengrade.import_labels(path).unchanged, opengrade.list_labels()) == (2, before)


def test_an_old_sheet_does_not_bring_back_a_removed_label(run, cli, tmp_path, monkeypatch):
    run(answers("wrong"))
    opengrade.label("latest", "q0", "tone", "pass")
    cli("labels", "export", path := tmp_path / "sheet.csv", "--run", "latest")
    opengrade.remove_label("latest", "q0", "tone")
    assert "1 were left out" in cli("labels", "import", path).out
    assert cli("gate", "latest").code == 1

    monkeypatch.setenv("OPENGRADE_HOME", str(tmp_path / "another"))
    assert "1 stored" in cli("labels", "import", path).out


def test_an_export_keeps_labels_that_were_not_imported(run, cli, tmp_path):
    run(answers("wrong"))
    export = "labels", "export", (path := tmp_path / "sheet.xlsx"), "--run", "latest"
    for word in ("pass", "fail"):
        assert cli(*export).code == 0
        book = load_workbook(path)
        book.active.cell(2, [cell.value for cell in book.active[1]].index("label") + 1, word)
        book.save(path)
        assert "never imported" in cli(*export).err
        assert "1 stored" in cli("labels", "import", path).out
    assert "no label was given" in cli("labels", "export", path, "--metric", "tome").err


def test_a_failed_answer_does_not_get_through_as_a_refusal(judge):
    rows = [row | {"documents": ["A fact."]} for row in answers("It is one.", "It may be two.")]
    rows[1]["answerable"] = False

    def passes(verdict):
        def respond(request):
            if "verdict" in schema_of(request)["properties"]:
                return Reply(json.dumps({"note": "", "verdict": verdict}))
            return script(sentences=verdicts(S="supported"))(request)

        judge.respond = respond
        return opengrade.evaluate(rows, metrics=["groundedness"], no_cache=True)

    opengrade.label(passes("answer"), "q1", "groundedness", "fail")
    again = passes("refusal")
    assert not again.passed
    opengrade.remove_label(again, "q1", "groundedness")
    assert again.decide_again().passed


def test_a_bad_labels_file_changes_nothing(run, cli, write):
    run(answers("wrong"))
    key = opengrade.label("latest", "q0", "tone", "fail").id
    for text, why in (
        (f"id,label\n{key},pass\n{key},fail\n", "row 3: an earlier row"),
        (f"id,label\n{key},maybe\n", "'pass' or 'fail'"),
        ("id,label\nq0,pass\n", "row 2: id"),
        ("item,label\nq0,pass\n", "id is missing"),
        (f"id,verdict\n{key},pass\n", "no column"),
        ("", "would remove all 1"),
        ("id,label\n", "would remove all 1"),
        (f"id,label\nk{'0' * 43},pass\n{key},\n", "row 3: it has no label"),
        (f"id,judge,label\nk{'0' * 43},FAIL,pass\n", "without --replace"),
    ):
        assert why in cli("labels", "import", write("bad.csv", text), "--replace").err
    assert [each.label for each in opengrade.list_labels()] == ["fail"]


def test_labels_cost_no_read_for_each_item(run, monkeypatch):
    def reads(count):
        asked = []
        with monkeypatch.context() as patch:
            for name in ("get", "page"):
                real = getattr(SqliteTable, name)

                def spy(self, partition, *rest, real=real, **how):
                    asked.append(partition)
                    return real(self, partition, *rest, **how)

                patch.setattr(SqliteTable, name, spy)
            assert run(answers("wrong", *["fine"] * count)).code == 0
        return sum(partition.endswith("#labels") for partition in asked)

    run(answers("wrong"))
    opengrade.label("latest", "q0", "tone", "pass")
    assert reads(1) == reads(30) == 1


def test_only_a_blind_answer_to_the_next_draw_enters_the_corrected_rate(run, cli):
    run_id = run(answers(*["fine"] * 30, *["wrong"] * 10), "--json").json["id"]
    project = connect()

    def rate():
        return cli("show", run_id, "--json").json["metrics"]["tone"]["corrected"]

    def answer(position, label):
        request = AuditAnswer(metric="tone", position=position, label=label)
        return project.answer_audit(run_id, request)

    for number in range(25):
        opengrade.label(run_id, f"q{number}", "tone", "pass")
    assert rate() is None
    state = project.get_audit(run_id, "tone")
    assert (state.next.results, state.next.cause) == ([], None)
    with pytest.raises(opengrade.OpengradeError, match="not the audit's next item"):
        answer("0-0" if state.next.position != "0-0" else "0-1", "pass")

    state = answer(state.next.position, None)
    opengrade.label(run_id, state.next.item["id"], "tone", "fail")
    failed, state = state.next, answer(state.next.position, "fail")
    assert "too few labels" in cli("show", run_id).out
    while state.next:
        state = answer(state.next.position, "pass")
    whole = {"labels": 39, "unknown": 1, "judge_pass_rate": 0.75, "pass_rate": 0.95}
    assert rate() == pytest.approx(whole | {"low": 0.95, "high": 0.975})

    opengrade.label(run_id, failed.item["id"], "tone", "pass")
    assert (rate()["unknown"], rate()["pass_rate"]) == (2, pytest.approx(0.95))
    assert "corrected pass rate 95.0%" in cli("show", run_id).out

    project.delete_run(run_id)
    assert (list(AUDITS.of(project).all()), len(opengrade.list_labels()) > 38) == ([], True)
    purge_project(project)
    assert project.list_labels().items == []


def test_an_audit_does_not_replace_a_label_that_the_auditor_cannot_see(run, cli):
    run_id = run(answers("fine"), "--json").json["id"]
    given = opengrade.label(run_id, "q0", "tone", "fail", note="The price is last year's.")
    state = connect().answer_audit(run_id, AuditAnswer(metric="tone", position="0-0", label="pass"))
    assert (state.last.kept, state.corrected.pass_rate) == ("fail", 1)
    assert [(each.at, each.label) for each in opengrade.list_labels()] == [(given.at, "fail")]
    assert cli("gate", run_id).code == 1


RULE = "An answer that names a price fails."


def with_a_house_rule(request):
    """It drafts the rule whatever it is shown, and follows the rule once it is told."""
    if "rules" in schema_of(request)["properties"]:
        return Reply(json.dumps({"rules": [RULE]}))
    return level(not (RULE in prompt_of(request) and "euros" in shown(request)))


@pytest.fixture
def labelled(run, judge):
    def give(verdict):
        judge.respond = with_a_house_rule
        rows = answers(*["It is 5 euros.", "Ask us."] * 24)
        run(rows)
        for row in rows:
            opengrade.label("latest", row["id"], "tone", "pass" if verdict(row) else "fail")
        judge.requests.clear()

    return give


def test_align_finds_a_house_rule(labelled, cli, judge, write):
    labelled(lambda row: "euros" not in row["actual_output"])
    told = cli("judge", "align", "tone").out
    [draft] = [shown(each) for each in judge.requests if "rules" in schema_of(each)["properties"]]
    held_out = [shown(each).partition("</question>")[0][10:] for each in judge.requests][-24:]
    assert "Question" in draft
    assert all(question.startswith("Question") and question not in draft for question in held_out)

    printed = told[told.index("metrics:") :].partition("\n\n")[0]
    assert RULE in yaml.safe_load(printed)["metrics"][0]["config"]["instructions"]
    for given, accuracy in ((), 0.5), (("--metrics", write("new.yaml", printed)), 1):
        found = cli("judge", "calibrate", *given, "--json").json
        assert (found["items"], found["balanced_accuracy"]["value"]) == (48, accuracy)


def test_align_finds_nothing_in_random_labels_and_keeps_its_limit(labelled, cli, judge):
    random = Random(1)
    labelled(lambda _: random.random() < 0.5)
    assert "--max-calls of 41" in cli("judge", "align", "tone", "--max-calls", 10).err
    cli("judge", "clear-cache")
    found = cli("judge", "align", "tone", "--max-calls", 81, "--json").json
    assert (found["entry"], found["left_out"]) == (None, 8)
    assert found["usage"]["llm_calls"] == len(judge.requests) <= 81
    assert "No improvement was found" in cli("judge", "align", "tone").out

    cli("judge", "clear-cache")
    judge.respond = lambda _: Reply("no", 401)
    assert "align stopped" in cli("judge", "align", "tone").err


def test_the_sdks_judge_can_be_steered(judge):
    example = {"output": "It is 9 euros.", "verdict": "fail"}
    steering = {"instructions": RULE, "examples": [example], "metadata_keys": ["rubric"]}
    rows = [answers("fine")[0] | {"metadata": {"rubric": "Be brief.", "team": "Payments"}}]
    opengrade.evaluate(rows, metrics=[opengrade.LlmJudge("tone", "It is polite.", **steering)])
    asked = prompt_of(judge.requests[-1])
    assert all(text in asked for text in (RULE, "9 euros", "Be brief."))
    assert "Payments" not in asked


def test_the_figures_beside_a_stored_verdict_are_those_behind_it(run, cli, no_fall, monkeypatch):
    run(answers("fine", "fine"), "--name", "main")
    rows = [row | {"topic": "refunds"} for row in answers("wrong", "fine")]
    ran = run(rows, "--baseline", "main", *no_fall, "--json").json
    monkeypatch.setattr(analyze, "METHOD", analyze.METHOD + 1)

    def stored():
        return connect().report(ran["id"], review.ReviewRequest(group_by=["topic"]))

    opengrade.label("main", "q1", "tone", "pass")  # It changes no figure.
    assert stored().groupings
    assert stored().comparison.metrics["tone"].failing

    opengrade.label(ran["id"], "q0", "tone", "pass")
    found = stored()
    assert found.run.gate.verdict == "fail"
    assert found.comparison.metrics["tone"].difference == -0.5
    assert not found.groupings
    assert "figures_changed" in [each.code for each in found.run.warnings]
