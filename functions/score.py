"""Score one shard, or as much of it as the time limit allows."""

from aws_lambda_powertools.utilities.typing import LambdaContext

from opengrade.core.encoding import Json
from opengrade.hosts.aws.launcher import execution_in
from opengrade.hosts.aws.telemetry import observed
from opengrade.hosts.aws.wiring import judging_runtime
from opengrade.runs.score import score

WORKING_SHARE = 0.75  # The rest of the time is for the calls in flight, and for saving.

runtime = judging_runtime()


@observed
def handler(event: Json, context: LambdaContext) -> Json:
    seconds = context.get_remaining_time_in_millis() / 1000 * WORKING_SHARE
    done = score(runtime(), execution_in(event), event["shard"], seconds=seconds)
    return event | {"done": done, "turn": event["turn"] + 1}
