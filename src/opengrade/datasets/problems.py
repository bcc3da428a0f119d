"""What can be wrong with a file, and one error that names the first several places."""

import re
from collections.abc import Iterable
from typing import Any

from opengrade.core.encoding import text_of
from opengrade.core.errors import InputError
from opengrade.core.text import clipped

MAX_LISTED = 10

# Slips of typing and pasting, which a parser's own message would not lead anyone to.
FENCE = "it has a Markdown fence; remove the lines with ```"
_PASTED = {
    r"^\s*```": FENCE,
    r":\xa0|^ *\xa0": "it has a no-break space; type a plain space in its place",
}
_IN_JSON = {
    r"^\s*(?:#|//|/\*)": "JSON has no comments; remove it",
    r"[{,\[]\s*['“][^'”\n]*['”]\s*:|^\s*['“]": 'JSON needs straight double quotes, as in "key"',
}

# Input past these sizes is refused. Each is far above real use.
MAX_ITEM_CHARS = 16_000_000
MAX_DEPTH = 100
MAX_ID_CHARS = 200
MAX_COLUMNS = 2000
MAX_SHEET_ROWS = 2**20
MAX_FILE_BYTES = 20 * 2**30  # Once decompressed.
MAX_CONFIG_BYTES = 2**20
# Compressed data may grow to the allowance freely, and past it by no more than the ratio.
EXPANSION_ALLOWANCE = 16 * 2**20
MAX_EXPANSION = 500

TOO_LONG = f"the row has over {MAX_ITEM_CHARS:,} characters, the limit for one item"
TOO_DEEP = f"values are nested over {MAX_DEPTH} levels deep, which is the limit"


class CellError(ValueError):
    """A value cannot be read. The message gives the cause and the fix; the caller, the place."""


class Problems:
    def __init__(self, name: str) -> None:
        self.name = name
        self.unit = "row"  # What the file's places are called: lines, rows or items.
        self.found: list[str] = []

    def add(self, number: int, cause: object, column: str | None = None) -> None:
        """Note it, and stop the reading once there are enough to show."""
        place = f"{self.unit} {number}" + (f", column {shown(column)}" if column else "")
        self.found.append(f"{place}: {cause}")
        if len(self.found) == MAX_LISTED:
            raise self.error(f"reading stopped after {MAX_LISTED} problems")

    def error(self, *last: str) -> InputError:
        """All that was noted, and then any problems of the whole file."""
        lines = [f"{self.name}, {each}" for each in self.found]
        return InputError("\n".join([*lines, *(f"{self.name}: {each}" for each in last)]))


def shown(value: Any) -> str:
    """A short, quoted form of a name or value, with control characters escaped."""
    return repr(clipped(text_of(value), 60))


def listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = f" and {len(names) - 40} more" if len(names) > 40 else ""
    return ", ".join(map(shown, names[:40])) + rest


def yaml_cause(line: str, otherwise: str) -> str:
    tab = {r"^ *\t|:\t": "it has a tab where YAML allows only spaces"}
    return f"not valid YAML: {_first(_PASTED | tab, line) or otherwise}"


def json_cause(text: str, position: int, otherwise: str) -> str:
    """What is wrong at this position of the text."""
    start = max(text.rfind("\n", 0, position) + 1, position - 2)
    before, after = text[max(position - 200, 0) : position], text[position : position + 200]
    if (before.rstrip().endswith(",") and after.startswith(("}", "]"))) or re.match(
        r",\s*(?:[}\]]|$)", after
    ):
        return "not valid JSON: a comma has nothing after it; remove it"
    near = text[start:position] + after.partition("\n")[0]
    return f"not valid JSON: {_first(_PASTED | _IN_JSON, near, after) or otherwise}"


def _first(causes: dict[str, str], *texts: str) -> str | None:
    for pattern, cause in causes.items():
        if any(re.search(pattern, text, re.MULTILINE) for text in texts):
            return cause
    return None


def size_refusal(expanded: int, stored: int) -> str | None:
    """Why data that is `stored` bytes on disk and `expanded` when read is too much, if it is."""
    if expanded > MAX_FILE_BYTES:
        return f"it holds over {MAX_FILE_BYTES >> 30} GB, which is the limit; split it"
    if expanded > max(EXPANSION_ALLOWANCE, stored * MAX_EXPANSION):
        return f"it decompresses to over {MAX_EXPANSION} times its size, which is the limit"
    return None


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [each for each in level if isinstance(each, dict | list)]
        if not level:
            return False
        level = [
            member
            for each in level
            for member in (each.values() if isinstance(each, dict) else each)
        ]
    return True
