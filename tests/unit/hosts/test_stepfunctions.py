"""What Step Functions and SQS answer or refuse, and moto never does."""

import boto3
import pytest
from botocore.stub import Stubber

from opengrade.core.errors import StorageError
from opengrade.core.ports import Execution, Job
from opengrade.hosts.aws.launcher import StepFunctionsLauncher, message_of
from opengrade.hosts.aws.receiver import jobs_in

MACHINE = "arn:aws:states:us-east-1:123456789012:stateMachine:opengrade"


def test_a_throttled_look_neither_fails_a_request_nor_ends_a_run():
    client = boto3.client("stepfunctions", region_name="us-east-1")
    launcher, execution = (
        StepFunctionsLauncher(client, client, MACHINE, None),
        Execution("p", "r", 1),
    )
    with Stubber(client) as answers:
        for code in ("ThrottlingException", "ExecutionDoesNotExist", "AccessDeniedException"):
            answers.add_client_error("describe_execution", code)

        assert launcher.alive(execution) is True
        assert launcher.alive(execution) is None
        with pytest.raises(StorageError, match="AccessDenied"):
            launcher.alive(execution)


def test_a_message_holds_only_characters_that_sqs_allows():
    job = Job("import.dataset", {"name": "a\x01\\\ufffe\uffff"})

    assert message_of(job).isprintable()
    assert jobs_in(message_of(job)) == [job]
