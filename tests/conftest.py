import gc
import os
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.stub_judge import StubJudge

pytest_plugins = ["tests.support.aws", "tests.support.hosts"]

ROOT = Path(__file__).parent.parent

# Before anything is imported: no test may use a real account, key or server.
for _name in list(os.environ):
    if _name.startswith(("AWS_", "LLM_", "OPENGRADE_", "OTEL_")) or _name.endswith("_API_KEY"):
        del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    COLUMNS="160",
)

gc.set_threshold(50_000)  # As the command does, since moto and LiteLLM make a large heap.

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENGRADE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def _within_one_day():
    """Daily counts begin anew at midnight UTC, so no test starts just before it."""
    if (left := -time.time() % 86400) < 60:
        time.sleep(left)


@pytest.fixture(scope="session")
def shared():
    """Public data that is kept beside the project, not in it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture
def judge(monkeypatch):
    """A scriptable judge on loopback, which the `LLM_*` settings point at."""
    with StubJudge() as server:
        monkeypatch.setenv("LLM_MODEL", "openai/gpt-4o-mini")
        monkeypatch.setenv("LLM_API_BASE", server.url)
        monkeypatch.setenv("LLM_API_KEY", "sk-test-key")
        yield server
