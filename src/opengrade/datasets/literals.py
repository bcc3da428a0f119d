"""Lists and objects that were saved as text: JSON, or the repr of Python or NumPy."""

import ast
import json
import re
import warnings
from typing import Any

import msgspec

from opengrade.core.encoding import Json, clean_text, from_json, plain, to_json
from opengrade.datasets.problems import MAX_DEPTH, TOO_DEEP, CellError, shown, too_deep

_STRING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_TOKEN = re.compile(
    rf"""(?P<value>{_STRING}|\}})(?P<gap>\s*+(?=['"{{]))?"""
    r"|(?P<wrapper>\b(?:np\.\w+|array)(?=\()|,\s*dtype=[^)]*+)"
    r"|(?P<nan>\bnan\b)|(?P<cut>\.\.\.)",
    re.DOTALL,
)
_OPENS_LIST = re.compile(r"""\s*(?:array\()?\[\s*(?:['"{\]]|\[\s*['"]|[\w.]+\()""")
_TUPLE = re.compile(rf"\s*\((\s*(?:{_STRING})\s*,.*)\)\s*", re.DOTALL)
_UNREADABLE = "it starts like a list but is cut off or malformed; write it as JSON"


def parse_json(text: str) -> Any:
    """JSON as storable data. Raises `json.JSONDecodeError`, or `CellError` past a limit."""
    try:
        try:
            value, odd = from_json(text), "\\u0000" in text
        except (msgspec.DecodeError, UnicodeError):
            # Python writes NaN and lone surrogates, and only its own parser reads them.
            value, odd = json.loads(text, strict=False), True
    except RecursionError:
        raise CellError(TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise CellError("a number has too many digits") from None
    if text.count("[") + text.count("{") > MAX_DEPTH and too_deep(value):
        raise CellError(TOO_DEEP)
    return plain(value) if odd else value


def parse_row(text: str) -> Any:
    """As `parse_json`, but a key with two values is an error, where a parser keeps the last."""
    value = parse_json(text)
    # A dropped member takes its colon with it, so few rows need the slow parser that can tell.
    if text.count(":") != to_json(value).count(b":") or "\\u003" in text:
        json.loads(text, strict=False, object_pairs_hook=_each_once)
    return value


def repeated_key(key: str) -> str:
    return f"the key {shown(key)} appears twice, with different values; remove one"


def _each_once(pairs: list[tuple[str, Any]]) -> Json:
    members: Json = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise CellError(repeated_key(clean_text(key)))
        members[key] = value
    return members


def structure(value: Any) -> Any:
    """The list or object that a string spells, or else the value as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", "array([")):
        return value
    try:
        return parse_json(value)
    except json.JSONDecodeError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # About escapes such as \d.
            return plain(
                ast.literal_eval(
                    _Documents().visit(
                        ast.parse(_TOKEN.sub(_as_python, value.strip()), mode="eval")
                    )
                )
            )
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value


class _Documents(ast.NodeTransformer):
    """Reads LangChain's `Document(page_content=...)` as an object of its keywords."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if getattr(node.func, "id", None) != "Document" or node.args:
            return node
        keys: list[ast.expr | None] = [ast.Constant(each.arg) for each in node.keywords]
        return ast.Dict(keys, [each.value for each in node.keywords])


def spelled_list(text: str) -> list[Any] | None:
    """The list that the text spells, or None for prose, such as `[1] See the guide`."""
    if members := _TUPLE.fullmatch(text):
        value = structure(f"[{members[1]}]")
        return value if isinstance(value, list) else None
    if not _OPENS_LIST.match(text):
        return None
    value = structure(text)
    if isinstance(value, list):
        return value
    if text.rstrip().endswith("]") or "]" not in text:
        raise CellError(_UNREADABLE)
    return None


def _as_python(token: re.Match[str]) -> str:
    if token["cut"]:
        raise ValueError("NumPy left out the middle of the array")
    if token["value"]:
        # NumPy puts no commas between members, and Python would join the strings into one.
        return token["value"].replace("\n", "\\n") + ("" if token["gap"] is None else ",")
    return "None" if token["nan"] else ""
