"""Background jobs, S3 uploads and schedules, from the jobs queue."""

from aws_lambda_powertools.utilities.typing import LambdaContext

from opengrade.core.encoding import Json
from opengrade.hosts.aws.receiver import run_batch
from opengrade.hosts.aws.telemetry import observed
from opengrade.hosts.aws.wiring import aws_runtime

runtime = aws_runtime()


@observed
def handler(event: Json, context: LambdaContext) -> Json:
    return run_batch(runtime, event)
