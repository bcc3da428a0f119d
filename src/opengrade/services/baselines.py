"""Finding a baseline, and bringing one in from an exported file."""

import hashlib
from collections.abc import Iterator
from datetime import timedelta
from typing import BinaryIO

from opengrade.analysis.mismatches import OTHER_GOLD
from opengrade.domain.encoding import Json, digest, to_json
from opengrade.domain.errors import InputError, NotFoundError
from opengrade.domain.identity import Id, Name, Record, Request, now
from opengrade.domain.result import ItemResults
from opengrade.domain.run import Run, RunWarning
from opengrade.domain.summary import Summary
from opengrade.domain.usage import Usage
from opengrade.evaluators.verdict import without_content
from opengrade.pipeline.finalize import summarized
from opengrade.pipeline.plan import QUICK_SHARD_ITEMS, SHARD_BYTES
from opengrade.pipeline.runtime import Runtime
from opengrade.services import gold_claims, run_files, runs, uploads
from opengrade.store.baselines import IMPORTED, accepted, find_run, imported
from opengrade.store.project import ProjectStore
from opengrade.store.shards import Commit, Planned

KEPT_UNUSED = timedelta(days=30)


class RunImport(Request):
    upload_id: Id
    file_name: Name = "the upload"


class ImportedRun(Record):
    id: str


def get(runtime: Runtime, store: ProjectStore, reference: str) -> Run:
    """As `runs.get`, and imported runs by their id, and a name that only a baseline has."""
    found = imported(store).find(reference) if reference.startswith(IMPORTED) else None
    try:
        return found or runs.get(runtime, store, reference)
    except NotFoundError:
        pin = accepted(store).find(digest(reference))
        if pin is None or (found := find_run(store, pin.run_id)) is None:
            raise
        return runs.current(runtime, store, found)


def import_upload(runtime: Runtime, store: ProjectStore, *, request: Json) -> ImportedRun:
    asked = RunImport.model_validate(request)
    with uploads.opened(store, asked.upload_id) as stream:
        return ImportedRun(id=import_run(runtime, store, stream, asked.file_name).id)


def import_run(runtime: Runtime, store: ProjectStore, stream: BinaryIO, name: str) -> Run:
    """Its id follows from its bytes, so the same file is stored once however often it comes."""
    checksum = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    # With the project, as an id alone must tell the operator's token whose run is meant.
    run_id = IMPORTED + digest([store.project_id, checksum])[:20]
    stream.seek(0)
    records = imported(store)
    run = records.find(run_id) or _store(runtime, store, stream, name, run_id)
    differing = gold_claims.adopt(runtime, store, run)

    def use(stored: Run) -> None:
        stored.started_at = now()
        stored.warnings = [each for each in stored.warnings if each.code != OTHER_GOLD]
        if differing:
            message = (
                f"For {differing:,} items, this project already had other gold claims than the "
                "baseline was judged against. `opengrade judge clear-cache --gold` forgets them."
            )
            stored.warnings.append(RunWarning(code=OTHER_GOLD, message=message))

    run = records.update(run_id, use)
    pinned = {pin.run_id for pin in accepted(store).all()}
    for other in list(records.all()):
        if other.started_at < now() - KEPT_UNUSED and other.id not in pinned:
            remove(store, other)
    return run


def remove(store: ProjectStore, run: Run) -> None:
    imported(store).delete(run.id)
    store.shards(run).purge()


def remove_all(store: ProjectStore) -> None:
    accepted(store).clear()
    for run in list(imported(store).all()):
        remove(store, run)


def _store(runtime: Runtime, store: ProjectStore, stream: BinaryIO, name: str, run_id: str) -> Run:
    """Every figure is worked out again from the results: none is taken from the file."""
    with run_files.reading(stream, name) as (told, entries):
        kept = {"items", "evaluators", "options", "dataset_name", "application_version"}
        run = Run(
            id=run_id,
            project_id=store.project_id,
            plan_id="imported",
            trigger="file",
            **{key: getattr(told, key) for key in kept | {"engine_version", "created_at"}},
        )
        run.options.baseline = None
        shards, planned = store.shards(run), list[Planned]()
        try:
            for shard, (lines, rows) in enumerate(_cut(entries, runtime.capture_content)):
                run.shards = shard + 1
                shards.freeze(shard, lines)
                attempt = shards.write_attempt(shard, rows, Summary.of(run.names, shard, rows))
                done = Commit(
                    version=1,
                    generation=1,
                    attempt=attempt,
                    rows=len(rows),
                    usage=Usage(),
                    spent=Usage(),
                )
                if not shards.commit(shard, done):  # The same file, from another caller.
                    winner = shards.commit_of(shard)
                    if winner is None or winner.attempt != attempt:
                        shards.discard_attempt(shard, attempt)
                planned.append({"shard": shard, "items": len(rows)})
            shards.write_manifest(planned)
            final = summarized(store, run, told.stop_reason)
            imported(store).add(run_id, final)
        except InputError:
            shards.purge()
            raise
    return final


def _cut(
    entries: Iterator[run_files.Entry], capture_content: bool
) -> Iterator[tuple[list[bytes], list[ItemResults]]]:
    lines, rows, size = list[bytes](), list[ItemResults](), 0
    for entry in entries:
        results = entry.results
        if not capture_content:
            results = {name: without_content(result) for name, result in results.items()}
        lines.append(to_json(entry.item) + b"\n")
        rows.append(ItemResults(entry.item["id"], results))
        size += len(lines[-1]) + len(to_json(results))
        if len(rows) == QUICK_SHARD_ITEMS or size >= SHARD_BYTES:
            yield lines, rows
            lines, rows, size = [], [], 0
    if rows:
        yield lines, rows
