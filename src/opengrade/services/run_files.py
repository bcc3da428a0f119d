"""A run as a file: JSON Lines, with the run on the first line and then an item on each."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import msgspec
from pydantic import TypeAdapter, ValidationError

from opengrade.datasets.limits import MAX_ID_CHARS, MAX_ITEM_CHARS, too_deep
from opengrade.datasets.problems import Problems
from opengrade.datasets.streams import open_bytes
from opengrade.domain.encoding import Json, from_json, to_json
from opengrade.domain.errors import InputError, explain
from opengrade.domain.identity import Name
from opengrade.domain.metrics import MAX_METRICS
from opengrade.domain.result import ERROR, FAIL, PASS, SKIPPED, Result
from opengrade.domain.run import Run
from opengrade.evaluators.verdict import MAX_CODE_CHARS
from opengrade.spill import Spill

FORMAT = 1
MAX_ITEMS = 10_000_000
MAX_LINE_BYTES = 4 * MAX_ITEM_CHARS
_MARKER = "opengrade_run"


class Entry(msgspec.Struct):
    item: Json
    results: dict[str, Result]


_entries = msgspec.json.Decoder(Entry)


def lines(run: Run, details: Iterable[Json]) -> Iterator[bytes]:
    """`details` have the shape of `ItemDetail`. The judges' results hold the gold claims."""
    yield to_json({_MARKER: FORMAT, "run": run.model_dump(mode="json")}) + b"\n"
    for detail in details:
        results = {
            line["metric"]: {key: line[key] for key in Result.__struct_fields__ if key in line}
            for line in detail["results"]
        }
        yield to_json({"item": detail["item"], "results": results}) + b"\n"


@contextmanager
def reading(stream: BinaryIO, name: str) -> Iterator[tuple[Run, Iterator[Entry]]]:
    """The entries raise `InputError` at the first line that is not as it was written."""
    with open_bytes(stream, Problems(name)) as data, Spill() as seen:
        read = iter(partial(data.readline, MAX_LINE_BYTES), b"")
        numbered = ((number, line) for number, line in enumerate(read, 1) if line.strip())
        run = _header(next(numbered, (1, b""))[1].removeprefix(b"\xef\xbb\xbf"), name)

        def entries() -> Iterator[Entry]:
            count = 0
            for count, (number, line) in enumerate(numbered, 1):
                try:
                    if count > run.items:
                        raise ValueError(f"the run has only {run.items:,} items")
                    yield _entry(line, run.names, seen)
                except (ValueError, RecursionError) as problem:
                    raise InputError(f"{name}: line {number}: {problem}") from None
            if count < run.items:
                raise InputError(f"{name}: it is cut off, at {count:,} of {run.items:,} items")

        yield run, entries()


def _header(line: bytes, name: str) -> Run:
    try:
        header: Any = from_json(line)
        version = header[_MARKER]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{name}: it is not an exported run; make one with `opengrade export RUN`"
        ) from None
    if version != FORMAT:
        raise InputError(f"{name}: a later opengrade wrote it; upgrade to read it")
    try:
        run = Run.model_validate(header.get("run"))
        names = TypeAdapter(list[Name]).validate_python(run.names)
    except ValidationError as problem:
        raise InputError(f"{name}: line 1: {explain(problem)[:500]}") from None
    if not (names == run.names and 0 < len(set(names)) == len(names) <= MAX_METRICS):
        raise InputError(f"{name}: a run needs 1 to {MAX_METRICS} metrics, each with its own name")
    if not 0 < run.items <= MAX_ITEMS:
        raise InputError(f"{name}: a run file holds 1 to {MAX_ITEMS:,} items")
    return run


def _entry(line: bytes, names: list[str], seen: Spill) -> Entry:
    entry = _entries.decode(line)
    item = entry.item
    if not (isinstance(item_id := item.get("id"), str) and 0 < len(item_id) <= 2 * MAX_ID_CHARS):
        raise ValueError("the item has no valid id")
    if not seen.add(item_id):
        raise ValueError("an earlier item has the same id")
    if entry.results.keys() != set(names):
        raise ValueError("the item needs one result for each of the run's metrics")
    if too_deep([item, *(result.metadata for result in entry.results.values())]):
        raise ValueError("its values are nested too deeply")
    entry.results = {name: entry.results[name] for name in names}
    for name, result in entry.results.items():
        if not _sound(result):
            raise ValueError(f"the result of {name} is not valid")
    return entry


def _sound(result: Result) -> bool:
    metadata = result.metadata
    if result.score is None:
        skipped = result.label == SKIPPED
        code = metadata.get("skip_reason", "other") if skipped else metadata.get("error_type")
        short = isinstance(code, str) and len(code) <= MAX_CODE_CHARS
        return short and result.label in (SKIPPED, ERROR)
    return result.label in (PASS, FAIL) and 0 <= result.score <= 1
