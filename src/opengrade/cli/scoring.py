"""Commands that start, resume and stop runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opengrade.cli.connecting import open_project
from opengrade.cli.options import (
    AsJson,
    MaxCalls,
    MaxCost,
    Qrels,
    RunReference,
    print_mapping,
    reads_file,
)
from opengrade.cli.reviewing import (
    AllowMismatch,
    Baseline,
    GroupBy,
    HtmlFile,
    JunitFile,
    MarkdownFile,
    MinScored,
    allowed,
    report_files,
)

if TYPE_CHECKING:
    from opengrade.datasets import ReadOptions


@reads_file
def run(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A dataset file, or - for standard input.")
    ],
    outputs: Annotated[
        str | None, typer.Option(metavar="FILE", help="The answers, if not in the dataset.")
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Call this on each input for the answers."),
    ] = None,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="Calls of the task at once.")
    ] = 8,
    task_timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="For one call of the task.")
    ] = None,
    metrics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A metrics file. Default: the default set.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Score with this kind. Repeatable.")
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A policy. Without one, no item may fail.")
    ] = None,
    baseline: Baseline = None,
    min_scored: MinScored = None,
    allow_mismatch: AllowMismatch = None,
    group_by: GroupBy = None,
    junit: JunitFile = None,
    markdown: MarkdownFile = None,
    html: HtmlFile = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A name for this run, such as main.")
    ] = None,
    app_version: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your application's version, to record.")
    ] = None,
    retrieval_only: Annotated[
        bool, typer.Option("--retrieval-only", help="There are no answers; score the retrieval.")
    ] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither read nor store judges' replies.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the expected calls and cost; call nothing.")
    ] = False,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    idempotency_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="A repeat with the same key shows the first one's run."),
    ] = None,
    as_json: AsJson = False,
    *,
    options: "ReadOptions",
    qrels: Qrels = None,
) -> None:
    """Score a dataset, and say whether the release may ship."""
    from opengrade.cli import terminal
    from opengrade.core.usage import Budget
    from opengrade.evaluators.metrics import entry_for, load_metrics
    from opengrade.gate.policy import load_policy
    from opengrade.runs.start import PackRequest, RunInput
    from opengrade.sdk.sources import dataset_name, placed, read_pair

    if metrics and not (metrics.suffix or metrics.exists()):
        raise typer.BadParameter(
            f"{metrics} is not a file; a kind goes to --metric", param_hint="--metrics"
        )
    entries = load_metrics(metrics) if metrics else []
    request = PackRequest(
        metrics=entries + [entry_for(kind) for kind in dict.fromkeys(metric or ())] or None,
        policy=load_policy(policy) if policy else None,
        min_scored=min_scored,
        allow_mismatch=allowed(allow_mismatch),
        group_by=group_by or [],
        name=name,
        retrieval_only=retrieval_only,
        no_cache=no_cache,
        budget=Budget(max_calls=max_calls, max_cost=max_cost),
    )
    if task and (outputs or dry_run):
        raise typer.BadParameter(
            "it cannot be used with --outputs or --dry-run", param_hint="--task"
        )
    files = report_files(junit, markdown, html)
    project = open_project()
    with placed(metrics, policy):
        request.baseline = None if baseline is None else project.baseline_reference(baseline)
        items, answers = read_pair(dataset, outputs, options, qrels)
        kept = items.keep() if task else []
        given = RunInput(dataset_name(dataset), items, answers, app_version)
        experiment = project.prepare_run(given, request, idempotency_key)
        for reading in filter(None, (items, answers)):
            print_mapping(terminal.errors(), reading)
        if task and not experiment.last_run_id:  # A repeated key's run has its answers.
            from opengrade.sdk.task_runner import run_named_task

            if not retrieval_only:
                items.check_reference()
            made = run_named_task(task, kept, concurrency, task_timeout, retrieves=retrieval_only)
            project.store_outputs(experiment.id, made)
        if dry_run:
            terminal.print_estimate(project.estimate(experiment.id, request), as_json)
            return
        started = project.start_run(experiment, request, idempotency_key)
    terminal.conclude(project, terminal.follow(project, started), as_json, files)


def retry(
    run: RunReference, max_calls: MaxCalls = None, max_cost: MaxCost = None, as_json: AsJson = False
) -> None:
    """Score a run's ERRORs again, or continue a stopped run."""
    from opengrade.cli import terminal
    from opengrade.core.usage import Budget
    from opengrade.runs.control import Retry

    project = open_project()
    started = project.retry_run(
        project.find_run(run).id, Retry(budget=Budget(max_calls=max_calls, max_cost=max_cost))
    )
    terminal.conclude(project, terminal.follow(project, started), as_json)


def cancel(run: RunReference) -> None:
    """Stop a run, keeping what it has scored."""
    project = open_project()
    ended = project.wait(project.cancel_run(project.find_run(run).id))
    typer.echo(f"Run {ended.id} ended with {ended.done:,} of {ended.items:,} items scored.")
