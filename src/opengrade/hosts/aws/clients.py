"""boto3 clients, configured alike."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import boto3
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

    def __init__(self, client: "SecretsManagerClient", arn: str, max_age: float) -> None:
        self._client = client
        self._arn = arn
        self._max_age = max_age
        self._value = ""
        self._stale_at = float("-inf")

    @calling("Secrets Manager")
    def __call__(self) -> str:
        # Wall time, since the monotonic clock need not advance while Lambda has us frozen.
        if time.time() >= self._stale_at:
            self._value = self._client.get_secret_value(SecretId=self._arn)["SecretString"].strip()
            self._stale_at = time.time() + self._max_age
        return self._value
