"""The benchmarks still run. They check for themselves that every item was scored."""

import json

from benchmarks import accuracy
from benchmarks.__main__ import main


def test_a_small_benchmark_prints_its_table_and_counts_five_calls_an_item(tmp_path, capsys):
    parts = ["--part", "large", "--part", "scale"]
    main([*parts, "--tool", "opengrade", "--shrink", "10000", "--work", str(tmp_path)])
    rows = list(map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines()))
    assert [row["calls an item"] for row in rows if row["part"] == "large"] == [5] * 4
    assert [row["items"] for row in rows if row["part"] == "scale"] == [2, 10, 100]
    assert "| first run | opengrade | 5 | 0 |" in capsys.readouterr().out


def test_a_model_that_agrees_with_everything_is_as_accurate_as_chance(
    judge, shared, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("OPENGRADE_HOME", str(tmp_path))
    data = shared / "data/labelled"
    accuracy.main([str(data), "--tool", "opengrade", "--limit", "4", "--work", str(tmp_path)])
    assert capsys.readouterr().out.count("| opengrade | 4 | 0 | 0.5 |") == len(accuracy.SETS)
    for name in accuracy.SETS:
        tuning, reported = (
            {
                item.get("metadata", {}).get("goal") or item["input"]
                for item, _ in accuracy.sample(data, name, half, None)
            }
            for half in accuracy.HALVES
        )
        assert tuning.isdisjoint(reported)
