"""`opengrade.yaml`, from `init --from` to a verdict, and the one request behind it."""

import inspect
import json
import sys
from pathlib import Path

import jsonschema
import pytest
import typer.main
import yaml

import opengrade
from opengrade.cli.app import app
from opengrade.datasets import ReadOptions
from opengrade.hosts.settings import load_settings
from opengrade.sdk.evaluate import Options
from opengrade.sdk.project_file import project_request
from opengrade.sdk.request import ProjectOptions
from tests.journeys.test_generate import writer
from tests.support.application import StubApplication
from tests.support.stub_judge import agree

ANSWERS = (
    "question,answer,reference,topic\nReturns?,30 days,30 days,shop\nCapital?,Lyon,Paris,geo\n"
)
QUESTIONS = [{"id": f"q{n}", "input": f"q{n}", "expected_output": "yes"} for n in range(4)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def project(write):
    """Writes a project file for the answers, with these lines too."""
    write("answers.csv", ANSWERS)
    return lambda more="": write(
        "opengrade.yaml", f"dataset: answers.csv\nmetrics: [exact_match]\n{more}"
    )


def test_init_and_run_give_a_verdict_and_the_same_file_drives_ci(cli, write):
    write("answers.csv", ANSWERS)
    assert cli("init", "--from", "answers.csv").code == 0
    written = Path("opengrade.yaml").read_text()
    schema = json.loads(Path("opengrade.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(written), schema)
    assert "Gate: FAIL" in cli("run").out

    write("answers.csv", ANSWERS.replace("Lyon", "Paris"))
    in_ci = cli("run", "--name", "pr-7", "--junit", "junit.xml", "--json")
    assert in_ci.code == 0
    assert in_ci.json["options"]["name"] == "pr-7"
    assert 'failures="0"' in Path("junit.xml").read_text()
    assert opengrade.evaluate().verdict == opengrade.Verdict.PASS

    assert "would be overwritten" in cli("init", "--from", "answers.csv").err
    assert Path("opengrade.yaml").read_text() == written


def test_init_keeps_how_the_file_is_read_and_paths_from_another_folder(cli, write):
    write("odd: name.txt", "Frage;Antwort;Soll\nWann?;neun;neun\n")
    columns = ["input=Frage", "actual_output=Antwort", "expected_output=Soll"]
    flags = [f"--column={each}" for each in columns]
    made = cli("init", "eval", "--from", "odd: name.txt", "--input-format", "csv", *flags)
    assert made.code == 0, made.err
    assert cli(*made.out.splitlines()[-1].split()[1:]).code == 0


def test_a_generated_set_is_gated_on_what_it_holds(cli, write, judge):
    judge.respond = writer()
    for file in range(12):
        lines = (" ".join(f"w{file}x{line}y{n}" for n in range(14)) for line in range(3))
        write(f"{file}.md", "\n".join(f"Rule {each}." for each in lines))
    opengrade.generate(list(Path().glob("*.md")), 10, "set.jsonl", progress=False)
    assert "holds no answers" in cli("init", "--from", "set.jsonl").out
    assert "--task or --target" in cli("run").err

    judge.respond = agree
    write(
        "generated_app.py", "def answer(q):\n    return {'answer': 'Because.', 'documents': ['x']}"
    )
    run = cli("run", "--task", "generated_app:answer", "--json").json
    assert {"passage_recall", "correctness"} <= run["options"]["policy"].keys()
    assert all(stats["scored"] for stats in run["metrics"].values())
    assert run["gate"]["verdict"] == "fail"


def test_init_never_gates_on_speed_alone(cli, write):
    write("log.csv", "question,answer,latency_ms\nWhy?,Because.,20\n")
    assert "need a judge" in cli("init", "--from", "log.csv").out
    assert cli("run").code == 2


def test_flags_win_and_a_named_dataset_ignores_the_file(cli, write, project):
    project("policy: {exact_match: {min: 0.5}}\nwhere: {topic: geo}\ngroup_by: topic\n")
    assert cli("run").code == 1
    assert cli("run", "--where", "topic=shop").code == 0
    assert cli("run", "--policy", write("p.yaml", "exact_match: {min: 0}")).code == 0
    assert opengrade.evaluate(where={"topic": ["shop", "geo"]}).passed

    alone = cli("run", "answers.csv", "--metric", "contains", "--json")
    assert "opengrade.yaml is ignored" in alone.err
    assert alone.json["options"]["policy"] is None
    assert "is ignored" in opengrade.evaluate("answers.csv", metrics=["contains"]).notes[0]
    other = write("other.csv", ANSWERS.replace("Lyon", "Paris"))
    assert cli("run", other, "--config", "opengrade.yaml").code == 0


def test_paths_and_code_are_found_beside_the_file(cli, write, tmp_path):
    (tmp_path / "eval").mkdir()
    write("eval/q.jsonl", QUESTIONS)
    write("eval/rules.yaml", "polite: {min: 1}\ncontains: {max_drop: 0}")
    write("eval/beside.py", "def answer(q): return 'yes'\ndef polite(output): return True\n")
    lines = (
        "dataset: q.jsonl\ntask: beside:answer\nmetrics: [contains, {function: 'beside:polite'}]\n"
    )
    config = write("eval/opengrade.yaml", lines)
    assert cli("run", "--config", config).code == 0
    cli("export", "latest", "-o", "eval/baseline.jsonl")
    write(
        "eval/opengrade.yaml", f"{lines}policy: rules.yaml\nbaseline: baseline.jsonl\ntrials: 1\n"
    )
    assert cli("run", "--config", "eval/opengrade.yaml").code == 0

    worse = write("worse.jsonl", [{"id": each["id"], "answer": "no"} for each in QUESTIONS])
    assert cli("run", "--config", config, "--outputs", worse).code == 1


@pytest.mark.parametrize("noted", [True, False], ids=["here", "on another machine"])
def test_retry_takes_the_target_from_the_file(cli, write, monkeypatch, home, noted):
    monkeypatch.setenv("APP_TOKEN", "a-secret-that-is-long")
    write("q.jsonl", QUESTIONS)
    with StubApplication() as application:
        target = {"url": application.url, "headers": {"Authorization": "Bearer ${APP_TOKEN}"}}
        options = {"dataset": "q.jsonl", "metrics": ["contains"], "target": target}
        write("opengrade.yaml", yaml.safe_dump(options))
        application.respond = lambda _: (401, "", {})
        assert cli("run").code == 2
        (note,) = (home / "callers").iterdir()
        assert "a-secret" not in note.read_text()
        if not noted:
            note.unlink()
        application.respond = lambda _: "yes"
        assert cli("retry", "latest").code == 0
        assert application.headers[-1]["Authorization"] == "Bearer a-secret-that-is-long"


def test_the_judge_comes_from_the_file_unless_a_variable_is_set(cli, write, judge, monkeypatch):
    write("answers.csv", ANSWERS)
    judged = "dataset: answers.csv\nmetrics: [answer_relevance]\n"
    write("opengrade.yaml", judged + "judge: {model: openai/mine, input_price: 1, output_price: 2}")
    assert load_settings(project_request().judge_settings).price is None
    used = cli("run", "--json").json["metadata"]["judge_model"]
    assert used == {"answer_relevance": "openai/gpt-4o-mini"}

    monkeypatch.delenv("LLM_MODEL")
    assert load_settings(project_request().judge_settings).price is not None
    stopped = cli("run", "--max-calls", 1, "--json").json
    assert stopped["metadata"]["judge_model"] == {"answer_relevance": "openai/mine"}
    assert stopped["status"] == "ERROR"
    assert cli("retry", "latest", "--max-calls", 9, "--json").json["status"] != "ERROR"
    assert cli("judge", "smoke", "--json").json["model"] == "openai/mine"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("polcy: {}", "unknown key `polcy`; did you mean `policy`?"),
        ("each-turn: true", "did you mean `each_turn`?"),
        ("policy: {exact_match: {maxdrop: 0.1}}", "exact_match: unknown key `maxdrop`; did you"),
        ("policy: {exact_mach: {min: 0.1}}", "exact_mach"),
        ("policy: {}", "a policy maps metric names to rules"),
        ("judge: {modle: x}", "did you mean `model`?"),
        ("judge: {api_key: sk-hidden}", "set the variable LLM_API_KEY"),
        ("judge: {api_base: 'http://127.0.0.1:9'}", "set the variable LLM_API_BASE"),
        ("judge: {temperature: 7}", "judge.temperature"),
        ("name: main", "pass it as --name"),
        ("task: a:b\noutputs: c.csv", "one source"),
        ("limit: many", "limit"),
    ],
)
def test_a_slip_in_the_file_is_refused_by_name(cli, project, line, message):
    project(line)
    refused = cli("run")
    assert refused.code == 2
    assert refused.err.splitlines()[-1].startswith("Error: opengrade.yaml: ")
    assert message in refused.err
    assert "sk-hidden" not in refused.err


def test_without_a_file_or_a_dataset_it_says_how_to_start(cli):
    assert "opengrade init --from" in cli("run").err


def test_the_schema_refuses_what_the_reader_does(cli):
    schema = cli("init", "--schema").json
    good = {"metrics": ["mrr", {"kind": "regex"}, {"function": "a:b"}], "where": {"year": 2026}}
    jsonschema.validate(good | {"policy": {"mrr": {"min": 0.5}}, "input_format": "csv"}, schema)
    for bad in ({"polcy": 1}, {"judge": {"api_key": "k"}}, {"policy": {"mrr": {"mni": 1}}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(bad, schema)


def test_every_key_of_the_file_is_a_flag_and_an_argument():
    flags = {each.name for each in typer.main.get_command(app).commands["run"].params}
    keys = {field.alias or name for name, field in ProjectOptions.model_fields.items()}
    assert keys - flags == {"judge", "columns", "variants"}  # Variables, `--column`, `--vary`.
    arguments = {*Options.__annotations__, "dataset", "task", "metrics", *ReadOptions.model_fields}
    arguments |= set(inspect.signature(opengrade.evaluate_variants).parameters)
    assert ProjectOptions.model_fields.keys() - arguments == {"judge", "qrels", "task_timeout"}
    for name in Options.__annotations__:
        assert f" {name}: " in opengrade.evaluate.__doc__


def test_gate_report_and_compare_follow_the_project_file(cli, project, write):
    project("policy: {exact_match: {min: 0.5}}")
    assert cli("run").code == 0
    assert "name a second run" in cli("compare", "latest").err
    cli("export", "latest", "-o", "base.jsonl")
    cli("run")
    project("policy: {exact_match: {min: 0.9}}\nbaseline: base.jsonl")
    gated = cli("gate", "latest")
    assert gated.code == 1
    assert "differs from the run's own" in gated.err
    assert cli("gate", "latest", "--policy", write("p.yaml", "exact_match: {min: 0.5}")).code == 0
    markdown = ("report", "latest", "--format", "markdown")
    assert "The gate passed" in cli(*markdown).out
    assert "The gate failed" in cli(*markdown, "--config", "opengrade.yaml").out
    assert "2 items paired" in cli("compare", "latest").out

    cli("run", write("other.csv", ANSWERS.replace("Lyon", "Paris")), "--metric", "token_f1")
    assert cli("gate", "latest").code == 0


def test_a_flag_turns_off_a_boolean_of_the_file(cli, project):
    project("no_cache: true\neach_turn: true\nretrieval_only: true")
    ran = cli("run", "--cache", "--no-each-turn", "--no-retrieval-only", "--json")
    assert not any(ran.json["options"][key] for key in ("no_cache", "each_turn", "retrieval_only"))
    assert cli("run", "--json").json["options"]["no_cache"]


def test_metrics_that_do_not_apply_share_one_line_in_every_report(cli, write, judge):
    judge.respond = agree
    cli("run", write("a.csv", ANSWERS), "--markdown", "r.md", "--html", "r.html")
    for name in ("r.md", "r.html"):
        text = Path(name).read_text()
        assert text.count("Not applicable to these items") == 1
        assert "not applicable" not in text


def test_calibrate_reads_the_projects_dataset_as_a_run_does(
    cli, judge, write, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write("opengrade.yaml", "dataset: own.csv\ncolumns: {input: Q, actual_output: Said}\n")
    write("own.csv", "Q,Said,human_label\nWhen?,At nine.,pass\nWhere?,No.,fail\n")
    write("other.csv", "question,answer,human_label\nWhen?,At nine.,pass\nWhere?,No.,fail\n")
    for file in ("own.csv", "other.csv"):
        found = cli("judge", "calibrate", file, "--metric", "answer_relevance", "--json")
        assert found.json["scored"] == 2
