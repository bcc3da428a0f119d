"""Events for other systems, and the `Scheduler` port on EventBridge Scheduler."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from opengrade.core.cadence import Cadence
from opengrade.core.encoding import Json, to_json
from opengrade.core.errors import InputError
from opengrade.core.ports import Job, Row, Table
from opengrade.hosts.aws.clients import AwsError, calling
from opengrade.hosts.aws.launcher import message_of
from opengrade.hosts.aws.telemetry import count
from opengrade.runs.run import Run

if TYPE_CHECKING:
    from mypy_boto3_events import EventBridgeClient
    from mypy_boto3_scheduler import EventBridgeSchedulerClient


SCHEDULED_TIME = "<aws.scheduler.scheduled-time>"  # The service fills it in on delivery.

REMEMBER_SECONDS = 86_400

# Figures and references alone. Not `error` or `warnings`, which may quote a file or a judge.
_FIELDS = {
    "application_version",
    "dataset_id",
    "dataset_version",
    "experiment_id",
    "generation",
    "items",
    "project_id",
    "status",
    "stop_reason",
    "trigger",
}
_FIGURES = {"mean", "pass_rate", "scored", "skipped", "errors"}


@dataclass(frozen=True)
class EventBridgeScheduler:
    client: "EventBridgeSchedulerClient"
    group: str
    role_arn: str
    queue_arn: str
    dead_letters_arn: str

    @calling("EventBridge Scheduler")
    def create(self, name: str, cadence: Cadence, job: Job) -> None:
        message = message_of(Job(job.name, job.arguments | {"due": SCHEDULED_TIME}))
        # Without a start, a rate would be due at once here, and after one period on other hosts.
        now = datetime.now(UTC)
        start = cadence.after(now) if cadence.expression.startswith("rate") else None
        try:
            self.client.create_schedule(
                Name=name,
                GroupName=self.group,
                ScheduleExpression=cadence.expression,
                ScheduleExpressionTimezone=cadence.timezone,
                StartDate=start or now,
                FlexibleTimeWindow={"Mode": "OFF"},
                Target={
                    "Arn": self.queue_arn,
                    "RoleArn": self.role_arn,
                    "Input": message,
                    "DeadLetterConfig": {"Arn": self.dead_letters_arn},
                },
            )
        except self.client.exceptions.ConflictException:
            return  # A repeat of this request made it.
        except self.client.exceptions.ValidationException as error:
            cause = error.response["Error"]["Message"]
            raise InputError(f"EventBridge Scheduler refused the schedule: {cause}") from None

    @calling("EventBridge Scheduler")
    def delete(self, name: str) -> None:
        with suppress(self.client.exceptions.ResourceNotFoundException):
            self.client.delete_schedule(Name=name, GroupName=self.group)


@calling("EventBridge")
def announce(client: "EventBridgeClient", bus: str, table: Table, run: Run) -> None:
    # A cancelled run is finalized by the API and again when its execution ends. Marking it only
    # after the event has gone spares most repeats, and loses none.
    mark = (f"announced#{run.id}", str(run.generation))
    if table.get(*mark):
        return
    detail = _detail(run)
    event: Any = {"EventBusName": bus, "Source": "opengrade", "DetailType": "Run Finished"}
    reply = client.put_events(Entries=[event | {"Detail": to_json(detail).decode()}])
    if reply["FailedEntryCount"]:  # The call itself succeeds.
        raise AwsError(f"EventBridge dropped an event: {reply['Entries'][0]['ErrorCode']}")
    table.put(Row(*mark, b"true", expires_at=int(time.time()) + REMEMBER_SECONDS))
    count(
        RunsFinished=1,
        GatesFailed=detail["verdict"] == "fail",
        GatesInconclusive=detail["verdict"] == "inconclusive",
        ItemsScored=run.done,
        JudgeCalls=run.usage.llm_calls,
    )


def _detail(run: Run) -> Json:
    return {
        "run_id": run.id,
        "name": run.options.name,
        "verdict": run.gate.verdict.value if run.gate else "inconclusive",
        **run.model_dump(mode="json", include=_FIELDS),
        "metrics": {
            name: stats.model_dump(include=_FIGURES) for name, stats in run.metrics.items()
        },
    }
