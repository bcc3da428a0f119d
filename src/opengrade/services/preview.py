"""Which metrics a file has the inputs for."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from opengrade.domain.judge import JudgeDefaults
from opengrade.domain.metrics import seed_entries
from opengrade.domain.result import SKIPPED, Result
from opengrade.domain.sample import Item
from opengrade.evaluators.resolve import resolve
from opengrade.evaluators.runner import Runner
from opengrade.services.config_files import load_metrics


def applicable(items: Iterable[Item], metrics_file: Path | None) -> list[tuple[str, int, str]]:
    """For each metric: its name, how many items it would score, and what the others lack."""
    entries = load_metrics(metrics_file) if metrics_file else seed_entries()
    metrics = resolve(entries, JudgeDefaults())
    runner = Runner(metrics)
    lacking: dict[str, Counter[str]] = {metric.name: Counter() for metric in metrics}
    total = 0
    for item in items:
        total += 1
        results: dict[str, Result] = {}
        runner.begin(item, results)
        for name, result in results.items():
            if result.label == SKIPPED or result.no_answer:
                lacking[name][result.explanation or ""] += 1
    return [
        (name, total - whys.total(), "; ".join(why for why, _ in whys.most_common(2)))
        for name, whys in lacking.items()
    ]
