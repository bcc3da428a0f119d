"""Metrics that are a function in the user's own code."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict
from typing import Any, Generic, ParamSpec, TypeVar, overload

from opengrade.domain.encoding import Json, plain
from opengrade.domain.errors import InputError
from opengrade.domain.metrics import MetricEntry
from opengrade.domain.outcomes import fail_min, pass_, scored, skip
from opengrade.domain.result import EvaluationResult
from opengrade.domain.sample import EvaluationSample, Item, sample_of
from opengrade.evaluators.computed import Computed
from opengrade.evaluators.facts import FACTS, is_blank
from opengrade.evaluators.user_loop import Limit
from opengrade.evaluators.verdict import NO_ANSWER, failure, vetted
from opengrade.sdk.calling import call
from opengrade.sdk.code_hash import code_hash

P = ParamSpec("P")
R = TypeVar("R")

_PARAMETERS: dict[str, Callable[[EvaluationSample], Any]] = {
    "sample": lambda sample: sample,
    "input": lambda sample: sample.input,
    "expected_output": lambda sample: sample.expected_output,
    "actual_output": lambda sample: sample.actual_output,
    "output": lambda sample: sample.actual_output,
    "documents": lambda sample: FACTS["documents"].read(sample) or [],
    "context": lambda sample: sample.context or {},
    "metadata": lambda sample: sample.metadata,
}


class CodeMetric(Generic[P, R]):
    """Still callable as the function that it wraps."""

    def __init__(self, function: Callable[P, R], name: str | None, threshold: float | None) -> None:
        self._function = function
        self.name = name or getattr(function, "__name__", type(function).__name__)
        self.entry = MetricEntry(
            name=self.name,
            kind=Computed.kind,
            threshold=threshold,
            config={"code_hash": code_hash(function)},
        )
        parameters = inspect.signature(function).parameters
        self._wanted = [name for name in parameters if name in _PARAMETERS]
        self._optional = {n for n, each in parameters.items() if each.default is not each.empty}
        if not self._wanted or parameters.keys() - self._optional - _PARAMETERS.keys():
            raise InputError(
                f"the parameters of the metric {self.name} must be among {', '.join(_PARAMETERS)}"
            )

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self._function(*arguments, **keywords)

    async def computed(self, item: Item, limit: Limit) -> Json:
        """Its result, as it travels with the item's output. It never raises."""
        try:
            result = vetted(await limit.run(lambda: self._result(deepcopy(sample_of(item)))))
        except Exception as problem:
            result = failure(problem)
        return asdict(result)

    async def _result(self, sample: EvaluationSample) -> EvaluationResult:
        required = set(self._wanted) - self._optional
        if "expected_output" in required and is_blank(sample.expected_output):
            return skip("expected_output is missing", reason=FACTS["reference"].absent)
        if required & {"actual_output", "output"} and is_blank(sample.actual_output):
            return NO_ANSWER
        value = await call(self._function, **{n: _PARAMETERS[n](sample) for n in self._wanted})
        if isinstance(value, EvaluationResult):
            return value
        if value is None:
            return skip("the metric returned None")
        if isinstance(plain(value), bool):
            return pass_() if value else fail_min()
        return scored(value)


@overload
def metric(function: Callable[P, R], /) -> CodeMetric[P, R]: ...
@overload
def metric(
    *, name: str | None = None, threshold: float | None = None
) -> Callable[[Callable[P, R]], CodeMetric[P, R]]: ...
def metric(
    function: Callable[P, R] | None = None,
    /,
    *,
    name: str | None = None,
    threshold: float | None = None,
) -> CodeMetric[P, R] | Callable[[Callable[P, R]], CodeMetric[P, R]]:
    """Make a function, plain or async, a metric that runs in your process.

    Its parameters are filled by name: `input`, `expected_output`, `actual_output` (or `output`),
    `documents`, `context`, `metadata`, or the whole `sample`. It returns a bool, a number from 0
    to 1, an `EvaluationResult`, or None to skip the item. The threshold defaults to 0.5.
    """
    if function is None:
        return lambda later: CodeMetric(later, name, threshold)
    return CodeMetric(function, name, threshold)
