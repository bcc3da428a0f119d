"""Runs that ask an application on loopback for their answers."""

import asyncio
import json
import random
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.measure import OPENGRADE, environment, measure

_REPLY = json.dumps({"answer": "The shop is open. " * 10, "documents": ["It is open. " * 30] * 3})


class _Service:
    def __init__(self, latency: float) -> None:
        self.latency, self.calls, self.url = latency, 0, ""

    async def ask(self, request: web.Request) -> web.Response:
        self.calls += 1
        await asyncio.sleep(self.latency)
        return web.json_response(text=_REPLY)


@contextmanager
def _serving(latency: float) -> Iterator[_Service]:
    service, app, loop = _Service(latency), web.Application(), asyncio.new_event_loop()
    app.router.add_post("/ask", service.ask)
    runner = web.AppRunner(app, access_log=None)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    service.url = f"http://127.0.0.1:{runner.addresses[0][1]}/ask"
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield service
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)


def _command(folder: Path, items: int, url: str, concurrency: int) -> list[str]:
    rows = (
        {"id": n, "input": f"Is shop {n} open?", "expected_output": "open"} for n in range(items)
    )
    dataset = sets.write(folder / "items.jsonl", rows)
    how = ["--target", url, "--concurrency", str(concurrency), "--metric", "contains", "--json"]
    return [*OPENGRADE, "run", str(dataset), *how]


def targets(bench: Bench) -> Iterator[Row]:
    """`opengrade run --target` with one check, beside latency x items / concurrency."""
    for size, latency, concurrency in ((1000, 0.2, 8), (1000, 1.0, 40), (100_000, 0.0, 32)):
        folder, items = bench.fresh("targets"), bench.size(size)
        with _serving(latency) as service:
            took = measure(_command(folder, items, service.url, concurrency), folder)
        yield {
            "items": items,
            "latency s": latency,
            "concurrency": concurrency,
            "calls": service.calls,
            "ideal s": latency * items / concurrency,
        } | took.figures()


def kills(bench: Bench) -> Iterator[Row]:
    """A run with 8 calls at once gets `kill -9` at a random call, and is retried."""
    items, chance = bench.size(1000), random.Random(1)
    for _ in range(5):
        folder, at = bench.fresh("kills"), chance.randrange(1, items)
        with _serving(0.02) as service:
            command = _command(folder, items, service.url, 8)
            with subprocess.Popen(
                command, cwd=folder, env=environment(folder), stderr=subprocess.DEVNULL
            ) as process:
                while service.calls < at and process.poll() is None:
                    time.sleep(0.001)
                process.kill()
            measure([*OPENGRADE, "retry", "latest"], folder)
        yield {"items": items, "killed at call": at, "calls repeated": service.calls - items}
