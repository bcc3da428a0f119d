"""The action's last step, which writes the comment and the job's summary, and ends the job."""

import sys

import httpx

from opengrade.core.encoding import digest
from opengrade.core.errors import OpengradeError
from opengrade.gate.verdict import Verdict
from opengrade.github.changes import changed_terms
from opengrade.github.job import Job, append
from opengrade.github.pull_request import PullRequest
from opengrade.github.score import SUMMARY
from opengrade.report.markdown import escaped

_ANNOTATIONS = {
    Verdict.FAIL: "::error title=Quality is below the bar::A rule of the policy is broken.",
    Verdict.INCONCLUSIVE: "::error title=Could not evaluate::No rule is known to be broken. "
    "The job's summary says what is missing.",
}


def conclude(job: Job) -> int:
    """Returns the verdict's exit code. Whether GitHub takes the comment does not change that."""
    verdict, text = Verdict(job.input_verdict), _summary(job)
    if job.pull_request:
        headers = {"Authorization": f"Bearer {job.input_token}"}
        headers |= {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        with httpx.Client(base_url=job.github_api_url, headers=headers, timeout=30) as http:
            request = PullRequest(http, job.github_repository, job.pull_request)
            heading, _, rest = text.partition("\n")
            text = f"{heading}\n{_warning(job, request)}{rest}"
            if job.input_comment:
                _comment(job, request, text)
    append(job.github_step_summary, text)
    if verdict in _ANNOTATIONS:
        sys.stdout.write(f"{_ANNOTATIONS[verdict]}\n")
    return verdict.exit_code


def _summary(job: Job) -> str:
    text = (job.input_folder / SUMMARY).read_text(encoding="utf-8")
    commit = job.pull_request["head"]["sha"] if job.pull_request else job.github_sha
    text += f"\nCommit {commit}."
    if job.input_artifact_url:
        text += f" [The report and the export]({job.input_artifact_url})"
    return text + "\n"


def _warning(job: Job, request: PullRequest) -> str:
    try:
        changed = changed_terms(job, request)
    except (httpx.HTTPError, OpengradeError, OSError):
        changed = None
    if changed is None:
        said = "Whether this pull request changes the policy, dataset or baseline was not checked."
    elif changed:
        said = f"This pull request itself changes {escaped(', '.join(changed))}, "
        said += "and was judged with that change."
    else:
        return ""
    return f"\n> [!WARNING]\n> {said}\n"


def _comment(job: Job, request: PullRequest, text: str) -> None:
    try:
        if request.is_current():  # A slow job must not write over a later commit's verdict.
            request.set_comment(f"<!-- opengrade {digest(job.input_artifact_name)[:12]} -->", text)
    except httpx.HTTPError:
        sys.stdout.write(
            "::warning title=No comment::GitHub did not take the comment. It needs the permission "
            "pull-requests: write, which a fork's job lacks. The job's summary has the same text.\n"
        )
