"""What is wrong with a file, gathered so that one error names the first several places."""

from collections.abc import Iterable
from typing import Any

from opengrade.core.encoding import text_of
from opengrade.core.errors import InputError
from opengrade.core.text import clipped

MAX_LISTED = 10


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
