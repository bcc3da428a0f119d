"""What one model's calls cost."""

from dataclasses import dataclass
from math import inf, isclose
from typing import Any

from opengrade.core.ports import Price
from opengrade.llm.library import Received

# Some models cost more a token once the prompt is long, though never one shorter than this.
_FIRST_TIER_TOKENS = 30_000


@dataclass
class Tariff:
    """LiteLLM's figure knows discounts, tiers and surcharges, but is slow to work out.

    So once it has matched the list price for an ordinary call, the list price serves for those.
    """

    listed: Price | None
    stated: bool = False  # By the user, which LiteLLM knows nothing of.
    # Where a service tier is asked for: the price of a call that was not served in it.
    standard: Price | None = None
    _list_holds: bool = False

    def cost(self, received: Received, unreported: int) -> float | None:
        """`unreported` tokens are in the usage's total alone, and are priced as output."""
        usage = received.response.usage
        charged = getattr(usage, "cost", None)
        if isinstance(charged, int | float) and 0 < charged < inf:
            return charged
        if self.listed is None:
            return None
        return self._reported(received, self.listed) + self.listed.of(0, unreported)

    def _reported(self, received: Received, listed: Price) -> float:
        usage = received.response.usage
        prompt_tokens = usage.prompt_tokens or 0
        if self.standard and getattr(received.response, "service_tier", None) == "default":
            return self.standard.of(prompt_tokens, usage.completion_tokens or 0)
        at_list = listed.of(prompt_tokens, usage.completion_tokens or 0)
        ordinary = prompt_tokens < _FIRST_TIER_TOKENS and _is_plain(usage)
        if self.stated or (ordinary and self._list_holds):
            return at_list
        billed = received.billed() or at_list
        self._list_holds |= ordinary and isclose(billed, at_list)
        return billed


def _is_plain(usage: Any) -> bool:
    """No tokens that may have a rate of their own."""
    return not (
        getattr(usage.prompt_tokens_details, "cached_tokens", None)
        or getattr(usage.completion_tokens_details, "reasoning_tokens", None)
        or getattr(usage, "cache_creation_input_tokens", None)
    )
