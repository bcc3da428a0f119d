"""What judge calls cost."""

from typing import Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, computed_field


class Usage(BaseModel):
    llm_calls: int = 0
    cache_hits: int = 0
    reused: int = 0  # Results that were taken from the baseline.
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0  # Among the prompt's, served by the provider's own cache.
    reasoning_tokens: int = 0  # Among the completion's.
    priced_usd: float = 0.0
    unpriced_calls: int = 0
    # Each called model whose retirement is near or past, with the date.
    retirements: dict[str, str] = Field(default_factory=dict)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost_usd(self) -> float | None:
        """Null unless calls were made and every one of them has a known price."""
        return self.priced_usd if self.llm_calls and not self.unpriced_calls else None

    @property
    def judged(self) -> bool:
        return bool(self.llm_calls or self.cache_hits or self.reused)

    def __iadd__(self, other: Self) -> Self:
        for name, amount in other.__dict__.items():
            if name != "retirements":
                self.__dict__[name] += amount
        if other.retirements:
            self.retirements = self.retirements | other.retirements
        return self


class Budget(BaseModel, extra="forbid", frozen=True):
    """Limits on what one start or retry of a run may spend."""

    max_calls: PositiveInt | None = None
    max_cost: PositiveFloat | None = None

    def __bool__(self) -> bool:
        return self.max_calls is not None or self.max_cost is not None
