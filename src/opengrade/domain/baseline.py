"""A run that a person has accepted as the baseline of a name."""

from datetime import datetime

from pydantic import Field

from opengrade.domain.identity import Name, Record, Request, now

_HOLD = "The name stays at this run. Otherwise it follows later runs that hold their ground."


class NewBaseline(Request):
    name: Name
    run: Name = Field(description="A run's id, its name, or `latest`.")
    hold: bool = Field(default=False, description=_HOLD)


class AcceptedBaseline(Record):
    name: str
    run_id: str
    hold: bool = Field(description=_HOLD)
    since: str = Field(description="Runs whose ids sort after this were started later.")
    created_at: datetime = Field(default_factory=now)
