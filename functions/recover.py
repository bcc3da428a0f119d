"""Finalize a run whose execution failed, timed out or was aborted."""

from contextlib import suppress

from aws_lambda_powertools.utilities.typing import LambdaContext

from opengrade.core.encoding import Json, from_json
from opengrade.core.errors import NotFoundError
from opengrade.hosts.aws.launcher import execution_in
from opengrade.hosts.aws.telemetry import observed
from opengrade.hosts.aws.wiring import aws_runtime
from opengrade.runs.finalize import finalize

runtime = aws_runtime()


@observed
def handler(event: Json, context: LambdaContext) -> None:
    ended = event["detail"]
    given = from_json(ended["input"])
    if "shard" in given:  # One child of the map. The other shards go on.
        return
    reason = "failed" if ended["status"] == "FAILED" else "interrupted"
    with suppress(NotFoundError):  # Deleting a run aborts its execution.
        finalize(runtime, execution_in(given), reason)
