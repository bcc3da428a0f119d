"""The metric that asks an embedding model."""

from typing import ClassVar, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from opengrade.core.ports import JudgeDefaults, Sampling
from opengrade.core.result import EvaluationResult, scored
from opengrade.evaluators.checks.text import Referenced
from opengrade.evaluators.judges.base import Judge
from opengrade.llm.embeddings import NEAREST
from opengrade.llm.session import Ask
from opengrade.llm.steps import Step


class Similarity(Judge[Referenced]):
    """Cosine similarity of the answer's embedding and the reference's; a negative one is 0.

    Of several references, the nearest counts. Embeddings hardly notice a wrong number or a "not",
    and each model has its own scale: set the threshold from your data, and keep `correctness`
    beside it.
    """

    kind = "similarity"
    threshold = 0.8
    calls = "1, to the embedding model"
    method: Literal["cosine"] = Field(default="cosine", description="The only one.")
    model: str = Field(
        pattern=r"^\S{1,300}$",
        description="A LiteLLM embedding model, such as `openai/text-embedding-3-small`.",
    )
    # There is no prompt to steer, and nothing is sampled.
    temperature: SkipJsonSchema[None] = None
    instructions: SkipJsonSchema[None] = None
    examples: SkipJsonSchema[None] = None  # type: ignore[assignment]
    steps: ClassVar[tuple[Step, ...]] = (NEAREST,)

    async def score(self, case: Referenced, ask: Ask) -> EvaluationResult:
        cosine = (await ask(NEAREST, texts=[case.answer, *case.references]))["cosine"]
        return scored(min(max(cosine, 0.0), 1.0), f"cosine {cosine:.3f}", cosine=cosine)

    def _sampling(self, defaults: JudgeDefaults) -> Sampling:
        return Sampling(super()._sampling(defaults).model, 0.0, None)
