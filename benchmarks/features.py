"""Agents, trials, cuts, labels and test sets, through each interface."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.breadth import SIZES
from benchmarks.judge import variables_for
from benchmarks.measure import OPENGRADE, VERDICTS, measure
from benchmarks.serving import serving
from tests.support.stub_judge import StubJudge

_TOOLS = "--metric tool_correctness"
_TEXT = "--metric passage_recall --metric token_f1"
# Each command, and the same in Python. A later one may use the runs of an earlier one.
_WORK = {
    f"run agent.jsonl {_TOOLS} --name agent": (
        "evaluate('agent.jsonl', metrics=['tool_correctness'], name='agent')"
    ),
    "run agent.jsonl --metric tool_call_success --each-turn": (
        "evaluate('agent.jsonl', metrics=['tool_call_success'], each_turn=True)"
    ),
    f"run trials.jsonl {_TOOLS}": "evaluate('trials.jsonl', metrics=['tool_correctness'])",
    f"run agent.jsonl {_TOOLS} --limit 20": (
        "evaluate('agent.jsonl', metrics=['tool_correctness'], limit=20)"
    ),
    f"run agent.jsonl {_TOOLS} --outputs agent": (
        "evaluate('agent.jsonl', metrics=['tool_correctness'], outputs='agent')"
    ),
    f"run passages.jsonl {_TEXT}": (
        "evaluate('passages.jsonl', metrics=['passage_recall', 'token_f1'])"
    ),
}
_JUDGED = "run judged.jsonl --metric groundedness"
_JUDGED_WORK = {
    f"{_JUDGED} --name main": "evaluate('judged.jsonl', metrics=['groundedness'], name='main')",
    f"{_JUDGED} --baseline main": (
        "evaluate('judged.jsonl', metrics=['groundedness'], baseline='main')"
    ),
    "label main t1 groundedness fail": "label('main', 't1', 'groundedness', 'fail')",
    "gate main": "load('main').decide_again()",
}


def features(bench: Bench) -> Iterator[Row]:
    """Over HTTP, CPU and memory are the client's. The judge is instant, and gets a tenth."""
    with StubJudge() as judge:
        for items in map(bench.size, SIZES):
            for interface in ("CLI", "SDK", "HTTP"):
                yield from _through(interface, bench.fresh("features"), items, variables_for(judge))
            folder = bench.fresh("features")
            for number, item in enumerate(sets.tickets(items)):
                (folder / f"{number}.md").write_text("\n\n".join(item["contexts"]), "utf-8")
            command = "generate . --count 20 --dry-run"
            took = measure([*OPENGRADE, *command.split()], folder, variables_for(judge))
            yield {"items": items, "interface": "CLI", "work": command} | took.figures()


def _through(interface: str, folder: Path, items: int, variables: dict[str, str]) -> Iterator[Row]:
    judged = max(2, items // 10)
    sets.write(folder / "agent.jsonl", sets.episodes(items))
    sets.write(folder / "trials.jsonl", sets.episodes(items, trials=4))
    gold = (each | {"expected_passages": each["contexts"][:2]} for each in sets.tickets(items))
    sets.write(folder / "passages.jsonl", gold)
    named = (each | {"id": f"t{number}"} for number, each in enumerate(sets.tickets(judged)))
    sets.write(folder / "judged.jsonl", named)
    with serving(folder, variables) if interface == "HTTP" else nullcontext() as http:
        if http:
            variables = {"OPENGRADE_URL": str(http.base_url)}
        for size, work in ((items, _WORK), (judged, _JUDGED_WORK)):
            for command, call in work.items():
                python = [sys.executable, "-c", f"import opengrade; opengrade.{call}"]
                words = python if interface == "SDK" else [*OPENGRADE, *command.split()]
                took = measure(words, folder, variables, exits=VERDICTS)
                yield {"items": size, "interface": interface, "work": command} | took.figures()
