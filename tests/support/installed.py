"""Run by .ci/check-install: the files that are not Python came with the package."""

from importlib.resources import files

from opengrade.evaluators.judges import JUDGES
from opengrade.evaluators.registry import BUILT_IN, build
from opengrade.shipped import ROOT
from opengrade.web.openapi import document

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
