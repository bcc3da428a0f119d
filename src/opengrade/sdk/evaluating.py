"""`evaluate` and `evaluate_retrieval`, plain and async."""

import asyncio
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

from pydantic import ValidationError

from opengrade.datasets import ReadOptions, read_dataset, read_records
from opengrade.domain.errors import InputError, explain
from opengrade.domain.policy import AllowMismatch
from opengrade.domain.run import PackRequest, Run
from opengrade.domain.usage import Budget
from opengrade.evaluators.user_loop import THREAD_NAME
from opengrade.sdk.calling import block_on, in_thread
from opengrade.sdk.connect import connect
from opengrade.sdk.outcome import Evaluation, reference_of
from opengrade.sdk.producing import CONCURRENCY, Producer, Task
from opengrade.sdk.progress import progress
from opengrade.sdk.selection import File, Metrics, Rules, policy_of, select
from opengrade.sdk.sources import dataset_name

# A file, a list of mappings, or a pandas DataFrame.
Dataset = File | Iterable[Any]

_RANKING = ("hit_at_k", "recall_at_k", "mrr", "precision_at_k", "ndcg")


class Options(TypedDict, total=False):
    policy: Rules | None
    baseline: "File | Evaluation | None"  # A run's id, name or exported file, or a result.
    min_scored: float | None  # Accepts skips, down to this share of scored items.
    allow_mismatch: AllowMismatch
    group_by: Sequence[str]
    name: str | None
    app_version: str | None
    dataset_name: str  # By default the file's.
    columns: Mapping[str, str]  # Field to column, as `--column`.
    read: Mapping[str, str]  # encoding, format, sheet, document_separator, list_separator, decimal
    concurrency: int  # Calls of the task at once.
    timeout: float | None  # Seconds for one call of the task.
    retrieval_only: bool
    no_cache: bool
    max_calls: int | None
    max_cost: float | None
    progress: bool


def evaluate(
    dataset: Dataset,
    task: Task | None = None,
    metrics: Metrics | None = None,
    **options: Unpack[Options],
) -> Evaluation:
    """Run `task` on each item's input, if there is a task, and score the answers.

    It uses the server at `OPENGRADE_URL` if that is set. Bad input raises `OpengradeError` before
    the task or any model is called; a failed gate does not raise.
    """
    return block_on(_evaluate(dataset, task, metrics, options, own_loop=_nested()))


async def aevaluate(
    dataset: Dataset,
    task: Task | None = None,
    metrics: Metrics | None = None,
    **options: Unpack[Options],
) -> Evaluation:
    """`evaluate`, with an async task running on the caller's own event loop."""
    return await _evaluate(dataset, task, metrics, options, own_loop=True)


def evaluate_retrieval(
    dataset: Dataset,
    retriever: Task | None = None,
    metrics: Metrics | None = None,
    *,
    k: int = 5,
    **options: Unpack[Options],
) -> Evaluation:
    """Score a function from a question to its documents, by default with the ranking metrics."""
    return block_on(
        _evaluate(dataset, retriever, _at(k, metrics), options, own_loop=_nested(), retrieves=True)
    )


async def aevaluate_retrieval(
    dataset: Dataset,
    retriever: Task | None = None,
    metrics: Metrics | None = None,
    *,
    k: int = 5,
    **options: Unpack[Options],
) -> Evaluation:
    return await _evaluate(
        dataset, retriever, _at(k, metrics), options, own_loop=True, retrieves=True
    )


def _nested() -> bool:
    """Whether a task is the caller, and so holds up the loop for users' code."""
    return threading.current_thread().name == THREAD_NAME


def _at(k: int, metrics: Metrics | None) -> Metrics | None:
    if isinstance(metrics, list | tuple | None):
        return [
            {"kind": each, "config": {"k": k}} if each in _RANKING else each
            for each in metrics or _RANKING
        ]
    return metrics


async def _evaluate(
    dataset: Dataset,
    task: Task | None,
    metrics: Metrics | None,
    options: Options,
    *,
    own_loop: bool,
    retrieves: bool = False,
) -> Evaluation:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    chosen = select(metrics)
    concurrency, show = options.get("concurrency", CONCURRENCY), options.get("progress", True)
    producer = Producer(task, chosen.code, concurrency, options.get("timeout"), retrieves, own_loop)
    try:
        request = PackRequest(
            metrics=chosen.entries or None,
            policy=policy_of(options.get("policy")),
            min_scored=options.get("min_scored"),
            allow_mismatch=options.get("allow_mismatch", False),
            group_by=cast(list[str], options.get("group_by", [])),
            name=options.get("name"),
            retrieval_only=retrieves or options.get("retrieval_only", False),
            no_cache=options.get("no_cache", False),
            budget=Budget(max_calls=options.get("max_calls"), max_cost=options.get("max_cost")),
        )
        how = ReadOptions.model_validate(
            {**options.get("read", {}), "columns": options.get("columns", {})}
        )
    except ValidationError as problem:
        raise InputError(explain(problem)) from None
    if isinstance(dataset, str | PathLike):
        name, reading = dataset_name(Path(dataset)), read_dataset(Path(dataset), how)
    else:
        records: Iterable[Any] = dataset
        name, reading = "items", read_records(records, how)
    items = reading.keep() if task or chosen.code else None

    backend = await in_thread(connect)
    await in_thread(lambda: backend.check(request))
    if (baseline := options.get("baseline")) is not None:
        request.baseline = await in_thread(lambda: reference_of(backend, baseline))
    experiment = await in_thread(
        lambda: backend.prepare(
            options.get("dataset_name", name),
            reading,
            application_version=options.get("app_version"),
        )
    )
    if task and not retrieves:
        reading.check_reference()
    await asyncio.gather(*(in_thread(partial(each.save, backend)) for each in chosen.judges))
    if items is not None:
        outputs = await producer.outputs(items, show_progress=show)
        await in_thread(lambda: backend.add_outputs(experiment, outputs))
    run: Run = await in_thread(lambda: backend.start(experiment, request))
    try:
        with progress("Scoring", run.items, show=show) as advance:
            ended = await in_thread(lambda: backend.wait(run, lambda seen: advance(seen.done)))
    except asyncio.CancelledError:
        backend.cancel(run)
        raise
    return Evaluation(backend, ended, reading.hints)
