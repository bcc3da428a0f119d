"""The claims of an item's references, which are extracted once and kept."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opengrade.core.encoding import Json
from opengrade.core.result import EvaluationResult, SkipReason, skip
from opengrade.evaluators.judges.sections import Asked, JudgeStep
from opengrade.llm.forms import Notes, Statements
from opengrade.llm.session import Ask, together
from opengrade.llm.steps import Reply

GOLD_CLAIMS = JudgeStep(
    "gold_claims",
    ("history", "question", "reference"),
    {"claims": Statements(), "background": Notes()},
    gold=True,
    preparatory=True,
)


class WithReferences(Asked, frozen=True, kw_only=True):
    references: tuple[str, ...]  # Any one of them is right.


class Gold(NamedTuple):
    """One reference's claims."""

    needed: Sequence[str]
    background: Sequence[str]

    @classmethod
    def of(cls, reply: Reply) -> "Gold":
        """If the reply calls no claim needed, all are."""
        needed = reply["claims"]
        rest = [each for each in dict.fromkeys(reply["background"]) if each not in needed]
        return cls(needed, rest) if needed else cls(rest, [])

    @property
    def claims(self) -> list[str]:
        return [*self.needed, *self.background]

    @property
    def record(self) -> Json:
        """Results hold this, so that an exported run carries its gold claims."""
        return {"claims": self.needed, "background": self.background}


async def golds_of(case: Asked, references: Sequence[str], ask: Ask) -> list[Gold]:
    asked = (ask(GOLD_CLAIMS, **case.asked, reference=each) for each in references)
    return [Gold.of(reply) for reply in await together(asked)]


def pooled(lists: Iterable[Sequence[str]]) -> list[str]:
    """Returns each claim once, so that one call can judge those of all the references."""
    return list(dict.fromkeys(claim for claims in lists for claim in claims))


def best(results: Iterable[EvaluationResult], golds: Sequence[Gold] = ()) -> EvaluationResult:
    """Returns the result of the reference that is matched best."""
    top = max(results, key=lambda each: -1 if each.score is None else each.score)
    if golds:
        top.metadata["gold_claims"] = [gold.record for gold in golds]
    return top


def no_gold_claims() -> EvaluationResult:
    return skip("the reference makes no factual claims", reason=SkipReason.NO_GOLD_CLAIMS)
