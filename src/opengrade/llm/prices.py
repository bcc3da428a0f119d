"""What one model's calls cost."""

from dataclasses import dataclass
from math import isclose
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
    _list_holds: bool = False

    def cost(self, received: Received, prompt_tokens: int, completion_tokens: int) -> float | None:
        if self.listed is None:
            return None
        at_list = self.listed.of(prompt_tokens, completion_tokens)
        ordinary = prompt_tokens < _FIRST_TIER_TOKENS and _is_plain(received.response.usage)
        if ordinary and self._list_holds:
            return at_list
        billed = received.billed() or at_list
        self._list_holds |= ordinary and isclose(billed, at_list)
        return billed


def _is_plain(usage: Any) -> bool:
    """No tokens that may have a rate of their own, and no cost that the provider states."""
    return not (
        getattr(usage.prompt_tokens_details, "cached_tokens", None)
        or getattr(usage.completion_tokens_details, "reasoning_tokens", None)
        or getattr(usage, "cache_creation_input_tokens", None)
        or getattr(usage, "cost", None)
    )
