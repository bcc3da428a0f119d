"""Writes a run as a file, and stores such a file as a run to compare with."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any, BinaryIO

import msgspec
from pydantic import TypeAdapter, ValidationError

from opengrade.core.encoding import Json, digest, from_json, to_json
from opengrade.core.errors import InputError, explain
from opengrade.core.identity import Id, Name, now
from opengrade.core.models import Record, Request
from opengrade.core.result import ERROR, FAIL, PASS, SKIPPED, ItemResults, Result
from opengrade.core.spill import Spill
from opengrade.core.workspace import LOCAL_TRIGGERS, Workspace
from opengrade.datasets.file_bytes import open_bytes
from opengrade.datasets.problems import MAX_ID_CHARS, MAX_ITEM_CHARS, Problems, too_deep
from opengrade.evaluators.metrics import MAX_METRICS
from opengrade.evaluators.verdict import MAX_CODE_CHARS, without_content
from opengrade.gate.summary import Summary
from opengrade.gate.warnings import RunWarning
from opengrade.projects.uploads import opened_upload
from opengrade.runs.baselines.pointers import BASELINES
from opengrade.runs.finalize import ended
from opengrade.runs.format_1 import upgrade_run
from opengrade.runs.gold_claims import adopt_gold_claims
from opengrade.runs.labels.overlay import LABELLED, as_judged
from opengrade.runs.mismatches import OTHER_GOLD
from opengrade.runs.plan import QUICK_SHARD_ITEMS, cut
from opengrade.runs.results import ItemDetail
from opengrade.runs.run import IMPORTED, IMPORTED_RUNS, Origin, Run
from opengrade.runs.shards import Commit, Planned, Shards

KEPT_UNUSED = timedelta(days=30)

FORMAT = 2
MAX_ITEMS = 10_000_000
MAX_LINE_BYTES = 4 * MAX_ITEM_CHARS
_MARKER = "opengrade_run"


class RunImport(Request):
    upload_id: Id
    file_name: Name = "the upload"


class ImportedRun(Record):
    id: str


def import_run(project: Workspace, request: RunImport) -> ImportedRun:
    """Read an upload as an exported run. The task's result holds the id to use as a baseline."""
    with opened_upload(project, request.upload_id) as stream:
        return ImportedRun(id=store_run_file(project, stream, request.file_name).id)


def store_run_file(project: Workspace, stream: BinaryIO, name: str) -> Run:
    """Stores an exported run. Its id follows from its bytes, so a file is stored only once."""
    checksum = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    # With the project, as an id alone must tell the operator's token whose run is meant.
    run_id = IMPORTED + digest([project.id, checksum])[:20]
    stream.seek(0)
    records = IMPORTED_RUNS.of(project)
    run = records.find(run_id) or _store(project, stream, name, run_id)
    differing = adopt_gold_claims(project, run) if project.trigger in LOCAL_TRIGGERS else 0

    def use(stored: Run) -> None:
        stored.started_at = now()
        stored.origin = stored.origin or Origin(run_id=stored.id)
        stored.origin.file = name
        stored.warnings = [each for each in stored.warnings if each.code != OTHER_GOLD]
        if differing:
            message = (
                f"For {differing:,} items, this project already had other gold claims than the "
                "baseline was judged against. `opengrade judge clear-cache --gold` forgets them."
            )
            stored.warnings.append(RunWarning(code=OTHER_GOLD, message=message))

    run = records.update(run_id, use)
    pinned = {pin.run_id for pin in BASELINES.of(project).all()}
    for other in list(records.all()):
        if other.started_at < now() - KEPT_UNUSED and other.id not in pinned:
            remove_import(project, other)
    return run


def remove_import(project: Workspace, run: Run) -> None:
    IMPORTED_RUNS.of(project).delete(run.id)
    Shards(project, run).purge()


def remove_imports(project: Workspace) -> None:
    BASELINES.of(project).clear()
    for run in list(IMPORTED_RUNS.of(project).all()):
        remove_import(project, run)


def _store(project: Workspace, stream: BinaryIO, name: str, run_id: str) -> Run:
    """Every figure is worked out again from the results: none is taken from the file."""
    with read_export(stream, name) as (told, entries):
        kept = {"items", "evaluators", "options", "dataset_name", "application_version", "stopping"}
        run = Run(
            id=run_id,
            project_id=project.id,
            plan_id="imported",
            trigger="file",
            **{key: getattr(told, key) for key in kept | {"engine_version", "created_at"}},
        )
        run.options.baseline, run.simulator = None, told.simulator
        run.origin = Origin(run_id=told.id, verdict=told.own_verdict)
        shards, planned = Shards(project, run), list[Planned]()
        try:
            for shard, part in enumerate(
                cut(entries, QUICK_SHARD_ITEMS, lambda e: len(to_json(e)))
            ):
                rows = [_row(entry, project.runtime.capture_content) for entry in part]
                run.shards = shard + 1
                shards.freeze(shard, (to_json(entry.item) + b"\n" for entry in part))
                attempt = shards.write_attempt(shard, rows, Summary.of(run.names, shard, rows))
                # Another caller may be storing the same file.
                shards.offer(shard, Commit(attempt=attempt, rows=len(rows)))
                planned.append({"shard": shard, "items": len(rows)})
            shards.write_manifest(planned)
            final = ended(project, run, told.stop_reason)
            IMPORTED_RUNS.of(project).add(run_id, final)
        except InputError:
            shards.purge()
            raise
    return final


class ExportedItem(msgspec.Struct):
    item: Json
    results: dict[str, Result]


def _row(entry: ExportedItem, capture_content: bool) -> ItemResults:
    kept = {
        n: each if capture_content else without_content(each) for n, each in entry.results.items()
    }
    return ItemResults(entry.item["id"], kept)


_entries = msgspec.json.Decoder(ExportedItem)


def export_lines(run: Run, details: Iterable[ItemDetail]) -> Iterator[bytes]:
    """Yields the file's lines. The results are the judges' own, and hold the gold claims."""
    yield to_json({_MARKER: FORMAT, "run": run.model_dump(mode="json")}) + b"\n"
    for detail in details:
        results = {line.metric: as_judged(line) for line in detail.results}
        yield to_json(ExportedItem(detail.item, results)) + b"\n"


@contextmanager
def read_export(stream: BinaryIO, name: str) -> Iterator[tuple[Run, Iterator[ExportedItem]]]:
    """The entries raise `InputError` at the first line that is not as it was written."""
    with open_bytes(stream, Problems(name)) as data, Spill() as seen:
        read = iter(partial(data.readline, MAX_LINE_BYTES), b"")
        numbered = ((number, line) for number, line in enumerate(read, 1) if line.strip())
        run = _header(next(numbered, (1, b""))[1].removeprefix(b"\xef\xbb\xbf"), name)

        def entries() -> Iterator[ExportedItem]:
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
    if version not in (1, FORMAT):
        raise InputError(f"{name}: a later opengrade wrote it; upgrade to read it")
    if version == 1:
        with suppress(AttributeError, KeyError, TypeError):  # Validation says what is amiss.
            upgrade_run(header["run"])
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


def _entry(line: bytes, names: list[str], seen: Spill) -> ExportedItem:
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
        if not result.custom:  # No file can say that a person set a result.
            result.metadata.pop(LABELLED, None)
    return entry


def _sound(result: Result) -> bool:
    metadata = result.metadata
    if result.score is None:
        skipped = result.label == SKIPPED
        code = metadata.get("skip_reason", "other") if skipped else metadata.get("error_type")
        short = isinstance(code, str) and len(code) <= MAX_CODE_CHARS
        return short and result.label in (SKIPPED, ERROR)
    return result.label in (PASS, FAIL) and 0 <= result.score <= 1
