"""What the handlers tell other systems: logs, metrics, traces and events. None holds item text."""

import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from aws_lambda_powertools import Logger, Tracer
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit
from aws_lambda_powertools.utilities.typing import LambdaContext

from opengrade.core.encoding import Json, to_json
from opengrade.core.errors import outline
from opengrade.core.ports import Row, Table
from opengrade.hosts.aws.clients import AwsError, calling
from opengrade.runs.run import Run

if TYPE_CHECKING:
    from mypy_boto3_events import EventBridgeClient


Reply = TypeVar("Reply")
Handler = Callable[[Json, LambdaContext], Reply]

logger = Logger()
tracer = Tracer(patch_modules=["botocore"])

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


def observed(handler: Handler[Reply]) -> Handler[Reply]:
    @functools.wraps(handler)
    def guarded(event: Json, context: LambdaContext) -> Reply:
        # The pipeline's events are references; any other event may hold text.
        references = {**event.get("execution", {}), "shard": event.get("shard")}
        try:
            reply = handler(event, context)
        except Exception as error:
            log_failure(error, **references)
            # Lambda logs what is raised, and Step Functions keeps it: pass on its name alone.
            raise type(type(error).__name__, (Exception,), {})("see the function's log") from None
        if "execution" in event:
            logger.info("Step done", extra=references)
        return reply

    traced = tracer.capture_lambda_handler(guarded, capture_response=False, capture_error=False)
    logged: Handler[Reply] = logger.inject_lambda_context(traced, log_event=False)
    return logged


def log_failure(error: Exception, **references: object) -> None:
    logger.error(outline(error), extra={"error": type(error).__name__, **references})


def count(**amounts: int) -> None:
    """Add to CloudWatch metrics, by way of the log."""
    metrics = EphemeralMetrics(namespace="opengrade")
    for name, amount in amounts.items():
        metrics.add_metric(name, MetricUnit.Count, float(amount))
    metrics.flush_metrics()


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
