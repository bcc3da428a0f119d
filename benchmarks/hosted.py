"""A hosted model, which takes seconds to reply and serves hundreds of calls, and a local one."""

import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.providers import Bucket, reply_seconds
from benchmarks.side_by_side import score_with
from tests.support.stub_judge import Json, Reply, StubJudge, agree, size_of

LATENCY = 2.0
CALLS_AT_ONCE = 256
OUTPUT_WEIGHT = 5  # An output token costs about this many input tokens.
# Items at once: enough to fill the model's slots.
BEST_SETTINGS = {"deepeval": 128, "ragas": 128}


class Model:
    """A `StubJudge.respond` with uneven replies, a number of slots, a queue, and quotas."""

    def __init__(self, latency: float, slots: int, *limits: Bucket) -> None:
        self._latency, self._limits = latency, limits
        self._slots = ThreadPoolExecutor(slots)  # Unlike a semaphore, it serves in order.
        self._lock = threading.Lock()
        self._draw = random.Random(0)
        self.served = self.refused = self.input_tokens = self.output_tokens = 0
        self.longest_wait = 0.0
        self.seconds = 0.0  # From the first call to the last reply.
        self._began: float | None = None

    def __call__(self, request: Json) -> Reply:
        reply, arrived = agree(request), time.monotonic()
        read, written = size_of(request) // 4, len(reply.content) // 4
        with self._lock:
            self._began = self._began or arrived
            for limit in self._limits:
                admitted, headers = limit.rule(time.monotonic(), read + written)
                reply.headers |= headers
                if not admitted:
                    self.refused += 1
                    return Reply("Rate limit reached", 429, headers=reply.headers)
            self.served += 1
            self.input_tokens += read
            self.output_tokens += written
            seconds = reply_seconds(self._draw, self._latency)
        self._slots.submit(time.sleep, seconds).result()
        self.longest_wait = max(self.longest_wait, time.monotonic() - arrived)
        self.seconds = time.monotonic() - self._began
        return reply


def hosted(bench: Bench) -> Iterator[Row]:
    """A first run, with each tool at its default concurrency. Ragas is left out of the largest."""
    for dataset in _datasets(bench):
        items = sum(1 for _ in sets.read(dataset))
        peers = []
        for tool in _tools(bench, items):
            row = _first_run(bench, tool, dataset)
            if tool != "opengrade":
                peers.append(row["wall s"])
            yield row | {"of the best peer": row["wall s"] / min(peers) if peers else "no peer"}


def tuned(bench: Bench) -> Iterator[Row]:
    """The same, with each peer taking 128 items at once."""
    for dataset in _datasets(bench):
        for tool in _tools(bench, sum(1 for _ in sets.read(dataset))):
            if tool in BEST_SETTINGS:
                yield _first_run(bench, tool, dataset, ITEMS_AT_ONCE=str(BEST_SETTINGS[tool]))


def quota(bench: Bench) -> Iterator[Row]:
    """A run under a quota that is enforced by the second, on the real clock."""
    dataset = sets.write(bench.work / "quota.jsonl", sets.tickets(bench.size(400)))
    for unit, per_minute in (("requests", 2400), ("tokens", 1_200_000)):
        limit = Bucket(unit, per_minute, burst=1)
        model = Model(LATENCY, CALLS_AT_ONCE, limit)
        took = _against(model, bench, "opengrade", dataset)
        used = model.served if unit == "requests" else model.input_tokens + model.output_tokens
        yield {
            "limit a minute": f"{per_minute:,} {unit}",
            "of the limit": used / (per_minute * model.seconds / 60),
            "refused": model.refused / (model.refused + model.served),
        } | took


def local(bench: Bench) -> Iterator[Row]:
    """Two slots and a queue. Replies take 0.2 s and may take 6: as 4 s are to the default 120."""
    dataset = sets.write(bench.work / "local.jsonl", sets.tickets(bench.size(30)))
    for name, setting in (("default", {}), ("2", {"LLM_MAX_CONCURRENCY": "2"})):
        model = Model(0.2, 2)
        # Without retries a timeout costs a score, which `score_with` does not accept.
        strict = {"LLM_TIMEOUT": "6", "LLM_MAX_RETRIES": "0"}
        took = _against(model, bench, "opengrade", dataset, **strict, **setting)
        served = {"longest call s": model.longest_wait, "first call to last reply s": model.seconds}
        yield {"LLM_MAX_CONCURRENCY": name} | served | took


def _datasets(bench: Bench) -> Iterator[Path]:
    yield sets.write(bench.work / "few.jsonl", sets.tickets(bench.size(10)))
    yield bench.dataset or sets.write(bench.work / "small.jsonl", sets.tickets(bench.size(100)))
    yield sets.write(bench.work / "tickets.jsonl", sets.tickets(bench.size(1000)))


def _tools(bench: Bench, items: int) -> list[str]:
    """The peers first. On 1,000 items Ragas would take a quarter of an hour."""
    tools = [tool for tool in bench.tools if tool != "ragas" or items < 1000]
    return sorted(tools, key="opengrade".__eq__)


def _first_run(bench: Bench, tool: str, dataset: Path, **variables: str) -> Row:
    limits = Bucket("requests", 10_000, reports=True), Bucket("tokens", 10_000_000, reports=True)
    model = Model(LATENCY, CALLS_AT_ONCE, *limits)
    took = _against(model, bench, tool, dataset, **variables)
    items = sum(1 for _ in sets.read(dataset))
    return {
        "items": items,
        "tool": tool,
        "input tokens an item": model.input_tokens / items,
        "output tokens an item": model.output_tokens / items,
        "bill an item": (model.input_tokens + OUTPUT_WEIGHT * model.output_tokens) / items,
        "429s": model.refused,
    } | took


def _against(model: Model, bench: Bench, tool: str, dataset: Path, **variables: str) -> Row:
    with StubJudge() as judge:
        judge.respond = model
        folder, cached = bench.fresh(tool), tool == "opengrade"
        return score_with(bench, tool, judge, dataset, folder, variables, cached=cached).figures()
