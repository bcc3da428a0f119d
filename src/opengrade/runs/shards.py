"""A run's frozen items and their results.

Each attempt at a shard writes its rows under its own id, and becomes the shard's result by one
conditional write. Readers follow that commit, so they never see a half-written or losing attempt.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from math import ceil
from typing import TypedDict

import msgspec
from pydantic import Field

from opengrade.core.encoding import from_json, to_json
from opengrade.core.errors import DamagedError, ErrorType, NotFoundError
from opengrade.core.identity import new_id
from opengrade.core.item import Item
from opengrade.core.lines import read_blob, read_lines
from opengrade.core.models import Record
from opengrade.core.ports import MAX_BODY_BYTES, Row, scan
from opengrade.core.records import clear, if_stored
from opengrade.core.result import ERROR, ItemResults, Result
from opengrade.core.shared_turns import unpacked
from opengrade.core.threads import ahead
from opengrade.core.usage import Usage
from opengrade.core.workspace import Workspace
from opengrade.gate.columns import ScoreColumns
from opengrade.gate.summary import Summary
from opengrade.projects.joined_items import with_output
from opengrade.runs.answers.store import Answers
from opengrade.runs.run import Run

NOT_RUN = Result(
    None, ERROR, "the run ended before this was scored", {"error_type": ErrorType.NOT_RUN.value}
)
# Items' results are stored in blocks. Together they compress to a small part of their size, and
# DynamoDB bills and throttles each record as a kilobyte at least.
BLOCK_ITEMS = 25
_NOT_ASKED = {
    "output_error": "the application has not been asked",
    "outage": ErrorType.NOT_RUN.value,
}
_UNFINISHED = _NOT_ASKED | {"output_error": "the conversation has not ended"}
_SPILLED = b"null"
_blocks = msgspec.json.Decoder(list[ItemResults])
_summaries = msgspec.json.Decoder(Summary)


class Planned(TypedDict):
    shard: int
    items: int


class Commit(Record):
    version: int = 1
    generation: int = 1
    # None when the run was closed before any attempt finished.
    attempt: str | None = None
    rows: int  # Of that attempt, so that a lost one is noticed.
    # A scorer saved its work at its time limit, and another will go on.
    unfinished: bool = False
    # How many scorers in a row have reached that limit without finishing anything.
    stalls: int = 0
    usage: Usage = Field(default_factory=Usage)
    # The part of `usage` that counts against this generation's budget.
    spent: Usage = Field(default_factory=Usage)


class Shards:
    def __init__(self, project: Workspace, run: Run) -> None:
        self._table, self._blobs, self._run = project.table, project.blobs, run
        self._partition, self._root = project.key(f"run#{run.id}"), f"{project.root}/runs/{run.id}"
        self._plan = f"{self._root}/{run.plan_id}"
        self._answers = Answers(project, run)
        self.manifest_key = f"{self._plan}/manifest.json"

    def freeze(self, shard: int, lines: Iterable[bytes]) -> None:
        self._blobs.put(f"{self._plan}/{shard}.jsonl", lines)

    def keep_verdicts(self, shard: int, body: bytes) -> None:
        """Sets aside the baseline's verdicts that the shard may reuse."""
        self._blobs.put(f"{self._plan}/{shard}.verdicts.json", [body])

    def verdicts(self, shard: int) -> bytes:
        return if_stored(read_blob, self._blobs, f"{self._plan}/{shard}.verdicts.json") or b"{}"

    def write_manifest(self, planned: list[Planned]) -> None:
        self._blobs.put(self.manifest_key, [to_json(planned)])

    def write_stage(self, first: int) -> str:
        """Writes a manifest of the run's shards from this one on, and returns its key."""
        key = f"{self._plan}/manifest-{first}-{self._run.shards}.json"
        self._blobs.put(key, [to_json(self.manifest()[first:])])
        return key

    def discard_plan(self) -> None:
        self._blobs.delete(self._plan)

    def manifest(self) -> list[Planned]:
        if self._run.plan_id is None:
            return []
        with self._decoding():
            planned: list[Planned] = from_json(read_blob(self._blobs, self.manifest_key))
        return planned[: self._run.shards]

    def items(self, shard: int, start: int = 0, stop: int | None = None) -> list[Item]:
        """Returns the items as they are scored, with any answers that the run has asked for."""
        items = self.frozen(shard, start, stop)
        if not self._run.has_answer_stage:
            return items
        with self._decoding():
            outputs = self._answers.of(shard, start, stop)
            if self._run.options.simulate and len(outputs) < len(items):
                drafts = self._answers.drafts(shard, start, stop)
                outputs = {n: each.output | _UNFINISHED for n, each in drafts.items()} | outputs
        unanswered = _NOT_ASKED if self._run.options.asks else None
        return [
            with_output(item, output)
            if (output := outputs.get(offset, unanswered)) is not None
            else item
            for offset, item in enumerate(items, start)
        ]

    def frozen(self, shard: int, start: int = 0, stop: int | None = None) -> list[Item]:
        lines = read_lines(self._blobs, f"{self._plan}/{shard}.jsonl")
        with self._decoding():
            if self._run.options.each_turn:
                return list(islice(unpacked(lines), start, stop))
            return [from_json(line) for line in islice(lines, start, stop)]

    def commit_of(self, shard: int) -> Commit | None:
        row = self._table.get(f"{self._partition}#commits", f"{shard:06}")
        return Commit.model_validate_json(row.body) if row else None

    def commits(self) -> dict[int, Commit]:
        rows = scan(self._table, f"{self._partition}#commits")
        return {int(row.sort): Commit.model_validate_json(row.body) for row in rows}

    def write_attempt(self, shard: int, rows: list[ItemResults], summary: Summary) -> str:
        attempt = new_id()
        bodies = {
            f"block#{number:05}": to_json(rows[start : start + BLOCK_ITEMS])
            for number, start in enumerate(range(0, len(rows), BLOCK_ITEMS))
        }
        bodies["summary"] = to_json(summary)
        partition = f"{self._partition}#{shard}"
        for name, body in bodies.items():
            if len(body) > MAX_BODY_BYTES:
                self._blobs.put(self._spill_key(f"{attempt}#{name}"), [body])
                bodies[name] = _SPILLED
        self._table.put_many([Row(partition, f"{attempt}#{k}", body) for k, body in bodies.items()])
        return attempt

    def discard_attempt(self, shard: int, attempt: str) -> None:
        clear(self._table, f"{self._partition}#{shard}", f"{attempt}#")
        self._blobs.delete(self._spill_key(attempt))

    def commit(self, shard: int, commit: Commit) -> bool:
        """Whether this became the shard's result: the commit before it is still the stored one."""
        body = commit.model_dump_json().encode()
        return self._table.put(
            Row(f"{self._partition}#commits", f"{shard:06}", body, commit.version)
        )

    def offer(self, shard: int, commit: Commit, *, closed: bool = False) -> Commit | None:
        """Commits an attempt, or discards it if it loses or the run is `closed`.

        It returns the commit that stands.
        """
        if not closed and self.commit(shard, commit):
            return commit
        winner = self.commit_of(shard)
        # A write that was retried after it had succeeded reports a conflict with itself.
        if commit.attempt and (winner is None or winner.attempt != commit.attempt):
            self.discard_attempt(shard, commit.attempt)
        return winner

    def summary(self, shard: int, commit: Commit | None) -> Summary | None:
        if commit is None or commit.attempt is None:
            return None
        row = self._table.get(f"{self._partition}#{shard}", f"{commit.attempt}#summary")
        if row is None:
            raise self._damaged()
        with self._decoding():
            return _summaries.decode(self._body(row))

    def results(
        self, shard: int, commit: Commit | None, start: int = 0, stop: int | None = None
    ) -> Iterator[ItemResults]:
        """Yields results in the items' order. A shard that no attempt finished gives ERRORs."""
        if commit is None or commit.attempt is None:
            for item in self.frozen(shard, start, stop):
                yield ItemResults(item["id"], dict.fromkeys(self._run.names, NOT_RUN))
            return
        partition, prefix = f"{self._partition}#{shard}", f"{commit.attempt}#block#"
        stop = commit.rows if stop is None else min(stop, commit.rows)
        if start >= stop:
            return
        numbers = range(start // BLOCK_ITEMS, ceil(stop / BLOCK_ITEMS))
        after = f"{prefix}{numbers.start - 1:05}" if numbers.start else None
        blocks = self._table.page(partition, prefix, after=after, limit=len(numbers))
        if [block.sort for block in blocks] != [f"{prefix}{number:05}" for number in numbers]:
            raise self._damaged()
        with self._decoding():
            for number, block in zip(numbers, blocks, strict=True):
                rows, offset = _blocks.decode(self._body(block)), number * BLOCK_ITEMS
                if len(rows) != min(BLOCK_ITEMS, commit.rows - offset):
                    raise self._damaged()
                yield from rows[max(start - offset, 0) : stop - offset]

    def columns(self, shard: int, commit: Commit | None) -> ScoreColumns:
        if summary := self.summary(shard, commit):
            return summary.sheet()
        return ScoreColumns.of(self._run.names, list(self.results(shard, commit)))

    def sheets(self) -> Iterator[ScoreColumns]:
        """Yields the columns of every shard, in order."""
        commits = self.commits()
        return ahead(lambda shard: self.columns(shard, commits.get(shard)), range(self._run.shards))

    def report_progress(self, shard: int, done: int, answered: int) -> None:
        sort = f"{self._run.generation}#{shard}"
        body = to_json({"done": done, "answered": answered})
        self._table.put_many([Row(f"{self._partition}#progress", sort, body)])

    def progress(self) -> tuple[int, int]:
        """Returns how many items are scored, and how many have their answers."""
        rows = scan(self._table, f"{self._partition}#progress", f"{self._run.generation}#")
        parts = [from_json(row.body) for row in rows]
        return sum(each["done"] for each in parts), sum(each.get("answered", 0) for each in parts)

    def purge(self) -> None:
        for suffix in ("commits", "progress", *range(self._run.shards)):
            clear(self._table, f"{self._partition}#{suffix}")
        self._blobs.delete(self._root)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (msgspec.DecodeError, UnicodeError, NotFoundError):
            raise self._damaged() from None

    def _damaged(self) -> DamagedError:
        return DamagedError(
            f"the stored data of run {self._run.id} is damaged or gone; restore the store from a "
            "copy, or delete the run and score the dataset again"
        )

    def _body(self, row: Row) -> bytes:
        spilled = row.body == _SPILLED
        return read_blob(self._blobs, self._spill_key(row.sort)) if spilled else row.body

    def _spill_key(self, sort: str) -> str:
        return f"{self._root}/spilled/{sort.replace('#', '/')}"
