"""Runs the jobs that SQS delivers to a function."""

from urllib.parse import unquote_plus

from opengrade.core.encoding import Json, from_json
from opengrade.core.ports import Job
from opengrade.core.workspace import Runtime
from opengrade.hosts.aws.launcher import StepFunctionsLauncher
from opengrade.hosts.aws.telemetry import log_failure
from opengrade.jobs import run_job


def jobs_in(message: str) -> list[Job]:
    """The jobs that a message asks for: one of ours, or one for each file that S3 reports."""
    body = from_json(message)
    if body.get("Event") == "s3:TestEvent":  # Sent once, when the stack is created.
        return []
    if "Records" not in body:
        return [Job(**body)]
    files = (record["s3"]["object"] for record in body["Records"])
    return [
        Job("trigger.upload", {"key": unquote_plus(file["key"]), "version": file["versionId"]})
        for file in files
    ]


def run_batch(runtime: Runtime, event: Json) -> Json:
    """Run the jobs of an SQS event, and name the messages that SQS should deliver again."""
    assert isinstance(runtime.launcher, StepFunctionsLauncher)
    failed = []
    for record in event["Records"]:
        try:
            for job in jobs_in(record["body"]):
                run_job(runtime, job)
        except Exception as error:
            log_failure(error, message_id=record["messageId"])
            runtime.launcher.queues.retry_soon(record)
            failed.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": failed}
