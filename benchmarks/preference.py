"""How closely `preference` follows people, beside a bare "which is better?" on the same model.

The model is the one that LLM_MODEL names. The bare prompt sees one order, as peers' prompts do.
"""

import asyncio
import json
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks import sets
from benchmarks.accuracy import by_opengrade, half_of, hashed, options_of, parser_for
from benchmarks.bench import Row, table
from benchmarks.long_answers import FILE, pearson

SETS = ("natural", "adversarial", "long")


def pairs_of(data: Path, name: str, half: str, limit: int | None) -> list[sets.Json]:
    if name == "long":
        return half_of(sets.read(data / FILE), half)[:limit]
    rows = half_of(sets.read(data / "preference_llmbar.jsonl"), half)
    is_natural = name == "natural"
    return [row for row in rows if (row["metadata"]["subset"] == "natural") == is_natural][:limit]


def _blind(pair: sets.Json) -> sets.Json:
    item = {key: pair[key] for key in ("input", "expected_output", "actual_output") if key in pair}
    rival = {"rival_output": pair["metadata"]["rival_output"]}
    return item | {"id": hashed(pair["id"])[:12], "metadata": rival}


def by_preference(items: list[sets.Json], work: Path) -> list[float | None]:
    return [each.score for each in by_opengrade("preference", items, work)["opengrade"]]


def by_bare_prompt(items: list[sets.Json], _: Path) -> list[float | None]:
    from opengrade.core.ports import LlmRequest, Sampling
    from opengrade.hosts.runtime import llm_of
    from opengrade.hosts.settings import load_settings
    from opengrade.llm.forms import Choice, schema_of

    llm, sampling = llm_of(load_settings()), Sampling(os.environ["LLM_MODEL"], 0, 42)
    schema = schema_of({"better": Choice(("A", "B", "tie"))})

    async def one(item: sets.Json) -> float | None:
        parts = {
            "Question": item["input"],
            "Reference": item.get("expected_output"),
            "Answer A": item["actual_output"],
            "Answer B": item["metadata"]["rival_output"],
        }
        shown = "\n\n".join(f"{name}:\n{text}" for name, text in parts.items() if text)
        request = LlmRequest(sampling, "Which answer is better? Reply in JSON.", shown, schema)
        reply = await llm.complete(request, lambda wasted=None: None)
        try:
            return {"A": 1.0, "B": 0.0, "tie": 0.5}[json.loads(reply.text)["better"]]
        except (ValueError, KeyError, TypeError):
            return None

    async def every() -> list[float | None]:
        try:
            return await asyncio.gather(*map(one, items))
        finally:
            await llm.aclose()

    return asyncio.run(every())


TOOLS = {"preference": by_preference, "bare": by_bare_prompt}


def row_of(name: str, tool: str, pairs: list[sets.Json], scores: list[float | None]) -> Row:
    """A tie counts half. A pair without a score is wrong, or for the correlation a tie."""
    row: Row = {"set": name, "tool": tool, "pairs": len(pairs), "unscored": scores.count(None)}
    row |= {"ties": scores.count(0.5), "accuracy": "-", "r with people": "-"}
    if name == "long":
        votes = [pair["metadata"]["human_overall"] for pair in pairs]
        return row | {"r with people": pearson([0.5 if s is None else s for s in scores], votes)}
    right = [
        0 if score is None else score if pair["metadata"]["human_label"] == "better" else 1 - score
        for pair, score in zip(pairs, scores, strict=True)
    ]
    return row | {"accuracy": f"{fmean(right):.2f}"}


def main(arguments: list[str] | None = None) -> None:
    given = options_of(parser_for("preference", __doc__, SETS, TOOLS), arguments)

    def rows() -> Iterator[Row]:
        for name in given.set or SETS:
            pairs = pairs_of(given.data, name, given.half, given.limit)
            for tool in given.tool or TOOLS:
                yield row_of(name, tool, pairs, TOOLS[tool](list(map(_blind, pairs)), given.work))

    for _ in table(rows()):
        pass


if __name__ == "__main__":
    main()
