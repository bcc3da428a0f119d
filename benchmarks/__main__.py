"""Run the benchmarks, and print a Markdown table for each part."""

import argparse
import json
import os
import platform
from importlib import import_module
from pathlib import Path

from benchmarks.bench import TOOLS, WORK, Bench, table

PARTS = {
    "hosted": "hosted",
    "tuned": "hosted",
    "quota": "hosted",
    "local": "hosted",
    "limits": "simulation",
    "queues": "simulation",
    "small": "side_by_side",
    "large": "side_by_side",
    "start": "side_by_side",
    "scale": "scale",
    "turns": "scale",
    "handlers": "aws.handlers",
    "imports": "aws.handlers",
    "requests": "aws.requests",
    "formats": "breadth",
    "commands": "breadth",
    "server": "serving",
    "labelling": "serving",
    "sdk": "serving",
    "targets": "targets",
    "kills": "targets",
    "features": "features",
    "decisions": "features",
    "policies": "noise",
    "power": "noise",
    "stopping": "noise",
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    option = parser.add_argument
    option("--part", action="append", choices=PARTS, help="repeatable; default: all")
    option("--tool", action="append", choices=TOOLS, help="repeatable; default: all")
    option(
        "--dataset",
        type=Path,
        help="the 100 items of `hosted`, `tuned` and `small`; default: 100 generated ones",
    )
    option("--data", type=Path, help="the folder of public results that the noise parts draw from")
    option("--shrink", type=int, default=1, help="divide the generated sets' sizes by this")
    option(
        "--work",
        type=Path,
        default=WORK,
        help="for the peers' environments, generated files and results.jsonl",
    )
    given = parser.parse_args(arguments)
    dataset = given.dataset and given.dataset.resolve(strict=True)
    bench = Bench(given.work.resolve(), given.tool or TOOLS, dataset, given.shrink, given.data)
    bench.work.mkdir(parents=True, exist_ok=True)
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    for name in given.part or PARTS:
        part = getattr(import_module(f"benchmarks.{PARTS[name]}"), name)
        print(f"\n## {name}\n\n{part.__doc__}\n")
        for row in table(part(bench)):
            with (bench.work / "results.jsonl").open("a", encoding="utf-8") as results:
                results.write(json.dumps({"part": name, **row}) + "\n")


if __name__ == "__main__":
    main()
