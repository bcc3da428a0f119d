"""moto as a server on loopback, mended where it would lose writes or slow down."""

import copy
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from moto.core.config import default_user_config
from moto.dynamodb.models.table import Table
from moto.dynamodb.responses import DynamoHandler
from moto.moto_api._internal.models import moto_api_backend
from moto.moto_server.threaded_moto_server import ThreadedMotoServer
from moto.s3.responses import S3Response
from moto.stepfunctions.responses import StepFunctionResponse

REGION = "us-east-1"
ACCOUNT = "123456789012"


@contextmanager
def emulator() -> Iterator[str]:
    """Yield its URL. moto keeps its state in the process, so run one at a time."""
    with ExitStack() as cleanup:
        enter = cleanup.enter_context
        enter(patch.dict(default_user_config["stepfunctions"], execute_state_machine=True))
        # Left alone, moto lets two conditional writes, or two starts of one name, both win.
        for service in (DynamoHandler, StepFunctionResponse, S3Response):
            enter(patch.object(service, "call_action", _one_at_a_time(service.call_action)))
        enter(patch.object(Table, "query", _within_its_partition(Table.query)))
        for name in ("werkzeug", "moto"):  # A line for each request, and for each ignored field.
            logger = logging.getLogger(name)
            cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        cleanup.callback(moto_api_backend.reset)
        cleanup.callback(server.stop)
        host, port = server.get_host_and_port()
        # moto's state machines send their own calls to that port. Metrics would be printed.
        for name, value in {"MOTO_PORT": str(port), "POWERTOOLS_METRICS_DISABLED": "1"}.items():
            os.environ[name] = value
            cleanup.callback(os.environ.pop, name, None)
        yield f"http://{host}:{port}"


def credentials(endpoint: str, identity: str) -> dict[str, str]:
    """The variables that point an AWS client at moto. The key's id says who is calling."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": identity,
        "AWS_SECRET_ACCESS_KEY": "sandbox",
        "AWS_DEFAULT_REGION": REGION,
    }


@contextmanager
def acting_as(endpoint: str, identity: str, variables: Mapping[str, str] = {}) -> Iterator[None]:
    """Clients made inside reach only moto, whatever profile or keys the user has."""
    ours = ("AWS_", "LLM_", "OPENGRADE_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    sealed = {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    environment = {**kept, **variables, **sealed, **credentials(endpoint, identity)}
    with patch.dict(os.environ, environment, clear=True):
        yield


def _one_at_a_time(method: Callable[..., Any]) -> Callable[..., Any]:
    lock = threading.RLock()

    def locked(*arguments: Any, **options: Any) -> Any:
        with lock:
            return method(*arguments, **options)

    return locked


def _within_its_partition(query: Callable[..., Any]) -> Callable[..., Any]:
    """moto sorts the whole table for each query. The stack's table has no index that needs it."""

    def narrowed(table: Table, hash_key: Any, *arguments: Any, **options: Any) -> Any:
        partition = copy.copy(table)
        partition.items = defaultdict(dict, {hash_key: table.items.get(hash_key, {})})
        return query(partition, hash_key, *arguments, **options)

    return narrowed
