"""boto3 clients, configured alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import boto3
from aws_lambda_powertools.utilities.parameters import GetParameterError, SecretsProvider
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from opengrade.core.errors import StorageError

if TYPE_CHECKING:
    from mypy_boto3_secretsmanager import SecretsManagerClient


_CONFIG = Config(
    # Well inside API Gateway's 30 s, so that a dead connection is retried in time.
    connect_timeout=3,
    read_timeout=10,
    retries={"mode": "standard", "total_max_attempts": 8},
    max_pool_connections=64,
    tcp_keepalive=True,
)
_ONCE = Config(retries={"mode": "standard", "total_max_attempts": 1})
# Presigned forms need both: for some regions boto3 would sign the old way, for the global host.
_S3 = Config(signature_version="s3v4", s3={"addressing_style": "virtual"})


class Clients:
    """One client of each service, with the credentials that the environment holds now."""

    def __init__(self) -> None:
        session = boto3.Session()
        self.dynamodb = session.client("dynamodb", config=_CONFIG)
        self.events = session.client("events", config=_CONFIG)
        self.s3 = session.client("s3", config=_CONFIG.merge(_S3))
        self.scheduler = session.client("scheduler", config=_CONFIG)
        self.secrets = session.client("secretsmanager", config=_CONFIG)
        self.sqs = session.client("sqs", config=_CONFIG)
        self.states = session.client("stepfunctions", config=_CONFIG)
        self.states_once = session.client("stepfunctions", config=_CONFIG.merge(_ONCE))


class AwsError(StorageError):
    """Names the call and AWS's code for the failure. AWS's message may quote the request."""


@contextmanager
def calling(service: str) -> Iterator[None]:
    """Turn a failure that outlasted boto3's retries into an error of ours."""
    try:
        yield
    except ClientError as error:
        code = error.response["Error"]["Code"]
        raise AwsError(f"{service} refused {error.operation_name}: {code}") from error
    except BotoCoreError as error:
        raise AwsError(f"{service} could not be reached: {type(error).__name__}") from error


class Secret:
    """Call it for the value, which is read again once it is `max_age` seconds old."""

    def __init__(self, client: "SecretsManagerClient", arn: str, max_age: int) -> None:
        self._read = partial(SecretsProvider(boto3_client=client).get, arn, max_age=max_age)

    @calling("Secrets Manager")
    def __call__(self) -> str:
        try:
            return str(self._read()).strip()
        except GetParameterError as error:  # It quotes AWS's message, which `calling` leaves out.
            raise error.__context__ or error from None
