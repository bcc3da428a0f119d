"""What the list that ships with LiteLLM says of a model."""

import re
from datetime import timedelta
from typing import NamedTuple

from opengrade.core.encoding import Json
from opengrade.core.identity import now
from opengrade.core.ports import Price

NOTICE = timedelta(days=60)


class Listing(NamedTuple):
    """`entry` is empty for a model that is not listed."""

    name: str
    entry: Json

    @property
    def reasons(self) -> bool:
        """Whether it reasons unasked. Sending an effort to another would only raise the bill."""
        entry = self.entry
        if "claude" in self.name:
            # The older list in the AWS bundle lacks the first flag, which is true from Claude 5 on.
            flagged = entry.get("thinking_on_by_default") or entry.get("thinking_always_on")
            return bool(flagged or (entry and re.search(r"claude-[a-z]+-[5-9]", self.name)))
        return (
            bool(entry.get("supports_reasoning"))
            and entry.get("default_reasoning_effort") != "none"
        )

    @property
    def retires_on(self) -> str | None:
        """The date, once it is near or past."""
        day: str | None = self.entry.get("deprecation_date")
        return day if day and day <= (now().date() + NOTICE).isoformat() else None

    def price(self, tier: str | None) -> Price | None:
        keys = ("input_cost_per_token", "output_cost_per_token")
        prompt, completion = (self.entry.get(f"{k}_{tier}") or self.entry.get(k) or 0 for k in keys)
        return self.at(prompt, completion) if prompt or completion else None

    def at(self, prompt: float, completion: float) -> Price:
        return Price(prompt, completion, self.reasons, self.retires_on)


def retirement_notice(model: str, day: str) -> str:
    told = "was retired" if day <= now().date().isoformat() else "will be retired"
    return (
        f"{model} {told} on {day}, by LiteLLM's list. Choose a current model, and score your "
        "baseline's answers again with it."
    )
