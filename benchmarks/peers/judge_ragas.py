"""Prints Ragas's score for each item on standard input, by its metric for one of our judges.

Ragas is reached through OpenAI's protocol, so another provider needs LLM_API_BASE.
"""

import asyncio
import json
import math
import os
import sys

from openai import AsyncOpenAI
from ragas.llms import llm_factory
from ragas.metrics import collections

client = AsyncOpenAI(base_url=os.getenv("LLM_API_BASE"), api_key=os.getenv("LLM_API_KEY"))
llm = llm_factory(os.environ["LLM_MODEL"].split("/", 1)[-1], client=client, max_tokens=8192)


async def groundedness(item: dict) -> float:
    documents = [
        "\n".join(filter(None, (each.get("title"), each["text"])))
        for each in item["context"]["documents"]
    ]
    metric = collections.Faithfulness(llm)
    return (await metric.ascore(item["input"], item["actual_output"], documents)).value


async def correctness(item: dict) -> float:
    """The best over the gold answers. The metric takes no question, so both texts begin with it."""
    metric, question = collections.FactualCorrectness(llm), f"{item['input']}?"
    results = await asyncio.gather(
        *(
            metric.ascore(f"{question} {item['actual_output']}", f"{question} {gold}")
            for gold in item["expected_output"]
        ),
        return_exceptions=True,
    )
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return max(result.value for result in results)


async def judged(item: dict, slots: asyncio.Semaphore) -> tuple[float | None, str]:
    async with slots:
        try:
            score = await {"groundedness": groundedness, "correctness": correctness}[sys.argv[1]](
                item
            )
        except Exception as error:
            return None, type(error).__name__
    return None if math.isnan(score) else float(score), ""


async def everything(items: list[dict]) -> list:
    slots = asyncio.Semaphore(16)
    return await asyncio.gather(*(judged(item, slots) for item in items))


print(json.dumps(asyncio.run(everything(json.load(sys.stdin)))))
