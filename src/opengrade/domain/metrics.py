"""Which metrics a run uses: as users ask for them, and as a run records them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from opengrade.domain.encoding import Json
from opengrade.domain.identity import Id, Name, Record, Request, new_id, now
from opengrade.domain.judge import Provenance

MAX_METRICS = 50
# The kind of a metric that runs in the user's own process.
COMPUTED = "sdk"

Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Kind = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=80)]


class MetricEntry(Request):
    name: Name | None = Field(default=None, description="Keys the results; defaults to the kind.")
    kind: Kind | None = None
    evaluator_id: Id | None = Field(default=None, description="A project evaluator to build on.")
    threshold: Share | None = None
    enabled: bool = True
    optional: bool = Field(
        default=False, description="Not applicable, rather than inconclusive, without any gold."
    )
    config: Json = Field(default={}, description="Laid over the evaluator's config, key by key.")


Entries = Annotated[list[MetricEntry], Field(min_length=1, max_length=MAX_METRICS)]


class NewEvaluator(Request):
    name: Name
    type: Literal["deterministic", "llm_judge", "custom"] = "deterministic"
    config: Json = Field(description="`kind`, and that kind's settings.")
    threshold: Share | None = None
    live: bool = Field(default=False, description="Also score the project's live traffic with it.")


class ProjectEvaluator(NewEvaluator):
    id: str = Field(default_factory=new_id)
    version: int = 1
    created_at: datetime = Field(default_factory=now)


class NewMetricsSet(Request):
    name: Name
    metrics: Entries


class MetricsSet(NewMetricsSet):
    """One version of a set. A change makes a new version."""

    id: str = Field(default_factory=new_id)
    version: int = 1
    created_at: datetime = Field(default_factory=now)


class ResolvedMetric(Record):
    """A metric as one run used it."""

    name: str
    kind: str
    version: int
    threshold: float
    config: Json
    config_override: Json = Field(default={})
    # Covers the kind, its version and the config with every default filled in.
    config_hash: str
    evaluator_id: str | None = None
    evaluator_version: int | None = None
    optional: bool = False
    judge: Provenance | None = None


def _seed(kind: str, *, enabled: bool = True, **config: object) -> MetricEntry:
    return MetricEntry(name=kind, kind=kind, enabled=enabled, optional=True, config=config)


def seed_entries() -> list[MetricEntry]:
    """The default set."""
    on = "hit_at_k recall_at_k mrr context_precision context_recall must_contain groundedness"
    off = "citation_accuracy refusal pii toxicity prompt_injection"
    return [
        *(_seed(kind) for kind in [*on.split(), "answer_relevance", "correctness"]),
        _seed("latency", max_ms=5000),
        *(_seed(kind, enabled=False) for kind in off.split()),
    ]


def entry_for(kind: str) -> MetricEntry:
    """A kind that the user named, with the config that the default set gives it."""
    entry = MetricEntry(kind=kind)
    entry.config = next((seed.config for seed in seed_entries() if seed.kind == entry.kind), {})
    return entry
