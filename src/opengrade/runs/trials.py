"""Brings together the rows of each item, and works out a run's figures over its trials."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from opengrade.core.encoding import to_json
from opengrade.core.item import split_row_id
from opengrade.core.result import ItemResults
from opengrade.core.spill import Spill
from opengrade.gate.columns import FAILING, ScoreColumns, Value
from opengrade.gate.summary import position
from opengrade.gate.trials import Cell, TrialTally, is_flaky
from opengrade.runs.run import Run
from opengrade.runs.shards import Shards


class ScoredRow(NamedTuple):
    number: int
    item_id: str
    position: str
    marks: tuple[str, ...]
    values: tuple[Value, ...]
    groups: Sequence[list[str]] = ()  # For each key.
    # Hashes of the question and gold, or empty if they cannot have changed.
    asked: Sequence[str] = ()
    admitted: bool = True  # By the candidate's `where`.

    @classmethod
    def of(cls, run: Run, place: str, results: ItemResults) -> "ScoredRow":
        row_id, marks, values = next(ScoreColumns.of(run.names, [results]).rows())
        return cls(0, row_id, place, marks, values)


_rows = msgspec.json.Decoder(ScoredRow)


class ItemRows(Spill):
    """A run's rows by the item that they are trials or turns of, wherever they lie in the run."""

    def gather(self, rows: Iterable[ScoredRow]) -> None:
        for row in rows:
            item = split_row_id(row.item_id).item
            self.put(item, (self.get(item) or b"") + to_json(row) + b"\n")

    def of(self, item: str) -> list[ScoredRow]:
        return _rows.decode_lines(self.get(item) or b"")

    def each(self) -> Iterator[tuple[str, list[ScoredRow]]]:
        return ((item, _rows.decode_lines(body)) for item, body in self.items())


def cells_of(rows: Sequence[ScoredRow]) -> list[list[Cell]]:
    """Returns an item's results, by metric."""
    by_row = [
        [Cell(trial, turn, *result) for result in zip(row.marks, row.values, strict=True)]
        for row in rows
        for _, trial, turn in [split_row_id(row.item_id)]
    ]
    return list(map(list, zip(*by_row, strict=True)))


def scored_rows(shards: Shards) -> Iterator[ScoredRow]:
    for shard, sheet in enumerate(shards.sheets()):
        for offset, (row_id, marks, values) in enumerate(sheet.rows()):
            yield ScoredRow(0, row_id, position(shard, offset), marks, values)


def flaky_marks(shards: Shards) -> Iterator[tuple[str, int]]:
    """Yields the position of each flaky item's first failing row, with the metric's number."""
    with ItemRows() as items:
        items.gather(scored_rows(shards))
        for _, rows in items.each():
            for column, cells in enumerate(cells_of(rows)):
                if is_flaky(cells):
                    yield next(row.position for row in rows if row.marks[column] in FAILING), column


def count_trials(run: Run, shards: Shards) -> None:
    """Sets the run's `trials` and `distinct_items`, and each metric's figures over the trials."""
    tallies = [TrialTally() for _ in run.names]
    with ItemRows() as items:
        items.gather(scored_rows(shards))
        run.distinct_items, run.trials = len(items), 1
        for item, rows in items.each():
            run.trials = max(run.trials, len({split_row_id(row.item_id).trial for row in rows}))
            for column, (tally, cells) in enumerate(zip(tallies, cells_of(rows), strict=True)):
                failing = (row.position for row in rows if row.marks[column] in FAILING)
                tally.add(item, cells, next(failing, ""))
    for name, tally in zip(run.names, tallies, strict=True):
        tally.fill(run.metrics[name], run.trials)
