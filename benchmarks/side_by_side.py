"""opengrade, DeepEval and Ragas, with their five RAG metrics, against one stub judge."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.judge import CALLS_AT_ONCE, LATENCY, TokenLimit, provider, unevenly, variables_for
from benchmarks.measure import OPENGRADE, ROOT, Measured, measure, quickest
from tests.support.stub_judge import Json, Reply, StubJudge, agree

JUDGES = ("groundedness", "answer_relevance", "correctness", "context_precision", "context_recall")
PEERS = ROOT / "benchmarks" / "peers"
NO_TELEMETRY = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "ERROR_REPORTING": "NO",
    "RAGAS_DO_NOT_TRACK": "true",
}


def small(bench: Bench) -> Iterator[Row]:
    """A first run, the same again, and then with new answers, with and without a token limit."""
    first = bench.dataset or sets.write(bench.work / "small.jsonl", sets.tickets(bench.size(100)))
    second = sets.write(bench.work / "reworded.jsonl", sets.reworded(sets.read(first)))
    for tool in bench.tools:
        warm = bench.fresh(tool)
        if tool != "opengrade":
            yield _run(bench, tool, "first run, no cache", first, warm, cached=False)
        yield _run(bench, tool, "first run", first, warm)
        yield _run(bench, tool, "nothing changed", first, warm)
        changed = {"answers changed": None, "answers changed, held": TokenLimit(refusing=False)}
        if tool == "opengrade":
            changed["answers changed, 429s"] = TokenLimit(refusing=True)
        for work, limit in changed.items():
            folder = shutil.copytree(warm, bench.fresh("changed"), dirs_exist_ok=True)
            # DeepEval caches whole items, so now its cache could only slow it down.
            yield _run(bench, tool, work, second, folder, cached=tool != "deepeval", limit=limit)


def large(bench: Bench) -> Iterator[Row]:
    """A first run on 1,000 generated items. The peers' caches are off, which saves them time.

    With uneven replies only CPU compares, as their delay is outside the stub's 16 places.
    """
    dataset = sets.write(bench.work / "tickets.jsonl", sets.tickets(bench.size(1000)))
    for tool in bench.tools:
        yield _run(bench, tool, "first run", dataset, bench.fresh(tool), cached=tool == "opengrade")
    for tool in (each for each in bench.tools if each != "ragas"):  # It is far behind both.
        work, cached = "first run, uneven replies", tool == "opengrade"
        yield _run(bench, tool, work, dataset, bench.fresh(tool), cached=cached, respond=unevenly)
    if "opengrade" in bench.tools:
        for model in ("azure/gpt-4o", "openrouter/openai/gpt-4o-mini"):
            work, folder = f"first run, {model}", bench.fresh("opengrade")
            yield _run(bench, "opengrade", work, dataset, folder, model=model)


def start(bench: Bench) -> Iterator[Row]:
    """Start-up, as the quickest of five."""
    commands = {
        "opengrade --help": (*OPENGRADE, "--help"),
        "import litellm": (
            sys.executable,
            "-c",
            "import opengrade.llm.library as l; l.load()",
        ),
    }
    for tool in bench.tools:
        if tool != "opengrade":
            commands[f"import {tool}"] = (python_of(bench, tool), "-c", f"import {tool}")
    for work, command in commands.items():
        yield {"work": work} | quickest(command, bench.fresh("start"), NO_TELEMETRY).figures()


def _run(
    bench: Bench,
    tool: str,
    work: str,
    dataset: Path,
    folder: Path,
    *,
    cached: bool = True,
    limit: TokenLimit | None = None,
    respond: Callable[[Json], Reply] = agree,
    model: str | None = None,
) -> Row:
    judge = provider()
    judge.stats.clear()
    judge.respond = limit or respond
    chosen = {"LLM_MODEL": model} if model else {}
    if model and model.startswith("azure/"):
        chosen["LLM_API_BASE"] = judge.url.removesuffix("/v1")
    took = score_with(
        bench, tool, judge, dataset, folder, {"ITEMS_AT_ONCE": "16"} | chosen, cached=cached
    )
    refused = limit.refused if limit else Counter()
    items, seen = sum(1 for _ in sets.read(dataset)), judge.stats - refused
    calls = seen["calls"] + seen["embedding_calls"]
    return {
        "work": work,
        "tool": tool,
        "calls an item": seen["calls"] / items,
        "embeddings an item": seen["embedding_calls"] / items,
        "prompt characters an item": seen["prompt_chars"] / items,
        "429s": refused["calls"],
        "calls × latency ÷ 16": calls * LATENCY / CALLS_AT_ONCE,
        "CPU ms an item": 1000 * took.cpu / items,
    } | took.figures()


def score_with(
    bench: Bench,
    tool: str,
    judge: StubJudge,
    dataset: Path,
    folder: Path,
    variables: dict[str, str],
    *,
    cached: bool,
) -> Measured:
    """Runs one tool, and raises unless it gave every item all five scores."""
    if tool == "opengrade":
        command = [*OPENGRADE, "run", dataset, "--json", *(f"--metric={kind}" for kind in JUDGES)]
    else:
        command = [python_of(bench, tool), PEERS / f"run_{tool}.py", dataset]
    if not cached:
        command.append("--no-cache")
    # DeepEval would give up on a run that takes it over three minutes.
    variables = {"DEEPEVAL_DISABLE_TIMEOUTS": "1"} | variables
    took = measure(command, folder, variables_for(judge) | NO_TELEMETRY | variables)
    items = sum(1 for _ in sets.read(dataset))
    if (scores := _scores(tool, took.output)) != len(JUDGES) * items:
        raise RuntimeError(f"{tool} gave {scores} scores for {items} items")
    return took


def _scores(tool: str, output: str) -> int:
    if tool == "opengrade":
        return sum(metric["scored"] for metric in json.loads(output)["metrics"].values())
    return int(output.split()[-1])


def python_of(bench: Bench, peer: str) -> Path:
    """In the peer's own environment, which is made on first use."""
    environment, pins = bench.work / "envs" / peer, PEERS / f"{peer}.txt"
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "-q", "--python", sys.executable, environment], check=True)
    # Without bytecode, a peer's first timed run would pay for compiling it.
    sync = ["uv", "pip", "sync", "-q", "--compile-bytecode", "--python", python, pins]
    subprocess.run(sync, check=True)
    return python
