"""Every HTTP request: the API, the dashboard and the OTLP endpoint."""

from aws_lambda_powertools.utilities.typing import LambdaContext

from opengrade.core.encoding import Json
from opengrade.hosts.aws.telemetry import observed
from opengrade.hosts.aws.wiring import aws_runtime
from opengrade.web.app import handle

runtime = aws_runtime()


@observed
def handler(event: Json, context: LambdaContext) -> Json:
    return handle(runtime, event, context)
