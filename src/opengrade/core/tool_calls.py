"""A tool call's name, arguments and outcome, under the keys that each framework gives them."""

import re
from contextlib import suppress
from typing import Any

from opengrade.core.encoding import Json, from_json, text_of
from opengrade.core.item import ToolCall

_NAMES = ("name", "tool_name", "toolName", "tool", "function")
_ARGUMENTS = (
    "arguments",
    "args",
    "input",
    "input_parameters",
    "inputParameters",
    "parameters",
    "params",
    "kwargs",
    "tool_input",
)
_OUTPUTS = ("output", "result", "response", "content")
_ERRORS = ("error", "is_error", "isError", "exception")
_SUCCEEDED = {"true", "ok", "success", "succeeded", "completed"}
_FAILED = {"error", "failed", "failure", "denied", "timeout"}
_SAYS_ERROR = re.compile(r"\s*\w{0,40}(error|exception):", re.IGNORECASE)


def first_of(record: Json, keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def call_of(given: Any) -> ToolCall:
    """Returns the call under our own keys. A string is a tool's name."""
    if not isinstance(given, dict):
        return {"name": text_of(given)}
    named = given | given["function"] if isinstance(given.get("function"), dict) else given
    call: ToolCall = {"name": text_of(first_of(named, _NAMES) or "")}
    if (arguments := first_of(named, _ARGUMENTS)) is not None:
        call["arguments"] = _parsed(arguments)
    if (output := first_of(given, _OUTPUTS)) is not None:
        call["output"] = output
    if given.get("error"):
        call["error"] = given["error"]
    if (outcome := succeeded(given)) is not None:
        call["status"] = "ok" if outcome else "error"
    return call


def signature(call: ToolCall) -> str:
    """Returns the call as in `refund({"order":7})`."""
    return call["name"] + (f"({text_of(call['arguments'])})" if "arguments" in call else "")


def result_text(call: ToolCall) -> str:
    """Returns what the tool gave back, and any error."""
    parts = call.get("output"), call.get("error")
    return "\n".join(text_of(part) for part in parts if part is not None)


def _parsed(arguments: Any) -> Any:
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            if isinstance(value := from_json(arguments.strip() or "{}"), dict):
                return value
    return arguments


def _reports_failure(report: Any) -> bool:
    if isinstance(report, str):
        if not report.lstrip().startswith("{"):
            return bool(_SAYS_ERROR.match(report))
        with suppress(ValueError):
            report = from_json(report)
    if not isinstance(report, dict):
        return False
    flags = [str(report.get(key)).strip().lower() for key in ("success", "ok")]
    errors = [str(report.get(key) or False).strip().lower() for key in _ERRORS]
    failed = str(report.get("status")).strip().lower() in _FAILED
    return failed or "false" in flags or any(each != "false" for each in errors)


def succeeded(call: Any) -> bool | None:
    """Returns None if the call does not say how it ended."""
    if not isinstance(call, dict):
        return None
    if any(map(_reports_failure, (call, *map(call.get, _OUTPUTS)))):
        return False
    stated = [call[key] for key in ("success", "ok", "status") if call.get(key) is not None]
    if stated:
        return all(str(each).strip().lower() in _SUCCEEDED for each in stated)
    return True if call.keys() & {"output", "result", *_ERRORS} else None
