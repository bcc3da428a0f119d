"""Run by .ci/check-install: the files that are not Python came too, and the install is small."""

import sysconfig
from importlib.resources import files
from pathlib import Path

from opengrade.evaluators.judges import JUDGES
from opengrade.evaluators.registry import BUILT_IN, build
from opengrade.shipped import ROOT
from opengrade.web.openapi import document

MAX_MB = 330  # Of all that a plain install brings, without bytecode.
REQUIRED = {
    "similarity": {"model": "openai/text-embedding-3-small"},
    "regex": {"pattern": "a"},
    "json_schema": {"schema": {}},
    "max_length": {"max_chars": 1},
    "latency": {"max_ms": 1},
    "token_usage": {"max_tokens": 1},
    "cost": {"max_usd": 1},
    "llm_judge": {"criteria": "Polite."},
}

assert "site-packages" in ROOT.parts
assert (ROOT / "functions/pipeline.asl.json").is_file()
assert (files("opengrade") / "py.typed").is_file()
built = {kind: build(kind, REQUIRED.get(kind, {})) for kind in BUILT_IN}
assert all(built[judge.kind].prompts.version for judge in JUDGES)
assert document()["paths"]

installed = Path(sysconfig.get_path("purelib")).rglob("*")
sizes = [each.stat().st_size for each in installed if each.is_file() and each.suffix != ".pyc"]
assert sum(sizes) < MAX_MB * 1e6, f"the install takes {sum(sizes) / 1e6:.0f} MB"
