"""Commands that read what is stored."""

import sys
from itertools import islice
from typing import Annotated, Literal

import typer

from opengrade.cli.connecting import open_project
from opengrade.cli.options import AsJson, GroupBy, RunReference
from opengrade.cli.printing import print_json
from opengrade.cli.stored import CACHE_NOTE
from opengrade.core.errors import InputError

Format = Literal["jsonl", "csv", "xlsx"]
LabelChoice = Literal["PASS", "FAIL", "SKIPPED", "ERROR"]


def runs(
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from opengrade.cli import terminal
    from opengrade.core.records import every

    terminal.print_runs(list(islice(every(open_project().list_runs), limit)), as_json)


def show(run: RunReference, group_by: GroupBy = None, as_json: AsJson = False) -> None:
    """Show a run's summary. It waits for the run to end, and exits with its verdict."""
    from opengrade.cli import terminal
    from opengrade.runs.review import ReviewRequest

    project = open_project()
    finished = terminal.follow(project, project.find_run(run))
    review = project.report(finished.id, ReviewRequest(group_by=group_by or []))
    terminal.conclude_review(project, review, as_json)


def results(
    run: RunReference,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="For xlsx, redirect to a file.")
    ] = "jsonl",
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Only this metric.")] = None,
    label: Annotated[
        LabelChoice | None, typer.Option(case_sensitive=False, help="Only this label.")
    ] = None,
    with_items: Annotated[
        bool, typer.Option("--with-items", help="Add each item's text and metadata.")
    ] = False,
) -> None:
    """Print one line for each item and metric."""
    from opengrade.datasets.export import write_results

    if form == "xlsx" and sys.stdout.isatty():
        raise InputError("a workbook cannot be shown here; add > results.xlsx")
    project = open_project()
    found = project.find_run(run)
    if not found.finished:
        typer.echo(f"Run {found.id} has not finished, so these are not all its results.", err=True)
    lines = project.result_lines(found.id, metric, label, with_items)
    write_results(lines, sys.stdout.buffer, form, with_items=with_items)
    sys.stdout.buffer.flush()


def delete(run: RunReference) -> None:
    """Delete a run, and the data that only it uses."""
    project = open_project()
    found = project.find_run(run)
    project.delete_run(found.id)
    typer.echo(f"Deleted run {found.id}.")
    if found.usage.llm_calls or found.usage.cache_hits:
        typer.echo(CACHE_NOTE)


def evaluators(
    kind: Annotated[str | None, typer.Argument(help="Show this kind in full.")] = None,
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference.")] = False,
) -> None:
    """List the kinds of evaluator."""
    from opengrade.cli import kinds, terminal
    from opengrade.evaluators.registry import unknown_kind
    from opengrade.sdk.connect import available_kinds

    known = available_kinds()
    found = [each for each in known if kind is None or each.kind == kind.lower()]
    if kind is not None and not found:
        raise unknown_kind(kind, [each.kind for each in known])
    if as_json:
        print_json(found)
    elif markdown:
        typer.echo(kinds.reference(found), nl=False)
    else:
        terminal.output().print(kinds.detail(found[0]) if kind else kinds.overview(found))
