"""The files that one run is made from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opengrade.core.errors import InputError
from opengrade.core.identity import name_for
from opengrade.core.item import Item, Output
from opengrade.datasets import Reading, ReadOptions, read_dataset, read_outputs

# With an outputs file, `--column` for these fields speaks of that file.
_OUTPUT_FIELDS = frozenset(
    {"actual_output", "documents", "document_ids", "latency_ms", "latency_s", "total_tokens"}
    | {"cost_usd", "tool_calls", "search_query"}
)


def dataset_name(source: str | Path) -> str:
    return "standard input" if str(source) == "-" else name_for(Path(source).name)


def read_pair(
    dataset: str | Path, outputs: str | Path | None, options: ReadOptions, qrels: Path | None = None
) -> tuple[Reading[Item], Reading[Output] | None]:
    if outputs is None:
        return read_dataset(dataset, options, qrels=qrels), None
    theirs = {key: name for key, name in options.columns.items() if key in _OUTPUT_FIELDS}
    ours = {key: name for key, name in options.columns.items() if key not in theirs}
    for_outputs = options.model_copy(update={"columns": theirs, "format": None, "sheet": None})
    return (
        read_dataset(dataset, options.model_copy(update={"columns": ours}), qrels=qrels),
        read_outputs(outputs, for_outputs),
    )


@contextmanager
def placed(metrics: Path | None, policy: Path | None) -> Iterator[None]:
    """Name the file in errors about its entries, which the engine knows only by number."""
    try:
        yield
    except InputError as problem:
        for file, start in ((metrics, "metric "), (policy, "the policy ")):
            if file and str(problem).startswith(start):
                raise InputError(f"{file}: {problem}") from None
        raise
