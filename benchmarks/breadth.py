"""Every file format and command, on a small and a large input."""

import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.measure import OPENGRADE, VERDICTS, measure

SIZES = (100, 20_000)
_COMMANDS = (
    "compare next main",
    "compare next main --group-by team",
    "gate next --baseline main",
    "report next --baseline main --output report.html",
    "report next --baseline main --output report.md",
    "report next --output junit.xml",
    "results next",
    "results next --format csv",
    "results next --label fail --metric latency",
    "export main --output main.jsonl.gz",
    "gate next --baseline main.jsonl.gz",
    "runs",
    "delete next",
)
_EVALUATE = """
import sys, opengrade
items = [{"input": f"q{n}", "expected_output": f"q{n}"} for n in range(int(sys.argv[1]))]
assert opengrade.evaluate(items, lambda question: question, ["exact_match"]).passed
"""


def formats(bench: Bench) -> Iterator[Row]:
    """Writing with `convert`, and reading with a run of one check. An item is 2 kB."""
    for items in map(bench.size, SIZES):
        folder = bench.fresh("formats")
        rows = list(sets.tickets(items))
        source = sets.write(folder / "d.jsonl", rows)
        (folder / "d.jsonl.gz").write_bytes(gzip.compress(source.read_bytes(), 1))
        (folder / "d.json").write_text(json.dumps(rows, indent=2))
        parquet.write_table(pa.Table.from_pylist(rows), folder / "d.parquet")
        _write_trec(folder, items)
        for ending in ("csv", "xlsx"):
            yield _timed(folder, items, f"convert d.jsonl d.{ending}")
        for ending in ("jsonl", "jsonl.gz", "json", "csv", "xlsx", "parquet"):
            yield _timed(folder, items, f"run d.{ending} --metric contains")
        yield _timed(folder, items, "run d.trec --qrels d.qrels --metric ndcg")


def commands(bench: Bench) -> Iterator[Row]:
    """On two runs of eight checks, whose items have no ids."""
    for items in map(bench.size, SIZES):
        folder = bench.fresh("commands")
        yield from two_runs(folder, items)
        for command in _COMMANDS:
            yield _timed(folder, items, command)
        took = measure([sys.executable, "-c", _EVALUATE, items], folder)
        yield {"items": items, "work": "opengrade.evaluate, with a task"} | took.figures()


def two_runs(folder: Path, items: int) -> list[Row]:
    """Store the runs `main` and `next` in the folder's home."""
    (folder / "checks.yaml").write_bytes(sets.CHECKS.read_bytes())
    sets.write(folder / "d.jsonl", sets.searches(items, ids=False))
    sets.write(folder / "answers.jsonl", sets.searches(items, release=1, ids=False))
    return [
        _timed(folder, items, f"run d.jsonl --metrics checks.yaml {options}")
        for options in ("--name main", "--outputs answers.jsonl --name next")
    ]


def _timed(folder: Path, items: int, command: str) -> Row:
    took = measure([*OPENGRADE, *command.split()], folder, exits=VERDICTS)
    return {"items": items, "work": command} | took.figures()


def _write_trec(folder: Path, queries: int) -> None:
    ranked = (f"q{q} Q0 d{q + n} {n} {1 / n} run\n" for q in range(queries) for n in range(1, 21))
    (folder / "d.trec").write_text("".join(ranked))
    (folder / "d.qrels").write_text("".join(f"q{q} 0 d{q + 2} 1\n" for q in range(queries)))
