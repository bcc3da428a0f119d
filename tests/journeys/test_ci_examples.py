"""The examples' shell steps, on machines that share only the baseline file."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.hosts import EXAMPLES
from tests.support.releases import items


def github(document):
    steps = (step.get("run", "") for step in document["jobs"]["evaluate"]["steps"])
    return [step for step in steps if "opengrade " in step]


def gitlab(document):
    job, accept = document["evaluate"], document["accept-baseline"]
    return [*job["script"], *job["after_script"], *accept["after_script"]]


@pytest.mark.parametrize(
    ("file", "steps"), [("github-actions.yml", github), ("gitlab-ci.yml", gitlab)]
)
def test_main_leaves_a_baseline_that_a_pull_request_is_gated_on(tmp_path, file, steps):
    score, export, accept = steps(yaml.safe_load((EXAMPLES / "ci" / file).read_text()))
    variables = dict.fromkeys(["GITHUB_RUN_ID", "GITHUB_SHA", "CI_JOB_ID", "CI_COMMIT_SHA"], "7")
    variables |= {"GITHUB_STEP_SUMMARY": "summary.md", "BASELINE_POLICY": "pull-push"}
    variables |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def machine(name, outcomes):
        folder = tmp_path / name
        (folder / "eval").mkdir(parents=True)
        rows = "".join(json.dumps(row) + "\n" for row in items(outcomes))
        (folder / "eval/dataset.jsonl").write_text(rows)
        (folder / "outputs.jsonl").write_text(rows)
        (folder / "eval/metrics.yaml").write_text("metrics: [exact_match]")
        (folder / "eval/policy.yaml").write_text("exact_match: {max_drop: 0.05}")
        return folder

    def shell(script, folder):
        return subprocess.run(["sh", "-ec", script], cwd=folder, env=variables).returncode

    main, request = machine("main", [1] * 10), machine("request", [1] * 8 + [0] * 2)
    assert (shell(score, main), shell(export, main)) == (2, 0)
    shutil.copy(main / "baseline.jsonl.gz", request)
    assert shell(score, request) == 1
    assert "mean fell by 0.200" in (request / "summary.md").read_text()
    assert "<failure" in (request / "junit.xml").read_text()
    assert (request / "report.html").exists()

    file = request / "baseline.jsonl.gz"
    before = file.read_bytes()
    assert (shell(export, request), file.read_bytes()) == (0, before)
    assert (shell(accept, request), shell(score, request)) == (0, 0)
