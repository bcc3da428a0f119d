"""Agents, trials, cuts, labels, test sets and the aids to a decision, through each interface."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import product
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
_CLASSES = "--metric classification"
_DECISIONS = {
    f"run a.jsonl {_CLASSES} --name a": "evaluate('a.jsonl', metrics=['classification'], name='a')",
    f"run b.jsonl {_CLASSES} --name b --baseline a": (
        "evaluate('b.jsonl', metrics=['classification'], name='b', baseline='a')"
    ),
    "run orders.jsonl --metric json_match": "evaluate('orders.jsonl', metrics=['json_match'])",
    "policy a b": "advise_policy('a', 'b')",
    "compare a b --leaderboard": "leaderboard('a', 'b')",
    "explain b": "explain('b')",
    "report b --output report.html": "load('b').report('report.html')",
    "show b --item r1": "load('b').item('r1')",
    f"run b.jsonl {_CLASSES} --policy policy.yaml --baseline a --until-decided": (
        "evaluate('b.jsonl', metrics=['classification'], policy='policy.yaml', baseline='a',"
        " until_decided=True)"
    ),
}
_ASKING = {
    f"run few.jsonl {_CLASSES} --task app:route --vary word=1,2,3": (
        "evaluate_variants('few.jsonl', __import__('app').route, ['classification'],"
        " vary={'word': [1, 2, 3]})"
    ),
    "run goals.jsonl --task app:chat --simulate --max-turns 3": (
        "evaluate('goals.jsonl', __import__('app').chat, simulate=True, max_turns=3)"
    ),
}
_APP = """
def route(question, word):
    return question.split()[int(word)]

def chat(question, history):
    return "It is on its way."
"""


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


def decisions(bench: Bench) -> Iterator[Row]:
    """The judge and the tasks are instant. Work that asks a task gets a twentieth of the items."""
    with StubJudge() as judge:
        for items, interface in product(map(bench.size, SIZES), ("CLI", "SDK", "HTTP")):
            folder, few = bench.fresh("decisions"), max(2, items // 20)
            sets.write(folder / "a.jsonl", sets.routings(items))
            sets.write(folder / "b.jsonl", sets.routings(items, release=1))
            sets.write(folder / "orders.jsonl", sets.extractions(items))
            sets.write(folder / "few.jsonl", sets.routings(few))
            goals = ({"goal": f"Have unit {unit} repaired."} for unit in range(few))
            sets.write(folder / "goals.jsonl", goals)
            (folder / "policy.yaml").write_text("classification: {max_drop: 0.1}")
            (folder / "app.py").write_text(_APP)
            works = [(items, _DECISIONS), (few, _ASKING)]
            yield from _timed(interface, folder, variables_for(judge), works)


def _through(interface: str, folder: Path, items: int, variables: dict[str, str]) -> Iterator[Row]:
    judged = max(2, items // 10)
    sets.write(folder / "agent.jsonl", sets.episodes(items))
    sets.write(folder / "trials.jsonl", sets.episodes(items, trials=4))
    # The second passage ends within a sentence, which is the slower kind to find.
    gold = (
        each | {"expected_passages": [each["contexts"][0], each["contexts"][1].rstrip(".")]}
        for each in sets.tickets(items)
    )
    sets.write(folder / "passages.jsonl", gold)
    named = (each | {"id": f"t{number}"} for number, each in enumerate(sets.tickets(judged)))
    sets.write(folder / "judged.jsonl", named)
    yield from _timed(interface, folder, variables, [(items, _WORK), (judged, _JUDGED_WORK)])


def _timed(
    interface: str, folder: Path, variables: dict[str, str], works: list[tuple[int, dict[str, str]]]
) -> Iterator[Row]:
    with serving(folder, variables) if interface == "HTTP" else nullcontext() as http:
        if http:
            variables = {"OPENGRADE_URL": str(http.base_url)}
        for size, work in works:
            for command, call in work.items():
                python = [sys.executable, "-c", f"import opengrade; opengrade.{call}"]
                words = python if interface == "SDK" else [*OPENGRADE, *command.split()]
                took = measure(words, folder, variables, exits=VERDICTS)
                yield {"items": size, "interface": interface, "work": command} | took.figures()
