"""The gate's verdict, and the findings behind it."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from opengrade.core.models import Record


class Verdict(StrEnum):
    """Whether a release may ship. It is inconclusive if too much is unknown to tell."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 2}[self]


Figure = int | float | str


class Reason(Record):
    """One cause of unknown results, with their number."""

    kind: Literal["error", "skip", "baseline_error", "dataset"]
    code: str = Field(description="An error type, a skip reason, or how the dataset changed.")
    count: int


class Remedy(Record):
    """One step that helps to settle a finding."""

    code: str
    value: Figure | None = Field(default=None, description="Such as the `min_scored` to state.")


class Finding(Record):
    """What one rule found. It holds no item text, beyond the name of a group."""

    metric: str | None
    rule: str
    verdict: Verdict
    code: str = Field(default="", description="What happened, such as `below` or `fell`.")
    figures: dict[str, Figure] = Field(default={})
    causes: list[Reason] = Field(default=[], description="Of the results that are unknown.")
    remedies: list[Remedy] = Field(default=[])
    group_by: str | None = None
    group: str | None = None
    message: str = Field(default="", description="All of it, in words.")
    remedy: str | None = Field(default=None, description="The remedies, in words.")


class FindingsOf:
    """A maker of the findings of one rule on one metric, or on the whole run."""

    def __init__(self, metric: str | None, rule: str) -> None:
        self._metric, self._rule = metric, rule

    def passed(self, code: str, **figures: Figure) -> Finding:
        return self._finding(Verdict.PASS, code, figures)

    def failed(self, code: str, **figures: Figure) -> Finding:
        return self._finding(Verdict.FAIL, code, figures)

    def unsure(
        self,
        code: str,
        remedies: Sequence[Remedy],
        causes: Sequence[Reason] = (),
        /,
        **figures: Figure,
    ) -> Finding:
        """Returns an inconclusive finding, which always has a remedy."""
        finding = self._finding(Verdict.INCONCLUSIVE, code, figures)
        finding.remedies, finding.causes = list(remedies), list(causes)
        return finding

    def _finding(self, verdict: Verdict, code: str, figures: dict[str, Figure]) -> Finding:
        return Finding(
            metric=self._metric, rule=self._rule, verdict=verdict, code=code, figures=figures
        )


class BaselineUsed(Record):
    """The baseline that a verdict rests on, or the one that was asked for and is missing."""

    name: str | None = Field(default=None, description="Of the pointer that named it.")
    file: str | None = None
    run_id: str | None = None
    created_at: datetime | None = None
    latest: bool = Field(default=False, description="It was asked for as the run before.")
    held: bool = False
    failed: bool = Field(default=False, description="It failed its own gate.")
    later_runs: int = Field(default=0, description="Of its name, which were not accepted.")
    missing: (
        Literal["not_set", "first_run", "no_file", "deleted", "unfinished", "itself", "stopped"]
        | None
    ) = None
    suggested_run: str | None = Field(default=None, description="To set it to, if it is missing.")


Stay = Literal[
    "until_decided", "incomplete", "not_passed", "held", "not_compared", "earlier", "reading"
]


class PointerOutcome(Record):
    """What a verdict did to the baseline of the run's own name."""

    name: str
    stays: Stay | None = Field(description="Why it did not move to the run. Null if it did.")
    held: bool = False


class Gate(Record):
    verdict: Verdict
    reasons: list[str]
    findings: list[Finding]
    unchecked: list[str] = Field(default=[], description="What the verdict says nothing about.")
    baseline: BaselineUsed | None = None
    pointer: PointerOutcome | None = None
    labelled: int = Field(default=0, description="Results that people set, against the judge.")
    baseline_labelled: int = 0
    cut: str | None = Field(default=None, description="The `limit` and `where` that it holds for.")

    @classmethod
    def of(cls, findings: list[Finding], unchecked: Sequence[str] = ()) -> Self:
        """A known failure wins over an inconclusive finding."""
        order = (Verdict.FAIL, Verdict.INCONCLUSIVE)
        against = [each for verdict in order for each in findings if each.verdict == verdict]
        verdict = against[0].verdict if against else Verdict.PASS
        reasons = [each.message for each in against]
        return cls(verdict=verdict, reasons=reasons, findings=findings, unchecked=list(unchecked))

    @property
    def lacks_only_a_baseline(self) -> bool:
        """Tells whether nothing but a missing baseline speaks against the run."""
        against = {each.code for each in self.findings if each.verdict != Verdict.PASS}
        return against == {"no_baseline"}
