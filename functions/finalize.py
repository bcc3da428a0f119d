"""The state machine's last step, reached also when an earlier one failed."""

from contextlib import suppress

from aws_lambda_powertools.utilities.typing import LambdaContext

from opengrade.core.encoding import Json
from opengrade.core.errors import NotFoundError
from opengrade.hosts.aws.launcher import execution_in
from opengrade.hosts.aws.telemetry import observed
from opengrade.hosts.aws.wiring import aws_runtime
from opengrade.runs.finalize import finalize

runtime = aws_runtime()


@observed
def handler(event: Json, context: LambdaContext) -> None:
    with suppress(NotFoundError):  # Deleted while it ran.
        finalize(runtime, execution_in(event))
