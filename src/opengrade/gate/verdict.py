"""The gate's verdict, and the findings behind it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Self

from pydantic import Field

from opengrade.core.identity import Record


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 2}[self]


class Finding(Record):
    """What one rule found. Its message holds no item text, beyond the name of a group."""

    metric: str | None
    rule: str
    verdict: Verdict
    message: str
    group_by: str | None = None
    group: str | None = None
    remedy: str | None = Field(default=None, description="What settles it, if it is inconclusive.")


class Gate(Record):
    verdict: Verdict
    reasons: list[str]
    findings: list[Finding]
    unchecked: list[str] = Field(default=[], description="What the verdict says nothing about.")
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
