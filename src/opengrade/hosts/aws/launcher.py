"""The `Launcher` port: runs go to Step Functions, and jobs to SQS."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from opengrade.core.encoding import Json, to_json
from opengrade.core.ports import Execution, Job
from opengrade.hosts.aws.clients import calling

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient
    from mypy_boto3_stepfunctions import SFNClient


FIRST_RETRY_SECONDS = 10


@dataclass(frozen=True)
class JobQueues:
    """Jobs that call judges have a queue of their own, read by a function that holds LiteLLM."""

    client: "SQSClient"
    jobs_url: str
    live_url: str

    @calling("SQS")
    def send(self, job: Job, delay: int) -> None:
        url = self.live_url if job.name.startswith(("judge.", "live.")) else self.jobs_url
        self.client.send_message(QueueUrl=url, MessageBody=message_of(job), DelaySeconds=delay)

    @calling("SQS")
    def retry_soon(self, record: Json) -> None:
        """Brings a failed message back before the longest job's time limit has passed."""
        name = record["eventSourceARN"].rpartition(":")[2]
        attempts = int(record["attributes"]["ApproximateReceiveCount"])
        self.client.change_message_visibility(
            QueueUrl=self.live_url if self.live_url.endswith(f"/{name}") else self.jobs_url,
            ReceiptHandle=record["receiptHandle"],
            VisibilityTimeout=min(FIRST_RETRY_SECONDS * 4 ** (attempts - 1), 900),
        )


def message_of(job: Job) -> str:
    # The two characters that JSON leaves as they are, and SQS refuses.
    return to_json(job._asdict()).decode().translate({0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"})


@dataclass(frozen=True)
class StepFunctionsLauncher:
    client: "SFNClient"
    # It does not retry, so that a throttled look at an execution holds up no request.
    client_once: "SFNClient"
    machine_arn: str
    queues: JobQueues

    @calling("Step Functions")
    def start(self, execution: Execution) -> None:
        # A name can be used once, which is what makes a second start harmless.
        with suppress(self.client.exceptions.ExecutionAlreadyExists):
            self.client.start_execution(
                stateMachineArn=self.machine_arn,
                name=_name(execution),
                input=to_json({"execution": execution._asdict()}).decode(),
            )

    @calling("Step Functions")
    def alive(self, execution: Execution) -> bool | None:
        try:
            found = self.client_once.describe_execution(executionArn=self._arn(execution))
        except self.client_once.exceptions.ExecutionDoesNotExist:
            return None  # Also for a moment after the start: the read is eventually consistent.
        except ClientError as error:
            # An account gets 10 or 15 looks a second, which a few dozen waiting jobs use up.
            # Nothing is lost: an execution that has ended is also reported by an event.
            if error.response["Error"]["Code"] == "ThrottlingException":
                return True
            raise
        return found["status"] == "RUNNING"

    @calling("Step Functions")
    def stop(self, execution: Execution) -> None:
        with suppress(self.client.exceptions.ExecutionDoesNotExist):
            self.client.stop_execution(executionArn=self._arn(execution))

    def submit(self, job: Job, delay: int = 0) -> None:
        self.queues.send(job, delay)

    def _arn(self, execution: Execution) -> str:
        return f"{self.machine_arn.replace(':stateMachine:', ':execution:')}:{_name(execution)}"


def _name(execution: Execution) -> str:
    return f"{execution.run_id}-{execution.generation}"


def execution_in(state: Json) -> Execution:
    """Read back what the launcher gave the state machine, which every state passes on."""
    return Execution(**state["execution"])
