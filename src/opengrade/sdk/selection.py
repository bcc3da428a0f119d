"""The metrics and the policy, in the forms in which Python callers give them."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from opengrade.core.errors import InputError
from opengrade.evaluators.metrics import MetricEntry, entries_in, load_metrics
from opengrade.gate.policy import Policy, load_policy, policy_in
from opengrade.sdk.code_metrics import CodeMetric
from opengrade.sdk.llm_judge import LlmJudge

File = str | PathLike[str]
OneMetric = str | Mapping[str, Any] | CodeMetric[..., Any] | LlmJudge
Metrics = File | Sequence[OneMetric]
Rules = File | Mapping[str, Mapping[str, Any]]


class Selection(NamedTuple):
    entries: list[MetricEntry]
    code: list[CodeMetric[..., Any]]
    judges: list[LlmJudge]


def select(metrics: Metrics | None) -> Selection:
    """Reads a metrics file, or a list of kinds, entries, `@metric` functions and `LlmJudge`s."""
    if metrics is None:
        return Selection([], [], [])
    if isinstance(metrics, PathLike) or (isinstance(metrics, str) and "." in metrics):
        return Selection(load_metrics(Path(metrics)), [], [])
    given = [metrics] if isinstance(metrics, str | CodeMetric | LlmJudge) else list(metrics)
    for each in given:
        if callable(each) and not isinstance(each, CodeMetric):
            name = getattr(each, "__name__", each)
            raise InputError(f"metrics: decorate {name} with @opengrade.metric")
    entries = [each.entry if isinstance(each, CodeMetric | LlmJudge) else each for each in given]
    return Selection(
        entries_in(entries, "metrics"),
        [each for each in given if isinstance(each, CodeMetric)],
        [each for each in given if isinstance(each, LlmJudge)],
    )


def policy_of(rules: Rules | None) -> Policy | None:
    if rules is None:
        return None
    return (
        policy_in(dict(rules), "policy") if isinstance(rules, Mapping) else load_policy(Path(rules))
    )
