"""How a run differs from its baseline, as a whole and by group."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, NamedTuple

from pydantic import Field

from opengrade.core.identity import Name
from opengrade.core.models import Record
from opengrade.gate.moments import Moments
from opengrade.gate.moved_parts import MovedPart
from opengrade.gate.quantities import Quantity, QuantityChange
from opengrade.gate.summary import MetricStats
from opengrade.gate.verdict import Reason

MAX_GROUP_KEYS = 5
NO_GROUP = "(none)"
OTHER_GROUPS = "(other)"

GroupKeys = Annotated[
    list[Name],
    Field(
        max_length=MAX_GROUP_KEYS,
        description="Keys of item metadata, `METRIC.KEY` for result metadata, `likely_cause` "
        "or `theme`.",
    ),
]


class Mismatch(Record):
    metric: str
    field: str
    baseline: str
    candidate: str
    shapes_scores: bool = Field(description="False for a threshold, which moves only labels.")


class Cause(StrEnum):
    """Where a failing item most likely went wrong."""

    RETRIEVAL_MISSED = "retrieval_missed"
    NOT_USED = "not_used"
    MADE_UP = "made_up"
    RANKED_LOW = "ranked_low"
    NO_ANSWER = "no_answer"
    IDS_DIFFER = "ids_differ"
    NEEDLESS_REFUSAL = "needless_refusal"
    DOUBTFUL_REFERENCE = "doubtful_reference"
    MISSING_CALL = "missing_call"
    WRONG_ARGUMENT = "wrong_argument"
    UNEXPECTED_CALL = "unexpected_call"
    WRONG_ORDER = "wrong_order"
    WRONG_FIELD = "wrong_field"
    UNCLEAR = "unclear"


class Change(StrEnum):
    WORSE = "worse"
    BETTER = "better"
    NOISE = "within_noise"
    SAME = "unchanged"
    TOO_FEW = "too_few"


class Move(StrEnum):
    """How one item's score changed. As a filter, the first two include the last two."""

    WORSE = "worse"
    BETTER = "better"
    NEWLY_FAILING = "newly_failing"
    NEWLY_PASSING = "newly_passing"


class Unknown(Record):
    """Items whose differences are not known, with the least and the most that they add up to."""

    items: int = 0
    worst: float = 0.0
    best: float = 0.0
    partly: int = Field(default=0, description="Of `items`, pairs with some unknown trial or turn.")
    causes: list[Reason] = Field(default=[])

    def __add__(self, other: "Unknown") -> "Unknown":
        causes: dict[tuple[str, str], Reason] = {}
        for each in (*self.causes, *other.causes):
            empty = each.model_copy(update={"count": 0})
            causes.setdefault((each.kind, each.code), empty).count += each.count
        return Unknown(
            items=self.items + other.items,
            worst=self.worst + other.worst,
            best=self.best + other.best,
            partly=self.partly + other.partly,
            causes=list(causes.values()),
        )


class Cases(Record):
    """The differences that are known, and the items whose differences are not."""

    paired: Moments
    unedited: Moments = Field(default=Moments(), description="The part of `paired` not edited.")
    certain: Moments = Field(default=Moments(), description="The part without any doubt.")
    errors: Unknown = Field(default=Unknown(), description="ERRORs that a retry may mend.")
    skips: Unknown = Field(default=Unknown(), description="New skips, and the other ERRORs.")
    dataset: Unknown = Field(default=Unknown(), description="Dropped, edited or without its gold.")

    def __add__(self, other: "Cases") -> "Cases":
        return Cases(**{name: part + getattr(other, name) for name, part in self})


class Flip(Record):
    item_id: str
    position: str
    baseline_position: str
    before: float
    after: float


class Difference(Record):
    """One metric, candidate minus baseline, over the items that both runs scored."""

    pairs: int
    baseline_mean: float | None
    candidate_mean: float | None
    difference: float | None
    low: float | None = Field(description="Of the paired 95% interval.")
    high: float | None
    noise: float | None = Field(
        default=None, description="The standard error of `difference`, had nothing changed."
    )
    noise_is_measured: bool = Field(
        default=False, description="By trials. Otherwise items that moved both ways suggest it."
    )
    change: Change
    better: int
    worse: int
    newly_failing: int
    newly_passing: int
    failing: list[Flip] = Field(default=[], description="Of `newly_failing`, the largest falls.")
    passing: list[Flip] = Field(default=[], description="Of `newly_passing`, the largest rises.")
    fell: list[Flip] = Field(default=[], description="The largest falls that kept their label.")
    parts: list[MovedPart] = Field(default=[], description="The classes or fields that moved most.")
    no_longer_scored: int = Field(description="Items of both runs that only the baseline scored.")
    dropped: int = Field(default=0, description="Items that it no longer applies to.")
    candidate_scored: int
    candidate_eligible: int
    baseline_scored: int
    baseline_eligible: int
    baseline_missing_outputs: int
    cases: Cases | None = Field(default=None, description="What `max_drop` reads.")
    answered: Cases | None = Field(
        default=None, description="The same for what both applications answered, if that is less."
    )

    @property
    def eligible(self) -> int:
        """How many pairs there should be. Items that vanished count, as do new ones."""
        return max(self.candidate_eligible, self.baseline_eligible)

    @property
    def scored_shares(self) -> tuple[float, float]:
        """The baseline's and the candidate's."""
        return (
            self.baseline_scored / max(self.baseline_eligible, 1),
            self.candidate_scored / max(self.candidate_eligible, 1),
        )


# The fields of a `Difference` that a run's record leaves empty.
_DETAIL: dict[str, object] = {"failing": [], "passing": [], "fell": [], "parts": []}
_DETAIL |= {"cases": None, "answered": None}


class Comparison(Record):
    candidate_id: str
    baseline_id: str
    baseline_name: str | None
    paired: int
    only_in_candidate: int
    only_in_baseline: int
    edited: int = Field(default=0, description="Of `paired`, those with another question or gold.")
    missing_trials: int = Field(default=0, description="Of each item, unless fewer were asked for.")
    metrics: dict[str, Difference]
    quantities: dict[str, QuantityChange] = Field(default={})
    lost_metrics: list[str] = Field(default=[], description="Scored by the baseline, and now gone.")
    baseline_labelled: int = Field(default=0, description="Its results that people set.")
    mismatches: list[Mismatch]
    notes: list[str] = Field(description="What to know before trusting the differences.")

    def brief(self) -> "Comparison":
        """Returns a copy without the lists of items and the cases, which fits in a run's record."""
        metrics = {name: each.model_copy(update=_DETAIL) for name, each in self.metrics.items()}
        return self.model_copy(update={"metrics": metrics})

    def with_detail_of(self, whole: "Comparison") -> "Comparison":
        """Returns a copy with what `brief` left out, from a comparison of the same pairs."""
        metrics = {
            name: each.model_copy(
                update={key: getattr(whole.metrics[name], key) for key in _DETAIL}
            )
            for name, each in self.metrics.items()
        }
        return self.model_copy(update={"metrics": metrics})

    def has_the_pairs_of(self, other: "Comparison") -> bool:
        """Tells whether each metric has as many pairs, and as many that moved each way."""
        ours, theirs = (
            {
                name: (each.pairs, each.better, each.worse, each.newly_failing, each.newly_passing)
                for name, each in comparison.metrics.items()
            }
            for comparison in (self, other)
        )
        return ours == theirs


class Group(Record):
    value: str
    items: int
    metrics: dict[str, MetricStats]
    differences: dict[str, Difference] = Field(default={})


class Grouping(Record):
    key: str
    groups: list[Group] = Field(description="Largest first.")
    of_themes: bool = Field(default=False, description="Its names come from the items' text.")
    overflowed: bool = Field(description="There were too many values; the rest are `(other)`.")

    @property
    def found(self) -> bool:
        """Whether any item of the run has the key."""
        return any(group.items and group.value != NO_GROUP for group in self.groups)


class Scorecard(NamedTuple):
    """All that the gate reads of a run itself."""

    metrics: dict[str, MetricStats]
    kinds: tuple[str, ...]
    stop_reason: str | None = None
    error: str | None = None
    # Columns that fill no field, in a dataset without a reference.
    spare_columns: tuple[str, ...] = ()
    # The options that chose its items.
    cut: str | None = None
    # What the metrics count: items, trials or turns.
    rows: str = "items"
    run_id: str = "RUN"
    quantities: Mapping[str, Quantity] = {}


class Analysis(Record):
    comparison: Comparison | None = None
    groupings: list[Grouping] = Field(default=[])
