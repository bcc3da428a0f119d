"""A Python function as the application."""

import inspect
import os
import sys
import sysconfig
import time
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

from opengrade.applications.asking import TOLD, Application, Question
from opengrade.applications.failures import (
    AnswerFailedError,
    OutageError,
    UnfitError,
    misfit,
    of_exception,
)
from opengrade.applications.streams.protocols import read_yielded
from opengrade.core.encoding import Json, digest
from opengrade.core.errors import InputError
from opengrade.core.text import masked
from opengrade.core.threads import call, in_thread
from opengrade.datasets import read_output_records
from opengrade.datasets.returned import Returned, expected
from opengrade.evaluators.user_loop import OverdueError, apart, here
from opengrade.sdk.answers import answer_of, record_of, reported

TaskFunction = Callable[..., Any]

TASK_SECONDS = 900.0
RETRIEVER = "the retriever"


@dataclass
class TaskApplication(Application):
    task: TaskFunction
    concurrency: int
    timeout: float | None = None
    # The task returns documents, not an answer.
    retrieves: bool = False
    # Async code runs on the caller's event loop, and not on the lasting one for users' code.
    own_loop: bool = False
    # Keyword arguments for every call.
    variant: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not callable(self.task):
            raise InputError("the task must be a function that takes an item's input")
        name = getattr(self.task, "__name__", type(self.task).__name__)
        self.label = f"{RETRIEVER if self.retrieves else 'the task'} {name}"
        self.fingerprint = digest(_definition(self.task))
        self._extras = _extras(self.task)
        _check_takes(self.task, self.variant)
        self.sessions = "given" if "session_id" in self._extras else None
        self.takes_history = "history" in self._extras

    async def reply(self, question: Question) -> Json:
        extras = {name: getattr(question, name) for name in self._extras}
        given, keywords = deepcopy((question.input, extras | self.variant))
        context: Json = {}
        token = reported.set(context)
        seconds = TASK_SECONDS if self.timeout is None else self.timeout

        async def answered() -> Returned:
            started = time.perf_counter()
            answer = await self._drained(await call(self.task, given, **keywords), question)
            context["latency_ms"] = round((time.perf_counter() - started) * 1000, 3)
            return answer

        try:
            answer = await (here if self.own_loop else apart)(answered, seconds)
            record = {"id": "reply", **record_of(answer, context)}
            (output,) = read_output_records([record], name="what it returned")
        except OverdueError:
            raise AnswerFailedError(f"the task took over {seconds:g} s") from None
        except UnfitError as problem:
            raise misfit(f"the task's stream cannot be read: {problem}") from None
        except OutageError:
            raise
        except Exception as problem:
            why = masked(
                f"the task failed{_place_of(problem)} with {type(problem).__name__}: {problem}"
            )
            raise of_exception(problem, why) from None
        finally:
            reported.reset(token)
        if "output_error" in output:
            raise AnswerFailedError(output["output_error"])
        return {"actual_output": output.get("actual_output"), "context": output.get("context", {})}

    async def _drained(self, value: Any, question: Question) -> Returned:
        """A streamed answer is joined, and counts in the latency."""
        returned = Returned(value, {}) if self.retrieves else answer_of(value, question.answer_keys)
        output = returned.answer
        if isinstance(output, AsyncIterator):
            output = [part async for part in output]
        elif isinstance(output, Iterator):
            output = await in_thread(lambda: list(returned.answer))
        if self.retrieves:
            return Returned(None, {"documents": output})
        if output is returned.answer:
            return returned
        said, context = expected(read_yielded(output), question.answer_keys)
        given = {key: each for key, each in returned.context.items() if each is not None}
        return Returned(said, context | given)


def _place_of(problem: BaseException) -> str:
    """Returns " at FILE:LINE" for the user's innermost frame, which says more than a library's."""
    ours = str(Path(__file__).parents[1])
    libraries = tuple(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib"))
    frames = [
        frame
        for frame in traceback.extract_tb(problem.__traceback__)
        if not frame.filename.startswith(ours + os.sep)
    ]
    own = [frame for frame in frames if not frame.filename.startswith((*libraries, "<frozen"))]
    # An application that is installed lies among the libraries.
    installed = [frame for frame in frames if frame.filename.startswith(libraries[1:])]
    if not (own or installed):
        return ""
    frame = own[-1] if own else installed[0]
    path = Path(frame.filename)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(path.name)
    return f" at {shown.as_posix()}:{frame.lineno}"


def named_function(reference: str, place: str, folder: Path | None = None) -> TaskFunction:
    """Imports `module:function` or `file.py:function`, from `folder` or the working folder."""
    folders = [each for each in (folder, Path.cwd()) if each]
    sys.path[:0] = {str(each): None for each in folders if str(each) not in sys.path}
    path, is_file, inner = reference.rpartition(".py:")
    try:
        name = f"{_module_of(Path(f'{path}.py'), folders)}:{inner}" if is_file else reference
        function: TaskFunction = resolve_name(name.replace("/", "."))
    except (Exception, SystemExit) as problem:
        raise InputError(f"{place} {reference}: {type(problem).__name__}: {problem}") from None
    if not callable(function):
        raise InputError(f"{place} {reference}: write module:function")
    return function


def _module_of(path: Path, folders: list[Path]) -> str:
    """Returns a name that imports this very file, and no other that is called the same."""
    file = next((each / path for each in folders if (each / path).is_file()), path).resolve(True)
    name = ".".join(path.with_suffix("").parts)
    with suppress(ImportError, ValueError):
        usual = all(map(str.isidentifier, name.split("."))) and find_spec(name)
        if usual and usual.origin and Path(usual.origin).resolve() == file:
            sys.path.append(str(file.parent))
            return name
    name = f"file_{digest(str(file))[:12]}"
    if name not in sys.modules:
        sys.path.insert(0, str(file.parent))  # As for a script, which may import those beside it.
        spec = cast(Any, spec_from_file_location(name, file))
        sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return name


def _definition(task: Any) -> Any:
    """Its own source, but none of its state, which changes as it answers."""
    task = inspect.unwrap(task.func if isinstance(task, partial) else task)
    task = task if inspect.isroutine(task) else type(task)
    if task.__name__ == "<lambda>":  # Its source would be the whole line.
        return task.__code__.co_names
    with suppress(OSError, TypeError):  # Typed at a prompt, or not written in Python.
        return masked(inspect.getsource(task))
    return task.__name__


def _check_takes(task: TaskFunction, variant: Json) -> None:
    for key in variant:
        if key in TOLD:
            raise InputError(f"{key} is given to a task by each item, so it cannot be varied")
        try:
            inspect.signature(task).bind_partial(None, **{key: None})
        except (TypeError, ValueError):
            raise InputError(
                f"the task takes no keyword argument {key}; write it as def task(input, {key})"
            ) from None


def _extras(task: TaskFunction) -> list[str]:
    """What the task asks for by name, beside the input. It never gets the reference."""
    try:
        names = list(inspect.signature(task).parameters)[1:]
    except ValueError:  # A built-in without a signature.
        return []
    return [name for name in names if name in ("history", "metadata", "item_id", "session_id")]
