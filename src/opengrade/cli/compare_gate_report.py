"""Commands that compare, gate, report on and export a finished run."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from opengrade.cli.connecting import open_project
from opengrade.cli.options import (
    A_RUN,
    AllowMismatch,
    AsJson,
    Baseline,
    Config,
    GroupBy,
    HtmlFile,
    JunitFile,
    MarkdownFile,
    MaxCalls,
    MaxCost,
    MinScored,
    Mismatch,
    PolicyFile,
    RunReference,
    allowed,
)
from opengrade.cli.printing import print_written
from opengrade.cli.stale_reports import report_files
from opengrade.core.text import printable

if TYPE_CHECKING:
    from opengrade.project import Project
    from opengrade.report.files import Format as Form
    from opengrade.runs.review import RunReport
    from opengrade.runs.run import Run


_SUFFIXES: dict[str, "Form"] = {".md": "markdown", ".xml": "junit"}


def compare(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN... [BASELINE]", help=f"{A_RUN} One alone meets opengrade.yaml's baseline."
        ),
    ],
    prefer: Annotated[
        bool,
        typer.Option(
            "--prefer", help="Ask a judge whose answers are better: A B --prefer [CRITERIA]."
        ),
    ] = False,
    leaderboard: Annotated[
        bool, typer.Option("--leaderboard", help="Rank them, as is done for three runs or more.")
    ] = False,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Rank by this metric. Repeatable.")
    ] = None,
    group_by: GroupBy = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    markdown: MarkdownFile = None,
    html: HtmlFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what got better or worse, or rank several runs. To exit with a verdict, use `gate`."""
    from opengrade.cli import comparing, terminal

    files = report_files(None, markdown, html)
    *candidates, baseline = runs if len(runs) > 1 else [*runs, _project_baseline()]
    if prefer:
        comparing.judge_preference([*candidates, baseline], max_calls, max_cost, files, as_json)
        return
    is_several = len(candidates) > 1
    if leaderboard or metric or (is_several and (files or not as_json)):
        comparing.rank([*candidates, baseline], metric or [], files, as_json)
        if as_json or not group_by:
            return
    reviews = {each: _review(each, baseline, None, group_by) for each in candidates}
    if is_several or leaderboard or metric:
        terminal.print_comparisons({each: found for each, (_, found) in reviews.items()}, as_json)
    else:
        terminal.write_reports(*reviews[candidates[0]], files)
        terminal.print_comparison(*reviews[candidates[0]], as_json)


def gate(
    run: RunReference,
    config: Config = None,
    policy: PolicyFile = None,
    baseline: Baseline = None,
    min_scored: MinScored = None,
    allow_mismatch: AllowMismatch = None,
    group_by: GroupBy = None,
    junit: JunitFile = None,
    markdown: MarkdownFile = None,
    html: HtmlFile = None,
    as_json: AsJson = False,
) -> None:
    """Decide again whether a run may ship. It scores nothing, and exits with the verdict.

    For a run of opengrade.yaml's dataset it takes that file's policy as it is now. Flags win.
    """
    from opengrade.cli import terminal

    files = report_files(junit, markdown, html)
    project, review = _review(
        run, baseline, policy, group_by, min_scored, allow_mismatch, config=config, again=True
    )
    terminal.conclude_review(project, review, as_json, files)


def report(
    run: RunReference,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Decide by this project file's policy.")
    ] = None,
    baseline: Baseline = None,
    policy: PolicyFile = None,
    min_scored: MinScored = None,
    allow_mismatch: AllowMismatch = None,
    group_by: GroupBy = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Default: report.html, or standard output for the other formats.",
        ),
    ] = None,
    form: Annotated[
        Literal["html", "markdown", "junit"] | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the file's ending."),
    ] = None,
    with_items: Annotated[
        bool, typer.Option("--with-items", help="Quote the worst items in Markdown and JUnit.")
    ] = False,
    max_items: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Of a larger run, HTML holds failing items only."),
    ] = 10_000,
) -> None:
    """Write a run as one HTML file, as Markdown, or as JUnit XML."""
    from opengrade.report.files import render, write

    chosen = form or _SUFFIXES.get(output.suffix.lower() if output else "", "html")
    project, review = _review(
        run, baseline, policy, group_by, min_scored, allow_mismatch, config=config
    )
    chunks = render(project, review, chosen, with_items=with_items, max_items=max_items)
    path = output or Path("report.html" if chosen == "html" else "-")
    if str(path) == "-":
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    else:
        write(path, chunks)
        print_written(path)


def export(
    run: RunReference,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Compressed if it ends in .gz.")
    ] = Path("baseline.jsonl.gz"),
    as_baseline: Annotated[
        bool,
        typer.Option(
            "--as-baseline", help="Only a complete run that passed, or lacked only a baseline."
        ),
    ] = False,
) -> None:
    """Write a run as a file that --baseline takes. It holds the items and gold claims."""
    from opengrade.report import files as reporting

    project = open_project()
    found = project.find_run(run)
    if as_baseline and found.finished and (why := _unfit(project, found)):
        kept = f"{printable(str(output))} is left as it is"
        typer.echo(f"Run {found.id} {why}, so {kept}. To accept it, omit --as-baseline.", err=True)
        raise typer.Exit(2)
    reporting.export(project, found, output)
    print_written(output)


def _unfit(project: "Project", run: "Run") -> str | None:
    """Says why a finished run must not become a baseline file unless someone accepts it."""
    from opengrade.runs.review import ReviewRequest

    if not run.is_complete:
        return "is not complete"
    gate = project.report(run.id, ReviewRequest(follow_labels=True)).run.gate
    if gate and (gate.verdict == "pass" or gate.lacks_only_a_baseline):
        return None
    return "did not pass"


def _review(
    run: str,
    baseline: str | None,
    policy: Path | None,
    group_by: list[str] | None,
    min_scored: float | None = None,
    allow_mismatch: list[Mismatch] | None = None,
    *,
    config: Path | None = None,
    again: bool = False,
) -> tuple["Project", "RunReport"]:
    from opengrade.cli import terminal
    from opengrade.runs.review import ReviewRequest
    from opengrade.sdk.input_files import naming_files
    from opengrade.sdk.metrics_and_policy import policy_of
    from opengrade.sdk.project_file import merged, project_file_of

    project = open_project()
    finished = terminal.follow(project, project.run_or_file(run))
    if again and config is None:
        config = project_file_of(finished)
    flags = {"policy": policy, "min_scored": min_scored, "group_by": group_by or None}
    asked = merged(flags | {"allow_mismatch": allowed(allow_mismatch) or None}, config)
    rules = policy_of(asked.policy)
    if "policy" in asked.from_file and rules != finished.options.policy:
        note = f"Note: the policy is that of {config}, which differs from the run's own."
        typer.echo(printable(note), err=True)
    if baseline is None and finished.asked_baseline is None:
        baseline = asked.baseline
    reference = None
    if baseline is not None:
        reference = project.baseline_reference(baseline, must_exist=not (again or rules))
    request = ReviewRequest(
        baseline=reference,
        policy=rules,
        min_scored=asked.min_scored,
        allow_mismatch=asked.allow_mismatch,
        group_by=asked.group_by,
        decide_again=again,
        keep_baseline=not again,
    )
    with naming_files(None, asked.file_of("policy")):
        return project, project.report(finished.id, request)


def _project_baseline() -> str:
    from opengrade.sdk.project_file import project_request

    if baseline := project_request().baseline:
        return str(baseline)
    raise typer.BadParameter("name a second run, or give opengrade.yaml a `baseline`")
