"""Validated replies, by the hash of all that was sent. The first write wins."""

import asyncio
import time

from opengrade.core.encoding import from_json, to_json
from opengrade.core.ports import MAX_BODY_BYTES, Row, Table
from opengrade.core.workspace import Workspace
from opengrade.llm.forms import InvalidReplyError
from opengrade.llm.parsing import read
from opengrade.llm.steps import Reply, StepCall

FORMAT = 1
LIFETIME_SECONDS = 30 * 24 * 3600
# A key's first digit picks its partition: many enough to spread a large run's writes, and few
# enough for `clear` to visit them all.
_DIGITS = "0123456789abcdef"


_Lookups = dict[tuple[str, str], asyncio.Future[Row | None]]


def _partition(project_id: str, digit: str, gold: bool) -> str:
    return f"{'gold' if gold else 'steps'}#{project_id}#{digit}"


class StepCache:
    def __init__(self, table: Table, project_id: str) -> None:
        self._table = table
        self._project_id = project_id
        self._wanted: _Lookups = {}
        self._reading: asyncio.Task[None] | None = None

    async def get(self, key: str, call: StepCall) -> Reply | None:
        """Look-ups that come together, or while a read is under way, share the next read."""
        place = _partition(self._project_id, key[0], call.step.gold), key
        found = self._wanted.setdefault(place, asyncio.get_running_loop().create_future())
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read_wanted())
        return _reply_in(await asyncio.shield(found), call)

    async def _read_wanted(self) -> None:
        while self._wanted:
            batch, self._wanted = self._wanted, {}
            try:
                rows = await asyncio.to_thread(self._table.get_many, list(batch))
            except Exception as problem:
                for waiting in batch.values():
                    waiting.set_exception(problem)
                continue
            stored = {(row.partition, row.sort): row for row in rows}
            for place, waiting in batch.items():
                waiting.set_result(stored.get(place))

    async def put(self, key: str, call: StepCall, reply: Reply) -> Reply:
        """Store the reply, and return the one that stands: a racer's, if that came first."""
        about = {"sent_instead": reply.sent_instead, "retires_on": reply.retires_on}
        body = to_json({"format": FORMAT, "reply": reply.value, **about})
        expires_at = None if call.step.gold else int(time.time()) + LIFETIME_SECONDS
        row = Row(_partition(self._project_id, key[0], call.step.gold), key, body, 1, expires_at)
        while len(body) <= MAX_BODY_BYTES and not await asyncio.to_thread(self._table.put, row):
            first = await asyncio.to_thread(self._table.get, row.partition, key)
            if theirs := _reply_in(first, call):
                return theirs
            row = row._replace(version=first.version + 1 if first else 1)
        return reply


def _reply_in(row: Row | None, call: StepCall) -> Reply | None:
    """An entry that is damaged is as good as absent, so it is checked like a fresh reply."""
    if row is None:
        return None
    try:
        stored = from_json(row.body)
        reply = read(call, stored["reply"])
        instead, retires_on = stored["sent_instead"], stored.get("retires_on")
        sound = Reply(reply.value, sent_instead=instead, retires_on=retires_on)
        return None if reply.problems else sound
    except (ValueError, KeyError, TypeError, InvalidReplyError):
        return None


def clear(table: Table, project_id: str, *, gold: bool) -> int:
    """Forget the project's replies, and its gold claims too if `gold`. Return how many."""
    removed = 0
    for lasting in {False, gold}:
        for digit in _DIGITS:
            partition = _partition(project_id, digit, lasting)
            while rows := table.page(partition):
                table.delete(partition, [row.sort for row in rows])
                removed += len(rows)
    return removed


def clear_cache(project: Workspace, gold: bool = False) -> None:
    """Forget the judges' cached replies; with `gold`, the claims taken from references too."""
    project.submit("cache.clear", gold=gold)


def purge_cache(project: Workspace, *, gold: bool) -> None:
    clear(project.table, project.id, gold=gold)
