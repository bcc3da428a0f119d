"""The action's first step, which runs the project file and leaves its reports in a folder."""

import subprocess
import sys
import tempfile
from pathlib import Path

from opengrade.core.encoding import Json, from_json
from opengrade.gate.verdict import Verdict
from opengrade.github.job import Job, append
from opengrade.report.no_verdict import no_verdict

SUMMARY = "summary.md"
_REPORTS = {"--markdown": SUMMARY, "--html": "report.html", "--junit": "junit.xml"}


def score(job: Job) -> int:
    """It succeeds whatever the verdict, so that the steps after it run."""
    folder = Path(tempfile.mkdtemp(prefix="opengrade-", dir=job.runner_temp))
    verdict, runs = _run(job, folder)
    run_id = runs[0]["id"] if len(runs) == 1 else ""
    if run_id and runs[0]["metrics"]:
        _opengrade("export", run_id, f"--output={folder / 'baseline.jsonl'}")
    append(job.github_output, f"verdict={verdict.value}\nrun-id={run_id}\nfolder={folder}\n")
    return 0


def _run(job: Job, folder: Path) -> tuple[Verdict, list[Json]]:
    if job.github_event_name == "pull_request_target":
        why = "On pull_request_target the checkout is not the pull request. Use pull_request."
        return _without_verdict(folder, why)
    if job.input_labels:
        imported = _opengrade("labels", "import", "--replace", "--", str(job.input_labels))
        if imported.returncode:
            return _without_verdict(folder, "The labels file was refused; see the job's log.")
    flags = [f"{flag}={folder / name}" for flag, name in _REPORTS.items()]
    flags += [f"--name={job.run_name}", f"--app-version={job.github_sha}"]
    if job.input_config:
        flags.append(f"--config={job.input_config}")
    # The terminal's summary quotes items, and so stays out of the log.
    done = _opengrade("run", "--json", *flags)
    try:
        printed = from_json(done.stdout)
    except ValueError:
        if done.returncode == Verdict.INCONCLUSIVE.exit_code and (folder / SUMMARY).exists():
            return Verdict.INCONCLUSIVE, []
        # A process that was killed, or that the application's code ended, has given no verdict.
        return _without_verdict(folder, "The run ended early; see the job's log.")
    verdicts = {each.exit_code: each for each in Verdict}
    runs = printed if isinstance(printed, list) else [printed]
    return verdicts.get(done.returncode, Verdict.INCONCLUSIVE), runs


def _without_verdict(folder: Path, why: str) -> tuple[Verdict, list[Json]]:
    (folder / SUMMARY).write_text(no_verdict("markdown", why), encoding="utf-8")
    return Verdict.INCONCLUSIVE, []


def _opengrade(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = [sys.executable, "-P", "-m", "opengrade", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=False)
