"""The real client against simulated providers, on a clock that skips every wait."""

import asyncio
import random
import selectors
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.bench import Bench, Row
from benchmarks.providers import Bucket, Limit, Window, reply_seconds
from opengrade.core.ports import MAX_CONCURRENCY, LlmRequest, Sampling
from opengrade.llm import direct
from opengrade.llm.client import LiteLlm
from opengrade.llm.received import Received

MODEL = "openai/simulated"
ROUND_TRIP = 0.05
OUTPUT_TOKENS = 100


class SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._now = 1000.0
        selector = selectors.SelectSelector()
        selector.select = self._skip
        super().__init__(selector)

    def time(self) -> float:
        return self._now

    def _skip(self, seconds: float | None) -> list:
        if seconds is None:
            raise RuntimeError("every task waits, and for no timer")
        self._now += seconds
        return []


@dataclass
class Provider:
    """It serves `slots` calls at once, and queues the rest. It also keeps the score."""

    latency: float = 2.0
    spread: float = 0.35
    slots: int = 256
    limit: Limit | None = None
    refuses: float = 0.0  # The share of calls that get a 429 whatever the load.
    refusal_seconds: float = ROUND_TRIP / 2
    slows_after: float = float("inf")  # From this many calls on, replies take five times as long.

    served: int = 0
    tokens: int = 0
    refused: int = 0
    timeouts: int = 0
    in_flight: int = 0
    most_in_flight: int = 0
    seconds: float = 0.0
    draw: random.Random = field(default_factory=lambda: random.Random(0))

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.slots)

    async def send(self, arguments: dict) -> Received:
        read = len(arguments["messages"][1]["content"]) // 4
        await asyncio.sleep(ROUND_TRIP / 2)
        now = asyncio.get_running_loop().time()
        admitted, headers = self.limit.rule(now, read + OUTPUT_TOKENS) if self.limit else (True, {})
        if not admitted or self.draw.random() < self.refuses:
            self.refused += 1
            await asyncio.sleep(self.refusal_seconds)
            raise direct.StatusError(429, "Rate limit reached", headers)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            async with self._slots:
                mean = self.latency * (5 if self.served >= self.slows_after else 1)
                await asyncio.sleep(reply_seconds(self.draw, mean, self.spread))
        except asyncio.CancelledError:
            self.timeouts += 1
            raise
        finally:
            self.in_flight -= 1
        self.served += 1
        self.tokens += read + OUTPUT_TOKENS
        message = SimpleNamespace(content="{}", tool_calls=None)
        usage = SimpleNamespace(
            prompt_tokens=read,
            completion_tokens=OUTPUT_TOKENS,
            total_tokens=None,
            prompt_tokens_details=None,
            completion_tokens_details=None,
        )
        choice = SimpleNamespace(message=message, finish_reason="stop")
        return Received(SimpleNamespace(choices=[choice], usage=usage, model=None), headers)

    async def aclose(self) -> None:
        pass

    @property
    def share_refused(self) -> float:
        return self.refused / (self.refused + self.served)

    @property
    def share_of_limit(self) -> float:
        """Of all that the quota allowed in the run's time, with what was saved up at its start."""
        used = self.tokens if self.limit.unit == "tokens" else self.served
        if isinstance(self.limit, Window):
            return used / (self.limit.per_minute * (1 + (1000 % 60 + self.seconds) // 60))
        return used / (self.limit.size + self.limit.per_minute * self.seconds / 60)


def simulate(
    provider: Provider, items: int, *, ceiling: int = MAX_CONCURRENCY, clients: int = 1
) -> Provider:
    """Makes the default judges' calls: three for each item, and two more after the first."""

    async def ask(llm: LiteLlm, turn: int) -> None:
        text = "x" * provider.draw.randrange(1000, 4000)
        await llm.complete(LlmRequest(Sampling(MODEL, 0, None), "", text, {}, turn), lambda: None)

    async def dependent(llm: LiteLlm, turn: int) -> None:
        await ask(llm, turn)
        await asyncio.gather(ask(llm, turn), ask(llm, turn))

    async def worker(llm: LiteLlm, turns: Iterator[int]) -> None:
        for turn in turns:
            await asyncio.gather(dependent(llm, turn), ask(llm, turn), ask(llm, turn))

    async def run() -> None:
        began, turns, each = (
            asyncio.get_running_loop().time(),
            iter(range(items)),
            ceiling // clients,
        )
        llms = [LiteLlm(model=MODEL, api_key="none", max_concurrency=each) for _ in range(clients)]
        await asyncio.gather(*(worker(llm, turns) for _ in range(each + 2) for llm in llms))
        provider.seconds = asyncio.get_running_loop().time() - began

    with (
        patch.object(direct, "Connections", lambda _: provider),
        patch("random.uniform", provider.draw.uniform),
        asyncio.Runner(loop_factory=SkippingLoop) as runner,
    ):
        runner.run(run())
    return provider


def limits(bench: Bench) -> Iterator[Row]:
    """Long runs under limits, on a simulated clock. Replies take about 2 s."""
    cases = {
        "500 requests a minute, reported": (Bucket("requests", 500, reports=True), 1000),
        "200,000 tokens a minute, reported": (Bucket("tokens", 200_000, reports=True), 1000),
        "500 requests a minute": (Bucket("requests", 500), 1000),
        "200,000 tokens a minute": (Bucket("tokens", 200_000), 1000),
        "3,000 requests a minute, by the second": (Bucket("requests", 3000, burst=1), 2000),
        "600,000 tokens a minute, by the second": (Bucket("tokens", 600_000, burst=1), 1000),
        "15 requests a minute": (Bucket("requests", 15), 200),
        "500 requests in each clock minute": (Window(500), 1000),
        "The same, with no Retry-After": (Window(500, tells=False), 1000),
        "15 in each clock minute, with no Retry-After": (Window(15, tells=False), 200),
    }
    for name, (limit, items) in cases.items():
        yield _row(name, simulate(Provider(limit=limit), bench.size(items)))
    shared = simulate(Provider(limit=Bucket("requests", 500)), bench.size(1000), clients=10)
    yield _row("500 requests a minute, shared by ten scorers", shared)
    for name, limit in {
        "500 requests a minute": Bucket("requests", 500),
        "3,000 requests a minute, by the second": Bucket("requests", 3000, burst=1),
        "600,000 tokens a minute, by the second": Bucket("tokens", 600_000, burst=1),
    }.items():
        ran = simulate(Provider(limit=limit, refuses=0.1), bench.size(400))
        yield _row(f"{name}, and a random tenth refused", ran)


def _row(name: str, ran: Provider) -> Row:
    shares = {"of the limit": ran.share_of_limit, "refused": ran.share_refused}
    return {"limit": name, "calls": ran.served} | shares


def queues(bench: Bench) -> Iterator[Row]:
    """Servers that queue, on a simulated clock, beside the ceiling set to their number of slots."""
    for slots, latency, items in (
        (2, 0.5, 100),
        (2, 5, 100),
        (2, 25, 100),
        (1, 15, 100),
        (16, 2, 1000),
    ):
        ours, theirs = (
            simulate(Provider(latency, slots=slots), bench.size(items), ceiling=ceiling)
            for ceiling in (MAX_CONCURRENCY, slots)
        )
        yield {
            "slots": slots,
            "reply s": latency,
            "timeouts": ours.timeouts,
            "most in flight": ours.most_in_flight,
            "time, of that with the setting": ours.seconds / theirs.seconds,
        }
