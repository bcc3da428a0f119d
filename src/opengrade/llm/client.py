"""The `Llm` port: the one place where calls are queued, timed and retried."""

import asyncio
import os
import random
import re
import time
from collections import defaultdict
from urllib.parse import urlsplit

from opengrade.core.encoding import Json, clean_text
from opengrade.core.errors import ErrorType
from opengrade.core.ports import Admit, Completion, LlmError, LlmRequest, Price, provider_of
from opengrade.core.text import masked
from opengrade.llm import library
from opengrade.llm.embeddings import embedded
from opengrade.llm.failures import (
    BROKE_OFF,
    TIMED_OUT,
    Failure,
    Remedy,
    classify,
    complaint_of,
    retry_after,
)
from opengrade.llm.models import retirement_notice
from opengrade.llm.prices import Tariff
from opengrade.llm.repeats import Repeater
from opengrade.llm.replies import answers_in_its_reasoning, broke_off, completion_of
from opengrade.llm.route import OLLAMA, ModelRoute
from opengrade.llm.slots import Throttle

FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 20.0
# Rate limits and timeouts are borne until no call at all has passed for this long: two of the
# one-minute windows that providers count in.
PATIENCE_SECONDS = 130.0
# The model has gone silent once this many items have timed out with no answer between them.
SILENT_ITEMS = 3


class LiteLlm:
    """May be shared by threads and by successive event loops."""

    def __init__(
        self,
        *,
        model: str | None = None,
        api_base: str | None = None,
        api_key: str | None = None,
        timeout: float = 120.0,
        max_retries: int = 3,
        max_concurrency: int = 16,
        service_tier: str | None = None,
        price: Price | None = None,
    ) -> None:
        """The endpoint, key, tier and price are those of `model`."""
        self._model = model
        self._service_tier = service_tier
        self._price = price
        self._api_base = api_base
        self._api_key = api_key.strip() if api_key else None
        self._timeout = timeout
        self._max_retries = max_retries
        self._max_concurrency = max_concurrency
        self._routes: dict[str, ModelRoute] = {}
        self._throttles: dict[asyncio.AbstractEventLoop, dict[str, Throttle]] = {}
        self._repeaters: defaultdict[asyncio.AbstractEventLoop, Repeater] = defaultdict(Repeater)

    def endpoint(self, model: str) -> str:
        provider = (provider_of(model) or "").upper().removesuffix("_CHAT")
        usual = (os.environ.get(f"{provider}_{name}") for name in ("API_BASE", "BASE_URL"))
        return " ".join(base.rstrip("/") for base in (self._api_base, *usual) if base)

    async def price(self, model: str) -> Price | None:
        return (await self._route(model)).tariff.listed

    async def complete(self, request: LlmRequest, admit: Admit) -> Completion:
        route = await self._route(request.sampling.model)
        throttles = self._throttles.setdefault(asyncio.get_running_loop(), {})
        if route.model not in throttles:
            throttles[route.model] = Throttle(self._max_concurrency, proven=route.proven)
        async with throttles[route.model].slot(request.turn):
            return await self._attempts(request, admit, route, throttles[route.model])

    async def aclose(self) -> None:
        self._repeaters.pop(asyncio.get_running_loop(), None)
        if self._throttles.pop(asyncio.get_running_loop(), None):
            await library.close_connections()

    async def _attempts(
        self, request: LlmRequest, admit: Admit, route: ModelRoute, throttle: Throttle
    ) -> Completion:
        began, retries, waits = time.monotonic(), 0, 0
        instead: Json = {}
        repeater = self._repeaters[asyncio.get_running_loop()]
        while True:
            admit()
            instead = route.sent_instead | instead
            sent, sent_at = route.arguments(request, instead), time.monotonic()
            try:
                async with asyncio.timeout(self._timeout):
                    received = await repeater.send({**sent, "timeout": self._timeout})
            except Exception as raised:
                error, failure = raised, classify(raised)
            else:
                route.proven = True
                if request.embeds:
                    throttle.succeeded()
                    return embedded(received.response, request, route.tariff.listed)
                reply = completion_of(received, request, route.tariff)
                if broke_off(received):
                    admit(reply)
                    error, failure = Exception(), BROKE_OFF
                elif "response_format" in sent and answers_in_its_reasoning(received):
                    instead |= route.plain_text()
                    admit(reply)
                    continue
                else:
                    throttle.succeeded()
                    route.answers_in_form |= "response_format" in sent and bool(reply.text)
                    return self._cleaned(reply, route, instead)

            remedy = failure.remedy
            if remedy is Remedy.ADJUST and (weaker := route.step_down(sent, complaint_of(error))):
                instead |= weaker
                continue
            if remedy in (Remedy.WAIT, Remedy.RETRY_SLOWER):
                throttle.slow_down(sent_at)
            if failure is TIMED_OUT:
                throttle.timed_out.add(request.turn)
                silence = time.monotonic() - max(began, throttle.answered_at)
                if retries and silence > PATIENCE_SECONDS:
                    silent = not route.proven or len(throttle.timed_out) >= SILENT_ITEMS
                    cause = f"timed out, with no answer for {silence:.0f} s; see LLM_TIMEOUT"
                    raise self._error(request, error, failure._replace(cause=cause), lasting=silent)
            if remedy is Remedy.WAIT:
                pause = _pause(error, waits)
                waits += 1
                if time.monotonic() + pause - max(began, throttle.answered_at) > PATIENCE_SECONDS:
                    raise self._error(request, error, failure, lasting=True)
            elif remedy in (Remedy.RETRY, Remedy.RETRY_SLOWER) and retries < self._max_retries:
                pause = min(_pause(error, retries), PATIENCE_SECONDS)
                retries += 1
            else:
                # Once the model has answered, a 403 is a firewall's view of one item's text.
                denied = failure.error_type is ErrorType.LLM_NOT_CONFIGURED and not route.proven
                raise self._error(request, error, failure, lasting=remedy is Remedy.STOP or denied)
            await asyncio.sleep(pause)

    def _cleaned(self, reply: Completion, route: ModelRoute, instead: Json) -> Completion:
        text = clean_text(reply.text)
        # A short key, such as "ollama", is a placeholder and may be an ordinary word.
        if self._api_key and len(self._api_key) >= 16:
            text = text.replace(self._api_key, "***")
        return reply._replace(
            text=text, sent_instead=instead or None, retires_on=route.listing.retires_on
        )

    async def _route(self, model: str) -> ModelRoute:
        if model not in self._routes:
            await library.loaded()
            located = _locate(model)
            if located is None:
                message = f"no provider is known for the model {model!r}; write provider/model"
                raise LlmError(ErrorType.LLM_ERROR, message, lasting=True)
            name, provider = located
            listing, credentials = library.listing(name, provider), self._credentials(provider)
            tier = self._service_tier if self._is_own(provider) else None
            tariff = Tariff(listing.price(tier), standard=listing.price(None) if tier else None)
            if self._price and model == self._model:
                tariff = Tariff(listing.at(self._price.prompt, self._price.completion), stated=True)
            if provider == OLLAMA:
                library.declare(name, provider)
            route = ModelRoute(provider, f"{provider}/{name}", tariff, credentials, listing, tier)
            self._routes.setdefault(model, route)
        return self._routes[model]

    def _is_own(self, provider: str) -> bool:
        own = _locate(self._model) if self._model else None
        return own is not None and own[1] == provider

    def _credentials(self, provider: str) -> Json:
        """The operator's key and endpoint, for the operator's provider alone."""
        if not self._is_own(provider):
            return {}
        key = self._api_key
        if provider == "openai" and self._api_base and not (key or os.getenv("OPENAI_API_KEY")):
            key = "none"  # A local server needs no key, but OpenAI's client insists on one.
        given = {"api_base": self._api_base, "api_key": key}
        return {name: value for name, value in given.items() if value}

    def _error(
        self, request: LlmRequest, error: Exception, failure: Failure, *, lasting: bool
    ) -> LlmError:
        detail = str(error).partition("Traceback (most recent")[0]
        detail = masked(detail, self._api_key or "", urlsplit(self._api_base or "").password or "")
        detail = " ".join(re.sub(r"litellm\.\w+: ", "", detail).split())
        message = f"{request.sampling.model} {failure.cause}"
        if detail:
            message += f" ({clean_text(detail[:300])})"
        day = self._routes[request.sampling.model].listing.retires_on
        if day and failure.error_type is ErrorType.LLM_ERROR and failure.remedy is Remedy.STOP:
            message += f". {retirement_notice(request.sampling.model, day)}"
        return LlmError(failure.error_type, message, lasting=lasting)


def _locate(model: str) -> tuple[str, str] | None:
    """The model's own name and its provider."""
    litellm = library.load()
    try:
        name, provider, *_ = litellm.get_llm_provider(model)
    except litellm.BadRequestError:
        return None
    # Ollama's other route flattens the messages and ignores the model's chat template.
    return name, OLLAMA if provider == "ollama" else provider


def _pause(error: Exception, attempt: int) -> float:
    """Never less than the provider asks, and spread so that waiting calls do not return as one."""
    asked = retry_after(error)
    if asked is None:
        asked = min(FIRST_BACKOFF_SECONDS * 2 ** min(attempt, 10), MAX_BACKOFF_SECONDS)
    return max(0.01 * (attempt + 1), asked) * random.uniform(1, 1.2)
