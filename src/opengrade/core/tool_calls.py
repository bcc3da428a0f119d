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
_ERRORS = ("error", "is_error", "isError", "exception", "errorText")
_STATUSES = ("status", "status_code", "statusCode")
_SUCCEEDED = {"true", "ok", "success", "successful", "succeeded", "completed", "done", "executed"}
_FAILED = {"false", "error", "failed", "failure", "denied", "timeout"}
_NO_ERROR = {"", "none", "null", "false", "no", "ok", "0", "na"}
# How frameworks and Python word the result of a tool that raised.
_SAYS_ERROR = re.compile(
    r"\s*(?:[\w.]{0,60}(?:error|exception):|error (?:executing|calling|invoking|running) "
    r"|tool (?:call |execution )?failed\b|mcp error -?\d"
    r"|an error occurred while |traceback \(most recent call last\))",
    re.IGNORECASE,
)

# A call's `status`. The last is for a status that is stated, and not one that we know.
OK, FAILED, UNKNOWN = "ok", "error", "unknown"


def first_of(record: Json, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def call_of(given: Any) -> ToolCall:
    """Returns the call under our own keys. A string is a tool's name."""
    if not isinstance(given, dict):
        return {"name": text_of(given)}
    if isinstance(given.get("tool_call"), dict):  # Azure's.
        given = given | given["tool_call"]
    named = given | given["function"] if isinstance(given.get("function"), dict) else given
    call: ToolCall = {"name": text_of(first_of(named, _NAMES) or "")}
    if (arguments := first_of(named, _ARGUMENTS)) is not None:
        call["arguments"] = _parsed(arguments)
    if (output := first_of(given, _OUTPUTS)) is not None:
        call["output"] = output
    if holds_error(given.get("error")):
        call["error"] = given["error"]
    if status := status_of(given):
        call["status"] = status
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


def holds_error(value: Any) -> bool:
    """Whether the value of a key such as `error` tells of one. `"none"` and `{}` do not."""
    if isinstance(value, str):
        return re.sub(r"[\W_]", "", value).lower() not in _NO_ERROR
    if isinstance(value, dict | list):
        return any(map(holds_error, value.values() if isinstance(value, dict) else value))
    return bool(value)


def status_of(call: Any) -> str | None:
    """Returns `OK`, `FAILED` or `UNKNOWN`, or None if the call does not say how it ended."""
    if not isinstance(call, dict):
        return None
    if any(map(_reports_failure, (call, *map(call.get, _OUTPUTS)))):
        return FAILED
    if call.get("state") in ("output-error", "output-denied"):  # Vercel's.
        return FAILED
    if stated := _stated(call):
        return UNKNOWN if UNKNOWN in stated else OK
    return OK if call.keys() & {"output", "result", *_ERRORS} else None


def _stated(record: Json) -> set[str]:
    keys = ("success", "ok", *_STATUSES)
    return {_meaning(record[key]) for key in keys if record.get(key) not in (None, "")}


def _meaning(status: Any) -> str:
    word = str(status).strip().lower()
    if word in _SUCCEEDED or re.fullmatch(r"2\d\d", word):
        return OK
    return FAILED if word in _FAILED or re.fullmatch(r"[45]\d\d", word) else UNKNOWN


def _reports_failure(report: Any) -> bool:
    if report is None:
        return False
    match report:
        case [{"type": "text", "text": str(text)}]:  # A result as MCP and Anthropic wrap it.
            report = text
    if isinstance(report, str):
        if not report.lstrip().startswith("{"):
            return bool(_SAYS_ERROR.match(report))
        with suppress(ValueError, RecursionError):
            report = from_json(report)
    if not isinstance(report, dict):
        return False
    errors = [report[key] for key in _ERRORS if key in report]
    return FAILED in _stated(report) or any(map(holds_error, errors))
