"""The stub judge, at a provider's pace."""

import random
import threading
import time
from collections import Counter
from functools import cache

from tests.support.stub_judge import Json, Reply, StubJudge, agree, size_of

LATENCY = 0.2
CALLS_AT_ONCE = 16
TOKENS_A_MINUTE = 600_000
BURST_SECONDS = 1.0


@cache
def provider() -> StubJudge:
    """One for all runs, since its address is part of opengrade's cache keys."""
    return StubJudge(latency=LATENCY, cap=CALLS_AT_ONCE).__enter__()


def variables_for(judge: StubJudge) -> dict[str, str]:
    ours = {"LLM_MODEL": "openai/gpt-4o-mini", "LLM_API_BASE": judge.url, "LLM_API_KEY": "stub"}
    return ours | {"OPENAI_BASE_URL": judge.url, "OPENAI_API_KEY": "stub"}


def unevenly(request: Json) -> Reply:
    """A `StubJudge.respond` whose replies do not come in waves, which flatter every tool's CPU."""
    time.sleep(random.uniform(0, LATENCY / 2))
    return agree(request)


class TokenLimit:
    """A `StubJudge.respond` that lets so many tokens through a minute, at four characters each.

    A call over the limit is held until it fits, which is the best that any retrying could do.
    With `refusing`, it gets a 429 and a Retry-After instead.
    """

    def __init__(self, *, refusing: bool) -> None:
        self.refused: Counter[str] = Counter()  # As in `StubJudge.stats`.
        self._refusing = refusing
        self._paid_until = 0.0
        self._lock = threading.Lock()

    def __call__(self, request: Json) -> Reply:
        reply = agree(request)
        tokens = (size_of(request) + len(reply.content)) / 4
        with self._lock:
            now = time.monotonic()
            paid_until = max(self._paid_until, now) + tokens * 60 / TOKENS_A_MINUTE
            wait = paid_until - now - BURST_SECONDS
            if wait > 0 and self._refusing:
                self.refused.update(calls=1, prompt_chars=size_of(request))
                return Reply("Rate limit reached", 429, headers={"retry-after": "1"})
            self._paid_until = paid_until
        time.sleep(max(wait, 0))
        return reply
