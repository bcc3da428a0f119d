"""The part of a dataset that a run scores: `where`, and then a stable sample of `limit` items."""

import heapq
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from opengrade.core.encoding import digest
from opengrade.core.identity import Name, Request
from opengrade.core.item import split_row_id
from opengrade.gate.groups import GroupKey, group_name

Values = Annotated[list[Annotated[str, Field(max_length=200)]], Field(min_length=1, max_length=50)]


class Cut(Request):
    limit: PositiveInt | None = Field(
        default=None, description="Score a sample of this many items, the same in every run."
    )
    where: dict[Name, Values] = Field(
        default={},
        max_length=5,
        description="Score the items that have one of the values for every key: `id`, or a key "
        "of their metadata.",
    )

    @property
    def cut(self) -> str | None:
        """Returns it as it is typed, or None if every item is scored."""
        typed = [f"--where {key}={each}" for key, values in self.where.items() for each in values]
        return " ".join(typed + [f"--limit {self.limit}"] * bool(self.limit)) or None

    def admits(self, item: Mapping[str, Any]) -> bool:
        """Tells whether it meets `where`. Letter case does not count, except in an id."""
        for key, values in self.where.items():
            if key == "id":
                if split_row_id(item["id"]).item not in values:
                    return False
                continue
            held = GroupKey(f"metadata.{key.removeprefix('metadata.')}", [], ()).values(
                (), item, None
            )
            if {each.casefold() for each in held}.isdisjoint(
                group_name(each).casefold() for each in values
            ):
                return False
        return True

    def last_rank(self, item_ids: Iterable[str]) -> str | None:
        """Returns the rank at which the sample ends, or None if these items do not fill it."""
        ranks = heapq.nsmallest(self.limit, map(rank, item_ids)) if self.limit else []
        return ranks[-1] if len(ranks) == self.limit else None


def rank(item_id: str) -> str:
    """It follows from the id alone, so a sample outlasts a new order and lies in any larger one."""
    return digest(item_id)
