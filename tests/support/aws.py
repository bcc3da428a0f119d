"""The real template on moto, deployed once. Mark its tests with `on_moto`."""

import json
import socket
import uuid
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.support.api import Project
from tests.support.stub_judge import StubJudge, agree
from tests.support.waiting import eventually

# Each process deploys a stack of its own.
on_moto = pytest.mark.moto

JUDGE_KEY = "sk-kept-in-secrets-manager"
MAX_CALLS = 24
# An entry for each invocation of a function that has not returned.
_running = []


@pytest.fixture(scope="session")
def rag_port():
    """A port that the stack's targets may call. It is held, for a server that reuses ports."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def deployed(rag_port):
    from moto.stepfunctions.parser.asl.component.common.retry import retrier_decl

    from opengrade.sandbox.harness import running_stack
    from opengrade.sandbox.lambdas import Function

    def counted(function, event, invoke=Function.invoke):
        _running.append(function)
        try:
            return invoke(function, event)
        finally:
            _running.remove(function)

    with StubJudge() as judge:
        parameters = {
            "JudgeModel": "openai/gpt-4o-mini",
            "JudgeApiBase": judge.url,
            "MaxConcurrentCalls": str(MAX_CALLS),
            "TargetHosts": f"127.0.0.1:{rag_port}",
        }
        with (
            patch.object(Function, "invoke", counted),
            running_stack(parameters, JUDGE_KEY) as stack,
            patch.object(retrier_decl, "time", SimpleNamespace(sleep=lambda _: None)),
        ):
            yield stack, judge


@pytest.fixture
def stack(deployed):
    """A test fails if any function made a call that its role does not allow."""
    stack, _ = deployed
    stack.permissions.denied.clear()
    yield stack
    eventually(lambda: not _running)  # A run shows as finished before its last function returns.
    assert stack.permissions.denied == []


@pytest.fixture
def stack_judge(deployed):
    """The judge that the stack's scorers call."""
    _, judge = deployed
    judge.stats.clear()
    yield judge
    judge.respond, judge.latency = agree, 0


@pytest.fixture
def stack_project(stack):
    return Project(stack.url, stack.admin_token)


def drained(stack):
    """Wait until every message of the jobs queue has been handled, and no function runs."""
    counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]

    def empty():
        found = stack.deployment.client("sqs").get_queue_attributes(
            QueueUrl=stack.deployment.ref("JobsQueue"), AttributeNames=counts
        )
        return set(found["Attributes"].values()) == {"0"}

    # The counts are taken one after the other, so a job that submits another can slip past once.
    eventually(lambda: empty() and not _running and empty())


class Mailbox:
    """A queue of a test's own, to subscribe to the stack's bus or topics."""

    def __init__(self, stack):
        self._sqs, name = stack.deployment.client("sqs"), uuid.uuid4().hex
        self._url = self._sqs.create_queue(QueueName=name)["QueueUrl"]
        self.arn = f"arn:aws:sqs:us-east-1:123456789012:{name}"
        self._seen = []

    def messages(self):
        while found := self._sqs.receive_message(QueueUrl=self._url, VisibilityTimeout=3600).get(
            "Messages"
        ):
            self._seen += [json.loads(message["Body"]) for message in found]
        return self._seen


@pytest.fixture
def around(stack, monkeypatch):
    """Put `wrapper(event, proceed)` around a function's handler."""

    def install(name, wrapper):
        function = stack.functions[name]
        handler = function.handler
        monkeypatch.setattr(
            function, "handler", lambda event, ctx: wrapper(event, lambda: handler(event, ctx))
        )

    return install


@pytest.fixture
def events(stack):
    """The details of the events on the stack's bus, by run."""
    box, client, bus = Mailbox(stack), stack.deployment.client("events"), "opengrade"
    client.put_rule(Name="test", EventBusName=bus, EventPattern='{"source": ["opengrade"]}')
    client.put_targets(Rule="test", EventBusName=bus, Targets=[{"Id": "box", "Arn": box.arn}])
    return lambda run_id: [m["detail"] for m in box.messages() if m["detail"]["run_id"] == run_id]
