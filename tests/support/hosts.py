"""The command line in this process, against the laptop, a server or the stack on moto."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from waitress import wasyncore

from opengrade.cli.app import main
from opengrade.hosts.local.wiring import server
from opengrade.hosts.settings import Settings
from opengrade.web.app import handle
from opengrade.web.server import listen
from tests.support.api import Service
from tests.support.aws import on_moto

ADMIN_TOKEN = "an-operator-token-for-tests"
EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as leaving:
            main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        return Outcome(leaving.value.code or 0, out, err)

    return call


@pytest.fixture
def write(tmp_path):
    """Save text, or rows as JSON Lines, and return the path."""

    def save(name, content):
        if not isinstance(content, str):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


@contextmanager
def listening(handler, **options):
    """Yields the URL."""
    http = listen(handler, "127.0.0.1", 0, **options)
    thread = threading.Thread(target=http.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{http.effective_port}"
    finally:
        http.task_dispatcher.shutdown()
        with suppress(OSError):  # The loop, if already awake, may close the trigger first.
            http.trigger.pull_trigger(lambda: wasyncore.close_all(http._map))
        thread.join()


@contextmanager
def serving(home, admin_token=ADMIN_TOKEN):
    """What `opengrade serve` runs."""
    settings = Settings(opengrade_home=home, opengrade_admin_token=admin_token)
    open_access = admin_token is None
    with (
        server(settings) as (runtime, receive_upload),
        listening(
            lambda event: handle(runtime, event, None, open_access=open_access),
            receive_upload=receive_upload,
            loopback_only=open_access,
        ) as url,
    ):
        yield Service(url, admin_token, runtime)


@pytest.fixture
def served(judge, tmp_path):
    with serving(tmp_path / "server") as service:
        yield service


@pytest.fixture
def sandboxed(stack):
    return Service(stack.url, stack.admin_token)


@pytest.fixture(params=["served", pytest.param("sandboxed", marks=on_moto)])
def service(request):
    """Each server, with the judge that it calls as `judge`."""
    found = request.getfixturevalue(request.param)
    found.judge = request.getfixturevalue("judge" if request.param == "served" else "stack_judge")
    return found


# For what the client or the gate decides, where the stack would only repeat the server, slowly.
off_the_stack = pytest.mark.parametrize("host", ["laptop", "served"], indirect=True)


@pytest.fixture(params=["laptop", "served", pytest.param("sandboxed", marks=on_moto)])
def host(request, monkeypatch):
    """Points the CLI and the SDK at an empty project on each host. Gives that host's judge."""
    if request.param != "laptop":
        found = request.getfixturevalue(request.param)
        monkeypatch.setenv("OPENGRADE_URL", found.url)
        monkeypatch.setenv("OPENGRADE_TOKEN", found.token(found.project(), "read", "write"))
    return request.getfixturevalue("stack_judge" if request.param == "sandboxed" else "judge")
