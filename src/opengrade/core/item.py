"""A dataset's item, and the sample that an evaluator sees of it."""

from dataclasses import dataclass, field
from typing import Any, Required, TypedDict

from opengrade.core.encoding import Json


class Document(TypedDict, total=False):
    """A retrieved chunk. It may hold further keys, such as a parent id for `id_field`."""

    id: str
    title: str
    text: str


class Turn(TypedDict):
    role: str
    content: str


class Output(TypedDict, total=False):
    """What the application produced for one item. A key without a value is left out."""

    id: Required[str]
    actual_output: Any
    # documents, latency_ms, total_tokens, cost_usd, tool_calls, search_query, history
    context: Json
    # Why there is no output, such as the exception of a task. It fails every metric.
    output_error: str
    # Results of metrics that ran in the user's process, by metric name.
    computed: dict[str, Json]


class Item(Output, total=False):
    """A row of a dataset as it is stored, with its inline output if it has one."""

    input: Any
    expected_output: Any
    metadata: Json


@dataclass(frozen=True, slots=True)
class EvaluationSample:
    input: Any = None
    expected_output: Any | None = None
    actual_output: Any | None = None
    context: Any | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


def sample_of(item: Item) -> EvaluationSample:
    get = item.get
    return EvaluationSample(
        get("input"),
        get("expected_output"),
        get("actual_output"),
        get("context"),
        item.get("metadata") or {},
    )
