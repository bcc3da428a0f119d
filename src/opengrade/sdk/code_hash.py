"""A hash of a user's function that changes when what it computes may."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType
from typing import Any

from pydantic import BaseModel

from opengrade.core.encoding import digest
from opengrade.core.text import masked

_DEPTH = 5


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
