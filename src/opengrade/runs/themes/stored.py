"""A run's themes as they are stored, and as a way to group its items."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from opengrade.core.identity import new_id, now
from opengrade.core.lines import read_blob
from opengrade.core.models import Record
from opengrade.core.records import if_stored
from opengrade.core.usage import Usage
from opengrade.core.workspace import Workspace
from opengrade.gate.groups import THEME, GroupKey
from opengrade.runs.run import Run, keep_with

OTHER = "Other"
UNREAD = "Could not be read"


class Share(Record):
    """A theme's part of one run's failures."""

    count: int = Field(description="If the failures were sampled, an estimate.")
    share: float
    low: float | None = Field(default=None, description="Of the 95% interval, if sampled.")
    high: float | None = None


class Example(Record):
    item_id: str
    position: str
    question: str


class Association(Record):
    """A value of the items' metadata that is much commoner in a theme than in the run."""

    key: str
    value: str
    share: float
    overall: float


class Theme(Share):
    name: str
    definition: str = ""
    advice: str = Field(default="", description="What to try.")
    examples: list[Example] = Field(default=[])
    goes_with: list[Association] = Field(default=[])
    baseline: Share | None = None
    unscored: Share | None = Field(
        default=None, description="Those of `baseline` that this run did not score, if any."
    )
    unscored_in_baseline: Share | None = Field(
        default=None, description="Those of this run that the baseline did not score, if any."
    )


class Themes(Record):
    """What a run's failures have in common. Its words come from the items, through a model."""

    id: str = Field(default_factory=new_id)
    run_id: str
    baseline_id: str | None = None
    failures: int
    assigned: int = Field(description="Fewer than `failures` if they were sampled.")
    baseline_failures: int | None = None
    themes: list[Theme] = Field(description="The largest first or, with a baseline, what grew.")
    other: Theme = Field(description="The failures that fit no theme.")
    unread: Theme = Field(description="Those for which the model gave no usable reply.")
    problem: str | None = Field(default=None, description="Why some could not be read.")
    model: str
    usage: Usage
    dry_run: bool = False
    created_at: datetime = Field(default_factory=now)


class _Members(Record):
    id: str
    # The name of each failure's theme, by its id.
    themes: dict[str, str]


def _blob(project: Workspace, run: Run, part: str) -> str:
    return f"{project.root}/runs/{run.id}/themes/{part}.json"


def store_themes(project: Workspace, run: Run, themes: Themes, members: dict[str, str]) -> None:
    for part, record in (("members", _Members(id=themes.id, themes=members)), ("themes", themes)):
        keep_with(project, run, _blob(project, run, part), record.model_dump_json().encode())


def stored_themes(project: Workspace, run: Run) -> Themes | None:
    body = if_stored(read_blob, project.blobs, _blob(project, run, "themes"))
    return Themes.model_validate_json(body) if body else None


class Grouper:
    """The maker of a run's group keys. `theme` means its themes once it has been explained.

    A policy's key never does, since themes must decide no verdict.
    """

    def __init__(self, project: Workspace, run: Run, keys: Sequence[str | None]) -> None:
        gated = {rule.group_by for rule in (run.options.policy or {}).values()}
        body = None
        if THEME in keys and THEME not in gated:
            body = if_stored(read_blob, project.blobs, _blob(project, run, "members"))
        self._members = _Members.model_validate_json(body) if body else None
        # It changes whenever the groups would, so it belongs in the name of what is kept.
        self.version = self._members.id if self._members else None

    def key(self, key: str, run: Run) -> GroupKey:
        """Returns the key for the rows of this run, which may be the other's baseline."""
        themes = self._members.themes if self._members and key == THEME else None
        return group_key(key, run, themes)


def group_key(key: str, run: Run, themes: dict[str, str] | None = None) -> GroupKey:
    classes = {name: stats.classes for name, stats in run.metrics.items() if stats.classes}
    return GroupKey(key, run.names, run.cause_kinds, themes, classes)
