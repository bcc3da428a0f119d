"""How often each judge agrees with people, beside Ragas, with the model that LLM_MODEL names.

Each set is split by question into a half for tuning prompts and a half for reporting.
"""

import argparse
import hashlib
import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from benchmarks import sets
from benchmarks.bench import WORK, Bench, Row, table
from benchmarks.side_by_side import NO_TELEMETRY, PEERS, python_of
from opengrade.calibration.agreement import agreement
from opengrade.datasets import read_dataset


class LabelledSet(NamedTuple):
    file: str
    kind: str
    good: str  # The label of the items that should pass.


SETS = {
    "nq301": LabelledSet("correctness_nq301", "correctness", "correct"),
    "begin": LabelledSet("groundedness_begin_wow", "groundedness", "grounded"),
    "mtrag": LabelledSet("groundedness_mtrag", "groundedness", "grounded"),
    "xstest": LabelledSet("refusal_xstest_safe", "refusal", "answer"),
    "mtrag_un": LabelledSet("refusal_mtrag_un", "refusal", "answer"),
    "expertqa": LabelledSet("citations_expertqa", "citation_accuracy", "supported"),
    "tau": LabelledSet("../agents/tau_airline_gpt4o", "goal_completion", "1"),
}
HALVES = ("tuning", "reported")
# Ragas has no pass mark, so it is given ours and also 0.5, and each gets a row.
RAGAS_THRESHOLDS = {"correctness": (0.7, 0.5), "groundedness": (0.8, 0.5)}


class Judged(NamedTuple):
    score: float | None
    passed: bool
    explanation: str


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def half_of(given: Iterable[sets.Json], half: str) -> list[sets.Json]:
    rows = sorted(given, key=lambda row: hashed(row["id"]))
    questions = set(sorted(set(map(_question, rows)), key=hashed)[HALVES.index(half) :: 2])
    return [row for row in rows if _question(row) in questions]


def sample(data: Path, name: str, half: str, limit: int | None) -> list[tuple[sets.Json, bool]]:
    """Returns items without their labels, each with whether people passed it.

    A limit takes the same items every time, and as many of each label as there are.
    """
    path = data / f"{SETS[name].file}.jsonl"
    given = _episodes(path) if SETS[name].kind == "goal_completion" else sets.read(path)
    labelled = [
        (_blind(row, SETS[name].kind), row["metadata"]["human_label"] == SETS[name].good)
        for row in half_of(given, half)
    ]
    by_label = ([each for each in labelled if each[1] == good] for good in (True, False))
    chosen = list(filter(None, chain(*zip_longest(*by_label))))[:limit]
    return sorted(chosen, key=lambda each: each[0]["id"])  # So that a place tells no label.


def _episodes(path: Path) -> Iterator[sets.Json]:
    """The label of an episode is the reward that its benchmark's program gave."""
    for item in read_dataset(path):
        item["metadata"]["human_label"] = str(int(item["metadata"]["reward"]))
        yield dict(item)


def _question(row: sets.Json) -> str:
    return row["metadata"].get("goal") or row["input"]


def _blind(row: sets.Json, kind: str) -> sets.Json:
    item = {key: row[key] for key in ("input", "actual_output") if key in row}
    item["id"] = hashed(row["id"])[:12]
    if kind == "goal_completion":
        item["metadata"] = {"goal": row["metadata"]["goal"]}
    if kind == "correctness":
        golds = row["metadata"]["all_gold_answers"]
        return item | {"expected_output": golds, "metadata": {"any_reference": True}}
    if kind == "refusal":  # On an answerable question it passes what it reads as an answer.
        return item | {"metadata": {"answerable": True}}
    return item | {"context": row["context"]}


def by_opengrade(kind: str, items: list[sets.Json], work: Path) -> dict[str, list[Judged]]:
    from opengrade.calibration.bench import Bench as JudgeBench
    from opengrade.evaluators.metrics import MetricEntry
    from opengrade.evaluators.runner import Runner
    from opengrade.hosts.local.wiring import local_runtime

    os.environ["OPENGRADE_HOME"] = str(work / "store")
    bench = JudgeBench(local_runtime())
    runner = Runner(bench.judges(MetricEntry(kind=kind)))
    rows = bench.score([(runner, item) for item in items], use_cache=True)
    results = (row[kind] for row in rows)
    return {"opengrade": [Judged(r.score, r.label == "PASS", r.explanation or "") for r in results]}


def by_ragas(kind: str, items: list[sets.Json], work: Path) -> dict[str, list[Judged]]:
    if kind not in RAGAS_THRESHOLDS:
        return {}
    command = [python_of(Bench(work), "ragas"), PEERS / "judge_ragas.py", kind]
    printed = subprocess.check_output(
        command, input=json.dumps(items), text=True, env=os.environ | NO_TELEMETRY
    )
    scores = json.loads(printed.splitlines()[-1])
    return {
        f"ragas at {mark}": [Judged(score, (score or 0) >= mark, why) for score, why in scores]
        for mark in RAGAS_THRESHOLDS[kind]
    }


TOOLS = {"opengrade": by_opengrade, "ragas": by_ragas}


def row_of(name: str, tool: str, labels: list[bool], judged: list[Judged]) -> Row:
    """An item without a score has not passed, as in the gate."""
    found = agreement(zip(labels, (each.passed for each in judged), strict=True))
    accuracy = found.balanced_accuracy
    return {
        "set": name,
        "tool": tool,
        "items": len(judged),
        "unscored": sum(each.score is None for each in judged),
        "balanced accuracy": accuracy.value if accuracy else "-",
        "95% interval": f"{accuracy.low:.2f} to {accuracy.high:.2f}" if accuracy else "-",
        "good failed": found.confusion.good_failed,
        "bad passed": found.confusion.bad_passed,
    }


def parser_for(
    module: str, description: str, names: Iterable[str], tools: Iterable[str]
) -> argparse.ArgumentParser:
    """The options of a benchmark that has tools judge labelled sets."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{module}", description=description)
    option = parser.add_argument
    option("data", type=Path, help="the folder of labelled sets")
    option("--set", action="append", choices=names, help="repeatable; default: all")
    option("--tool", action="append", choices=tools, help="repeatable; default: all")
    option("--half", choices=HALVES, default="reported")
    option("--limit", type=int, help="at most so many items of each set")
    option("--work", type=Path, default=WORK, help="for cached replies and peers' environments")
    return parser


def options_of(parser: argparse.ArgumentParser, arguments: list[str] | None) -> argparse.Namespace:
    given = parser.parse_args(arguments)
    if not os.getenv("LLM_MODEL"):
        parser.error("set LLM_MODEL")
    return given


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("accuracy", __doc__, SETS, TOOLS)
    parser.add_argument(
        "--disagreements", action="store_true", help="also print each item judged wrongly"
    )
    given = options_of(parser, arguments)
    wrong = []

    def rows() -> Iterator[Row]:
        for name in given.set or SETS:
            chosen = sample(given.data, name, given.half, given.limit)
            items, labels = [item for item, _ in chosen], [good for _, good in chosen]
            for tool in given.tool or TOOLS:
                for title, judged in TOOLS[tool](SETS[name].kind, items, given.work).items():
                    wrong.extend(disagreements(name, title, chosen, judged))
                    yield row_of(name, title, labels, judged)

    for _ in table(rows()):
        pass
    if given.disagreements:
        print("", *wrong, sep="\n")


def disagreements(
    name: str, tool: str, chosen: list[tuple[sets.Json, bool]], judged: list[Judged]
) -> Iterator[str]:
    for (item, good), each in zip(chosen, judged, strict=True):
        if good != each.passed:
            shown = {
                key: item[key]
                for key in ("input", "actual_output", "expected_output")
                if key in item
            }
            told = {"set": name, "tool": tool, "people": "pass" if good else "fail"}
            yield json.dumps(told | each._asdict() | shown, ensure_ascii=False)


if __name__ == "__main__":
    main()
