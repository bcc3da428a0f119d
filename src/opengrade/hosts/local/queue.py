"""A server's jobs, kept in the table so that they survive a restart."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock, Timeout

from opengrade.core.encoding import from_json, to_json
from opengrade.core.errors import outline
from opengrade.core.identity import new_id
from opengrade.core.ports import Job, Row, Table
from opengrade.core.threads import Background

# Live scoring has a lane of its own, so that its backlog holds up no import or deletion.
LANES = GENERAL, LIVE = "jobs", "jobs#live"
DEAD = "jobs#dead"
WORKERS = 4  # In each lane.
RETRY_SECONDS = (5, 30, 120)
DEAD_SECONDS = 14 * 86400

logger = logging.getLogger(__name__)


class TableQueue(Background):
    """Jobs run while it is entered, in whichever of the home's servers holds the lock."""

    def __init__(self, table: Table, lock: Path, run: Callable[[Job], None]) -> None:
        self._table, self._run = table, run
        self._lock = FileLock(lock, thread_local=False)
        self._wake = threading.Event()
        super().__init__()

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._wake.set()
        super().__exit__()

    def submit(self, job: Job, delay: float = 0, failures: int = 0) -> None:
        sort = f"{time.time() + delay:017.6f}#{new_id()}"
        lane = LIVE if job.name.startswith("live.") else GENERAL
        self._table.put(Row(lane, sort, to_json({"job": job, "failures": failures})))
        self._wake.set()

    def _watch(self) -> None:
        lanes: dict[str, dict[str, Future[None]]] = {lane: {} for lane in LANES}
        with ThreadPoolExecutor(WORKERS * len(LANES)) as pool:
            while not self._closed.is_set():
                self._wake.clear()
                for lane in LANES:
                    # Before reading, so that a row whose job has just ended is not run again.
                    running = lanes[lane] = {s: j for s, j in lanes[lane].items() if not j.done()}
                    for row in self._due(lane):
                        if row.sort not in running and len(running) < WORKERS:
                            running[row.sort] = pool.submit(self._work, row)
                            running[row.sort].add_done_callback(self._ended)
                self._wake.wait(0.5)
        self._lock.release(force=True)

    def _ended(self, job: Future[None]) -> None:
        if job.exception() is None:
            self._wake.set()

    def _due(self, lane: str) -> list[Row]:
        try:
            if not self._lock.is_locked:
                self._lock.acquire(blocking=False)
            rows = self._table.page(lane, limit=2 * WORKERS)
        except Timeout:
            return []
        except Exception:
            logger.exception("the job queue could not be read")
            return []
        return [row for row in rows if float(row.sort.partition("#")[0]) <= time.time()]

    def _work(self, row: Row) -> None:
        body = from_json(row.body)
        job, failures = Job(*body["job"]), body["failures"]
        try:
            self._run(job)
        except Exception as problem:
            logger.error("the job %s failed: %s", job.name, outline(problem))
            if failures < len(RETRY_SECONDS):
                self.submit(job, RETRY_SECONDS[failures], failures + 1)
            else:
                self._table.put(Row(DEAD, row.sort, row.body, 1, int(time.time()) + DEAD_SECONDS))
        self._table.delete(row.partition, [row.sort])
