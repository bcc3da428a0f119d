"""Metrics that ran in the user's process, whose results arrive with the outputs."""

from pydantic import Field

from opengrade.core.item import Item
from opengrade.core.result import EvaluationResult, error
from opengrade.evaluators.base import Metric, View


class Computed(Metric[View]):
    """A result from the user's own code. It is stored and gated here, and never run again."""

    kind = "sdk"
    threshold = 0.5
    code_hash: str | None = Field(default=None, description="Changes when the code does.")
    # It changes no score, so it stays out of the config's hash.
    needs_gold: tuple[str, ...] = Field(default=(), exclude=True)

    @property
    def view(self) -> type[View]:
        return View

    def recorded(self, name: str, item: Item) -> EvaluationResult:
        found = item.get("computed", {}).get(name)
        if found is None:
            return error(f"{name} is computed in your code, and this output has no result for it")
        return EvaluationResult(
            found.get("score"),
            found.get("label"),
            found.get("explanation"),
            found.get("metadata") or {},
        )
