"""Metrics that are a function in the user's own code."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType
from typing import Any, Generic, ParamSpec, TypeVar, overload

from pydantic import BaseModel

from opengrade.core.encoding import Json, digest, plain
from opengrade.core.errors import InputError
from opengrade.core.item import EvaluationSample, Item, sample_of
from opengrade.core.result import EvaluationResult, fail_min, pass_, scored, skip
from opengrade.core.text import masked
from opengrade.core.threads import call
from opengrade.evaluators.base import FACTS, gold_needed, is_blank
from opengrade.evaluators.computed import Computed
from opengrade.evaluators.metrics import MetricEntry
from opengrade.evaluators.user_loop import TimeLimit
from opengrade.evaluators.verdict import NO_ANSWER, failure, vetted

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

_DEPTH = 5


class CodeMetric(Generic[P, R]):
    """A user's function as a metric. It can still be called as that function."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None,
        threshold: float | None,
        needs_gold: Sequence[str] = (),
    ) -> None:
        self._function = function
        self.name = name or getattr(function, "__name__", type(function).__name__)
        parameters = inspect.signature(function).parameters
        self._wanted = [name for name in parameters if name in _PARAMETERS]
        self._optional = {n for n, each in parameters.items() if each.default is not each.empty}
        if not self._wanted or parameters.keys() - self._optional - _PARAMETERS.keys():
            raise InputError(
                f"the parameters of the metric {self.name} must be among {', '.join(_PARAMETERS)}"
            )
        needed = [needs_gold] if isinstance(needs_gold, str) else list(needs_gold)
        self._stated = list(needed)
        if "expected_output" in set(self._wanted) - self._optional:
            needed.append("expected_output")
        self.needs_gold = needed
        self._gold = gold_needed(self)
        config = {"code_hash": code_hash(function)} | ({"needs_gold": needed} if needed else {})
        self.entry = MetricEntry(
            name=self.name, kind=Computed.kind, threshold=threshold, config=config
        )

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self._function(*arguments, **keywords)

    def changed(
        self, name: str | None, threshold: float | None, needs_gold: Sequence[str]
    ) -> "CodeMetric[P, R]":
        """Returns a copy with whichever of these is given."""
        threshold = self.entry.threshold if threshold is None else threshold
        return CodeMetric(self._function, name or self.name, threshold, needs_gold or self._stated)

    async def computed(self, item: Item, limit: TimeLimit) -> Json:
        """Returns its result, as it travels with the item's output. It never raises."""
        try:
            result = vetted(await limit.run(lambda: self._result(deepcopy(sample_of(item)))))
        except Exception as problem:
            result = failure(problem)
        return asdict(result)

    async def _result(self, sample: EvaluationSample) -> EvaluationResult:
        required = set(self._wanted) - self._optional
        for read, missing in self._gold:
            if is_blank(read(sample)):
                return missing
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
    *, name: str | None = None, threshold: float | None = None, needs_gold: Sequence[str] = ()
) -> Callable[[Callable[P, R]], CodeMetric[P, R]]: ...
def metric(
    function: Callable[P, R] | None = None,
    /,
    *,
    name: str | None = None,
    threshold: float | None = None,
    needs_gold: Sequence[str] = (),
) -> CodeMetric[P, R] | Callable[[Callable[P, R]], CodeMetric[P, R]]:
    """Make a function, plain or async, a metric that runs in your process.

    Its parameters are filled by name: `input`, `expected_output`, `actual_output` (or `output`),
    `documents`, `context`, `metadata`, or the whole `sample`. It returns a bool, a number from 0
    to 1, an `EvaluationResult`, or None to skip the item. The threshold defaults to 0.5.
    An item that lacks any of `needs_gold`, such as `metadata.tone`, is excused.
    """
    if function is None:
        return lambda later: CodeMetric(later, name, threshold, needs_gold)
    return CodeMetric(function, name, threshold, needs_gold)


def code_hash(function: Callable[..., Any]) -> str | None:
    """Covers the source, and the values bound to it: closed over, defaults, or given to `partial`.

    Of the module's globals it covers the plain data and patterns that the function names.
    """
    described = _function(function, _DEPTH)
    return None if described is None else digest(described)[:16]


def _function(function: Any, depth: int) -> Any:
    if isinstance(function, partial):
        return _value([function.func, function.args, function.keywords], depth + 1)
    if inspect.ismethod(function):
        state = getattr(function.__self__, "__dict__", {})
        return [_function(function.__func__, depth), _value(state, depth)]
    inner = inspect.unwrap(function)
    if not inspect.isroutine(inner) and inspect.ismethod(inner.__call__):
        return _function(inner.__call__, depth)
    source = None
    with suppress(OSError, TypeError):  # Typed at a prompt, or not written in Python.
        source = inspect.getsource(inner)
    bound = _bound(inner) if inspect.isfunction(inner) else {}
    return [source, _value(bound, depth)] if bound else source


def _bound(function: Any) -> dict[str, Any]:
    code = function.__code__
    bound = {
        name: masked(value) if isinstance(value, str) else value  # A new key is no new metric.
        for name in _names(code)
        if (value := function.__globals__.get(name)) is not None and _is_data(value, _DEPTH)
    }
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is not None and parameter.default is not parameter.empty:
            bound[name] = parameter.default
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not assigned yet.
            bound[name] = cell.cell_contents
    return bound


def _names(code: CodeType) -> Iterator[str]:
    """Includes those of its comprehensions and inner functions."""
    yield from (name for name in code.co_names if not name.startswith("__"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_data(value: Any, depth: int) -> bool:
    if isinstance(value, dict | list | tuple | set | frozenset):
        members = value.items() if isinstance(value, dict) else value
        return depth > 0 and all(_is_data(each, depth - 1) for each in members)
    return isinstance(value, str | int | float | re.Pattern | None)


def _value(value: Any, depth: int) -> Any:
    """Data counts by value, and any other object by its type, which is alike in every process."""
    if isinstance(value, str | bytes | int | float | None | Enum | PurePath | range):
        return ascii(value)
    if isinstance(value, re.Pattern):
        return [ascii(value.pattern), value.flags]
    if depth > 0:
        if isinstance(value, Mapping):
            return sorted(digest(_value(pair, depth)) for pair in value.items())
        if isinstance(value, list | tuple):
            return [_value(member, depth - 1) for member in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(_value(member, depth - 1)) for member in value)
        if inspect.isfunction(value) or isinstance(value, partial):
            return _function(value, depth - 1)
        if isinstance(value, BaseModel) or is_dataclass(type(value)):
            return _value(getattr(value, "__dict__", {}), depth - 1)
    return type(value).__qualname__
