"""Tells other systems on EventBridge that a run has finished. No event holds item text."""

import time
from typing import TYPE_CHECKING, Any

from opengrade.core.encoding import Json, to_json
from opengrade.core.ports import Row, Table
from opengrade.hosts.aws.clients import AwsError, calling
from opengrade.hosts.aws.telemetry import count
from opengrade.runs.run import Run

if TYPE_CHECKING:
    from mypy_boto3_events import EventBridgeClient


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
