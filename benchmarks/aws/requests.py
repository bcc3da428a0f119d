"""What a run asks of each AWS service, counted while the state machine runs on moto."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any
from unittest.mock import patch

from botocore.client import BaseClient

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.side_by_side import JUDGES
from opengrade.evaluators.metrics import load_metrics
from opengrade.sandbox.harness import Stack, running_stack
from tests.support.api import Project
from tests.support.stub_judge import StubJudge

# Four states of the parent. A shard is one iteration of the map, and three states of its child.
RUN_TRANSITIONS, SHARD_TRANSITIONS = 4, 4
_COLUMNS = (
    *("DynamoDB reads", "read units", "DynamoDB writes", "write units"),
    *("S3 reads", "S3 writes", "Lambda calls", "state transitions"),
)


def requests(bench: Bench) -> Iterator[Row]:
    """From a run's start to its end, for 1,000 items. The judge answers at once."""
    checks = [entry.model_dump(mode="json") for entry in load_metrics(sets.CHECKS)]
    judges = [{"kind": kind} for kind in JUDGES]
    logging.disable(logging.INFO)  # The handlers would log between the rows.
    with StubJudge() as judge:
        parameters = {"JudgeModel": "openai/gpt-4o-mini", "JudgeApiBase": judge.url}
        with running_stack(parameters, "stub") as stack:
            project = Project(stack.url, stack.admin_token)
            searches = project.experiment(list(sets.searches(bench.size(3000))))
            tickets = project.experiment(list(sets.tickets(bench.size(200))))
            for work, experiment, metrics in (
                ("eight checks", searches, checks),
                ("five judges", tickets, judges),
                ("five judges, cached", tickets, judges),
            ):
                with _counting() as counts:
                    path = f"/experiments/{experiment}/evaluate-pack"
                    started = project.call("POST", path, {"metrics": metrics})
                    _wait_for(stack)
                run = project.call("GET", f"/runs/{started['id']}")
                if {each["scored"] for each in run["metrics"].values()} != {run["items"]}:
                    raise RuntimeError(f"not every item was scored: {run}")
                counts["state transitions"] = RUN_TRANSITIONS + SHARD_TRANSITIONS * run["shards"]
                per_thousand = {name: 1000 * counts[name] / run["items"] for name in _COLUMNS}
                yield {"work": work, "items run": run["items"]} | per_thousand


def _wait_for(stack: Stack) -> None:
    """By asking Step Functions, as polling the API would add to the counts."""
    (name,) = stack.deployment.named("AWS::StepFunctions::StateMachine")
    running = {"stateMachineArn": stack.deployment.ref(name), "statusFilter": "RUNNING"}
    while stack.deployment.client("stepfunctions").list_executions(**running)["executions"]:
        time.sleep(0.5)


@contextmanager
def _counting() -> Iterator[Counter[str]]:
    made: list[dict[str, int]] = []
    counts: Counter[str] = Counter()
    send = BaseClient._make_api_call

    def counted(client: Any, operation: str, request: sets.Json) -> Any:
        reply = {}
        try:
            return (reply := send(client, operation, request))
        finally:
            made.append(_billed(client.meta.service_model.signing_name, operation, request, reply))

    with patch.object(BaseClient, "_make_api_call", counted):
        yield counts
    for each in made:
        counts.update(each)


def _billed(service: str, operation: str, request: sets.Json, reply: sets.Json) -> dict[str, int]:
    """A unit is 4 KB of one consistent read, or 1 KB of one written item, rounded up."""
    match service, operation:
        case "dynamodb", "GetItem" | "Query":
            size = sum(map(_size, reply.get("Items") or [reply.get("Item", {})]))
            return {"DynamoDB reads": 1, "read units": max(1, ceil(size / 4096))}
        case "dynamodb", "BatchGetItem":
            asked = sum(len(each["Keys"]) for each in request["RequestItems"].values())
            items = [each for found in reply.get("Responses", {}).values() for each in found]
            units = asked + sum(ceil(_size(item) / 4096) - 1 for item in items)
            return {"DynamoDB reads": 1, "read units": units}
        case "dynamodb", _:
            batch = [each for writes in request.get("RequestItems", {}).values() for each in writes]
            items = [each.get("PutRequest", each).get("Item", {}) for each in batch or [request]]
            units = sum(max(1, ceil(_size(item) / 1024)) for item in items)
            return {"DynamoDB writes": 1, "write units": units}
        case "s3", _:
            return {"S3 reads" if operation.startswith(("Get", "Head")) else "S3 writes": 1}
        case "lambda", _:
            return {"Lambda calls": 1}
    return {}


def _size(item: sets.Json) -> int:
    return sum(len(name) + len(*value.values()) for name, value in item.items())
